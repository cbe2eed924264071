from typing import Any

def exp(
    x: Any,
    fastmath: bool = ...,
    approx: bool = ...,
    ftz: bool = ...,
    *,
    loc: Any = ...,
    ip: Any = ...,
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
    *,
    loc: Any = ...,
    ip: Any = ...,
) -> Any: ...
def rcp(
    x: Any,
    fastmath: bool = ...,
    approx: bool = ...,
    rounding: Any = ...,
    ftz: bool = ...,
    *,
    loc: Any = ...,
    ip: Any = ...,
) -> Any: ...
def add(
    x: Any,
    y: Any,
    fastmath: bool = ...,
    rounding: Any = ...,
    ftz: bool = ...,
    *,
    loc: Any = ...,
    ip: Any = ...,
) -> Any: ...
def mul(
    x: Any,
    y: Any,
    fastmath: bool = ...,
    rounding: Any = ...,
    ftz: bool = ...,
    *,
    loc: Any = ...,
    ip: Any = ...,
) -> Any: ...
def div(
    x: Any,
    y: Any,
    fastmath: bool = ...,
    approx: bool = ...,
    ftz: bool = ...,
    full: bool = ...,
    rounding: Any = ...,
    *,
    loc: Any = ...,
    ip: Any = ...,
) -> Any: ...
def fma(
    a: Any,
    b: Any,
    c: Any,
    fastmath: bool = ...,
    rounding: Any = ...,
    ftz: bool = ...,
    *,
    loc: Any = ...,
    ip: Any = ...,
) -> Any: ...
def rem(x: Any, y: Any, fastmath: bool = ..., *, loc: Any = ..., ip: Any = ...) -> Any: ...

floordiv = mod = rem

def _truncated_div(x: Any, y: Any) -> Any: ...
def pow(
    base: Any, exponent: Any, fastmath: bool = ..., *, loc: Any = ..., ip: Any = ...
) -> Any: ...
def atan2(y: Any, x: Any, fastmath: bool = ..., *, loc: Any = ..., ip: Any = ...) -> Any: ...
def copysign(
    mag: Any, sign: Any, fastmath: bool = ..., *, loc: Any = ..., ip: Any = ...
) -> Any: ...
def abs(x: Any, fastmath: bool = ..., ftz: bool = ..., *, loc: Any = ..., ip: Any = ...) -> Any: ...
def min(
    x: Any, y: Any, propagate_nan: bool = ..., ftz: bool = ..., *, loc: Any = ..., ip: Any = ...
) -> Any: ...
def max(
    x: Any, y: Any, propagate_nan: bool = ..., ftz: bool = ..., *, loc: Any = ..., ip: Any = ...
) -> Any: ...
def clamp(
    x: Any,
    lo: Any,
    hi: Any,
    fastmath: bool = ...,
    propagate_nan: bool = ...,
    ftz: bool = ...,
    *,
    loc: Any = ...,
    ip: Any = ...,
) -> Any: ...
def _select(cond: Any, if_value: Any, else_value: Any, *, loc: Any = ..., ip: Any = ...) -> Any: ...
