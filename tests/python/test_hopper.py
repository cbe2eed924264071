"""TMA, wgmma, clusters, pipelines and the tile scheduler, on the simulator."""

import numpy as np
import pytest
from values import aligned, in_kernel, thread

import ferrocute as fc
import ferrocute.cute as cute
from ferrocute import Float16, Float32, Int32, Int64, pipeline, utils
from ferrocute.cute.nvgpu import cpasync, warpgroup
from ferrocute.cute.runtime import from_dlpack
from ferrocute.utils import LayoutEnum, hopper_helpers

ACCUMULATE, TILE = warpgroup.Field.ACCUMULATE, (64, 64)


def integers(*shape, dtype=np.float16):
    return aligned(np.random.default_rng(shape).integers(-3, 4, shape).astype(dtype))


def run(host, *arrays, arch="sm_90a"):
    tensors = [from_dlpack(array, assumed_align=16).mark_layout_dynamic() for array in arrays]
    with fc.simulate():
        compiled = cute.compile(host, *tensors, options=f"--gpu-arch {arch}")
        compiled(*tensors)


def describe(op, tensor, stages=1, blocks=1):
    order = LayoutEnum.from_tensor(tensor)
    ring = hopper_helpers.make_smem_layout_epi(tensor.element_type, order, TILE, stages)
    return *cpasync.make_tiled_tma_atom(op, tensor, ring, TILE, num_multicast=blocks), ring


def place(matrix, share=0, blocks=1):
    """A ring in shared memory, its partition, and that of all tiles."""
    atom, coordinates, layout = matrix
    ring = utils.SmemAllocator().allocate_tensor(atom.value_type, layout.outer, 1024, layout.inner)
    sides = (
        cute.group_modes(ring, 0, 2),
        cute.group_modes(cute.flat_divide(coordinates, TILE), 0, 2),
    )
    return ring, *cpasync.tma_partition(atom, share, cute.make_layout(blocks), *sides)


def barriers(count):
    return utils.SmemAllocator().allocate_array(Int64, count)


def threads(count):
    return pipeline.CooperativeGroup(pipeline.Agent.Thread, count)


@cute.kernel
def multiply(a, b, c, mma, pair: fc.Constexpr):
    """A warpgroup sums a tile of C. The blocks of a pair share each tile of B."""
    row, column, _ = cute.arch.block_idx()
    ring_a, to_a, from_a = place(a)
    ring_b, to_b, from_b = place(b, cute.arch.block_idx_in_cluster(), pair)
    ring_c, from_c, to_c = place(c)
    producer, consumer = pipeline.PipelineTmaAsync.create(
        num_stages=2,
        producer_group=threads(1),
        consumer_group=threads(4 * pair),
        tx_count=2 * 2 * cute.size(TILE),
        barrier_storage=barriers(4),
        cta_layout_vmnk=cute.make_layout((1, pair, 1, 1)),
    ).make_participants()
    if cute.arch.warp_idx() == 4:
        for k in range(from_a.shape[2]):
            stage = producer.acquire_and_advance(producer.try_acquire())
            cute.copy(
                a[0], from_a[None, row, k], to_a[None, stage.index], tma_bar_ptr=stage.barrier
            )
            sides = from_b[None, column, k], to_b[None, stage.index]
            cute.copy(b[0], *sides, tma_bar_ptr=stage.barrier, mcast_mask=2**pair - 1)
        producer.tail()
    else:
        x = mma.make_fragment_A(mma.get_slice(0).partition_A(ring_a))
        y = mma.make_fragment_B(mma.get_slice(0).partition_B(ring_b))
        sums = mma.make_fragment_C(mma.partition_shape_C(TILE))
        sums.fill(100)
        for _k in range(from_a.shape[2]):
            held = consumer.wait_and_advance()
            warpgroup.fence()
            cute.gemm(
                mma, sums, x[None, None, None, held.index], y[None, None, None, held.index], sums
            )
            mma.set(ACCUMULATE, True)
            warpgroup.commit_group()
            warpgroup.wait_group(0)
            held.release()
        mma.get_slice(thread()).partition_C(ring_c[None, None, 0]).store(sums.load())
        cute.arch.fence_proxy("async.shared", space="cta")
        pipeline.arrive_and_wait(1, 128)
        if cute.arch.warp_idx() == 0:
            stores = pipeline.PipelineTmaStore.create(num_stages=1, producer_group=threads(32))
            cute.copy(c[0], from_c[None, 0], to_c[None, row, column])
            stores.producer_commit()
            stores.producer_tail()


@pytest.mark.parametrize("pair, is_transposed, is_added", [(1, False, False), (2, True, True)])
def test_a_warp_specialised_gemm_on_ragged_matrices(pair, is_transposed, is_added):
    a, b = (integers(200, n).T if is_transposed else integers(n, 200) for n in (104, 72))
    c = integers(104, 72, dtype=np.float32)
    expected = a.astype(np.float64) @ b.T + c * is_added
    store = cpasync.CopyReduceBulkTensorTileS2GOp if is_added else cpasync.CopyBulkTensorTileS2GOp

    @cute.jit
    def host(a, b, c):
        major = LayoutEnum.from_tensor(a).sm90_mma_major_mode()
        op = warpgroup.MmaF16BF16Op(
            Float16, Float32, (*TILE, 16), warpgroup.OperandSource.SMEM, major, major
        )
        a = describe(cpasync.CopyBulkTensorTileG2SOp(), a, 2)
        b = describe(cpasync.CopyBulkTensorTileG2SMulticastOp(), b, 2, pair)
        call = multiply(a, b, describe(store(), c), cute.make_tiled_mma(op), pair)
        call.launch(grid=(2, 2, 1), block=160, cluster=(pair, 1, 1))

    run(host, a, b, c)
    assert (c == expected).all()


def test_the_layouts_of_operands():
    a = hopper_helpers.make_smem_layout_a(LayoutEnum.ROW_MAJOR, (128, 256, 64), Float16, 3)
    b = hopper_helpers.make_smem_layout_b(LayoutEnum.COL_MAJOR, (128, 256, 64), Float16, 3)
    c = hopper_helpers.make_smem_layout_epi(Float16, LayoutEnum.ROW_MAJOR, (64, 32), 4)
    assert str(a) == "S<3,4,3> o 0 o ((8,16),(64,1),(1,3)):((64,512),(1,0),(0,8192))"
    assert str(b) == "S<3,4,3> o 0 o ((64,4),(8,8),(1,3)):((1,4096),(64,512),(0,16384))"
    assert str(c) == "S<2,4,3> o 0 o ((8,8),(32,1),(1,4)):((32,256),(1,0),(0,2048))"


@pytest.mark.parametrize("band, along_m", [(1, True), (1, False), (2, True), (4, False)])
def test_the_scheduler_gives_each_tile_once(band, along_m):
    @cute.kernel
    def kernel(visits, params):
        place = cute.arch.block_idx(), cute.arch.grid_dim()
        scheduler = utils.StaticPersistentTileScheduler.create(params, *place)
        work = scheduler.initial_work_tile_info()
        while work.is_valid_tile:
            if cute.elem_less(work.tile_idx, visits.shape):
                with cute.arch.elect_one():
                    cute.arch.atomic_add(visits.iterator + visits.layout(work.tile_idx), 1)
            scheduler.advance_to_next_work()
            work = scheduler.get_current_work()

    @cute.jit
    def host(visits):
        params = utils.PersistentTileSchedulerParams(visits.shape, (2, 1, 1), band, along_m)
        grid = utils.StaticPersistentTileScheduler.get_grid_shape(params, 4)
        kernel(visits, params).launch(grid=grid, block=32, cluster=(2, 1, 1))

    visits = aligned(np.zeros((5, 3, 2), np.int32))
    run(host, visits)
    assert (visits == 1).all()


def test_blocks_of_a_cluster_signal_and_read_each_other():
    @cute.kernel
    def kernel(out):
        arch, ready = cute.arch, barriers(1)
        own, rank = utils.SmemAllocator().allocate(Int32), arch.block_idx_in_cluster()
        arch.mbarrier_init(ready, 3)
        pipeline.pipeline_init_arrive((2, 1))
        pipeline.pipeline_init_wait((2, 1))
        own.store(arch.block_idx()[0])
        arch.mbarrier_arrive(ready, 1 - rank, arrive_count=2, scope="cluster")
        arch.mbarrier_arrive_and_expect_tx(ready, 0)
        arch.mbarrier_wait(ready, 0)
        arch.fence_acq_rel_cluster()
        facts = arch.map_dsmem_ptr(own, 1 - rank).load(), arch.cluster_idx()[0]
        facts += (
            arch.cluster_dim()[0],
            arch.cluster_size(),
            Int32(arch.mbarrier_test_wait(ready, 0)),
        )
        for column in fc.range_constexpr(5):
            out[arch.block_idx()[0], column] = facts[column]
        arch.cluster_arrive()
        arch.cluster_wait()

    @cute.jit
    def host(out):
        kernel(out).launch(grid=6, block=1, cluster=2)

    out = integers(6, 5, dtype=np.int32)
    run(host, out)
    assert out.tolist() == [[block ^ 1, block // 2, 3, 2, 1] for block in range(6)]


def test_warps_take_turns_and_pass_values_through_a_ring():
    @cute.jit
    def body(out):
        warp, cells = cute.arch.warp_idx(), utils.SmemAllocator().allocate_tensor(Int32, 3)
        order = pipeline.PipelineOrder.create(
            depth=1,
            length=2,
            group_id=warp,
            producer_group=threads(32),
            barrier_storage=barriers(2),
        )
        producer, consumer = pipeline.PipelineAsync.create(
            num_stages=3,
            producer_group=threads(32),
            consumer_group=threads(32),
            barrier_storage=barriers(6),
        ).make_participants()
        for step in range(7):
            order.wait()
            with cute.arch.elect_one():
                out[7] = out[7] * 2 + warp
            order.arrive()
            if warp == 0:
                stage = producer.acquire_and_advance()
                with cute.arch.elect_one():
                    cells[stage.index] = step * step
                stage.commit()
            else:
                held = consumer.wait_and_advance(consumer.try_wait())
                with cute.arch.elect_one():
                    out[held.count] = cells[held.index]
                held.release()

    out = np.zeros(8, np.int32)
    in_kernel(body, out, block=64, arch="sm_90a")
    assert out.tolist() == [*(step * step for step in range(7)), int("01" * 7, 2)]


def test_the_simulator_has_room_for_clusters():
    with fc.simulate():
        device = utils.HardwareInfo()
        assert (
            device.get_max_active_clusters(2) == device.get_device_multiprocessor_count() // 2 > 0
        )


@pytest.mark.parametrize(
    "mistake, message",
    [
        (lambda atom, tile, to: cute.copy(atom, tile, to), "needs `tma_bar_ptr`"),
        (lambda atom, tile, to: cute.copy(atom, tile, to, mbar_ptr=barriers(1)), "no `mbar_ptr`"),
        (lambda atom, tile, to: cute.copy(atom, tile, to, tma_desc_ptr=barriers(1)), "in gmem"),
        (
            lambda atom, tile, to: cute.copy(
                atom,
                cute.composition(tile, cute.make_layout((64, 64), stride=(64, 1))),
                to,
                tma_bar_ptr=barriers(1),
            ),
            "in the order of its shared memory",
        ),
        (
            lambda atom, tile, to: cute.copy(
                atom,
                tile,
                cute.make_tensor(cute.recast_ptr(to.iterator), to.layout),
                tma_bar_ptr=barriers(1),
            ),
            "type and layout",
        ),
        (lambda *_: pipeline.PipelineTmaUmma.create(), "PipelineTmaUmma"),
        (lambda *_: cpasync.CopyBulkS2GByteMaskOp(), "CopyBulkS2GByteMaskOp"),
    ],
)
def test_a_mistake_is_named(mistake, message):
    @cute.kernel
    def kernel(matrix):
        _, shared, tiles = place(matrix)
        mistake(matrix[0], tiles[None, 0, 0], shared[None, 0])

    @cute.jit
    def host(a):
        kernel(describe(cpasync.CopyBulkTensorTileG2SOp(), a)).launch(grid=1, block=32)

    with pytest.raises(fc.CompileError, match=message):
        run(host, integers(64, 64))


def test_an_older_target_is_refused():
    with pytest.raises(fc.CompileError, match="sm_90"):
        in_kernel(lambda: warpgroup.fence(), arch="sm_89")
