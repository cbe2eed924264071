"""`load`: a bundle's functions as JAX functions."""

from __future__ import annotations

import operator
import os
import struct
from types import SimpleNamespace
from typing import Any

import jax

from ferrocute import _core
from ferrocute.jax import _types, _xla

_ABSENT = object()
_NOT_PASSED = {"stream": "environment"}


def _split(tagged: Any) -> tuple[str, Any]:
    """The variant and the contents of a manifest's enumeration."""
    return (tagged, None) if isinstance(tagged, str) else next(iter(tagged.items()))


def _default(literal: Any) -> Any:
    kind, value = _split(literal)
    if kind == "float":
        return struct.unpack("<d", struct.pack("<Q", value))[0]
    return tuple(map(_default, value)) if kind == "tuple" else value


def _order(strides: list[Any]) -> tuple[int, ...]:
    """The modes, fastest first, of the compact layout that has such strides if any does."""

    def rank(mode: int) -> tuple[int, int]:
        kind, stride = _split(strides[mode])
        if kind == "product":
            return len(stride["symbols"]), stride["factor"]
        return (0, stride) if kind == "static" else (len(strides), 0)

    return tuple(sorted(reversed(range(len(strides))), key=rank))


class _Binder:
    """Makes the plan's arguments for one call of one variant."""

    def __init__(self, manifest: dict[str, Any], signature: dict[str, Any]) -> None:
        self.name, self.written = manifest["name"], manifest["written"]
        self.symbols = signature["symbols"]
        self.values: dict[int, Any] = {}
        self.buffers: list[_xla.Buffer] = []
        # What waits for every symbol: outputs' shapes, and integers that are symbolic in JAX.
        self.outputs: list[tuple[str, _xla.Buffer, list[Any]]] = []
        self.extents: list[tuple[str, Any, dict[str, Any]]] = []

    def blame(self, path: str, problem: str) -> str:
        return f"{self.name}: argument `{path}` {problem}"

    def bind(self, path: str, spec: Any, value: Any) -> Any:
        kind, details = _split(spec)
        if kind == "stream":
            return "stream"
        if kind == "tuple":
            numbered = [(at, it) for at, it in enumerate(details) if "stream" not in it]
            values = [_ABSENT] * len(numbered) if value is _ABSENT else value
            if not isinstance(values, (tuple, list)) or len(values) != len(numbered):
                raise TypeError(self.blame(path, f"must be a tuple of {len(numbered)} items"))
            given = {at: item for (at, _), item in zip(numbered, values, strict=True)}
            passed = [(at, it) for at, it in enumerate(details) if it != _NOT_PASSED]
            return {"tuple": [self.bind(f"{path}[{at}]", it, given.get(at)) for at, it in passed]}
        if kind in ("tensor", "pointer"):
            return self.memory(path, details, value)
        if kind == "none":
            if value is not None and value is not _ABSENT:
                raise TypeError(self.blame(path, f"must be None, not {value!r}"))
            return "none"
        if value is _ABSENT:
            if kind != "constant":
                raise TypeError(self.blame(path, "is missing"))
            value = details
        number = self.number(path, value)
        if kind == "symbol":
            self.agree(path, details, number.get("integer", value))
        if kind == "constant" and number.get("integer", details) != details:
            raise ValueError(self.blame(path, f"must be {details}, not {value}"))
        return number

    def number(self, path: str, value: Any) -> Any:
        if jax.export.is_symbolic_dim(value):
            place: dict[str, Any] = {}
            self.extents.append((path, value, place))
            return {"extent": place}
        if isinstance(value, jax.core.Tracer):
            raise TypeError(self.blame(path, "is a number for the host, so it cannot be traced"))
        value = value.item() if getattr(value, "shape", None) == () else value
        if isinstance(value, bool):
            return {"bool": value}
        if isinstance(value, float):
            return {"float": struct.unpack("<Q", struct.pack("<d", value))[0]}
        if not hasattr(value, "__index__") or hasattr(value, "shape"):
            raise TypeError(self.blame(path, f"must be a number, not {type(value).__name__}"))
        if not -(2**63) <= value < 2**64:
            raise ValueError(self.blame(path, "does not fit 64 bits"))
        return {"integer": operator.index(value)}

    def agree(self, path: str, symbol: int, value: Any) -> None:
        known = self.values.setdefault(symbol, value)
        name, divisor = self.symbols[symbol]["name"], self.symbols[symbol]["divisibility"]
        if jax.export.is_symbolic_dim(value):
            return
        if value % divisor:
            raise ValueError(self.blame(path, f"has {name} = {value}, not a multiple of {divisor}"))
        if not jax.export.is_symbolic_dim(known) and known != value:
            raise ValueError(self.blame(path, f"has {name} = {value}, but another has {known}"))

    def memory(self, path: str, spec: dict[str, Any], value: Any) -> Any:
        dtype, is_written = _types.SIGNATURE_DTYPES[spec["dtype"]], path in self.written
        is_tensor, is_shape = "shape" in spec, isinstance(value, jax.ShapeDtypeStruct)
        if spec["device"] != "gpu":
            raise _core.UnsupportedError(self.blame(path, "is the host's, which JAX cannot pass"))
        if value is None and not is_tensor and not is_written:
            return "none"
        if value is _ABSENT or value is None:
            if not (is_written and is_tensor):
                raise TypeError(self.blame(path, "is missing"))
            buffer = _xla.Buffer(None, (), dtype, True, ())
            self.outputs.append((path, buffer, spec["shape"]))
        elif not hasattr(value, "shape") or (is_shape and not is_written):
            raise TypeError(self.blame(path, f"must be an array, not {type(value).__name__}"))
        else:
            given = value if is_shape else jax.typeof(value)
            if given.dtype != dtype:
                raise TypeError(self.blame(path, f"must have dtype {dtype}, not {given.dtype}"))
            order = tuple(reversed(range(len(given.shape))))
            buffer = _xla.Buffer(None if is_shape else value, given.shape, dtype, is_written, order)
            if is_tensor:
                self.match(path, spec["shape"], given.shape)
        self.buffers.append(buffer)
        if not is_tensor:
            return {"pointer": {"buffer": buffer, "alignment": spec["alignment"]}}
        buffer.order = _order(spec["strides"])
        return buffer.as_tensor(list(range(len(buffer.order))), spec["alignment"])

    def match(self, path: str, extents: list[Any], shape: tuple[Any, ...]) -> None:
        if len(shape) != len(extents):
            raise ValueError(self.blame(path, f"must have rank {len(extents)}, not {len(shape)}"))
        for mode, extent in enumerate(shape):
            kind, wanted = _split(extents[mode])
            if kind == "symbol":
                self.agree(path, wanted, extent)
            elif not jax.export.is_symbolic_dim(extent) and extent != wanted:
                raise ValueError(self.blame(path, f"must have shape[{mode}] = {wanted}: {shape}"))

    def finish(self) -> None:
        for path, buffer, extents in self.outputs:
            pairs = list(map(_split, extents))
            if any(kind == "symbol" and it not in self.values for kind, it in pairs):
                problem = "has a shape that the others do not fix; give it a jax.ShapeDtypeStruct"
                raise TypeError(self.blame(path, problem))
            buffer.shape = tuple(self.values[it] if kind == "symbol" else it for kind, it in pairs)
        for path, value, place in self.extents:
            owner = next((it for it in self.buffers if value in it.shape), None)
            if owner is None:
                raise ValueError(self.blame(path, f"is {value}, which is no array's extent"))
            place.update(buffer=owner, dimension=owner.shape.index(value))


def _first_fit(manifest: dict[str, Any], values: dict[str, Any]) -> tuple[Any, list[_xla.Buffer]]:
    """The plan's arguments and buffers for the first variant that takes these values."""
    errors = []
    for variant in manifest["variants"]:
        binder = _Binder(manifest, variant["signature"])
        try:
            arguments = [
                binder.bind(it["name"], it["spec"], values.get(it["name"], _ABSENT))
                for it in variant["signature"]["arguments"]
                if it["spec"] != _NOT_PASSED
            ]
            binder.finish()
        except (TypeError, ValueError) as error:
            errors.append(error)
        else:
            return arguments, binder.buffers
    if len(errors) == 1:
        raise errors[0]
    prefix = f"{manifest['name']}: "
    reasons = [f"variant {at}: {str(it).removeprefix(prefix)}" for at, it in enumerate(errors, 1)]
    kind = TypeError if all(isinstance(it, TypeError) for it in errors) else ValueError
    raise kind("\n  ".join([f"{prefix}no variant fits:", *reasons]))


def _function(bundle: _xla.Bundle, manifest: dict[str, Any], settings: dict[str, Any]) -> Any:
    name, signature = manifest["name"], manifest["signature"]

    def is_output(path: str, spec: Any) -> bool:
        kind, items = _split(spec)
        if kind == "tuple" and items:
            return all(is_output(f"{path}[{at}]", item) for at, item in enumerate(items))
        return path in manifest["written"]

    named = [it for it in signature["arguments"] if "stream" not in it["spec"]]
    names = [it["name"] for it in sorted(named, key=lambda it: is_output(it["name"], it["spec"]))]
    usage = f"{name}({', '.join(names)})"

    def function(*args: Any, **kwargs: Any) -> Any:
        if signature["result"] is not None:
            raise _core.UnsupportedError(f"{name} returns a number, which JAX cannot take")
        if len(args) > len(names):
            raise TypeError(f"{usage}: it takes {len(names)} arguments, but got {len(args)}")
        for keyword in kwargs.keys() - names[len(args) :]:
            problem = "is given twice" if keyword in names else "is not an argument"
            raise TypeError(f"{usage}: `{keyword}` {problem}")
        values = {it["name"]: _default(it["default"]) for it in named if "default" in it}
        values |= dict(zip(names, args, strict=False)) | kwargs
        arguments, buffers = _first_fit(manifest, values)
        results = tuple(_xla.call(bundle, name, arguments, buffers, **settings).values())
        return results[0] if len(results) == 1 else results

    function.__name__ = function.__qualname__ = name
    function.__doc__ = usage
    return function


def load(path: str | os.PathLike[str], *, allow_cuda_graph: bool | None = None) -> SimpleNamespace:
    """The functions of a `.so` or a `.o`, as attributes. Calling one trusts the file's author.

    Each takes its arguments without streams, and with those that it writes moved to the end, and
    returns what it wrote. For one of those, give an array to update, a `jax.ShapeDtypeStruct`, or
    nothing if the other arguments fix its shape.
    """
    with open(path, "rb") as file:
        bundle = _xla.Bundle(file.read())
    functions = {}
    for name, manifest in bundle.manifests.items():
        settings = {"allow_cuda_graph": allow_cuda_graph, "vmap_method": "sequential"}
        settings["has_side_effect"] = not manifest["written"]
        functions[name] = _function(bundle, manifest, settings)
    return SimpleNamespace(**functions)
