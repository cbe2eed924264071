"""The layout algebra, in plain Python and on run-time integers."""

import numpy as np
import pytest
from values import on_host

import ferrocute as fc
import ferrocute.cute as cute


def layout(shape, stride=None):
    return cute.make_layout(shape, stride=stride)


def offsets(layout):
    return [layout(i) for i in range(cute.size(layout))]


NESTED = layout((4, (2, 3)))
SWIZZLED = cute.make_composed_layout(cute.make_swizzle(3, 3, 3), 0, layout((8, 64), (64, 1)))


@pytest.mark.parametrize(
    "value, shown",
    [
        (NESTED, "(4,(2,3)):(1,(4,8))"),
        (NESTED[1], "(2,3):(4,8)"),
        (cute.make_ordered_layout((4, 1, 8), order=(2, 1, 0)), "(4,1,8):(8,0,1)"),
        (cute.make_identity_layout((4, (2, 3))), "(4,(2,3)):(1@0,(1@0@1,1@1@1))"),
        (layout((4, 4), (cute.E(1), 2 * cute.E(0))), "(4,4):(1@1,2@0)"),
        (layout((NESTED[0], NESTED[1][1])), "(4,3):(1,8)"),
        (cute.slice_(NESTED, (None, (0, None))), "(4,3):(1,8)"),
        (cute.select(SWIZZLED, mode=[1, 0]), "S<3,3,3> o 0 o (64,8):(1,64)"),
        (cute.tile_to_shape(SWIZZLED, (16, 64), (0, 1)).outer[0], "(8,2):(64,512)"),
        (cute.append_ones(NESTED[0], up_to_rank=3), "(4,1,1):(1,0,0)"),
        (cute.recast_layout(16, 8, NESTED), "(2,(2,3)):(1,(2,4))"),
        (cute.pretty_str(((1, 2), None)), "((1,2),_)"),
    ],
)
def test_printed_forms(value, shown):
    assert str(value) == shown


def test_tuples():
    assert cute.group_modes((1, 2, 3, 4), -3, -1) == (1, (2, 3), 4)
    assert cute.slice_((1, "b", 3), (None, None, 0)) == (1, "b")
    assert cute.dice((1, 2, 3), (1, None, 1)) == (1, 3)
    assert cute.append((1, 2), 3, up_to_rank=4) == (1, 2, 3, 3)
    assert cute.ceil_div((10, 6, 5), (3, layout(4))) == (4, 2, 5)
    assert cute.idx2crd(21, NESTED.shape) == (1, (1, 2)) and cute.crd2idx((1, 5), NESTED) == 21
    assert cute.increment_coord((3, 1), (4, 4)) == (0, 2)
    assert (cute.size(NESTED, mode=[1, 1]), cute.rank(NESTED), cute.depth(NESTED)) == (3, 2, 2)
    assert cute.leading_dim((4, (2, 3)), (6, (1, 2))) == (1, 0) and cute.find((1, (2, 3)), 3) == (
        1,
        1,
    )
    assert cute.size_in_bytes(fc.Float16, SWIZZLED) == 1024
    assert {NESTED: 1}[layout((4, (2, 3)))] == 1 and NESTED != layout(24)
    assert [layout((8, 4), (1, 12)).max_alignment, SWIZZLED.max_alignment] == [4, 8]


def test_tiling_agrees_with_numpy():
    matrix = np.arange(6 * 8).reshape(6, 8)
    tiles = cute.zipped_divide(layout((6, 8), (8, 1)), (2, 4))
    expected = matrix.reshape(3, 2, 2, 4).transpose(1, 3, 0, 2)
    assert offsets(tiles) == expected.ravel(order="F").tolist()


def test_a_composition_that_is_no_layout_is_refused():
    outer = layout((4, 6, 8), (2, 3, 5))
    with pytest.raises(ValueError, match=r"\(4,6,8\):\(2,3,5\)"):
        cute.composition(outer, layout(6, 3))
    for inner in layout(2, 3), layout(12, 2):
        assert offsets(cute.composition(outer, inner)) == [outer(i) for i in offsets(inner)]


def test_complement_and_unit_tiles():
    rest = cute.complement(layout(6, 4), 24)
    assert rest == layout(4, 1) and cute.coalesce(layout((rest, layout(6, 4)))) == layout(24, 1)
    assert cute.size(cute.zipped_divide(layout(33), 1), mode=[1]) == 33


def test_run_time_extents():
    out, shown = np.zeros(3, np.int64), []

    def body(given, out):
        n = cute.assume(given[0], divby=8)
        inverse = cute.right_inverse(layout((16, n), (1, 16)))
        merged = cute.coalesce(layout((192, n), (1, 192)))
        shown.extend([layout((n, 4)), n, n + 1, merged.stride])
        out[0], out[1] = cute.size(inverse), inverse(100)
        out[2] = cute.size(cute.zipped_divide(layout(33), given[1]), mode=[1])
        shown[:] = map(str, shown)

    on_host(body, np.array([24, 1], np.int32), out)
    assert out.tolist() == [16 * 24, 100, 33]
    assert shown == ["(?{div=8},4):(1,?{div=8})", "?{div=8}", "?", "1"]


def test_a_swizzle_counts_elements_in_a_layout_and_bytes_on_a_pointer():
    swizzle, out = cute.make_swizzle(3, 4, 3), np.zeros(2, np.int64)
    assert cute.make_composed_layout(swizzle, 0, layout(64))(32) == 32 and swizzle(32 * 4) == 36 * 4
    raw = np.zeros(512, np.int32)
    given = raw[-raw.ctypes.data % 1024 // 4 :][:64]
    given[:] = range(64)

    def body(given, out):
        out[0] = cute.make_tensor(
            given.iterator, cute.make_composed_layout(swizzle, 0, given.layout)
        )[32]
        out[1] = cute.make_tensor(cute.recast_ptr(given.iterator, swizzle), given.layout)[32]

    on_host(body, given, out)
    assert out.tolist() == [32, 36]


def test_tilings_need_no_trace():
    op = cute.nvgpu.warp.MmaF16BF16Op(fc.Float16, fc.Float32, (16, 8, 16))
    mma = cute.make_tiled_mma(op, (2, 2, 1), permutation_mnk=(32, 32, 16))
    assert (mma.size, mma.partition_shape_C((64, 64))) == (128, ((2, 2), 2, 4))
    assert sorted(offsets(mma.tv_layout_C_tiled)) == list(range(32 * 32))


def endless():
    cycle = []
    cycle.append(cycle)
    return cycle


@pytest.mark.parametrize(
    "mistake, error, message",
    [
        (lambda: layout((2, 3), (1,)), ValueError, "nested differently"),
        (lambda: layout((2, 1.5)), TypeError, "expected an integer"),
        (lambda: layout(endless()), ValueError, "nest at most"),
        (lambda: cute.size(layout((2**62, 4))), ValueError, "overflows"),
        (lambda: NESTED[2], IndexError, "no mode"),
        (lambda: cute.make_swizzle(3, 0, 1), ValueError, "no swizzle"),
        (
            lambda: cute.make_composed_layout(3, 0, NESTED),
            TypeError,
            "a swizzle, a layout or a function",
        ),
        (lambda: cute.make_rmem_tensor(4, fc.Int8), RuntimeError, "being compiled"),
    ],
)
def test_mistakes(mistake, error, message):
    with pytest.raises(error, match=message):
        mistake()


def test_threads_with_gaps_are_taken_if_they_still_cover_the_tile():
    threads, values = cute.make_layout(128, stride=8), cute.make_layout(8)
    # What CuTe DSL 4.9 prints.
    assert [*map(str, cute.make_layout_tv(threads, values))] == ["(1024,)", "(128,8):(1,128)"]
    with pytest.raises(ValueError, match="value layout 4:2"):
        cute.make_layout_tv(values, cute.make_layout(4, stride=2))
