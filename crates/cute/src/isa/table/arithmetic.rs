//! Arithmetic and conversions. Where two numbers become a pair, the first goes to the upper half.

use super::*;

const FUNNEL: Kind = Word(Words {
    name: "the funnel shifts",
    members: "l=l.wrap r=r.wrap clamp_left=l.clamp clamp_right=r.clamp",
});
/// The one rounding of arithmetic on 16-bit floats.
const NEAREST: Kind = one_of("rn nearest_even=rn");
const F16: Kind = Exact(DType::F16);
const BF16: Kind = Exact(DType::BF16);

const IS_24_BITS: Note =
    Check(|it| it.holds("a.bits=32"), "a 24-bit product takes 32-bit integers");
const IS_PLAIN_BF16: Note =
    Check(|it| !it.holds("ftz?") && !it.holds("sat?"), "bf16 has neither `ftz` nor `sat`");
const FMA_MODIFIERS: Note = Check(
    |it| !(it.holds("sat?") && it.holds("relu?") || it.holds("ftz?") && it.holds("oob?")),
    "`sat` excludes `relu`, and `ftz` excludes `oob`",
);
const OOB: Note = With(".oob", Bf16Arithmetic, (8, 1));
const BF16_ARITHMETIC: Note = Since(Bf16Arithmetic, (7, 8));
const SATFINITE: Note = With(".satfinite", Baseline, (8, 1));

/// The spelling of a sum or a difference of 16-bit floats.
macro_rules! half_sum {
    ($opcode:literal, $ty:literal) => {
        concat!($opcode, "<.{rnd}><{ftz?}.ftz><{sat?}.sat>.", $ty, " {d}, {a}, {b}")
    };
}

/// The spelling of `fma` on 16-bit floats.
macro_rules! half_fma {
    ($ty:literal) => {
        concat!(
            "fma.{rnd}<{ftz?}.ftz><{oob?}.oob><{sat?}.sat><{relu?}.relu>.",
            $ty,
            " {d}, {a}, {b}, {c}"
        )
    };
}

instructions! {
    /// Extracts `length` bits from bit `start` up. The field of a signed integer is signed.
    bfe(value: Integer, start: U32, length: U32) -> d: Like("value")
        => "bfe.{value.type} {d}, {value}, {start}, {length}", Pure;
    /// Replaces `length` bits of `value`, from bit `start` up, with the low bits of `replacement`.
    bfi(replacement: Like("value"), value: Integer, start: U32, length: U32) -> d: Like("value")
        => "bfi.b{value.bits} {d}, {replacement}, {value}, {start}, {length}", Pure;
    /// Returns the position of the highest bit that differs from the sign, or all ones if none
    /// does.
    bfind(value: Integer) -> [unsigned: U32, signed: I32]
        => "bfind.{value.type} <{value.sign=s}{unsigned}/{signed}>, {value}", Pure;
    /// Reverses the order of an integer's bits.
    brev(value: Integer) -> d: Like("value") => "brev.b{value.bits} {d}, {value}", Pure;
    /// Shifts the 64 bits `b:a` and returns the word that they move towards. `kind` is "l" or "r",
    /// which take the shift modulo 32, or "clamp_left" or "clamp_right", which stop at 32.
    shf(a: U32, b: U32, shift: U32; kind: FUNNEL => "l") -> d: I32
        => "shf.{kind}.b32 {d}, {a}, {b}, {shift}", Pure;
    /// Computes the bitwise function of three words that has the truth table `lut`.
    lop3(a: U32, b: U32, c: U32, lut: Immediate(0, 255)) -> d: I32
        => "lop3.b32 {d}, {a}, {b}, {c}, {lut}", Pure;
    /// Picks four of the eight bytes of two words.
    prmt(lo: U32, selector: U32, mode: PermuteMode; hi: U32 => 0) -> d: I32
        => "prmt.b32<.{mode}> {d}, {lo}, {hi}, {selector}", Pure;

    /// Returns the high half of the full product of two integers.
    mul_hi(a: Integer, b: ExactLike("a")) -> d: Like("a") => "mul.hi.{a.type} {d}, {a}, {b}", Pure;
    /// Returns the "lo" or "hi" half of a product of integers, or with "wide" all of it, as
    /// `dtype`.
    mul(a: Value, b: Like("a"), mode: MulMode, dtype: Types) -> d: Like("dtype")
        => "mul.{mode}.{a.type} {d}, {a}, {b}", Pure;
    /// Returns the full product of two `u32` plus a `u64`, as the 64-bit `dtype` (`mad.wide`).
    mad_wide(a: U32, b: U32, c: U64, dtype: Types) -> d: Like("dtype")
        => "mad.wide.u32 {d}, {a}, {b}, {c}", Pure;
    /// Returns the low or the high 32 bits of `a * b`, from 24-bit operands (`mul24`).
    mul24(a: Integer, b: ExactLike("a"); hi: Flag) -> d: Like("a")
        => "mul24.<{hi?}hi/lo>.{a.type} {d}, {a}, {b}", Pure, IS_24_BITS;
    /// Returns the low or the high 32 bits of `a * b`, from 24-bit operands, plus `c` (`mad24`).
    mad24(a: Integer, b: ExactLike("a"), c: ExactLike("a"); hi: Flag) -> d: Like("a")
        => "mad24.<{hi?}hi/lo>.{a.type} {d}, {a}, {b}, {c}", Pure, IS_24_BITS;
    /// Returns `a + b`, saturated to the range of `i32`.
    add_sat_int(a: U32, b: U32) -> d: I32 => "add.sat.s32 {d}, {a}, {b}", Pure;
    /// Returns `a - b`, saturated to the range of `i32`.
    sub_sat_int(a: U32, b: U32) -> d: I32 => "sub.sat.s32 {d}, {a}, {b}", Pure;
    /// Returns `c` plus the dot product of two vectors of four bytes (`dp4a`).
    dot_accumulate_4way(
        a: U32, a_type: DotAccumulateType, b: U32, b_type: DotAccumulateType, c: U32
    ) -> d: I32 => "dp4a.{a_type}.{b_type} {d}, {a}, {b}, {c}", Pure;
    /// Returns `c` plus the dot product of two 16-bit integers and two of four bytes (`dp2a`).
    dot_accumulate_2way(
        a: U32, a_type: DotAccumulateType, b: U32, b_type: DotAccumulateType, c: U32, b_hi: Flag
    ) -> d: I32 => "dp2a.<{b_hi?}hi/lo>.{a_type}.{b_type} {d}, {a}, {b}, {c}", Pure;
    /// Returns `c` plus the absolute differences of the four unsigned bytes of `a` and `b`.
    vabsdiff4_add(a: U32, b: U32; c: U32 => 0) -> d: U32
        => "vabsdiff4.u32.u32.u32.add {d}, {a}, {b}, {c}", Pure;

    // The carry flag is no operand, so these are never moved or dropped.
    /// Returns `a + b`, and sets the thread's carry flag (`add.cc`).
    add_cc(a: Integer, b: Like("a"))
        -> d: Like("a") => "add.cc.u{a.bits} {d}, {a}, {b}", SideEffect;
    /// Returns `a + b` plus the thread's carry flag.
    addc(a: Integer, b: Like("a")) -> d: Like("a") => "addc.u{a.bits} {d}, {a}, {b}", SideEffect;
    /// Returns `a - b`, and sets the thread's carry flag to its borrow (`sub.cc`).
    sub_cc(a: Integer, b: Like("a"))
        -> d: Like("a") => "sub.cc.u{a.bits} {d}, {a}, {b}", SideEffect;
    /// Returns `a - b` minus the thread's carry flag.
    subc(a: Integer, b: Like("a")) -> d: Like("a") => "subc.u{a.bits} {d}, {a}, {b}", SideEffect;
    /// Returns the low half of `a * b`, plus `c`, and sets the thread's carry flag (`mad.lo.cc`).
    mad_cc(a: Integer, b: Like("a"), c: Like("a")) -> d: Like("a")
        => "mad.lo.cc.u{a.bits} {d}, {a}, {b}, {c}", SideEffect;
    /// Returns the low half of `a * b`, plus `c` and the thread's carry flag (`madc.lo`).
    madc(a: Integer, b: Like("a"), c: Like("a")) -> d: Like("a")
        => "madc.lo.u{a.bits} {d}, {a}, {b}, {c}", SideEffect;

    /// Applies "add", "mul", "div", "fma" or "sqrt" to floats, and rounds once as `rnd` says.
    rounded(
        op: one_of("add mul div fma sqrt"), rnd: FPRoundingMode, a: Value;
        b: Like("a"), c: Like("a")
    ) -> d: Like("a") => "{op}.{rnd}.{a.type} {d}, {a}<, {b}><, {c}>", Pure;
    /// Returns the hardware's approximation of a square root.
    sqrt_approx(a: F32) -> d: F32 => "sqrt.approx.ftz.f32 {d}, {a}", Pure;
    /// Returns the "min" or the "max" of two floats, or NaN if either is.
    min_max_nan(op: one_of("min max"), a: F32, b: F32)
        -> d: F32 => "{op}.NaN.f32 {d}, {a}, {b}", Pure;
    /// Returns the magnitude of a float, or zero if it is subnormal.
    abs_ftz(a: F32) -> d: F32 => "abs.ftz.f32 {d}, {a}", Pure;

    /// Adds two pairs of `f16`, each pair in one word.
    add_packed_f16x2(a: U32, b: U32; rnd: NEAREST, ftz: Flag, sat: Flag, predicate: Guard)
        -> d: I32 => half_sum!("add", "f16x2"), Pure;
    /// Subtracts two pairs of `f16`, each pair in one word.
    sub_packed_f16x2(a: U32, b: U32; rnd: NEAREST, ftz: Flag, sat: Flag, predicate: Guard)
        -> d: I32 => half_sum!("sub", "f16x2"), Pure;
    /// Adds two pairs of `bf16`, each pair in one word.
    add_packed_bf16x2(a: U32, b: U32; rnd: NEAREST, ftz: Flag, sat: Flag, predicate: Guard)
        -> d: I32 => half_sum!("add", "bf16x2"), Pure, BF16_ARITHMETIC, IS_PLAIN_BF16;
    /// Subtracts two pairs of `bf16`, each pair in one word.
    sub_packed_bf16x2(a: U32, b: U32; rnd: NEAREST, ftz: Flag, sat: Flag, predicate: Guard)
        -> d: I32 => half_sum!("sub", "bf16x2"), Pure, BF16_ARITHMETIC, IS_PLAIN_BF16;
    /// Multiplies two pairs of `bf16`, each pair in one word.
    mul_bf16x2(a: U32, b: U32) -> d: I32 => "mul.bf16x2 {d}, {a}, {b}", Pure, BF16_ARITHMETIC;
    /// Returns `a * b + c` of `f16`, rounded once.
    fma_f16(
        a: F16, b: F16, c: F16; rnd: NEAREST => "rn", ftz: Flag, sat: Flag, relu: Flag, oob: Flag
    ) -> d: Like("a") => half_fma!("f16"), Pure, OOB, FMA_MODIFIERS;
    /// Returns `a * b + c` of `bf16`, rounded once.
    fma_bf16(
        a: BF16, b: BF16, c: BF16; rnd: NEAREST => "rn", ftz: Flag, sat: Flag, relu: Flag, oob: Flag
    ) -> d: Like("a") => half_fma!("bf16"), Pure, OOB, IS_PLAIN_BF16;
    /// Returns `a * b + c` of pairs of `f16`, each pair in one word.
    fma_packed_f16x2(
        a: U32, b: U32, c: U32; rnd: NEAREST => "rn", ftz: Flag, sat: Flag, relu: Flag, oob: Flag
    ) -> d: I32 => half_fma!("f16x2"), Pure, OOB, FMA_MODIFIERS;
    /// Returns `a * b + c` of pairs of `bf16`, each pair in one word.
    fma_packed_bf16x2(
        a: U32, b: U32, c: U32; rnd: NEAREST => "rn", ftz: Flag, sat: Flag, relu: Flag, oob: Flag
    ) -> d: I32 => half_fma!("bf16x2"), Pure, OOB, IS_PLAIN_BF16;
    /// Approximates two to the power of each of a pair of `f16` in a word.
    exp2_packed_f16x2(a: U32; predicate: Guard) -> d: I32 => "ex2.approx.f16x2 {d}, {a}", Pure;
    /// Approximates two to the power of each of a pair of `bf16` in a word.
    exp2_packed_bf16x2(a: U32; predicate: Guard) -> d: I32
        => "ex2.approx.ftz.bf16x2 {d}, {a}", Pure, BF16_ARITHMETIC;

    /// Saturates two integers to a narrow type, and packs `src_a` above `src_b` (`cvt.pack`).
    convert_and_pack_integer(
        src_a: U32, src_b: U32, convert_type: Types; src_c: U32, is_signed: Flag
    ) -> d: I32
        => "cvt.pack.sat.<{is_signed?}s/u>{convert_type.bits}.s32<{src_c?}.b32> \
            {d}, {src_a}, {src_b}<, {src_c}>",
        Pure, Check(
            |it| it.holds("src_c?") != it.holds("convert_type.bits=16"),
            "`src_c` fills the upper bits of types below 16 bits only",
        );
    /// Rounds a float to an integer, by default the nearest, without a sign unless `is_signed`.
    convert_float_to_integer(
        src: Value; result_type: Types => DType::I32, rnd: IntRoundingMode => "rni", sat: Flag,
        ftz: Flag, is_signed: Flag
    ) -> d: Like("result_type")
        => "cvt.{rnd}<{ftz?}.ftz><{sat?}.sat>.<{is_signed?}s/u>{result_type.bits}.{src.type} \
            {d}, {src}",
        Pure, With(".bf16", Bf16Arithmetic, (7, 8));
    /// Returns the bits of a float that is rounded to TensorFloat-32.
    convert_float_to_tf32(src: F32; rnd: FPRoundingMode => "rna", sat: SaturationMode, relu: Flag)
        -> d: I32 => "cvt.{rnd}<.{sat}><{relu?}.relu>.tf32.f32 {d}, {src}",
        Pure, SATFINITE, With(".rn.", Bf16Arithmetic, (7, 8)), With(".rz.", Bf16Arithmetic, (7, 8)),
        Check(|it| !it.holds("sat?") || it.holds("rnd=rna"), "only `rna` saturates to tf32");
    /// Converts two `f32`, or with `source` the pair in `a`, to a pair, and returns its bits.
    cvt_pair(
        to: CVTPackFloat, a: Value; b: F32, source: CVTPackFloat => "f32",
        rnd: FPRoundingMode => "rn", sat: SaturationMode, relu: Flag, is_pzo: Unsupported,
        scale_factor: Unsupported, scale_factor_kind: Unsupported, random_bits: Unsupported
    ) -> [word: I32, half: I16]
        => "cvt.{rnd}<.{sat}><{relu?}.relu>.{to}.{source} \
            <{to=f16x2,bf16x2}{word}/{half}>, {a}<, {b}>",
        Pure, SATFINITE, With(".e4m3", Fp8, (8, 1)), With(".e5m2", Fp8, (8, 1));
}
