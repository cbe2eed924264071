import os
from collections.abc import Callable, Sequence
from typing import Any, Final, TypeAlias

from typing_extensions import Self

from ferrocute._core._traced import Layout, Pointer, Tensor

BUILD: str
_Path: TypeAlias = str | os.PathLike[str]
_Modes: TypeAlias = tuple[int | SymInt, ...]

class simulate:
    """A context in which CPU tensors run on the simulator, in every thread."""

    def __enter__(self) -> None: ...
    def __exit__(self, kind: object, error: object, traceback: object, /) -> None: ...

class LineTraffic:
    """What one line's reads, or its writes, cost in one kind of memory."""

    kernel: str
    file: str
    line: int
    is_shared: bool
    writes: bool
    requests: int
    transfers: int
    conflicts: int
    bytes_used: int

class memory_report:
    """A context that counts the bank conflicts and global sectors of simulated kernels."""

    def __enter__(self) -> memory_report: ...
    def __exit__(self, kind: object, error: object, traceback: object, /) -> None: ...
    lines: Final[list[LineTraffic]]

class SymInt:
    """An integer that is known only at each call."""

    def __init__(
        self, width: int = 32, *, divisibility: int = 1, symbol: str | None = None
    ) -> None: ...
    width: Final[int]
    divisibility: Final[int]
    symbol: Final[str | None]
    def __mul__(self, other: int | SymInt, /) -> SymInt: ...
    def __rmul__(self, other: int, /) -> SymInt: ...
    def __floordiv__(self, divisor: int, /) -> SymInt: ...

class FakeStream:
    """Stands for a stream argument when compiling."""

    def __init__(self, *, use_tvm_ffi_env_stream: bool = False) -> None: ...

class FakeTensor(Tensor):
    """The type and layout of a tensor argument, without data."""

    dynamic_shapes_mask: Final[tuple[int, ...]]
    dynamic_strides_mask: Final[tuple[int, ...]]

class RuntimeTensor(Tensor):
    """Another library's tensor, as an argument."""

    element_type: Any
    __cache_key__: Final[tuple[Any, int, str]]
    @property
    def layout(self) -> Layout: ...
    data_ptr: Final[int]
    dynamic_shapes_mask: Final[tuple[int, ...]]
    dynamic_strides_mask: Final[tuple[int, ...]]
    def mark_layout_dynamic(self, leading_dim: int | None = None) -> Self: ...
    def mark_compact_shape_dynamic(
        self, mode: int, stride_order: tuple[int, ...] | None = None, divisibility: int = 1
    ) -> Self: ...

class RuntimePointer(Pointer):
    """An address, as an argument."""

    def size_in_bytes(self) -> int: ...

class CompiledFunction:
    """A compiled or loaded function. Call it without its `Constexpr` arguments."""

    _structures: list[Any]
    _constants: list[Any]
    def __call__(self, *arguments: Any, **keywords: Any) -> Any: ...
    function_name: Final[str]
    signature: Final[str]
    arch: Final[str]
    ptx: Final[str]
    cubin: Final[bytes | None]
    def export(self, path: _Path, function_name: str | None = None) -> None: ...
    def dump_to_object(self, function_prefix: str) -> bytes: ...
    def export_to_c(
        self,
        file_path: _Path | None = None,
        file_name: str | None = None,
        function_prefix: str = "",
        *,
        object_file_path: _Path | None = None,
        function_name: str | None = None,
    ) -> None: ...
    def to(self, device: Any = None) -> Self: ...

class Binding:
    def __init__(self, variant: int, parameters: list[tuple[str, Any, str, Any]]) -> None: ...

class Guards:
    def hold(self, roots: list[Any]) -> bool: ...

class GuardSource:
    is_fixed: bool
    def item(self, key: object) -> GuardSource: ...
    def attribute(self, name: str) -> GuardSource: ...
    def attributes(self) -> GuardSource: ...
    def apply(self, function: Callable[[Any], Any]) -> GuardSource: ...
    def expect(self, value: object) -> None: ...
    def expect_missing(self) -> None: ...
    def expect_length(self, length: int) -> None: ...
    def expect_class(self, cls: type, /, is_distinct: bool) -> None: ...
    def expect_alias(self, earlier: GuardSource) -> None: ...
    def expect_no_keys(self, keys: frozenset[str]) -> None: ...
    def expect_no_new_key(self, dictionary: dict[Any, Any]) -> None: ...
    def set_variable(self, name: str, value: object) -> None: ...

class GuardBuilder:
    def __len__(self) -> int: ...
    def root(self, index: int) -> GuardSource: ...
    def fixed(self, object: object) -> GuardSource: ...
    def relax(self, roots: list[Any], is_write_only: Callable[[str, Any], bool]) -> None: ...
    def build(self) -> Guards: ...

class Dispatcher:
    _bindings: dict[Any, Binding]
    def __new__(cls, function: Any) -> Self: ...
    def _forget(self) -> None: ...
    def __get__(self, instance: Any, owner: type | None = None) -> Any: ...
    def __call__(self, *arguments: Any, **keywords: Any) -> Any: ...

class EagerCall:
    def __init__(
        self, function: CompiledFunction, outputs: list[str], allocate: Callable[..., Any] | None
    ) -> None: ...
    defaults: Final[dict[str, Any]]
    def attempt(self, arguments: tuple[Any, ...], keywords: dict[str, Any]) -> Any: ...
    def run(self, values: list[Any]) -> Any: ...

def can_skip_dispatcher(tensors: list[Any]) -> bool: ...
def describe_arguments(function: CompiledFunction) -> tuple[list[list[Any]], bool]: ...
def from_dlpack(
    tensor_dlpack: Any,
    assumed_align: int | None = None,
    use_32bit_stride: bool = False,
    *,
    enable_tvm_ffi: bool = False,
    force_tf32: bool = False,
) -> RuntimeTensor:
    """Wraps a DLPack tensor without copying it. Its layout is static until it is marked."""

def make_ptr(
    dtype: Any, value: Any, mem_space: Any = None, assumed_align: int | None = None
) -> RuntimePointer:
    """The pointer to elements of `dtype` at an address, given as an integer or by `ctypes`."""

def make_fake_tensor(
    dtype: Any,
    shape: _Modes,
    stride: _Modes,
    *,
    memspace: Any = None,
    assumed_align: int | None = None,
) -> FakeTensor:
    """A fake tensor with these extents and strides."""

def make_fake_compact_tensor(
    dtype: Any,
    shape: _Modes,
    *,
    stride_order: tuple[int, ...] | None = None,
    memspace: Any = None,
    assumed_align: int | None = None,
    use_32bit_stride: bool = False,
) -> FakeTensor:
    """A fake tensor without gaps. In `stride_order`, 0 marks the mode with stride 1."""

def compile_function(
    name: str,
    body: Callable[[tuple[Any, ...]], Any],
    arguments: list[tuple[str, Any, Any]],
    defaults: dict[str, Any],
    settings: dict[str, Any],
) -> CompiledFunction: ...
def note_new_adapter() -> None: ...
def settings_number() -> int: ...
def native_content(value: Any) -> tuple[Any, ...] | None: ...
def own_attributes(object: Any) -> Any: ...
def is_simulating() -> bool: ...
def last_simulated_stream() -> int | None: ...
def load_functions(path: _Path) -> dict[str, CompiledFunction]: ...
def simulate_ptx(
    ptx: str,
    *arguments: object,
    grid: int | Sequence[int],
    block: int | Sequence[int],
    shared_bytes: int = 0,
    cluster: int | Sequence[int] | None = None,
    kernel: str | None = None,
) -> None: ...
def stream_handle(stream: Any) -> int: ...
def attempt_operator(name: str, values: Any, out: Any, row: Any) -> tuple[Any, Any] | None: ...
def describe_kernels() -> list[Any]: ...
def describe_operators() -> list[Any]: ...
def infer_outputs(name: str, values: Any, out: Any, needs_gradient: bool) -> list[Any]: ...
def plan_backward(name: str, wanted: list[str]) -> list[Any]: ...
def run_operator(name: str, values: Any, out: Any, needs_gradient: bool) -> list[Any]: ...
def specialize_compact(name: str, values: Any, transposed: Any, needs_gradient: bool) -> Any: ...
def workspace_rows(rows: int, columns: int) -> int: ...
