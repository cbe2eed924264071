//! Packing and unpacking. Where both halves of a word are made alike, one instruction makes both.

use ferrocute_ir::{DType, Op, Operation, UnaryOp, Value};

use super::emitter::Emitter;
use super::float::has_half_form;
use super::operand::{Class, Operand, Register};

/// How many levels of an expression are computed two lanes at a time.
const MAX_PAIRED_DEPTH: u32 = 32;

impl Emitter<'_> {
    pub fn pack(&mut self, d: Register, parts: &[Value]) {
        let dtype = self.dtype(parts[0]);
        match (dtype.bits(), parts) {
            (8, &[a, b]) => self.pack_bytes(d, a, b),
            (8, &[a, b, c, e])
                if self.narrowings(a, b).is_none() && self.narrowings(c, e).is_none() =>
            {
                let [low, high] = [(a, b), (c, e)].map(|(low, high)| {
                    let word = self.temporary(Class::B32);
                    self.join(word, low, high);
                    word
                });
                ins!(self, "prmt.b32 {d}, {low}, {high}, 0x6420");
            }
            (8, &[a, b, c, e]) => {
                let [low, high] = [(a, b), (c, e)].map(|(low, high)| {
                    let pair = self.temporary(Class::B16);
                    self.pack_bytes(pair, low, high);
                    pair
                });
                ins!(self, "mov.b32 {d}, {{{low}, {high}}}");
            }
            (16, &[a, b]) => self.pack_halves(d, a, b, 0),
            (16, &[a, b, c, e]) => {
                let (low, high) = (self.word(a, b, 0), self.word(c, e, 0));
                ins!(self, "mov.b64 {d}, {{{low}, {high}}}");
            }
            (32, &[a, b]) => self.join(d, a, b),
            _ => self.no_instruction(Op::Pack, dtype),
        }
    }

    /// Puts two registers side by side.
    fn join(&mut self, d: Register, low: Value, high: Value) {
        ins!(self, "mov.{} {d}, {{{}, {}}}", d.class, self.register(low), self.register(high));
    }

    /// Takes one half of a register.
    pub fn split(&mut self, d: Register, whole: Register, half: u8) {
        let other = self.temporary(d.class);
        let (low, high) = if half == 0 { (d, other) } else { (other, d) };
        ins!(self, "mov.{} {{{low}, {high}}}, {whole}", whole.class);
    }

    /// The type and the two `f32`, if both values are those rounded to one narrower float.
    fn narrowings(&self, low: Value, high: Value) -> Option<(DType, Value, Value)> {
        let narrowing = |value| {
            let Operation { op, operands, results, .. } = self.nearby_source(value)?;
            let to = self.dtype(results[0]);
            (*op == Op::Convert && to.is_float() && self.dtype(operands[0]) == DType::F32)
                .then(|| (to, operands[0]))
        };
        let ((to, low), (other, high)) = (narrowing(low)?, narrowing(high)?);
        (to == other).then_some((to, low, high))
    }

    fn pack_narrowings(&mut self, d: Register, low: Value, high: Value) -> bool {
        let Some((to, low, high)) = self.narrowings(low, high) else { return false };
        let (low, high) = (self.operand(low), self.operand(high));
        self.narrow_pair(d, to, low, high);
        true
    }

    fn pack_bytes(&mut self, d: Register, low: Value, high: Value) {
        if !self.pack_narrowings(d, low, high) {
            let (low, high) = (self.register(low), self.register(high));
            let low = self.compute(Class::B16, "and.b16", low, 255);
            let high = self.compute(Class::B16, "shl.b16", high, 8);
            ins!(self, "or.b16 {d}, {low}, {high}");
        }
    }

    /// The 32-bit word of which a 16-bit value is a half, and which half.
    pub fn half_of_word(&self, value: Value) -> Option<(Value, u8)> {
        let Operation { op: Op::Extract(half), operands, .. } = self.source(value)? else {
            return None;
        };
        (self.dtype(operands[0]).bits() == 32).then_some((operands[0], *half))
    }

    /// A register that holds two 16-bit values.
    fn word(&mut self, low: Value, high: Value, depth: u32) -> Register {
        if let (Some((word, 0)), Some((other, 1))) =
            (self.half_of_word(low), self.half_of_word(high))
            && word == other
        {
            return self.register(word);
        }
        let d = self.temporary(Class::B32);
        self.pack_halves(d, low, high, depth);
        d
    }

    fn pack_halves(&mut self, d: Register, low: Value, high: Value, depth: u32) {
        if let (Some(low), Some(high)) = (self.constant(low), self.constant(high)) {
            let bits = low.bits() | high.bits() << 16;
            self.copy(d, Operand::integer(DType::U32, bits.into()));
        } else if !self.pack_narrowings(d, low, high) && !self.pack_lanes(d, low, high, depth) {
            self.join(d, low, high);
        }
    }

    /// Writes one instruction for two like operations on 16-bit floats that nothing else reads.
    fn pack_lanes(&mut self, d: Register, low: Value, high: Value, depth: u32) -> bool {
        let lane = |value| self.nearby_source(value).filter(|_| self.usage.is_used_once(value));
        let (Some(low), Some(high)) = (lane(low), lane(high)) else { return false };
        let dtype = self.dtype(low.results[0]);
        let is_alike = low.op == high.op && dtype == self.dtype(high.results[0]);
        if !is_alike || !dtype.is_float() || depth == MAX_PAIRED_DEPTH {
            return false;
        }
        let mut operand = |i: usize| self.word(low.operands[i], high.operands[i], depth + 1);
        match low.op {
            Op::Binary(op) if has_half_form(op) => {
                let operands = [0, 1].map(operand);
                self.half_binary(op, dtype, d, operands);
            }
            Op::Unary(op @ (UnaryOp::Neg | UnaryOp::Abs)) => {
                let (x, name) = (operand(0), if op == UnaryOp::Neg { "neg" } else { "abs" });
                ins!(self, "{name}.{dtype}x2 {d}, {x}");
            }
            _ => return false,
        }
        true
    }

    pub fn extract(&mut self, d: Register, to: DType, whole: Value, index: u8) {
        let (bits, mut x) = (self.dtype(whole).bits(), self.register(whole));
        let shift = u32::from(index) * to.bits();
        if bits == 16 {
            return ins!(self, "shr.u16 {d}, {x}, {shift}");
        }
        if bits == 2 * to.bits() {
            return self.split(d, x, index);
        }
        if shift > 0 {
            x = self.compute(x.class, format_args!("shr.u{bits}"), x, shift);
        }
        ins!(self, "cvt.u16.u{bits} {d}, {x}");
    }
}
