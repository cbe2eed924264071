//! Coordinates that can keep modes, and tilers.

use derive_more::Display;

use crate::{IntTuple, Integer, Layout, Mode, Result, Tree};

/// A coordinate for slicing: each leaf picks one position of a mode, or keeps the mode.
pub type Coord<I = i64> = Tree<Index<I>>;

/// What to tile a layout by. A tuple applies mode by mode.
pub type Tiler<I = i64> = Tree<Tile<I>>;

/// A leaf of a [`Coord`].
#[derive(Clone, Copy, Debug, Display, PartialEq, Eq, Hash)]
pub enum Index<I = i64> {
    /// One position.
    At(I),
    /// The whole mode: `..` in Rust, `None` in Python, `_` in print.
    #[display("_")]
    Keep,
}

/// A leaf of a [`Tiler`].
#[derive(Clone, Debug, Display, PartialEq, Eq, Hash)]
pub enum Tile<I = i64> {
    /// So many consecutive positions: the layout `n:1`.
    Extent(I),
    /// The positions that a layout gives.
    Layout(Layout<I>),
    /// The whole mode, untouched.
    #[display("_")]
    Keep,
}

impl<I: Integer> Tile<I> {
    /// The tile as a layout, unless it is a keep marker.
    pub fn layout(&self) -> Result<Option<Layout<I>>> {
        match self {
            Tile::Extent(n) => Layout::checked(Tree::Leaf(Mode::new(*n, 1.into()))).map(Some),
            Tile::Layout(layout) => Ok(Some(layout.clone())),
            Tile::Keep => Ok(None),
        }
    }
}

impl<I: Integer> Tree<Index<I>> {
    /// The integers, if the coordinate keeps no mode.
    pub fn to_int_tuple(&self) -> Option<IntTuple<I>> {
        let position = |index: &Index<I>| match index {
            Index::At(position) => Ok(*position),
            Index::Keep => Err(()),
        };
        self.try_map(position).ok()
    }

    /// Whether the coordinate keeps any mode.
    pub fn has_keep(&self) -> bool {
        self.leaves().any(|index| matches!(index, Index::Keep))
    }
}

impl<I: Integer> Tree<Tile<I>> {
    /// The size of each tile, nested as the tiler is, unless it has a keep marker.
    pub fn tile_sizes(&self) -> Option<IntTuple<I>> {
        let size = |tile: &Tile<I>| match tile {
            Tile::Extent(extent) => Ok(*extent),
            Tile::Layout(layout) => Ok(layout.size()),
            Tile::Keep => Err(()),
        };
        self.try_map(size).ok()
    }
}
