"""The instructions that programs take from NVVM in place of `cute.arch`.

Releases differ in whether a result's type comes first, so it may, or may be named `res`.
"""

from collections.abc import Callable, Sequence
from enum import Enum
from functools import partial, wraps
from typing import Any

from ferrocute import _arch, _cute, _hopper, _math, _numeric
from ferrocute._compat.names import mlir_refusal, refuse_others

CpAsyncBulkTensorLoadMode = TMALoadMode = Enum("TMALoadMode", "TILE")
AtomicOpKind = Enum("AtomicOpKind", "AND OR XOR EXCH ADD FADD")
ShflKind = Enum("ShflKind", "bfly up down idx")


def _untyped(function: Callable[..., Any]) -> Callable[..., Any]:
    @wraps(function)
    def call(*args: Any, res: Any = None, loc: Any = None, ip: Any = None, **named: Any) -> Any:
        is_typed = bool(args) and isinstance(args[0], _numeric.NumericMeta)
        return function(*args[is_typed:], **named)

    return call


def _extreme(pick: Any, a: Any, b: Any, *, c: Any = None, nan: bool = False) -> Any:
    best = pick(a, b, bool(nan))
    return best if c is None else pick(best, c, bool(nan))


fmax, fmin = _untyped(partial(_extreme, _math.max)), _untyped(partial(_extreme, _math.min))


@_untyped
def atomicrmw(op: AtomicOpKind, ptr: Any, a: Any) -> Any:
    """A relaxed atomic at the GPU's scope. It gives the element as it was."""
    place = _cute.recast_ptr(ptr, dtype=a.dtype)
    return getattr(_arch, f"atomic_{op.name.lower().removeprefix('f')}")(place, a)


@_untyped
def mbarrier_try_wait_parity_timelimit(addr: Any, phase: Any, ticks: Any) -> Any:
    """Whether a phase has ended. How long it may wait for that is left to the hardware."""
    return _arch.mbarrier_try_wait(addr, phase)


@_untyped
def barrier_cta_sync(barrier_id: Any, *, thread_count: Any = None, aligned: bool = False) -> None:
    """Waits at a barrier for so many threads, or for the block."""
    _arch.barrier(barrier_id, thread_count, aligned)


def elect_sync(*, loc: Any = None, ip: Any = None) -> Any:
    """Holds for one thread of the warp."""
    return _hopper.elected()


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
    if im2colOffsets or {mode, loadMode} - {None, TMALoadMode.TILE}:
        raise mlir_refusal("an im2col copy")
    condition = True if predicate is None else predicate
    _hopper.load_box(condition, tmaDescriptor, [*coordinates], dstMem, mbar, multicastMask)


__getattr__ = refuse_others(__name__)
