"""Runs one function as plain Python, as host code and as a kernel."""

import numpy as np

import ferrocute
import ferrocute.cute as cute
from ferrocute import Int32


def on_host(function, cases):
    """The results of `function` on each tuple of integers, as run-time values of host code."""
    body, count = cute.jit(function), len(cases[0])

    @cute.jit
    def host(inputs, outputs):
        for row in range(inputs.shape[0]):
            outputs[row] = ferrocute.Float64(body(*[inputs[row, k] for k in range(count)]))

    return run(host, cases)


def on_device(function, cases):
    """The results of `function` on each tuple of integers, in one simulated thread each."""
    body, count = cute.jit(function), len(cases[0])

    @cute.kernel
    def kernel(inputs, outputs):
        row, _, _ = cute.arch.thread_idx()
        outputs[row] = ferrocute.Float64(body(*[inputs[row, k] for k in range(count)]))

    @cute.jit
    def host(inputs, outputs):
        kernel(inputs, outputs).launch(grid=(1, 1, 1), block=(inputs.shape[0], 1, 1))

    with ferrocute.simulate():
        return run(host, cases)


def run(host, cases):
    inputs, outputs = np.array(cases, np.int32), np.full(len(cases), np.nan)
    host(cute.runtime.from_dlpack(inputs), cute.runtime.from_dlpack(outputs))
    return outputs.tolist()


def check(function, cases=None):
    """Asserts that the three agree, by default on a grid of small arguments."""
    if cases is None:
        grids = np.meshgrid(*[[-3, 0, 1, 2, 5, 8]] * function.__code__.co_argcount)
        cases = np.stack(grids, -1).reshape(-1, len(grids)).tolist()
    expected = [float(function(*case)) for case in cases]
    assert on_host(function, cases) == expected
    assert on_device(function, cases) == expected


def trace(function):
    """Compiles a function of run-time integers."""
    return cute.compile(cute.jit(function), *[Int32(1)] * function.__code__.co_argcount)
