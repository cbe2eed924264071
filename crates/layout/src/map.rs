//! Visiting and replacing the integers inside the algebra's types.

use crate::{ComposedLayout, Index, Integer, Layout, Mode, Step, Tile, Tree};

/// A value that holds integers of type `I`. Both methods meet them in the same order.
pub trait MapIntegers<I: Integer> {
    /// This type, with `J` as its integer.
    type With<J>;

    /// Replaces every integer. Nothing is checked: the caller keeps extents non-negative and static
    /// sizes within 64 bits, or later operations can panic.
    fn map_integers<J>(&self, f: &mut impl FnMut(I) -> J) -> Self::With<J>;

    /// Visits every integer.
    fn for_each_integer(&self, f: &mut impl FnMut(I)) {
        self.map_integers(f);
    }

    /// Converts every integer to a type that holds it, as from `i64` to any [`Integer`].
    fn lift<J: From<I>>(&self) -> Self::With<J> {
        self.map_integers(&mut J::from)
    }
}

impl<I: Integer> MapIntegers<I> for Tree<I> {
    type With<J> = Tree<J>;

    fn map_integers<J>(&self, f: &mut impl FnMut(I) -> J) -> Tree<J> {
        self.map(|&leaf| f(leaf))
    }
}

impl<I: Integer> MapIntegers<I> for Tree<Index<I>> {
    type With<J> = Tree<Index<J>>;

    fn map_integers<J>(&self, f: &mut impl FnMut(I) -> J) -> Tree<Index<J>> {
        self.map(|index| match *index {
            Index::At(position) => Index::At(f(position)),
            Index::Keep => Index::Keep,
        })
    }
}

impl<I: Integer> MapIntegers<I> for Tree<Step<I>> {
    type With<J> = Tree<Step<J>>;

    fn map_integers<J>(&self, f: &mut impl FnMut(I) -> J) -> Tree<Step<J>> {
        self.map(|step| Step { scale: f(step.scale), basis: step.basis })
    }
}

impl<I: Integer> MapIntegers<I> for Tree<Tile<I>> {
    type With<J> = Tree<Tile<J>>;

    fn map_integers<J>(&self, f: &mut impl FnMut(I) -> J) -> Tree<Tile<J>> {
        self.map(|tile| match tile {
            Tile::Extent(extent) => Tile::Extent(f(*extent)),
            Tile::Layout(layout) => Tile::Layout(layout.map_integers(f)),
            Tile::Keep => Tile::Keep,
        })
    }
}

/// Each leaf gives its extent and then its stride.
impl<I: Integer> MapIntegers<I> for Layout<I> {
    type With<J> = Layout<J>;

    fn map_integers<J>(&self, f: &mut impl FnMut(I) -> J) -> Layout<J> {
        Layout(self.0.map(|mode| Mode {
            extent: f(mode.extent),
            stride: Step { scale: f(mode.stride.scale), basis: mode.stride.basis },
        }))
    }

    fn for_each_integer(&self, f: &mut impl FnMut(I)) {
        self.leaves().flat_map(|mode| [mode.extent, mode.stride.scale]).for_each(f);
    }
}

/// The offset comes before the layout.
impl<I: Integer> MapIntegers<I> for ComposedLayout<I> {
    type With<J> = ComposedLayout<J>;

    fn map_integers<J>(&self, f: &mut impl FnMut(I) -> J) -> ComposedLayout<J> {
        let offset = f(self.offset);
        ComposedLayout { swizzle: self.swizzle, offset, layout: self.layout.map_integers(f) }
    }
}
