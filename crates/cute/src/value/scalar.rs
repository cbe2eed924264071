//! Typed scalars: what they are, and their conversions.

use std::fmt;

use ferrocute_ir::{Constant, DType, Facts, Feature, Op, Value};

use crate::trace::{Stamp, build, try_with};
use crate::{Int, Number, Pred, ensure, refuse};

/// A number or truth value of a fixed type: a constant, or a value known only at run time.
///
/// Integers wrap. Both operands of an operation have one type; a Rust literal or an [`Int`] takes
/// that of the other operand. Constants need no trace.
///
/// ```
/// use ferrocute_cute::{DType, Scalar};
/// assert_eq!((Scalar::new(DType::U8, 200) + 100).to_string(), "44");
/// ```
#[derive(Clone, Copy, derive_more::Debug)]
#[debug("{dtype}({self})")]
pub struct Scalar {
    dtype: DType,
    repr: Repr,
    /// If it is an [extent](crate::extent), its exact value in the same function: itself, or an `i64`.
    exact: Option<Value>,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub(crate) enum Repr {
    Constant(Constant),
    Recorded(Stamp, Value),
}

impl From<Constant> for Scalar {
    fn from(constant: Constant) -> Self {
        Scalar { dtype: constant.dtype(), repr: Repr::Constant(constant), exact: None }
    }
}

impl Scalar {
    /// A number converted to a type, as [`Scalar::to`] converts.
    pub fn new(dtype: DType, number: impl Into<Number>) -> Self {
        number.into().to(dtype)
    }

    pub(crate) fn recorded(dtype: DType, function: Stamp, value: Value) -> Self {
        Scalar { dtype, repr: Repr::Recorded(function, value), exact: None }
    }

    pub(crate) fn repr(self) -> Repr {
        self.repr
    }

    /// An `i32` or `i64` as an `i32` [extent](crate::extent), which remembers its exact value.
    pub fn extent(exact: Scalar) -> Self {
        if exact.is_extent() { exact } else { exact.to(DType::I32).with_exact(exact) }
    }

    /// This `i32` as the extent whose low bits it is.
    pub(crate) fn with_exact(self, exact: Scalar) -> Self {
        let fits = exact.facts().fits(DType::I32);
        match (self.repr, exact.repr) {
            (Repr::Recorded(_, own), _) if fits => Scalar { exact: Some(own), ..self },
            (Repr::Recorded(stamp, _), Repr::Recorded(same, wide)) if stamp == same => {
                Scalar { exact: Some(wide), ..self }
            }
            _ if fits => self,
            _ => exact,
        }
    }

    /// The bits that it holds, as a scalar that is no extent.
    pub(crate) fn wrapped(self) -> Self {
        Scalar { exact: None, ..self }
    }

    pub(crate) fn is_extent(self) -> bool {
        self.exact.is_some()
    }

    /// The exact value of an extent that may have wrapped.
    pub(crate) fn unchecked(self) -> Option<(Stamp, Value)> {
        let Repr::Recorded(stamp, own) = self.repr else { return None };
        self.exact.filter(|&exact| exact != own).map(|exact| (stamp, exact))
    }

    /// The exact `i64` of an [extent](crate::extent) that may not fit 32 bits, and else the scalar
    /// itself.
    pub fn exact(self) -> Scalar {
        self.unchecked().map_or(self, |(stamp, exact)| Scalar::recorded(DType::I64, stamp, exact))
    }

    /// Its type.
    pub fn dtype(self) -> DType {
        self.dtype
    }

    /// Its value, if that is known while tracing.
    pub fn as_constant(self) -> Option<Constant> {
        match self.repr {
            Repr::Constant(constant) => Some(constant),
            Repr::Recorded(..) => None,
        }
    }

    /// Whether the two are known to have the same type and bits.
    pub fn is_same(self, other: Scalar) -> bool {
        self.repr == other.repr
    }

    /// What is known of an integer's range and divisibility.
    pub fn facts(self) -> Facts {
        let known = match self.repr {
            Repr::Constant(constant) => constant.as_integer().map(Facts::exactly),
            Repr::Recorded(stamp, value) => try_with(|trace| trace.facts(stamp, value)).flatten(),
        };
        known.unwrap_or(Facts::of_type(self.dtype))
    }

    /// Converts it to another type, as Rust's `as` does: integers wrap, floats round to
    /// nearest, and a float becomes an integer by truncating and saturating. Floats of 8 and
    /// 4 bits saturate, but for `F8E8M0`, which drops the sign, rounds ties up and overflows to
    /// NaN. Whatever is not zero is true.
    pub fn to(self, dtype: DType) -> Scalar {
        match self.repr {
            _ if dtype == self.dtype => self,
            Repr::Constant(constant) => constant.convert(dtype).into(),
            Repr::Recorded(..)
                if crate::is_in_kernel() && !crate::target().supports(Feature::Fp8) =>
            {
                build([self], |builder, [x]| builder.convert_by_bits(x, dtype))
            }
            Repr::Recorded(..) => build([self], |builder, [x]| builder.convert(x, dtype)),
        }
    }

    /// Converts the number to a type that has arithmetic: an `i4` becomes an `i8`.
    pub(crate) fn computable(self) -> Scalar {
        if self.dtype == DType::I4 { self.to(DType::I8) } else { self }
    }

    /// The nearest `f32` with 10 bits of fraction, which tensor cores read exactly. Ties go away
    /// from zero.
    pub fn round_to_tf32(self) -> Scalar {
        let value = self.to(DType::F32);
        let mut bits = value.bit_cast(DType::U32);
        if self.dtype.bits() >= 32 && self.dtype != DType::F32 {
            // A first rounding that went away from zero could make a tie.
            let went_away = value.to(DType::F64).abs().greater(self.to(DType::F64).abs());
            bits -= Scalar::from(went_away).to(DType::U32);
        }
        let rounded = (bits + 0x1000) & !0x1fff_u32;
        value.equal(value).select(rounded.bit_cast(DType::F32), f64::NAN)
    }

    /// Reinterprets its bits as another type of the same width.
    pub fn bit_cast(self, dtype: DType) -> Scalar {
        let from = self.dtype;
        ensure!(from.element_bits() == dtype.element_bits() && from != DType::Bool && dtype != DType::Bool, Type,
            "the bits of {from} cannot be read as {dtype}"; "convert the number with `to`");
        Scalar::pure(Op::Pack, [self], dtype)
    }

    /// An integer or truth value as an index. A `u64` above the `i64` range wraps.
    pub fn to_int(self) -> Int {
        match self.dtype {
            DType::I32 | DType::I64 => Int::from_signed(self),
            DType::I4 => Int::from_signed(self.to(DType::I32)),
            dtype if dtype.is_float() => {
                refuse!(Type, "an integer is needed here, not {dtype}"; "convert it with `to`")
            }
            _ if self.facts().fits(DType::I32) => Int::from_signed(self.to(DType::I32)),
            _ => Int::from_signed(self.to(DType::I64)),
        }
    }

    /// Whether it is not zero.
    pub fn to_pred(self) -> Pred {
        self.to(DType::Bool).into()
    }

    /// Lets the compiler assume that this integer is a multiple of `divisor`. Nothing checks a
    /// run-time value, and a false assumption gives wrong results.
    pub fn assume_multiple_of(self, divisor: u64) -> Scalar {
        ensure!(self.dtype.is_integer(), Type, "only an integer has a divisor, not {}", self.dtype);
        ensure!(divisor > 0, Value, "a divisor must be positive");
        if let Some(value) = self.as_constant().and_then(Constant::as_integer) {
            ensure!(value % i128::from(divisor) == 0, Value, "{value} is no multiple of {divisor}");
        }
        let assumed = self.assume(Facts::multiple_of(self.dtype, divisor));
        if self.is_extent() { Scalar::extent(assumed) } else { assumed }
    }

    /// Returns the integer with facts about it, which nothing checks.
    pub(crate) fn assume(self, facts: Facts) -> Scalar {
        Scalar::pure(Op::Assume(facts.into()), [self], self.dtype)
    }

    /// Applies a pure operation, without a trace if the operands are constants.
    pub(crate) fn pure<const N: usize>(op: Op, operands: [Scalar; N], dtype: DType) -> Scalar {
        let constants = operands.map(Scalar::as_constant);
        if constants.iter().all(Option::is_some)
            && let Some(result) = Constant::evaluate(&op, &constants.map(Option::unwrap), dtype)
        {
            return result.into();
        }
        build(operands, |builder, operands| builder.operation(op, &operands, &[dtype])[0])
    }
}

/// A run-time value shows as `?`, as in CuTe.
impl fmt::Display for Scalar {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self.repr {
            Repr::Constant(constant) => constant.fmt(f),
            Repr::Recorded(..) => f.write_str("?"),
        }
    }
}
