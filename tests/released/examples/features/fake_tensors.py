"""Compiling with no data: from PyTorch's fake tensors, and for a scalar tied to an extent."""

import torch
from harness import run

import ferrocute as cutlass
import ferrocute.cute as cute
from ferrocute.cute.runtime import from_dlpack, make_fake_compact_tensor


@cute.kernel
def ramp_kernel(out: cute.Tensor, count: cutlass.Int32):
    index = cute.arch.block_idx()[0] * 16 + cute.arch.thread_idx()[0]
    out[index] = cutlass.Float32(index) / count


@cute.jit
def ramp(out: cute.Tensor, count: cutlass.Int32):
    ramp_kernel(out, count).launch(grid=count // 16, block=16)


def main(device: str) -> None:
    out, expected = torch.zeros(64, device=device), torch.arange(64, device=device) / 64

    with torch._subclasses.FakeTensorMode():
        for_one_shape = cute.compile(ramp, from_dlpack(torch.empty(64, device=device)), 64)
    for_one_shape(out, 64)
    assert torch.equal(out, expected)

    count = cute.sym_int(divisibility=16, symbol="count")
    for_any_shape = cute.compile(ramp, make_fake_compact_tensor(cutlass.Float32, (count,)), count)
    for_any_shape(out.zero_(), 64)
    assert torch.equal(out, expected)
    try:
        for_any_shape(out, 128)
    except ValueError as error:
        print(error)  # It names both arguments.
    else:
        raise AssertionError("the count is not the tensor's extent")


if __name__ == "__main__":
    run(main)
