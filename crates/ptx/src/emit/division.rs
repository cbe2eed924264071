//! Integer division. The assembler divides by a constant as slowly as by a variable, so that is
//! done here, by multiplying with a reciprocal as Granlund and Montgomery describe.

use ferrocute_ir::{BinaryOp, DType, Facts, Value};

use super::emitter::Emitter;

use super::operand::{Class, Operand, Register, arithmetic_type};

/// The least `shift`, and a `factor` of `bits` bits, for which `x * factor >> (bits + shift)` is
/// `x / divisor` for every `x` up to `limit`. There are some whenever `limit <= 2^(bits - 1)`.
fn reciprocal(divisor: u128, bits: u32, limit: u128) -> Option<(i128, u32)> {
    (0..=divisor.ilog2()).find_map(|shift| {
        let one = 1u128 << (bits + shift);
        let factor = one.div_ceil(divisor);
        ((factor * divisor - one) * limit < one).then_some((factor as i128, shift))
    })
}

impl Emitter<'_> {
    pub fn divide(&mut self, op: BinaryOp, d: Register, x: Value, y: Value) {
        let facts = [self.facts(x), self.facts(y)];
        if d.class == Class::B64 && facts.iter().all(|facts| facts.fits(DType::U32)) {
            let (operands, narrow) = ([x, y].map(|x| self.low_word(x)), self.temporary(Class::B32));
            self.divide_in(DType::U32, op, narrow, operands, facts);
            return ins!(self, "cvt.u64.u32 {d}, {narrow}");
        }
        if d.class == Class::B64 && self.dtype(x).is_signed() && facts[0].fits(DType::I32) {
            return self.divide_narrow(op, d, x, y);
        }
        let signed = facts.iter().any(|facts| facts.min < 0);
        let dtype =
            DType::integer(self.dtype(x).bits().max(16), signed).expect("a register's width");
        let operands = [x, y].map(|x| self.extended(x));
        self.divide_in(dtype, op, d, operands, facts);
    }

    /// Divides an `i64` that fits 32 bits, without the subroutine that `div.s64` calls.
    fn divide_narrow(&mut self, op: BinaryOp, d: Register, x: Value, y: Value) {
        let (facts @ [left, right], narrow) =
            ([self.facts(x), self.facts(y)], self.temporary(Class::B32));
        if right.fits(DType::I32) && !(left.allows(i32::MIN.into()) && right.allows(-1)) {
            let operands = [x, y].map(|x| self.low_word(x));
            self.divide_in(DType::I32, op, narrow, operands, facts);
            return ins!(self, "cvt.s64.s32 {d}, {narrow}");
        }
        // The magnitudes are divided. Every divisor past `u32::MAX` gives what that one gives.
        let (dividend, divisor) = (self.low_word(x), self.operand(y));
        let top = self.compute_unary(Class::B32, "abs.s32", dividend);
        let bottom = self.compute_unary(Class::B64, "abs.s64", divisor);
        let clamped = self.compute(Class::B64, "min.u64", bottom, u32::MAX);
        let low = self.compute_unary(Class::B32, "cvt.u32.u64", clamped);
        ins!(self, "{op}.u32 {narrow}, {top}, {low}");
        let wide = self.compute_unary(Class::B64, "cvt.u64.u32", narrow);
        let mut is_negative = self.compute(Class::Pred, "setp.lt.s32", dividend, 0);
        if op == BinaryOp::Div {
            let other = self.compute(Class::Pred, "setp.lt.s64", divisor, 0);
            is_negative = self.compute(Class::Pred, "xor.pred", is_negative, other);
        }
        let negated = self.compute(Class::B64, "sub.s64", 0, wide);
        ins!(self, "selp.b64 {d}, {negated}, {wide}, {is_negative}");
    }

    fn divide_in(
        &mut self,
        dtype: DType,
        op: BinaryOp,
        d: Register,
        [x, y]: [Operand; 2],
        [left, right]: [&Facts; 2],
    ) {
        let (class, ty) = (d.class, arithmetic_type(dtype));
        match right.value() {
            // Any result will do.
            Some(0) => self.copy(d, x),
            Some(divisor) => {
                let quotient = self.quotient(dtype, x, left, divisor.unsigned_abs());
                let minus = Operand::integer(dtype, -divisor.abs());
                match op {
                    BinaryOp::Div if divisor > 0 => self.copy(d, quotient),
                    BinaryOp::Div => ins!(self, "neg.{ty} {d}, {quotient}"),
                    _ => ins!(self, "mad.lo.{ty} {d}, {quotient}, {minus}, {x}"),
                }
            }
            // PTX does not say what `MIN / -1` is.
            None if left.allows(dtype.range().0) && right.allows(-1) => {
                let is_minus_one = self.compute(Class::Pred, format_args!("setp.eq.{ty}"), y, -1);
                let usual = self.compute(class, format_args!("{op}.{ty}"), x, y);
                let special = match op {
                    BinaryOp::Div => self.compute(class, format_args!("sub.{ty}"), 0, x).into(),
                    _ => Operand::integer(dtype, 0),
                };
                ins!(self, "selp.{class} {d}, {special}, {usual}, {is_minus_one}");
            }
            None => ins!(self, "{op}.{ty} {d}, {x}, {y}"),
        }
    }

    /// `x / divisor`, rounded toward zero.
    fn quotient(&mut self, dtype: DType, x: Operand, facts: &Facts, divisor: u128) -> Operand {
        let (class, bits, may_be_negative) = (Class::of(dtype), dtype.bits(), facts.min < 0);
        let (own, unsigned) = (class.integer(may_be_negative), class.integer(false));
        let number = |number: i128| Operand::integer(dtype, number);
        let mut apply = |opcode: &str, ty: &str, x: Operand, y: Operand| match y {
            Operand::Immediate(amount) if opcode == "shr" && amount.bits() == 0 => x,
            _ => self.compute(class, format_args!("{opcode}.{ty}"), x, y).into(),
        };
        let amount = |amount: u32| Operand::integer(DType::U32, amount.into());

        let log = divisor.ilog2();
        if divisor.is_power_of_two() {
            if !may_be_negative || facts.is_multiple_of(1 << log) {
                return apply("shr", own, x, amount(log));
            }
            let sign = apply("shr", own, x, amount(bits - 1));
            let bias = apply("shr", unsigned, sign, amount(bits - log));
            let biased = apply("add", own, x, bias);
            return apply("shr", own, biased, amount(log));
        }
        let limit = facts.min.unsigned_abs().max(facts.max.unsigned_abs());
        let Some((factor, shift)) = reciprocal(divisor, bits, limit) else {
            // The factor has one bit too many, whose share is added without overflowing.
            let factor = ((((2 << log) - divisor) << bits) / divisor + 1) as i128;
            let high = apply("mul.hi", own, x, number(factor));
            let gap = apply("sub", own, x, high);
            let half = apply("shr", own, gap, amount(1));
            let mean = apply("add", own, half, high);
            return apply("shr", own, mean, amount(log));
        };
        let mut high = apply("mul.hi", own, x, number(factor));
        if !may_be_negative {
            return apply("shr", own, high, amount(shift));
        }
        // Read as signed, such a factor is too small by 2^bits.
        if factor >> (bits - 1) != 0 {
            high = apply("add", own, high, x);
        }
        let floor = apply("shr", own, high, amount(shift));
        let is_negative = apply("shr", unsigned, x, amount(bits - 1));
        apply("add", own, floor, is_negative)
    }
}
