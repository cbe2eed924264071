"""Numeric types that a program derives, such as a complex number that is stored in 64 bits.

A number never changes, and yet a program's `__init__` computes the value. So that method runs on a
draft, which stands for the instance from the moment that `Numeric.__init__` has given it a value.
"""

from __future__ import annotations

from functools import cache
from typing import Any

from ferrocute import _core
from ferrocute._core import _cute


class _Draft:
    """The `self` of a derived type's `__init__`."""

    __slots__ = ("_class", "_made")

    def __init__(self, cls: type) -> None:
        object.__setattr__(self, "_class", cls)
        object.__setattr__(self, "_made", None)

    __class__ = property(lambda self: self._class)

    def _set_value(self, value: Any) -> None:
        object.__setattr__(self, "_made", _cute._derived_instance(self._class, value))

    def _instance(self) -> Any:
        if self._made is None:
            message = f"`{self._class.__name__}.__init__` must call `Numeric.__init__` first"
            raise _core.CompileTypeError(_core.located(message))
        return self._made

    def __getattr__(self, name: str) -> Any:
        return getattr(self._instance(), name)

    def __setattr__(self, name: str, value: Any) -> None:
        setattr(self._instance(), name, value)


class _Derived:
    """The first base of each derived type, which `super().__init__` finds."""

    __slots__ = ()

    def __init__(self: Any, value: Any, *, loc: Any = None, ip: Any = None) -> None:
        self._set_value(value)


def _construct(cls: Any, *args: Any, **named: Any) -> Any:
    draft = _Draft(cls)
    cls.__init__(draft, *args, **named)
    return draft._instance()


@cache
def _metaclass(base: type) -> type:
    """The metaclass below `base` whose classes are called through a draft."""
    if base.__call__ is _construct:
        return base
    return type(base.__name__, (base,), {"__call__": _construct})


def derive(
    metaclass: type,
    name: str,
    bases: tuple[Any, ...],
    attrs: dict[str, Any],
    width: int | None,
    signed: bool | None,
    mlir_type: Any,
) -> Any:
    """The class of a derived type, which is stored as `mlir_type` or else as its base."""
    if mlir_type is None:
        mlir_type = next(base.mlir_type for base in bases if hasattr(base, "_name"))
    is_numeric = isinstance(mlir_type, type) and issubclass(mlir_type, _core.NumericBase)
    storage = mlir_type if is_numeric else mlir_type()
    if signed is not None and storage.is_integer and signed != storage.signed:
        storage = storage(0).with_signedness(signed).dtype
    if width not in (None, storage.width):
        message = f"`{name}` has {width} bits, and is stored as {storage}, which has not"
        raise _core.CompileTypeError(_core.located(message))
    attrs = attrs | {"_storage": storage, "_name": storage._name, "width": storage.width}
    attrs |= {"signed": storage.signed} if storage.is_integer else {}
    first = () if any(issubclass(base, _Derived) for base in bases) else (_Derived,)
    cls: Any = type.__new__(_metaclass(metaclass), name, (*first, *bases), attrs)
    _cute._declare_derived_type(cls, storage)
    return cls
