//! What loads and stores of global memory tell the caches.

use ferrocute_ir::{Arch, DType, Effect, Instruction, Ptx};

use super::CachePolicy;
use crate::atom::register_list;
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

    /// Whether the eviction priority is one of PTX's cache operators.
    pub(super) fn has_operator(&self) -> bool {
        matches!(self.eviction, Some(Eviction::Streaming | Eviction::LastUse))
    }

    /// The qualifiers of `ld` or `st` that follow the state space.
    pub(crate) fn qualifiers(&self, is_load: bool) -> String {
        let is_invariant = is_load && self.is_invariant;
        let (operator, priority) = match self.eviction {
            None => ("", ""),
            // On global memory `.lu` is `.cs`, which stores and `.nc` have too.
            Some(Eviction::LastUse) if is_load && !is_invariant => (".lu", ""),
            Some(Eviction::Streaming | Eviction::LastUse) => (".cs", ""),
            Some(Eviction::First) => ("", ".L1::evict_first"),
            Some(Eviction::Last) => ("", ".L1::evict_last"),
            Some(Eviction::Unchanged) => ("", ".L1::evict_unchanged"),
            Some(Eviction::NoAllocate) => ("", ".L1::no_allocate"),
        };
        let prefetch = self.prefetch_bytes.filter(|_| is_load).map(|bytes| {
            ensure!(
                matches!(bytes, 64 | 128 | 256),
                Value,
                "a load prefetches 64, 128 or 256 bytes, not {bytes}"
            );
            format!(".L2::{bytes}B")
        });
        let policy = if self.policy.is_some() { ".L2::cache_hint" } else { "" };
        let invariant = if is_invariant { ".nc" } else { "" };
        [operator, invariant, priority, policy, &prefetch.unwrap_or_default()].concat()
    }

    /// The operand that ends the instruction's, if there is one.
    pub(crate) fn operand(&self) -> Option<Scalar> {
        self.policy.map(CachePolicy::bits)
    }

    /// An instruction that has these hints.
    pub(crate) fn needed_by(&self, instruction: Instruction) -> Instruction {
        match self.is_empty() || instruction.arch > Arch::Sm80 {
            true => instruction,
            false => instruction.since(Arch::Sm80, (7, 4)),
        }
    }

    /// The text of an `ld` or `st` of `words` registers with these hints. `kind` is what comes
    /// before them, such as `global`.
    pub(crate) fn text(&self, is_load: bool, kind: &str, (word, words): (DType, usize)) -> String {
        let first = usize::from(!is_load);
        let (vector, list) = match words {
            1 => (String::new(), format!("${first}")),
            _ => (format!(".v{words}"), register_list(first, words)),
        };
        let ty = if word.bits() <= 8 { "u8".to_owned() } else { format!("b{}", word.bits()) };
        let kind = format!("{kind}{}{vector}.{ty}", self.qualifiers(is_load));
        let policy = self.policy.map(|_| format!(", ${}", words + 1)).unwrap_or_default();
        match is_load {
            true => format!("ld.{kind} {list}, [${words}]{policy}"),
            false => format!("st.{kind} [$0], {list}{policy}"),
        }
    }

    /// An ordinary load or store of global memory with these hints.
    pub(crate) fn access(&self, is_load: bool, words: (DType, usize)) -> Ptx {
        let effect = if is_load { Effect::Reads } else { Effect::WritesGlobal };
        crate::isa::classify(
            self.needed_by(Instruction::new(self.text(is_load, "global", words), effect)),
        )
    }
}
