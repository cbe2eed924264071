"""Carry chains, arithmetic on 16-bit floats, unions, `erfc` and `isnormal`."""

import math

import numpy as np
import pytest
from values import in_kernel, on_host

import ferrocute
import ferrocute.cute as cute
from ferrocute import Float16, Int4, Int8, Int32, Int64, Uint8, Uint32, Uint64

arch = cute.arch


@pytest.mark.parametrize("dtype", [np.uint32, np.uint64])
def test_carry_chains_compute_in_twice_the_width(dtype):
    bits, top = 8 * dtype().itemsize, np.iinfo(dtype).max
    x = np.random.default_rng(0).integers(0, top, (32, 4), dtype, endpoint=True)
    x[0], out = [top, 0, 1, 0], np.zeros((32, 6), dtype)

    def body(x, out):
        lane = arch.lane_idx()
        a, b, c, d = (x[lane, it] for it in range(4))
        results = [arch.add_cc(a, c), arch.addc(b, d), arch.sub_cc(a, c), arch.subc(b, d)]
        # The flag counts even where the result that sets it is unused.
        arch.mad_cc(a, b, c)
        results += [arch.madc(a, c, d), arch.mad_cc(a, b, c)]
        for index, result in enumerate(results):
            out[lane, index] = result

    in_kernel(body, x, out, block=32)
    for (a, b, c, d), got in zip(x.tolist(), out.tolist(), strict=True):
        left, right, low = b << bits | a, d << bits | c, a * b % 2**bits + c
        expected = [it >> shift for it in (left + right, left - right) for shift in (0, bits)]
        expected += [a * c + d + (low >> bits), low]
        assert got == [it % 2**bits for it in expected]


def test_modifiers_of_half_arithmetic():
    x, out = np.float16([0.75, -2, 0.5, 0.25, 3, -1]), np.zeros(6, np.float16)

    def body(x, out):
        words, results = cute.recast_tensor(x, Int32), cute.recast_tensor(out, Int32)
        results[0] = arch.add_packed_f16x2(words[0], words[1], sat=True)
        results[1] = arch.fma_packed_f16x2(words[0], words[1], words[2], relu=True)
        out[4], out[5] = arch.fma_f16(x[0], x[1], x[2]), arch.fma_f16(x[4], x[2], x[3], sat=True)

    in_kernel(body, x, out)
    assert out.tolist() == [1, 0, 3.375, 0, -1, 1]
    with pytest.raises(ferrocute.CompileValueError, match="neither `ftz` nor `sat`"):
        in_kernel(lambda x: arch.add_packed_bf16x2(1, 2, sat=True), x)


def test_special_registers():
    out = np.zeros(3, np.int32)

    def body(out):
        out[0], out[1], out[2] = arch.warpsize(), arch.nwarpid(), arch.total_smem_size()

    in_kernel(body, out, smem=1024)
    assert out[0] == 32 and out[1] >= 32 and out[2] >= 1024


def test_the_fields_of_a_union_overlap():
    @cute.union
    class Either:
        word: Int32
        halves: cute.struct.MemRange[Float16, 10]
        byte: cute.struct.Align[Int8, 16]

    @cute.struct
    class Storage:
        first: Int8
        either: Either
        last: Int8

    def body(out):
        either = ferrocute.utils.SmemAllocator().allocate(Storage).either
        either.word = 0x40003C00
        out[0], out[1] = either.halves[0], either.halves[1]

    in_kernel(body, out := np.zeros(2, np.float16))
    assert out.tolist() == [1, 2]
    assert (Either.size_in_bytes(), Either.__alignof__(), Storage.size_in_bytes()) == (32, 16, 64)


@pytest.mark.parametrize("run", [on_host, in_kernel])
@pytest.mark.parametrize(("dtype", "end"), [(np.float32, 9), (np.float64, 26)])
def test_erfc_keeps_its_digits_in_the_tail(run, dtype, end):
    x = np.array([*np.linspace(-5, end, 60), 0, np.inf, -np.inf, np.nan], dtype)
    run(lambda x, out: out.store(cute.math.erfc(x.load())), x, out := np.zeros_like(x))
    np.testing.assert_allclose(out, [*map(math.erfc, x)], rtol=8 * np.finfo(dtype).eps)


@pytest.mark.parametrize("dtype", [np.float16, np.float32, np.float64])
def test_isnormal(dtype):
    limits = np.finfo(dtype)
    x = np.array([1, -limits.tiny, limits.max, 0, limits.tiny / 2, -np.inf, np.nan, -0.0], dtype)
    out = np.zeros(8, np.int32)
    in_kernel(lambda x, out: out.store(cute.math.isnormal(x.load()).to(Int32)), x, out)
    assert out.tolist() == [1, 1, 1, 0, 0, 0, 0, 0]


def test_a_weighted_condition_branches_as_the_condition_does():
    @cute.jit
    def sign(x):
        if ferrocute.weighted_condition(x < 0, then_weight=1, else_weight=99):
            return -1
        return 1

    assert (sign(-5), sign(5)) == (-1, 1)


def test_a_signed_integer_becomes_a_wider_unsigned_one_by_zero_extension():
    def body(x, out):
        low, high = x[0], x[1]
        out[0] = Uint64(high) << 32 | Uint64(low)
        out[1], out[2], out[3] = Uint32(Int8(low)), Uint64(1) + low, x.load().to(Uint64)[0]
        out[4], out[5], out[6] = Uint64(Int64(low)), Uint32(Int8(-3)), Uint8(Int4(low))

    in_kernel(body, np.int32([-7, 3]), out := np.zeros(7, np.uint64))
    # The values are those that CuTe DSL 4.9 computes.
    assert out.tolist() == [0x3_FFFF_FFF9, 249, 2**32 - 6, 2**32 - 7, 2**64 - 7, 2**32 - 3, 9]
