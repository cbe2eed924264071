"""What the order of a matrix in memory means for an MMA, and the manager of TMA descriptors."""

from __future__ import annotations

from enum import Enum
from typing import Any

from ferrocute._compat.names import refuse_others
from ferrocute.cute.nvgpu._tensormap import TensorMapManager as TensorMapManager
from ferrocute.cute.nvgpu._tensormap import TensorMapUpdateMode as TensorMapUpdateMode
from ferrocute.cute.nvgpu.common import OperandMajorMode


class LayoutEnum(Enum):
    """Which of a tensor's first two modes has the stride 1: the second, or the first."""

    ROW_MAJOR = "row_major"
    COL_MAJOR = "col_major"

    @staticmethod
    def from_tensor(tensor: Any) -> LayoutEnum:
        """The order of a tensor."""
        leading = tensor.leading_dim
        mode = leading[0] if isinstance(leading, tuple) else leading
        if mode not in (0, 1):
            raise ValueError(f"neither of the first two modes of {tensor} has a static stride of 1")
        return LayoutEnum.ROW_MAJOR if mode == 1 else LayoutEnum.COL_MAJOR

    def _is_row_major(self) -> bool:
        return self is LayoutEnum.ROW_MAJOR

    def _is_column_major(self) -> bool:
        return self is LayoutEnum.COL_MAJOR

    is_k_major_a = is_k_major_b = is_n_major_c = _is_row_major
    is_m_major_a = is_n_major_b = is_m_major_c = _is_column_major

    def mma_major_mode(self) -> OperandMajorMode:
        """The mode along which an MMA's operand in this order is contiguous."""
        return OperandMajorMode.K if self._is_row_major() else OperandMajorMode.MN

    sm90_mma_major_mode = mma_major_mode


__getattr__ = refuse_others(__name__)
