//! The instructions that move boxes: `cp.async.bulk.tensor` and its relatives.

use ferrocute_ir::DType;
use ferrocute_layout as algebra;

use super::rules::{self, Rule};
use super::{MAX_RANK, SHARED_ALIGNMENT, Tma};
use crate::atom::sm90::SharedTile;
use crate::gpu::CachePolicy;
use crate::isa::{self, bind};
use crate::mbarrier::Mbarrier;
use crate::trace::require_early;
use crate::{Arithmetic, Int, Layout, OrFail, Scalar, Tensor, ensure};

impl Tma {
    /// Starts to fetch the tensor map, ahead of the first copy.
    pub fn prefetch(self) {
        isa::prefetch_tensormap(self.0.get().map, ());
    }

    /// Starts to load a tile of [`Tma::coordinates`]. The bytes are counted on the mbarrier. One
    /// thread calls it.
    pub fn load(self, tile: Tensor, shared: Tensor, barrier: Mbarrier) {
        let ctas = self.0.get().ctas;
        ensure!(ctas == 1, Value,
            "this tensor map shares each tile among {ctas} CTAs"; "use `load_multicast`");
        self.load_multicast(1.into(), 0.into(), tile, shared, barrier);
    }

    /// Starts to load this CTA's share of a tile, number `share`, into each CTA whose rank has
    /// a bit in `mask`. Each of them counts the bytes on its own mbarrier.
    pub fn load_multicast(
        self,
        mask: Int,
        share: Int,
        tile: Tensor,
        shared: Tensor,
        barrier: Mbarrier,
    ) {
        let (tile, shared) = self.parts(tile, shared, share);
        self.load_partition((self.0.get().ctas > 1).then_some(mask), tile, shared, barrier);
    }

    /// Starts to load slices of what [`Tma::partition`] returned, into this CTA or into each whose
    /// rank has a bit in `mask`.
    pub fn load_partition(
        self,
        mask: Option<Int>,
        tile: Tensor,
        shared: Tensor,
        barrier: Mbarrier,
    ) {
        let data = self.0.get();
        let is_multicast = mask.is_some();
        ensure!(is_multicast || data.ctas == 1, Value,
            "this tensor map shares each tile among {} CTAs",
            data.ctas; "give the mask of those CTAs");
        for (start, corner) in self.boxes(tile, shared) {
            corner.load(start, barrier, mask, data.cache_policy);
        }
    }

    /// Starts to bring a slice of the coordinates that [`Tma::partition`] returned into the L2 cache.
    pub fn prefetch_partition(self, tile: Tensor) {
        let data = self.0.get();
        for first in (0..tile.size().expect_static()).step_by(self.box_size() as usize) {
            let corner = self.corner(tile, first);
            let (mode, Corner { map, coordinates, offsets }) = (corner.mode(), corner);
            isa::cp_async_bulk_tensor_prefetch(map, coordinates, offsets, mode, data.cache_policy);
        }
    }

    /// Starts to store a tile. One thread calls it, after the writers have called
    /// [`fence_async_shared`](crate::gpu::fence_async_shared) and synchronised.
    pub fn store(self, shared: Tensor, tile: Tensor) {
        let (tile, shared) = self.parts(tile, shared, 0.into());
        self.store_partition(None, shared, tile);
    }

    /// Starts to store a tile, combining each element with the one that is there: `Add`, `Min`,
    /// `Max`, or for integers `And`, `Or` or `Xor`.
    pub fn reduce(self, op: Arithmetic, shared: Tensor, tile: Tensor) {
        let (tile, shared) = self.parts(tile, shared, 0.into());
        self.store_partition(Some(op), shared, tile);
    }

    /// Starts to store slices of what [`Tma::partition`] returned. With an operation, it combines
    /// them with memory as [`Tma::reduce`] does.
    pub fn store_partition(self, op: Option<Arithmetic>, shared: Tensor, tile: Tensor) {
        use {Arithmetic::*, DType::*};
        let data = self.0.get();
        if let (Some(op), dtype) = (op, data.internal) {
            let is_known = matches!(
                (op, dtype),
                (Add, F16 | BF16 | F32 | I32 | U32 | U64)
                    | (Min | Max, F16 | BF16 | I32 | U32 | I64 | U64)
                    | (And | Or | Xor, I32 | U32 | I64 | U64)
            );
            ensure!(is_known, Unsupported, "TMA has no reduction `{op:?}` of {dtype}");
        }
        ensure!(data.ctas == 1, Value, "only a load can be shared among CTAs");
        let mut rules = vec![rules::of_stored(data.row_bytes, &data.subject)];
        rules.extend(data.windows.iter().flat_map(rules::of_stored_corners));
        for Rule { holds, message, value } in rules {
            assert!(require_early(holds, &message, &[value]), "the host knows its tensor map");
        }
        for (start, corner) in self.boxes(tile, shared) {
            for &offset in &corner.offsets {
                let message = "an im2col store takes no offset in the filter, and has {}".into();
                Rule { holds: offset.equal(0), message, value: offset }.enforce();
            }
            let (mode, policy) = (corner.mode(), data.cache_policy);
            let Corner { map, coordinates: at, .. } = corner;
            let mut store = match op.map(|op| format!("{op:?}")) {
                None => bind!(cp_async_bulk_tensor_global_shared_cta(map, start, at, mode, policy)),
                Some(op) => bind!(cp_async_bulk_tensor_reduce(map, start, op, at, mode, policy)),
            };
            // The text leaves it out, but it tells that the host's tensor may be written.
            store.operands.extend(data.original);
            store.emit_registers();
        }
    }

    /// The partitions of a whole tile on both sides.
    fn parts(self, tile: Tensor, shared: Tensor, share: Int) -> (Tensor, Tensor) {
        let [tile, shared] =
            [tile, shared].map(|it| it.transform(|it| Layout::from_modes([it.clone()])));
        let (shared, tile) = self.partition(share, shared, tile);
        (tile, shared)
    }

    /// For each instruction: the shared address, and the box's coordinates in the tensor.
    fn boxes(self, tile: Tensor, shared: Tensor) -> Vec<(Scalar, Corner)> {
        let (data, SharedTile { start, swizzle }) = (self.0.get(), SharedTile::of(shared, "TMA"));
        let (layout, size) = (shared.layout(), shared.size().expect_static());
        let first_box = |tensor: Tensor| {
            let part = tensor.layout().composition(crate::column_major(self.box_size()));
            part.and_then(|it| it.coalesce()).ok()?.to_static()
        };
        let is_run = |run: algebra::Layout| {
            run.leaves().all(|mode| mode.stride.scale == 1) && run.leaves().count() == 1
        };
        ensure!(
            size % self.box_size() == 0
                && first_box(shared).is_some_and(is_run)
                && swizzle == data.swizzle
                && shared.dtype().element_bits() == data.dtype.element_bits(),
            Layout,
            "{shared} does not have the type and layout that this TMA copy was made for"
        );
        ensure!(
            tile.size().as_static() == Some(size),
            Layout,
            "the tile {tile} does not fit {shared}"
        );
        ensure!(
            first_box(tile).as_ref() == Some(&data.box_layout),
            Layout,
            "{tile} is not cut from this copy's coordinates in the order of its shared memory"
        );
        let boxes = (0..size).step_by(self.box_size() as usize).map(|first| {
            let start = start + layout.at(first).or_fail();
            ensure!(
                start.alignment() >= SHARED_ALIGNMENT,
                Layout,
                "TMA needs each box of {shared} aligned to {SHARED_ALIGNMENT} bytes, and that is \
                 not proved"
            );
            (start.address(), self.corner(tile, first))
        });
        boxes.collect()
    }

    /// The coordinates of the box that starts at an element of a tile.
    fn corner(self, tile: Tensor, first: i64) -> Corner {
        let (data, coordinate) = (self.0.get(), tile.coordinate(first));
        let (offsets, tiled) = (data.windows.len(), data.dimensions.as_ref());
        let (rank, divisor) = tiled.map_or((offsets + 2, 1), |it| (it.rank(), it.divisor()));
        let mut coordinates = Vec::from_iter(coordinate.leaves().copied());
        ensure!(
            coordinates.len() == rank + offsets,
            Layout,
            "{tile} is not cut from this copy's coordinates"
        );
        let (offsets, value) = (coordinates.split_off(rank), coordinates[0]);
        let message =
            "TMA starts a box at a whole element of its internal type, and this one starts at {}";
        Rule { holds: (value % divisor).equal(0), message: message.into(), value }.enforce();
        coordinates[0] = value / divisor;
        Corner { map: data.map, coordinates, offsets }
    }
}

/// Where a box starts in a tensor.
pub(super) struct Corner {
    /// The generic address of the tensor map.
    pub map: Scalar,
    pub coordinates: Vec<Int>,
    /// The offsets within the filter, which only im2col has.
    pub offsets: Vec<Int>,
}

impl Corner {
    /// PTX's `load_mode`.
    fn mode(&self) -> &'static str {
        if self.offsets.is_empty() { "tile" } else { "im2col" }
    }

    /// Loads the box to an address of shared memory.
    pub fn load(
        self,
        start: Scalar,
        barrier: Mbarrier,
        mask: Option<Int>,
        policy: Option<CachePolicy>,
    ) {
        let (rank, mode) = (self.coordinates.len(), self.mode());
        ensure!((1..=MAX_RANK).contains(&rank), Value, "TMA takes 1 to 5 coordinates, not {rank}");
        let Corner { map, coordinates, offsets } = self;
        let load = isa::cp_async_bulk_tensor_shared_cluster_global;
        load(start, map, coordinates, barrier.pointer(), offsets, mask, (), policy, mode, ());
    }
}

/// Closes a group of the thread's TMA stores.
pub fn tma_store_commit() {
    isa::cp_async_bulk_commit_group();
}

/// Waits until all but `pending` of the thread's latest groups of stores have read their source.
pub fn tma_store_wait_read(pending: i64) {
    isa::cp_async_bulk_wait_group(pending, true);
}

/// Waits until all but `pending` of the thread's latest groups of stores are complete.
pub fn tma_store_wait(pending: i64) {
    isa::cp_async_bulk_wait_group(pending, false);
}
