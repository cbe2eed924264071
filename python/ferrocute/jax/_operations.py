"""The library's differentiable operations for JAX's arrays."""

from __future__ import annotations

from typing import Any

import jax
import jax.numpy as jnp

from ferrocute import _core
from ferrocute._core import _cute
from ferrocute._operations import New, Operation, Values
from ferrocute.jax import _sharding, _types
from ferrocute.jax._call import cutlass_call

# The elements and the bytes of the widest access.
_MAX_WIDTH, _MAX_BYTES = 8, 16


def call(operation: Operation, values: Values) -> Any:
    """The result of an operation. It works with `jit`, `vmap`, `grad` and `shard_map`."""
    settings = {name: values[name] for name in operation.settings}
    numbers = {name: it for name, it in settings.items() if isinstance(it, (int, float))}
    first = operation.tensors[0]

    def outputs(tensors: Values, is_kept: bool) -> list[tuple[str, Any]]:
        described = operation.outputs(tensors | settings, is_kept)
        return list(_run(operation.name, tensors, numbers, described).items())

    @jax.custom_vjp
    def function(tensors: Values) -> Any:
        return outputs(tensors, False)[0][1]

    def forward(primals: Values) -> tuple[Any, tuple[Values, Values]]:
        tensors = {name: it.value for name, it in primals.items()}
        wanted = [name for name, it in primals.items() if it.perturbed]
        for name in wanted:
            operation.refuse_gradient(name)
        made = outputs(tensors, True)
        known = tensors | dict(made)
        saved = {own: known[name] for name, own in operation.saved.items() if name in known}
        # Only arrays pass to the backward function, so an empty one stands for each dtype.
        return made[0][1], (saved, {name: jnp.zeros(0, tensors[name].dtype) for name in wanted})

    def backward(kept: tuple[Values, Values], dy: Any) -> tuple[Values]:
        found: Values = {}
        if not isinstance(dy, jax.custom_derivatives.SymbolicZero):
            saved = {name: kept[0][name] for name in operation.saved.values() if name in kept[0]}
            dtypes = {first: values[first].dtype} | {name: it.dtype for name, it in kept[1].items()}
            gradients = operation.gradients(saved, dtypes)
            written = gradients | operation.workspace(gradients)
            found = _run(f"{operation.name}_backward", {"dy": dy, **saved}, numbers, written)
        return ({name: found.get(f"d{name}") for name in given},)

    function.defvjp(forward, backward, symbolic_zeros=True)
    given = [name for name in operation.tensors if values[name] is not None]
    arrays = [jnp.asarray(values[name]) for name in given]
    return function(dict(zip(given, _sharding.vary_with(arrays, arrays), strict=True)))


def _run(kernel: str, tensors: Values, numbers: Values, outputs: dict[str, New]) -> Values:
    columns = next(it.shape[1] for it in tensors.values() if it.ndim == 2)
    width = _types.known_divisor(columns, _MAX_WIDTH)
    results = [
        jax.ShapeDtypeStruct(shape, jnp.float32 if dtype is None else dtype)
        for shape, dtype in outputs.values()
    ]

    def spec(name: str, array: Any) -> _types.TensorSpec:
        """Promises only what decides the accesses' width, so that few kernels serve every shape."""
        own = width if array.ndim == 2 or name in ("weight", "bias") else 1
        return _types.TensorSpec(
            divisibility=(*[1] * (array.ndim - 1), own),
            ptr_assumed_align=min(own * array.dtype.itemsize, _MAX_BYTES),
        )

    made = cutlass_call(
        _launch,
        output_shape_dtype=results,
        input_spec=list(map(spec, tensors, tensors.values())),
        output_spec=list(map(spec, outputs, results)),
        kernel=kernel,
        names=(*tensors, *outputs),
        numbers=tuple(numbers.items()),
        longest=_core.length_class(columns) if isinstance(columns, int) else None,
    )(*tensors.values())
    return dict(zip(outputs, made, strict=True))


def _launch(
    stream: Any, *tensors: Any, kernel: str, names: Any, numbers: Any, longest: Any
) -> None:
    arguments = dict([*zip(names, tensors, strict=True), *numbers])
    _cute._launch_rows(kernel, arguments, stream, longest, None)
