"""Barriers, fences, the collectives of a warp, and control of the thread."""

from typing import Any

from ferrocute._core import _arch, _cute, _hopper
from ferrocute._types.numeric import Boolean, Int32, Uint32
from ferrocute.cute import arch
from ferrocute.experimental.primitives import _emit
from ferrocute.experimental.primitives import _enums as enums

print_runtime = _cute.printf
bar_warp_sync = _arch.sync_warp
barrier_cluster_arrive = barrier_cluster_arrive_aligned = _arch.cluster_arrive
barrier_cluster_arrive_relaxed = _arch.cluster_arrive_relaxed
barrier_cluster_arrive_relaxed_aligned = _arch.cluster_arrive_relaxed
barrier_cluster_wait = barrier_cluster_wait_aligned = _arch.cluster_wait
cluster_ctarank = _arch.block_idx_in_cluster
inline_ptx = arch.inline_ptx


@_emit.primitive
def inline_ptx_hl(ptx_code: str, *, pred: Any = None, **operands: Any) -> Any:
    """`cute.arch.inline_ptx`, with its `predicate` named `pred`."""
    return arch.inline_ptx(ptx_code, predicate=pred, **operands)


@_emit.primitive
def barrier(*, barrier_id: Any = None, number_of_threads: Any = None, aligned: bool = True) -> None:
    """Waits at a barrier, by default number 0, for so many threads or for the block."""
    _arch.barrier(barrier_id, number_of_threads, aligned)


@_emit.primitive
def barrier_cta_sync(barrier_id: Any = 0, thread_count: Any = None) -> None:
    """Waits at a barrier for so many threads, or for the block."""
    _arch.barrier(barrier_id, thread_count, aligned=False)


@_emit.primitive
def barrier_cta_sync_aligned(barrier_id: Any = 0, thread_count: Any = None) -> None:
    """Waits at a barrier that all threads of each warp reach together."""
    _arch.barrier(barrier_id, thread_count)


@_emit.primitive
def barrier_cta_arrive(barrier_id: Any, thread_count: Any) -> None:
    """Arrives at a barrier, without waiting."""
    _arch.barrier_arrive(barrier_id, thread_count, aligned=False)


@_emit.primitive
def barrier_cta_arrive_aligned(barrier_id: Any, thread_count: Any) -> None:
    """Arrives at a barrier that all threads of each warp reach together, without waiting."""
    _arch.barrier_arrive(barrier_id, thread_count)


@_emit.primitive
def barrier_cta_red(pred: Any, barrier_id: Any, kind: Any, thread_count: Any = None) -> Any:
    """Waits, and returns the "and" or the "or" of the threads' conditions, or their "popc"."""
    name = _emit.word(enums.BarrierRedux, kind)
    suffix, result = ("u32", Int32) if name == "popc" else ("pred", Boolean)
    counts = [Int32(it) for it in (barrier_id, thread_count) if it is not None]
    text = f"barrier.red.{name}.{suffix} {{}}" + ", {}" * (len(counts) + 1)
    return _emit.emit(text, *counts, Boolean(pred), gives=[result])


barrier_cta_red_aligned = barrier_cta_red


@_emit.primitive
def elect_sync(membermask: Any = arch.FULL_MASK) -> Any:
    """Holds for one of the lanes."""
    if isinstance(membermask, int) and membermask == arch.FULL_MASK:
        return _hopper.elected()
    return _emit.emit("elect.sync _|{}, {}", Uint32(membermask), gives=[Boolean])


@_emit.primitive
def shfl_sync(
    thread_mask: Any,
    val: Any,
    offset: Any,
    mask_and_clamp: Any,
    kind: Any,
    return_value_and_is_valid: bool = False,
) -> Any:
    """Another lane's value, and if asked for, whether that lane was in range."""
    name = _emit.word(enums.Shfl, kind)
    if not return_value_and_is_valid:
        return arch.shuffle_sync_op(val, offset, thread_mask, mask_and_clamp, kind=name)
    text = f"shfl.sync.{name}.b32 {{}}|{{}}, {{}}, {{}}, {{}}, {{}}"
    value, words = _cute.as_numeric(val), map(Uint32, (offset, mask_and_clamp, thread_mask))
    return _emit.emit(text, value, *words, gives=[value.dtype, Boolean])


@_emit.primitive
def vote_sync(mask: Any, pred: Any, kind: Any) -> Any:
    """A vote of the lanes."""
    return getattr(_arch, f"vote_{_emit.word(enums.VoteSync, kind)}_sync")(pred, mask)


@_emit.primitive
def match_sync(thread_mask: Any, val: Any, kind: Any) -> Any:
    """The mask of the lanes that hold the same value, and for "all" also whether all do."""
    name, value = _emit.word(enums.MatchSync, kind), _cute.as_numeric(val)
    results = [Int32, Boolean][: 1 + (name == "all")]
    text = f"match.{name}.sync.b{value.width} {'|'.join(['{}'] * len(results))}, {{}}, {{}}"
    return _emit.emit(text, value, Uint32(thread_mask), gives=results)


@_emit.primitive
def redux_sync(
    val: Any, kind: Any, mask_and_clamp: Any, *, abs: Any = None, nan: Any = None
) -> Any:
    """Combines the lanes' integers. The kind, not the type, says whether they have a sign."""
    name = _emit.word(enums.ReductionKind, kind)
    _emit.refuse(kind=name[0] == "f" and name, abs=abs, nan=nan)
    word = _cute.as_numeric(val).bitcast(Uint32 if name[0] == "u" else Int32)
    return _arch.warp_redux_sync(word, name.removeprefix("u"), mask_and_clamp)


@_emit.primitive
def griddepcontrol(kind: Any) -> None:
    """Waits for the kernels before this one, or lets those after it start."""
    getattr(_arch, f"griddepcontrol_{_emit.word(enums.GridDepAction, kind)}")()


@_emit.primitive
def setmaxregister(reg_count: int, action: Any) -> None:
    """Raises or lowers the number of registers of each thread of the warpgroup (`setmaxnreg`)."""
    getattr(_arch, f"setmaxregister_{_emit.word(enums.SetMaxRegisterAction, action)}")(reg_count)


@_emit.primitive
def nanosleep(duration: Any) -> None:
    """Suspends the thread for about so many nanoseconds."""
    _arch.nanosleep(duration)


@_emit.primitive
def exit() -> None:
    """Ends the thread."""
    _emit.emit("exit")


@_emit.primitive
def breakpoint() -> None:
    """Stops in a debugger (`brkpt`)."""
    _emit.emit("brkpt")


@_emit.primitive
def ptx_add_comment(comment: str) -> None:
    """Marks a place for a reader of the source. The PTX keeps no comments."""


@_emit.primitive
def pmevent(event_id: int | None = None, *, mask: int | None = None) -> None:
    """Triggers one event of the performance monitor, or those of a mask."""
    if (event_id is None) == (mask is None):
        raise _emit.invalid("`pmevent` takes either an event or a mask")
    _emit.emit(f"pmevent {int(event_id or 0)}" if mask is None else f"pmevent.mask {int(mask)}")


@_emit.primitive
def fence_acq_rel(scope: Any) -> None:
    """Orders the thread's accesses, as seen by the threads of a scope."""
    getattr(_arch, f"fence_acq_rel_{_emit.word(enums.MemScope, scope)}")()


@_emit.primitive
def memory_barrier(scope: Any) -> None:
    """A sequentially consistent fence at a scope (`fence.sc`, which `membar` is too)."""
    _emit.emit(f"fence.sc.{_emit.word(enums.MemScope, scope)}")


@_emit.primitive
def fence_sc_cluster() -> None:
    """A sequentially consistent fence for the cluster."""
    memory_barrier("cluster")


@_emit.primitive
def fence_proxy(kind: Any, space: Any = None) -> None:
    """Orders the thread's accesses with those of TMA and `wgmma`, or through an alias."""
    name = _emit.word(enums.Proxy, kind).replace("_", ".")
    _arch.fence_proxy(name, _emit.word(enums.SharedSpace, space, "cta"))


def _proxies(from_proxy: Any, to_proxy: Any, target: str) -> str:
    """The qualifier of a fence from the generic proxy to another, which is all that PTX has."""
    given = (
        _emit.word(enums.Proxy, to_proxy, target),
        _emit.word(enums.Proxy, from_proxy, "generic"),
    )
    if given != (target, "generic"):
        raise _emit.invalid(f"this fence is from the generic proxy to the {target} proxy")
    return f"proxy.{target}::generic"


@_emit.primitive
def fence_proxy_acquire(
    scope: Any, addr: Any, size: Any, *, from_proxy: Any = None, to_proxy: Any = None
) -> None:
    """Lets the thread's later copies see the 128 bytes of a tensor map that has been released."""
    name = f"fence.{_proxies(from_proxy, to_proxy, 'tensormap')}.acquire"
    text = f"{name}.{_emit.word(enums.MemScope, scope)} [{{}}], {int(size)}"
    _emit.emit(text, _emit.within("gmem", addr))


@_emit.primitive
def fence_proxy_release(scope: Any, *, from_proxy: Any = None, to_proxy: Any = None) -> None:
    """Releases the tensor maps that the thread has changed."""
    name = f"fence.{_proxies(from_proxy, to_proxy, 'tensormap')}.release"
    _emit.emit(f"{name}.{_emit.word(enums.MemScope, scope)}")


def _restricted(order: Any) -> str:
    name = _emit.word(enums.MemOrder, order)
    if name not in ("acquire", "release"):
        raise _emit.invalid(f"a fence with `sync_restrict` acquires or releases, and is not {name}")
    return f"{name}.sync_restrict::shared::{'cluster' if name == 'acquire' else 'cta'}.cluster"


@_emit.primitive
def fence_sync_restrict(order: Any) -> None:
    """Acquires from the cluster's shared memory, or releases the block's to the cluster."""
    _emit.emit(f"fence.{_restricted(order)}")


@_emit.primitive
def fence_proxy_sync_restrict(order: Any, *, from_proxy: Any = None, to_proxy: Any = None) -> None:
    """Acquires or releases shared memory between the generic and the asynchronous proxy."""
    _emit.emit(f"fence.{_proxies(from_proxy, to_proxy, 'async')}.{_restricted(order)}")


@_emit.primitive
def fence_proxy_async_acquire_sync_restrict() -> None:
    """Acquires the cluster's shared memory for the asynchronous proxy."""
    fence_proxy_sync_restrict("acquire")


@_emit.primitive
def fence_proxy_async_release_sync_restrict() -> None:
    """Releases the block's shared memory to the cluster's asynchronous proxy."""
    fence_proxy_sync_restrict("release")
