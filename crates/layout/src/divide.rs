//! Dividing a layout into tiles, and picking one tile or one thread's share.

use crate::coalesce::merged;
use crate::complement::gaps;
use crate::compose::compose;
use crate::error::during;
use crate::integer::is;
use crate::layout::Modes;
use crate::tree::ShortVec;
use crate::{Index, Integer, IntoCoord, IntoTiler, Layout, Mode, Offset, Result, Tiler, Tree};

/// How a divide or a product arranges the two halves that it makes of each mode.
#[derive(Clone, Copy)]
pub(crate) enum Grouping {
    /// `((a0,b0),(a1,b1),...)`
    Logical,
    /// `((a0,a1),(b0,b1,...))`
    Zipped,
    /// `((a0,a1),b0,b1,...)`
    Tiled,
    /// `(a0,a1,b0,b1,...)`
    Flat,
}

/// Makes two halves from a mode and its tile.
pub(crate) type Split<I> = fn(&Modes<I>, &Layout<I>) -> Result<[Modes<I>; 2]>;

fn logical<I: Integer>(modes: &Modes<I>, tiler: &Tiler<I>, split: Split<I>) -> Result<Modes<I>> {
    match tiler {
        Tree::Leaf(tile) => match tile.layout()? {
            Some(tile) => split(modes, &tile).map(Tree::tuple),
            None => Ok(modes.clone()),
        },
        Tree::Tuple(_) => Tree::try_tuple(modes.guided(tiler)?.map(|(mode, tiler)| {
            tiler.map_or_else(|| Ok(mode.clone()), |tiler| logical(mode, tiler, split))
        })),
    }
}

fn zipped<I: Integer>(
    modes: &Modes<I>,
    tiler: &Tiler<I>,
    split: Split<I>,
) -> Result<[Modes<I>; 2]> {
    if let Tree::Leaf(tile) = tiler {
        return match tile.layout()? {
            Some(tile) => split(modes, &tile),
            None => Ok([modes.clone(), Tree::Leaf(Mode::unit())]),
        };
    }
    let (mut firsts, mut seconds) = (ShortVec::new(), ShortVec::new());
    for (mode, tiler) in modes.guided(tiler)? {
        let Some(tiler) = tiler else {
            seconds.push(mode.clone());
            continue;
        };
        let [first, second] = zipped(mode, tiler, split)?;
        firsts.push(first);
        seconds.push(second);
    }
    Ok([Tree::from_vec(firsts), Tree::from_vec(seconds)])
}

impl Grouping {
    pub(crate) fn apply<I: Integer>(
        self,
        layout: &Layout<I>,
        tiler: &Tiler<I>,
        split: Split<I>,
    ) -> Result<Layout<I>> {
        let halves = || zipped(&layout.0, tiler, split);
        Layout::checked(match self {
            Grouping::Logical => logical(&layout.0, tiler, split)?,
            Grouping::Zipped => Tree::tuple(halves()?),
            Grouping::Tiled => halves().map(|[first, second]| second.prepend(first))?,
            Grouping::Flat => {
                let [first, second] = halves()?;
                Tree::tuple(first.modes().iter().chain(second.modes()).cloned())
            }
        })
    }
}

/// The other leaves, if the last has extent 1 and follows some.
fn without_last_unit<I: Integer>(leaves: &[Mode<I>]) -> Option<&[Mode<I>]> {
    let (last, others) = leaves.split_last()?;
    (!others.is_empty() && is(last.extent, 1)).then_some(others)
}

fn tile_and_rest<I: Integer>(modes: &Modes<I>, tile: &Layout<I>) -> Result<[Modes<I>; 2]> {
    let size = Layout(modes.clone()).size();
    let rest = gaps(&tile.0, size, true)?;
    let inner =
        Tree::tuple([tile.0.clone(), Mode::join(without_last_unit(&rest).unwrap_or(&rest))]);
    let both = match without_last_unit(&merged(modes)?) {
        // A last leaf of extent 1 only says what lies past the end, and must not stop a ragged
        // tile.
        Some(others) => {
            let is_static = size.as_static().is_some() && tile.is_static();
            let whole = is_static.then(|| compose(modes, &inner).ok()).flatten();
            whole.map_or_else(|| compose(&Mode::join(others), &inner), Ok)?
        }
        None => compose(modes, &inner)?,
    };
    Ok([both.modes()[0].clone(), both.modes()[1].clone()])
}

impl<I: Integer> Layout<I> {
    fn divide(&self, tiler: Tiler<I>, grouping: Grouping) -> Result<Self> {
        grouping.apply(self, &tiler, tile_and_rest).map_err(during!("divide {self} by {tiler}"))
    }

    /// Splits a mode into `(tile, rest)`. A tuple divides mode by mode. The number of tiles is
    /// rounded up, so the last can overhang.
    ///
    /// Law: the result is `self` composed with `(tile, tile.complement(self.size()))`. Where that
    /// overhangs, last leaves of extent 1 may be ignored.
    ///
    /// ```
    /// # use ferrocute_layout::*;
    /// let layout: Layout = "(10,8):(8,1)".parse()?;
    /// assert_eq!(layout.logical_divide((4, 2))?.to_string(), "((4,3),(2,4)):((8,32),(1,2))");
    /// assert_eq!(layout.zipped_divide((4, 2))?.to_string(), "((4,2),(3,4)):((8,1),(32,2))");
    /// assert_eq!(layout.tiled_divide((4, 2))?.to_string(), "((4,2),3,4):((8,1),32,2)");
    /// assert_eq!(layout.flat_divide((4, 2))?.to_string(), "(4,2,3,4):(8,1,32,2)");
    /// # Ok::<(), LayoutError>(())
    /// ```
    pub fn logical_divide(&self, tiler: impl IntoTiler<I>) -> Result<Self> {
        self.divide(tiler.into_tiler(), Grouping::Logical)
    }

    /// Divides into tiles, and arranges the modes as
    /// `((tiles...), (rests..., undivided modes...))`.
    pub fn zipped_divide(&self, tiler: impl IntoTiler<I>) -> Result<Self> {
        self.divide(tiler.into_tiler(), Grouping::Zipped)
    }

    /// Divides into tiles, and arranges the modes as `((tiles...), rests..., undivided modes...)`.
    pub fn tiled_divide(&self, tiler: impl IntoTiler<I>) -> Result<Self> {
        self.divide(tiler.into_tiler(), Grouping::Tiled)
    }

    /// Divides into tiles, and arranges the modes as `(tiles..., rests..., undivided modes...)`.
    pub fn flat_divide(&self, tiler: impl IntoTiler<I>) -> Result<Self> {
        self.divide(tiler.into_tiler(), Grouping::Flat)
    }

    /// The tile at a coordinate among the tiles: its offset, and its modes followed by those that
    /// the coordinate keeps. A short tuple keeps the modes past its end.
    ///
    /// ```
    /// # use ferrocute_layout::*;
    /// let matrix: Layout = Layout::row_major((128, 64))?;
    /// let (offset, tiles) = matrix.local_tile((32, 8), (1, ..))?;
    /// assert_eq!((offset, tiles.to_string()), (Tree::Leaf(2048), "(32,8,8):(64,1,8)".into()));
    /// # Ok::<(), LayoutError>(())
    /// ```
    pub fn local_tile(
        &self,
        tiler: impl IntoTiler<I>,
        coord: impl IntoCoord<I>,
    ) -> Result<(Offset<I>, Self)> {
        let (tiler, mut coord) = (tiler.into_tiler(), coord.into_coord());
        let tiles = self.zipped_divide(&tiler)?;
        let (tile, rest) = (tiles.mode(0)?, tiles.mode(1)?);
        if coord.as_leaf().is_none() && coord.rank() < rest.rank() {
            coord = coord.append_to_rank(Tree::Leaf(Index::Keep), rest.rank())?;
        }
        tiles
            .slice_and_offset((vec![..; tile.rank()], &coord))
            .map_err(during!("take the tile {coord} of {self} divided by {tiler}"))
    }

    /// [`Layout::local_tile`] with only the modes of `tiler` and `coord` where `projection` has an
    /// integer, so that one `(m,n,k)` tiler serves all three matrices of a product.
    pub fn local_tile_projected(
        &self,
        tiler: impl IntoTiler<I>,
        coord: impl IntoCoord<I>,
        projection: impl IntoCoord<I>,
    ) -> Result<(Offset<I>, Self)> {
        let projection = projection.into_coord();
        self.local_tile(
            tiler.into_tiler().dice(&projection)?,
            coord.into_coord().dice(&projection)?,
        )
    }

    /// One thread's element of every tile, where `threads` maps a tile's coordinates to threads.
    ///
    /// ```
    /// # use ferrocute_layout::*;
    /// let matrix: Layout = Layout::column_major((128, 64))?;
    /// let (offset, mine) = matrix.local_partition(&Layout::row_major((4, 8))?, 9)?;
    /// assert_eq!((offset, mine.to_string()), (Tree::Leaf(129), "(32,8):(4,1024)".into()));
    /// # Ok::<(), LayoutError>(())
    /// ```
    pub fn local_partition(&self, threads: &Self, thread: I) -> Result<(Offset<I>, Self)> {
        self.local_partition_projected(threads, thread, 1)
    }

    /// [`Layout::local_partition`] by only the modes of `threads` where `projection` has an
    /// integer.
    pub fn local_partition_projected(
        &self,
        threads: &Self,
        thread: I,
        projection: impl IntoCoord<I>,
    ) -> Result<(Offset<I>, Self)> {
        let threads = threads.dice(projection)?;
        let tiles = self.zipped_divide(threads.shape().product_each()?)?;
        let rest = vec![..; tiles.mode(1)?.rank()];
        tiles.slice_and_offset((threads.get_flat_coord(thread)?, rest))
    }
}
