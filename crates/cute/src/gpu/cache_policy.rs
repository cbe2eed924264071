//! Policies for the L2 cache (`createpolicy`), which bulk copies take as a hint.

use ferrocute_ir::DType;

use crate::{Int, Memory, Pointer, Scalar, ensure, isa};

/// How soon the L2 cache gives up the lines that an access touches.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum EvictionPriority {
    /// The default.
    Normal,
    /// Evicted before other lines, for data that is read once.
    First,
    /// Evicted after other lines, for data that is read again.
    Last,
    /// The line keeps the priority that it had.
    Unchanged,
}

/// A 64-bit policy for the L2 cache.
#[derive(Clone, Copy, Debug)]
pub struct CachePolicy(Scalar);

impl From<CachePolicy> for isa::Argument {
    fn from(policy: CachePolicy) -> Self {
        policy.bits().into()
    }
}

fn modifiers(priorities @ [_, secondary]: [EvictionPriority; 2]) -> [&'static str; 2] {
    ensure!(
        matches!(secondary, EvictionPriority::First | EvictionPriority::Unchanged),
        Value,
        "a cache policy's secondary priority is EVICT_FIRST or EVICT_UNCHANGED"
    );
    priorities.map(|it| ["normal", "first", "last", "unchanged"][it as usize])
}

impl CachePolicy {
    /// Gives every access this priority.
    pub fn new(priority: EvictionPriority) -> Self {
        CachePolicy::fractional([priority, EvictionPriority::Unchanged], Scalar::new(DType::F32, 1))
    }

    /// Gives a fraction of the accesses, above 0 and up to 1, the first priority and the rest the
    /// second, which is `First` or `Unchanged`.
    pub fn fractional(priorities: [EvictionPriority; 2], fraction: Scalar) -> Self {
        let [primary, secondary] = modifiers(priorities);
        CachePolicy(isa::createpolicy_fractional(primary, secondary, fraction))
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
        let [inside, outside] = modifiers(priorities);
        CachePolicy(isa::createpolicy_range(inside, outside, base, primary, total))
    }

    /// Converts a `cuda::access_property`.
    pub fn from_access_property(property: Scalar) -> Self {
        CachePolicy(isa::createpolicy_cvt(property))
    }

    /// The policy with these 64 bits.
    pub fn from_bits(bits: Scalar) -> Self {
        CachePolicy(bits.to(DType::U64))
    }

    /// The policy's 64 bits.
    pub fn bits(self) -> Scalar {
        self.0
    }
}
