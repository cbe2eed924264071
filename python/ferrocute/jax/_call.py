"""`cutlass_call`: host code as a JAX function."""

from __future__ import annotations

import dataclasses
import functools
import re
from collections.abc import Callable, Mapping
from typing import Any, NamedTuple

import jax

from ferrocute import _core, _flow
from ferrocute._jit import guards, options
from ferrocute.jax import _types, _xla
from ferrocute.jax._types import TensorSpec

_ONE_BY_ONE, _AT_ONCE = ("sequential", "sequential_unrolled"), ("expand_dims", "broadcast_all")
# How many bundles are kept: for one key, and keys in all.
_MAX_FORMS, _MAX_KEYS = 16, 1024
_bundles: dict[Any, tuple[tuple[_core.Guards, _xla.Bundle], ...]] = {}


def release_compile_cache() -> None:
    """Forgets what `cutlass_call` has traced. Programs that JAX has compiled keep working."""
    _bundles.clear()


class _Promise(NamedTuple):
    """What a function is compiled for, about one tensor."""

    dtype: Any
    modes: tuple[int, ...]
    ranks: tuple[int, ...]
    alignment: int
    # For each mode, its extent, or else the width and divisibility of that.
    extents: tuple[int | tuple[int, int], ...]

    def fake(self) -> Any:
        shape = tuple(
            it if isinstance(it, int) else _core.SymInt(it[0], divisibility=it[1])
            for it in self.extents
        )
        return _core.make_fake_compact_tensor(
            self.dtype, shape, stride_order=self.ranks, assumed_align=self.alignment
        )


def _describe(value: Any, spec: TensorSpec, is_static: bool) -> tuple[_xla.Buffer, _Promise]:
    """The result for anything with a shape and a dtype, and the promise about it."""
    if spec.cast is not None:
        raise _core.UnsupportedError("`TensorSpec.cast` is not supported")
    if not hasattr(value, "shape") or not hasattr(value, "dtype"):
        raise TypeError(f"it must have a shape and a dtype, but is {value!r}")
    if jax.dtypes.issubdtype(value.dtype, jax.dtypes.extended):
        raise ValueError(f"the dtype {value.dtype} is not supported")
    shape, dtype = tuple(value.shape), jax.dtypes.canonicalize_dtype(value.dtype)
    rank, dimensions = len(shape), range(len(shape))
    ranks = dimensions[::-1] if spec.layout is None else spec.layout
    order = _types.inverse(_types.permutation("layout", ranks, rank))
    modes = _types.permutation("mode", dimensions if spec.mode is None else spec.mode, rank)
    divisors: Any = spec.divisibility
    if not isinstance(divisors, (tuple, list)):
        divisors = [divisors if ranks[dimension] == 0 else None for dimension in dimensions]
    if len(divisors) != rank or any(it is not None and it < 1 for it in divisors):
        raise ValueError(f"`divisibility` must have {rank} positive items, not {spec.divisibility}")

    def promise(extent: Any, divisor: int | None) -> int | tuple[int, int]:
        if jax.export.is_symbolic_dim(extent):
            return 32, divisor or _types.known_divisor(extent, 256)
        if divisor and extent % divisor:
            raise ValueError(f"its shape {shape} lacks the divisibility {spec.divisibility}")
        if is_static if spec.static is None else spec.static:
            return int(extent)
        return 32 if extent < 2**31 else 64, divisor or max(int(extent), 1)

    return _xla.Buffer(None, shape, dtype, True, order), _Promise(
        _types.jax_to_cutlass_dtype(dtype),
        modes,
        tuple(ranks[dimension] for dimension in modes),
        spec.ptr_assumed_align,
        tuple(promise(shape[dimension], divisors[dimension]) for dimension in modes),
    )


def _is_spec(node: Any) -> bool:
    is_modes = isinstance(node, (tuple, list)) and node and all(type(it) is int for it in node)
    return bool(node is None or isinstance(node, TensorSpec) or is_modes)


def _specs(name: str, given: Any, tree: Any) -> list[TensorSpec | None]:
    """The spec of each array of a tree, from a flat list or a like tree."""
    if given is None:
        return [None] * tree.num_leaves
    found = jax.tree.leaves(given, is_leaf=_is_spec)
    places = jax.tree.leaves(tree.unflatten([0] * tree.num_leaves), is_leaf=lambda it: it is None)
    if len(found) == len(places):
        found = [spec for spec, place in zip(found, places, strict=True) if place is not None]
    if len(found) != tree.num_leaves or not all(map(_is_spec, found)):
        raise ValueError(
            f"`{name}` must have a TensorSpec or None for each of {tree.num_leaves} arrays, "
            f"but is {given!r}"
        )
    return [TensorSpec(mode=tuple(it)) if isinstance(it, (tuple, list)) else it for it in found]


def _select(side: str, tree: Any, place: Any) -> list[int]:
    """The numbers of the arrays at a position or a key path of a tuple."""
    numbered = tree.unflatten(range(tree.num_leaves))
    prefix = place if isinstance(place, tuple) else (jax.tree_util.SequenceKey(place),)
    paths = jax.tree_util.tree_leaves_with_path(numbered)
    found = [number for path, number in paths if tuple(path[: len(prefix)]) == prefix]
    if not found:
        raise ValueError(f"`input_output_aliases` names the {side} {place}, which is not there")
    return found


def _name_of(function: Any) -> str:
    function = getattr(function, "func", function)
    name = getattr(function, "__name__", type(function).__name__)
    return re.sub(r"\W|^\d", "", name, flags=re.ASCII).lstrip("0123456789")[:200] or "call"


@dataclasses.dataclass(frozen=True)
class _Call:
    function: Callable[..., Any]
    constants: dict[str, Any]
    outputs: Any
    # The trees of specs for the inputs and for the outputs.
    specs: list[Any]
    aliases: Mapping[Any, Any]
    is_static: bool
    flags: dict[str, Any]
    settings: dict[str, Any]

    def run(self, *inputs: Any) -> Any:
        name = _name_of(self.function)
        arrays, input_tree = jax.tree.flatten(inputs)
        is_spread = type(self.outputs) in (tuple, list)
        shapes, output_tree = jax.tree.flatten((*self.outputs,) if is_spread else (self.outputs,))
        count = len(arrays)
        specs = _specs("input_spec", self.specs[0], input_tree)
        specs += _specs("output_spec", self.specs[1], output_tree)
        names = [f"input{it}" for it in range(count)] + [f"output{it}" for it in range(len(shapes))]

        # For each output that is an input, that one's number. The function gets them once.
        sources: dict[int, int] = {}
        for source, target in self.aliases.items():
            left = _select("input", input_tree, source)
            right = [count + number for number in _select("output", output_tree, target)]
            if len(left) != len(right) or {*left} & {*sources.values()} or {*right} & {*sources}:
                raise ValueError(f"`input_output_aliases` cannot pair {source} with {target}")
            sources.update(zip(right, left, strict=True))

        buffers: list[_xla.Buffer] = []
        promises: dict[str, _Promise] = {}
        for number, value in enumerate([*arrays, *shapes]):
            spec = specs[number] or specs[sources.get(number, number)] or TensorSpec()
            try:
                value = jax.typeof(value) if number < count else value
                buffer, promise = _describe(value, spec, self.is_static)
            except (TypeError, ValueError) as error:
                kind = TypeError if isinstance(error, TypeError) else ValueError
                raise kind(f"{name}: `{names[number]}`: {error}") from None
            if number in sources:
                own, buffer = buffer, buffers[sources[number]]
                if (own.shape, own.dtype, own.order) != (buffer.shape, buffer.dtype, buffer.order):
                    raise ValueError(
                        f"{name}: `{names[number]}` is an alias of `{names[sources[number]]}`, so "
                        "they must agree in shape, dtype and layout"
                    )
            else:
                promises[names[number]] = promise
            buffers.append(buffer)

        bundle = self.bundle(name, input_tree, output_tree, tuple(sorted(sources)), promises)
        # An input that the function writes becomes a result too, so that XLA protects the array.
        written = bundle.manifests[name]["written"]
        for number, array in enumerate(arrays):
            buffers[number].array = array
            buffers[number].is_result = names[number] in written or number in sources.values()
        passed = [buffer for number, buffer in enumerate(buffers) if number not in sources]
        arguments = [
            buffer.as_tensor(promise.modes, promise.alignment)
            for buffer, promise in zip(passed, promises.values(), strict=True)
        ]
        results = _xla.call(bundle, name, arguments, passed, **self.settings)
        return jax.tree.structure(self.outputs).unflatten(results[it] for it in buffers[count:])

    def bundle(
        self,
        name: str,
        input_tree: Any,
        output_tree: Any,
        aliased: tuple[int, ...],
        promises: dict[str, _Promise],
    ) -> _xla.Bundle:
        """Compiles it, unless all that an earlier trace could read is unchanged."""
        function, constants = self.function, self.constants
        code = getattr(getattr(function, "__wrapped__", function), "__code__", type(function))
        # JAX's devices are all alike, so the settings and the flags fix the target.
        key = (code, name, input_tree, output_tree, aliased, _core.settings_number())
        key += (*promises.items(),)
        # A tree's static parts reach the function too, and equal ones may differ, as 1 and 1.0 do.
        trees = [tree.unflatten([0] * tree.num_leaves) for tree in (input_tree, output_tree)]
        roots = [function, constants, self.flags, *trees]
        forms = _bundles.get(key, ())
        for checks, bundle in forms:
            if checks.hold(roots):
                return bundle

        def host(*values: Any) -> None:
            stream, *tensors = values
            for number in aliased:
                tensors.insert(number, None)
            count = input_tree.num_leaves
            inputs, outputs = input_tree.unflatten(tensors[:count]), []
            for tree in output_tree.children():
                own, count = tensors[count : count + tree.num_leaves], count + tree.num_leaves
                if any(tensor is not None for tensor in own):
                    outputs.append(tree.unflatten(own))
            function(stream, *inputs, *outputs, **constants)

        before, hint = guards.snapshot(None, roots, []), "any"
        arguments = [("stream", hint, _core.FakeStream(use_tvm_ffi_env_stream=True))]
        arguments += [(argument, hint, promise.fake()) for argument, promise in promises.items()]
        body = functools.partial(_flow.inline, host, kwargs={}, is_rewritten=False)
        compiled = _core.compile_function(name, body, arguments, {}, options.settings(self.flags))
        options.keep(compiled, self.flags)
        bundle = _xla.Bundle(compiled.dump_to_object(name))
        if before is not None:
            if len(_bundles) >= _MAX_KEYS:
                _bundles.pop(next(iter(_bundles)), None)
            _bundles[key] = ((before.guards(roots), bundle), *forms[: _MAX_FORMS - 1])
        return bundle

    def run_batchable(self, method: str, *inputs: Any) -> Any:
        """Runs it so that `vmap` calls the function once, with a first mode more."""
        function = jax.custom_batching.custom_vmap(self.run)

        @function.def_vmap
        def rule(size: Any, are_batched: Any, *inputs: Any) -> Any:
            def widen(is_batched: bool, array: Any) -> Any:
                copies = size if method == "broadcast_all" else 1
                return array if is_batched else jax.lax.broadcast(array, (copies,))

            def batched(output: Any) -> Any:
                return jax.ShapeDtypeStruct((size, *output.shape), output.dtype)

            outputs = jax.tree.map(batched, self.outputs)
            specs = [jax.tree.map(_with_batch, it, is_leaf=_is_spec) for it in self.specs]
            call = dataclasses.replace(self, outputs=outputs, specs=specs)
            inputs = jax.tree.map(widen, tuple(are_batched), inputs)
            return call.run_batchable(method, *inputs), jax.tree.map(lambda _: True, outputs)

        return function(*inputs)


def _with_batch(spec: Any) -> TensorSpec | None:
    if spec is None:
        return None
    spec = spec if isinstance(spec, TensorSpec) else TensorSpec(mode=spec)
    divisors = spec.divisibility
    return dataclasses.replace(
        spec,
        layout=spec.layout and (len(spec.layout), *spec.layout),
        mode=spec.mode and (0, *(dimension + 1 for dimension in spec.mode)),
        divisibility=(None, *divisors) if isinstance(divisors, (tuple, list)) else divisors,
    )


def cutlass_call(
    fn: Callable[..., Any],
    *,
    output_shape_dtype: Any = None,
    input_spec: Any = None,
    output_spec: Any = None,
    input_mode: Any = None,
    output_mode: Any = None,
    input_output_aliases: Mapping[Any, Any] | None = None,
    has_side_effect: bool = False,
    allow_cuda_graph: bool | None = None,
    compile_options: Any = None,
    compile_key: Any = None,
    use_static_tensors: bool = False,
    vmap_method: str | None = None,
    **kwargs: Any,
) -> Callable[..., Any]:
    """A JAX function of the inputs that runs `fn(stream, *inputs, *outputs, **kwargs)`.

    `output_shape_dtype` is a tree of anything with a shape and a dtype, and the result is a like
    tree. `input_spec` and `output_spec` hold a `TensorSpec` or None for each array. An output that
    `input_output_aliases` maps an input to is that input after the call, and is not passed again.
    The other keywords are constants. `compile_key` is not needed, since constants are compared.
    """
    if not callable(fn):
        raise TypeError(f"cutlass_call needs a function, not {fn!r}")
    if isinstance(fn, (_flow.Kernel, _core.CompiledFunction)):
        raise TypeError(f"cutlass_call needs host code, such as a @cute.jit function, not {fn!r}")
    if output_shape_dtype is None:
        raise ValueError("cutlass_call needs `output_shape_dtype`, which is () for no outputs")
    for keyword in ("ffi_call_target", "ffi_abi_version"):
        if kwargs.pop(keyword, None) is not None:
            raise _core.UnsupportedError(f"cutlass_call: `{keyword}` is not supported")
    if vmap_method not in (None, *_ONE_BY_ONE, *_AT_ONCE):
        raise ValueError(f"`vmap_method` is one of {_ONE_BY_ONE + _AT_ONCE}, not {vmap_method!r}")
    specs = []
    for side, spec, mode in ("input", input_spec, input_mode), ("output", output_spec, output_mode):
        if spec is not None and mode is not None:
            raise ValueError(f"`{side}_mode` is another name for `{side}_spec`; give only one")
        specs.append(mode if spec is None else spec)
    for keyword, value in kwargs.items():
        items = value if isinstance(value, (tuple, list)) else [value]
        if any(isinstance(it, jax.core.Tracer) for it in items):
            raise TypeError(
                f"cutlass_call: the constant `{keyword}` is traced; pass it as an input"
            )
    settings = {
        "has_side_effect": has_side_effect,
        "allow_cuda_graph": allow_cuda_graph,
        "vmap_method": vmap_method if vmap_method in _ONE_BY_ONE else "sequential",
    }
    aliases, flags = dict(input_output_aliases or {}), options.parse(compile_options)
    call = _Call(
        fn, kwargs, output_shape_dtype, specs, aliases, use_static_tensors, flags, settings
    )

    def function(*inputs: Any) -> Any:
        if vmap_method in _AT_ONCE:
            return call.run_batchable(vmap_method, *inputs)
        return call.run(*inputs)

    function.__name__ = function.__qualname__ = _name_of(fn)
    return function
