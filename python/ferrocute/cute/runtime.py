"""Arguments for compiling and calling, and loading what was exported."""

from __future__ import annotations

import os
from typing import Any

from ferrocute import _core
from ferrocute._compat.names import refuse_others
from ferrocute._core import CompiledFunction as CompiledFunction
from ferrocute._core import FakeStream as FakeStream
from ferrocute._core import FakeTensor as FakeTensor
from ferrocute._core import Pointer as Pointer
from ferrocute._core import RuntimePointer as RuntimePointer
from ferrocute._core import RuntimeTensor as RuntimeTensor
from ferrocute._core import SymInt as SymInt
from ferrocute._core import Tensor as Tensor
from ferrocute._core import from_dlpack as from_dlpack
from ferrocute._core import make_fake_compact_tensor as make_fake_compact_tensor
from ferrocute._core import make_fake_tensor as make_fake_tensor
from ferrocute._core import make_ptr as make_ptr
from ferrocute.cute.typing import sym_int as sym_int
from ferrocute.cute.typing import sym_int32 as sym_int32
from ferrocute.cute.typing import sym_int64 as sym_int64


def nullptr(dtype: Any, mem_space: Any = None, assumed_align: int | None = None) -> RuntimePointer:
    """The null pointer, which can stand for a pointer argument when compiling."""
    return make_ptr(dtype, 0, mem_space, assumed_align)


def make_fake_stream(*, use_tvm_ffi_env_stream: bool = False) -> FakeStream:
    """Stands for a stream argument when compiling.

    With `use_tvm_ffi_env_stream`, calls leave that argument out and use the current stream.
    """
    return FakeStream(use_tvm_ffi_env_stream=use_tvm_ffi_env_stream)


def find_runtime_libraries(*, enable_tvm_ffi: bool = True) -> list[str]:
    """The libraries to link an exported object with. There are none: it needs only libc."""
    return []


class Module:
    """The functions of a loaded file, as attributes and as items."""

    def __init__(self, path: str | os.PathLike[str]) -> None:
        vars(self).update(_core.load_functions(path))

    def __getattr__(self, name: str) -> CompiledFunction:
        raise AttributeError(
            f"the module has no function `{name}`; it has: {', '.join(vars(self))}"
        )

    def __getitem__(self, name: str) -> CompiledFunction:
        return getattr(self, name)


def load_module(file_path: str | os.PathLike[str], *, enable_tvm_ffi: bool = False) -> Module:
    """Loads an exported `.o` or `.so`, or a library that was linked from such objects.

    The file holds native code, so loading it trusts its author. `enable_tvm_ffi` changes nothing.
    """
    return Module(file_path)


__getattr__ = refuse_others(__name__)
