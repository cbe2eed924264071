//! Division by a run-time divisor, as a multiplication by its reciprocal.
//!
//! For a magnitude `d` below 2^32, let `shift` be `31 + ceil(log2 d)` and `multiplier` the integer
//! nearest to `2^shift / d`, which has 32 bits. Over 2^32 consecutive dividends `n`, the error of
//! `n * multiplier` varies by at most 2^31, which is less than the step `2^shift / d` between two
//! of them. So once an addend has made the least error zero, `(n * multiplier + addend) >> shift`
//! is `floor(n / d)`: one `mad.wide` and one shift.

use ferrocute_ir::{DType, Effect, Facts, Instruction};

use crate::control::{Carry, Parts};
use crate::promotion::{self, common_type, convert, widened};
use crate::trace::{is_in_kernel, on_host};
use crate::{Arithmetic, Int, Number, Scalar, ensure, gpu, isa, require};

/// A divisor with its precomputed reciprocal: CuTe DSL's `FastDivmodDivisor`.
///
/// A kernel divides a 32-bit integer by it in two or three instructions. The quotient rounds down
/// and the remainder has the divisor's sign. The host computes the reciprocal whenever it knows the
/// divisor, even if this is made in a kernel. A divisor of zero is an error when the host divides
/// by it, and gives unspecified values on the GPU.
///
/// ```
/// use ferrocute_cute::FastDivmod;
/// let [quotient, remainder] = FastDivmod::new(3).div_rem(-7);
/// assert_eq!((quotient.as_static(), remainder.as_static()), (Some(-3), Some(2)));
/// ```
#[derive(Clone, Copy, Debug)]
pub struct FastDivmod {
    divisor: Number,
    method: Method,
}

#[derive(Clone, Copy, Debug)]
enum Method {
    /// The divisor is 2 to the power of this `u32`.
    Shift(Scalar),
    /// `unsigned` serves dividends of `u32`. `signed` serves those of `i32`, after an exclusive or
    /// with `flip` has moved them into `u32` and, for a negative divisor, reversed their order.
    Multiply { unsigned: Reciprocal, signed: Reciprocal, flip: Scalar },
}

/// The `u32` multiplier, the `u64` addend and the `u32` shift.
#[derive(Clone, Copy, Debug)]
struct Reciprocal([Scalar; 3]);

impl Reciprocal {
    /// The reciprocal of a `u32` for dividends of `u32`.
    fn of(magnitude: Scalar) -> Self {
        let magnitude = magnitude.max(1);
        let shift: Scalar = 63 - (magnitude - 1).leading_zeros();
        let (one, magnitude) = (Scalar::new(DType::U64, 1) << shift, magnitude.to(DType::U64));
        let multiplier = (one + (magnitude >> 1)) / magnitude;
        let addend =
            (multiplier * magnitude).less(one).select(Scalar::new(DType::U64, 1_u32 << 31), 0);
        Reciprocal([multiplier.to(DType::U32), addend, shift])
    }

    /// The quotient of a `u32`, in a 64-bit type whose sign is that of the shift.
    fn quotient(self, dividend: Scalar, wide: DType) -> Scalar {
        let [multiplier, addend, shift] = self.0;
        // As an instruction, the product is not regrouped into one of 64-bit factors.
        isa::mad_wide(dividend, multiplier, addend, wide) >> shift
    }
}

impl FastDivmod {
    /// Prepares to divide by an integer.
    pub fn new(divisor: impl Into<Number>) -> Self {
        let divisor = integer(divisor.into());
        let method = on_host(promotion::scalar(divisor), |divisor| {
            let (is_negative, bits) = (divisor.less(0), divisor.dtype().unsigned());
            // Every larger magnitude gives an `i32` the same quotient as this one.
            let clamped = |it: Scalar| it.to(bits).min(u32::MAX).to(DType::U32);
            let Reciprocal([multiplier, _, shift]) = Reciprocal::of(clamped(divisor.abs()));
            // The flipped dividend is `n + 2^31`, or `-n + 2^31 - 1` for a negative divisor.
            let flip = is_negative.select(Scalar::new(DType::U32, i32::MAX), 1_u32 << 31);
            let excess = flip.to(DType::U64) * multiplier.to(DType::U64);
            let signed = Reciprocal([multiplier, (1 << 30) - excess, shift]);
            Method::Multiply { unsigned: Reciprocal::of(clamped(divisor)), signed, flip }
        });
        FastDivmod { divisor, method }
    }

    /// Prepares to divide by a power of two, with a shift. That it is one is checked if the host
    /// knows it, and is otherwise an unchecked promise.
    pub fn power_of_two(divisor: impl Into<Number>) -> Self {
        let divisor = integer(divisor.into());
        let exponent = on_host(promotion::scalar(divisor), |divisor| {
            if !is_in_kernel() {
                let holds = divisor.greater_or_equal(0) & (divisor & (divisor - 1)).equal(0);
                require(holds, "the divisor {} is no power of two", &[divisor.to_int()]);
            }
            (divisor - 1).count_ones().to(DType::U32)
        });
        FastDivmod { divisor, method: Method::Shift(exponent) }
    }

    /// The divisor.
    pub fn divisor(self) -> Number {
        self.divisor
    }

    /// The run-time parts other than the divisor, for [`FastDivmod::from_parts`].
    pub fn parts(self) -> Vec<Scalar> {
        match self.method {
            Method::Shift(exponent) => vec![exponent],
            Method::Multiply { unsigned, signed, flip } => {
                [&unsigned.0[..], &signed.0, &[flip]].concat()
            }
        }
    }

    /// Rebuilds one from its [divisor](FastDivmod::divisor) and its [parts](FastDivmod::parts).
    pub fn from_parts(divisor: Number, parts: &[Scalar]) -> Self {
        let reciprocal = |[multiplier, addend, shift]: [Scalar; 3]| {
            Reciprocal([multiplier.to(DType::U32), addend.to(DType::U64), shift.to(DType::U32)])
        };
        let method = match *parts {
            [exponent] => Method::Shift(exponent),
            [a, b, c, x, y, z, flip] => Method::Multiply {
                unsigned: reciprocal([a, b, c]),
                signed: reciprocal([x, y, z]),
                flip: flip.to(DType::U32),
            },
            _ => crate::refuse!(Value, "a fast divisor has 1 or 7 parts, not {}", parts.len()),
        };
        FastDivmod { divisor: integer(divisor), method }
    }

    /// The quotient and the remainder of an exact integer.
    pub fn div_rem(self, dividend: impl Into<Int>) -> [Int; 2] {
        let divisor = promotion::scalar(self.divisor).to_int();
        let results = FastDivmod { divisor: divisor.into(), ..self }.divmod(dividend.into().into());
        results.map(|it| promotion::scalar(it).to_int().to_scalar().to_int())
    }

    /// Python's `divmod`, in the type that [`promotion::apply`] gives.
    pub fn divmod(self, dividend: Number) -> [Number; 2] {
        let plain = |op| promotion::apply(op, dividend, self.divisor);
        let dtype = common_type(&[dividend, self.divisor]);
        let is_exact = promotion::exact(dividend, self.divisor).is_some();
        let [x, y] = [dividend, self.divisor].map(|it| match is_exact {
            true => promotion::scalar(it).to(DType::I64),
            false => convert(it, dtype),
        });
        // The emitter multiplies by a constant's reciprocal, but has to correct negative quotients.
        let is_cheap = y.facts().value().is_some_and(|it| {
            it == 0 || it.count_ones() == 1 || x.facts().min >= 0 || x.as_constant().is_some()
        });
        if dtype.is_float() || is_cheap || !is_in_kernel() {
            return [Arithmetic::FloorDiv, Arithmetic::FloorRem].map(plain);
        }
        let quotient = self.quotient(x, y);
        // A remainder is smaller than the divisor, so the product can wrap in the divisor's width.
        let narrow = if y.facts().fits(DType::I32) { DType::I32 } else { x.dtype() };
        let remainder = match self.method {
            Method::Shift(_) => x & (y - 1),
            _ => (x.to(narrow) - quotient.to(narrow) * y.to(narrow)).to(x.dtype()),
        };
        let is_positive = y.facts().min >= 0 && y.facts().max > 0;
        let remainder = if is_positive {
            remainder.assume(Facts::new(0, y.facts().max - 1, 1))
        } else {
            remainder
        };
        [quotient, remainder]
            .map(|it| if is_exact { widened(it.to_int()).into() } else { it.into() })
    }

    /// `floor(x / y)` in a kernel, where `y` is the divisor in the type of `x`.
    fn quotient(self, x: Scalar, y: Scalar) -> Scalar {
        let (dtype, dividend, divisor) = (x.dtype(), x.facts(), y.facts());
        let (unsigned, signed, flip) = match self.method {
            Method::Shift(exponent) => return x >> exponent,
            Method::Multiply { unsigned, signed, flip } => (unsigned, signed, flip),
        };
        let of_i32 = || signed.quotient(x.to(DType::U32) ^ flip, DType::I64).to(dtype);
        let quotient = if dividend.fits(DType::U32) && divisor.fits(DType::U32) {
            unsigned.quotient(x.to(DType::U32), DType::U64).to(dtype)
        } else if dtype.is_signed() && dividend.fits(DType::I32) {
            of_i32()
        } else {
            let fits = |it: Scalar| it.equal(it.to(DType::I32).to(dtype));
            let is_narrow = match dtype.is_signed() {
                true => fits(x),
                false => (x | y).less_or_equal(i32::MAX),
            };
            let operands = [of_i32(), is_narrow.into(), x, y];
            gpu::instruction(long_division(dtype.is_signed()), &operands, &[dtype])[0]
        };
        let (largest, (min, max)) = (dividend.max.max(-dividend.min), dtype.range());
        match divisor.min >= 0 {
            true => quotient.assume(Facts::new(dividend.min.min(0), dividend.max.max(0), 1)),
            false => quotient.assume(Facts::new(min.max(-largest), max.min(largest), 1)),
        }
    }
}

/// `$1` if `$2` holds, and else `floor($3 / $4)` in 64 bits, one bit at a time. That seldom runs,
/// and unlike `div` it calls no subroutine, whose registers a producer warp does not have.
fn long_division(is_signed: bool) -> Instruction {
    let (magnitudes, sign) = match is_signed {
        true => (
            "xor.b64 r, $3, $4; setp.lt.s64 differ, r, 0; abs.s64 $0, $3; abs.s64 d, $4; \
             sub.u64 r, d, 1; @differ add.u64 $0, $0, r;",
            "@differ neg.s64 $0, $0;",
        ),
        false => ("mov.b64 $0, $3; mov.b64 d, $4;", ""),
    };
    let text = format!(
        "{{ .reg .b64 d, r; .reg .b32 left; .reg .pred differ, p, q; \
         mov.b64 $0, $1; @$2 bra DONE; {magnitudes} mov.b64 r, 0; mov.b32 left, 64; \
         STEP: .pragma \"nounroll\"; setp.lt.s64 q, r, 0; shl.b64 r, r, 1; \
         setp.lt.s64 p, $0, 0; @p or.b64 r, r, 1; shl.b64 $0, $0, 1; \
         setp.ge.or.u64 p, r, d, q; @p sub.u64 r, r, d; @p or.b64 $0, $0, 1; \
         sub.u32 left, left, 1; setp.ne.u32 p, left, 0; @p bra STEP; {sign} DONE: }}"
    );
    Instruction { name: "a long division".to_owned(), ..Instruction::new(text, Effect::Pure) }
}

/// A divisor in a type of at least 32 bits.
fn integer(divisor: Number) -> Number {
    let dtype = promotion::dtype_of(divisor);
    ensure!(!dtype.is_float(), Type, "a fast divisor is an integer, not {dtype}");
    if dtype.bits() < 32 { divisor.to(DType::I32).into() } else { divisor }
}

impl Carry for FastDivmod {
    fn visit(&mut self, parts: &mut Parts<'_>) {
        let mut divisor = promotion::scalar(self.divisor).to_int();
        let mut others = FastDivmod::parts(*self);
        divisor.visit(parts);
        others.iter_mut().for_each(|it| it.visit(parts));
        *self = FastDivmod::from_parts(divisor.into(), &others);
    }
}
