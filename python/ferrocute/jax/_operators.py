"""The library's operators for JAX's arrays, all made from their descriptors.

They work with `jit`, `grad`, `vmap`, `shard_map` and `export`.
"""

from __future__ import annotations

import functools
import itertools
import math
from collections import OrderedDict
from collections.abc import Sequence
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp

from ferrocute import _core, kernels
from ferrocute.jax import _sharding
from ferrocute.jax._call import cutlass_call
from ferrocute.jax._types import TensorSpec

Arrays = dict[str, Any]

_OPERATORS = {it.name: it for it in _core.describe_operators()}


def call(name: str, values: Sequence[Any], transposed: Sequence[bool] = ()) -> list[Any]:
    """The outputs of an operator. An array is read with its last two dimensions swapped where
    `transposed` says so, which needs no copy."""
    operator, arrays, options = _OPERATORS[name], {}, {}
    for parameter, value in zip(operator.parameters, values, strict=True):
        if parameter.kind == "Input" and value is not None:
            arrays[parameter.name] = jnp.asarray(value)
        else:
            options[parameter.name] = value
    given = list(arrays.values())
    arrays = dict(zip(arrays, _sharding.vary_with(given, given), strict=True))
    swapped = [*itertools.compress(operator.names, transposed)]
    own = _Call(operator, options, swapped)
    run = own.differentiable(arrays) if operator.is_differentiable else own.run
    return list(run(False, arrays).values())


class _Call(NamedTuple):
    """An operator, its arguments other than arrays, and the names of the transposed arrays."""

    operator: Any
    options: dict[str, Any]
    transposed: list[str]

    def differentiable(self, inputs: Arrays) -> Any:
        """`run`, with the backward pass of the descriptor."""
        function = jax.custom_vjp(self.run, nondiff_argnums=(0,))
        types = {name: jax.typeof(array) for name, array in inputs.items()}
        result = self.infer(False, inputs)[0][0]

        def forward(needs_gradient: bool, primals: Arrays) -> Any:
            arrays = {name: it.value for name, it in primals.items()}
            # Only arrays pass to `backward`, so the wanted gradients are the keys of a dictionary.
            wanted = {name: None for name, it in primals.items() if it.perturbed}
            steps = _core.plan_backward(self.operator.name, list(wanted))
            read = {name for _, arguments, _ in steps for name, _ in arguments}
            outputs = function(True, arrays)
            known = {name: it for name, it in (arrays | outputs).items() if name in read}
            names = [it[0] for it in self.infer(needs_gradient, arrays)]
            return OrderedDict((name, outputs[name]) for name in names), (known, wanted)

        def backward(_: bool, residuals: Any, gradients: Arrays) -> tuple[Arrays]:
            (saved, wanted), found = residuals, dict.fromkeys(types)
            if isinstance(gradients[result], jax.custom_derivatives.SymbolicZero):
                return (found,)
            known = self.options | saved | {"dy": gradients[result]}
            for operator, arguments, results in _core.plan_backward(self.operator.name, [*wanted]):
                known |= {f"{name}_dtype": types[name].dtype for name in results}
                values = [known.get(name) for name, _ in arguments]
                flags = [flag != (name in self.transposed) for name, flag in arguments]
                for name, gradient in zip(results, call(operator, values, flags), strict=True):
                    gradient = gradient.mT if name in self.transposed else gradient
                    is_broadcast = gradient.shape != (shape := types[name].shape)
                    found[name] = gradient.sum(0).reshape(shape) if is_broadcast else gradient
            return (found,)

        function.defvjp(forward, backward, symbolic_zeros=True)
        return function

    def values(self, arrays: Arrays) -> tuple[Any, ...]:
        """The operator's arguments, as its descriptor sees them."""
        known = self.options | arrays
        for name in self.transposed:
            *batch, rows, columns = arrays[name].shape
            known[name] = jax.ShapeDtypeStruct((*batch, columns, rows), arrays[name].dtype)
        return tuple(known[name] for name in self.operator.names)

    def infer(self, needs_gradient: bool, arrays: Arrays) -> list[Any]:
        return _core.infer_outputs(self.operator.name, self.values(arrays), None, needs_gradient)

    def kernel_shape(self, name: str, shape: Sequence[Any]) -> tuple[Any, ...]:
        """A shape with its leading dimensions merged, or without a batch that is broadcast."""
        count = len(shape) + 1 - self.operator.ranks[name]
        batch = math.prod(shape[:count])
        is_dropped = self.operator.broadcasts and batch == 1
        return (*([] if is_dropped else [batch]), *shape[count:])

    def run(self, needs_gradient: bool, arrays: Arrays) -> Arrays:
        """The outputs by name, the result first."""
        outputs = self.infer(needs_gradient, arrays)
        folded = {
            name: it.reshape(self.kernel_shape(name, it.shape)) for name, it in arrays.items()
        }
        launch = self.launch_batched if self.operator.broadcasts else self.launch
        made = launch(needs_gradient, folded)
        shapes = {name: shape for name, shape, _, is_output, _ in outputs if is_output}
        return OrderedDict((name, made[name].reshape(shape)) for name, shape in shapes.items())

    def launch_batched(self, needs_gradient: bool, arrays: Arrays) -> Any:
        """`launch`, for which `vmap` merges its dimension into the operator's batch dimension."""
        launch = jax.custom_batching.custom_vmap(functools.partial(self.launch, needs_gradient))

        @launch.def_vmap
        def rule(size: Any, are_mapped: Any, arrays: Arrays) -> Any:
            (is_mapped,), ranks = are_mapped, self.operator.ranks
            # Each array's own batch dimension, if it has one, and its other dimensions.
            batches = {n: it.shape[is_mapped[n] : 1 - ranks[n]] for n, it in arrays.items()}
            batch = next(filter(None, batches.values()), ())

            def fold(name: str, array: Any) -> Any:
                if not (is_mapped[name] or batches[name]):
                    return array
                rest = array.shape[1 - ranks[name] :]
                array = array[:, None] if batch and not batches[name] else array
                whole = jnp.broadcast_to(array, (size, *batch, *rest))
                return whole.reshape(size * math.prod(batch), *rest)

            made = launch({name: fold(name, it) for name, it in arrays.items()})
            outputs = {
                n: it.reshape(size, *batch, *it.shape[1 - ranks[n] :]) for n, it in made.items()
            }
            return outputs, dict.fromkeys(outputs, True)

        return launch(arrays)

    def launch(self, needs_gradient: bool, arrays: Arrays) -> Arrays:
        """Calls the kernel on arrays that have its modes, and gives all that it writes."""
        operator, values = self.operator, self.values(arrays)
        options, classes = _core.specialize_compact(
            operator.name, values, self.transposed, needs_gradient
        )
        inputs = {name: arrays[name] for name in operator.names if name in arrays}
        inferred = self.infer(needs_gradient, arrays)
        outputs = {name: jax.ShapeDtypeStruct(shape, dtype) for name, shape, dtype, *_ in inferred}

        def spec(name: str, array: Any) -> TensorSpec:
            """Promises only what decides the accesses' width, so few kernels serve every shape."""
            (extent, width, alignment), last = classes[name], array.ndim - 1
            return TensorSpec(
                mode=(*range(last - 1), last, last - 1) if name in self.transposed else None,
                divisibility=(*[1] * last, extent or width),
                ptr_assumed_align=alignment,
            )

        static = {
            n: (operator.ranks[n] - 1, *it[:2]) for n, it in classes.items() if it[0] is not None
        }
        made = cutlass_call(
            _launch,
            output_shape_dtype=list(outputs.values()),
            input_spec=list(map(spec, inputs, inputs.values())),
            output_spec=list(map(spec, outputs, outputs.values())),
            kernel=operator.kernel,
            names=(*inputs, *outputs),
            options=tuple(options.items()),
            classes=tuple(static.items()),
        )(*inputs.values())
        return dict(zip(outputs, made, strict=True))


def _launch(
    stream: Any, *tensors: Any, kernel: str, names: Any, options: Any, classes: Any
) -> None:
    arguments = dict([*zip(names, tensors, strict=True), *options])
    kernels._launch(kernel, stream, arguments, dict(classes))
