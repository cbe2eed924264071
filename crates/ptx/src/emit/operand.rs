//! Registers, immediates and types, as PTX spells them.

use std::fmt::{self, Display, Formatter};

use ferrocute_ir::{Constant, DType};

/// A kind of register. It displays as its PTX type.
#[derive(Clone, Copy, Debug, PartialEq, Eq, derive_more::Display)]
#[display(rename_all = "lowercase")]
pub enum Class {
    Pred,
    B16,
    B32,
    B64,
}

impl Class {
    pub const ALL: [Class; 4] = [Class::Pred, Class::B16, Class::B32, Class::B64];

    pub fn of(dtype: DType) -> Class {
        match dtype.bits() {
            _ if dtype == DType::Bool => Class::Pred,
            64 => Class::B64,
            32 => Class::B32,
            _ => Class::B16,
        }
    }

    pub fn prefix(self) -> &'static str {
        ["%p", "%h", "%r", "%d"][self as usize]
    }

    /// The integer type that fills such a register.
    pub fn integer(self, signed: bool) -> &'static str {
        [["pred", "u16", "u32", "u64"], ["pred", "s16", "s32", "s64"]][usize::from(signed)]
            [self as usize]
    }
}

/// The PTX type in which a register of this type is computed on.
pub fn arithmetic_type(dtype: DType) -> &'static str {
    match dtype.is_float() {
        true => dtype.name(),
        false => Class::of(dtype).integer(dtype.is_signed()),
    }
}

/// A virtual register.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Register {
    pub class: Class,
    pub number: u32,
}

impl Display for Register {
    fn fmt(&self, f: &mut Formatter<'_>) -> fmt::Result {
        f.write_str(self.class.prefix())?;
        self.number.fmt(f)
    }
}

/// A source operand.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Operand {
    Register(Register),
    Immediate(Constant),
}

impl Operand {
    pub fn integer(dtype: DType, value: i128) -> Operand {
        Operand::Immediate(Constant::integer(dtype, value))
    }
}

impl From<Register> for Operand {
    fn from(register: Register) -> Self {
        Operand::Register(register)
    }
}

impl Display for Operand {
    fn fmt(&self, f: &mut Formatter<'_>) -> fmt::Result {
        let constant = match self {
            Operand::Register(register) => return register.fmt(f),
            Operand::Immediate(constant) => constant,
        };
        match (constant.dtype(), constant.as_integer().map(i32::try_from)) {
            (DType::F32, _) => write!(f, "0f{:08X}", constant.bits()),
            (DType::F64, _) => write!(f, "0d{:016X}", constant.bits()),
            (_, Some(Ok(small))) => small.fmt(f),
            _ => write!(f, "{:#x}", constant.bits()),
        }
    }
}

/// One operand as it is, or several in braces.
pub struct Vector<'a>(pub &'a [Register]);

impl Display for Vector<'_> {
    fn fmt(&self, f: &mut Formatter<'_>) -> fmt::Result {
        if let [only] = self.0 {
            return only.fmt(f);
        }
        for (i, register) in self.0.iter().enumerate() {
            f.write_str(if i == 0 { "{" } else { ", " })?;
            register.fmt(f)?;
        }
        f.write_str("}")
    }
}

/// A register plus a constant, in brackets.
#[derive(Clone, Copy)]
pub struct Address(pub Register, pub i32);

impl Display for Address {
    fn fmt(&self, f: &mut Formatter<'_>) -> fmt::Result {
        match self {
            Address(base, 0) => write!(f, "[{base}]"),
            Address(base, offset) => write!(f, "[{base}+{offset}]"),
        }
    }
}

/// When an instruction runs. It displays as the instruction's prefix.
#[derive(Clone, Copy, PartialEq, Eq, derive_more::Display)]
pub enum Guard {
    #[display("")]
    Always,
    /// When the predicate has this value.
    #[display("@{}{_0} ", if *_1 { "" } else { "!" })]
    When(Register, bool),
}
