"""The keywords `loc` and `ip` of CuTe DSL's operations. The tracer finds its lines without them."""

from collections.abc import Callable
from functools import partial, wraps
from inspect import isfunction
from typing import Any


def _accepting(function: Callable[..., Any]) -> Callable[..., Any]:
    @wraps(function)
    def call(*args: Any, loc: Any = None, ip: Any = None, **named: Any) -> Any:
        return function(*args, **named)

    return call


def accept_locations(module: dict[str, Any]) -> None:
    """Lets a module's own public functions, and its partials of any of them, take `loc` and `ip`.

    A module calls it with its `globals()`, after its definitions.
    """
    for name, member in module.items():
        function = member.func if isinstance(member, partial) else member
        if name[0] != "_" and isfunction(function) and function.__globals__ is module:
            call = _accepting(function)
            is_partial = member is not function
            module[name] = partial(call, *member.args, **member.keywords) if is_partial else call
