"""Checks that a call of a compiled function passes the kind of structure that it was compiled for.

A structure is a named tuple, a dataclass, or an object with the protocol `JitArgument` or with
`__extract_mlir_values__`. Only its items reach the compiled code. The trace has also used its class
and its other attributes, so a call must agree in those.
"""

from __future__ import annotations

import types
from collections.abc import Callable, Iterator
from typing import Any

from ferrocute import _core
from ferrocute._jit import bytecode, hints
from ferrocute._jit.hints import field_names

_MISSING = object()
_MAX_DEPTH = 16

# The attributes and indices that lead from an argument to one of its parts.
_Path = tuple[str | int, ...]


class Structure:
    """What a function was compiled for, about one argument or item that is such an instance."""

    # The function and its constants, from which the attributes that it can read are found.
    program: tuple[Any, list[Any]] | None = None

    def __init__(self, cls: type, join: Callable[[Any, Any], Any], has_protocol: bool) -> None:
        self.cls, self._join, self._has_protocol = cls, join, has_protocol
        # The parts that the trace got as constants, each with a test that a value equals it.
        self.constants: dict[_Path, tuple[str, Callable[[Any], bool]]] = {}
        self._accepted = {cls}

    def join(self, original: Any, items: tuple[Any, ...]) -> Any:
        """The instance for the trace, which has these items."""
        traced = self._join(original, items)
        if not self._has_protocol:
            others = hints.other_attributes(original, field_names(self.cls))
            self.constants = {(name,): _expect(value) for name, value in others.items()}
        elif hasattr(self.cls, "__new_from_mlir_values__") and not hints.adapter_of(self.cls):
            self.constants = {path: _expect(it) for path, it in _kept((), original, traced)}
        return traced

    def check(self, value: Any) -> None:
        """Refuses a value for which the function would have been traced differently."""
        cls = type(value)
        is_plain = cls in (tuple, list)
        if not is_plain and cls not in self._accepted:
            if not is_same_class(cls, self.cls):
                raise _core.CompileTypeError(
                    f"it must be {describe(self.cls)}, not {describe(cls)}"
                )
            self._accepted = {self.cls, cls}
        if is_plain and self._has_protocol:
            return
        for path, (shown, is_equal) in list(self.constants.items()):
            found = _MISSING if is_plain else _follow(value, path)
            if is_equal(found):
                continue
            if not self._can_read(path):
                self.constants.pop(path, None)
                continue
            name = "".join(f"[{it}]" if type(it) is int else f".{it}" for it in path)
            now = "missing" if found is _MISSING else _show(found)
            raise _core.CompileTypeError(
                f"`{self.cls.__name__}{name}` is not passed at run time, and was {shown} when the "
                f"function was compiled, but is {now}; make it a field or a property, or compile "
                "again"
            )

    def _can_read(self, path: _Path) -> bool:
        from ferrocute._jit import guards

        found = self.program and guards.snapshot(*self.program, [], only_names=True)
        return not found or found.can_read(str(path[-1]))


def describe(cls: type) -> str:
    """A class and its fields, for a message."""
    fields = field_names(cls)
    return f"a {cls.__qualname__}" + (f"({', '.join(fields)})" if fields else "")


def is_same_class(one: type, other: type) -> bool:
    """Whether two classes are one, or come from one definition that has run twice with the same
    outcome, as one inside a function does."""
    if one is other:
        return True
    # `copy` adds `__slotnames__` to a class.
    members = [vars(it).keys() - {"__slotnames__"} for it in (one, other)]
    heads = [(it.__module__, it.__qualname__, it.__bases__, field_names(it)) for it in (one, other)]
    if heads[0] != heads[1] or members[0] != members[1]:
        return False
    names = members[0] - set(field_names(one))
    return all(_is_same_member(name, vars(one)[name], vars(other)[name]) for name in names)


def _is_same_member(name: str, one: Any, other: Any) -> bool:
    if type(one) is not type(other):
        return False
    if type(one) in (classmethod, staticmethod, property):
        part = "fget" if type(one) is property else "__func__"
        return _is_same_member(name, getattr(one, part), getattr(other, part))
    if type(one) is types.FunctionType:
        # What `dataclass` and `namedtuple` generate follows from the fields.
        is_generated = one.__code__.co_filename.startswith("<")
        is_generated |= one.__globals__.get("__name__") in ("collections", "dataclasses", "reprlib")
        if one.__code__ != other.__code__:
            return False
        return is_generated and name[0] == "_" or _expect(_closed(one))[1](_closed(other))
    return name.startswith("__") or name == "_field_defaults" or _expect(one)[1](other)


def _closed(function: types.FunctionType) -> tuple[Any, ...]:
    """A function's defaults and the variables that it closes over, but for its class."""
    cells = zip(function.__code__.co_freevars, function.__closure__ or (), strict=True)
    values = [it.cell_contents for name, it in cells if name != "__class__" and it != _EMPTY]
    return function.__defaults__, function.__kwdefaults__, *values


_EMPTY = types.CellType()


def _show(value: Any) -> str:
    return repr(value).partition("\n")[0][:80]


def _expect(value: Any) -> tuple[str, Callable[[Any], bool]]:
    """A value as text, and a test that another is the same in all that a trace could read."""
    from ferrocute._jit import guards

    if (found := guards.snapshot(None, [value], [], reads_all=True)) is None:
        return f"another {type(value).__name__}", lambda other: other is value
    checks = found.builder.build()
    return _show(value), lambda other: checks.hold([other])


def _follow(value: Any, path: _Path) -> Any:
    try:
        for step in path:
            value = value[step] if type(step) is int else getattr(value, str(step))
    except (AttributeError, LookupError, TypeError):
        return _MISSING
    return value


def _attributes_read(cls: type, *methods: str) -> set[str]:
    """The attributes that some methods name, with the methods and properties that they name."""
    names, pending = set[str](), list(methods)
    while pending:
        member = getattr(cls, pending.pop(), None)
        if code := getattr(getattr(member, "fget", member), "__code__", None):
            new = bytecode.scan(code).names - names
            names |= new
            pending += new
    return names


def _kept(path: _Path, original: Any, traced: Any) -> Iterator[tuple[_Path, Any]]:
    """The attributes of an object with the protocol that are constants of its traced counterpart.

    Those are the ones that `__new_from_mlir_values__` has handed on as they were, and the ones that
    it reads although they do not give the run-time values.
    """
    cls = type(original)
    if len(path) > _MAX_DEPTH or isinstance(original, (_core.Tensor, _core.Pointer)):
        return
    if cls in (tuple, list):
        for index, item in enumerate(original):
            yield from _kept((*path, index), item, _follow(traced, (index,)))
    elif hasattr(cls, "__new_from_mlir_values__"):
        giver = "__c_pointers__" if hasattr(cls, "__c_pointers__") else "__extract_mlir_values__"
        read = _attributes_read(cls, "__new_from_mlir_values__") - _attributes_read(cls, giver)
        handed = hints.other_attributes(traced, ())
        for name, value in hints.other_attributes(original, ()).items():
            if name in read or handed.get(name, _MISSING) is value:
                yield (*path, name), value
            else:
                yield from _kept((*path, name), value, handed.get(name))
