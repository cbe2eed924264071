"""The instructions that programs take from NVVM in place of `cute.arch`.

Releases differ in whether a result's type comes first, so it may, or may be named `res`.
"""

from collections.abc import Callable, Sequence
from enum import Enum
from functools import partial, update_wrapper
from typing import Any

from ferrocute._compat.names import refuse_others
from ferrocute._core import _arch, _math, _nvgpu
from ferrocute._types import numeric as _numeric
from ferrocute._types.vector_type import VectorType
from ferrocute.cute import arch
from ferrocute.experimental import primitives

AtomicOpKind = Enum("AtomicOpKind", "AND OR XOR CAS EXCH ADD INC DEC MIN MAX UMIN UMAX FADD")
CacheEvictionPriority = Enum(
    "CacheEvictionPriority", "EvictNormal EvictFirst EvictLast EvictUnchanged NoAllocate"
)
TMALoadMode = Enum("TMALoadMode", "TILE IM2COL")
CpAsyncBulkTensorLoadMode = TMALoadMode
FPRoundingMode = Enum("FPRoundingMode", "NONE RN RM RP RZ RNA RS")
MMALayout = Enum("MMALayout", "row col")
MMATypes = Enum("MMATypes", "f16 f32 tf32 bf16 s8 u8 s32 s4 u4 b1 f64 e4m3 e5m2 e3m2 e2m3 e2m1")
ProxyKind = Enum("ProxyKind", "alias async_ async_global async_shared TENSORMAP GENERIC")
SaturationMode = Enum("SaturationMode", "NONE SATFINITE SAT")
SetMaxRegisterAction = Enum("SetMaxRegisterAction", "decrease increase")
ShflKind = Enum("ShflKind", "bfly up down idx")
VoteSyncKind = Enum("VoteSyncKind", "any all ballot uni")
LoadCacheModifierKind = primitives.LoadCacheModifier
MBarrierScopeKind = MemScopeKind = primitives.MemScope
MemOrderKind = primitives.MemOrder
ReductionKind = primitives.ReductionKind
SharedSpace = primitives.SharedSpace

# The instructions that take the same arguments as the primitive of their name.
_PRIMITIVES = """
    add_packed_f32x2 bar_warp_sync barrier barrier_cta_arrive cp_async_bulk_commit_group
    cp_async_bulk_wait_group cp_async_commit_group cp_async_shared_global cp_async_wait_group
    elect_sync exit fabs fence_mbarrier_init fence_proxy fence_proxy_acquire fence_proxy_release
    fence_sc_cluster fence_sync_restrict fma_packed_f32x2 match_sync mbarrier_init mbarrier_inval
    memory_barrier mul_packed_f32x2 nanosleep prmt redux_sync setmaxregister shfl_sync
    sub_packed_f32x2 vote_sync
""".split()


def _untyped(function: Callable[..., Any]) -> Callable[..., Any]:
    """Lets a function take the types of its results, which follow from its operands."""

    def call(
        *args: Any,
        res: Any = None,
        results: Any = None,
        loc: Any = None,
        ip: Any = None,
        **named: Any,
    ) -> Any:
        is_typed = bool(args) and isinstance(args[0], _numeric.NumericMeta | VectorType)
        return function(*args[is_typed:], **named)

    return update_wrapper(call, function)


def _min_max(
    pick: Any, a: Any, b: Any, *, c: Any = None, nan: Any = None, ftz: Any = None, abs: Any = None
) -> Any:
    if ftz or abs:
        either = getattr(arch, f"f{pick.__name__}")
        return either(
            a, b, *([] if c is None else [c]), nan=bool(nan), ftz=bool(ftz), abs=bool(abs)
        )
    best = pick(a, b, bool(nan))
    return best if c is None else pick(best, c, bool(nan))


fmax, fmin = _untyped(partial(_min_max, _math.max)), _untyped(partial(_min_max, _math.min))
cluster_arrive = _arch.cluster_arrive
cluster_arrive_relaxed = _arch.cluster_arrive_relaxed


@_untyped
def cluster_wait(*, aligned: Any = None) -> None:
    """Waits for the cluster's threads to arrive. `aligned` is a hint."""
    _arch.cluster_wait()


@_untyped
def atomicrmw(
    op: Any, ptr: Any, a: Any, *, b: Any = None, mem_order: Any = None, syncscope: Any = None
) -> Any:
    """An atomic, which returns the element as it was. The kind says whether it has a sign."""
    name, dtype = op.name.lower(), a.dtype
    if dtype.is_integer and name.endswith(("min", "max")):
        a = a.bitcast(_numeric.dtype(f"{'Uint' if name[0] == 'u' else 'Int'}{dtype.width}"))
    name = name.removeprefix("f").removeprefix("u")
    old = primitives.atomicrmw(name, ptr, a, b=b, mem_order=mem_order, syncscope=syncscope)
    return old.bitcast(dtype)


@_untyped
def mbarrier_try_wait_parity_timelimit(
    addr: Any, phase: Any, ticks: Any, *, scope: Any = None, order: Any = None
) -> Any:
    """Waits so many nanoseconds for a phase, and returns whether it is complete."""
    return primitives.mbarrier_try_wait_parity(addr, phase, ticks, scope, order)


@_untyped
def barrier_cta_sync(barrier_id: Any, *, thread_count: Any = None, aligned: bool = False) -> None:
    """Waits at a barrier for so many threads, or for the block."""
    _arch.barrier(barrier_id, thread_count, aligned)


@_untyped
def cp_async_bulk_prefetch(
    src_mem: Any, size: Any, *, l2_cache_hint: Any = None, evict: Any = None
) -> None:
    """Starts to bring bytes into the L2 cache. `evict` is a hint that sm_90 has no form for."""
    primitives.cp_async_bulk_prefetch(src_mem, size, l2_cache_hint=l2_cache_hint)


def convert_f32x2_to_f8x2(dst: Any, a: Any, b: Any, dst_ty: Any, **options: Any) -> Any:
    """Converts two floats to a type of 8 bits, with `a` in the upper half of a `dst`."""
    return _arch._bit_cast(dst, primitives.cvt_f32x2_to_f8x2(a, b, dst_ty, **options))


def convert_f8x2_to_f16x2(dst: Any, src: Any, src_type: Any, **options: Any) -> Any:
    """Converts the two bytes of a vector from a type of 8 bits to `Float16`."""
    pair = _arch._bit_cast(VectorType((2,), src_type), src)
    return primitives.convert(pair, _numeric.Float16, result_type=dst, **options)


def CpAsyncBulkTensorGlobalToSharedClusterOp(
    dstMem: Any,
    tmaDescriptor: Any,
    coordinates: Sequence[Any],
    mbar: Any,
    im2colOffsets: Sequence[Any],
    *,
    multicastMask: Any = None,
    l2CacheHint: Any = None,
    mode: Any = None,
    loadMode: Any = None,
    predicate: Any = None,
    loc: Any = None,
    ip: Any = None,
) -> None:
    """Loads one box where the predicate holds. The contiguous mode's coordinate comes first."""
    if bool(im2colOffsets) != (TMALoadMode.IM2COL in (mode, loadMode)):
        raise ValueError("a TMA load has `im2colOffsets` in the mode IM2COL, and in no other")
    condition, offsets = True if predicate is None else predicate, [*im2colOffsets]
    _nvgpu.load_box(
        condition, tmaDescriptor, [*coordinates], dstMem, mbar, multicastMask, offsets, l2CacheHint
    )


globals().update({name: _untyped(getattr(primitives, name)) for name in _PRIMITIVES})

__getattr__ = refuse_others(__name__)
