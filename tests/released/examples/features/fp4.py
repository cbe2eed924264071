"""A kernel on PyTorch's packed fp4 tensors, whose elements it counts one by one."""

import torch
from harness import run

import ferrocute as cutlass
import ferrocute.cute as cute


@cute.kernel
def widen_kernel(packed: cute.Tensor, scales: cute.Tensor, out: cute.Tensor):
    row, group = cute.arch.block_idx()[0], cute.arch.thread_idx()[0]
    source, target = (cute.local_tile(it[row, None], (16,), (group,)) for it in (packed, out))
    target.store(source.load().to(cutlass.Float32) * scales[row, group])


@cute.jit
def widen(packed: cute.Tensor, scales: cute.Tensor, out: cute.Tensor):
    widen_kernel(packed, scales, out).launch(grid=scales.shape[0], block=scales.shape[1])


def main(device: str) -> None:
    pairs = torch.randint(256, (8, 32), dtype=torch.uint8, device=device)
    scales, out = torch.rand(8, 4, device=device), torch.empty(8, 64, device=device)
    widen(pairs.view(torch.float4_e2m1fn_x2), scales, out)

    magnitudes = torch.tensor([0, 0.5, 1, 1.5, 2, 3, 4, 6], device=device)
    codes = torch.stack([pairs & 15, pairs >> 4], -1).flatten(1).long()
    expected = torch.cat([magnitudes, -magnitudes])[codes] * scales.repeat_interleave(16, 1)
    assert torch.equal(out, expected)


if __name__ == "__main__":
    run(main)
