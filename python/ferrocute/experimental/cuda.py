"""Descriptions for TMA that host code makes from extents and strides."""

import math
from enum import IntEnum
from typing import Any

from ferrocute import _core, _cute, _hopper
from ferrocute._compat.names import refuse_others
from ferrocute._numeric import Int64, Uint8
from ferrocute.cute.typing import AddressSpace

TensorMapSwizzle = IntEnum("TensorMapSwizzle", "none s32b s64b s128b", start=0)
TensorMapL2Promotion = IntEnum("TensorMapL2Promotion", "none l2_64b l2_128b l2_256b", start=0)
TensorMapDataFormat = IntEnum(
    "TensorMapDataFormat", "DEFAULT BYTE F32_FTZ TF32_FTZ B4X16 B4X16_P64 B6X16_P32"
)


class TensorMap:
    """The description of boxes of a tensor. Both have their contiguous mode first."""

    def __init__(
        self, tensor: Any, box_dims: Any, swizzle: Any = None, tma_format: Any = None, **rest: Any
    ) -> None:
        is_plain = tma_format in (None, TensorMapDataFormat.DEFAULT) or (
            tma_format == TensorMapDataFormat.BYTE and tensor.element_type.width == 8
        )
        for name, value in {"tma_format": not is_plain and tma_format, **rest}.items():
            if value and name not in ("l2_promotion", "loc", "ip"):
                message = f"a tensor map with `{name}={value!r}` is not supported"
                raise _core.UnsupportedError(_core.located(message))
        self.dtype = self.element_type = tensor.element_type
        self.box_dims, self.swizzle = tuple(box_dims), TensorMapSwizzle(swizzle or 0)
        self.box_volume = math.prod(self.box_dims)
        span = 16 << self.swizzle if self.swizzle else 0
        self._address = _hopper.describe_boxes(tensor, self.box_dims, span)

    def global_tx_bytes(self) -> int:
        """The bytes of one box."""
        return self.box_volume * self.dtype.bytes

    def get_ptr(self, **_: Any) -> Any:
        """The pointer that TMA's instructions take."""
        return _cute.make_ptr(Uint8, self._address, AddressSpace.generic)


def create_tensor_map_tiled(
    global_address: Any,
    dtype: Any,
    global_dims: Any,
    global_strides: Any,
    box_dims: Any,
    **options: Any,
) -> TensorMap:
    """Describes memory, contiguous mode first. The other modes' strides count 16 bytes."""
    strides = (1, *(Int64(stride) * (128 // dtype.width) for stride in global_strides))
    start = _cute.make_ptr(dtype, global_address, AddressSpace.gmem)
    layout = _cute.make_layout(tuple(global_dims), strides)
    return TensorMap(_cute.make_tensor(start, layout), box_dims, **options)


def create_tensor_map_tiled_from_view(
    tensor: Any, box_dims: Any, *, stride_order: Any = None, **options: Any
) -> TensorMap:
    """Describes a tensor. `stride_order` lists its modes from the contiguous one outward."""
    if stride_order is None:
        if not _cute.is_static(tensor.stride):
            raise ValueError(_core.located(f"give the `stride_order` of {tensor}"))
        stride_order = sorted(range(len(box_dims))[::-1], key=lambda mode: tensor.stride[mode])
    layout = _cute.select(tensor.layout, stride_order)
    box_dims = [box_dims[mode] for mode in stride_order]
    return TensorMap(_cute.make_tensor(tensor.iterator, layout), box_dims, **options)


__getattr__ = refuse_others(__name__)
