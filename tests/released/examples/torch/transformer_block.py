"""Swaps Ferrocute's kernels into a transformer block, checks it against PyTorch, and times both.

Without a GPU, a small block runs on the simulator and is only checked.
"""

import contextlib
import statistics
from collections.abc import Callable
from typing import NamedTuple

import torch
import torch.nn.functional as F

import ferrocute
from ferrocute import ops

HEAD_SIZE = 128
Function = Callable[..., torch.Tensor]


class Kernels(NamedTuple):
    matmul: Function
    rms_norm: Function
    attention: Function


PYTORCH = Kernels(torch.matmul, F.rms_norm, F.scaled_dot_product_attention)
FERROCUTE = Kernels(ops.gemm, ops.rms_norm, ops.attention)


class Block(torch.nn.Module):
    """Causal attention with grouped queries and then a gated MLP, each after an RMS norm."""

    def __init__(self, heads: int, key_heads: int) -> None:
        super().__init__()
        self.heads, self.width = [heads, key_heads, key_heads], heads * HEAD_SIZE
        self.norms = torch.nn.Parameter(1 + torch.randn(2, self.width) / 8)
        self.project = torch.nn.Linear(self.width, sum(self.heads) * HEAD_SIZE, bias=False)
        self.merge = torch.nn.Linear(self.width, self.width, bias=False)
        self.up = torch.nn.Linear(self.width, 6 * self.width, bias=False)
        self.down = torch.nn.Linear(3 * self.width, self.width, bias=False)

    def forward(self, x: torch.Tensor, kernels: Kernels) -> torch.Tensor:
        def linear(x: torch.Tensor, layer: torch.nn.Linear) -> torch.Tensor:
            return kernels.matmul(x.flatten(0, 1), layer.weight.T).unflatten(0, x.shape[:2])

        def norm(x: torch.Tensor, weight: torch.Tensor) -> torch.Tensor:
            return kernels.rms_norm(x, (self.width,), weight, 1e-6)

        heads = linear(norm(x, self.norms[0]), self.project).unflatten(2, (-1, HEAD_SIZE))
        query, key, value = heads.transpose(1, 2).split(self.heads, 1)
        mixed = kernels.attention(query, key, value, is_causal=True, enable_gqa=True)
        x = x + linear(mixed.transpose(1, 2).flatten(2), self.merge)
        gate, up = linear(norm(x, self.norms[1]), self.up).chunk(2, -1)
        return x + linear(F.silu(gate) * up, self.down)


def milliseconds(block: Block, x: torch.Tensor, kernels: Kernels) -> float:
    start, end = (torch.cuda.Event(enable_timing=True) for _ in range(2))
    start.record()
    for _ in range(3):
        block(x, kernels)
    end.record()
    end.synchronize()
    return start.elapsed_time(end) / 3


@torch.no_grad()
def main() -> None:
    torch.manual_seed(0)
    has_gpu = torch.cuda.is_available()
    with torch.device("cuda" if has_gpu else "cpu"):
        block = (Block(32, 8) if has_gpu else Block(2, 1)).bfloat16()
        x = torch.randn(2, 8192 if has_gpu else 40, block.width).bfloat16()
    with contextlib.nullcontext() if has_gpu else ferrocute.simulate():
        results = [block(x, kernels) for kernels in (FERROCUTE, PYTORCH)]

    # The first tokens of a causal block do not depend on the others.
    expected = block.double()(x[:, :1024].double(), PYTORCH)
    ours, theirs = ((it[:, :1024] - expected).abs().max().item() for it in results)
    print(f"largest error against float64: {ours:.4f} with Ferrocute, {theirs:.4f} with PyTorch")
    assert ours <= 2 * theirs
    torch.testing.assert_close(*results, rtol=0.02, atol=4 * theirs)

    if has_gpu:
        block.bfloat16()
        turns = [[milliseconds(block, x, it) for it in (FERROCUTE, PYTORCH)] for _ in range(11)]
        ours, theirs = map(statistics.median, zip(*turns, strict=True))
        card = torch.cuda.get_device_name()
        print(f"{card}: {ours:.2f} ms with Ferrocute, {theirs:.2f} ms with PyTorch")


if __name__ == "__main__":
    main()
