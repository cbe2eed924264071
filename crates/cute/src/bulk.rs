//! Bulk copies of contiguous memory, which need no tensor map (`cp.async.bulk`).

use crate::cluster::{expect_in_cluster, map_shared_rank};
use crate::gpu::CachePolicy;
use crate::isa;
use crate::mbarrier::Mbarrier;
use crate::{DType, Int, Layout, Memory, OrFail, Pointer, Scalar, Tensor, TensorIterator, ensure};

const ALIGNMENT: u32 = 16;
/// The most instructions of one copy.
const MAX_RUNS: i64 = 1024;

fn expect_plain(tensor: Tensor, memory: Memory) {
    let pointer = tensor.pointer();
    ensure!(
        matches!(tensor.iterator(), TensorIterator::Pointer(_))
            && pointer.swizzle().is_none()
            && pointer.memory() == memory,
        Type,
        "this bulk copy needs a tensor in {} without a swizzle, not {tensor}",
        memory.name()
    );
}

/// For each run that is contiguous on both sides: its destination, its source and its bytes.
fn runs(sides: [(Tensor, Memory); 2]) -> Vec<[Scalar; 3]> {
    sides.into_iter().for_each(|(tensor, memory)| expect_plain(tensor, memory));
    let tensors @ [to, from] = sides.map(|(tensor, _)| tensor);
    ensure!(
        to.dtype() == from.dtype() && to.size().equal(from.size()).as_static() == Some(true),
        Type,
        "a bulk copy needs one type and one size on both sides, unlike {from} and {to}"
    );
    let is_one_run = |layout: Layout| {
        let leaves: Vec<_> = layout.coalesce().or_fail().leaves().collect();
        matches!(leaves[..], [only] if only.stride.scale.as_static() == Some(1))
    };
    let (length, starts) = if is_one_run(to.layout()) && is_one_run(from.layout()) {
        (to.size(), [Layout::unit(), Layout::unit()])
    } else {
        let run = to.layout().max_common_layout(&from.layout()).or_fail();
        let starts = |tensor: Tensor| tensor.layout().logical_divide(&run)?.mode(1);
        (run.size(), tensors.map(|tensor| starts(tensor).or_fail()))
    };
    let (bits, count) = (length * to.dtype().element_bits(), starts[0].size().expect_static());
    ensure!(
        bits.divisibility().is_multiple_of((8 * ALIGNMENT).into()),
        Layout,
        "a bulk copy moves multiples of {ALIGNMENT} bytes, and {from} and {to} share runs of \
         {length} elements"
    );
    ensure!(count <= MAX_RUNS, Limit, "a bulk copy has at most {MAX_RUNS} runs, not {count}");
    let operands = |run: i64| {
        let [to, from] = [0, 1].map(|side| {
            let (tensor, starts) = (tensors[side], &starts[side]);
            let start = tensor.pointer() + starts.at(run).or_fail();
            ensure!(
                start.alignment() >= ALIGNMENT,
                Layout,
                "a bulk copy needs each run of {tensor} aligned to {ALIGNMENT} bytes, and that is \
                 not proved"
            );
            start.address()
        });
        [to, from, (bits / 8).to(DType::U32)]
    };
    (0..count).map(operands).collect()
}

/// The bulk copies, with a policy for the L2 cache.
#[derive(Clone, Copy, Debug, Default)]
pub struct BulkCopy {
    /// `None` for the hardware's default.
    pub cache_policy: Option<CachePolicy>,
}

impl BulkCopy {
    /// [`bulk_load`] under this policy.
    pub fn load(self, global: Tensor, shared: Tensor, barrier: Mbarrier, blocks: Option<Int>) {
        for [to, from, bytes] in runs([(shared, Memory::Shared), (global, Memory::Global)]) {
            let (barrier, policy) = (barrier.pointer(), self.cache_policy);
            isa::cp_async_bulk_shared_cluster_global(to, from, barrier, bytes, blocks, policy, ());
        }
    }

    /// [`bulk_store`] under this policy.
    pub fn store(self, shared: Tensor, global: Tensor) {
        for [to, from, bytes] in runs([(global, Memory::Global), (shared, Memory::Shared)]) {
            isa::cp_async_bulk_global_shared_cta(to, from, bytes, self.cache_policy, ());
        }
    }
}

/// Starts to copy from global memory to this block's shared memory, or with `blocks` to that of
/// each block whose rank has a bit in it. The bytes are counted on the barrier. One thread calls
/// it.
pub fn bulk_load(global: Tensor, shared: Tensor, barrier: Mbarrier, blocks: Option<Int>) {
    BulkCopy::default().load(global, shared, barrier, blocks);
}

/// Starts to copy from shared to global memory, under the rules of
/// [`Tma::store`](crate::tma::Tma::store).
pub fn bulk_store(shared: Tensor, global: Tensor) {
    BulkCopy::default().store(shared, global);
}

/// Starts to copy from this CTA's shared memory to that of the CTA of a rank. `destination` and
/// `mbarrier` stand for the same addresses in that CTA, where the bytes are counted.
pub fn bulk_copy_to_peer(source: Tensor, destination: Tensor, mbarrier: Pointer, rank: Int) {
    let in_peer = |pointer: Pointer, what| {
        expect_in_cluster(pointer, what);
        let local = Pointer::new(pointer.address(), pointer.dtype(), Memory::Shared);
        map_shared_rank(local.assume_aligned(pointer.alignment()), rank)
    };
    let mbarrier = in_peer(mbarrier, "the mbarrier of a bulk copy").address();
    let start = in_peer(destination.pointer(), "the destination of this bulk copy");
    expect_plain(destination, destination.pointer().memory());
    let destination = Tensor::new(start, destination.layout());
    for [to, from, bytes] in runs([(destination, Memory::Cluster), (source, Memory::Shared)]) {
        isa::cp_async_bulk_shared_cluster_shared_cta(to, from, mbarrier, bytes);
    }
}
