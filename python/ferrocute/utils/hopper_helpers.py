"""The usual MMAs and shared-memory layouts of a GEMM on Hopper."""

from typing import Any

from ferrocute._compat.names import refuse_others
from ferrocute._core import _cute, _nvgpu
from ferrocute.cute.nvgpu import CopyUniversalOp, make_copy_atom, warp, warpgroup
from ferrocute.tensor_utils import LayoutEnum


def make_trivial_tiled_mma(
    a_dtype: Any,
    b_dtype: Any,
    a_leading_mode: Any,
    b_leading_mode: Any,
    acc_dtype: Any,
    atom_layout_mnk: Any,
    tiler_mn: Any,
    a_source: Any = warpgroup.OperandSource.SMEM,
    *,
    loc: Any = None,
    ip: Any = None,
) -> _cute.TiledMma:
    """The `wgmma` whose M and N are `tiler_mn`, repeated over warpgroups."""
    shape, modes = (*tiler_mn, _nvgpu.wgmma_k(a_dtype)), (a_leading_mode, b_leading_mode)
    op = warpgroup.MmaOp(a_dtype, b_dtype, acc_dtype, shape, a_source, *modes)
    return _cute.make_tiled_mma(op, atom_layout_mnk)


def get_smem_layout_atom(
    layout: LayoutEnum, element_type: Any, major_mode_size: int, *, loc: Any = None, ip: Any = None
) -> Any:
    """The kind of atom with the widest swizzle that fits a tile's contiguous mode."""
    name = _nvgpu.widest_atom(element_type, layout.is_k_major_a(), major_mode_size)
    return warpgroup.SmemLayoutAtomKind[name]


def make_smem_layout_epi(
    epi_dtype: Any,
    epi_layout: LayoutEnum,
    epi_tile: Any,
    epi_stage: int,
    smem_trg_shape: Any = None,
    smem_order: Any = None,
    *,
    loc: Any = None,
    ip: Any = None,
) -> Any:
    """The swizzled layout of so many tiles of a matrix in this order."""
    tile = [_cute.size(mode) for mode in epi_tile]
    shape = smem_trg_shape or (*tile, epi_stage)
    return _nvgpu.smem_layout(epi_dtype, epi_layout.is_n_major_c(), tile, shape, smem_order)


def make_smem_layout_a(
    a_layout: LayoutEnum,
    mma_tiler_mnk: Any,
    a_dtype: Any,
    num_stages: int,
    *,
    loc: Any = None,
    ip: Any = None,
) -> Any:
    """The swizzled layout `(M,K,stages)` of A."""
    tile = mma_tiler_mnk[0], mma_tiler_mnk[2]
    return make_smem_layout_epi(a_dtype, a_layout, tile, num_stages)


def make_smem_layout_b(
    b_layout: LayoutEnum,
    mma_tiler_mnk: Any,
    b_dtype: Any,
    num_stages: int,
    *,
    loc: Any = None,
    ip: Any = None,
) -> Any:
    """The swizzled layout `(N,K,stages)` of B."""
    return make_smem_layout_epi(b_dtype, b_layout, mma_tiler_mnk[1:], num_stages)


def compute_tile_shape_or_override(
    tile_shape_mnk: Any,
    element_type: Any,
    is_cooperative: bool = False,
    epi_tile_override: Any = None,
) -> Any:
    """The subtile of C that an epilogue stores at a time."""
    tile = [_cute.size(mode) for mode in tile_shape_mnk[:2]]
    return epi_tile_override or _nvgpu.epilogue_tile(tile, element_type, is_cooperative)


def sm90_get_smem_store_op(
    layout_d: LayoutEnum, elem_ty_d: Any, elem_ty_acc: Any, *, loc: Any = None, ip: Any = None
) -> Any:
    """The atom that stores an accumulator in shared memory: `stmatrix` for 16-bit elements."""
    matrix = _nvgpu.store_matrix(elem_ty_d, layout_d.is_m_major_c())
    op = warp.StMatrix8x8x16bOp(*matrix) if matrix else CopyUniversalOp()
    return make_copy_atom(op, elem_ty_d)


make_smem_layout_atom = warpgroup.make_smem_layout_atom
get_smem_store_op = sm90_get_smem_store_op

__getattr__ = refuse_others(__name__)
