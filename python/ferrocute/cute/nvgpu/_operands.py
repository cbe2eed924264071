"""TMA atoms for an MMA's operands, whose shared tiles have the modes of its partitions."""

from typing import Any

from ferrocute._core import _cute
from ferrocute._core._nvgpu import OpKind
from ferrocute.cute.nvgpu import cpasync
from ferrocute.cute.nvgpu.common import Op


def _tile(tiled_mma: Any, operand: str, mma_tiler_mnk: Any) -> Any:
    """The layout of the coordinates of an operand's tile, in the modes of its partition."""
    tile = tuple(mma_tiler_mnk[mode] for mode in {"A": (0, 2), "B": (1, 2), "C": (0, 1)}[operand])
    partition = getattr(tiled_mma.get_slice(0), f"partition_{operand}")
    return partition(_cute.make_identity_tensor(tile)).layout


def _multicast_ctas(op: Op, cluster_shape_vmnk: Any, mode: int) -> Any:
    """How many CTAs share each load: those along one mode of the cluster, for a multicast."""
    if op._kind not in (OpKind.TmaMulticast, OpKind.Im2colMulticast):
        return 1
    if cluster_shape_vmnk is None:
        raise ValueError("a multicast load of an MMA's operand needs `cluster_shape_vmnk`")
    return _cute.size(cluster_shape_vmnk, [mode])


def make_tiled_tma_atom_A(
    op: Op,
    gmem_tensor: Any,
    smem_layout: Any,
    mma_tiler_mnk: Any,
    tiled_mma: Any,
    cluster_shape_vmnk: Any = None,
    *,
    internal_type: Any = None,
    loc: Any = None,
    ip: Any = None,
) -> cpasync.TmaInfo:
    """The TMA atom of A, for tiles laid out as `(MMA, MMA_M, MMA_K)`, perhaps with stages."""
    tile, ctas = _tile(tiled_mma, "A", mma_tiler_mnk), _multicast_ctas(op, cluster_shape_vmnk, 2)
    return cpasync.make_tiled_tma_atom(op, gmem_tensor, smem_layout, tile, ctas, internal_type)


def make_tiled_tma_atom_B(
    op: Op,
    gmem_tensor: Any,
    smem_layout: Any,
    mma_tiler_mnk: Any,
    tiled_mma: Any,
    cluster_shape_vmnk: Any = None,
    *,
    internal_type: Any = None,
    loc: Any = None,
    ip: Any = None,
) -> cpasync.TmaInfo:
    """The TMA atom of B, for tiles laid out as `(MMA, MMA_N, MMA_K)`, perhaps with stages."""
    tile, ctas = _tile(tiled_mma, "B", mma_tiler_mnk), _multicast_ctas(op, cluster_shape_vmnk, 1)
    return cpasync.make_tiled_tma_atom(op, gmem_tensor, smem_layout, tile, ctas, internal_type)


def make_tiled_tma_atom_C(
    op: Op,
    gmem_tensor: Any,
    smem_layout: Any,
    mma_tiler_mnk: Any,
    tiled_mma: Any,
    *,
    internal_type: Any = None,
    loc: Any = None,
    ip: Any = None,
) -> cpasync.TmaInfo:
    """The TMA atom of C, for tiles laid out as `(MMA, MMA_M, MMA_N)`, perhaps with stages."""
    tile = _tile(tiled_mma, "C", mma_tiler_mnk)
    return cpasync.make_tiled_tma_atom(op, gmem_tensor, smem_layout, tile, 1, internal_type)


def make_im2col_tma_atom_A(
    op: Op,
    gmem_tensor: Any,
    smem_layout: Any,
    mma_tiler_mnk: Any,
    tiled_mma: Any,
    filter_trs: Any,
    upper_padding_dhw: Any,
    lower_padding_dhw: Any,
    stride_dhw: Any,
    dilation_dhw: Any,
    cluster_shape_vmnk: Any = None,
    *,
    internal_type: Any = None,
    loc: Any = None,
    ip: Any = None,
) -> cpasync.TmaInfo:
    """The TMA atom of images `((w,h,d,n),c)`, as A of a forward convolution."""
    given = filter_trs, upper_padding_dhw, lower_padding_dhw, stride_dhw, dilation_dhw
    extents, above, below, strides, dilations = (tuple(it)[::-1] for it in given)
    ends = zip(above, extents, dilations, strict=True)
    return cpasync.make_im2col_tma_atom(
        op,
        gmem_tensor,
        smem_layout,
        _tile(tiled_mma, "A", mma_tiler_mnk),
        lower_corner_whd=tuple(-padding for padding in below),
        upper_corner_whd=tuple(padding - (extent - 1) * step for padding, extent, step in ends),
        lower_padding_whd=below,
        upper_padding_whd=above,
        stride_whd=strides,
        stride_srt=dilations,
        num_multicast=_multicast_ctas(op, cluster_shape_vmnk, 2),
        internal_type=internal_type,
    )
