"""`cutlass.Vector`, the types of vectors, and MLIR's operations on them, against NumPy."""

import numpy as np
import pytest
from values import in_kernel, on_host, thread

import ferrocute
import ferrocute.cute as cute
from ferrocute import BFloat16, Float16, Float32, Int32, Uint32, Uint64
from ferrocute._mlir import ir
from ferrocute._mlir.dialects import arith, math, vector
from ferrocute._mlir_helpers import arith as helpers
from ferrocute.cutlass_dsl import T

X = np.arange(24, dtype=np.int32) ** 2 - 50
CUBE = X.reshape(2, 3, 4)


def kind(*shape):
    return ir.VectorType.get(shape, T.i32())


def computed(function, *arrays, dtype=np.int32):
    """The vector that a function of the arrays' vectors gives in a kernel, as an array."""
    out, shapes = np.zeros(1024, dtype), []

    def body(out, *tensors):
        result = function(*(ferrocute.Vector(it.load()) for it in tensors))
        shapes.append(result.type.shape)
        for index, element in enumerate(result):
            out[index] = out.element_type(element)

    in_kernel(body, out, *arrays)
    return out[: np.prod(shapes[0])].reshape(shapes[0])


def with_part(where, part):
    copy = CUBE.copy()
    copy[where] = part
    return copy


ONE, DYNAMIC = lambda c: c[0, 1, 3], -(2**63)  # The element is 7 * 7 - 50 = -1.


@pytest.mark.parametrize(
    ("function", "expected"),
    [
        (lambda c: c, CUBE),
        (lambda c: cute.TensorSSA.from_vector(c, shape=(6, 4)).to_vector(), CUBE.reshape(6, 4)),
        (lambda c: c[1, :, 1:3], CUBE[1:, :, 1:3]),
        (lambda c: c * 2 + c, CUBE * 3),
        (lambda c: c + vector.extract(c, [], [1, 2]), CUBE + CUBE[1, 2]),
        (lambda c: c.reduce("add", dim=[1]), CUBE.sum(1)),
        (lambda c: vector.extract(c, [], [1]), CUBE[1]),
        (lambda c: vector.extract(c, [1 - ONE(c)], [1, DYNAMIC]), CUBE[1, 2]),
        (lambda c: vector.insert(Int32(9), c, [], [1, 0, 2]), with_part((1, 0, 2), 9)),
        (
            lambda c: vector.insert(vector.extract(c, [], [0, 0]), c, [-ONE(c)], [DYNAMIC, 2]),
            with_part((1, 2), CUBE[0, 0]),
        ),
        (
            lambda c: vector.extract_strided_slice(kind(1, 2, 4), c, [1, 1], [1, 2], [1, 1]),
            CUBE[1:, 1:],
        ),
        (
            lambda c: vector.insert_strided_slice(ferrocute.full((2, 2), 7), c, [1, 0, 1], [1, 1]),
            with_part((1, slice(0, 2), slice(1, 3)), 7),
        ),
        (lambda c: vector.shuffle(c, -c, [3, 0]), np.stack([-CUBE[1], CUBE[0]])),
        (lambda c: vector.interleave(c, -c), np.stack([CUBE, -CUBE], -1).reshape(2, 3, 8)),
        (lambda c: vector.deinterleave(c)[1], CUBE[..., 1::2]),
        (lambda c: vector.broadcast(kind(2, 2, 3, 4), c), np.stack([CUBE, CUBE])),
        (
            lambda c: ferrocute.vector.broadcast_to(c[:, 1, :], (2, 3, 4)),
            np.broadcast_to(CUBE[:, 1:2], (2, 3, 4)),
        ),
        (lambda c: ferrocute.vector.where(c > 0, c, 5), np.where(CUBE > 0, CUBE, 5)),
        (lambda c: ferrocute.full_like(c, ONE(c)), np.full((2, 3, 4), -1)),
        (
            lambda c: ferrocute.vector.create_mask([2, 3], [-ONE(c), 2]),
            [[1, 1, 0], [0, 0, 0]],
        ),
        (
            lambda c: ferrocute.vector.outerproduct(
                *(vector.extract(c, [], [it, 0]) for it in (0, 1))
            ),
            np.outer(CUBE[0, 0], CUBE[1, 0]),
        ),
        (lambda c: math.ctpop(c), np.vectorize(lambda it: (int(it) % 2**32).bit_count())(CUBE)),
    ],
)
def test_operations_on_a_vector_of_three_modes(function, expected):
    got = computed(lambda x: function(vector.shape_cast(kind(2, 3, 4), x)), X)
    np.testing.assert_array_equal(got, np.array(expected, np.int32), strict=True)


def test_types():
    def body(x):
        value = cute.make_tensor(x.iterator, cute.make_layout((2, (3, 2)))).load()
        assert value.type == kind(12) == ir.Type.parse("vector<12xi32>") == value.to(Uint32).type
        assert ir.VectorType(value.type).shape == [12] and str(value.type) == "vector<12xi32>"
        assert value.to_vector(force_flatten=True).type == kind(2, 3, 2)
        assert cute.TensorSSA.from_vector(value.ir_value(), shape=(3, 4)).shape == (3, 4)
        halves = ferrocute.full(4, x[0], Float16)
        assert (halves * 2.0).dtype is (halves[0].ir_value() * 2.0).dtype is Float16
        assert (halves[0] * 2.0).dtype is Float32
        assert (value.to_vector(force_flatten=True) + halves[0]).dtype is Int32
        assert helpers.bitcast(halves, T.bf16()).type == T.vector(4, T.bf16())
        assert isinstance(halves.type.element_type, ir.F16Type | ir.IntegerType)
        assert not isinstance(T.f16(), ir.IntegerType) and ir.F32Type.get() == T.f32()
        assert isinstance(x[0].ir_value(), ir.Value) and not isinstance(x[0], ir.Value)
        with pytest.raises(ValueError, match="not a vector's type"):
            ir.VectorType(x[0].type)

    on_host(body, X.copy())


def test_integer_operations_read_the_sign_that_they_name():
    random = np.random.default_rng(0)
    x, y = random.integers(-40, 40, (2, 64), np.int32)
    y[y == 0] = 3
    ux, uy = x.view(np.uint32).astype(np.int64), y.view(np.uint32).astype(np.int64)
    compare = arith.CmpIPredicate
    for function, expected in [
        (arith.divsi, np.trunc(x / y)),
        (arith.remsi, np.fmod(x, y)),
        (arith.floordivsi, x // y),
        (arith.ceildivsi, np.ceil(x / y)),
        (arith.divui, ux // uy),
        (arith.remui, ux % uy),
        (arith.ceildivui, -(-ux // uy)),
        (lambda x, y: arith.extsi(Uint64.mlir_type, x) >> 32, x >> 31),
        (lambda x, y: arith.extui(T.i64(), x) >> 32, x * 0),
        (arith.minui, np.minimum(ux, uy)),
        (lambda x, y: arith.cmpi(compare.ult, x, y), ux < uy),
        (lambda x, y: arith.cmpi(compare.sge, x.to(Uint32), y.to(Uint32)), x >= y),
        (lambda x, y: arith.cmpi(compare.ne, x, y), x != y),
    ]:
        expected = expected.astype(np.int64).astype(np.int32)
        np.testing.assert_array_equal(computed(function, x, y), expected)


@pytest.mark.parametrize("predicate", arith.CmpFPredicate)
def test_comparisons_of_floats(predicate):
    x, y = np.float32([[1, 2, 3, np.nan, 1], [2, 2, 2, 1, np.nan]])
    name, is_unordered = predicate.name, np.isnan(x + y)
    plain = {"EQ": x == y, "GT": x > y, "GE": x >= y, "LT": x < y, "LE": x <= y, "NE": x != y}
    expected = {"AlwaysFalse": 0, "AlwaysTrue": 1, "ORD": ~is_unordered, "UNO": is_unordered}
    expected |= {f"O{it}": plain[it] & ~is_unordered for it in plain}
    expected |= {f"U{it}": plain[it] | is_unordered for it in plain}
    got = computed(lambda x, y: arith.cmpf(predicate, x, y), x, y)
    np.testing.assert_array_equal(got, expected[name])


@pytest.mark.parametrize("arch", ["sm_80", "sm_90"])
@pytest.mark.parametrize(
    ("dtype", "name", "count", "wide"),
    [
        (Float32, "f32", 4, "add.v4.f32"),
        (Float32, "f32", 2, "add.v2.f32"),
        (Float16, "f16", 8, "v4.f16x2"),
        (Float16, "f16x2", 2, "noftz.f16x2"),
        (BFloat16, "bf16x2", 8, "v4.bf16x2"),
        (Int32, "s32", 4, "add.u32"),
    ],
)
def test_red_of_a_vector(dtype, name, count, wide, arch):
    if dtype is BFloat16 and arch == "sm_80":
        pytest.skip("sm_80 has no atomics of BFloat16")
    values, sums = np.arange(4 * count, dtype=np.float32), np.zeros(count, np.float32)

    def body(values, sums, scratch):
        mine = cute.make_tensor(values.iterator + thread() * count, count).load().to(dtype)
        target = cute.make_tensor(cute.recast_ptr(scratch.iterator, dtype=dtype), count)
        bits = mine.bitcast(Int32) if name.endswith("x2") else mine.ir_value()
        cute.arch.red(target.iterator, bits, op="add", dtype=name, sem="relaxed", scope="gpu")
        cute.arch.sync_threads()
        for index in range(count):
            cute.arch.atomic_max(sums.iterator + index, Float32(target[index]))

    ptx = in_kernel(body, values, sums, np.zeros(4, np.int32), block=4, arch=arch)
    np.testing.assert_array_equal(sums, values.reshape(4, count).sum(0))
    assert arch == "sm_80" or wide in ptx


def test_a_misspelt_keyword_is_refused():
    def body(x):
        for call in (
            lambda: cute.arch.red(x.iterator, x[0], op="add", dtype="s32", order="release"),
            lambda: cute.arch.fmax(x[0], x[1], nans=True),
            lambda: arith.addi(x[0], x[1], overflow=None),
            lambda: cute.arch.fma_packed_f32x2((1, 2), (3, 4), (5, 6), round="rz"),
        ):
            with pytest.raises(TypeError, match="unexpected keyword"):
                call()

    on_host(body, X.copy())
