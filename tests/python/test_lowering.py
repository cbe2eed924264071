"""What an author asks for reaches the PTX: fast divisions, cache hints, wide copies and names."""

import operator
import re
import warnings

import numpy as np
import pytest
from values import in_kernel, thread

import ferrocute
import ferrocute.cute as cute
from ferrocute import Float16, Float32, Int32
from ferrocute.cute import nvgpu
from ferrocute.cute.nvgpu.cache_policy import CachePolicy
from ferrocute.cute.runtime import make_fake_compact_tensor

Eviction = nvgpu.CacheEvictionPriority


def opcodes(ptx, pattern):
    return {it for it in re.findall(rf"\b(?:{pattern})\.[\w.:]+", ptx) if ".param" not in it}


def edges(dtype, count):
    """Numbers around each power of two, and seeded ones of every size."""
    info, random = np.iinfo(dtype), np.random.default_rng(1)
    near = [sign * 2**bit + step for bit in range(65) for step in (-1, 0, 1) for sign in (1, -1)]
    drawn = random.integers(info.min, info.max, count, dtype)
    drawn >>= random.integers(0, info.bits, count).astype(dtype)
    return sorted({it for it in near if info.min <= it <= info.max} | set(drawn.tolist()))


def wrapped(numbers, dtype):
    return np.array([it % 2**64 for it in numbers], np.uint64).astype(dtype).tolist()


@cute.kernel
def divide_kernel(x, divisor, out):
    for index in range(thread(), cute.size(x), 32):
        out[0, index], out[1, index] = divmod(x[index], divisor)


@cute.jit
def divide(x, divisor, out, is_power_of_2: ferrocute.Constexpr = None):
    fast = cute.FastDivmodDivisor(divisor, is_power_of_2)
    divide_kernel(x, fast, out).launch(grid=1, block=32)


@pytest.mark.parametrize(
    "dividend, divisor",
    [
        ("int32", "Int32"),
        ("uint32", "Uint32"),
        ("int64", "Int32"),
        ("int64", "Int64"),
        ("uint64", "Uint64"),
    ],
)
def test_a_fast_divisor_gives_pythons_results(dividend, divisor):
    kind, numbers = getattr(ferrocute, divisor), edges(dividend, 40)
    x, out = np.array(numbers, dividend), np.zeros((2, len(numbers)), dividend)
    with ferrocute.simulate():
        compiled = cute.compile(divide, x, kind(1), out)
        for by in filter(None, edges(divisor.lower(), 20)):
            # The multiples next to the ends of the range are where a reciprocal fails first.
            ends = [it // by * by - step for it in numbers[:: len(numbers) - 1] for step in (0, 1)]
            x[10:14] = wrapped(ends, dividend)
            compiled(x, by, out)
            expected = zip(*(divmod(it, by) for it in x.tolist()), strict=True)
            assert out.tolist() == [wrapped(it, dividend) for it in expected], by
    assert not opcodes(compiled.ptx, "div|rem")


def test_a_power_of_two_is_a_checked_shift():
    x, out = np.array([-9, 9], np.int32), np.zeros((2, 2), np.int32)
    with ferrocute.simulate():
        compiled = cute.compile(divide, x, Int32(1), out, True)
        compiled(x, 4, out)
        with pytest.raises(ValueError, match="the divisor 6 is no power of two"):
            compiled(x, 6, out)
    assert out.tolist() == [[-3, 2], [3, 1]] and "mad.wide.u32" not in compiled.ptx


def test_a_divisor_that_only_the_kernel_knows_is_carried():
    @cute.jit
    def body(x, out):
        divisor = cute.FastDivmodDivisor(7)
        out[0] = x[0] // divisor
        for index in range(1, x[1]):
            divisor = cute.FastDivmodDivisor(x[index])
        out[1], out[2] = x[0] // divisor, x[0] % divisor

    out = np.zeros(3, np.int32)
    in_kernel(body, np.array([-100, 3, -9], np.int32), out)
    assert out.tolist() == [-100 // 7, -100 // -9, -100 % -9]


def compiled_kernel(body, dtype=Int32, extent=None, align=16):
    @cute.kernel
    def kernel(x, y):
        body(x, y)

    @cute.jit
    def host(x, y):
        kernel(x, y).launch(grid=1, block=32)

    shapes = [(extent or cute.sym_int(),) for _ in range(2)]
    tensors = [make_fake_compact_tensor(dtype, it, assumed_align=align) for it in shapes]
    return cute.compile(host, *tensors, options="--gpu-arch sm_90a")


def test_the_host_computes_a_reciprocal_that_it_can():
    def body(x, y):
        y[0] = x[0] // cute.FastDivmodDivisor(x.shape[0] + 1)

    assert not opcodes(compiled_kernel(body).ptx, "div|rem")


def test_run_time_extents_are_divided_in_32_bits():
    def body(x, y):
        y[0], y[1] = cute.ceil_div(x[0], x.shape[0]), cute.ceil_div(x[0], x[1])
        y[2], y[3], y[4] = cute.idx2crd(x[2], (x[3], x[4], x[5]))
        y[5] = Int32(x[6] // cute.size((x.shape[0], y.shape[0])))

    found = opcodes(compiled_kernel(body).ptx, "div|rem")
    assert found and all(it.endswith("32") for it in found), found


def test_ceil_div_rounds_up_for_every_sign():
    numbers = [-(2**31), -(2**31) + 1, -10, -9, -3, -1, 0, 1, 3, 9, 10, 2**31 - 2, 2**31 - 1]
    pairs = [(x, y) for x in numbers for y in numbers if y and (x, y) != (-(2**31), -1)]

    def body(x, out):
        a, b = x[thread(), 0], x[thread(), 1]
        results = cute.ceil_div(a, b), cute.ceil_div(a, 3), cute.ceil_div(a, 4)
        wide = ferrocute.Int64(a) // (ferrocute.Int64(b) * b * b)
        for index, result in enumerate((*results, Int32(wide))):
            out[thread(), index] = result

    out = np.zeros((len(pairs), 4), np.int32)
    in_kernel(body, np.array(pairs, np.int32), out, block=len(pairs))
    expected = [[-(-x // y), -(-x // 3), -(-x // 4)] for x, y in pairs]
    assert out[:, :3].tolist() == expected
    assert all(row[3] == x // y**3 for row, (x, y) in zip(out, pairs, strict=True) if abs(y) < 99)


@pytest.mark.parametrize("dtype", [np.int32, np.uint32, np.int8, np.uint16])
def test_integer_warp_reductions_are_one_instruction(dtype):
    def body(x, out):
        value = x[thread()]
        out[thread(), 0] = cute.arch.warp_reduction_sum(value)
        out[thread(), 1] = cute.arch.warp_reduction_max(value)
        out[thread(), 2] = cute.arch.warp_reduction(value, ferrocute.min)
        out[thread(), 3] = cute.arch.warp_reduction(value, operator.xor)

    x, out = (
        np.random.default_rng(0).integers(2**32, size=32).astype(dtype),
        np.zeros((32, 4), dtype),
    )
    ptx = in_kernel(body, x, out, block=32)
    assert (out == [x.sum(dtype=dtype), x.max(), x.min(), np.bitwise_xor.reduce(x)]).all()
    assert ptx.count("redux.sync") == 4 and "shfl" not in ptx


def copied(body):
    """The accesses to global memory of a body that copies 8 floats through registers."""
    x, y = np.arange(8, dtype=np.float32), np.zeros(8, np.float32)
    ptx = in_kernel(lambda x, y: body(x, cute.make_rmem_tensor(8, Float32), y), x, y)
    assert y.tolist() == x.tolist()
    return sorted(opcodes(ptx, r"ld|st|cp\.async"))


def both(**options):
    return options, options


@pytest.mark.parametrize(
    "options, load, store",
    [
        (both(l1c_evict_priority=Eviction.EVICT_FIRST), *["global.L1::evict_first"] * 2),
        (both(l1c_evict_priority=Eviction.NO_ALLOCATE), *["global.L1::no_allocate"] * 2),
        (both(l1c_evict_priority=Eviction.EVICT_NORMAL), "global", "global"),
        (({"invariant": True}, {}), "global.nc", "global"),
        (({"l2_prefetch_size": nvgpu.L2PrefetchSize.SIZE_256B}, {}), "global.L2::256B", "global"),
        (
            (
                {"load_cache_mode": nvgpu.LoadCacheMode.LAST_USE},
                {"store_cache_mode": nvgpu.StoreCacheMode.STREAMING},
            ),
            "global.lu",
            "global.cs",
        ),
        (
            (
                {"load_cache_mode": nvgpu.LoadCacheMode.STREAMING, "invariant": True},
                {"store_cache_mode": nvgpu.StoreCacheMode.GLOBAL},
            ),
            "global.cs.nc",
            "global.cg",
        ),
        (
            both(memory_order=nvgpu.MemoryOrder.RELAXED, l1c_evict_priority=Eviction.EVICT_LAST),
            *["relaxed.gpu.global.L1::evict_last"] * 2,
        ),
    ],
)
def test_an_atoms_hints_reach_the_instruction(options, load, store):
    def body(x, held, y):
        ops = nvgpu.CopyG2ROp(), nvgpu.CopyR2GOp()
        for op, own, source, target in zip(ops, options, (x, held), (held, y), strict=True):
            cute.copy(
                cute.make_copy_atom(op, Float32, num_bits_per_copy=128, **own), source, target
            )

    assert copied(body) == [f"ld.{load}.v4.b32", f"st.{store}.v4.b32"]


def test_a_cache_policy_reaches_loads_stores_and_cp_async():
    def body(x, held, y):
        policy = CachePolicy(primary_priority=Eviction.EVICT_FIRST)
        shared = ferrocute.utils.SmemAllocator().allocate_tensor(Float32, cute.make_layout(8), 16)
        size = nvgpu.L2PrefetchSize.SIZE_128B
        op = nvgpu.cpasync.CopyG2SOp(nvgpu.LoadCacheMode.GLOBAL)
        atom = cute.make_copy_atom(op, Float32, num_bits_per_copy=128, l2_prefetch_size=size)
        cute.copy(atom, x, shared, cache_policy=policy)
        cute.arch.cp_async_commit_group()
        cute.arch.cp_async_wait_group(0)
        cute.copy(cute.make_copy_atom(nvgpu.CopyR2GOp(), Float32), shared, y, cache_policy=policy)

    found = copied(body)
    assert "cp.async.cg.shared.global.L2::cache_hint.L2::128B" in found
    assert {"ld.shared.v4.b32", "st.global.L2::cache_hint.v4.b32"} < set(found)


def test_the_hints_of_other_accesses_reach_the_instruction():
    def body(x, held, y):
        cute.autovec_copy(x, held, l1c_evict_priority=Eviction.NO_ALLOCATE)
        cute.autovec_copy(held, y, l1c_evict_priority=Eviction.EVICT_FIRST)
        hints = {"level1_eviction_priority": "evict_last", "level_prefetch_size": "size_64b"}
        cute.arch.store(y.iterator, cute.arch.load(x.iterator, Float32, **hints), cop="cs")
        y[1] = (x.iterator + 1).load(is_invariant=True)

    assert copied(body) == [
        "ld.global.L1::evict_last.L2::64B.b32",
        "ld.global.L1::no_allocate.v4.b32",
        "ld.global.nc.b32",
        "st.global.L1::evict_first.v4.b32",
        "st.global.b32",
        "st.global.cs.b32",
    ]


def test_a_hint_that_ptx_cannot_give_is_told():
    def body(x, y):
        y[0] = cute.arch.load(x.iterator, Int32, cop="cg", level1_eviction_priority="evict_last")

    with pytest.warns(RuntimeWarning, match="an eviction priority has no effect"):
        assert "ld.global.cg.b32" in compiled_kernel(body).ptx


@pytest.mark.parametrize(
    "align, stride, reason",
    [(16, 1, None), (4, 1, "32 bits at a time, since its alignment"), (16, 2, "since its strides")],
)
def test_a_narrowed_copy_warns_at_its_line(align, stride, reason):
    def body(x, y):
        atom = cute.make_copy_atom(nvgpu.CopyUniversalOp(), Float16, num_bits_per_copy=128)
        source = cute.make_tensor(x.iterator, cute.make_layout(8, stride=stride))
        cute.copy(atom, source, cute.make_rmem_tensor(8, Float16))

    with warnings.catch_warnings(record=True) as said:
        warnings.simplefilter("always")
        compiled_kernel(body, Float16, 16, align)
    places = [(it.filename, it.lineno) for it in said if reason and reason in str(it.message)]
    assert places == [(__file__, body.__code__.co_firstlineno + 3)] * bool(reason)
    assert len(said) == len(places)


def test_a_kernels_name_has_its_class_and_its_prefix():
    class Base:
        @cute.kernel
        def kernel(self, x):
            x[0] = 1

        @cute.jit
        def __call__(self, x):
            self.kernel(x).launch()

    class Derived(Base):
        pass

    def name(instance):
        ptx = cute.compile(instance, make_fake_compact_tensor(Int32, (1,))).ptx
        return re.search(r"\.entry (.*)\(", ptx)[1]

    assert name(Base()) == "kernel_cutlass_Base_kernel"
    Base.kernel.set_name_prefix("1st(\né")
    assert name(Derived()) == "_1st____kernel_cutlass_Derived_kernel"
