"""The primitives against NumPy, and the forms that only `ptxas` can check."""

import ml_dtypes
import numpy as np
import pytest
from test_hopper import integers, run
from values import in_kernel, thread

import ferrocute as fc
import ferrocute.cute as cute
from ferrocute import Array, BFloat16, Float16, Float32, Int8, Int16, Int32, Int64, Uint32, Vector
from ferrocute._mlir.dialects import llvm, nvvm
from ferrocute.cute.runtime import make_fake_compact_tensor, make_ptr
from ferrocute.experimental import cuda
from ferrocute.experimental import primitives as prims
from ferrocute.utils import distributed

SMEM = fc.AddressSpace.smem
X, Y = -0x12345678, 0x7F00F0F0
E4M3 = fc.Float8E4M3FN


def bits(dtype, *values):
    """The integer that holds some numbers, the first one lowest."""
    return int.from_bytes(np.array(values, dtype).tobytes(), "little")


def word(value):
    return llvm.bitcast(Uint32, value)


def vector(dtype, *values):
    return Vector.from_elements(values, dtype)


@pytest.mark.parametrize(
    ("function", "expected"),
    [
        (lambda x, a: prims.mul(x, Y, "wide", is_signed=True), X * Y),
        (lambda x, a: prims.mul(x, Y, prims.MulMode.HI), (X + 2**32) * Y >> 32),
        (lambda x, a: Uint32(prims.prmt(x, 1, "rc8")), (X >> 8 & 0xFF) * 0x01010101),
        (lambda x, a: prims.dot_accumulate_4way(x, "signed", 0x01020304, "unsigned", 5), -866 + 5),
        (lambda x, a: prims.convert_float_to_integer(-a, rnd="rmi", is_signed=True), -3),
        (lambda x, a: prims.convert_float_to_integer(a), 2),
        (
            lambda x, a: prims.convert_float_to_integer(a * 99, result_type=Int8, is_signed=True),
            127,
        ),
        (lambda x, a: prims.convert_float_to_tf32(a + 2**-10, rnd="rna"), bits("f4", 2.5 + 2**-9)),
        (
            lambda x, a: prims.cvt_f32x2_to_f8x2(a, 1e9, E4M3),
            bits(ml_dtypes.float8_e4m3fn, 448, 2.5),
        ),
        (lambda x, a: word(prims.convert(vector(Float32, a, 3), Float16)), bits("f2", 3, 2.5)),
        (
            lambda x, a: word(prims.convert(vector(Float32, a, -3).to(E4M3), Float16, relu=True)),
            bits("f2", 2.5, 0),
        ),
        (
            lambda x, a: prims.cvt_packfloat_f32(a, 1, 7, "e4m3x2", sat="satfinite"),
            7 << 16 | bits(ml_dtypes.float8_e4m3fn, 1, 2.5),
        ),
        (
            lambda x, a: prims.cvt_packfloat(0x38400000, 0, "e4m3x2", "f16x2", extract_hi=True),
            bits("f2", 2, 1),
        ),
        (
            lambda x, a: prims.mul_bf16x2(vector(BFloat16, a, 3), vector(BFloat16, 2, 4)),
            bits(ml_dtypes.bfloat16, 5, 12),
        ),
        (lambda x, a: prims.fma_packed_f32x2((1, a), (1, 2), (1, 3))[1], 8),
        (lambda x, a: prims.match_sync(1, x, "all")[1], 1),
        (lambda x, a: llvm.zext(Int64, x), X + 2**32),
        (lambda x, a: llvm.insertelement(vector(Int32, 1, 2, 3), x, Int32(a))[2], X),
        (lambda x, a: llvm.extractelement(vector(Int16, 1, 2, 3), Int32(a)), 3),
    ],
)
def test_a_primitive_computes(function, expected):
    def body(x, a, out):
        out[0] = Int64(function(x[0], a[0]))

    out = np.zeros(1, np.int64)
    in_kernel(body, np.array([X], np.int32), np.array([2.5], np.float32), out, arch="sm_90")
    assert out[0] == expected


def test_loads_stores_and_atomics_take_qualifiers():
    def body(x):
        at = fc.inttoptr(x.iterator.toint(), fc.AddressSpace.gmem, Int32)
        four = prims.load_ext(at, count=4, evict="noallocate", prefetch="size_128b")
        prims.store_ext(four + 10, at + 4, cache_modifier=prims.StoreCacheModifier.CG)
        (at + 8).nvvm_store_ext((at + 1).nvvm_load_ext(order="acquire", scope="sys"))
        at[9] = prims.atomicrmw("cas", at + 2, Int32(2), b=Int32(-7))
        at[10] = nvvm.atomicrmw(nvvm.AtomicOpKind.UMAX, at + 3, Int32(-1))
        prims.red("add", "s32", at + 11, 5, mem_order="release", mem_scope="gpu")
        at[12] = prims.load_ext(at + 4, dtype=Int8)
        picked = at.masked_gather(vector(Int32, 5, 999), vector(fc.Boolean, True, False), -1)
        Array(at + 14, shape=2)[0:2] = picked

    x = np.arange(16, dtype=np.int32)
    ptx = in_kernel(body, x)
    assert x.tolist() == [0, 1, -7, -1, 10, 11, 12, 13, 1, 2, 3, 16, 10, 13, 11, -1]
    assert "ld.global.L1::no_allocate.L2::128B.v4.b32" in ptx and "ld.acquire.sys.global" in ptx


def test_an_atomic_has_its_values_type():
    def body(x):
        untyped = llvm.inttoptr(llvm.PointerType.get(1), x.iterator.toint())
        cute.arch.atomic_add(untyped, vector(Float32, 0.5, 0.25))
        cute.arch.atomic_max(x.iterator + 2, Float32(7).bitcast(Int32))
        cute.arch.atomic_cas(untyped + 12, cmp=Float32(3), val=Float32(9))

    x = np.arange(4, dtype=np.float32)
    in_kernel(body, x)
    assert x.tolist() == [0.5, 1.25, 7, 9]


def test_a_pointer_changes_its_type_and_is_swizzled():
    def body(out):
        shared, swizzle = Array(Float32, 256, space=SMEM), fc.Swizzle(3, 4, 3)
        words = fc.Pointer(shared, dtype=Int32)
        fc.store_swizzled(words + thread(), thread(), swizzle)
        prims.barrier()
        out[thread(), 0] = Array(fc.inttoptr(words.toint(), 3, Int32), (8, 32))[thread()]
        out[thread(), 1] = fc.apply_swizzle(words + thread(), swizzle).load()

    out, index = np.zeros((256, 2), np.int32), np.arange(256)
    in_kernel(body, out, block=256)
    assert (out[:, 0] == index ^ (index >> 5 << 2)).all() and (out[:, 1] == index).all()


def test_a_thread_exits():
    @cute.jit
    def body(out):
        if thread() % 2 == 1:
            prims.exit()
        out[thread()] = 1

    out = np.zeros(4, np.int32)
    in_kernel(body, out, block=4)
    assert out.tolist() == [1, 0, 1, 0]


def test_an_mbarrier_drops_arrivals_and_counts_bytes():
    def body(out):
        barrier = Array(Int64, 1, space=SMEM)
        prims.mbarrier_init(barrier, 3)
        state = prims.mbarrier_arrive_drop_nocomplete(barrier, 2)
        prims.mbarrier_expect_tx(barrier, 8)
        prims.mbarrier_arrive(barrier, relaxed=True)
        out[0] = Int32(prims.mbarrier_test_wait(barrier, state))
        prims.mbarrier_complete_tx(barrier, 8)
        out[1] = Int32(prims.mbarrier_try_wait(barrier, state, ticks=5))
        prims.mbarrier_arrive(barrier)
        out[2] = Int32(prims.mbarrier_try_wait_parity(barrier, 1, scope="cluster", order="relaxed"))

    out = np.zeros(3, np.int32)
    in_kernel(body, out, arch="sm_90")
    assert out.tolist() == [0, 1, 1]


def test_a_warp_multiplies_matrices():
    def body(a, b, d):
        row, pair = thread() // 4, thread() % 4
        a, b = cute.recast_tensor(a, Int32), cute.recast_tensor(b, Int32)
        sums = prims.mma_sync(
            llvm.StructType.get_literal([Float32] * 4),
            (16, 8, 16),
            prims.MMALayout.ROW,
            prims.MMALayout.COL,
            [a[row + 8 * (at % 2), pair + 4 * (at // 2)] for at in range(4)],
            [b[row, pair + 4 * at] for at in range(2)],
            [Float32(1)] * 4,
            multiplicand_a_ptx_type="f16",
            multiplicand_b_ptx_type=prims.MMAType.F16,
        )
        for at in range(4):
            d[row + 8 * (at // 2), 2 * pair + at % 2] = llvm.extractvalue(Float32, sums, [at])

    a, b, d = integers(16, 16), integers(8, 16), np.zeros((16, 8), np.float32)
    in_kernel(body, a, b, d, block=32)
    assert (d == a.astype(float) @ b.T.astype(float) + 1).all()


def test_a_warpgroup_multiplies_matrices():
    @cute.jit
    def stage(matrix):
        """Copies rows of 16 elements into core matrices, and returns their descriptor."""
        shared = Array(Float16, (matrix.shape[0] // 8, 2, 8, 8), space=SMEM)
        if thread() < matrix.shape[0]:
            for k in range(16):
                shared[thread() // 8, k // 8, thread() % 8, k % 8] = matrix[thread(), k]
        return Int64(shared.data_ptr().toint() >> 4 & 0x3FFF) | 128 >> 4 << 16 | 256 >> 4 << 32

    def body(a, b, d):
        descriptors, kind = (stage(a), stage(b)), llvm.StructType.get_literal([Float32] * 4)
        prims.fence_proxy("async_shared")
        prims.barrier()
        start = llvm.insertvalue(llvm.mlir_zero(kind), Float32(5), [0])
        prims.wgmma_fence_aligned()
        options = "f16", "f16", "f32", "one", "neg", "one", "row", "col"
        sums = prims.wgmma_mma_async(kind, start, *descriptors, (64, 8, 16), *options)
        prims.wgmma_commit_group_sync_aligned()
        prims.wgmma_wait_group_sync_aligned(0)
        row = thread() // 32 * 16 + thread() % 32 // 4
        for at in range(4):
            d[row + 8 * (at // 2), thread() % 4 * 2 + at % 2] = sums[at]

    a, b, d = integers(64, 16), integers(8, 16), np.zeros((64, 8), np.float32)
    in_kernel(body, a, b, d, block=128, arch="sm_90a")
    expected = -(a.astype(float) @ b.T.astype(float))
    expected[np.arange(64) % 16 < 8, ::2] += 5
    assert (d == expected).all()


def test_a_changed_tensor_map_loads_every_other_row_and_reduces():
    @cute.kernel
    def kernel(source, target, other, words):
        box, barrier = (
            Array(Float16, (4, 8), space=SMEM, alignment=128),
            Array(Int64, 1, space=SMEM),
        )
        changed = words.iterator.align(128)
        for at in range(16):
            changed[at] = fc.Pointer(source.get_ptr(), dtype=Int64)[at]
        prims.tensormap_replace("global_address", changed, new_value=other.iterator.toint())
        prims.tensormap_replace(prims.TensormapField.GLOBAL_DIM, changed, new_value=5, ord=1)
        prims.fence_proxy_release("gpu")
        prims.fence_proxy_acquire("gpu", changed, 128)
        prims.mbarrier_init(barrier, 1)
        prims.fence_proxy("async_shared")
        prims.mbarrier_arrive_expect_tx(barrier, 4 * 8 * 2)
        prims.cp_async_bulk_tensor_shared_cta_global(box, changed, (0, 0), barrier)
        while not prims.mbarrier_try_wait_parity(barrier, 0):
            pass
        prims.cp_async_bulk_tensor_reduce(target.get_ptr(), box, prims.TMARedux.ADD, (0, 0))
        prims.cp_async_bulk_commit_group()
        prims.cp_async_bulk_wait_group(0)

    @cute.jit
    def host(a, b, out, words):
        source = cuda.create_tensor_map_tiled(
            a.iterator.toint(), Float16, [8, 8], [1], [8, 8], traversal_strides=[1, 2]
        )
        target = cuda.create_tensor_map_tiled_from_view(out, (4, 8), stride_order=(1, 0))
        kernel(source, target, b, words).launch(grid=1, block=1)

    a, b, out = np.zeros((8, 8), np.float16), integers(8, 8), np.ones((4, 8), np.float16)
    run(host, a, b, out, np.zeros(32, np.int64))
    assert (out[:3] == b[:5:2] + 1).all() and (out[3] == 1).all()


def test_im2col_loads_the_pixels_under_one_position_of_a_filter():
    @cute.kernel
    def kernel(images, out):
        box, barrier = Array(Float16, (32, 8), space=SMEM), Array(Int64, 1, space=SMEM)
        prims.mbarrier_init(barrier, 1)
        prims.fence_proxy("async_shared")
        prims.mbarrier_arrive_expect_tx(barrier, images.global_tx_bytes())
        prims.cp_async_bulk_tensor_shared_cluster_global(
            box, images.get_ptr(), (0, -1, 0, 0), barrier, [2, 1], mode=prims.TMALoadMode.IM2COL
        )
        while not prims.mbarrier_try_wait_parity(barrier, 0):
            pass
        for at in range(32 * 8):
            out[at // 8, at % 8] = box[at]

    @cute.jit
    def host(x, out):
        images = cuda.create_tensor_map_im2col_from_view(
            x, [-1, 0], [-1, -1], 8, 32, stride_order=(3, 2, 1, 0)
        )
        kernel(images, out).launch(grid=1, block=1)

    x, out = integers(2, 5, 4, 8), np.ones((32, 8), np.float16)
    run(host, x, out)
    padded = np.pad(x, [(0, 0), (0, 0), (1, 1), (0, 0)])
    assert (out == padded[:, 1:, 2:].reshape(32, 8)).all()


def test_flags_are_raised_and_waited_for():
    @cute.jit
    def body(flags, out):
        if thread() == 0:
            distributed.spin_lock_ld_lt_relaxed_wait(flags.iterator, expected_val=3, scope="gpu")
            distributed.spin_lock_atom_cas_acquire_wait(
                flags.iterator, expected_val=3, reset_val=7, scope="sys"
            )
            out[0] = distributed.atomicAdd(flags.iterator, Int32(2))
            out[1] = distributed.ld_bypass(flags)[0]
        elif thread() % 32 == 0:
            distributed.red_add1(flags.iterator, order="release", scope="gpu")

    flags, out = np.zeros(1, np.int32), np.zeros(2, np.int32)
    in_kernel(body, flags, out, block=128)
    assert out.tolist() == [7, 9]


def test_instructions_that_change_no_result_here_are_assembled():
    @cute.kernel
    def kernel(at, n):
        shared, policy = Array(Int64, 64, space=SMEM), Int64(n)
        peer, hint = prims.mapa(shared, n), {"l2_cache_hint": policy}
        prims.fence_sync_restrict("acquire")
        prims.fence_proxy_async_release_sync_restrict()
        prims.memory_barrier("sys")
        prims.fence_proxy("alias")
        llvm.fence(llvm.AtomicOrdering.release, syncscope="device")
        prims.pmevent(1)
        prims.prefetch_l1(at)
        prims.prefetch_l2(at, evict_priority="last")
        prims.prefetchu(at)
        prims.cp_async_bulk_prefetch(at, 16, **hint)
        prims.cp_async_bulk_tensor_prefetch(at, (n, n), [], **hint)
        prims.cp_async_bulk_shared_cluster_global(peer, at, peer, 16, 3, **hint)
        prims.cp_async_bulk_shared_cluster_shared_cta(peer, shared, peer, 16)
        prims.cp_async_bulk_tensor_global_shared_cta(at, shared, (n,), **hint)
        prims.cp_async_bulk_tensor_reduce(at, shared, "max", (n,), **hint)
        prims.cp_async_bulk_tensor_prefetch(at, (n, n, n), [n])
        prims.cp_async_bulk_tensor_reduce(at, shared, "add", (n, n, n), mode="im2col")
        prims.cp_reduce_async_bulk_global_shared_cta(at, shared, 16, **hint)
        prims.mbarrier_complete_tx(peer, n)
        prims.mbarrier_arrive_drop_expect_tx(peer, n)
        prims.red("add", "bf16x2", at, n, cache_hint=policy)
        prims.red("xor", "u64", peer, 1, mem_scope="cluster")
        prims.store_ext(prims.load_ext(at, count=2, evict="first", **hint), peer)
        prims.tensormap_replace("swizzle_mode", shared, new_value_attr="b64")
        prims.tensormap_cp_fenceproxy(at, shared, 128, "gpu")
        sums = distributed.multimem_ld_reduce_8xbf16(at)
        distributed.multimem_st(at, *distributed.multimem_ld_reduce_1xf32(at), sums[3])
        distributed.multimem_red_release_sys_add1(at)
        kind, words = llvm.StructType.get_literal([Int32] * 4), [n] * 4
        types = {"multiplicand_a_ptx_type": "s8", "multiplicand_b_ptx_type": "u8"}
        at[0] = prims.mma_sp_sync(kind, (16, 8, 64), words, words, words, n, 0, **types)[0]

    @cute.jit
    def host(at, n: Int32):
        kernel(at, n).launch(grid=2, block=32, cluster=(2, 1, 1))

    at = make_ptr(Int32, 0, fc.AddressSpace.gmem, assumed_align=128)
    ptx = cute.compile(host, at, 1, options="--gpu-arch sm_90a").ptx
    assert ptx.count(".L2::cache_hint") == 8 and "swizzle_mode.shared::cta.b1024.b32" in ptx


@pytest.mark.parametrize(
    ("mistake", "message"),
    [
        (lambda x: prims.load_ext(x.iterator, count=3), "not 96"),
        (lambda x: prims.load_ext(x.iterator, evict="soon"), "'soon' is none of EvictPriority"),
        (lambda x: prims.atomicrmw("cas", x.iterator, 1), '"cas"'),
        (lambda x: prims.tensormap_replace("global_dim", x.iterator, new_value=1), "`ord`"),
        (lambda x: prims.fence_proxy_release("gpu", to_proxy="async"), "tensormap proxy"),
        (lambda x: prims.convert(vector(Float32, 1, 2), fc.Float4E2M1FN), "not supported"),
        (lambda x: Array(Int32, 4, space=SMEM).tospace(0), "`tospace`"),
        (lambda x: fc.Pointer(x[0]), "inttoptr"),
        (lambda x: distributed.red_add1(x.iterator, order="acquire", scope="gpu"), "`order`"),
    ],
)
def test_a_wrong_argument_is_named(mistake, message):
    with pytest.raises(fc.CompileError, match=message):
        in_kernel(mistake, np.zeros(4, np.int32))


def test_a_descriptor_has_fields_and_advances():
    def body(given, out):
        descriptor = prims.WgmmaSmemDesc(given[0]).advance_start_address(48)
        out[0], out[1] = descriptor.start_address, descriptor.stride_byte_offset
        out[2], out[3] = descriptor.layout_type, Int64(descriptor) >> 14

    given, out = np.array([1 << 62 | 64 << 32 | 0x3FFE]), np.zeros(4, np.int64)
    in_kernel(body, given, out)
    assert out.tolist() == [1, 64, prims.WgmmaSwizzle.SWIZZLE_128B, given[0] >> 14]


@pytest.mark.parametrize(("name", "m", "n"), [("f16", 16, 16), ("bf16", 32, 8), ("bf16", 8, 32)])
def test_wmma_is_assembled_and_multiplies_on_a_gpu(name, m, n):
    torch = pytest.importorskip("torch")

    def registers(dtype, count):
        return llvm.StructType.get_literal([dtype] * count)

    @cute.kernel
    def kernel(a, b, d):
        kinds = [registers(Int32, 8 if name == "f16" else rows // 4) for rows in (m, n)]
        left = prims.wmma_load(kinds[0], a.iterator, 16, m, n, 16, "row", name, "a")
        right = prims.wmma_load(kinds[1], b.iterator, 16, m, n, 16, "col", name, "b")
        operands = [*left, *right, *[Float32(0)] * 8]
        sums = prims.wmma_mma(registers(Float32, 8), m, n, 16, "row", "col", name, "f32", operands)
        prims.wmma_store(d.iterator, m, n, 16, "row", "f32", sums, n)

    @cute.jit
    def host(a, b, d):
        kernel(a, b, d).launch(grid=1, block=32)

    fakes = [make_fake_compact_tensor(it, (16,)) for it in (Float16, Float16, Float32)]
    assert f"m{m}n{n}k16" in cute.compile(host, *fakes, options="--gpu-arch sm_80").ptx
    if torch.cuda.is_available():
        dtype = torch.float16 if name == "f16" else torch.bfloat16
        a, b = (torch.from_numpy(integers(rows, 16)).to("cuda", dtype) for rows in (m, n))
        d = torch.zeros(m, n, device="cuda")
        host(a, b, d)
        assert (d == a.float() @ b.float().T).all()
