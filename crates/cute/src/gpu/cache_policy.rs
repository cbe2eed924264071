//! Policies for the L2 cache (`createpolicy`), which bulk copies take as a hint.

use ferrocute_ir::{Arch, DType, Effect};

use crate::isa::{issue, optional_operand};
use crate::{Int, Memory, Pointer, Scalar, ensure};

/// How soon the L2 cache gives up the lines that an access touches.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum EvictionPriority {
    /// The default.
    Normal,
    /// Before the others, for data that is read once.
    First,
    /// After the others, for data that is read again.
    Last,
    /// As soon as it would have before the access.
    Unchanged,
}

/// A 64-bit policy for the L2 cache.
#[derive(Clone, Copy, Debug)]
pub struct CachePolicy(Scalar);

fn create(text: String, operands: &[Scalar]) -> CachePolicy {
    CachePolicy(issue(Arch::Sm80, Effect::Pure, text, operands, &[DType::U64])[0])
}

fn modifiers(priorities @ [_, secondary]: [EvictionPriority; 2]) -> String {
    ensure!(
        matches!(secondary, EvictionPriority::First | EvictionPriority::Unchanged),
        Value,
        "a cache policy's secondary priority is EVICT_FIRST or EVICT_UNCHANGED"
    );
    priorities.map(|it| format!(".L2::evict_{}", format!("{it:?}").to_lowercase())).concat()
}

impl CachePolicy {
    /// Gives every access this priority.
    pub fn new(priority: EvictionPriority) -> Self {
        CachePolicy::fractional([priority, EvictionPriority::Unchanged], Scalar::new(DType::F32, 1))
    }

    /// Gives a fraction of the accesses, above 0 and up to 1, the first priority and the rest the
    /// second, which is `First` or `Unchanged`.
    pub fn fractional(priorities: [EvictionPriority; 2], fraction: Scalar) -> Self {
        let text = format!("createpolicy.fractional{}.b64 $0, $1", modifiers(priorities));
        create(text, &[fraction.to(DType::F32)])
    }

    /// Gives the `primary` bytes from `base` the first priority, and the bytes on both sides of
    /// them, up to `total`, the second.
    pub fn range(
        priorities: [EvictionPriority; 2],
        base: Pointer,
        primary: Int,
        total: Int,
    ) -> Self {
        ensure!(
            base.memory() == Memory::Global,
            Type,
            "a cache policy's range is in global memory, not at {base}"
        );
        let text =
            format!("createpolicy.range.global{}.b64 $0, [$1], $2, $3", modifiers(priorities));
        create(text, &[base.address(), primary.to(DType::U32), total.to(DType::U32)])
    }

    /// Converts a `cuda::access_property`.
    pub fn from_access_property(property: Scalar) -> Self {
        create("createpolicy.cvt.L2.b64 $0, $1".into(), &[property.to(DType::U64)])
    }

    /// The policy with these 64 bits.
    pub fn from_bits(bits: Scalar) -> Self {
        CachePolicy(bits.to(DType::U64))
    }

    /// Its 64 bits.
    pub fn bits(self) -> Scalar {
        self.0
    }
}

/// [`optional_operand`] for a policy of the L2 cache.
pub(crate) fn cache_hint(
    operands: &mut Vec<Scalar>,
    policy: Option<CachePolicy>,
) -> (&'static str, String) {
    optional_operand(operands, ".L2::cache_hint", policy.map(CachePolicy::bits))
}
