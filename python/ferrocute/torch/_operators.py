"""The library's operators in PyTorch, all made from their descriptors.

Each is registered as `torch.ops.ferrocute.NAME`, and as `NAME_out` if it takes `out=`, with a fake
form and a backward pass. An eager call skips the dispatcher, and is recorded for autograd here.
"""

from __future__ import annotations

import functools
import itertools
from typing import Any, NamedTuple

import torch

from ferrocute import _core
from ferrocute.torch import _library

_SCHEMA_TYPES = {
    "Input": "Tensor",
    "Float": "float",
    "Integer": "int",
    "Bool": "bool",
    "Text": "str",
    "DType": "ScalarType",
    # A graph names a Python function by a number.
    "ScalarFunction": "int",
    "VectorFunction": "int",
}


def call(name: str, values: tuple[Any, ...], out: Any = None) -> Any:
    """The outputs of an operator, through the dispatcher."""
    operator = _OPERATORS[name]
    tensors = [*[values[at] for at in operator.tensors], out]
    if not all(it is None or isinstance(it, torch.Tensor) for it in tensors):
        raise TypeError(f"{name}: PyTorch can follow a call only if all operands are its tensors")
    _library.refuse_tangents(name, tensors)
    arguments = list(values)
    for at in operator.functions:
        if values[at] is not None:
            # This imports Dynamo, which takes a second.
            from ferrocute.torch import _functions

            arguments[at] = _functions.number_of(values[at])
            if arguments[at] is None:
                return _functions.call_outside_graph(call, name, values, out)
    if out is not None:
        _OVERLOADS[f"{name}_out"](*arguments, out)
        return [out]
    outputs = _OVERLOADS[name](*arguments)
    return outputs if operator.returns_list else [outputs]


def _apply(name: str, values: tuple[Any, ...]) -> Any:
    """The outputs of a call in a backward pass, which skips the dispatcher if it can."""
    done = _core.attempt_operator(name, values, None, None)
    if done is None:
        return call(name, values)
    return done[0] if done[1] is None else [RECORDERS[name](*values, done)]


class _Backward(NamedTuple):
    """The calls of a backward pass, and what they need of the forward call.

    Each dictionary maps a name in those calls to a position among the forward values and outputs.
    """

    steps: list[Any]
    tensors: dict[str, int]
    options: dict[str, int]
    dtypes: dict[str, int]
    shapes: dict[str, int]


@functools.cache
def _plan(name: str, needs_gradient: tuple[bool, ...], outputs: tuple[str, ...]) -> _Backward:
    operator = _OPERATORS[name]
    steps = _core.plan_backward(name, [*itertools.compress(operator.names, needs_gradient)])
    read = {it for _, arguments, _ in steps for it, _ in arguments}
    tensors: dict[str, int] = {}
    options: dict[str, int] = {}
    for at, it in enumerate(operator.names + outputs):
        if it in read:
            is_tensor = at in operator.tensors or it in outputs
            (tensors if is_tensor else options)[it] = at
    results = {it: operator.names.index(it) for *_, results in steps for it in results}
    dtypes = {f"{it}_dtype": at for it, at in results.items()}
    return _Backward(steps, tensors, options, dtypes, results if operator.broadcasts else {})


def _save(name: str, ctx: Any, values: tuple[Any, ...], outputs: tuple[str, ...]) -> None:
    """Keeps what the backward pass needs of a call's values, which end with the named outputs."""
    plan, kept = _plan(name, ctx.needs_input_grad, outputs), {}
    for option, at in plan.options.items():
        kept[option] = values[at]
    for option, at in plan.dtypes.items():
        kept[option] = values[at].dtype
    shapes = plan.shapes and [(it, values[at].shape) for it, at in plan.shapes.items()]
    ctx.call = plan, kept, shapes
    ctx.save_for_backward(*map(values.__getitem__, plan.tensors.values()))
    ctx.set_materialize_grads(False)


def _gradients(ctx: Any, dy: Any) -> dict[str, Any]:
    """The gradients of the inputs, by name."""
    found: dict[str, Any] = {}
    if dy is not None:
        plan, kept, shapes = ctx.call
        known = dict(zip(plan.tensors, ctx.saved_tensors, strict=True), dy=dy, **kept)
        for operator, arguments, results in plan.steps:
            values = [known[it].mT if is_swapped else known.get(it) for it, is_swapped in arguments]
            found.update(zip(results, _apply(operator, tuple(values)), strict=True))
        for name, shape in shapes:
            found[name] = found[name].sum_to_size(shape)
    return found


def _recorder(operator: Any) -> Any:
    """A function that puts an eager call, whose kernel has been launched, into autograd's graph.

    It takes the call's values, and then its outputs paired with their names. It gives the result.
    """

    def forward(ctx: Any, *values: Any) -> Any:
        outputs, names = values[-1]
        _save(operator.name, ctx, (*values[:-1], *outputs), (*names,))
        return outputs[0]

    def backward(ctx: Any, dy: Any) -> tuple[Any, ...]:
        return (*map(_gradients(ctx, dy).get, operator.names), None)

    title = operator.name.title().replace("_", "")
    function: Any = type(
        title, (torch.autograd.Function,), {"forward": forward, "backward": backward}
    )
    return function.apply


def _register(operator: Any) -> None:
    name, parameters = operator.name, operator.parameters
    # The positions of the tensors and of the Python functions among the parameters.
    operator.tensors = tuple(at for at, it in enumerate(parameters) if it.kind == "Input")
    operator.functions = tuple(at for at, it in enumerate(parameters) if "Function" in it.kind)

    def run(*values: Any, out: Any = None) -> Any:
        arguments = list(values)
        for at in operator.functions:
            if values[at] is not None:
                from ferrocute.torch import _functions

                arguments[at] = _functions.lookup(values[at])
                if arguments[at] is None:
                    own = parameters[at].name
                    raise RuntimeError(f"{name}: this graph's `{own}` belongs to another process")
        outputs = _core.run_operator(name, tuple(arguments), out, True)
        return outputs if operator.returns_list else outputs[0]

    def infer(values: tuple[Any, ...], out: Any = None) -> list[Any]:
        return [it for it in _core.infer_outputs(name, values, out, True) if it[3]]

    def fake(*values: Any) -> Any:
        outputs = [allocate(values, *it) for it in infer(values)]
        return outputs if operator.returns_list else outputs[0]

    def allocate(values: Any, _: str, shape: Any, dtype: str, __: bool, strides_like: Any) -> Any:
        new = functools.partial(values[operator.tensors[0]].new_empty, dtype=getattr(torch, dtype))
        if strides_like is not None:
            model, (outer, inner) = strides_like
            strides = values[operator.names.index(model)].stride()
            if strides[outer] < strides[inner]:
                shape[outer], shape[inner] = shape[inner], shape[outer]
                return new(shape).transpose(outer, inner)
        return new(shape)

    def save(ctx: Any, inputs: tuple[Any, ...], output: Any) -> None:
        outputs = output if operator.returns_list else [output]
        _save(name, ctx, (*inputs, *outputs), tuple(it[0] for it in infer(inputs)))
        ctx.mark_non_differentiable(*outputs[1:])

    def backward(ctx: Any, gradient: Any) -> tuple[Any, ...]:
        found = _gradients(ctx, gradient[0] if operator.returns_list else gradient)
        return tuple(map(found.get, operator.names))

    def run_out(*values: Any) -> None:
        run(*values[:-1], out=values[-1])

    def fake_out(*values: Any) -> None:
        infer(values[:-1], values[-1])

    inputs = ", ".join(
        f"{_SCHEMA_TYPES[it.kind]}{'?' * it.is_optional} {it.name}" for it in parameters
    )
    schema = f"({inputs}) -> Tensor{'[]' * operator.returns_list}"
    gradients = (backward, save) if operator.is_differentiable else ()
    _OVERLOADS[name] = _library.define(name, schema, run, fake, *gradients)
    if operator.is_differentiable:
        RECORDERS[name] = _recorder(operator)
    if operator.takes_out:
        schema = f"({inputs}, Tensor(a!) out) -> ()"
        _OVERLOADS[f"{name}_out"] = _library.define(f"{name}_out", schema, run_out, fake_out)


_OPERATORS = {it.name: it for it in _core.describe_operators()}
_OVERLOADS: dict[str, Any] = {}
RECORDERS: dict[str, Any] = {}
for _operator in _OPERATORS.values():
    _register(_operator)
