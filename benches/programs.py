"""The programs of the part `same_source`, under whichever compiler answers to `cutlass`.

Each line of standard input is a request in JSON, and gets one line in reply: `["names"]`,
`["prepare", NAME]`, which compiles and checks a program, and `["time"]`, which times that program.
"""

import json
import os
import sys
import warnings
from collections.abc import Callable
from dataclasses import dataclass
from functools import partial

import torch
import torch.nn.functional as F
from harness import gpu_seconds

ROW_ELEMENTS = 1 << 27


@dataclass
class Program:
    """A function of tensors, and what PyTorch computes in its place."""

    function: Callable[..., torch.Tensor]
    reference: Callable[..., torch.Tensor]
    operands: list[torch.Tensor]


def random(*shape: int, dtype: torch.dtype = torch.bfloat16) -> torch.Tensor:
    return torch.randn(shape, dtype=dtype, device="cuda")


def own(name: str, reference: Callable, dtype: torch.dtype, *shape: int) -> Program:
    """A function of kernels.py, whose operands and output all have this shape."""
    import cutlass.cute as cute
    import kernels

    arguments = kernels.fake_arguments(name)
    compiled = cute.compile(getattr(kernels, name), *arguments, options="--enable-tvm-ffi")
    *operands, out = (random(*shape, dtype=dtype) for _ in arguments)

    def function(*operands: torch.Tensor) -> torch.Tensor:
        compiled(*operands, out)
        return out

    return Program(function, reference, operands)


def rms_norm(columns: int) -> Program:
    from quack import rmsnorm

    operands = [random(ROW_ELEMENTS // columns, columns), random(columns, dtype=torch.float32)]
    return Program(rmsnorm, lambda x, weight: F.rms_norm(x, weight.shape, weight, 1e-6), operands)


def softmax(columns: int) -> Program:
    from quack import softmax

    return Program(softmax, partial(F.softmax, dim=1), [random(ROW_ELEMENTS // columns, columns)])


def cross_entropy(columns: int) -> Program:
    from quack import cross_entropy

    logits = random(ROW_ELEMENTS // columns, columns)
    named = {"target": torch.randint(columns, logits.shape[:1], device="cuda"), "reduction": "none"}
    return Program(partial(cross_entropy, **named), partial(F.cross_entropy, **named), [logits])


def top_k(rows: int, columns: int, k: int) -> Program:
    from quack.topk import topk

    return Program(lambda x: topk(x, k)[0], lambda x: x.topk(k).values, [random(rows, columns)])


def gemm(size: int) -> Program:
    from quack.gemm_interface import gemm

    operands = [random(size, size), random(size, size).T]
    return Program(partial(gemm, tuned=False), torch.matmul, operands)


def flash_attention(head: int, is_causal: bool) -> Program:
    from flash_attn.cute import flash_attn_func

    def reference(*operands: torch.Tensor) -> torch.Tensor:
        by_head = (it.transpose(1, 2) for it in operands)
        return F.scaled_dot_product_attention(*by_head, is_causal=is_causal).transpose(1, 2)

    operands = [random(2, 4096, 16, head) for _ in range(3)]
    return Program(lambda *it: flash_attn_func(*it, causal=is_causal)[0], reference, operands)


FORWARD_ONLY = {
    "our add 2^26": partial(own, "add", torch.add, torch.float32, 1 << 26),
    "our GEMM 4096x4096x4096": partial(own, "gemm", F.linear, torch.float16, 4096, 4096),
    "our attention 32x4096x64": partial(
        own, "attention", F.scaled_dot_product_attention, torch.float16, 32, 4096, 64
    ),
    "QuACK GEMM 4096x4096x4096": partial(gemm, 4096),
    "QuACK top-8 65536x256": partial(top_k, 65536, 256, 8),
}
DIFFERENTIABLE = {
    f"QuACK {make.__name__} {ROW_ELEMENTS // columns}x{columns}": partial(make, columns)
    for make in [rms_norm, softmax, cross_entropy]
    for columns in [4096, 65536]
} | {
    f"FlashAttention-4 head {head}{' causal' * is_causal}": partial(
        flash_attention, head, is_causal
    )
    for head, is_causal in [(64, True), (96, False), (128, False), (128, True), (256, True)]
}
PROGRAMS = FORWARD_ONLY | DIFFERENTIABLE
BACKWARD = ", backward"


def prepare(name: str) -> Callable[[], object]:
    """Returns the call to time, after checking what it gives against PyTorch in f32."""
    torch.manual_seed(0)
    program, is_backward = PROGRAMS[name.removesuffix(BACKWARD)](), name.endswith(BACKWARD)
    operands = [it.requires_grad_(is_backward) for it in program.operands]
    wide = [it.detach().float().requires_grad_(is_backward) for it in operands]
    call = partial(program.function, *operands)
    result, expected = call(), program.reference(*wide)
    pairs = [(result, expected)]
    if is_backward:
        pull = torch.randn_like(result)
        call = partial(torch.autograd.grad, result, operands, pull, retain_graph=True)
        pairs += zip(call(), torch.autograd.grad(expected, wide, pull.float()), strict=True)
    for got, wanted in pairs:
        # A row whose terms cancel is measured against a typical row.
        norms = wanted.norm(dim=-1)
        error = ((got - wanted).norm(dim=-1) / (norms + norms.mean())).max().item()
        # A gradient is made of values that the forward pass has rounded already.
        if not error < (2 if got is result else 6) * torch.finfo(operands[0].dtype).eps:
            raise AssertionError(f"{name}: a row of {tuple(got.shape)} is off by {error:.2g}")
    return call


def main() -> None:
    # Whatever a compiler or a library prints must not pass for a reply.
    replies = os.fdopen(os.dup(1), "w")
    os.dup2(2, 1)
    warnings.simplefilter("ignore", DeprecationWarning)
    for line in sys.stdin:
        match json.loads(line):
            case ["names"]:
                reply: object = [*PROGRAMS, *(name + BACKWARD for name in DIFFERENTIABLE)]
            case ["prepare", name]:
                call, reply = prepare(name), None
            case ["time"]:
                reply = gpu_seconds([call])
            case request:
                raise ValueError(f"no such request: {request}")
        print(json.dumps(reply), file=replies, flush=True)


if __name__ == "__main__":
    main()
