"""Compares code objects by what they do."""

from types import CodeType
from typing import Any

# The flag of a function inside another, which changes nothing.
_NESTED = 0x10


def fingerprint(code: Any) -> Any:
    """All that decides what some code does, and at which lines, in a form with a stable `repr`."""
    if not isinstance(code, CodeType):
        return sorted(map(repr, code)) if isinstance(code, frozenset) else repr(code)
    return (
        (code.co_name, code.co_firstlineno, code.co_argcount, code.co_posonlyargcount),
        (code.co_kwonlyargcount, code.co_flags & ~_NESTED, code.co_names, code.co_varnames),
        (code.co_freevars, code.co_cellvars, getattr(code, "co_exceptiontable", None)),
        (code.co_code, code.co_linetable, [fingerprint(it) for it in code.co_consts]),
    )
