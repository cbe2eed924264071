"""RMSNorm as a differentiable PyTorch op, with a kernel for each direction."""

import operator

import torch

import ferrocute as cutlass
import ferrocute.cute as cute
import ferrocute.torch
from ferrocute import Float32

EPSILON = 1e-6
WARP = 32


@cute.kernel
def forward_rows(x: cute.Tensor, weight: cute.Tensor, y: cute.Tensor, scale: cute.Tensor):
    row, lane, width = cute.arch.block_idx()[0], cute.arch.thread_idx()[0], x.shape[1]
    squares = Float32(0)
    for column in range(lane, width, WARP):
        value = Float32(x[row, column])
        squares += value * value
    factor = cute.math.rsqrt(cute.arch.warp_reduction(squares, operator.add) / width + EPSILON)
    if lane == 0:
        scale[row] = factor
    for column in range(lane, width, WARP):
        y[row, column] = (x[row, column] * factor * weight[column]).to(y.element_type)


@cute.kernel
def backward_rows(
    x: cute.Tensor, weight: cute.Tensor, scale: cute.Tensor, dy: cute.Tensor, dx: cute.Tensor
):
    row, lane, width = cute.arch.block_idx()[0], cute.arch.thread_idx()[0], x.shape[1]
    factor, products = scale[row], Float32(0)
    for column in range(lane, width, WARP):
        products += Float32(dy[row, column]) * weight[column] * x[row, column]
    slope = cute.arch.warp_reduction(products, operator.add) * factor * factor / width
    for column in range(lane, width, WARP):
        direct = Float32(dy[row, column]) * weight[column]
        dx[row, column] = ((direct - x[row, column] * slope) * factor).to(dx.element_type)


@cute.jit
def forward(x: cute.Tensor, weight: cute.Tensor, y: cute.Tensor, scale: cute.Tensor):
    forward_rows(x, weight, y, scale).launch(grid=(x.shape[0], 1, 1), block=(WARP, 1, 1))


@cute.jit
def backward(
    x: cute.Tensor, weight: cute.Tensor, scale: cute.Tensor, dy: cute.Tensor, dx: cute.Tensor
):
    backward_rows(x, weight, scale, dy, dx).launch(grid=(x.shape[0], 1, 1), block=(WARP, 1, 1))


def make_rms_norm(dtype=Float32):
    """Gives `op(x, weight) -> (y, scale)` for row-major matrices of any shape."""
    rows, width = cute.sym_int(), cute.sym_int()
    fake = cute.runtime.make_fake_compact_tensor
    matrix = fake(dtype, (rows, width), stride_order=(1, 0))
    weight, scale = fake(dtype, (width,)), fake(Float32, (rows,))
    compiled = cute.compile(backward, matrix, weight, scale, matrix, matrix)
    input_gradient = cutlass.torch.op(compiled, outputs="dx")

    def save(ctx, inputs, output):
        ctx.save_for_backward(*inputs, output[1])
        ctx.mark_non_differentiable(output[1])

    def gradients(ctx, dy, _):
        x, weight, scale = ctx.saved_tensors
        dx = input_gradient(x, weight, scale, dy.contiguous())
        return dx, (x * scale[:, None] * dy).sum(0).to(weight.dtype)

    compiled = cute.compile(forward, matrix, weight, matrix, scale)
    return cutlass.torch.op(
        compiled, outputs=("y", "scale"), backward=gradients, setup_context=save
    )


class RMSNorm(torch.nn.Module):
    """The same as `torch.nn.RMSNorm(width, EPSILON)`, for matrices."""

    def __init__(self, width: int):
        super().__init__()
        self.weight = torch.nn.Parameter(torch.ones(width))
        self.op = make_rms_norm()

    def forward(self, x: torch.Tensor) -> torch.Tensor:
        return self.op(x, self.weight)[0]
