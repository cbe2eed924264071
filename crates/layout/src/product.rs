//! Products: repeating a block in the pattern of another layout.

use crate::complement::gaps;
use crate::compose::compose;
use crate::divide::Grouping;
use crate::error::{during, ensure};
use crate::integer::{ceil_div, equal, mul, nonzero};
use crate::layout::Modes;
use crate::{IntTuple, Integer, IntoIntTuple, IntoTiler, Layout, Mode, Result, Tiler, Tree};

fn block_and_repeats<I: Integer>(block: &Modes<I>, pattern: &Layout<I>) -> Result<[Modes<I>; 2]> {
    let size = mul(Layout(block.clone()).size(), pattern.cosize()?)?;
    let places = Mode::join(&gaps(block, size, false)?);
    Ok([block.clone(), compose(&places, &pattern.0)?])
}

impl<I: Integer> Layout<I> {
    fn multiply(&self, tiler: Tiler<I>, grouping: Grouping) -> Result<Self> {
        (grouping.apply(self, &tiler, block_and_repeats))
            .map_err(during!("multiply {self} by {tiler}"))
    }

    /// `(self, repeats)`: copies of this block in the pattern of another layout. A tuple multiplies
    /// mode by mode.
    ///
    /// Law: `repeats` is `self.complement(self.size() * pattern.cosize())` composed with `pattern`.
    ///
    /// ```
    /// # use ferrocute_layout::*;
    /// let (block, pattern): (Layout, Layout) = ("(2,2):(1,2)".parse()?, "(3,4):(4,1)".parse()?);
    /// assert_eq!(block.logical_product(&pattern)?.to_string(), "((2,2),(3,4)):((1,2),(16,4))");
    /// assert_eq!(block.blocked_product(&pattern)?.to_string(), "((2,3),(2,4)):((1,16),(2,4))");
    /// assert_eq!(block.raked_product(&pattern)?.to_string(), "((3,2),(4,2)):((16,1),(4,2))");
    /// # Ok::<(), LayoutError>(())
    /// ```
    pub fn logical_product(&self, pattern: impl IntoTiler<I>) -> Result<Self> {
        self.multiply(pattern.into_tiler(), Grouping::Logical)
    }

    /// Repeats this block in a pattern, and arranges the modes as `((blocks...), (repeats...))`.
    pub fn zipped_product(&self, pattern: impl IntoTiler<I>) -> Result<Self> {
        self.multiply(pattern.into_tiler(), Grouping::Zipped)
    }

    /// Repeats this block in a pattern, and arranges the modes as `((blocks...), repeats...)`.
    pub fn tiled_product(&self, pattern: impl IntoTiler<I>) -> Result<Self> {
        self.multiply(pattern.into_tiler(), Grouping::Tiled)
    }

    /// Repeats this block in a pattern, and arranges the modes as `(blocks..., repeats...)`.
    pub fn flat_product(&self, pattern: impl IntoTiler<I>) -> Result<Self> {
        self.multiply(pattern.into_tiler(), Grouping::Flat)
    }

    /// The product whose mode `i` is `(block i, repeats i)`: each block stays in one piece.
    pub fn blocked_product(&self, pattern: &Self) -> Result<Self> {
        self.interleave(pattern, |block, repeats| Self::from_modes([block, repeats]))
    }

    /// The product whose mode `i` is `(repeats i, block i)`, coalesced: the blocks interleave.
    pub fn raked_product(&self, pattern: &Self) -> Result<Self> {
        self.interleave(pattern, |block, repeats| Self::from_modes([repeats, block])?.coalesce())
    }

    fn interleave(&self, pattern: &Self, join: fn(Self, Self) -> Result<Self>) -> Result<Self> {
        let rank = self.rank().max(pattern.rank());
        if rank == 1 && self.depth() == 0 {
            let product = self.logical_product(pattern)?;
            return Self::from_modes([join(product.mode(0)?, product.mode(1)?)?]);
        }
        let pad = |layout: &Self| layout.append_to_rank(&Self::unit(), rank)?.take(0..rank);
        let product = pad(self)?.logical_product(pad(pattern)?)?;
        let (block, repeats) = (product.mode(0)?, product.mode(1)?);
        let modes = block.modes().zip(repeats.modes()).map(|(a, b)| Ok(join(a, b)?.0));
        Self::checked(Tree::try_tuple(modes)?)
    }

    /// Repeats this block until it covers a shape. `order` is that of [`Layout::ordered`], for the
    /// repeats; `0` makes them column-major.
    ///
    /// Law: the result is a blocked product, and each of its modes has the size of the shape's,
    /// rounded up to whole blocks.
    ///
    /// ```
    /// # use ferrocute_layout::*;
    /// let atom: Layout = "(8,32):(32,1)".parse()?;
    /// let stages = atom.tile_to_shape((128, 64, 3), (0, 1, 2))?;
    /// assert_eq!(stages.to_string(), "((8,16),(32,2),(1,3)):((32,256),(1,4096),(0,8192))");
    /// # Ok::<(), LayoutError>(())
    /// ```
    pub fn tile_to_shape(
        &self,
        shape: impl IntoIntTuple<I>,
        order: impl IntoIntTuple<I>,
    ) -> Result<Self> {
        let shape = shape.into_int_tuple();
        let tile = || {
            ensure!(self.rank() <= shape.rank(), Mismatch, "the shape has too few modes");
            let block = self.append_to_rank(&Self::unit(), shape.rank())?;
            let counts = shape.modes().iter().zip(block.modes()).map(|(target, block)| {
                ceil_div(target.product()?, nonzero(block.size())?).map(Tree::Leaf)
            });
            block.blocked_product(&Self::ordered(Tree::try_tuple(counts)?, order)?)
        };
        tile().map_err(during!("tile {self} to the shape {shape}"))
    }

    /// Whether the layout provably gives each of `0..size` once.
    pub fn is_bijective(&self) -> bool {
        let covers = |inverse: Self| equal(inverse.size(), self.size());
        self.right_inverse().is_ok_and(covers)
    }
}

/// The tile that threads cover when each holds a block of values, and the layout from
/// `(thread, value)` to the column-major index in that tile.
///
/// Law: thread `threads(t)` holds as its value `values(v)` the element `t * values.shape() + v`.
/// A layout that is no bijection has no such law. It is taken, as CuTe takes it, only if each
/// element of the tile still gets one holder.
///
/// ```
/// # use ferrocute_layout::*;
/// let (threads, values): (Layout, Layout) = ("(4,32):(32,1)".parse()?, "(4,8):(8,1)".parse()?);
/// let (tile, tv) = make_layout_tv(&threads, &values)?;
/// assert_eq!(format!("{tile} {tv}"), "(16,256) ((32,4),(8,4)):((128,4),(16,1))");
/// # Ok::<(), LayoutError>(())
/// ```
pub fn make_layout_tv<I: Integer>(
    threads: &Layout<I>,
    values: &Layout<I>,
) -> Result<(IntTuple<I>, Layout<I>)> {
    let tiled = || {
        let owners = threads.raked_product(values)?;
        let tv = owners.right_inverse()?.with_shape((threads.size(), values.size()))?;
        Ok((owners.shape().product_each()?, tv))
    };
    for (name, layout) in [("thread", threads), ("value", values)] {
        ensure!(
            !layout.is_empty()
                && (layout.is_bijective() || tiled().is_ok_and(|(_, tv)| tv.is_bijective())),
            Invalid,
            "the {name} layout {layout} must give each index below its size exactly once"
        );
    }
    tiled()
}
