//! Questions that the lanes of a warp answer together.

use ferrocute_ir::{Arch, DType, Effect, Instruction, Op};

use super::{Shuffle, instruction, shuffle};
use crate::isa::issue;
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

    /// A `u32` with a bit for each of them where the condition holds.
    pub fn ballot(self, condition: Pred) -> Scalar {
        self.ask("vote.sync.ballot.b32", condition.into(), DType::U32)
    }

    /// Whether the condition holds in any of them.
    pub fn vote_any(self, condition: Pred) -> Pred {
        self.ask("vote.sync.any.pred", condition.into(), DType::Bool).into()
    }

    /// Whether the condition holds in each of them.
    pub fn vote_all(self, condition: Pred) -> Pred {
        self.ask("vote.sync.all.pred", condition.into(), DType::Bool).into()
    }

    /// Whether the condition is the same in all of them.
    pub fn vote_uni(self, condition: Pred) -> Pred {
        self.ask("vote.sync.uni.pred", condition.into(), DType::Bool).into()
    }

    /// A `u32` with a bit for each of them whose value, of 32 or 64 bits, has the thread's bits.
    pub fn match_any(self, value: Scalar) -> Scalar {
        let (dtype, bits) = (value.dtype(), value.dtype().bits());
        ensure!(bits >= 32, Type, "lanes match values of 32 or 64 bits, not {dtype}");
        self.ask(&format!("match.any.sync.b{bits}"), value, DType::U32)
    }

    /// Combines a 32-bit integer over them by `Add`, `Min`, `Max`, `And`, `Or` or `Xor`.
    pub fn reduce(self, op: Arithmetic, value: Scalar) -> Scalar {
        let dtype = value.dtype();
        ensure!(Lanes::can_reduce(op) && dtype.is_integer() && dtype.bits() == 32, Unsupported,
            "a warp has no instruction for the reduction `{op:?}` of {dtype}";
            "reduce with shuffles");
        let letter = match op {
            Arithmetic::And | Arithmetic::Or | Arithmetic::Xor => 'b',
            _ if dtype.is_signed() => 's',
            _ => 'u',
        };
        self.ask(&format!("redux.sync.{op:?}.{letter}32").to_lowercase(), value, dtype)
    }

    pub(super) fn can_reduce(op: Arithmetic) -> bool {
        use Arithmetic::*;
        matches!(op, Add | Min | Max | And | Or | Xor)
    }

    fn ask(self, name: &str, value: Scalar, answer: DType) -> Scalar {
        let question = Instruction::new(format!("{name} $0, $1, $2"), Effect::SideEffect);
        instruction(question, &[value, self.0], &[answer])[0]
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
    let text = "elect.sync _|$0, 0xffffffff";
    issue(Arch::Sm90, Effect::SideEffect, text, &[], &[DType::Bool])[0].into()
}

/// Holds for one of the warp's threads that come here together, which may be any of them. A warp
/// that has diverged may elect several.
pub fn elect_active() -> Pred {
    let text = "{ .reg .b32 active; activemask.b32 active; elect.sync _|$0, active; }";
    issue(Arch::Sm90, Effect::SideEffect, text, &[], &[DType::Bool])[0].into()
}
