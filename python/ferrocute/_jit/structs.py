"""C structs as arguments. `ctypes` says where the fields are, and the host code reads them."""

from __future__ import annotations

import ctypes
from types import SimpleNamespace
from typing import Any

from ferrocute import _core
from ferrocute._core import _cute
from ferrocute._types import numeric as _numeric

_MAX_BYTES = 32768


def fields(cls: Any, base: Any) -> Any:
    """The fields of the struct that a traced pointer points to, as attributes."""
    if ctypes.sizeof(cls) > _MAX_BYTES:
        raise _refusal(cls.__name__, f"has over {_MAX_BYTES} bytes")
    _core.holds(base.toint() != 0, f"the pointer to a {cls.__name__} is null")
    return _read(cls, base, 0, cls.__name__)


def _read(kind: Any, base: Any, offset: int, path: str) -> Any:
    if issubclass(kind, (ctypes.Structure, ctypes.Union)):
        found = {}
        for owner in reversed(kind.__mro__):
            for name, inner, *bits in vars(owner).get("_fields_", ()):
                if bits:
                    raise _refusal(f"{path}.{name}", "is a bit field")
                start = offset + getattr(owner, name).offset
                found[name] = _read(inner, base, start, f"{path}.{name}")
        return SimpleNamespace(**found)
    if issubclass(kind, ctypes.Array):
        item: Any = kind._type_
        count: Any = kind._length_
        return tuple(
            _read(item, base, offset + i * ctypes.sizeof(item), path) for i in range(count)
        )
    if issubclass(kind, (ctypes._Pointer, ctypes.c_void_p)):
        element = number_type(kind._type_) or _numeric.Uint8
        return _cute.make_ptr(element, _cute._field(base, offset, _numeric.Uint64))
    if dtype := number_type(kind):
        return _cute._field(base, offset, dtype)
    raise _refusal(path, f"is a {kind.__name__}")


def number_type(kind: Any) -> Any:
    """The numeric type of one of `ctypes`, or None."""
    code = getattr(kind, "_type_", None)
    # A type in the other byte order does not derive from its little-endian variant.
    little = getattr(kind, "__ctype_le__", None)
    if not isinstance(code, str) or little and not issubclass(kind, little):
        return None
    for codes, name in (("bhilq", "Int"), ("BHILQc", "Uint"), ("fd", "Float")):
        if code in codes:
            return _numeric.dtype(f"{name}{8 * ctypes.sizeof(kind)}")
    return _numeric.Boolean if code == "?" else None


def _refusal(path: str, problem: str) -> Exception:
    message = f"`{path}` {problem}, which a struct argument does not support"
    return _core.UnsupportedError(_core.located(message))
