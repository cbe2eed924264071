"""A cooperative launch: one kernel sums a vector, waits for the whole grid, and divides."""

import torch
from harness import run

import ferrocute as cutlass
import ferrocute.cute as cute
from ferrocute.cuda import DSLCudaRuntimeError

THREADS = 256


@cute.kernel
def normalize_kernel(x: cute.Tensor, total: cute.Tensor):
    first = cute.arch.block_idx()[0] * THREADS + cute.arch.thread_idx()[0]
    step = cute.arch.grid_dim()[0] * THREADS
    mine = cutlass.Float32(0)
    for index in range(first, x.shape[0], step):
        mine += x[index]
    mine = cute.arch.warp_reduction_sum(mine)
    if cute.arch.lane_idx() == 0:
        cute.arch.atomic_add(total.iterator, mine)
    cute.arch.sync_grid()
    for index in range(first, x.shape[0], step):
        x[index] /= total[0]


@cute.jit
def normalize(x: cute.Tensor, total: cute.Tensor, blocks: cutlass.Int32):
    normalize_kernel(x, total).launch(grid=blocks, block=THREADS, cooperative=True)


def main(device: str) -> None:
    x, total = torch.rand(10_000, device=device), torch.zeros(1, device=device)
    expected = x / x.sum()
    normalize(x, total, 8)
    torch.testing.assert_close(x, expected, rtol=1e-5, atol=0)
    try:
        normalize(x, total, 100_000)
    except DSLCudaRuntimeError as error:
        print(error)  # It says how many blocks the device holds.
    else:
        raise AssertionError("no device holds 100,000 blocks")


if __name__ == "__main__":
    run(main)
