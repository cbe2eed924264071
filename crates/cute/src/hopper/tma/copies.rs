//! The instructions that move boxes: `cp.async.bulk.tensor` and its relatives.

use ferrocute_ir::{Arch, DType, Effect};
use ferrocute_layout as algebra;

use super::super::rules::{self, Rule};
use super::super::shared::SharedTile;
use super::super::{Barrier, CachePolicy, act, cache_hint, issue, optional_operand};
use super::{MAX_RANK, SHARED_ALIGNMENT, Tma};
use crate::trace::require_early;
use crate::{Arithmetic, Int, Layout, OrFail, Scalar, Tensor, ensure};

impl Tma {
    /// Starts to fetch the description, ahead of the first copy.
    pub fn prefetch(self) {
        act("prefetch.tensormap [$0]", &[self.0.get().map]);
    }

    /// Starts to load a tile of [`Tma::coordinates`]. The bytes are counted on the barrier. One
    /// thread calls it.
    pub fn load(self, tile: Tensor, shared: Tensor, barrier: Barrier) {
        let blocks = self.0.get().blocks;
        ensure!(blocks == 1, Value,
            "this description shares each tile among {blocks} blocks"; "use `load_shared_by`");
        self.load_shared_by(1.into(), 0.into(), tile, shared, barrier);
    }

    /// Starts to load this block's share of a tile, number `share`, into each block whose rank has
    /// a bit in `blocks`. Each of them counts the bytes on its own barrier.
    pub fn load_shared_by(
        self,
        blocks: Int,
        share: Int,
        tile: Tensor,
        shared: Tensor,
        barrier: Barrier,
    ) {
        let (tile, shared) = self.parts(tile, shared, share);
        self.load_part((self.0.get().blocks > 1).then_some(blocks), tile, shared, barrier);
    }

    /// Starts to load slices of what [`Tma::partition`] gave, into this block or into each whose
    /// rank has a bit in `blocks`.
    pub fn load_part(self, blocks: Option<Int>, tile: Tensor, shared: Tensor, barrier: Barrier) {
        let data = self.0.get();
        let is_multicast = blocks.is_some();
        ensure!(is_multicast || data.blocks == 1, Value,
            "this description shares each tile among {} blocks",
            data.blocks; "give the mask of those blocks");
        for operands in self.boxes(tile, shared) {
            load_box(operands, barrier, blocks, data.cache_policy);
        }
    }

    /// Starts to bring a slice of the coordinates that [`Tma::partition`] gave into the L2 cache.
    pub fn prefetch_part(self, tile: Tensor) {
        let data = self.0.get();
        let (rank, target) = (data.dimensions.rank(), target(data.dimensions.rank()));
        for first in (0..tile.size().expect_static()).step_by(data.elements as usize) {
            // The text numbers its operands as a load's, and has no use for the first.
            let corner = self.corner(tile, first);
            let mut operands = Vec::from_iter([data.map, data.map].into_iter().chain(corner));
            let (hint, policy) = cache_hint(&mut operands, data.cache_policy);
            let name = format!("cp.async.bulk.prefetch.tensor.{rank}d.L2.global.tile{hint}");
            act(format!("{name} {target}{policy}"), &operands);
        }
    }

    /// Starts to store a tile. One thread calls it, after the writers have called
    /// [`fence_async_shared`](crate::hopper::fence_async_shared) and synchronised.
    pub fn store(self, shared: Tensor, tile: Tensor) {
        let (tile, shared) = self.parts(tile, shared, 0.into());
        self.store_part(None, shared, tile);
    }

    /// Starts to store a tile, combining each element with the one that is there: `Add`, `Min`, `Max`, or for
    /// integers `And`, `Or` or `Xor`.
    pub fn reduce(self, op: Arithmetic, shared: Tensor, tile: Tensor) {
        let (tile, shared) = self.parts(tile, shared, 0.into());
        self.store_part(Some(op), shared, tile);
    }

    /// [`Tma::store`], or with an operation [`Tma::reduce`], on slices of what [`Tma::partition`]
    /// gave.
    pub fn store_part(self, op: Option<Arithmetic>, shared: Tensor, tile: Tensor) {
        use {Arithmetic::*, DType::*};
        let Some(op) = op else { return self.write("cp.async", "", shared, tile) };
        let dtype = self.0.get().internal;
        let is_known = matches!(
            (op, dtype),
            (Add, F16 | BF16 | F32 | I32 | U32 | U64)
                | (Min | Max, F16 | BF16 | I32 | U32 | I64 | U64)
                | (And | Or | Xor, I32 | U32 | I64 | U64)
        );
        ensure!(is_known, Unsupported, "TMA has no reduction `{op:?}` of {dtype}");
        self.write("cp.reduce.async", &format!(".{op:?}").to_lowercase(), shared, tile);
    }

    fn write(self, name: &str, op: &str, shared: Tensor, tile: Tensor) {
        let data = self.0.get();
        ensure!(data.blocks == 1, Value, "only a load can be shared among blocks");
        let Rule { holds, message, value } = rules::of_stored(data.row_bytes, &data.subject);
        assert!(require_early(holds, &message, &[value]), "the host knows its extents");
        let (rank, target) = (data.dimensions.rank(), target(data.dimensions.rank()));
        let name = format!("{name}.bulk.tensor.{rank}d.global.shared::cta{op}.tile.bulk_group");
        for mut operands in self.boxes(tile, shared) {
            let (hint, policy) = cache_hint(&mut operands, data.cache_policy);
            let text = format!("{name}{hint} {target}, [$0]{policy}");
            // The text leaves it out, but it tells that the host's tensor may be written.
            operands.extend(data.original);
            issue(Arch::Sm90, Effect::WritesGlobal, &text, &operands, &[]);
        }
    }

    /// The partitions of a whole tile on both sides.
    fn parts(self, tile: Tensor, shared: Tensor, share: Int) -> (Tensor, Tensor) {
        let [tile, shared] =
            [tile, shared].map(|it| it.transform(|it| Layout::from_modes([it.clone()])));
        let (shared, tile) = self.partition(share, shared, tile);
        (tile, shared)
    }

    /// For each instruction: the shared address, the description and the coordinates.
    fn boxes(self, tile: Tensor, shared: Tensor) -> Vec<Vec<Scalar>> {
        let (data, SharedTile { start, swizzle }) = (self.0.get(), SharedTile::of(shared, "TMA"));
        let (layout, size) = (shared.layout(), shared.size().expect_static());
        let first_box = |tensor: Tensor| {
            let part = tensor.layout().composition(crate::column_major(data.elements));
            part.and_then(|it| it.coalesce()).ok()?.to_static()
        };
        let is_run = |run: algebra::Layout| {
            run.leaves().all(|mode| mode.stride.scale == 1) && run.leaves().count() == 1
        };
        ensure!(
            size % data.elements == 0
                && first_box(shared).is_some_and(is_run)
                && swizzle == data.swizzle
                && shared.dtype().element_bits() == data.dtype.element_bits(),
            Layout,
            "{shared} does not have the type and layout that this TMA copy was described for"
        );
        ensure!(
            tile.size().as_static() == Some(size),
            Layout,
            "the tile {tile} does not fit {shared}"
        );
        ensure!(
            first_box(tile) == Some(data.dimensions.box_layout()),
            Layout,
            "{tile} is not cut from this copy's coordinates in the order of its shared memory"
        );
        let boxes = (0..size).step_by(data.elements as usize).map(|first| {
            let start = start + layout.at(first).or_fail();
            ensure!(
                start.alignment() >= SHARED_ALIGNMENT,
                Layout,
                "TMA needs each box of {shared} aligned to {SHARED_ALIGNMENT} bytes, and that is \
                 not proved"
            );
            [start.address(), data.map].into_iter().chain(self.corner(tile, first)).collect()
        });
        boxes.collect()
    }

    /// The coordinates of the box that starts at an element of a tile.
    fn corner(self, tile: Tensor, first: i64) -> Vec<Scalar> {
        let (dimensions, coordinate) = (&self.0.get().dimensions, tile.coordinate(first));
        ensure!(
            coordinate.rank() == dimensions.rank(),
            Layout,
            "{tile} is not cut from this copy's coordinates"
        );
        let (mut corner, divisor) =
            (Vec::from_iter(coordinate.leaves().copied()), dimensions.divisor());
        let message =
            "TMA starts a box at a whole element of its internal type, and this one starts at {}";
        Rule { holds: (corner[0] % divisor).equal(0), message: message.into(), value: corner[0] }
            .enforce();
        corner[0] = corner[0] / divisor;
        corner.into_iter().map(|it| it.to(DType::I32)).collect()
    }
}

/// The description and the coordinates, as [`Tma::boxes`] numbers them.
fn target(rank: usize) -> String {
    let coordinates: Vec<_> = (0..rank).map(|it| format!("${}", it + 2)).collect();
    format!("[$1, {{{}}}]", coordinates.join(", "))
}

/// Loads one of [`Tma::boxes`].
pub(in crate::hopper) fn load_box(
    mut operands: Vec<Scalar>,
    barrier: Barrier,
    blocks: Option<Int>,
    cache_policy: Option<CachePolicy>,
) {
    let done = operands.len();
    let (rank, name) = (done - 2, "shared::cluster.global.tile.mbarrier::complete_tx::bytes");
    ensure!((1..=MAX_RANK).contains(&rank), Value, "TMA takes 1 to 5 coordinates, not {rank}");
    operands.push(barrier.pointer().address());
    let mask = blocks.map(|blocks| blocks.to(DType::U16));
    let (multicast, mask) = optional_operand(&mut operands, ".multicast::cluster", mask);
    let (hint, policy) = cache_hint(&mut operands, cache_policy);
    let name = format!("cp.async.bulk.tensor.{rank}d.{name}{multicast}{hint}");
    act(format!("{name} [$0], {}, [${done}]{mask}{policy}", target(rank)), &operands);
}

/// Closes a group of the thread's TMA stores.
pub fn tma_store_commit() {
    act("cp.async.bulk.commit_group", &[]);
}

/// Waits until all but `pending` of the thread's latest groups of stores have read their source.
pub fn tma_store_wait_read(pending: i64) {
    wait(".read", pending);
}

/// Waits until all but `pending` of the thread's latest groups of stores are complete.
pub fn tma_store_wait(pending: i64) {
    wait("", pending);
}

fn wait(suffix: &str, pending: i64) {
    ensure!(
        (0..=64).contains(&pending),
        Value,
        "from 0 to 64 groups can be pending, not {pending}"
    );
    act(format!("cp.async.bulk.wait_group{suffix} {pending}"), &[]);
}
