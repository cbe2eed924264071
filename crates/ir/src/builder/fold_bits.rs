//! Rewrites of bitwise operations, swizzles, and packing.

use super::Builder;
use crate::BinaryOp::{self, *};
use crate::constant::shift_right;
use crate::{DType, Op, Value, Values};

/// The least power of two above every set bit, if 64 bits hold it.
fn span(bits: u64) -> Option<u64> {
    1_u64.checked_shl(64 - bits.leading_zeros())
}

impl Builder {
    pub(super) fn fold_bitwise(&mut self, op: BinaryOp, x: Value, y: Value) -> Option<Value> {
        let dtype = self.dtype(x);
        if x == y {
            return Some(if op == Xor { self.integer(dtype, 0) } else { x });
        }
        let ones = self.facts(x).ones;
        if op != And && ones & self.facts(y).ones == 0 {
            return Some(self.binary(Add, x, y));
        }
        let constant = self.function.integer(y)?;
        if let Some((rest, inner)) = self.as_binary(x, op)
            && self.function.constant(inner).is_some()
        {
            let both = self.binary(op, inner, y);
            return Some(self.binary(op, rest, both));
        }
        let bits = constant as u64;
        if op == And {
            if ones & !bits == 0 {
                return Some(x);
            }
            if let Some((_, rest)) = span(bits).and_then(|unit| self.split_multiples(x, unit)) {
                return Some(self.binary(And, rest, y));
            }
            let (rest, term) = self.as_disjoint_sum(x)?;
            return Some(self.distribute(And, [rest, term], y));
        }
        // Bits that are known to be clear are set by adding, which an address absorbs.
        if bits & !ones != 0 && constant > 0 {
            let rest = self.binary_with(op, x, (bits & ones).into());
            return Some(self.binary_with(Add, rest, (bits & !ones).into()));
        }
        let (rest, term) = self.as_disjoint_sum(x)?;
        let both = self.binary(op, term, y);
        Some(self.binary(op, rest, both))
    }

    /// A swizzle leaves alone the terms above its bits, and is linear over exclusive or. So the
    /// many addresses of a swizzled tile come down to a few bases and constant offsets.
    pub(super) fn fold_xor_shift(&mut self, x: Value, mask: u64, shift: i8) -> Option<Value> {
        if self.facts(x).ones & mask == 0 {
            return Some(x);
        }
        let unit = span(mask | shift_right(mask, shift))?;
        if let Some((multiples, rest)) = self.split_multiples(x, unit) {
            let rest = self.xor_shift(rest, mask, shift);
            return Some(self.binary(Add, multiples, rest));
        }
        let (rest, term) = self.as_disjoint_sum(x)?;
        let [rest, term] = [rest, term].map(|part| self.xor_shift(part, mask, shift));
        Some(self.binary(Xor, rest, term))
    }

    /// Matches `rest + constant` where the two have no bit in common.
    fn as_disjoint_sum(&self, x: Value) -> Option<(Value, Value)> {
        let (rest, term) = self.as_binary(x, Add)?;
        let bits = self.function.integer(term)? as u64;
        (self.facts(rest).ones & bits == 0).then_some((rest, term))
    }

    pub(super) fn fold_pack(&mut self, parts: &[Value], whole: DType) -> Option<Value> {
        if let &[x] = parts {
            if self.dtype(x) == whole || (self.dtype(x).is_integer() && whole.is_integer()) {
                return Some(self.convert(x, whole));
            }
            let definition = self.function.definition(x)?;
            let operands = definition.operands.clone();
            return match definition.op {
                Op::Pack => Some(self.pack(&operands, whole)),
                Op::Extract(index) => Some(self.extract(operands[0], index, whole)),
                _ => None,
            };
        }
        // Consecutive parts of one value are that value, or a larger part of it.
        let (source, first) = self.as_part(parts[0])?;
        let count = parts.len() as u8;
        let consecutive =
            (0..count).all(|i| self.as_part(parts[i as usize]) == Some((source, first + i)));
        (consecutive && first % count == 0).then(|| self.extract(source, first / count, whole))
    }

    fn as_part(&self, part: Value) -> Option<(Value, u8)> {
        let definition = self.function.definition(part)?;
        let Op::Extract(index) = definition.op else { return None };
        Some((definition.operands[0], index))
    }

    pub(super) fn fold_extract(&mut self, whole: Value, index: u8, part: DType) -> Option<Value> {
        let within = |outer: DType| (outer.bits() / part.bits()) as u8;
        if let Some((source, outer)) = self.as_part(whole) {
            return Some(self.extract(source, outer * within(self.dtype(whole)) + index, part));
        }
        if let Some(&[source]) = self.operands_of(whole, &Op::Convert)
            && self.dtype(source).is_integer()
            && self.dtype(whole).is_integer()
            && self.dtype(source).bits() == self.dtype(whole).bits()
        {
            return Some(self.extract(source, index, part));
        }
        let pieces = Values::from(self.operands_of(whole, &Op::Pack)?);
        let piece = self.dtype(pieces[0]);
        Some(if piece.bits() >= part.bits() {
            let count = within(piece);
            self.extract(pieces[usize::from(index / count)], index % count, part)
        } else {
            let count = (part.bits() / piece.bits()) as usize;
            self.pack(&pieces[usize::from(index) * count..][..count], part)
        })
    }
}
