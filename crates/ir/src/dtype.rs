//! Scalar types: of IR values, and of tensor elements.

use std::fmt;
use std::str::FromStr;

use serde::{Deserialize, Serialize};

use crate::{Code, Diagnostic};

/// How the bits of a [`DType`] are read.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
enum Class {
    Bool,
    Signed,
    Unsigned,
    Float,
    /// An integer that is only stored and converted.
    Storage,
}

macro_rules! dtypes {
    ($($(#[$doc:meta])* $variant:ident $name:literal $array:literal $bits:literal $class:ident;)*) => {
        /// The type of a scalar.
        #[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, PartialOrd, Ord, Serialize, Deserialize)]
        #[non_exhaustive]
        pub enum DType {
            $($(#[$doc])* #[serde(rename = $name)] $variant,)*
        }

        impl DType {
            /// Every type.
            pub const ALL: &[DType] = &[$(DType::$variant),*];

            /// The short name, such as `f16`.
            pub const fn name(self) -> &'static str {
                match self { $(DType::$variant => $name,)* }
            }

            /// The name that NumPy, JAX and PyTorch use, such as `float16`.
            pub const fn array_name(self) -> &'static str {
                match self { $(DType::$variant => $array,)* }
            }

            /// The width of a scalar, in whole bytes even for `bool` and packed types.
            pub const fn bits(self) -> u32 {
                match self { $(DType::$variant => $bits,)* }
            }

            const fn class(self) -> Class {
                match self { $(DType::$variant => Class::$class,)* }
            }
        }
    };
}

dtypes! {
    /// A truth value.
    Bool "bool" "bool" 8 Bool;
    /// A signed 8-bit integer.
    I8 "i8" "int8" 8 Signed;
    /// A signed 16-bit integer.
    I16 "i16" "int16" 16 Signed;
    /// A signed 32-bit integer.
    I32 "i32" "int32" 32 Signed;
    /// A signed 64-bit integer.
    I64 "i64" "int64" 64 Signed;
    /// An unsigned 8-bit integer.
    U8 "u8" "uint8" 8 Unsigned;
    /// An unsigned 16-bit integer.
    U16 "u16" "uint16" 16 Unsigned;
    /// An unsigned 32-bit integer.
    U32 "u32" "uint32" 32 Unsigned;
    /// An unsigned 64-bit integer.
    U64 "u64" "uint64" 64 Unsigned;
    /// IEEE binary16.
    F16 "f16" "float16" 16 Float;
    /// bfloat16.
    BF16 "bf16" "bfloat16" 16 Float;
    /// IEEE binary32.
    F32 "f32" "float32" 32 Float;
    /// IEEE binary64.
    F64 "f64" "float64" 64 Float;
    /// An 8-bit float with 4 exponent bits and no infinities.
    F8E4M3 "f8e4m3fn" "float8_e4m3fn" 8 Float;
    /// An 8-bit float with 5 exponent bits.
    F8E5M2 "f8e5m2" "float8_e5m2" 8 Float;
    /// A power of two from 2^-127 to 2^127, or NaN. It has no sign and no zero.
    F8E8M0 "f8e8m0fnu" "float8_e8m0fnu" 8 Float;
    /// A 4-bit float, always finite. A scalar is the low half of a byte, and a tensor has two
    /// elements in each byte.
    F4E2M1 "f4e2m1fn" "float4_e2m1fn" 8 Float;
    /// A signed 4-bit integer. A scalar is the low half of a byte, and a tensor has two elements in
    /// each byte. No [`Op`](crate::Op) computes on it: the tracer widens it to `i8`.
    I4 "i4" "int4" 8 Storage;
}

impl DType {
    /// The size of a scalar.
    pub const fn bytes(self) -> u32 {
        self.bits() / 8
    }

    /// Whether a tensor has two elements in each byte, the first in the low half.
    pub const fn is_packed(self) -> bool {
        matches!(self, DType::F4E2M1 | DType::I4)
    }

    /// The width of an element of a tensor.
    pub const fn element_bits(self) -> u32 {
        if self.is_packed() { 4 } else { self.bits() }
    }

    pub(crate) const fn is_tiny_float(self) -> bool {
        self.is_float() && self.bits() == 8
    }

    /// Whether no target has an instruction that converts it, so that no [`Op`](crate::Op) does.
    pub const fn converts_by_bits(self) -> bool {
        matches!(self, DType::F8E8M0 | DType::F4E2M1 | DType::I4)
    }

    /// Whether this is a signed or unsigned integer of 8 bits or more. `bool` and `i4` are not.
    pub const fn is_integer(self) -> bool {
        matches!(self.class(), Class::Signed | Class::Unsigned)
    }

    /// Whether this is a signed integer of 8 bits or more.
    pub const fn is_signed(self) -> bool {
        matches!(self.class(), Class::Signed)
    }

    /// Whether this is a floating-point type.
    pub const fn is_float(self) -> bool {
        matches!(self.class(), Class::Float)
    }

    /// The integer type of a width and signedness.
    pub const fn integer(bits: u32, signed: bool) -> Option<DType> {
        Some(match (bits, signed) {
            (8, true) => DType::I8,
            (16, true) => DType::I16,
            (32, true) => DType::I32,
            (64, true) => DType::I64,
            (8, false) => DType::U8,
            (16, false) => DType::U16,
            (32, false) => DType::U32,
            (64, false) => DType::U64,
            _ => return None,
        })
    }

    /// The unsigned integer type that is as wide as this type.
    pub const fn unsigned(self) -> DType {
        match DType::integer(self.bits(), false) {
            Some(dtype) => dtype,
            None => DType::U8,
        }
    }

    /// The least and greatest value of an integer type or `bool`; for a float or `i4`, of its bits.
    pub const fn range(self) -> (i128, i128) {
        match self.class() {
            Class::Bool => (0, 1),
            Class::Signed => (-(1 << (self.bits() - 1)), (1 << (self.bits() - 1)) - 1),
            Class::Unsigned | Class::Float | Class::Storage => (0, (1 << self.bits()) - 1),
        }
    }

    /// The bits that a value of this type can have set.
    pub const fn mask(self) -> u64 {
        match self.class() {
            Class::Bool => 1,
            _ => u64::MAX >> (64 - self.bits()),
        }
    }
}

impl fmt::Display for DType {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.pad(self.name())
    }
}

impl FromStr for DType {
    type Err = Diagnostic;

    fn from_str(text: &str) -> Result<Self, Diagnostic> {
        DType::ALL.iter().copied().find(|dtype| dtype.name() == text).ok_or_else(|| {
            let names: Vec<_> = DType::ALL.iter().map(|dtype| dtype.name()).collect();
            Diagnostic::new(Code::Type, format!("unknown dtype {text:?}"))
                .with_help(format!("use one of {}", names.join(", ")))
        })
    }
}
