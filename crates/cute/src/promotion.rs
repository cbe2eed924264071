//! Arithmetic on operands of mixed types, by the rules of CuTe DSL. The Python face uses it.
//!
//! An integer literal is an `i32` if it fits and else an `i64`; a float literal is an `f32`. An
//! [`Int`] counts as an `i32` too, but keeps its 64 bits, so what comes of it does not wrap.

use ferrocute_ir::DType;

use crate::math::{self, Function};
use crate::trace::{is_in_kernel, try_with, with};
use crate::{Arithmetic, Comparison, Int, Number, Pred, Scalar, ensure, extent};

/// The common type of two types, to which an operation converts both operands.
///
/// ```
/// use ferrocute_cute::{DType::*, promotion::promote};
/// assert_eq!([promote(I32, U32), promote(U8, I16), promote(I64, F32)], [U32, I16, F64]);
/// ```
pub fn promote(x: DType, y: DType) -> DType {
    let (narrow, wide) = if x.bits() <= y.bits() { (x, y) } else { (y, x) };
    match (x, y) {
        _ if x == y => x,
        (DType::Bool, other) | (other, DType::Bool) => other,
        (DType::I4, other) | (other, DType::I4) if !other.is_float() => other,
        (DType::F8E8M0, other) | (other, DType::F8E8M0) => promote(DType::F32, other),
        _ if narrow.bits() < wide.bits() && (wide.is_float() || !narrow.is_float()) => wide,
        _ if !x.is_float() && !y.is_float() => wide.unsigned(),
        _ => match wide.bits() {
            64 => DType::F64,
            32 => DType::F32,
            _ => DType::F16,
        },
    }
}

/// The type that a number has by itself.
pub fn dtype_of(number: Number) -> DType {
    match number {
        Number::Integer(value) if i32::try_from(value).is_ok() => DType::I32,
        Number::Integer(_) => DType::I64,
        Number::Float(_) => DType::F32,
        Number::Int(int) if int.as_static().is_none() => int.stored().dtype(),
        Number::Int(int) => crate::value::width([int.stored().facts()]),
        Number::Scalar(scalar) => scalar.dtype(),
    }
}

/// The common type of some numbers; `bool` if there are none.
pub fn common_type(numbers: &[Number]) -> DType {
    let has_float = numbers.iter().any(|&number| dtype_of(number).is_float());
    let types = numbers.iter().map(|&number| match number {
        Number::Int(_) if has_float => DType::I32,
        _ => dtype_of(number),
    });
    types.fold(DType::Bool, promote)
}

/// The number in another type. A signed run-time integer becomes a wider unsigned one by zero
/// extension, so that `Uint64(high) << 32 | Uint64(low)` packs two words. A constant wraps. An
/// [extent](crate::extent) keeps its exact value where it can.
pub fn convert(number: Number, dtype: DType) -> Scalar {
    let is_unsigned = dtype.is_integer() && !dtype.is_signed();
    match number {
        Number::Scalar(it) if it.unchecked().is_some() => extent::convert(it, dtype),
        Number::Int(size) if dtype == DType::I32 => extent::narrowed(size),
        Number::Scalar(it) if is_unsigned && it.as_constant().is_none() => match it.dtype() {
            DType::I4 => it.to(dtype) & 15,
            from if from.is_signed() && from.bits() < dtype.bits() => {
                it.to(from.unsigned()).to(dtype)
            }
            _ => it.to(dtype),
        },
        _ => number.to(dtype),
    }
}

/// Some numbers in their [`common_type`].
pub fn unify<const N: usize>(numbers: [Number; N]) -> [Scalar; N] {
    let dtype = common_type(&numbers);
    numbers.map(|number| convert(number, dtype))
}

/// The number as a scalar of the type that it has by itself.
pub fn scalar(number: Number) -> Scalar {
    number.to(dtype_of(number))
}

/// The number where it is stored as `dtype`. A literal must fit; any other value must be of the
/// same kind and no wider.
pub fn assign(number: Number, dtype: DType) -> Scalar {
    let from = dtype_of(number);
    let is_allowed = match number {
        Number::Integer(_) if dtype.is_integer() && dtype.bits() >= from.bits() => true,
        Number::Integer(_) | Number::Float(_) => return number.expect(dtype),
        Number::Int(_) => dtype.is_integer() && dtype.bits() >= 32,
        Number::Scalar(_) if dtype == DType::Bool || dtype.converts_by_bits() => from == dtype,
        Number::Scalar(_) => from.is_float() == dtype.is_float() && from.bits() <= dtype.bits(),
    };
    ensure!(is_allowed, Type, "a value of {from} cannot be stored as {dtype}";
        "convert it with `to`");
    convert(number, dtype)
}

/// Two operands as exact integers, if one is such and the other has at most 32 bits.
pub(crate) fn exact(x: Number, y: Number) -> Option<[Int; 2]> {
    let is_int = |number| matches!(number, Number::Int(_));
    let is_narrow = |number| !dtype_of(number).is_float() && dtype_of(number).bits() <= 32;
    let both = [x, y];
    (both.into_iter().any(is_int) && both.into_iter().all(|it| is_int(it) || is_narrow(it)))
        .then(|| both.map(|number| scalar(number).to_int()))
}

/// Converts an integer to `i64`, so that it stays exact in what follows, however small it is.
pub fn widened(int: Int) -> Int {
    int.to(DType::I64).to_int()
}

/// Applies an operation. Truth values count as `i32`, except in `*`, `&`, `|` and `^`.
pub fn apply(op: Arithmetic, x: Number, y: Number) -> Number {
    // A kernel multiplies and divides faster by what it knows to have 32 bits.
    let stays_narrow = !matches!(op, Arithmetic::Add | Arithmetic::Sub) && is_in_kernel();
    if let Some(both) = exact(x, y) {
        let [x, y] = if stays_narrow { both } else { both.map(|it| it.stored().exact().to_int()) };
        return widened(x.apply(op, y)).into();
    }
    let dtype = match common_type(&[x, y]) {
        DType::Bool if op == Arithmetic::Mul => return apply(Arithmetic::And, x, y),
        DType::Bool if !matches!(op, Arithmetic::And | Arithmetic::Or | Arithmetic::Xor) => {
            DType::I32
        }
        dtype => dtype,
    };
    let operand = |it: Number| match stays_narrow && dtype == DType::I64 {
        true => it.to(dtype),
        false => convert(it, dtype),
    };
    extent::apply(op, x, y).unwrap_or_else(|| op.apply(operand(x), operand(y))).into()
}

/// What Python's `//` and `%` mean for values that are known only at run time.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Hash)]
pub enum DivmodSemantics {
    /// Both are Python's: the quotient rounds down, and the remainder has the divisor's sign.
    #[default]
    Python,
    /// The remainder has the dividend's sign, as in C. The quotient still rounds down, and for
    /// floats it is `floor(x / y)`.
    Legacy,
}

impl DivmodSemantics {
    /// That of the function that is being compiled, or else Python's.
    pub fn current() -> Self {
        try_with(|trace| trace.divmod).unwrap_or_default()
    }

    /// Makes it hold for the rest of the function that is being compiled, and for its kernels.
    pub fn select(self) {
        with(|trace| trace.divmod = self);
    }

    /// [`apply`], where `FloorDiv` and `FloorRem` stand for `//` and `%` with these semantics.
    pub fn apply(self, op: Arithmetic, x: Number, y: Number) -> Number {
        match (self, op) {
            (Self::Legacy, Arithmetic::FloorRem) => apply(Arithmetic::Rem, x, y),
            (Self::Legacy, Arithmetic::FloorDiv) if common_type(&[x, y]).is_float() => {
                divide(x, y).floor().into()
            }
            _ => apply(op, x, y),
        }
    }
}

/// One of Python's binary operators.
#[derive(Clone, Copy, Debug)]
pub enum Operator {
    /// An operator that [`apply`] has.
    Plain(Arithmetic),
    /// A comparison.
    Compare(Comparison),
    /// `x / y`.
    Divide,
    /// `x ** y`.
    Power,
}

impl Operator {
    /// Applies it to two numbers. Constants follow Python, whatever the [`DivmodSemantics`] are.
    pub fn apply(self, x: Number, y: Number) -> Number {
        let is_constant = |number| scalar(number).as_constant().is_some();
        match self {
            Operator::Plain(op) if is_constant(x) && is_constant(y) => apply(op, x, y),
            Operator::Divide => divide(x, y).into(),
            _ => self.apply_to_elements(x, y),
        }
    }

    /// Applies it to two elements of tensor values, where `/` on integers gives an integer,
    /// rounded toward zero.
    pub fn apply_to_elements(self, x: Number, y: Number) -> Number {
        match self {
            Operator::Plain(op @ (Arithmetic::FloorDiv | Arithmetic::FloorRem)) => {
                DivmodSemantics::current().apply(op, x, y)
            }
            Operator::Plain(op) => apply(op, x, y),
            Operator::Compare(comparison) => compare(comparison, x, y).into(),
            Operator::Divide if common_type(&[x, y]).is_float() => divide(x, y).into(),
            Operator::Divide => apply(Arithmetic::Div, x, y),
            Operator::Power => power(x, y, false).into(),
        }
    }
}

/// Gives a literal a type that can hold it. Any other number stays as it is.
pub fn literal_as(number: Number, dtype: DType) -> Number {
    let fits = match number {
        Number::Integer(value) if dtype.is_integer() => {
            (dtype.range().0..=dtype.range().1).contains(&value)
        }
        Number::Integer(_) | Number::Float(_) => dtype.is_float(),
        _ => false,
    };
    if fits { number.to(dtype).into() } else { number }
}

/// An integer's bits with the sign that is asked for, if any is. Other numbers stay as they are.
pub fn with_signedness(value: Scalar, signed: Option<bool>) -> Scalar {
    let signed = signed.filter(|_| value.dtype().is_integer());
    signed.and_then(|it| DType::integer(value.dtype().bits(), it)).map_or(value, |it| value.to(it))
}

/// Compares two numbers in their common type.
pub fn compare(comparison: Comparison, x: Number, y: Number) -> Pred {
    if let Some([x, y]) = extent::wide_operands([x, y]) {
        return x.compare(comparison, y);
    }
    let [x, y] = unify([x, y]);
    comparison.apply(x, y)
}

/// `then` where the condition holds, else `otherwise`.
pub fn select(condition: Pred, then: Number, otherwise: Number) -> Number {
    let [x, y] = unify([then, otherwise]);
    let chosen = condition.select(x, y);
    if exact(then, otherwise).is_some() { chosen.to_int().into() } else { chosen.into() }
}

/// Python's `x / y`. Integers are converted to their common type, and then divide as `f32`.
pub fn divide(x: Number, y: Number) -> Scalar {
    let common = common_type(&[x, y]);
    let operand = |it| match common {
        _ if common.is_float() => convert(it, common),
        _ if common.is_signed() => convert(it, DType::F32),
        _ => convert(it, common).to(DType::F32),
    };
    operand(x) / operand(y)
}

/// Python's `x ** y`. An integer to a negative power is rounded toward zero.
pub fn power(x: Number, y: Number, is_fast: bool) -> Scalar {
    let dtype = Some(common_type(&[x, y])).filter(|&it| it != DType::Bool).unwrap_or(DType::I32);
    if dtype == DType::I4 {
        return power(x.to(DType::I8).into(), y.to(DType::I8).into(), is_fast).to(dtype);
    }
    if let (Number::Scalar(base), Number::Integer(count @ 1..=4)) = (x, y)
        && base.is_extent()
    {
        return scalar((1..count).fold(x, |product, _| apply(Arithmetic::Mul, product, x)));
    }
    let (mut base, exponent) = (convert(x, dtype), convert(y, dtype));
    if dtype.is_float() {
        return match exponent.as_constant().map(|it| it.as_f64()) {
            Some(1.0) => base,
            Some(2.0) => base * base,
            _ => math::apply(Function::Pow, &[base, exponent], is_fast),
        };
    }
    let (facts, one) = (exponent.facts(), Scalar::new(dtype, 1));
    let is_unit = base.abs().equal(1);
    let mut product = one;
    for bit in 0..facts.max.max(1).ilog2() + 1 {
        product *= ((exponent >> bit) & 1).to_pred().select(base, one);
        base *= base;
    }
    match facts.min < 0 {
        true => (exponent.less(0) & !is_unit).select(0, product),
        false => product,
    }
}
