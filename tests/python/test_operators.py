"""Operators and conversions on edge values, against a model in Python's exact numbers.

The model has CuTe DSL's rules, but for the differences that the compatibility page lists.
"""

import itertools
import math
import operator
import random
from fractions import Fraction
from functools import partial

import ml_dtypes
import numpy as np
import pytest
from values import in_kernel, on_host

import ferrocute as fc
import ferrocute.cute as cute

INTEGERS = [fc.dtype(f"{kind}{width}") for kind in ("Int", "Uint") for width in (8, 16, 32, 64)]
FLOATS = [fc.Float16, fc.BFloat16, fc.Float32, fc.Float64]
TYPES = INTEGERS + FLOATS
ARITHMETIC = [operator.add, operator.sub, operator.mul, operator.truediv, fc.min, fc.max]
COMPARISONS = [operator.lt, operator.le, operator.gt, operator.ge, operator.eq, operator.ne]
DIVISIONS = [operator.floordiv, operator.mod]
BITS = [operator.and_, operator.or_, operator.xor, operator.lshift, operator.rshift]


def stored(dtype):
    return ml_dtypes.bfloat16 if dtype is fc.BFloat16 else dtype.numpy_dtype


def rounded(value, dtype):
    """The nearest float of a type to an exact number, with ties to even."""
    if value == 0 or not math.isfinite(value):
        return float(value)
    info = ml_dtypes.finfo(stored(dtype))
    exponent = math.frexp(value)[1] - 1
    exponent -= abs(Fraction(value)) < Fraction(2) ** exponent
    step = Fraction(2) ** (max(exponent, info.minexp) - info.nmant)
    result = round(Fraction(value) / step) * step
    return math.copysign(math.inf if abs(result) > float(info.max) else result, value)


def converted(value, source, target, is_constant):
    if target.is_float:
        return rounded(value, target)
    if source.is_float:
        return 0 if math.isnan(value) else int(min(max(value, target.min), target.max))
    if not target.signed and not is_constant:
        value %= 1 << source.width
    return (value - target.min) % (1 << target.width) + target.min


def common(x, y):
    narrow, wide = sorted([x, y], key=lambda it: it.width)
    if x is y or narrow.width < wide.width and (wide.is_float or not narrow.is_float):
        return wide
    if x.is_float or y.is_float:
        return fc.dtype(f"Float{max(wide.width, 16)}")
    return fc.dtype(f"Uint{wide.width}")


def model(op, values, types, form):
    """The type and the value of a result."""
    dtype = common(*types)
    x, y = (converted(*it, dtype, form == "constant") for it in zip(values, types, strict=True))
    if op in COMPARISONS:
        return fc.Boolean, op(x, y)
    if op in (fc.min, fc.max):
        is_nan = math.isnan(x) or math.isnan(y)
        pick = min if op is fc.min else max
        return dtype, math.nan if is_nan else pick(x, y, key=lambda it: (it, math.copysign(1, it)))
    if op is operator.truediv and dtype.is_integer and form != "vector":
        dtype, x, y = fc.Float32, rounded(x, fc.Float32), rounded(y, fc.Float32)
    if dtype.is_float:
        with np.errstate(all="ignore"):
            if op in DIVISIONS:
                working = np.float64 if dtype is fc.Float64 else np.float32
                return dtype, rounded(float(op(working(x), working(y))), dtype)
            return dtype, rounded(float(op(np.float64(x), np.float64(y))), dtype)
    if op in (operator.lshift, operator.rshift):
        y = y if 0 <= y < dtype.width else dtype.width
    exact = int(Fraction(x, y)) if op is operator.truediv else op(x, y)
    return dtype, converted(exact, dtype, dtype, True)


def edges(dtype):
    if dtype.is_float:
        values = [0.0, -0.0, 2.5, -7.0, 0.1, 300.75, math.inf, math.nan]
        return [rounded(it, dtype) for it in values]
    values = [0, 1, 3, -7, -1, 100, -(1 << dtype.width - 1), (1 << dtype.width - 1) - 1]
    return [converted(it, dtype, dtype, True) for it in values]


def operators(types):
    return ARITHMETIC + COMPARISONS + DIVISIONS + BITS * common(*types).is_integer


def divides_integers(op, types):
    return op in (*DIVISIONS, operator.truediv) and common(*types).is_integer


def shown(dtype, value):
    """A text that tells -0 from 0, and in which a NaN equals itself."""
    return f"{dtype}({float(value) if dtype.is_float else int(value)})"


def tensor_of(values, dtype):
    array = np.array(values, stored(dtype))
    return array.view(f"i{array.itemsize}")


def typed(tensor, dtype, count):
    return cute.make_tensor(cute.recast_ptr(tensor.iterator, dtype=dtype), count)


@pytest.mark.parametrize("left", TYPES)
def test_constants(left):
    draw = random.Random(0)
    for types in itertools.product([left], TYPES):
        for op in operators(types):
            for x, y in draw.sample(list(itertools.product(*map(edges, types))), 12):
                if y != 0 or not divides_integers(op, types):
                    got = op(types[0](x), types[1](y))
                    expected = model(op, (x, y), types, "constant")
                    assert shown(type(got), got.value) == shown(*expected), (op, types, x, y)


@pytest.mark.parametrize("left", TYPES)
@pytest.mark.parametrize("run, form", [(on_host, "scalar"), (in_kernel, "vector")])
def test_run_time_values(left, run, form):
    """Each type meets itself and two others."""
    draw = random.Random(f"{left}{form}")
    for right in [left, draw.choice(INTEGERS), draw.choice(FLOATS)]:
        types = left, right
        pairs = list(itertools.product(*map(edges, types)))
        safe = [(x, y or 5) for x, y in pairs]
        ops = operators(types)
        given = [safe if divides_integers(op, types) else pairs for op in ops]
        expected = [
            [model(op, it, types, form) for it in each] for op, each in zip(ops, given, strict=True)
        ]
        out = np.zeros((len(ops), len(pairs)), np.int64)

        @cute.jit
        def body(x, y, divisor, out, ops=ops, types=types, expected=expected):
            for i in fc.range(64, unroll=1):
                for row, op in enumerate(ops):
                    operands = x, divisor if divides_integers(op, types) else y
                    a, b = (typed(*it, 64)[i] for it in zip(operands, types, strict=True))
                    if fc.const_expr(form == "vector"):
                        result = op(cute.full(2, a), cute.full(2, b))[1]
                    else:
                        result = op(a, b)
                    assert type(result) is expected[row][0][0]
                    if fc.const_expr(type(result) is fc.Boolean):
                        result = fc.Int8(result)
                    typed(out[row, None], type(result), 64)[i] = result

        columns = (
            ([it[0] for it in pairs], left),
            *(([it[1] for it in each], right) for each in (pairs, safe)),
        )
        run(body, *(tensor_of(*it) for it in columns), out)
        for op, row, each, results in zip(ops, out, given, expected, strict=True):
            dtype = results[0][0]
            for pair, got, result in zip(each, row.view(stored(dtype)), results, strict=False):
                assert shown(dtype, got) == shown(*result), (op, types, pair)


def near_ties(source):
    """Numbers just beside the ties of narrower floats, where rounding twice goes wrong."""
    if source.is_float:
        values = [1 + 2.0**-bits + sign * 2.0**-40 for bits in (8, 11, 24) for sign in (1, -1)]
        return [rounded(it, source) for it in [*values, 65519.99999, 2.0**-25 + 2.0**-60, -1e30]]
    top = source.width - 2
    values = [(1 << top) + (1 << max(top - bits, 0)) + it for bits in (8, 11, 24) for it in (1, -1)]
    return values + [-it for it in values if source.signed]


@pytest.mark.parametrize("source", TYPES)
@pytest.mark.parametrize("run", [on_host, in_kernel])
def test_conversions_round_once(source, run):
    values = edges(source) + near_ties(source)
    out = np.zeros((len(TYPES), len(values)), np.int64)

    @cute.jit
    def body(x, out):
        for i in fc.range(len(values), unroll=1):
            for row, target in enumerate(TYPES):
                value = typed(x, source, len(values))[i]
                typed(out[row, None], target, len(values))[i] = target(value)

    run(body, tensor_of(values, source), out)
    for target, row in zip(TYPES, out, strict=True):
        for value, got in zip(values, row.view(stored(target)), strict=False):
            for result, is_constant in (got, False), (target(source(value)).value, True):
                expected = converted(value, source, target, is_constant)
                assert shown(target, result) == shown(target, expected), (value, is_constant)


@pytest.mark.parametrize("run", [on_host, in_kernel, partial(in_kernel, arch="sm_80")])
def test_narrow_floats_and_fma_round_once(run):
    def results(x):
        return [
            fc.Float8E4M3FN(x[0]),
            fc.Float8E5M2(x[1]),
            fc.Float4E2M1FN(x[2]),
            fc.Float8E8M0FNU(x[3]),
            fc.TFloat32(x[4]),
            cute.math.fma(*(fc.Float16(x[at]) for at in (5, 6, 7))),
        ]

    def body(x, out):
        for i, result in enumerate(results(x)):
            out[i] = fc.Float64(result)

    # Three numbers just above a tie, two just below one, and the tie 3 * 683 plus a little.
    tiny = 2**-40
    given = [1.0625 + tiny, 1.125 + tiny, 1.25 + tiny, 1.5 - tiny, 1 + 2**-11 - tiny]
    given += [3, 683, 2**-20]
    out = np.zeros(6)
    run(body, np.array(given), out)
    assert out.tolist() == [it.value for it in results(given)] == [1.125, 1.25, 1.5, 1, 1, 2050]


@pytest.mark.parametrize("run", [on_host, in_kernel])
def test_every_way_to_widen_to_unsigned_extends_with_zeros(run):
    out = np.zeros(5, np.uint64)

    def body(x, out):
        one = cute.make_tensor(out.iterator, 1)
        one.fill(x[0])
        out[1], out[2] = x[0], cute.full(1, x[0], fc.Uint64)[0]
        out[3], out[4] = cute.full_like(one, x[0])[0], x.load().to(fc.Uint64)[0]

    run(body, np.array([-7], np.int32), out)
    assert out.tolist() == [2**32 - 7] * 5


@pytest.mark.parametrize("run", [on_host, in_kernel])
def test_ceil_div_rounds_up_for_any_signs(run):
    pairs = list(itertools.product([-7, -6, 0, 7, 2**31 - 1], [-3, -1, 2, 3]))
    out = np.zeros(len(pairs), np.int64)

    def body(given, out):
        for i in range(len(pairs)):
            out[i] = cute.ceil_div(given[i, 0], given[i, 1])

    run(body, np.array(pairs, np.int32), out)
    expected = [math.ceil(Fraction(*it)) for it in pairs]
    assert out.tolist() == [cute.ceil_div(*it) for it in pairs] == expected
