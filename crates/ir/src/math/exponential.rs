//! Exponentials, and the error functions, whose tails are exponentials.

use super::coefficients::{ERF, ERFC, ERFCX, EXP, LN_2, LOG2_E};
use super::number::Number;

/// The integer nearest to `x * factor`, as a float and as an integer.
fn nearest(x: Number<'_>, factor: f64) -> (Number<'_>, Number<'_>) {
    let shifted = x.fma(factor, x.rounder());
    (shifted - x.rounder(), shifted.bits() - x.like(x.rounder()).bits())
}

/// eʳ - 1 for r = `high + low`, which is at most ln(2) / 2 in magnitude.
fn reduced_expm1<'c>(high: Number<'c>, low: Number<'c>) -> Number<'c> {
    let r = high + low;
    high + (r * r).fma(r.polynomial(EXP), low)
}

/// An integer n and a number q with e^(x + tail) = 2ⁿ (1 + q).
fn split<'c>(x: Number<'c>, tail: Option<Number<'c>>) -> (Number<'c>, Number<'c>) {
    let (ln_2, (n, integer)) = (x.parts(LN_2), nearest(x, x.parts(LOG2_E)[0]));
    let low = n.fma(-ln_2[1], tail.unwrap_or_else(|| x.like(0.0)));
    (integer, reduced_expm1(n.fma(-ln_2[0], x), low))
}

/// 2ⁿ (1 + q), or `x` if that is NaN. Two factors reach past both ends of the normal range.
fn assemble<'c>(x: Number<'c>, n: Number<'c>, q: Number<'c>) -> Number<'c> {
    let half = n >> 1;
    x.is_nan().select(x, (q + 1.0) * x.power_of_two(half) * x.power_of_two(n - half))
}

/// e^(x + tail) / 2^halvings, where the tail is tiny and finite.
pub fn exp<'c>(x: Number<'c>, tail: Option<Number<'c>>, halvings: i64) -> Number<'c> {
    if !x.is_single() {
        let (n, q) = split(x.max(-750.0).min(750.0), tail);
        return assemble(x, n - halvings, q);
    }
    // Saturation keeps the factor 2ⁿ normal. Whatever is beyond that is left to `ex2`.
    let log2_e = x.parts(LOG2_E);
    let (least, steps) = ((halvings - 126) as f64, 253.0);
    let position = x.ptx("fma.rn.sat", &[x.like(log2_e[0] / steps), x.like(-least / steps)]);
    let field = position.fma(steps, x.rounder() + 1.0);
    let minus_n = x.like(x.rounder() + 1.0 - least) - field;
    let rest = x.fma(log2_e[1], x.fma(log2_e[0], minus_n));
    let rest = tail.map_or(rest, |tail| tail.fma(log2_e[0], rest));
    rest.approximate("ex2") * (field.bits() << x.fraction_bits()).cast(x.dtype())
}

pub fn exp2(x: Number<'_>) -> Number<'_> {
    if x.is_single() {
        return x.ptx("ex2.approx", &[]);
    }
    let (ln_2, clamped) = (x.parts(LN_2), x.max(-1100.0).min(1100.0));
    let (n, integer) = nearest(clamped, 1.0);
    let rest = clamped - n;
    let high = rest.rounded_product(x.like(ln_2[0]));
    assemble(x, integer, reduced_expm1(high, rest.fma(ln_2[1], rest.fma(ln_2[0], -high))))
}

pub fn expm1(x: Number<'_>) -> Number<'_> {
    let (n, q) = split(x.max(-40.0).min(x.pick(89.0, 710.0)), None);
    // Half of the result, so that its factor does not overflow first.
    let factor = x.power_of_two(n - 1);
    let half = factor.fma(q, factor - 0.5);
    x.abs().gt(1e-20).select(half + half, x)
}

pub fn erf(x: Number<'_>) -> Number<'_> {
    let exponent = (x.abs().min(x.pick(4.0, 6.0)) - 1.0).polynomial(ERFC);
    let complement = if x.is_single() { exponent.approximate("ex2") } else { exp2(exponent) };
    let far = (x.like(1.0) - complement).times_sign(x);
    x.abs().gt(1.0).select(far, x.fma((x * x).polynomial(ERF), x))
}

/// `1 - erf(x)`, as e^(-x²) times a factor that changes slowly.
pub fn erfc(x: Number<'_>) -> Number<'_> {
    let a = x.abs().min(x.pick(10.5, 27.5));
    let factor = ((a - 3.0) / (a + 3.0)).polynomial(ERFCX);
    let square = a.rounded_product(a);
    let gaussian = exp(-square, Some(-a.fma(a, -square)), 0);
    let upper = (factor + 1.0) / a.fma(2.0, 1.0) * gaussian;
    x.is_nan().select(x, x.lt(0.0).select(x.like(2.0) - upper, upper))
}
