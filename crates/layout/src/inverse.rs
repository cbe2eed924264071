//! Inverses, and the contiguous run that two layouts share.

use num_integer::gcd;

use crate::Condition::{AtMost, MultipleOf};
use crate::complement::{moving_leaves, take_lowest};
use crate::error::during;
use crate::integer::{div, equal, known_divisor, mul, nonzero};
use crate::tree::ShortVec;
use crate::{Integer, Layout, Mode, Result, Step};

impl<I: Integer> Layout<I> {
    /// The indices of the offsets 0, 1, 2, ..., for as long as whole modes provably give them.
    ///
    /// Law: `self(result(i)) == i` for every `i` below the result's size.
    ///
    /// ```
    /// # use ferrocute_layout::*;
    /// let layout: Layout = "(4,8):(8,1)".parse()?;
    /// assert_eq!(layout.right_inverse()?.to_string(), "(8,4):(4,1)");
    /// # Ok::<(), LayoutError>(())
    /// ```
    pub fn right_inverse(&self) -> Result<Self> {
        let mut leaves = moving_leaves(&self.0).map_err(during!("invert {self}"))?;
        let (mut inverse, mut span) = (ShortVec::new(), I::from(1));
        while let Some(next) = leaves.iter().position(|&(stride, ..)| equal(stride, span)) {
            let (stride, extent, weight) = leaves.remove(next);
            inverse.push(Mode::new(extent, weight));
            span = mul(stride, extent)?;
        }
        Self::checked(Mode::join(&inverse))?.coalesce()
    }

    /// A layout from each offset back to an index that has it. Sorted by stride, the modes must not
    /// overlap and each stride must divide the next.
    ///
    /// Law: `self(result(self(i))) == self(i)`; with no zero stride, `result(self(i)) == i`.
    ///
    /// ```
    /// # use ferrocute_layout::*;
    /// let layout: Layout = "(4,8):(10,1)".parse()?;
    /// assert_eq!(layout.left_inverse()?.to_string(), "(10,4):(4,1)");
    /// # Ok::<(), LayoutError>(())
    /// ```
    pub fn left_inverse(&self) -> Result<Self> {
        let invert = || {
            let mut leaves = moving_leaves(&self.0)?;
            let mut inverse = ShortVec::new();
            let (mut below, mut extent, mut weight) = (I::from(1), I::from(1), I::from(0));
            while let Some(next) = take_lowest(&mut leaves, mul(below, extent)?) {
                let (stride, span) = (next.0, mul(below, extent)?);
                if !equal(span, stride) {
                    AtMost(span, stride).demand("modes overlap or run backward: the span")?;
                    MultipleOf(stride, nonzero(below)?).demand("the stride")?;
                    extent = div(stride, nonzero(below)?)?;
                }
                inverse.push(Mode::new(extent, weight));
                (below, extent, weight) = next;
            }
            inverse.push(Mode::new(extent, weight));
            Self::checked(Mode::join(&inverse))?.coalesce()
        };
        invert().map_err(during!("invert {self}"))
    }

    /// The indices that the modes of stride 0 reach from index 0.
    ///
    /// Law: `self(result(i)) == 0` for every `i` below the result's size.
    ///
    /// ```
    /// # use ferrocute_layout::*;
    /// let layout: Layout = "(2,(3,4),5):(0,(1,0),0)".parse()?;
    /// assert_eq!(layout.nullspace()?.to_string(), "(2,4,5):(1,6,24)");
    /// # Ok::<(), LayoutError>(())
    /// ```
    pub fn nullspace(&self) -> Result<Self> {
        let (mut modes, mut weight) = (ShortVec::new(), I::from(1));
        for Mode { extent, stride } in self.leaves() {
            modes.extend(stride.is_zero().then(|| Mode::new(extent, weight)));
            weight = mul(weight, extent)?;
        }
        Self::checked(Mode::join(&modes))
    }

    /// The indices of the longest run of offsets 0, 1, 2, ... that both layouts provably have at
    /// the same indices, and that divides their modes evenly. Its shape is static.
    ///
    /// Law: `self(result(i)) == i == other(result(i))`.
    ///
    /// ```
    /// # use ferrocute_layout::*;
    /// let (a, b): (Layout, Layout) = ("(8,4):(4,1)".parse()?, "(8,4):(16,1)".parse()?);
    /// assert_eq!(a.max_common_layout(&b)?.to_string(), "4:8");
    /// assert_eq!(a.max_common_vector(&b)?, 4);
    /// # Ok::<(), LayoutError>(())
    /// ```
    pub fn max_common_layout(&self, other: &Self) -> Result<Self> {
        let mut common = ShortVec::new();
        if !(self.has_basis() || other.has_basis() || self.is_empty() || other.is_empty()) {
            let (ours, theirs) = (self.right_inverse()?, other.right_inverse()?);
            for (a, b) in ours.leaves().zip(theirs.leaves()) {
                if !a.stride.provably_equal(b.stride) {
                    break;
                }
                let shared = gcd(known_divisor(a.extent), known_divisor(b.extent));
                let extent = I::from(i64::try_from(shared).unwrap_or(1));
                common.push(Mode { extent, stride: a.stride });
                if !(equal(a.extent, extent) && equal(b.extent, extent)) {
                    break;
                }
            }
        }
        Self::checked(Mode::join(&common))?.coalesce()
    }

    /// The most elements, side by side, that the offsets provably come in aligned runs of.
    ///
    /// ```
    /// # use ferrocute_layout::*;
    /// assert_eq!("(8,4):(1,12)".parse::<Layout>()?.max_alignment()?, 4);
    /// # Ok::<(), LayoutError>(())
    /// ```
    pub fn max_alignment(&self) -> Result<u64> {
        let mut others: Vec<_> = self.filter()?.leaves().collect();
        let mut run = I::from(1);
        while let Some(next) =
            others.iter().position(|it| it.stride.provably_equal(Step::integer(run)))
        {
            run = mul(run, others.swap_remove(next).extent)?;
        }
        let divisors = others.iter().map(|mode| known_divisor(mode.stride.scale));
        Ok(divisors.fold(known_divisor(run), gcd).max(1))
    }

    /// The size of [`Layout::max_common_layout`]: how many elements can move as one vector, if the
    /// addresses are aligned.
    pub fn max_common_vector(&self, other: &Self) -> Result<i64> {
        Ok(self.max_common_layout(other)?.size().as_static().unwrap_or(1))
    }
}
