"""Putting vectors together and taking them apart. A vector is a `TensorSSA`."""

import math
from collections.abc import Sequence
from typing import Any

from ferrocute import _arch, _core
from ferrocute._compat.mlir.ir import VectorType
from ferrocute._compat.names import mlir_refusal, refuse_others


def from_elements(dest: VectorType, elements: Sequence[Any], **_: Any) -> Any:
    """The vector of some numbers."""
    if len(elements) != math.prod(dest.shape):
        message = f"a vector of shape {dest.shape} cannot hold {len(elements)} elements"
        raise _core.CompileValueError(_core.located(message))
    return _arch._vector(dest.element_type, [*elements])


def broadcast(vector: VectorType, source: Any, **_: Any) -> Any:
    """The vector in which each element is a number."""
    return from_elements(vector, [source] * math.prod(vector.shape))


def bitcast(result: VectorType, source: Any, **_: Any) -> Any:
    """The same bits as a vector of another type."""
    return _arch._bit_cast(result, source)


def extract(source: Any, dynamic_position: Any, static_position: Any, **_: Any) -> Any:
    """The element at a position."""
    return source.to_elements()[_index("extract", source, dynamic_position, static_position)]


def insert(
    value_to_store: Any, dest: Any, dynamic_position: Any, static_position: Any, **_: Any
) -> Any:
    """The vector with the element at a position replaced."""
    elements = [*dest.to_elements()]
    elements[_index("insert", dest, dynamic_position, static_position)] = value_to_store
    return _arch._vector(dest.dtype, elements)


def _index(name: str, vector: Any, dynamic: Sequence[Any], static: Sequence[int]) -> int:
    if dynamic or len(static) != 1:
        raise mlir_refusal(f"`vector.{name}` at anything but one static position")
    if not 0 <= static[0] < vector.numel():
        message = f"a vector of {vector.numel()} elements has none at {static[0]}"
        raise _core.CompileValueError(_core.located(message))
    return static[0]


__getattr__ = refuse_others(__name__)
