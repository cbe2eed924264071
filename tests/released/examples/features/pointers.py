"""Raw pointers in place of DLPack: arithmetic, casts, and a class of one's own as an argument."""

from dataclasses import dataclass

import torch
from harness import run

import ferrocute as cutlass
import ferrocute.cute as cute
from ferrocute.cute.runtime import make_ptr


@dataclass(frozen=True)
class Rows:
    """Its pointer and its number are passed at each call."""

    data: cute.Pointer
    width: cutlass.Int32

    @cute.jit
    def row(self, index):
        return self.data + index * self.width


@cute.kernel
def exponents_kernel(rows: Rows, out: cute.Pointer):
    row, column = cute.arch.block_idx()[0], cute.arch.thread_idx()[0]
    bits = cute.recast_ptr(rows.row(row), dtype=cutlass.Uint32)  # The same address, as integers.
    address = out.toint() + row * rows.width  # In bytes.
    line = cute.make_ptr(cutlass.Uint8, address, cute.AddressSpace.gmem)
    (line + column).store(cutlass.Uint8((bits + column).load() >> 23))


@cute.jit
def exponents(rows: Rows, count: cutlass.Int32, out: cute.Pointer):
    exponents_kernel(rows, out).launch(grid=count, block=rows.width)


def main(device: str) -> None:
    x = torch.rand(5, 48, device=device) + 1e-3
    out = torch.zeros_like(x, dtype=torch.uint8)
    rows = Rows(make_ptr(cutlass.Float32, x.data_ptr(), cute.AddressSpace.gmem), 48)
    exponents(rows, 5, make_ptr(cutlass.Uint8, out.data_ptr(), cute.AddressSpace.gmem))
    assert torch.equal(out.int(), x.frexp().exponent + 126)


if __name__ == "__main__":
    run(main)
