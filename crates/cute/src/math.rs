//! Math functions of floats. Their error bounds are those of [`Function`]. Floats under 32 bits are
//! computed as `f32`.

use std::f64::consts::LN_2;

pub use ferrocute_ir::math::MathFunction as Function;
use ferrocute_ir::math::{self, Mode};
use ferrocute_ir::{Builder, DType, UnaryOp};

use crate::trace::{is_in_kernel, with};
use crate::{Arithmetic, Elements, Number, Pred, Scalar, Vector, ensure, isa, refuse};

/// Applies a function to floats of one type. With `is_fast`, a kernel uses the hardware's
/// approximation where there is one.
pub fn apply(function: Function, operands: &[Scalar], is_fast: bool) -> Scalar {
    let (name, arity, count) = (function.name(), function.arity(), operands.len());
    ensure!(count == arity, Type, "`{name}` takes {arity} operands, not {count}");
    let dtype = operands[0].dtype();
    ensure!(dtype.is_float(), Type, "`{name}` takes floats, not {dtype}"; "convert with `to`");
    let wide = if dtype == DType::F64 { dtype } else { DType::F32 };
    let operands: Vec<_> =
        operands.iter().map(|&x| Number::from(x).expect(dtype).to(wide)).collect();
    if let Some(constants) = operands.iter().map(|x| x.as_constant()).collect::<Option<Vec<_>>>() {
        let mut builder = Builder::new();
        let values: Vec<_> = constants.into_iter().map(|it| builder.constant(it)).collect();
        let result = math::apply(&mut builder, function, &values, Mode::Host);
        if let Some(constant) = builder.function().constant(result) {
            return Scalar::from(constant).to(dtype);
        }
    }
    let result = with(|trace| {
        let mode = match (trace.is_in_kernel(), is_fast) {
            (false, _) => Mode::Host,
            (true, false) => Mode::Device,
            (true, true) => Mode::DeviceFast,
        };
        let values = trace.values(&operands);
        let result = math::apply(trace.builder(), function, &values, mode);
        trace.scalar(result)
    });
    result.to(dtype)
}

/// The square root. With `is_fast`, a kernel uses the hardware's approximation for an `f32`.
pub fn sqrt(x: Scalar, is_fast: bool) -> Scalar {
    match is_fast && x.dtype().is_float() && x.dtype() != DType::F64 && is_on_gpu(&[x]) {
        true => isa::sqrt_approx(x).to(x.dtype()),
        false => x.sqrt(),
    }
}

/// How a result that a float cannot hold is rounded.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum Rounding {
    /// To the nearest, ties to even.
    Nearest,
    /// Toward zero.
    Zero,
    /// Up.
    Up,
    /// Down.
    Down,
}

/// An operation whose rounding can be chosen.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
#[non_exhaustive]
pub enum Rounded {
    /// `x + y`.
    Add,
    /// `x * y`.
    Mul,
    /// `x / y`.
    Div,
    /// `x * y + z`.
    Fma,
    /// The square root of `x`.
    Sqrt,
}

/// Applies an operation to values of `f32` or `f64` in a kernel, rounding once. It never fuses.
pub fn rounded(op: Rounded, rounding: Rounding, operands: &[Scalar]) -> Scalar {
    let arity = [2, 2, 2, 3, 1][op as usize];
    ensure!(operands.len() == arity, Type, "`{op:?}` takes {arity} operands");
    let dtype = operands[0].dtype();
    ensure!(matches!(dtype, DType::F32 | DType::F64), Unsupported, "{dtype} has one rounding only");
    let operands: Vec<_> = operands.iter().map(|&x| Number::from(x).expect(dtype)).collect();
    let mode = ["rn", "rz", "rp", "rm"][rounding as usize];
    let [y, z] = [1, 2].map(|index| operands.get(index).copied());
    isa::rounded(format!("{op:?}"), mode, operands[0], y, z)
}

fn is_on_gpu(operands: &[Scalar]) -> bool {
    operands.iter().any(|x| x.as_constant().is_none()) && is_in_kernel()
}

/// Returns `a * b + c` for floats of one type, rounded once. A narrow type that has no such
/// instruction goes by way of `f64`.
pub fn fma(operands @ [a, b, c]: [Scalar; 3]) -> Scalar {
    match a.dtype() {
        DType::F32 | DType::F64 => a.mul_add(b, c),
        DType::F16 | DType::BF16 if is_on_gpu(&operands) => isa::rounded("fma", "rn", a, b, c),
        dtype => fma(operands.map(|it| it.to(DType::F64))).to(dtype),
    }
}

impl Scalar {
    /// Whether a float is finite, and neither zero nor subnormal.
    pub fn is_normal(self) -> Pred {
        let least = match self.dtype() {
            DType::F64 => f64::MIN_POSITIVE,
            DType::F32 | DType::BF16 => f32::MIN_POSITIVE.into(),
            DType::F16 | DType::F8E5M2 => 2f64.powi(-14),
            DType::F8E4M3 => 2f64.powi(-6),
            DType::F8E8M0 => 2f64.powi(-127),
            DType::F4E2M1 => 1.0,
            other => refuse!(Type, "only a float can be normal, not {other}"),
        };
        let magnitude = if self.dtype().bits() < 32 { self.to(DType::F32) } else { self }.abs();
        magnitude.greater_or_equal(least) & magnitude.less(f64::INFINITY)
    }

    /// The lesser, or NaN if either is.
    pub fn minimum(self, other: impl Into<Number>) -> Scalar {
        min_max(Arithmetic::Min, Number::pair(self.into(), other.into()))
    }

    /// The greater, or NaN if either is.
    pub fn maximum(self, other: impl Into<Number>) -> Scalar {
        min_max(Arithmetic::Max, Number::pair(self.into(), other.into()))
    }

    /// Rounds to nearest, ties away from zero.
    pub fn round_ties_away(self) -> Scalar {
        let whole = self.trunc();
        let step = Scalar::new(self.dtype(), 1).copysign(self);
        (self - whole).abs().greater_or_equal(0.5).select(whole + step, whole)
    }

    /// The inverse hyperbolic sine.
    pub fn asinh(self) -> Scalar {
        self.widened(|x| {
            let size = x.abs();
            let near = size + size * size / (1 + (1 + size * size).sqrt());
            log_of_double_or(size, near).copysign(x)
        })
    }

    /// The inverse hyperbolic cosine.
    pub fn acosh(self) -> Scalar {
        self.widened(|x| {
            let above = x.less(1).select(f64::NAN, x - 1);
            log_of_double_or(x, above + (above * (x + 1)).sqrt())
        })
    }

    /// The inverse hyperbolic tangent.
    pub fn atanh(self) -> Scalar {
        self.widened(|x| ((x.abs() * 2 / (1 - x.abs())).ln_1p() * 0.5).copysign(x))
    }

    /// The cube root.
    pub fn cbrt(self) -> Scalar {
        self.widened(|x| {
            // A third is not a float, so one step of Newton's method follows.
            let guess = x.abs().powf(1.0 / 3.0);
            let root = guess + (x.abs() / (guess * guess) - guess) / 3;
            (x + x).equal(x).select(x, root.copysign(x))
        })
    }

    fn widened(self, function: impl FnOnce(Scalar) -> Scalar) -> Scalar {
        let dtype = self.dtype();
        ensure!(dtype.is_float(), Type, "a float is needed here, not {dtype}"; "convert with `to`");
        function(if dtype == DType::F64 { self } else { self.to(DType::F32) }).to(dtype)
    }
}

/// `ln(2 x)` where `x` is so large that its square could overflow, and else `ln(1 + near)`.
fn log_of_double_or(x: Scalar, near: Scalar) -> Scalar {
    let is_large = x.greater(1e9);
    is_large.select(x - 1, near).ln_1p() + is_large.select(Scalar::new(x.dtype(), LN_2), 0)
}

fn min_max(op: Arithmetic, [x, y]: [Scalar; 2]) -> Scalar {
    match x.dtype() {
        dtype if !dtype.is_float() => op.apply(x, y),
        DType::F32 if is_on_gpu(&[x, y]) => isa::min_max_nan(format!("{op:?}"), x, y),
        _ => (x.equal(x) & y.equal(y)).select(op.apply(x, y), f64::NAN),
    }
}

macro_rules! methods {
    (unary: $($unary:ident $unary_op:ident $unary_doc:literal),+;
     exact: $($exact:ident $exact_op:ident $exact_doc:literal),+;
     binary: $($binary:ident $binary_op:ident $binary_doc:literal),+) => {
        impl Scalar {
            $(#[doc = $unary_doc]
            pub fn $unary(self) -> Scalar {
                apply(Function::$unary_op, &[self], false)
            })+
            $(#[doc = $exact_doc]
            pub fn $exact(self) -> Scalar {
                self.unary(UnaryOp::$exact_op)
            })+
            $(#[doc = $binary_doc]
            pub fn $binary(self, other: impl Into<Number>) -> Scalar {
                apply(Function::$binary_op, &Number::pair(self.into(), other.into()), false)
            })+
        }

        impl Vector {
            $(#[doc = $unary_doc]
            pub fn $unary(self) -> Vector {
                self.map(Scalar::$unary)
            })+
            $(#[doc = $exact_doc]
            pub fn $exact(self) -> Vector {
                self.map(Scalar::$exact)
            })+
            $(#[doc = $binary_doc]
            pub fn $binary(self, other: impl Into<Elements>) -> Vector {
                let combine = |[x, y]: [Number; 2]| x.expect(self.dtype()).$binary(y);
                Elements::zip([self.into(), other.into()], combine)
            })+

            /// The magnitude.
            pub fn abs(self) -> Vector {
                self.map(Scalar::abs)
            }
        }
    };
}

methods! {
    unary:
        exp Exp "eˣ.", exp2 Exp2 "2ˣ.", exp_m1 Expm1 "eˣ - 1.",
        ln Log "The natural logarithm.", log2 Log2 "The logarithm to base 2.",
        log10 Log10 "The logarithm to base 10.", ln_1p Log1p "The natural logarithm of 1 + x.",
        sin Sin "The sine.", cos Cos "The cosine.", tan Tan "The tangent.",
        asin Asin "The inverse sine.", acos Acos "The inverse cosine.",
        atan Atan "The inverse tangent.", sinh Sinh "The hyperbolic sine.",
        cosh Cosh "The hyperbolic cosine.", tanh Tanh "The hyperbolic tangent.",
        erf Erf "The error function.", erfc Erfc "`1 - erf(x)`.",
        rsqrt Rsqrt "1 / √x.", recip Reciprocal "1 / x.";
    exact:
        sqrt Sqrt "The square root.", floor Floor "Rounds down.", ceil Ceil "Rounds up.",
        trunc Trunc "Rounds toward zero.", round RoundEven "Rounds to nearest, ties to even.";
    binary:
        powf Pow "`self` to the power of `other`.",
        atan2 Atan2 "The angle of the point `(other, self)`.",
        copysign Copysign "The magnitude of `self` with the sign of `other`."
}
