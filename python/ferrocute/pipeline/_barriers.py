"""The barriers that pipelines are made of, and the groups of threads that arrive at them."""

from __future__ import annotations

from dataclasses import dataclass
from enum import Enum
from typing import Any

from ferrocute._core import UnsupportedError, _arch, _cute, _pipeline, located
from ferrocute._types.numeric import Int32, Int64

__all__ = ["Agent", "CooperativeGroup", "MbarrierArray", "NamedBarrier", "PipelineOp"]
__all__ += ["agent_sync", "alloc_reserved_mbarrier", "pipeline_init_arrive", "pipeline_init_wait"]
__all__ += ["arrive", "arrive_and_wait", "arrive_unaligned", "sync", "wait_unaligned"]

Agent = Enum("Agent", "Thread Warp ThreadBlock ThreadBlockCluster")
PipelineOp = Enum("PipelineOp", "AsyncThread AsyncLoad TmaLoad")


class CooperativeGroup:
    """A number of threads, warps, CTAs or clusters."""

    def __init__(self, agent: Agent, size: Any = 1, alignment: int | None = None) -> None:
        self.agent, self.size = agent, size

    def _threads(self) -> Any:
        return self.size * _pipeline.agent_threads(self.agent)


agent_sync = _pipeline.agent_sync


def pipeline_init_arrive(
    cluster_shape_mn: Any = None, is_relaxed: bool = False, *, loc: Any = None, ip: Any = None
) -> None:
    """Publishes the mbarriers that were made with `defer_sync`. Every thread calls it."""
    _pipeline.init_arrive(_cute.size(cluster_shape_mn or 1), is_relaxed)


def pipeline_init_wait(cluster_shape_mn: Any = None, *, loc: Any = None, ip: Any = None) -> None:
    """Waits until the mbarriers of the CTA, or of the cluster, can be used."""
    _pipeline.init_wait(_cute.size(cluster_shape_mn or 1))


def alloc_reserved_mbarrier(
    num_stages: int, multiplier: int = 2, *, loc: Any = None, ip: Any = None
) -> Any:
    """Reserves `multiplier` mbarriers for each stage, on top of the launch's `smem`."""
    return _cute._extra_shared(Int64, num_stages * multiplier, 8)


class MbarrierArray:
    """An mbarrier in shared memory for each stage. Every thread of the CTA makes it.

    `agent` is a `PipelineOp`, which says how to arrive, and the group that arrives.
    With `defer_init`, the program calls `mbarrier_init` itself.
    """

    def __init__(
        self,
        barrier_storage: Any,
        num_stages: int,
        agent: Any,
        tx_count: Any = 0,
        name: str = "",
        phase: str = "",
        defer_init: bool = False,
        *,
        loc: Any = None,
        ip: Any = None,
    ) -> None:
        self.op_type, self.cg = agent
        self.num_stages, self.tx_count, self.arrive_count = num_stages, tx_count, self.cg._threads()
        self.barrier_storage = self.mbarrier_base = _cute.recast_ptr(barrier_storage, dtype=Int64)
        if not defer_init:
            self.mbarrier_init()

    def mbarrier_init(self, *, loc: Any = None, ip: Any = None) -> None:
        """One thread initialises the mbarriers."""
        _pipeline.init_barriers(self.mbarrier_base, self.num_stages, Int32(self.arrive_count))

    def get_barrier(self, index: Any, *, loc: Any = None, ip: Any = None) -> Any:
        """The pointer to a stage's mbarrier."""
        return self.mbarrier_base + index

    def arrive(
        self, index: Any, dst: Any = None, cta_group: Any = None, *, loc: Any = None, ip: Any = None
    ) -> None:
        """Arrives as `op_type` says. A plain arrival goes to the CTA of the rank `dst`."""
        if cta_group is not None:
            raise UnsupportedError(located("`cta_group`, which is for Blackwell, is not supported"))
        _pipeline.arrive(self.op_type, self.get_barrier(index), self.tx_count, dst)

    def arrive_mbarrier(
        self, index: Any, dst_rank: Any = None, *, loc: Any = None, ip: Any = None
    ) -> None:
        """The thread arrives, in its own CTA or in the CTA of a rank."""
        _arch.mbarrier_arrive(self.get_barrier(index), dst_rank)

    def arrive_cp_async_mbarrier(self, index: Any, *, loc: Any = None, ip: Any = None) -> None:
        """The thread arrives once its `cp.async` copies are complete."""
        _arch.cp_async_mbarrier_arrive_noinc(self.get_barrier(index))

    def arrive_and_expect_tx(
        self, index: Any, tx_count: Any, *, loc: Any = None, ip: Any = None
    ) -> None:
        """One thread of the warp arrives, expecting bytes."""
        _pipeline.arrive(PipelineOp.TmaLoad, self.get_barrier(index), tx_count)

    def try_wait(self, index: Any, phase: Any, *, loc: Any = None, ip: Any = None) -> Any:
        """Whether a phase has ended; it may wait a while for that."""
        return _arch.mbarrier_try_wait(self.get_barrier(index), phase)

    def test_wait(self, index: Any, phase: Any, *, loc: Any = None, ip: Any = None) -> Any:
        """Whether a phase has ended, without waiting."""
        return _arch.mbarrier_test_wait(self.get_barrier(index), phase)

    def wait(self, index: Any, phase: Any, *, loc: Any = None, ip: Any = None) -> None:
        """Waits until a phase has ended."""
        _arch.mbarrier_wait(self.get_barrier(index), phase)

    def arrive_and_wait(
        self,
        index: Any,
        phase: Any,
        dst: Any = None,
        cta_group: Any = None,
        *,
        loc: Any = None,
        ip: Any = None,
    ) -> None:
        """Arrives at a stage's mbarrier, and waits until a phase of it has ended."""
        self.arrive(index, dst, cta_group)
        self.wait(index, phase)


@dataclass(frozen=True)
class NamedBarrier:
    """One of a CTA's barriers 0 to 15, for a number of threads in whole warps.

    The `unaligned` forms let the threads of a warp come from different places in the code.
    """

    barrier_id: Any
    num_threads: Any

    def arrive(self, *, loc: Any = None, ip: Any = None) -> None:
        """Arrives without waiting."""
        arrive(self.barrier_id, self.num_threads)

    def arrive_and_wait(self, *, loc: Any = None, ip: Any = None) -> None:
        """Arrives, and waits for the other threads."""
        arrive_and_wait(self.barrier_id, self.num_threads)

    wait = sync = arrive_and_wait

    def arrive_unaligned(self, *, loc: Any = None, ip: Any = None) -> None:
        """Arrives without waiting, even from a diverged warp."""
        arrive_unaligned(self.barrier_id, self.num_threads)

    def wait_unaligned(self, *, loc: Any = None, ip: Any = None) -> None:
        """Arrives and waits for the other threads, even from a diverged warp."""
        wait_unaligned(self.barrier_id, self.num_threads)


def arrive(barrier_id: Any, num_threads: Any, *, loc: Any = None, ip: Any = None) -> None:
    """Arrives at a named barrier without waiting."""
    _arch.barrier_arrive(barrier_id, num_threads)


def arrive_and_wait(barrier_id: Any, num_threads: Any, *, loc: Any = None, ip: Any = None) -> None:
    """Arrives at a named barrier, and waits for the other threads."""
    _arch.barrier(barrier_id, num_threads)


def arrive_unaligned(barrier_id: Any, num_threads: Any, *, loc: Any = None, ip: Any = None) -> None:
    """Arrives at a named barrier without waiting, even from a diverged warp."""
    _arch.barrier_arrive(barrier_id, num_threads, aligned=False)


def wait_unaligned(barrier_id: Any, num_threads: Any, *, loc: Any = None, ip: Any = None) -> None:
    """Arrives at a named barrier and waits, even from a diverged warp."""
    _arch.barrier(barrier_id, num_threads, aligned=False)


def sync(barrier_id: Any = 0, *, loc: Any = None, ip: Any = None) -> None:
    """Waits at a named barrier for the whole CTA."""
    _arch.barrier(barrier_id)
