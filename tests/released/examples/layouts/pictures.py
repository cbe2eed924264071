"""Draws a layout, a swizzle, a thread-value layout, a tiled copy and an MMA into a folder.

In Jupyter, each of these objects shows itself when it is the value of a cell.
"""

import sys
from pathlib import Path

import ferrocute
import ferrocute.cute as cute
from ferrocute import Float16, Float32

tiles = cute.blocked_product(cute.make_layout((2, 4), stride=(4, 1)), cute.make_layout((3, 3)))
rows = cute.make_layout((8, 32), stride=(32, 1))
swizzled = cute.make_composed_layout(cute.make_swizzle(2, 3, 3), 0, rows)
tile, tv = cute.make_layout_tv(cute.make_layout((4, 4), stride=(4, 1)), cute.make_layout((1, 4)))

mma = cute.make_tiled_mma(cute.nvgpu.warp.MmaF16BF16Op(Float16, Float32, (16, 8, 8)), (1, 2, 1))
ldmatrix = cute.make_copy_atom(cute.nvgpu.warp.LdMatrix8x8x16bOp(num_matrices=2), Float16)

pictures = {
    "layout": ferrocute.picture(tiles),
    "swizzled": ferrocute.picture(swizzled),
    "threads": ferrocute.picture(tv, tile),
    "copy": ferrocute.picture(cute.make_tiled_copy_A(ldmatrix, mma)),
    "mma": ferrocute.picture(mma),
}
folder = Path(sys.argv[1] if len(sys.argv) > 1 else ".")
for name, picture in pictures.items():
    picture.save(folder / f"{name}.svg")
print(pictures["threads"])
