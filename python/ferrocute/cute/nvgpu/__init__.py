"""The operations that copy and MMA atoms are made of."""

from ferrocute._compat.names import refuse_others
from ferrocute.cute.nvgpu import cpasync as cpasync
from ferrocute.cute.nvgpu import warp as warp
from ferrocute.cute.nvgpu import warpgroup as warpgroup
from ferrocute.cute.nvgpu.common import *

__getattr__ = refuse_others(__name__)
