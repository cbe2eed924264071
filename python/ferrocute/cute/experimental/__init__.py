"""The marks of NVIDIA's in-kernel profiler. The rest of this package is not supported."""

from ferrocute._compat.names import refuse_others
from ferrocute.cute.experimental import iket as iket

__getattr__ = refuse_others(__name__)
