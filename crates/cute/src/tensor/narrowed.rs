//! The warning for a copy that comes out narrower than its atom.

use super::Addresses;
use crate::pointer::VECTOR_BYTES;
use crate::trace::{warn, with};
use crate::{Memory, Tensor};

/// Warns if one side of a copy takes more accesses than an atom of `bits` would need.
pub(super) fn check(tensor: Tensor, addresses: &Addresses, bits: u32, verb: &str) {
    let (element, size) = (addresses.dtype().element_bits(), addresses.all.len());
    let bits = bits.min(VECTOR_BYTES * 8);
    let each = (bits / element) as usize;
    if bits <= element.max(8) || matches!(addresses.memory, Memory::Register | Memory::Host) {
        return;
    }
    let distinct = addresses.distinct(&Vec::from_iter(0..size));
    let runs = with(|trace| addresses.whole_runs(trace.builder(), distinct));
    if runs.len() <= size.div_ceil(each) {
        return;
    }
    let stored_bits = addresses.dtype().bytes() as usize * 8;
    let narrowest = runs.iter().map(|run| run.len()).min().unwrap_or(1) * stored_bits;
    let reason = match addresses.are_adjacent(each.min(size)) {
        true => format!(
            "its alignment to {} bytes is not proved; promise the pointer's alignment and the \
             divisibility of its strides and offsets",
            bits / 8
        ),
        false => format!(
            "its strides do not put each {each} elements side by side; give a thread's elements \
             a static stride of 1"
        ),
    };
    warn(format!(
        "a copy with an atom of {bits} bits {verb} {tensor} {narrowest} bits at a time, since \
         {reason}, or use a narrower atom"
    ));
}
