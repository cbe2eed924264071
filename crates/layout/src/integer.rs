//! The integers of the algebra, and arithmetic on them that folds whatever is static.

use std::fmt::{Debug, Display};
use std::ops::RangeInclusive;

use crate::error::error;
use crate::{LayoutError, Result};

/// An integer that is static, or known only at run time.
///
/// The algebra does static arithmetic itself, with overflow checks, and removes identities such as
/// `x * 1`. It makes static values with `From<i64>`, which must need no context.
pub trait Integer: Copy + Debug + Display + From<i64> {
    /// With a handler, a layout whose static size or offsets pass 64 bits can be made and cut into
    /// parts, and [`Layout::size`](crate::Layout::size) of such a size goes to the handler. Without
    /// one, making that layout is an error.
    const ON_OVERFLOW: Option<fn(LayoutError) -> !> = None;

    /// The value, if it is known now.
    fn as_static(self) -> Option<i64>;

    /// The exact result of `self op other`, in a type wide enough to hold it.
    fn arith(self, op: Arith, other: Self) -> Self;

    /// `self ^ ((self & mask) >> shift)`. A negative `shift` shifts left.
    fn xor_shift(self, mask: u64, shift: i8) -> Self;

    /// Whether the two are equal in every run. `false` is always a safe answer.
    fn provably_equal(self, other: Self) -> bool;

    /// A number that the value is a multiple of: 1 if nothing is known, 0 only for zero.
    fn divisibility(self) -> u64;

    /// Bounds of the value.
    fn range(self) -> RangeInclusive<i64>;

    /// Arranges for a condition that the algebra cannot decide to be checked at run time, or says
    /// why it cannot be.
    fn require(condition: Condition<Self>) -> Result<(), String>;
}

/// An operation on two integers. The algebra divides only by positive numbers.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum Arith {
    /// The sum.
    Add,
    /// The difference.
    Sub,
    /// The product.
    Mul,
    /// The quotient, rounded toward zero.
    Div,
    /// The remainder of [`Arith::Div`].
    Rem,
    /// The quotient, rounded up. The dividend is an extent or a stride, and is not negative.
    CeilDiv,
    /// The smaller.
    Min,
    /// The larger.
    Max,
}

impl Arith {
    /// The result on static integers; `None` on overflow or division by zero.
    pub fn apply(self, a: i64, b: i64) -> Option<i64> {
        match self {
            Arith::Add => a.checked_add(b),
            Arith::Sub => a.checked_sub(b),
            Arith::Mul => a.checked_mul(b),
            Arith::Div => a.checked_div(b),
            Arith::Rem => a.checked_rem(b),
            Arith::CeilDiv => {
                let (quotient, rest) = (a.checked_div(b)?, a % b);
                Some(quotient + i64::from(rest != 0 && (rest < 0) == (b < 0)))
            }
            Arith::Min => Some(a.min(b)),
            Arith::Max => Some(a.max(b)),
        }
    }
}

/// What must hold at run time for a result to be right.
#[derive(Clone, Copy, Debug, derive_more::Display, PartialEq, Eq, Hash)]
pub enum Condition<I> {
    /// The first is a multiple of the second, which is positive.
    #[display("{_0} must be a multiple of {_1}")]
    MultipleOf(I, I),
    /// The first is at most the second.
    #[display("{_0} must be at most {_1}")]
    AtMost(I, I),
}

impl<I: Integer> Condition<I> {
    /// Whether the condition holds, if that is known now.
    pub fn decide(self) -> Option<bool> {
        match self {
            Condition::MultipleOf(value, divisor) => match (value.as_static(), divisor.as_static())
            {
                (Some(a), Some(b)) => Some(a.unsigned_abs().is_multiple_of(b.unsigned_abs())),
                (Some(0), None) => Some(true),
                (None, Some(b)) => {
                    value.divisibility().is_multiple_of(b.unsigned_abs()).then_some(true)
                }
                _ => equal(value, divisor).then_some(true),
            },
            Condition::AtMost(a, b) => {
                let (low, high) = (bounds(a), bounds(b));
                if low.end() <= high.start() || equal(a, b) {
                    Some(true)
                } else {
                    (low.start() > high.end()).then_some(false)
                }
            }
        }
    }

    /// Whether the condition is known to hold.
    pub(crate) fn is_proven(self) -> bool {
        self.decide() == Some(true)
    }

    /// Proves the condition, or has it checked at run time. `subject` names its first operand.
    pub(crate) fn demand(self, subject: &str) -> Result<()> {
        match self.decide() {
            Some(true) => Ok(()),
            Some(false) => Err(error!(NoLayout, "{subject} {self}")),
            None => I::require(self).map_err(|why| error!(Undecidable, "{subject} {self}: {why}")),
        }
    }
}

impl Integer for i64 {
    fn as_static(self) -> Option<i64> {
        Some(self)
    }

    /// # Panics
    /// On overflow or division by zero. The algebra reports those as errors before it gets here.
    fn arith(self, op: Arith, other: i64) -> i64 {
        op.apply(self, other).expect("the result is defined and fits 64 bits")
    }

    fn xor_shift(self, mask: u64, shift: i8) -> i64 {
        let (bits, amount) = (self as u64 & mask, u32::from(shift.unsigned_abs()));
        let moved = if shift < 0 { bits.unbounded_shl(amount) } else { bits.unbounded_shr(amount) };
        self ^ moved as i64
    }

    fn provably_equal(self, other: i64) -> bool {
        self == other
    }

    fn divisibility(self) -> u64 {
        self.unsigned_abs()
    }

    fn range(self) -> RangeInclusive<i64> {
        self..=self
    }

    fn require(condition: Condition<i64>) -> Result<(), String> {
        if condition.is_proven() { Ok(()) } else { Err("it does not hold".into()) }
    }
}

/// Whether an integer is static and has this value.
pub(crate) fn is<I: Integer>(x: I, value: i64) -> bool {
    x.as_static() == Some(value)
}

pub(crate) fn equal<I: Integer>(a: I, b: I) -> bool {
    match (a.as_static(), b.as_static()) {
        (Some(a), Some(b)) => a == b,
        _ => a.provably_equal(b),
    }
}

pub(crate) fn bounds<I: Integer>(x: I) -> RangeInclusive<i64> {
    x.as_static().map_or_else(|| x.range(), |value| value..=value)
}

pub(crate) fn known_divisor<I: Integer>(x: I) -> u64 {
    x.as_static().map_or_else(|| x.divisibility(), i64::unsigned_abs)
}

/// `a op b`, asking the integer type only for what cannot be folded.
#[inline]
fn fold<I: Integer>(a: I, op: Arith, b: I) -> Result<I> {
    use Arith::*;
    Ok(match (a.as_static(), op, b.as_static()) {
        (_, Div | Rem | CeilDiv, Some(0)) => return Err(error!(Invalid, "{a} is divided by zero")),
        (Some(a), _, Some(b)) => match op.apply(a, b) {
            Some(result) => result.into(),
            None => return Err(error!(Limit, "arithmetic on {a} and {b} overflows 64 bits")),
        },
        (_, Add | Sub, Some(0)) | (_, Mul | Div | CeilDiv, Some(1)) => a,
        (Some(0), Add, _) | (Some(1), Mul, _) => b,
        (Some(0), Mul | Div | Rem | CeilDiv, _) | (_, Mul, Some(0)) | (_, Rem, Some(1)) => 0.into(),
        (_, CeilDiv, Some(_)) if Condition::MultipleOf(a, b).is_proven() => a.arith(Div, b),
        (_, Min, _) if Condition::AtMost(a, b).is_proven() => a,
        (_, Min, _) if Condition::AtMost(b, a).is_proven() => b,
        (_, Max, _) if Condition::AtMost(a, b).is_proven() => b,
        (_, Max, _) if Condition::AtMost(b, a).is_proven() => a,
        (Some(_), Add | Mul, None) => b.arith(op, a),
        _ => a.arith(op, b),
    })
}

macro_rules! operations {
    ($($name:ident: $op:ident),+) => {$(
        #[inline]
        pub(crate) fn $name<I: Integer>(a: I, b: I) -> Result<I> {
            fold(a, Arith::$op, b)
        }
    )+};
}

operations!(add: Add, sub: Sub, mul: Mul, div: Div, rem: Rem, ceil_div: CeilDiv, min: Min, max: Max);

/// An extent as a divisor: 1 in place of 0, so that an empty layout causes no division by zero.
pub(crate) fn nonzero<I: Integer>(extent: I) -> Result<I> {
    max(extent, 1.into())
}

/// The product of some integers, with the static factors gathered into one.
pub(crate) fn product<I: Integer>(factors: impl IntoIterator<Item = I>) -> Result<I> {
    let (mut fixed, mut varying) = (I::from(1), I::from(1));
    for factor in factors {
        let part = if factor.as_static().is_some() { &mut fixed } else { &mut varying };
        *part = mul(*part, factor)?;
    }
    mul(varying, fixed)
}
