//! Arithmetic on integers and predicates, and comparisons.

use ferrocute_ir::{BinaryOp, CompareOp, DType, Op, Operation, UnaryOp, Value};

use super::emitter::Emitter;
use super::operand::{Class, Operand, Register, arithmetic_type};

impl Emitter<'_> {
    /// Reads a value with the high half of an 8-bit value's register filled as its type says.
    pub fn extended(&mut self, value: Value) -> Operand {
        let dtype = self.dtype(value);
        match self.operand(value) {
            Operand::Register(x) if dtype.bits() == 8 && dtype != DType::Bool => {
                if !dtype.is_signed() {
                    return self.compute(Class::B16, "and.b16", x, 255).into();
                }
                self.compute_unary(Class::B16, "cvt.s16.s8", x).into()
            }
            operand => operand,
        }
    }

    pub fn integer_unary(&mut self, op: UnaryOp, d: Register, x: Value) {
        let (class, dtype) = (d.class, self.dtype(x));
        let signed = class.integer(true);
        match op {
            UnaryOp::Not => ins!(self, "not.{class} {d}, {}", self.register(x)),
            UnaryOp::Neg if dtype.is_integer() => {
                ins!(self, "neg.{signed} {d}, {}", self.operand(x))
            }
            UnaryOp::Abs if dtype.is_signed() => {
                ins!(self, "abs.{signed} {d}, {}", self.extended(x))
            }
            UnaryOp::CountOnes | UnaryOp::LeadingZeros if dtype.bits() >= 32 => {
                let (x, name) =
                    (self.operand(x), if op == UnaryOp::CountOnes { "popc" } else { "clz" });
                if class == Class::B32 {
                    return ins!(self, "{name}.b32 {d}, {x}");
                }
                let count = self.compute_unary(Class::B32, format_args!("{name}.b64"), x);
                ins!(self, "cvt.u64.u32 {d}, {count}");
            }
            _ => self.no_instruction(op, dtype),
        }
    }

    pub fn integer_binary(&mut self, op: BinaryOp, d: Register, x: Value, y: Value) {
        let (class, dtype) = (d.class, self.dtype(x));
        let ty = arithmetic_type(dtype);
        if class == Class::B64 && self.wide(op, d, x, y) {
            return;
        }
        match op {
            BinaryOp::And | BinaryOp::Or | BinaryOp::Xor => {
                let [x, y] = [x, y].map(|value| match class {
                    Class::Pred => self.register(value).into(),
                    _ => self.operand(value),
                });
                ins!(self, "{op}.{class} {d}, {x}, {y}");
            }
            _ if class == Class::Pred => self.no_instruction(op, dtype),
            BinaryOp::Add | BinaryOp::Sub => {
                ins!(self, "{op}.{ty} {d}, {}, {}", self.operand(x), self.operand(y));
            }
            BinaryOp::Mul => match (self.operand(x), self.logarithm(y), self.operand(y)) {
                (x, Some(shift), _) => ins!(self, "shl.{class} {d}, {x}, {shift}"),
                (x, None, y) => ins!(self, "mul.lo.{ty} {d}, {x}, {y}"),
            },
            BinaryOp::Min | BinaryOp::Max => {
                ins!(self, "{op}.{ty} {d}, {}, {}", self.extended(x), self.extended(y));
            }
            BinaryOp::Div | BinaryOp::Rem => self.divide(op, d, x, y),
            BinaryOp::Shl => {
                ins!(self, "shl.{class} {d}, {}, {}", self.operand(x), self.shift_amount(y));
            }
            BinaryOp::Shr => {
                let ty = class.integer(self.facts(x).min < 0);
                ins!(self, "shr.{ty} {d}, {}, {}", self.extended(x), self.shift_amount(y));
            }
        }
    }

    /// The exponent of a constant that is a positive power of two.
    fn logarithm(&self, value: Value) -> Option<u32> {
        let number = self.constant(value)?.as_integer()?;
        (number > 0 && number.count_ones() == 1).then(|| number.trailing_zeros())
    }

    /// A shift's amount as PTX takes it: a `u32`, which the instruction clamps to the width.
    fn shift_amount(&mut self, value: Value) -> Operand {
        let bits = self.dtype(value).bits();
        let mut x = match self.operand(value) {
            Operand::Immediate(x) => {
                return Operand::integer(DType::U32, x.bits().min(bits.into()).into());
            }
            Operand::Register(x) if bits == 32 => return x.into(),
            Operand::Register(x) => x,
        };
        if bits == 64 && !self.facts(value).fits(DType::U32) {
            x = self.compute(Class::B64, "min.u64", x, 64);
        }
        self.compute_unary(Class::B32, format_args!("cvt.u32.u{bits}"), x).into()
    }

    /// The 32-bit integer of which a 64-bit value is the widening.
    fn narrow_source(&self, value: Value) -> Option<Value> {
        let Operation { op: Op::Convert, operands, results, .. } = self.source(value)? else {
            return None;
        };
        let (from, to) = (self.dtype(operands[0]), self.dtype(results[0]));
        (from.is_integer() && from.bits() == 32 && to.is_integer()).then_some(operands[0])
    }

    /// Whether a 64-bit value is its low word, read as `dtype` and widened.
    fn is_narrow(&self, value: Value, dtype: DType) -> bool {
        self.facts(value).fits(dtype)
            || self.narrow_source(value).is_some_and(|x| self.facts(x).fits(dtype))
            || self
                .constant(value)
                .is_some_and(|x| dtype.is_signed() && i32::try_from(x.as_signed()).is_ok())
    }

    pub fn low_word(&mut self, value: Value) -> Operand {
        if let Some(narrow) = self.narrow_source(value) {
            return self.operand(narrow);
        }
        match self.operand(value) {
            Operand::Immediate(x) => Operand::integer(DType::I32, x.bits().into()),
            Operand::Register(x) => self.compute_unary(Class::B32, "cvt.u32.u64", x).into(),
        }
    }

    /// The 32-bit type that holds both factors of a 64-bit product, and those factors.
    fn wide_product(&self, factors: [Value; 2]) -> Option<(DType, [Value; 2])> {
        let holds_both = |&dtype: &DType| factors.iter().all(|&x| self.is_narrow(x, dtype));
        Some(([DType::U32, DType::I32].into_iter().find(holds_both)?, factors))
    }

    /// Writes a 64-bit operation as `mul.wide` or `mad.wide`, if it is one.
    fn wide(&mut self, op: BinaryOp, d: Register, x: Value, y: Value) -> bool {
        let multiply_add = |(term, addend): (Value, Value)| {
            let Operation { op, operands, .. } = self.nearby_source(term)?;
            let is_product =
                *op == Op::Binary(BinaryOp::Mul) && self.dtype(operands[0]).is_integer();
            let factors =
                (is_product && self.usage.is_used_once(term)).then(|| [operands[0], operands[1]]);
            Some((self.wide_product(factors?)?, Some(addend)))
        };
        let found = match op {
            BinaryOp::Add => [(y, x), (x, y)].into_iter().find_map(multiply_add),
            BinaryOp::Mul => self.wide_product([x, y]).map(|product| (product, None)),
            _ => None,
        };
        let Some(((dtype, factors), addend)) = found else { return false };
        let (ty, [x, y]) = (arithmetic_type(dtype), factors.map(|factor| self.low_word(factor)));
        match addend.map(|addend| self.operand(addend)) {
            Some(z) => ins!(self, "mad.wide.{ty} {d}, {x}, {y}, {z}"),
            None => ins!(self, "mul.wide.{ty} {d}, {x}, {y}"),
        }
        true
    }

    pub fn xor_shift(&mut self, d: Register, x: Value, mask: u64, shift: i8) {
        let class = d.class;
        // Shifting first lets the assembler join the other two into one instruction.
        let flipped = if shift >= 0 { mask >> shift } else { mask << -shift };
        let flipped = Operand::integer(self.dtype(x).unsigned(), flipped.into());
        let x = self.operand(x);
        let moved = match shift >= 0 {
            true => self.compute(class, format_args!("shr.{}", class.integer(false)), x, shift),
            false => self.compute(class, format_args!("shl.{class}"), x, shift.unsigned_abs()),
        };
        let moved = self.compute(class, format_args!("and.{class}"), moved, flipped);
        ins!(self, "xor.{class} {d}, {x}, {moved}");
    }

    pub fn compare(&mut self, op: CompareOp, d: Register, x: Value, y: Value) {
        let mut dtype = self.dtype(x);
        let unordered = if op == CompareOp::Ne && dtype.is_float() { "u" } else { "" };
        let [x, y] = match dtype {
            DType::Bool | DType::F8E4M3 | DType::F8E5M2 | DType::F8E8M0 | DType::F4E2M1 => {
                return self.no_instruction(op, dtype);
            }
            DType::F16 => [x, y].map(|value| self.register(value).into()),
            DType::BF16 => {
                dtype = DType::F32;
                [x, y].map(|value| {
                    let wide = self.temporary(Class::B32);
                    self.convert(wide, DType::F32, value);
                    wide.into()
                })
            }
            _ => [x, y].map(|value| self.extended(value)),
        };
        ins!(self, "setp.{op}{unordered}.{} {d}, {x}, {y}", arithmetic_type(dtype));
    }
}
