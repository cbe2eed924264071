"""Ranges, `const_expr`, and what rewritten code calls in place of Python's own operations."""

from __future__ import annotations

import contextlib
import operator
import threading
from collections.abc import Callable, Iterable, Iterator
from typing import Any, TypeVar

from ferrocute import _core
from ferrocute._core import Frame as Frame
from ferrocute._core import check_frozen as check_frozen
from ferrocute._core import holds as holds
from ferrocute._core import is_dynamic_number, located
from ferrocute._core import truth_of as truth_of
from ferrocute._flow.fstring import interpolate as interpolate
from ferrocute._flow.identity import MatchesFalse as MatchesFalse
from ferrocute._flow.identity import MatchesTrue as MatchesTrue
from ferrocute._flow.identity import address, decide, has_attribute, is_instance, names, variables
from ferrocute._flow.identity import attributes as attributes
from ferrocute._flow.identity import contains as contains
from ferrocute._flow.identity import identical as identical
from ferrocute._flow.identity import same_object as same_object
from ferrocute._types.numeric import Float, Float32, Int32, Int64

T = TypeVar("T")

# The largest factor of unrolling, and the most stages to prefetch.
_MAX_COUNT = 65535

# What rewritten code catches, under a name that the user cannot hide.
Failure = Exception


def const_expr(expression: T) -> T:
    """The value itself, which must be known while compiling. Its `if` or `while` runs then."""
    if not isinstance(expression, _core.NumericBase):
        return expression
    if is_dynamic_number(expression):
        message = "`const_expr` needs a value that is known while compiling, and this one is not"
        raise _core.CompileTypeError(located(f"{message}; drop it to branch at run time"))
    return expression.value


def range_constexpr(*bounds: Any) -> range:
    """A range that is unrolled while compiling, so that its counter is Python's `int`."""
    if any(map(is_dynamic_number, bounds)):
        message = "`range_constexpr` needs bounds that are known while compiling"
        raise _core.CompileTypeError(located(f"{message}; use `range` to loop at run time"))
    return range(*bounds)


class Range:
    """Python's `range` as a run-time loop, with hints for the compiler.

    `unroll=n` runs n iterations in each pass, so 1 keeps the loop as it is, and `unroll_full`
    unrolls one whose bounds are static. `prefetch_stages=n`, once named `pipelining`, starts the
    loop's TMA loads n iterations ahead. `vectorize` and `at_least_once` have no effect.
    """

    __slots__ = ("bounds", "options")

    def __init__(
        self,
        *bounds: Any,
        unroll: int = -1,
        unroll_full: bool = False,
        prefetch_stages: int | None = None,
        pipelining: int | None = None,
        vectorize: int | None = None,
        at_least_once: bool = False,
    ) -> None:
        if not 1 <= len(bounds) <= 3:
            raise TypeError(f"range expected 1 to 3 arguments, got {len(bounds)}")
        self.bounds = (0, bounds[0], 1) if len(bounds) == 1 else (*bounds, 1)[:3]
        factor = -1 if unroll_full else _count("unroll", unroll)
        stages = pipelining if prefetch_stages is None else prefetch_stages
        self.options = (factor, _count("prefetch_stages", stages))

    def __iter__(self) -> Iterator[Any]:
        if any(map(is_dynamic_number, self.bounds)):
            message = "a range with run-time bounds works only in a `for` statement"
            raise _core.CompileTypeError(located(f"{message} of a function marked @cute.jit"))
        return iter(range(*self.bounds))


def _count(name: str, option: Any) -> int:
    """An option of a range, which is 0 if it is not given or not positive."""
    if is_dynamic_number(option):
        raise _core.CompileTypeError(located(f"`{name}` of a range must be known while compiling"))
    count = max(operator.index(option or 0), 0)
    if count > _MAX_COUNT:
        message = f"`{name}` of a range is {count}, and the limit is {_MAX_COUNT}"
        raise _core.CompileValueError(located(message))
    return count


def start(frame: Frame, site: int, iterable: Any) -> None:
    """Starts a `for`."""
    if type(iterable) is Range and _core.has_trace():
        frame.count(site, iterable.bounds, iterable.options)
    else:
        frame.unroll(site, iterable)


def _any(iterable: Iterable[Any]) -> Any:
    """Python's `any`. It evaluates the items that follow a run-time one."""
    return decide(iterable, True)


def _all(iterable: Iterable[Any]) -> Any:
    """Python's `all`. It evaluates the items that follow a run-time one."""
    return truth_of(decide(iterable, False), True)


def _extreme(builtin: Callable[..., Any]) -> Callable[..., Any]:
    def extreme(*args: Any, **options: Any) -> Any:
        values = list(args[0]) if len(args) == 1 else args
        if "key" in options or not any(map(is_dynamic_number, values)):
            return builtin(values, **options) if len(args) == 1 else builtin(*args, **options)
        result = values[0]
        for value in values[1:]:
            result = _core.extreme(result, value, builtin is max)
        return result

    return extreme


def _bool(x: Any = False, /) -> Any:
    return truth_of(x)


def _is_not(x: Any, y: Any, /) -> Any:
    return truth_of(identical(x, y), True)


def _int(*args: Any, **options: Any) -> Any:
    if len(args) != 1 or not is_dynamic_number(x := args[0]):
        return int(*args, **options)
    if x.width >= 32 and not isinstance(x, Float):
        return x
    return (Int64 if x.width == 64 else Int32)(x)


def _float(x: Any = 0.0, /) -> Any:
    if not is_dynamic_number(x):
        return float(x)
    return x if isinstance(x, Float) and x.width >= 32 else Float32(x)


_election = threading.local()


def electing(manager: Any) -> Any:
    """What a `with` enters. Its block is a branch on `elected()`, for the sake of `elect_one`."""
    if not hasattr(type(manager), "_elect"):
        return manager
    _election.condition = manager._elect()
    return contextlib.nullcontext()


def elected() -> Any:
    """The condition of the `with` block that was just entered."""
    return vars(_election).pop("condition", True)


def _print(*args: Any, **options: Any) -> None:
    if not _core.is_retracing():
        print(*args, **options)


# What stands for the functions that ask about an object itself, under whatever name.
_INSPECTIONS: dict[int, Callable[..., Any]] = {
    id(dir): names,
    id(hasattr): has_attribute,
    id(id): address,
    id(isinstance): is_instance,
    id(operator.is_): identical,
    id(operator.is_not): _is_not,
    id(vars): variables,
}
_REPLACEMENTS: dict[int, Callable[..., Any]] = {
    **_INSPECTIONS,
    id(all): _all,
    id(any): _any,
    id(bool): _bool,
    id(float): _float,
    id(int): _int,
    id(max): _extreme(max),
    id(min): _extreme(min),
    id(print): _print,
    id(range): Range,
}


def inspection(function: Any) -> Any:
    """What stands for a function such as `id` or `operator.is_`; any other function itself."""
    return _INSPECTIONS.get(id(function), function)


def builtin(function: Any) -> Any:
    """What stands for one of Python's built-in functions; any other function itself."""
    return _REPLACEMENTS.get(id(function), function)
