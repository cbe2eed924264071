"""`ferrocute.torch.op`."""

from __future__ import annotations

import hashlib
import itertools
import os
import re
from collections.abc import Callable, Iterable, Mapping
from typing import Any

import torch
from torch.compiler import is_dynamo_compiling

from ferrocute import _core
from ferrocute.torch import _arguments, _library
from ferrocute.torch._arguments import Argument, bind, flatten, nest
from ferrocute.torch._library import refuse_tangents

_Allocate = Callable[..., torch.Tensor]
# The library's operators, which are registered when first needed.
_RESERVED = {it.name for it in _core.describe_operators()}


def op(
    function: _core.CompiledFunction,
    *,
    outputs: str | Iterable[str] | Mapping[str, _Allocate | None] = (),
    backward: Callable[..., Any] | None = None,
    setup_context: Callable[..., None] | None = None,
    name: str | None = None,
) -> Any:
    """Makes a compiled or loaded function work eagerly and under `torch.compile`.

    The result takes the function's arguments, and runs on PyTorch's current stream. Its attribute
    `overload` is the registered operator, `torch.ops.ferrocute.<name>.default`.

    `outputs` names written tensors that it allocates and returns instead of taking them. Their
    layouts follow from the signature, or a mapping gives for each name a function that makes the
    tensor from the remaining arguments.

    `setup_context(ctx, inputs, output)` and `backward(ctx, *gradients)` are as for
    `torch.autograd.Function`. Without them, a call that needs a gradient raises.
    """
    if not isinstance(function, _core.CompiledFunction):
        raise TypeError(f"`op` takes what `cute.compile` or `load_module` gives, not {function!r}")
    title = function.function_name
    described, has_result = _core.describe_arguments(function)
    if has_result:
        raise _core.UnsupportedError(
            f"{title} returns a number; an op gives its results in tensors"
        )
    variants = [{it[0]: Argument(*it) for it in variant} for variant in described]
    arguments = variants[0]
    outputs = [outputs] if isinstance(outputs, str) else outputs
    makers = dict(outputs) if isinstance(outputs, Mapping) else dict.fromkeys(outputs)
    inputs = [argument for key, argument in arguments.items() if key not in makers]
    leaves = list(_arguments.leaves(inputs))
    for key in makers:
        found = arguments.get(key)
        if found is None or found.kind != "Tensor" or not found.details.is_written:
            raise ValueError(f"{title} has no tensor argument `{key}` that it writes")
    _check_backward(title, leaves, bool(makers), backward, setup_context)

    allocate = _allocator(title, variants, makers) if makers else None
    eager = _core.EagerCall(function, list(makers), allocate)
    attempt, defaults = eager.attempt, eager.defaults

    def run(*flat: Any) -> Any:
        return eager.run(nest(inputs, iter(flat)))

    def fake(*flat: Any) -> Any:
        for leaf, value in zip(leaves, flat, strict=True):
            if leaf.kind == "Tensor" and len(variants) == 1:
                _arguments.check_rank(title, leaf, value)
        return allocate and allocate(*nest(inputs, iter(flat)))

    schema = f"({_arguments.schema(inputs)}) -> ({', '.join(['Tensor'] * len(makers))})"
    if name is None:
        has_python = backward is not None or any(makers.values())
        name = _new_name(title, repr((function, function.ptx, schema, list(makers))), has_python)
    elif not re.fullmatch(r"[A-Za-z]\w*", name, re.ASCII):
        raise ValueError(f"an op's name is an identifier that starts with a letter, not {name!r}")
    elif re.sub("_(out|backward)$", "", name) in _RESERVED or _library.is_defined(name):
        raise ValueError(f"the name `{name}` is taken in `torch.ops.ferrocute`")
    gradients = _flat_backward(title, inputs, backward, setup_context) if backward else ()
    overload = _library.define(name, schema, run, fake, *gradients)

    def call(*args: Any, **kwargs: Any) -> Any:
        if not is_dynamo_compiling():
            result = attempt(args, kwargs)
            if result is not NotImplemented:
                return result
        flat = flatten(title, inputs, bind(title, inputs, defaults, args, kwargs))
        refuse_tangents(title, flat)
        return overload(*flat)

    # Dynamo limits how often one code object is compiled, so each op has its own.
    call.__code__ = call.__code__.replace(co_name=name)
    call.__name__ = call.__qualname__ = title
    call.__doc__ = f"{title}({', '.join(it.path for it in inputs)}), as `{overload}`."
    vars(call)["overload"] = overload
    return call


def _new_name(title: str, identity: str, has_python: bool) -> str:
    """PyTorch's disk caches know an operator by its name alone, so that must stand for all of it.

    Nothing can stand for what a Python function will do, so such an op's name is never used again.
    """
    digest = (
        os.urandom(6).hex() if has_python else hashlib.sha256(identity.encode()).hexdigest()[:12]
    )
    stem = re.sub(r"\W", "_", title, flags=re.ASCII).lstrip("_0123456789") or "op"
    names = (f"{stem}_{digest}{count or ''}" for count in itertools.count())
    return next(name for name in names if not _library.is_defined(name))


def _allocator(
    title: str, variants: list[dict[str, Argument]], outputs: dict[str, _Allocate | None]
) -> Callable[..., Any]:
    """Makes the outputs for the first variant that the inputs fit, else for the last."""
    arguments, *others = variants
    inputs = [argument for key, argument in arguments.items() if key not in outputs]

    def checked(key: str, make: _Allocate) -> _Allocate:
        if not callable(make):
            raise TypeError(f"{title}: `outputs` must give a function for `{key}`, not {make!r}")
        count = 1 + max((at for at, it in enumerate(inputs) if it.kind != "stream"), default=-1)

        def allocate(*values: Any) -> torch.Tensor:
            flat = flatten(title, inputs, values)
            tensor = make(*nest(inputs, iter(flat))[:count])
            if not isinstance(tensor, torch.Tensor) or any(
                isinstance(it, torch.Tensor) and torch._C._is_alias_of(tensor, it) for it in flat
            ):
                raise TypeError(f"{title}: the function for `{key}` must give a new tensor")
            return tensor

        return allocate

    makers = [
        _arguments.allocator(title, inputs, arguments[key]) if make is None else checked(key, make)
        for key, make in outputs.items()
    ]

    def make_all(*values: Any) -> tuple[torch.Tensor, ...]:
        return tuple([make(*values) for make in makers])

    own = makers[0] if len(makers) == 1 else make_all
    if not others:
        return own
    later = _allocator(title, others, outputs)
    return lambda *values: (own if _arguments.fits(title, inputs, values) else later)(*values)


def _check_backward(
    title: str, leaves: list[Argument], has_outputs: bool, backward: Any, setup_context: Any
) -> None:
    if backward is None:
        if setup_context is not None:
            raise ValueError(f"{title}: `setup_context` is of no use without `backward`")
        return
    if not callable(backward):
        raise TypeError(f"{title}: `backward` must be a function, not {backward!r}")
    written = [f"`{it.path}`" for it in leaves if it.kind == "Tensor" and it.details.is_written]
    if written or not has_outputs:
        raise ValueError(
            f"{title}: an op with a backward returns all that it writes, so `outputs` must name "
            f"{' and '.join(written) or 'a tensor'}"
        )


def _flat_backward(
    title: str, inputs: list[Argument], backward: Any, setup_context: Any
) -> tuple[Callable[..., Any], Callable[..., None]]:
    """The user's functions, which see the op's arguments, for the operator's flat ones."""
    arguments = inputs

    def save(ctx: Any, inputs: tuple[Any, ...], output: Any) -> None:
        if setup_context is not None:
            setup_context(ctx, tuple(nest(arguments, iter(inputs))), output)

    def differentiate(ctx: Any, *gradients: Any) -> tuple[Any, ...]:
        needs = ctx.needs_input_grad
        ctx.needs_input_grad = tuple(nest(arguments, iter(needs)))
        try:
            found = backward(ctx, *gradients)
        finally:
            ctx.needs_input_grad = needs
        found = found if isinstance(found, (tuple, list)) else (found,)
        return tuple(_arguments.spread(title, arguments, found))

    return differentiate, save
