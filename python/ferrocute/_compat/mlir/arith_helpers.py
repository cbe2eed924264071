"""`_mlir_helpers.arith`: conversions that take the type of the elements, for numbers or vectors."""

from typing import Any

from ferrocute._compat.mlir.dialects import arith
from ferrocute._compat.mlir.ir import Value
from ferrocute._compat.names import refuse_others
from ferrocute._core import _arch, _cute
from ferrocute._types.vector_type import VectorType

ArithValue = Value


def is_scalar(ty: Any) -> bool:
    """Whether it is the type of a number."""
    return not isinstance(ty, VectorType)


def element_type(ty: Any) -> Any:
    """The type of a vector's elements, or a number's type itself."""
    return ty if is_scalar(ty) else ty.element_type


def is_float_type(ty: Any) -> bool:
    """Whether it is the type of a float."""
    return is_scalar(ty) and ty.is_float


def is_integer_like_type(ty: Any) -> bool:
    """Whether it is the type of an integer or of a truth value."""
    return is_scalar(ty) and ty.is_integer


def is_narrow_precision(ty: Any) -> bool:
    """Whether it is the type of a float of 8 bits or fewer."""
    return is_float_type(ty) and ty.width <= 8


def recast_type(src_type: Any, res_elem_type: Any) -> Any:
    """The type of the same shape with other elements."""
    return res_elem_type if is_scalar(src_type) else VectorType(src_type.shape, res_elem_type)


def const(
    value: Any, ty: Any = None, *, signed: Any = None, loc: Any = None, ip: Any = None
) -> Any:
    """A Python number as a value, by default of the type that it has by itself."""
    if isinstance(value, int | float) and ty is not None:
        result = arith.constant(ty, value)
    else:
        result = value if hasattr(value, "type") else _cute.as_numeric(value)
    return result.with_signedness(signed)


def bitcast(src: Any, res_elem_type: Any, *, loc: Any = None, ip: Any = None) -> Any:
    """The bits of each element as another type of as many."""
    return _arch._bit_cast(recast_type(src.type, res_elem_type), src)


def cvtf(src: Any, res_elem_type: Any, *, loc: Any = None, ip: Any = None) -> Any:
    """Floats as floats of another type."""
    return arith.convertf(res_elem_type, src)


def fptoi(src: Any, signed: Any, res_elem_type: Any, *, loc: Any = None, ip: Any = None) -> Any:
    """Floats as signed or as unsigned integers."""
    return (arith.fptosi if signed else arith.fptoui)(res_elem_type, src)


def itofp(src: Any, signed: Any, res_elem_type: Any, *, loc: Any = None, ip: Any = None) -> Any:
    """Integers, read as signed or as unsigned, as floats."""
    return (arith.sitofp if signed and src.dtype.width > 1 else arith.uitofp)(res_elem_type, src)


def int_to_int(a: Any, dst_elem_type: Any, *, loc: Any = None, ip: Any = None) -> Any:
    """Integers as integers of another type."""
    return a.to(dst_elem_type).ir_value()


__getattr__ = refuse_others(__name__)
