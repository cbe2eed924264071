"""The barriers that pipelines are made of, and the groups of threads that arrive at them."""

from __future__ import annotations

from dataclasses import dataclass
from enum import Enum
from typing import Any

from ferrocute._core import UnsupportedError, _arch, _cute, _hopper, located
from ferrocute._types.numeric import Int32, Int64

__all__ = ["Agent", "CooperativeGroup", "MbarrierArray", "NamedBarrier", "PipelineOp"]
__all__ += ["agent_sync", "alloc_reserved_mbarrier", "pipeline_init_arrive", "pipeline_init_wait"]
__all__ += ["arrive", "arrive_and_wait", "arrive_unaligned", "sync", "wait_unaligned"]

Agent = Enum("Agent", "Thread Warp ThreadBlock ThreadBlockCluster")
PipelineOp = Enum("PipelineOp", "AsyncThread AsyncLoad TmaLoad")


class CooperativeGroup:
    """So many threads, warps, blocks or clusters."""

    def __init__(self, agent: Agent, size: Any = 1, alignment: int | None = None) -> None:
        self.agent, self.size = agent, size

    def _threads(self) -> Any:
        if self.agent in (Agent.Thread, Agent.Warp):
            return self.size * (32 if self.agent is Agent.Warp else 1)
        blocks = 1 if self.agent is Agent.ThreadBlock else _arch.cluster_size()
        return self.size * blocks * _cute.size(_arch.block_dim())


def agent_sync(group: Agent, is_relaxed: bool = False, *, loc: Any = None, ip: Any = None) -> None:
    """Waits for the whole block or the whole cluster."""
    if group is Agent.ThreadBlock:
        _arch.sync_threads()
    elif group is Agent.ThreadBlockCluster:
        (_arch.cluster_arrive_relaxed if is_relaxed else _arch.cluster_arrive)()
        _arch.cluster_wait()
    else:
        raise UnsupportedError(located(f"`agent_sync` of {group} is not supported"))


def pipeline_init_arrive(
    cluster_shape_mn: Any = None, is_relaxed: bool = False, *, loc: Any = None, ip: Any = None
) -> None:
    """Publishes the barriers that were set up with `defer_sync`. Every thread calls it."""
    _arch.mbarrier_init_fence()
    if _cute.size(cluster_shape_mn or 1) > 1:
        (_arch.cluster_arrive_relaxed if is_relaxed else _arch.cluster_arrive)()


def pipeline_init_wait(cluster_shape_mn: Any = None, *, loc: Any = None, ip: Any = None) -> None:
    """Waits until the barriers of the block, or of the cluster, can be used."""
    (_arch.cluster_wait if _cute.size(cluster_shape_mn or 1) > 1 else _arch.sync_threads)()


def alloc_reserved_mbarrier(
    num_stages: int, multiplier: int = 2, *, loc: Any = None, ip: Any = None
) -> Any:
    """Room for so many barriers of each stage, beside what the launch's `smem` asks for."""
    return _cute._extra_shared(Int64, num_stages * multiplier, 8)


class MbarrierArray:
    """A barrier in shared memory for each stage. Every thread of the block makes it.

    `agent` is how its phases end, a `PipelineOp`, and the group that arrives. With `defer_init`,
    the program calls `mbarrier_init` itself.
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
        """One thread sets the barriers up."""
        _hopper.init_barriers(self.mbarrier_base, self.num_stages, Int32(self.arrive_count))

    def get_barrier(self, index: Any, *, loc: Any = None, ip: Any = None) -> Any:
        """The pointer to a stage's barrier."""
        return self.mbarrier_base + index

    def arrive(
        self, index: Any, dst: Any = None, cta_group: Any = None, *, loc: Any = None, ip: Any = None
    ) -> None:
        """Arrives as `op_type` says. A plain arrival goes to the block of the rank `dst`."""
        if cta_group is not None:
            raise UnsupportedError(located("`cta_group`, which is for Blackwell, is not supported"))
        if self.op_type is PipelineOp.TmaLoad:
            self.arrive_and_expect_tx(index, self.tx_count)
        elif self.op_type is PipelineOp.AsyncLoad:
            self.arrive_cp_async_mbarrier(index)
        else:
            self.arrive_mbarrier(index, dst)

    def arrive_mbarrier(
        self, index: Any, dst_rank: Any = None, *, loc: Any = None, ip: Any = None
    ) -> None:
        """The thread arrives, here or in the block of a rank."""
        _arch.mbarrier_arrive(self.get_barrier(index), dst_rank)

    def arrive_cp_async_mbarrier(self, index: Any, *, loc: Any = None, ip: Any = None) -> None:
        """The thread arrives once its `cp.async` copies are complete."""
        _arch.cp_async_mbarrier_arrive_noinc(self.get_barrier(index))

    def arrive_and_expect_tx(
        self, index: Any, tx_count: Any, *, loc: Any = None, ip: Any = None
    ) -> None:
        """One thread of the warp arrives, expecting bytes."""
        _hopper.expect_once(self.get_barrier(index), tx_count)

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
        """`arrive`, and then `wait`."""
        self.arrive(index, dst, cta_group)
        self.wait(index, phase)


@dataclass(frozen=True)
class NamedBarrier:
    """The barrier with a number from 0 to 15, for so many threads in whole warps.

    The `unaligned` forms let the threads of a warp come from different places in the code.
    """

    barrier_id: Any
    num_threads: Any

    def arrive(self, *, loc: Any = None, ip: Any = None) -> None:
        """Counts the thread as come, without waiting."""
        arrive(self.barrier_id, self.num_threads)

    def arrive_and_wait(self, *, loc: Any = None, ip: Any = None) -> None:
        """Counts the thread as come, and waits for the others."""
        arrive_and_wait(self.barrier_id, self.num_threads)

    wait = sync = arrive_and_wait

    def arrive_unaligned(self, *, loc: Any = None, ip: Any = None) -> None:
        """`arrive`."""
        arrive_unaligned(self.barrier_id, self.num_threads)

    def wait_unaligned(self, *, loc: Any = None, ip: Any = None) -> None:
        """`arrive_and_wait`."""
        wait_unaligned(self.barrier_id, self.num_threads)


def arrive(barrier_id: Any, num_threads: Any, *, loc: Any = None, ip: Any = None) -> None:
    """`NamedBarrier.arrive`."""
    _arch.barrier_arrive(barrier_id, num_threads)


def arrive_and_wait(barrier_id: Any, num_threads: Any, *, loc: Any = None, ip: Any = None) -> None:
    """`NamedBarrier.arrive_and_wait`."""
    _arch.barrier(barrier_id, num_threads)


def arrive_unaligned(barrier_id: Any, num_threads: Any, *, loc: Any = None, ip: Any = None) -> None:
    """`NamedBarrier.arrive_unaligned`."""
    _arch.barrier_arrive(barrier_id, num_threads, aligned=False)


def wait_unaligned(barrier_id: Any, num_threads: Any, *, loc: Any = None, ip: Any = None) -> None:
    """`NamedBarrier.wait_unaligned`."""
    _arch.barrier(barrier_id, num_threads, aligned=False)


def sync(barrier_id: Any = 0, *, loc: Any = None, ip: Any = None) -> None:
    """Waits at a barrier for the whole block."""
    _arch.barrier(barrier_id)
