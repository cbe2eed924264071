//! The operands of the layout algebra, for a caller that learns their kind only while tracing.

use ferrocute_layout::{self as algebra, Coord, Index, Offset, Tiler, Tree};

use crate::{ComposedLayout, Composition, Int, Layout, OrFail, Tensor, ensure, refuse};

/// A layout of any kind, or a tensor. An operation of the algebra gives one of the same kind.
#[derive(Clone)]
pub enum LayoutLike {
    /// A shape and strides.
    Plain(Layout),
    /// A layout that ends in a swizzle.
    Composed(ComposedLayout),
    /// A layout that ends in any other function.
    General(Composition),
    /// A tensor, which stands for its layout.
    Tensor(Tensor),
}

impl LayoutLike {
    /// The layout, without any swizzle or other inner function.
    pub fn layout(&self) -> Layout {
        match self {
            Self::Plain(layout) => layout.clone(),
            Self::Composed(composed) => composed.layout.clone(),
            Self::General(composition) => composition.outer.clone(),
            Self::Tensor(tensor) => tensor.layout(),
        }
    }

    /// The layout with its inner function, if that is more than a swizzle.
    pub fn composition(&self) -> Option<Composition> {
        match self {
            Self::General(composition) => Some(composition.clone()),
            Self::Tensor(tensor) => tensor.composition(),
            _ => None,
        }
    }

    /// The layout, for a question about offsets. An inner function other than a swizzle is refused.
    pub fn offsets(&self) -> Layout {
        if let Some(it) = self.composition() {
            refuse!(Layout, "the offsets of {it} depend on its inner function")
        }
        self.layout()
    }

    /// Applies an operation of the algebra to the layout, inside any swizzle or inner function.
    pub fn transform(self, op: impl FnOnce(&Layout) -> algebra::Result<Layout>) -> Self {
        match self {
            Self::Plain(layout) => Self::Plain(op(&layout).or_fail()),
            Self::Composed(composed) => Self::Composed(composed.transform(op).or_fail()),
            Self::General(composition) => Self::General(composition.transform(op)),
            Self::Tensor(tensor) => Self::Tensor(tensor.transform(op)),
        }
    }

    /// The part that an operation picks. A plain layout has nowhere to keep the part's offset.
    pub fn part(self, op: impl FnOnce(&Layout) -> algebra::Result<(Offset<Int>, Layout)>) -> Self {
        match self {
            Self::Plain(layout) => Self::Plain(op(&layout).or_fail().1),
            Self::Composed(composed) => Self::Composed(composed.part(op).or_fail()),
            Self::General(composition) => Self::General(composition.part(op)),
            Self::Tensor(tensor) => Self::Tensor(tensor.part(op)),
        }
    }

    /// The tile at a coordinate among the tiles. With a projection, only the modes of the tiler and
    /// the coordinate that it picks count.
    pub fn local_tile(
        self,
        tiler: Tiler<Int>,
        coord: Coord<Int>,
        projection: Option<Coord<Int>>,
    ) -> Self {
        self.part(|layout| match projection {
            // The coordinate's modes past the projection, such as a batch, are kept.
            Some(proj) if proj.as_leaf().is_none() && coord.rank() > proj.rank() => {
                let kept = std::iter::repeat(Tree::Leaf(Index::At(1.into())));
                let longer = proj.modes().iter().cloned().chain(kept).take(coord.rank());
                layout.local_tile(tiler.dice(&proj)?, coord.dice::<Int>(&Tree::tuple(longer))?)
            }
            Some(proj) => layout.local_tile_projected(tiler, coord, proj),
            None => layout.local_tile(tiler, coord),
        })
    }

    /// The offset of a coordinate, through any inner function. A mode that is kept counts as 0.
    pub fn offset(&self, coord: Coord<Int>) -> Offset<Int> {
        match (self, self.composition()) {
            (Self::Composed(it), _) => {
                Tree::Leaf(it.swizzle.apply(it.slice(coord).or_fail().offset))
            }
            (_, Some(it)) => {
                it.inner.apply(it.part(|layout| layout.slice_and_offset(coord)).offset)
            }
            _ => self.layout().offset(coord).or_fail(),
        }
    }

    /// The layout of the same memory in elements of another width. A tensor gives a plain layout.
    pub fn recast(self, new_bits: u32, old_bits: u32) -> Self {
        match self {
            Self::Composed(it) => Self::Composed(it.recast(new_bits, old_bits).or_fail()),
            Self::General(it) => {
                ensure!(
                    new_bits == old_bits,
                    Layout,
                    "the inner function of {it} counts in {old_bits}-bit elements"
                );
                Self::General(it)
            }
            _ => Self::Plain(self.offsets().recast(new_bits, old_bits).or_fail()),
        }
    }

    /// The layout of the coordinates whose offsets are consecutive in both.
    pub fn max_common_layout(&self, other: &Self) -> Layout {
        match self.composition().or(other.composition()) {
            Some(_) => Layout::unit(),
            None => self.layout().max_common_layout(&other.layout()).or_fail(),
        }
    }

    /// How many elements have consecutive offsets in both, after any swizzle.
    pub fn max_common_vector(&self, other: &Self) -> i64 {
        let common = match self.composition().or(other.composition()) {
            Some(_) => 1,
            None => self.layout().max_common_vector(&other.layout()).or_fail(),
        };
        let swizzles = [self, other].into_iter().filter_map(|it| match it {
            Self::Plain(_) | Self::General(_) => None,
            Self::Composed(composed) => Some(composed.swizzle),
            Self::Tensor(tensor) => Some(tensor.composed_layout()?.swizzle),
        });
        swizzles.filter(|it| it.bits() > 0).fold(common, |most, it| most.min(1 << it.base()))
    }
}
