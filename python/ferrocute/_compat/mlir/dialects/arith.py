"""Arithmetic. MLIR's integers have no sign, so each operation says how it reads them.

`fastmath`, `overflow_flags`, `is_exact` and `non_neg` only allow the compiler more than it does
without them, so the results are the same with any.
"""

import operator
from collections.abc import Callable
from enum import IntEnum, IntFlag
from functools import partial
from typing import Any

from ferrocute import _core
from ferrocute._compat.names import mlir_refusal, refuse_others
from ferrocute._core import _arch, _cute, _math
from ferrocute._types import numeric as _numeric
from ferrocute._types.vector_type import VectorType
from ferrocute.vector import full

CmpIPredicate = IntEnum("CmpIPredicate", "eq ne slt sle sgt sge ult ule ugt uge", start=0)
CmpFPredicate = IntEnum(
    "CmpFPredicate",
    "AlwaysFalse OEQ OGT OGE OLT OLE ONE ORD UEQ UGT UGE ULT ULE UNE UNO AlwaysTrue",
    start=0,
)
IntegerOverflowFlags = IntFlag("IntegerOverflowFlags", {"none": 0, "nsw": 1, "nuw": 2})
RoundingMode = IntEnum(
    "RoundingMode", "to_nearest_even downward upward toward_zero to_nearest_away", start=0
)


class FastMathFlags(IntFlag):
    """The liberties that an operation on floats may take."""

    none = 0
    reassoc = 1
    nnan = 2
    ninf = 4
    nsz = 8
    arcp = 16
    contract = 32
    afn = 64
    fast = 127


def _read(sign: str, value: Any) -> Any:
    """A value's bits as an "Int" or a "Uint", or as they are. A true `Boolean` is -1 or 1."""
    if not sign:
        return value
    if value.dtype is _numeric.Boolean:
        return value.to(_numeric.Int8) * _numeric.Int8(-1 if sign == "Int" else 1)
    if value.dtype is _numeric.Int4 and sign == "Uint":
        return value.to(_numeric.Uint8) & _numeric.Uint8(15)
    return value.to(_numeric.dtype(f"{sign}{value.dtype.width}"))


def _low_bits(value: Any, dtype: Any) -> Any:
    is_bit = dtype is _numeric.Boolean and value.dtype is not dtype
    return (value & 1 if is_bit else value).to(dtype).ir_value()


def _integers(
    op: Callable[[Any, Any], Any],
    sign: str,
    lhs: Any,
    rhs: Any,
    *,
    overflow_flags: Any = None,
    is_exact: Any = None,
    loc: Any = None,
    ip: Any = None,
) -> Any:
    return _low_bits(op(_read(sign, lhs), _read(sign, rhs)), lhs.dtype)


def _check_rounding(mode: Any) -> None:
    if mode not in (None, RoundingMode.to_nearest_even):
        raise mlir_refusal(f"the rounding mode {mode!r} in `arith`")


def _floats(
    op: Callable[[Any, Any], Any],
    lhs: Any,
    rhs: Any,
    *,
    fastmath: Any = None,
    roundingmode: Any = None,
    loc: Any = None,
    ip: Any = None,
) -> Any:
    _check_rounding(roundingmode)
    return op(lhs, rhs).to(lhs.dtype).ir_value()


def _convert(
    source: str,
    target: str,
    out: Any,
    in_: Any,
    *,
    fastmath: Any = None,
    roundingmode: Any = None,
    non_neg: Any = None,
    loc: Any = None,
    ip: Any = None,
) -> Any:
    _check_rounding(roundingmode)
    dtype, value = getattr(out, "element_type", out), _read(source, in_)
    if (sign := source or target) and dtype.is_integer and dtype.width >= 8:
        value = value.to(_numeric.dtype(f"{sign}{dtype.width}"))
    return value.to(dtype).ir_value()


def _ceiling_quotient(x: Any, y: Any) -> Any:
    return _math.floordiv(x, y) + (_math.rem(x, y) != 0)


addi = partial(_integers, operator.add, "")
subi = partial(_integers, operator.sub, "")
muli = partial(_integers, operator.mul, "")
andi = partial(_integers, operator.and_, "")
ori = partial(_integers, operator.or_, "")
xori = partial(_integers, operator.xor, "")
shli = partial(_integers, operator.lshift, "")
shrsi, shrui = (partial(_integers, operator.rshift, sign) for sign in ("Int", "Uint"))
divsi, divui = (partial(_integers, _math._truncated_div, sign) for sign in ("Int", "Uint"))
remsi, remui = (partial(_integers, _math.rem, sign) for sign in ("Int", "Uint"))
minsi, minui = (partial(_integers, _math.min, sign) for sign in ("Int", "Uint"))
maxsi, maxui = (partial(_integers, _math.max, sign) for sign in ("Int", "Uint"))
ceildivsi, ceildivui = (partial(_integers, _ceiling_quotient, sign) for sign in ("Int", "Uint"))
floordivsi = partial(_integers, _math.floordiv, "Int")

addf = partial(_floats, operator.add)
subf = partial(_floats, operator.sub)
mulf = partial(_floats, operator.mul)
divf = partial(_floats, operator.truediv)
remf = partial(_floats, _math.rem)
minnumf = partial(_floats, _math.min)
maxnumf = partial(_floats, _math.max)
minimumf = partial(_floats, partial(_math.min, propagate_nan=True))
maximumf = partial(_floats, partial(_math.max, propagate_nan=True))

extf = truncf = convertf = partial(_convert, "", "")
extsi = sitofp = partial(_convert, "Int", "")
extui = uitofp = partial(_convert, "Uint", "")
fptosi = partial(_convert, "", "Int")
fptoui = partial(_convert, "", "Uint")


def negf(operand: Any, *, fastmath: Any = None, loc: Any = None, ip: Any = None) -> Any:
    """The float with the other sign."""
    return (-operand).ir_value()


def trunci(
    out: Any, in_: Any, *, overflow_flags: Any = None, loc: Any = None, ip: Any = None
) -> Any:
    """The low bits."""
    return _low_bits(in_, getattr(out, "element_type", out))


def cmpi(predicate: Any, lhs: Any, rhs: Any, *, loc: Any = None, ip: Any = None) -> Any:
    """Compares two integers by a `CmpIPredicate`."""
    name = CmpIPredicate(predicate).name
    sign = "Int" if name[0] == "s" else "Uint"
    return getattr(operator, name[-2:])(_read(sign, lhs), _read(sign, rhs)).ir_value()


def cmpf(
    predicate: Any, lhs: Any, rhs: Any, *, fastmath: Any = None, loc: Any = None, ip: Any = None
) -> Any:
    """Compares two floats by a `CmpFPredicate`. With a NaN, those that start with U hold."""
    name = CmpFPredicate(predicate).name
    opposites = {"UEQ": "ONE", "UGT": "OLE", "UGE": "OLT", "ULT": "OGE", "ULE": "OGT"}
    opposites |= {"UNE": "OEQ", "UNO": "ORD", "AlwaysTrue": "AlwaysFalse"}
    ordered = opposites.get(name, name)
    if ordered == "AlwaysFalse":
        holds = (lhs < rhs) & (lhs > rhs)
    elif ordered == "ONE":
        holds = (lhs < rhs) | (lhs > rhs)
    elif ordered == "ORD":
        holds = (lhs <= rhs) | (lhs > rhs)
    else:
        holds = getattr(operator, ordered[1:].lower())(lhs, rhs)
    return (~holds if name in opposites else holds).ir_value()


def constant(result: Any, value: Any, *, loc: Any = None, ip: Any = None) -> Any:
    """A number of a type, or a vector of one number or of a sequence of them."""
    if not isinstance(result, VectorType):
        return result(value).ir_value()
    if isinstance(value, int | float):
        return full(result.shape, value, result.element_type)
    return _arch._vector(result.element_type, [*map(result.element_type, value)], result.shape)


def select(
    condition: Any, true_value: Any, false_value: Any, *, loc: Any = None, ip: Any = None
) -> Any:
    """One of two values."""
    pick = _cute.where if isinstance(true_value, _core.TensorSSA) else _math._select
    return pick(condition, true_value, false_value).ir_value()


def bitcast(
    out: Any = None,
    in_: Any = None,
    *,
    res: Any = None,
    arg: Any = None,
    loc: Any = None,
    ip: Any = None,
) -> Any:
    """Reinterprets a value's bits as another type. `res` and `arg` are LLVM's names for the two."""
    return _arch._bit_cast(out if res is None else res, in_ if arg is None else arg)


__getattr__ = refuse_others(__name__)
