"""The library's kernels, for use inside a function marked `@cute.jit`."""

from collections.abc import Callable
from types import FunctionType
from typing import Any

from ferrocute._compat.names import refuse_others
from ferrocute._core import _cute
from ferrocute._jit.jit import jit
from ferrocute._row_kernels import *  # noqa: F403


class TensorOpGemm:
    """`c = a @ b.T` for each batch, on tensor cores, with `Float16` or `BFloat16` factors.

    `atom_layout_mnk` says how many warps share a tile along M, N and K.
    """

    def __init__(
        self, ab_dtype: Any, c_dtype: Any, acc_dtype: Any, atom_layout_mnk: tuple[int, int, int]
    ) -> None:
        self.ab_dtype, self.c_dtype, self.acc_dtype = ab_dtype, c_dtype, acc_dtype
        self.atom_layout_mnk = atom_layout_mnk

    def __call__(
        self,
        mA: _cute.Tensor,
        mB: _cute.Tensor,
        mC: _cute.Tensor,
        stream: Any = None,
        epilogue_op: Callable[[Any], Any] | None = None,
    ) -> None:
        """Launches it on tensors of (M,K,L), (N,K,L) and (M,N,L), with any strides.

        `epilogue_op` changes a thread's sums, a `TensorSSA`, before they are converted and stored.
        """
        types = (self.ab_dtype, self.c_dtype, self.acc_dtype)
        _cute._launch_tensor_op_gemm(types, self.atom_layout_mnk, mA, mB, mC, stream, epilogue_op)


def matmul(
    a: _cute.Tensor,
    b: _cute.Tensor,
    out: _cute.Tensor,
    stream: Any = None,
    *,
    bias: _cute.Tensor | None = None,
    epilogue_op: Callable[[Any], Any] | None = None,
) -> None:
    """Launches `out = epilogue_op(a @ b + bias)` on (M,K) and (K,N), or on batches of them.

    It takes the Hopper GEMM where the target and the tensors' promises allow, and then the factors
    may be 8-bit floats. `bias` has one element for each column. `epilogue_op` gets some of a
    thread's `Float32` sums as a `TensorSSA`, and is traced several times.
    """
    _cute._launch_matmul(a, b, out, stream, bias, epilogue_op)


def attention(
    query: _cute.Tensor,
    key: _cute.Tensor,
    value: _cute.Tensor,
    out: _cute.Tensor,
    stream: Any = None,
    *,
    attn_mask: _cute.Tensor | None = None,
    is_causal: bool = False,
    scale: Any = None,
    score_mod: Callable[[Any, Any, Any, Any, Any], Any] | None = None,
) -> None:
    """Launches attention on tensors of (batches, heads, length, head size), with any strides.

    The head size is a static 64 or 128. `key` and `value` may have fewer heads, and `attn_mask` is
    (batches, heads, queries, keys). `score_mod(score, batch, head, query, key)` changes one scaled
    `Float32` score. It is traced many times, as if it were marked `@cute.jit`.
    """
    if isinstance(score_mod, FunctionType):
        score_mod = jit(score_mod)
    _cute._launch_attention(query, key, value, out, stream, attn_mask, is_causal, scale, score_mod)


__getattr__ = refuse_others(__name__)
