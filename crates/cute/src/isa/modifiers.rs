//! The sets of modifiers that instructions choose from. Python's enumerations come from them.

#![allow(non_upper_case_globals, dead_code)]

use std::fmt::Display;

use super::Kind;
use crate::refuse;

/// A set of modifiers.
#[derive(Clone, Copy, Debug)]
pub struct Words {
    /// What errors call it, and the name of Python's enumeration if it has one.
    pub name: &'static str,
    /// Words with spaces between them. `word=text` is spelled `text`, and is absent if that is
    /// empty. `!word` needs a newer architecture, and is refused.
    pub(super) members: &'static str,
}

impl Words {
    /// The word of each member.
    pub fn words(self) -> impl Iterator<Item = &'static str> {
        self.members().map(|(word, _)| word.trim_start_matches('!'))
    }

    fn members(self) -> impl Iterator<Item = (&'static str, &'static str)> {
        self.members.split_whitespace().map(|it| it.split_once('=').unwrap_or((it, it)))
    }

    #[cfg(test)]
    pub(super) fn spells_nothing(self) -> bool {
        self.members().all(|(word, text)| text.is_empty() || word.starts_with('!'))
    }

    /// How a member is spelled, or `None` if it is left out, as the word `none` always is. Case
    /// does not count, and `_` stands for `.` and `::` too. `subject` names the option in errors.
    pub fn spell(self, given: &str, subject: &dyn Display) -> Option<&'static str> {
        fn parts(word: &str) -> impl Iterator<Item = u8> {
            let parts = word.split(['_', '.', ':', '!']).filter(|it| !it.is_empty());
            parts.flat_map(|it| it.bytes().chain([b'_'])).map(|it| it.to_ascii_lowercase())
        }
        match self.members().find(|(word, _)| parts(word).eq(parts(given))) {
            Some((word, _)) if let Some(word) = word.strip_prefix('!') => {
                refuse!(Unsupported, "{subject}: `{word}` is not supported")
            }
            Some((_, text)) => Some(text).filter(|it| !it.is_empty()),
            None if given.eq_ignore_ascii_case("none") => None,
            None => {
                let (name, words) = (self.name, Vec::from_iter(self.words()).join(", "));
                refuse!(Value, "{subject}: '{given}' is none of {name}: {words}")
            }
        }
    }
}

/// A parameter with modifiers that no other row shares.
pub(super) const fn one_of(members: &'static str) -> Kind {
    Kind::Word(Words { name: "these", members })
}

macro_rules! enumerations {
    ($($name:ident = $members:literal;)+) => {
        $(pub(super) const $name: Kind =
            Kind::Word(Words { name: stringify!($name), members: $members });)+

        /// The sets of modifiers that have a name in `experimental.primitives`.
        pub const ENUMERATIONS: &[Words] =
            &[$(Words { name: stringify!($name), members: $members }),+];
    };
}

enumerations! {
    AtomicOp = "and or xor cas exch add inc dec min max";
    BarrierRedux = "and or popc";
    CTAGroup = "cta_1= !cta_2";
    CVTPackFloat = "f32 f16x2 bf16x2 e4m3x2 e5m2x2 !e2m1x2 !e2m3x2 !e3m2x2 !ue8m0x2";
    CacheLevel = "l1=L1 l2=L2";
    CvtaSize = "u32 u64";
    CvtaSpace = "global shared shared::cta shared::cluster local !const !param";
    DotAccumulateType = "signed=s32 unsigned=u32";
    EvictPriority = "first=evict_first last=evict_last normal=evict_normal \
        unchanged=evict_unchanged noallocate=no_allocate";
    FPRoundingMode = "rn rm rp rz rna !rs";
    GridDepAction = "wait launch_dependents";
    IntRoundingMode = "rni rzi rmi rpi";
    L2PrefetchSize = "size_64b=64B size_128b=128B size_256b=256B";
    LoadCacheModifier = "ca cg cs lu cv";
    LoadShape = "m8n8= !m8n16 !m16n16";
    LoadSrcFormat = "!b6x16_p32 !b4x16_p64 !b8";
    MBarrierLayout = "v0= !v1";
    MBarrierPhase = "primary= !conditional";
    MBarrierWait = "test try";
    MMAB1Op = "none= xor_popc=xor.popc and_popc=and.popc";
    MMAFrag = "a b c";
    MMAIntOverflow = "satfinite wrapped=";
    MMALayout = "row col";
    MMAType = "f16 f32 tf32 bf16 s8 u8 s32 s4 u4 b1 f64 e4m3 e5m2 !e3m2 !e2m3 !e2m1";
    MatchSync = "any all";
    MemOrder = "weak= relaxed acquire release acq_rel sc mmio=mmio.relaxed volatile constant=";
    MemScope = "cta cluster gpu sys";
    MulMode = "hi lo wide";
    PermuteMode = "default= f4e b4e rc8 ecl ecr rc16";
    Proxy = "alias async async_global=async.global async_shared=async.shared !tensormap !generic";
    ReductionKind = "add and max min or umax umin xor !fmin !fmax";
    ReductionOp = "and or xor add inc dec min max";
    ReductionType = "b32 b64 u32 u64 s32 s64 f16 f16x2 bf16 bf16x2 f32 f64";
    SaturationMode = "satfinite sat";
    SetMaxRegisterAction = "decrease=dec increase=inc";
    Shfl = "bfly up down idx";
    StoreCacheModifier = "wb cg cs wt";
    StoreShape = "m8n8= !m16n8";
    TMALoadMode = "tile im2col !im2col_w !im2col_w_128 !tile_gather4";
    TMAStoreMode = "tile im2col=im2col_no_offs !tile_scatter4";
    TensormapElemtype = "u8=0 u16=1 u32=2 s32=3 u64=4 s64=5 f16=6 f32=7 f32.ftz=8 f64=9 bf16=10 \
        tf32=11 tf32.ftz=12";
    TensormapField = "global_address rank box_dim global_dim global_stride element_stride elemtype \
        interleave_layout swizzle_mode !swizzle_atomicity fill_mode";
    TensormapFillMode = "zero=0 oob_nan=1";
    TensormapInterleaveLayout = "no_interleave=0 b16=1 b32=2";
    TensormapSpace = "const= param=";
    TensormapSwizzleMode = "no_swizzling=0 b32=1 b64=2 b128=3";
    VoteSync = "any all ballot uni";
    WGMMAScaleIn = "one=1 neg=-1";
    WGMMAScaleOut = "zero=0 one=1";
}
