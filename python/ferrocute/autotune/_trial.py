"""Running, checking and timing candidates on the user's tensors."""

from __future__ import annotations

import dataclasses
import functools
import math
import sys
from collections.abc import Mapping
from typing import Any

from ferrocute import _core, testing
from ferrocute._types.numeric import Numeric


class TuningError(RuntimeError):
    """No winner can be found."""


def parameters(compiled: _core.CompiledFunction) -> list[Any]:
    return _core.describe_arguments(compiled)[0][0]


def _is_from(value: Any, module: str, kind: str) -> bool:
    return isinstance(value, getattr(sys.modules.get(module), kind, ()))


def _copy(tensor: Any) -> Any:
    return tensor.clone() if _is_from(tensor, "torch", "Tensor") else tensor.copy()


class Trial:
    """Runs candidates on the user's tensors, and puts back what they wrote."""

    def __init__(self, arguments: Mapping[str, Any], reference: Any, rtol: float, atol: float):
        self.tensors, self.rtol, self.atol = {}, rtol, atol
        for name, it in arguments.items():
            if _is_from(it, "torch", "Tensor"):
                self.tensors[name] = it.detach()
            elif _is_from(it, "numpy", "ndarray"):
                self.tensors[name] = it
            else:
                _refuse_memory(name, it)
        self.arguments = {**arguments, **self.tensors}
        devices = [it.device for it in self.tensors.values() if getattr(it, "is_cuda", False)]
        self.gpu = devices[0] if devices else None
        self.saved = {name: _copy(it) for name, it in self.tensors.items()}
        copies = {name: _copy(it) for name, it in self.tensors.items()}
        self.expected = reference(**self.arguments | copies)
        if not isinstance(self.expected, Mapping) or not self.expected:
            raise TypeError("autotune: `reference` must give a dictionary of tensors by name")
        for name, it in self.expected.items():
            if name not in self.tensors or tuple(it.shape) != tuple(self.tensors[name].shape):
                shape = tuple(it.shape)
                raise ValueError(
                    f"autotune: `reference` gives `{name}` {shape}, unlike any argument"
                )
        self.synchronize()

    def device_name(self) -> str:
        return sys.modules["torch"].cuda.get_device_name(self.gpu) if self.gpu else "simulator"

    def synchronize(self) -> None:
        if self.gpu:
            sys.modules["torch"].cuda.synchronize(self.gpu)

    def mismatch(self) -> str | None:
        for name, wanted in self.expected.items():
            got = self.tensors[name]
            if _is_from(got, "torch", "Tensor"):
                library, is_exact = sys.modules["torch"], not got.is_floating_point()
                wanted = library.as_tensor(wanted, device=got.device)
                got, wanted = (got, wanted) if is_exact else (got.double(), wanted.double())
            else:
                library, is_exact = sys.modules["numpy"], got.dtype.kind in "biu"
            close = (
                got == wanted if is_exact else library.isclose(got, wanted, self.rtol, self.atol)
            )
            if count := int((~close).sum()):
                return f"is wrong: {count} of {math.prod(got.shape)} elements of `{name}` differ"
        return None

    def failure(self, compiled: _core.CompiledFunction, label: Any = "the winner") -> str | None:
        try:
            try:
                compiled(**self.arguments)
                self.synchronize()
            except Exception as error:
                return f"does not run: {type(error).__name__}: {error}"
            return self.mismatch()
        finally:
            self.restore(compiled, label)

    def restore(self, compiled: _core.CompiledFunction, label: Any) -> None:
        try:
            self.synchronize()
        except RuntimeError as error:
            raise TuningError(f"autotune: {label} left the GPU unusable: {error}") from error
        for name, kind, facts in parameters(compiled):
            if kind == "Tensor" and facts[4] and name in self.tensors:  # It is written.
                self.tensors[name][...] = self.saved[name]
        self.synchronize()

    def time(self, run: functools.partial[Any]) -> float:
        """Replays a graph, so that the host's time does not hide a short kernel's."""
        torch = sys.modules["torch"]
        with torch.cuda.device(self.gpu):
            stream = torch.cuda.Stream()
            streams = {name: stream for name, it in run.keywords.items() if _is_stream(it)}
            run = functools.partial(run, **streams)
            return testing.benchmark(
                run, warmup_iterations=2, iterations=20, stream=stream, use_cuda_graphs=True
            )


def _is_stream(value: Any) -> bool:
    is_driver_stream = type(value).__name__ == "CUstream"
    return is_driver_stream or hasattr(value, "__cuda_stream__") or hasattr(value, "cuda_stream")


def _refuse_memory(name: str, value: Any) -> None:
    """Refuses memory that cannot be saved and restored."""
    is_wrapped = hasattr(value, "__dlpack__") or hasattr(value, "__c_pointers__")
    if isinstance(value, (_core.Tensor, _core.Pointer)) or (
        is_wrapped and not isinstance(value, Numeric) and not _is_stream(value)
    ):
        raise TypeError(f"autotune: `{name}` must be a PyTorch tensor or a NumPy array itself")
    if dataclasses.is_dataclass(value) and not isinstance(value, type):
        value = [getattr(value, it.name) for it in dataclasses.fields(value)]
    for item in value if isinstance(value, (tuple, list)) else ():
        _refuse_memory(name, item)
