//! Math on numbers and on tensor values.

use ferrocute::math::{self, Function, Rounded, Rounding};
use ferrocute::promotion::{self, unify};
use ferrocute::tensor_ssa::elementwise;
use ferrocute::{Arithmetic, DType, Elements, Number, Pred, Scalar, ensure, refuse};
use pyo3::prelude::*;

use super::{FromPython, Object};

/// Applies a function to operands of one type.
fn each<const N: usize>(operands: [Elements; N], op: impl Fn([Scalar; N]) -> Scalar) -> Elements {
    elementwise(operands, |numbers| op(unify(numbers)).into())
}

/// [`each`] for floats. Literals take the type of the other operands, or else `f32`.
fn floats<const N: usize>(operands: [Elements; N], op: impl Fn([Scalar; N]) -> Scalar) -> Elements {
    elementwise(operands, |numbers| {
        let typed =
            numbers.into_iter().filter(|it| matches!(it, Number::Scalar(_) | Number::Int(_)));
        let dtype = match &typed.collect::<Vec<_>>()[..] {
            [] => DType::F32,
            typed => promotion::common_type(typed),
        };
        ensure!(dtype.is_float(), Type, "this function takes floats, not {dtype}";
            "convert with `to`");
        op(numbers.map(|number| number.to(dtype))).into()
    })
}

fn arithmetic(op: Arithmetic, x: Elements, y: Elements) -> Elements {
    elementwise([x, y], |[x, y]| promotion::apply(op, x, y))
}

/// Applies `op` with a rounding if one is given, and else `plain`. [`flushing`] describes `ftz`.
fn rounded<const N: usize>(
    op: Rounded,
    (rounding, ftz): (Option<Rounding>, bool),
    operands: [Elements; N],
    plain: impl FnOnce([Elements; N]) -> Elements,
) -> Elements {
    flushing(ftz, operands, |operands| match rounding {
        Some(rounding) => floats(operands, |operands| math::rounded(op, rounding, &operands)),
        None => plain(operands),
    })
}

/// Applies an operation. With `ftz`, its subnormal operands and results become zeros of their sign,
/// in the types whose instructions have that modifier.
fn flushing<const N: usize>(
    ftz: bool,
    operands: [Elements; N],
    op: impl FnOnce([Elements; N]) -> Elements,
) -> Elements {
    fn flush(x: Scalar) -> Scalar {
        let least_normal = match x.dtype() {
            DType::F32 => f64::from(f32::MIN_POSITIVE),
            DType::F16 => 2_f64.powi(-14),
            _ => return x,
        };
        let zero = math::apply(Function::Copysign, &[Number::from(0.0).to(x.dtype()), x], false);
        x.abs().less(least_normal).select(zero, x)
    }

    if !ftz {
        return op(operands);
    }
    let flushed = |at: usize| elementwise(operands, |numbers| flush(unify(numbers)[at]).into());
    each([op(std::array::from_fn(flushed))], |[result]| flush(result))
}

/// The lesser or the greater. A NaN wins if it propagates, and else loses.
fn min_max(op: Arithmetic, x: Elements, y: Elements, propagates: bool) -> Elements {
    elementwise([x, y], |[x, y]| {
        if !propagates || !promotion::common_type(&[x, y]).is_float() {
            return promotion::apply(op, x, y);
        }
        let [x, y] = unify([x, y]);
        if op == Arithmetic::Min { x.minimum(y) } else { x.maximum(y) }.into()
    })
}

impl<'py> FromPython<'py> for Rounding {
    fn from_python(object: &Object<'py>) -> Self {
        match &*String::from_python(object) {
            "NEAREST_EVEN" | "rn" => Rounding::Nearest,
            "ZERO" | "rz" => Rounding::Zero,
            "UP" | "rp" => Rounding::Up,
            "DOWN" | "rm" => Rounding::Down,
            other => refuse!(Value, "{other} is no rounding mode"),
        }
    }
}

/// The functions of one float. `fastmath` and `approx` allow the hardware's approximation, and
/// `ftz` flushes subnormal numbers to zero, which that approximation does by itself.
macro_rules! unary {
    ($($(#[doc = $doc:literal])+ $name:ident($x:ident, $fast:pat) => $value:expr;)+) => {
        functions! { register_unary, py; $(
            $(#[doc = $doc])+
            fn $name(x: Elements; fastmath: bool = false, approx: bool = false, ftz: bool = false) {
                let $fast = fastmath || approx;
                let is_approximate = (fastmath || approx) && stringify!($fast) != "_";
                flushing(ftz && !is_approximate, [x], |x| floats(x, |[$x]| $value.into()))
            }
        )+}
    };
}

unary! {
    /// eˣ.
    exp(x, fast) => math::apply(Function::Exp, &[x], fast);
    /// 2ˣ.
    exp2(x, fast) => math::apply(Function::Exp2, &[x], fast);
    /// eˣ - 1.
    expm1(x, _) => x.exp_m1();
    /// The natural logarithm.
    log(x, fast) => math::apply(Function::Log, &[x], fast);
    /// The logarithm to base 2.
    log2(x, fast) => math::apply(Function::Log2, &[x], fast);
    /// The logarithm to base 10.
    log10(x, fast) => math::apply(Function::Log10, &[x], fast);
    /// The natural logarithm of 1 + x.
    log1p(x, _) => x.ln_1p();
    /// The sine.
    sin(x, fast) => math::apply(Function::Sin, &[x], fast);
    /// The cosine.
    cos(x, fast) => math::apply(Function::Cos, &[x], fast);
    /// The tangent.
    tan(x, fast) => math::apply(Function::Tan, &[x], fast);
    /// The inverse sine.
    asin(x, _) => x.asin();
    /// The inverse cosine.
    acos(x, _) => x.acos();
    /// The inverse tangent.
    atan(x, _) => x.atan();
    /// The hyperbolic sine.
    sinh(x, _) => x.sinh();
    /// The hyperbolic cosine.
    cosh(x, _) => x.cosh();
    /// The hyperbolic tangent.
    tanh(x, fast) => math::apply(Function::Tanh, &[x], fast);
    /// The inverse hyperbolic sine.
    asinh(x, _) => x.asinh();
    /// The inverse hyperbolic cosine.
    acosh(x, _) => x.acosh();
    /// The inverse hyperbolic tangent.
    atanh(x, _) => x.atanh();
    /// The error function.
    erf(x, _) => x.erf();
    /// `1 - erf(x)`, without the loss of digits for a large `x`.
    erfc(x, _) => x.erfc();
    /// 1 / √x.
    rsqrt(x, fast) => math::apply(Function::Rsqrt, &[x], fast);
    /// The cube root.
    cbrt(x, _) => x.cbrt();
    /// Rounds down.
    floor(x, _) => x.floor();
    /// Rounds up.
    ceil(x, _) => x.ceil();
    /// Rounds toward zero.
    trunc(x, _) => x.trunc();
    /// Rounds to nearest, ties away from zero.
    round(x, _) => x.round_ties_away();
    /// Rounds to nearest, ties to even.
    roundeven(x, _) => x.round();
    /// Whether it is NaN.
    isnan(x, _) => x.not_equal(x);
    /// Whether it is an infinity.
    isinf(x, _) => magnitude(x).equal(f64::INFINITY);
    /// Whether it is neither an infinity nor NaN.
    isfinite(x, _) => magnitude(x).less(f64::INFINITY);
    /// Whether it is finite, and neither zero nor subnormal.
    isnormal(x, _) => x.is_normal();
}

/// The magnitude, in a type that has infinities.
fn magnitude(x: Scalar) -> Scalar {
    if x.dtype().bits() < 16 { x.to(DType::F32) } else { x }.abs()
}

functions! { register_others, py;
    /// The square root.
    fn sqrt(
        x: Elements;
        fastmath: bool = false, approx: bool = false, ftz: bool = false,
        rounding: Option<Rounding> = None
    ) {
        let is_fast = rounding.is_none() && (fastmath || approx);
        let plain = |x| floats(x, |[x]| math::sqrt(x, is_fast));
        rounded(Rounded::Sqrt, (rounding, ftz && !is_fast), [x], plain)
    }

    /// 1 / x.
    fn rcp(
        x: Elements;
        fastmath: bool = false, approx: bool = false, rounding: Option<Rounding> = None,
        ftz: bool = false
    ) {
        let is_fast = rounding.is_none() && (fastmath || approx);
        flushing(ftz && !is_fast, [x], |[x]| match rounding {
            Some(mode) => floats([1.0.into(), x], |it| math::rounded(Rounded::Div, mode, &it)),
            None => floats([x], |[x]| math::apply(Function::Reciprocal, &[x], is_fast)),
        })
    }

    /// `x + y`.
    fn add(
        x: Elements, y: Elements;
        fastmath: bool = false, rounding: Option<Rounding> = None, ftz: bool = false
    ) {
        let _ = fastmath;
        rounded(Rounded::Add, (rounding, ftz), [x, y], |[x, y]| arithmetic(Arithmetic::Add, x, y))
    }

    /// `x * y`.
    fn mul(
        x: Elements, y: Elements;
        fastmath: bool = false, rounding: Option<Rounding> = None, ftz: bool = false
    ) {
        let _ = fastmath;
        rounded(Rounded::Mul, (rounding, ftz), [x, y], |[x, y]| arithmetic(Arithmetic::Mul, x, y))
    }

    /// `x / y`. With `approx`, `x` times the hardware's approximation of `1 / y`.
    fn div(
        x: Elements, y: Elements;
        fastmath: bool = false, approx: bool = false, ftz: bool = false, full: bool = false,
        rounding: Option<Rounding> = None
    ) {
        let _ = (fastmath, full);
        let divide = |[x, y]: [Scalar; 2]| match approx {
            true => x * math::apply(Function::Reciprocal, &[y], true),
            false => x / y,
        };
        rounded(Rounded::Div, (rounding, ftz), [x, y], |it| floats(it, divide))
    }

    /// `a * b + c`, rounded once.
    fn fma(
        a: Elements, b: Elements, c: Elements;
        fastmath: bool = false, rounding: Option<Rounding> = None, ftz: bool = false
    ) {
        let _ = fastmath;
        rounded(Rounded::Fma, (rounding, ftz), [a, b, c], |it| floats(it, math::fma))
    }

    /// The remainder that has the sign of `x`.
    fn rem(x: Elements, y: Elements; fastmath: bool = false) {
        let _ = fastmath;
        arithmetic(Arithmetic::Rem, x, y)
    }

    /// The quotient of two integers, rounded toward zero.
    fn _truncated_div(x: Elements, y: Elements) { arithmetic(Arithmetic::Div, x, y) }

    /// Python's `x // y`, whatever `--divmod-semantics` says.
    fn floordiv(x: Elements, y: Elements; fastmath: bool = false) {
        let _ = fastmath;
        arithmetic(Arithmetic::FloorDiv, x, y)
    }

    /// Python's `x % y`, which has the sign of `y`, whatever `--divmod-semantics` says.
    fn r#mod(x: Elements, y: Elements; fastmath: bool = false) {
        let _ = fastmath;
        arithmetic(Arithmetic::FloorRem, x, y)
    }

    /// `base` to the power of `exponent`.
    fn pow(base: Elements, exponent: Elements; fastmath: bool = false) {
        elementwise([base, exponent], |[x, y]| promotion::power(x, y, fastmath).into())
    }

    /// The angle of the point `(x, y)`.
    fn atan2(y: Elements, x: Elements; fastmath: bool = false) {
        floats([y, x], |operands| math::apply(Function::Atan2, &operands, fastmath))
    }

    /// The magnitude of `mag` with the sign of `sign`.
    fn copysign(mag: Elements, sign: Elements; fastmath: bool = false) {
        floats([mag, sign], |operands| math::apply(Function::Copysign, &operands, fastmath))
    }

    /// The magnitude.
    fn abs(x: Elements; fastmath: bool = false, ftz: bool = false) {
        let _ = fastmath;
        flushing(ftz, [x], |x| each(x, |[x]| x.abs()))
    }

    /// The lesser. A NaN loses to a number, unless it propagates.
    fn min(x: Elements, y: Elements; propagate_nan: bool = false, ftz: bool = false) {
        flushing(ftz, [x, y], |[x, y]| min_max(Arithmetic::Min, x, y, propagate_nan))
    }

    /// The greater. A NaN loses to a number, unless it propagates.
    fn max(x: Elements, y: Elements; propagate_nan: bool = false, ftz: bool = false) {
        flushing(ftz, [x, y], |[x, y]| min_max(Arithmetic::Max, x, y, propagate_nan))
    }

    /// `x`, or the nearer bound if it lies outside them.
    fn clamp(
        x: Elements, lo: Elements, hi: Elements;
        fastmath: bool = false, propagate_nan: bool = false, ftz: bool = false
    ) {
        let _ = fastmath;
        flushing(ftz, [x, lo, hi], |[x, lo, hi]| {
            let below = min_max(Arithmetic::Min, x, hi, propagate_nan);
            min_max(Arithmetic::Max, lo, below, propagate_nan)
        })
    }

    /// `if_value` where the condition holds, else `else_value`, in their common type.
    fn _select(cond: Pred, if_value: Elements, else_value: Elements) {
        elementwise([if_value, else_value], |[x, y]| promotion::select(cond, x, y))
    }
}

/// The least or the greatest of some numbers, as `f32`. `by_magnitude` compares their magnitudes,
/// and then gives the result for two numbers the sign of their product.
fn float_min_max(
    op: Arithmetic,
    numbers: &[Number],
    [by_magnitude, nan, ftz]: [bool; 3],
) -> Elements {
    let values = Vec::from_iter(numbers.iter().map(|it| it.to(DType::F32)));
    let operands =
        values.iter().map(|&it| Elements::from(if by_magnitude { it.abs() } else { it }));
    let best = operands.reduce(|x, y| flushing(ftz, [x, y], |[x, y]| min_max(op, x, y, nan)));
    let best = best.expect("there are two or three numbers");
    let (true, &[x, y]) = (by_magnitude, &values[..]) else { return best };
    let is_negative = (x.bit_cast(DType::I32) ^ y.bit_cast(DType::I32)).less(0);
    each([best], |[best]| is_negative.select(-best, best))
}

functions! { register_arch, py;
    /// The greatest, as a `Float32`. A NaN loses to a number, unless `nan`. `abs` compares
    /// magnitudes; the result for two numbers then has the sign of their product.
    fn fmax(
        a: Number, b: Number;
        c: Option<Number> = None, abs: bool = false, nan: bool = false, ftz: bool = false
    ) {
        let numbers = Vec::from_iter([a, b].into_iter().chain(c));
        float_min_max(Arithmetic::Max, &numbers, [abs, nan, ftz])
    }

    /// The lesser, as a `Float32`. A NaN loses to a number, unless `nan`. `abs` compares
    /// magnitudes; the result then has the sign of the numbers' product.
    fn fmin(a: Number, b: Number; abs: bool = false, nan: bool = false, ftz: bool = false) {
        float_min_max(Arithmetic::Min, &[a, b], [abs, nan, ftz])
    }
}

exports! { register; parts: register_unary, register_others; }
