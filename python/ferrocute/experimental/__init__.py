"""Kernels that are written in single instructions, on `Array` and on pointers."""

from ferrocute._compat.names import refuse_others
from ferrocute.experimental import cuda as cuda
from ferrocute.experimental import primitives as primitives

__getattr__ = refuse_others(__name__)
