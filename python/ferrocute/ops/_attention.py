"""Attention with PyTorch's arguments, which are broadcast to the kernel's four modes here."""

from __future__ import annotations

import math
import sys
from collections.abc import Callable
from typing import Any

from ferrocute.ops._dispatch import call


def attention(
    query: Any,
    key: Any,
    value: Any,
    attn_mask: Any = None,
    dropout_p: float = 0.0,
    is_causal: bool = False,
    *,
    scale: float | None = None,
    enable_gqa: bool = False,
    score_mod: Callable[[Any, Any, Any, Any, Any], Any] | None = None,
) -> Any:
    """Computes `scaled_dot_product_attention` on PyTorch, JAX or NumPy arrays, forward only.

    The arrays are (..., heads, length, head size) in float16 or bfloat16, and the head size is 64
    or 128. `score_mod(score, batch, head, query, key)` changes each scaled score before the mask;
    it is traced as a part of the kernel. Dropout is refused.
    """
    if dropout_p:
        raise NotImplementedError(f"attention: `dropout_p` must be 0, not {dropout_p}")
    operands = {"query": query, "key": key, "value": value}
    arrays = _library_of(operands if attn_mask is None else operands | {"attn_mask": attn_mask})
    for name, operand in operands.items():
        if operand.ndim < 2:
            raise ValueError(f"attention: `{name}` needs 2 or more dimensions, not {operand.ndim}")
    shapes = [(1, *it.shape) if it.ndim == 2 else tuple(it.shape) for it in operands.values()]
    heads = [shape[-3] for shape in shapes]
    if not enable_gqa:
        heads[0] = _broadcast(arrays, [(it,) for it in heads], "heads without `enable_gqa`")[0]
    heads[1] = heads[2] = _broadcast(arrays, [(it,) for it in heads[1:]], "key and value heads")[0]
    batch = _broadcast(arrays, [shape[:-3] for shape in shapes], "batch dimensions")

    def fold(array: Any, *rest: Any) -> Any:
        whole = (
            array if array.shape == (*batch, *rest) else arrays.broadcast_to(array, batch + rest)
        )
        return whole if len(batch) == 1 else whole.reshape(math.prod(batch), *rest)

    rank = max(it.ndim for it in operands.values())
    shape = (*batch, heads[0], *query.shape[-2:])[-rank:]
    if attn_mask is not None:
        scores = (heads[0], query.shape[-2], key.shape[-2])
        if _broadcast(arrays, [batch + scores, attn_mask.shape], "mask") != batch + scores:
            raise ValueError(f"attention: `attn_mask` is larger than the scores, {batch + scores}")
        attn_mask = fold(attn_mask, *scores)
    folded = [fold(it, n, *it.shape[-2:]) for it, n in zip(operands.values(), heads, strict=True)]
    scale = None if scale is None else float(scale)
    out = call("attention", (*folded, attn_mask, bool(is_causal), scale, score_mod))
    return out if rank == 4 else out.reshape(shape)


def _library_of(operands: dict[str, Any]) -> Any:
    for library, kind, functions in [
        ("torch", "Tensor", "torch"),
        ("jax", "Array", "jax.numpy"),
        ("numpy", "ndarray", "numpy"),
    ]:
        module = sys.modules.get(library)
        if module and all(isinstance(it, getattr(module, kind)) for it in operands.values()):
            return sys.modules[functions]
    kinds = ", ".join(f"`{name}` is a {type(it).__name__}" for name, it in operands.items())
    raise TypeError(f"attention: all arrays must be PyTorch's, JAX's or NumPy's, but {kinds}")


def _broadcast(arrays: Any, shapes: list[Any], what: str) -> tuple[Any, ...]:
    if all(shape == shapes[0] for shape in shapes):
        return tuple(shapes[0])
    try:
        return tuple(arrays.broadcast_shapes(*shapes))
    except (RuntimeError, ValueError):
        shapes = [tuple(shape) for shape in shapes]
        raise ValueError(f"attention: cannot broadcast the {what}: {shapes}") from None
