//! PTX's arithmetic on 16-bit floats: on one, or on a pair in a word.

use ferrocute::math::Rounding;
use ferrocute::promotion::assign;
use ferrocute::{Arch, DType, Effect, Instruction, Number, Pred, Scalar, ensure, gpu};
use pyo3::prelude::*;

use super::arch::Word;

/// The optional parts of an instruction's name.
#[derive(Default)]
struct Modifiers {
    rounding: Option<Rounding>,
    /// Subnormal operands and results count as zero.
    ftz: bool,
    /// The result is clamped to between 0 and 1.
    sat: bool,
    /// The result is zero if an operand is the NaN that TMA fills in.
    oob: bool,
    /// A negative result becomes zero.
    relu: bool,
}

/// Emits `opcode` with modifiers on the PTX type `kind`.
fn emit(opcode: &str, modifiers: Modifiers, kind: &str, operands: &[Scalar]) -> Scalar {
    let Modifiers { rounding, ftz, sat, oob, relu } = modifiers;
    let is_bfloat = kind.starts_with("bf16");
    ensure!(
        rounding.is_none_or(|it| it == Rounding::Nearest),
        Value,
        "{kind} rounds to nearest only"
    );
    ensure!(!(is_bfloat && (ftz || sat)), Value, "{kind} has neither `ftz` nor `sat`");
    ensure!(!(sat && relu || ftz && oob), Value, "`sat` excludes `relu`, and `ftz` excludes `oob`");
    let is_rounded = rounding.is_some() || opcode == "fma";
    let parts = [(is_rounded, ".rn"), (ftz, ".ftz"), (oob, ".oob"), (sat, ".sat"), (relu, ".relu")];
    let parts: String =
        parts.into_iter().filter_map(|(is_set, part)| is_set.then_some(part)).collect();
    let places: String = (1..=operands.len()).map(|it| format!(", ${it}")).collect();
    let mut text = Instruction::new(format!("{opcode}{parts}.{kind} $0{places}"), Effect::Pure);
    if oob || is_bfloat && opcode != "fma" {
        text = text.since(Arch::Sm90, if oob { (8, 1) } else { (7, 8) });
    }
    let result = if kind.ends_with("x2") { DType::I32 } else { operands[0].dtype() };
    gpu::instruction(text, operands, &[result])[0]
}

/// Where a predicate fails, PTX leaves the result undefined. It is zero here.
fn only_if(predicate: Pred, result: Scalar) -> Scalar {
    predicate.select(result, 0)
}

macro_rules! sums {
    ($($(#[doc = $doc:literal])+ $name:ident => $opcode:literal $kind:literal;)+) => {
        functions! { register_sums, py; $(
            $(#[doc = $doc])+
            fn $name(
                a: Word, b: Word;
                rnd: Option<Rounding> = None, ftz: bool = false, sat: bool = false,
                predicate: Pred = true.into()
            ) {
                let modifiers = Modifiers { rounding: rnd, ftz, sat, ..Default::default() };
                only_if(predicate, emit($opcode, modifiers, $kind, &[a.0, b.0]))
            }
        )+}
    };
}

sums! {
    /// The sums of two pairs of `Float16`, each pair in one word.
    add_packed_f16x2 => "add" "f16x2";
    /// The differences of two pairs of `Float16`, each pair in one word.
    sub_packed_f16x2 => "sub" "f16x2";
    /// The sums of two pairs of `BFloat16`, each pair in one word.
    add_packed_bf16x2 => "add" "bf16x2";
    /// The differences of two pairs of `BFloat16`, each pair in one word.
    sub_packed_bf16x2 => "sub" "bf16x2";
}

macro_rules! multiply_adds {
    ($($(#[doc = $doc:literal])+ $name:ident => $kind:literal, $operand:ty, $read:expr;)+) => {
        functions! { register_multiply_adds, py; $(
            $(#[doc = $doc])+
            fn $name(
                a: $operand, b: $operand, c: $operand;
                rnd: Option<Rounding> = None, ftz: bool = false, sat: bool = false,
                relu: bool = false, oob: bool = false
            ) {
                let modifiers = Modifiers { rounding: rnd, ftz, sat, oob, relu };
                emit("fma", modifiers, $kind, &[a, b, c].map($read))
            }
        )+}
    };
}

multiply_adds! {
    /// `a * b + c` of `Float16`, rounded once.
    fma_f16 => "f16", Number, |it| assign(it, DType::F16);
    /// `a * b + c` of `BFloat16`, rounded once.
    fma_bf16 => "bf16", Number, |it| assign(it, DType::BF16);
    /// `a * b + c` of pairs of `Float16`, each pair in one word.
    fma_packed_f16x2 => "f16x2", Word, |it| it.0;
    /// `a * b + c` of pairs of `BFloat16`, each pair in one word.
    fma_packed_bf16x2 => "bf16x2", Word, |it| it.0;
}

functions! { register_others, py;
    /// The hardware's approximation of two to the power of each of a pair of `Float16` in a word.
    fn exp2_packed_f16x2(a: Word; predicate: Pred = true.into()) {
        only_if(predicate, emit("ex2.approx", Modifiers::default(), "f16x2", &[a.0]))
    }

    /// The hardware's approximation of two to the power of each of a pair of `BFloat16` in a word.
    fn exp2_packed_bf16x2(a: Word; predicate: Pred = true.into()) {
        only_if(predicate, emit("ex2.approx.ftz", Modifiers::default(), "bf16x2", &[a.0]))
    }
}

pub(super) fn register(module: &Bound<'_, PyModule>) -> PyResult<()> {
    register_sums(module)?;
    register_multiply_adds(module)?;
    register_others(module)
}
