"""Rings of stages in shared memory, between producers and consumers."""

from __future__ import annotations

from dataclasses import dataclass
from enum import Enum
from typing import Any

from ferrocute._core import UnsupportedError, _arch, _cute, _hopper, located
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


def _refuse(**options: Any) -> None:
    """Refuses each of these options that is given."""
    for name, value in options.items():
        if value is not None and value is not False:
            raise UnsupportedError(located(f"a pipeline with `{name}={value}` is not supported"))


class PipelineState:
    """A place in a ring: the steps so far, the stage, and the parity that its barrier waits for."""

    def __init__(self, stages: int, count: Any, index: Any, phase: Any) -> None:
        self._stages, self._count, self._index, self._phase = stages, count, index, phase

    stages = property(lambda self: self._stages)
    count = property(lambda self: self._count)
    index = property(lambda self: self._index)
    phase = property(lambda self: self._phase)

    def clone(self, *, loc: Any = None, ip: Any = None) -> PipelineState:
        """A state that moves on its own."""
        return PipelineState(self.stages, self.count, self.index, self.phase)

    def reset_count(self, *, loc: Any = None, ip: Any = None) -> None:
        """Counts steps from zero again."""
        self._count = Int32(0)

    def advance(self, count: int = 1, *, loc: Any = None, ip: Any = None) -> None:
        """Moves on by a static number of stages."""
        for _step in range(count):
            self._index, self._phase = _hopper.next_stage(self.stages, self.index, self.phase)
            self._count += 1

    def reverse(self, *, loc: Any = None, ip: Any = None) -> None:
        """Moves back by one stage."""
        self._phase ^= Int32(self.index == 0)
        self._index, self._count = (self.index + self.stages - 1) % self.stages, self.count - 1


def make_pipeline_state(
    type: PipelineUserType, stages: int, *, loc: Any = None, ip: Any = None
) -> PipelineState:
    """Where a side starts: a producer finds every stage free."""
    return PipelineState(stages, Int32(0), Int32(0), Int32(type is not PipelineUserType.Consumer))


def _set_up(
    storage: Any, count: int, agents: list[Any], defer_sync: bool, blocks: Any = None
) -> list[MbarrierArray]:
    """A row of `count` barriers for each agent."""
    storage = alloc_reserved_mbarrier(count, len(agents)) if storage is None else storage
    first = _cute.recast_ptr(storage, dtype=Int64)
    rows = [MbarrierArray(first + at * count, count, agent) for at, agent in enumerate(agents)]
    if not defer_sync:
        pipeline_init_arrive(blocks)
        pipeline_init_wait(blocks)
    return rows


@dataclass(frozen=True)
class PipelineAsync:
    """A ring that threads fill. Each stage has a barrier for full and one for free.

    A side's mask is the rank of the block that it signals, or `None` for its own.
    """

    sync_object_full: MbarrierArray
    sync_object_empty: MbarrierArray
    num_stages: int
    producer_mask: Any
    consumer_mask: Any

    _filling = PipelineOp.AsyncThread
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
        """Sets up `2 * num_stages` barriers. Every thread of the block calls it."""
        _refuse(
            defer_init=defer_init,
            storage_offset_full=storage_offset_full,
            storage_offset_empty=storage_offset_empty,
        )
        agents = [(cls._filling, producer_group), (PipelineOp.AsyncThread, consumer_group)]
        full, empty = _set_up(barrier_storage, num_stages, agents, defer_sync)
        kind = PipelineCpAsync if issubclass(cls, PipelineCpAsync) else PipelineAsync
        return kind(full, empty, num_stages, producer_mask, consumer_mask)

    def producer_get_barrier(self, state: PipelineState, *, loc: Any = None, ip: Any = None) -> Any:
        """The barrier that says that a stage is full."""
        return self.sync_object_full.get_barrier(state.index)

    def consumer_get_barrier(self, state: PipelineState, *, loc: Any = None, ip: Any = None) -> Any:
        """The barrier that says that a stage is free."""
        return self.sync_object_empty.get_barrier(state.index)

    def producer_try_acquire(self, state: PipelineState, *, loc: Any = None, ip: Any = None) -> Any:
        """Whether a stage is free, as a token for `producer_acquire`."""
        return _arch.mbarrier_try_wait(self.consumer_get_barrier(state), state.phase)

    def producer_acquire(
        self, state: Any, try_acquire_token: Any = None, *, loc: Any = None, ip: Any = None
    ) -> None:
        """Waits until a stage is free."""
        _hopper.wait_unless(self.consumer_get_barrier(state), state.phase, try_acquire_token)

    def producer_commit(self, state: PipelineState, *, loc: Any = None, ip: Any = None) -> None:
        """Says that the thread has filled its part of a stage."""
        self.sync_object_full.arrive(state.index, self.producer_mask)

    def producer_tail(self, state: PipelineState, *, loc: Any = None, ip: Any = None) -> None:
        """Waits until every stage is free, so that nobody signals a block that has ended."""
        for _stage in range(self.num_stages):
            _arch.mbarrier_wait(self.consumer_get_barrier(state), state.phase)
            state.advance()

    def consumer_try_wait(self, state: PipelineState, *, loc: Any = None, ip: Any = None) -> Any:
        """Whether a stage is full, as a token for `consumer_wait`."""
        return _arch.mbarrier_try_wait(self.producer_get_barrier(state), state.phase)

    def consumer_wait(
        self, state: PipelineState, try_wait_token: Any = None, *, loc: Any = None, ip: Any = None
    ) -> None:
        """Waits until a stage is full."""
        _hopper.wait_unless(self.producer_get_barrier(state), state.phase, try_wait_token)

    def consumer_release(self, state: PipelineState, *, loc: Any = None, ip: Any = None) -> None:
        """Says that the thread is done with a stage."""
        self.sync_object_empty.arrive(state.index, self.consumer_mask)

    def make_producer(self, *, loc: Any = None, ip: Any = None) -> PipelineProducer:
        """The producer's side, with its state."""
        state = make_pipeline_state(PipelineUserType.Producer, self.num_stages)
        return PipelineProducer(self, state)

    def make_consumer(self, *, loc: Any = None, ip: Any = None) -> PipelineConsumer:
        """The consumer's side, with its state."""
        state = make_pipeline_state(PipelineUserType.Consumer, self.num_stages)
        return PipelineConsumer(self, state)

    def make_participants(
        self, *, loc: Any = None, ip: Any = None
    ) -> tuple[PipelineProducer, PipelineConsumer]:
        """Both sides."""
        return self.make_producer(), self.make_consumer()


@dataclass(frozen=True)
class PipelineCpAsync(PipelineAsync):
    """A ring that threads fill by `cp.async`. A commit counts once their copies are complete."""

    _filling = PipelineOp.AsyncLoad


@dataclass(frozen=True)
class PipelineTmaAsync(PipelineAsync):
    """A ring that one warp fills by TMA, perhaps in other blocks of its cluster too."""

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
        """Sets up `2 * num_stages` barriers, for stages of `tx_count` bytes.

        Each consumer warp arrives once in every block of its row and its column of the cluster,
        or of the one that `mcast_mode_mn` picks. `consumer_group` counts those arrivals; with
        `enable_multicast_signaling` it counts the block's consumers instead.
        """
        _refuse(
            defer_init=defer_init,
            storage_offset_full=storage_offset_full,
            storage_offset_empty=storage_offset_empty,
        )
        signals, (rank, sharers) = _hopper.sharing_block(cta_layout_vmnk, tidx, mcast_mode_mn)
        if enable_multicast_signaling:
            warps = consumer_group._threads() // 32
            consumer_group = CooperativeGroup(Agent.Thread, warps * sharers)
        agents = [(PipelineOp.TmaLoad, producer_group), (PipelineOp.AsyncThread, consumer_group)]
        full, empty = _set_up(barrier_storage, num_stages, agents, defer_sync, cta_layout_vmnk)
        full.tx_count = tx_count
        return PipelineTmaAsync(full, empty, num_stages, None, rank, signals)

    def producer_acquire(
        self, state: Any, try_acquire_token: Any = None, *, loc: Any = None, ip: Any = None
    ) -> None:
        """The warp waits until a stage is free, and makes its barrier expect the bytes."""
        super().producer_acquire(state, try_acquire_token)
        self.sync_object_full.arrive(state.index)

    def producer_commit(self, state: PipelineState, *, loc: Any = None, ip: Any = None) -> None:
        """Does nothing, since the bytes themselves complete a stage."""

    def consumer_release(self, state: PipelineState, *, loc: Any = None, ip: Any = None) -> None:
        """Says that the warp is done with a stage."""
        barrier = self.consumer_get_barrier(state)
        _hopper.arrive_if(self.is_signaling_thread, barrier, self.consumer_mask)


class PipelineTmaStore:
    """Buffers that a warp stores by TMA in turn."""

    def __init__(self, num_stages: int) -> None:
        self.num_stages = num_stages

    @staticmethod
    def create(
        *, num_stages: int, producer_group: CooperativeGroup, loc: Any = None, ip: Any = None
    ) -> PipelineTmaStore:
        """The pipeline over so many buffers. It needs no barrier."""
        return PipelineTmaStore(num_stages)

    def producer_commit(self, *, loc: Any = None, ip: Any = None) -> None:
        """Closes the stores of one buffer."""
        _arch.cp_async_bulk_commit_group()

    def producer_acquire(self, *, loc: Any = None, ip: Any = None) -> None:
        """Waits until the next buffer has been read."""
        _arch.cp_async_bulk_wait_group(self.num_stages - 1, read=True)

    def producer_tail(self, *, loc: Any = None, ip: Any = None) -> None:
        """Waits until all buffers have been read."""
        _arch.cp_async_bulk_wait_group(0, read=True)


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
        """Sets up `depth * length` barriers. Every thread of the block calls it."""
        agents = [(PipelineOp.AsyncThread, producer_group)]
        (barriers,) = _set_up(barrier_storage, depth * length, agents, defer_sync)
        state = PipelineState(depth, Int32(0), Int32(0), Int32(group_id == 0))
        return PipelineOrder(barriers, depth, length, group_id, state)

    def get_barrier_for_current_stage_idx(
        self, group_id: Any, state: Any = None, *, loc: Any = None, ip: Any = None
    ) -> Any:
        """The number of a group's barrier in the current section."""
        return (state or self.state).index * self.length + group_id

    def wait(self, state: PipelineState | None = None, *, loc: Any = None, ip: Any = None) -> None:
        """Waits for the group's turn."""
        own = self.get_barrier_for_current_stage_idx(self.group_id, state)
        self.sync_object_full.wait(own, (state or self.state).phase)

    def arrive(self, state: Any = None, *, loc: Any = None, ip: Any = None) -> None:
        """Passes the turn on, and moves to the next section."""
        _refuse(state=state)
        following = (self.group_id + 1) % self.length
        self.sync_object_full.arrive(self.get_barrier_for_current_stage_idx(following))
        self.state.advance()


class _Handle(PipelineState):
    """A stage that one side holds."""

    def __init__(self, pipeline: PipelineAsync, state: PipelineState) -> None:
        super().__init__(state.stages, state.count, state.index, state.phase)
        self._pipeline = pipeline

    @property
    def barrier(self) -> Any:
        """The barrier that says that it is full."""
        return self._pipeline.producer_get_barrier(self)

    def commit(self, *, loc: Any = None, ip: Any = None) -> None:
        """Says that it is filled."""
        self._pipeline.producer_commit(self)

    def release(self, *, loc: Any = None, ip: Any = None) -> None:
        """Says that it is free."""
        self._pipeline.consumer_release(self)


class _Side:
    ImmutableResourceHandle = _Handle

    def __init__(self, pipeline: PipelineAsync, state: PipelineState, group: Any = None) -> None:
        self._pipeline, self._state = pipeline, state

    def current_handle(self) -> _Handle:
        """The stage that this side has come to."""
        return _Handle(self._pipeline, self._state)

    def clone(self) -> Any:
        """A side that moves on its own."""
        return type(self)(self._pipeline, self._state.clone())

    def advance(self, count: int = 1, *, loc: Any = None, ip: Any = None) -> None:
        """Moves on to a later stage."""
        self._state.advance(count)

    def reset(self, *, loc: Any = None, ip: Any = None) -> None:
        """Counts steps from zero again."""
        self._state.reset_count()


class PipelineProducer(_Side):
    """A pipeline with a producer's state."""

    def try_acquire(self, *, loc: Any = None, ip: Any = None) -> Any:
        """Whether the stage is free, as a token for `acquire`."""
        return self._pipeline.producer_try_acquire(self._state)

    def acquire(
        self, try_acquire_token: Any = None, *, loc: Any = None, ip: Any = None, **options: Any
    ) -> _Handle:
        """Waits until the stage is free, and gives it. Options go to `producer_acquire`."""
        self._pipeline.producer_acquire(self._state, try_acquire_token, **options)
        return self.current_handle()

    def acquire_and_advance(
        self, try_acquire_token: Any = None, *, loc: Any = None, ip: Any = None, **options: Any
    ) -> _Handle:
        """`acquire`, and then `advance`."""
        handle = self.acquire(try_acquire_token, **options)
        self.advance()
        return handle

    def commit(self, handle: _Handle | None = None, *, loc: Any = None, ip: Any = None) -> None:
        """Says that a stage, by default the current one, is filled."""
        self._pipeline.producer_commit(handle or self._state)

    def tail(self, *, loc: Any = None, ip: Any = None) -> None:
        """Waits until every stage is free."""
        self._pipeline.producer_tail(self._state)


class PipelineConsumer(_Side):
    """A pipeline with a consumer's state."""

    def try_wait(self, *, loc: Any = None, ip: Any = None) -> Any:
        """Whether the stage is full, as a token for `wait`."""
        return self._pipeline.consumer_try_wait(self._state)

    def wait(self, try_wait_token: Any = None, *, loc: Any = None, ip: Any = None) -> _Handle:
        """Waits until the stage is full, and gives it."""
        self._pipeline.consumer_wait(self._state, try_wait_token)
        return self.current_handle()

    def wait_and_advance(
        self, try_wait_token: Any = None, *, loc: Any = None, ip: Any = None
    ) -> _Handle:
        """`wait`, and then `advance`."""
        handle = self.wait(try_wait_token)
        self.advance()
        return handle

    def release(self, handle: _Handle | None = None, *, loc: Any = None, ip: Any = None) -> None:
        """Says that a stage, by default the current one, is free."""
        self._pipeline.consumer_release(handle or self._state)
