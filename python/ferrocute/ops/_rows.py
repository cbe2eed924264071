"""The norms, softmax and cross-entropy, with the arguments of `torch.nn.functional`.

Their operators reduce the last dimension, so other dimensions are moved or merged into it here.
"""

from __future__ import annotations

import math
import operator
import sys
from collections.abc import Sequence
from typing import Any

from ferrocute import _core
from ferrocute.ops._dispatch import call

# What PyTorch adds by default: the epsilon of the type that it computes in, which is float32.
_RMS_EPS = 2.0**-23


def rms_norm(
    input: Any, normalized_shape: int | Sequence[int], weight: Any = None, eps: float | None = None
) -> Any:
    """`input / sqrt(mean(input**2) + eps) * weight`, over the last dimensions."""
    eps = _RMS_EPS if eps is None else float(eps)
    return _norm("rms_norm", normalized_shape, (input, weight, eps))


def layer_norm(
    input: Any,
    normalized_shape: int | Sequence[int],
    weight: Any = None,
    bias: Any = None,
    eps: float = 1e-5,
) -> Any:
    """`(input - mean) / sqrt(variance + eps) * weight + bias`, over the last dimensions."""
    return _norm("layer_norm", normalized_shape, (input, weight, bias, float(eps)))


def softmax(input: Any, dim: int | None = None, _stacklevel: int = 3, dtype: Any = None) -> Any:
    """`exp(input) / sum(exp(input))` along `dim`, after a conversion to `dtype` if one is given.

    It is fastest along the last dimension.
    """
    if dtype is None and (rank := getattr(input, "ndim", 0)) and dim in (-1, rank - 1):
        return call("softmax", (input, None))
    rank = len(_shape("softmax", "input", input))
    if dim is None:
        raise _core.UnsupportedError("softmax: `dim=None` is not supported; name the dimension")
    if rank == 0:
        return softmax(input.reshape(1), dim, dtype=dtype).reshape(())
    if not -rank <= dim < rank:
        raise IndexError(f"softmax: `dim` must be from {-rank} to {rank - 1}, not {dim}")
    if dtype is not None and dtype != input.dtype:
        # The kernel widens by itself, which rounds nothing.
        is_widening = "float32" in str(dtype) and "float16" in str(input.dtype)
        if not is_widening:
            input = input.to(dtype) if hasattr(input, "to") else input.astype(dtype)
            dtype = None
    if dim % rank == rank - 1:
        return call("softmax", (input, dtype))
    return _dense(call("softmax", (_dense(input.swapaxes(dim, -1)), dtype)).swapaxes(dim, -1))


def cross_entropy(
    input: Any,
    target: Any,
    weight: Any = None,
    size_average: None = None,
    ignore_index: int = -100,
    reduce: None = None,
    reduction: str = "mean",
    label_smoothing: float = 0.0,
) -> Any:
    """The loss of logits of (C), (N, C) or (N, C, ...) against a class for each of their rows.

    A label that is neither a class nor `ignore_index` makes its row's loss and gradient NaN.
    """
    if size_average is not None or reduce is not None:
        name = "reduce" if size_average is None else "size_average"
        raise _core.UnsupportedError(f"cross_entropy does not support `{name}`; use `reduction`")
    if reduction not in ("none", "sum", "mean"):
        raise ValueError(f"cross_entropy: `reduction` is none, sum or mean, not {reduction!r}")
    if not 0 <= label_smoothing <= 1:
        raise ValueError(f"cross_entropy: `label_smoothing` is from 0 to 1, not {label_smoothing}")
    rank = len(_shape("cross_entropy", "input", input))
    if getattr(target, "ndim", None) == rank and "float" in str(target.dtype):
        raise _core.UnsupportedError("cross_entropy does not support probabilities as `target`")
    if rank > 2:
        order = (0, *range(2, rank), 1)
        input = _dense(
            input.permute(order) if hasattr(input, "permute") else input.transpose(order)
        )
    smoothing = float(label_smoothing) if label_smoothing != 0 else None
    values = (input, target, weight, operator.index(ignore_index), smoothing, reduction)
    loss = call("cross_entropy", values)
    return loss.reshape(()) if loss.ndim and reduction != "none" else loss


def _norm(name: str, normalized_shape: Any, values: tuple[Any, ...]) -> Any:
    """`values` are the input, the weight, perhaps the bias, and `eps`."""
    shape: Any = getattr(values[0], "shape", ())
    row = normalized_shape if isinstance(normalized_shape, (tuple, list)) else (normalized_shape,)
    if len(row) == 1 and shape and shape[-1] == row[0]:
        return call(name, values)
    if (torch := sys.modules.get("torch")) and not torch.compiler.is_dynamo_compiling():
        if row and (done := _core.attempt_operator(name, values, None, row)):
            return done[0][0]
    (input, *parameters, eps), row, shape = values, tuple(row), _shape(name, "input", values[0])
    if not row or tuple(shape[-len(row) :]) != row:
        raise ValueError(
            f"{name}: `normalized_shape` must be one or more last extents of {tuple(shape)}, "
            f"not {row}"
        )
    for key, parameter in zip(("weight", "bias"), parameters, strict=False):
        if parameter is not None and (own := tuple(_shape(name, key, parameter))) != row:
            raise ValueError(f"{name}: `{key}` must have shape {row}, but has {own}")
    columns = math.prod(row)
    vectors = [None if it is None else it.reshape(columns) for it in parameters]
    return call(name, (input.reshape(*shape[: -len(row)], columns), *vectors, eps)).reshape(shape)


def _shape(function: str, name: str, array: Any) -> Any:
    if (shape := getattr(array, "shape", None)) is None:
        raise TypeError(
            f"{function}: `{name}` must be a tensor of PyTorch, JAX or NumPy, "
            f"not {type(array).__name__}"
        )
    return shape


def _dense(tensor: Any) -> Any:
    """A transposed tensor in row-major order. JAX has no other."""
    if hasattr(tensor, "contiguous"):
        return tensor.contiguous()
    return tensor.copy() if isinstance(tensor, sys.modules["numpy"].ndarray) else tensor
