"""The address spaces and the type of a pointer, with which programs describe their own pointers."""

from __future__ import annotations

from dataclasses import dataclass
from typing import Any

from ferrocute._compat.names import refuse_others
from ferrocute._core import _cute
from ferrocute._types.address_space import AddressSpace as AddressSpace


@dataclass(frozen=True)
class PtrType:
    """The type of a pointer: that of its elements, its memory, and its alignment in bytes."""

    value_type: Any
    address_space: AddressSpace
    alignment: int | None

    @staticmethod
    def get(
        value_type: Any, address_space: int = AddressSpace.generic, alignment: int | None = None
    ) -> PtrType:
        """The type with these parts."""
        return PtrType(value_type, AddressSpace(address_space), alignment or None)


def recast_iter(dst: PtrType, src: Any, *, loc: Any = None, ip: Any = None) -> Any:
    """Casts a pointer to another element type."""
    return _cute.make_ptr(dst.value_type, src, dst.address_space, dst.alignment)


__getattr__ = refuse_others(__name__)
