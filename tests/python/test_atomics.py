"""Atomics, votes, elections, and loads and stores with an order or a cache operator."""

import numpy as np
import pytest
from values import in_kernel, thread

import ferrocute as fc
import ferrocute.cute as cute
from ferrocute.cute import arch, nvgpu


@pytest.mark.parametrize("dtype", [np.float32, np.float64])
@pytest.mark.parametrize("shift", [-10, 0, 10])
def test_float_extremes_hold_for_every_sign(dtype, shift):
    def body(x, out):
        arch.atomic_fmax(out.iterator, x[thread()], sem="relaxed", scope="cta")
        arch.atomic_fmin(out.iterator + 1, x[thread()])

    x = np.random.default_rng(1).normal(shift, 1, 64).astype(dtype)
    out = np.array([-np.inf, np.inf], dtype)
    in_kernel(body, x, out, block=64)
    assert out.tolist() == [x.max(), x.min()]


def test_orders_and_scopes_reach_the_instruction():
    def body(x, y):
        arch.atomic_add(x.iterator, 2, sem="acq_rel", scope="cluster")
        arch.red(x.iterator + 1, fc.Int32(-1), op="max", dtype="u32", sem="release", scope="sys")
        arch.atomic_add(y.iterator, cute.full((2,), 1.5, fc.Float32))

    x, y = np.zeros(2, np.int32), np.zeros(3, np.float32)
    ptx = in_kernel(body, x, y, block=4, arch="sm_90")
    assert (x.tolist(), y.tolist()) == ([8, -1], [6, 6, 0])
    assert "atom.acq_rel.cluster.global.add" in ptx and "red.release.sys.global.max.u32" in ptx
    with pytest.raises(fc.UnsupportedError, match="needs sm_90"):
        in_kernel(body, x, y, arch="sm_80")


@pytest.mark.parametrize(
    ("dtype", "count"), [(np.int8, 1), (np.uint8, 8), (np.float16, 1), (np.float16, 8), (float, 2)]
)
@pytest.mark.parametrize(
    ("loading", "storing", "names"),
    [
        ({"sem": "acquire"}, {"sem": "release", "scope": "sys"}, "ld.acquire.gpu st.release.sys"),
        ({"sem": "volatile"}, {"cop": "wt"}, "ld.volatile.global st.global.wt"),
        ({"cop": "cg", "level_prefetch_size": "size_128b"}, {}, "ld.global.cg st.global"),
    ],
)
def test_a_qualified_access_is_one_instruction(dtype, count, loading, storing, names):
    def body(x, out):
        values = arch.load(x.iterator, x.element_type, num_elements=count, **loading)
        arch.store(out.iterator, values, **storing)

    x, out = (np.arange(16) - 3).astype(dtype), np.zeros(16, dtype)
    ptx = in_kernel(body, x, out)
    assert out.tolist() == x[:count].tolist() + [0] * (16 - count)
    assert [ptx.count(name) for name in names.split()] == [1, 1]


def test_atomics_and_loads_reach_another_block():
    @cute.kernel
    def kernel(out):
        rank, cell = arch.block_idx_in_cluster(), fc.utils.SmemAllocator().allocate(fc.Int32)
        cell.store(rank * 100)
        theirs = arch.map_dsmem_ptr(cell, 1 - rank)
        arch.cluster_arrive(), arch.cluster_wait()
        arch.atomic_add(theirs, rank + 1, scope="cluster")
        arch.cluster_arrive(), arch.cluster_wait()
        bare = cute.make_ptr(fc.Int32, theirs.toint(), cute.AddressSpace.smem)
        out[rank] = arch.load(bare, fc.Int32, ss="cluster")
        arch.cluster_arrive(), arch.cluster_wait()

    out = np.zeros(2, np.int32)
    host = cute.jit(lambda out: kernel(out).launch(grid=2, cluster=2))
    with fc.simulate():
        cute.compile(host, out, options="--gpu-arch sm_90")(out)
    assert out.tolist() == [101, 2]


def test_lanes_match_and_reduce():
    def body(x, out):
        value = x[thread()]
        out[0, thread()] = arch.match_sync(arch.FULL_MASK, value)
        out[1, thread()] = arch.match_sync(arch.FULL_MASK, value // 100, "all")
        out[2, thread()] = arch.match_sync(arch.FULL_MASK, value, "all")
        out[3, thread()] = fc.Uint32(arch.warp_redux_sync(value - 1, "umax"))
        out[4, thread()] = fc.Uint32(arch.warp_redux_sync(value - 1, "max"))

    out = np.zeros((5, 32), np.uint32)
    in_kernel(body, np.arange(32, dtype=np.int32) // 8, out, block=32)
    assert out[0].tolist() == [0xFF << (lane // 8 * 8) for lane in range(32)]
    assert out[1:].T.tolist() == [[2**32 - 1, 0, 2**32 - 1, 2]] * 32


def test_extremes_of_magnitudes():
    def body(x):
        a, b, c = x[0], x[1], x[2]
        x[0], x[1] = arch.fmax(a, b, abs=True), arch.fmin(a, c, abs=True)
        x[2] = arch.fmax(a, b, c, abs=True)

    x = np.array([-2, 3, -5], np.float32)
    in_kernel(body, x)
    assert x.tolist() == [-3, 2, 5]


@pytest.mark.parametrize("bits", [16, 64])
def test_a_copy_atom_can_have_a_memory_order(bits):
    def body(x, out):
        load, store = (
            cute.make_copy_atom(
                nvgpu.CopyUniversalOp(),
                fc.Float16,
                num_bits_per_copy=bits,
                memory_order=order,
                memory_scope=nvgpu.MemoryScope.SYS,
            )
            for order in (nvgpu.MemoryOrder.VOLATILE, nvgpu.MemoryOrder.RELEASE)
        )
        source, target = (cute.zipped_divide(it[thread(), None], 4) for it in (x, out))
        registers, mask = cute.make_rmem_tensor_like(source), cute.make_rmem_tensor(2, fc.Boolean)
        mask[0], mask[1] = True, thread() == 1
        cute.copy(load, source, registers)
        cute.copy(store, registers, target, pred=mask)

    x, out = np.arange(16, dtype=np.float16).reshape(2, 8), np.zeros((2, 8), np.float16)
    ptx = in_kernel(body, x, out, block=2)
    assert out.ravel().tolist() == [0, 1, 2, 3, 0, 0, 0, 0, *range(8, 16)]
    assert ptx.count("ld.volatile.global") == ptx.count("st.release.sys.global") == 128 // bits


def test_an_election_carries_its_variables_out():
    @cute.jit
    def body(out):
        ticket, is_elected = fc.Int32(-1), False
        with arch.elect_one():
            ticket, is_elected = arch.atomic_add(out.iterator, 10), True
        arch.atomic_add(out.iterator + 1, ticket)
        arch.atomic_add(out.iterator + 2, fc.Int32(is_elected))

    out = np.array([5, 0, 0], np.int32)
    in_kernel(body, out, block=64, arch="sm_90")
    assert out.tolist() == [25, 5 + 15 - 62, 2]


def test_an_assertion_keeps_its_message():
    @cute.jit
    def check(n):
        cute.testing.assert_(n > 0, "100% of {} must be positive")

    check(1)
    with pytest.raises(
        ValueError, match=r"test_atomics.py:\d+: assertion failed: 100% of { ?} must"
    ):
        check(0)
    with pytest.raises(AssertionError, match="never"):
        cute.compile(cute.jit(lambda: cute.testing.assert_(False, "never")))
