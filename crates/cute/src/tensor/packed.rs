//! Reading and writing elements of any type. What `addresses` does not cover is the packed ones, of
//! which a byte holds two, the first in its low half.

use std::collections::BTreeMap;

use ferrocute_ir::{BinaryOp, Builder, DType, Value};

use super::addresses::{Address, Addresses, Run};
use crate::trace::Trace;
use crate::{Memory, ensure};

/// Which half of its byte an element is.
#[derive(Clone, Copy, PartialEq)]
pub(super) enum Half {
    Static(usize),
    /// A `u8` that is 0 or 1.
    Dynamic(Value),
}

impl Half {
    /// How far up in its byte it is.
    fn shift(self, builder: &mut Builder) -> Value {
        match self {
            Half::Static(half) => builder.integer(DType::U8, 4 * half as i128),
            Half::Dynamic(half) => builder.binary_with(BinaryOp::Shl, half, 2),
        }
    }

    /// An element, in this half of a byte that is otherwise zero.
    fn holding(self, builder: &mut Builder, element: Value) -> Value {
        let bits = builder.bit_cast(element, DType::U8);
        let (bits, shift) = (builder.binary_with(BinaryOp::And, bits, 15), self.shift(builder));
        builder.binary(BinaryOp::Shl, bits, shift)
    }
}

impl Addresses {
    /// The indices of some elements, by their bytes.
    fn by_byte(&self, indices: impl IntoIterator<Item = usize>) -> BTreeMap<Address, Run> {
        let mut bytes = BTreeMap::<_, Run>::new();
        indices.into_iter().for_each(|index| bytes.entry(self.all[index]).or_default().push(index));
        bytes
    }

    /// Sorts some elements into the widest runs. Elements at one address keep their order, and the
    /// two of a byte stay together.
    pub(crate) fn runs(&self, builder: &Builder, indices: Vec<usize>) -> Vec<Run> {
        if !self.dtype().is_packed() {
            return self.whole_runs(builder, indices);
        }
        let bytes = self.by_byte(indices);
        let runs = self.whole_runs(builder, bytes.values().map(|elements| elements[0]).collect());
        let elements = |run: Run| run.into_iter().flat_map(|it| bytes[&self.all[it]].clone());
        runs.into_iter().map(|run| elements(run).collect()).collect()
    }

    /// Reads some elements, in the order given.
    pub(crate) fn read(&self, trace: &mut Trace, indices: &[usize]) -> Vec<Value> {
        let bytes = self.read_whole(trace, indices);
        if !self.dtype().is_packed() {
            return bytes;
        }
        let builder = trace.builder();
        let elements = bytes.into_iter().zip(indices).map(|(byte, &index)| {
            let (byte, shift) =
                (builder.bit_cast(byte, DType::U8), self.halves[index].shift(builder));
            let bits = builder.binary(BinaryOp::Shr, byte, shift);
            builder.bit_cast(bits, self.dtype())
        });
        elements.collect()
    }

    /// Writes some elements. Of two at one address, the later wins.
    pub(crate) fn write(&self, trace: &mut Trace, indices: &[usize], values: &[Value]) {
        if !self.dtype().is_packed() {
            return self.write_whole(trace, indices, values);
        }
        let value_of: BTreeMap<_, _> =
            indices.iter().copied().zip(values.iter().copied()).collect();
        let (mut firsts, mut bytes, mut lone) = (Vec::new(), Vec::new(), Vec::new());
        for elements in self.by_byte(indices.iter().copied()).into_values() {
            let last = |half| elements.iter().rfind(|&&it| self.halves[it] == Half::Static(half));
            let (Some(low), Some(high)) = (last(0), last(1)) else {
                lone.extend(elements);
                continue;
            };
            let builder = trace.builder();
            let [x, y] = [low, high].map(|it| self.halves[*it].holding(builder, value_of[it]));
            let byte = builder.binary(BinaryOp::Or, x, y);
            firsts.push(*low);
            bytes.push(builder.bit_cast(byte, self.dtype()));
        }
        self.write_whole(trace, &firsts, &bytes);
        lone.into_iter().for_each(|index| self.write_half(trace, index, value_of[&index]));
    }

    /// Reads a byte, changes one half and writes it back, so no other thread may have the other.
    fn write_half(&self, trace: &mut Trace, index: usize, element: Value) {
        let (half, dtype) = (self.halves[index], self.dtype());
        let is_partner = |other: usize| {
            let is_other_half =
                matches!((half, self.halves[other]), (Half::Static(x), Half::Static(y)) if x != y);
            is_other_half && self.all[other] == self.all[index]
        };
        let is_private = matches!(self.memory, Memory::Register | Memory::Host);
        ensure!(is_private || (0..self.all.len()).any(is_partner), Layout,
            "two elements of {dtype} share a byte, and this store to {} is not proved to have both",
            self.memory.name();
            "store a slice with an even number of neighbours, which starts at an even index");
        let old = self.read_whole(trace, &[index])[0];
        let builder = trace.builder();
        let (old, high) = (builder.bit_cast(old, DType::U8), builder.integer(DType::U8, 0xf0));
        let shift = half.shift(builder);
        let other = builder.binary(BinaryOp::Shr, high, shift);
        let (kept, new) =
            (builder.binary(BinaryOp::And, old, other), half.holding(builder, element));
        let byte = builder.binary(BinaryOp::Or, kept, new);
        let byte = builder.bit_cast(byte, dtype);
        self.write_whole(trace, &[index], &[byte]);
    }
}
