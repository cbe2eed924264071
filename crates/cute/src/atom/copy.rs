//! Copy atoms and their tilings over threads. Each operation is issued by the module of its family.

use std::fmt;
use std::rc::Rc;

use ferrocute_ir::DType;
use ferrocute_layout::tiling::{CopyShape, CopyTiling, Operand};
use ferrocute_layout::{self as algebra, MapIntegers, Tiler};

use super::runs::Runs;
use super::sm90::{self, TmaAtom};
use super::{CopyFields, qualified, sm80};
use crate::bulk::{BulkCopy, bulk_copy_to_peer};
use crate::cluster::store_async;
use crate::gpu::Access;
use crate::mbarrier::Mbarrier;
use crate::shape::expect_static;
use crate::tensor::Transfer;
use crate::trace::Handle;
use crate::{Int, Layout, OrFail, Pred, Tensor, TiledMma, Vector, ensure};

/// Which caches an asynchronous copy fills.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum Cache {
    /// Every level: `cp.async.ca`.
    Always,
    /// The L2 cache only: `cp.async.cg`, which moves 128 bits.
    Global,
}

/// The instruction of a copy atom.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
#[non_exhaustive]
pub enum CopyOp {
    /// Loads and stores, as wide as is proved to be aligned, between any two memories.
    Universal,
    /// Loads into registers, or stores from them, with a memory order or a cache operator.
    Qualified(Access),
    /// `cp.async` from global to shared memory. Where a mask fails, it writes zeros.
    Async(Cache),
    /// `ldmatrix`: a warp reads 1, 2 or 4 matrices of 8x8 16-bit elements from shared memory.
    LoadMatrix {
        /// The number of matrices.
        matrices: u32,
        /// Whether each is transposed.
        transpose: bool,
    },
    /// `stmatrix`: a warp writes 1, 2 or 4 matrices of 8x8 16-bit elements
    /// to shared memory, from sm_90 on.
    StoreMatrix {
        /// The number of matrices.
        matrices: u32,
        /// Whether each is transposed.
        transpose: bool,
    },
    /// `cp.async.bulk` from global memory to this CTA's shared memory, from sm_90 on.
    BulkLoad,
    /// `cp.async.bulk` from global memory to the shared memory of several CTAs.
    BulkMulticast,
    /// `cp.async.bulk` from shared to global memory.
    BulkStore,
    /// `cp.async.bulk` from this CTA's shared memory to a peer's.
    BulkToPeer,
    /// `st.async` from registers to the shared memory of a CTA of the cluster.
    StoreAsync,
    /// `cp.async.bulk.tensor`, through a tensor map.
    Tma(TmaAtom),
}

/// One copy instruction on elements of one type.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub struct CopyAtom {
    op: CopyOp,
    dtype: DType,
    bits: u32,
}

impl CopyAtom {
    /// An atom in which each thread moves `bits`. The matrix instructions have their own width.
    pub fn new(op: CopyOp, dtype: DType, bits: u32) -> Self {
        match op {
            CopyOp::Async(Cache::Global) => ensure!(
                bits == 128,
                Value,
                "cp.async moves 128 bits when it skips the L1 cache, not {bits}"
            ),
            CopyOp::Async(Cache::Always) => ensure!(
                matches!(bits, 32 | 64 | 128),
                Value,
                "cp.async moves 32, 64 or 128 bits, not {bits}"
            ),
            _ => {}
        }
        let atom = CopyAtom { op, dtype, bits };
        atom.shape();
        atom
    }

    /// Loads and stores, planned as `values` elements at a time.
    pub fn universal(dtype: DType, values: u32) -> Self {
        CopyAtom::new(CopyOp::Universal, dtype, values.saturating_mul(dtype.element_bits()))
    }

    /// The atom of `ldmatrix`.
    pub fn load_matrix(dtype: DType, matrices: u32, transpose: bool) -> Self {
        CopyAtom::new(CopyOp::LoadMatrix { matrices, transpose }, dtype, 128)
    }

    /// The instruction.
    pub fn op(self) -> CopyOp {
        self.op
    }

    /// The type of the elements.
    pub fn dtype(self) -> DType {
        self.dtype
    }

    /// The thread-value layouts of one instruction, in elements.
    pub fn shape(self) -> CopyShape {
        let in_bits = match self.op {
            CopyOp::LoadMatrix { matrices, transpose } => CopyShape::ldmatrix(matrices, transpose),
            CopyOp::StoreMatrix { matrices, transpose } => CopyShape::stmatrix(matrices, transpose),
            _ => CopyShape::universal(self.bits),
        };
        in_bits.and_then(|shape| shape.recast(self.dtype.element_bits())).or_fail()
    }

    /// Copies one thread's part: each instruction takes the next elements of both tensors, counted
    /// with the first mode fastest, as a partition orders them.
    /// A universal copy warns if alignment or strides make it narrower than the atom.
    pub fn copy(self, source: Tensor, destination: Tensor) {
        self.copy_with(CopyFields::default(), None, source, destination);
    }

    /// Copies one thread's part under a mask, which has a truth value for each instruction, for each
    /// first mode, or, for a universal copy, for each element.
    pub fn copy_if(self, mask: Vector, source: Tensor, destination: Tensor) {
        self.copy_with(CopyFields::default(), Some(mask), source, destination);
    }

    /// Copies one thread's part with the instruction's further operands, under the mask of
    /// [`CopyAtom::copy_if`] if there is one.
    pub fn copy_with(self, fields: CopyFields, mask: Option<Vector>, from: Tensor, to: Tensor) {
        use CopyOp::*;
        fields.check(self.op);
        let (hints, spread) = (fields.hints, || mask.map(|mask| self.spread(mask, from)));
        let (bulk, op) = (BulkCopy { cache_policy: hints.policy }, self.op);
        let runs = || Runs::new(self, [from, to], spread());
        let mbarrier = || op.needs("mbar_ptr", fields.mbar_ptr);
        let parts = |copy: &dyn Fn(Tensor, Tensor)| sm90::copy_parts(self, mask, [from, to], copy);
        match op {
            Universal => match (Transfer { hints, atom_bits: self.bits }, spread()) {
                (transfer, None) => transfer.copy(from, to),
                (transfer, Some(mask)) => transfer.unrolled(from, to, Some(&mask)),
            },
            Qualified(access) => qualified::copy(&runs(), access, hints),
            Async(cache) => sm80::cp_async(&runs(), cache, hints),
            LoadMatrix { matrices, transpose } => sm80::ldmatrix(&runs(), matrices, transpose),
            StoreMatrix { matrices, transpose } => sm90::stmatrix(&runs(), matrices, transpose),
            BulkLoad | BulkMulticast => {
                let ctas = (op == BulkMulticast).then(|| op.needs("mcast_mask", fields.mcast_mask));
                parts(&|from, to| bulk.load(from, to, Mbarrier::at(mbarrier()), ctas));
            }
            BulkStore => parts(&|from, to| bulk.store(from, to)),
            BulkToPeer => {
                let rank = op.needs("cta_rank", fields.cta_rank);
                parts(&|from, to| bulk_copy_to_peer(from, to, mbarrier(), rank));
            }
            StoreAsync => parts(&|from, to| store_async(from, to, mbarrier(), self.bits)),
            Tma(atom) => parts(&|from, to| atom.copy(fields, from, to)),
        }
    }

    /// A truth value for each instruction, or in a universal copy for each element.
    fn spread(self, mask: Vector, source: Tensor) -> Vec<Pred> {
        let (given, size) = (mask.as_mask(), source.size().expect_static() as usize);
        let each = (self.bits()[0] / source.dtype().element_bits()).max(1) as usize;
        let unit = if self.op == CopyOp::Universal { 1 } else { each };
        let covered = [unit, each, source.extent(0).expect_static() as usize]
            .into_iter()
            .find(|&covered| covered * given.len() == size && covered % unit == 0);
        let Some(covered) = covered else {
            crate::refuse!(Layout, "the mask {mask} does not fit {source}";
                "give it one value for each instruction of {each} elements")
        };
        (0..size / unit).map(|i| given[i * unit / covered]).collect()
    }

    /// The bits that a thread reads in one instruction, and those that it writes.
    pub(super) fn bits(self) -> [u32; 2] {
        match self.op {
            CopyOp::LoadMatrix { matrices, .. } => [128, 32 * matrices],
            CopyOp::StoreMatrix { matrices, .. } => [32 * matrices, 128],
            _ => [self.bits; 2],
        }
    }
}

/// A copy atom repeated over threads and over a tile.
#[derive(Clone, Copy)]
pub struct TiledCopy {
    atom: CopyAtom,
    tiling: Handle<CopyTiling>,
}

impl TiledCopy {
    /// Each thread of `threads` moves one block of `values`: CuTe's `make_tiled_copy_tv`.
    pub fn new(atom: CopyAtom, threads: Layout, values: Layout) -> Self {
        let threads = expect_static(&threads, "the thread layout of a copy");
        let values = expect_static(&values, "the value layout of a copy");
        TiledCopy::with_tiling(atom, |shape| {
            CopyTiling::from_thread_values(shape, &threads, &values)
        })
    }

    /// Each thread moves what an MMA wants of it: CuTe's `make_tiled_copy_A`, `_B` and `_C`.
    pub fn for_mma(atom: CopyAtom, mma: TiledMma, operand: Operand) -> Self {
        TiledCopy::with_tiling(atom, |shape| CopyTiling::for_mma(shape, &mma.tiling(), operand))
    }

    /// The tiling that any constructor of [`CopyTiling`] makes of the atom's shape.
    pub fn with_tiling(
        atom: CopyAtom,
        tile: impl FnOnce(CopyShape) -> algebra::Result<CopyTiling>,
    ) -> Self {
        TiledCopy { atom, tiling: Handle::new(tile(atom.shape()).or_fail()) }
    }

    /// The instruction.
    pub fn atom(self) -> CopyAtom {
        self.atom
    }

    /// The layouts.
    pub fn tiling(self) -> Rc<CopyTiling> {
        self.tiling.get()
    }

    /// The tile that all threads cover together.
    pub fn tiler(self) -> Tiler<Int> {
        self.tiling().tiler().lift()
    }

    /// The number of threads.
    pub fn threads(self) -> i64 {
        self.tiling().threads()
    }

    /// What a thread reads of a tensor: `((one instruction's values, instructions), tiles along
    /// each mode...)`. This is CuTe's `partition_S`.
    pub fn partition_source(self, tensor: Tensor, thread: Int) -> Tensor {
        tensor.part(|layout| self.tiling().partition_source(layout, thread))
    }

    /// What a thread writes of a tensor: CuTe's `partition_D`.
    pub fn partition_destination(self, tensor: Tensor, thread: Int) -> Tensor {
        tensor.part(|layout| self.tiling().partition_destination(layout, thread))
    }

    /// A thread's fragment, such as an MMA's, in the modes of this copy's partitions.
    pub fn retile(self, fragment: Tensor) -> Tensor {
        fragment.transform(|layout| self.tiling().retile(layout))
    }

    /// Copies a thread's partition of the source to its partition of the destination.
    pub fn copy(self, source: Tensor, destination: Tensor) {
        self.atom.copy(source, destination);
    }

    /// Copies between a thread's partitions, under the mask of [`CopyAtom::copy_if`].
    pub fn copy_if(self, mask: Vector, source: Tensor, destination: Tensor) {
        self.atom.copy_if(mask, source, destination);
    }
}

impl fmt::Debug for TiledCopy {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let Some(tiling) = self.tiling.try_get() else { return f.write_str("TiledCopy(expired)") };
        write!(f, "TiledCopy({:?}, tiler {}, TV {})", self.atom, tiling.tiler(), tiling.tv_layout())
    }
}
