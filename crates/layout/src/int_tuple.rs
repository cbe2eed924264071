//! Arithmetic on nested tuples of integers.

use crate::error::{during, ensure};
use crate::integer::{add, ceil_div, div, equal, is, max, min, mul, nonzero, product, rem};
use crate::{Condition, Integer, IntoIntTuple, Result, Tree};

/// An integer or a nested tuple of them: a shape, or a coordinate with no keep marker.
pub type IntTuple<I = i64> = Tree<I>;

/// What a layout evaluates to: an integer, or a coordinate if the strides are basis elements.
///
/// Modes that no stride reaches are left out or are a plain 0; [`Tree::plus`] allows for both.
pub type Offset<I = i64> = Tree<I>;

impl<I: Integer> Tree<I> {
    /// Converts the tuple to one of `i64`, if every leaf is static.
    pub fn to_static(&self) -> Option<IntTuple> {
        self.try_map(|leaf| leaf.as_static().ok_or(())).ok()
    }

    /// The product of all leaves: the size of a shape.
    pub fn product(&self) -> Result<I> {
        product(self.leaves().copied())
    }

    /// The product of each top-level mode.
    pub fn product_each(&self) -> Result<Self> {
        if self.as_leaf().is_some() {
            return Ok(self.clone());
        }
        Self::try_tuple(self.modes().iter().map(|mode| mode.product().map(Tree::Leaf)))
    }

    /// The product of each mode that a leaf of `profile` stands for.
    pub fn product_like<U: std::fmt::Display>(&self, profile: &Tree<U>) -> Result<Self> {
        match profile {
            Tree::Leaf(_) => self.product().map(Tree::Leaf),
            Tree::Tuple(_) => Self::try_tuple(self.pairs(profile)?.map(|(a, b)| a.product_like(b))),
        }
    }

    /// Whether every coordinate of this shape is provably one of `other`, and the sizes are equal.
    pub fn compatible(&self, other: &Self) -> bool {
        match (self, other) {
            (Tree::Leaf(size), _) => other.product().is_ok_and(|other| equal(*size, other)),
            (Tree::Tuple(a), Tree::Tuple(b)) => {
                a.len() == b.len() && a.iter().zip(b.iter()).all(|(a, b)| a.compatible(b))
            }
            _ => false,
        }
    }

    /// The sum of two offsets. A static 0 and a missing mode add nothing.
    pub fn plus(&self, other: &Self) -> Result<Self> {
        match (self, other) {
            (Tree::Leaf(a), Tree::Leaf(b)) => add(*a, *b).map(Tree::Leaf),
            (Tree::Tuple(a), Tree::Tuple(b)) => {
                let (long, short) = if a.len() < b.len() { (b, a) } else { (a, b) };
                Self::try_tuple(long.iter().enumerate().map(|(i, mode)| {
                    short.get(i).map_or_else(|| Ok(mode.clone()), |other| mode.plus(other))
                }))
            }
            (Tree::Leaf(leaf), tuple) | (tuple, Tree::Leaf(leaf)) => {
                ensure!(is(*leaf, 0), Mismatch, "cannot add the integer {leaf} to {tuple}");
                Ok(tuple.clone())
            }
        }
    }

    /// The leaves of this coordinate with those of a shape that bound them. The coordinate is
    /// inside the shape, which is CuTe's `elem_less`, if the first of every pair is the smaller.
    ///
    /// An integer is bounded by the size of a whole mode, and missing modes count as 0.
    ///
    /// ```
    /// # use ferrocute_layout::*;
    /// let (coord, shape): (IntTuple, IntTuple) = ("(5,1)".parse()?, "((2,3),4,7)".parse()?);
    /// assert_eq!(coord.elem_less_pairs(&shape)?, [(5, 6), (1, 4), (0, 7)]);
    /// # Ok::<(), LayoutError>(())
    /// ```
    pub fn elem_less_pairs(&self, shape: &Self) -> Result<Vec<(I, I)>> {
        if let Tree::Leaf(position) = *self {
            return Ok(vec![(position, shape.product()?)]);
        }
        let (zero, mut pairs) = (Tree::Leaf(0.into()), Vec::new());
        for (shape, coord) in shape.guided(self)? {
            pairs.extend(coord.unwrap_or(&zero).elem_less_pairs(shape)?);
        }
        Ok(pairs)
    }

    /// How many tiles cover a shape, mode by mode. An integer divides the size of a whole mode, and
    /// modes past the end of `tile` are kept.
    ///
    /// ```
    /// # use ferrocute_layout::*;
    /// let shape: IntTuple = "(10,6,5)".parse()?;
    /// assert_eq!(shape.ceil_div((3, 4))?.to_string(), "(4,2,5)");
    /// # Ok::<(), LayoutError>(())
    /// ```
    pub fn ceil_div(&self, tile: impl IntoIntTuple<I>) -> Result<Self> {
        let tile = tile.into_int_tuple();
        self.by_tile(&tile, &ceil_div).map_err(during!("divide {self} by {tile}"))
    }

    /// Rounds each mode up to a multiple of the tile's, matching modes as [`Tree::ceil_div`] does.
    pub fn round_up(&self, tile: impl IntoIntTuple<I>) -> Result<Self> {
        let tile = tile.into_int_tuple();
        self.by_tile(&tile, &|size, tile| mul(ceil_div(size, tile)?, tile))
            .map_err(during!("round {self} up to {tile}"))
    }

    fn by_tile(&self, tile: &Self, f: &impl Fn(I, I) -> Result<I>) -> Result<Self> {
        if let (Tree::Tuple(_), Tree::Tuple(_)) = (self, tile) {
            return Self::try_tuple(self.guided(tile)?.map(|(mode, tile)| {
                tile.map_or_else(|| Ok(mode.clone()), |tile| mode.by_tile(tile, f))
            }));
        }
        f(self.product()?, tile.product()?).map(Tree::Leaf)
    }

    /// Divides a shape, using up an integer divisor from the left. At each leaf, one of the extent
    /// and the divisor must divide the other.
    ///
    /// ```
    /// # use ferrocute_layout::*;
    /// let shape: IntTuple = "(4,6)".parse()?;
    /// assert_eq!(shape.shape_div(8)?.to_string(), "(1,3)");
    /// # Ok::<(), LayoutError>(())
    /// ```
    pub fn shape_div(&self, divisor: impl IntoIntTuple<I>) -> Result<Self> {
        let divisor = divisor.into_int_tuple();
        if let (Tree::Tuple(_), Tree::Tuple(_)) = (self, &divisor) {
            return Self::try_tuple(self.pairs(&divisor)?.map(|(a, b)| a.shape_div(b)));
        }
        let mut left = divisor.product()?;
        self.try_map(|&extent| {
            if !Condition::MultipleOf(extent, left).is_proven() {
                Condition::MultipleOf(max(extent, left)?, nonzero(min(extent, left)?)?)
                    .demand("the extent or divisor")?;
            }
            let quotient = ceil_div(extent, left)?;
            let used_up = Condition::MultipleOf(extent, left).is_proven();
            left = if used_up { 1.into() } else { ceil_div(left, nonzero(extent)?)? };
            Ok(quotient)
        })
        .map_err(during!("divide the shape {self} by {divisor}"))
    }

    /// A coordinate of this shape, nested as the shape is. The leftmost mode runs fastest, and the
    /// last takes whatever is left.
    ///
    /// ```
    /// # use ferrocute_layout::*;
    /// let shape: IntTuple = "(4,(2,3))".parse()?;
    /// assert_eq!(shape.idx2crd(21)?.to_string(), "(1,(1,2))");
    /// assert_eq!(shape.crd2idx((1, (1, 2)))?, 21);
    /// # Ok::<(), LayoutError>(())
    /// ```
    pub fn idx2crd(&self, index: impl IntoIntTuple<I>) -> Result<Self> {
        let index = index.into_int_tuple();
        let Tree::Leaf(mut left) = index else {
            return Self::try_tuple(self.pairs(&index)?.map(|(a, b)| a.idx2crd(b)));
        };
        let mut to_come = self.leaves().count();
        self.try_map(|&extent| {
            to_come -= 1;
            if to_come == 0 {
                return Ok(left);
            }
            let digit = rem(left, extent)?;
            left = div(left, extent)?;
            Ok(digit)
        })
    }

    /// The position of a coordinate in this shape: the inverse of [`Tree::idx2crd`].
    pub fn crd2idx(&self, coord: impl IntoIntTuple<I>) -> Result<I> {
        let coord = coord.into_int_tuple();
        if let Tree::Leaf(index) = coord {
            return Ok(index);
        }
        let (mut index, mut weight) = (I::from(0), I::from(1));
        for (shape, coord) in self.pairs(&coord)? {
            index = add(index, mul(shape.crd2idx(coord)?, weight)?)?;
            weight = mul(weight, shape.product()?)?;
        }
        Ok(index)
    }
}
