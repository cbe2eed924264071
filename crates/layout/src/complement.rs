//! The complement: the layout that repeats another until it fills a range.

use crate::Condition::{AtMost, MultipleOf};
use crate::coalesce::coalesced;
use crate::error::{during, ensure};
use crate::integer::{ceil_div, div, equal, is, mul, nonzero};
use crate::layout::{Leaves, Modes};
use crate::tree::ShortVec;
use crate::{Integer, IntoIntTuple, Layout, Mode, Result};

/// Takes the leaf that probably has the smallest stride. The caller checks that it has.
pub(crate) fn take_lowest<I: Integer>(
    leaves: &mut ShortVec<(I, I, I)>,
    hint: I,
) -> Option<(I, I, I)> {
    let order = |stride: I| match stride.as_static() {
        Some(value) => (1, value),
        None => (if equal(stride, hint) { 0 } else { 2 }, 0),
    };
    let place = (0..leaves.len()).min_by_key(|&i| order(leaves[i].0))?;
    Some(leaves.remove(place))
}

/// The stride, the extent and the weight in the index of each leaf that moves.
pub(crate) fn moving_leaves<I: Integer>(modes: &Modes<I>) -> Result<ShortVec<(I, I, I)>> {
    let (mut leaves, mut weight) = (ShortVec::new(), I::from(1));
    for Mode { extent, stride } in coalesced(modes)? {
        if !stride.is_zero() {
            leaves.push((stride.expect_integer()?, extent, weight));
        }
        weight = mul(weight, extent)?;
    }
    Ok(leaves)
}

/// The gaps of a layout in rising order, and last its repeats up to `size`, even if that is 1.
/// With `is_exact`, the space between two modes must hold a whole number of the smaller.
pub(crate) fn gaps<I: Integer>(modes: &Modes<I>, size: I, is_exact: bool) -> Result<Leaves<I>> {
    let mut leaves = moving_leaves(modes)?;
    let (mut gaps, mut span) = (ShortVec::new(), I::from(1));
    while let Some((stride, extent, _)) = take_lowest(&mut leaves, span) {
        ensure!(!is(extent, 0), Invalid, "an empty layout fills nothing");
        if !equal(stride, span) {
            AtMost(span, stride).demand("modes overlap or run backward: the span")?;
            if is_exact {
                MultipleOf(stride, nonzero(span)?).demand("to leave no holes, the stride")?;
            }
            let gap = div(stride, nonzero(span)?)?;
            if !is(gap, 1) {
                gaps.push(Mode::new(gap, span));
            }
        }
        span = mul(stride, extent)?;
    }
    gaps.push(Mode::new(ceil_div(size, nonzero(span)?)?, span));
    Ok(gaps)
}

impl<I: Integer> Layout<I> {
    /// The rising layout that repeats this one, without overlap, over the size of `cotarget`.
    ///
    /// Law: `self(i) + result(j)` differs for each distinct `self(i)` and each `j`. Where every
    /// stride is a multiple of the span of the next smaller, those sums cover `0..size`.
    ///
    /// ```
    /// # use ferrocute_layout::*;
    /// let layout: Layout = "4:2".parse()?;
    /// assert_eq!(layout.complement(24)?.to_string(), "(2,3):(1,8)");
    /// # Ok::<(), LayoutError>(())
    /// ```
    pub fn complement(&self, cotarget: impl IntoIntTuple<I>) -> Result<Self> {
        let cotarget = cotarget.into_int_tuple();
        (cotarget.product().and_then(|size| gaps(&self.0, size, false)))
            .and_then(|gaps| Self::checked(Mode::join(&gaps))?.coalesce())
            .map_err(during!("complement {self} in {cotarget}"))
    }
}
