//! Simplifying a layout without changing its function.

use std::fmt::Display;

use crate::error::during;
use crate::integer::{is, mul};
use crate::layout::{Leaves, Modes};
use crate::{Integer, Layout, Mode, Result, Tree};

/// The fewest leaves with the same function, past the layout's size too: a last leaf of extent 1
/// stays unless it continues its neighbour. There is always at least one.
pub(crate) fn merged<I: Integer>(modes: &Modes<I>) -> Result<Leaves<I>> {
    let mut leaves = Leaves::<I>::new();
    for &leaf in modes.leaves() {
        if leaves.last().is_some_and(|last| is(last.extent, 1)) {
            leaves.pop();
        }
        match leaves.last_mut() {
            Some(last) if is(last.extent, 0) => {}
            Some(last) if continues(*last, leaf) => last.extent = mul(last.extent, leaf.extent)?,
            _ => leaves.push(leaf),
        }
    }
    if leaves.is_empty() {
        leaves.push(Mode::unit());
    }
    Ok(leaves)
}

/// Whether `next` starts where `first` ends.
fn continues<I: Integer>(first: Mode<I>, next: Mode<I>) -> bool {
    first.stride.times(first.extent).is_ok_and(|end| end.provably_equal(next.stride))
}

/// The fewest leaves with the same function within the layout's size; none for a size of 1.
pub(crate) fn coalesced<I: Integer>(modes: &Modes<I>) -> Result<Leaves<I>> {
    let mut leaves = merged(modes)?;
    leaves.retain(|leaf| !is(leaf.extent, 1));
    Ok(leaves)
}

fn coalesce_by<I: Integer, U: Display>(modes: &Modes<I>, profile: &Tree<U>) -> Result<Modes<I>> {
    match profile {
        Tree::Leaf(_) => Ok(Mode::join(&coalesced(modes)?)),
        Tree::Tuple(_) => Tree::try_tuple(modes.guided(profile)?.map(|(mode, profile)| {
            profile.map_or_else(|| Ok(mode.clone()), |profile| coalesce_by(mode, profile))
        })),
    }
}

impl<I: Integer> Layout<I> {
    /// The flat layout with the fewest modes that is the same function of an integer.
    ///
    /// Law: the size is the same, and `result(i) == self(i)` for every `i` below it.
    ///
    /// ```
    /// # use ferrocute_layout::*;
    /// let layout: Layout = "(2,(1,6)):(1,(6,2))".parse()?;
    /// assert_eq!(layout.coalesce()?.to_string(), "12:1");
    /// # Ok::<(), LayoutError>(())
    /// ```
    pub fn coalesce(&self) -> Result<Self> {
        self.coalesce_by(&Tree::Leaf(1))
    }

    /// Coalesces each mode that a leaf of `profile` stands for. Modes past its end are kept.
    pub fn coalesce_by<U: Display>(&self, profile: &Tree<U>) -> Result<Self> {
        coalesce_by(&self.0, profile).map(Layout).map_err(during!("coalesce {self} as {profile}"))
    }

    /// The layout with extent 1 wherever the stride is a static 0.
    pub fn filter_zeros(&self) -> Self {
        Layout(self.0.map(|&mode| if mode.stride.is_zero() { Mode::unit() } else { mode }))
    }

    /// The coalesced layout of the modes whose stride is not a static 0.
    ///
    /// Law: it has the same set of offsets.
    pub fn filter(&self) -> Result<Self> {
        self.filter_zeros().coalesce()
    }
}
