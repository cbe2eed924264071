//! The GPU architectures that code can be compiled for, and their limits.

use std::fmt;
use std::str::FromStr;

use serde::{Deserialize, Serialize};

use crate::{Code, Diagnostic};

/// A target architecture. They are ordered by age; [`Arch::has`] compares their instructions.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, PartialOrd, Ord, Serialize, Deserialize)]
#[non_exhaustive]
pub enum Arch {
    /// Ampere, A100.
    #[serde(rename = "sm_80")]
    Sm80,
    /// Ampere, A10 and RTX 30.
    #[serde(rename = "sm_86")]
    Sm86,
    /// Ada.
    #[serde(rename = "sm_89")]
    Sm89,
    /// Hopper, with only the instructions that later GPUs have too.
    #[serde(rename = "sm_90")]
    Sm90,
    /// Hopper with its own instructions. The code runs on no other GPU.
    #[serde(rename = "sm_90a")]
    Sm90a,
    /// Blackwell, B200, with only the instructions of `sm_90`.
    #[serde(rename = "sm_100")]
    Sm100,
    /// Blackwell, RTX 50, with only the instructions of `sm_90`.
    #[serde(rename = "sm_120")]
    Sm120,
}

impl Arch {
    /// Every architecture, oldest first.
    pub const ALL: &[Arch] =
        &[Arch::Sm80, Arch::Sm86, Arch::Sm89, Arch::Sm90, Arch::Sm90a, Arch::Sm100, Arch::Sm120];

    /// The name that `ptxas` knows, such as `sm_90a`.
    pub const fn name(self) -> &'static str {
        match self {
            Arch::Sm80 => "sm_80",
            Arch::Sm86 => "sm_86",
            Arch::Sm89 => "sm_89",
            Arch::Sm90 => "sm_90",
            Arch::Sm90a => "sm_90a",
            Arch::Sm100 => "sm_100",
            Arch::Sm120 => "sm_120",
        }
    }

    /// The compute capability, as major and minor.
    pub const fn capability(self) -> (u32, u32) {
        match self {
            Arch::Sm80 => (8, 0),
            Arch::Sm86 => (8, 6),
            Arch::Sm89 => (8, 9),
            Arch::Sm90 | Arch::Sm90a => (9, 0),
            Arch::Sm100 => (10, 0),
            Arch::Sm120 => (12, 0),
        }
    }

    /// Whether code for this target runs only on GPUs of exactly its compute capability.
    pub const fn is_specific(self) -> bool {
        matches!(self, Arch::Sm90a)
    }

    /// Whether this target has every instruction of another.
    pub fn has(self, other: Arch) -> bool {
        self == other || (self > other && !other.is_specific())
    }

    /// The newest target whose code runs on a GPU of this compute capability.
    pub fn for_capability(capability: (u32, u32)) -> Option<Arch> {
        Arch::ALL.iter().rev().copied().find(|arch| {
            arch.capability() == capability
                || (!arch.is_specific() && arch.capability() < capability)
        })
    }

    /// The most shared memory that one block can have, in bytes.
    pub const fn max_shared_bytes(self) -> u32 {
        match self {
            Arch::Sm80 => 163 * 1024,
            Arch::Sm86 | Arch::Sm89 | Arch::Sm120 => 99 * 1024,
            Arch::Sm90 | Arch::Sm90a | Arch::Sm100 => 227 * 1024,
        }
    }

    /// How many blocks of this size the threads and the shared memory of a multiprocessor allow.
    pub fn resident_blocks(self, threads: u32, shared_bytes: u64) -> u32 {
        // The driver keeps this much for each block.
        const RESERVED_BYTES: u64 = 1024;
        let all_threads = match self {
            Arch::Sm86 | Arch::Sm89 | Arch::Sm120 => 1536,
            Arch::Sm80 | Arch::Sm90 | Arch::Sm90a | Arch::Sm100 => 2048,
        };
        let all_bytes = u64::from(self.max_shared_bytes()) + RESERVED_BYTES;
        let by_memory = all_bytes / shared_bytes.saturating_add(RESERVED_BYTES);
        (all_threads / threads.max(1)).min(by_memory as u32)
    }
}

impl fmt::Display for Arch {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.pad(self.name())
    }
}

impl FromStr for Arch {
    type Err = Diagnostic;

    fn from_str(text: &str) -> Result<Self, Diagnostic> {
        Arch::ALL.iter().copied().find(|arch| arch.name() == text).ok_or_else(|| {
            let names: Vec<_> = Arch::ALL.iter().map(|arch| arch.name()).collect();
            Diagnostic::new(Code::Unsupported, format!("unsupported GPU architecture {text:?}"))
                .with_help(format!("use one of {}", names.join(", ")))
        })
    }
}
