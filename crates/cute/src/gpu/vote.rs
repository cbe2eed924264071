//! Votes, matches, reductions and elections among the lanes of a warp.

use ferrocute_ir::{DType, Op};

use super::{Shuffle, shuffle};
use crate::isa;
use crate::{Arithmetic, Int, Pred, Scalar, ensure};

/// Some lanes of the warp, as a bit for each. Each of them must make the same call.
#[derive(Clone, Copy, Debug)]
pub struct Lanes(Scalar);

impl Lanes {
    /// The whole warp.
    pub fn all() -> Self {
        Lanes(Scalar::new(DType::U32, u32::MAX))
    }

    /// The lanes that the low 32 bits of an integer name.
    pub fn from_mask(mask: Scalar) -> Self {
        Lanes(mask.to_int().to(DType::U32))
    }

    /// Returns a `u32` mask of these lanes where the condition holds.
    pub fn ballot(self, condition: Pred) -> Scalar {
        self.vote("ballot", condition)
    }

    /// Whether the condition holds in any of these lanes.
    pub fn vote_any(self, condition: Pred) -> Pred {
        self.vote("any", condition).into()
    }

    /// Whether the condition holds in all of these lanes.
    pub fn vote_all(self, condition: Pred) -> Pred {
        self.vote("all", condition).into()
    }

    /// Whether the condition is the same in all of these lanes.
    pub fn vote_uni(self, condition: Pred) -> Pred {
        self.vote("uni", condition).into()
    }

    /// Returns a `u32` mask of these lanes whose value, of 32 or 64 bits, has the thread's bits.
    pub fn match_any(self, value: Scalar) -> Scalar {
        let (dtype, bits) = (value.dtype(), value.dtype().bits());
        ensure!(bits >= 32, Type, "lanes match values of 32 or 64 bits, not {dtype}");
        isa::match_sync(self.0, value, "any", DType::U32)[0]
    }

    /// Combines a 32-bit integer over these lanes by `Add`, `Min`, `Max`, `And`, `Or` or `Xor`.
    pub fn reduce(self, op: Arithmetic, value: Scalar) -> Scalar {
        let dtype = value.dtype();
        ensure!(Lanes::can_reduce(op) && dtype.is_integer() && dtype.bits() == 32, Unsupported,
            "a warp has no instruction for the reduction `{op:?}` of {dtype}";
            "reduce with shuffles");
        isa::redux(format!("{op:?}"), value, self.0, (), ())
    }

    pub(super) fn can_reduce(op: Arithmetic) -> bool {
        use Arithmetic::*;
        matches!(op, Add | Min | Max | And | Or | Xor)
    }

    fn vote(self, kind: &str, condition: Pred) -> Scalar {
        isa::vote_sync(self.0, condition, kind, DType::U32)[0]
    }
}

/// A `u32` with a bit for each lane of the warp where the condition holds.
pub fn ballot(condition: Pred) -> Scalar {
    Lanes::all().ballot(condition)
}

/// The first lane's value of an integer that is the same in the whole warp. The assembler then
/// knows that, and can use the uniform registers that `wgmma` and TMA want.
pub fn warp_uniform(value: Int) -> Int {
    let value = value.to_scalar();
    let facts = Op::Assume(value.facts().into());
    Scalar::pure(facts, [shuffle(Shuffle::Index, value, 0)], value.dtype()).to_int()
}

/// Holds for one thread of the warp, always the same one. The whole warp must call it.
pub fn elect_one() -> Pred {
    isa::elect_sync(()).into()
}

/// Holds for one of the warp's threads that come here together, which may be any of them. A warp
/// that has diverged may elect several.
pub fn elect_active() -> Pred {
    isa::elect_active().into()
}
