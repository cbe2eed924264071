"""Kernels with one mistake each, which `bug` switches on. An error must name each marked line.

As a program, this runs the kernels that it is given by name on the GPU: `planted.py 1 NAME...`.
"""

import ctypes
import inspect
import sys
from dataclasses import dataclass
from typing import Any

import numpy as np
from values import aligned, thread

import ferrocute as fc
import ferrocute.cute as cute
from ferrocute import Constexpr, Float16, Float32, Int32, Int64, const_expr, utils
from ferrocute.cute import arch
from ferrocute.cute.nvgpu import cpasync, warp, warpgroup
from ferrocute.cute.runtime import from_dlpack, make_ptr
from ferrocute.utils import LayoutEnum, hopper_helpers

SIZE, TILE = 128, (64, 64)
TILE_BYTES = 2 * 64 * 64


@dataclass
class Case:
    kernel: Any
    words: str
    lines: list[int]
    threads: int
    blocks: int
    has_tiles: bool
    # The tool of compute-sanitizer that can judge it. None sees a race with an atomic, across named
    # barriers, between blocks or with TMA, or whole warps that skip a barrier.
    tool: str | None


CASES: dict[str, Case] = {}


def case(words, tool=None, threads=SIZE, blocks=1):
    def add(function):
        source, first = inspect.getsourcelines(function)
        lines = [first + i for i, text in enumerate(source) if text.endswith("# <-\n")]
        has_tiles = "tiles" in inspect.signature(function).parameters
        kernel = cute.kernel(function)
        CASES[function.__name__] = Case(kernel, words, lines, threads, blocks, has_tiles, tool)
        return function

    return add


def shared(shape=SIZE, dtype=Float32):
    return utils.SmemAllocator().allocate_tensor(dtype, cute.make_layout(shape), 16)


def word(tensor, index):
    return cute.make_tensor(tensor.iterator + index, cute.make_layout(1))


def copy_async():
    return cute.make_copy_atom(cpasync.CopyG2SOp(), Float32, num_bits_per_copy=32)


@cute.jit
def new_barrier(arrivals):
    barrier = utils.SmemAllocator().allocate_array(Int64, 1)
    if thread() == 0:
        arch.mbarrier_init(barrier, arrivals)
        arch.mbarrier_init_fence()
    arch.sync_threads()
    return barrier


def place(matrix):
    """A tile in shared memory, and the two sides of its TMA copy."""
    atom, coordinates, layout = matrix
    tile = utils.SmemAllocator().allocate_tensor(Float16, layout.outer, 1024, layout.inner)
    whole = cute.group_modes(cute.flat_divide(coordinates, TILE), 0, 2)
    near, far = cpasync.tma_partition(
        atom, 0, cute.make_layout(1), cute.group_modes(tile, 0, 2), whole
    )
    return tile[None, None, 0], near[None, 0], far[None, 0, 0]


@cute.jit
def loaded(matrix):
    tile, near, far = place(matrix)
    barrier = new_barrier(1)
    if thread() < 32:
        with arch.elect_one():
            arch.mbarrier_arrive_and_expect_tx(barrier, TILE_BYTES)
        cute.copy(matrix[0], far, near, tma_bar_ptr=barrier)
    arch.mbarrier_wait(barrier, 0)
    return tile


def square(tile):
    """The operands of `cute.gemm` for a tile times its transpose."""
    major, source = LayoutEnum.ROW_MAJOR.sm90_mma_major_mode(), warpgroup.OperandSource.SMEM
    op = warpgroup.MmaF16BF16Op(Float16, Float32, (*TILE, 16), source, major, major)
    mma = cute.make_tiled_mma(op)
    mma.set(warpgroup.Field.ACCUMULATE, True)
    sums, part = mma.make_fragment_C(mma.partition_shape_C(TILE)), mma.get_slice(0)
    sums.fill(0)
    a, b = mma.make_fragment_A(part.partition_A(tile)), mma.make_fragment_B(part.partition_B(tile))
    warpgroup.fence()
    return mma, sums, a, b, sums


@case(r"thread \(127, 0, 0\).* a read .*`x` .*index \(128\) of shape \(128\)", "memcheck")
def a_read_past_the_end(x, out, bug: Constexpr):
    out[thread()] = x[thread() + bug]  # <-


@case(r"thread \(0, 0, 0\).* a write .*`out` .*index \(-1\)", "memcheck")
def a_write_before_the_start(x, out, bug: Constexpr):
    out[thread() - bug] = x[thread()]  # <-


@case(r"block \(1, 0, 0\), thread \(32, 0, 0\).*`out`.*index \(128\)", "memcheck", 96, 2)
def a_last_block_without_a_guard(x, out, bug: Constexpr):
    index = arch.block_idx()[0] * 96 + thread()
    if index < SIZE + 64 * bug:
        out[index] = 1.0  # <-


@case(r"not aligned to 16 bytes.*`x`.*index \(1\)", "memcheck", 16)
def a_misaligned_vector(x, out, bug: Constexpr):
    address = (x.iterator + 4 * thread() + Int32(x[1]) * bug).toint()
    pointer = cute.make_ptr(Float32, address, cute.AddressSpace.gmem, 16)
    values = cute.make_tensor(pointer, cute.make_layout(4)).load()  # <-
    out[thread()] = values[0] + values[1] + values[2] + values[3]


@case(r"a write of 4 bytes at byte \d+ of the block's shared memory is outside", "memcheck")
def a_write_outside_shared_memory(x, out, bug: Constexpr):
    tile = shared()
    tile[thread() * (1 + 15 * bug)] = x[thread()]  # <-
    arch.sync_threads()
    out[thread()] = tile[SIZE - 1 - thread()]


@case(r"byte 2 of the block's shared memory is not aligned to 4", "memcheck", 32)
def a_misaligned_word_in_shared_memory(x, out, bug: Constexpr):
    halves = shared(2 * SIZE, Float16)
    address = (halves.iterator + 2 * thread() + Int32(x[1]) * bug).toint()
    cute.make_ptr(Float32, address, cute.AddressSpace.smem, 4).store(x[thread()])  # <-
    arch.sync_threads()
    out[thread()] = Float32(halves[thread()])


@case(r"stores in global memory depends on uninitialised.*thread \(100, 0, 0\) read byte 400")
def a_tail_that_was_not_filled(x, out, bug: Constexpr):
    tile = shared()
    if thread() < SIZE - 28 * bug:
        tile[thread()] = x[thread()]
    arch.sync_threads()
    value = tile[thread()]  # <-
    out[thread()] = value * 2 + 1  # <-


@case(r"uninitialised.*thread \(31, 0, 0\) read", threads=32)
def a_maximum_over_one_too_many(x, out, bug: Constexpr):
    tile = shared()
    if thread() < 32 - bug:
        tile[thread()] = x[thread()]
    arch.sync_warp()
    value = tile[thread()]  # <-
    greatest = arch.warp_reduction_max(value)
    if thread() == 0:
        out[0] = greatest  # <-


@case(r"this address depends on uninitialised")
def an_index_that_was_not_set(x, out, bug: Constexpr):
    indices = shared(SIZE, Int32)
    if thread() < SIZE - bug:
        indices[thread()] = thread()
    arch.sync_threads()
    index = indices[SIZE - 1 - thread()]  # <-
    out[thread()] = x[index % SIZE]  # <-


@case(r"this condition depends on uninitialised")
def a_flag_that_was_not_cleared(x, out, bug: Constexpr):
    flags = shared(2, Int32)
    if thread() == 0:
        flags[bug] = 0
    arch.sync_threads()
    if flags[0] == 7:  # <-
        out[thread()] = 1.0  # <-


@case(r"uninitialised")
def a_histogram_that_was_not_cleared(x, out, bug: Constexpr):
    bins = shared(8, Int32)
    if thread() < 8 - bug:
        bins[thread()] = 0
    arch.sync_threads()
    arch.atomic_add(bins.iterator + thread() % 8, 1)  # <-
    arch.sync_threads()
    out[thread()] = Float32(bins[thread() % 8])  # <-


@case(r"uninitialised", threads=32)
def a_factor_that_was_not_padded(x, out, bug: Constexpr):
    """Only the first rows of the product are stored, so only those of A need to be whole."""
    a, b = shared((16, 16), Float16), shared((8, 16), Float16)
    if thread() < 16 - bug:
        for row in fc.range_constexpr(4):
            a[row, thread()] = Float16(1)
    if thread() < 16:
        b[None, thread()].fill(1)
    arch.sync_warp()
    mma = cute.make_tiled_mma(warp.MmaF16BF16Op(Float16, Float32, (16, 8, 16)))
    mine = mma.get_slice(thread())
    left, right = mine.partition_A(a), mine.partition_B(b)
    held_a, held_b = mma.make_fragment_A(left), mma.make_fragment_B(right)
    held_a.store(left.load())  # <-
    held_b.store(right.load())
    sums = mma.make_fragment_C(mma.partition_shape_C((16, 8)))
    sums.fill(0)
    cute.gemm(mma, sums, held_a, held_b, sums)
    if thread() < 16:
        out[thread()] = sums[0]  # <-


@case(r"a race: this write .* and the read by thread \(\d+, 0, 0\)", "racecheck")
def a_reversal_without_a_barrier(x, out, bug: Constexpr):
    tile = shared()
    tile[thread()] = x[thread()]  # <-
    if const_expr(not bug):
        arch.sync_threads()
    out[thread()] = tile[(thread() + 32) % SIZE]  # <-


@case(r"a race: this read .* and the write by thread \(0, 0, 0\)", "racecheck")
def a_broadcast_without_a_barrier(x, out, bug: Constexpr):
    cell = shared(1)
    if thread() == 0:
        cell[0] = x[5]  # <-
    if const_expr(not bug):
        arch.sync_threads()
    arch.sync_warp()
    out[thread()] = cell[0]  # <-


@case(r"a race: .*no barrier orders them", "racecheck")
def a_tile_that_is_refilled_too_soon(x, out, bug: Constexpr):
    tile, total = shared(), Float32(0)
    for step in fc.range(3, unroll=1):
        tile[thread()] = x[thread()] + step  # <-
        arch.sync_threads()
        total += tile[SIZE - 1 - thread()]  # <-
        if const_expr(not bug):
            arch.sync_threads()
    out[thread()] = total


@case(r"a race: this write .* and the write by thread \(0, 0, 0\)", "racecheck")
def two_warps_with_one_slot(x, out, bug: Constexpr):
    slots = shared(4)
    if thread() % 32 == 0:
        slots[thread() // (32 + 32 * bug)] = x[thread()]  # <-
    arch.sync_threads()
    out[thread()] = slots[thread() % 2]


@case(r"a race: .*nothing synchronises these lanes", "racecheck", 32)
def a_warp_that_counts_on_lockstep(x, out, bug: Constexpr):
    tile = shared()
    tile[thread()] = x[thread()]  # <-
    if const_expr(not bug):
        arch.sync_warp()
    out[thread()] = tile[thread() ^ 1]  # <-


@case(r"a race: .*nothing synchronises these lanes", "racecheck", 32)
def a_warp_barrier_with_half_its_mask(x, out, bug: Constexpr):
    tile = shared()
    tile[thread()] = x[thread()]  # <-
    arch.sync_warp(Int32(0xFFFF) << (thread() & 16) if const_expr(bug) else -1)
    out[thread()] = tile[thread() ^ 16]  # <-


@case(r"a race: this atomic write .* and the write")
def a_counter_that_is_cleared_too_late(x, out, bug: Constexpr):
    count = shared(1, Int32)
    if thread() == 0:
        count[0] = 0  # <-
    if const_expr(not bug):
        arch.sync_threads()
    arch.sync_warp()
    arch.atomic_add(count.iterator, 1)  # <-
    arch.sync_threads()
    out[thread()] = Float32(count[0])


@case(r"a race")
def a_named_barrier_for_the_wrong_pairs(x, out, bug: Constexpr):
    tile = shared()
    tile[thread()] = x[thread()]  # <-
    arch.barrier(barrier_id=1 + thread() // 64, number_of_threads=64)
    out[thread()] = tile[thread() ^ (32 + 32 * bug)]  # <-


@case(r"a race: this read .* and the write", "racecheck", 64)
def an_arrival_before_its_data(x, out, bug: Constexpr):
    tile, barrier = shared(), new_barrier(32)
    if thread() < 32:
        if const_expr(bug):
            arch.mbarrier_arrive(barrier)
        tile[thread()] = x[thread()]  # <-
        if const_expr(not bug):
            arch.mbarrier_arrive(barrier)
    else:
        arch.mbarrier_wait(barrier, 0)
        out[thread()] = tile[thread() - 32]  # <-


@case(r"a race: .* by thread \(\d+, 0, 0\) of block \(1, 0, 0\)", threads=32, blocks=-2)
def a_neighbour_that_is_read_too_soon(x, out, bug: Constexpr):
    tile, rank = shared(), arch.block_idx_in_cluster()
    arch.cluster_arrive()
    arch.cluster_wait()
    tile[thread()] = x[thread()]  # <-
    arch.sync_threads()
    if const_expr(not bug):
        arch.cluster_arrive()
        arch.cluster_wait()
    out[32 * rank + thread()] = arch.map_dsmem_ptr(tile.iterator + thread(), 1 - rank).load()  # <-
    arch.cluster_arrive()
    arch.cluster_wait()


@case(r"a missing wait: this read .*`cp.async`.*`cp.async.wait_group`", "racecheck")
def a_copy_that_is_not_waited_for(x, out, bug: Constexpr):
    tile = shared()
    cute.copy(copy_async(), word(x, thread()), word(tile, thread()))  # <-
    arch.cp_async_commit_group()
    arch.cp_async_wait_group(bug)
    arch.sync_threads()
    out[thread()] = tile[SIZE - 1 - thread()]  # <-
    arch.cp_async_wait_group(0)


@case(r"a race: .*`cp.async`.*no barrier follows that thread's wait", "racecheck")
def a_wait_without_its_barrier(x, out, bug: Constexpr):
    tile = shared()
    cute.copy(copy_async(), word(x, thread()), word(tile, thread()))  # <-
    arch.cp_async_commit_group()
    arch.cp_async_wait_group(0)
    if const_expr(not bug):
        arch.sync_threads()
    out[thread()] = tile[max(thread() - 32, thread() % 32)]  # <-


@case(r"a missing wait: this read .* bulk copy .*a wait on its mbarrier")
def a_warp_that_skips_its_wait(x, out, tiles, bug: Constexpr):
    tile, near, far = place(tiles[0])
    barrier = new_barrier(1)
    if thread() < 32:
        with arch.elect_one():
            arch.mbarrier_arrive_and_expect_tx(barrier, TILE_BYTES)
        cute.copy(tiles[0][0], far, near, tma_bar_ptr=barrier)  # <-
    if thread() < SIZE - 32 * bug:
        arch.mbarrier_wait(barrier, 0)
    out[thread()] = Float32(tile[thread() % 64, 0])  # <-


@case(r"a missing wait: this write .* bulk copy's read")
def a_buffer_that_is_reused_during_its_store(x, out, tiles, bug: Constexpr):
    tile, near, far = place(tiles[1])
    for step in fc.range(2, unroll=1):
        for column in range(32):
            tile[thread() % 64, thread() // 64 * 32 + column] = Float16(step)  # <-
        arch.fence_proxy("async.shared", space="cta")
        arch.sync_threads()
        if thread() < 32:
            cute.copy(tiles[1][0], near, far)  # <-
            arch.cp_async_bulk_commit_group()
            arch.cp_async_bulk_wait_group(bug, read=True)
        arch.sync_threads()


@case(r"stores in global memory depends on uninitialised")
def a_stored_tile_with_a_hole(x, out, tiles, bug: Constexpr):
    tile, near, far = place(tiles[1])
    for column in range(32 - bug):
        tile[thread() % 64, thread() // 64 * 32 + column] = Float16(1)
    arch.fence_proxy("async.shared", space="cta")
    arch.sync_threads()
    if thread() < 32:
        cute.copy(tiles[1][0], near, far)  # <-
        arch.cp_async_bulk_commit_group()
        arch.cp_async_bulk_wait_group(0)


@case(r"a missing wait: this reads the accumulator of the `wgmma`")
def sums_that_are_read_in_flight(x, out, tiles, bug: Constexpr):
    operands = square(loaded(tiles[0]))
    cute.gemm(*operands)  # <-
    warpgroup.commit_group()
    warpgroup.wait_group(bug)
    out[thread()] = operands[1][0] * 2  # <-
    warpgroup.wait_group(0)


@case(r"a missing wait: this write .*`wgmma`")
def a_factor_that_is_overwritten_in_flight(x, out, tiles, bug: Constexpr):
    tile = loaded(tiles[0])
    operands = square(tile)
    cute.gemm(*operands)  # <-
    warpgroup.commit_group()
    warpgroup.wait_group(bug)
    arch.sync_threads()
    tile[thread() % 64, thread() // 64] = Float16(0)  # <-
    warpgroup.wait_group(0)
    out[thread()] = operands[1][0]


@case(r"a divergent barrier: thread \(16, 0, 0\) does not come to it", "synccheck")
def a_barrier_for_half_a_warp(x, out, bug: Constexpr):
    if thread() < SIZE - 112 * bug:
        arch.sync_threads()  # <-
    out[thread()] = x[thread()]  # <-


@case(r"a divergent barrier: thread \(64, 0, 0\) does not come to it")
def a_barrier_for_half_a_block(x, out, bug: Constexpr):
    tile = shared()
    tile[thread()] = x[thread()]
    if thread() < SIZE - 64 * bug:
        arch.sync_threads()  # <-
    out[thread()] = tile[SIZE - 1 - thread()]  # <-


@case(r"a divergent barrier: .* of the same warp waits at")
def a_barrier_on_each_side_of_a_branch(x, out, bug: Constexpr):
    if thread() < 32 - 16 * bug:
        out[thread()] = x[thread()]
        arch.sync_threads()  # <-
    else:
        arch.sync_threads()  # <-
        out[thread()] = 1.0


@case(r"deadlock; warp 0 waits at barrier 1 .* 32 of 128 .*warps 1 to 3 wait at barrier 2")
def two_barriers_that_should_be_one(x, out, bug: Constexpr):
    if thread() < 32:
        arch.barrier(barrier_id=1, number_of_threads=SIZE)  # <-
    else:
        arch.barrier(barrier_id=1 + bug, number_of_threads=SIZE)  # <-


@case(r"deadlock; warps 0 to 3 wait .* lacks 0 of 1 arrivals and 16 bytes")
def too_many_bytes_expected(x, out, tiles, bug: Constexpr):
    _, near, far = place(tiles[0])
    barrier = new_barrier(1)
    if thread() < 32:
        with arch.elect_one():
            arch.mbarrier_arrive_and_expect_tx(barrier, TILE_BYTES + 16 * bug)
        cute.copy(tiles[0][0], far, near, tma_bar_ptr=barrier)
    arch.mbarrier_wait(barrier, 0)  # <-


def describe(op, matrix):
    layout = hopper_helpers.make_smem_layout_epi(Float16, LayoutEnum.ROW_MAJOR, TILE, 1)
    return *cpasync.make_tiled_tma_atom(op, matrix, layout, TILE), layout


@cute.jit
def launch(x, out, matrix, name: Constexpr, bug: Constexpr):
    """A negative number of blocks is one cluster."""
    it, tiles = CASES[name], ()
    if const_expr(it.has_tiles):
        ops = cpasync.CopyBulkTensorTileG2SOp(), cpasync.CopyBulkTensorTileS2GOp()
        tiles = (tuple(describe(op, matrix) for op in ops),)
    cluster = -it.blocks if const_expr(it.blocks < 0) else None
    it.kernel(x, out, *tiles, bug).launch(grid=abs(it.blocks), block=it.threads, cluster=cluster)


def arrays():
    return np.arange(SIZE, dtype=np.float32), np.zeros(SIZE, np.float32), np.ones(TILE, np.float16)


def simulate(name, bug):
    x, out, matrix = (from_dlpack(aligned(array), assumed_align=16) for array in arrays())
    with fc.simulate():
        cute.compile(launch, x, out, matrix, name, bug, options="--gpu-arch sm_90a")(x, out, matrix)


def upload(array, dtype):
    """A pointer to a copy on the GPU, in an allocation of just that size."""
    driver, handle = ctypes.CDLL("libcuda.so.1"), ctypes.c_void_p()
    assert not driver.cuInit(0) and not driver.cuDevicePrimaryCtxRetain(ctypes.byref(handle), 0)
    assert not driver.cuCtxSetCurrent(handle)
    size = ctypes.c_size_t(array.nbytes)
    assert not driver.cuMemAlloc_v2(ctypes.byref(handle), size)
    assert not driver.cuMemcpyHtoD_v2(handle, ctypes.c_void_p(array.ctypes.data), size)
    return make_ptr(dtype, handle.value, cute.AddressSpace.gmem, 16)


def synchronise():
    return ctypes.CDLL("libcuda.so.1").cuCtxSynchronize()


@cute.jit
def launch_on(pointers, name: Constexpr, bug: Constexpr):
    layouts = cute.make_layout(SIZE), cute.make_layout(SIZE), cute.make_layout(TILE, stride=(64, 1))
    launch(*map(cute.make_tensor, pointers, layouts), name, bug)


if __name__ == "__main__":
    for name in sys.argv[2:]:
        pointers = tuple(map(upload, arrays(), [Float32, Float32, Float16]))
        cute.compile(launch_on, pointers, name, int(sys.argv[1]))(pointers)
        print("ran", name, synchronise(), flush=True)
