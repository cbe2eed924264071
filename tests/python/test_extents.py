"""Arithmetic on extents and indices is exact or refused, and kernels keep 32 bits for it."""

import math

import numpy as np
import pytest

import ferrocute as fc
import ferrocute.cute as cute
from ferrocute import Float32, Int32, Int64, Uint32

SIDE = 70000
WRAPPED = "is used as an Int32 here"


def square(side):
    return np.broadcast_to(np.zeros(1, np.float16), (side, side))


def branch(rows, columns):
    if rows > 5:
        rows = rows * 3
    else:
        columns = columns + 1
    return rows * columns


@pytest.mark.parametrize(
    "formula",
    [
        lambda m, n: m * n,
        lambda m, n: math.prod((m, n, 2)) - 1,
        lambda m, n: (m * n + 255) // 256 * 100,
        lambda m, n: m * n % 1000003,
        lambda m, n: m * n > 2**31 - 1,
        lambda m, n: -m * n,
        lambda m, n: abs(m) * n,
        lambda m, n: max(m * n, 1),
        lambda m, n: m**2,
        lambda m, n: m << 20,
        lambda m, n: m * n if m > 5 else 5,
        branch,
    ],
)
def test_host_code_gives_what_python_gives(formula):
    helper = cute.jit(formula)
    compiled = cute.compile(cute.jit(lambda x: helper(*x.shape)), square(2))
    for side in (3, 46340, 46341, SIDE):
        assert compiled(square(side)) == formula(side, side)


def test_conversions_and_the_algebra_see_the_exact_value():
    for function, expected in [
        (cute.size, SIDE**2),
        (lambda x: Int64(x.shape[0] * x.shape[1]) + 1, SIDE**2 + 1),
        (lambda x: Float32(x.shape[0] * x.shape[1]), np.float32(SIDE**2)),
        (lambda x: Uint32(x.shape[0] * x.shape[1]), SIDE**2 % 2**32),
        (lambda x: cute.ceil_div(x.shape[0] * x.shape[1], 3), -(-(SIDE**2) // 3)),
    ]:
        assert cute.jit(lambda x, function=function: function(x))(square(SIDE)) == expected


def test_a_loop_refuses_a_product_that_wraps():
    @cute.jit
    def power(x, count):
        result = 1
        for _ in range(count):
            result *= x.shape[0]
        return result

    assert power(square(SIDE), 1) == SIDE
    with pytest.raises(ValueError, match=f"gives {SIDE**2}, and {WRAPPED}"):
        power(square(SIDE), 2)


def last_block(formula, side, dtype=np.int32):
    """What the last thread of 3 blocks of 2 stores, for `formula(x, block, thread)`."""

    @cute.kernel
    def kernel(x, out):
        block, thread = cute.arch.block_idx()[0], cute.arch.thread_idx()[0]
        value = formula(x, block, thread)
        if block == 2 and thread == 1:
            out[0] = value

    @cute.jit
    def host(x, out):
        kernel(x, out).launch(grid=3, block=2)

    out = np.zeros(1, dtype)
    with fc.simulate():
        cute.compile(host, square(side), out)(square(side), out)
    return out[0]


@pytest.mark.parametrize(
    "formula, fits",
    [
        (lambda x, block, thread: x.shape[0] * x.shape[1], 46340),
        (lambda x, block, thread: x.shape[0] * x.shape[1] // 7, 46340),
        (lambda x, block, thread: block * x.shape[0] + thread, 2**30 - 1),
        (lambda x, block, thread: (block * 2 + thread) * x.shape[1], 2**31 // 5),
        (lambda x, block, thread: block * 2**29 + x.shape[0], 2**30 - 1),
    ],
)
def test_a_kernel_is_right_until_the_call_is_refused(formula, fits):
    assert last_block(formula, fits) == formula(square(fits), 2, 1)
    with pytest.raises(ValueError, match=rf"test_extents.py:\d+: .*{WRAPPED}"):
        last_block(formula, fits + 1)


def test_a_size_that_becomes_an_int32_is_checked():
    assert last_block(lambda x, *_: Int32(cute.size(x)), 46340) == 46340**2
    with pytest.raises(ValueError, match=WRAPPED):
        last_block(lambda x, *_: Int32(cute.size(x)), 46341)


def test_a_kernel_can_widen_or_hash():
    def widened(x, block, thread):
        return Int64(block * x.shape[0] * x.shape[1] + thread)

    assert last_block(widened, SIDE, np.int64) == 2 * SIDE**2 + 1
    hashed = last_block(lambda _, block, thread: (block + thread) * 1103515245 + 12345, 1)
    assert hashed == 3 * 1103515245 + 12345 - 2**32
    assert last_block(lambda _, block, thread: block << 30 | thread, 1) == 1 - 2**31


@cute.kernel
def copy(x, out):
    index = cute.arch.block_idx()[0] * 256 + cute.arch.thread_idx()[0]
    if index < cute.size(x):
        out[index] = x[index]


@cute.jit
def copy_all(x, out):
    copy(x, out).launch(grid=cute.ceil_div(cute.size(x), 256), block=256)


def test_a_flat_index_has_the_width_of_its_mode():
    def ptx(width):
        vector = cute.runtime.make_fake_compact_tensor(Float32, (cute.sym_int(width),))
        return cute.compile(copy_all, vector, vector).ptx

    assert "setp.lt.s32" in ptx(32) and "s64" not in ptx(32)
    assert "setp.lt.s64" in ptx(64) and "add.s32" not in ptx(64)
    with fc.simulate(), pytest.raises(ValueError, match=f"an index reaches .* {WRAPPED}"):
        copy_all(square(SIDE), np.zeros(1, np.float16))
