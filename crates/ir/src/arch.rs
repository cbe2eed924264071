//! GPU architectures: their names, their features and their limits.
//!
//! An architecture is a compute capability and a suffix, as in `sm_90a`. Code asks whether its
//! target [supports](Arch::supports) a [`Feature`], since a newer GPU may lack an older one's.

use std::fmt;
use std::str::FromStr;

use serde::{Deserialize, Serialize};

use crate::{Code, Diagnostic};

/// The letter that ends an architecture's name. It says which GPUs can run the code.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum ArchSuffix {
    /// No letter: this GPU and every later one.
    Baseline,
    /// `a`: only GPUs of exactly this compute capability.
    Specific,
    /// `f`: this GPU and the later ones of its family.
    Family,
}

/// Declares [`Arch`]. A line holds a compute capability, the first PTX version with its baseline,
/// a block's most shared memory in KiB, a multiprocessor's most threads, and the architectures.
macro_rules! architectures {
    ($($number:literal, $version:expr, $shared:literal, $threads:literal:
        $($arch:ident $name:literal),+;)+) => {
        /// A target architecture. They are ordered by compute capability.
        #[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, PartialOrd, Ord, Serialize, Deserialize)]
        #[non_exhaustive]
        pub enum Arch {
            $($(#[doc = concat!("`", $name, "`.")] #[serde(rename = $name)] $arch,)+)+
        }

        impl Arch {
            /// Every architecture that has a name, oldest first. Those of [`Arch::ALL`] are
            /// targets.
            pub const KNOWN: &[Arch] = &[$($(Arch::$arch,)+)+];

            /// The name that `ptxas` knows, such as `sm_90a`.
            pub const fn name(self) -> &'static str {
                match self { $($(Arch::$arch => $name,)+)+ }
            }

            const fn gpu(self) -> Gpu {
                match self {
                    $($(Arch::$arch)|+ => Gpu {
                        number: $number, version: $version, shared_kib: $shared, threads: $threads,
                    },)+
                }
            }
        }
    };
}

/// What the architectures of one compute capability share.
struct Gpu {
    number: u32,
    version: (u8, u8),
    shared_kib: u32,
    threads: u32,
}

architectures! {
    80, (7, 0), 163, 2048: Sm80 "sm_80";
    86, (7, 1), 99, 1536: Sm86 "sm_86";
    87, (7, 4), 163, 1536: Sm87 "sm_87";
    89, (7, 8), 99, 1536: Sm89 "sm_89";
    90, (7, 8), 227, 2048: Sm90 "sm_90", Sm90a "sm_90a";
    100, (8, 6), 227, 2048: Sm100 "sm_100", Sm100a "sm_100a", Sm100f "sm_100f";
    101, (8, 6), 227, 1536: Sm101 "sm_101", Sm101a "sm_101a", Sm101f "sm_101f";
    103, (8, 8), 227, 2048: Sm103 "sm_103", Sm103a "sm_103a", Sm103f "sm_103f";
    107, (9, 4), 327, 1024: Sm107 "sm_107", Sm107a "sm_107a", Sm107f "sm_107f";
    110, (9, 0), 227, 1536: Sm110 "sm_110", Sm110a "sm_110a", Sm110f "sm_110f";
    120, (8, 7), 99, 1536: Sm120 "sm_120", Sm120a "sm_120a", Sm120f "sm_120f";
    121, (8, 8), 99, 1536: Sm121 "sm_121", Sm121a "sm_121a", Sm121f "sm_121f";
}

/// A group of instructions that only some architectures have.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
#[non_exhaustive]
pub enum Feature {
    /// What every supported architecture has.
    Baseline,
    /// Conversions and `mma` of 8-bit floats.
    Fp8,
    /// Arithmetic on `bf16` other than `fma`, `min` and `max`, and the modifier `.oob`.
    Bf16Arithmetic,
    /// Clusters, distributed shared memory and the scope `.cluster`.
    Clusters,
    /// Programmatic dependent launch (`griddepcontrol`).
    DependentLaunch,
    /// `elect.sync`.
    Elect,
    /// An mbarrier's transaction count, `try_wait`, and arrivals that count more than one.
    MbarrierTransactions,
    /// Accesses to multicast addresses (`multimem`).
    Multimem,
    /// `stmatrix`.
    StoreMatrix,
    /// Bulk and tensor copies, and the fences of their proxies.
    Tma,
    /// `red` on vectors.
    VectorAtomics,
    /// `wgmma`.
    Wgmma,
    /// `setmaxnreg`.
    SetMaxRegisters,
    /// `tensormap.replace`.
    TensorMapReplace,
}

impl Feature {
    /// The architectures that introduce it, oldest first, as the PTX manual lists them. It is on
    /// each architecture that [has](Arch::has) one of them.
    pub const fn architectures(self) -> &'static [Arch] {
        use Feature::*;
        match self {
            Baseline => &[Arch::Sm80],
            Fp8 => &[Arch::Sm89],
            Bf16Arithmetic | Clusters | DependentLaunch | Elect | MbarrierTransactions
            | Multimem | StoreMatrix | Tma | VectorAtomics => &[Arch::Sm90],
            Wgmma => &[Arch::Sm90a],
            SetMaxRegisters | TensorMapReplace => {
                &[Arch::Sm90a, Arch::Sm100f, Arch::Sm110f, Arch::Sm120f]
            }
        }
    }
}

impl Arch {
    /// Every architecture that code can be compiled for, oldest first.
    pub const ALL: &[Arch] =
        &[Arch::Sm80, Arch::Sm86, Arch::Sm89, Arch::Sm90, Arch::Sm90a, Arch::Sm100, Arch::Sm120];

    /// The compute capability, as major and minor.
    pub const fn capability(self) -> (u32, u32) {
        (self.gpu().number / 10, self.gpu().number % 10)
    }

    /// The letter that ends its name.
    pub const fn suffix(self) -> ArchSuffix {
        match self.name().as_bytes() {
            [.., b'a'] => ArchSuffix::Specific,
            [.., b'f'] => ArchSuffix::Family,
            _ => ArchSuffix::Baseline,
        }
    }

    /// Whether code for this target runs only on GPUs of exactly its compute capability.
    pub const fn is_specific(self) -> bool {
        matches!(self.suffix(), ArchSuffix::Specific)
    }

    /// Whether this target has every instruction of another.
    pub fn has(self, other: Arch) -> bool {
        // sm_101 is the former name of sm_110.
        let [own, wanted] =
            [self, other].map(|it| if it.gpu().number == 101 { (11, 0) } else { it.capability() });
        match other.suffix() {
            ArchSuffix::Baseline => own >= wanted,
            ArchSuffix::Specific => self.is_specific() && own == wanted,
            ArchSuffix::Family => {
                self.suffix() != ArchSuffix::Baseline && own.0 == wanted.0 && own >= wanted
            }
        }
    }

    /// Whether this target has the instructions of a feature.
    pub fn supports(self, feature: Feature) -> bool {
        feature.architectures().iter().any(|&arch| self.has(arch))
    }

    /// The oldest PTX version that has this target, as major and minor.
    pub fn ptx_version(self) -> (u8, u8) {
        self.gpu().version.max(match self.suffix() {
            ArchSuffix::Baseline => (7, 0),
            ArchSuffix::Specific => (8, 0),
            ArchSuffix::Family => (8, 8),
        })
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
        self.gpu().shared_kib * 1024
    }

    /// How many blocks of this size the threads and the shared memory of a multiprocessor allow.
    pub fn resident_blocks(self, threads: u32, shared_bytes: u64) -> u32 {
        // The driver keeps this much for each block.
        const RESERVED_BYTES: u64 = 1024;
        let all_bytes = u64::from(self.max_shared_bytes()) + RESERVED_BYTES;
        let by_memory = all_bytes / shared_bytes.saturating_add(RESERVED_BYTES);
        (self.gpu().threads / threads.max(1)).min(by_memory as u32)
    }
}

impl fmt::Display for Arch {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.pad(self.name())
    }
}

/// Parses the name of a target. An architecture that is only [known](Arch::KNOWN) is refused.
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

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_feature_is_on_the_architectures_that_the_manual_lists() {
        let with = |feature| {
            let archs = Arch::KNOWN.iter().filter(|it| it.supports(feature));
            archs.map(|it| &it.name()[3..]).collect::<Vec<_>>().join(" ")
        };
        assert_eq!(with(Feature::Wgmma), "90a");
        assert_eq!(
            with(Feature::SetMaxRegisters),
            "90a 100a 100f 101a 101f 103a 103f 107a 107f 110a 110f 120a 120f 121a 121f"
        );
        assert!(with(Feature::Fp8).starts_with("89 90 90a 100 100a"));
        assert!(Arch::Sm103a.has(Arch::Sm100f) && !Arch::Sm103a.has(Arch::Sm100a));
        assert!(!Arch::Sm100f.has(Arch::Sm103f) && !Arch::Sm120a.has(Arch::Sm100f));
        assert!("sm_100f".parse::<Arch>().is_err());
    }
}
