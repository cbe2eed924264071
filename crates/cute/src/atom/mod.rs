//! Atoms: single instructions with the layouts of their operands, and their tilings over threads.

mod copy;
mod fields;
mod mma;
mod qualified;
pub mod sm90;

use ferrocute_ir::{Builder, DType, Value};

pub use self::copy::{Cache, CopyAtom, CopyOp, TiledCopy};
pub use self::fields::CopyFields;
pub use self::mma::{MmaAtom, TiledMma};

/// Elements as the 32-bit registers that instructions take.
fn to_words(builder: &mut Builder, elements: &[Value]) -> Vec<Value> {
    let dtype = builder.dtype(elements[0]);
    if dtype.bits() >= 32 {
        return elements.to_vec();
    }
    elements
        .chunks(4 / dtype.bytes() as usize)
        .map(|parts| builder.pack(parts, DType::U32))
        .collect()
}

/// The converse of [`to_words`].
fn from_words(builder: &mut Builder, words: &[Value], dtype: DType) -> Vec<Value> {
    let each = (4 / dtype.bytes()).max(1) as u8;
    let parts = words.iter().flat_map(|&word| (0..each).map(move |index| (word, index)));
    parts.map(|(word, index)| builder.extract(word, index, dtype)).collect()
}
