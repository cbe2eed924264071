"""Runs kernels of QuACK or FlashAttention-4, with gradients, against PyTorch in f64.

Start it with `ferrocute run libraries.py DEVICE CASE`. It prints how many functions it compiled.
"""

import sys
import warnings
from types import SimpleNamespace

import torch
import torch.nn.functional as F

DEVICE, CASE = sys.argv[1:]


def present_the_cpu_as_a_gpu():
    """The libraries ask PyTorch about the device, and register their operators for CUDA alone."""
    card = SimpleNamespace(major=9, minor=0, multi_processor_count=2, L2_cache_size=1 << 20)
    torch.Tensor.is_cuda = property(lambda _: True)
    torch.cuda.get_device_capability = lambda *_: (9, 0)
    torch.cuda.get_device_properties = lambda *_: card
    torch.cuda.current_device = lambda: 0
    custom_op, anywhere = torch.library.custom_op, {"device_types": None}
    torch.library.custom_op = lambda *args, **named: custom_op(*args, **named | anywhere)


def check(function, reference, *shapes, dtype=torch.float32, tolerance=1e-5):
    inputs = [torch.randn(it, dtype=dtype, device=DEVICE, requires_grad=True) for it in shapes]
    exact = [it.detach().double().requires_grad_() for it in inputs]
    result, expected = function(*inputs), reference(*exact)
    gradient = torch.randn_like(result)
    ours = [result, *torch.autograd.grad(result, inputs, gradient)]
    theirs = [expected, *torch.autograd.grad(expected, exact, gradient.double())]
    for got, want in zip(ours, theirs, strict=True):
        limit = tolerance * want.abs().max().item()
        torch.testing.assert_close(got.double(), want, atol=limit, rtol=0)


def rows():
    import quack

    check(quack.softmax, lambda x: x.softmax(-1), (5, 384))
    check(quack.rmsnorm, lambda x, w: F.rms_norm(x, w.shape, w, 1e-6), (7, 512), (512,))
    labels = torch.tensor([3, 0, 255], device=DEVICE)
    check(lambda x: quack.cross_entropy(x, labels), lambda x: F.cross_entropy(x, labels), (3, 256))


def linear():
    from quack.linear import linear_func

    def untuned(x, weight):
        return linear_func(x, weight, tuned=False)

    check(untuned, F.linear, (136, 72), (200, 72), dtype=torch.bfloat16, tolerance=1e-2)


def attention(size=64):
    from flash_attn.cute import flash_attn_func

    def reference(*tensors):
        q, k, v = (it.transpose(1, 2) for it in tensors)
        result = F.scaled_dot_product_attention(q, k, v, is_causal=True, enable_gqa=True)
        return result.transpose(1, 2)

    def causal(q, k, v):
        return flash_attn_func(q, k, v, causal=True)[0]

    shapes = [(1, 150, heads, size) for heads in (2, 1, 1)]
    check(causal, reference, *shapes, dtype=torch.bfloat16, tolerance=2e-2)


def registers():
    """These head sizes leave few registers free. A spill or a serialized `wgmma` is a warning."""
    warnings.filterwarnings("error", "kernel .* spills|.*serialized", RuntimeWarning)
    for size in (96, 128, 256):
        attention(size)


def main():
    import cutlass.cute as cute

    compiled, compile = [], cute.compile
    cute.compile = lambda *args, **named: compiled.append(args) or compile(*args, **named)
    if DEVICE == "cpu":
        present_the_cpu_as_a_gpu()
    torch.manual_seed(0)
    globals()[CASE]()
    print(len(compiled))


main()
