"""The operations that copy and MMA atoms are made of."""

from ferrocute._compat.names import refuse_others
from ferrocute.cute.nvgpu import cpasync as cpasync
from ferrocute.cute.nvgpu import warp as warp
from ferrocute.cute.nvgpu import warpgroup as warpgroup
from ferrocute.cute.nvgpu._operands import make_im2col_tma_atom_A as make_im2col_tma_atom_A
from ferrocute.cute.nvgpu._operands import make_tiled_tma_atom_A as make_tiled_tma_atom_A
from ferrocute.cute.nvgpu._operands import make_tiled_tma_atom_B as make_tiled_tma_atom_B
from ferrocute.cute.nvgpu._operands import make_tiled_tma_atom_C as make_tiled_tma_atom_C
from ferrocute.cute.nvgpu.common import *

__getattr__ = refuse_others(__name__)
