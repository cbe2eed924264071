"""Pipelines: circular buffers in shared memory, between producers and consumers.

The classes hold the state, and the tracer has the logic.
"""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import dataclass
from enum import Enum
from functools import wraps
from typing import Any

from ferrocute._core import UnsupportedError, _cute, _pipeline, located
from ferrocute._types.numeric import Int32, Int64
from ferrocute.pipeline._barriers import (
    Agent,
    CooperativeGroup,
    MbarrierArray,
    PipelineOp,
    alloc_reserved_mbarrier,
    pipeline_init_arrive,
    pipeline_init_wait,
)

__all__ = ["PipelineUserType", "PipelineState", "make_pipeline_state", "PipelineOrder"]
__all__ += ["PipelineAsync", "PipelineCpAsync", "PipelineTmaAsync", "PipelineTmaStore"]
__all__ += ["PipelineProducer", "PipelineConsumer"]

PipelineUserType = Enum("PipelineUserType", "Producer Consumer ProducerConsumer")


def _method(function: Callable[..., Any]) -> Callable[..., Any]:
    """A native function as a method, which gets the instance as its first argument."""
    return wraps(function)(lambda self, *args, **named: function(self, *args, **named))


def _refuse(**options: Any) -> None:
    """Refuses each of these options that is given."""
    for name, value in options.items():
        if value is not None and value is not False:
            raise UnsupportedError(located(f"a pipeline with `{name}={value}` is not supported"))


class PipelineState:
    """A position in a pipeline: the steps so far, the stage's index, and the phase to wait for."""

    def __init__(self, stages: int, count: Any, index: Any, phase: Any) -> None:
        self._stages, self._count, self._index, self._phase = stages, count, index, phase

    stages = property(lambda self: self._stages)
    count = property(lambda self: self._count)
    index = property(lambda self: self._index)
    phase = property(lambda self: self._phase)

    def clone(self, *, loc: Any = None, ip: Any = None) -> PipelineState:
        """A copy that advances independently."""
        return PipelineState(self.stages, self.count, self.index, self.phase)

    def reset_count(self, *, loc: Any = None, ip: Any = None) -> None:
        """Counts steps from zero again."""
        self._count = Int32(0)

    def advance(self, count: int = 1, *, loc: Any = None, ip: Any = None) -> None:
        """Moves on by a static number of stages."""
        for _step in range(count):
            self._index, self._phase = _pipeline.step(self.stages, self.index, self.phase, True)
            self._count += 1

    def reverse(self, *, loc: Any = None, ip: Any = None) -> None:
        """Moves back by one stage."""
        self._index, self._phase = _pipeline.step(self.stages, self.index, self.phase, False)
        self._count -= 1


def make_pipeline_state(
    type: PipelineUserType, stages: int, *, loc: Any = None, ip: Any = None
) -> PipelineState:
    """The first state of a producer or consumer. A producer finds every stage empty."""
    return PipelineState(stages, Int32(0), Int32(0), Int32(type is not PipelineUserType.Consumer))


def _make_barriers(
    storage: Any, count: int, agents: list[Any], defer_sync: bool, ctas: Any = None
) -> list[MbarrierArray]:
    """An array of `count` mbarriers for each agent."""
    storage = alloc_reserved_mbarrier(count, len(agents)) if storage is None else storage
    first = _cute.recast_ptr(storage, dtype=Int64)
    arrays = [MbarrierArray(first + at * count, count, agent) for at, agent in enumerate(agents)]
    if not defer_sync:
        pipeline_init_arrive(ctas)
        pipeline_init_wait(ctas)
    return arrays


@dataclass(frozen=True)
class PipelineAsync:
    """A pipeline that threads fill. Each stage has an mbarrier for full and one for empty.

    Each mask is the rank of the CTA that is signalled, or `None` for the thread's own.
    """

    sync_object_full: MbarrierArray
    sync_object_empty: MbarrierArray
    num_stages: int
    producer_mask: Any
    consumer_mask: Any

    _producer_op = PipelineOp.AsyncThread
    _make_sync_object = staticmethod(MbarrierArray)

    @classmethod
    def create(
        cls,
        *,
        num_stages: int,
        producer_group: CooperativeGroup,
        consumer_group: CooperativeGroup,
        barrier_storage: Any = None,
        producer_mask: Any = None,
        consumer_mask: Any = None,
        defer_sync: bool = False,
        defer_init: bool = False,
        storage_offset_full: Any = None,
        storage_offset_empty: Any = None,
        name: str = "",
        loc: Any = None,
        ip: Any = None,
    ) -> PipelineAsync:
        """Initialises `2 * num_stages` mbarriers. Every thread of the CTA calls it."""
        _refuse(
            defer_init=defer_init,
            storage_offset_full=storage_offset_full,
            storage_offset_empty=storage_offset_empty,
        )
        agents = [(cls._producer_op, producer_group), (PipelineOp.AsyncThread, consumer_group)]
        full, empty = _make_barriers(barrier_storage, num_stages, agents, defer_sync)
        kind = PipelineCpAsync if issubclass(cls, PipelineCpAsync) else PipelineAsync
        return kind(full, empty, num_stages, producer_mask, consumer_mask)

    def producer_get_barrier(self, state: PipelineState, *, loc: Any = None, ip: Any = None) -> Any:
        """The mbarrier that signals that a stage is full."""
        return self.sync_object_full.get_barrier(state.index)

    def consumer_get_barrier(self, state: PipelineState, *, loc: Any = None, ip: Any = None) -> Any:
        """The mbarrier that signals that a stage is empty."""
        return self.sync_object_empty.get_barrier(state.index)

    producer_try_acquire = _method(_pipeline.producer_try_acquire)
    producer_acquire = _method(_pipeline.producer_acquire)
    producer_commit = _method(_pipeline.producer_commit)
    producer_tail = _method(_pipeline.producer_tail)
    consumer_try_wait = _method(_pipeline.consumer_try_wait)
    consumer_wait = _method(_pipeline.consumer_wait)
    consumer_release = _method(_pipeline.consumer_release)

    def make_producer(self, *, loc: Any = None, ip: Any = None) -> PipelineProducer:
        """A producer with its first state."""
        state = make_pipeline_state(PipelineUserType.Producer, self.num_stages)
        return PipelineProducer(self, state)

    def make_consumer(self, *, loc: Any = None, ip: Any = None) -> PipelineConsumer:
        """A consumer with its first state."""
        state = make_pipeline_state(PipelineUserType.Consumer, self.num_stages)
        return PipelineConsumer(self, state)

    def make_participants(
        self, *, loc: Any = None, ip: Any = None
    ) -> tuple[PipelineProducer, PipelineConsumer]:
        """A producer and a consumer, each with its first state."""
        return self.make_producer(), self.make_consumer()


@dataclass(frozen=True)
class PipelineCpAsync(PipelineAsync):
    """A pipeline that threads fill by `cp.async`. A commit arrives when their copies are done."""

    _producer_op = PipelineOp.AsyncLoad


@dataclass(frozen=True)
class PipelineTmaAsync(PipelineAsync):
    """A pipeline that one warp fills by TMA, perhaps in other CTAs of its cluster too."""

    is_signaling_thread: Any

    @staticmethod
    def create(  # type: ignore[override]
        *,
        num_stages: int,
        producer_group: CooperativeGroup,
        consumer_group: CooperativeGroup,
        tx_count: Any,
        barrier_storage: Any = None,
        cta_layout_vmnk: Any = None,
        tidx: Any = None,
        mcast_mode_mn: tuple[int, int] = (1, 1),
        enable_multicast_signaling: bool = False,
        defer_sync: bool = False,
        defer_init: bool = False,
        storage_offset_full: Any = None,
        storage_offset_empty: Any = None,
        name: str = "",
        loc: Any = None,
        ip: Any = None,
    ) -> PipelineTmaAsync:
        """Initialises `2 * num_stages` mbarriers, for stages of `tx_count` bytes.

        Each consumer warp arrives once in every CTA of its row and its column of the cluster,
        or of the one that `mcast_mode_mn` picks. `consumer_group` counts those arrivals; with
        `enable_multicast_signaling` it counts the CTA's consumers instead.
        """
        _refuse(
            defer_init=defer_init,
            storage_offset_full=storage_offset_full,
            storage_offset_empty=storage_offset_empty,
        )
        (signals, rank), peers = _pipeline.signaling_threads(cta_layout_vmnk, tidx, mcast_mode_mn)
        if enable_multicast_signaling:
            warps = consumer_group._threads() // 32
            consumer_group = CooperativeGroup(Agent.Thread, warps * peers)
        agents = [(PipelineOp.TmaLoad, producer_group), (PipelineOp.AsyncThread, consumer_group)]
        full, empty = _make_barriers(
            barrier_storage, num_stages, agents, defer_sync, cta_layout_vmnk
        )
        full.tx_count = tx_count
        return PipelineTmaAsync(full, empty, num_stages, None, rank, signals)

    producer_acquire = _method(_pipeline.tma_acquire)
    consumer_release = _method(_pipeline.tma_release)

    def producer_commit(self, state: PipelineState, *, loc: Any = None, ip: Any = None) -> None:
        """Does nothing, since the bytes themselves complete a stage."""


class PipelineTmaStore:
    """Buffers that a warp stores by TMA in turn."""

    def __init__(self, num_stages: int) -> None:
        self.num_stages = num_stages

    @staticmethod
    def create(
        *, num_stages: int, producer_group: CooperativeGroup, loc: Any = None, ip: Any = None
    ) -> PipelineTmaStore:
        """The pipeline over so many buffers. It needs no mbarrier."""
        return PipelineTmaStore(num_stages)

    producer_commit = _method(_pipeline.store_commit)
    producer_acquire = _method(_pipeline.store_acquire)
    producer_tail = _method(_pipeline.store_tail)


@dataclass(frozen=True)
class PipelineOrder:
    """Lets `length` groups of threads through each of `depth` sections in turn."""

    sync_object_full: MbarrierArray
    depth: int
    length: int
    group_id: Any
    state: PipelineState

    @staticmethod
    def create(
        *,
        depth: int,
        length: int,
        group_id: Any,
        producer_group: CooperativeGroup,
        barrier_storage: Any = None,
        defer_sync: bool = False,
        name: str = "",
        loc: Any = None,
        ip: Any = None,
    ) -> PipelineOrder:
        """Initialises `depth * length` mbarriers. Every thread of the CTA calls it."""
        agents = [(PipelineOp.AsyncThread, producer_group)]
        (barriers,) = _make_barriers(barrier_storage, depth * length, agents, defer_sync)
        state = PipelineState(depth, Int32(0), Int32(0), Int32(group_id == 0))
        return PipelineOrder(barriers, depth, length, group_id, state)

    def get_barrier_for_current_stage_idx(
        self, group_id: Any, state: Any = None, *, loc: Any = None, ip: Any = None
    ) -> Any:
        """The index of a group's mbarrier in the current section."""
        return _pipeline.order_index(self, group_id, state or self.state)

    def wait(self, state: PipelineState | None = None, *, loc: Any = None, ip: Any = None) -> None:
        """Waits for the group's turn."""
        own = self.get_barrier_for_current_stage_idx(self.group_id, state)
        self.sync_object_full.wait(own, (state or self.state).phase)

    def arrive(self, state: Any = None, *, loc: Any = None, ip: Any = None) -> None:
        """Passes the turn on, and moves to the next section."""
        _refuse(state=state)
        following = self.get_barrier_for_current_stage_idx(_pipeline.next_group(self))
        self.sync_object_full.arrive(following)
        self.state.advance()


class _Handle(PipelineState):
    """A stage that a producer or consumer holds."""

    def __init__(self, pipeline: PipelineAsync, state: PipelineState) -> None:
        super().__init__(state.stages, state.count, state.index, state.phase)
        self._pipeline = pipeline

    @property
    def barrier(self) -> Any:
        """The mbarrier that signals that it is full."""
        return self._pipeline.producer_get_barrier(self)

    def commit(self, *, loc: Any = None, ip: Any = None) -> None:
        """Signals that it is filled."""
        self._pipeline.producer_commit(self)

    def release(self, *, loc: Any = None, ip: Any = None) -> None:
        """Signals that it is empty."""
        self._pipeline.consumer_release(self)


class _Participant:
    ImmutableResourceHandle = _Handle

    def __init__(self, pipeline: PipelineAsync, state: PipelineState, group: Any = None) -> None:
        self._pipeline, self._state = pipeline, state

    def current_handle(self) -> _Handle:
        """The current stage."""
        return _Handle(self._pipeline, self._state)

    def clone(self) -> Any:
        """A copy that advances independently."""
        return type(self)(self._pipeline, self._state.clone())

    def advance(self, count: int = 1, *, loc: Any = None, ip: Any = None) -> None:
        """Moves on to a later stage."""
        self._state.advance(count)

    def reset(self, *, loc: Any = None, ip: Any = None) -> None:
        """Counts steps from zero again."""
        self._state.reset_count()


class PipelineProducer(_Participant):
    """A pipeline with a producer's state."""

    def try_acquire(self, *, loc: Any = None, ip: Any = None) -> Any:
        """Whether the stage is empty, as a token for `acquire`."""
        return self._pipeline.producer_try_acquire(self._state)

    def acquire(
        self, try_acquire_token: Any = None, *, loc: Any = None, ip: Any = None, **options: Any
    ) -> _Handle:
        """Waits until the stage is empty, and returns it. Options go to `producer_acquire`."""
        self._pipeline.producer_acquire(self._state, try_acquire_token, **options)
        return self.current_handle()

    def acquire_and_advance(
        self, try_acquire_token: Any = None, *, loc: Any = None, ip: Any = None, **options: Any
    ) -> _Handle:
        """Waits until the stage is empty, returns it, and moves on to the next."""
        handle = self.acquire(try_acquire_token, **options)
        self.advance()
        return handle

    def commit(self, handle: _Handle | None = None, *, loc: Any = None, ip: Any = None) -> None:
        """Signals that a stage, by default the current one, is filled."""
        self._pipeline.producer_commit(handle or self._state)

    def tail(self, *, loc: Any = None, ip: Any = None) -> None:
        """Waits until every stage is empty."""
        self._pipeline.producer_tail(self._state)


class PipelineConsumer(_Participant):
    """A pipeline with a consumer's state."""

    def try_wait(self, *, loc: Any = None, ip: Any = None) -> Any:
        """Whether the stage is full, as a token for `wait`."""
        return self._pipeline.consumer_try_wait(self._state)

    def wait(self, try_wait_token: Any = None, *, loc: Any = None, ip: Any = None) -> _Handle:
        """Waits until the stage is full, and returns it."""
        self._pipeline.consumer_wait(self._state, try_wait_token)
        return self.current_handle()

    def wait_and_advance(
        self, try_wait_token: Any = None, *, loc: Any = None, ip: Any = None
    ) -> _Handle:
        """Waits until the stage is full, returns it, and moves on to the next."""
        handle = self.wait(try_wait_token)
        self.advance()
        return handle

    def release(self, handle: _Handle | None = None, *, loc: Any = None, ip: Any = None) -> None:
        """Signals that a stage, by default the current one, is empty."""
        self._pipeline.consumer_release(handle or self._state)
