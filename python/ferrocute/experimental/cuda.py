"""Tensor maps for TMA, which host code encodes from extents and strides."""

import math
from enum import IntEnum
from typing import Any

from ferrocute import _core
from ferrocute._compat.names import refuse_others
from ferrocute._core import _cute, _nvgpu
from ferrocute._types import numeric as _numeric
from ferrocute._types.array import Array
from ferrocute._types.numeric import Int64, Uint8
from ferrocute.cute.typing import AddressSpace

TensorMapSwizzle = IntEnum(
    "TensorMapSwizzle",
    "none s32b s64b s128b s128b_atom_32b s128b_atom_32b_flip_8b s128b_atom_64b",
    start=0,
)
TensorMapInterleave = IntEnum("TensorMapInterleave", "none i16b i32b", start=0)
TensorMapL2Promotion = IntEnum("TensorMapL2Promotion", "none l2_64b l2_128b l2_256b", start=0)
TensorMapFloatOOBFill = IntEnum("TensorMapFloatOOBFill", "none nan_request_zero_fma", start=0)
TensorMapDataFormat = IntEnum(
    "TensorMapDataFormat", "DEFAULT BYTE F32_FTZ TF32_FTZ B4X16 B4X16_P64 B6X16_P32"
)
TensorMapDataType = IntEnum(
    "TensorMapDataType",
    """uint8 uint16 uint32 int32 uint64 int64 float16 float32 float64 bfloat16 float32_ftz tfloat32
    tfloat32_ftz f416u4_align8b f416u4_align16b f416u6_align16b""",
    start=0,
)

# The numeric type of each `TensorMapDataType`, in order.
_NUMERIC_TYPES = """Uint8 Uint16 Uint32 Int32 Uint64 Int64 Float16 Float32 Float64 BFloat16 Float32
    TFloat32 TFloat32 Float4E2M1FN Float4E2M1FN Float6E3M2FN""".split()


def get_tensormap_type_to_dsl_type(tma_format: int) -> Any:
    """The numeric type of the elements of a `TensorMapDataType`."""
    return getattr(_numeric, _NUMERIC_TYPES[TensorMapDataType(tma_format)])


def get_dsl_type_to_tensormap_type(dsl_type: Any) -> Any:
    """The `TensorMapDataType` that moves a numeric type."""
    by_width = {4: "f416u4_align16b", 6: "f416u6_align16b", 8: "uint8", 16: "uint16"}
    if dsl_type.width >= 16 and dsl_type.__name__ in _NUMERIC_TYPES:
        return TensorMapDataType(_NUMERIC_TYPES.index(dsl_type.__name__))
    if dsl_type.width not in by_width:
        raise _core.CompileValueError(_core.located(f"a tensor map cannot hold {dsl_type}"))
    return TensorMapDataType[by_width[dsl_type.width]]


def _unsupported(option: str) -> Exception:
    return _core.UnsupportedError(_core.located(f"a tensor map with `{option}` needs Blackwell"))


def _encoding(dtype: Any, tma_format: Any) -> tuple[Any, bool]:
    """The numeric type to encode, and whether its subnormals are flushed."""
    if isinstance(tma_format, TensorMapDataType):
        return get_tensormap_type_to_dsl_type(tma_format), tma_format.name.endswith("ftz")
    name = TensorMapDataFormat(tma_format or TensorMapDataFormat.DEFAULT).name
    types = {"DEFAULT": dtype, "BYTE": Uint8, "F32_FTZ": _numeric.Float32}
    types["TF32_FTZ"] = _numeric.TFloat32
    if name not in types:
        raise _unsupported(f"tma_format={name}")
    return types[name], name.endswith("FTZ")


class TensorMap:
    """The tensor map of boxes of a tensor. Both have their contiguous dimension first.

    With `corners`, a lower and an upper one, it is for im2col, and a box is channels by pixels.
    """

    def __init__(
        self,
        tensor: Any,
        box_dims: Any,
        swizzle: Any = None,
        tma_format: Any = None,
        *,
        traversal_strides: Any = None,
        interleave: Any = None,
        l2_promotion: Any = None,
        oob_fill: Any = None,
        corners: Any = (),
        loc: Any = None,
        ip: Any = None,
    ) -> None:
        self.dtype = self.element_type = self.shared_storage_dtype = tensor.element_type
        self.box_dims, self.swizzle = tuple(box_dims), TensorMapSwizzle(swizzle or 0)
        self.tma_format = tma_format or TensorMapDataFormat.DEFAULT
        self.descriptor_rank, self.box_volume = _cute.rank(tensor), math.prod(self.box_dims)
        self.shared_storage_bytes = self.box_volume * self.dtype.width // 8
        if self.swizzle > TensorMapSwizzle.s128b:
            raise _unsupported(f"swizzle={self.swizzle.name}")
        encoded, flushes = _encoding(self.dtype, tma_format)
        if encoded.width != self.dtype.width:
            message = (
                f"`tma_format` has elements of {encoded}, which is not as wide as {self.dtype}"
            )
            raise _core.UnsupportedError(_core.located(message))
        promotion = TensorMapL2Promotion(l2_promotion or 0)
        self._address = _nvgpu.encode_tensor_map(
            _cute.make_tensor(_cute.recast_ptr(tensor.iterator, dtype=encoded), tensor.layout),
            self.box_dims,
            swizzle_bytes=16 << self.swizzle if self.swizzle else 0,
            element_strides=[*(traversal_strides or ())],
            interleave_bytes=16 * TensorMapInterleave(interleave or 0),
            l2_promotion_bytes=32 << promotion if promotion else 0,
            fills_nan=bool(TensorMapFloatOOBFill(oob_fill or 0)),
            rounds_to_tf32=encoded is _numeric.TFloat32,
            flushes_subnormals=flushes,
            corners=[[*corner] for corner in corners],
        )

    def global_tx_bytes(self) -> int:
        """The bytes of one box."""
        return self.shared_storage_bytes

    def get_ptr(self, *, loc: Any = None, ip: Any = None) -> Any:
        """The pointer that TMA's instructions take."""
        return _cute.make_ptr(Uint8, self._address, AddressSpace.generic)


def _memory(address: Any, dtype: Any, extents: Any, strides: Any) -> Any:
    """The tensor at an address. The contiguous mode is first, and the strides count 16 bytes."""
    strides = (1, *(Int64(stride) * (128 // dtype.width) for stride in strides))
    start = _cute.make_ptr(dtype, address, AddressSpace.gmem)
    return _cute.make_tensor(start, _cute.make_layout(tuple(extents), strides))


def _ordered(tensor: Any, stride_order: Any, dtype: Any) -> tuple[Any, Any]:
    """A tensor or an `Array` with its modes from the contiguous one outward, and that order."""
    if isinstance(tensor, Array):
        layout = _cute.make_layout(tensor.shape, tensor.strides)
        tensor = _cute.make_tensor(tensor.data_ptr(), layout)
    if stride_order is None:
        if not _cute.is_static(tensor.stride):
            raise _core.CompileValueError(_core.located(f"give the `stride_order` of {tensor}"))
        stride_order = sorted(range(_cute.rank(tensor))[::-1], key=lambda mode: tensor.stride[mode])
    if dtype is not None and dtype.width != tensor.element_type.width:
        message = f"a tensor map cannot read {tensor.element_type} as {dtype}, of another width"
        raise _core.UnsupportedError(_core.located(message))
    start = _cute.recast_ptr(tensor.iterator, dtype=dtype)
    return _cute.make_tensor(start, _cute.select(tensor.layout, stride_order)), stride_order


def create_tensor_map_tiled(
    global_address: Any,
    dtype: Any,
    global_dims: Any,
    global_strides: Any,
    box_dims: Any,
    **options: Any,
) -> TensorMap:
    """Describes memory, contiguous dimension first. The others' strides count 16 bytes.

    The options are those of `TensorMap`.
    """
    tensor = _memory(global_address, dtype, global_dims, global_strides)
    return TensorMap(tensor, box_dims, **options)


def create_tensor_map_tiled_from_view(
    tensor: Any, box_dims: Any, *, stride_order: Any = None, dtype: Any = None, **options: Any
) -> TensorMap:
    """Describes a tensor or an `Array`. `stride_order` lists its modes from the contiguous one.

    `dtype` replaces the type of the elements. The other options are those of `TensorMap`.
    """
    view, order = _ordered(tensor, stride_order, dtype)
    return TensorMap(view, [box_dims[mode] for mode in order], **options)


def create_tensor_map_im2col(
    global_address: Any,
    dtype: Any,
    global_dims: Any,
    global_strides: Any,
    lower_corner: Any,
    upper_corner: Any,
    channels_per_pixel: int,
    pixels_per_column: int,
    **options: Any,
) -> TensorMap:
    """Describes images of the extents `(c, w, h, d, n)` for im2col. The strides count 16 bytes.

    The corners bound the filter's base, along W first. The options are those of `TensorMap`.
    """
    tensor = _memory(global_address, dtype, global_dims, global_strides)
    box = channels_per_pixel, pixels_per_column
    return TensorMap(tensor, box, corners=(lower_corner, upper_corner), **options)


def create_tensor_map_im2col_from_view(
    tensor: Any,
    lower_corner: Any,
    upper_corner: Any,
    channels_per_pixel: int,
    pixels_per_column: int,
    *,
    stride_order: Any = None,
    dtype: Any = None,
    **options: Any,
) -> TensorMap:
    """Describes a tensor of images for im2col. `stride_order` lists its modes from the channels.

    The corners bound the filter's base, along W first. The options are those of `TensorMap`.
    """
    view, box = _ordered(tensor, stride_order, dtype)[0], (channels_per_pixel, pixels_per_column)
    return TensorMap(view, box, corners=(lower_corner, upper_corner), **options)


__getattr__ = refuse_others(__name__)
