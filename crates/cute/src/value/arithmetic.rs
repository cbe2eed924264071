//! Arithmetic and comparisons of scalars, for every type.

use ferrocute_ir::{BinaryOp, CompareOp, DType, Effect, Instruction, Op, UnaryOp};

use crate::math::{self, Function};
use crate::trace::{is_in_kernel, with};
use crate::{Number, Pred, Scalar, ensure, gpu, refuse, require};

/// An operation on two numbers of one type, which its result has too.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
#[non_exhaustive]
pub enum Arithmetic {
    /// `x + y`.
    Add,
    /// `x - y`.
    Sub,
    /// `x * y`.
    Mul,
    /// Rust's `x / y`: integers round toward zero.
    Div,
    /// Rust's `x % y`: it has the sign of `x`.
    Rem,
    /// Python's `x // y`: it rounds down.
    FloorDiv,
    /// Python's `x % y`: it has the sign of `y`.
    FloorRem,
    /// The lesser. A NaN loses to a number.
    Min,
    /// The greater. A NaN loses to a number.
    Max,
    /// `x & y`.
    And,
    /// `x | y`.
    Or,
    /// `x ^ y`.
    Xor,
    /// `x << y`. From the width on, every bit is shifted out.
    Shl,
    /// `x >> y`, which keeps the sign of a signed integer.
    Shr,
}

/// A comparison. With a NaN only `NotEqual` holds.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum Comparison {
    /// `x == y`.
    Equal,
    /// `x != y`.
    NotEqual,
    /// `x < y`.
    Less,
    /// `x <= y`.
    LessOrEqual,
    /// `x > y`.
    Greater,
    /// `x >= y`.
    GreaterOrEqual,
}

impl Arithmetic {
    /// Applies the operation. Dividing an integer by zero is an error on the host, and gives an
    /// unspecified value on the GPU.
    pub fn apply(self, x: impl Into<Number>, y: impl Into<Number>) -> Scalar {
        use Arithmetic::*;
        let (x, mut y) = (x.into(), y.into());
        if let (Shl | Shr, Number::Scalar(x), Number::Scalar(amount)) = (self, x, y)
            && amount.dtype().is_integer()
            && x.dtype().is_integer()
            && amount.dtype() != x.dtype()
        {
            let amount = amount.to(amount.dtype().unsigned());
            let is_wider = amount.dtype().bits() > x.dtype().bits();
            y = if is_wider { amount.min(64) } else { amount }.to(x.dtype()).into();
        }
        let [x, y] = Number::pair(x, y);
        let dtype = x.dtype();
        if dtype == DType::I4 {
            return self.apply(x.computable(), y.computable()).to(dtype);
        }
        let is_allowed = match self {
            And | Or | Xor => !dtype.is_float(),
            Shl | Shr => dtype.is_integer(),
            Min | Max => true,
            _ => dtype != DType::Bool,
        };
        ensure!(is_allowed, Type, "{dtype} has no operation `{self:?}`"; "convert it with `to`");
        let is_division = matches!(self, Div | Rem | FloorDiv | FloorRem);
        if dtype.is_float() && dtype.bits() < if is_division { 32 } else { 16 } {
            return self.apply(x.to(DType::F32), y.to(DType::F32)).to(dtype);
        }
        let y = if is_division && dtype.is_integer() { checked_divisor(y) } else { y };
        let op = match self {
            Rem if dtype.is_float() => return math::apply(Function::Fmod, &[x, y], false),
            FloorDiv | FloorRem if dtype.is_float() => return floor_float(self, x, y),
            FloorDiv | FloorRem => return floor_integer(self, x, y),
            Min if dtype == DType::Bool => BinaryOp::And,
            Max if dtype == DType::Bool => BinaryOp::Or,
            Add => BinaryOp::Add,
            Sub => BinaryOp::Sub,
            Mul => BinaryOp::Mul,
            Div => BinaryOp::Div,
            Rem => BinaryOp::Rem,
            Min => BinaryOp::Min,
            Max => BinaryOp::Max,
            And => BinaryOp::And,
            Or => BinaryOp::Or,
            Xor => BinaryOp::Xor,
            Shl => BinaryOp::Shl,
            Shr => BinaryOp::Shr,
        };
        binary(op, x, y)
    }
}

fn binary(op: BinaryOp, x: Scalar, y: Scalar) -> Scalar {
    Scalar::pure(Op::Binary(op), [x, y], x.dtype())
}

fn checked_divisor(divisor: Scalar) -> Scalar {
    let (facts, is_zero) = (divisor.facts(), divisor.facts().value() == Some(0));
    if is_zero && !crate::trace::is_tracing() {
        refuse!(Value, "division by zero");
    } else if is_zero && is_in_kernel() && with(|trace| trace.builder().depth() > 0) {
        // It stops the kernel only if the result is used: programs advance pipelines of no stages.
        let text = "{ trap /* division by zero */; mov.u32 $0, 1; }";
        let one = gpu::instruction(Instruction::new(text, Effect::Reads), &[], &[DType::U32]);
        return one[0].to(divisor.dtype());
    } else if is_zero || (facts.allows(0) && !is_in_kernel()) {
        require(divisor.to_pred(), "division by zero", &[]);
    }
    divisor
}

fn floor_integer(op: Arithmetic, x: Scalar, y: Scalar) -> Scalar {
    let is_quotient = op == Arithmetic::FloorDiv;
    let (dividend, divisor) = (x.facts(), y.facts());
    if dividend.min >= 0 && divisor.min >= 0 {
        return binary(if is_quotient { BinaryOp::Div } else { BinaryOp::Rem }, x, y);
    }
    if let Some(divisor) = divisor.value().filter(|&it| it > 0 && it.count_ones() == 1) {
        return if is_quotient { x >> divisor.trailing_zeros() } else { x & (y - 1) };
    }
    let rest = binary(BinaryOp::Rem, x, y);
    let signs_differ = match divisor.min >= 0 {
        true => rest.less(0),
        false => rest.not_equal(0) & (rest ^ y).less(0),
    };
    if is_quotient {
        return binary(BinaryOp::Div, x, y) - Scalar::from(signs_differ).to(x.dtype());
    }
    let rest = rest + signs_differ.select(y, 0);
    if divisor.min < 0 || divisor.max == 0 {
        return rest;
    }
    rest.assume(ferrocute_ir::Facts::new(0, divisor.max - 1, 1))
}

/// The quotient comes from the exact remainder, so the two agree as they do in Python. A
/// divisor of zero gives what `/` gives.
fn floor_float(op: Arithmetic, x: Scalar, y: Scalar) -> Scalar {
    let rest = x % y;
    let is_zero = rest.equal(0.0);
    let signs_differ = !is_zero & (rest.less(0.0) ^ y.less(0.0));
    let zero = Scalar::new(x.dtype(), 0);
    if op == Arithmetic::FloorRem {
        return is_zero.select(zero.copysign(y), signs_differ.select(rest + y, rest));
    }
    let quotient = (x - rest) / y;
    let quotient = signs_differ.select(quotient - 1.0, quotient).round();
    let quotient = quotient.equal(0.0).select(zero.copysign(x / y), quotient);
    y.equal(0.0).select(x / y, quotient)
}

impl Comparison {
    /// Compares two numbers of one type.
    pub fn apply(self, x: impl Into<Number>, y: impl Into<Number>) -> Pred {
        let [x, y] = Number::pair(x.into(), y.into());
        let [x, y] = [x, y].map(|operand| match operand.dtype() {
            DType::Bool | DType::I4 => operand.to(DType::I32),
            dtype if dtype.is_float() && dtype.bits() < 16 => operand.to(DType::F32),
            _ => operand,
        });
        let (op, operands) = match self {
            Comparison::Equal => (CompareOp::Eq, [x, y]),
            Comparison::NotEqual => (CompareOp::Ne, [x, y]),
            Comparison::Less => (CompareOp::Lt, [x, y]),
            Comparison::LessOrEqual => (CompareOp::Le, [x, y]),
            Comparison::Greater => (CompareOp::Lt, [y, x]),
            Comparison::GreaterOrEqual => (CompareOp::Le, [y, x]),
        };
        Scalar::pure(Op::Compare(op), operands, DType::Bool).into()
    }
}

impl Scalar {
    /// The magnitude. The least signed integer stays as it is.
    pub fn abs(self) -> Scalar {
        match self.computable().dtype().is_signed() || self.dtype().is_float() {
            true => self.unary(UnaryOp::Abs),
            false => self,
        }
    }

    /// `self * factor + term`, rounded once if the type is `f32` or `f64`.
    pub fn mul_add(self, factor: impl Into<Number>, term: impl Into<Number>) -> Scalar {
        let dtype = self.dtype();
        let operands @ [x, y, z] = [self, factor.into().expect(dtype), term.into().expect(dtype)];
        match dtype {
            DType::F32 | DType::F64 => Scalar::pure(Op::Fma, operands, dtype),
            _ => x * y + z,
        }
    }

    /// The number of set bits of an integer.
    pub fn count_ones(self) -> Scalar {
        self.count_bits(UnaryOp::CountOnes)
    }

    /// The number of zero bits above an integer's highest set bit.
    pub fn leading_zeros(self) -> Scalar {
        let padding = 32_u32.saturating_sub(self.dtype().bits());
        self.count_bits(UnaryOp::LeadingZeros) - padding
    }

    fn count_bits(self, op: UnaryOp) -> Scalar {
        let dtype = self.dtype();
        ensure!(
            dtype.is_integer(),
            Type,
            "only an integer's bits are counted, not those of {dtype}"
        );
        let wide = if dtype.bits() == 64 { DType::U64 } else { DType::U32 };
        Scalar::pure(Op::Unary(op), [self.to(dtype.unsigned()).to(wide)], wide).to(dtype)
    }

    /// Applies an operation in the narrowest type that has it.
    pub(crate) fn unary(self, op: UnaryOp) -> Scalar {
        let dtype = self.dtype();
        let (is_allowed, least_bits) = match op {
            UnaryOp::Not => (!dtype.is_float(), 0),
            UnaryOp::Neg | UnaryOp::Abs => (dtype != DType::Bool, 16),
            _ => (dtype.is_float(), 32),
        };
        ensure!(is_allowed, Type, "{dtype} has no operation `{op:?}`"; "convert it with `to`");
        let is_narrow = dtype.is_float() && dtype.bits() < least_bits;
        let wide = if is_narrow { DType::F32 } else { self.computable().dtype() };
        Scalar::pure(Op::Unary(op), [self.to(wide)], wide).to(dtype)
    }
}
