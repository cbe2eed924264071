"""Timing, tuning and checking kernels: the names of `ferrocute.testing`, under `cute`."""

from ferrocute._compat.names import refuse_others
from ferrocute.testing import *

__getattr__ = refuse_others(__name__)
