"""Asynchronous copies."""

import importlib
from collections.abc import Iterator
from typing import Any

from ferrocute import _core
from ferrocute._compat.names import refuse_others
from ferrocute._core import _cute, _nvgpu
from ferrocute._core._nvgpu import OpKind
from ferrocute._core._nvgpu import copy_tensormap as copy_tensormap
from ferrocute._core._nvgpu import cp_fence_tma_desc_release as cp_fence_tma_desc_release
from ferrocute._core._nvgpu import fence_tma_desc_acquire as fence_tma_desc_acquire
from ferrocute._core._nvgpu import fence_tma_desc_release as fence_tma_desc_release
from ferrocute._core._nvgpu import prefetch_descriptor as prefetch_descriptor
from ferrocute._core._nvgpu import tma_partition as tma_partition
from ferrocute._core._nvgpu import update_tma_descriptor as update_tma_descriptor
from ferrocute.cute.nvgpu.common import LoadCacheMode, Op, ReductionKind

ReductionOp = ReductionKind


class CopyG2SOp(Op):
    """`cp.async`, from global to shared memory. Where a predicate fails, it writes zeros."""

    _kind = OpKind.CpAsync

    def __init__(self, cache_mode: LoadCacheMode = LoadCacheMode.ALWAYS) -> None:
        self.cache_mode = cache_mode


class CopyBulkG2SOp(Op):
    """A bulk load of contiguous memory into this CTA."""

    _kind = OpKind.BulkLoad


class CopyBulkG2SMulticastOp(Op):
    """A bulk load of contiguous memory into each CTA of `mcast_mask`."""

    _kind = OpKind.BulkMulticast


class CopyBulkS2GOp(Op):
    """A bulk store of contiguous memory."""

    _kind = OpKind.BulkStore


class CopyBulkS2SOp(Op):
    """A bulk copy from this CTA's shared memory to that of the CTA `cta_rank`."""

    _kind = OpKind.BulkToPeer


class CopyDsmemStoreOp(Op):
    """`st.async`, from registers to a CTA's shared memory. It counts at that CTA's `mbar_ptr`."""

    _kind = OpKind.StoreAsync


class TmaTrait:
    """An atom's `_trait`: `cute.CopyAtom(op, trait)` makes the atom in its `value` again."""

    def __init__(self, value: _cute.CopyAtom) -> None:
        self.value = value


class CopyBulkTensorTileG2SNonExecTrait(TmaTrait):
    """The trait of a TMA load."""


class CopyBulkTensorTileG2SMulticastNonExecTrait(TmaTrait):
    """The trait of a multicast TMA load."""


class CopyBulkTensorTileS2GNonExecTrait(TmaTrait):
    """The trait of a TMA store."""


class CopyReduceBulkTensorTileS2GNonExecTrait(TmaTrait):
    """The trait of a TMA reduction."""


# An atom can be executed as it is made, so the executable traits are the same classes.
CopyBulkTensorTileG2STrait = CopyBulkTensorTileG2SNonExecTrait
CopyBulkTensorTileG2SMulticastTrait = CopyBulkTensorTileG2SMulticastNonExecTrait
CopyBulkTensorTileS2GTrait = CopyBulkTensorTileS2GNonExecTrait
CopyReduceBulkTensorTileS2GTrait = CopyReduceBulkTensorTileS2GNonExecTrait


class TmaCopyOp(Op):
    """A copy through a tensor map."""

    _trait_class: type[TmaTrait] = TmaTrait

    def _to_ir(self) -> "TmaCopyOp":
        return self


class _Load(TmaCopyOp):
    def __init__(self, cta_group: Any = None) -> None:
        if cta_group is not None and cta_group.__name__ != "ONE":
            raise _core.UnsupportedError(_core.located("a pair of CTAs needs Blackwell"))

    @property
    def cta_group(self) -> Any:
        """`tcgen05.CtaGroup.ONE`: the load is one CTA's."""
        return importlib.import_module("ferrocute.cute.nvgpu.tcgen05").CtaGroup.ONE


class CopyBulkTensorTileG2SOp(_Load):
    """A TMA load of a tile into this CTA."""

    _kind, _trait_class = OpKind.TmaLoad, CopyBulkTensorTileG2SNonExecTrait


class CopyBulkTensorTileG2SMulticastOp(_Load):
    """A TMA load of this CTA's share of a tile into several CTAs."""

    _kind, _trait_class = OpKind.TmaMulticast, CopyBulkTensorTileG2SMulticastNonExecTrait


class CopyBulkTensorTileS2GOp(TmaCopyOp):
    """A TMA store of a tile."""

    _kind, _trait_class = OpKind.TmaStore, CopyBulkTensorTileS2GNonExecTrait


class CopyReduceBulkTensorTileS2GOp(TmaCopyOp):
    """A TMA store that combines each element with the one that is there."""

    _kind, _trait_class = OpKind.TmaReduce, CopyReduceBulkTensorTileS2GNonExecTrait

    def __init__(self, reduction_kind: Any = ReductionKind.ADD) -> None:
        self.reduction_kind = reduction_kind


class CopyBulkTensorIm2ColG2SOp(_Load):
    """A TMA load of a tile of a convolution's unfolded images into this CTA."""

    _kind = OpKind.Im2colLoad


class CopyBulkTensorIm2ColG2SMulticastOp(_Load):
    """A TMA load of this CTA's share of a tile of unfolded images into several CTAs."""

    _kind = OpKind.Im2colMulticast


class CopyBulkTensorIm2ColS2GOp(TmaCopyOp):
    """A TMA store of a tile whose rows are consecutive pixels of a batch of images."""

    _kind = OpKind.Im2colStore


class TmaInfo:
    """A TMA atom and its tensor of coordinates, which unpack as a pair, and its shared layout."""

    def __init__(self, copy_atom: Any, tma_tensor: Any, smem_layout: Any = None) -> None:
        self.atom, self.tma_tensor, self.smem_layout = copy_atom, tma_tensor, smem_layout

    def __iter__(self) -> Iterator[Any]:
        return iter((self.atom, self.tma_tensor))

    def __getitem__(self, index: int) -> Any:
        return (*self,)[index]


def make_tiled_tma_atom(
    op: Op,
    gmem_tensor: Any,
    smem_layout_: Any,
    cta_tiler: Any,
    num_multicast: int = 1,
    internal_type: Any = None,
    *,
    loc: Any = None,
    ip: Any = None,
) -> TmaInfo:
    """Makes the TMA atom for the tiles that a tiler, or a layout of coordinates, cuts.

    `smem_layout_` lays out one tile, perhaps with a last mode of stages. `num_multicast` CTAs
    share each load. `internal_type` is the tensor map's type, if not the tensor's.
    """
    made = _nvgpu.make_tma_atom(
        op, gmem_tensor, smem_layout_, cta_tiler, num_multicast, internal_type
    )
    return TmaInfo(*made, smem_layout_)


def make_im2col_tma_atom(
    op: Op,
    gmem_tensor: Any,
    smem_layout_: Any,
    cta_tiler: Any,
    lower_corner_whd: Any = None,
    upper_corner_whd: Any = None,
    lower_padding_whd: Any = None,
    upper_padding_whd: Any = None,
    stride_whd: Any = None,
    lower_srt: Any = None,
    stride_srt: Any = None,
    num_multicast: int = 1,
    *,
    internal_type: Any = None,
    loc: Any = None,
    ip: Any = None,
) -> TmaInfo:
    """Makes the TMA atom of images `((w,h,d,n),c)`, as the matrix `(pixels,(c,s,r,t))`.

    The filter's base moves by `stride_whd` between the corners. Its positions start at the offsets
    `lower_srt` and step by `stride_srt` until they meet the padding's end. Without these, the
    filter has one position and visits every pixel.
    """
    geometry = [lower_corner_whd, upper_corner_whd, lower_padding_whd, upper_padding_whd]
    geometry += [stride_whd, lower_srt, stride_srt]
    made = _nvgpu.make_tma_atom(
        op, gmem_tensor, smem_layout_, cta_tiler, num_multicast, internal_type, geometry
    )
    return TmaInfo(*made, smem_layout_)


def group_bulk_copy_modes(
    src: Any, dst: Any, *, loc: Any = None, ip: Any = None
) -> tuple[Any, Any]:
    """Both tensors with all their modes grouped into one, which a bulk copy moves at once."""
    return _cute.group_modes(src, 0), _cute.group_modes(dst, 0)


def create_tma_multicast_mask(
    cta_layout_vmnk: Any, cta_coord_vmnk: Any, mcast_mode: int, *, loc: Any = None, ip: Any = None
) -> Any:
    """A bit for the rank of each CTA that differs from this one only along a mode."""
    return _cute.make_layout_image_mask(cta_layout_vmnk, cta_coord_vmnk, mcast_mode)


__getattr__ = refuse_others(__name__)
