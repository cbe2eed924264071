"""Functions on pointers, for kernels that do without layouts."""

from typing import Any

from ferrocute import _core
from ferrocute._core import _cute
from ferrocute._types.address_space import AddressSpace


def inttoptr(value: Any, mem_space: int, dtype: Any, *, loc: Any = None, ip: Any = None) -> Any:
    """The pointer to elements of a type at an address in a memory."""
    return _cute.make_ptr(dtype, value, AddressSpace(mem_space))


def as_pointer(
    base: Any, *, dtype: Any = None, space: Any = None, loc: Any = None, ip: Any = None
) -> Any:
    """The start of a pointer or an `Array`, with another type or memory if one is given."""
    pointer = base.data_ptr() if hasattr(base, "data_ptr") else base
    if not isinstance(pointer, _core.TracedPointer):
        message = f"{base} is no pointer; `inttoptr` makes one of an address"
        raise _core.CompileTypeError(_core.located(message))
    if dtype is not None:
        pointer = _cute.recast_ptr(pointer, pointer.type.swizzle_type, dtype)
    return pointer if space is None else pointer.tospace(AddressSpace(space))


def apply_swizzle(ptr: Any, swizzle: Any, *, loc: Any = None, ip: Any = None) -> Any:
    """The pointer to where a swizzle of byte addresses moves another."""
    return as_pointer(ptr).apply_swizzle(swizzle)


def load_swizzled(
    ptr: Any,
    swizzle: Any,
    alignment: int | None = None,
    *,
    count: int | None = None,
    loc: Any = None,
    ip: Any = None,
) -> Any:
    """Reads an element, or a vector of `count`, from where a swizzle moves each."""
    return as_pointer(ptr).load_swizzled(swizzle, alignment, count)


def store_swizzled(
    ptr: Any,
    value: Any,
    swizzle: Any,
    alignment: int | None = None,
    *,
    loc: Any = None,
    ip: Any = None,
) -> None:
    """Writes a number or a vector, with each element where a swizzle moves it."""
    as_pointer(ptr).store_swizzled(value, swizzle, alignment)
