"""Layouts, tensors, atoms and kernels."""

from ferrocute._compat.names import refuse_others
from ferrocute._core._nvgpu import prefetch as prefetch
from ferrocute._flow import kernel as kernel
from ferrocute._jit.jit import compile as compile
from ferrocute._jit.jit import jit as jit
from ferrocute._jit.options import *
from ferrocute.cute import arch as arch
from ferrocute.cute import core as core
from ferrocute.cute import experimental as experimental
from ferrocute.cute import math as math
from ferrocute.cute import nvgpu as nvgpu
from ferrocute.cute import runtime as runtime
from ferrocute.cute import testing as testing
from ferrocute.cute._native_struct import make_native_struct as make_native_struct
from ferrocute.cute._native_struct import native_struct as native_struct
from ferrocute.cute._struct import union as union
from ferrocute.cute.core import *
from ferrocute.cute.math import *
from ferrocute.cute.runtime import SymInt as SymInt
from ferrocute.cute.runtime import from_dlpack as from_dlpack

__getattr__ = refuse_others(__name__)
