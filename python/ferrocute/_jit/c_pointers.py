"""Arguments whose `__c_pointers__` gives the addresses at which their values are stored."""

import ctypes
from collections.abc import Sequence
from functools import cache
from typing import Any

from ferrocute import _core
from ferrocute._compat.mlir.dialects import llvm
from ferrocute._compat.mlir.dialects.cute import PtrType
from ferrocute._jit.structs import number_type
from ferrocute._types import numeric as _numeric
from ferrocute._types.address_space import AddressSpace

_NUMBERS = "bool int8 int16 int32 int64 uint8 uint16 uint32 uint64 float double"
_C_TYPES = {number_type(it): it for it in (getattr(ctypes, f"c_{it}") for it in _NUMBERS.split())}


@cache
def _c_type(kind: Any) -> Any:
    """The C type in which a pointer, a number or an LLVM struct of those is stored."""
    if isinstance(kind, (PtrType, llvm.PointerType)):
        return ctypes.c_size_t
    if isinstance(kind, llvm.StructType):
        fields = [(str(index), _c_type(it)) for index, it in enumerate(kind.body)]
        return type("Struct", (ctypes.Structure,), {"_fields_": fields})
    if kind not in _C_TYPES:
        raise TypeError(f"`__c_pointers__` leads to a pointer, a number or a struct, not to {kind}")
    return _C_TYPES[kind]


def _read(address: int, kind: Any) -> Any:
    if address <= 0:
        raise ValueError(f"`__c_pointers__` gave {address}, at which no value can be stored")
    c_type = _c_type(kind)
    if isinstance(kind, llvm.StructType):
        offsets = [getattr(c_type, name).offset for name, _ in c_type._fields_]
        return tuple(_read(address + at, it) for at, it in zip(offsets, kind.body, strict=True))
    value = c_type.from_address(address).value
    if isinstance(kind, PtrType):
        return _core.make_ptr(kind.value_type, value, kind.address_space, kind.alignment)
    if isinstance(kind, llvm.PointerType):
        return _core.make_ptr(_numeric.Uint8, value, AddressSpace(kind.address_space))
    return kind(value)


def read(values: Sequence[Any], kinds: Sequence[Any]) -> tuple[Any, ...]:
    """The values, with each address replaced by what it holds. A struct is a tuple."""
    if len(values) != len(kinds):
        raise TypeError(
            f"`__c_pointers__` gave {len(values)} values, and `__get_mlir_types__` {len(kinds)}"
        )
    pairs = zip(values, kinds, strict=True)
    return tuple(_read(value, kind) if type(value) is int else value for value, kind in pairs)


def as_pointer(instance: Any) -> Any:
    """The pointer that an instance of a program's subclass of `Pointer` stands for."""
    values = read(instance.__c_pointers__(), instance.__get_mlir_types__())
    is_one = len(values) == 1 and isinstance(values[0], _core.RuntimePointer)
    if not is_one or instance.__new_from_mlir_values__([*values]) is not values[0]:
        name = type(instance).__name__
        raise TypeError(f"{name} derives from `Pointer`, so it must become one plain pointer")
    return values[0]
