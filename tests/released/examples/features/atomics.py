"""Votes, warp reductions and ordered atomics: keep the positive numbers, and find the least."""

import torch
from harness import run

import ferrocute as cutlass
import ferrocute.cute as cute
from ferrocute.cute import arch


@cute.kernel
def keep_positive_kernel(
    x: cute.Tensor, kept: cute.Tensor, counts: cute.Tensor, least: cute.Tensor
):
    value = x[arch.block_idx()[0] * 32 + arch.lane_idx()]
    votes = cutlass.Uint32(arch.vote_ballot_sync(value > 0))
    lowest = arch.warp_reduction(value, arch.fmin)
    start = cutlass.Int32(0)
    if arch.lane_idx() == 0:
        start = arch.atomic_add(counts.iterator, cutlass.Int32(arch.popc(votes)))
        arch.atomic_fmin(least.iterator, lowest)
        # The block that comes last sees what all others did before they came.
        before = arch.atomic_add(counts.iterator + 1, 1, sem="acq_rel", scope="gpu")
        if before == arch.grid_dim()[0] - 1:
            least[1] = arch.load(least.iterator, cutlass.Float32, sem="relaxed")
    start = arch.shuffle_sync(start, 0)
    if value > 0:
        kept[start + arch.popc(votes & arch.lanemask_lt())] = value


@cute.jit
def keep_positive(x: cute.Tensor, kept: cute.Tensor, counts: cute.Tensor, least: cute.Tensor):
    keep_positive_kernel(x, kept, counts, least).launch(grid=x.shape[0] // 32, block=32)


def main(device: str) -> None:
    x = torch.randn(2048, device=device)
    kept, counts = torch.zeros_like(x), torch.zeros(2, dtype=torch.int32, device=device)
    least = torch.full((2,), torch.inf, device=device)
    keep_positive(x, kept, counts, least)
    assert torch.equal(kept[: counts[0]].sort().values, x[x > 0].sort().values)
    assert least[1] == x.min()


if __name__ == "__main__":
    run(main)
