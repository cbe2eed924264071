"""Finds a race, and then bank conflicts, in a transposition. It needs no GPU."""

import numpy as np

import ferrocute
import ferrocute.cute as cute
from ferrocute import Constexpr, const_expr


@cute.kernel
def transpose_tile(x: cute.Tensor, out: cute.Tensor, pitch: Constexpr, waits: Constexpr):
    column, row, _ = cute.arch.thread_idx()
    layout = cute.make_layout((32, 32), stride=(pitch, 1))
    tile = ferrocute.utils.SmemAllocator().allocate_tensor(cute.Float32, layout)
    tile[row, column] = x[row, column]
    if const_expr(waits):
        cute.arch.sync_threads()
    out[row, column] = tile[column, row]


@cute.jit
def transpose(x: cute.Tensor, out: cute.Tensor, pitch: Constexpr, waits: Constexpr):
    transpose_tile(x, out, pitch, waits).launch(grid=1, block=(32, 32))


def main() -> None:
    x = np.arange(32 * 32, dtype=np.float32).reshape(32, 32)
    out = np.zeros_like(x)
    try:
        transpose(x, out, 32, False)
    except RuntimeError as error:
        print(f"Without the barrier:\n{error}\n")

    for pitch in (32, 33):
        with ferrocute.memory_report() as report:
            transpose(x, out, pitch, True)
        assert (out == x.T).all()
        print(f"With rows of {pitch} words:\n{report}")


if __name__ == "__main__":
    with ferrocute.simulate():
        main()
