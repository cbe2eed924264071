//! PTX instructions.

mod classify;

use ferrocute_ir::{Arch, DType, Effect, Instruction};

pub(crate) use self::classify::{classify, statements, without_comments};
use crate::Scalar;
use crate::gpu::instruction;

pub(crate) fn issue(
    arch: Arch,
    effect: Effect,
    text: impl Into<String>,
    operands: &[Scalar],
    results: &[DType],
) -> Vec<Scalar> {
    instruction(Instruction::new(text, effect).since(arch, (8, 0)), operands, results)
}

pub(crate) fn act(text: impl Into<String>, operands: &[Scalar]) {
    issue(Arch::Sm90, Effect::SideEffect, text, operands, &[]);
}

/// Appends an operand if there is one. Gives the modifier that announces it and its text, with the
/// comma in front; both are empty without it.
pub(crate) fn optional_operand(
    operands: &mut Vec<Scalar>,
    modifier: &'static str,
    operand: Option<Scalar>,
) -> (&'static str, String) {
    let text = operand.map(|_| (modifier, format!(", ${}", operands.len())));
    operands.extend(operand);
    text.unwrap_or_default()
}
