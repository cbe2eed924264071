//! The single values that pass through a branch or loop.

use crate::{Int, Scalar};

/// One value that passes through a branch or loop.
#[derive(Clone, Copy, Debug)]
#[non_exhaustive]
pub enum Leaf {
    /// A scalar, which keeps its type.
    Scalar(Scalar),
    /// An exact integer.
    Int(Int),
    /// An integer of a layout. It can differ between branches, but not between iterations.
    Extent(Int),
    /// An address, and the alignment that a loop must keep.
    Address(Scalar, u64),
}

impl Leaf {
    /// The value, in the type that it has now.
    pub fn scalar(self) -> Scalar {
        match self {
            Leaf::Scalar(scalar) | Leaf::Address(scalar, _) => scalar,
            Leaf::Int(int) | Leaf::Extent(int) => int.stored(),
        }
    }

    /// A leaf of this kind that holds `scalar`.
    pub(super) fn with_value(self, scalar: Scalar) -> Leaf {
        match self {
            Leaf::Scalar(_) => Leaf::Scalar(scalar),
            Leaf::Address(_, alignment) => Leaf::Address(scalar, alignment),
            Leaf::Int(_) => Leaf::Int(scalar.to_int()),
            Leaf::Extent(_) => Leaf::Extent(scalar.to_int()),
        }
    }

    pub(super) fn is_exact(self) -> bool {
        matches!(self, Leaf::Int(_) | Leaf::Extent(_))
    }
}
