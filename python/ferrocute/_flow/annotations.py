"""Evaluates annotations that are text, as all are under `from __future__ import annotations`."""

from __future__ import annotations

import sys
from collections.abc import Mapping
from contextlib import suppress
from functools import lru_cache
from types import CodeType, FrameType, FunctionType
from typing import Any

from ferrocute import _core

# The attribute of a function that holds the local variables which its annotations name. One that
# had no value yet is `_UNBOUND`, so that a global of its name is not taken for it.
_LOCALS = "__annotation_locals__"
_UNBOUND = object()
_NEW_LOCALS = 2


@lru_cache(maxsize=1024)
def annotation_code(text: str) -> CodeType | None:
    """The compiled expression, or None if the text is none."""
    try:
        return compile(text.strip(), "<annotation>", "eval")
    except (SyntaxError, ValueError):
        return None


def _names(text: str) -> set[str]:
    """The names in an annotation, with those in its parts that are quoted."""
    code = annotation_code(text)
    quoted = [it for it in code.co_consts if isinstance(it, str)] if code else []
    return set(code.co_names if code else ()).union(*map(_names, quoted))


def keep_locals(function: Any) -> None:
    """Keeps the variables of the functions and the class around a function that its annotations
    name. Python does not, so this is called while they still run."""
    if type(function) is not FunctionType or "." not in function.__qualname__:
        return
    texts = [it for it in function.__annotations__.values() if isinstance(it, str)]
    names, found = set[str]().union(*map(_names, texts)), dict[str, Any]()
    inner, is_innermost = function.__code__, True
    frame: FrameType | None = sys._getframe(1)
    while frame and names:
        code = frame.f_code
        if any(it is inner for it in code.co_consts):
            if code.co_flags & _NEW_LOCALS:
                own = names & {*code.co_varnames, *code.co_cellvars, *code.co_freevars}
            else:
                is_class = is_innermost and frame.f_locals is not frame.f_globals
                own = names & frame.f_locals.keys() if is_class else set()
            found |= {name: frame.f_locals.get(name, _UNBOUND) for name in own}
            names, inner, is_innermost = names - own, code, False
        frame = frame.f_back
    if found:
        vars(function)[_LOCALS] = found


class _Locals(dict[str, Any]):
    def __getitem__(self, name: str) -> Any:
        if (value := super().__getitem__(name)) is _UNBOUND:
            raise NameError(f"the variable {name!r} had no value when the function was defined")
        return value


def evaluate_annotation(
    place: str, scope: dict[str, Any], local: Mapping[str, Any], text: str
) -> Any:
    """The value of an annotation that is text. An error says whose it is with `place`."""
    value: Any = text
    try:
        # Text that is quoted, and also deferred, is evaluated twice.
        for _ in range(2):
            if isinstance(value, str):
                value = eval(annotation_code(value) or value, scope, _Locals(local))
        if isinstance(value, str):
            raise TypeError(f"it gives the text {value!r}")
    except Exception as error:
        message = f"{place}: the annotation `{text}` cannot be resolved: {error}"
        raise _core.CompileTypeError(message) from None
    return value


def parameter_type(function: Any, name: str, annotation: Any) -> Any:
    """The annotation of a function's parameter, or a part of it, as an object."""
    if not isinstance(annotation, str):
        return annotation
    code, local = function.__code__, dict(vars(function).get(_LOCALS, ()))
    for variable, cell in zip(code.co_freevars, function.__closure__ or (), strict=True):
        if variable in annotation:
            with suppress(ValueError):
                local[variable] = cell.cell_contents
    place = f"{code.co_filename}:{code.co_firstlineno}: `{name}` of `{function.__name__}`"
    return evaluate_annotation(place, function.__globals__, local, annotation)
