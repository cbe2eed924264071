"""The operations that a warp does together."""

from dataclasses import dataclass
from enum import Enum
from typing import Any

from ferrocute._compat.mma_traits import MmaAtomType, Trait
from ferrocute._compat.mma_traits import _pack_shape as _pack_shape
from ferrocute._compat.mma_traits import make_atom as make_atom
from ferrocute._compat.names import refuse_others
from ferrocute._compat.versions import Arch
from ferrocute._core import UnsupportedError, located
from ferrocute._core._nvgpu import OpKind
from ferrocute._types.numeric import Float32, TFloat32
from ferrocute.cute.nvgpu.common import Op

MmaF16BF16Trait = MmaFP8Trait = MmaTF32Trait = Trait
SparseMetadataFormat = Enum("SparseMetadataFormat", "TID")


class WarpMmaOp(Op):
    """`mma.sync`. A subclass's `_make_trait` says which shape and types it has."""

    _kind = OpKind.MmaSync

    def _make_trait(self, *, loc: Any = None, ip: Any = None) -> Trait:
        raise TypeError(located(f"{type(self).__name__} must define `_make_trait`"))


# Programs derive frozen dataclasses with further fields from the operations.
@dataclass(frozen=True, repr=False, eq=False)
class _Mma(WarpMmaOp):
    ab_dtype: Any
    acc_dtype: Any
    shape_mnk: tuple[int, int, int]

    def __post_init__(self) -> None:
        object.__setattr__(self, "shape_mnk", tuple(self.shape_mnk))

    def _make_trait(self, *, loc: Any = None, ip: Any = None) -> Trait:
        return Trait(MmaAtomType.get(self.shape_mnk, self.ab_dtype, self.ab_dtype, self.acc_dtype))


class MmaF16BF16Op(_Mma):
    """`mma.sync` on 16-bit floats, in the shape (16,8,8) or (16,8,16)."""


class MmaFP8Op(_Mma):
    """`mma.sync` on 8-bit floats, in the shape (16,8,16) or (16,8,32), from sm_89 on."""


class MmaTF32Op(_Mma):
    """`mma.sync` on `TFloat32`, in the shape (16,8,4) or (16,8,8)."""

    def __init__(self, shape_mnk: tuple[int, int, int]) -> None:
        super().__init__(TFloat32, Float32, shape_mnk)


@dataclass(frozen=True, repr=False, eq=False)
class MmaF16BF16SparseOp(_Mma):
    """`mma.sp` on 16-bit floats. As in CuTe DSL 4.9, no atom can be made of it."""

    sparse_metadata_format: SparseMetadataFormat

    def _make_trait(self, *, loc: Any = None, ip: Any = None) -> Trait:
        message = "an atom of a sparse MMA is not supported; write `mma.sp` as inline PTX"
        raise UnsupportedError(located(message))


class MmaMXF8Op(WarpMmaOp):
    """Blackwell's block-scaled `mma.sync`. Programs ask it for its targets before they use it."""

    admissible_archs = (Arch.sm_120a, Arch.sm_120f, Arch.sm_121a, Arch.sm_121f)

    def __init__(self, ab_dtype: Any, acc_dtype: Any, sf_type: Any) -> None:
        raise UnsupportedError(located("`MmaMXF8Op` is not supported"))


class _Matrices(Op):
    _can_transpose = True

    def __init__(
        self, transpose: bool = False, num_matrices: int = 1, unpack_bits: int | None = None
    ) -> None:
        if transpose and not self._can_transpose:
            raise ValueError(f"{type(self).__name__} cannot transpose")
        if unpack_bits is not None:
            raise UnsupportedError(f"{type(self).__name__} with `unpack_bits` is not supported")
        self.transpose, self.num_matrices = transpose, num_matrices


class LdMatrix8x8x16bOp(_Matrices):
    """`ldmatrix`: reads 1, 2 or 4 matrices of 8x8 16-bit elements from shared memory."""

    _kind = OpKind.LdMatrix


class LdMatrix8x16x8bOp(_Matrices):
    """`ldmatrix`, on matrices of 8x16 8-bit elements."""

    _kind, _can_transpose = OpKind.LdMatrix, False


class StMatrix8x8x16bOp(_Matrices):
    """`stmatrix`: writes 1, 2 or 4 matrices of 8x8 16-bit elements, from sm_90 on."""

    _kind = OpKind.StMatrix


__getattr__ = refuse_others(__name__)
