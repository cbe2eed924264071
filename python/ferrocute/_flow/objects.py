"""What the engine asks about Python's objects. The answers come from how an object is laid out and
where its code is stored, never from a name that a program can choose."""

from __future__ import annotations

import _thread
import abc
import collections
import contextvars
import enum
import functools
import os
import sys
import types
import weakref
from typing import Any

from ferrocute import _core
from ferrocute._core import _cute
from ferrocute._flow.markers import Undefined
from ferrocute._flow.snapshots import WORD, cache_contents
from ferrocute._flow.snapshots import snapshot as snapshot
from ferrocute._types import numeric as _numeric

_IMMUTABLE_TYPE, _HEAP_TYPE = 1 << 8, 1 << 9
_PACKAGE = os.path.dirname(os.path.dirname(__file__)) + os.sep
_STANDARD = os.path.dirname(collections.__path__[0]) + os.sep

# Whose code a module holds. The engine's `Owner` has the same numbers.
_PROGRAM, _LIBRARY, _RUNTIME = range(3)

# The interpreter's own bookkeeping, which no program computes with.
_BOOKKEEPING = (
    types.FrameType,
    types.TracebackType,
    type(vars(abc.ABC)["_abc_impl"]),
    _thread.LockType,
    type(_thread.RLock()),
    Undefined,
)
_CACHE: Any = type(functools.cache(int))
_CONTENTS: list[tuple[Any, str]] = [
    (tuple, "tuple"),
    (list, "list"),
    (collections.deque, "deque"),
    (collections.OrderedDict, "ordered dict"),
    (dict, "dict"),
    (set, "set"),
    (types.CellType, "cell"),
    (types.FunctionType, "function"),
    (type, "class"),
    (types.ModuleType, "module"),
    ((int, float, complex, str, bytes, range, types.CodeType), "constant"),
    (weakref.ref, "indirect"),
    (_CACHE, "cache"),
    ((contextvars.ContextVar, memoryview), "native"),
]


class _Shadowed(str):
    """The name of a slot that a subclass hides, as with a property. `member` still reaches it."""

    member: types.MemberDescriptorType


def _slot_name(cls: type, name: str, member: types.MemberDescriptorType) -> str:
    if next(vars(base)[name] for base in cls.__mro__ if name in vars(base)) is member:
        return name
    shadowed = _Shadowed(name)
    shadowed.member = member
    return shadowed


def _slots(cls: type) -> list[str]:
    """The names in `__slots__` of a class and its bases, as they are mangled."""
    members = [it for base in cls.__mro__ if "__slots__" in vars(base) for it in vars(base).items()]
    return [_slot_name(cls, *it) for it in members if type(it[1]) is types.MemberDescriptorType]


def _has_fields(cls: type) -> bool:
    """Whether instances have room for more than attributes and weak references."""
    words = len(_slots(cls)) + (cls.__dictoffset__ > 0) + (cls.__weakrefoffset__ > 0)
    return cls.__basicsize__ > object.__basicsize__ + words * WORD


def _is_logger(cls: type) -> bool:
    """Whether instances are logs, which are written while tracing as `print` is."""
    logging = sys.modules.get("logging")
    return logging is not None and issubclass(cls, logging.Logger)


def _content(cls: type) -> str:
    """What instances hold besides attributes, as the engine's `Content` names it."""
    for bases, content in _CONTENTS:
        if issubclass(cls, bases):
            return content
    if _is_logger(cls):
        return "indirect"
    if not _has_fields(cls):
        return "constant" if issubclass(cls, enum.Enum) else "nothing"
    base = next(it for it in reversed(cls.__mro__) if _has_fields(it))
    if base.__module__.partition(".")[0] == "ferrocute":
        return "constant"
    if hasattr(base, "__setitem__") or hasattr(base, "__next__"):
        return "native"
    # What hashes by value never changes, and functions and descriptors keep only caches.
    hashes_by_value = base.__hash__ is not None and base.__eq__ is not object.__eq__
    is_code = any("__call__" in vars(it) or "__get__" in vars(it) for it in base.__mro__)
    return "link" if hashes_by_value or is_code else "native"


def classify(cls: type) -> tuple[str, list[str], bool, bool]:
    """The content of a class's instances, their slots, whether they have a dictionary of
    attributes, and whether they are members of an enumeration."""
    if issubclass(cls, _BOOKKEEPING):
        return "constant", [], False, False
    content = _content(cls)
    if content in ("class", "module"):
        return content, [], False, False
    slots = ["__defaults__", "__kwdefaults__"] if content == "function" else _slots(cls)
    return content, slots, cls.__dictoffset__ != 0, issubclass(cls, enum.Enum)


def _is_ours(value: Any) -> bool:
    """Whether a value shows that the module which holds it is written for this package."""
    if type(value) is types.ModuleType:
        return is_in_package(str(vars(value).get("__file__")))
    return issubclass(type(value), _core.Dispatcher) or (
        issubclass(type(value), type) and issubclass(value, _core.NumericBase)
    )


# What a subclass of `int` or `float` can define and still compute as they do.
_INERT = {f"__{it}__" for it in "new init repr str format reduce_ex init_subclass".split()}


def acts_as_number(value: int | float) -> bool:
    """Whether a run-time number can stand for an instance of a subclass of `int` or `float`: it has
    no operator of its own, and no attribute that such a number has too."""
    numpy = sys.modules.get("numpy")
    if numpy is not None and type(value) is numpy.float64:
        return True
    given = {int, float, *enum.IntEnum.__mro__}
    own = [vars(base) for base in type(value).__mro__ if base not in given]
    members = [item for it in (*own, getattr(value, "__dict__", {})) for item in it.items()]
    names = {name for name, it in members if callable(it) or not name.startswith("__")}
    return (names - _INERT).isdisjoint([*dir(int), *dir(float), *dir(_numeric.Int32)])


def is_holder(cls: type) -> bool:
    """Whether instances are native values of ours that may hold a function or an operation."""
    return issubclass(
        cls, (_core.TracedTensor, _cute.ComposedLayout, _cute.CopyAtom, _cute.MmaAtom)
    )


def is_in_package(path: str) -> bool:
    """Whether a source file is part of Ferrocute."""
    return path.startswith(_PACKAGE)


def _is_installed(path: str) -> bool:
    return f"{os.sep}site-packages{os.sep}" in path or f"{os.sep}dist-packages{os.sep}" in path


def is_standard(path: str) -> bool:
    """Whether a source file is part of Python's standard library."""
    return path.startswith((_STANDARD, "<frozen ")) and not _is_installed(path)


def owner_of_namespace(namespace: dict[str, Any]) -> int:
    """Whose the variables of a module are."""
    path = namespace.get("__file__")
    if not isinstance(path, str):
        is_imported = namespace.get("__spec__") is not None
        return _RUNTIME if is_imported and "__builtins__" not in namespace else _PROGRAM
    if is_in_package(path):
        return _RUNTIME
    if _is_installed(path):
        return _PROGRAM if any(map(_is_ours, list(namespace.values()))) else _LIBRARY
    return _RUNTIME if is_standard(path) else _PROGRAM


def owner_of_class(cls: type) -> int:
    """Whose a class is. Its `__module__` is believed only if that module has the class."""
    if not cls.__flags__ & _HEAP_TYPE or cls.__flags__ & _IMMUTABLE_TYPE:
        return _RUNTIME
    module = sys.modules.get(str(vars(cls).get("__module__")))
    namespace = getattr(module, "__dict__", {})
    is_there = namespace.get(cls.__qualname__.partition(".")[0])
    if is_there is not cls and getattr(is_there, cls.__name__, None) is not cls:
        return _PROGRAM
    return owner_of_namespace(namespace)


def of_program(modules: dict[str, Any]) -> list[types.ModuleType]:
    """Those of some modules that are the program's."""
    plain = [it for it in list(modules.values()) if type(it) is types.ModuleType]
    return [it for it in plain if owner_of_namespace(vars(it)) == _PROGRAM]


def targets(it: Any) -> list[Any]:
    """What can be got from a weak reference, a function with a cache, or a logger, whose handlers
    are output."""
    attributes = getattr(it, "__dict__", {})
    if isinstance(it, weakref.ref):
        return [weakref.ref.__call__(it), *attributes.values()]
    if type(it) is _CACHE:
        return [*results(it), *attributes.values()]
    built_in = {"manager", *vars(sys.modules["logging"].root)}
    return [value for name, value in attributes.items() if name not in built_in]


def is_cached_attribute(found: tuple[type, str]) -> bool:
    """Whether an attribute that only some paths have filled is computed anew
    when it is next read: a `cached_property`, or a private slot of one of Python's own classes."""
    cls, name = found
    member: Any = getattr(cls, name, None)
    is_slot = type(member) is types.MemberDescriptorType and name.startswith("_")
    if is_slot and owner_of_class(member.__objclass__) == _RUNTIME:
        return True
    return isinstance(member, functools.cached_property)


def results(it: Any) -> list[Any]:
    """The results in a function's cache, unless that is Python's or ours. A bounded one gives their
    keys and the function too."""
    function = getattr(it, "__wrapped__", None)
    if (
        type(function) is types.FunctionType
        and owner_of_namespace(function.__globals__) == _RUNTIME
    ):
        return []
    held = cache_contents(it)
    if it.cache_info().maxsize is None:
        return [x for each in held if type(each) is dict for x in each.values()]
    return held
