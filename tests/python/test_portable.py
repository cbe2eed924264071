"""What programs for several architectures and releases ask for and mention."""

import subprocess
import sys

import numpy as np
import pytest
from values import in_kernel

import ferrocute as fc
import ferrocute.cute as cute
from ferrocute.cutlass_dsl import Arch, BaseDSL

PROGRAM = """
import importlib.metadata, cutlass
from cutlass.base_dsl.arch import Arch
from cutlass.cute.nvgpu.tcgen05.mma import CtaGroup
from cutlass.cute.nvgpu.warp.mma import MmaF16BF16Op
from cutlass._mlir_helpers import math
from cutlass.base_dsl.common import DSLRuntimeError
from cutlass._mlir.extras import types
print(importlib.metadata.version("nvidia-cutlass-dsl"), cutlass.__version__, Arch.sm_90a.major)
"""


def test_a_program_finds_the_release_that_is_followed(tmp_path):
    (tmp_path / "program.py").write_text(PROGRAM)
    command = [sys.executable, "-m", "ferrocute", "run", tmp_path / "program.py"]
    assert subprocess.check_output(command, text=True) == "4.9.0 4.9.0 9\n"
    assert fc.target_version(min_version="12") and not fc.target_version(exact_version="13.1")


@pytest.mark.parametrize("target", ["sm_80", "sm_90a"])
def test_a_kernel_knows_its_target(target):
    seen = []
    in_kernel(lambda: seen.append(BaseDSL._get_dsl().get_arch_enum()), arch=target)
    assert seen == [Arch.from_string(target)]
    assert (seen[0] >= Arch.sm_90) == (target == "sm_90a") and not seen[0] > Arch.sm_90


def test_blackwell_can_be_mentioned_but_not_used():
    class Mine(fc.pipeline.PipelineTmaUmma):
        pass

    tcgen05 = cute.nvgpu.tcgen05
    assert not isinstance(cute.nvgpu.CopyUniversalOp(), tcgen05.MmaOp)
    for use, name in [(Mine, "PipelineTmaUmma"), (tcgen05.Ld32x32bOp, "tcgen05.Ld32x32bOp")]:
        with pytest.raises(fc.UnsupportedError, match=f"{name}` is not supported"):
            use()


def test_the_hardware_is_known_while_tracing():
    counts = []
    in_kernel(lambda: counts.append(fc.utils.HardwareInfo().get_device_multiprocessor_count()))
    with fc.simulate():
        assert counts == [fc.utils.HardwareInfo().get_device_multiprocessor_count()]


def test_tuples_are_walked():
    assert cute.filter_tuple((1, (2, 3)), f=lambda x: (x,) * (x > 1)) == (2, 3)
    assert cute.transform_apply((1, 2), (3, 4), f=max, g=min) == 3
    assert (cute.basis_get(2 * cute.E(1), (5, 6)), cute.basis_value(2 * cute.E(1))) == (6, 2)


def test_what_an_unrolled_loop_reads_past_its_registers_is_not_stored():
    @cute.jit
    def body(x, out):
        held = cute.make_rmem_tensor_like(x)
        held.store(x.load())
        for at in fc.range(6, unroll_full=True):
            out[at % 2] = held[at]

    out = np.zeros(2, np.int32)
    assert ".local" not in in_kernel(body, np.array([5, 6], np.int32), out)
    assert out.tolist() == [5, 6]


def test_an_address_from_another_lane_is_written_through():
    def body(out):
        lane = cute.arch.lane_idx()
        theirs = cute.arch.shuffle_sync_bfly((out.iterator + lane).toint(), 1)
        cute.make_ptr(fc.Int32, theirs, cute.AddressSpace.gmem).store(lane)
        swizzle = cute.make_swizzle(2, 4, 3)
        assert cute.recast_ptr(out.iterator, swizzle).type.swizzle_type == swizzle

    out = np.zeros(32, np.int32)
    in_kernel(body, out, block=32)
    assert (out == np.arange(32) ^ 1).all()


@pytest.mark.parametrize("tile", [(1, 8), (1, 64), (8, 8), (2, 16), (16, 64), (3, 8)])
def test_the_pointer_and_layout_of_a_swizzled_tile_give_its_elements(tile):
    counts = 48 // tile[0], 64 // tile[1]

    def body(x, out, first):
        rows = cute.make_layout((48, 64), stride=(64, 1))
        whole = cute.make_composed_layout(cute.make_swizzle(3, 3, 3), 0, rows)
        me = cute.arch.thread_idx()[0]
        place = me // counts[1], me % counts[1]
        part = cute.local_tile(cute.make_tensor(x.iterator, whole), tile, place)
        again = cute.make_tensor(part.iterator, part.layout)
        cute.autovec_copy(again, cute.local_tile(out, tile, place))
        first[me] = part.iterator.load()

    x, out = np.arange(48 * 64, dtype=np.int32), np.zeros((48, 64), np.int32)
    first = np.zeros(counts[0] * counts[1], np.int32)
    in_kernel(body, x, out, first, block=len(first))
    assert (out.ravel() == x ^ (x >> 3 & 0b111000)).all()
    if tile[0] != 3 and tile != (2, 16):
        assert (first == out[:: tile[0], :: tile[1]].ravel()).all()


def test_a_division_by_zero_stops_a_kernel_only_if_it_is_used():
    @cute.jit
    def body(x):
        if x[0] > 0:
            quotient = x[0] // 0
            if fc.const_expr(cute.size(x) > 1):
                x[1] = quotient

    in_kernel(body, np.ones(1, np.int32))
    with pytest.raises(RuntimeError, match="division by zero"):
        in_kernel(body, np.ones(2, np.int32))


def test_a_swizzled_tile_at_an_unknown_place_is_checked():
    def body(x, start, out):
        whole = cute.make_composed_layout(cute.make_swizzle(3, 3, 3), 0, cute.make_layout(16))
        part = cute.domain_offset(start[0], cute.make_tensor(x.iterator, whole))
        cute.autovec_copy(cute.make_tensor(part.iterator, part.layout), out)

    x, out = np.arange(512, dtype=np.int32), np.zeros(16, np.int32)
    in_kernel(body, x, np.array([80], np.int32), out)
    assert (out == x[80:96] ^ 8).all()
    with pytest.raises(RuntimeError, match="inside its own pattern"):
        in_kernel(body, x, np.array([72], np.int32), out)


def test_a_native_struct_accumulates_in_its_own_types():
    @cute.native_struct
    class Totals:
        count: fc.Int32
        weight: fc.Float32

    @cute.jit
    def body(x, out):
        totals = Totals(weight=1)
        for at in range(x[0]):
            totals.count, totals.weight = totals.count + 1, totals.weight + x[at] / 2
        out[0], out[1] = map(fc.Float32, totals)

    out = np.zeros(2, np.float32)
    in_kernel(body, np.array([3, 4, 8], np.int32), out)
    assert out.tolist() == [3, 8.5]


def test_a_copy_of_an_mma_has_fields_of_its_own():
    field, major = cute.nvgpu.warpgroup.Field.ACCUMULATE, cute.nvgpu.OperandMajorMode.K
    kinds = fc.Float16, fc.Float16, major, major, fc.Float32
    first = fc.utils.sm90_make_trivial_tiled_mma(*kinds, (2, 1, 1), (64, 64))
    second = first.with_()
    second.set(field, True)
    assert (first.get(field), second.get(field), second.size) == (False, True, 256)


def test_a_function_that_tunes_itself_can_be_compiled_with_a_choice():
    @fc.testing.autotune_jit({"step": [1, 2]})
    @cute.jit
    def advance(x: fc.Int32, step: fc.Constexpr = 1):
        return x + step

    assert cute.compile(advance, 0, step=5)(2) == 7
