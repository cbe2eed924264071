//! Conversions between types.

use ferrocute_ir::{Arch, Constant, DType, Feature, Op, Value};

use super::emitter::Emitter;
use super::operand::{Class, Operand, Register, arithmetic_type};

impl Emitter<'_> {
    pub fn convert(&mut self, d: Register, to: DType, x: Value) {
        let from = self.dtype(x);
        if let Some(constant) = self.constant(x) {
            return self.copy(d, Operand::Immediate(constant.convert(to)));
        }
        match (from, to) {
            _ if from.is_integer() && to.is_integer() => self.resize(d, to, x),
            (_, DType::F32 | DType::F64) if from.is_integer() => {
                ins!(self, "cvt.rn.{to}.{} {d}, {}", arithmetic_type(from), self.extended(x));
            }
            (DType::F32 | DType::F64, _) if to.is_integer() => self.truncate(d, to, x),
            (DType::F16, DType::F32) | (DType::F32, DType::F64) => {
                ins!(self, "cvt.{to}.{from} {d}, {}", self.register(x));
            }
            (DType::F32, DType::F16 | DType::BF16) | (DType::F64, DType::F32) => {
                ins!(self, "cvt.rn.{to}.{from} {d}, {}", self.register(x));
            }
            (DType::BF16, DType::F32) => match self.half_of_word(x) {
                Some((word, 0)) => ins!(self, "shl.b32 {d}, {}, 16", self.register(word)),
                Some((word, _)) => ins!(self, "and.b32 {d}, {}, 0xffff0000", self.register(word)),
                None => {
                    let (x, word) = (self.register(x), self.temporary(Class::B32));
                    ins!(self, "cvt.u32.u16 {word}, {x}");
                    ins!(self, "shl.b32 {d}, {word}, 16");
                }
            },
            (DType::F32, DType::F8E4M3 | DType::F8E5M2) => {
                let (x, zero) = (self.operand(x), Constant::float(DType::F32, 0.0));
                self.narrow_pair(d, to, x, Operand::Immediate(zero));
            }
            (DType::F8E4M3 | DType::F8E5M2, DType::F32) => self.widen_fp8(d, x),
            _ => self.no_instruction(format_args!("a conversion to {to}"), from),
        }
    }

    fn resize(&mut self, d: Register, to: DType, x: Value) {
        let from = self.dtype(x);
        let is_wider = to.bits() > from.bits();
        let sign = if is_wider && self.facts(x).min < 0 { 's' } else { 'u' };
        match (self.register(x), from.bits(), to.bits().max(16)) {
            (x, from, to) if from == to => self.copy(d, x.into()),
            (x, from, to) => ins!(self, "cvt.{sign}{to}.{sign}{from} {d}, {x}"),
        }
    }

    /// A float becomes an integer.
    fn truncate(&mut self, d: Register, to: DType, x: Value) {
        let (from, x) = (self.dtype(x), self.register(x));
        let whole = if to.bits() < 32 { DType::I32 } else { to };
        let (class, ty) = (Class::of(whole), arithmetic_type(whole));
        let mut result = if whole == to { d } else { self.temporary(class) };
        // With 64 bits on either side, `cvt` turns NaN into the sign bit.
        if from == DType::F64 || to.bits() == 64 {
            let number = self.compute_unary(class, format_args!("cvt.rzi.{ty}.{from}"), x);
            let is_number = self.compute(Class::Pred, format_args!("setp.eq.{from}"), x, x);
            ins!(self, "selp.{class} {result}, {number}, 0, {is_number}");
        } else {
            ins!(self, "cvt.rzi.{ty}.{from} {result}, {x}");
        }
        if whole != to {
            let (least, greatest) = to.range();
            result = self.compute(class, "max.s32", result, least);
            result = self.compute(class, "min.s32", result, greatest);
            ins!(self, "cvt.u16.u32 {d}, {result}");
        }
    }

    /// Rounds two `f32` to a narrower float, side by side in one register.
    pub fn narrow_pair(&mut self, d: Register, to: DType, low: Operand, high: Operand) {
        let (low, high) = (self.in_register(low), self.in_register(high));
        if to.bits() == 16 {
            return ins!(self, "cvt.rn.{to}x2.f32 {d}, {high}, {low}");
        }
        let ty = self.fp8_pair_type(to);
        ins!(self, "cvt.rn.satfinite.{ty}.f32 {d}, {high}, {low}");
    }

    fn widen_fp8(&mut self, d: Register, x: Value) {
        let ty = self.fp8_pair_type(self.dtype(x));
        // Neighbours convert the same pair of bytes, and the assembler merges the two.
        let (pair, lane) = match self.source(x).map(|source| (&source.op, &source.operands)) {
            Some((&Op::Extract(index), whole)) if self.dtype(whole[0]).bits() > 16 => {
                let pair = self.temporary(Class::B16);
                self.extract(pair, DType::U16, whole[0], index / 2);
                (pair, index % 2)
            }
            Some((&Op::Extract(index), whole)) => (self.register(whole[0]), index),
            _ => (self.register(x), 0),
        };
        let (both, half) = (self.temporary(Class::B32), self.temporary(Class::B16));
        ins!(self, "cvt.rn.f16x2.{ty} {both}, {pair}");
        self.split(half, both, lane);
        ins!(self, "cvt.f32.f16 {d}, {half}");
    }

    fn fp8_pair_type(&mut self, dtype: DType) -> &'static str {
        let version = if self.module.arch == Arch::Sm89 { (8, 1) } else { (7, 8) };
        self.require(format_args!("converting between f32 and {dtype}"), Feature::Fp8, version);
        if dtype == DType::F8E4M3 { "e4m3x2" } else { "e5m2x2" }
    }
}
