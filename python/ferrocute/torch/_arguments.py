"""A function's arguments as an operator's: a flat list of tensors and numbers.

Dynamo traces `bind` and `flatten`, so they are plain Python.
"""

from __future__ import annotations

import math
from collections.abc import Callable, Iterable, Iterator, Sequence
from typing import Any, NamedTuple

import torch

from ferrocute import _core
from ferrocute._jit import hints
from ferrocute.torch._dtypes import dtype

_NUMBERS = (int, float, torch.SymInt, torch.SymFloat, torch.SymBool)


class Promises(NamedTuple):
    """What the signature says of a tensor. A symbol is a pair of its index and divisibility."""

    dtype: torch.dtype
    shape: list[Any]
    strides: list[Any]
    is_on_gpu: bool
    is_written: bool
    # The mode along which PyTorch counts pairs of elements, if there is one.
    packed: int | None


class Argument:
    """An argument, or an item of one, as `_core.describe_arguments` gives it."""

    def __init__(self, path: str, kind: str, details: Any) -> None:
        self.path, self.kind, self.details = path, kind, details
        if kind == "Tensor":
            self.details = Promises(dtype(details[0]), *details[1:])
        elif kind == "tuple":
            self.details = [Argument(*item) for item in details]
        elif kind == "pointer" or kind == "stream" and "[" in path:
            thing = "a raw pointer" if kind == "pointer" else "a stream inside a tuple"
            raise _core.UnsupportedError(
                f"argument `{path}` is {thing}, which PyTorch cannot follow; compile a function "
                "that takes tensors, and a stream by itself"
            )


def leaves(arguments: Iterable[Argument]) -> Iterator[Argument]:
    """Those that the operator takes."""
    for argument in arguments:
        if argument.kind == "tuple":
            yield from leaves(argument.details)
        elif argument.kind not in ("stream", "constant"):
            yield argument


def schema(arguments: Iterable[Argument]) -> str:
    """The operator's parameters. They are numbered, since a schema reserves many words."""
    parts = []
    for index, leaf in enumerate(leaves(arguments)):
        mark = f"(a{index}!)" if leaf.kind == "Tensor" and leaf.details.is_written else ""
        parts.append(f"{leaf.kind}{mark} arg{index}")
    return ", ".join(parts)


def bind(
    name: str,
    arguments: list[Argument],
    defaults: dict[str, Any],
    args: tuple[Any, ...],
    kwargs: dict[str, Any],
) -> list[Any]:
    """The value of each argument in a call."""
    names = [argument.path for argument in arguments]
    if len(args) > len(names):
        raise _misuse(name, names, f"it takes {len(names)} arguments, but got {len(args)}")
    rest = names[len(args) :]
    for key in kwargs:
        if key not in rest:
            problem = f"`{key}` is given twice" if key in names else f"there is no argument `{key}`"
            raise _misuse(name, names, problem)
    for key in rest:
        if key not in kwargs and key not in defaults:
            raise _misuse(name, names, f"argument `{key}` is missing")
    return [*args, *[kwargs[key] if key in kwargs else defaults[key] for key in rest]]


def _misuse(name: str, names: list[str], problem: str) -> TypeError:
    return TypeError(f"{name}({', '.join(names)}): {problem}")


def flatten(name: str, arguments: list[Argument], values: Sequence[Any]) -> list[Any]:
    """The operator's values for the function's."""
    flat = []
    for argument, value in zip(arguments, values, strict=True):
        kind, wanted = argument.kind, ""
        if kind == "tuple":
            items = _items(value)
            if items is not None and len(items) == len(argument.details):
                flat += flatten(name, argument.details, items)
            else:
                wanted = f"a tuple of {len(argument.details)} items"
        elif kind == "constant":
            if not (value is None or value is argument.details or value == argument.details):
                wanted = f"the constant {argument.details!r}"
        elif kind == "Tensor":
            flat.append(value)
            wanted = "" if isinstance(value, torch.Tensor) else "a PyTorch tensor"
        elif kind != "stream":
            flat.append(value if isinstance(value, _NUMBERS) else _number(value))
            wanted = "a number" if flat[-1] is None else ""
        if wanted:
            problem = f"it must be {wanted}, not this {type(value).__name__}"
            raise TypeError(f"{name}: argument `{argument.path}`: {problem}")
    return flat


def _items(value: Any) -> Sequence[Any] | None:
    if isinstance(value, (tuple, list)):
        return value
    if hasattr(value, "__dataclass_fields__") and not hasattr(value, "__c_pointers__"):
        import dataclasses

        return [getattr(value, field.name) for field in dataclasses.fields(value)]
    return None


def _number(value: Any) -> Any:
    if isinstance(value, _core.NumericBase):
        return value.value
    return value.item() if hints.convention(type(value))[0] == "number" else None


def nest(arguments: list[Argument], flat: Iterator[Any]) -> list[Any]:
    """The function's values for the operator's, with None for streams and constants."""
    values: list[Any] = []
    for it in arguments:
        if it.kind == "tuple":
            values.append(tuple(nest(it.details, flat)))
        else:
            values.append(None if it.kind in ("stream", "constant") else next(flat))
    return values


def spread(name: str, arguments: list[Argument], gradients: Sequence[Any]) -> Iterator[Any]:
    """The operator's gradients for the function's. Those after the last tensor can be left out."""
    missing = [it.path for it in leaves(arguments[len(gradients) :]) if it.kind == "Tensor"]
    if missing or len(gradients) > len(arguments):
        paths = ", ".join(it.path for it in arguments)
        raise ValueError(f"{name}: `backward` gave {len(gradients)} gradients for ({paths})")
    for index, argument in enumerate(arguments):
        gradient = gradients[index] if index < len(gradients) else None
        if argument.kind == "tuple":
            nones = [None] * len(argument.details)
            yield from spread(name, argument.details, nones if gradient is None else gradient)
        elif argument.kind not in ("stream", "constant"):
            yield gradient


def allocator(name: str, inputs: list[Argument], output: Argument) -> Callable[..., torch.Tensor]:
    """Makes an output from the inputs' values, as the symbols that it shares with them say."""
    dtype, shape, strides, is_on_gpu, _, packed = output.details
    flat = list(leaves(inputs))
    tensors = [(at, it.details) for at, it in enumerate(flat) if it.kind == "Tensor"]
    is_flat = flat == inputs[: len(flat)]
    beside = next((at for at, it in tensors if it.is_on_gpu == is_on_gpu), None)

    # Where each symbol's value is. Strides come last: that of a mode of size 1 can be anything.
    sources: dict[Any, tuple[int, str, int]] = {}
    for field in ("strides", "shape"):
        for at, promises in tensors:
            modes = enumerate(getattr(promises, field))
            sources |= {it: (at, field, mode) for mode, it in modes if isinstance(it, tuple)}
    sources |= {it.details: (at, "", 0) for at, it in enumerate(flat) if it.kind == "SymInt"}
    for mode, extent in enumerate(shape):
        if isinstance(extent, tuple) and extent not in sources:
            raise ValueError(
                f"{name}: no input fixes shape[{mode}] of `{output.path}`; share a `sym_int`, or "
                f'give `outputs={{"{output.path}": function}}` to allocate it'
            )
    if any(isinstance(stride, int) and stride < 0 for stride in strides):
        raise ValueError(f"{name}: PyTorch cannot allocate `{output.path}` with a negative stride")
    free = [mode for mode, it in enumerate(strides) if isinstance(it, tuple) and it not in sources]

    def evaluate(size: Any, values: Sequence[Any]) -> Any:
        if isinstance(size, int):
            return size
        if isinstance(size, list):
            return math.prod([evaluate(factor, values) for factor in size])
        if size not in sources:
            return 0
        at, field, mode = sources[size]
        if not field:
            return values[at]
        check_rank(name, flat[at], values[at])
        return _size(flat[at].details, values[at], field, mode)

    def allocate(*values: Any) -> torch.Tensor:
        given = values if is_flat else flatten(name, inputs, values)
        sizes = [evaluate(extent, given) for extent in shape]
        steps = [evaluate(stride, given) for stride in strides]
        if free:
            span = 1
            for size, step in zip(sizes, steps, strict=True):
                span = torch.sym_max(span, size * step)
            for mode in reversed(free):
                multiple = strides[mode][1]
                steps[mode] = (span + multiple - 1) // multiple * multiple
                span = steps[mode] * torch.sym_max(sizes[mode], 1)
        if packed is not None:
            steps = [step // 2 for step in steps]
            sizes[packed], steps[packed] = sizes[packed] // 2, 1
        if beside is not None:
            device = given[beside].device
        else:
            device = "cuda" if is_on_gpu and not _core.is_simulating() else "cpu"
        return torch.empty_strided(sizes, steps, dtype=dtype, device=device)

    return allocate


def fits(name: str, inputs: list[Argument], values: Sequence[Any]) -> bool:
    """Whether the tensors have a variant's dtypes, ranks, static extents and static strides."""
    for leaf, value in zip(leaves(inputs), flatten(name, inputs, values), strict=True):
        if leaf.kind == "Tensor":
            promises = leaf.details
            if (value.dtype, value.ndim) != (promises.dtype, len(promises.shape)):
                return False
            for mode, extent in enumerate(promises.shape):
                stride = promises.strides[mode]
                if isinstance(extent, int) and extent != _size(promises, value, "shape", mode):
                    return False
                if isinstance(stride, int) and stride != _size(promises, value, "strides", mode):
                    if value.shape[mode] > 1:
                        return False
    return True


def _size(promises: Promises, tensor: torch.Tensor, field: str, mode: int) -> Any:
    """An extent or a stride, as the function sees it."""
    if field == "shape":
        return tensor.shape[mode] * (2 if mode == promises.packed else 1)
    return tensor.stride(mode) * (1 if promises.packed in (None, mode) else 2)


def check_rank(name: str, argument: Argument, tensor: torch.Tensor) -> None:
    """Refuses a tensor of another rank than the signature's."""
    rank = len(argument.details.shape)
    if tensor.ndim != rank:
        problem = f"must have rank {rank}, but has rank {tensor.ndim}"
        raise ValueError(f"{name}: argument `{argument.path}` {problem}")
