"""Both meanings of `//` and `%`, against Python's and C's."""

import numpy as np
import pytest

import ferrocute
import ferrocute.cute as cute
from ferrocute.cute.runtime import from_dlpack


def divide(x, y, out):
    for index in range(cute.size(x)):
        out[0, index], out[1, index] = divmod(x[index], y[index])
    out[2, None].store(x.load() % y.load())
    out[3, None].store(cute.math.mod(x.load(), y.load()))


@cute.kernel
def kernel(x, y, out):
    divide(x, y, out)


@cute.jit
def on_device(x, y, out):
    kernel(x, y, out).launch(grid=(1, 1, 1), block=(1, 1, 1))


@cute.jit
def on_host(x, y, out):
    divide(x, y, out)


@pytest.mark.parametrize("function", [on_host, on_device])
@pytest.mark.parametrize("dtype", [np.int32, np.int64, np.float32])
def test_each_meaning(function, dtype):
    x, y = np.array([[-7, 7, -7, 7, -6, 1], [2, -2, -2, 2, 3, 0.1]], dtype)
    y[y == 0] = 5
    python = [x // y, x % y, x % y, x % y]
    legacy = [np.floor(x / y), np.fmod(x, y), np.fmod(x, y), x % y]
    # In turn, so that a cache that ignored the option would show.
    for options, expected in [
        (None, python),
        ("--divmod-semantics legacy", legacy),
        ("--divmod-semantics=python", python),
        (cute.DivmodSemantics("legacy"), legacy),
    ]:
        out = np.zeros((4, 6), dtype)
        tensors = [*map(from_dlpack, (x, y, out))]
        with ferrocute.simulate():
            cute.compile(function, *tensors, options=options)(*tensors)
        np.testing.assert_array_equal(out, expected)


def test_constants_follow_python():
    @cute.jit
    def remainder():
        return ferrocute.Int32(-7) % 2

    assert cute.compile(remainder, options="--divmod-semantics legacy")() == 1


def test_another_meaning_is_refused():
    with pytest.raises(ValueError, match="is python or legacy, not c"):
        cute.compile(on_host, None, None, None, options="--divmod-semantics c")
