"""Runs a function in the current trace."""

from __future__ import annotations

import _thread
from collections.abc import Callable, Mapping, Sequence
from types import CellType, CodeType, FunctionType, MethodType
from typing import TYPE_CHECKING, Annotated, Any, Generic, TypeAlias, TypeVar

from ferrocute import _core
from ferrocute._flow import operations
from ferrocute._flow.annotations import parameter_type
from ferrocute._flow.code import translation
from ferrocute._flow.markers import OPERATIONS
from ferrocute._flow.objects import is_in_package
from ferrocute._flow.stack import room
from ferrocute._types.array import Array, make_array_view
from ferrocute._types.numeric import NumericMeta

T = TypeVar("T")

_OPERATIONS_CELL = CellType(operations)


if TYPE_CHECKING:
    Constexpr: TypeAlias = Annotated[T, "known while compiling"]
else:

    class Constexpr(Generic[T]):
        """Marks a parameter whose value is known while compiling."""


class _Thread(_thread._local):
    def __init__(self) -> None:
        self.depth = 0
        self.has_room = False
        # The kernels that have been called and not launched, each with a message about that.
        self.unlaunched: dict[Any, str] = {}
        # The open loops of `for_generate` and `while_generate`.
        self.loops: list[Any] = []


thread = _Thread()


def is_constexpr(annotation: Any) -> bool:
    """Whether an annotation, which may be text, is `Constexpr` or `Constexpr[...]`."""
    if isinstance(annotation, str):
        return annotation.partition("[")[0].rpartition(".")[2].strip("'\" ") == "Constexpr"
    return annotation is Constexpr or getattr(annotation, "__origin__", None) is Constexpr


def _convert(
    function: FunctionType, args: list[Any], kwargs: dict[str, Any], is_kernel: bool
) -> None:
    """Gives numbers and arrays among the arguments and defaults their annotations' types.

    An annotation that cannot be resolved is an error in a kernel, and in a helper if it could be
    the type of the number that it is given.
    """
    code = function.__code__
    positional = code.co_varnames[: code.co_argcount]
    for name, annotation in function.__annotations__.items():
        if name == "return":
            continue
        kind, unresolved = annotation, None
        if isinstance(annotation, str):
            try:
                kind = parameter_type(function, name, annotation)
            except _core.CompileTypeError as error:
                if is_constexpr(annotation):
                    continue
                if is_kernel:
                    raise
                unresolved = error if annotation.replace(".", "_").isidentifier() else None
        is_numeric = isinstance(kind, NumericMeta) and hasattr(kind, "width")
        if not (is_numeric or kind is Array or unresolved):
            continue
        place: Any = kwargs
        key: Any = name
        if name in positional and (index := positional.index(name)) < len(args):
            place, key = args, index
        elif name not in kwargs:
            defaults = dict(
                zip(positional[::-1], (function.__defaults__ or ())[::-1], strict=False)
            )
            defaults.update(function.__kwdefaults__ or {})
            if name not in defaults or name in positional[: code.co_posonlyargcount]:
                continue
            kwargs[name] = defaults[name]
        value = place[key]
        if unresolved:
            if isinstance(value, (int, float, _core.NumericBase)):
                raise unresolved
        elif not is_numeric:
            place[key] = make_array_view(value) if isinstance(value, _core.TracedTensor) else value
        elif type(value) is not kind and isinstance(value, (int, float, _core.NumericBase)):
            place[key] = kind(value)


def _rewritten(function: FunctionType, code: CodeType) -> FunctionType:
    """The function with other code. A function that it wraps is rewritten too."""
    cells = dict(zip(function.__code__.co_freevars, function.__closure__ or (), strict=True))
    if isinstance(wrapped := function.__dict__.get("__wrapped__"), FunctionType):

        def inner(*args: Any, **kwargs: Any) -> Any:
            return inline(wrapped, args, kwargs)

        inner.__dict__["__wrapped__"], inner.__name__ = wrapped, wrapped.__name__
        cells |= {name: CellType(inner) for name, it in cells.items() if _holds(it, wrapped)}
    elif code is function.__code__:
        return function
    closure = tuple([cells.get(name, _OPERATIONS_CELL) for name in code.co_freevars])
    made = FunctionType(code, function.__globals__, None, function.__defaults__, closure)
    made.__kwdefaults__, made.__qualname__ = function.__kwdefaults__, function.__qualname__
    return made


def _holds(cell: CellType, value: Any) -> bool:
    return cell != CellType() and cell.cell_contents is value


def inline(
    function: Callable[..., Any],
    args: Sequence[Any],
    kwargs: Mapping[str, Any] | None,
    *,
    is_kernel: bool = False,
    is_rewritten: bool = True,
) -> Any:
    """Calls a function with its control flow rewritten and its numbers converted."""
    if not thread.has_room:
        thread.has_room = True
        try:
            with room:
                return inline(
                    function, args, kwargs, is_kernel=is_kernel, is_rewritten=is_rewritten
                )
        finally:
            thread.has_room = False
    args, kwargs = list(args), dict(kwargs or {})
    if isinstance(function, MethodType):
        args.insert(0, function.__self__)
        function = function.__func__
    code, trouble = None, None
    if isinstance(function, FunctionType):
        if "__wrapped__" not in function.__dict__:
            _convert(function, args, kwargs, is_kernel)
        code = function.__code__
        if is_rewritten and OPERATIONS not in code.co_freevars:
            code, trouble = translation(function)
            function = _rewritten(function, code)
    elif isinstance(method := getattr(type(function), "__call__", None), FunctionType):  # noqa: B004
        if not is_in_package(method.__code__.co_filename):
            return inline(method, [function, *args], kwargs, is_kernel=is_kernel)

    has_succeeded = False
    _core.enter_call(code if is_kernel else None)
    thread.depth += 1
    try:
        result = function(*args, **kwargs)
        if thread.depth == 1 and thread.unlaunched:
            raise _core.CompileRuntimeError(next(iter(thread.unlaunched.values())))
        has_succeeded = True
        return result
    except NameError as error:
        _explain_unbound(error)
        raise
    except _core.CompileTypeError as error:
        if trouble and "run-time" in str(error):
            error.args = (f"{error}\n{trouble}",)
        raise
    finally:
        thread.depth -= 1
        if thread.depth == 0:
            thread.unlaunched.clear()
            thread.loops.clear()
        _core.leave_call(has_succeeded)


def _explain_unbound(error: NameError) -> None:
    """Says so if a variable has no value because of a run-time branch or loop."""
    words = str(error).split("'")
    if len(words) == 3 and "variable" in words[0] and (reason := _core.why_unbound(words[1])):
        last = error.__traceback__
        while last and last.tb_next:
            last = last.tb_next
        place = f"{last.tb_frame.f_code.co_filename}:{last.tb_lineno}: " if last else ""
        error.args = (f"{place}{reason}; give it a value of one kind before that",)
