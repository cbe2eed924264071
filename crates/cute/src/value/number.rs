//! Operands whose type may still be open.

use ferrocute_ir::{Constant, DType};

use crate::{Int, Pred, Scalar, ensure, refuse};

/// Whatever can stand beside a [`Scalar`]: another one, an [`Int`], or a Rust number.
#[derive(Clone, Copy, Debug)]
pub enum Number {
    /// An integer literal.
    Integer(i128),
    /// A float literal.
    Float(f64),
    /// An index.
    Int(Int),
    /// A value that has its type.
    Scalar(Scalar),
}

impl Number {
    /// Converts it, as [`Scalar::to`] does.
    pub fn to(self, dtype: DType) -> Scalar {
        match self {
            Number::Integer(value) if dtype.is_float() => Constant::rounded(dtype, value).into(),
            Number::Integer(value) if dtype == DType::Bool => Constant::boolean(value != 0).into(),
            Number::Integer(value) => Constant::integer(dtype, value).into(),
            Number::Float(value) if dtype.is_float() => Constant::float(dtype, value).into(),
            Number::Float(value) => Constant::float(DType::F64, value).convert(dtype).into(),
            Number::Int(value) => value.to(dtype),
            Number::Scalar(value) => value.to(dtype),
        }
    }

    /// The operand where a `dtype` is expected. A scalar must have that type, and a literal must
    /// fit it.
    pub fn expect(self, dtype: DType) -> Scalar {
        let literal = match self {
            Number::Scalar(scalar) => {
                ensure!(scalar.dtype() == dtype, Type,
                    "expected {dtype} here, and got {}", scalar.dtype(); "convert it with `to`");
                return scalar;
            }
            Number::Float(value) if !dtype.is_float() => {
                refuse!(Type, "expected {dtype} here, and got the float {value:?}")
            }
            Number::Float(_) => None,
            Number::Integer(value) => Some(value),
            Number::Int(value) => value.as_static().map(i128::from),
        };
        let (least, greatest) = if dtype == DType::I4 { (-8, 7) } else { dtype.range() };
        if let Some(value) = literal.filter(|_| !dtype.is_float()) {
            ensure!((least..=greatest).contains(&value), Value, "{value} does not fit {dtype}");
        }
        self.to(dtype)
    }

    /// Two operands in one type: that of the scalar among them, else `f32` or an integer type.
    pub(crate) fn pair(x: Number, y: Number) -> [Scalar; 2] {
        let dtype = match (x, y) {
            (Number::Scalar(typed), _) | (_, Number::Scalar(typed)) => typed.dtype(),
            (Number::Float(_), _) | (_, Number::Float(_)) => DType::F32,
            _ if [x, y].iter().all(|it| it.to(DType::I64).facts().fits(DType::I32)) => DType::I32,
            _ => DType::I64,
        };
        [x.expect(dtype), y.expect(dtype)]
    }
}

macro_rules! numbers {
    ($($($source:ty),+ => |$value:ident| $number:expr;)+) => {$($(
        impl From<$source> for Number {
            fn from($value: $source) -> Number {
                $number
            }
        }
    )+)+};
}

numbers! {
    i32, i64, u32, u64 => |value| Number::Integer(value.into());
    usize => |value| Number::Integer(value as i128);
    f32 => |value| Number::Float(value.into());
    f64 => |value| Number::Float(value);
    bool => |value| Number::Scalar(Constant::boolean(value).into());
    Pred => |value| Number::Scalar(value.into());
    Scalar => |value| Number::Scalar(value);
    Int => |value| Number::Int(value);
}
