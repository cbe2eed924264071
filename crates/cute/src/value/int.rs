//! Exact integers, for indices, extents and strides.

use std::fmt;
use std::ops::RangeInclusive;

use ferrocute_ir::{BinaryOp, Constant, DType, Facts, Op};
use ferrocute_layout::{Arith, Condition, Integer, LayoutError, Symbolic};

use crate::trace::require_early;
use crate::{Arithmetic, Comparison, Pred, Scalar, ensure, refuse};

/// An integer that does not wrap: static, or known only at run time.
///
/// Each run-time result has 32 bits if its range proves that those are enough, and else 64. `/` and
/// `%` are Rust's. Static values need no trace.
///
/// ```
/// use ferrocute_cute::Int;
/// assert_eq!((Int::from(1 << 30) * 8).ceil_div(3).as_static(), Some(2863311531));
/// ```
#[derive(Clone, Copy, derive_more::Debug)]
#[debug("{self}")]
pub struct Int(Scalar);

impl Int {
    pub(crate) fn from_signed(scalar: Scalar) -> Self {
        match scalar.as_constant() {
            Some(constant) => constant.as_signed().into(),
            None => Int(scalar),
        }
    }

    /// The scalar that holds it now.
    pub(crate) fn stored(self) -> Scalar {
        self.0
    }

    /// Its value, if that is known while tracing.
    pub fn as_static(self) -> Option<i64> {
        self.0.as_constant().map(Constant::as_signed)
    }

    /// Its value, which must be known while tracing.
    pub fn expect_static(self) -> i64 {
        self.as_static().unwrap_or_else(|| {
            refuse!(Value, "this integer must be known while compiling, and it is a run-time value")
        })
    }

    /// Converts it to a scalar, wrapped or rounded if the type cannot hold it.
    pub fn to(self, dtype: DType) -> Scalar {
        self.0.to(dtype)
    }

    /// Converts it to an `i32` scalar if it is known to fit one, and else to an `i64`.
    pub fn to_scalar(self) -> Scalar {
        self.to(width([self.0.facts()]))
    }

    /// The largest number that it is known to be a multiple of; 0 for zero.
    pub fn divisibility(self) -> u64 {
        self.0.facts().divisor
    }

    /// Lets the compiler assume, unchecked, that it is a multiple of `divisor`.
    pub fn assume_multiple_of(self, divisor: u64) -> Int {
        Int::from_signed(self.0.assume_multiple_of(divisor))
    }

    /// The quotient, rounded up.
    pub fn ceil_div(self, divisor: impl Into<Int>) -> Int {
        self.ceil_div_with(divisor.into(), |x, y| x / y)
    }

    /// [`Int::ceil_div`], where `divide` gives the quotient rounded toward zero.
    fn ceil_div_with(self, divisor: Int, divide: fn(Int, Int) -> Int) -> Int {
        let [x, y] = [self, divisor].map(|it| it.0.facts());
        let sum = Facts::exact(BinaryOp::Add, &x, &y);
        // An extent plus a tile overflows an `i32`, but not a `u32`.
        if x.min >= 0 && y.min >= 0 && sum.fits(DType::U32) {
            let [x, y] = [self, divisor].map(|it| it.to(DType::U32));
            return self.at_most_itself(((x + (y - 1)) / y).to_int());
        }
        let is_shift = y.value().is_some_and(|it| it > 0 && it.count_ones() == 1);
        if y.min > 0 && sum.fits(DType::I64) && (is_shift || !x.fits(DType::I32)) {
            return (self + (divisor - 1)).apply(Arithmetic::FloorDiv, divisor);
        }
        let quotient = divide(self, divisor);
        let dtype = width([x, y, quotient.0.facts()]);
        let [dividend, by, quotient] = [self, divisor, quotient].map(|it| it.to(dtype));
        let rest = dividend - quotient * by;
        let signs_agree = match y.min >= 0 {
            true => rest.greater(0),
            false => rest.not_equal(0) & (rest ^ by).greater_or_equal(0),
        };
        let result = (quotient + Scalar::from(signs_agree).to(dtype)).to_int();
        if y.min >= 0 { self.at_most_itself(result) } else { result }
    }

    /// This integer's quotient by a positive one, which is known to lie between zero and it.
    fn at_most_itself(self, quotient: Int) -> Int {
        let Facts { min, max, .. } = self.0.facts();
        let bounded = quotient.0.assume(Facts::new(min.min(0), max.max(0), 1));
        Int::from_signed(bounded.to(width([bounded.facts()])))
    }

    /// The quotient by an extent, rounded toward zero. No extent is -1, so that of two 32-bit
    /// integers has 32 bits.
    fn div_by_extent(self, extent: Int) -> Int {
        match width([self.0.facts(), extent.0.facts()]) {
            DType::I32 => (self.to(DType::I32) / extent.to(DType::I32)).to_int(),
            _ => self / extent,
        }
    }

    /// Applies an operation exactly.
    pub fn apply(self, op: Arithmetic, other: impl Into<Int>) -> Int {
        let other = other.into();
        let [x, y] = [self, other].map(|it| it.0.facts());
        let result = match op {
            Arithmetic::Add => Facts::exact(BinaryOp::Add, &x, &y),
            Arithmetic::Sub => Facts::exact(BinaryOp::Sub, &x, &y),
            Arithmetic::Mul => Facts::exact(BinaryOp::Mul, &x, &y),
            Arithmetic::Shl => Facts::exact(BinaryOp::Shl, &x, &y),
            Arithmetic::Div | Arithmetic::FloorDiv if y.min < 0 => Facts::exactly(-x.min),
            _ => x,
        };
        let is_static = self.as_static().is_some() && other.as_static().is_some();
        ensure!(
            !is_static || result.fits(DType::I64),
            Limit,
            "`{op:?}` of {self} and {other} overflows 64 bits"
        );
        let dtype = width([x, y, result]);
        let result = op.apply(self.to(dtype), other.to(dtype));
        Int::from_signed(result.to(width([result.facts()])))
    }

    /// Compares two integers exactly.
    pub fn compare(self, comparison: Comparison, other: impl Into<Int>) -> Pred {
        let other = other.into();
        let dtype = width([self.0.facts(), other.0.facts()]);
        comparison.apply(self.to(dtype), other.to(dtype))
    }
}

/// The narrowest type of an [`Int`] that holds all of some ranges.
pub(crate) fn width(facts: impl IntoIterator<Item = Facts>) -> DType {
    if facts.into_iter().all(|facts| facts.fits(DType::I32)) { DType::I32 } else { DType::I64 }
}

impl From<i64> for Int {
    fn from(value: i64) -> Self {
        Int(Constant::integer(DType::I64, value.into()).into())
    }
}

macro_rules! from_integers {
    ($($source:ty)+) => {$(
        impl From<$source> for Int {
            fn from(value: $source) -> Self {
                let fitting = i64::try_from(i128::try_from(value).unwrap_or(i128::MAX));
                fitting.unwrap_or_else(|_| refuse!(Limit, "{value} overflows an i64")).into()
            }
        }
    )+};
}
from_integers!(i32 u32 u64 usize);

impl Symbolic for Int {}

impl Integer for Int {
    const ON_OVERFLOW: Option<fn(LayoutError) -> !> = Some(|error| crate::fail::fail_with(error));

    fn as_static(self) -> Option<i64> {
        Int::as_static(self)
    }

    fn arith(self, op: Arith, other: Int) -> Int {
        match op {
            Arith::Add => self + other,
            Arith::Sub => self - other,
            Arith::Mul => self * other,
            Arith::Div => self.div_by_extent(other),
            Arith::Rem => self % other,
            Arith::CeilDiv => self.ceil_div_with(other, Int::div_by_extent),
            Arith::Min => self.min(other),
            Arith::Max => self.max(other),
        }
    }

    fn xor_shift(self, mask: u64, shift: i8) -> Int {
        let touched = mask | if shift < 0 { mask << -shift } else { 0 };
        let dtype = width([self.0.facts(), Facts::exactly(touched.into())]);
        Int::from_signed(Scalar::pure(Op::XorShift { mask, shift }, [self.to(dtype)], dtype))
    }

    fn provably_equal(self, other: Int) -> bool {
        let is_widened = self.0.dtype() != other.0.dtype();
        self.0.is_same(other.0) || is_widened && self.to_scalar().is_same(other.to_scalar())
    }

    fn divisibility(self) -> u64 {
        Int::divisibility(self)
    }

    fn range(self) -> RangeInclusive<i64> {
        let facts = self.0.facts();
        facts.min as i64..=facts.max as i64
    }

    fn require(condition: Condition<Int>) -> Result<(), String> {
        let (holds, message, values) = match condition {
            Condition::MultipleOf(x, y) => {
                ((x % y).equal(0), "a layout here needs {} to be a multiple of {}", [x, y])
            }
            Condition::AtMost(x, y) => {
                (x.less_or_equal(y), "a layout here needs {} to be at most {}", [x, y])
            }
        };
        require_early(holds, message, &values)
            .then_some(())
            .ok_or_else(|| "only the kernel knows these values, so no call can check it".to_owned())
    }
}

/// A run-time value shows as in CuTe: `?`, `?{div=8}` or `?{i64 div=8}`.
impl fmt::Display for Int {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match (self.as_static(), self.0.dtype(), self.divisibility()) {
            (Some(value), ..) => value.fmt(f),
            (None, DType::I32, 1) => f.write_str("?"),
            (None, DType::I32, divisor) => write!(f, "?{{div={divisor}}}"),
            (None, _, 1) => f.write_str("?{i64}"),
            (None, _, divisor) => write!(f, "?{{i64 div={divisor}}}"),
        }
    }
}
