"""Which tensors TMA can describe, and that its copies move the right elements."""

import itertools
import math
import random

import numpy as np
import pytest
from conftest import find_gpu
from values import aligned, thread

import ferrocute as fc
import ferrocute.cute as cute
from ferrocute import Float16, Float32, Int16, Int32, Int64, Uint8, utils
from ferrocute.cute.nvgpu import cpasync
from ferrocute.cute.runtime import from_dlpack

LOAD, STORE = cpasync.CopyBulkTensorTileG2SOp, cpasync.CopyBulkTensorTileS2GOp
MULTICAST = cpasync.CopyBulkTensorTileG2SMulticastOp


def layout(shape, stride=None):
    return cute.make_layout(shape, stride=stride)


def swizzled(bits, outer):
    return cute.make_composed_layout(cute.make_swizzle(bits, 4, 3), 0, outer)


def run(host, *arrays):
    """Runs a host function on the simulator and gives its PTX. A GPU must leave the same arrays."""
    before = [array.copy() for array in arrays]
    tensors = [from_dlpack(array, assumed_align=16) for array in arrays]
    with fc.simulate():
        compiled = cute.compile(host, *tensors, options="--gpu-arch sm_90a")
        compiled(*tensors)
    if find_gpu():
        import torch

        if torch.cuda.get_device_capability() == (9, 0):
            copies = [torch.from_numpy(array).cuda() for array in before]
            tensors = [from_dlpack(copy, assumed_align=16) for copy in copies]
            cute.compile(host, *tensors)(*tensors)
            for copy, array in zip(copies, arrays, strict=True):
                np.testing.assert_array_equal(copy.cpu().numpy(), array, "the GPU differs")
    return compiled.ptx


def described(dtype, make, **options):
    """The layout of the coordinates, and the values of one instruction."""
    found = []

    @cute.jit
    def host(pointer, n: Int32):
        whole, shared, tiler = make(n)
        tensor = cute.make_tensor(pointer, whole)
        atom, coordinates = cpasync.make_tiled_tma_atom(LOAD(), tensor, shared, tiler, **options)
        found.extend([cute.pretty_str(coordinates.stride), cute.size(atom.layout_src_tv)])

    pointer = cute.runtime.make_ptr(dtype, 1024, cute.AddressSpace.gmem, assumed_align=16)
    cute.compile(host, pointer, Int32(4), options="--gpu-arch sm_90a")
    return tuple(found)


ROWS = layout((8, 32), (32, 1))
SQUARE = swizzled(3, layout((64, 64), (64, 1)))


# The right-hand sides are what CuTe DSL 4.9 prints.
@pytest.mark.parametrize(
    ("dtype", "make", "expected"),
    [
        (Float32, lambda n: (layout((64, 32, 4), (64, 1, 0)), ROWS, (8, 32)), ("(1@1,1@0,0)", 256)),
        (Float32, lambda n: (layout((64, 32), (0, 1)), ROWS, (8, 32)), ("(1@1,1@0)", 256)),
        (
            Float32,
            lambda n: (layout((64, 32), (0, 1)), layout((8, 32), (0, 1)), (8, 32)),
            ("(0,1@0)", 32),
        ),
        (
            Uint8,
            lambda n: (
                layout((256, 8, 2, 2, 8, 1), (1, 256, 16384, 32768, 2048, 1)),
                layout((256, 8, 2)),
                (256, 8, 2),
            ),
            ("(1@0,1@1,1@2,1@3,1@4,0)", 4096),
        ),
        (
            Float32,
            lambda n: (layout((8, 4, 64)), layout((8, 4, 4)), (8, 4, 4)),
            ("(1@0,8@0,32@0)", 128),
        ),
        (
            Float32,
            lambda n: (layout(((8, 4), (6, n)), ((1, 8), (32, 256))), layout((32, 12)), (32, 12)),
            ("((1@0,8@0),(32@0,1@1))", 384),
        ),
        (
            Float16,
            lambda n: (
                layout((64, 512), (512, 1)),
                swizzled(3, layout((32, 128), (128, 1))),
                (32, 128),
            ),
            ("(1@1,1@0)", 64),
        ),
        (
            Float32,
            lambda n: (layout((n, n), (1, 2048)), layout((384, 2)), (384, 2)),
            ("(1@0,1@1)", 192),
        ),
        (
            Float32,
            lambda n: (layout((1024, n), (1, 1024)), layout((32, 4), (1, 64)), (32, 4)),
            ("(1@0,1@1)", 32),
        ),
        (
            fc.Float4E2M1FN,
            lambda n: (layout((1024, n), (1, 1024)), layout((128, 2)), (128, 2)),
            ("(1@0,1@1)", 256),
        ),
        (
            Float16,
            lambda n: (
                layout((n, n, n), (1024, 1, 1 << 20)),
                SQUARE,
                layout((64, 64), (cute.E(0), cute.E(1))),
            ),
            ("(1@1,1@0,1@2)", 4096),
        ),
    ],
)
def test_dimensions_are_those_of_cute_dsl(dtype, make, expected):
    assert described(dtype, make) == expected


def allocate(dtype, shared):
    memory = utils.SmemAllocator()
    if isinstance(shared, cute.ComposedLayout):
        return memory.allocate_tensor(dtype, shared.outer, 1024, shared.inner)
    return memory.allocate_tensor(dtype, shared, 1024)


def partition(atom, tile, whole, tiler, where, ctas=1):
    rank = cute.arch.block_idx_in_cluster()
    tiles = cute.zipped_divide(whole, tiler)
    near, far = cpasync.tma_partition(atom, rank, layout(ctas), cute.group_modes(tile, 0), tiles)
    return near, far[None, where]


@cute.kernel
def load_tile(atom, whole, out, shared, tiler: fc.Constexpr, where: fc.Constexpr, options):
    """Each CTA writes out the tile that it has loaded."""
    ctas, tile = out.shape[0], allocate(out.element_type, shared)
    barrier = utils.SmemAllocator().allocate_array(Int64, 1)
    near, far = partition(atom, tile, whole, tiler, where, ctas)
    if thread() == 0:
        cute.arch.mbarrier_init(barrier, 1)
        cute.arch.mbarrier_init_fence()
        size = cute.size(cute.filter_zeros(tile)) * out.element_type.width // 8
        cute.arch.mbarrier_arrive_and_expect_tx(barrier, size)
    cute.arch.cluster_arrive()
    cute.arch.cluster_wait()
    cute.copy(atom, far, near, tma_bar_ptr=barrier, mcast_mask=2**ctas - 1, **options())
    cute.arch.mbarrier_wait(barrier, 0)
    for index in range(thread(), cute.size(tile), 32):
        out[cute.arch.block_idx()[0], index] = tile[index]
    cute.arch.cluster_arrive()
    cute.arch.cluster_wait()


@cute.kernel
def store_tile(atom, whole, values, shared, tiler: fc.Constexpr, where: fc.Constexpr):
    tile = allocate(values.element_type, shared)
    near, far = partition(atom, tile, whole, tiler, where)
    for index in range(thread(), cute.size(tile), 32):
        tile[index] = values[index]
    cute.arch.fence_proxy("async.shared", space="cta")
    cute.arch.sync_threads()
    cute.copy(atom, near, far)
    cute.arch.cp_async_bulk_commit_group()
    cute.arch.cp_async_bulk_wait_group(0)


def loaded(memory, whole, shared, tiler, where, ctas=1, internal_type=None, options=dict):
    out = aligned(np.zeros((ctas, math.prod(tiler)), memory.dtype))

    @cute.jit
    def host(memory, out):
        tensor, op = cute.make_tensor(memory.iterator, whole), MULTICAST if ctas > 1 else LOAD
        made = cpasync.make_tiled_tma_atom(
            op(), tensor, shared, tiler, ctas, internal_type=internal_type
        )
        load_tile(*made, out, shared, tiler, where, options).launch(
            grid=(ctas, 1, 1), block=(32, 1, 1), cluster=(ctas, 1, 1)
        )

    return out, run(host, memory, out)


def offsets_of_tile(shape, stride, tiler, where):
    """Each element's offset in the tensor, the first mode fastest; -1 outside it."""
    tile = [*tiler, *[1] * (len(shape) - len(tiler))]
    ranges = [range(at * size, (at + 1) * size) for at, size in zip(where, tile, strict=True)]
    points = np.array([point[::-1] for point in itertools.product(*ranges[::-1])])
    return np.where((points < shape).all(axis=1), points @ stride, -1)


def random_case(rng):
    """A tensor of up to seven modes, and a tile of up to three of them in any order."""
    dtype = rng.choice([np.uint8, np.int16, np.int32])
    chunk, bits = 16 // np.dtype(dtype).itemsize, rng.choice([0, 0, 1, 2, 3])
    row = chunk << (rng.choice([3, 4]) if bits == 3 else bits or rng.choice([0, 1, 3, 5]))
    tile = [row, *[rng.choice([8, 16]), rng.choice([1, 2, 3])][: rng.choice([1, 1, 2])]]
    shape = [row * rng.choice([1, 2]) + chunk * rng.choice([0, 0, 1])]
    shape += [size * rng.choice([1, 2]) + rng.choice([0, 0, 1]) for size in tile[1:]]
    shape += [rng.choice([1, 2, 3]) for _ in range(rng.randrange(8 - len(tile)))]
    stride, span = [1] * len(shape), shape[0]
    for mode in rng.sample(range(1, len(shape)), len(shape) - 1):
        stride[mode] = span + chunk * rng.choice([0, 0, 1])
        span = stride[mode] * shape[mode]
        if mode >= len(tile) and rng.random() < 0.25:
            stride[mode] = 1 if shape[mode] == 1 else 0
    order = rng.sample(range(len(tile)), len(tile))
    modes = [*order, *range(len(tile), len(shape))]
    shape, stride, tile = ([it[mode] for mode in modes[: len(it)]] for it in (shape, stride, tile))
    sizes = [*tile, *[1] * (len(shape) - len(tile))]
    where = [rng.randrange(-(-extent // size)) for extent, size in zip(shape, sizes, strict=True)]
    shared = cute.make_ordered_layout(tuple(tile), tuple(order))
    memory = aligned(np.random.default_rng(span).integers(1, 100, span).astype(dtype))
    shared = swizzled(bits, shared) if bits else shared
    return memory, tuple(shape), tuple(stride), shared, tuple(tile), tuple(where)


@pytest.mark.parametrize("seed", range(40))
def test_a_load_gives_the_tile_with_zeros_outside(seed):
    rng = random.Random(seed)
    memory, shape, stride, shared, tile, where = random_case(rng)
    internal_type = rng.choice([None, None, Uint8, Int16, Int64])
    ctas = rng.choice([1, 2]) if math.prod(tile) * memory.itemsize % 512 == 0 else 1
    if memory.itemsize * max(tile) > 128:
        ctas = 1
    out, _ = loaded(memory, layout(shape, stride), shared, tile, where, ctas, internal_type)
    offsets = offsets_of_tile(shape, stride, tile, where)
    np.testing.assert_array_equal(out, [np.where(offsets < 0, 0, memory[offsets])] * ctas)


@pytest.mark.parametrize("seed", range(100, 120))
def test_a_store_writes_the_tile_and_nothing_else(seed):
    memory, shape, stride, shared, tile, where = random_case(random.Random(seed))
    values = aligned((np.arange(math.prod(tile)) % 27 + 100).astype(memory.dtype))
    offsets, expected = offsets_of_tile(shape, stride, tile, where), memory.copy()
    expected[offsets[offsets >= 0]] = values[offsets >= 0]

    @cute.jit
    def host(memory, values):
        tensor = cute.make_tensor(memory.iterator, layout(shape, stride))
        made = cpasync.make_tiled_tma_atom(STORE(), tensor, shared, tile)
        store_tile(*made, values, shared, tile, where).launch(grid=(1, 1, 1), block=(32, 1, 1))

    run(host, memory, values)
    np.testing.assert_array_equal(memory, expected)


@pytest.mark.parametrize("extent", [1, 4])
def test_every_batch_of_a_broadcast_tensor_reads_the_one_matrix(extent):
    memory = aligned(np.arange(256, dtype=np.float32))
    out, _ = loaded(
        memory, layout((32, 8, extent), (1, 32, 0)), layout((32, 8)), (32, 8), (0, 0, 3)
    )
    np.testing.assert_array_equal(out[0], memory)


@pytest.mark.parametrize("shared_stride", [0, 32])
def test_a_tile_may_run_along_a_broadcast_mode(shared_stride):
    memory = aligned(np.arange(64, dtype=np.float32))
    shared = layout((32, 4), (1, shared_stride))
    out, _ = loaded(memory, layout((64, 8), (1, 0)), shared, (32, 4), (1, 1))
    np.testing.assert_array_equal(out[0], np.tile(memory[32:], 4))


def test_tf32_as_the_internal_type_rounds_a_load():
    memory = aligned(np.random.default_rng(0).normal(size=128).astype(np.float32))
    out, _ = loaded(
        memory, layout((32, 4), (1, 32)), layout((32, 4)), (32, 4), (0, 0), 1, fc.TFloat32
    )
    assert not (out.view(np.uint32) & 0x1FFF).any()
    np.testing.assert_allclose(out[0], memory, rtol=2**-11)


PRIORITY = cute.CacheEvictionPriority
POLICY = cute.nvgpu.cache_policy.CachePolicy


@pytest.mark.parametrize(
    ("policy", "text"),
    [
        (lambda: Int64(0x12F0000000000000), ".L2::cache_hint"),
        (lambda: PRIORITY.EVICT_FIRST, "fractional.L2::evict_first.L2::evict_unchanged"),
        (
            lambda: POLICY(0.5, secondary_priority=PRIORITY.EVICT_FIRST),
            "fractional.L2::evict_last.L2::evict_first",
        ),
    ],
)
def test_a_cache_policy_reaches_the_instruction(policy, text):
    memory, square = aligned(np.arange(128, dtype=np.float32)), layout((32, 4))
    out, ptx = loaded(
        memory, square, square, (32, 4), (0, 0), options=lambda: {"cache_policy": policy()}
    )
    np.testing.assert_array_equal(out[0], memory)
    assert text in ptx and ".L2::cache_hint" in ptx


def test_rows_of_a_ragged_tensor_stop_where_their_sequence_does():
    """Two more modes wrap the address around, so that the hardware clips at any row."""
    big, most, first, length = 2**30, 2**31 - 1, 3, 5
    memory = aligned(np.zeros((16, 32), np.float32))
    values = aligned(np.arange(1, 257, dtype=np.float32))
    shared = layout((32, 8))

    @cute.jit
    def host(memory, values):
        vast = layout((32, big, most, most), (1, 32, 2**34 - 32, 32))
        tensor = cute.make_tensor(memory.iterator, vast)
        atom, whole = cpasync.make_tiled_tma_atom(STORE(), tensor, shared, (32, 8))
        rows = cute.domain_offset((0, big - length), whole[None, None, big, first + length])
        store_tile(atom, rows, values, shared, (32, 8), (0, 0)).launch(
            grid=(1, 1, 1), block=(32, 1, 1)
        )

    run(host, memory, values)
    expected = np.zeros_like(memory)
    expected[first : first + length] = values.reshape(8, 32)[:length]
    np.testing.assert_array_equal(memory, expected)


def test_a_ragged_tensor_can_start_below_address_zero():
    big, pitch, first, length = 2**30, 2**16, 1, 2
    memory = aligned(np.zeros((4, pitch), np.float32))
    values = aligned(np.arange(1, 257, dtype=np.float32))
    shared = layout((32, 8))

    @cute.jit
    def host(memory, values):
        vast = layout((32, big, 2**31 - 1), (1, pitch, pitch))
        tensor = cute.make_tensor(memory.iterator - big * pitch, vast)
        atom, whole = cpasync.make_tiled_tma_atom(STORE(), tensor, shared, (32, 8))
        rows = cute.domain_offset((0, big - length), whole[None, None, first + length])
        store_tile(atom, rows, values, shared, (32, 8), (0, 0)).launch(
            grid=(1, 1, 1), block=(32, 1, 1)
        )

    run(host, memory, values)
    expected = np.zeros_like(memory)
    expected[first : first + length, :32] = values.reshape(8, 32)[:length]
    np.testing.assert_array_equal(memory, expected)


@pytest.mark.parametrize(
    ("dtype", "make", "options", "message"),
    [
        (
            Float16,
            lambda n: (layout((64, 512), (512, 1)), swizzled(3, ROWS), (8, 32)),
            {},
            "needs the swizzle's 128",
        ),
        (
            Float32,
            lambda n: (layout((64, 64), (64, 1)), layout((8, 32), (0, 1)), (8, 32)),
            {},
            "has the stride 0 in a mode",
        ),
        (
            Uint8,
            lambda n: (layout((33, n), (1, 48)), layout((32, 8)), (32, 8)),
            {"internal_type": Int16},
            "whole 16-bit elements",
        ),
        (
            fc.Float4E2M1FN,
            lambda n: (layout((128, n)), layout((128, 8)), (128, 8)),
            {"internal_type": Uint8},
            "needs Blackwell",
        ),
    ],
)
def test_what_tma_cannot_describe_is_refused(dtype, make, options, message):
    with pytest.raises(fc.CompileError, match=message):
        described(dtype, make, **options)


def test_a_tensor_of_one_mode_takes_several_boxes():
    memory = aligned(np.arange(1000, dtype=np.int32))
    out, _ = loaded(memory, layout((1000,)), layout((512,)), (512,), (1,))
    np.testing.assert_array_equal(out[0], np.pad(memory[512:], (0, 24)))
