"""Timing, tuning and checking kernels."""

from __future__ import annotations

import contextlib
import functools
import itertools
import sys
import time
from collections.abc import Callable, Iterator
from typing import Any

from ferrocute import _core, _flow, cuda
from ferrocute._compat.names import refuse_others
from ferrocute._core import _arch, _cute
from ferrocute._jit.jit import jit
from ferrocute._types.numeric import Float4E2M1FN, Int64

__all__ = ["CantImplementError", "JitArguments", "assert_", "autotune_jit", "benchmark", "convert"]
__all__ += ["get_workspace_count", "tune"]


class CantImplementError(Exception):
    """A kernel does not support the configuration that it was asked for."""


class JitArguments:
    """The arguments of one call."""

    def __init__(self, *args: Any, **kwargs: Any) -> None:
        self.args, self.kwargs = args, kwargs
        self.references: list[Any] = []

    def add_to_scope(self, references: Any) -> None:
        """Keeps objects alive, such as the tensors behind raw pointers."""
        self.references.append(references)


def get_workspace_count(one_workspace_bytes: int, warmup_iterations: int, iterations: int) -> int:
    """How many sets of arguments to take turns with, so that none stays in the L2 cache."""
    if _core.is_simulating():
        return 1
    _ensure_context()
    attribute = cuda._driver().CUdevice_attribute.CU_DEVICE_ATTRIBUTE_L2_CACHE_SIZE
    cache_bytes = cuda.call("cuDeviceGetAttribute", attribute, cuda.call("cuCtxGetDevice"))
    enough = 3 * cache_bytes // max(one_workspace_bytes, 1) + 1
    return max(1, min(enough, warmup_iterations + iterations))


def benchmark(
    callable: Callable[..., Any],
    *,
    warmup_iterations: int = 10,
    iterations: int = 100,
    stream: Any = None,
    kernel_arguments: JitArguments | None = None,
    workspace_generator: Callable[[], JitArguments] | None = None,
    workspace_count: int = 1,
    use_cuda_graphs: bool = False,
    use_cupti: bool = False,
) -> float:
    """The mean time of a call in microseconds, between two events on `stream`.

    The calls take `kernel_arguments`, or in turn `workspace_count` results of
    `workspace_generator`. They must launch on `stream`, which is PyTorch's current one meanwhile.
    `use_cuda_graphs` leaves the host's time out, and needs a stream other than the default.
    On the simulator it warns, and gives the simulator's own time.
    """
    if use_cupti:
        raise _core.UnsupportedError("benchmark: `use_cupti` is not supported")
    if iterations < 1 or workspace_count < 1:
        raise ValueError("benchmark: `iterations` and `workspace_count` must be at least 1")
    if workspace_generator is not None:
        workspaces = [workspace_generator() for _ in range(workspace_count)]
    elif workspace_count == 1:
        workspaces = [kernel_arguments or JitArguments()]
    else:
        raise ValueError("benchmark: more than one workspace needs `workspace_generator`")
    turns = itertools.cycle(workspaces)

    def run(count: int) -> None:
        for arguments in itertools.islice(turns, count):
            callable(*arguments.args, **arguments.kwargs)

    if _core.is_simulating():
        import warnings

        warnings.warn("benchmark: this times the simulator, not a GPU", RuntimeWarning, 2)
        began = time.perf_counter()
        run(1)
        return (time.perf_counter() - began) * 1e6

    _ensure_context()
    cuda.call("cuCtxSynchronize")
    with contextlib.ExitStack() as cleanup:
        handle = _enter_stream(stream, cleanup)
        run(warmup_iterations)
        work = functools.partial(run, iterations)
        if use_cuda_graphs:
            work = _capture(work, handle, cleanup)
            work()
        start, end = events = [cuda.call("cuEventCreate", 0) for _ in range(2)]
        for event in events:
            cleanup.callback(cuda.call, "cuEventDestroy", event)
        cuda.call("cuEventRecord", start, handle)
        work()
        cuda.call("cuEventRecord", end, handle)
        cuda.call("cuCtxSynchronize")
        return cuda.call("cuEventElapsedTime", start, end) * 1e3 / iterations


def _ensure_context() -> None:
    cuda.call("cuInit", 0)
    if not int(cuda.call("cuCtxGetCurrent")):
        cuda.initialize_cuda_context()


def _enter_stream(stream: Any, cleanup: contextlib.ExitStack) -> int:
    """The handle of a stream, which becomes PyTorch's current one. None is the current one."""
    handle, torch = _core.stream_handle(stream), sys.modules.get("torch")
    if torch is None or not torch.cuda.is_initialized():
        return handle
    if stream is not None:
        chosen = torch.cuda.ExternalStream(handle) if handle else torch.cuda.default_stream()
        cleanup.enter_context(torch.cuda.stream(chosen))
    return torch.cuda.current_stream().cuda_stream


def _capture(work: Callable[[], None], stream: int, cleanup: contextlib.ExitStack) -> Any:
    """A function that replays the launches of `work`."""
    if not stream:
        raise ValueError("benchmark: `use_cuda_graphs` needs a stream other than the default")
    mode = cuda._driver().CUstreamCaptureMode.CU_STREAM_CAPTURE_MODE_THREAD_LOCAL
    cuda.call("cuStreamBeginCapture", stream, mode)
    try:
        work()
    finally:
        graph = cuda.call("cuStreamEndCapture", stream)
        cleanup.callback(cuda.call, "cuGraphDestroy", graph)
    if not cuda.call("cuGraphGetNodes", graph)[1]:
        raise ValueError("benchmark: the function launched nothing on `stream`")
    executable = cuda.call("cuGraphInstantiate", graph, 0)
    cleanup.callback(cuda.call, "cuGraphExecDestroy", executable)
    return functools.partial(cuda.call, "cuGraphLaunch", executable, stream)


def _choices(params_dict: dict[str, list[Any]] | None) -> Iterator[dict[str, Any]]:
    for values in itertools.product(*(params_dict or {}).values()):
        yield dict(zip(params_dict or {}, values, strict=True))


def tune(
    func: Callable[..., Callable[[], Any]],
    params_dict: dict[str, list[Any]] | None = None,
    kernel_arguments: JitArguments | None = None,
    warmup_iterations: int = 10,
    iterations: int = 100,
    stream: Any = None,
) -> dict[str, Any]:
    """The fastest combination of the values in `params_dict`.

    `func` takes `kernel_arguments` and one combination as keywords, and gives the function to time.
    It rules a combination out by raising `CantImplementError`, `NotImplementedError`, `TypeError`
    or `ValueError`.
    """
    arguments, timed = kernel_arguments or JitArguments(), []
    refusal = None
    for choice in _choices(params_dict):
        try:
            run = func(*arguments.args, **arguments.kwargs, **choice)
        except (CantImplementError, NotImplementedError, TypeError, ValueError) as error:
            refusal = error
            continue
        microseconds = benchmark(
            run, warmup_iterations=warmup_iterations, iterations=iterations, stream=stream
        )
        timed.append((microseconds, choice))
    if not timed:
        raise ValueError("tune: no combination of the parameters works") from refusal
    return min(timed, key=lambda pair: pair[0])[1]


def autotune_jit(
    params_dict: dict[str, list[Any]] | None = None,
    update_on_change: list[str] | None = None,
    warmup_iterations: int = 10,
    iterations: int = 100,
) -> Callable[[Any], Callable[..., Any]]:
    """Decorates a `@cute.jit` function, so that calls use the fastest values of `params_dict`.

    It tunes at the first call, and for each new value of the arguments that `update_on_change`
    names. Tuning runs the function many times on that call's arguments. `cute.compile` takes
    the function without tuning it.
    """

    def decorate(function: Any) -> Callable[..., Any]:
        import inspect

        signature, best = inspect.signature(function), {}

        def prepare(*args: Any, **kwargs: Any) -> Callable[[], Any]:
            function(*args, **kwargs)
            return lambda: function(*args, **kwargs)

        @functools.wraps(function, updated=())
        def tuned(*args: Any, **kwargs: Any) -> Any:
            given = signature.bind_partial(*args, **kwargs).arguments
            key = tuple(given.get(name) for name in update_on_change or ())
            if key not in best:
                arguments = JitArguments(*args, **kwargs)
                best[key] = tune(prepare, params_dict, arguments, warmup_iterations, iterations)
            return function(*args, **kwargs, **best[key])

        vars(tuned)["_untuned"] = function
        return tuned

    return decorate


@jit
def assert_(cond: Any, msg: str | None = None, *, loc: Any = None, ip: Any = None) -> None:
    """Does what `assert cond, msg` does in a compiled function."""
    if not _core.holds(cond, f"assertion failed: {msg}" if msg else "assertion failed"):
        raise AssertionError(msg or "assertion failed")


@_flow.kernel
def _convert_elements(source: Any, target: Any) -> None:
    index = Int64(_arch.block_idx()[0]) * 256 + _arch.thread_idx()[0]
    if index < _cute.size(target, mode=[1]):
        target[None, index].store(source[None, index].load().to(target.element_type))


@jit
def _convert(source: Any, target: Any) -> None:
    # A thread takes both elements of a packed byte.
    pair = target.leading_dim if target.element_type is Float4E2M1FN else None
    tiler = tuple([2 if mode == pair else 1 for mode in range(_cute.rank(target))])
    source, target = _cute.zipped_divide(source, tiler), _cute.zipped_divide(target, tiler)
    blocks = _cute.ceil_div(_cute.size(target, mode=[1]), 256)
    _convert_elements(source, target).launch(grid=(blocks, 1, 1), block=(256, 1, 1))


def convert(src: Any, dst: Any) -> None:
    """Copies a tensor to another of the same shape, converting each element."""
    if tuple(src.shape) != tuple(dst.shape):
        raise ValueError(f"convert: `src` has shape {src.shape}, but `dst` has {dst.shape}")
    _convert(src, dst)


__getattr__ = refuse_others(__name__)
