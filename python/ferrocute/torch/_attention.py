"""`ferrocute.ops.attention` as the operator `ferrocute::attention`."""

from __future__ import annotations

from typing import Any

import torch

from ferrocute import _attention
from ferrocute.torch import _functions, _library


def call(
    query: Any, key: Any, value: Any, mask: Any, is_causal: bool, scale: float, score_mod: Any
) -> Any:
    """Attention on operands of four modes."""
    tensors = [query, key, value, mask]
    if _library.is_plain(tensors):
        return _compute(query, key, value, mask, is_causal, scale, score_mod)
    _library.refuse_tangents("attention", tensors)
    modifier = None if score_mod is None else _functions.number_of(score_mod)
    if score_mod is not None and modifier is None:
        return _call_outside_graph(query, key, value, mask, is_causal, scale, score_mod)
    return _ATTENTION(query, key, value, mask, is_causal, scale, modifier)


_call_outside_graph = torch.compiler.disable(
    call, reason="`score_mod` reads an object that the compiled code makes or changes"
)


def _aligned(tensor: Any) -> Any:
    if _attention.is_aligned(tensor.data_ptr(), tensor.shape, tensor.stride()):
        return tensor
    return tensor.new_empty(tensor.shape).copy_(tensor)


def _allocate(query: Any, *_: Any) -> Any:
    """Where the heads of a query lie side by side, so do the result's, as in PyTorch."""
    batches, heads, length, size = query.shape
    if query.stride(1) < query.stride(2):
        return query.new_empty((batches, length, heads, size)).transpose(1, 2)
    return query.new_empty(query.shape)


def _compute(query: Any, key: Any, value: Any, *options: Any) -> Any:
    out = _allocate(query)
    _attention.run((_aligned(query), _aligned(key), _aligned(value), out), *options)
    return out


def _run(*arguments: Any) -> Any:
    *others, modifier = arguments
    score_mod = None if modifier is None else _functions.lookup(modifier)
    if modifier is not None and score_mod is None:
        raise RuntimeError("attention: this graph's `score_mod` belongs to another process")
    return _compute(*others, score_mod)


_ATTENTION = _library.define(
    "attention",
    "(Tensor query, Tensor key, Tensor value, Tensor? mask, bool is_causal, float scale, "
    "int? score_mod) -> Tensor",
    _run,
    _allocate,
)
