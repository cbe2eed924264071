"""Python's `min`, `max` and logic, on values that may be known only at run time."""

import builtins
from collections.abc import Callable, Iterable
from functools import reduce
from typing import Any, TypeVar

from ferrocute import _core
from ferrocute._core import _math
from ferrocute._types.numeric import Boolean, Numeric

F = TypeVar("F", bound=Callable[..., Any])


def _extreme(of_plain: Callable[..., Any], of_traced: Callable[..., Any], args: Any) -> Any:
    values = [leaf for arg in args for leaf in (arg if isinstance(arg, tuple | list) else [arg])]
    if builtins.any(isinstance(value, Numeric | _core.TensorSSA) for value in values):
        return reduce(lambda x, y: of_traced(x, y, propagate_nan=True), values)
    return of_plain(values)


def min(*args: Any, loc: Any = None, ip: Any = None) -> Any:
    """The least of some numbers, or of those in some sequences. A NaN wins."""
    return _extreme(builtins.min, _math.min, args)


def max(*args: Any, loc: Any = None, ip: Any = None) -> Any:
    """The greatest of some numbers, or of those in some sequences. A NaN wins."""
    return _extreme(builtins.max, _math.max, args)


def select_(cond: Any, if_value: Any, else_value: Any) -> Any:
    """`if_value if cond else else_value`, without a branch: both have been computed."""
    if isinstance(cond, Numeric):
        return _math._select(cond, if_value, else_value)
    return if_value if cond else else_value


def _both_boolean(x: Any, y: Any) -> bool:
    return isinstance(x, Boolean) and isinstance(y, Boolean | bool)


def and_(*args: Any, loc: Any = None, ip: Any = None) -> Any:
    """Python's `and` of values that have all been computed."""
    return reduce(lambda x, y: x & y if _both_boolean(x, y) else select_(x, y, x), args)


def or_(*args: Any, loc: Any = None, ip: Any = None) -> Any:
    """Python's `or` of values that have all been computed."""
    return reduce(lambda x, y: x | y if _both_boolean(x, y) else select_(x, x, y), args)


def not_(lhs: Any, *, loc: Any = None, ip: Any = None) -> Any:
    """Python's `not`."""
    return ~Boolean(lhs) if isinstance(lhs, Numeric) else not lhs


def all_(iterable: Iterable[Any]) -> Any:
    """Whether every value holds."""
    return and_(Boolean(True), *map(Boolean, iterable))


def any_(iterable: Iterable[Any]) -> Any:
    """Whether any value holds."""
    return or_(Boolean(False), *map(Boolean, iterable))


def dynamic_expr(expression: Any) -> Any:
    """The value itself: a condition needs no mark to be decided at run time."""
    return expression


def weighted_condition(cond: Any, *, then_weight: int, else_weight: int) -> Any:
    """The condition itself. How often each branch is taken is left to the assembler."""
    return cond


def dsl_user_op(function: F) -> F:
    """Marks a function that traces operations. It stays as it is: the tracer finds its lines."""
    return function


__all__ = ["all_", "and_", "any_", "dsl_user_op", "dynamic_expr"]
__all__ += ["max", "min", "not_", "or_", "select_", "weighted_condition"]
