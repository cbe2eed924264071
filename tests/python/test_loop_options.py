"""The options of `range` that change a loop's code, and never its result."""

import linecache
import re
import warnings

import numpy as np
import pytest
from values import aligned

import ferrocute as fc
import ferrocute.cute as cute
from ferrocute import Int32, Int64, cutlass_dsl, pipeline, utils
from ferrocute.cute.nvgpu import cpasync
from ferrocute.cute.runtime import from_dlpack

ROW, STAGES = 32, 4


def launched(kernel, *arguments):
    @cute.jit
    def host(arguments):
        kernel(*arguments).launch(grid=1, block=1)

    return cute.compile(host, arguments)


@pytest.mark.parametrize("factor", [2, 3, 8])
@pytest.mark.parametrize("step", [1, 3, -2])
def test_a_loop_unrolled_by_a_factor_visits_pythons_range(factor, step):
    @cute.kernel
    def kernel(out, start, stop):
        count = Int32(0)
        for index in fc.range(start, stop, step, unroll=factor):
            if index == 17:
                continue
            out[count] = index
            count += 1

    top = 2**31 - 1
    out = np.zeros(64, np.int32)
    with fc.simulate():
        compiled = launched(kernel, from_dlpack(out), Int32(0), Int32(0))
        assert compiled.ptx.count("st.global") == factor + 1
        for start, stop in [(top - 20, top), (-top, 9 - top), *((-5, it) for it in range(-8, 24))]:
            ends = (start, stop) if step > 0 else (stop, start)
            expected = [it for it in range(*ends, step) if it != 17]
            out[:] = -99
            compiled((from_dlpack(out), *map(Int32, ends)))
            assert out[: len(expected) + 1].tolist() == [*expected, -99]


@pytest.mark.parametrize(("unroll", "stores"), [({"count": 4}, 4), ({"full": True}, 200)])
def test_for_generate_unrolls(unroll, stores):
    @cute.kernel
    def kernel(out):
        for index in fc.for_generate(200, unroll=cutlass_dsl.LoopUnroll(**unroll)):
            out[index * 2] = out[index * 2 + 1] * 3 + 1
            fc.yield_out()

    assert launched(kernel, from_dlpack(np.zeros(400, np.int32))).ptx.count("st.global") == stores


@pytest.mark.parametrize(
    ("option", "cause"),
    [(lambda n: n, "must be known while compiling"), (lambda _: 1 << 16, "the limit is 65535")],
)
def test_a_factor_that_cannot_be_honoured_is_refused(option, cause):
    @cute.kernel
    def kernel(n):
        for _ in fc.range(n, unroll=option(n)):
            cute.arch.sync_threads()

    with pytest.raises(fc.CompileError, match=cause):
        launched(kernel, Int32(1))


@cute.kernel
def weighted_sum(atom, rows, out, count, ahead: fc.Constexpr, leaves: fc.Constexpr):
    """Loads each row and uses it at once, as a loop that is to be pipelined is written."""
    memory = utils.SmemAllocator()
    ring = memory.allocate_tensor(Int32, cute.make_layout((ROW, STAGES)), 128)
    stages, tiles = cpasync.tma_partition(atom, 0, cute.make_layout(1), ring, rows)
    thread = pipeline.CooperativeGroup(pipeline.Agent.Thread, 1)
    producer, consumer = pipeline.PipelineTmaAsync.create(
        num_stages=STAGES,
        producer_group=thread,
        consumer_group=thread,
        tx_count=4 * ROW,
        barrier_storage=memory.allocate_array(Int64, 2 * STAGES),
        cta_layout_vmnk=cute.make_layout((1, 1, 1, 1)),
    ).make_participants()
    lane, total, weight = cute.arch.lane_idx(), Int32(0), Int32(1)
    for row in fc.range(count, prefetch_stages=ahead, unroll=1):
        if cute.arch.warp_idx() == 0:
            empty = producer.acquire_and_advance()
            cute.copy(atom, tiles[None, row], stages[None, empty.index], tma_bar_ptr=empty.barrier)
        full = consumer.wait_and_advance()
        total += ring[lane, full.index] * weight
        weight += 2
        cute.arch.sync_warp()
        full.release()
        if leaves and weight < 0:
            break
    producer.tail()
    out[lane] = total + weight


@cute.jit
def launch_weighted_sum(rows, out, count: Int32, ahead: fc.Constexpr, leaves: fc.Constexpr = False):
    load = cpasync.CopyBulkTensorTileG2SOp()
    atom, rows = cpasync.make_tiled_tma_atom(load, rows, cute.make_layout(ROW), (ROW,))
    weighted_sum(atom, rows, out, count, ahead, leaves).launch(grid=1, block=ROW)


def compile_weighted_sum(rows, out, *options):
    tensors = [from_dlpack(it, assumed_align=16) for it in (rows.T, out)]
    return cute.compile(launch_weighted_sum, *tensors, 0, *options, options="--gpu-arch sm_90a")


@pytest.mark.parametrize("ahead", [0, 1, 3])
def test_prefetch_stages_start_the_loads_ahead(ahead):
    rows = aligned(np.random.default_rng(0).integers(-99, 99, (11, ROW), np.int32))
    out = aligned(np.zeros(ROW, np.int32))
    with fc.simulate(), warnings.catch_warnings(action="error"):
        compiled = compile_weighted_sum(rows, out, ahead)
        for count in range(12):
            compiled(rows.T, out, count)
            expected = np.arange(1, 2 * count, 2) @ rows[:count] + 2 * count + 1
            assert out.tolist() == expected.tolist()
    before_use = compiled.ptx.partition("ld.shared")[0]
    assert len(re.findall(r"cp\.async\.bulk\.tensor", before_use)) == ahead + 1


def test_a_loop_that_cannot_be_pipelined_warns_at_its_line():
    rows, out = aligned(np.ones((2, ROW), np.int32)), aligned(np.zeros(ROW, np.int32))
    with pytest.warns(RuntimeWarning, match="it has a `break`") as said:
        compile_weighted_sum(rows, out, 2, True)
    assert "prefetch_stages=ahead" in linecache.getline(said[0].filename, said[0].lineno)

    @cute.kernel
    def kernel(n):
        for _ in fc.range(n, pipelining=2):
            cute.arch.sync_threads()

    with pytest.warns(RuntimeWarning, match="it has no TMA load"):
        launched(kernel, Int32(1))
