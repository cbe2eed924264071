"""What annotations and classes say about arguments, in the terms of the native side."""

from __future__ import annotations

import sys
import types
import typing
from collections.abc import Callable
from functools import cached_property, lru_cache, partial
from numbers import Number
from operator import attrgetter
from typing import Any

from ferrocute import _core, _flow
from ferrocute._types.int_tuples import Coord, IntTuple, Stride, Tile

_ADAPTERS: dict[type, Callable[[Any], Any]] = {}


def register_jit_arg_adapter(python_ty: type) -> Callable[[Any], Any]:
    """Decorates a callable that makes an argument out of an instance of `python_ty`."""

    def register(adapter: Any) -> Any:
        _ADAPTERS[python_ty] = adapter
        _core.note_new_adapter()
        return adapter

    return register


def adapter_of(cls: type) -> Callable[[Any], Any] | None:
    """The adapter that makes arguments out of a class's instances, if there is one."""
    return next((_ADAPTERS[base] for base in cls.__mro__ if base in _ADAPTERS), None)


def hint(annotation: Any, evaluate: Callable[[str], Any]) -> Any:
    """What an annotation says about an argument, in the form that `Hint` in Rust is made from.

    That is a word such as "tensor", a numeric type, a tuple of hints for the items of a tuple, or a
    list of one hint that holds for every item.

    `evaluate` gives the value of each part that is text, or raises.
    """
    annotation = getattr(annotation, "__forward_arg__", annotation)
    if _flow.is_constexpr(annotation):
        return "constant"
    if isinstance(annotation, str):
        return hint(evaluate(annotation), evaluate)
    if any(annotation is alias for alias in (IntTuple, Stride, Coord, Tile)):
        return "literal"
    origin, parts = typing.get_origin(annotation), typing.get_args(annotation)
    if origin is typing.Annotated:
        return hint(parts[0], evaluate)
    if origin in (typing.Union, types.UnionType):
        others = [part for part in parts if part is not type(None)]
        return hint(others[0], evaluate) if len(others) == 1 else "any"
    if origin is list and parts or origin is tuple and parts[1:] == (...,):
        return [hint(parts[0], evaluate)]
    if origin is tuple:
        return tuple(hint(part, evaluate) for part in parts)
    if origin is not None or not isinstance(annotation, type):
        return "any"
    if issubclass(annotation, _core.NumericBase) and hasattr(annotation, "width"):
        # A derived type converts its argument by its own constructor, inside the function.
        return "any" if hasattr(annotation, "_storage") else annotation
    if stream_reader(annotation):
        return "stream"
    return {float: "float", _core.Tensor: "tensor", _core.Pointer: "pointer"}.get(annotation, "any")


def convention(cls: type) -> tuple[Any, ...]:
    """How instances are passed: a word, and for an aggregate its `split`, its `join` and a hint."""
    if adapter := adapter_of(cls):
        return "protocol", lambda it: _split(adapter(it)), lambda it, v: _join(adapter(it), v), ""
    if reader := stream_reader(cls):
        return "stream", reader
    if cls.__name__ in ("CUevent", "cudaEvent_t"):
        return "event", int
    if hasattr(cls, "cuda_event"):
        return "event", attrgetter("cuda_event")
    ctypes = sys.modules.get("ctypes")
    if ctypes and issubclass(cls, (ctypes.Structure, ctypes.Union)):
        from ferrocute._jit import structs

        return "struct", ctypes.addressof, partial(structs.fields, cls), ctypes.alignment(cls)
    if cls.__module__ == "numpy" and cls.__name__.startswith(("bool", "int", "uint", "float")):
        return ("number",)
    is_capsule = cls.__name__ == "PyCapsule"
    if hasattr(cls, "__dlpack__") or hasattr(cls, "__dlpack_c_exchange_api__") or is_capsule:
        return ("tensor",)
    if cls.__module__.partition(".")[0] == "ferrocute" or issubclass(cls, type):
        return ("constant",)
    if issubclass(cls, _core.Pointer) and hasattr(cls, "__c_pointers__"):
        from ferrocute._jit import c_pointers

        return "pointer", c_pointers.as_pointer
    if hasattr(cls, "__c_pointers__") and not hasattr(cls, "_fields"):
        return "protocol", _split, _join, ""
    if issubclass(cls, tuple):
        fields = getattr(cls, "_fields", None)
        if fields is None:
            return "aggregate", lambda it: (tuple(it), None), lambda _, items: items, ""
        return _named_tuple_convention(cls, fields)
    if hasattr(cls, "__dataclass_fields__"):
        return _dataclass_convention(cls)
    if hasattr(cls, "__extract_mlir_values__"):
        return "protocol", _split, _join, ""
    return ("constant",)


def stream_reader(cls: type) -> Callable[[Any], int] | None:
    """What gives the handle of an instance, if those are streams."""
    if cls.__name__ in ("CUstream", "cudaStream_t"):
        return int
    if any(base.__module__ == "torch.cuda.streams" for base in cls.__mro__):
        return attrgetter("cuda_stream") if hasattr(cls, "cuda_stream") else None
    if callable(getattr(cls, "__cuda_stream__", None)):
        return lambda stream: stream.__cuda_stream__()[1]
    return None


def field_names(cls: Any) -> tuple[str, ...]:
    """The fields of a named tuple or a dataclass."""
    if hasattr(cls, "__dataclass_fields__"):
        import dataclasses

        return tuple(field.name for field in dataclasses.fields(cls))
    return tuple(getattr(cls, "_fields", ()))


def field_hint(cls: type, name: str) -> Any:
    """The hint for a field of a class. It raises if the annotation cannot be resolved."""
    for base in cls.__mro__:
        annotations = getattr(base, "__annotations__", {}) if base is not object else {}
        if name in annotations:
            scope = getattr(sys.modules.get(base.__module__), "__dict__", {})
            # A field's default is no type, but an inner class is.
            inner = {key: it for key, it in vars(base).items() if key not in annotations}
            place = f"`{cls.__qualname__}.{name}`"
            return hint(annotations[name], partial(_flow.evaluate_annotation, place, scope, inner))
    return "any"


def _field_hints(cls: type, names: Any) -> tuple[tuple[Any, ...], Callable[[Any], Any]]:
    """The hint for each field, and a function that checks and gives the fields' values.

    A hint changes only how numbers are passed, so one that is unknown is an error only for those.
    """
    hints, unknown = [], []
    for index, name in enumerate(names):
        try:
            hints.append(field_hint(cls, name))
        except _core.CompileTypeError as error:
            hints.append("any")
            unknown.append((index, str(error)))

    def checked(values: Any) -> Any:
        for index, message in unknown:
            if any(isinstance(it, (Number, _core.NumericBase)) for it in _leaves(values[index])):
                raise _core.CompileTypeError(message)
        return values

    return tuple(hints), checked if unknown else tuple


def _named_tuple_convention(cls: Any, names: Any) -> tuple[Any, ...]:
    hints, checked = _field_hints(cls, names)
    has_attributes = cls.__dictoffset__ != 0

    def split(instance: Any) -> tuple[tuple[Any, ...], Any]:
        rest = (cls, *other_attributes(instance, ()).items()) if has_attributes else cls
        return checked(tuple(instance)), rest

    def join(instance: Any, items: tuple[Any, ...]) -> Any:
        return _with_attributes(tuple.__new__(cls, items), other_attributes(instance, ()))

    literals = tuple("literal" if it in ("any", "float") else it for it in hints)
    return "aggregate", split, join, literals


def _dataclass_convention(cls: Any) -> tuple[Any, ...]:
    names = field_names(cls)
    hints, checked = _field_hints(cls, names)

    def split(instance: Any) -> tuple[tuple[Any, ...], Any]:
        items = tuple([getattr(instance, name) for name in names])
        return checked(items), (cls, *other_attributes(instance, names).items())

    def join(instance: Any, items: tuple[Any, ...]) -> Any:
        import copy

        traced = copy.copy(instance)
        for name in _members(cls, cached_property):
            vars(traced).pop(name, None)
        return _with_attributes(traced, dict(zip(names, items, strict=True)))

    return "aggregate", split, join, hints


def _with_attributes(instance: Any, attributes: dict[str, Any]) -> Any:
    for name, value in attributes.items():
        object.__setattr__(instance, name, value)
    return instance


@lru_cache(maxsize=1024)
def _members(cls: type, kind: type) -> tuple[str, ...]:
    return tuple(name for it in cls.__mro__ for name, own in vars(it).items() if type(own) is kind)


def other_attributes(instance: Any, fields: Any) -> dict[str, Any]:
    """An instance's attributes that are no fields. A trace computes cached properties anew."""
    cls: Any = type(instance)
    found = dict(_core.own_attributes(instance) or ())
    for name in _members(cls, types.MemberDescriptorType):
        if hasattr(instance, name):
            found[name] = getattr(instance, name)
    for name in (*fields, *_members(cls, cached_property)):
        found.pop(name, None)
    return found


def _split(instance: Any) -> tuple[tuple[Any, ...], Any]:
    """The tensors, pointers and numbers that `__c_pointers__` or its like gives, and the object."""
    if isinstance(instance, (_core.Tensor, _core.Pointer, _core.NumericBase)):
        return (instance,), None
    extract = getattr(instance, "__c_pointers__", None) or instance.__extract_mlir_values__
    values = _leaves(extract())
    if any(type(value) is int for value in values) and hasattr(instance, "__get_mlir_types__"):
        from ferrocute._jit import c_pointers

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
