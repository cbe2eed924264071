"""The sizes that a cluster can have: one block, more than are portable, and run-time ones."""

import numpy as np
import pytest
from test_tma_layouts import run
from values import aligned

import ferrocute as fc
import ferrocute.cute as cute
from ferrocute import Int32, Int64, utils


@cute.kernel
def pass_on(out):
    """Each CTA sends its number to the next of its cluster, and notes what it gets and the size."""
    memory, (x, y, _) = utils.SmemAllocator(), cute.arch.block_idx()
    barrier, cell = memory.allocate_array(Int64, 1), memory.allocate_array(Int32, 1)
    size, number = cute.arch.cluster_size(), x + y * cute.arch.grid_dim()[0]
    cute.arch.mbarrier_init(barrier, 1)
    cute.arch.mbarrier_init_fence()
    cute.arch.mbarrier_arrive_and_expect_tx(barrier, 4)
    cute.arch.cluster_arrive()
    cute.arch.cluster_wait()
    peer = (cute.arch.block_idx_in_cluster() + 1) % size
    cute.arch.store_async_dsmem(cell, (Int32(number),), barrier, peer)
    cute.arch.mbarrier_wait(barrier, 0)
    out[y, x, 0], out[y, x, 1] = cell.load(), size
    cute.arch.cluster_arrive()
    cute.arch.cluster_wait()


def passed_on(sizes):
    out = aligned(np.zeros((2, 16, 2), np.int32))

    @cute.jit
    def host(out):
        pass_on(out).launch(grid=(16, 2, 1), block=1, **sizes())

    run(host, out)
    return out


def expected(width, height):
    numbers = np.arange(32).reshape(2 // height, height, 16 // width, width).transpose(0, 2, 1, 3)
    got = np.roll(numbers.reshape(-1, height * width), 1, axis=1).reshape(numbers.shape)
    got = got.transpose(0, 2, 1, 3).reshape(2, 16)
    return np.stack([got, np.full_like(got, width * height)], axis=2)


@cute.jit
def unknown(number):
    """A number that tracing does not know."""
    total = Int32(0)
    for _ in fc.range(utils.HardwareInfo().get_device_multiprocessor_count(), unroll=1):
        total = Int32(number)
    return total


@pytest.mark.parametrize("size", [(1, 1), (16, 1), (8, 2), (2, 2)])
@pytest.mark.parametrize("is_static", [True, False])
def test_a_cluster_has_its_size(size, is_static):
    def sizes():
        cluster = size if is_static else tuple(map(unknown, size))
        assert cute.is_static(cute.make_layout(cluster)) == is_static
        return {"cluster": (*cluster, 1)}

    np.testing.assert_array_equal(passed_on(sizes), expected(*size))


@pytest.mark.parametrize(("preferred", "used"), [((4, 2), (4, 2)), ((8, 2), (2, 1))])
def test_the_fallback_replaces_a_cluster_that_is_not_portable(preferred, used):
    out = passed_on(lambda: {"cluster": (*preferred, 1), "fallback_cluster": (2, 1, 1)})
    np.testing.assert_array_equal(out, expected(*used))


@pytest.mark.parametrize(
    ("sizes", "message"),
    [
        (lambda: {"cluster": (unknown(16), 2, 1)}, r"1 to 16 blocks, not \(16,2,1\)"),
        (lambda: {"cluster": (unknown(0), 1, 1)}, r"1 to 16 blocks, not \(0,1,1\)"),
        (lambda: {"cluster": (unknown(3), 1, 1)}, "no multiple of the cluster's 3"),
        (lambda: {"cluster": (4, 1, 1), "fallback_cluster": (3, 1, 1)}, "of its fallback's 3"),
    ],
)
def test_a_size_is_checked(sizes, message):
    with pytest.raises(ValueError, match=message):
        passed_on(sizes)
