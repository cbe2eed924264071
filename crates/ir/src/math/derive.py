"""Derives the math functions' polynomials: `python derive.py > coefficients.rs`, then rustfmt.

Each is a weighted least-squares fit at Chebyshev nodes, which is close to minimax. Coefficients are
rounded one by one from the lowest, and the rest are fitted again to make up for the rounding. The
degree is the lowest that meets the target.
"""

import mpmath as mp

mp.mp.prec = 400
NODES = 160
TARGETS = {24: mp.mpf(2) ** -25, 53: mp.mpf(2) ** -55}


def rounded(x, bits):
    with mp.workprec(bits):
        return +x


def fit(f, weight, low, high, bits):
    """The coefficients of a P with weight(x) * |P(x) - f(x)| under the target, and that error."""
    angles = [mp.pi * (2 * k + 1) / (2 * NODES) for k in range(NODES)]
    xs = [(low + high) / mp.mpf(2) + (high - low) * mp.cos(angle) / 2 for angle in angles]
    points = [(x, weight(x), f(x)) for x in xs]
    moments = [mp.fsum(w * w * x**i for x, w, _ in points) for i in range(64)]
    sides = [mp.fsum(w * w * x**i * y for x, w, y in points) for i in range(32)]
    for count in range(2, 32):
        fixed = []
        for first in range(count):
            free = range(first, count)
            matrix = mp.matrix([[moments[i + j] for j in free] for i in free])
            side = [sides[i] - mp.fdot(fixed, moments[i : i + first]) for i in free]
            fixed.append(rounded(mp.lu_solve(matrix, side)[0], bits))
        error = max(abs(w * (mp.polyval(fixed[::-1], x) - y)) for x, w, y in points)
        if error < TARGETS[bits]:
            return fixed, error
    raise ValueError("no polynomial meets the target")


def odd(f, limit):
    """P with f(x) = x + x**3 * P(x**2) up to the limit."""

    def rest(z):
        return (f(mp.sqrt(z)) / mp.sqrt(z) - 1) / z

    return rest, lambda z: z * mp.sqrt(z) / f(mp.sqrt(z)), 0, mp.mpf(limit) ** 2


def erf_ratio(z):
    return mp.erf(mp.sqrt(z)) / mp.sqrt(z)


def scaled_erfc(q):
    x = 3 * (1 + q) / (1 - q)
    return (1 + 2 * x) * mp.exp(x * x) * mp.erfc(x)


def atanh_rest(z):
    return (2 * mp.atanh(mp.sqrt(z)) / mp.sqrt(z) - 2 - 2 * z / 3) / z**2


def problems(bits):
    """The name, law, function, weight and interval of each polynomial."""
    yield (
        "EXP",
        "e^x = 1 + x + x² P(x), for |x| ≤ ln(2) / 2",
        (lambda x: (mp.expm1(x) - x) / x**2, lambda x: x * x / abs(mp.expm1(x)), -0.347, 0.347),
    )
    law = "ln(1 + x) = x + x² P(x), for 1 + x from √½ to √2, in `f32`"
    if bits == 24:
        rest, weight = (lambda x: (mp.log1p(x) - x) / x**2), (lambda x: x * x / abs(mp.log1p(x)))
        yield "LOG", law, (rest, weight, -0.293, 0.4143)
    else:
        law = "atanh x = x + x³ P(x²), for |x| ≤ 3 - 2√2"
        yield "LOG", law, odd(mp.atanh, 0.1716)
    # A power multiplies this error by the logarithm of its result.
    reach = 100 if bits == 24 else 750
    yield (
        "POW",
        "2 atanh x = 2 x + 2 x³ / 3 + x⁵ P(x²), for |x| ≤ 3 - 2√2",
        (atanh_rest, lambda z: reach * z * z / 2, 0, 0.1716**2),
    )
    yield "SIN", "sin x = x + x³ P(x²), for |x| ≤ 0.8", odd(mp.sin, 0.8)
    yield (
        "COS",
        "cos x = 1 + x² P(x²), for |x| ≤ 0.8",
        (lambda z: (mp.cos(mp.sqrt(z)) - 1) / z, lambda z: z / mp.cos(mp.sqrt(z)), 0, 0.64),
    )
    yield "TAN", "tan x = x + x³ P(x²), for |x| ≤ 0.8", odd(mp.tan, 0.8)
    yield "ASIN", "asin x = x + x³ P(x²), for |x| ≤ 0.5", odd(mp.asin, 0.5)
    yield "ATAN", "atan x = x + x³ P(x²), for |x| ≤ 1", odd(mp.atan, 1)
    yield "SINH", "sinh x = x + x³ P(x²), for |x| ≤ 1", odd(mp.sinh, 1)
    yield "TANH", "tanh x = x + x³ P(x²), for |x| ≤ 0.625", odd(mp.tanh, 0.625)
    yield (
        "ERF",
        "erf x = x + x P(x²), for |x| ≤ 1",
        (lambda z: erf_ratio(z) - 1, lambda z: 1 / erf_ratio(z), 0, 1),
    )
    end = 4 if bits == 24 else 6
    yield (
        "ERFC",
        f"erfc(1 + x) = 2^P(x), for 1 + x from 1 to {end}",
        (
            lambda x: mp.log(mp.erfc(1 + x), 2),
            lambda x: max(mp.erfc(1 + x), 64 * TARGETS[bits]),
            0,
            end - 1,
        ),
    )
    end = 10.5 if bits == 24 else 27.5
    yield (
        "ERFCX",
        f"(1 + 2 x) e^(x²) erfc x = 1 + P((x - 3) / (x + 3)), for x from 0 to {end}",
        (lambda q: scaled_erfc(q) - 1, lambda q: 1 / scaled_erfc(q), -1, (end - 3) / (end + 3)),
    )


def parts(x, bits, count):
    """Floats whose sum is x, the largest first."""
    result = []
    for _ in range(count):
        result.append(rounded(x - mp.fsum(result), bits))
    return result


def listing(numbers):
    return ", ".join(repr(float(x)) for x in numbers)


print(
    "//! Polynomials, lowest coefficient first, and constants in parts. `derive.py` writes this.\n"
)
print("#![allow(clippy::approx_constant)]\n")
print("/// Numbers for `f32`, and then for `f64`. Each is exact in its type.")
print("pub type Table = [&'static [f64]; 2];")
for (name, law, single), (_, other, double) in zip(problems(24), problems(53), strict=True):
    (short, short_error), (long, long_error) = fit(*single, 24), fit(*double, 53)
    print(f"\n/// {law}." + ("" if other == law else f"\n/// In `f64`, {other}."))
    errors = [f"2^{float(mp.log(error, 2)):.1f}" for error in (short_error, long_error)]
    print(f"/// The relative errors are {errors[0]} and {errors[1]}.")
    print(f"pub const {name}: Table = [&[{listing(short)}], &[{listing(long)}]];")

for name, meaning, value, count in [
    ("LN_2", "ln 2", mp.ln2, 2),
    ("LOG2_E", "1 / ln 2", 1 / mp.ln2, 2),
    ("LOG10_2", "ln 2 / ln 10", mp.ln2 / mp.ln10, 2),
    ("LOG10_E", "1 / ln 10", 1 / mp.ln10, 2),
    ("TWO_THIRDS", "2 / 3", mp.mpf(2) / 3, 2),
    ("HALF_PI", "π / 2", mp.pi / 2, 3),
]:
    short, long = (listing(parts(value, bits, count)) for bits in TARGETS)
    print(f"\n/// {meaning}.\npub const {name}: Table = [&[{short}], &[{long}]];")

WORDS = 38
with mp.workprec(32 * WORDS + 64):
    digits = int(mp.floor(2 / mp.pi * 2 ** (32 * (WORDS - 1))))
words = ", ".join(f"0x{digits >> 32 * i & 0xFFFFFFFF:08x}" for i in reversed(range(WORDS)))
print("\n/// 2 / π in base 2³², from its integer part on.")
print(f"pub const TWO_OVER_PI: [u32; {WORDS}] = [{words}];")
