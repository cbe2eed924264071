"""The type of a `TensorSSA` or a `cutlass.Vector`, which programs know as `ir.VectorType`."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any

from ferrocute import _core


class VectorType:
    """Some extents and a numeric type. `VectorType(x.type)` checks that a type is a vector's."""

    __slots__ = ("_extents", "element_type")

    def __init__(self, shape: Any, element_type: Any = None) -> None:
        if isinstance(shape, VectorType):
            element_type = shape.element_type
            shape = shape.shape
        if element_type is None:
            raise _core.CompileValueError(_core.located(f"{shape} is not a vector's type"))
        self._extents = tuple(map(int, shape))
        self.element_type: Any = element_type

    @staticmethod
    def get(shape: Sequence[int], element_type: Any, *, loc: Any = None) -> VectorType:
        """The type with these extents and elements."""
        return VectorType(shape, element_type)

    @staticmethod
    def isinstance(other: Any) -> bool:
        """Whether a type is a vector's."""
        return type(other) is VectorType

    @property
    def shape(self) -> list[int]:
        """The extents."""
        return list(self._extents)

    @property
    def rank(self) -> int:
        """The number of extents."""
        return len(self._extents)

    def get_dim_size(self, dim: int) -> int:
        """One of the extents."""
        return self._extents[dim]

    def __eq__(self, other: object) -> bool:
        return isinstance(other, VectorType) and repr(self) == repr(other)

    def __hash__(self) -> int:
        return hash(repr(self))

    def __repr__(self) -> str:
        # MLIR's integers have no sign.
        name = self.element_type._name.replace("u", "i", self.element_type.is_integer)
        name = "i1" if name == "bool" else name
        return f"vector<{''.join(f'{extent}x' for extent in self._extents)}{name}>"
