"""Defining the operators of `torch.ops.ferrocute`."""

from __future__ import annotations

from collections.abc import Callable
from typing import Any

import torch
from torch.autograd import forward_ad

_LIBRARY = torch.library.Library("ferrocute", "FRAGMENT")


def is_defined(name: str) -> bool:
    """Whether there is such an operator."""
    return hasattr(torch.ops.ferrocute, name)


def define(
    name: str,
    schema: str,
    run: Callable[..., Any],
    fake: Callable[..., Any],
    backward: Callable[..., Any] | None = None,
    setup_context: Callable[..., Any] | None = None,
) -> Any:
    """Defines an operator for good, since graphs refer to it by name, and gives its overload."""
    # A kernel is compiled for some strides, so Inductor must keep those that eager mode has.
    _LIBRARY.define(
        name + schema, tags=[torch.Tag.pt2_compliant_tag, torch.Tag.needs_exact_strides]
    )
    overload = getattr(torch.ops.ferrocute, name).default

    def trace(*values: Any) -> Any:
        if len({it.is_meta for it in values if isinstance(it, torch.Tensor)}) > 1:
            raise ValueError(f"{name}: meta tensors cannot be mixed with others")
        return fake(*values)

    _LIBRARY.impl(name, run, "CompositeExplicitAutograd")
    torch.library.register_fake(overload, trace, lib=_LIBRARY)
    if not (overload._schema.is_mutable or overload._schema.returns):
        # All that it can do is print or fail, and that must not be taken for dead code.
        _LIBRARY._register_effectful_op(overload.name(), torch._library.effects.EffectType.ORDERED)

    if backward is not None:
        torch.library.register_autograd(
            overload, backward, setup_context=setup_context, lib=_LIBRARY
        )
        return overload

    def without_gradient(keys: Any, *values: Any) -> Any:
        if torch.is_grad_enabled() and torch._C._any_requires_grad(*values):
            raise RuntimeError(
                f"{name} has no backward, but an argument requires grad; call it under "
                "`torch.no_grad()`, or use a form that returns its outputs and has a backward"
            )
        with torch._C._AutoDispatchBelowAutograd():
            return overload.redispatch(keys & torch._C._after_autograd_keyset, *values)

    _LIBRARY.impl(name, without_gradient, "Autograd", with_keyset=True)
    return overload


def refuse_tangents(name: str, values: list[Any]) -> None:
    """PyTorch would drop forward-mode gradients without a word."""
    if forward_ad._current_level >= 0:
        tensors = [it for it in values if isinstance(it, torch.Tensor)]
        if any(forward_ad.unpack_dual(it).tangent is not None for it in tensors):
            raise NotImplementedError(f"{name} does not support forward-mode differentiation")
