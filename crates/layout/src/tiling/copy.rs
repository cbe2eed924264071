//! A copy instruction repeated over threads and over a tile.

use super::shapes::check_tv;
use super::{CopyShape, MmaTiling, Operand};
use crate::Condition::MultipleOf;
use crate::error::{during, ensure, error};
use crate::{
    Integer, IntoTiler, Layout, MapIntegers, Offset, Result, Tile, Tiler, Tree, make_layout_tv,
};

/// The layout part of CuTe's `TiledCopy`. Every constructor takes a [`CopyShape`] that has been
/// recast to the element's width.
///
/// ```
/// # use ferrocute_layout::{*, tiling::*};
/// let vector = CopyShape::universal(128)?.recast(16)?;
/// let (threads, values) = (Layout::row_major((32, 4))?, Layout::row_major((1, 8))?);
/// let copy = CopyTiling::from_thread_values(vector, &threads, &values)?;
/// let (offset, mine) = copy.partition_source(&Layout::row_major((128, 32))?, 5)?;
/// assert_eq!(format!("{offset} {mine}"), "40 ((8,1),4,1):((1,0),1024,0)");
/// # Ok::<(), LayoutError>(())
/// ```
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub struct CopyTiling {
    shape: CopyShape,
    tv: Layout,
    tiler: Tiler,
    source: Layout,
    destination: Layout,
}

/// The TV layout of one side of the instruction over the tile, as `(thread, (value, instruction))`.
fn side_tv(shape: &CopyShape, tv: &Layout, side: &Layout) -> Result<Layout> {
    let atoms = tv.zipped_divide((shape.threads(), shape.values()))?;
    let to_reference = shape.reference().right_inverse()?.composition(side)?;
    let (within, across) = (atoms.mode(0)?.composition(to_reference)?, atoms.mode(1)?);
    let threads = Layout::from_modes([within.mode(0)?, across.mode(0)?])?.coalesce()?;
    let values = Layout::from_modes([within.mode(1)?.coalesce()?, across.mode(1)?.coalesce()?])?;
    Layout::from_modes([threads, values])
}

impl CopyTiling {
    /// Threads share the tile `tiler` as the TV layout says: CuTe's `make_tiled_copy`.
    pub fn new(shape: CopyShape, tv: Layout, tiler: impl IntoTiler<i64>) -> Result<Self> {
        let tiler = tiler.into_tiler();
        let sizes = tiler.tile_sizes();
        let sizes = sizes.ok_or_else(|| error!(Invalid, "the tiler {tiler} has a keep marker"))?;
        let threads = tv.mode(0)?.size();
        check_tv(&tv, threads, sizes.product()?)?;
        let values = tv.size() / threads;
        ensure!(
            threads % shape.threads() == 0 && values % shape.values() == 0,
            Mismatch,
            "the TV layout {tv} has {threads} threads of {values} values, but one instruction \
             takes {} threads of {} values of {} bits",
            shape.threads(),
            shape.values(),
            shape.element_bits()
        );
        let side = |side| side_tv(&shape, &tv, side).map_err(during!("tile a copy as {tv}"));
        let (source, destination) = (side(shape.source())?, side(shape.destination())?);
        let tiler = tiler.try_map(|tile| Ok(tile.layout()?.map_or(Tile::Keep, Tile::Layout)))?;
        Ok(CopyTiling { shape, tv, tiler, source, destination })
    }

    /// Each thread holds one block of values: CuTe's `make_tiled_copy_tv`.
    pub fn from_thread_values(shape: CopyShape, threads: &Layout, values: &Layout) -> Result<Self> {
        let (tile, tv) = make_layout_tv(threads, values)?;
        Self::new(shape, tv, tile)
    }

    /// Each thread holds what an MMA wants of it: CuTe's `make_tiled_copy_A`, `_B` and `_C`.
    pub fn for_mma(shape: CopyShape, mma: &MmaTiling, operand: Operand) -> Result<Self> {
        Self::new(shape, mma.tv_layout(operand)?, operand.modes().map(|i| mma.tile_size()[i]))
    }

    /// The smallest part of an MMA's accumulator that gives each thread one instruction's values:
    /// CuTe's `make_tiled_copy_C_atom`.
    pub fn for_mma_c_atom(shape: CopyShape, mma: &MmaTiling) -> Result<Self> {
        let whole = mma.tv_layout(Operand::C)?;
        let (values, wanted) = (whole.size() / mma.threads(), shape.values());
        ensure!(wanted <= values, Mismatch, "a thread holds {values} values, the copy {wanted}");
        let tv = whole.composition((mma.threads(), wanted))?;
        let [m, n, _] = mma.tile_size();
        Self::covering(shape, &tv, &[m, n])
    }

    /// `offsets` gives each (thread, value) an offset in memory, and `data` lays out the tensors
    /// that will be partitioned: CuTe's `make_cotiled_copy`.
    pub fn cotiled(shape: CopyShape, offsets: &Layout, data: &Layout) -> Result<Self> {
        let tv = data.left_inverse()?.composition(offsets)?;
        let is_inside = |index| {
            let position = tv.at(index)?;
            Ok(position < data.size() && data.at(position)? == offsets.at(index)?)
        };
        // The last element has the highest offset, and the first of each leaf's run starts a step.
        let steps = tv.leaves().scan(1, |weight, leaf| {
            let step = if leaf.extent > 1 { *weight } else { 0 };
            *weight *= leaf.extent;
            Some(step)
        });
        for index in steps.chain([tv.size() - 1]) {
            let is_inside: Result<bool> = is_inside(index);
            ensure!(is_inside?, Mismatch, "{offsets} has offsets that {data} has not");
        }
        Self::covering(shape, &tv, &Vec::from_iter(data.modes().map(|mode| mode.size())))
    }

    /// The tiling whose tile is just what a TV layout reaches of a column-major array.
    fn covering(shape: CopyShape, tv: &Layout, sizes: &[i64]) -> Result<Self> {
        let along = |mode| {
            let strides = Vec::from_iter((0..sizes.len()).map(|it| i64::from(it == mode)));
            Layout::new(sizes.to_vec(), strides)?.composition(tv)?.filter()
        };
        let tiler = (0..sizes.len()).map(along).collect::<Result<Vec<_>>>()?.into_tiler();
        let part = Layout::column_major(sizes.to_vec())?.composition(&tiler)?;
        Self::new(shape, part.left_inverse()?.composition(tv)?, tiler)
    }

    /// Each thread holds what it reads in another copy: CuTe's `make_tiled_copy_S`.
    pub fn matching_source(shape: CopyShape, other: &CopyTiling) -> Result<Self> {
        Self::new(shape, other.source.clone(), &other.tiler)
    }

    /// Each thread holds what it writes in another copy: CuTe's `make_tiled_copy_D`.
    pub fn matching_destination(shape: CopyShape, other: &CopyTiling) -> Result<Self> {
        Self::new(shape, other.destination.clone(), &other.tiler)
    }

    /// The instruction.
    pub fn shape(&self) -> &CopyShape {
        &self.shape
    }

    /// The tile, with a layout at each leaf.
    pub fn tiler(&self) -> &Tiler {
        &self.tiler
    }

    /// The number of threads.
    pub fn threads(&self) -> i64 {
        self.tv.modes().next().map_or(1, |threads| threads.size())
    }

    /// The TV layout that the tiling was made from.
    pub fn tv_layout(&self) -> &Layout {
        &self.tv
    }

    /// What each thread reads of the tile: CuTe's `layout_src_tv_tiled`.
    pub fn source_tv_layout(&self) -> &Layout {
        &self.source
    }

    /// What each thread writes of the tile: CuTe's `layout_dst_tv_tiled`.
    pub fn destination_tv_layout(&self) -> &Layout {
        &self.destination
    }

    /// Where a thread's part of the source starts, and its layout: `((values of one instruction,
    /// instructions), tiles along each mode...)`. This is CuTe's `partition_S`.
    pub fn partition_source<I: Integer>(
        &self,
        layout: &Layout<I>,
        thread: I,
    ) -> Result<(Offset<I>, Layout<I>)> {
        self.partition(&self.source, layout, thread)
    }

    /// Where a thread's part of the destination starts, and its layout: CuTe's `partition_D`.
    pub fn partition_destination<I: Integer>(
        &self,
        layout: &Layout<I>,
        thread: I,
    ) -> Result<(Offset<I>, Layout<I>)> {
        self.partition(&self.destination, layout, thread)
    }

    fn partition<I: Integer>(
        &self,
        tv: &Layout,
        layout: &Layout<I>,
        thread: I,
    ) -> Result<(Offset<I>, Layout<I>)> {
        let partition = || {
            let tiles = layout.zipped_divide(self.tiler.lift::<I>())?;
            let tile = tiles.mode(0)?.composition(tv.lift::<I>())?;
            let (values, rest) = (tile.mode(1)?, tiles.mode(1)?);
            // CuTe leaves the tuple around a lone mode of tiles.
            let held = match rest.rank() {
                1 => Layout::from_modes([values, rest])?,
                _ => rest.prepend(&values)?,
            };
            Ok((tile.mode(0)?.crd2idx(thread)?, held))
        };
        partition().map_err(during!("partition {layout} for a copy with the TV layout {}", self.tv))
    }

    /// Regroups a thread's fragment `(values, rest...)`, such as an MMA's, into the modes that this
    /// copy's partition has. No element moves.
    pub fn retile<I: Integer>(&self, fragment: &Layout<I>) -> Result<Layout<I>> {
        let retile = || {
            let held = fragment.mode(0)?.size().as_static().filter(|&held| held > 0);
            let held = held.ok_or_else(|| error!(Invalid, "mode 0 must have a static size"))?;
            let (counts, order) = self.fragments_per_tile(held)?;
            for (mode, &count) in fragment.modes().zip(&counts) {
                MultipleOf(mode.size(), count.into()).demand("to fill whole tiles, the extent")?;
            }
            let tiles =
                fragment.zipped_divide(counts.iter().map(|&n| I::from(n)).collect::<Vec<_>>())?;
            let values = order.logical_divide(self.shape.values())?;
            tiles.mode(1)?.replace(0, &tiles.mode(0)?.composition(values.lift::<I>())?)
        };
        retile().map_err(during!("retile {fragment} for a copy with the TV layout {}", self.tv))
    }

    /// The shape `(held, fragments along each mode...)` of a thread's part of one tile, and the
    /// layout from this copy's value index to the column-major index in that shape.
    fn fragments_per_tile(&self, held: i64) -> Result<(Vec<i64>, Layout)> {
        let values = self.tv.mode(1)?;
        let (count, step) = (values.size(), self.shape.values());
        ensure!(
            count % held == 0 || (held % count == 0 && held % step == 0),
            Mismatch,
            "fragments of {held} values do not make up the {count} values of a tile"
        );
        let sizes = self.tiler.tile_sizes().expect("the tiler has no keep marker");
        let sizes = Tree::tuple(sizes.product_each()?.modes().iter().cloned());
        let starts = values.composition(Layout::new((count / held).max(1), held)?)?;
        let mut counts = vec![1; sizes.rank() + 1];
        counts[0] = held;
        for leaf in Layout::identity(sizes)?.composition(&starts)?.leaves() {
            if let [mode] = leaf.stride.basis.path() {
                counts[usize::from(*mode) + 1] *= leaf.extent;
            }
        }
        Ok((counts, Layout::new(held, 1)?.logical_product(starts.make_layout_like()?)?))
    }
}
