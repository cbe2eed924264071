"""Programmatic dependent launch: two kernels in one function, of which the second starts early."""

import torch
from harness import run

import ferrocute.cute as cute


@cute.kernel
def square(x: cute.Tensor, middle: cute.Tensor):
    index = cute.arch.block_idx()[0] * 128 + cute.arch.thread_idx()[0]
    cute.arch.griddepcontrol_launch_dependents()
    middle[index] = x[index] * x[index]


@cute.kernel
def reverse_and_weigh(middle: cute.Tensor, weights: cute.Tensor, out: cute.Tensor):
    index = cute.arch.block_idx()[0] * 128 + cute.arch.thread_idx()[0]
    weight = weights[index]  # `square` does not write this, so it is read meanwhile.
    cute.arch.griddepcontrol_wait()
    out[index] = weight * middle[middle.shape[0] - 1 - index]


@cute.jit
def both(x: cute.Tensor, weights: cute.Tensor, middle: cute.Tensor, out: cute.Tensor):
    blocks = x.shape[0] // 128
    square(x, middle).launch(grid=blocks, block=128)
    reverse_and_weigh(middle, weights, out).launch(grid=blocks, block=128, use_pdl=True)


def main(device: str) -> None:
    if device == "cuda" and torch.cuda.get_device_capability() < (9, 0):
        raise SystemExit("a dependent launch needs sm_90")
    x, weights, middle, out = torch.randn(4, 4096, device=device)
    both(x, weights, middle, out)
    torch.testing.assert_close(out, weights * x.square().flip(0))


if __name__ == "__main__":
    run(main)
