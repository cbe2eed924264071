//! PTX's types and state spaces.

use crate::float::Format;

/// How the bits of a type are read.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Class {
    Pred,
    Bits,
    Unsigned,
    Signed,
    Float(Format),
}

/// A type. A packed type such as `.f16x2` has two elements within its `bits`.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Type {
    pub class: Class,
    pub bits: u32,
    pub packed: bool,
}

impl Type {
    pub const PRED: Type = Type::scalar(Class::Pred, 1);
    pub const U16: Type = Type::scalar(Class::Unsigned, 16);
    pub const U32: Type = Type::scalar(Class::Unsigned, 32);
    pub const U64: Type = Type::scalar(Class::Unsigned, 64);
    pub const F32: Type = Type::scalar(Class::Float(Format::F32), 32);

    pub const fn scalar(class: Class, bits: u32) -> Type {
        Type { class, bits, packed: false }
    }

    pub fn from_name(name: &str) -> Option<Type> {
        if let Some(element) = name.strip_suffix("x2") {
            let element = Some(element).filter(|name| !name.ends_with("x2"));
            let element = element.and_then(Type::from_name).filter(|ty| ty.bits <= 32)?;
            return Some(Type { bits: element.bits * 2, packed: true, ..element });
        }
        let float = |format: Format| Type::scalar(Class::Float(format), format.bits());
        Some(match name {
            "pred" => Type::PRED,
            "f16" => float(Format::F16),
            "bf16" => float(Format::BF16),
            "f32" => float(Format::F32),
            "f64" => float(Format::F64),
            "e4m3" => float(Format::E4M3),
            "e5m2" => float(Format::E5M2),
            "tf32" => Type::scalar(Class::Float(Format::TF32), 32),
            _ => {
                let (class, bits) = name.split_at_checked(1)?;
                let class = match class {
                    "b" => Class::Bits,
                    "u" => Class::Unsigned,
                    "s" => Class::Signed,
                    _ => return None,
                };
                Type::scalar(class, bits.parse().ok().filter(|b| matches!(b, 8 | 16 | 32 | 64))?)
            }
        })
    }

    pub fn bytes(self) -> usize {
        self.bits.div_ceil(8) as usize
    }

    pub fn element(self) -> Type {
        Type::scalar(self.class, self.bits >> u32::from(self.packed))
    }

    pub fn format(self) -> Option<Format> {
        match self.class {
            Class::Float(format) => Some(format),
            _ => None,
        }
    }

    /// All the bits, seen as an integer.
    pub fn whole(self) -> Int {
        let sign = u64::from(self.class == Class::Signed) << (self.bits - 1);
        Int { mask: u64::MAX >> (64 - self.bits), sign }
    }

    /// One element, seen as an integer.
    pub fn int(self) -> Int {
        self.element().whole()
    }

    /// Applies `f` to each element of a value of this type.
    #[inline(always)]
    pub fn each(self, operands: [u64; 4], f: impl Fn([u64; 4]) -> u64) -> u64 {
        let (bits, mask) = (self.element().bits, self.int().mask);
        (0..=u32::from(self.packed))
            .fold(0, |all, i| all | (f(operands.map(|x| x >> (i * bits))) & mask) << (i * bits))
    }
}

/// An integer type, as masks, so that one branch-free loop serves every width.
#[derive(Clone, Copy, Debug)]
pub struct Int {
    pub mask: u64,
    /// The sign bit, or 0 if there is none.
    pub sign: u64,
}

impl Int {
    /// A key whose unsigned order is the type's order.
    #[inline(always)]
    pub fn key(self, x: u64) -> u64 {
        (x & self.mask) ^ self.sign
    }

    /// The value, extended to 64 bits.
    #[inline(always)]
    pub fn extend(self, x: u64) -> u64 {
        self.key(x).wrapping_sub(self.sign)
    }

    #[inline(always)]
    pub fn value(self, x: u64) -> i128 {
        i128::from(self.key(x)) - i128::from(self.sign)
    }

    pub fn saturate(self, x: i128) -> u64 {
        x.clamp(-i128::from(self.sign), i128::from(self.mask - self.sign)) as u64
    }

    #[inline(always)]
    pub fn min(self, x: u64, y: u64) -> u64 {
        if self.key(x) < self.key(y) { x } else { y }
    }

    #[inline(always)]
    pub fn max(self, x: u64, y: u64) -> u64 {
        if self.key(x) > self.key(y) { x } else { y }
    }
}

/// A state space that has addresses.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Space {
    Generic,
    Global,
    Shared,
    /// The shared memory of all blocks of the cluster.
    Cluster,
    Local,
    Const,
    Param,
}

/// The address of the first byte of shared, local, constant and parameter memory. It is not 0, so
/// that a null pointer faults.
pub const ORIGIN: u64 = 1024;

/// A shared address has the rank of its block in the cluster from this bit up.
pub const RANK_SHIFT: u32 = 24;

/// The size of a space's window in generic memory.
pub const WINDOW: u64 = 1 << 32;

/// The global address of a module's `.global` variables. No host pointer is this high.
pub const MODULE_DATA: u64 = 0x7e00_0000_0000_0000;

impl Space {
    pub fn from_name(name: &str) -> Option<Space> {
        Some(match name {
            "global" => Space::Global,
            "shared" | "shared::cta" => Space::Shared,
            "shared::cluster" => Space::Cluster,
            "local" => Space::Local,
            "const" => Space::Const,
            "param" | "param::entry" | "param::func" => Space::Param,
            _ => return None,
        })
    }

    /// The generic address of this space's address 0.
    pub fn window(self) -> u64 {
        match self {
            Space::Generic | Space::Global => 0,
            Space::Shared | Space::Cluster => 0x7e01 << 48,
            Space::Local => 0x7e02 << 48,
            Space::Const => 0x7e03 << 48,
            Space::Param => 0x7e04 << 48,
        }
    }

    /// The space that a generic address points into.
    pub fn of(address: u64) -> Space {
        [Space::Shared, Space::Local, Space::Const, Space::Param]
            .into_iter()
            .find(|space| address.wrapping_sub(space.window()) < WINDOW)
            .unwrap_or(Space::Global)
    }
}
