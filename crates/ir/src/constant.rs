//! Constants, and the value of each arithmetic operation on them.

use std::fmt;

use half::{bf16, f16};

use crate::{BinaryOp, CompareOp, DType, Op, UnaryOp};

/// A scalar that is known while compiling. Constants are equal when their types and bits are.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub struct Constant {
    dtype: DType,
    bits: u64,
}

impl Constant {
    /// The constant with these low bits.
    pub const fn from_bits(dtype: DType, bits: u64) -> Self {
        Constant { dtype, bits: bits & dtype.mask() }
    }

    /// An integer, wrapped into an integer type.
    pub const fn integer(dtype: DType, value: i128) -> Self {
        Constant::from_bits(dtype, if dtype.is_packed() { value as u64 & 15 } else { value as u64 })
    }

    /// A number, rounded once to a float type.
    pub fn float(dtype: DType, value: f64) -> Self {
        let bits = match dtype {
            DType::F64 => value.to_bits(),
            DType::F32 => (value as f32).to_bits().into(),
            DType::F8E8M0 => match round_to_odd(value.abs()).to_bits() {
                ..=0x40_0000 => 0,
                bits => u64::from((bits + 0x40_0000) >> 23).min(255),
            },
            _ => SmallFloat::of(dtype).encode(value),
        };
        Constant { dtype, bits }
    }

    /// An integer, rounded once to a float type.
    pub fn rounded(dtype: DType, value: i128) -> Self {
        let (magnitude, sign) = (value.unsigned_abs(), value.signum() as f64);
        // Past the 53 bits of an `f64`, the last one kept records whether any was lost.
        let lost =
            if dtype == DType::F64 { 0 } else { 75_u32.saturating_sub(magnitude.leading_zeros()) };
        let kept = magnitude >> lost | u128::from(magnitude.trailing_zeros() < lost);
        Constant::float(dtype, sign * (kept << lost) as f64)
    }

    /// A truth value.
    pub const fn boolean(value: bool) -> Self {
        Constant { dtype: DType::Bool, bits: value as u64 }
    }

    /// The constant's type.
    pub const fn dtype(self) -> DType {
        self.dtype
    }

    /// The constant's bits, extended with zeros.
    pub const fn bits(self) -> u64 {
        self.bits
    }

    /// The constant's bits, read as a signed integer of its width.
    pub const fn as_signed(self) -> i64 {
        let unused = 64 - self.dtype.bits();
        (self.bits << unused) as i64 >> unused
    }

    /// The constant's value, unless it is a float or an `i4`.
    pub const fn as_integer(self) -> Option<i128> {
        if self.dtype.is_float() || self.dtype.is_packed() {
            None
        } else if self.dtype.is_signed() {
            Some(self.as_signed() as i128)
        } else {
            Some(self.bits as i128)
        }
    }

    /// The constant's value, exact for every float.
    pub fn as_f64(self) -> f64 {
        match self.dtype {
            DType::F64 => f64::from_bits(self.bits),
            DType::F32 => f32::from_bits(self.bits as u32).into(),
            DType::F16 => f16::from_bits(self.bits as u16).into(),
            DType::BF16 => bf16::from_bits(self.bits as u16).into(),
            DType::F8E5M2 => f16::from_bits((self.bits as u16) << 8).into(),
            DType::F8E8M0 if self.bits == 255 => f64::NAN,
            DType::F8E8M0 => 2f64.powi(self.bits as i32 - 127),
            DType::F4E2M1 => {
                let magnitude = [0.0, 0.5, 1.0, 1.5, 2.0, 3.0, 4.0, 6.0][self.bits as usize & 7];
                if self.bits & 8 == 0 { magnitude } else { -magnitude }
            }
            DType::I4 => ((self.bits << 4) as i8 >> 4).into(),
            DType::F8E4M3 if self.bits & 0x7f == 0x7f => f64::NAN,
            // The same fields in an f16 differ only by the exponent's bias.
            DType::F8E4M3 => {
                let bits = (self.bits & 0x80) << 8 | (self.bits & 0x7f) << 7;
                f64::from(f16::from_bits(bits as u16)) * 256.0
            }
            _ => self.as_integer().unwrap_or_default() as f64,
        }
    }

    /// Converts the number to another type, as [`Op::Convert`] does; `bool` counts as 0 or 1, and
    /// whatever is not zero is true.
    pub fn convert(self, to: DType) -> Constant {
        match (self.as_integer(), to) {
            _ if self.dtype == to => self,
            _ if self.dtype == DType::I4 => {
                Constant::integer(DType::I8, self.as_f64() as i128).convert(to)
            }
            (None, DType::I4) => Constant::integer(to, (self.as_f64() as i128).clamp(-8, 7)),
            (_, DType::Bool) => Constant::boolean(self.as_f64() != 0.0),
            (Some(value), _) if to.is_float() => Constant::rounded(to, value),
            (Some(value), _) => Constant::integer(to, value),
            (None, _) if to.is_float() => Constant::float(to, self.as_f64()),
            (None, _) => {
                let (least, greatest) = to.range();
                Constant::integer(to, (self.as_f64() as i128).clamp(least, greatest))
            }
        }
    }

    /// The result of a pure operation, or `None` if it has no one value.
    pub fn evaluate(op: &Op, operands: &[Constant], result: DType) -> Option<Constant> {
        Some(match (op, operands) {
            (Op::Unary(op), &[x]) => unary(*op, x)?,
            (Op::Binary(op), &[x, y]) => match (x.as_integer(), y.as_integer()) {
                (Some(a), Some(b)) => Constant::integer(result, integer(*op, a, b, y)?),
                _ => Constant::float(result, float(*op, x.as_f64(), y.as_f64())?),
            },
            (Op::Fma, &[x, y, z]) => {
                let [x, y, z] = [x, y, z].map(Constant::as_f64);
                match result {
                    DType::F64 => Constant::float(result, x.mul_add(y, z)),
                    _ => Constant::float(result, (x as f32).mul_add(y as f32, z as f32).into()),
                }
            }
            (Op::Compare(op), &[x, y]) => {
                let order = match (x.as_integer(), y.as_integer()) {
                    (Some(x), Some(y)) => Some(x.cmp(&y)),
                    _ => x.as_f64().partial_cmp(&y.as_f64()),
                };
                Constant::boolean(match op {
                    CompareOp::Eq => order.is_some_and(|order| order.is_eq()),
                    CompareOp::Ne => order.is_none_or(|order| order.is_ne()),
                    CompareOp::Lt => order.is_some_and(|order| order.is_lt()),
                    CompareOp::Le => order.is_some_and(|order| order.is_le()),
                })
            }
            (Op::Select, &[condition, x, y]) => [y, x][condition.bits as usize],
            (Op::Convert, &[x]) => x.convert(result),
            (Op::Pack, parts) => {
                let shifted = (0..).zip(parts).map(|(i, x)| x.bits << (i * x.dtype.bits()));
                Constant::from_bits(result, shifted.sum())
            }
            (Op::Extract(index), &[x]) => {
                Constant::from_bits(result, x.bits >> (u32::from(*index) * result.bits()))
            }
            (&Op::XorShift { mask, shift }, &[x]) => {
                Constant::from_bits(result, x.bits ^ shift_right(x.bits & mask, shift))
            }
            (Op::Assume(facts), &[x]) if facts.allows(x.as_integer()?) => x,
            _ => return None,
        })
    }
}

/// The `f32` toward zero, with its last bit set if it is inexact. Rounding that to fewer bits gives
/// what rounding the number itself gives.
fn round_to_odd(value: f64) -> f32 {
    let nearest = value as f32;
    if f64::from(nearest) == value || value.is_nan() {
        return nearest;
    }
    f32::from_bits((nearest.to_bits() - u32::from(f64::from(nearest).abs() > value.abs())) | 1)
}

/// Shifts right, or left by a negative amount.
pub(crate) fn shift_right(bits: u64, shift: i8) -> u64 {
    if shift >= 0 { bits >> shift } else { bits << -shift }
}

fn unary(op: UnaryOp, x: Constant) -> Option<Constant> {
    let dtype = x.dtype;
    let sign = 1 << (dtype.bits() - 1);
    let float = |f: fn(f64) -> f64| Constant::float(dtype, f(x.as_f64()));
    Some(match op {
        UnaryOp::Neg if dtype.is_float() => Constant::from_bits(dtype, x.bits ^ sign),
        UnaryOp::Abs if dtype.is_float() => Constant::from_bits(dtype, x.bits & !sign),
        UnaryOp::Neg => Constant::integer(dtype, -x.as_integer()?),
        UnaryOp::Abs => Constant::integer(dtype, x.as_integer()?.abs()),
        UnaryOp::Not => Constant::from_bits(dtype, !x.bits),
        UnaryOp::Sqrt => float(f64::sqrt),
        UnaryOp::Floor => float(f64::floor),
        UnaryOp::Ceil => float(f64::ceil),
        UnaryOp::Trunc => float(f64::trunc),
        UnaryOp::RoundEven => float(f64::round_ties_even),
        UnaryOp::CountOnes => Constant::from_bits(dtype, x.bits.count_ones().into()),
        UnaryOp::LeadingZeros => {
            Constant::from_bits(dtype, (x.bits.leading_zeros() + dtype.bits() - 64).into())
        }
    })
}

fn integer(op: BinaryOp, x: i128, y: i128, amount: Constant) -> Option<i128> {
    let amount = amount.bits.min(64);
    Some(match op {
        BinaryOp::Add => x + y,
        BinaryOp::Sub => x - y,
        BinaryOp::Mul => x.wrapping_mul(y),
        BinaryOp::Div => x.checked_div(y)?,
        BinaryOp::Rem => x.checked_rem(y)?,
        BinaryOp::Min => x.min(y),
        BinaryOp::Max => x.max(y),
        BinaryOp::And => x & y,
        BinaryOp::Or => x | y,
        BinaryOp::Xor => x ^ y,
        BinaryOp::Shl => x << amount,
        BinaryOp::Shr => x >> amount,
    })
}

// An f64 has over twice the precision of each narrower type, so rounding twice changes nothing.
fn float(op: BinaryOp, x: f64, y: f64) -> Option<f64> {
    Some(match op {
        BinaryOp::Add => x + y,
        BinaryOp::Sub => x - y,
        BinaryOp::Mul => x * y,
        BinaryOp::Div => x / y,
        BinaryOp::Min | BinaryOp::Max if x.is_nan() => y,
        BinaryOp::Min | BinaryOp::Max if y.is_nan() => x,
        BinaryOp::Min => std::cmp::min_by(x, y, f64::total_cmp),
        BinaryOp::Max => std::cmp::max_by(x, y, f64::total_cmp),
        _ => return None,
    })
}

/// A float format under 32 bits.
pub(crate) struct SmallFloat {
    /// The position of the sign.
    pub(crate) sign: i32,
    pub(crate) fraction: i32,
    /// The exponent of its least normal number.
    pub(crate) least_exponent: i32,
    /// The code that too large a magnitude gets: infinity, or the largest finite number.
    pub(crate) overflow: u64,
}

impl SmallFloat {
    pub(crate) fn of(dtype: DType) -> Self {
        let (fraction, overflow) = match dtype {
            DType::F16 => (10, 0x7c00),
            DType::BF16 => (7, 0x7f80),
            DType::F8E4M3 => (3, 0x7e),
            DType::F8E5M2 => (2, 0x7b),
            DType::F4E2M1 => (1, 0x7),
            _ => panic!("{dtype} is not a small float"),
        };
        let sign = dtype.element_bits() as i32 - 1;
        SmallFloat { sign, fraction, least_exponent: 2 - (1 << (sign - fraction - 1)), overflow }
    }

    fn encode(&self, value: f64) -> u64 {
        let (sign, least_exponent) = (1 << self.sign, self.least_exponent);
        if value.is_nan() {
            return sign - 1;
        }

        let exponent = ((value.abs().to_bits() >> 52) as i32 - 1023).clamp(least_exponent, 200);
        let steps = (value.abs() * 2f64.powi(self.fraction - exponent)).round_ties_even() as u64;
        // A carry out of the fraction lands in the exponent, as it should.
        let code = (((exponent - least_exponent) as u64) << self.fraction).saturating_add(steps);
        code.min(self.overflow) | if value.is_sign_negative() { sign } else { 0 }
    }
}

impl fmt::Display for Constant {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match (self.as_integer(), self.dtype) {
            (Some(value), DType::Bool) => write!(f, "{}", value != 0),
            (Some(value), _) => write!(f, "{value}"),
            (None, DType::I4) => write!(f, "{}", self.as_f64()),
            (None, DType::F64) => write!(f, "{:?}", self.as_f64()),
            (None, _) => write!(f, "{:?}", self.as_f64() as f32),
        }
    }
}
