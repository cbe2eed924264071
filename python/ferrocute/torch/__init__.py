"""Kernels as PyTorch operators, and tensors and streams for them. This imports PyTorch."""

from __future__ import annotations

import enum
from dataclasses import dataclass
from typing import Any

import torch

from ferrocute import _core, cuda, testing
from ferrocute._compat.names import refuse_others
from ferrocute.cuda import default_stream as default_stream
from ferrocute.cute.runtime import from_dlpack as from_dlpack
from ferrocute.torch._dtypes import dtype as dtype
from ferrocute.torch._op import op as op


def current_stream() -> Any:
    """PyTorch's current stream, as a `CUstream`."""
    is_simulated = _core.is_simulating() and not torch.cuda.is_initialized()
    return cuda._driver().CUstream(0 if is_simulated else torch.cuda.current_stream().cuda_stream)


class TensorInitType(enum.Enum):
    """How a new tensor is filled."""

    SKIP = "skip"
    SCALAR = "scalar"
    RANDOM = "random"
    GAUSSIAN = "gaussian"


@dataclass
class ScalarInitConfig:
    """One value everywhere."""

    value: float = 0.0


@dataclass
class RandomInitConfig:
    """Integers from `min_val` up to, and without, `max_val`."""

    min_val: int = -2
    max_val: int = 2


@dataclass
class GaussianInitConfig:
    """Normally distributed values, times `scale`."""

    mean: float = 0.0
    std: float = 1.0
    scale: float = 1.0


def create_and_permute_torch_tensor(
    shape: tuple[int, ...],
    dtype: torch.dtype,
    permute_order: tuple[int, ...] | None = None,
    init_type: TensorInitType = TensorInitType.RANDOM,
    init_config: Any = None,
    device: Any = None,
) -> torch.Tensor:
    """A new row-major tensor, filled, with its modes then put in `permute_order`."""
    values = torch.empty(shape, dtype=torch.float32, device=device)
    match init_type, init_config:
        case TensorInitType.SKIP, _:
            pass
        case TensorInitType.SCALAR, ScalarInitConfig() | None:
            values.fill_((init_config or ScalarInitConfig()).value)
        case TensorInitType.RANDOM, RandomInitConfig() | None:
            bounds = init_config or RandomInitConfig()
            values.random_(bounds.min_val, bounds.max_val)
        case TensorInitType.GAUSSIAN, GaussianInitConfig() | None:
            normal = init_config or GaussianInitConfig()
            values.normal_(normal.mean, normal.std).mul_(normal.scale)
        case _:
            raise ValueError(f"{init_config} does not go with {init_type}")
    return values.to(dtype) if permute_order is None else values.to(dtype).permute(permute_order)


def _is_narrow_float(ty: Any) -> bool:
    return ty.is_float and ty.width <= 8


def matrix(
    l: int,
    mode0: int,
    mode1: int,
    is_mode0_major: bool,
    cutlass_dtype: Any,
    init_type: TensorInitType = TensorInitType.RANDOM,
    init_config: Any = None,
    device: Any = None,
) -> torch.Tensor:
    """A batch of matrices of shape `(mode0, mode1, l)`. For an 8-bit float it holds `int8`."""
    shape = (l, mode1, mode0) if is_mode0_major else (l, mode0, mode1)
    order = (2, 1, 0) if is_mode0_major else (1, 2, 0)
    storage = torch.int8 if _is_narrow_float(cutlass_dtype) else dtype(cutlass_dtype)
    if init_type is TensorInitType.RANDOM and init_config is None and not storage.is_signed:
        init_config = RandomInitConfig(0, 4)
    return create_and_permute_torch_tensor(shape, storage, order, init_type, init_config, device)


def get_leading_dim(torch_tensor: torch.Tensor) -> int | None:
    """The mode with stride 1, as `mark_layout_dynamic` finds it."""
    return from_dlpack(torch_tensor).leading_dim


def _on_device(tensor: torch.Tensor) -> torch.Tensor:
    return tensor if tensor.is_cuda or _core.is_simulating() else tensor.cuda()


def convert_cute_tensor(
    f32_torch_tensor: torch.Tensor,
    cute_tensor: Any,
    dtype: Any,
    is_dynamic_layout: bool = True,
    enable_tvm_ffi: bool = False,
) -> Any:
    """Gives `cute_tensor`, which for an 8-bit float is first set to the converted values."""
    if _is_narrow_float(dtype):
        testing.convert(_on_device(f32_torch_tensor), cute_tensor)
    return cute_tensor


def cute_tensor_like(
    data_ref: torch.Tensor,
    cutlass_dtype: Any,
    is_dynamic_layout: bool,
    assumed_align: int | None = None,
    enable_tvm_ffi: bool = False,
) -> tuple[Any, torch.Tensor]:
    """A converted copy on the GPU, as an argument and as the PyTorch tensor that holds it.

    That holds an 8-bit float as `int8`. On the simulator the copy stays on the CPU.
    """
    source = _on_device(data_ref)
    is_narrow = _is_narrow_float(cutlass_dtype)
    storage = torch.empty_like(source, dtype=torch.int8 if is_narrow else dtype(cutlass_dtype))
    tensor = from_dlpack(storage, assumed_align=assumed_align)
    tensor.element_type = cutlass_dtype
    if is_dynamic_layout:
        tensor.mark_layout_dynamic()
    if is_narrow:
        testing.convert(source.float(), tensor)
    else:
        storage.copy_(source)
    return tensor, storage


__getattr__ = refuse_others(__name__)
