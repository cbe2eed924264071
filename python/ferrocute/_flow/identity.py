"""`is`, `in` and `id` on values that are known only at run time.

Python answers these by address, and its answer would be frozen into the program.
"""

from __future__ import annotations

import _thread
import collections
import numbers
from collections.abc import Iterable
from types import FunctionType, MappingProxyType
from typing import Any, NoReturn

from ferrocute import _core
from ferrocute._core import check_identity, is_dynamic_number, located, truth_of
from ferrocute._flow.markers import GuardedAttribute, Undefined
from ferrocute._types.numeric import Boolean


def _refuse(message: str) -> NoReturn:
    raise _core.CompileTypeError(located(message))


def same_object(x: Any, y: Any) -> bool:
    """Python's `x is y` while compiling, when a run-time value is none of Python's own."""
    for it in (x, y):
        if type(it) is Undefined:
            it._refuse()
    check_identity(x, y)
    return x is y


def identical(x: Any, y: Any) -> Any:
    """Python's `x is y` as the program runs."""
    if not isinstance(x, _core.NumericBase):
        x, y = y, x
    if x is y or not isinstance(x, _core.NumericBase):
        return same_object(x, y)
    if isinstance(x, Boolean) and isinstance(y, (Boolean, bool)):
        return truth_of(x == y)
    is_number = isinstance(y, (_core.NumericBase, numbers.Number))
    if is_number and (is_dynamic_number(x) or is_dynamic_number(y)):
        _refuse("`is` cannot compare a run-time number with another number; use `==`")
    return same_object(x, y)


def address(it: Any, /) -> int:
    """Python's `id`."""
    if is_dynamic_number(it):
        _refuse("a run-time number has no `id` while compiling; compare it with `==`")
    check_identity(it)
    return id(it)


class _Truth(type):
    """A class pattern that stands for the pattern `True` or `False`, which tests with `is`."""

    truth: bool

    def __instancecheck__(cls, subject: Any) -> bool:
        answer = identical(subject, cls.truth) if isinstance(subject, Boolean) else None
        if is_dynamic_number(answer):
            _refuse("`match` cannot depend on run-time values; use `if`")
        return same_object(subject, cls.truth) if answer is None else bool(answer)


MatchesTrue, MatchesFalse = (_Truth(str(it), (), {"truth": it}) for it in (True, False))


def has_attribute(it: Any, name: str, /) -> bool:
    """Python's `hasattr`, which is not known for an attribute that only some paths set."""
    return not same_object(getattr(it, name, has_attribute), has_attribute)


def attributes(members: Any) -> Any:
    """The `__dict__` of an object, whose keys are not known if only some paths set an attribute."""
    if type(members) in (dict, MappingProxyType):
        for it in members.values():
            if type(it) is Undefined:
                it._refuse()
    return members


def variables(it: Any, /) -> Any:
    """Python's `vars` of an object."""
    return attributes(vars(it))


def names(it: Any, /) -> list[str]:
    """Python's `dir` of an object, without the guards that stand for other objects' attributes."""
    members = [vars(base) for base in (it if isinstance(it, type) else type(it)).__mro__]
    for each in (getattr(it, "__dict__", None), *members):
        attributes(each)
    guards = {name for each in members for name, x in each.items() if type(x) is GuardedAttribute}
    return [name for name in dir(it) if name not in guards or has_attribute(it, name)]


def is_instance(it: Any, classes: Any, /) -> bool:
    """Python's `isinstance`, which is not known for a number that may have lost its class."""
    if isinstance(it, classes):
        return True
    for lost in _core.lost_classes() if is_dynamic_number(it) else ():
        if issubclass(lost, classes) and not isinstance(
            0 if issubclass(lost, int) else 0.0, classes
        ):
            _refuse(
                f"a run-time number may stand for a `{lost.__name__}`, and its class is not known "
                "while compiling; compare it with `==`"
            )
    return False


def decide(values: Iterable[Any], decisive: bool) -> Any:
    """Whether any value has the truth `decisive`. Only a static one ends the search."""
    found: Any = False
    for value in values:
        is_decisive = truth_of(value, not decisive)
        if is_decisive is True:
            return True
        found = is_decisive if found is False else found | is_decisive
    return found


def _is_run_time(value: Any) -> bool:
    """Whether `==` on a value, or on the items of a tuple, may be decided at run time."""
    if isinstance(value, tuple):
        return any(map(_is_run_time, value))
    return is_dynamic_number(value) or type(value) is _core.TracedPointer


def _equal(x: Any, y: Any) -> Any:
    """Whether a collection that holds `y` contains `x`."""
    if x is y:
        return True
    if type(x).__eq__ is type(y).__eq__ is tuple.__eq__:
        return len(x) == len(y) and truth_of(decide(map(_equal, x, y), False), True)
    return y == x


# The `__contains__` of the collections that compare an item with each of their own.
_SEQUENCES = [tuple.__contains__, list.__contains__, collections.deque.__contains__]
_HASHED: list[Any] = [set.__contains__, frozenset.__contains__, dict.__contains__]
_HASHED += [type({}.keys()).__contains__, type({}.items()).__contains__]


def contains(item: Any, collection: Any) -> Any:
    """Python's `item in collection`."""
    method = getattr(type(collection), "__contains__", None)
    if method in _SEQUENCES or type(collection) is type({}.values()):
        is_searched = _is_run_time(item) or any(map(_is_run_time, collection))
    else:
        is_searched = method in _HASHED and _is_run_time(item)
    if is_searched:
        return decide((_equal(item, other) for other in collection), True)
    if type(collection) is dict and type(item) is str:
        return not same_object(collection.get(item, contains), contains)
    if type(collection) is range and is_dynamic_number(item):
        low, high = sorted((collection[0], collection[-1])) if collection else (1, 0)
        return (item >= low) & (item <= high) & ((item - low) % collection.step == 0)
    return (
        truth_of(method(collection, item)) if type(method) is FunctionType else item in collection
    )


def _guarded_eq(self: Any, other: Any) -> Any:
    check_identity(self, other)
    return object.__eq__(self, other)


def _guarded_hash(self: Any) -> int:
    check_identity(self)
    return object.__hash__(self)


# What stands in a class for the methods that it would inherit from `object`.
GUARDS = {"__eq__": _guarded_eq, "__hash__": _guarded_hash}
# How many traces need the guards of each class, by its address.
_guarded = collections.Counter[int]()
_lock = _thread.allocate_lock()


def guard(cls: type) -> None:
    """Makes a class that compares by identity refuse an instance that a run-time branch chooses."""
    with _lock:
        _guarded[id(cls)] += 1
        for name, method in GUARDS.items():
            if name not in vars(cls) and getattr(cls, name) is getattr(object, name):
                type.__setattr__(cls, name, method)


def unguard(cls: type) -> None:
    """Undoes one call of `guard`."""
    with _lock:
        _guarded[id(cls)] -= 1
        if not _guarded[id(cls)]:
            del _guarded[id(cls)]
            for name, method in GUARDS.items():
                if vars(cls).get(name) is method:
                    type.__delattr__(cls, name)
