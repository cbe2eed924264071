"""Numeric types that a program derives: fixed-point numbers here, against Python's floats."""

import numpy as np
import pytest
from values import in_kernel

import ferrocute
import ferrocute.cute as cute
from ferrocute import Float32, Int64, Numeric
from ferrocute._mlir import ir
from ferrocute.cutlass_dsl import T

SCALE = 2**16


class Fixed(Float32, width=64, mlir_type=T.i64):
    """A number in units of 1 / SCALE."""

    def __init__(self, x):
        if isinstance(x, ir.Value):
            Numeric.__init__(self, x)
        else:
            super().__init__(Int64(Float32(x) * SCALE))

    def __mul__(self, other):
        other = other.to(Fixed) if isinstance(other, Numeric) else Fixed(other)
        return Fixed(self.ir_value() * other.ir_value() >> 16)

    __rmul__ = __mul__

    def as_float(self):
        return Float32(self.ir_value()) / SCALE


def test_the_class_and_its_constants():
    assert (Fixed.width, Fixed.mlir_type, Fixed.is_float) == (64, Int64, True)
    product = Float32(1.5) * Fixed(2.5)
    assert type(product) is product.dtype is Fixed and product.value == 3.75 * SCALE


def test_tensors_and_scalars_as_arguments_and_in_control_flow():
    @cute.kernel
    def kernel(x, factor: Fixed, count):
        lane = cute.arch.lane_idx()
        shared = ferrocute.utils.SmemAllocator().allocate_tensor(Fixed, cute.make_layout(4))
        registers = cute.make_rmem_tensor_like(tile := cute.local_tile(x, (2,), (lane,)))
        cute.autovec_copy(tile, registers)
        value = registers[0]
        for _ in range(count):
            value = value * factor
        if lane == 1:
            value = registers[1]
        shared[lane] = value
        cute.arch.sync_threads()
        tile[0], tile[1] = shared.iterator[3 - lane] * 2, Float32(lane)

    @cute.jit
    def host(x, factor: Fixed, count):
        assert x.element_type is x.iterator.dtype is Fixed
        kernel(x, factor, count).launch(grid=(1, 1, 1), block=(4, 1, 1))

    x = np.arange(8, dtype=np.int64) * SCALE
    with ferrocute.simulate():
        fake = cute.runtime.make_fake_compact_tensor(Fixed, (8,))
        cute.compile(host, fake, Fixed(0), 1)(x, Fixed(1.5), 2)
    assert (x / SCALE).tolist() == [27, 0, 18, 1, 6, 2, 0, 3]


def test_a_call_is_specialised_on_the_class():
    @cute.jit
    def square(x):
        return Float32((x * x).ir_value())

    assert (square(Fixed(2)), square(Int64(2 * SCALE))) == (4 * SCALE, 4 * SCALE**2)


def test_recasting_changes_the_class():
    def body(x, out):
        fixed = cute.recast_tensor(x, Fixed)
        out[0], out[1] = fixed[1].as_float(), Float32(cute.recast_tensor(fixed, Int64)[1] * 1)

    in_kernel(body, np.int64([0, 3 * SCALE]), out := np.zeros(2, np.float32))
    assert out.tolist() == [3, 3 * SCALE]


@cute.jit
def either(x):
    value = x[0]
    if x[1] > 0:
        value = Fixed(1)
    x[0] = value


@pytest.mark.parametrize(
    ("mistake", "message"),
    [
        (lambda x: cute.recast_tensor(x, Fixed).load(), "a TensorSSA of Fixed"),
        (lambda x: cute.full(2, 1.0, Fixed), "the derived type Fixed is not supported here"),
        (lambda x: setattr(x, "_dtype", Fixed), "cannot be changed to Fixed"),
    ],
)
def test_what_would_lose_the_class_is_refused(mistake, message):
    with pytest.raises(ferrocute.CompileError, match=message):
        in_kernel(mistake, np.zeros(2, np.int64))


def test_it_meets_no_other_type():
    with pytest.raises(UnboundLocalError, match="is a Fixed on one path"):
        in_kernel(either, np.zeros(2, np.int64))


def test_control_flow_keeps_a_value_apart_from_a_number():
    @cute.jit
    def both(count):
        stored, number = Fixed(1).ir_value(), Int64(1)
        for _ in range(count):
            stored, number = stored * 2, number * 2
        return (Fixed(stored) * Fixed(number)).as_float()

    assert both(3) == 64
