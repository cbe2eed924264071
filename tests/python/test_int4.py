"""`Int4` as a value, in tensors and as an argument, against NumPy's wider integers."""

import operator

import numpy as np
import pytest
from values import in_kernel, on_host

import ferrocute
import ferrocute.cute as cute
from ferrocute import BFloat16, Float8E4M3FN, Float16, Float32, Int4, Int8, Int32

VALUES = np.random.default_rng(0).permutation(np.arange(64) % 16 - 8).astype(np.int32)


def packed(values):
    return (values[::2] & 15 | (values[1::2] & 15) << 4).astype(np.uint8)


def wrapped(values):
    return (np.asarray(values, np.int64) + 8) % 16 - 8


def nibbles(tensor, count=64):
    return cute.make_tensor(cute.recast_ptr(tensor.iterator, dtype=Int4), cute.make_layout(count))


@pytest.mark.parametrize("run", [on_host, in_kernel])
@pytest.mark.parametrize("dtype", [Int8, Int32, Float16, BFloat16, Float32, Float8E4M3FN])
def test_loads_widen_exactly(run, dtype):
    out = np.zeros(64, np.float32)
    run(lambda x, out: out.store(nibbles(x).load().to(dtype).to(Float32)), packed(VALUES), out)
    np.testing.assert_array_equal(out, VALUES)


@pytest.mark.parametrize("run", [on_host, in_kernel])
def test_integers_wrap_and_floats_saturate(run):
    integers = np.arange(-32, 32, dtype=np.int32)
    for source, expected in [
        (integers, wrapped(integers)),
        (np.float32(integers / 2.5), np.clip(np.trunc(integers / 2.5), -8, 7).astype(int)),
    ]:
        out = np.zeros(32, np.uint8)
        run(lambda x, out: nibbles(out).store(x.load().to(Int4)), source, out)
        np.testing.assert_array_equal(out, packed(expected))


def test_elements_at_run_time_indices():
    order, out = np.random.default_rng(1).permutation(64), np.zeros(64, np.int32)

    def body(x, order, out):
        for index in range(64):
            out[index] = nibbles(x)[order[index]]

    in_kernel(body, packed(VALUES), order, out)
    np.testing.assert_array_equal(out, VALUES[order])


@pytest.mark.parametrize("name", "add sub mul floordiv mod and_ or_ xor lt ge eq".split())
def test_arithmetic_wraps(name):
    op, other, out = getattr(operator, name), VALUES[::-1] | 1, np.zeros(64, np.int32)

    def body(x, y, out):
        out.store(op(nibbles(x).load(), nibbles(y).load()).to(Int32))

    in_kernel(body, packed(VALUES), packed(other), out)
    np.testing.assert_array_equal(out, wrapped(op(VALUES, other)))


def test_constants():
    assert [Int4(it).value for it in (-8, 7, 9, -1.9)] == [-8, 7, -7, -1]
    assert (Int4(3) + Int4(6)).value == -7 and (-Int4(3)).value == -3 and (~Int4(3)).value == -4
    assert (Int4(3) + 6).dtype is Int32 and (Int4(3) * Int8(5)).dtype is Int8
    assert (Int4.min, Int4.max, Int4.n_bytes(9), repr(Int4(-2))) == (-8, 7, 5, "Int4(-2)")


def test_a_loop_carries_it():
    @cute.jit
    def power(x: Int32, count: Int32):
        total = Int4(1)
        for _ in range(count):
            total *= Int4(x)
        return Int32(total)

    assert [power(x, 3) for x in (3, -2, -3)] == [*wrapped([27, -8, -27])]


def test_a_tensor_as_an_argument():
    @cute.kernel
    def kernel(x, out):
        out.store(x.load().to(Int32))

    @cute.jit
    def widen(x, out):
        kernel(x, out).launch(grid=(1, 1, 1), block=(1, 1, 1))

    out = np.zeros(64, np.int32)
    pointer = cute.runtime.make_ptr(Int4, (data := packed(VALUES)).ctypes.data)
    fake = cute.runtime.make_fake_compact_tensor
    assert ".entry" in cute.compile(widen, fake(Int4, (64,)), fake(Int32, (64,))).ptx

    @cute.jit
    def from_pointer(pointer, out):
        out.store(cute.make_tensor(pointer, 64).load().to(Int32))

    from_pointer(pointer, cute.runtime.from_dlpack(out))
    np.testing.assert_array_equal(packed(out), data)
    np.testing.assert_array_equal(out, VALUES)


SHUFFLED = [0, 2, 1, 3, 4, 6, 5, 7, 8, 10, 9, 11, 12, 13]


@pytest.mark.parametrize(
    ("convert", "order"),
    [
        (lambda x: cute.arch.cvt_i4_bf16_intrinsic(x, 14), range(14)),
        (lambda x: cute.arch.cvt_i4_bf16_intrinsic(x, 14, with_shuffle=True), SHUFFLED),
        (lambda x: cute.arch.cvt_i4x8_to_bf16x8(x, with_shuffle=True), SHUFFLED[:8]),
        (lambda x: cute.arch.cvt_i4_mxf8_intrinsic(x, 16, Float8E4M3FN), range(16)),
        (lambda x: cute.arch.cvt_i8x4_to_f32x4(x.to(Int8)), range(4)),
        (lambda x: cute.arch.cvt_f32x2_bf16x2(x.to(Float32)), range(2)),
        (lambda x: cute.arch.sext_unpacked_i4_i8_intrinsic(x.to(Int8) & Int8(15), 16), range(16)),
    ],
)
def test_conversions_by_name(convert, order):
    out = np.zeros(len(order), np.float32)

    def body(x, out):
        out.store(convert(nibbles(x, len(order)).load()).to(Float32))

    in_kernel(body, packed(VALUES), out)
    np.testing.assert_array_equal(out, VALUES[[*order]])


def test_a_conversion_checks_its_operand():
    with pytest.raises(ferrocute.CompileTypeError, match="a vector of 8 Int4 is needed"):
        on_host(lambda x: cute.arch.cvt_i4x8_to_bf16x8(nibbles(x, 4).load()), packed(VALUES))


def test_the_bits_of_a_wrapped_integer_as_a_float():
    def body(x, out):
        for index in range(32):
            out[index] = cute.arch.cvt_f4e2m1_f16(Int4(x[index]).ir_value())

    in_kernel(body, np.arange(-16, 16, dtype=np.int32), out := np.zeros(32, np.float16))
    magnitudes = np.float16([0, 0.5, 1, 1.5, 2, 3, 4, 6])
    np.testing.assert_array_equal(out, np.tile([*magnitudes, *-magnitudes], 2))
