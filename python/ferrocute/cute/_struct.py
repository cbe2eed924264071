"""Structs and unions that lay out shared memory as C would."""

from __future__ import annotations

import sys
from typing import Any

from ferrocute._core import _cute
from ferrocute._types.numeric import NumericMeta, Uint8


class _Range:
    """The elements of a `MemRange` field."""

    def __init__(self, pointer: Any, count: int) -> None:
        self._pointer, self._count = pointer, count

    def data_ptr(self, *, loc: Any = None, ip: Any = None) -> Any:
        """The pointer to the first element."""
        return self._pointer

    def get_tensor(
        self,
        layout: Any,
        swizzle: Any = None,
        dtype: Any = None,
        *,
        loc: Any = None,
        ip: Any = None,
    ) -> Any:
        """The elements in a layout, as another type if given. `swizzle` acts on byte addresses."""
        if swizzle is not None and isinstance(layout, _cute.ComposedLayout):
            raise TypeError("give a composed layout or a swizzle, not both")
        return _cute.make_tensor(_cute.recast_ptr(self._pointer, swizzle, dtype), layout)

    def _element(self, index: Any) -> Any:
        if isinstance(index, int) and not 0 <= index < self._count:
            raise IndexError(f"index {index} is outside a range of {self._count} elements")
        return self._pointer + index

    def __getitem__(self, index: Any) -> Any:
        return self._element(index).load()

    def __setitem__(self, index: Any, value: Any) -> None:
        _store(self._element(index), value)


def _store(pointer: Any, value: Any) -> None:
    pointer.store(pointer.dtype(value) if isinstance(value, int | float) else value)


class _Field:
    """The type of a field: a number, `count` numbers, or a struct."""

    def __init__(self, kind: Any, count: int | None = None, alignment: int = 1) -> None:
        if isinstance(kind, NumericMeta):
            self.size, natural = kind.n_bytes(1 if count is None else count), kind.bytes
        elif isinstance(kind, struct) and count is None:
            self.size, natural = kind.size_in_bytes(), kind.__alignof__()
        else:
            raise TypeError(f"a struct holds numeric types, ranges of them and structs, not {kind}")
        if self.size < 0 or alignment < 1 or alignment & (alignment - 1):
            raise ValueError(f"a field cannot have {self.size} bytes aligned to {alignment}")
        self.kind, self.count, self.alignment = kind, count, max(natural, alignment)

    @staticmethod
    def of(annotation: Any) -> _Field:
        return annotation if isinstance(annotation, _Field) else _Field(annotation)

    def at(self, offset: int) -> property:
        """The attribute of an instance in which this field starts at a byte offset."""

        def read(instance: Any) -> Any:
            if isinstance(self.kind, struct):
                return self.kind(instance._base + offset)
            pointer = _cute.recast_ptr(instance._base + offset, dtype=self.kind)
            return pointer if self.count is None else _Range(pointer, self.count)

        def write(instance: Any, value: Any) -> None:
            _store(read(instance), value)

        is_number = isinstance(self.kind, NumericMeta) and self.count is None
        return property(read, write if is_number else None)


class struct:
    """Makes a class's annotations into fields. Calling it on a pointer gives the fields there.

    A number's field reads as a pointer to it, and can be assigned.
    """

    class MemRange:
        """`MemRange[dtype, count]`: so many elements, side by side."""

        def __class_getitem__(cls, parameters: tuple[Any, int]) -> Any:
            return _Field(parameters[0], int(parameters[1]))

    class Align:
        """`Align[field, bytes]`: the field with at least that alignment."""

        def __class_getitem__(cls, parameters: tuple[Any, int]) -> Any:
            field = _Field.of(parameters[0])
            return _Field(field.kind, field.count, max(parameters[1], field.alignment))

    def __init__(self, cls: type) -> None:
        caller, fields = sys._getframe(1), {}
        self._size, self._alignment = 0, 1
        self._offsets: dict[str, int] = {}
        for name, annotation in cls.__annotations__.items():
            if isinstance(annotation, str):
                annotation = eval(annotation, caller.f_globals, caller.f_locals)
            field = _Field.of(annotation)
            offset = self._offsets[name] = self._place(field)
            fields[name] = field.at(offset)
            self._size = max(self._size, offset + field.size)
            self._alignment = max(self._alignment, field.alignment)
        self._class, self.__name__ = type(cls.__name__, (cls,), fields), cls.__name__

    def _place(self, field: _Field) -> int:
        return self.align_offset(self._size, field.alignment)

    def __call__(self, base: Any, *, loc: Any = None, ip: Any = None) -> Any:
        instance: Any = object.__new__(self._class)
        instance._base = _cute.recast_ptr(base, dtype=Uint8)
        return instance

    def size_in_bytes(self) -> int:
        """The size, padded to the alignment."""
        return self.align_offset(self._size, self._alignment)

    __sizeof__ = size_in_bytes

    def __alignof__(self) -> int:
        return self._alignment

    @staticmethod
    def align_offset(offset: int, align: int) -> int:
        """The first multiple of `align` from `offset` on."""
        return -(-offset // align) * align


class union(struct):
    """A struct whose fields all start at its first byte."""

    def _place(self, field: _Field) -> int:
        return 0
