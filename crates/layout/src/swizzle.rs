//! Swizzles, and layouts that end in one.

use derive_more::Display;

use crate::Condition::MultipleOf;
use crate::error::{during, ensure, error};
use crate::integer::{add, div, mul};
use crate::recast::factors;
use crate::{Integer, IntoCoord, IntoIntTuple, Layout, Offset, Result};

/// CuTe's `Swizzle<B,M,S>`: flips `B` bits of an offset, from bit `M` up, by the `B` bits that lie
/// `S` places higher. With a negative `S`, the low bits flip the high ones.
///
/// A swizzle acts on whatever unit the offset is in. [`Swizzle::recast`] changes the unit.
///
/// ```
/// # use ferrocute_layout::*;
/// let swizzle = Swizzle::new(3, 4, 3)?;
/// assert_eq!(swizzle.apply(32), 32); // on the offset of a 4-byte element
/// assert_eq!(swizzle.apply(32 * 4) / 4, 36); // on its byte offset
/// assert_eq!(swizzle.recast(32, 8)?.apply(32), 36);
/// # Ok::<(), LayoutError>(())
/// ```
#[derive(Clone, Copy, Debug, Display, PartialEq, Eq, Hash)]
#[display("S<{bits},{base},{shift}>")]
pub struct Swizzle {
    bits: u8,
    base: u8,
    shift: i8,
}

impl Swizzle {
    /// The swizzle that changes nothing.
    pub const IDENTITY: Swizzle = Swizzle { bits: 0, base: 4, shift: 3 };

    /// `Swizzle<bits,base,shift>`. The two groups of bits must not overlap or pass bit 62.
    pub fn new(bits: i64, base: i64, shift: i64) -> Result<Self> {
        let small =
            (0..64).contains(&bits) && (0..64).contains(&base) && (-63..64).contains(&shift);
        ensure!(
            small && shift.abs() >= bits && bits + base + shift.abs() < 64,
            Invalid,
            "S<{bits},{base},{shift}> is no swizzle: S<B,M,S> needs B >= 0, M >= 0, |S| >= B and \
             B + M + |S| < 64"
        );
        Ok(Swizzle { bits: bits as u8, base: base as u8, shift: shift as i8 })
    }

    /// How many bits can flip.
    pub fn bits(self) -> u32 {
        self.bits.into()
    }

    /// How many low bits are neither read nor changed.
    pub fn base(self) -> u32 {
        self.base.into()
    }

    /// How far above the flipped bits the bits that are read lie.
    pub fn shift(self) -> i8 {
        self.shift
    }

    /// The bits that are read.
    pub fn mask(self) -> u64 {
        ((1 << self.bits) - 1) << (self.base + self.shift.max(0).unsigned_abs())
    }

    /// The power of two after which the pattern repeats: multiples of it pass through unchanged.
    pub fn period(self) -> u64 {
        if self.bits == 0 { 1 } else { 1 << (self.bits + self.base + self.shift.unsigned_abs()) }
    }

    /// The length of the aligned runs within which it moves offsets.
    pub fn span(self) -> u64 {
        if self.shift > 0 && self.bits > 0 { 1 << (self.bits + self.base) } else { self.period() }
    }

    /// The swizzled offset. Law: applying it twice changes nothing.
    pub fn apply<I: Integer>(self, offset: I) -> I {
        match offset.as_static() {
            _ if self.bits == 0 => offset,
            Some(value) => value.xor_shift(self.mask(), self.shift).into(),
            None => offset.xor_shift(self.mask(), self.shift),
        }
    }

    /// Converts a swizzle of offsets in units of `old_bits` to the one that permutes memory alike,
    /// on offsets in units of `new_bits`.
    pub fn recast(self, new_bits: u32, old_bits: u32) -> Result<Self> {
        let (down, up) = factors(new_bits, old_bits)?;
        if self.bits == 0 {
            return Ok(self);
        }
        let base = i64::from(self.base) + i64::from(down.ilog2()) - i64::from(up.ilog2());
        ensure!(
            down.count_ones() == 1 && up.count_ones() == 1 && base >= 0,
            NoLayout,
            "{self} on {old_bits}-bit elements would split elements of {new_bits} bits"
        );
        Self::new(self.bits.into(), base, self.shift.into())
    }
}

/// The function `swizzle(offset + layout(c))`, in the layout's own unit: elements, not bytes.
///
/// Whatever reshapes the domain, such as a divide or a composition, acts on `layout` alone; see
/// [`ComposedLayout::transform`].
#[derive(Clone, Debug, Display, PartialEq, Eq, Hash)]
#[display("{swizzle} o {offset} o {layout}")]
pub struct ComposedLayout<I = i64> {
    /// Applied last. CuTe DSL calls it `inner`.
    pub swizzle: Swizzle,
    /// Added before the swizzle.
    pub offset: I,
    /// Applied first. CuTe DSL calls it `outer`.
    pub layout: Layout<I>,
}

impl<I: Integer> ComposedLayout<I> {
    /// `swizzle o offset o layout`. The layout's strides must be integers.
    pub fn new(swizzle: Swizzle, offset: I, layout: Layout<I>) -> Result<Self> {
        ensure!(!layout.has_basis(), Invalid, "cannot swizzle the coordinates of {layout}");
        Ok(ComposedLayout { swizzle, offset, layout })
    }

    /// The swizzled offset of a coordinate.
    pub fn at(&self, coord: impl IntoIntTuple<I>) -> Result<I> {
        Ok(self.swizzle.apply(add(self.offset, self.layout.at(coord)?)?))
    }

    /// The layout's cosize, as in CuTe. Swizzled offsets stay below it if the offset is 0 and it is
    /// a multiple of the swizzle's period.
    pub fn cosize(&self) -> Result<I> {
        self.layout.cosize()
    }

    /// Applies an operation on the domain, such as a divide or `tile_to_shape`.
    pub fn transform(&self, f: impl FnOnce(&Layout<I>) -> Result<Layout<I>>) -> Result<Self> {
        Self::new(self.swizzle, self.offset, f(&self.layout)?)
    }

    /// Applies an operation that picks a part, such as `local_tile` or a partition. The part's
    /// offset goes in before the swizzle.
    pub fn part(
        &self,
        f: impl FnOnce(&Layout<I>) -> Result<(Offset<I>, Layout<I>)>,
    ) -> Result<Self> {
        let (offset, layout) = f(&self.layout)?;
        let start = offset.as_leaf().ok_or_else(|| error!(Invalid, "cannot swizzle {offset}"))?;
        Self::new(self.swizzle, add(self.offset, *start)?, layout)
    }

    /// The modes where the coordinate keeps, at the position that it gives to the others.
    pub fn slice(&self, coord: impl IntoCoord<I>) -> Result<Self> {
        self.part(|layout| layout.slice_and_offset(coord))
    }

    /// Converts the layout from elements of `old_bits` to elements of `new_bits`.
    pub fn recast(&self, new_bits: u32, old_bits: u32) -> Result<Self> {
        let recast = || {
            let (down, up) = factors(new_bits, old_bits)?;
            let offset = mul(self.offset, down.into())?;
            MultipleOf(offset, up.into()).demand("the offset")?;
            let swizzle = self.swizzle.recast(new_bits, old_bits)?;
            Self::new(swizzle, div(offset, up.into())?, self.layout.recast(new_bits, old_bits)?)
        };
        recast().map_err(during!("recast {self} from {old_bits} to {new_bits} bits"))
    }
}
