"""`T`: each function gives the type of its name, as in `T.i32()` and `T.vector(2, T.f16())`."""

from collections.abc import Callable
from typing import Any

from ferrocute._compat.mlir import ir


def vector(*shape: Any, element_type: Any = None) -> ir.VectorType:
    """The vector of some extents, which its elements' type follows."""
    if element_type is None:
        shape, element_type = shape[:-1], shape[-1]
    return ir.VectorType(shape, element_type)


def __getattr__(name: str) -> Callable[..., Any]:
    if name.endswith("Type"):
        return getattr(ir, name)
    if name in ("i", "si", "ui"):
        return lambda width: ir.number_type(f"{name}{width}")
    found = ir.number_type(name)
    return lambda: found
