"""`cutlass.cute._tvm_ffi_args_spec_converter`, which libraries patch to get `Constexpr` fields.

Ferrocute has those already, so a patch is run only to see that it asks for nothing else.
"""

from __future__ import annotations

import typing
from collections.abc import Iterable
from typing import Any

from ferrocute import _flow
from ferrocute._compat.hooks import spec, watched
from ferrocute._compat.hooks.sealed import refusal
from ferrocute._compat.names import refuse_others

# A program lists its derived numeric types here. Such a type is always passed as what stores it.
NumericToTVMFFIDtype: dict[type, str] = {}
AcceptableNumericTypesForScalar: list[type] = []


class ConverterContext:
    """Remembers the value that each `Param` was made for."""

    def __init__(self) -> None:
        self.values: dict[spec.Param, Any] = {}


def _fields(value: Any) -> list[tuple[str, Any, Any]]:
    """The name, annotation and value of each item of a tuple or field of a dataclass."""
    cls = type(value)
    if names := getattr(cls, "_fields", None) or getattr(cls, "__dataclass_fields__", None):
        try:
            annotations = typing.get_type_hints(cls)
        except NameError:
            annotations = cls.__annotations__
        return [(f".{name}", annotations.get(name), getattr(value, name)) for name in names]
    items = value if isinstance(value, (tuple, list)) else ()
    return [(f"[{index}]", None, item) for index, item in enumerate(items)]


@watched
def _convert_single_arg(
    arg: Any, arg_name: str, arg_type: Any, ctx: ConverterContext, *, is_constexpr: bool = False
) -> spec.Param:
    """How an argument is passed. The items of a tuple or dataclass are converted too."""
    if is_constexpr or arg is None or _flow.is_constexpr(arg_type):
        return spec.ConstNone(arg_name)
    for name, annotation, item in _fields(arg):
        _check(arg_name + name, annotation, item, ctx)
    param = spec.Param(arg_name)
    ctx.values[param] = arg
    return param


def _check(name: str, annotation: Any, value: Any, context: ConverterContext) -> None:
    param = _convert_single_arg(value, name, annotation, context)
    if isinstance(param, spec.ConstNone):
        is_unchanged = value is None or _flow.is_constexpr(annotation)
    else:
        is_unchanged = isinstance(param, spec.Param) and context.values.get(param) is value
    if not is_unchanged:
        advice = f"it changes how `{name}` is passed; annotate a constant with `Constexpr`"
        raise refusal("_convert_single_arg", advice)


def check(arguments: Iterable[tuple[str, Any, Any]]) -> None:
    """Refuses a patch that changes how an argument, a name, annotation and value, is passed."""
    context = ConverterContext()
    for name, annotation, value in arguments:
        _check(name, annotation, value, context)


__getattr__ = refuse_others(__name__)
