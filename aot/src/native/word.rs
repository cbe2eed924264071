//! Run-time words and truth values, with Rust's operators.

use std::ops;

use cranelift_codegen::ir::condcodes::IntCC;
use cranelift_codegen::ir::types::{I32, I64};
use cranelift_codegen::ir::{InstBuilder, MemFlagsData, Value};

use super::{E, Field};

/// Accesses that do not trap and may be unaligned.
pub(crate) const MEMORY: MemFlagsData = MemFlagsData::new().with_notrap();

/// A signed 64-bit integer or an address.
#[derive(Clone, Copy)]
pub(crate) struct Word<'a> {
    pub e: E<'a>,
    pub value: Value,
}

/// The outcome of a comparison.
#[derive(Clone, Copy)]
pub(crate) struct Flag<'a> {
    pub(super) e: E<'a>,
    pub value: Value,
}

/// A word or a constant.
pub(crate) trait Operand: Copy {
    fn value(self, e: E) -> Value;
}

impl Operand for Word<'_> {
    fn value(self, _: E) -> Value {
        self.value
    }
}

impl Operand for i64 {
    fn value(self, e: E) -> Value {
        e.builder().ins().iconst(I64, self)
    }
}

macro_rules! operators {
    ($($name:ident $method:ident $instruction:ident;)*) => {$(
        impl<T: Operand> ops::$name<T> for Word<'_> {
            type Output = Self;

            fn $method(self, other: T) -> Self {
                let other = other.value(self.e);
                self.e.wrap(self.e.builder().ins().$instruction(self.value, other))
            }
        }
    )*};
}
operators! {
    Add add iadd; Sub sub isub; Mul mul imul; BitAnd bitand band; BitOr bitor bor; Shl shl ishl;
    Shr shr ushr; BitXor bitxor bxor;
}

macro_rules! comparisons {
    ($($method:ident $condition:ident;)*) => {$(
        pub fn $method(self, other: impl Operand) -> Flag<'a> {
            let other = other.value(self.e);
            self.e.flag(self.e.builder().ins().icmp(IntCC::$condition, self.value, other))
        }
    )*};
}

macro_rules! functions {
    ($($method:ident $instruction:ident;)*) => {$(
        pub fn $method(self, other: impl Operand) -> Self {
            let other = other.value(self.e);
            self.e.wrap(self.e.builder().ins().$instruction(self.value, other))
        }
    )*};
}

impl<'a> Word<'a> {
    comparisons! {
        eq Equal; ne NotEqual; lt SignedLessThan; le SignedLessThanOrEqual; gt SignedGreaterThan;
        ge SignedGreaterThanOrEqual; le_unsigned UnsignedLessThanOrEqual;
    }

    functions! { min smin; max smax; rotate_right rotr; }

    pub fn abs(self) -> Self {
        self.e.wrap(self.e.builder().ins().iabs(self.value))
    }

    /// The product, and whether it wrapped.
    pub fn overflowing_mul(self, other: Self) -> (Self, Flag<'a>) {
        let (product, wrapped) = self.e.builder().ins().smul_overflow(self.value, other.value);
        (self.e.wrap(product), self.e.flag(wrapped))
    }

    /// The value of a C `int`, whose upper half is undefined in a register.
    pub fn int(self) -> Self {
        let mut builder = self.e.builder();
        let low = builder.ins().ireduce(I32, self.value);
        self.e.wrap(builder.ins().sextend(I64, low))
    }

    pub fn load(self, offset: usize) -> Self {
        self.e.wrap(self.e.builder().ins().load(I64, MEMORY, self.value, offset as i32))
    }

    pub fn load_i32(self, offset: usize) -> Self {
        self.e.wrap(self.e.builder().ins().sload32(MEMORY, self.value, offset as i32))
    }

    pub fn load_u8(self) -> Self {
        self.e.wrap(self.e.builder().ins().uload8(I64, MEMORY, self.value, 0))
    }

    pub fn store(self, offset: usize, word: impl Operand) {
        let word = word.value(self.e);
        self.e.builder().ins().store(MEMORY, word, self.value, offset as i32);
    }

    pub fn store_i32(self, offset: usize, word: impl Operand) {
        let word = word.value(self.e);
        self.e.builder().ins().istore32(MEMORY, word, self.value, offset as i32);
    }

    /// A field of the record at this address.
    pub fn get(self, field: impl Field) -> Self {
        self.load(field.offset() as usize)
    }

    pub fn set(self, field: impl Field, word: impl Operand) {
        self.store(field.offset() as usize, word);
    }

    /// The address that a field of a constant row refers to.
    pub fn follow(self, field: impl Field) -> Self {
        self + self.get(field)
    }

    /// Reads a field that threads share, and sees all that was written before it was published.
    pub fn acquire(self, field: impl Field) -> Self {
        let address = (self + field.offset()).value;
        self.e.wrap(self.e.builder().ins().atomic_load(I64, MemFlagsData::trusted(), address))
    }

    pub fn publish(self, field: impl Field, word: impl Operand) {
        let (address, word) = ((self + field.offset()).value, word.value(self.e));
        self.e.builder().ins().atomic_store(MemFlagsData::trusted(), word, address);
    }
}

impl<'a> Flag<'a> {
    pub fn select(self, yes: impl Operand, no: impl Operand) -> Word<'a> {
        let (yes, no) = (yes.value(self.e), no.value(self.e));
        self.e.wrap(self.e.builder().ins().select(self.value, yes, no))
    }
}

impl ops::BitAnd for Flag<'_> {
    type Output = Self;

    fn bitand(self, other: Self) -> Self {
        self.e.flag(self.e.builder().ins().band(self.value, other.value))
    }
}

impl ops::BitOr for Flag<'_> {
    type Output = Self;

    fn bitor(self, other: Self) -> Self {
        self.e.flag(self.e.builder().ins().bor(self.value, other.value))
    }
}
