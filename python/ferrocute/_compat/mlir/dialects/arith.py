"""Arithmetic. MLIR's integers have no sign, so each operation says how it reads them."""

import operator
from collections.abc import Callable
from functools import partial
from typing import Any

from ferrocute import _core, _cute, _math, _numeric
from ferrocute._compat.mlir.dialects.llvm import bitcast as bitcast
from ferrocute._compat.mlir.ir import VectorType
from ferrocute._compat.names import refuse_others


def _read(sign: str, value: Any) -> Any:
    """The same bits as an "Int" or a "Uint". A true `Boolean` is -1 or 1."""
    if value.dtype is _numeric.Boolean:
        return value.to(_numeric.Int8) * _numeric.Int8(-1 if sign == "Int" else 1)
    return value.to(_numeric.dtype(f"{sign}{value.dtype.width}"))


def _binary(op: Callable[[Any, Any], Any], sign: str, lhs: Any, rhs: Any, **_: Any) -> Any:
    operands = (_read(sign, lhs), _read(sign, rhs)) if sign else (lhs, rhs)
    return op(*operands).to(lhs.dtype)


def _convert(sign: str, out: Any, in_: Any, **_: Any) -> Any:
    return (_read(sign, in_) if sign else in_).to(getattr(out, "element_type", out))


addi = addf = partial(_binary, operator.add, "")
subi = subf = partial(_binary, operator.sub, "")
muli = mulf = partial(_binary, operator.mul, "")
andi = partial(_binary, operator.and_, "")
ori = partial(_binary, operator.or_, "")
xori = partial(_binary, operator.xor, "")
shli = partial(_binary, operator.lshift, "")
shrsi = partial(_binary, operator.rshift, "Int")
shrui = partial(_binary, operator.rshift, "Uint")
divf = partial(_binary, operator.truediv, "")
divui = partial(_binary, operator.floordiv, "Uint")
remui = partial(_binary, operator.mod, "Uint")
minsi, minui, minnumf = (partial(_binary, _math.min, sign) for sign in ("Int", "Uint", ""))
maxsi, maxui, maxnumf = (partial(_binary, _math.max, sign) for sign in ("Int", "Uint", ""))
minimumf = partial(_binary, partial(_math.min, propagate_nan=True), "")
maximumf = partial(_binary, partial(_math.max, propagate_nan=True), "")
extf = truncf = partial(_convert, "")
extsi = sitofp = partial(_convert, "Int")
extui = uitofp = partial(_convert, "Uint")


def trunci(out: Any, in_: Any, **_: Any) -> Any:
    """The low bits."""
    is_bit = getattr(out, "element_type", out) is _numeric.Boolean
    return _convert("", out, in_ & 1 if is_bit else in_)


def constant(result: Any, value: Any, **_: Any) -> Any:
    """A number of a type, or a vector of it."""
    if isinstance(result, VectorType):
        return _cute.full(result.shape, value, result.element_type)
    return result(value)


def select(condition: Any, true_value: Any, false_value: Any, **_: Any) -> Any:
    """One of two values."""
    is_vector = isinstance(true_value, _core.TensorSSA)
    return (_cute.where if is_vector else _math._select)(condition, true_value, false_value)


__getattr__ = refuse_others(__name__)
