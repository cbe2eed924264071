//! Math functions of `f32` and `f64`, built from the IR's own operations.
//!
//! NaN, infinities, signed zeros and subnormal numbers are treated as in C. These bounds on the
//! distance from the correctly rounded result, in units in the last place, are tested by sampling:
//!
//! | function | `f32`, device | `f64` | fast form |
//! |---|---|---|---|
//! | `exp`, `exp2` | 1* | 1 | `ex2` |
//! | `expm1` | 2 | 2 | |
//! | `log`, `log2`, `log10` | 1 | 1 | `lg2` |
//! | `log1p` | 1 | 1 | |
//! | `pow` | 1* | 1 | `ex2(y lg2(x))`, so NaN for a negative `x` and for 0⁰ |
//! | `sin`, `cos` | 2 | 2 | `sin`, `cos` |
//! | `tan` | 3 | 3 | `sin rcp(cos)` |
//! | `asin`, `acos` | 2 | 2 | |
//! | `atan` | 2* | 2 | |
//! | `atan2` | 2 | 2 | |
//! | `sinh`, `cosh` | 2* | 2 | |
//! | `tanh` | 2* | 1 | `tanh` |
//! | `erf` | 1* | 1 | |
//! | `erfc` | 5* | 5 | |
//! | `rsqrt` | 0* | 1 | `rsqrt` |
//! | `reciprocal` | 0 | 0 | `rcp` |
//! | `copysign`, `fmod` | 0 | 0 | |
//!
//! Where there is a star, add the error of the GPU's `ex2`, `rsqrt` or `rcp` approximation, which
//! is up to 2. On the host an `f32` is computed in `f64`, and its error is at most 1.
//!
//! A fast form is the GPU's approximate instruction, with the error that PTX documents for it and
//! with subnormal numbers flushed to zero. Functions without one, `f64` and the host have only the
//! precise form.

mod coefficients;
mod exponential;
mod hyperbolic;
mod inverse;
mod logarithm;
mod number;
mod remainder;
mod trigonometric;

use std::cell::RefCell;

use self::coefficients::{LN_2, LOG2_E, LOG10_2};
use self::logarithm::Base;
use self::number::{Context, Number};
use crate::{Builder, DType, Value};

macro_rules! functions {
    ($($(#[$doc:meta])* $variant:ident $name:literal $arity:literal;)*) => {
        /// A math function. The [module](self) states the error of each.
        #[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
        #[non_exhaustive]
        pub enum MathFunction {
            $($(#[$doc])* $variant,)*
        }

        impl MathFunction {
            /// Every function.
            pub const ALL: &[MathFunction] = &[$(MathFunction::$variant),*];

            /// The usual name, such as `log1p`.
            pub const fn name(self) -> &'static str {
                match self { $(MathFunction::$variant => $name,)* }
            }

            /// The number of operands.
            pub const fn arity(self) -> usize {
                match self { $(MathFunction::$variant => $arity,)* }
            }
        }
    };
}

functions! {
    /// eˣ.
    Exp "exp" 1;
    /// 2ˣ.
    Exp2 "exp2" 1;
    /// eˣ - 1.
    Expm1 "expm1" 1;
    /// The natural logarithm.
    Log "log" 1;
    /// The logarithm to base 2.
    Log2 "log2" 1;
    /// The logarithm to base 10.
    Log10 "log10" 1;
    /// The natural logarithm of 1 + x.
    Log1p "log1p" 1;
    /// `(x, y)`: xʸ.
    Pow "pow" 2;
    /// The sine, of any number of radians.
    Sin "sin" 1;
    /// The cosine, of any number of radians.
    Cos "cos" 1;
    /// The tangent, of any number of radians.
    Tan "tan" 1;
    /// The inverse sine.
    Asin "asin" 1;
    /// The inverse cosine.
    Acos "acos" 1;
    /// The inverse tangent.
    Atan "atan" 1;
    /// `(y, x)`: the angle of the point (x, y), from -π to π.
    Atan2 "atan2" 2;
    /// The hyperbolic sine.
    Sinh "sinh" 1;
    /// The hyperbolic cosine.
    Cosh "cosh" 1;
    /// The hyperbolic tangent.
    Tanh "tanh" 1;
    /// The error function.
    Erf "erf" 1;
    /// 1 / √x.
    Rsqrt "rsqrt" 1;
    /// 1 / x.
    Reciprocal "reciprocal" 1;
    /// `(x, y)`: the magnitude of x with the sign of y.
    Copysign "copysign" 2;
    /// `(x, y)`: the exact remainder of x / y, with the sign of x.
    Fmod "fmod" 2;
    /// The complementary error function, `1 - erf(x)`.
    Erfc "erfc" 1;
}

/// Where a function runs, and how precise it must be.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
#[non_exhaustive]
pub enum Mode {
    /// In host code: precise, and without PTX.
    Host,
    /// In a kernel, precise.
    Device,
    /// In a kernel, by the fast form if there is one.
    DeviceFast,
}

/// Adds the operations that compute a function. Constants give a constant, by the host's form.
///
/// ```
/// use ferrocute_ir::math::{self, MathFunction, Mode};
/// use ferrocute_ir::{Builder, DType};
/// let mut builder = Builder::new();
/// let x = builder.float(DType::F64, 1000.0);
/// let y = math::apply(&mut builder, MathFunction::Log10, &[x], Mode::Device);
/// assert_eq!(builder.function().constant(y).unwrap().as_f64(), 3.0);
/// ```
///
/// # Panics
///
/// Unless there are as many operands as the function takes, all `f32` or all `f64`.
pub fn apply(
    builder: &mut Builder,
    function: MathFunction,
    operands: &[Value],
    mode: Mode,
) -> Value {
    assert_eq!(operands.len(), function.arity(), "the operands of {}", function.name());
    let dtype = builder.dtype(operands[0]);
    let is_float =
        |&x: &Value| matches!(dtype, DType::F32 | DType::F64) && builder.dtype(x) == dtype;
    assert!(operands.iter().all(is_float), "{} takes f32 or f64", function.name());

    let is_constant = operands.iter().all(|&x| builder.function().constant(x).is_some());
    let is_device = mode != Mode::Host && !is_constant;
    let is_exact = matches!(function, MathFunction::Copysign | MathFunction::Fmod);
    let working = if is_device || is_exact { dtype } else { DType::F64 };
    let context = Context { builder: RefCell::new(std::mem::take(builder)), is_device };
    let [x, y] = [operands[0], operands[operands.len() - 1]].map(|x| context.number(x).to(working));
    let may_be_fast = mode == Mode::DeviceFast && x.is_single();
    let result = may_be_fast.then(|| fast(function, x, y)).flatten();
    let result = result.unwrap_or_else(|| precise(function, x, y)).to(dtype).value;
    *builder = context.builder.into_inner();
    result
}

fn precise<'c>(function: MathFunction, x: Number<'c>, y: Number<'c>) -> Number<'c> {
    match function {
        MathFunction::Exp => exponential::exp(x, None, 0),
        MathFunction::Exp2 => exponential::exp2(x),
        MathFunction::Expm1 => exponential::expm1(x),
        MathFunction::Log => logarithm::log(x, Base::E),
        MathFunction::Log2 => logarithm::log(x, Base::Two),
        MathFunction::Log10 => logarithm::log(x, Base::Ten),
        MathFunction::Log1p => logarithm::log1p(x),
        MathFunction::Pow if y.as_constant() == Some(2.0) => x * x,
        MathFunction::Pow => logarithm::pow(x, y),
        MathFunction::Sin => trigonometric::sin(x),
        MathFunction::Cos => trigonometric::cos(x),
        MathFunction::Tan => trigonometric::tan(x),
        MathFunction::Asin => inverse::asin(x),
        MathFunction::Acos => inverse::acos(x),
        MathFunction::Atan => inverse::atan(x),
        MathFunction::Atan2 => inverse::atan2(x, y),
        MathFunction::Sinh => hyperbolic::sinh(x),
        MathFunction::Cosh => hyperbolic::cosh(x),
        MathFunction::Tanh => hyperbolic::tanh(x),
        MathFunction::Erf => exponential::erf(x),
        MathFunction::Erfc => exponential::erfc(x),
        MathFunction::Rsqrt if x.is_single() => x.ptx("rsqrt.approx", &[]),
        MathFunction::Rsqrt => x.like(1.0) / x.sqrt(),
        MathFunction::Reciprocal => x.reciprocal(),
        MathFunction::Copysign => x.copysign(y),
        MathFunction::Fmod => remainder::fmod(x, y),
    }
}

fn fast<'c>(function: MathFunction, x: Number<'c>, y: Number<'c>) -> Option<Number<'c>> {
    Some(match function {
        MathFunction::Exp => (x * x.parts(LOG2_E)[0]).approximate("ex2"),
        MathFunction::Exp2 => x.approximate("ex2"),
        MathFunction::Log => x.approximate("lg2") * x.parts(LN_2)[0],
        MathFunction::Log2 => x.approximate("lg2"),
        MathFunction::Log10 => x.approximate("lg2") * x.parts(LOG10_2)[0],
        MathFunction::Pow if y.as_constant() != Some(2.0) => {
            (y * x.approximate("lg2")).approximate("ex2")
        }
        MathFunction::Sin => x.approximate("sin"),
        MathFunction::Cos => x.approximate("cos"),
        MathFunction::Tan => x.approximate("sin") * x.approximate("cos").approximate("rcp"),
        MathFunction::Tanh => x.ptx("tanh.approx", &[]),
        MathFunction::Rsqrt => x.approximate("rsqrt"),
        MathFunction::Reciprocal => x.approximate("rcp"),
        _ => return None,
    })
}
