//! Recasting: converts a layout to count the same memory in wider or narrower elements.

use num_integer::gcd;

use crate::Condition::MultipleOf;
use crate::error::{during, ensure};
use crate::integer::{ceil_div, div, is, mul};
use crate::{Integer, Layout, Mode, Result};

/// The factors to narrow by and then widen by, to get from one element width to another.
pub(crate) fn factors(new_bits: u32, old_bits: u32) -> Result<(i64, i64)> {
    ensure!(new_bits > 0 && old_bits > 0, Invalid, "an element has at least one bit");
    let common = i64::from(gcd(new_bits, old_bits));
    Ok((i64::from(old_bits) / common, i64::from(new_bits) / common))
}

impl<I: Integer> Layout<I> {
    /// The layout in elements of `new_bits`, where it was in elements of `old_bits`: CuTe's
    /// `recast_layout`.
    ///
    /// ```
    /// # use ferrocute_layout::*;
    /// let halves: Layout = "(8,32):(32,1)".parse()?;
    /// assert_eq!(halves.recast(32, 16)?.to_string(), "(8,16):(16,1)");
    /// assert_eq!(halves.recast(8, 16)?.to_string(), "(8,64):(64,1)");
    /// # Ok::<(), LayoutError>(())
    /// ```
    pub fn recast(&self, new_bits: u32, old_bits: u32) -> Result<Self> {
        let (down, up) = factors(new_bits, old_bits)?;
        self.downcast(down)?.upcast(up)
    }

    /// The layout in elements `factor` times as wide.
    ///
    /// Law: its offsets are those of `self`, divided by `factor` and rounded down. Modes that step
    /// within a wide element must span it exactly, and other strides must be multiples of `factor`.
    pub fn upcast(&self, factor: i64) -> Result<Self> {
        ensure!(factor > 0, Invalid, "cannot widen elements by a factor of {factor}");
        if factor == 1 {
            return Ok(self.clone());
        }
        // The stretches of a wide element that modes step through.
        let mut inside = Vec::new();
        let mut widen = |&Mode { extent, stride }: &Mode<I>| {
            let stride = stride.expect_integer()?;
            match stride.as_static() {
                Some(_) if is(extent, 1) => Ok(Mode::new(extent, ceil_div(stride, factor.into())?)),
                Some(step) if 0 < step && step < factor => {
                    MultipleOf(factor, step).demand("the factor")?;
                    let room = factor / step;
                    let taken = extent.as_static().filter(|&n| n > 0).map_or(room, |n| n.min(room));
                    MultipleOf(extent, taken.into()).demand("the extent")?;
                    inside.push((step, step * taken));
                    Ok(Mode::new(div(extent, taken.into())?, 1.into()))
                }
                _ if is(extent, 1) => Ok(Mode::unit()),
                _ => {
                    MultipleOf(stride, factor.into()).demand("the stride")?;
                    Ok(Mode::new(extent, div(stride, factor.into())?))
                }
            }
        };
        let widened = self.0.try_map(&mut widen).and_then(|modes| {
            inside.sort_unstable();
            let ends = inside.iter().skip(1).map(|&(start, _)| start).chain([factor]);
            let whole = inside.iter().zip(ends).all(|(&(_, end), next)| end == next);
            ensure!(whole, NoLayout, "its modes do not fill whole elements");
            Self::checked(modes)
        });
        widened.map_err(during!("widen the elements of {self} {factor} times"))
    }

    /// The layout in elements `factor` times as narrow.
    ///
    /// Law: the mode of stride 1 grows by `factor`, and so do all other strides. With no such mode,
    /// the result has the first part of each element.
    pub fn downcast(&self, factor: i64) -> Result<Self> {
        ensure!(factor > 0, Invalid, "cannot narrow elements by a factor of {factor}");
        if factor == 1 {
            return Ok(self.clone());
        }
        let contiguous = self.leaves().enumerate().filter(|(_, mode)| is(mode.stride.scale, 1));
        let grown = contiguous.min_by_key(|(_, mode)| is(mode.extent, 1)).map(|(place, _)| place);
        let mut places = 0..;
        let narrow = |&Mode { extent, stride }: &Mode<I>| {
            let stride = stride.expect_integer()?;
            Ok(match places.next() == grown {
                true => Mode::new(mul(extent, factor.into())?, stride),
                false => Mode::new(extent, mul(stride, factor.into())?),
            })
        };
        (self.0.try_map(narrow).and_then(Self::checked))
            .map_err(during!("narrow the elements of {self} {factor} times"))
    }
}
