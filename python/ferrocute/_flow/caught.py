"""Errors about run-time values that a program caught, and after which it went on.

The handler would run whatever the value is, so such an error is raised again when the trace ends.
The exception is a program that asks whether a value is static.
"""

from __future__ import annotations

import ast
import contextlib
import functools
import linecache
import opcode
from types import FrameType, TracebackType
from typing import Any

from ferrocute import _core


def _value(node: ast.expr | None, frame: FrameType) -> Any:
    """What a name or a dotted name means in a frame, or None for any other expression."""
    if isinstance(node, ast.Attribute):
        return getattr(_value(node.value, frame), node.attr, None)
    scopes = {**frame.f_builtins, **frame.f_globals, **frame.f_locals}
    return scopes.get(node.id) if isinstance(node, ast.Name) else None


@functools.lru_cache(maxsize=4)
def _nodes(source: str) -> list[Any]:
    try:
        return [it for it in ast.walk(ast.parse(source)) if hasattr(it, "end_lineno")]
    except SyntaxError:
        return []


def _around(entry: TracebackType) -> list[Any]:
    """The syntax around the line of a traceback's entry, innermost first."""
    frame = entry.tb_frame
    source = "".join(linecache.getlines(frame.f_code.co_filename, frame.f_globals))
    return [it for it in _nodes(source)[::-1] if it.lineno <= entry.tb_lineno <= it.end_lineno]


def _catching_class(error: BaseException, entry: TracebackType) -> type:
    """The class under which the frame of a traceback's first entry caught an error."""
    frame = entry.tb_frame
    for node in _around(entry):
        clauses: list[Any] = []
        if isinstance(node, ast.Try) and entry.tb_lineno <= (node.body[-1].end_lineno or 0):
            clauses = [it.type for it in node.handlers]
        elif isinstance(node, ast.With):
            calls = [it.context_expr for it in node.items if isinstance(it.context_expr, ast.Call)]
            calls = [it for it in calls if _value(it.func, frame) is contextlib.suppress]
            clauses = [argument for it in calls for argument in it.args]
        for name in (it for clause in clauses for it in getattr(clause, "elts", [clause])):
            caught = _value(name, frame) or BaseException
            if isinstance(error, caught):
                return caught if isinstance(caught, type) else BaseException
    return BaseException


def check_uncaught(errors: list[BaseException]) -> None:
    """Raises the first of some errors that was caught, unless the program asked for it: with a
    call of `hash` or `bool`, or with any call under `except TypeError` or `except CompileError`."""
    for error in errors:
        first = last = error.__traceback__
        if first is None or last is None or first.tb_frame.f_lasti == first.tb_lasti:
            continue
        while last.tb_next:
            last = last.tb_next
        called = [_value(it.func, last.tb_frame) for it in _around(last) if type(it) is ast.Call]
        is_asked = any(it is hash or it is bool for it in called) or issubclass(
            _catching_class(error, first), (TypeError, _core.CompileError)
        )
        if not is_asked or "CALL" not in opcode.opname[last.tb_frame.f_code.co_code[last.tb_lasti]]:
            handler = first.tb_frame.f_code.co_name
            note = f"`{handler}` catches this error, and would do so for any value"
            raise _core.CompileTypeError(f"{error}\n{note}") from error
