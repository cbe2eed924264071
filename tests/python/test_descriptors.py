"""TMA descriptors that a kernel changes, the grouped scheduler, and plain bulk copies."""

import itertools

import numpy as np
import pytest
from test_hopper import TILE, barriers, describe, integers, place, run
from values import aligned, in_kernel, thread

import ferrocute as fc
import ferrocute.cute as cute
from ferrocute import Float16, Int32, Int64, utils
from ferrocute._mlir.dialects import nvvm
from ferrocute.cute.nvgpu import cpasync
from ferrocute.cute.runtime import from_dlpack

GMEM, SMEM = utils.TensorMapUpdateMode


def run_on_gpu(host, *arrays):
    torch = pytest.importorskip("torch")
    if torch.cuda.get_device_capability() != (9, 0):
        pytest.skip("needs an sm_90 GPU")
    copies = [torch.from_numpy(array).cuda() for array in arrays]
    tensors = [from_dlpack(copy, assumed_align=16).mark_layout_dynamic() for copy in copies]
    cute.compile(host, *tensors)(*tensors)
    for array, copy in zip(arrays, copies, strict=True):
        array[...] = copy.cpu().numpy()


EVERYWHERE = pytest.mark.parametrize("run", [run, pytest.param(run_on_gpu, marks=pytest.mark.gpu)])


def walk(params, tile, sizes, count):
    state, grid = utils.create_initial_search_state(), cute.arch.grid_dim()
    arguments = params, cute.arch.block_idx(), grid, tile, state, count, sizes
    return utils.StaticPersistentGroupTileScheduler.create(*arguments)


@cute.kernel
def add_group(source, target, params, memory, table, maps, mode: fc.Constexpr):
    """Adds its number to each matrix. A row of the table is M, N, K, and a start and a stride."""
    manager, block = utils.TensorMapManager(mode, 128), cute.arch.block_idx()[2]
    ring, to_ring, tiles = place(source)
    sides = cute.group_modes(ring, 0, 2), cute.group_modes(cute.flat_divide(target[1], TILE), 0, 2)
    from_ring, outputs = cpasync.tma_partition(target[0], 0, cute.make_layout(1), *sides)
    places = [manager.get_tensormap_ptr(maps[2 * block + i, None].iterator) for i in (0, 1)]
    staged = [utils.SmemAllocator().allocate_array(Int64, 16, byte_alignment=128) for _ in (0, 1)]
    atoms, arrived = (source[0], target[0]), barriers(1)
    for atom, where in zip(atoms, staged if mode == SMEM else places, strict=True):
        manager.init_tensormap_from_atom(atom, where, 0)
    manager.fence_tensormap_initialization()
    with cute.arch.elect_one():
        cute.arch.mbarrier_init(arrived, 1)
    cute.arch.mbarrier_init_fence()

    schedule, last = walk(params, (*TILE, 1), table, table.shape[0]), Int32(-1)
    work = schedule.initial_work_tile_info()
    while work.is_valid_tile:
        found = work.group_search_result
        group, row, column = found.group_idx, found.cta_tile_idx_m, found.cta_tile_idx_n
        if group != last:
            shape = found.problem_shape_m, found.problem_shape_n
            layout = cute.make_layout(shape, stride=(table[group, 4], 1))
            matrices = [
                cute.make_tensor(memory[side, None].iterator + table[group, 3], layout)
                for side in (0, 1)
            ]
            manager.update_tensormap(matrices, atoms, places, 0, staged)
            for where in places:
                manager.fence_tensormap_update(where)
        with cute.arch.elect_one():
            cute.arch.mbarrier_arrive_and_expect_tx(arrived, 2 * cute.size(TILE))
        if fc.const_expr(mode == SMEM):
            sides = tiles[None, row, column], to_ring[None, 0]
            cute.copy(atoms[0], *sides, tma_bar_ptr=arrived, tma_desc_ptr=places[0])
        else:
            operands = ring.iterator, places[0], [column * 64, row * 64], arrived, []
            nvvm.CpAsyncBulkTensorGlobalToSharedClusterOp(
                *operands, mode=nvvm.TMALoadMode.TILE, predicate=nvvm.elect_sync()
            )
        cute.arch.mbarrier_wait(arrived, schedule.num_tiles_executed % 2)
        for i in range(thread(), cute.size(TILE), 32):
            ring[i] += Float16(group)
        cute.arch.fence_proxy("async.shared")
        cute.arch.sync_warp()
        cute.copy(atoms[1], from_ring[None, 0], outputs[None, row, column], tma_desc_ptr=places[1])
        cute.arch.cp_async_bulk_commit_group()
        cute.arch.cp_async_bulk_wait_group(0, read=True)
        cute.arch.sync_warp()
        last = group
        schedule.advance_to_next_work()
        work = schedule.get_current_work()


def add_groups(run, mode, table, first=(8, 8)):
    @cute.jit
    def host(first, memory, table, maps):
        ops = cpasync.CopyBulkTensorTileG2SOp(), cpasync.CopyBulkTensorTileS2GOp()
        params = utils.PersistentTileSchedulerParams((1, 1, 100), (1, 1, 1))
        kernel = add_group(*(describe(op, first) for op in ops), params, memory, table, maps, mode)
        kernel.launch(grid=params.get_grid_shape(2), block=32)

    memory, maps = integers(2, 40000), aligned(np.zeros((4, 16), np.int64), 128)
    expected = memory.copy()
    run(host, integers(*first), memory, aligned(np.array(table, np.int32)), maps)
    for group, (m, n, _, start, stride) in enumerate(table):
        at = start + np.arange(m)[:, None] * stride + np.arange(n)
        expected[1, at] = expected[0, at] + group
    np.testing.assert_array_equal(memory, expected)


@EVERYWHERE
@pytest.mark.parametrize(("mode", "first"), [(GMEM, (8, 8)), (SMEM, (1024, 1024))])
def test_a_descriptor_follows_the_group(run, mode, first):
    table = [(70, 136, 1, 0, 144), (0, 8, 1, 0, 8), (1, 8, 1, 10240, 3), (130, 40, 1, 10304, 200)]
    add_groups(run, mode, table, first)


@pytest.mark.parametrize(
    ("row", "rule"),
    [
        ((2, 8, 1, 4, 8), "aligned to 16 bytes"),
        ((2, 8, 1, 0, 12), "each stride of the new tensor"),
        ((2, 8, 1, 64, -8), "each stride of the new tensor"),
        ((2, 4, 1, 0, 8), "stores whole 16-byte chunks"),
    ],
)
def test_a_new_tensor_that_breaks_a_rule_traps(row, rule):
    with pytest.raises(RuntimeError, match=rf"(?s)test_descriptors\.py:\d+.*{rule}"):
        add_groups(run, GMEM, [row])


@pytest.mark.parametrize(
    ("change", "message"),
    [
        (lambda a: a[0, None], "in the modes"),
        (lambda a: cute.recast_tensor(a, fc.BFloat16), "is for f16"),
        (lambda a: cute.make_tensor(a.iterator, cute.make_layout((8, 8), stride=(16, 2))), "of 1"),
    ],
)
def test_a_new_tensor_must_be_like_the_first(change, message):
    @cute.kernel
    def kernel(atom, a):
        cpasync.update_tma_descriptor(atom, change(a), a.iterator)

    @cute.jit
    def host(a):
        kernel(describe(cpasync.CopyBulkTensorTileG2SOp(), a)[0], a).launch(grid=1, block=32)

    with pytest.raises(fc.CompileError, match=message):
        run(host, integers(64, 64))


@pytest.mark.parametrize("cluster", [(1, 1), (2, 1), (2, 2)])
def test_each_tile_of_each_group_is_dealt_once(cluster):
    tile = (8 * cluster[0], 4 * cluster[1], 16)

    @cute.kernel
    def kernel(params, sizes, seen):
        schedule = walk(params, tile, sizes, 40)
        work = schedule.initial_work_tile_info()
        while work.is_valid_tile:
            found = work.group_search_result
            place = found.group_idx, found.cta_tile_idx_m, found.cta_tile_idx_n
            seen[place] += 1000 * found.problem_shape_k + found.cta_tile_count_k + 1
            schedule.advance_to_next_work()
            work = schedule.get_current_work()

    @cute.jit
    def host(sizes, seen):
        params = utils.PersistentTileSchedulerParams((*cluster, 10**6), (*cluster, 1))
        kernel(params, sizes, seen).launch(grid=params.get_grid_shape(7), block=1)

    sizes = np.random.default_rng(1).integers(-5, 33, (40, 4), np.int32).clip(0)
    seen, expected = aligned(np.zeros((2, 40, 4, 8), np.int32))
    run(host, aligned(sizes), seen)
    for group, (m, n, k, _) in enumerate(sizes):
        rows, columns = -(-m // tile[0]) * cluster[0], -(-n // tile[1]) * cluster[1]
        expected[group, :rows, :columns] = 1000 * k + -(-k // 16) + 1
    np.testing.assert_array_equal(seen, expected)


def test_a_walk_of_known_length_stays_a_loop():
    @cute.jit
    def body(out):
        params = utils.PersistentTileSchedulerParams((1, 1, 50), (1, 1, 1))
        schedule = utils.StaticPersistentTileScheduler.create(params, (0, 0, 0), (1, 1, 1))
        work = schedule.initial_work_tile_info()
        while work.is_valid_tile:
            out[work.tile_idx[2]] = 7
            schedule.advance_to_next_work()
            work = schedule.get_current_work()

    out = np.zeros(51, np.int32)
    assert in_kernel(body, out).count("st.global") == 1
    assert out.tolist() == [7] * 50 + [0]


def test_a_search_can_go_back():
    numbers = [5, 0, 6, 2, 9]

    def body(sizes, out):
        params = utils.PersistentTileSchedulerParams((1, 1, 7), (1, 1, 1))
        state = utils.create_initial_search_state()
        helper = utils.GroupedGemmTileSchedulerHelper(3, params, (1, 1, 2), state)
        for i, number in enumerate(numbers):
            out[i, 0], out[i, 1] = helper.search_cluster_tile_count_k((0, 0, number), sizes)
            out[i, 2] = Int32(helper.search_state.found)

    out = np.zeros((5, 3), np.int32)
    in_kernel(body, np.array([[2, 1, 1], [2, 2, 4], [1, 1, 5]], np.int32), out)
    assert out.tolist() == [[1, 2, 1], [0, 1, 1], [2, 3, 1], [1, 2, 1], [2, 3, 0]]


def test_a_kernel_follows_a_table_of_pointers():
    def follow(table):
        cute.make_ptr(Int32, table[thread()], fc.AddressSpace.gmem).store(thread() + 1)

    # The first is on the heap, and the second in a mapping of its own.
    outputs = [np.zeros(size, np.int32) for size in (1, 1 << 24)]
    in_kernel(follow, np.array([it.ctypes.data for it in outputs]), block=2)
    assert [it[0] for it in outputs] == [1, 2]
    with pytest.raises(RuntimeError, match="outside every argument"):
        in_kernel(follow, np.array([8]))


def test_a_loaded_index_is_no_pointer():
    def gather(indices, x):
        x[0] = x[indices[0]]

    with pytest.raises(RuntimeError, match="outside every argument"):
        in_kernel(gather, np.array([4]), np.zeros(4, np.uint8))


@cute.kernel
def relay(source, target, blocks: fc.Constexpr):
    """The first block loads 4 rows of 24 for all, and each stores them in one piece."""
    layout = cute.make_layout((4, 24), stride=(24, 1))
    shared, arrived = utils.SmemAllocator().allocate_tensor(Float16, layout, 16), barriers(1)
    rows = cute.make_tensor(source.iterator, cute.make_layout((4, 24), stride=(40, 1)))
    block = cute.arch.block_idx()[0]
    cute.arch.mbarrier_init(arrived, 1)
    cute.arch.mbarrier_init_fence()
    cute.arch.mbarrier_arrive_and_expect_tx(arrived, 192)
    cute.arch.cluster_arrive()
    cute.arch.cluster_wait()
    op = cpasync.CopyBulkG2SMulticastOp() if blocks > 1 else cpasync.CopyBulkG2SOp()
    if block == 0:
        mask = {"mcast_mask": 2**blocks - 1} if fc.const_expr(blocks > 1) else {}
        cute.copy(cute.make_copy_atom(op, Float16), rows, shared, mbar_ptr=arrived, **mask)
    cute.arch.mbarrier_wait(arrived, 0)
    run = cute.make_layout(cute.assume(target.shape[1], 8))
    sides = (cute.make_tensor(it, run) for it in (shared.iterator, target.iterator + 96 * block))
    cute.copy(cute.make_copy_atom(cpasync.CopyBulkS2GOp(), Float16, num_bits_per_copy=512), *sides)
    cute.arch.cp_async_bulk_commit_group()
    cute.arch.cp_async_bulk_wait_group(0)
    cute.arch.cluster_arrive()
    cute.arch.cluster_wait()


@EVERYWHERE
@pytest.mark.parametrize("blocks", [1, 2])
def test_bulk_copies_move_runs(run, blocks):
    @cute.jit
    def host(source, target):
        relay(source, target, blocks).launch(grid=blocks, block=1, cluster=(blocks, 1, 1))

    source, target = integers(4, 40), integers(blocks, 96)
    run(host, source, target)
    assert target.tolist() == [[*itertools.chain(*source[:, :24])]] * blocks


@pytest.mark.parametrize(
    ("offset", "layout", "settings", "message"),
    [
        (1, ((8,), (1,)), {}, "aligned to 16 bytes"),
        (0, ((4,), (1,)), {}, "multiples of 16 bytes"),
        (0, ((8,), (2,)), {}, "runs of 1 elements"),
        (0, ((8,), (1,)), {"mcast_mask": 1}, "takes no `mcast_mask`"),
    ],
)
def test_a_bulk_copy_is_checked(offset, layout, settings, message):
    def body(x):
        shape, stride = layout
        shared = utils.SmemAllocator().allocate_tensor(Float16, cute.make_layout(shape), 16)
        target = cute.make_tensor(x.iterator + offset, cute.make_layout(shape, stride=stride))
        atom = cute.make_copy_atom(cpasync.CopyBulkS2GOp(), Float16)
        cute.copy(atom, shared, target, **settings)

    with pytest.raises(fc.CompileError, match=message):
        in_kernel(body, integers(64), arch="sm_90a")
