"""Layouts, tensors and atoms. All of it is also in `cute` itself."""

import operator
from enum import Enum
from typing import Any

from ferrocute import _cute
from ferrocute._compat.names import refuse_others
from ferrocute._cute import *
from ferrocute.cute._struct import struct as struct
from ferrocute.cute._tuples import *
from ferrocute.cute._tuples import transform_leaf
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
    """A divisor for `divmod`, `//` and `%`, which divide by it as by the number itself."""

    def __init__(self, divisor: Any, is_power_of_2: bool | None = None, **_: Any) -> None:
        self.divisor = divisor

    def __rdivmod__(self, dividend: Any) -> tuple[Any, Any]:
        quotient = dividend // self.divisor
        return quotient, dividend - quotient * self.divisor

    def __rfloordiv__(self, dividend: Any) -> Any:
        return dividend // self.divisor

    def __rmod__(self, dividend: Any) -> Any:
        return dividend % self.divisor


FastDivmodDivisorV2 = FastDivmodDivisor
fast_divmod_create_divisor = fast_divmod_create_divisor_v2 = FastDivmodDivisor


class _Composition:
    """`inner(offset + outer(coordinate))` for any function `inner`. No tensor can have it."""

    def __init__(self, inner: Any, offset: Any, outer: Any) -> None:
        self.inner, self.offset, self.outer, self.shape = inner, offset, outer, outer.shape

    def __repr__(self) -> str:
        return f"{self.inner} o {_cute.pretty_str(self.offset)} o {self.outer}"

    def __call__(self, coord: Any, **_: Any) -> Any:
        return self.inner(transform_leaf(operator.add, self.offset, self.outer(coord)))


def make_composed_layout(inner: Any, offset: Any, outer: Any, **_: Any) -> Any:  # type: ignore[no-redef]
    """The map `inner(offset + outer(coordinate))`. Only one with a swizzle lays out a tensor."""
    is_function = callable(inner) and not isinstance(inner, _cute.Swizzle)
    return (_Composition if is_function else _cute.make_composed_layout)(inner, offset, outer)


__getattr__ = refuse_others(__name__)
