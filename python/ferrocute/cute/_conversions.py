"""The conversions that `cute.arch` has by name. Each gives what `to` gives, on any target."""

from functools import partial
from typing import Any

from ferrocute import _core
from ferrocute._core import _arch
from ferrocute._types.numeric import BFloat16, Float4E2M1FN, Float16, Float32, Int4, Int8


def _read(source: Any, src: Any, length: int | None) -> Any:
    """The bits of a number, or of a vector of `length` elements, as the type `source`."""
    count = src.numel() if isinstance(src, _core.TensorSSA) else None
    if count != length or src.dtype.width != source.width:
        wanted = source if length is None else f"a vector of {length} {source}"
        raise _core.CompileTypeError(_core.located(f"{wanted} is needed here, not {src.type}"))
    return src.bitcast(source)


def _convert(
    source: Any, target: Any, length: int | None, src: Any, *, loc: Any = None, ip: Any = None
) -> Any:
    result = _read(source, src, length).to(target)
    return result.ir_value() if length is None else _core.TensorSSA(result)


cvt_f32_bf16 = partial(_convert, Float32, BFloat16, None)
cvt_i8_bf16 = partial(_convert, Int8, BFloat16, None)
cvt_i8x2_to_bf16x2 = partial(_convert, Int8, BFloat16, 2)
cvt_i8x4_to_bf16x4 = partial(_convert, Int8, BFloat16, 4)
cvt_i8x2_to_f32x2 = partial(_convert, Int8, Float32, 2)
cvt_i8x4_to_f32x4 = partial(_convert, Int8, Float32, 4)
cvt_i4_bf16 = partial(_convert, Int4, BFloat16, None)
cvt_f4e2m1_f16 = partial(_convert, Float4E2M1FN, Float16, None)
cvt_f4e2m1x2_to_f16x2 = partial(_convert, Float4E2M1FN, Float16, 2)
cvt_f4e2m1x4_to_f16x4 = partial(_convert, Float4E2M1FN, Float16, 4)
cvt_f4e2m1x8_to_f16x8 = partial(_convert, Float4E2M1FN, Float16, 8)


def cvt_i8_bf16_intrinsic(vec_i8: Any, length: int, *, loc: Any = None, ip: Any = None) -> Any:
    """A vector of `Int8` as `BFloat16`."""
    return _convert(Int8, BFloat16, length, vec_i8)


def cvt_i4_bf16_intrinsic(
    vec_i4: Any, length: int, *, with_shuffle: bool = False, loc: Any = None, ip: Any = None
) -> Any:
    """A vector of `Int4` as `BFloat16`. `with_shuffle` swaps the middle two of each whole four."""
    elements = [*_convert(Int4, BFloat16, length, vec_i4)]
    for start in range(0, length - 3 if with_shuffle else 0, 4):
        elements[start + 1], elements[start + 2] = elements[start + 2], elements[start + 1]
    return _arch._vector(BFloat16, elements)


cvt_i4x2_to_bf16x2 = partial(cvt_i4_bf16_intrinsic, length=2)
cvt_i4x4_to_bf16x4 = partial(cvt_i4_bf16_intrinsic, length=4)
cvt_i4x8_to_bf16x8 = partial(cvt_i4_bf16_intrinsic, length=8)


def cvt_i4_mxf8_intrinsic(
    vec_i4: Any, length: int, dst_type: Any, *, loc: Any = None, ip: Any = None
) -> Any:
    """A vector of `Int4` as a type of 8-bit floats."""
    return _convert(Int4, dst_type, length, vec_i4)


cvt_i4x8_to_mxf8x8 = partial(cvt_i4_mxf8_intrinsic, length=8)


def sext_unpacked_i4_i8_intrinsic(
    vec_unpacked_i4: Any, length: int, *, loc: Any = None, ip: Any = None
) -> Any:
    """The `Int4` in the low half of each byte, as `Int8`."""
    return _convert(Int4, Int8, length, _read(Int8, vec_unpacked_i4, length).to(Int4))


sext_unpacked_i4x4_to_i8x4 = partial(sext_unpacked_i4_i8_intrinsic, length=4)

__all__ = ["cvt_f32_bf16", "cvt_i8_bf16", "cvt_i8_bf16_intrinsic"]
__all__ += ["cvt_i8x2_to_bf16x2", "cvt_i8x2_to_f32x2", "cvt_i8x4_to_bf16x4", "cvt_i8x4_to_f32x4"]
__all__ += ["cvt_i4_bf16", "cvt_i4_bf16_intrinsic", "cvt_i4_mxf8_intrinsic", "cvt_i4x8_to_mxf8x8"]
__all__ += ["cvt_i4x2_to_bf16x2", "cvt_i4x4_to_bf16x4", "cvt_i4x8_to_bf16x8"]
__all__ += ["cvt_f4e2m1_f16", "cvt_f4e2m1x2_to_f16x2", "cvt_f4e2m1x4_to_f16x4"]
__all__ += ["cvt_f4e2m1x8_to_f16x8", "sext_unpacked_i4_i8_intrinsic", "sext_unpacked_i4x4_to_i8x4"]
