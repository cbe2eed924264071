"""Conversions, and arithmetic on packed numbers. Of a pair, the first goes to the upper half."""

from typing import Any

from ferrocute import _core
from ferrocute._core import _arch, _cute
from ferrocute._types import numeric as _numeric
from ferrocute._types.numeric import Float32, Int16, Int32, Uint16, Uint32
from ferrocute.cute import arch
from ferrocute.experimental.primitives import _emit
from ferrocute.experimental.primitives import _enums as enums

fmin = arch.fmin

_PAIRS = {
    _numeric.Float16: "f16x2",
    _numeric.BFloat16: "bf16x2",
    _numeric.Float8E4M3FN: "e4m3x2",
    _numeric.Float8E5M2: "e5m2x2",
}


@_emit.primitive
def prmt(lo: Any, selector: Any, mode: Any, *, hi: Any = None) -> Any:
    """Four of the eight bytes of two words."""
    name, hi = _emit.word(enums.PermuteMode, mode), 0 if hi is None else hi
    if name == "default":
        return _arch.prmt(lo, hi, selector)
    return _emit.compute(f"prmt.b32.{name}", *map(Int32, (lo, hi, selector)), gives=Int32)


@_emit.primitive
def mov_b32(a: Any, target_type: Any = Int32) -> Any:
    """Reinterprets a value's bits as another type."""
    return _arch._bit_cast(target_type, a)


@_emit.primitive
def fabs(value: Any, *, ftz: Any = None) -> Any:
    """The magnitude of a float. `ftz` flushes a subnormal `Float32` to zero."""
    return _emit.compute("abs.ftz.f32", Float32(value), gives=Float32) if ftz else abs(value)


@_emit.primitive
def mul(a: Any, b: Any, mode: Any, *, is_signed: Any = None) -> Any:
    """The "lo" or "hi" half of the product of two integers, or all of it, which is "wide"."""
    name, width = _emit.word(enums.MulMode, mode), _cute.as_numeric(a).width
    family = "Int" if is_signed else "Uint"
    operands = map(_numeric.dtype(f"{family}{width}"), (a, b))
    result = _numeric.dtype(f"{family}{width * (1 + (name == 'wide'))}")
    return _emit.compute(f"mul.{name}.{'s' if is_signed else 'u'}{width}", *operands, gives=result)


@_emit.primitive
def mul_bf16x2(a: Any, b: Any) -> Any:
    """The products of two pairs of `BFloat16`, each in a word."""
    words = (_arch._bit_cast(Int32, it) for it in (a, b))
    return _emit.compute("mul.bf16x2", *words, gives=Int32)


def _dot(name: str, a: Any, a_type: Any, b: Any, b_type: Any, c: Any) -> Any:
    signs = "".join(f".{_emit.word(enums.DotAccumulateType, it)[0]}32" for it in (a_type, b_type))
    words = (_arch._bit_cast(Int32, it) for it in (a, b))
    return _emit.compute(name + signs, *words, Int32(c), gives=Int32)


@_emit.primitive
def dot_accumulate_4way(a: Any, a_type: Any, b: Any, b_type: Any, c: Any) -> Any:
    """`c` plus the dot product of two vectors of four bytes (`dp4a`)."""
    return _dot("dp4a", a, a_type, b, b_type, c)


@_emit.primitive
def dot_accumulate_2way(a: Any, a_type: Any, b: Any, b_type: Any, c: Any, b_hi: bool) -> Any:
    """`c` plus the dot product of two 16-bit integers and the low or high two of four bytes."""
    return _dot("dp2a.hi" if b_hi else "dp2a.lo", a, a_type, b, b_type, c)


def _pairwise(function: Any, *pairs: Any, rnd: Any, ftz: Any) -> Any:
    rounding = _emit.word(enums.FPRoundingMode, rnd, "rn")
    results = function(*map(tuple, pairs), rnd=rounding, ftz=bool(ftz))
    return _arch._vector(Float32, [*results]) if isinstance(pairs[0], _core.TensorSSA) else results


@_emit.primitive
def add_packed_f32x2(src_a: Any, src_b: Any, *, rnd: Any = None, ftz: Any = None) -> Any:
    """The sums of two pairs of `Float32`, as tuples or as vectors."""
    return _pairwise(arch.add_packed_f32x2, src_a, src_b, rnd=rnd, ftz=ftz)


@_emit.primitive
def sub_packed_f32x2(src_a: Any, src_b: Any, *, rnd: Any = None, ftz: Any = None) -> Any:
    """The differences of two pairs of `Float32`, as tuples or as vectors."""
    return _pairwise(arch.sub_packed_f32x2, src_a, src_b, rnd=rnd, ftz=ftz)


@_emit.primitive
def mul_packed_f32x2(src_a: Any, src_b: Any, *, rnd: Any = None, ftz: Any = None) -> Any:
    """The products of two pairs of `Float32`, as tuples or as vectors."""
    return _pairwise(arch.mul_packed_f32x2, src_a, src_b, rnd=rnd, ftz=ftz)


@_emit.primitive
def fma_packed_f32x2(
    src_a: Any, src_b: Any, src_c: Any, *, rnd: Any = None, ftz: Any = None
) -> Any:
    """`a * b + c` with one rounding for pairs of `Float32`, as tuples or as vectors."""
    return _pairwise(arch.fma_packed_f32x2, src_a, src_b, src_c, rnd=rnd, ftz=ftz)


@_emit.primitive
def convert_and_pack_integer(
    src_a: Any, src_b: Any, convert_type: Any, *, src_c: Any = None, is_signed: bool | None = None
) -> Any:
    """Saturates two integers to a narrow type, and packs `src_a` above `src_b` (`cvt.pack`)."""
    if (src_c is None) != (convert_type.width == 16):
        raise _emit.invalid("`src_c` fills the upper bits of types below 16 bits only")
    words = [Int32(it) for it in (src_a, src_b, src_c) if it is not None]
    name = f"cvt.pack.sat.{'s' if is_signed else 'u'}{convert_type.width}.s32"
    return _emit.compute(name + ".b32" * (src_c is not None), *words, gives=Int32)


@_emit.primitive
def convert_float_to_integer(
    src: Any,
    *,
    result_type: Any = Int32,
    rnd: Any = None,
    sat: Any = None,
    ftz: Any = None,
    is_signed: Any = None,
) -> Any:
    """Rounds a float to an integer, by default the nearest, without a sign unless `is_signed`."""
    number = _cute.as_numeric(src)
    source = "bf16" if number.dtype is _numeric.BFloat16 else f"f{number.width}"
    name = f"cvt.{_emit.word(enums.IntRoundingMode, rnd, 'rni')}{'.ftz' * bool(ftz)}"
    name += f"{'.sat' * bool(sat)}.{'s' if is_signed else 'u'}{result_type.width}.{source}"
    return _emit.compute(name, number, gives=result_type)


def _cvt(rnd: Any, sat: Any, relu: Any, default: str = "rn") -> str:
    rounding = _emit.word(enums.FPRoundingMode, rnd, default)
    saturation = _emit.qualifier(_emit.word(enums.SaturationMode, sat))
    return f"cvt.{rounding}{saturation}{'.relu' * bool(relu)}"


@_emit.primitive
def convert_float_to_tf32(src: Any, *, rnd: Any = None, sat: Any = None, relu: Any = None) -> Any:
    """The bits of a `Float32` that is rounded to TensorFloat-32."""
    return _emit.compute(_cvt(rnd, sat, relu, "rna") + ".tf32.f32", Float32(src), gives=Int32)


def _pair(name: str, to: str, source: str, *operands: Any) -> Any:
    """Converts to a pair, and returns its bits."""
    _emit.refuse(to=to not in _PAIRS.values() and to)
    return _emit.compute(f"{name}.{to}.{source}", *operands, gives=Int32 if "16" in to else Int16)


def _pair_name(dtype: Any) -> str:
    _emit.refuse(dtype=dtype not in _PAIRS and dtype)
    return _PAIRS[dtype]


@_emit.primitive
def cvt_f32x2_to_f8x2(
    a: Any,
    b: Any,
    dst_ty: Any,
    *,
    is_pzo: Any = None,
    scale_factor: Any = None,
    scale_factor_kind: Any = None,
    rnd: Any = None,
    sat: Any = None,
    relu: Any = None,
) -> Any:
    """Converts two floats to a type of 8 bits, saturating, and returns an `Int16` of both."""
    _emit.refuse(is_pzo=is_pzo, scale_factor=scale_factor, scale_factor_kind=scale_factor_kind)
    name = _cvt(rnd, _emit.word(enums.SaturationMode, sat, "satfinite"), relu)
    return _pair(name, _pair_name(dst_ty), "f32", Float32(a), Float32(b))


@_emit.primitive
def convert(
    src: Any,
    dst_dtype: Any,
    *,
    rnd: Any = None,
    sat: Any = None,
    relu: Any = None,
    scale_factor: Any = None,
    scale_factor_kind: Any = None,
    random_bits: Any = None,
    result_type: Any = None,
) -> Any:
    """Converts a vector of two floats: to a vector of 16-bit floats, or an `Int16` of 8-bit ones.

    Two `Float32` are the instruction's two operands, so the result has them in reverse order.
    """
    _emit.refuse(
        scale_factor=scale_factor, scale_factor_kind=scale_factor_kind, random_bits=random_bits
    )
    if not isinstance(src, _core.TensorSSA) or src.numel() != 2:
        raise _emit.invalid(f"`convert` takes a vector of two floats, not {src}")
    source = ("f32", *src) if src.dtype is Float32 else (_pair_name(src.dtype), src)
    bits = _pair(_cvt(rnd, sat, relu), _pair_name(dst_dtype), *source)
    if result_type is not None:
        return _arch._bit_cast(result_type, bits)
    return _arch._vector(Int32, [bits]).bitcast(dst_dtype) if bits.width == 32 else bits


def _merged(bits: Any, src_c: Any, is_high: Any) -> Any:
    """A word of 16 bits below the low half of `src_c`, or above `src_c`."""
    if bits.width == 32:
        return bits
    word = Int32(Uint16(bits))
    return word << 16 | Int32(src_c) if is_high else Int32(src_c) << 16 | word


@_emit.primitive
def cvt_packfloat_f32(
    src_a: Any,
    src_b: Any,
    src_c: Any,
    to: Any,
    *,
    rnd: Any = None,
    sat: Any = None,
    relu: Any = None,
    extract_hi: Any = None,
) -> Any:
    """Converts two floats into a word. A pair of 8-bit ones shares that word with `src_c`."""
    target = _emit.word(enums.CVTPackFloat, to)
    bits = _pair(_cvt(rnd, sat, relu), target, "f32", Float32(src_a), Float32(src_b))
    return _merged(bits, src_c, extract_hi)


@_emit.primitive
def cvt_packfloat(
    src_a: Any,
    src_c: Any,
    from_: Any,
    to: Any,
    *,
    rnd: Any = None,
    sat: Any = None,
    relu: Any = None,
    extract_hi: Any = None,
) -> Any:
    """Converts the pair in a word. A pair of 8-bit floats is in the low half, or else the high."""
    source, target = (_emit.word(enums.CVTPackFloat, it) for it in (from_, to))
    _emit.refuse(from_=source not in _PAIRS.values() and source)
    word = _arch._bit_cast(Uint32, src_a)
    pair = word if "16" in source else Uint16(word >> 16 if extract_hi else word)
    return _merged(_pair(_cvt(rnd, sat, relu), target, source, pair), src_c, extract_hi)
