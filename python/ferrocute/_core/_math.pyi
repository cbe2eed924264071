from typing import Any

from typing_extensions import Unpack

from ferrocute._core._keywords import LocIp

def exp(
    x: Any, fastmath: bool = ..., approx: bool = ..., ftz: bool = ..., **at: Unpack[LocIp]
) -> Any: ...

exp2 = expm1 = log = log2 = log10 = log1p = exp
sin = cos = tan = asin = acos = atan = exp
sinh = cosh = tanh = asinh = acosh = atanh = exp
erf = erfc = rsqrt = cbrt = floor = ceil = trunc = exp
round = roundeven = isnan = isinf = isfinite = isnormal = exp

def sqrt(
    x: Any,
    fastmath: bool = ...,
    approx: bool = ...,
    ftz: bool = ...,
    rounding: Any = ...,
    **at: Unpack[LocIp],
) -> Any: ...
def rcp(
    x: Any,
    fastmath: bool = ...,
    approx: bool = ...,
    rounding: Any = ...,
    ftz: bool = ...,
    **at: Unpack[LocIp],
) -> Any: ...
def add(
    x: Any, y: Any, fastmath: bool = ..., rounding: Any = ..., ftz: bool = ..., **at: Unpack[LocIp]
) -> Any: ...

mul = add

def div(
    x: Any,
    y: Any,
    fastmath: bool = ...,
    approx: bool = ...,
    ftz: bool = ...,
    full: bool = ...,
    rounding: Any = ...,
    **at: Unpack[LocIp],
) -> Any: ...
def fma(
    a: Any,
    b: Any,
    c: Any,
    fastmath: bool = ...,
    rounding: Any = ...,
    ftz: bool = ...,
    **at: Unpack[LocIp],
) -> Any: ...
def rem(x: Any, y: Any, fastmath: bool = ..., **at: Unpack[LocIp]) -> Any: ...

floordiv = mod = rem

def _truncated_div(x: Any, y: Any) -> Any: ...
def pow(base: Any, exponent: Any, fastmath: bool = ..., **at: Unpack[LocIp]) -> Any: ...
def atan2(y: Any, x: Any, fastmath: bool = ..., **at: Unpack[LocIp]) -> Any: ...
def copysign(mag: Any, sign: Any, fastmath: bool = ..., **at: Unpack[LocIp]) -> Any: ...
def abs(x: Any, fastmath: bool = ..., ftz: bool = ..., **at: Unpack[LocIp]) -> Any: ...
def min(x: Any, y: Any, propagate_nan: bool = ..., ftz: bool = ..., **at: Unpack[LocIp]) -> Any: ...

max = min

def clamp(
    x: Any,
    lo: Any,
    hi: Any,
    fastmath: bool = ...,
    propagate_nan: bool = ...,
    ftz: bool = ...,
    **at: Unpack[LocIp],
) -> Any: ...
def _select(cond: Any, if_value: Any, else_value: Any, **at: Unpack[LocIp]) -> Any: ...
