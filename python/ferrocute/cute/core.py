"""Layouts, tensors and atoms. All of it is also in `cute` itself."""

from enum import Enum
from typing import Any

from ferrocute._compat.mma_traits import Trait as Trait
from ferrocute._compat.mma_traits import _pack_shape as _pack_shape
from ferrocute._compat.mma_traits import make_atom as make_atom
from ferrocute._compat.names import refuse_others
from ferrocute._core import _cute
from ferrocute._core._cute import *
from ferrocute.cute._struct import struct as struct
from ferrocute.cute._tuples import *
from ferrocute.cute.nvgpu.common import CacheEvictionPriority as CacheEvictionPriority
from ferrocute.cute.nvgpu.common import Op
from ferrocute.cute.nvgpu.common import ReductionKind as ReductionKind
from ferrocute.cute.nvgpu.common import make_copy_atom as make_copy_atom
from ferrocute.cute.typing import *

ReductionOp = Enum("ReductionOp", "ADD MUL MIN MAX")
CopyOp = MmaOp = Op
_Tensor, _ComposedLayout = _cute.TracedTensor, _cute.ComposedLayout

empty_like = _cute.zeros_like
copy_atom_call = _cute.copy
mma_atom_call = _cute.gemm


class FastDivmodDivisor:
    """A divisor for `divmod`, `//` and `%`, which a kernel divides by with a multiplication.

    The results are Python's, for either sign. The host computes the reciprocal if it knows the
    divisor. `is_power_of_2` promises one, and makes the division a shift.
    """

    def __init__(
        self, divisor: Any, is_power_of_2: bool | None = None, *, loc: Any = None, ip: Any = None
    ) -> None:
        self._number = divisor
        self._reciprocal = _cute._reciprocal(divisor, bool(is_power_of_2))

    @property
    def divisor(self) -> Any:
        """The number that it divides by."""
        return self._number

    @divisor.setter
    def divisor(self, divisor: Any) -> None:
        self._number, self._reciprocal = divisor, _cute._reciprocal(divisor, False)

    def __rdivmod__(self, dividend: Any) -> tuple[Any, Any]:
        numbers = dividend, self._number
        if isinstance(dividend, _cute.TensorSSA) or all(isinstance(it, int) for it in numbers):
            quotient = dividend // self._number
            return quotient, dividend - quotient * self._number
        quotient, remainder = _cute._fast_divmod(*numbers, self._reciprocal)
        return quotient, remainder

    def __rfloordiv__(self, dividend: Any) -> Any:
        return self.__rdivmod__(dividend)[0]

    def __rmod__(self, dividend: Any) -> Any:
        return self.__rdivmod__(dividend)[1]


FastDivmodDivisorV2 = FastDivmodDivisor
fast_divmod_create_divisor = fast_divmod_create_divisor_v2 = FastDivmodDivisor


__getattr__ = refuse_others(__name__)
