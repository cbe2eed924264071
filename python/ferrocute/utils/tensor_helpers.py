"""Tensors of 8-bit floats, which frameworks often hold as bytes."""

from typing import Any

from ferrocute._types.numeric import Float8E4M3FN, Float8E5M2


def is_fp8_dtype(dtype: Any) -> bool:
    """Whether a numeric type is an 8-bit float."""
    return dtype in (Float8E4M3FN, Float8E5M2)


def create_cute_tensor_for_fp8(
    storage_tensor: Any,
    dtype: Any,
    leading_dim: int,
    source_f32_tensor: Any = None,
    assumed_align: int = 16,
    mark_dynamic_layout: bool = True,
) -> Any:
    """A PyTorch tensor as an argument of a numeric type.

    For an 8-bit float, its bytes are first set to `source_f32_tensor`, converted, if that is given.
    """
    from ferrocute.cute.runtime import from_dlpack
    from ferrocute.torch import dtype as torch_dtype

    if is_fp8_dtype(dtype):
        storage_tensor = storage_tensor.view(torch_dtype(dtype))
        if source_f32_tensor is not None:
            import torch

            largest = torch.finfo(storage_tensor.dtype).max
            storage_tensor.copy_(source_f32_tensor.clamp(-largest, largest))
    tensor = from_dlpack(storage_tensor, assumed_align=assumed_align)
    return tensor.mark_layout_dynamic(leading_dim=leading_dim) if mark_dynamic_layout else tensor
