"""Where values and accesses are placed: no spills, no copies at joins, and early loads."""

import re
import warnings

import numpy as np
import pytest
from values import aligned, thread

import ferrocute as fc
import ferrocute.cute as cute
from ferrocute import Float16, Float32, Int32, utils
from ferrocute.cute.nvgpu import cpasync, warpgroup
from ferrocute.cute.runtime import from_dlpack


def compile_quietly(kernel, *arguments, **launch):
    """A spill or a serialized `wgmma` is a warning, and so fails the test."""

    @cute.jit
    def host(arguments):
        kernel(*arguments).launch(grid=1, **launch)

    with warnings.catch_warnings(action="error"):
        return cute.compile(host, arguments, options="--gpu-arch sm_90a")


@cute.jit
def ones_and_mma(columns: fc.Constexpr):
    """A `wgmma` of 64 by `columns`, and its operands, which are all ones."""
    major = warpgroup.OperandMajorMode.K
    shape, source = (64, columns, 16), warpgroup.OperandSource.SMEM
    mma = cute.make_tiled_mma(warpgroup.MmaF16BF16Op(Float16, Float32, shape, source, major, major))
    atom = warpgroup.make_smem_layout_atom(warpgroup.SmemLayoutAtomKind.K_SW32, Float16)
    layout = cute.tile_to_shape(atom, (columns, 16), (0, 1))
    tile = utils.SmemAllocator().allocate_tensor(Float16, layout.outer, 1024, layout.inner)
    for index in range(thread(), columns * 16, 128):
        tile[index] = Float16(1)
    cute.arch.fence_view_async_shared()
    cute.arch.sync_threads()
    a = mma.get_slice(0).partition_A(cute.local_tile(tile, (64, 16), (0, 0)))
    b = mma.get_slice(0).partition_B(tile)
    return mma, mma.make_fragment_A(a), mma.make_fragment_B(b)


def test_invariants_that_would_spill_are_computed_again():
    count, held = 48, 40

    @cute.kernel
    def kernel(x, out, n):
        sums = cute.make_rmem_tensor(held, Int32)
        sums.fill(0)
        for step in fc.range(n, unroll=1):
            for index in fc.range_constexpr(count):
                sums[index % held] += (thread() ^ (index + 1)) * x[step]
        for index in fc.range_constexpr(held):
            out[thread(), index] = sums[index]

    x, out = np.array([3, -7, 11], np.int32), np.zeros((1024, held), np.int32)
    arguments = (from_dlpack(x), from_dlpack(out), Int32(3))
    with fc.simulate():
        compiled = compile_quietly(kernel, *arguments, block=1024, min_blocks_per_mp=1)
        compiled(arguments)
    assert compiled.ptx.partition("nounroll")[2].count("xor.b32") == count
    terms = (np.arange(1024)[:, None] ^ np.arange(1, count + 1)) * x.sum()
    terms[:, : count - held] += terms[:, held:]
    assert (out == terms[:, :held]).all()


def test_accumulators_stay_in_place_through_branches_and_loops():
    @cute.kernel
    def kernel(out, n):
        mma, a, b = ones_and_mma(256)
        sums = mma.make_fragment_C(mma.partition_shape_C((64, 256)))
        sums.fill(1)
        mma.set(warpgroup.Field.ACCUMULATE, True)
        for step in fc.range(n, unroll=1):
            warpgroup.fence()
            cute.gemm(mma, sums, a, b, sums)
            warpgroup.commit_group()
            warpgroup.wait_group(0)
            if step % 3 == 1:
                sums.store(sums.load() * 2)
        out[thread(), None].store(sums.load().reshape(128))

    out = np.zeros((128, 128), np.float32)
    arguments = (from_dlpack(out), Int32(3))
    with fc.simulate():
        compiled = compile_quietly(kernel, *arguments, block=128)
        compiled(arguments)
    assert (out == (1 + 2 * 16) * 2 + 16).all()
    assert not re.search(r"mov\.b32 %r\d+, %r", compiled.ptx.partition("bar.sync")[2])


@pytest.mark.filterwarnings("ignore:.*wait_group is injected")
def test_an_accumulator_is_not_read_above_its_wait():
    @cute.kernel
    def kernel(out, n):
        mma, a, b = ones_and_mma(64)
        sums = mma.make_fragment_C(mma.partition_shape_C((64, 64)))
        warpgroup.fence()
        cute.gemm(mma, sums, a, b, sums)
        warpgroup.commit_group()
        for step in range(n):
            warpgroup.wait_group(0)
            out[thread(), step] = sums[5] * 3.0

    @cute.jit
    def host(out, n: Int32):
        kernel(out, n).launch(grid=1, block=128)

    out = np.zeros((128, 2), np.float32)
    with fc.simulate():
        compiled = cute.compile(host, from_dlpack(out), 2, options="--gpu-arch sm_90a")
        compiled(out, 2)
    assert (out == 48).all()
    assert compiled.ptx.index("wgmma.wait_group") < compiled.ptx.index("mul.f32")


@pytest.mark.parametrize("is_written", [False, True])
def test_a_small_load_goes_ahead_of_cp_async_but_not_of_a_store(is_written):
    @cute.kernel
    def kernel(x, scale, out):
        tile = utils.SmemAllocator().allocate_tensor(Int32, cute.make_layout(32), 16)
        atom = cute.make_copy_atom(cpasync.CopyG2SOp(), Int32, num_bits_per_copy=128)
        cute.copy(atom, cute.logical_divide(x, 4), cute.logical_divide(tile, 4))
        cute.arch.cp_async_commit_group()
        if fc.const_expr(is_written):
            out[0] = 5
        factor = scale[0]
        cute.arch.cp_async_wait_group(0)
        out.store(tile.load() * factor)

    x, out = aligned(np.arange(32, dtype=np.int32)), aligned(np.full(32, 2, np.int32))
    arguments = tuple(from_dlpack(it, assumed_align=16) for it in (x, out[:1], out))
    with fc.simulate():
        compiled = compile_quietly(kernel, *arguments, block=1)
        compiled(arguments)
    assert (out == x * (5 if is_written else 2)).all()
    assert (compiled.ptx.index("ld.global") > compiled.ptx.index("cp.async.c")) == is_written


@pytest.mark.parametrize("dtype", [np.uint8, np.float16, np.float32, np.int64])
def test_a_masked_copy_is_wide_where_it_turns_out_whole_and_aligned(dtype):
    @cute.kernel
    def kernel(x, out, length):
        source, target = (cute.local_tile(it, (32,), (thread(),)) for it in (x, out))
        wanted, held = cute.make_rmem_tensor(32, fc.Boolean), cute.make_fragment_like(source)
        for index in fc.range_constexpr(32):
            wanted[index] = thread() * 32 + index < length
        cute.basic_copy_if(wanted, source, held)
        cute.basic_copy_if(wanted, held, target)

    x, out = aligned(np.arange(1, 121).astype(dtype)), aligned(np.zeros(120, dtype))
    with fc.simulate():
        compiled = compile_quietly(kernel, *map(from_dlpack, (x[:96], out[:96])), Int32(0), block=3)
        for read, written, length in np.ndindex(3, 3, 4):
            read, written, length = [0, 1, 16][read], [0, 3, 16][written], [0, 31, 64, 95][length]
            out[:] = 0
            compiled((from_dlpack(x[read:][:96]), from_dlpack(out[written:][:96]), Int32(length)))
            expected = np.zeros_like(out)
            expected[written:][:length] = x[read:][:length]
            assert (out == expected).all()
    assert re.search(r"ld\.global\.v[24]", compiled.ptx)
    assert re.search(r"st\.global\.v[24]", compiled.ptx)


# Each run reports the next line of `reports`: its registers and spilled bytes, or a refusal.
ASSEMBLER = r"""#!/bin/sh
[ "$1" = --version ] && { echo "Cuda compilation tools, release 13.0, V13.0.1"; exit; }
reports=$(dirname "$0")/reports
read -r registers spills < "$reports"
sed -i 1d "$reports"
[ "$registers" = refuses ] && exit 1
echo "ptxas info : Compiling entry function 'kernel_cutlass_kernel' for 'sm_90a'"
echo "0 bytes stack frame, $spills bytes spill stores"
echo "ptxas info : Used $registers registers"
echo cubin > module.cubin
"""


# A run with no launch bound ends only once one with a bound has started.
WAITING_ASSEMBLER = r"""#!/bin/sh
[ "$1" = --version ] && { echo "Cuda compilation tools, release 13.0, V13.0.1"; exit; }
started=$(dirname "$0")/started
registers=128
if grep -q minnctapersm module.ptx; then touch "$started"; else
    registers=$(cat "$(dirname "$0")/registers")
    timeout 60 sh -c 'until [ -e "$0" ]; do sleep 0.01; done' "$started" || exit 1
fi
echo "ptxas info : Compiling entry function 'kernel_cutlass_kernel' for 'sm_90a'"
echo "ptxas info : Used $registers registers"
echo cubin > module.cubin
"""


@pytest.mark.parametrize(("registers", "is_bounded"), [(136, True), (120, False)])
def test_a_predicted_second_run_starts_early_and_decides_nothing(
    registers, is_bounded, tmp_path, monkeypatch
):
    (tmp_path / "ptxas").write_text(WAITING_ASSEMBLER)
    (tmp_path / "ptxas").chmod(0o700)
    (tmp_path / "registers").write_text(str(registers))
    monkeypatch.setenv("FERROCUTE_PTXAS", str(tmp_path / "ptxas"))
    monkeypatch.setenv("FERROCUTE_CACHE", "0")

    @cute.kernel
    def kernel(out, n):
        sums = [out[k] for k in fc.range_constexpr(132)]
        for _ in fc.range(n, unroll=1):
            sums = [it * 3 + 1 for it in sums]
        out[thread()] = sum(sums)

    @cute.jit
    def host(out, n: Int32):
        kernel(out, n).launch(grid=1, block=256)

    out = from_dlpack(np.zeros(256, np.int32))
    ptx = cute.compile(host, out, 1, options="--gpu-arch sm_90a").ptx
    assert (".minnctapersm 2" in ptx) == is_bounded


@pytest.mark.filterwarnings("ignore:.*spills")
@pytest.mark.parametrize(
    ("reports", "launch", "trades", "outcome"),
    [
        (["136 0", "128 0"], {}, False, "two blocks"),
        (["136 0", "128 8"], {}, False, "first"),
        (["136 0", "refuses"], {}, False, "first"),
        (["168 0"], {}, False, "first"),
        (["136 0"], {"smem": 120_000}, False, "first"),
        (["136 0"], {"min_blocks_per_mp": 1}, False, "first"),
        (["136 0"], {}, True, "first"),
        (["255 64", "255 16"], {}, False, "recomputed"),
        (["255 64", "255 64"], {}, False, "first"),
        (["128 8", "128 0"], {}, False, "recomputed, two blocks"),
    ],
)
def test_the_assemblers_report_decides_on_a_second_placement(
    reports, launch, trades, outcome, tmp_path, monkeypatch
):
    (tmp_path / "ptxas").write_text(ASSEMBLER)
    (tmp_path / "ptxas").chmod(0o700)
    (tmp_path / "reports").write_text("\n".join([*reports, "unread"]))
    monkeypatch.setenv("FERROCUTE_PTXAS", str(tmp_path / "ptxas"))
    monkeypatch.setenv("FERROCUTE_CACHE", "0")

    @cute.kernel
    def kernel(out, n):
        if fc.const_expr(trades):
            cute.arch.setmaxregister_increase(232)
        for step in fc.range(n, unroll=1):
            for mask in fc.range_constexpr(1, 9):
                out[step * 16 + mask * 2] = thread() ^ mask

    @cute.jit
    def host(out, n: Int32):
        kernel(out, n).launch(grid=1, block=256, **launch)

    out = from_dlpack(np.zeros(64, np.int32))
    ptx = cute.compile(host, out, 1, options="--gpu-arch sm_90a").ptx
    assert (tmp_path / "reports").read_text() == "unread"
    assert (".minnctapersm 2" in ptx) == ("two blocks" in outcome)
    assert ("xor.b32" in ptx.partition("nounroll")[2]) == ("recomputed" in outcome)


@pytest.mark.parametrize("is_negative", [False, True])
def test_a_bounds_test_decides_a_division_only_where_it_holds(is_negative):
    @cute.kernel
    def kernel(out, n):
        index = thread() - 3 if fc.const_expr(is_negative) else thread()
        if index < n:
            out[thread(), 0] = index % n * 100 + index // n
        else:
            out[thread(), 1] = index % n * 100 + index // n

    out = np.zeros((32, 2), np.int32)
    arguments = (from_dlpack(out), Int32(7))
    with fc.simulate():
        compiled = compile_quietly(kernel, *arguments, block=32)
        compiled(arguments)
    index = np.arange(32) - 3 * is_negative
    assert (out.sum(1) == index % 7 * 100 + index // 7).all()
    assert len(re.findall(r"\brem\.", compiled.ptx)) == (2 if is_negative else 1)
