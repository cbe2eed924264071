"""Arguments whose `__c_pointers__` gives the addresses at which their values are stored."""

import ctypes
from collections.abc import Sequence
from typing import Any

from ferrocute import _core, _numeric
from ferrocute._compat.mlir.dialects.cute import PtrType

_C_TYPES: dict[Any, Any] = {
    _numeric.Boolean: ctypes.c_bool,
    _numeric.Int8: ctypes.c_int8,
    _numeric.Int16: ctypes.c_int16,
    _numeric.Int32: ctypes.c_int32,
    _numeric.Int64: ctypes.c_int64,
    _numeric.Uint8: ctypes.c_uint8,
    _numeric.Uint16: ctypes.c_uint16,
    _numeric.Uint32: ctypes.c_uint32,
    _numeric.Uint64: ctypes.c_uint64,
    _numeric.Float32: ctypes.c_float,
    _numeric.Float64: ctypes.c_double,
}


def _read(address: int, kind: Any) -> Any:
    if address <= 0:
        raise ValueError(f"`__c_pointers__` gave {address}, at which no value can be stored")
    if isinstance(kind, PtrType):
        value = ctypes.c_size_t.from_address(address).value
        return _core.make_ptr(kind.value_type, value, kind.address_space, kind.alignment)
    if kind not in _C_TYPES:
        raise TypeError(f"an address from `__c_pointers__` holds a pointer or a number, not {kind}")
    return kind(_C_TYPES[kind].from_address(address).value)


def read(values: Sequence[Any], kinds: Sequence[Any]) -> tuple[Any, ...]:
    """The values, with each address replaced by the pointer or number of its type that it holds."""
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
