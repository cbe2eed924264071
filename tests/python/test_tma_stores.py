"""Which threads may call a TMA store."""

import pytest
from test_hopper import integers, run
from values import thread

import ferrocute as fc
import ferrocute.cute as cute
from ferrocute.cute import arch
from ferrocute.cute.nvgpu import cpasync


@pytest.mark.parametrize("lanes", [(0, 32), (0, 1), (5, 6), (8, 24), "elected"])
def test_a_part_of_a_warp_stores_a_tile(lanes):
    @cute.kernel
    def kernel(atom, x, coordinates, layout):
        tile = cute.make_tensor(arch.alloc_smem(fc.Float16, 256, 128), layout)
        for row in range(8):
            tile[row, thread()] = x[row, thread()]
        arch.fence_proxy("async.shared", space="cta")
        arch.sync_threads()
        sides = cute.group_modes(tile, 0, 2), cute.zipped_divide(coordinates, (8, 32))
        source, targets = cpasync.tma_partition(atom, 0, cute.make_layout(1), *sides)
        if fc.const_expr(lanes == "elected"):
            with arch.elect_one():
                cute.copy(atom, source, targets[None, 0])
        elif lanes[0] <= thread() < lanes[1]:
            cute.copy(atom, source, targets[None, 0])
        arch.cp_async_bulk_commit_group()
        arch.cp_async_bulk_wait_group(0)
        arch.sync_threads()

    @cute.jit
    def host(x, y):
        layout, op = cute.make_layout((8, 32), stride=(32, 1)), cpasync.CopyBulkTensorTileS2GOp()
        atom, coordinates = cpasync.make_tiled_tma_atom(op, y, layout, (8, 32))
        kernel(atom, x, coordinates, layout).launch(grid=1, block=32)

    x, y = integers(8, 32), integers(8, 32) + 100
    run(host, x, y)
    assert (y == x).all()
