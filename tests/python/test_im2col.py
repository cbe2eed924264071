"""TMA in im2col mode, against images that NumPy unfolds."""

import itertools
import math
import random

import numpy as np
import pytest
from test_tma_layouts import layout, load_tile, run, store_tile, swizzled
from values import aligned

import ferrocute as fc
import ferrocute.cute as cute
from ferrocute import Float16, Int32
from ferrocute.cute.nvgpu import cpasync

LOAD, STORE = cpasync.CopyBulkTensorIm2ColG2SOp, cpasync.CopyBulkTensorIm2ColS2GOp
MULTICAST = cpasync.CopyBulkTensorIm2ColG2SMulticastOp


def as_pixels(images):
    """A tensor `(n,d,h,w,c)` in the modes `((w,h,d,n),c)`."""
    rank = cute.rank(images)
    return cute.group_modes(cute.select(images, [*range(rank - 2, -1, -1), rank - 1]), 0, rank - 1)


def unfolded(images, extents, below, above, strides, dilations):
    """A convolution's matrix: a row for each output, and the channels of each filter position."""
    padded = np.pad(images, [(0, 0), *zip(below[::-1], above[::-1], strict=True), (0, 0)])
    columns = []
    for position in itertools.product(*map(range, extents[::-1])):
        axes = zip(
            position, extents[::-1], strides[::-1], dilations[::-1], padded.shape[1:-1], strict=True
        )
        cuts = [
            slice(at * gap, size - (extent - 1 - at) * gap, step)
            for at, extent, step, gap, size in axes
        ]
        columns.append(padded[(slice(None), *cuts)].reshape(-1, images.shape[-1]))
    return np.concatenate(columns, axis=1)


def geometry(extents, below, above, strides, dilations):
    lower = tuple(-it for it in below)
    upper = tuple(
        pad - (size - 1) * gap for pad, size, gap in zip(above, extents, dilations, strict=True)
    )
    return lower, upper, below, above, strides, (0,) * len(extents), dilations


def loaded(images, describe, shared, tile, where, ctas=1):
    out = aligned(np.zeros((ctas, math.prod(tile)), images.dtype))

    @cute.jit
    def host(images, out):
        load_tile(*describe(as_pixels(images)), out, shared, tile, where, dict).launch(
            grid=(ctas, 1, 1), block=(32, 1, 1), cluster=(ctas, 1, 1)
        )

    run(host, images, out)
    return out.reshape(ctas, *tile[::-1]).transpose(0, 2, 1)


def tile_of(matrix, tile, where):
    padded = np.pad(matrix, [(0, size) for size in tile])
    return padded[
        tuple(slice(at * size, (at + 1) * size) for at, size in zip(where, tile, strict=True))
    ]


def noise(*shape):
    return aligned(np.random.default_rng(shape).integers(1, 2000, shape).astype(np.int16))


@pytest.mark.parametrize("seed", range(30))
def test_a_load_gives_a_tile_of_the_unfolded_images(seed):
    rng = random.Random(seed)
    count, bits = 1 + seed % 3, rng.randrange(4)

    def each(*choices):
        return tuple(rng.choice(choices) for _ in range(count))

    convolution = each(1, 2, 3), each(0, 1, 2), each(0, 1, 2), each(1, 1, 2, 3), each(1, 1, 2)
    tile, ctas = (rng.choice([16, 32]), 8 << bits), rng.choice([1, 2])
    images = noise(rng.choice([1, 2, 3]), *each(5, 6, 7), tile[1] * rng.choice([1, 2]))
    matrix = unfolded(images, *convolution)
    last = [-(-extent // size) - 1 for extent, size in zip(matrix.shape, tile, strict=True)]
    where = tuple(rng.choice([rng.randint(0, it), it]) for it in last)
    shared, op = swizzled(bits, layout(tile, (tile[1], 1))), MULTICAST if ctas > 1 else LOAD

    def describe(tensor):
        return cpasync.make_im2col_tma_atom(
            op(), tensor, shared, tile, *geometry(*convolution), ctas
        )

    out = loaded(images, describe, shared, tile, where, ctas)
    np.testing.assert_array_equal(out, [tile_of(matrix, tile, where)] * ctas)


SAME = (3, 3), (1, 1), (1, 1), (1, 1), (1, 1)


def test_the_channels_may_come_first():
    images, tile, shared = noise(2, 5, 6, 16), (16, 24), layout((16, 24))

    def describe(tensor):
        tensor = cute.select(tensor, [1, 0])
        return cpasync.make_im2col_tma_atom(LOAD(), tensor, shared, tile, *geometry(*SAME))

    out = loaded(images, describe, shared, tile, (5, 1))
    np.testing.assert_array_equal(out[0], tile_of(unfolded(images, *SAME).T, tile, (5, 1)))


def test_a_tile_may_hold_several_positions_of_the_filter():
    images, tile, shared = noise(2, 5, 6, 8), (16, 24), layout((16, (8, 3)), (8, (1, 128)))

    def describe(tensor):
        return cpasync.make_im2col_tma_atom(LOAD(), tensor, shared, tile, *geometry(*SAME))

    out = loaded(images, describe, shared, tile, (1, 2))
    np.testing.assert_array_equal(out[0], tile_of(unfolded(images, *SAME), tile, (1, 2)))


def test_a_negative_dilation_flips_the_filter():
    images, tile, shared = noise(1, 9, 8), (16, 8), layout((16, 8), (8, 1))

    def describe(tensor):
        flipped = (-1,), (-1,), (1,), (1,), (1,), (2,), (-1,)
        return cpasync.make_im2col_tma_atom(LOAD(), tensor, shared, tile, *flipped)

    matrix = unfolded(images, (3,), (1,), (1,), (1,), (1,))
    out = loaded(images, describe, shared, tile, (0, 0))
    np.testing.assert_array_equal(out[0], tile_of(matrix, tile, (0, 2)))


def test_the_geometry_and_the_shape_may_be_known_only_at_run_time():
    images, tile, shared = noise(2, 7, 6, 16), (16, 16), layout((16, 16), (16, 1))
    convolution, out = (
        ((3, 2), (1, 0), (1, 2), (2, 1), (1, 2)),
        aligned(np.zeros((1, 256), np.int16)),
    )

    @cute.jit
    def host(images, out, numbers, channels: Int32):
        shape = (*(Int32(it) for it in images.shape[:3]), cute.assume(channels, 16))
        tensor = as_pixels(cute.make_tensor(images.iterator, layout(shape, images.stride)))
        made = cpasync.make_im2col_tma_atom(LOAD(), tensor, shared, tile, *geometry(*numbers))
        load_tile(*made, out, shared, tile, (1, 4), dict).launch(grid=(1, 1, 1), block=(32, 1, 1))

    tensors = [cute.runtime.from_dlpack(it, assumed_align=16) for it in (images, out)]
    numbers = tuple(tuple(map(Int32, it)) for it in convolution)
    with fc.simulate():
        compiled = cute.compile(host, *tensors, numbers, Int32(16), options="--gpu-arch sm_90a")
        compiled(*tensors, numbers, Int32(16))
        with pytest.raises(ValueError, match="traversal stride from 1 to 8, not 9"):
            compiled(*tensors, (*numbers[:3], (Int32(9), Int32(1)), numbers[4]), Int32(16))
    expected = tile_of(unfolded(images, *convolution), tile, (1, 4))
    np.testing.assert_array_equal(out.reshape(16, 16).T, expected)


def test_the_atom_for_a_takes_a_forward_convolution():
    images, tile = noise(2, 4, 5, 6, 16), (16, 16)
    extents, below, above, strides, dilations = (
        (3, 2, 1),
        (1, 3, 0),
        (2, 1, 0),
        (1, 2, 1),
        (2, 1, 1),
    )
    mma = cute.make_tiled_mma(cute.nvgpu.MmaUniversalOp(fc.Float32))

    def describe(tensor):
        given = (it[::-1] for it in (extents, above, below, strides, dilations))
        shared = layout((1, 16, 16), (0, 16, 1))
        return cute.nvgpu.make_im2col_tma_atom_A(LOAD(), tensor, shared, (16, 8, 16), mma, *given)

    out = loaded(images, describe, layout(tile, (16, 1)), tile, (3, 4))
    matrix = unfolded(images, extents, below, above, strides, dilations)
    np.testing.assert_array_equal(out[0], tile_of(matrix, tile, (3, 4)))


@pytest.mark.parametrize(("shape", "where"), [((2, 5, 7, 32), (1, 1)), ((3, 2, 2, 3, 16), (2, 0))])
def test_a_store_runs_across_rows_and_images_and_stops_at_the_last(shape, where):
    images, values, tile = noise(*shape), noise(256), (16, 16)
    shared, expected = layout(tile, (16, 1)), images.copy()
    part = expected.reshape(-1, shape[-1])[16 * where[0] :, 16 * where[1] :][:16, :16]
    part[...] = values.reshape(tile).T[: len(part)]

    @cute.jit
    def host(images, values):
        made = cpasync.make_im2col_tma_atom(STORE(), as_pixels(images), shared, tile)
        store_tile(*made, values, shared, tile, where).launch(grid=(1, 1, 1), block=(32, 1, 1))

    run(host, images, values)
    np.testing.assert_array_equal(images, expected)


def coordinates(op, *numbers, shared=((16, 32), (32, 1))):
    found = []

    @cute.jit
    def host(pointer):
        tensor = cute.make_tensor(pointer, layout(((10, 9, 3), 64), ((64, 640, 5760), 1)))
        found.append(
            str(cpasync.make_im2col_tma_atom(op, tensor, layout(*shared), (16, 32), *numbers)[1])
        )

    pointer = cute.runtime.make_ptr(Float16, 1024, cute.AddressSpace.gmem, assumed_align=16)
    cute.compile(host, pointer, options="--gpu-arch sm_90a")
    return found[0]


def test_the_coordinates_are_those_of_cute_dsl():
    assert coordinates(LOAD(), (-1, -2), (-1, -2), (1, 2), (1, 2), (1, 2), (0, 0), (1, 2)) == (
        "tensor<(0,(-1,-2),0,(0,0)) o ((10,5,3),(64,3,3)):((1@0@1,2@1@1,1@2),(1@0,1@0@3,2@1@3)) o "
        "(0,(0,0,0)) o (150,(64,3,3)):(1@0,(1@0@1,1@1@1,1@2@1))>"
    )


@pytest.mark.parametrize(
    ("make", "message"),
    [
        (lambda: coordinates(cpasync.CopyBulkTensorTileG2SOp()), "does not suit"),
        (lambda: coordinates(LOAD(), (0,)), "2 numbers in each list"),
        (lambda: coordinates(LOAD(), (-200, 0)), "from -128 to 127, not -200"),
        (lambda: coordinates(LOAD(), shared=((16, 32), (1, 16))), "channels side by side"),
    ],
)
def test_what_im2col_cannot_describe_is_refused(make, message):
    with pytest.raises(fc.CompileError, match=message):
        make()
