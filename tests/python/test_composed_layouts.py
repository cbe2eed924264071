"""Composed layouts whose inner function is a layout or any function, and tensors that have them."""

import random

import numpy as np
import pytest
from values import in_kernel, on_host, thread

import ferrocute as fc
import ferrocute.cute as cute
from ferrocute import Boolean, Float32

compose = cute.make_composed_layout


def layout(shape, stride=None):
    return cute.make_layout(shape, stride=stride)


ROWS = layout((4, 8), (8, 1))


def test_a_layout_as_the_inner_function_prints_as_in_cute_dsl():
    whole = compose(ROWS, 1, layout((2, 4), (4, 8)))
    assert isinstance(whole, cute.ComposedLayout) and not whole.is_normal and cute.is_static(whole)
    assert (whole.inner, whole.offset, cute.size(whole)) == (ROWS, 1, 8)
    assert whole(5) == whole((1, 2)) == cute.crd2idx(5, whole) == 13
    assert str(cute.slice_(whole, (1, None))) == "(4,8):(8,1) o 5 o (4):(8)"
    assert str(cute.zipped_divide(whole, (2, 2))).startswith("(4,8):(8,1) o 1 o ((2,2),(1,2)):")
    shifted = compose(ROWS, (1, 0), cute.make_identity_layout((2, 4)))
    assert str(shifted((1, None))) == "(4,8):(8,1) o (2,0) o (4):(1@1)"
    assert shifted == compose(ROWS, (1, 0), shifted.outer) != whole


def test_a_function_takes_and_gives_coordinates():
    def inner(at):
        return at[0], at[1] + 1

    moved = compose(inner, (1, 0), cute.make_identity_layout((8, 4)))
    assert (moved(0), moved((2, 3)), moved.inner) == ((1, 1), (3, 4), inner)
    assert cute.local_tile(moved, (2, 2), (1, 1))((1, 1)) == (4, 4)


def test_composed_layouts_nest():
    swizzled = compose(cute.make_swizzle(2, 0, 2), 0, ROWS)
    once = compose(swizzled, 1, layout((2, 4)))
    assert once(5) == swizzled(6) == 17
    assert compose(once, 2, layout(3, 2))(1) == once(4)


@pytest.mark.parametrize("seed", range(20))
def test_the_algebra_acts_on_the_outer_layout(seed):
    rng = random.Random(seed)
    table, tile = rng.sample(range(1000), 200), (rng.choice([1, 2, 4]), rng.choice([2, 3]))
    outer, offset = (
        cute.make_ordered_layout((8, 12), tuple(rng.sample([0, 1], 2))),
        rng.randrange(9),
    )
    where = rng.randrange(8 // tile[0]), rng.randrange(12 // tile[1])
    part = cute.local_tile(compose(table.__getitem__, offset, outer), tile, where)
    for row, column in np.ndindex(tile):
        at = where[0] * tile[0] + row, where[1] * tile[1] + column
        assert part((row, column)) == table[offset + outer(at)]


def picked_rows(x, rows):
    """The matrix whose row `i` is row `rows[i]` of another."""
    shape = rows.shape[0], x.shape[1]
    pick = compose(lambda at: x.layout((rows[at[0]], at[1])), 0, cute.make_identity_layout(shape))
    return cute.make_tensor(x.iterator, pick)


X = np.arange(80, dtype=np.float32).reshape(10, 8)
PICKS = np.array([7, 0, 9, 3], np.int32)


@pytest.mark.parametrize("gathers", [True, False])
def test_a_tiled_copy_gathers_and_scatters_rows(gathers):
    def body(x, rows, small):
        atom = cute.make_copy_atom(cute.nvgpu.CopyUniversalOp(), Float32)
        tiled = cute.make_tiled_copy_tv(atom, layout((2, 2)), layout((1, 4)))
        sides = [tiled.get_slice(thread()).partition_S(it) for it in (picked_rows(x, rows), small)]
        cute.copy(tiled, *(sides if gathers else sides[::-1]))

    x, small = X.copy(), -np.arange(32, dtype=np.float32).reshape(4, 8)
    expected = [x.copy(), small.copy()]
    if gathers:
        expected[1] = X[PICKS]
    else:
        expected[0][PICKS] = small
    in_kernel(body, x, PICKS.copy(), small, block=4)
    np.testing.assert_array_equal(x, expected[0])
    np.testing.assert_array_equal(small, expected[1])


def test_a_gathered_tensor_is_carried_through_a_loop():
    @cute.jit
    def body(x, rows, out):
        whole = picked_rows(x, rows)
        row = whole[0, None]
        for index in range(rows[3]):
            row = whole[index, None]
        again = cute.make_tensor(row.iterator, row.layout)
        registers = cute.make_fragment_like(again)
        registers.store(again.load())
        out.store(registers.load())

    out = np.zeros(8, np.float32)
    in_kernel(body, X.copy(), PICKS.copy(), out)
    np.testing.assert_array_equal(out, X[PICKS[2]])


def test_the_function_is_not_called_where_a_mask_fails():
    def body(x, rows, out):
        gathered = cute.make_tensor(x.iterator, compose(lambda at: rows[at], 0, layout(6)))
        mask = cute.make_rmem_tensor(6, Boolean)
        for index in range(6):
            mask[index] = index + thread() < 4
        cute.basic_copy_if(mask, gathered, out)

    out = np.zeros(6, np.float32)
    in_kernel(body, X.copy(), PICKS.copy(), out, block=1)
    assert out.tolist() == [*PICKS, 0, 0]


def test_an_inner_layout_still_moves_vectors():
    def body(x, out):
        inner = layout((8, 10), (1, 8))
        whole = cute.make_tensor(x.iterator, compose(inner, 0, cute.make_identity_layout((8, 10))))
        out[thread(), None].store(whole[None, 9 - thread()].load())

    out = np.zeros((2, 8), np.float32)
    assert "ld.global.v4" in in_kernel(body, X.copy(), out, block=2).replace(".nc", "")
    np.testing.assert_array_equal(out, X[[9, 8]])


def test_a_tensor_of_coordinates_may_have_an_inner_function():
    def body(out):
        swapped = compose(lambda at: at[::-1], 0, cute.make_identity_layout((4, 4)))
        out[0], out[1] = cute.make_tensor((10, 20), swapped)[1, None][3]

    out = np.zeros(2, np.int32)
    on_host(body, out)
    assert out.tolist() == [13, 21]


@pytest.mark.parametrize(
    ("question", "message"),
    [
        (cute.cosize, "depend on its inner function"),
        (lambda it: cute.recast_layout(8, 32, it), "counts in 32-bit elements"),
        (lambda it: cute.make_rmem_tensor(it, Float32), "cannot be reserved"),
    ],
)
def test_what_depends_on_the_inner_function_is_refused(question, message):
    with pytest.raises(fc.CompileError, match=message):
        on_host(lambda: question(compose(ROWS, 0, layout(8))))


@pytest.mark.parametrize("mode", [0, 1])
def test_gather_and_scatter_follow_indices_along_a_mode(mode):
    def body(x, indices, got, put):
        got.store(cute.tensor.gather(x, mode, indices.load()))
        cute.tensor.scatter(put, mode, indices.load(), got.load())

    x, indices = X[:3, :4].copy() + 1, np.array([[2, 1, 0], [0, 2, 1]], np.int32)
    got, put, expected = np.zeros((2, 3), np.float32), np.zeros_like(x), np.zeros_like(x)
    in_kernel(body, x, indices, got, put)
    part = np.s_[:, :3] if mode == 0 else np.s_[:2]
    np.testing.assert_array_equal(got, np.take_along_axis(x[part], indices, mode))
    np.put_along_axis(expected[part], indices, got, mode)
    np.testing.assert_array_equal(put, expected)


def test_a_tensor_with_an_inner_function_has_the_type_of_its_pointer():
    seen = []

    @cute.jit
    def look(tensor: cute.Tensor):
        layout = cute.make_composed_layout(lambda index: index, 0, cute.make_layout(4))
        seen.append(cute.make_tensor(tensor.iterator, layout).element_type)

    cute.compile(look, cute.runtime.make_fake_compact_tensor(fc.Float16, (4,)))
    assert seen == [fc.Float16]
