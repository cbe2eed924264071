"""The primitives for the tensor cores that are not one row each.

A fragment is a sequence of registers: numbers of 32 bits, or vectors that fill as many. The type
of several results is an `llvm.StructType`, and `llvm.extractvalue` picks one of them.
"""

from collections.abc import Sequence
from typing import Any

from ferrocute._core import _arch
from ferrocute._core._arch import _isa, _spelling
from ferrocute._types.numeric import Int32, Int64
from ferrocute.experimental.primitives._options import primitive


def ldmatrix(ptr: Any, num: int, layout: Any, **options: Any) -> Any:
    """Reads 8x8 matrices of 16-bit elements: a word for one, and a vector for two or four."""
    words = _isa.ldmatrix(ptr, [Int32] * num, layout, **options)
    return words if num == 1 else _arch._vector(Int32, words)


def _field(first: int, bits: int) -> property:
    return property(lambda descriptor: Int64(descriptor) >> first & (1 << bits) - 1)


class WgmmaSmemDesc(Int64):  # type: ignore[valid-type,misc]
    """The descriptor of a matrix in shared memory. Its address and offsets count 16 bytes."""

    start_address = _field(0, 14)
    leading_byte_offset = _field(16, 14)
    stride_byte_offset = _field(32, 14)
    base_offset = _field(49, 3)
    layout_type = _field(62, 2)

    def advance_start_address(self, byte_increment: Any) -> Any:
        """The descriptor of the matrix so many bytes further on."""
        moved = (self.start_address + (Int64(byte_increment) >> 4)) & 0x3FFF
        return WgmmaSmemDesc(Int64(self) & ~0x3FFF | moved)


@primitive
def wmma_mma(
    res: Any,
    m: int,
    n: int,
    k: int,
    layout_a: Any,
    layout_b: Any,
    eltype_a: Any,
    eltype_b: Any,
    args: Sequence[Any],
) -> Any:
    """A warp computes `A * B + C` from the registers of all three, in that order.

    `eltype_a` is the type of A and B, and `eltype_b` that of the accumulator.
    """
    held = len(args) - len(res.body)
    # A fragment of f16 has eight registers in every shape.
    of_a = held // 2 if _spelling("MMAType", eltype_a) == "f16" else held * m // (m + n)
    fragments = args[:of_a], args[of_a:held], args[held:]
    return _isa.wmma_mma(res, (m, n, k), layout_a, layout_b, eltype_a, eltype_b, *fragments)
