"""What annotations and classes say about arguments, in the terms of the native side."""

from __future__ import annotations

import sys
import types
import typing
from collections import ChainMap
from collections.abc import Callable, Mapping
from functools import partial
from operator import attrgetter
from typing import Any

import ferrocute
from ferrocute import _core, _flow

_ADAPTERS: dict[type, Callable[[Any], Any]] = {}


def register_jit_arg_adapter(python_ty: type) -> Callable[[Any], Any]:
    """Decorates a callable that makes an argument out of an instance of `python_ty`."""

    def register(adapter: Any) -> Any:
        _ADAPTERS[python_ty] = adapter
        _core.forget_roles()
        return adapter

    return register


def hint(annotation: Any, namespace: Mapping[str, Any]) -> Any:
    """A word, a numeric type, a tuple of hints, or a list of one hint for every item."""
    annotation = getattr(annotation, "__forward_arg__", annotation)
    if _flow.is_constexpr(annotation):
        return "constant"
    if isinstance(annotation, str):
        scope = ChainMap(namespace, vars(ferrocute), {"cutlass": ferrocute})  # type: ignore[arg-type]
        try:
            return hint(eval(annotation, {}, scope), namespace)
        except Exception:
            # It names something that only a type checker imports.
            return "stream" if annotation.endswith(("CUstream", "Stream")) else "any"
    algebra = (getattr(ferrocute.cute, it) for it in ("IntTuple", "Stride", "Coord", "Tile"))
    if any(annotation is alias for alias in algebra):
        return "literal"
    origin, parts = typing.get_origin(annotation), typing.get_args(annotation)
    if origin is typing.Annotated:
        return hint(parts[0], namespace)
    if origin in (typing.Union, types.UnionType):
        others = [part for part in parts if part is not type(None)]
        return hint(others[0], namespace) if len(others) == 1 else "any"
    if origin is list and parts or origin is tuple and parts[1:] == (...,):
        return [hint(parts[0], namespace)]
    if origin is tuple:
        return tuple(hint(part, namespace) for part in parts)
    if origin is not None or not isinstance(annotation, type):
        return "any"
    if issubclass(annotation, _core.NumericBase) and hasattr(annotation, "width"):
        # A derived type converts its argument by its own constructor, inside the function.
        return "any" if hasattr(annotation, "_storage") else annotation
    if _stream_reader(annotation):
        return "stream"
    return {float: "real", _core.Tensor: "tensor", _core.Pointer: "pointer"}.get(annotation, "any")


def role(cls: type) -> tuple[Any, ...]:
    """How instances are passed: a word, and for a group its `split`, its `join` and a hint."""
    if adapter := next((_ADAPTERS[base] for base in cls.__mro__ if base in _ADAPTERS), None):
        return "protocol", lambda it: _split(adapter(it)), lambda it, v: _join(adapter(it), v), ""
    if reader := _stream_reader(cls):
        return "stream", reader
    if cls.__name__ in ("CUevent", "cudaEvent_t"):
        return "event", int
    if hasattr(cls, "cuda_event"):
        return "event", attrgetter("cuda_event")
    ctypes = sys.modules.get("ctypes")
    if ctypes and issubclass(cls, (ctypes.Structure, ctypes.Union)):
        from ferrocute._runtime import structs

        return "struct", ctypes.addressof, partial(structs.fields, cls), ctypes.alignment(cls)
    if cls.__module__ == "numpy" and cls.__name__.startswith(("bool", "int", "uint", "float")):
        return ("number",)
    is_capsule = cls.__name__ == "PyCapsule"
    if hasattr(cls, "__dlpack__") or hasattr(cls, "__dlpack_c_exchange_api__") or is_capsule:
        return ("tensor",)
    if cls.__module__.startswith("ferrocute") or issubclass(cls, type):
        return ("constant",)
    if issubclass(cls, _core.Pointer) and hasattr(cls, "__c_pointers__"):
        from ferrocute._runtime import c_pointers

        return "pointer", c_pointers.as_pointer
    if hasattr(cls, "__c_pointers__") and not hasattr(cls, "_fields"):
        return "protocol", _split, _join, ""
    if issubclass(cls, tuple):
        fields = getattr(cls, "_fields", None)
        if fields is None:
            return "group", lambda it: (tuple(it), None), lambda _, items: items, ""
        hints = tuple("literal" if it in ("any", "real") else it for it in _hints(cls, fields))
        return (
            "group",
            lambda it: (tuple(it), cls),
            lambda _, items: tuple.__new__(cls, items),
            hints,
        )
    if hasattr(cls, "__dataclass_fields__"):
        return _dataclass_role(cls)
    if hasattr(cls, "__extract_mlir_values__"):
        return "protocol", _split, _join, ""
    return ("constant",)


def _stream_reader(cls: type) -> Callable[[Any], int] | None:
    if cls.__name__ in ("CUstream", "cudaStream_t"):
        return int
    if any(base.__module__ == "torch.cuda.streams" for base in cls.__mro__):
        return attrgetter("cuda_stream") if hasattr(cls, "cuda_stream") else None
    if callable(getattr(cls, "__cuda_stream__", None)):
        return lambda stream: stream.__cuda_stream__()[1]
    return None


def _hints(cls: type, names: list[str]) -> tuple[Any, ...]:
    found = {}
    for base in reversed(cls.__mro__):
        namespace = getattr(sys.modules.get(base.__module__), "__dict__", {})
        annotations = getattr(base, "__annotations__", {})
        found.update({it: hint(annotations[it], namespace) for it in names if it in annotations})
    return tuple(found.get(name, "any") for name in names)


def _dataclass_role(cls: Any) -> tuple[Any, ...]:
    import copy
    import dataclasses

    names = [field.name for field in dataclasses.fields(cls)]

    def split(instance: Any) -> tuple[tuple[Any, ...], Any]:
        others = [it for it in getattr(instance, "__dict__", {}).items() if it[0] not in names]
        return tuple([getattr(instance, name) for name in names]), (cls, *others)

    def join(instance: Any, items: tuple[Any, ...]) -> Any:
        traced = copy.copy(instance)
        for name, item in zip(names, items, strict=True):
            object.__setattr__(traced, name, item)
        return traced

    return "group", split, join, _hints(cls, names)


def _split(instance: Any) -> tuple[tuple[Any, ...], Any]:
    """The values of an object with the protocol are our own tensors, pointers and numbers."""
    if isinstance(instance, (_core.Tensor, _core.Pointer, _core.NumericBase)):
        return (instance,), None
    extract = getattr(instance, "__c_pointers__", None) or instance.__extract_mlir_values__
    values = _leaves(extract())
    if any(type(value) is int for value in values) and hasattr(instance, "__get_mlir_types__"):
        from ferrocute._runtime import c_pointers

        values = c_pointers.read(values, instance.__get_mlir_types__())
    for value in _leaves(values):
        if not type(value).__module__.startswith("ferrocute"):
            raise TypeError(
                f"{type(instance).__name__}.{extract.__name__} must give what that method of "
                f"tensors, pointers and numbers gives, not a {type(value).__name__}"
            )
    return values, instance


def _leaves(values: Any) -> tuple[Any, ...]:
    if isinstance(values, (list, tuple)):
        return tuple(leaf for value in values for leaf in _leaves(value))
    return (values,)


def _join(instance: Any, values: tuple[Any, ...]) -> Any:
    return instance.__new_from_mlir_values__(list(values))
