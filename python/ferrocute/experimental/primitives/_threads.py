"""The primitives for barriers, fences and the collectives of a warp that are not one row each."""

from functools import partial
from typing import Any

from ferrocute._core import _arch, _cute
from ferrocute._core._arch import _isa, _spelling
from ferrocute._types.numeric import Int32, Uint32
from ferrocute.cute import arch
from ferrocute.experimental.primitives._options import primitive

print_runtime = _cute.printf
bar_warp_sync = _isa.sync_warp
barrier = _arch.barrier
barrier_cluster_arrive = barrier_cluster_arrive_aligned = _isa.cluster_arrive
barrier_cluster_arrive_relaxed = _isa.cluster_arrive_relaxed
barrier_cluster_arrive_relaxed_aligned = _isa.cluster_arrive_relaxed
barrier_cluster_wait = barrier_cluster_wait_aligned = _isa.cluster_wait
barrier_cta_red_aligned = _isa.barrier_cta_red
cluster_ctarank = _arch.block_idx_in_cluster
inline_ptx = arch.inline_ptx
fence_sc_cluster = partial(_isa.memory_barrier, "cluster")
fence_proxy_async_acquire_sync_restrict = partial(_isa.fence_proxy_sync_restrict, "acquire")
fence_proxy_async_release_sync_restrict = partial(_isa.fence_proxy_sync_restrict, "release")


def inline_ptx_hl(ptx_code: str, *, pred: Any = None, **operands: Any) -> Any:
    """`cute.arch.inline_ptx`, with its `predicate` named `pred`."""
    return arch.inline_ptx(ptx_code, predicate=pred, **operands)


@primitive
def _cta_sync(aligned: bool, barrier_id: Any = 0, thread_count: Any = None) -> None:
    _arch.barrier(barrier_id, thread_count, aligned)


@primitive
def _cta_arrive(aligned: bool, barrier_id: Any, thread_count: Any) -> None:
    _arch.barrier_arrive(barrier_id, thread_count, aligned)


# These wait at a barrier, or only arrive there. `aligned` says that whole warps do so together.
barrier_cta_sync, barrier_cta_sync_aligned = (partial(_cta_sync, it) for it in (False, True))
barrier_cta_arrive, barrier_cta_arrive_aligned = (partial(_cta_arrive, it) for it in (False, True))


@primitive
def shfl_sync(
    thread_mask: Any,
    val: Any,
    offset: Any,
    mask_and_clamp: Any,
    kind: Any,
    return_value_and_is_valid: bool = False,
) -> Any:
    """Returns another lane's value, and if asked for, whether that lane was in range."""
    name = _spelling("Shfl", kind)
    if return_value_and_is_valid:
        return _isa.shfl(name, val, offset, mask_and_clamp, thread_mask, is_valid=True)
    return arch.shuffle_sync_op(val, offset, thread_mask, mask_and_clamp, kind=name)


@primitive
def redux_sync(val: Any, kind: Any, mask_and_clamp: Any, **options: Any) -> Any:
    """Combines the lanes' integers. The kind, not the type, says whether they have a sign."""
    name = _spelling("ReductionKind", kind)
    word = _cute.as_numeric(val).bitcast(Uint32 if name[0] == "u" else Int32)
    return _isa.redux(name.removeprefix("u"), word, mask_and_clamp, **options)


@primitive
def ptx_add_comment(comment: str) -> None:
    """Marks a place for a reader of the source. The PTX keeps no comments."""
