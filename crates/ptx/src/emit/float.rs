//! Arithmetic on floats. Sums and products name no rounding mode, so the assembler may fuse them.

use ferrocute_ir::{BinaryOp, Constant, DType, Feature, UnaryOp, Value};

use super::emitter::Emitter;

use super::operand::{Class, Operand, Register};

/// Whether `f16` and `bf16` have this operation.
pub fn has_half_form(op: BinaryOp) -> bool {
    matches!(op, BinaryOp::Add | BinaryOp::Sub | BinaryOp::Mul | BinaryOp::Min | BinaryOp::Max)
}

impl Emitter<'_> {
    pub fn float_unary(&mut self, op: UnaryOp, d: Register, x: Value) {
        let (dtype, x) = (self.dtype(x), self.register(x));
        match (op, dtype.bits()) {
            (UnaryOp::Neg, 16..) => ins!(self, "neg.{dtype} {d}, {x}"),
            (UnaryOp::Abs, 16..) => ins!(self, "abs.{dtype} {d}, {x}"),
            (UnaryOp::Sqrt, 32..) => ins!(self, "sqrt.rn.{dtype} {d}, {x}"),
            (UnaryOp::Floor, 32..) => ins!(self, "cvt.rmi.{dtype}.{dtype} {d}, {x}"),
            (UnaryOp::Ceil, 32..) => ins!(self, "cvt.rpi.{dtype}.{dtype} {d}, {x}"),
            (UnaryOp::Trunc, 32..) => ins!(self, "cvt.rzi.{dtype}.{dtype} {d}, {x}"),
            (UnaryOp::RoundEven, 32..) => ins!(self, "cvt.rni.{dtype}.{dtype} {d}, {x}"),
            _ => self.no_instruction(op, dtype),
        }
    }

    pub fn float_binary(&mut self, op: BinaryOp, d: Register, x: Value, y: Value) {
        let dtype = self.dtype(x);
        match dtype.bits() {
            16 if has_half_form(op) => {
                let operands = [x, y].map(|value| self.register(value));
                self.half_binary(op, dtype, d, operands);
            }
            32.. if has_half_form(op) || op == BinaryOp::Div => {
                let rounding = if op == BinaryOp::Div { ".rn" } else { "" };
                ins!(self, "{op}{rounding}.{dtype} {d}, {}, {}", self.operand(x), self.operand(y));
            }
            _ => self.no_instruction(op, dtype),
        }
    }

    /// Computes on one 16-bit float, or on two if the registers have 32 bits.
    pub fn half_binary(&mut self, op: BinaryOp, dtype: DType, d: Register, [x, y]: [Register; 2]) {
        let lanes = if d.class == Class::B32 { "x2" } else { "" };
        let has_instruction = dtype == DType::F16
            || self.module.arch.supports(Feature::Bf16Arithmetic)
            || matches!(op, BinaryOp::Min | BinaryOp::Max);
        if has_instruction {
            return ins!(self, "{op}.{dtype}{lanes} {d}, {x}, {y}");
        }
        let mut splat = |number: f64| {
            let both = Constant::float(dtype, number).bits() * 0x1_0001;
            let word = if d.class == Class::B32 { DType::U32 } else { DType::U16 };
            self.in_register(Operand::integer(word, both.into()))
        };
        let [a, b, c] = match op {
            BinaryOp::Add => [x, splat(1.0), y],
            BinaryOp::Sub => [y, splat(-1.0), x],
            _ => [x, y, splat(-0.0)],
        };
        ins!(self, "fma.rn.bf16{lanes} {d}, {a}, {b}, {c}");
    }
}
