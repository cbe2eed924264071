"""Python functions as arguments of operators, which take only tensors and numbers.

A graph names a function by a number. That stands for a copy of the function with closure cells of
its own, and `torch.compile` reuses the graph only for a function with the same code and closure.
Whatever else the function reads is guarded when the operator runs, as in any direct call.
"""

from __future__ import annotations

import functools
import secrets
import threading
import types
from collections.abc import Callable
from typing import Any

import torch
from torch._dynamo.comptime import comptime

from ferrocute._jit import guards

_MAX_DEPTH = 16
_EMPTY = object()

# Graphs hold their numbers for good. Those are random, so that no other process has the same.
_by_number: dict[int, Any] = {}
_by_code: dict[Any, list[int]] = {}
_found = threading.local()


def lookup(number: int) -> Any:
    """The function that a graph names, or None if the graph comes from another process."""
    return _by_number.get(number)


def number_of(function: Callable[..., Any]) -> int | None:
    """A function's number. It is None where Dynamo cannot guard it, and must break the graph."""
    if not torch.compiler.is_dynamo_compiling():
        return _register(_copy(function))
    comptime(_guard)
    return _guarded_number()


@torch.compiler.disable(reason="a function reads an object that the compiled code makes or changes")
def call_outside_graph(function: Callable[..., Any], *arguments: Any) -> Any:
    """Makes a call for which `number_of` gave None, after breaking Dynamo's graph."""
    return function(*arguments)


@torch.compiler.assume_constant_result
def _guarded_number() -> int | None:
    return vars(_found).pop("number", None)


def _register(function: Any) -> int:
    numbers = _by_code.setdefault(getattr(function, "__code__", type(function)), [])
    for number in numbers:
        if _matches(function, _by_number[number]):
            return number
    numbers.append(number := secrets.randbits(62))
    _by_number[number] = function
    return number


def _contents(cell: types.CellType) -> Any:
    return _EMPTY if cell == types.CellType() else cell.cell_contents


def _parts(value: Any) -> tuple[Any, ...] | None:
    """What a function or a tuple is made of, or None for an object that counts by its identity."""
    cls = type(value)
    if cls is types.FunctionType:
        cells = tuple(map(_contents, value.__closure__ or ()))
        keywords = tuple((value.__kwdefaults__ or {}).items())
        parts = (value.__code__, value.__globals__, value.__defaults__, keywords, cells)
        return None if vars(value) or any(it is value for it in cells) else parts
    if cls is functools.partial and not vars(value):
        return value.func, value.args, tuple(value.keywords.items())
    if cls is types.MethodType:
        return value.__func__, value.__self__
    return value if cls is tuple else None


def _make(cls: type, parts: tuple[Any, ...]) -> Any:
    """The inverse of `_parts`."""
    if cls is types.FunctionType:
        code, scope, defaults, keywords, contents = parts
        cells = tuple(types.CellType(*[it][: it is not _EMPTY]) for it in contents)
        made = types.FunctionType(code, scope, None, defaults, cells or None)
        made.__kwdefaults__ = dict(keywords) or None
        return made
    if cls is functools.partial:
        return functools.partial(parts[0], *parts[1], **dict(parts[2]))
    return types.MethodType(*parts) if cls is types.MethodType else parts


def _copy(value: Any, depth: int = 0) -> Any:
    """A function that later assignments to its closure's variables do not change."""
    if depth == _MAX_DEPTH or (parts := _parts(value)) is None:
        return value
    made = _make(type(value), tuple(_copy(it, depth + 1) for it in parts))
    if type(value) is types.FunctionType:
        made.__annotations__, made.__qualname__ = value.__annotations__, value.__qualname__
    return made


def _matches(value: Any, copy: Any, depth: int = 0) -> bool:
    """Whether a value is what a copy was made of, or is made of the same."""
    if value is copy or type(value) is not type(copy):
        return value is copy
    if type(value) in (int, str, float):
        return value.hex() == copy.hex() if type(value) is float else value == copy
    left, right = _parts(value), _parts(copy)
    if depth == _MAX_DEPTH or left is None or right is None or len(left) != len(right):
        return False
    return all(_matches(x, y, depth + 1) for x, y in zip(left, right, strict=True))


def _guard(context: Any) -> None:
    """Runs while Dynamo traces `number_of`, and guards the graph on that call's function.

    Dynamo has no public way to do so. If its classes are not as expected, the graph breaks.
    """
    _found.number = None
    try:
        tracer = context._i_will_not_complain_if_bc_breaks_InstructionTranslator()
        variable = context.get_local("function")._i_will_not_complain_if_bc_breaks_VariableTracker()
        function = _guarded_value(tracer.output, variable, 0)
        if not _has_pending_change(tracer.output.side_effects, function):
            _found.number = _register(function)
    except (AttributeError, ImportError, NotImplementedError, TypeError):
        pass


def _guarded_value(graph: Any, variable: Any, depth: int) -> Any:
    """A copy of the value of one of Dynamo's variables, on which the graph is then guarded."""
    from torch._dynamo import variables
    from torch._dynamo.guards import install_guard

    def value_of(part: Any) -> Any:
        return _guarded_value(graph, part, depth + 1)

    variable = variable.realize()
    if depth == _MAX_DEPTH:
        raise NotImplementedError
    if isinstance(variable, variables.UserMethodVariable):
        return types.MethodType(variable.fn, value_of(variable.obj))
    if isinstance(variable, variables.ConstantVariable):
        return variable.as_python_constant()
    if isinstance(variable, variables.SymNodeVariable):
        return variable.evaluate_expr(graph)
    if (source := variable.source) is not None:
        copy = _copy(eval(source.name, {"L": graph.local_scope, "G": graph.global_scope}))

        def function_match(builder: Any, guard: Any) -> None:
            builder.get_guard_manager(guard).add_lambda_guard(
                lambda value: _matches(value, copy),
                [f"{source.name} has the same code and closure"],
                guard.user_stack,
            )

        install_guard(source.make_guard(function_match))
        return copy
    # It was made by the code that is being compiled.
    if isinstance(variable, variables.NestedUserFunctionVariable):
        cells = variable.closure.items if variable.closure else ()
        contents = tuple(value_of(graph.side_effects.load_cell(cell)) for cell in cells)
        defaults = value_of(variable.defaults) if variable.defaults else None
        keywords = variable.kwdefaults.items.items() if variable.kwdefaults else ()
        if variable in graph.side_effects.store_attr_mutations:
            raise NotImplementedError
        pairs = tuple((value_of(key.vt), value_of(it)) for key, it in keywords)
        code = variable.code.as_python_constant()
        made = _make(types.FunctionType, (code, variable.f_globals, defaults, pairs, contents))
        if variable.annotations:
            flat = variable.annotations.as_python_constant()
            made.__annotations__ = dict(zip(flat[::2], flat[1::2], strict=True))
        return made
    if isinstance(variable, variables.FunctoolsPartialVariable):
        named = {name: value_of(it) for name, it in variable.keywords.items()}
        return functools.partial(value_of(variable.func), *map(value_of, variable.args), **named)
    if type(variable) in (variables.TupleVariable, variables.ListVariable):
        return variable.python_type()(map(value_of, variable.items))
    raise NotImplementedError


def _has_pending_change(effects: Any, function: Any) -> bool:
    """Whether the compiled code has changed something that the function can read.

    Dynamo makes such changes only after the graph has run, so the operator would miss them.
    """
    from torch._dynamo import variables

    changed = [
        (address, variable)
        for address, variable in effects.id_to_variable.items()
        if variable.source is not None and effects.is_modified(variable)
    ]
    if not changed:
        return False
    if (found := guards.snapshot(None, [function], [])) is None:
        return True
    for address, variable in changed:
        names = effects.store_attr_mutations.get(variable)
        if isinstance(variable, variables.CellVariable):
            return True
        if names and any(found.can_read(it) or found.reads_global(it) for it in names):
            return True
        if not names and address in found.seen:
            return True
    return False
