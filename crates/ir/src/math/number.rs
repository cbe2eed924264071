//! Values with operators, so that the algorithms read as formulas.

use std::cell::RefCell;
use std::ops;

use super::coefficients::Table;
use crate::{BinaryOp, Builder, CompareOp, DType, Effect, Instruction, Op, UnaryOp, Value};

pub struct Context {
    pub builder: RefCell<Builder>,
    /// Whether PTX may be used. Only then is an `f32` computed in its own type.
    pub is_device: bool,
}

impl Context {
    pub fn number(&self, value: Value) -> Number<'_> {
        Number { context: self, value }
    }
}

/// A float, an integer or a `bool`.
#[derive(Clone, Copy)]
pub struct Number<'c> {
    pub context: &'c Context,
    pub value: Value,
}

/// A number, or a literal that takes the type of the other operand.
pub trait Operand<'c>: Copy {
    fn beside(self, other: Number<'c>) -> Number<'c>;
}

impl<'c> Operand<'c> for Number<'c> {
    fn beside(self, _: Number<'c>) -> Number<'c> {
        self
    }
}

impl<'c> Operand<'c> for f64 {
    fn beside(self, other: Number<'c>) -> Number<'c> {
        other.build(|b| b.float(b.dtype(other.value), self))
    }
}

impl<'c> Operand<'c> for i64 {
    fn beside(self, other: Number<'c>) -> Number<'c> {
        other.build(|b| b.integer(b.dtype(other.value), self.into()))
    }
}

macro_rules! operators {
    ($($name:ident $method:ident $op:ident,)*) => {$(
        impl<'c, T: Operand<'c>> ops::$name<T> for Number<'c> {
            type Output = Number<'c>;

            fn $method(self, other: T) -> Number<'c> {
                self.binary(BinaryOp::$op, other)
            }
        }
    )*};
}

operators! {
    Add add Add, Sub sub Sub, Mul mul Mul, Div div Div, Rem rem Rem, BitAnd bitand And,
    BitOr bitor Or, BitXor bitxor Xor, Shl shl Shl, Shr shr Shr,
}

impl<'c> ops::Neg for Number<'c> {
    type Output = Number<'c>;

    fn neg(self) -> Number<'c> {
        self.unary(UnaryOp::Neg)
    }
}

impl<'c> Number<'c> {
    pub fn build(self, build: impl FnOnce(&mut Builder) -> Value) -> Self {
        self.context.number(build(&mut self.context.builder.borrow_mut()))
    }

    pub fn dtype(self) -> DType {
        self.context.builder.borrow().dtype(self.value)
    }

    pub fn as_constant(self) -> Option<f64> {
        Some(self.context.builder.borrow().function().constant(self.value)?.as_f64())
    }

    /// Whether this is an `f32`, for which the GPU has approximate instructions.
    pub fn is_single(self) -> bool {
        self.dtype() == DType::F32
    }

    /// The first if this is an `f32`, and else the second.
    pub fn pick<T>(self, single: T, double: T) -> T {
        if self.is_single() { single } else { double }
    }

    /// The bits of the fraction field.
    pub fn fraction_bits(self) -> i64 {
        self.pick(23, 52)
    }

    /// The exponent field of 1.
    pub fn bias(self) -> i64 {
        self.pick(127, 1023)
    }

    /// Adding this rounds a small number to an integer, which is then in the sum's low bits.
    pub fn rounder(self) -> f64 {
        (3u64 << (self.fraction_bits() - 1)) as f64
    }

    pub fn parts(self, table: Table) -> &'static [f64] {
        self.pick(table[0], table[1])
    }

    /// A literal in this number's type.
    pub fn like(self, literal: impl Operand<'c>) -> Self {
        literal.beside(self)
    }

    pub fn to(self, dtype: DType) -> Self {
        self.build(|b| b.convert(self.value, dtype))
    }

    /// The bits of a float, as a signed integer.
    pub fn bits(self) -> Self {
        self.cast(self.pick(DType::I32, DType::I64))
    }

    pub fn cast(self, dtype: DType) -> Self {
        self.build(|b| b.bit_cast(self.value, dtype))
    }

    pub fn unary(self, op: UnaryOp) -> Self {
        self.build(|b| b.unary(op, self.value))
    }

    fn binary(self, op: BinaryOp, other: impl Operand<'c>) -> Self {
        let other = other.beside(self);
        self.build(|b| b.binary(op, self.value, other.value))
    }

    fn compare(self, op: CompareOp, other: impl Operand<'c>) -> Self {
        let other = other.beside(self);
        self.build(|b| b.compare(op, self.value, other.value))
    }

    pub fn abs(self) -> Self {
        self.unary(UnaryOp::Abs)
    }

    pub fn sqrt(self) -> Self {
        self.unary(UnaryOp::Sqrt)
    }

    pub fn min(self, other: impl Operand<'c>) -> Self {
        self.binary(BinaryOp::Min, other)
    }

    pub fn max(self, other: impl Operand<'c>) -> Self {
        self.binary(BinaryOp::Max, other)
    }

    pub fn eq(self, other: impl Operand<'c>) -> Self {
        self.compare(CompareOp::Eq, other)
    }

    pub fn ne(self, other: impl Operand<'c>) -> Self {
        self.compare(CompareOp::Ne, other)
    }

    pub fn lt(self, other: impl Operand<'c>) -> Self {
        self.compare(CompareOp::Lt, other)
    }

    pub fn gt(self, other: impl Operand<'c>) -> Self {
        self.like(other).lt(self)
    }

    pub fn is_nan(self) -> Self {
        self.ne(self)
    }

    /// `then` if this `bool` holds, and else `otherwise`.
    pub fn select(self, then: Self, otherwise: impl Operand<'c>) -> Self {
        let otherwise = otherwise.beside(then);
        self.build(|b| b.select(self.value, then.value, otherwise.value))
    }

    /// `self * factor + term`, rounded once.
    pub fn fma(self, factor: impl Operand<'c>, term: impl Operand<'c>) -> Self {
        let (factor, term) = (factor.beside(self), term.beside(self));
        self.build(|b| b.fma(self.value, factor.value, term.value))
    }

    pub fn polynomial(self, table: Table) -> Self {
        let coefficients = self.parts(table).iter().rev().map(|&c| self.like(c));
        coefficients.reduce(|sum, c| sum.fma(self, c)).expect("a polynomial has coefficients")
    }

    /// x + x³ P(x²). The sign of a zero is lost.
    pub fn odd_polynomial(self, table: Table) -> Self {
        let square = self * self;
        (square * square.polynomial(table)).fma(self, self)
    }

    fn sign_bit(self) -> Self {
        self.bits() & self.like(-0.0).bits()
    }

    pub fn copysign(self, sign: Self) -> Self {
        (self.bits() & self.pick(i32::MAX.into(), i64::MAX) | sign.sign_bit()).cast(self.dtype())
    }

    /// Negates if the sign bit of `other` is set.
    pub fn times_sign(self, other: Self) -> Self {
        (self.bits() ^ other.sign_bit()).cast(self.dtype())
    }

    /// 2ⁿ in this type, for an integer `n` in the range of normal exponents.
    pub fn power_of_two(self, n: Self) -> Self {
        ((n + self.bias()) << self.fraction_bits()).cast(self.dtype())
    }

    /// A PTX instruction in this number's type, with this as its first operand.
    pub fn ptx(self, opcode: &str, others: &[Self]) -> Self {
        let dtype = self.dtype();
        let operands: Vec<_> = [self].iter().chain(others).map(|x| x.value).collect();
        let placeholders: String = (1..=operands.len()).map(|i| format!(", ${i}")).collect();
        let op =
            Op::ptx(Instruction::new(format!("{opcode}.{dtype} $0{placeholders}"), Effect::Pure));
        self.build(|b| b.operation(op, &operands, &[dtype])[0])
    }

    /// One of the GPU's approximations, with subnormal numbers flushed to zero.
    pub fn approximate(self, function: &str) -> Self {
        self.ptx(&format!("{function}.approx.ftz"), &[])
    }

    /// A product that the assembler does not fuse with a sum.
    pub fn rounded_product(self, other: Self) -> Self {
        if self.context.is_device { self.ptx("mul.rn", &[other]) } else { self * other }
    }

    /// A sum that the assembler does not fuse with a product.
    pub fn rounded_sum(self, other: Self) -> Self {
        if self.context.is_device { self.ptx("add.rn", &[other]) } else { self + other }
    }

    /// 1 / x, correctly rounded.
    pub fn reciprocal(self) -> Self {
        if self.context.is_device { self.ptx("rcp.rn", &[]) } else { self.like(1.0) / self }
    }

    /// 1 / x to within one place, where neither is subnormal.
    pub fn rough_reciprocal(self) -> Self {
        if self.is_single() { self.approximate("rcp") } else { self.reciprocal() }
    }
}

/// A number of twice the precision: a sum of two floats, the second far smaller than the first.
#[derive(Clone, Copy)]
pub struct Pair<'c>(pub Number<'c>, pub Number<'c>);

impl<'c> Pair<'c> {
    pub fn constant(like: Number<'c>, table: Table) -> Self {
        Pair(like.like(like.parts(table)[0]), like.like(like.parts(table)[1]))
    }

    /// The exact sum, where the first term is zero or the larger.
    pub fn sum(large: Number<'c>, small: Number<'c>) -> Self {
        let sum = large + small;
        Pair(sum, (large - sum) + small)
    }

    /// Adds a pair, where this one is zero or the larger.
    pub fn plus(self, small: Self) -> Self {
        let Pair(high, low) = Pair::sum(self.0, small.0);
        Pair(high, low + (self.1 + small.1))
    }

    pub fn scaled(self, factor: Number<'c>) -> Self {
        let high = self.0.rounded_product(factor);
        Pair(high, self.1.fma(factor, self.0.fma(factor, -high)))
    }

    pub fn times(self, other: Self) -> Self {
        let Pair(high, low) = self.scaled(other.0);
        Pair(high, self.0.fma(other.1, low))
    }
}
