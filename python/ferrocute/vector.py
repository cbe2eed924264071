"""Functions on `cutlass.Vector`, which is row-major and broadcasts as NumPy's arrays do."""

import itertools
import math
from collections.abc import Sequence
from typing import Any

from ferrocute import _core
from ferrocute._compat.names import refuse_others
from ferrocute._core import _arch, _cute, _math
from ferrocute._core._cute import all_ as all_
from ferrocute._core._cute import any_ as any_
from ferrocute._types.builtins import all_ as _all

Vector = _core.TensorSSA


def _extents(shape: int | Sequence[int]) -> tuple[int, ...]:
    return tuple(shape) if isinstance(shape, Sequence) else (shape,)


def full(shape: Any, fill_value: Any, dtype: Any = None, *, loc: Any = None, ip: Any = None) -> Any:
    """The vector whose elements are all `fill_value`, by default of that number's type."""
    return _cute.full(_extents(shape), fill_value, dtype).to_vector(force_flatten=True)


def full_like(
    a: Any, fill_value: Any, dtype: Any = None, *, loc: Any = None, ip: Any = None
) -> Any:
    """The vector of `fill_value` with the shape of `a`, and by default with its type."""
    return full(a.shape, fill_value, dtype or a.dtype)


def zeros_like(a: Any, dtype: Any = None, *, loc: Any = None, ip: Any = None) -> Any:
    """The vector of zeros with the shape of `a`, and by default with its type."""
    return full_like(a, 0, dtype)


def ones_like(a: Any, dtype: Any = None, *, loc: Any = None, ip: Any = None) -> Any:
    """The vector of ones with the shape of `a`, and by default with its type."""
    return full_like(a, 1, dtype)


empty_like = zeros_like


def where(cond: Any, x: Any, y: Any, *, loc: Any = None, ip: Any = None) -> Any:
    """`x` where the condition holds, else `y`. A number takes the type of a vector beside it."""
    if isinstance(x, Vector) != isinstance(y, Vector):
        x, y = (x, full_like(x, y)) if isinstance(x, Vector) else (full_like(y, x), y)
    return _cute.where(cond, x, y)


def broadcast_to(src: Any, target_shape: Any, *, loc: Any = None, ip: Any = None) -> Any:
    """Repeats a number, or a vector along new leading modes and those of size 1."""
    shape = _extents(target_shape)
    if not isinstance(src, Vector):
        return full(shape, src)
    own = src.type.shape
    padded = _arch._vector(src.dtype, src.to_elements(), [1] * (len(shape) - len(own)) + own)
    return padded.broadcast_to(shape).to_vector()


def create_mask(shape: Any, dim_sizes: Any, *, loc: Any = None, ip: Any = None) -> Any:
    """The vector that is true where each index is below the size that is given for its mode."""
    shape, sizes = _extents(shape), _extents(dim_sizes)
    if len(shape) != len(sizes):
        raise _core.CompileValueError(_core.located(f"{sizes} is not a size for each of {shape}"))
    truths = [
        _all(index < size for index, size in zip(coord, sizes, strict=True))
        for coord in itertools.product(*map(range, shape))
    ]
    return _arch._vector(truths[0].dtype, truths, shape)


def outerproduct(a: Any, b: Any, acc: Any = None, *, loc: Any = None, ip: Any = None) -> Any:
    """The matrix of `a[i] * b[j]`, plus `acc`. With floats, each element is rounded once."""
    shape = (a.numel(), b.numel())
    rows = broadcast_to(_arch._vector(a.dtype, a.to_elements(), [shape[0], 1]), shape)
    columns = broadcast_to(b, shape)
    if acc is None:
        return rows * columns
    return _math.fma(rows, columns, acc) if a.dtype.is_float else rows * columns + acc


def print_nd_vector(src: Any, *, loc: Any = None, ip: Any = None) -> None:
    """Prints a vector at run time, with a line for each run along its last mode."""
    elements, length = src.to_elements(), src.type.shape[-1]
    for start in range(0, math.prod(src.type.shape), length):
        _cute.printf(f"[{', '.join(['{}'] * length)}]", *elements[start : start + length])


__getattr__ = refuse_others(__name__)
