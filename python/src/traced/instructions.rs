//! Functions that are one PTX instruction on words: bit fields, carry chains and conversions.

use ferrocute::promotion::assign;
use ferrocute::{Arch, DType, Effect, Instruction, Memory, Number, Pointer, Pred, Scalar};
use ferrocute::{Vector, control, ensure, gpu, refuse};
use pyo3::prelude::*;

use super::arch::{Word, ptx, ptx_type};

/// The instruction with a result and then its operands, which does nothing but compute.
fn compute(name: &str, operands: &[Scalar], result: DType) -> Scalar {
    let places: String = (1..=operands.len()).map(|it| format!(", ${it}")).collect();
    ptx(&format!("{name} $0{places}"), Effect::Pure, operands, result)
}

fn on_words<const N: usize>(name: &str, words: [Word; N]) -> Scalar {
    compute(name, &words.map(|it| it.0), DType::I32)
}

/// `mul24` or `mad24`, in the type of the first factor.
fn of_24_bits(name: &str, is_high: bool, first: Scalar, others: &[Number]) -> Scalar {
    ensure!(first.dtype().bits() == 32, Type, "`{name}` takes 32 bits, not {}", first.dtype());
    let half = if is_high { "hi" } else { "lo" };
    let others = others.iter().map(|&it| assign(it, first.dtype()));
    let operands: Vec<_> = [first].into_iter().chain(others).collect();
    compute(&format!("{name}.{half}.{}", ptx_type(first, None)), &operands, first.dtype())
}

/// An instruction of a carry chain. It is never moved or dropped, since the flag is no operand.
fn with_carry(name: &str, first: Scalar, others: &[Number]) -> Scalar {
    let others = others.iter().map(|it| it.to(first.dtype()));
    let operands: Vec<_> = [first].into_iter().chain(others).collect();
    let places: String = (1..=operands.len()).map(|it| format!(", ${it}")).collect();
    let text = format!("{name}.{} $0{places}", ptx_type(first, Some('u')));
    ptx(&text, Effect::SideEffect, &operands, first.dtype())
}

functions! { register, py;
    /// `length` bits from bit `start` up. The field of a signed integer is signed.
    fn bfe(value: Scalar, start: Word, length: Word) {
        compute(&format!("bfe.{}", ptx_type(value, None)), &[value, start.0, length.0], value.dtype())
    }

    /// `value`, with `length` bits from bit `start` up taken from the low bits of `replacement`.
    fn bfi(replacement: Number, value: Scalar, start: Word, length: Word) {
        let operands = [replacement.to(value.dtype()), value, start.0, length.0];
        compute(&format!("bfi.{}", ptx_type(value, Some('b'))), &operands, value.dtype())
    }

    /// The place of the highest bit that differs from the sign, or all ones if there is none.
    fn bfind(value: Scalar) {
        let result = if value.dtype().is_signed() { DType::U32 } else { DType::I32 };
        compute(&format!("bfind.{}", ptx_type(value, None)), &[value], result)
    }

    /// Shifts the 64 bits `b:a` and gives the word that they move towards. `kind` is "l" or "r",
    /// which take the shift modulo 32, or "clamp_left" or "clamp_right", which stop at 32.
    fn shf(a: Word, b: Word, shift: Word; kind: String = "l".to_owned()) {
        let mode = match &*kind {
            "l" => "l.wrap",
            "r" => "r.wrap",
            "clamp_left" => "l.clamp",
            "clamp_right" => "r.clamp",
            _ => refuse!(Value, "there is no funnel shift `{kind}`"),
        };
        on_words(&format!("shf.{mode}.b32"), [a, b, shift])
    }

    /// The place of the lowest set bit.
    fn log2_of_pow2_int(a: Word) {
        compute("brev.b32", &[a.0], DType::U32).leading_zeros().to(DType::I32)
    }

    /// The full product of two integers of 16 or 32 bits.
    fn mul_wide(a: Scalar, b: Number) {
        let wide = match a.dtype() {
            DType::I16 => DType::I32,
            DType::U16 => DType::U32,
            DType::I32 => DType::I64,
            DType::U32 => DType::U64,
            other => refuse!(Type, "`mul_wide` takes integers of 16 or 32 bits, not {other}"),
        };
        a.to(wide) * assign(b, a.dtype()).to(wide)
    }

    /// The low or the high 32 bits of the product of two integers' low 24 bits.
    fn mul24(a: Scalar, b: Number; hi: bool = false) { of_24_bits("mul24", hi, a, &[b]) }

    /// Returns the low or the high 32 bits of `a * b`, from 24-bit operands, plus `c` (`mad24`).
    fn mad24(a: Scalar, b: Number, c: Number; hi: bool = false) { of_24_bits("mad24", hi, a, &[b, c]) }

    /// The sum, held within the range of `Int32`.
    fn add_sat_int(a: Word, b: Word) { on_words("add.sat.s32", [a, b]) }

    /// The difference, held within the range of `Int32`.
    fn sub_sat_int(a: Word, b: Word) { on_words("sub.sat.s32", [a, b]) }

    /// `a + b`, which sets the thread's carry flag (`add.cc`).
    fn add_cc(a: Scalar, b: Number) { with_carry("add.cc", a, &[b]) }

    /// `a + b` plus the thread's carry flag (`addc`).
    fn addc(a: Scalar, b: Number) { with_carry("addc", a, &[b]) }

    /// `a - b`, which sets the thread's carry flag to its borrow (`sub.cc`).
    fn sub_cc(a: Scalar, b: Number) { with_carry("sub.cc", a, &[b]) }

    /// `a - b` minus the thread's carry flag (`subc`).
    fn subc(a: Scalar, b: Number) { with_carry("subc", a, &[b]) }

    /// The low half of `a * b`, plus `c`, which sets the thread's carry flag (`mad.lo.cc`).
    fn mad_cc(a: Scalar, b: Number, c: Number) { with_carry("mad.lo.cc", a, &[b, c]) }

    /// The low half of `a * b`, plus `c` and the thread's carry flag (`madc.lo`).
    fn madc(a: Scalar, b: Number, c: Number) { with_carry("madc.lo", a, &[b, c]) }

    /// The two nearest `BFloat16` of two `Float32`. What is too large becomes the greatest finite one.
    fn cvt_f32x2_bf16x2(src_vec2: Vector) {
        let &[low, high] = &*src_vec2.storage() else {
            refuse!(Type, "two `Float32` are needed here, not {src_vec2}")
        };
        let text = Instruction::new("cvt.rn.satfinite.bf16x2.f32 $0, $1, $2", Effect::Pure);
        let operands = [high, low].map(|it| assign(it.into(), DType::F32));
        let word = gpu::instruction(text.since(Arch::Sm80, (8, 1)), &operands, &[DType::U32])[0];
        Vector::full([1], word).bit_cast(DType::BF16).to_row_major()
    }

    /// The bits of the nearest `TFloat32`. A tie goes away from zero.
    fn cvt_f32_tf32(src_f32: Number) {
        compute("cvt.rna.tf32.f32", &[src_f32.to(DType::F32)], DType::I32)
    }

    /// Transposes the 8x8 matrix of 16-bit elements of which each lane holds two.
    fn movmatrix_trans(src: Word) {
        ptx("movmatrix.sync.aligned.m8n8.trans.b16 $0, $1", Effect::SideEffect, &[src.0], DType::I32)
    }

    /// Starts to bring the line at an address in global memory into the cache "L1" or "L2". With
    /// `tensormap`, it brings the tensor map at that address into the cache of tensor maps.
    fn prefetch(
        addr: Pointer;
        cache_level: String = "L2".to_owned(), evict_priority: Option<String> = None,
        predicate: Pred = true.into(), tensormap: bool = false
    ) {
        let _ = evict_priority;
        ensure!(cache_level == "L1" || cache_level == "L2", Value, "there is no cache {cache_level}");
        ensure!(addr.memory() == Memory::Global, Type, "only global memory is prefetched, not {addr}");
        let text = match tensormap {
            true => Instruction::new("prefetch.tensormap [$0]", Effect::SideEffect).since(Arch::Sm90, (8, 0)),
            false => Instruction::new(format!("prefetch.global.{cache_level} [$0]"), Effect::SideEffect),
        };
        control::when(predicate, || drop(gpu::instruction(text, &[addr.address()], &[])))
    }
}
