"""The operations that four warps do together, on sm_90a."""

from enum import Enum
from typing import Any

from ferrocute._compat.names import refuse_others
from ferrocute._core._nvgpu import OpKind
from ferrocute._core._nvgpu import commit_group as commit_group
from ferrocute._core._nvgpu import fence as fence
from ferrocute._core._nvgpu import make_smem_layout_atom as make_smem_layout_atom
from ferrocute._core._nvgpu import wait_group as wait_group
from ferrocute.cute.nvgpu.common import Op
from ferrocute.cute.nvgpu.common import OperandMajorMode as OperandMajorMode

Field = Enum("Field", "ACCUMULATE")
OperandSource = Enum("OperandSource", "RMEM SMEM")
SmemLayoutAtomKind = Enum(
    "SmemLayoutAtomKind", "MN_INTER MN_SW32 MN_SW64 MN_SW128 K_INTER K_SW32 K_SW64 K_SW128"
)


class MmaOp(Op):
    """`wgmma`. How it reads an operand in shared memory follows from that operand's layout."""

    _kind = OpKind.Wgmma

    def __init__(
        self,
        a_dtype: Any,
        b_dtype: Any,
        acc_dtype: Any,
        instruction_shape: Any,
        a_src: OperandSource,
        a_major_mode: OperandMajorMode,
        b_major_mode: OperandMajorMode,
    ) -> None:
        self.a_dtype, self.b_dtype, self.acc_dtype = a_dtype, b_dtype, acc_dtype
        self.shape_mnk, self.a_src = tuple(instruction_shape), OperandSource(a_src)
        self.a_major_mode, self.b_major_mode = a_major_mode, b_major_mode


class MmaF16BF16Op(MmaOp):
    """`wgmma` on 16-bit floats of one type, in the shape (64,N,16)."""

    def __init__(self, ab_dtype: Any, *others: Any, **named: Any) -> None:
        super().__init__(ab_dtype, ab_dtype, *others, **named)


class MmaF8Op(MmaOp):
    """`wgmma` on 8-bit floats, in the shape (64,N,32)."""


class MmaI8Op(MmaOp):
    """`wgmma` on 8-bit integers, in the shape (64,N,32)."""


__getattr__ = refuse_others(__name__)
