//! Sine, cosine and tangent.

use std::f64::consts::FRAC_2_PI;

use super::coefficients::{COS, HALF_PI, SIN, TAN, TWO_OVER_PI};
use super::number::Number;
use crate::DType;

/// For a number that is not negative: an `i32` q and a number r of magnitude at most 0.8, such that
/// it is q π/2 + r modulo 2π.
fn reduce(a: Number<'_>) -> [Number<'_>; 2] {
    let is_huge = a.gt(2f64.powi(a.pick(17, 40))) & a.lt(f64::INFINITY);
    let shifted = a.fma(FRAC_2_PI, a.rounder());
    let q = shifted - a.rounder();
    let r = a.parts(HALF_PI).iter().fold(a, |r, &part| q.fma(-part, r));
    let usual = [shifted.bits().to(DType::I32), r];
    if let Some(is_huge) = is_huge.as_constant() {
        return if is_huge == 1.0 { reduce_huge(a) } else { usual };
    }

    let then = a.context.builder.borrow_mut().begin_if(is_huge.value);
    let huge = reduce_huge(a);
    let mut builder = a.context.builder.borrow_mut();
    builder.leave(then, &huge.map(|x| x.value));
    let otherwise = builder.begin_else();
    builder.leave(otherwise, &usual.map(|x| x.value));
    // There are no results in code that control cannot reach.
    let results = builder.end();
    [0, 1].map(|i| results.get(i).map_or(usual[i], |&value| a.context.number(value)))
}

/// Payne and Hanek's argument reduction: the mantissa times the digits of 2/π that matter at its
/// exponent, in integers. Limbs are 32 bits in a `u64`, the most significant first.
fn reduce_huge(a: Number<'_>) -> [Number<'_>; 2] {
    const LIMB: i64 = 0xffff_ffff;
    let (limbs, stages) = a.pick((3, 3), (6, 5));
    let bits = a.bits().to(DType::U64);
    let implicit = 1 << a.fraction_bits();
    let mantissa = bits & (implicit - 1) | implicit;
    // Earlier bits of the table add multiples of 4 to the product.
    let first_bit =
        (bits >> a.fraction_bits()).to(DType::U32) + (30 - a.bias() - a.fraction_bits());

    // The IR has no constant memory, so selections shift the table by each bit of the word's index.
    let table = &TWO_OVER_PI[..limbs + (1 << stages)];
    let mut words: Vec<_> = table.iter().map(|&word| first_bit.like(i64::from(word))).collect();
    for distance in (0..stages).rev().map(|stage| 1 << stage) {
        let moves = (first_bit & (32 * distance as i64)).ne(0);
        let pairs = words[distance..].iter().zip(&words);
        words = pairs.map(|(&far, &near)| moves.select(far, near)).collect();
    }
    let shift = (first_bit & 31).to(DType::U64);
    let window: Vec<_> = (words.windows(2))
        .map(|pair| (pair[0].to(DType::U64) << 32 | pair[1].to(DType::U64)) << shift >> 32)
        .collect();

    let mut product = vec![bits.like(0); limbs];
    for row in 0..a.pick(1, 2) {
        let (digit, mut carry) = (mantissa >> (32 * row as i64) & LIMB, bits.like(0));
        for i in (0..limbs - row).rev() {
            let sum = digit * window[i + row] + product[i] + carry;
            (product[i], carry) = (sum & LIMB, sum >> 32);
        }
    }

    // The top two bits count quadrants. The rest is a signed fraction of one.
    let top = product[0].to(DType::I32);
    let fraction = product[1..].iter().fold((top << 2 >> 2).to(DType::F64), |sum, limb| {
        sum.fma(2f64.powi(32), limb.to(DType::U32).to(DType::F64))
    });
    let half_pi = fraction.parts(HALF_PI);
    let unit = 2f64.powi(2 - 32 * limbs as i32);
    let r = fraction.fma(half_pi[0] * unit, fraction * (half_pi[1] * unit));
    [(top + (1 << 29)) >> 30, r.to(a.dtype())]
}

/// sin(q π/2 + r).
fn sine<'c>(q: Number<'c>, r: Number<'c>) -> Number<'c> {
    let cosine = (r * r).fma((r * r).polynomial(COS), 1.0);
    let result = (q & 1).eq(0).select(r.odd_polynomial(SIN), cosine);
    (q & 2).eq(0).select(result, -result)
}

pub fn sin(x: Number<'_>) -> Number<'_> {
    let [q, r] = reduce(x.abs());
    sine(q, r).times_sign(x)
}

pub fn cos(x: Number<'_>) -> Number<'_> {
    let [q, r] = reduce(x.abs());
    sine(q + 1, r)
}

pub fn tan(x: Number<'_>) -> Number<'_> {
    let [q, r] = reduce(x.abs());
    let tangent = r.odd_polynomial(TAN);
    // One step of Newton's method also recovers what rounding the tangent lost.
    let (square, inverse) = (r * r, (-tangent).rough_reciprocal());
    let lost = (square * square.polynomial(TAN)).fma(r, r - tangent);
    let cotangent = inverse.fma(inverse.fma(lost, inverse.fma(tangent, 1.0)), inverse);
    (q & 1).eq(0).select(tangent, cotangent).times_sign(x)
}
