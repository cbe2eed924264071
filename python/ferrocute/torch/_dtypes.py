"""PyTorch's names for the numeric types."""

from typing import Any

import torch

_NAMES = {
    "Boolean": "bool",
    "TFloat32": "float32",
    "Float8E4M3FN": "float8_e4m3fn",
    "Float8E5M2": "float8_e5m2",
    "Float8E8M0FNU": "float8_e8m0fnu",
    "Float4E2M1FN": "float4_e2m1fn_x2",
}


def dtype(ty: Any) -> torch.dtype:
    """PyTorch's type for a numeric type."""
    name = getattr(ty, "__name__", "")
    found = getattr(torch, _NAMES.get(name, name.lower()), None) if hasattr(ty, "width") else None
    if not isinstance(found, torch.dtype):
        raise TypeError(f"PyTorch has no type for {ty}")
    return found
