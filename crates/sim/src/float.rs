//! Floating-point formats, and arithmetic that rounds once, to any format in any direction.
//!
//! Every format's values are exact in `f64`, so operands are `f64` and results are bits.

/// A binary floating-point format.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Format {
    exponent: u8,
    fraction: u8,
}

/// A direction of rounding.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Rounding {
    NearestEven,
    NearestAway,
    Zero,
    Down,
    Up,
}

/// `±significand * 2^exponent`. Bit 0 may stand for lost bits far below any format's precision.
#[derive(Clone, Copy)]
struct Exact {
    negative: bool,
    significand: u128,
    exponent: i32,
}

impl Exact {
    fn new(x: f64) -> Exact {
        let (field, fraction) = (x.to_bits() >> 52 & 0x7ff, x.to_bits() & ((1 << 52) - 1));
        Exact {
            negative: x.is_sign_negative(),
            significand: u128::from(fraction | u64::from(field != 0) << 52),
            exponent: field.max(1) as i32 - 1075,
        }
    }

    /// Shifts a nonzero number until its leading bit is bit 125, which leaves room for a carry.
    fn normalized(self) -> Exact {
        let shift = self.significand.leading_zeros() - 2;
        Exact {
            significand: self.significand << shift,
            exponent: self.exponent - shift as i32,
            ..self
        }
    }

    fn times(self, other: Exact) -> Exact {
        Exact {
            negative: self.negative != other.negative,
            significand: self.significand * other.significand,
            exponent: self.exponent + other.exponent,
        }
    }

    fn plus(self, other: Exact, rounding: Rounding) -> Exact {
        let zero = Exact { negative: rounding == Rounding::Down, significand: 0, exponent: 0 };
        match (self.significand, other.significand) {
            (0, 0) if self.negative != other.negative => return zero,
            (_, 0) => return self,
            (0, _) => return other,
            _ => {}
        }
        let (a, b) = (self.normalized(), other.normalized());
        let ordered = (a.exponent, a.significand) >= (b.exponent, b.significand);
        let (large, small) = if ordered { (a, b) } else { (b, a) };
        let shift = (large.exponent - small.exponent).min(127);
        let kept = small.significand >> shift;
        let addend = kept | u128::from(kept << shift != small.significand);
        let significand = if large.negative == small.negative {
            large.significand + addend
        } else {
            large.significand - addend
        };
        if significand == 0 { zero } else { Exact { significand, ..large } }
    }
}

impl Format {
    pub const F64: Format = Format { exponent: 11, fraction: 52 };
    pub const F32: Format = Format { exponent: 8, fraction: 23 };
    /// Held in the top 19 bits of a register.
    pub const TF32: Format = Format { exponent: 8, fraction: 10 };
    pub const F16: Format = Format { exponent: 5, fraction: 10 };
    pub const BF16: Format = Format { exponent: 8, fraction: 7 };
    pub const E5M2: Format = Format { exponent: 5, fraction: 2 };
    /// Has no infinities, and one NaN of each sign.
    pub const E4M3: Format = Format { exponent: 4, fraction: 3 };

    pub const fn bits(self) -> u32 {
        1 + self.exponent as u32 + self.fraction as u32
    }

    pub const fn sign(self) -> u64 {
        1 << (self.bits() - 1)
    }

    fn min_exponent(self) -> i32 {
        2 - (1 << (self.exponent - 1))
    }

    /// The bits of the largest finite value.
    fn max(self) -> u64 {
        if self == Format::E4M3 { 0x7e } else { self.sign() - (1 << self.fraction) - 1 }
    }

    /// The NaN that the GPU's arithmetic gives.
    pub fn nan(self) -> u64 {
        if self == Format::F64 { 0xfff8 << 48 } else { self.sign() - 1 }
    }

    /// The value of the low bits of `bits`.
    #[inline(always)]
    pub fn decode(self, bits: u64) -> f64 {
        match self {
            Format::F64 => return f64::from_bits(bits),
            Format::F32 => return f32::from_bits(bits as u32).into(),
            _ => {}
        }
        let magnitude = bits & (self.sign() - 1);
        let value = if magnitude <= self.max() {
            let field = magnitude >> self.fraction;
            let significand = magnitude - (field.saturating_sub(1) << self.fraction);
            let exponent = field.max(1) as i32 - 1 + self.min_exponent() - i32::from(self.fraction);
            significand as i64 as f64 * f64::from_bits(((exponent + 1023) as u64) << 52)
        } else if magnitude == self.max() + 1 && self != Format::E4M3 {
            f64::INFINITY
        } else {
            f64::NAN
        };
        f64::from_bits(value.to_bits() | (bits & self.sign()) << (64 - self.bits()))
    }

    pub fn encode(self, x: f64, rounding: Rounding) -> u64 {
        if self == Format::F64 {
            x.to_bits()
        } else if x.is_nan() {
            self.nan()
        } else if self == Format::F32 && rounding == Rounding::NearestEven {
            (x as f32).to_bits().into()
        } else if x.is_infinite() {
            (u64::from(x < 0.0) * self.sign()) | (self.max() + 1)
        } else {
            self.round(Exact::new(x), rounding)
        }
    }

    /// Rounds to this format, and saturates at the largest finite value.
    pub fn encode_finite(self, x: f64, rounding: Rounding) -> u64 {
        let max = self.decode(self.max());
        self.encode(x.clamp(-max, max), rounding)
    }

    pub fn encode_integer(self, x: i128, rounding: Rounding) -> u64 {
        self.round(Exact { negative: x < 0, significand: x.unsigned_abs(), exponent: 0 }, rounding)
    }

    /// Turns a subnormal number into the zero of its sign.
    #[inline(always)]
    pub fn flush(self, bits: u64) -> u64 {
        if self.is_tiny(bits) { bits & self.sign() } else { bits }
    }

    /// Whether the value is zero or subnormal.
    #[inline(always)]
    pub fn is_tiny(self, bits: u64) -> bool {
        (bits & (self.sign() - 1)) >> self.fraction == 0
    }

    fn round(self, x: Exact, rounding: Rounding) -> u64 {
        let sign = u64::from(x.negative) * self.sign();
        if x.significand == 0 {
            return sign;
        }
        let exponent = (x.exponent + x.significand.ilog2() as i32).max(self.min_exponent());
        let shift = exponent - i32::from(self.fraction) - x.exponent;
        let (kept, half, sticky) = match shift {
            ..=0 => (x.significand << -shift, false, false),
            1..128 => {
                let lost = x.significand << (128 - shift);
                (x.significand >> shift, lost >> 127 != 0, lost << 1 != 0)
            }
            _ => (0, false, true),
        };
        let outward = rounding == if x.negative { Rounding::Down } else { Rounding::Up };
        let (increment, overflows) = match rounding {
            Rounding::NearestEven => (half && (sticky || kept & 1 != 0), true),
            Rounding::NearestAway => (half, true),
            _ => (outward && (half || sticky), outward),
        };
        let field = (exponent - self.min_exponent()) as u128;
        let magnitude = (field << self.fraction) + kept + u128::from(increment);
        sign | magnitude.min((self.max() + u64::from(overflows)).into()) as u64
    }

    pub fn add(self, a: f64, b: f64, rounding: Rounding) -> u64 {
        self.fma(a, 1.0, b, rounding)
    }

    pub fn mul(self, a: f64, b: f64, rounding: Rounding) -> u64 {
        if !(a.is_finite() && b.is_finite()) {
            return self.encode(a * b, rounding);
        }
        self.round(Exact::new(a).times(Exact::new(b)), rounding)
    }

    pub fn fma(self, a: f64, b: f64, c: f64, rounding: Rounding) -> u64 {
        if !(a.is_finite() && b.is_finite() && c.is_finite()) {
            return self.encode(a.mul_add(b, c), rounding);
        }
        self.round(Exact::new(a).times(Exact::new(b)).plus(Exact::new(c), rounding), rounding)
    }

    pub fn div(self, a: f64, b: f64, rounding: Rounding) -> u64 {
        if !(a.is_finite() && b.is_finite()) || a == 0.0 || b == 0.0 {
            return self.encode(a / b, rounding);
        }
        let (a, b) = (Exact::new(a).normalized(), Exact::new(b));
        let inexact = !a.significand.is_multiple_of(b.significand);
        let quotient = Exact {
            negative: a.negative != b.negative,
            significand: (a.significand / b.significand) | u128::from(inexact),
            exponent: a.exponent - b.exponent,
        };
        self.round(quotient, rounding)
    }

    pub fn sqrt(self, a: f64, rounding: Rounding) -> u64 {
        if !a.is_finite() || a <= 0.0 {
            return self.encode(a.sqrt(), rounding);
        }
        let a = Exact::new(a).normalized();
        let square = a.significand << (a.exponent & 1);
        let root = square.isqrt();
        let significand = root | u128::from(root * root != square);
        self.round(Exact { negative: false, significand, exponent: a.exponent >> 1 }, rounding)
    }
}

/// A format, and what an instruction's modifiers do to its operands and results.
#[derive(Clone, Copy, PartialEq)]
pub struct Mode {
    pub format: Format,
    pub ftz: bool,
    pub saturate: bool,
    pub relu: bool,
}

impl Mode {
    pub fn plain(format: Format) -> Mode {
        Mode { format, ftz: false, saturate: false, relu: false }
    }

    #[inline(always)]
    pub fn operand(self, bits: u64) -> f64 {
        self.format.decode(if self.ftz { self.format.flush(bits) } else { bits })
    }

    #[inline(always)]
    pub fn result(self, bits: u64) -> u64 {
        let bits = if self.ftz { self.format.flush(bits) } else { bits };
        if !(self.saturate || self.relu) {
            return bits;
        }
        match self.format.decode(bits) {
            x if x <= 0.0 || (x.is_nan() && self.saturate) => 0,
            x if x > 1.0 && self.saturate => self.format.encode(1.0, Rounding::NearestEven),
            _ => bits,
        }
    }
}

/// PTX's `min`: a NaN loses to a number, and -0 is less than +0.
pub fn min(a: f64, b: f64) -> f64 {
    if a.is_nan() || b < a || (b == a && b.is_sign_negative()) { b } else { a }
}

/// PTX's `max`.
pub fn max(a: f64, b: f64) -> f64 {
    if a.is_nan() || b > a || (b == a && b.is_sign_positive()) { b } else { a }
}
