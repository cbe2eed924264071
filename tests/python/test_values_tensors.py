"""Tensors, tensor values, shared memory, warps and printing."""

import re

import numpy as np
import pytest
from values import in_kernel, on_host, thread

import ferrocute as fc
import ferrocute.cute as cute
from ferrocute import Float16, Float32, Int8, Int32, Int64, Uint8, Uint32
from ferrocute.utils import SmemAllocator

everywhere = pytest.mark.parametrize("run", [on_host, in_kernel])


def integers(*shape, dtype=np.float32):
    return np.random.default_rng(0).integers(-9, 10, shape).astype(dtype)


@everywhere
def test_slices_tiles_and_coordinates(run):
    x, tile, part, where = integers(4, 6), integers(2, 3), integers(2, 2), np.zeros(2, np.int32)

    def body(x, tile, part, where):
        tile.store(cute.local_tile(x, (2, 3), (1, 1)).load())
        part[None, None] = cute.local_partition(x, cute.make_layout((2, 3)), 3).load()
        where[0], where[1] = cute.local_tile(cute.make_identity_tensor(x.shape), (2, 3), (1, 1))[3]
        x[0, None].fill(7)
        (x.iterator + 6).store(cute.domain_offset((1, 2), x)[2, 1])

    expected = x.copy()
    run(body, x, tile, part, where)
    assert (tile == expected[2:, 3:]).all() and (part == expected[1::2, 1::3]).all()
    expected[0], expected[1, 0] = 7, expected[3, 3]
    assert (x == expected).all() and where.tolist() == [3, 4]


@everywhere
def test_tensor_values(run):
    x, out, totals = integers(4, 4), np.zeros((5, 4, 4), np.float32), np.zeros(4, np.float32)

    def body(x, out, totals):
        v, add = x.load(), cute.ReductionOp.ADD
        out[0, None, None] = v - v.reduce(cute.ReductionOp.MAX, -Float32.inf, (None, 1))
        out[1, None, None] = v.reduce(add, 1.0, (1, None)).reshape((1, 4)).broadcast_to((4, 4))
        out[2, None, None] = cute.where(v > 0, v**2, -v / 2) + cute.full_like(v, 1)
        out[3, None, None] = (v.to(Int32) % 4 << 1).to(Float16) * 2.0
        out[4, None, None] = x.load(mask=v < 0, pass_thru=5.0)
        totals[0], totals[1] = v.reduce(add, 0.5, 0), v[None, 2][totals[3].to(Int32) + 3]
        totals[2], totals[3] = Float32(cute.any_(v > 8)), Float32(cute.all_(v > 0))

    run(body, x, out, totals)
    expected = [x - x.max(1, keepdims=True), np.tile(x.sum(0) + 1, (4, 1))]
    expected += [np.where(x > 0, x**2, -x / 2) + 1, x % 4 * 4, np.where(x < 0, x, 5)]
    np.testing.assert_array_equal(out, expected)
    assert totals.tolist() == [x.sum() + 0.5, x[3, 2], (x > 8).any(), 0]


@everywhere
@pytest.mark.parametrize("dtype", [Uint8, Float16, Int64])
def test_bit_casts_between_widths(run, dtype):
    x = integers(4, dtype=np.uint32) & 0x3FFF3FFF
    out, back = np.zeros_like(x.view(dtype.numpy_dtype)), np.zeros(2, np.int64)

    def body(x, out, back):
        out.store(x.load().bitcast(dtype))
        back.store(out.load().bitcast(Int64))

    run(body, x, out, back)
    assert x.tobytes() == out.tobytes() == back.tobytes()


def test_a_scaled_bfloat16_tile_is_stored_in_vectors():
    x = (integers(8, 8).view(np.uint32) >> 16).astype(np.uint16)
    expected = (integers(8, 8) * 2).view(np.uint32) >> 16

    def body(x):
        x = cute.recast_tensor(x, fc.BFloat16)
        x.store((x.load().to(Float32) * 2).to(fc.BFloat16))

    assert re.findall(r"st\.global\.(\w+)", in_kernel(body, x)) == ["v4"] * 8
    assert (x == expected).all()


@cute.struct
class Pair:
    flag: Int8
    count: "Int64"


@cute.struct
class Storage:
    bytes: cute.struct.MemRange[Int8, 3]
    pair: Pair
    tile: cute.struct.Align[cute.struct.MemRange[Float32, 32], 128]


def test_structs_and_allocations_do_not_overlap():
    assert (Pair.size_in_bytes(), Storage.size_in_bytes(), Storage.__alignof__()) == (16, 256, 128)
    x, out = integers(32), np.zeros(5, np.int64)

    def body(x, out):
        allocator = SmemAllocator()
        first, storage = allocator.allocate(Int32), allocator.allocate(Storage)
        swizzled = allocator.allocate_tensor(
            Float32, cute.make_layout(32), 4, cute.make_swizzle(2, 2, 2)
        )
        tile = storage.tile.get_tensor(cute.make_layout(32))
        tile[thread()], swizzled[thread()] = x[thread()], x[thread()] * 100
        storage.pair.count, storage.bytes[2] = 2**40, -3
        cute.arch.sync_threads()
        x[thread()] = tile[31 - thread()] + swizzled[thread() ^ 1]
        out[0], out[1], out[2] = (
            storage.pair.count.load(),
            storage.bytes[2],
            cute.arch.dynamic_smem_size(),
        )
        out[3], out[4] = (
            it.toint() - first.toint() for it in (storage.pair.count.ptr, tile.iterator)
        )

    expected = x[::-1] + x[np.arange(32) ^ 1] * 100
    in_kernel(body, x, out, block=32)
    assert (x == expected).all() and out.tolist() == [2**40, -3, 512, 144, 256]


def test_static_shared_memory_comes_on_top_of_the_launch():
    out = np.zeros(2, np.int32)

    def body(out):
        fixed, dynamic = cute.arch.alloc_smem(Int32, 3), cute.arch.get_dyn_smem(Int32, 16)
        cute.make_tensor(fixed, 3).fill(1)
        cute.make_tensor(dynamic, 8).fill(2)
        out[0], out[1] = (fixed + 2).load(), (dynamic + 7).load()

    in_kernel(body, out, smem=32)
    assert out.tolist() == [1, 2]


@pytest.mark.parametrize("excess", [0, 1, 512_000_000])
def test_the_limit_of_shared_memory(excess):
    limit = fc.utils.get_smem_capacity_in_bytes("sm_89")
    out = np.zeros(1, np.int8)

    def body(out):
        last = SmemAllocator().allocate(limit + excess) + (limit - 1)
        last.store(5)
        out[0] = last.load()

    if excess:
        with pytest.raises(ValueError, match=f"needs {limit + excess} bytes .* has 101376"):
            in_kernel(body, out)
    else:
        in_kernel(body, out)
        assert out[0] == 5


def test_warps_and_atomics():
    x, out, cells = integers(64, dtype=np.int32), np.zeros((8, 64), np.int32), np.zeros(4, np.int32)
    arch = cute.arch

    def body(x, out, cells):
        v = x[thread()]
        results = arch.shuffle_sync(v, 3), arch.shuffle_sync_up(v, 1), arch.shuffle_sync_down(v, 1)
        results += arch.warp_reduction_sum(v), arch.warp_reduction_max(v, threads_in_group=4)
        results += arch.popc(arch.vote_ballot_sync(v > 0)), arch.warp_redux_sync(v, "min")
        for row, result in enumerate([*results, arch.warp_idx() * 100 + arch.lane_idx()]):
            out[row, thread()] = result
        arch.atomic_add(cells.iterator, v)
        arch.atomic_max(cells.iterator + 1, v, sem="acq_rel", scope="sys")
        fc.pipeline.NamedBarrier(barrier_id=1, num_threads=64).arrive_and_wait()
        won = arch.atomic_cas(cells.iterator + 2, cmp=0, val=9) == 0
        arch.atomic_add(
            cells.iterator + 3, won & (arch.load(cells.iterator + 2, Uint32, sem="acquire") == 9)
        )

    in_kernel(body, x, out, cells, block=64)
    warps, lanes = x.reshape(2, 32), np.arange(32)
    expected = [
        warps[:, [3] * 32],
        warps[:, (lanes - 1).clip(0)],
        warps[:, (lanes + 1).clip(0, 31)],
    ]
    expected += [warps.sum(1).repeat(32), x.reshape(16, 4).max(1).repeat(4)]
    expected += [
        (warps > 0).sum(1).repeat(32),
        warps.min(1).repeat(32),
        np.add.outer([0, 100], lanes),
    ]
    np.testing.assert_array_equal(out, [row.ravel() for row in expected])
    assert cells.tolist() == [x.sum(), x.max(), 9, 1]


def test_single_instructions():
    out, cell, arch = np.zeros(10, np.int64), np.array([0x01020304, 0], np.int32), cute.arch

    def body(out, cell):
        x = arch.atomic_exch(cell.iterator, 7)
        arch.store(cell.iterator + 1, x, sem="release", scope="gpu")
        arch.fence_acq_rel_gpu()
        arch.nanosleep(1)
        arch.sync_warp(arch.activemask())
        arch.barrier(barrier_id=2)
        results = arch.brev(x), arch.clz(x), arch.mul_hi(x, 2**16), arch.prmt(x, 0, 0x0123)
        results += arch.lop3(x, 0xFF, 1, 0x96), arch.lanemask_le(), arch.smid() < arch.nsmid()
        sums = arch.fma_packed_f32x2((x & 7, 1), (2, 3), (1, 1))
        for i, result in enumerate([*results, *sums, arch.clock64() <= arch.clock64()]):
            out[i] = Int64(result)

    in_kernel(body, out, cell)
    assert out.tolist() == [0x20C04080, 7, 0x0102, 0x04030201, 0x010203FA, 1, 1, 9, 4, 1]
    assert cell.tolist() == [7, 0x01020304]


@everywhere
def test_printf(run, capfd):
    @cute.jit
    def body(x):
        n = x[1].to(Int32)
        cute.printf("{} {} {} {{}}", n, 1.5, cute.make_layout((n, 4)))
        cute.printf("%3d|%5.2f|%llx|%s|%%|{}", n, x[0], Int64(255), "50%d", n > 0)
        cute.printf(n, (1, n), None, end="!")
        cute.printf(f"{n} {x[0]:.1f} {2.5} {'%d{}'}")

    run(body, np.array([0.5, 3], np.float32))
    assert capfd.readouterr().out.splitlines() == [
        "3 1.500000 (3,4):(1,3) {}",
        "  3| 0.50|ff|50%d|%|1",
        "3, (1,3), _!3 0.5 2.5 %d{}",
    ]


@everywhere
def test_print_tensor(run, capfd):
    def body(x):
        cute.print_tensor(cute.make_tensor(x.iterator, cute.make_layout((2, x[8]), stride=(8, 1))))
        cute.print_tensor(cute.make_identity_tensor((2, 1)), verbose=True)
        cute.printf("{}", cute.make_tensor(x.iterator, x[4]))
        cute.printf("{}", cute.make_tensor(x.iterator, 3))

    run(body, np.arange(16, dtype=np.int32))
    assert re.sub(r"raw_ptr\(.*?\)", "P", capfd.readouterr().out).splitlines() == [
        "tensor(P o (2,8):(8,1), data=",
        "       [[ 0,  1,  2, ...,  5,  6,  7, ],",
        "        [ 8,  9,  10, ...,  13,  14,  15, ]])",
        "tensor((0,0) o (2,1):(1@0,1@1), data= (",
        "\t(0,0)=(0,0)",
        "\t(1,0)=(1,0)",
        ")",
        "P o 4:1",
        "P o 3:1 = ",
        "  ( 0, 1, 2 )",
    ]


@pytest.mark.parametrize(
    "mistake, error, message",
    [
        (lambda x: x[0, 0, 0], ValueError, "rank"),
        (lambda x: x.store(x.load().to(fc.Float64)), TypeError, "f64 cannot be stored as f32"),
        (lambda x: x.load() + x[0, None].load(), ValueError, "do not broadcast"),
        (lambda x: bool(x.load() > 0), TypeError, "no single truth value"),
        (lambda x: list(x), TypeError, "cannot be iterated"),
        (lambda x: cute.autovec_copy(x, x[0, None]), ValueError, "6 elements to read"),
        (lambda x: cute.make_rmem_tensor(2, Int8)[2], ValueError, "outside the registers"),
        (lambda x: cute.printf("{} %d", 1), ValueError, "does not fit 1 values"),
        (lambda x: cute.printf("%d", x[0]), TypeError, "does not print f32"),
    ],
)
def test_a_mistake_is_an_error_at_its_line(mistake, error, message):
    with pytest.raises(error, match=f":{mistake.__code__.co_firstlineno}: .*{message}"):
        in_kernel(mistake, integers(2, 3))


@everywhere
@pytest.mark.parametrize(
    "shape, stride", [(1, 0), (1, 1), (1, 5), ((1, 1), (0, 0)), ((1, 1), (1, 1)), ((), ())]
)
def test_a_recast_of_one_element_has_all_of_its_bytes(run, shape, stride):
    out = np.zeros(4, np.int8)

    def body(x, out):
        word = cute.make_tensor(x.iterator, cute.make_layout(shape, stride=stride))
        parts = cute.recast_tensor(word, Int8)
        assert cute.size(parts) == 4
        for i in range(4):
            out[i] = parts[i]

    run(body, np.array([0x04030201], np.int32), out)
    assert out.tolist() == [1, 2, 3, 4]
