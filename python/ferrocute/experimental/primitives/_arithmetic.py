"""The primitives for conversions and packed numbers that are not one row each.

Where two numbers become a pair, the first goes to the upper half.
"""

from typing import Any

from ferrocute import _core
from ferrocute._core import _arch, _cute
from ferrocute._core._arch import _isa, _spelling
from ferrocute._types import numeric as _numeric
from ferrocute._types.numeric import Float32, Int32, Uint16, Uint32
from ferrocute.cute import arch
from ferrocute.experimental.primitives._options import invalid, primitive

fmin = arch.fmin

_PAIRS = {
    _numeric.Float16: "f16x2",
    _numeric.BFloat16: "bf16x2",
    _numeric.Float8E4M3FN: "e4m3x2",
    _numeric.Float8E5M2: "e5m2x2",
}


@primitive
def mov_b32(a: Any, target_type: Any = Int32) -> Any:
    """Reinterprets a value's bits as another type."""
    return _arch._bit_cast(target_type, a)


@primitive
def fabs(value: Any, *, ftz: Any = None) -> Any:
    """The magnitude of a float. `ftz` flushes a subnormal `Float32` to zero."""
    return _isa.abs_ftz(value) if ftz else abs(value)


@primitive
def mul(a: Any, b: Any, mode: Any, *, is_signed: Any = None) -> Any:
    """The "lo" or "hi" half of the product of two integers, or all of it, which is "wide"."""
    family, width = "Int" if is_signed else "Uint", _cute.as_numeric(a).width
    result = _numeric.dtype(f"{family}{width * (1 + (_spelling('MulMode', mode) == 'wide'))}")
    return _isa.mul(_numeric.dtype(f"{family}{width}")(a), b, mode, result)


def _pairwise(function: Any) -> Any:
    """A function of `cute.arch` on tuples of two `Float32`, which then takes vectors too."""

    def call(*args: Any, rnd: Any = None, **named: Any) -> Any:
        results = function(*args, rnd=_spelling("FPRoundingMode", rnd) or "rn", **named)
        is_vector = isinstance(args[0] if args else named["src_a"], _core.TensorSSA)
        return _arch._vector(Float32, results) if is_vector else results

    return call


add_packed_f32x2 = _pairwise(arch.add_packed_f32x2)
sub_packed_f32x2 = _pairwise(arch.sub_packed_f32x2)
mul_packed_f32x2 = _pairwise(arch.mul_packed_f32x2)
fma_packed_f32x2 = _pairwise(arch.fma_packed_f32x2)


def _pair_name(dtype: Any) -> str:
    if dtype not in _PAIRS:
        raise _core.UnsupportedError(_core.located(f"a pair of {dtype} is not supported"))
    return _PAIRS[dtype]


def cvt_f32x2_to_f8x2(a: Any, b: Any, dst_ty: Any, *, sat: Any = None, **options: Any) -> Any:
    """Converts two floats to a type of 8 bits, saturating, and returns an `Int16` of both."""
    sat = _spelling("SaturationMode", sat) or "satfinite"
    return _isa.cvt_pair(_pair_name(dst_ty), Float32(a), b, sat=sat, **options)


def convert(src: Any, dst_dtype: Any, *, result_type: Any = None, **options: Any) -> Any:
    """Converts a vector of two floats: to a vector of 16-bit floats, or an `Int16` of 8-bit ones.

    Two `Float32` are the instruction's two operands, so the result has them in reverse order.
    """
    if not isinstance(src, _core.TensorSSA) or src.numel() != 2:
        raise invalid(f"`convert` takes a vector of two floats, not {src}")
    operands = [*src] if src.dtype is Float32 else [src, None, _pair_name(src.dtype)]
    bits = _isa.cvt_pair(_pair_name(dst_dtype), *operands, **options)
    if result_type is not None:
        return _arch._bit_cast(result_type, bits)
    return _arch._vector(Int32, [bits]).bitcast(dst_dtype) if bits.width == 32 else bits


def _merged(bits: Any, src_c: Any, is_high: Any) -> Any:
    """A word of 16 bits below the low half of `src_c`, or above `src_c`."""
    if bits.width == 32:
        return bits
    word = Int32(Uint16(bits))
    return word << 16 | Int32(src_c) if is_high else Int32(src_c) << 16 | word


def cvt_packfloat_f32(
    src_a: Any, src_b: Any, src_c: Any, to: Any, *, extract_hi: Any = None, **options: Any
) -> Any:
    """Converts two floats into a word. A pair of 8-bit ones shares that word with `src_c`."""
    return _merged(_isa.cvt_pair(to, Float32(src_a), src_b, **options), src_c, extract_hi)


def cvt_packfloat(
    src_a: Any, src_c: Any, from_: Any, to: Any, *, extract_hi: Any = None, **options: Any
) -> Any:
    """Converts the pair in a word. A pair of 8-bit floats is in the low half, or else the high."""
    source, word = _spelling("CVTPackFloat", from_), _arch._bit_cast(Uint32, src_a)
    pair = word if "16" in source else Uint16(word >> 16 if extract_hi else word)
    return _merged(_isa.cvt_pair(to, pair, source=source, **options), src_c, extract_hi)
