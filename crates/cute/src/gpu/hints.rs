//! Cache hints of loads and stores of global memory: eviction priorities, prefetch sizes and
//! policies.

use std::sync::Arc;

use ferrocute_ir::{DType, Effect, Op};

use super::{Access, CachePolicy};
use crate::isa::{Argument, Call, bind, placeholders};
use crate::{Scalar, ensure};

/// How soon the L1 cache gives up the lines that an access touches.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
#[non_exhaustive]
pub enum Eviction {
    /// `.L1::evict_first`: before the others.
    First,
    /// `.L1::evict_last`: after the others.
    Last,
    /// `.L1::evict_unchanged`: as soon as it would have before the access.
    Unchanged,
    /// `.L1::no_allocate`: it does not keep them.
    NoAllocate,
    /// `.cs`: they are used once, so the L2 cache gives them up first too.
    Streaming,
    /// `.lu`: a load that is their last use.
    LastUse,
}

/// Hints for accesses to global memory. Other memories have no caches, and take none.
#[derive(Clone, Copy, Debug, Default)]
pub struct CacheHints {
    /// The eviction priority in the L1 cache.
    pub eviction: Option<Eviction>,
    /// How many bytes a load brings into the L2 cache: 64, 128 or 256.
    pub prefetch_bytes: Option<u32>,
    /// The policy in the L2 cache.
    pub policy: Option<CachePolicy>,
    /// The unchecked promise that nothing writes what is loaded while the kernel runs (`.nc`).
    pub is_invariant: bool,
}

impl CacheHints {
    /// Whether there is no hint.
    pub fn is_empty(&self) -> bool {
        self.eviction.is_none()
            && self.prefetch_bytes.is_none()
            && self.policy.is_none()
            && !self.is_invariant
    }

    /// The modifier of the prefetch size, if there is one.
    pub(crate) fn prefetch(&self) -> Option<String> {
        self.prefetch_bytes.map(|bytes| {
            ensure!(
                matches!(bytes, 64 | 128 | 256),
                Value,
                "a load prefetches 64, 128 or 256 bytes, not {bytes}"
            );
            format!("size_{bytes}b")
        })
    }

    /// The operand that ends the instruction's, if there is one.
    pub(crate) fn operand(&self) -> Option<Scalar> {
        self.policy.map(CachePolicy::bits)
    }

    /// An `ld` into registers like `words`, or an `st` of them, with these hints.
    pub(super) fn bind(
        &self,
        is_load: bool,
        access: Option<Access>,
        at: impl Into<Argument>,
        words: Vec<Scalar>,
    ) -> Call {
        let is_invariant = is_load && self.is_invariant;
        let (mut operator, priority) = match self.eviction {
            None => (None, None),
            // On global memory `.lu` is `.cs`, which stores and `.nc` have too.
            Some(Eviction::LastUse) if is_load && !is_invariant => (Some("lu"), None),
            Some(Eviction::Streaming | Eviction::LastUse) => (Some("cs"), None),
            Some(it) => (None, Some(["first", "last", "unchanged", "noallocate"][it as usize])),
        };
        let (order, scope) = match access {
            Some(Access::Volatile) => (Some("volatile"), None),
            Some(Access::Ordered(semantics)) => Some(semantics.modifiers()).unzip(),
            _ => (None, None),
        };
        if let Some(Access::Cached(given)) = access {
            let names = if is_load { ["ca", "cg", "cs", "cv"] } else { ["wb", "cg", "cs", "wt"] };
            operator = Some(names[given as usize]);
        }
        let (at, policy) = (at.into(), self.policy);
        if !is_load {
            return bind!(st(words, at, order, scope, operator, priority, policy));
        }
        let (types, prefetch) =
            (Vec::from_iter(words.iter().map(|it| it.dtype())), self.prefetch());
        bind!(ld(types, at, order, scope, operator, priority, policy, is_invariant, prefetch))
    }

    /// An ordinary load or store of global memory with these hints. Its operands are the address,
    /// the registers that it stores, and the policy.
    pub(crate) fn access(&self, is_load: bool, (word, words): (DType, usize)) -> Op {
        let mut ptx = self.bind(is_load, None, 0, placeholders(word, words)).ptx;
        if is_load {
            ptx.instruction.effect = Effect::Reads;
        }
        Op::Ptx(Arc::new(ptx))
    }
}
