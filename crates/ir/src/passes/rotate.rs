//! Slots that one iteration of a loop reserves and a later one still uses.
//!
//! Each iteration is promised new memory, but a slot is the same memory every time. So a slot whose
//! address a loop carries gets one more copy than there are carried values that may point into it,
//! and each iteration takes a copy that none of them does. This comes last, since most such values
//! are dead, or go away when their loop is unrolled.

use rustc_hash::{FxHashMap, FxHashSet};

use crate::flow::Sources;
use crate::{BinaryOp, Builder, CompareOp, DType, Function, Op, Slot, SlotId, Value};

/// For each such slot, the carried values of the loops around it that may point into it.
pub(super) type Rotation = FxHashMap<SlotId, Vec<Value>>;

pub(super) fn rotation(function: &Function) -> Rotation {
    let (mut rotation, mut sources) = (Rotation::default(), None);
    function.walk(function.body(), &mut |_, operation| {
        let (Op::For(body, _) | Op::Loop(body)) = operation.op else { return };
        let mut inside = FxHashSet::default();
        function.walk(body, &mut |_, inner| {
            if let Op::SlotAddress(slot) = inner.op {
                inside.insert(slot);
            }
        });
        for &carried in function[body].parameters.iter().filter(|_| !inside.is_empty()) {
            let sources = sources.get_or_insert_with(|| Sources::new(function));
            for slot in slots_under(function, sources, carried) {
                if inside.contains(&slot) {
                    rotation.entry(slot).or_default().push(carried);
                }
            }
        }
    });
    rotation
}

/// The slots from whose addresses a value may be computed.
fn slots_under(function: &Function, sources: &Sources, value: Value) -> Vec<SlotId> {
    let (mut slots, mut work, mut seen) = (Vec::new(), vec![value], FxHashSet::default());
    while let Some(value) = work.pop() {
        if !matches!(function[value].dtype, DType::U64 | DType::I64) || !seen.insert(value) {
            continue;
        }
        work.extend(sources.of(value));
        match function.definition(value).map(|it| (&it.op, &it.operands)) {
            Some((&Op::SlotAddress(slot), _)) => slots.push(slot),
            Some((op, operands)) if op.is_pure() => work.extend(operands),
            _ => {}
        }
    }
    slots
}

/// Reserves a slot, and gives the address of a copy that none of `pointers` points into.
pub(super) fn reserve(builder: &mut Builder, slot: Slot, pointers: &[Value]) -> Value {
    if pointers.is_empty() {
        return builder.slot(slot);
    }
    // A pointer to the end of a copy still belongs to it.
    let stride = (slot.bytes + 1).next_multiple_of(slot.align);
    let bytes = stride.saturating_mul(pointers.len() as u32 + 1);
    let first = builder.slot(Slot { bytes, ..slot });
    let size = builder.integer(DType::U64, stride.into());
    let mut chosen = first;
    for index in 1..=pointers.len() {
        let copy = builder.binary_with(BinaryOp::Add, first, index as i128 * i128::from(stride));
        let mut is_taken = builder.boolean(false);
        for &pointer in pointers {
            let pointer = builder.convert(pointer, DType::U64);
            let offset = builder.binary(BinaryOp::Sub, pointer, copy);
            let is_inside = builder.compare(CompareOp::Lt, offset, size);
            is_taken = builder.binary(BinaryOp::Or, is_taken, is_inside);
        }
        chosen = builder.select(is_taken, chosen, copy);
    }
    chosen
}
