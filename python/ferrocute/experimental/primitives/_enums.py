"""The options of the primitives. A member's value is its text."""

from enum import Enum as _Enum
from enum import IntEnum as _IntEnum
from typing import Any as _Any


def _words(name: str, members: str) -> _Any:
    names = {it: it.upper().replace("::", "_").replace(".", "_") for it in members.split()}
    return _Enum(name, {member: text for text, member in names.items()}, type=str)


AtomicOp = _words("AtomicOp", "and or xor cas exch add inc dec min max")
BarrierRedux = BarrierReduction = _words("BarrierRedux", "and or popc")
CTAGroup = _words("CTAGroup", "cta_1 cta_2")
CVTPackFloat = _words("CVTPackFloat", "f32 f16x2 bf16x2 e4m3x2 e5m2x2 e2m1x2 e2m3x2 e3m2x2 ue8m0x2")
CacheLevel = _words("CacheLevel", "l1 l2")
CpReduceOp = ReductionOp = TMARedux = _words("ReductionOp", "and or xor add inc dec min max")
CpReduceType = ReductionType = _words(
    "ReductionType", "b32 b64 u32 u64 s32 s64 f16 f16x2 bf16 bf16x2 f32 f64"
)
CvtaSize = _words("CvtaSize", "u32 u64")
CvtaSpace = _words("CvtaSpace", "global shared shared::cta shared::cluster local const param")
DotAccumulateType = _words("DotAccumulateType", "signed unsigned")
EvictPriority = L1EvictKind = _words("EvictPriority", "first last normal unchanged noallocate")
FPRoundingMode = _words("FPRoundingMode", "rn rm rp rz rna rs")
GridDepAction = _words("GridDepAction", "wait launch_dependents")
IntRoundingMode = _words("IntRoundingMode", "rni rzi rmi rpi")
L2PrefetchSize = _words("L2PrefetchSize", "size_64b size_128b size_256b")
LoadCacheModifier = _words("LoadCacheModifier", "ca cg cs lu cv")
LoadShape = _words("LoadShape", "m8n8 m8n16 m16n16")
LoadSrcFormat = _words("LoadSrcFormat", "b6x16_p32 b4x16_p64 b8")
MBarrierLayout = _words("MBarrierLayout", "v0 v1")
MBarrierPhase = _words("MBarrierPhase", "primary conditional")
MBarrierScope = MemScope = _words("MemScope", "cta cluster gpu sys")
MBarrierWait = _words("MBarrierWait", "test try")
MMAB1Op = _words("MMAB1Op", "none xor_popc and_popc")
MMAFrag = _words("MMAFrag", "a b c")
MMAIntOverflow = _words("MMAIntOverflow", "satfinite wrapped")
MMALayout = _words("MMALayout", "row col")
MMAType = WGMMAType = _words(
    "MMAType", "f16 f32 tf32 bf16 s8 u8 s32 s4 u4 b1 f64 e4m3 e5m2 e3m2 e2m3 e2m1"
)
MatchSync = _words("MatchSync", "any all")
MemOrder = _words("MemOrder", "weak relaxed acquire release acq_rel sc mmio volatile constant")
MulMode = _words("MulMode", "hi lo wide")
PermuteMode = _words("PermuteMode", "default f4e b4e rc8 ecl ecr rc16")
Proxy = _words("Proxy", "alias async async_global async_shared tensormap generic")
ReductionKind = _words("ReductionKind", "add and max min or umax umin xor fmin fmax")
SaturationMode = SaturationModeKind = _words("SaturationMode", "satfinite sat")
SetMaxRegisterAction = _words("SetMaxRegisterAction", "decrease increase")
SharedSpace = _Enum("SharedSpace", {"shared_cta": "cta", "shared_cluster": "cluster"})
Shfl = _words("Shfl", "bfly up down idx")
StoreCacheModifier = _words("StoreCacheModifier", "wb cg cs wt")
StoreShape = _words("StoreShape", "m8n8 m16n8")
TMALoadMode = _words("TMALoadMode", "tile im2col im2col_w im2col_w_128 tile_gather4")
TMAStoreMode = _words("TMAStoreMode", "tile im2col tile_scatter4")
TensormapField = _words(
    "TensormapField",
    """global_address rank box_dim global_dim global_stride element_stride elemtype
    interleave_layout swizzle_mode swizzle_atomicity fill_mode""",
)
TensormapSpace = _words("TensormapSpace", "const param")
VoteSync = _words("VoteSync", "any all ballot uni")
WGMMAScaleIn = _words("WGMMAScaleIn", "one neg")
WGMMAScaleOut = _words("WGMMAScaleOut", "zero one")
WgmmaSwizzle = _IntEnum("WgmmaSwizzle", "INTERLEAVE SWIZZLE_128B SWIZZLE_64B SWIZZLE_32B", start=0)

# The members of these are in the order of the numbers that `tensormap.replace` takes.
TensormapElemtype = _words(
    "TensormapElemtype", "u8 u16 u32 s32 u64 s64 f16 f32 f32.ftz f64 bf16 tf32 tf32.ftz"
)
TensormapFillMode = _words("TensormapFillMode", "zero oob_nan")
TensormapInterleaveLayout = _words("TensormapInterleaveLayout", "no_interleave b16 b32")
TensormapSwizzleMode = _words("TensormapSwizzleMode", "no_swizzling b32 b64 b128")
