"""Allocating shared memory."""

from enum import Enum
from typing import Any

from ferrocute._compat.names import refuse_others
from ferrocute._core import _arch, _cute
from ferrocute._types.numeric import Int8, NumericMeta
from ferrocute.cute._struct import struct

get_smem_capacity_in_bytes = _arch._shared_capacity

# An allocation may name one. Both are handed out in one order.
SmemPartition = Enum("SmemPartition", "RESERVED USER")


class SmemAllocator:
    """Hands out a block's shared memory, in order. The launch reserves what the kernel takes."""

    capacity_in_bytes = staticmethod(get_smem_capacity_in_bytes)

    def __init__(self, *, loc: Any = None, ip: Any = None) -> None:
        pass

    def allocate(
        self,
        size_or_type: Any,
        byte_alignment: int = 1,
        *,
        partition: SmemPartition = SmemPartition.USER,
        loc: Any = None,
        ip: Any = None,
    ) -> Any:
        """The fields of a struct, or the pointer to a number of a type or to so many bytes."""
        if isinstance(size_or_type, struct):
            alignment = max(byte_alignment, size_or_type.__alignof__())
            return size_or_type(self.allocate(size_or_type.size_in_bytes(), alignment))
        if isinstance(size_or_type, NumericMeta):
            return self.allocate_array(size_or_type, 1, byte_alignment)
        return self.allocate_array(Int8, size_or_type, byte_alignment)

    def allocate_array(
        self,
        element_type: Any,
        num_elems: int = 1,
        byte_alignment: int = 1,
        *,
        partition: SmemPartition = SmemPartition.USER,
        loc: Any = None,
        ip: Any = None,
    ) -> Any:
        """The pointer to so many elements."""
        return _cute._shared(element_type, num_elems, byte_alignment)

    def allocate_tensor(
        self,
        element_type: Any,
        layout: Any,
        byte_alignment: int = 1,
        swizzle: Any = None,
        *,
        partition: SmemPartition = SmemPartition.USER,
        loc: Any = None,
        ip: Any = None,
    ) -> Any:
        """A tensor in a static layout. `swizzle` acts on byte addresses."""
        if swizzle is not None and isinstance(layout, _cute.ComposedLayout):
            raise TypeError("give a composed layout or a swizzle, not both")
        return _cute._shared_tensor(element_type, layout, byte_alignment, swizzle)


__getattr__ = refuse_others(__name__)
