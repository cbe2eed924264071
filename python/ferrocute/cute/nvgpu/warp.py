"""The operations that a warp does together."""

from typing import Any

from ferrocute._compat.names import refuse_others
from ferrocute._core import UnsupportedError
from ferrocute._numeric import Float32, TFloat32
from ferrocute.cute.nvgpu.common import Op


class _Mma(Op):
    def __init__(self, ab_dtype: Any, acc_dtype: Any, shape_mnk: tuple[int, int, int]) -> None:
        self.ab_dtype, self.acc_dtype, self.shape_mnk = ab_dtype, acc_dtype, tuple(shape_mnk)
        self._types = (ab_dtype, ab_dtype, acc_dtype)


class MmaF16BF16Op(_Mma):
    """`mma.sync` on 16-bit floats, in the shape (16,8,8) or (16,8,16)."""


class MmaFP8Op(_Mma):
    """`mma.sync` on 8-bit floats, in the shape (16,8,16) or (16,8,32), from sm_89 on."""


class MmaTF32Op(_Mma):
    """`mma.sync` on `TFloat32`, in the shape (16,8,4) or (16,8,8)."""

    def __init__(self, shape_mnk: tuple[int, int, int]) -> None:
        super().__init__(TFloat32, Float32, shape_mnk)


class _Matrices(Op):
    def __init__(
        self, transpose: bool = False, num_matrices: int = 1, unpack_bits: int | None = None
    ) -> None:
        if unpack_bits is not None:
            raise UnsupportedError(f"{type(self).__name__} with `unpack_bits` is not supported")
        self.transpose, self.num_matrices = transpose, num_matrices


class LdMatrix8x8x16bOp(_Matrices):
    """`ldmatrix`: reads 1, 2 or 4 matrices of 8x8 16-bit elements from shared memory."""

    _kind = "ldmatrix"


class LdMatrix8x16x8bOp(_Matrices):
    """`ldmatrix`, on matrices of 8x16 8-bit elements."""

    _kind = "ldmatrix"

    def __init__(
        self, transpose: bool = False, num_matrices: int = 1, unpack_bits: int | None = None
    ) -> None:
        if transpose:
            raise ValueError("LdMatrix8x16x8bOp cannot transpose")
        super().__init__(transpose, num_matrices, unpack_bits)


class StMatrix8x8x16bOp(_Matrices):
    """`stmatrix`: writes 1, 2 or 4 matrices of 8x8 16-bit elements, from sm_90 on."""

    _kind = "stmatrix"


__getattr__ = refuse_others(__name__)
