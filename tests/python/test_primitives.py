"""Single instructions: those of `cute.arch`, of MLIR's dialects and of `experimental`."""

import numpy as np
import pytest
from test_hopper import integers, run
from values import in_kernel, thread

import ferrocute as fc
import ferrocute.cute as cute
from ferrocute import Array, Float32, Int32, Int64, Uint32
from ferrocute._mlir.dialects import arith, llvm, math, nvvm
from ferrocute.cute import arch
from ferrocute.experimental import cuda
from ferrocute.experimental import primitives as prims

SMEM = fc.AddressSpace.smem
X, Y = -0x12345678, 0x7F00F0F0
UX = X + 2**32


def pair(low, high):
    return int(np.array([low, high], np.float16).view(np.int32)[0])


@pytest.mark.parametrize(
    ("function", "expected"),
    [
        (lambda x, y: arch.bfe(Uint32(x), 4, 12), UX >> 4 & 0xFFF),
        (lambda x, y: arch.bfe(y, 4, 4), -1),
        (lambda x, y: arch.bfi(5, y, 8, 4), 0x7F00F5F0),
        (lambda x, y: arch.bfind(y), 30),
        (lambda x, y: Uint32(arch.shf(x, y, 40, "r")), (Y << 32 | UX) >> 8 & 0xFFFFFFFF),
        (lambda x, y: arch.shf(x, y, 40, "clamp_left"), X),
        (lambda x, y: arch.log2_of_pow2_int(y & -y), 4),
        (lambda x, y: arch.mul_wide(x, y), X * Y),
        (lambda x, y: arch.mad24(y, 3, 1), 0xF0F0 * 3 + 1),
        (lambda x, y: arch.add_sat_int(y, y), 2**31 - 1),
        (lambda x, y: arch.fma_packed_f16x2(pair(2, 3), pair(4, 5), pair(1, -1)), pair(9, 14)),
        (lambda x, y: arch.cvt_f32_tf32(1 + 2**-11), 0x3F802000),
        (lambda x, y: arith.shrui(x, arith.constant(Int32, 4)), UX >> 4),
        (lambda x, y: arith.extui(Int64, x), UX),
        (lambda x, y: arith.extsi(Int64, Uint32(x)), X),
        (lambda x, y: arith.extsi(Int64, x < y), -1),
        (lambda x, y: arith.extui(Int64, x < y), 1),
        (lambda x, y: arith.trunci(fc.Boolean, y), 0),
        (lambda x, y: arith.minui(x, y), Y),
        (lambda x, y: llvm.intr_ctlz(y, False), 1),
        (lambda x, y: cute.math.mod(x, 7), X % 7),
        (lambda x, y: math.absf(Float32(x % 8 - 3)), 3),
        (lambda x, y: nvvm.fmax(Float32, Float32(x), Float32.nan, c=Float32(7)), 7),
        (lambda x, y: prims.prmt(x, 0x7777, prims.PermuteMode.DEFAULT, hi=y), 0x7F7F7F7F),
        (lambda x, y: fc.Vector.from_elements((np.nan, x, 2), Float32).reduce("max"), 2),
    ],
)
def test_an_instruction_computes(function, expected):
    def body(given, out):
        out[0] = Int64(function(given[0], given[1]))

    out = np.zeros(1, np.int64)
    in_kernel(body, np.array([X, Y], np.int32), out)
    assert out[0] == expected


def test_a_warp_transposes_a_matrix_in_two_ways():
    def body(x, out):
        words, lane = fc.make_array_view(cute.recast_tensor(x, Int32)), thread()
        shared, results = Array(Int32, 32, space=SMEM), cute.recast_tensor(out, Int32)
        prims.stmatrix(shared.data_ptr(lane % 8 * 4), words[lane], prims.MMALayout.ROW)
        prims.bar_warp_sync(arch.FULL_MASK)
        results[0, lane] = prims.ldmatrix(shared.data_ptr(lane % 8 * 4), 1, prims.MMALayout.COL)
        results[1, lane] = arch.movmatrix_trans(words[lane])

    x, out = np.arange(64, dtype=np.int16), np.zeros((2, 64), np.int16)
    in_kernel(body, x, out, block=32, arch="sm_90")
    assert (out == x.reshape(8, 8).T.ravel()).all()


def test_an_array_has_rows_vectors_and_masks():
    @cute.jit
    def body(x: Array, out: Array):
        mask = Array(fc.Boolean, 4)
        for at in range(4):
            mask[at] = x[0, at] % 2 == 1
        out[0:4] = x[1, :][0:4] + x.subview(8).load(0, 4, alignment=16)
        out.store(x.masked_load(4, 4, mask, default=-1), 4)
        out.masked_store(8, x[8:4], mask)

    x, out = np.arange(12, dtype=np.int32).reshape(3, 4), np.zeros((3, 4), np.int32)
    in_kernel(body, x, out)
    assert out.tolist() == [[12, 14, 16, 18], [-1, 5, -1, 7], [0, 9, 0, 11]]


def test_threads_agree_through_votes_and_barriers():
    def body(out):
        me = thread()
        value, is_valid = prims.shfl_sync(arch.FULL_MASK, me, 1, 0, prims.Shfl.UP, True)
        out[me, 0], out[me, 1] = value, Int32(is_valid)
        out[me, 2] = prims.barrier_cta_red(me % 3 == 0, 1, "popc", 64)
        out[me, 3] = Int32(prims.redux_sync(me - 1, prims.ReductionKind.UMIN, arch.FULL_MASK))

    out = np.zeros((64, 4), np.int32)
    in_kernel(body, out, block=64)
    rows = [[me - (me % 32 > 0), me % 32 > 0, 22, 31 * (me > 31)] for me in range(64)]
    assert out.tolist() == rows


def test_a_wait_may_be_conditional_and_an_atomic_may_come_from_nvvm():
    def body(x):
        barrier = Array(Int64, 1, space=SMEM).data_ptr()
        arch.prefetch(x.iterator, cache_level="L2")
        arch.mbarrier_init(barrier, 1)
        for at in (0, 1):
            is_done = arch.mbarrier_conditional_try_wait(x[at] > 0, barrier, 0)
            nvvm.atomicrmw(nvvm.AtomicOpKind.ADD, x.iterator + at, Int32(is_done) + 10)

    x = np.array([0, 1], np.int32)
    assert "prefetch.global.L2" in in_kernel(body, x, arch="sm_90")
    assert x.tolist() == [11, 11]


def test_a_box_is_loaded_swizzled_and_stored():
    @cute.kernel
    def kernel(source: fc.GridConstant[cuda.TensorMap], target, rows: Array):
        box, barrier = Array(fc.Float16, (32, 64), space=SMEM), Array(Int64, 1, space=SMEM)
        if prims.elect_sync():
            prims.mbarrier_init(barrier, 1)
            prims.fence_mbarrier_init()
            prims.mbarrier_arrive_expect_tx(barrier, source.global_tx_bytes())
            prims.cp_async_bulk_tensor_shared_cta_global(box, source.get_ptr(), (0, 32), barrier)
        prims.barrier_cta_sync()
        while not prims.mbarrier_try_wait_parity(barrier, 0):
            pass
        row = box.data_ptr((thread(), 0)).load_swizzled(fc.Swizzle.from_name("s128b"), count=64)
        rows.store(row, (thread(), 0))
        if prims.elect_sync():
            prims.cp_async_bulk_tensor_global_shared_cta(target.get_ptr(), box, (0, 0))
            prims.cp_async_bulk_commit_group()
            prims.cp_async_bulk_wait_group(0)

    @cute.jit
    def host(a, b, rows):
        wide = {"swizzle": cuda.TensorMapSwizzle.s128b}
        source = cuda.create_tensor_map_tiled_from_view(a, (32, 64), stride_order=(1, 0), **wide)
        address = b.iterator.toint()
        target = cuda.create_tensor_map_tiled(address, fc.Float16, [64, 32], [8], [64, 32], **wide)
        kernel(source, target, rows).launch(grid=1, block=32)

    a, b, rows = integers(64, 64), integers(32, 64), integers(32, 64)
    run(host, a, b, rows)
    assert (b == a[32:]).all() and (rows == b).all()


@pytest.mark.parametrize(
    ("mistake", "message"),
    [
        (lambda x: prims.tcgen05_mma(), "tcgen05_mma"),
        (lambda x: prims.ldmatrix(x.iterator, 1, "row"), "pointer to smem"),
        (lambda x: prims.redux_sync(x[0], prims.ReductionKind.FMAX, 1), "fmax"),
        (lambda x: Array(Int32, (2, 2))[0, 0:2], "start:count"),
        (lambda x: arch.shf(1, 2, 3, "around"), "funnel shift"),
    ],
)
def test_a_mistake_is_named(mistake, message):
    with pytest.raises(fc.CompileError, match=message):
        in_kernel(mistake, np.zeros(4, np.int32))


def test_an_atomic_counts_around_and_integers_pack():
    def body(x):
        prims.atomicrmw(prims.AtomicOp.INC, x.iterator, Int32(4))
        prims.atomicrmw(prims.AtomicOp.DEC, x.iterator + 1, Int32(4))
        x[2] = prims.convert_and_pack_integer(Int32(70000), -2, fc.Int16, is_signed=True)

    x = np.zeros(3, np.int32)
    in_kernel(body, x, block=7)
    assert x.tolist() == [2, 3, 0x7FFFFFFE]
