"""The matrix product."""

from typing import Any

from ferrocute.ops._dispatch import call


def gemm(a: Any, b: Any, out: Any = None) -> Any:
    """Computes `a @ b` on tensor cores, accumulating in float32.

    `a` is (M, K) or (L, M, K), and `b` is (K, N) or (L, K, N); a missing batch dimension, or one of
    size 1, is broadcast. Both are float16 or both bfloat16, with any strides. It is fastest where
    rows or columns are contiguous, aligned to 16 bytes and a multiple of 8 elements long.

    The kernel runs on PyTorch's current stream. CPU tensors need `ferrocute.simulate()`. Returns
    `out`, which only PyTorch, JAX and NumPy callers can leave out. PyTorch can compile it, and
    differentiate it without `out`.
    """
    return call("gemm", (a, b), out)
