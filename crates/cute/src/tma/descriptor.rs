//! TMA descriptors in memory: copies of a [`Tma`]'s tensor map that a kernel points at other tensors.

use ferrocute_ir::{DType, Effect};

use super::copies::Corner;
use super::rules::Rule;
use super::{Tma, expect_global, tma_store_commit, tma_store_wait_read};
use crate::control::when;
use crate::gpu::{CachePolicy, elect_one, sync_warp};
use crate::isa::{self, bind};
use crate::mbarrier::Mbarrier;
use crate::{Int, Memory, Pointer, Scalar, Tensor, ensure, row_major};

/// The driver sets this bit of a descriptor's third word for a large tensor, and no instruction
/// replaces it. Left set for a small one, it lets the hardware read past that tensor's end.
const LARGE_TENSOR: u32 = 1 << 21;

/// Memory for one descriptor: 128 bytes, aligned to 128. A kernel changes it in global or shared
/// memory, and TMA reads it from global memory.
///
/// A warp points it at another tensor with [`TmaDescriptor::update`], and then copies through
/// [`Tma::with_descriptor`]. The other methods are the steps of that.
#[derive(Clone, Copy, Debug)]
pub struct TmaDescriptor(Pointer);

/// Runs `work` in the lowest of the warp's threads that come here together.
fn once(work: impl FnOnce()) {
    when(isa::is_first_active(), work);
}

impl TmaDescriptor {
    /// Its size, and its alignment.
    pub const BYTES: u32 = 128;

    /// The descriptor at a pointer of any type.
    pub fn at(pointer: Pointer) -> Self {
        ensure!(
            matches!(pointer.memory(), Memory::Global | Memory::Shared)
                && pointer.swizzle().is_none(),
            Type,
            "a TMA descriptor is in global or shared memory without a swizzle, not at \
             {pointer}"
        );
        TmaDescriptor(pointer.cast(DType::U64).assume_aligned(16))
    }

    /// Reserves a descriptor in the CTA's shared memory.
    pub fn reserve() -> Self {
        TmaDescriptor::at(Pointer::shared(DType::U8, Self::BYTES.into(), Self::BYTES))
    }

    fn address_in(self, memory: Memory) -> Scalar {
        ensure!(
            self.0.memory() == memory,
            Type,
            "this needs a descriptor in {}, not at {}",
            memory.name(),
            self.0
        );
        self.0.address()
    }

    pub(super) fn global_address(self) -> Scalar {
        self.address_in(Memory::Global)
    }

    /// Makes it a copy of the tensor map that the host encoded. One thread calls it, or a whole warp.
    pub fn copy_from(self, tma: Tma) {
        once(|| {
            for pair in 0..Self::BYTES / 16 {
                let words = isa::ld_generic_v2(tma.map() + pair * 16);
                let held = Tensor::registers(2, DType::U64);
                (0..).zip(words).for_each(|(at, word): (i64, _)| held.set(at, word));
                Tensor::new(self.0 + i64::from(pair * 2), row_major(2)).copy_from(held);
            }
        });
    }

    /// Points a copy of `tma`'s descriptor at a tensor with the same type and the same nesting of
    /// modes. If it breaks one of TMA's rules, which are stricter where it `is_stored` to, the
    /// kernel traps. One thread calls it, or a whole warp.
    pub fn replace_tensor(self, tma: Tma, tensor: Tensor, is_stored: bool) {
        expect_global(tensor);
        let (operands, rules) = tma.operands_for(tensor, is_stored);
        let replace = |effect, field: &str, dimension: Option<usize>, value: Scalar| {
            let mut call = bind!(tensormap_replace(field, self.0, value, dimension));
            call.ptx.instruction.effect = effect;
            call.emit_registers();
        };
        once(|| {
            rules.into_iter().for_each(Rule::enforce);
            let effect = if is_stored { Effect::WritesGlobal } else { Effect::SideEffect };
            replace(effect, "global_address", None, operands[0]);
            let (extents, strides) = operands[1..].split_at(operands.len() / 2);
            for (i, extent) in extents.iter().enumerate() {
                replace(Effect::SideEffect, "global_dim", Some(i), extent.to(DType::U32));
            }
            for (i, &stride) in strides.iter().enumerate() {
                replace(Effect::SideEffect, "global_stride", Some(i), stride);
            }
            let word = self.0.cast(DType::U32) + 2;
            word.write(word.read() & !LARGE_TENSOR);
        });
    }

    /// Copies a descriptor from shared memory to this one, and releases it. A whole warp calls it.
    pub fn copy_and_release(self, shared: TmaDescriptor) {
        let (to, from) = (self.global_address(), shared.address_in(Memory::Shared));
        isa::tensormap_cp_fenceproxy(to, from, Self::BYTES, "gpu");
    }

    /// Makes the descriptors that the thread has changed in global memory ready to be acquired.
    pub fn release() {
        isa::fence_proxy_release("gpu", (), ());
    }

    /// Lets the thread's later copies see what has been released here.
    pub fn acquire(self) {
        isa::fence_proxy_acquire("gpu", self.global_address(), Self::BYTES, (), ());
    }

    /// Starts to load one box, at TMA's own coordinates: the contiguous mode's comes first. Nothing
    /// checks that the box fits `shared`. An im2col map also takes the offsets within its filter.
    /// One thread calls it.
    pub fn load_at(
        self,
        coordinates: &[Int],
        im2col_offsets: &[Int],
        shared: Pointer,
        barrier: Mbarrier,
        mask: Option<Int>,
        cache_policy: Option<CachePolicy>,
    ) {
        let (coordinates, offsets) = (coordinates.to_vec(), im2col_offsets.to_vec());
        ensure!(
            offsets.is_empty() || offsets.len() + 2 == coordinates.len(),
            Value,
            "im2col takes an offset for each coordinate but the first and the last, not {offsets:?}"
        );
        ensure!(shared.memory() == Memory::Shared, Type, "TMA loads into smem, not to {shared}");
        let corner = Corner { map: self.global_address(), coordinates, offsets };
        corner.load(shared.address(), barrier, mask, cache_policy);
    }

    /// Waits until the stores of the warp's elected thread no longer read their descriptors.
    pub fn wait_for_stores() {
        when(elect_one(), || {
            tma_store_commit();
            tma_store_wait_read(0);
        });
        sync_warp();
    }

    /// Makes this descriptor, in global memory, that of `tma` pointed at `tensor`, with all fences. The
    /// whole warp that copies with it calls it, after it has issued the copies of the tensor before.
    pub fn update(self, tma: Tma, tensor: Tensor, is_stored: bool) {
        TmaDescriptor::wait_for_stores();
        self.copy_from(tma);
        self.replace_tensor(tma, tensor, is_stored);
        sync_warp();
        TmaDescriptor::release();
        self.acquire();
    }
}
