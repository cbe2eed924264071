"""Kernels in CuTe DSL's API, which both compilers take unchanged.

Each tensor's extents are whole multiples of its kernel's tile, apart from those of `add`.
"""

import math

import cutlass
import cutlass.cute as cute
import cutlass.memory
from cutlass import Float16, Float32
from cutlass.cute.nvgpu import cpasync, warp

THREADS = 128
GEMM_TILE, STAGES = 128, 3
# The width of every tile in shared memory: the GEMM's step along K, and attention's head size.
WIDTH = 64
QUERIES = KEYS = 64


@cute.kernel
def add_elements(x: cute.Tensor, y: cute.Tensor, out: cute.Tensor):
    index = cute.arch.block_idx()[0] * THREADS + cute.arch.thread_idx()[0]
    if index < cute.size(out):
        out[index] = x[index] + y[index]


@cute.jit
def add(x: cute.Tensor, y: cute.Tensor, out: cute.Tensor):
    blocks = cute.ceil_div(cute.size(out), THREADS)
    add_elements(x, y, out).launch(grid=(blocks, 1, 1), block=(THREADS, 1, 1))


@cute.kernel
def chain_steps(x: cute.Tensor, steps: cutlass.Constexpr):
    thread = cute.arch.thread_idx()[0]
    value = x[thread]
    for step in cutlass.range_constexpr(steps):
        value = value * 0.5 + x[thread + step]
        if value > 1.0:
            value = value - 1.0
    x[thread] = value


@cute.jit
def chain(x: cute.Tensor, steps: cutlass.Constexpr):
    """A kernel of any length, with a load, some arithmetic and a branch in each step."""
    chain_steps(x, steps).launch(grid=(1, 1, 1), block=(1, 1, 1))


def shared_tiles(allocator, shape):
    """Rows of 128 bytes, swizzled so that `ldmatrix` meets no bank conflict."""
    rows = cute.make_layout((8, WIDTH), stride=(WIDTH, 1))
    atom = cute.make_composed_layout(cute.make_swizzle(3, 3, 3), 0, rows)
    layout = cute.tile_to_shape(atom, shape, tuple(range(len(shape))))
    return allocator.allocate_tensor(Float16, layout, 128)


def row_fetcher():
    """Copies rows from global to shared memory, 16 bytes for each thread at a time."""
    atom = cute.make_copy_atom(cpasync.CopyG2SOp(), Float16, num_bits_per_copy=128)
    threads = cute.make_ordered_layout((THREADS // 8, 8), order=(1, 0))
    return cute.make_tiled_copy_tv(atom, threads, cute.make_layout((1, 8)))


def warps(m, n):
    op = warp.MmaF16BF16Op(Float16, Float32, (16, 8, 16))
    return cute.make_tiled_mma(op, (m, n, 1), permutation_mnk=(16 * m, 16 * n, 16))


class Operand:
    """One thread's registers for a factor of an MMA, and the `ldmatrix` that fills them."""

    def __init__(self, mma, thread, role, tile, transpose=False):
        atom = cute.make_copy_atom(warp.LdMatrix8x8x16bOp(transpose, 4), Float16)
        mine = mma.get_slice(thread)
        if role == "a":
            self.copy = cute.make_tiled_copy_A(atom, mma)
            self.registers = mma.make_fragment_A(mine.partition_A(tile))
        else:
            self.copy = cute.make_tiled_copy_B(atom, mma)
            self.registers = mma.make_fragment_B(mine.partition_B(tile))
        self.part = self.copy.get_slice(thread)

    def load(self, tile, depth=None):
        """Loads the whole tile, or only the operand of the MMA at this index along K."""
        at = (None, None, depth)
        cute.copy(self.copy, self.part.partition_S(tile)[at], self.part.retile(self.registers)[at])
        return self.registers[at]


def zeros(mma, shape):
    accumulator = cute.make_rmem_tensor(mma.partition_shape_C(shape), Float32)
    accumulator.fill(0.0)
    return accumulator


def store_halves(accumulator, destination):
    halves = cute.make_rmem_tensor(accumulator.shape, Float16)
    halves.store(accumulator.load().to(Float16))
    cute.autovec_copy(halves, destination)


@cute.kernel
def gemm_tile(a: cute.Tensor, b: cute.Tensor, c: cute.Tensor):
    thread = cute.arch.thread_idx()[0]
    row, column, _ = cute.arch.block_idx()
    allocator, fetcher, mma = cutlass.memory.SmemAllocator(), row_fetcher(), warps(2, 2)
    mine = fetcher.get_slice(thread)
    a_ring = shared_tiles(allocator, (GEMM_TILE, WIDTH, STAGES))
    b_ring = shared_tiles(allocator, (GEMM_TILE, WIDTH, STAGES))
    a_tiles = mine.partition_S(cute.local_tile(a, (GEMM_TILE, WIDTH), (row, None)))
    b_tiles = mine.partition_S(cute.local_tile(b, (GEMM_TILE, WIDTH), (column, None)))
    a_slots, b_slots = mine.partition_D(a_ring), mine.partition_D(b_ring)
    steps = cute.size(a_tiles, mode=[3])

    accumulator = zeros(mma, (GEMM_TILE, GEMM_TILE))
    for stage in cutlass.range_constexpr(STAGES - 1):
        if stage < steps:
            cute.copy(fetcher, a_tiles[None, None, None, stage], a_slots[None, None, None, stage])
            cute.copy(fetcher, b_tiles[None, None, None, stage], b_slots[None, None, None, stage])
        cute.arch.cp_async_commit_group()
    for step in range(steps):
        cute.arch.cp_async_wait_group(STAGES - 2)
        cute.arch.sync_threads()
        ahead = step + STAGES - 1
        if ahead < steps:
            source, slot = (None, None, None, ahead), (None, None, None, ahead % STAGES)
            cute.copy(fetcher, a_tiles[source], a_slots[slot])
            cute.copy(fetcher, b_tiles[source], b_slots[slot])
        cute.arch.cp_async_commit_group()
        a_tile, b_tile = a_ring[None, None, step % STAGES], b_ring[None, None, step % STAGES]
        x, y = Operand(mma, thread, "a", a_tile), Operand(mma, thread, "b", b_tile)
        # The operands of a whole tile would not fit the registers beside the accumulator. They are
        # sliced after partitioning: CuTe DSL 4.9 adds the offset of a `local_tile` twice where it
        # falls inside the swizzle.
        for depth in cutlass.range_constexpr(WIDTH // 16):
            cute.gemm(mma, accumulator, x.load(a_tile, depth), y.load(b_tile, depth), accumulator)
    c_tile = cute.local_tile(c, (GEMM_TILE, GEMM_TILE), (row, column))
    store_halves(accumulator, mma.get_slice(thread).partition_C(c_tile))


@cute.jit
def gemm(a: cute.Tensor, b: cute.Tensor, c: cute.Tensor):
    """`c = a @ b.T`."""
    grid = (c.shape[0] // GEMM_TILE, c.shape[1] // GEMM_TILE, 1)
    gemm_tile(a, b, c).launch(grid=grid, block=(THREADS, 1, 1))


def by_row(accumulator):
    """A thread's accumulator as its two rows, each with all its columns."""
    layout = cute.make_layout((2, (2, cute.size(accumulator) // 4)), stride=(2, (1, 4)))
    return cute.make_tensor(accumulator.iterator, layout)


def across_row(value, combine):
    """Combines the values of the four threads that share a row."""
    for distance in (1, 2):
        value = combine(value, cute.arch.shuffle_sync_bfly(value, distance))
    return value


@cute.kernel
def attend(q: cute.Tensor, k: cute.Tensor, v: cute.Tensor, out: cute.Tensor):
    thread = cute.arch.thread_idx()[0]
    block, head, _ = cute.arch.block_idx()
    allocator, fetcher, mma = cutlass.memory.SmemAllocator(), row_fetcher(), warps(4, 1)
    mine = fetcher.get_slice(thread)
    q_shared = shared_tiles(allocator, (QUERIES, WIDTH))
    k_shared = shared_tiles(allocator, (KEYS, WIDTH))
    v_shared = shared_tiles(allocator, (KEYS, WIDTH))
    v_turned = cute.composition(v_shared, cute.make_layout((WIDTH, KEYS), stride=(KEYS, 1)))
    k_tiles = mine.partition_S(cute.local_tile(k[head, None, None], (KEYS, WIDTH), (None, 0)))
    v_tiles = mine.partition_S(cute.local_tile(v[head, None, None], (KEYS, WIDTH), (None, 0)))
    q_tile = cute.local_tile(q[head, None, None], (QUERIES, WIDTH), (block, 0))
    cute.copy(fetcher, mine.partition_S(q_tile), mine.partition_D(q_shared))

    result = zeros(mma, (QUERIES, WIDTH))
    result_rows = by_row(result)
    peak, total = cute.make_rmem_tensor(2, Float32), cute.make_rmem_tensor(2, Float32)
    peak.fill(-math.inf)
    total.fill(0.0)
    for step in range(cute.size(k_tiles, mode=[3])):
        cute.arch.sync_threads()
        cute.copy(fetcher, k_tiles[None, None, None, step], mine.partition_D(k_shared))
        cute.copy(fetcher, v_tiles[None, None, None, step], mine.partition_D(v_shared))
        cute.arch.cp_async_commit_group()
        cute.arch.cp_async_wait_group(0)
        cute.arch.sync_threads()

        scores = zeros(mma, (QUERIES, KEYS))
        queries = Operand(mma, thread, "a", q_shared).load(q_shared)
        cute.gemm(mma, scores, queries, Operand(mma, thread, "b", k_shared).load(k_shared), scores)
        score_rows = by_row(scores)
        for row in cutlass.range_constexpr(2):
            scaled = score_rows[row, None].load() * (math.log2(math.e) / math.sqrt(WIDTH))
            highest = across_row(scaled.reduce(cute.ReductionOp.MAX, peak[row], 0), cute.arch.fmax)
            weights = cute.math.exp2(scaled - highest, fastmath=True)
            decay = cute.math.exp2(peak[row] - highest, fastmath=True)
            peak[row] = highest
            total[row] = weights.reduce(cute.ReductionOp.ADD, total[row] * decay, 0)
            score_rows[row, None].store(weights)
            result_rows[row, None].store(result_rows[row, None].load() * decay)

        # Two neighbouring tiles of the accumulator are laid out as one tile of operand A.
        halves = cute.make_rmem_tensor(scores.shape, Float16)
        halves.store(scores.load().to(Float16))
        left = cute.make_tensor(halves.iterator, cute.make_layout(((2, 2, 2), 1, KEYS // 16)))
        values = Operand(mma, thread, "b", v_turned, transpose=True).load(v_turned)
        cute.gemm(mma, result, left, values, result)

    for row in cutlass.range_constexpr(2):
        share = 1.0 / across_row(total[row], lambda x, y: x + y)
        result_rows[row, None].store(result_rows[row, None].load() * share)
    out_tile = cute.local_tile(out[head, None, None], (QUERIES, WIDTH), (block, 0))
    store_halves(result, mma.get_slice(thread).partition_C(out_tile))


@cute.jit
def attention(q: cute.Tensor, k: cute.Tensor, v: cute.Tensor, out: cute.Tensor):
    """`softmax(q @ k.T / 8) @ v` on tensors of (heads, length, 64)."""
    grid = (q.shape[1] // QUERIES, q.shape[0], 1)
    attend(q, k, v, out).launch(grid=grid, block=(THREADS, 1, 1))


def fake(dtype, *shape):
    order = tuple(reversed(range(len(shape))))
    return cute.runtime.make_fake_compact_tensor(dtype, shape, stride_order=order, assumed_align=16)


def fake_arguments(name):
    """What to compile the function with this name for."""
    if name == "gemm":
        m, n, k = (cute.sym_int(divisibility=size) for size in (GEMM_TILE, GEMM_TILE, WIDTH))
        return fake(Float16, m, k), fake(Float16, n, k), fake(Float16, m, n)
    if name == "attention":
        heads, length = cute.sym_int(), cute.sym_int(divisibility=KEYS)
        return [fake(Float16, heads, length, WIDTH) for _ in range(4)]
    length = cute.sym_int()
    return [fake(Float32, length) for _ in range(3 if name == "add" else 1)]
