"""Pipelines that programs configure or derive from, and copies of whole tiles."""

from dataclasses import dataclass

import numpy as np
import pytest
from test_hopper import TILE, describe, integers, place, run, threads
from values import in_kernel, thread

import ferrocute as fc
import ferrocute.cute as cute
from ferrocute import Int32, pipeline, utils
from ferrocute.cute import arch
from ferrocute.cute.nvgpu import cpasync

WARP = pipeline.CooperativeGroup(pipeline.Agent.Warp)


def test_a_commit_waits_for_cp_async():
    @cute.jit
    def body(x, out):
        ring = utils.SmemAllocator().allocate_tensor(Int32, cute.make_layout((1, 32, 2)))
        producer, consumer = pipeline.PipelineCpAsync.create(
            num_stages=2, producer_group=WARP, consumer_group=threads(32)
        ).make_participants()
        atom, lane = cute.make_copy_atom(cpasync.CopyG2SOp(), Int32), arch.lane_idx()
        for step in range(5):
            if thread() < 32:
                stage = producer.acquire_and_advance()
                cute.copy(atom, x[step, lane, None], ring[None, lane, stage.index])
                stage.commit()
            else:
                stage = consumer.wait_and_advance()
                out[step, lane, 0] = ring[0, 31 - lane, stage.index]
                stage.release()

    x, out = np.arange(160, dtype=np.int32).reshape(5, 32, 1), np.zeros((5, 32, 1), np.int32)
    in_kernel(body, x, out, block=64, arch="sm_90")
    assert (out == x[:, ::-1]).all()


@pytest.mark.parametrize(("modes", "peers"), [((1, 1), 5), ((1, 0), 4), ((0, 1), 2)])
def test_a_stage_is_empty_once_each_multicast_peer_releases_it(modes, peers):
    @dataclass(frozen=True)
    class Counted(pipeline.PipelineTmaAsync):
        def arrivals(self):
            return self.sync_object_empty.arrive_count

    @cute.kernel
    def kernel(out):
        ring = pipeline.PipelineTmaAsync.create(
            num_stages=1,
            producer_group=threads(1),
            consumer_group=pipeline.CooperativeGroup(pipeline.Agent.ThreadBlock),
            tx_count=0,
            cta_layout_vmnk=cute.make_layout((1, 2, 4, 1)),
            mcast_mode_mn=modes,
            enable_multicast_signaling=True,
        )
        object.__setattr__(ring, "__class__", Counted)
        state = pipeline.make_pipeline_state(pipeline.PipelineUserType.Consumer, 1)
        ring.consumer_release(state)
        ring.sync_object_empty.wait(0, 0)
        pipeline.agent_sync(pipeline.Agent.ThreadBlockCluster)
        if thread() == 0:
            out[arch.block_idx_in_cluster()] = Int32(ring.arrivals())

    out = np.zeros(8, np.int32)
    run(cute.jit(lambda out: kernel(out).launch(grid=8, block=64, cluster=(8, 1, 1))), out)
    assert out.tolist() == [2 * peers] * 8


def test_a_pipeline_uses_a_programs_own_state_and_mbarrier_array():
    class Counter:
        def __init__(self, count):
            self.count = count

        index = property(lambda self: self.count % 2)
        phase = property(lambda self: self.count // 2 % 2)

        def advance(self):
            self.count += 1

    class Recorded(pipeline.MbarrierArray):
        def arrive(self, index, dst=None):
            arrivals.append(int(index))
            super().arrive(index, dst)

    def body():
        stages = pipeline.PipelineAsync.create(
            num_stages=2, producer_group=WARP, consumer_group=WARP
        )
        stages.sync_object_empty.__class__ = Recorded
        for _ in range(3):
            stages.producer_acquire(producer)
            stages.producer_commit(producer)
            stages.consumer_wait(consumer)
            stages.consumer_release(consumer)
            producer.advance()
            consumer.advance()
        stages.producer_tail(producer)

    arrivals, producer, consumer = [], Counter(2), Counter(0)
    in_kernel(body, block=32, arch="sm_90")
    assert arrivals == [0, 1, 0] and producer.count == 7


@pytest.mark.parametrize("is_tma", [False, True])
def test_a_subclass_redirects_waits_to_its_own_mbarriers(is_tma):
    base = pipeline.PipelineTmaAsync if is_tma else pipeline.PipelineAsync

    def body(out):
        agent = pipeline.PipelineOp.AsyncThread, threads(1)
        own = pipeline.MbarrierArray(pipeline.alloc_reserved_mbarrier(2, 1), 2, agent)

        class Redirected(base):
            def producer_get_barrier(self, state):
                asked.append("full")
                return own.get_barrier(0)

            def consumer_get_barrier(self, state):
                asked.append("empty")
                return own.get_barrier(1)

        options = {"tx_count": 0} if is_tma else {}
        stages = base.create(num_stages=1, producer_group=WARP, consumer_group=WARP, **options)
        object.__setattr__(stages, "__class__", Redirected)
        state = pipeline.make_pipeline_state(pipeline.PipelineUserType.Consumer, 1)
        # The first phase of the pipeline's own mbarriers never ends, so a wait there would hang.
        with arch.elect_one():
            own.arrive(0)
        stages.consumer_wait(state)
        out[0] = Int32(stages.consumer_try_wait(state))
        if is_tma:
            stages.consumer_release(state)
        else:
            with arch.elect_one():
                own.arrive(1)
        stages.producer_acquire(state)
        out[1] = Int32(stages.producer_try_acquire(state))
        stages.producer_tail(state)

    asked, out = [], np.zeros(2, np.int32)
    in_kernel(body, out, block=32, arch="sm_90")
    assert out.tolist() == [1, 1] and asked == ["full"] * 2 + ["empty"] * (3 + is_tma)


def test_a_subclass_renumbers_the_mbarriers_of_an_order():
    class Renumbered(pipeline.PipelineOrder):
        def get_barrier_for_current_stage_idx(self, group_id, state=None):
            groups.append(int(group_id))
            return 1 - group_id

    def body():
        order = pipeline.PipelineOrder.create(depth=1, length=2, group_id=0, producer_group=WARP)
        object.__setattr__(order, "__class__", Renumbered)
        order.wait()
        order.arrive()
        order.sync_object_full.wait(0, 0)

    groups = []
    in_kernel(body, block=32, arch="sm_90")
    assert groups == [0, 1]


def test_a_state_moves_back():
    def body(out):
        state = pipeline.make_pipeline_state(pipeline.PipelineUserType.ProducerConsumer, 3)
        for step in range(4):
            state.reverse()
            out[step, 0], out[step, 1], out[step, 2] = state.index, state.phase, state.count

    out = np.zeros((4, 3), np.int32)
    in_kernel(body, out)
    assert out.tolist() == [[2, 0, -1], [1, 0, -2], [0, 0, -3], [2, 1, -4]]


def test_numbers_are_sent_to_another_block():
    @cute.kernel
    def kernel(out):
        rank, cells = arch.block_idx_in_cluster(), utils.SmemAllocator().allocate_array(Int32, 2, 8)
        agent = pipeline.PipelineOp.TmaLoad, threads(1)
        full = pipeline.MbarrierArray(pipeline.alloc_reserved_mbarrier(1, 1), 1, agent, 8)
        pipeline.pipeline_init_arrive(2)
        pipeline.pipeline_init_wait(2)
        full.arrive(0)
        if thread() == 0:
            arch.store_async_dsmem(cells, (rank, rank + 10), full.get_barrier(0), 1 - rank)
            full.wait(0, 0)
            out[rank, 0], out[rank, 1] = cells[0], cells[1]
        pipeline.NamedBarrier(1, 32).wait_unaligned()
        pipeline.agent_sync(pipeline.Agent.ThreadBlockCluster)

    out = np.zeros((2, 2), np.int32)
    run(cute.jit(lambda out: kernel(out).launch(grid=2, block=32, cluster=(2, 1, 1))), out)
    assert out.tolist() == [[1, 11], [0, 10]]


def test_a_block_copies_a_tile_that_it_prefetched():
    @cute.kernel
    def kernel(source, target):
        ring, _, tiles = place(source)
        cute.prefetch(source[0], tiles[None, 1, 0])
        loads = pipeline.PipelineTmaAsync.create(
            num_stages=1, producer_group=threads(1), consumer_group=threads(1), tx_count=8192
        )
        tile, stage = ring[None, None, 0], loads.make_producer().acquire()
        lower = cute.local_tile(source[1], TILE, (1, 0))
        utils.block_copy(source[0], lower, tile, tma_bar_ptr=stage.barrier)
        loads.make_consumer().wait()
        utils.block_copy(target[0], tile, cute.local_tile(target[1], TILE, (0, 0)))
        arch.cp_async_bulk_commit_group()
        arch.cp_async_bulk_wait_group(0)

    @cute.jit
    def host(a, b):
        load, store = cpasync.CopyBulkTensorTileG2SOp(), cpasync.CopyBulkTensorTileS2GOp()
        ring = describe(store, b)[2]
        coordinates = cute.composition(cute.make_identity_layout(b.shape), TILE)
        target = cpasync.make_tiled_tma_atom(store, b, ring, coordinates)
        kernel(describe(load, a), (target.atom, target.tma_tensor)).launch(grid=1, block=32)

    a, b = integers(128, 64), integers(64, 64)
    run(host, a, b)
    assert (b == a[64:]).all()


def test_a_mask_has_the_blocks_along_a_mode():
    blocks, masks = cute.make_layout((1, 2, 2, 1)), []
    for mode in (1, 2):
        masks.append(cpasync.create_tma_multicast_mask(blocks, (0, 1, 0, 0), mode))
    assert list(map(int, masks)) == [0b0011, 0b1010]
    with pytest.raises(fc.UnsupportedError, match="Blackwell"):
        cpasync.CopyBulkTensorTileG2SOp(cute.nvgpu.tcgen05.CtaGroup.TWO)


def test_a_tensor_may_claim_vast_extents():
    @cute.jit
    def host(a):
        layout = cute.make_layout((2**30, a.shape[1], 2**31 - 1), stride=(64, 1, 64))
        _, coordinates, _ = describe(
            cpasync.CopyBulkTensorTileG2SOp(), cute.make_tensor(a.iterator, layout)
        )
        shapes.append(coordinates.shape[::2])

    shapes = []
    run(host, integers(64, 64))
    assert shapes == [(2**30, 2**31 - 1)]
