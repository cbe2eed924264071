//! Composition.
//!
//! The outer layout reads an integer as digits, one for each of its merged leaves, and is linear in
//! those digits. Each leaf of the inner layout is cut into pieces that each move one digit. The
//! pieces form the composition provided that no digit overflows when they are added. Static layouts
//! that fail this can still compose by coincidence, which enumeration settles.

use crate::Condition::{AtMost, MultipleOf};
use crate::coalesce::merged;
use crate::error::{during, error};
use crate::integer::{add, ceil_div, div, is, known_divisor, max, min, mul, nonzero, product, sub};
use crate::layout::Modes;
use crate::tree::ShortVec;
use crate::{
    Basis, ErrorKind, Integer, IntoTiler, Layout, MapIntegers, Mode, Result, Step, Tiler, Tree,
};

/// The largest inner layout whose composition is sought by enumeration.
const MAX_ENUMERATED: i64 = 1 << 16;

/// The outer layout, and how the inner layout's pieces have moved its digits so far.
struct Digits<I> {
    leaves: ShortVec<Mode<I>>,
    moves: ShortVec<Move<I>>,
}

/// A piece of the inner layout that takes one digit through `0, step, ..., largest`.
#[derive(Clone, Copy)]
struct Move<I> {
    digit: usize,
    step: I,
    largest: I,
    /// Whether `step` divides the digit's extent, so that `largest + step` is at most that extent.
    aligned: bool,
}

/// Whether `value` is provably below an extent. An empty layout has no offsets to get wrong, so the
/// extent counts as at least its known divisor.
fn below<I: Integer>(value: I, extent: I) -> Result<bool> {
    let least = i64::try_from(known_divisor(extent)).unwrap_or(i64::MAX);
    Ok(AtMost(value, (least - 1).into()).is_proven()
        || AtMost(extent, value).decide() == Some(false))
}

impl<I: Integer> Digits<I> {
    fn new(outer: &Modes<I>) -> Result<Self> {
        Ok(Digits { leaves: merged(outer)?, moves: ShortVec::new() })
    }

    /// The composition with the leaf `count:step`.
    fn cut(&mut self, mut count: I, mut step: I) -> Result<Modes<I>> {
        if is(count, 1) {
            return Ok(Tree::Leaf(Mode { extent: count, stride: self.stride_past_end(step)? }));
        }
        if is(step, 0) || is(count, 0) {
            return Ok(Tree::Leaf(Mode::new(count, 0.into())));
        }
        let last = self.leaves.len() - 1;
        if last > 0 {
            AtMost(1.into(), step).demand("for a positive stride,")?;
        }
        let mut pieces = ShortVec::new();
        for (digit, &Mode { extent, stride }) in self.leaves[..last].iter().enumerate() {
            if MultipleOf(step, extent).is_proven() {
                step = if step.provably_equal(extent) { 1.into() } else { div(step, extent)? };
                continue;
            }
            let aligned = MultipleOf(extent, step).is_proven();
            let largest = mul(sub(count, 1.into())?, step)?;
            if below(largest, extent)? || (is(step, 1) && AtMost(count, extent).is_proven()) {
                self.moves.push(Move { digit, step, largest, aligned });
                pieces.push(Mode { extent: count, stride: stride.times(step)? });
                return Ok(Mode::join(&pieces));
            }
            let radix = nonzero(extent)?;
            if !aligned {
                MultipleOf(max(radix, step)?, min(radix, step)?).demand("the extent or stride")?;
            }
            let room = ceil_div(extent, step)?;
            let taken = if MultipleOf(count, room).is_proven() { room } else { min(room, count)? };
            let divisor = nonzero(taken)?;
            if !MultipleOf(count, taken).is_proven() {
                MultipleOf(count, divisor).demand("to run past the end of a mode, the extent")?;
            }
            let largest = mul(sub(taken, 1.into())?, step)?;
            self.moves.push(Move { digit, step, largest, aligned });
            pieces.push(Mode { extent: taken, stride: stride.times(step)? });
            count = div(count, divisor)?;
            step = if aligned { 1.into() } else { ceil_div(step, radix)? };
        }
        pieces.push(Mode { extent: count, stride: self.leaves[last].stride.times(step)? });
        Ok(Mode::join(&pieces))
    }

    /// The stride of a result of extent 1. It is 0, unless a step leaves a layout of coordinates:
    /// predicates need to see that.
    fn stride_past_end(&self, step: I) -> Result<Step<I>> {
        let (last, others) = self.leaves.split_last().expect("there is always a leaf");
        if last.stride.basis == Basis::NONE {
            return Ok(Step::zero());
        }
        let weight = nonzero(product(others.iter().map(|leaf| leaf.extent))?)?;
        if MultipleOf(step, weight).is_proven() {
            let step = div(step, weight)?;
            if AtMost(last.extent, step).is_proven() {
                return last.stride.times(step);
            }
        }
        Ok(Step::zero())
    }

    /// Checks that the pieces together never carry from one digit to the next.
    fn check_carries(&self) -> Result<()> {
        for (digit, leaf) in self.leaves.iter().enumerate() {
            let moves: ShortVec<_> = self.moves.iter().filter(|m| m.digit == digit).collect();
            if moves.len() < 2 {
                continue;
            }
            let largest_without = |skipped: Option<usize>| {
                let mut others = moves.iter().enumerate().filter(|&(i, _)| Some(i) != skipped);
                others.try_fold(I::from(0), |sum, (_, other)| add(sum, other.largest))
            };
            let largest = largest_without(None)?;
            let mut fits = below(largest, leaf.extent)?;
            for (i, top) in moves.iter().enumerate() {
                fits = fits || (top.aligned && below(largest_without(Some(i))?, top.step)?);
            }
            if !fits {
                AtMost(largest, sub(nonzero(leaf.extent)?, 1.into())?)
                    .demand("the inner modes carry over the end of an outer mode: their reach")?;
            }
        }
        Ok(())
    }
}

fn by_digits<I: Integer>(outer: &Modes<I>, inner: &Modes<I>) -> Result<Modes<I>> {
    // A basis stride of the inner layout addresses one mode of the outer.
    let mut targets = smallvec::SmallVec::<[(Basis, Digits<I>); 1]>::new();
    let result = inner.graft(&mut |&Mode { extent, stride }| {
        let known = targets.iter().position(|(basis, _)| *basis == stride.basis);
        let place = known.unwrap_or(targets.len());
        if known.is_none() {
            let mode = stride.basis.path().iter().try_fold(outer, |m, &i| m.mode(i.into()))?;
            targets.push((stride.basis, Digits::new(mode)?));
        }
        targets[place].1.cut(extent, stride.scale)
    })?;
    targets.iter().try_for_each(|(_, digits)| digits.check_carries())?;
    Ok(result)
}

/// Reads the only candidate off the values along each inner leaf, and tries it everywhere.
fn by_enumeration(outer: &Layout, inner: &Layout) -> Option<Layout> {
    let outer = merged(&outer.0).ok()?;
    let fit = |leaf: &Mode| {
        let value = |index: i64| offset_of(&outer, index * leaf.stride.scale);
        let (mut pieces, mut done) = (ShortVec::new(), 1);
        while done < leaf.extent {
            let (stride, left) = (value(done)?, leaf.extent / done);
            let run = (2..left).find(|&i| value(i * done) != stride.checked_mul(i)).unwrap_or(left);
            if left % run != 0 {
                return None;
            }
            pieces.push(Mode::new(run, stride));
            done *= run;
        }
        Some(Mode::join(&pieces))
    };
    let result = Layout::checked(inner.0.graft(&mut |leaf| fit(leaf).ok_or(())).ok()?).ok()?;
    let (candidate, indices) = (merged(&result.0).ok()?, merged(&inner.0).ok()?);
    let agrees = |i| Some(offset_of(&candidate, i)? == offset_of(&outer, offset_of(&indices, i)?)?);
    (0..inner.size()).all(|i| agrees(i) == Some(true)).then_some(result)
}

fn offset_of(leaves: &[Mode], mut index: i64) -> Option<i64> {
    let (last, others) = leaves.split_last()?;
    let mut offset = 0i64;
    for leaf in others {
        offset = offset.checked_add(index.checked_rem(leaf.extent)? * leaf.stride.scale)?;
        index /= leaf.extent;
    }
    offset.checked_add(index.checked_mul(last.stride.scale)?)
}

/// The composition of two layouts, nested as `inner` is.
pub(crate) fn compose<I: Integer>(outer: &Modes<I>, inner: &Modes<I>) -> Result<Modes<I>> {
    by_digits(outer, inner).or_else(|error| {
        let plain = |modes: &Modes<I>| Layout(modes.clone()).to_static().filter(|l| !l.has_basis());
        let (ErrorKind::NoLayout, Some(outer), Some(inner)) =
            (error.kind(), plain(outer), plain(inner))
        else {
            return Err(error);
        };
        let inner = Layout::checked(inner.0)?;
        if inner.size() > MAX_ENUMERATED || inner.is_empty() {
            return Err(error);
        }
        by_enumeration(&outer, &inner)
            .map(|result| result.lift::<I>().0)
            .ok_or_else(|| error!(NoLayout, "no layout is that function ({error})"))
    })
}

fn compose_by_mode<I: Integer>(outer: &Modes<I>, tiler: &Tiler<I>) -> Result<Modes<I>> {
    match tiler {
        Tree::Leaf(tile) => match tile.layout()? {
            Some(inner) => compose(outer, &inner.0),
            None => Ok(outer.clone()),
        },
        Tree::Tuple(_) => Tree::try_tuple(
            outer.guided(tiler)?.filter_map(|(mode, tiler)| Some(compose_by_mode(mode, tiler?))),
        ),
    }
}

impl<I: Integer> Layout<I> {
    /// This layout after another. A tuple composes mode by mode, and drops the modes past its end.
    ///
    /// Law: `result(c) == self(inner(c))` for every coordinate `c` of `inner`.
    ///
    /// ```
    /// # use ferrocute_layout::*;
    /// let outer: Layout = "(4,6,8):(2,3,5)".parse()?;
    /// assert_eq!(outer.composition(Layout::new(6, 2)?)?.to_string(), "(2,3):(4,3)");
    /// // 0, 6, 7, 8, 9, 15 is not a layout.
    /// assert!(outer.composition(Layout::new(6, 3)?).is_err());
    /// # Ok::<(), LayoutError>(())
    /// ```
    pub fn composition(&self, inner: impl IntoTiler<I>) -> Result<Self> {
        let inner = inner.into_tiler();
        compose_by_mode(&self.0, &inner)
            .and_then(Self::checked)
            .map_err(during!("compose {self} with {inner}"))
    }
}
