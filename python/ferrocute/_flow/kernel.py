"""`@cute.kernel`, and launches."""

from __future__ import annotations

import sys
from collections.abc import Callable
from functools import partial, update_wrapper
from types import MethodType
from typing import Any

from ferrocute import _core
from ferrocute._compat import hooks
from ferrocute._core import located
from ferrocute._flow.annotations import keep_locals
from ferrocute._flow.call import inline, thread


class Kernel:
    """A function that runs on the GPU. Calling it gives something to `launch`."""

    __name__: str
    __wrapped__: Callable[..., Any]

    def __init__(self, function: Callable[..., Any], is_rewritten: bool) -> None:
        self.__name__ = type(function).__name__
        update_wrapper(self, function)
        keep_locals(function)
        self._is_rewritten, self._prefix = is_rewritten, ""

    def __get__(self, instance: Any, owner: Any = None) -> Any:
        return self if instance is None else MethodType(self, instance)

    def __call__(self, *args: Any, **kwargs: Any) -> KernelCall:
        if not _core.has_trace():
            message = f"`{self.__name__}` is a kernel; launch it from a function marked @cute.jit"
            raise _core.CompileTypeError(located(message))
        return KernelCall(self, args, kwargs)

    def set_name_prefix(
        self, name: str, *, remove_cutlass_symbol: bool = False, keep_mangled_name: bool = True
    ) -> None:
        """Puts a text before the name that profilers show for the kernel.

        The options are hints. The name keeps `cutlass`, since `ptxas` schedules such a kernel
        better, and it never holds the arguments' types.
        """
        self._prefix = str(name)

    def _name(self, args: tuple[Any, ...]) -> str:
        """The function's name, after that of its class: the instance's own if it is given one."""
        *_, owner, _ = f"..{getattr(self, '__qualname__', '')}".split(".")
        if owner in ("", "<locals>"):
            return self.__name__
        for first in args[:1]:
            kind = first if isinstance(first, type) else type(first)
            if any(base.__name__ == owner for base in kind.__mro__):
                owner = kind.__name__
        return f"{owner}_{self.__name__}"


class KernelCall:
    """A kernel with its arguments."""

    def __init__(self, kernel: Kernel, args: tuple[Any, ...], kwargs: dict[str, Any]) -> None:
        self._kernel, self._args, self._kwargs = kernel, args, kwargs
        message = f"the kernel `{kernel.__name__}` is called here and never launched"
        thread.unlaunched[self] = located(f"{message}; add `.launch(grid=..., block=...)`")

    def launch(
        self,
        *,
        grid: Any = (1, 1, 1),
        block: Any = (1, 1, 1),
        cluster: Any = None,
        fallback_cluster: Any = None,
        smem: Any = None,
        stream: Any = None,
        min_blocks_per_mp: int = 0,
        cooperative: bool = False,
        use_pdl: bool = False,
        launch_completion_event: Any = None,
        launch_completion_event_flags: int = 0,
        programmatic_event: Any = None,
        programmatic_event_flags: int = 0,
        programmatic_event_trigger_at_block_start: int = 0,
        async_deps: Any = (),
        max_number_threads: Any = None,
        preferred_smem_carveout: int | None = None,
        hint_smem_base_uniform: bool = True,
        loc: Any = None,
        ip: Any = None,
        **options: Any,
    ) -> None:
        """Traces the kernel and launches it on a grid of blocks of threads.

        `cluster` groups blocks, in sizes that divide the grid's. `fallback_cluster` is used in its
        place if it has more blocks than the 8 that every GPU takes.
        `smem` is the shared memory of a block in bytes; it gets at least what the kernel allocates.
        `min_blocks_per_mp` limits registers so that this many blocks fit on a multiprocessor.
        `cooperative` makes all blocks resident at once, for `cute.arch.sync_grid`.
        `use_pdl` lets the grid start before the stream's previous kernel has ended.
        `launch_completion_event` is recorded once all blocks have started, and `programmatic_event`
        once they have released their dependents. The other hints leave the choice to the compiler.
        """
        settings = dict(locals())
        thread.unlaunched.pop(self, None)
        streams = list(async_deps) if isinstance(async_deps, (tuple, list)) else [async_deps]
        streams += [stream] * (stream is not None)
        options["a launch on several streams"] = len(streams) > 1
        for name, value in options.items():
            if name.isidentifier() and name not in _UNSUPPORTED:
                raise TypeError(f"launch() got an unexpected keyword argument {name!r}")
            if value:
                shown = f"the launch option `{name}`" if name.isidentifier() else name
                raise _core.UnsupportedError(located(f"{shown} is not supported"))
        name = self._kernel._name(self._args)
        settings["stream"] = streams[0] if streams else None
        hooks.check_launch(settings)
        settings["name_prefix"] = self._kernel._prefix
        cells = _shared_cells(self._kernel.__wrapped__, sys._getframe(1).f_code.co_cellvars)
        _core.launch_kernel(name, self._trace, (self._args, self._kwargs), cells, settings)

    def _trace(self) -> None:
        kernel = self._kernel
        function, is_rewritten = kernel.__wrapped__, kernel._is_rewritten
        result = inline(
            function, self._args, self._kwargs, is_kernel=True, is_rewritten=is_rewritten
        )
        if result is not None:
            message = f"the kernel `{kernel.__name__}` returns a value"
            raise _core.CompileTypeError(located(f"{message}; store its results in a tensor"))


_UNSUPPORTED = ("smem_merge_branch_allocs",)


def _shared_cells(function: Any, own: tuple[str, ...]) -> list[tuple[str, Any]]:
    """The variables that a kernel shares with the function that launches it, which has `own`."""
    cells = getattr(function, "__closure__", None)
    pairs = zip(function.__code__.co_freevars, cells, strict=True) if cells else ()
    return [(name, cell) for name, cell in pairs if name in own]


def kernel(function: Any = None, /, *, preprocess: bool = True, preprocessor: bool = True) -> Any:
    """Marks a function as a GPU kernel: `kernel(arguments).launch(grid=..., block=...)`.

    With `preprocess=False` its control flow is left to Python.
    """
    if function is None:
        return partial(kernel, preprocess=preprocess, preprocessor=preprocessor)
    if isinstance(function, (staticmethod, classmethod)):
        return type(function)(Kernel(function.__func__, preprocess and preprocessor))
    return Kernel(function, preprocess and preprocessor)
