//! Conversions of `i4` and of small floats that need integer arithmetic.

use super::Builder;
use crate::BinaryOp::{Add, And, Max, Min, Mul, Or, Shl, Shr, Sub};
use crate::constant::SmallFloat;
use crate::{CompareOp, Constant, DType, UnaryOp, Value};

const FRACTION: i128 = 23;
const BIAS: i128 = 127;
const MAGNITUDE: i128 = 0x7fff_ffff;
const INFINITY: i128 = 0x7f80_0000;

impl Builder {
    /// Converts between two types, using integer arithmetic in place of `cvt` for 8-bit floats.
    pub fn convert_by_bits(&mut self, x: Value, to: DType) -> Value {
        let from = self.dtype(x);
        match (from.is_tiny_float(), to.is_tiny_float()) {
            _ if from == to => x,
            (true, _) => {
                let code = self.bit_cast(x, DType::U8);
                let code = self.convert(code, DType::U32);
                let bits = match from {
                    DType::F8E8M0 => self.decode_exponent(code),
                    _ => self.decode(code, from),
                };
                let wide = self.bit_cast(bits, DType::F32);
                self.convert_by_bits(wide, to)
            }
            (false, true) => {
                let wide = self.intermediate_f32(x, to);
                let bits = self.bit_cast(wide, DType::U32);
                let code = match to {
                    DType::F8E8M0 => self.encode_exponent(bits),
                    _ => self.encode(bits, to),
                };
                let code = self.convert(code, DType::U8);
                self.bit_cast(code, to)
            }
            (false, false) => self.convert(x, to),
        }
    }

    /// The `f32` through which a number is converted to another type. Where that is a narrower
    /// float and the `f32` is inexact, it is rounded to odd, so that the two steps round as one
    /// would.
    pub(super) fn intermediate_f32(&mut self, x: Value, to: DType) -> Value {
        let (from, facts) = (self.dtype(x), self.facts(x));
        // An integer that an `f32` cannot hold overflows every narrower float that has less range.
        let is_exact = from.is_integer()
            && (facts.min.abs().max(facts.max) <= 1 << 24
                || !matches!(to, DType::BF16 | DType::F8E8M0));
        if is_exact || from.bits() < 32 || from == DType::F32 {
            return self.convert(x, DType::F32);
        }
        let wide = if from.is_float() { x } else { self.odd_f64(x) };
        let nearest = self.convert(wide, DType::F32);
        let back = self.convert(nearest, DType::F64);
        let [exact, rounded] = [wide, back].map(|it| self.unary(UnaryOp::Abs, it));
        let [is_above, is_below] =
            [(exact, rounded), (rounded, exact)].map(|(x, y)| self.compare(CompareOp::Lt, x, y));
        let is_inexact = self.binary(Or, is_above, is_below);
        let [excess, last] = [is_above, is_inexact].map(|it| self.convert(it, DType::U32));
        let bits = self.bit_cast(nearest, DType::U32);
        let truncated = self.binary(Sub, bits, excess);
        let odd = self.binary(Or, truncated, last);
        self.bit_cast(odd, DType::F32)
    }

    /// An integer as an `f64`. Past 53 bits, bit 11 stands for itself and all below it.
    fn odd_f64(&mut self, x: Value) -> Value {
        let dtype = self.dtype(x);
        if dtype.bits() < 64 {
            return self.convert(x, DType::F64);
        }
        let low = self.binary_with(And, x, 0x7ff);
        let carry = self.binary_with(Add, low, 0x7ff);
        let marked = self.binary(Or, x, carry);
        let odd = self.binary_with(And, marked, !0x7ff);
        let [plain, odd] = [x, odd].map(|it| self.convert(it, DType::F64));
        let (magnitude, limit) =
            (self.unary(UnaryOp::Abs, plain), self.float(DType::F64, 2f64.powi(53)));
        let is_exact = self.compare(CompareOp::Lt, magnitude, limit);
        self.select(is_exact, plain, odd)
    }

    /// An `i4` as an `i32`.
    pub(super) fn sign_extend_i4(&mut self, x: Value) -> Value {
        let byte = self.bit_cast(x, DType::U8);
        let word = self.convert(byte, DType::I32);
        let high = self.binary_with(Shl, word, 28);
        self.binary_with(Shr, high, 28)
    }

    /// An integer wrapped into an `i4`, or a float truncated and saturated to one.
    pub(super) fn narrow_to_i4(&mut self, mut x: Value) -> Value {
        if self.dtype(x).is_float() {
            let word = self.convert(x, DType::I32);
            let capped = self.binary_with(Min, word, 7);
            x = self.binary_with(Max, capped, -8);
        }
        let byte = self.convert(x, DType::U8);
        let half = self.binary_with(And, byte, 15);
        self.bit_cast(half, DType::I4)
    }

    /// `x > bound ? then : otherwise`.
    fn select_above(&mut self, x: Value, bound: i128, then: Value, otherwise: Value) -> Value {
        let bound = self.integer(DType::U32, bound);
        let is_above = self.compare(CompareOp::Lt, bound, x);
        self.select(is_above, then, otherwise)
    }

    fn decode(&mut self, code: Value, dtype: DType) -> Value {
        let format = SmallFloat::of(dtype);
        let magnitude = self.binary_with(And, code, (1 << format.sign) - 1);
        // The same fields in an `f32` differ only by the exponent's bias.
        let fields = self.binary_with(Shl, magnitude, FRACTION - i128::from(format.fraction));
        let tiny = self.bit_cast(fields, DType::F32);
        let scale = self.float(DType::F32, 2f64.powi(format.least_exponent + BIAS as i32 - 1));
        let finite = self.binary(Mul, tiny, scale);
        let finite = self.bit_cast(finite, DType::U32);
        let other = self.binary_with(Or, fields, INFINITY);
        let bits = self.select_above(magnitude, format.overflow.into(), other, finite);
        let sign = self.binary_with(And, code, 1 << format.sign);
        let sign = self.binary_with(Shl, sign, (31 - format.sign).into());
        self.binary(Or, bits, sign)
    }

    fn encode(&mut self, bits: Value, dtype: DType) -> Value {
        let format = SmallFloat::of(dtype);
        let least = i128::from(format.least_exponent) + BIAS;
        let largest = Constant::from_bits(dtype, format.overflow).convert(DType::F32).bits();
        let magnitude = self.binary_with(And, bits, MAGNITUDE);
        let clamped = self.binary_with(Min, magnitude, largest.into());
        let exponent = self.binary_with(Shr, clamped, FRACTION);
        let exponent = self.binary_with(Max, exponent, least);
        // Adding a power of two whose last place is one step of the format rounds to such steps.
        let power = self.binary_with(Add, exponent, FRACTION - i128::from(format.fraction));
        let power = self.binary_with(Shl, power, FRACTION);
        let [x, y] = [clamped, power].map(|bits| self.bit_cast(bits, DType::F32));
        let sum = self.binary(Add, x, y);
        let sum = self.bit_cast(sum, DType::U32);
        let steps = self.binary(Sub, sum, power);
        let above_least = self.binary_with(Sub, exponent, least);
        let code = self.binary_with(Shl, above_least, format.fraction.into());
        let code = self.binary(Add, code, steps);
        let sign = self.binary_with(Shr, bits, 31);
        let sign = self.binary_with(Shl, sign, format.sign.into());
        let code = self.binary(Or, code, sign);
        let nan = self.integer(DType::U32, (1 << format.sign) - 1);
        self.select_above(magnitude, INFINITY, nan, code)
    }

    fn decode_exponent(&mut self, code: Value) -> Value {
        // The top bit of the fraction makes code 0 a subnormal power of two, and 255 a NaN.
        let bits = self.binary_with(Shl, code, FRACTION);
        let marked = self.binary_with(Or, bits, 1 << (FRACTION - 1));
        let previous = self.binary_with(Sub, code, 1);
        self.select_above(previous, 253, marked, bits)
    }

    fn encode_exponent(&mut self, bits: Value) -> Value {
        let half = 1 << (FRACTION - 1);
        let magnitude = self.binary_with(And, bits, MAGNITUDE);
        let rounded = self.binary_with(Add, magnitude, half);
        let code = self.binary_with(Shr, rounded, FRACTION);
        let (code, zero) = (self.binary_with(Min, code, 255), self.integer(DType::U32, 0));
        self.select_above(magnitude, half, code, zero)
    }
}
