"""Numeric types, their promotion, and math."""

import math
import operator

import ml_dtypes
import numpy as np
import pytest
from values import in_kernel, on_host, thread

import ferrocute as fc
import ferrocute.cute as cute
from ferrocute import (
    BFloat16,
    Boolean,
    Float16,
    Float32,
    Float64,
    Int8,
    Int16,
    Int32,
    Int64,
    Uint8,
    Uint16,
    Uint32,
    Uint64,
)

everywhere = pytest.mark.parametrize("run", [on_host, in_kernel])


@pytest.mark.parametrize(
    "x, y, result",
    [
        (Int32(1), Int64(1), Int64),
        (Int32(1), Uint32(1), Uint32),
        (Uint8(1), Int16(1), Int16),
        (Uint16(1), Int8(1), Uint16),
        (Int8(1), Int8(1), Int8),
        (Int8(1), 1, Int32),
        (Int8(1), True, Int8),
        (Int32(1), 2**40, Int64),
        (Uint64(1), -1, Uint64),
        (Float16(1), 1.0, Float32),
        (Float16(1), 1, Float32),
        (BFloat16(1), Int8(1), BFloat16),
        (BFloat16(1), Int16(1), Float16),
        (BFloat16(1), Float16(1), Float16),
        (Int64(1), Float32(1), Float64),
        (fc.Float8E5M2(1), BFloat16(1), BFloat16),
        (Float32(1), np.float64(2), Float32),
        (Int16(1), np.int64(2), Int32),
    ],
)
def test_promotion(x, y, result):
    assert type(x + y) is type(y * x) is result
    assert type(x < y) is Boolean


def test_constants_need_no_trace():
    assert (repr(Boolean(1) + True), repr(Boolean(1) * True)) == ("Int32(2)", "Boolean(True)")
    assert (Int32(-7) // 3, Int32(-7) % 3, Uint8(200) + Uint8(100), 2 ** Int32(10)) == (
        -3,
        2,
        44,
        1024,
    )
    assert (float(Int32(-7) / 2), int(Float32(-2.9)), [5, 6][Int8(1)]) == (-3.5, -2, 6)
    assert Float32(1).bitcast(Uint32) == 0x3F800000 and Float32(0.1).to(
        Float16
    ).value == np.float16(0.1)
    assert (repr(Float16(1.5)), f"{Float32(0.25):.3f}", str(Float32)) == (
        "Float16(1.5)",
        "0.250",
        "Float32",
    )
    assert (Boolean.width, Int8.min, Uint16.max, Float32.inf) == (1, -128, 65535, math.inf)
    assert fc.dtype("BFloat16") is BFloat16 and isinstance(Uint8(1), fc.Integer)
    assert fc.TFloat32(1 + 2**-11) == 1 + 2**-10


@everywhere
def test_division_follows_python(run):
    pairs = [(a, b) for a in (-7, -6, 0, 7, -(2**31)) for b in (3, -3, 4, 1)]
    given, out = np.array(pairs, np.int32), np.zeros((len(pairs), 2), np.int32)
    floats = np.array([-5.0, 3.0, 0, 0], np.float32)

    def body(given, out, floats):
        for i in range(len(pairs)):
            out[i, 0], out[i, 1] = divmod(given[i, 0], given[i, 1])
        floats[2], floats[3] = floats[0] % floats[1], floats[0] // floats[1]

    run(body, given, out, floats)
    assert out.tolist() == [list(divmod(a, b)) for a, b in pairs]
    assert out.tolist() == [[int(x) for x in divmod(Int32(a), b)] for a, b in pairs]
    assert floats[2:].tolist() == [1.0, -2.0] and Float32(-5) % 3 == 1


@everywhere
@pytest.mark.parametrize(
    "dtype, large", [(np.uint8, 200), (np.uint16, 60000), (np.uint32, 2**32 - 5)]
)
def test_unsigned_values_stay_unsigned(run, dtype, large):
    out = np.zeros(5, np.int64)

    def body(x, out):
        results = x[0].to(Int64), x[0] < x[1], fc.min(x[0], x[1]), fc.max(x[0], x[1]), x[0] >> x[2]
        for i, result in enumerate(results):
            out[i] = result

    run(body, np.array([large, 50, 1], dtype), out)
    assert out.tolist() == [large, 0, 50, large, large // 2]


@everywhere
def test_powers(run):
    pairs = [(3, 0), (3, 5), (-2, 7), (0, 0), (2, -1), (-1, -3), (1, 2**30)]
    out = np.zeros(len(pairs), np.int32)

    def body(given, out):
        for i in range(len(pairs)):
            out[i] = given[i, 0] ** given[i, 1]

    run(body, np.array(pairs, np.int32), out)
    assert out.tolist() == [int(a**b) for a, b in pairs]


@pytest.mark.parametrize("width", [1, 2, 3, 4, 8])
def test_conversion_to_e4m3_saturates_at_every_width(width):
    given = np.resize(np.array([1, 2, 1000, -1000, 0.3, -17], np.float32), (24 // width, width))
    out = np.zeros(given.shape, np.uint8)

    def body(given, out):
        out = cute.recast_tensor(out, fc.Float8E4M3FN)
        out[thread(), None] = given[thread(), None].load().to(fc.Float8E4M3FN)

    in_kernel(body, given, out, block=len(given))
    assert out.ravel()[:3].tolist() == [0x38, 0x40, 0x7E]
    assert (out == given.clip(-448, 448).astype(ml_dtypes.float8_e4m3fn).view(np.uint8)).all()


def test_a_size_past_32_bits_stays_exact_and_divides_as_float32():
    out, mean = np.zeros(1, np.int64), np.zeros(1, np.float32)

    def body(n, out, mean):
        size = cute.size(cute.make_layout((n[0], n[0]), stride=(0, 0)))
        out[0], mean[0] = size + 1, Float32(2**40) / size

    on_host(body, np.array([2**20], np.int32), out, mean)
    assert (out[0], mean[0]) == (2**40 + 1, 1)


def test_what_comes_of_an_int64_keeps_its_width():
    out = np.zeros(2, np.int64)

    def body(n, out):
        tiles, rest = cute.ceil_div(Int64(n[0]), 2), cute.make_layout(Int64(n[0])).shape % 1024
        out[0], out[1] = tiles * n[0], rest * n[0]

    on_host(body, np.array([2**30 + 8], np.int32), out)
    assert out.tolist() == [(2**29 + 4) * (2**30 + 8), 8 * (2**30 + 8)]


_FUNCTIONS = {
    **{name: getattr(np, name) for name in "exp exp2 expm1 log log2 log10 log1p sqrt cbrt".split()},
    **{name: getattr(np, name) for name in "sin cos tan sinh cosh tanh floor ceil trunc".split()},
    **{"a" + name: getattr(np, "arc" + name) for name in "sin cos tan sinh cosh tanh".split()},
    **{name: getattr(np, name) for name in "isnan isinf isfinite abs".split()},
    "erf": np.vectorize(math.erf),
    "rsqrt": lambda x: 1 / np.sqrt(x),
    "rcp": np.reciprocal,
    "roundeven": np.rint,
    "round": lambda x: np.copysign(np.floor(np.abs(x) + 0.5), x),
}


@everywhere
def test_math_against_float64(run):
    x = [0, 1e-20, -1e-4, 0.3, -0.5, 0.999, 1, 1.001, 2.5, -27, 80, 1e30, -1e30, np.inf, np.nan]
    x = np.array(x, np.float32)
    out = np.zeros((len(_FUNCTIONS), len(x)), np.float32)

    @cute.jit
    def body(x, out):
        for i in range(cute.size(x)):
            for row, name in enumerate(_FUNCTIONS):
                out[row, i] = Float32(getattr(cute.math, name)(x[i]))

    run(body, x, out)
    with np.errstate(all="ignore"):
        for row, (name, reference) in zip(out, _FUNCTIONS.items(), strict=True):
            expected = reference(x.astype(np.float64)).astype(np.float32)
            np.testing.assert_allclose(row, expected, rtol=6e-7, err_msg=name)


def test_fastmath_and_rounding_modes_pick_the_instruction():
    x = np.array([3, 1, 0, 0, 0, 0], np.float32)

    def body(x):
        x[2], x[3] = cute.math.exp2(x[0], fastmath=True), cute.math.sqrt(x[0], fastmath=True)
        x[4] = cute.math.div(x[1], x[0], rounding=cute.RoundingMode.DOWN)
        x[5] = cute.math.div(x[1], x[0], rounding=cute.RoundingMode.UP)

    ptx = in_kernel(body, x)
    assert "ex2.approx" in ptx and "sqrt.approx" in ptx
    np.testing.assert_allclose(x[2:4], [8, 3**0.5], rtol=1e-6)
    assert float(x[4]) < 1 / 3 < float(x[5]) == np.nextafter(x[4], np.float32(1))


def test_ftz_flushes_operands_and_results():
    x, out = np.array([2**-130, -(2.0**-70)], np.float32), np.zeros((2, 5), np.float32)

    def body(x, out):
        tiny, small = x[0], x[1]
        for row, ftz in enumerate([False, True]):
            results = [
                cute.math.add(tiny, tiny, ftz=ftz),
                cute.math.ceil(tiny, fastmath=True, ftz=ftz),
                *cute.arch.mul_packed_f32x2((tiny, small), (2.0**100, -small), ftz=ftz),
                cute.math.sqrt(tiny, ftz=ftz),
            ]
            for column, result in enumerate(results):
                out[row, column] = result

    in_kernel(body, x, out)
    assert out.tolist() == [[2**-129, 1, 2**-30, -(2**-140), 2**-65], [0] * 5]
    assert np.signbit(out[1, 3])


@everywhere
def test_which_maximum_a_nan_wins(run):
    x = np.array([np.nan, 1, 0, 0, 0, 0], np.float32)

    def body(x):
        pair = cute.make_tensor(x.iterator, 2).load()
        x[2], x[3] = cute.arch.fmax(x[0], x[1]), cute.math.min(x[1], x[0])
        x[4], x[5] = fc.max(x[0], x[1]), pair.reduce(cute.ReductionOp.MIN, 5.0, 0)

    run(body, x)
    np.testing.assert_array_equal(x[2:], [1, 1, np.nan, np.nan])


def test_logic_has_the_values_of_python():
    out = np.zeros(6, np.int32)

    def body(x, out):
        results = fc.and_(x[1], 7), fc.and_(x[0], 7), fc.or_(x[0], x[1]), fc.not_(x[1])
        results += fc.select_(x[1] > 0, 4, x[0]), fc.all_([x[1], x[0]]) | fc.any_([x[0], 1])
        for i, result in enumerate(results):
            out[i] = result

    on_host(body, np.array([0, 3], np.int32), out)
    assert out.tolist() == [7, 0, 3, 0, 4, 1]


@pytest.mark.parametrize(
    "mistake, error, message",
    [
        (lambda x: bool(x[0]), TypeError, "run-time Int32 cannot be used as Python's bool"),
        (lambda x: int(x[0]), TypeError, "Python's int"),
        (lambda x: [1, 2][x[0]], TypeError, "index"),
        (lambda x: x.__setitem__(0, Float32(x[0])), TypeError, "f32 cannot be stored as i32"),
        (lambda x: x.__setitem__(0, 2**31), ValueError, "does not fit i32"),
        (lambda x: Float32(x[0]) & 1, TypeError, "no operation"),
        (lambda x: cute.math.exp(x[0]), TypeError, "takes floats"),
        (lambda x: x[0].to(fc.Float6E2M3FN), NotImplementedError, "Float6E2M3FN"),
        (lambda x: x[0] + 2**70, ValueError, "overflows"),
    ],
)
def test_a_mistake_is_an_error_at_its_line(mistake, error, message):
    with pytest.raises(error, match=message) as caught:
        on_host(mistake, np.zeros(1, np.int32))
    assert isinstance(caught.value, fc.CompileError)
    assert f"{__file__}:{mistake.__code__.co_firstlineno}:" in str(caught.value)


def test_a_missing_name_is_refused_by_name():
    with pytest.raises(NotImplementedError, match="cute.arch.alloc_tmem"):
        operator.attrgetter("alloc_tmem")(cute.arch)
    assert not hasattr(cute, "alloc_tmem")
