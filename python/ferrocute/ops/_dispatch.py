"""Sends a call of an operator to the framework that its arrays are from."""

import functools
import sys
from typing import Any

from ferrocute import _core


def call(name: str, values: tuple[Any, ...], out: Any = None) -> Any:
    """The result of an operator, given a value or None for each of its parameters."""
    if "torch" in sys.modules:
        import torch

        is_eager = not torch.compiler.is_dynamo_compiling()
        if is_eager and (done := _core.attempt_operator(name, values, out, None)):
            outputs, names = done
            return outputs[0] if names is None else _recorders()[name](*values, done)
        tensors = [it for it in (*values, out) if isinstance(it, torch.Tensor)]
        if tensors and not (is_eager and _core.can_skip_dispatcher(tensors)):
            from ferrocute.torch import _operators as torch_operators

            return torch_operators.call(name, values, out)[0]
    if jax := sys.modules.get("jax"):
        if isinstance(out, jax.Array):
            raise TypeError(f"{name}: `out` is a JAX array, which cannot be written; leave it out")
        if out is None and any(isinstance(it, jax.Array) for it in values):
            from ferrocute.jax import _operators as jax_operators

            return jax_operators.call(name, values)[0]
    return _core.run_operator(name, values, out, False)[0]


@functools.cache
def _recorders() -> Any:
    from ferrocute.torch._operators import RECORDERS

    return RECORDERS
