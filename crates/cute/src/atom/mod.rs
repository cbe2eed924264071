//! Atoms: single instructions with the layouts of their operands, and their tilings over threads.
//!
//! `copy` and `mma` define the atoms, and match on their operations. Each architecture's module
//! issues the instructions that it introduced.

mod copy;
mod fields;
mod mma;
mod qualified;
mod runs;
mod sm80;
pub mod sm90;

use ferrocute_ir::{Builder, DType, Op, Value};

pub use self::copy::{Cache, CopyAtom, CopyOp, TiledCopy};
pub use self::fields::CopyFields;
pub use self::mma::{MmaAtom, TiledMma};
use crate::Scalar;
use crate::trace::with;

/// Elements as the 32-bit registers that instructions take.
fn to_words(builder: &mut Builder, elements: &[Value]) -> Vec<Value> {
    let dtype = builder.dtype(elements[0]);
    if dtype.bits() >= 32 || dtype == DType::Bool {
        return elements.to_vec();
    }
    elements
        .chunks(4 / dtype.bytes() as usize)
        .map(|parts| builder.pack(parts, DType::U32))
        .collect()
}

/// The elements of a type in an instruction's 32-bit registers.
fn from_words(builder: &mut Builder, words: &[Value], dtype: DType) -> Vec<Value> {
    let each = (4 / dtype.bytes()).max(1) as u8;
    let parts = words.iter().flat_map(|&word| (0..each).map(move |index| (word, index)));
    parts.map(|(word, index)| builder.extract(word, index, dtype)).collect()
}

/// Issues an MMA instruction on the words of its operands, and returns the new elements of the
/// operand at the position `accumulator`.
fn multiply(op: &Op, operands: &[&[Scalar]], accumulator: usize) -> Vec<Scalar> {
    let dtype = operands[accumulator][0].dtype();
    with(|trace| {
        let words = Vec::from_iter(operands.iter().map(|elements| {
            let values = Vec::from_iter(elements.iter().map(|&element| trace.value(element)));
            to_words(trace.builder(), &values)
        }));
        let builder = trace.builder();
        let types = Vec::from_iter(words[accumulator].iter().map(|&it| builder.dtype(it)));
        let results = builder.operation(op.clone(), &words.concat(), &types);
        from_words(builder, &results, dtype).into_iter().map(|it| trace.scalar(it)).collect()
    })
}
