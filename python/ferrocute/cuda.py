"""A few helpers over the CUDA driver. They need the `cuda-bindings` package."""

from __future__ import annotations

from typing import Any

from ferrocute import _core
from ferrocute._compat.hooks import watched
from ferrocute._compat.names import refuse_others


class DSLCudaRuntimeError(RuntimeError):
    """A call of the driver or of the CUDA runtime failed with the status `error_code`."""

    def __init__(self, error_code: Any, error_name: str, message: str | None = None) -> None:
        super().__init__(error_code, error_name, message)
        self.error_code = error_code

    def __str__(self) -> str:
        return self.args[2] or f"{self.args[1]} ({int(self.error_code)})"


def _driver() -> Any:
    from cuda.bindings import driver

    return driver


def checkCudaErrors(result: tuple[Any, ...]) -> Any:
    """What a function of `cuda.bindings` gave besides its status, which must be success."""
    status, *values = result
    if status != 0:
        raise DSLCudaRuntimeError(status, status.name)
    return tuple(values) if len(values) > 1 else values[0] if values else None


def call(name: str, *arguments: Any) -> Any:
    """Calls the driver's function of this name, and checks its status."""
    return checkCudaErrors(getattr(_driver(), name)(*arguments))


def initialize_cuda_context(device_id: int = 0, flags: int = 0) -> Any:
    """Makes a GPU's primary context current, and gives it. The simulator needs none."""
    if _core.is_simulating():
        return None
    call("cuInit", flags)
    context = call("cuDevicePrimaryCtxRetain", call("cuDeviceGet", device_id))
    call("cuCtxSetCurrent", context)
    return context


def get_device_attribute(attribute: Any, device_id: int = 0) -> int:
    """A `CUdevice_attribute` of a GPU."""
    return int(call("cuDeviceGetAttribute", attribute, call("cuDeviceGet", device_id)))


@watched
def load_cubin_module_data(cubin_data: bytes) -> Any:
    """Loads a cubin into the current context, and gives its `CUmodule`."""
    return call("cuModuleLoadData", cubin_data)


def default_stream() -> Any:
    """The default stream, as a `CUstream`."""
    return _driver().CUstream(0)


def stream_create(id: int = 0) -> Any:
    """A new stream, with these flags of the driver."""
    return call("cuStreamCreate", id)


def stream_destroy(stream: Any) -> None:
    """Destroys a stream once its work is done."""
    call("cuStreamDestroy", _core.stream_handle(stream))


def stream_sync(stream: Any) -> None:
    """Waits for a stream's work. On the simulator, the default stream's is always done."""
    handle = _core.stream_handle(stream)
    if handle or not _core.is_simulating():
        call("cuStreamSynchronize", handle)


_others = refuse_others(__name__)


def __getattr__(name: str) -> Any:
    return _driver() if name == "cuda" else _others(name)
