"""The decorators of `cute` itself, and the marks of NVIDIA's in-kernel profiler.

This package's own operations, such as `allocate` and `dot`, are not supported.
"""

from ferrocute._compat.names import refuse_others
from ferrocute._flow import kernel as kernel
from ferrocute._jit.jit import compile as compile
from ferrocute._jit.jit import jit as jit
from ferrocute.cute.experimental import iket as iket

__getattr__ = refuse_others(__name__)
