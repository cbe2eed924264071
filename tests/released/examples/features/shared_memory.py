"""Shared memory in three ways: counted by the allocator, static, and sized at each launch."""

import torch
from harness import run

import ferrocute as cutlass
import ferrocute.cute as cute


@cute.struct
class Scratch:
    tile: cute.struct.Align[cute.struct.MemRange[cutlass.Float32, 32 * 33], 128]


@cute.kernel
def transpose(matrix: cute.Tensor):
    scratch = cutlass.utils.SmemAllocator().allocate(Scratch)
    tile = scratch.tile.get_tensor(cute.make_layout((32, 32), stride=(33, 1)))
    column, row, _ = cute.arch.thread_idx()
    tile[row, column] = matrix[row, column]
    cute.arch.sync_threads()
    matrix[row, column] = tile[column, row]


@cute.kernel
def reverse(vector: cute.Tensor, size: cute.Tensor):
    static = cute.arch.alloc_smem(cutlass.Int32, 1)  # This comes on top of `smem`.
    dynamic = cute.arch.get_dyn_smem(cutlass.Float32)
    thread, count = cute.arch.thread_idx()[0], vector.shape[0]
    if thread == 0:
        static.store(cutlass.Int32(count - 1))
        size[0] = cute.arch.dynamic_smem_size()
    for index in range(thread, count, 128):
        (dynamic + index).store(vector[index])
    cute.arch.sync_threads()
    for index in range(thread, count, 128):
        vector[index] = (dynamic + static.load() - index).load()


@cute.jit
def both(matrix: cute.Tensor, vector: cute.Tensor, size: cute.Tensor):
    transpose(matrix).launch(grid=1, block=(32, 32))  # It gets what it allocates.
    reverse(vector, size).launch(grid=1, block=128, smem=4 * vector.shape[0])


def main(device: str) -> None:
    for count in (100, 20_000):  # The second needs more than the 48 KB that come unasked.
        matrix, vector = torch.randn(32, 32, device=device), torch.randn(count, device=device)
        size = torch.zeros(1, dtype=torch.int32, device=device)
        expected = matrix.T.clone(), vector.flip(0)
        both(matrix, vector, size)
        torch.testing.assert_close((matrix, vector), expected)
        assert size.item() == 4 + 4 * count


if __name__ == "__main__":
    run(main)
