"""Asynchronous copies."""

from collections.abc import Iterator
from typing import Any

from ferrocute import _core, _cute, _hopper
from ferrocute._compat.names import refuse_others
from ferrocute._hopper import copy_tensormap as copy_tensormap
from ferrocute._hopper import cp_fence_tma_desc_release as cp_fence_tma_desc_release
from ferrocute._hopper import fence_tma_desc_acquire as fence_tma_desc_acquire
from ferrocute._hopper import fence_tma_desc_release as fence_tma_desc_release
from ferrocute._hopper import prefetch_descriptor as prefetch_descriptor
from ferrocute._hopper import tma_partition as tma_partition
from ferrocute._hopper import update_tma_descriptor as update_tma_descriptor
from ferrocute.cute._tuples import basis_value, flatten_to_tuple, transform_leaf
from ferrocute.cute.nvgpu.common import LoadCacheMode, Op, ReductionKind

ReductionOp = ReductionKind


class CopyG2SOp(Op):
    """`cp.async`, from global to shared memory. Where a predicate fails, it writes zeros."""

    _kind = "cp.async"

    def __init__(self, cache_mode: LoadCacheMode = LoadCacheMode.ALWAYS) -> None:
        self.cache_mode = cache_mode


class CopyBulkG2SOp(Op):
    """A bulk load of contiguous memory into this block."""

    _kind, _bulk = "universal", "load"


class CopyBulkG2SMulticastOp(Op):
    """The same into each block of `mcast_mask`."""

    _kind, _bulk = "universal", "multicast"


class CopyBulkS2GOp(Op):
    """A bulk store of contiguous memory."""

    _kind, _bulk = "universal", "store"


class _TileLoad(Op):
    def __init__(self, cta_group: Any = None) -> None:
        if cta_group is not None and cta_group.__name__ != "ONE":
            raise _core.UnsupportedError(_core.located("a pair of blocks needs Blackwell"))


class CopyBulkTensorTileG2SOp(_TileLoad):
    """A TMA load of a tile into this block."""

    _tma = "load"


class CopyBulkTensorTileG2SMulticastOp(_TileLoad):
    """A TMA load of this block's share of a tile into several blocks."""

    _tma = "multicast"


class CopyBulkTensorTileS2GOp(Op):
    """A TMA store of a tile."""

    _tma = "store"


class CopyReduceBulkTensorTileS2GOp(Op):
    """A TMA store that combines each element with the one that is there."""

    def __init__(self, reduction_kind: Any = "ADD") -> None:
        self.reduction_kind = self._tma = reduction_kind


class TmaInfo:
    """A TMA atom and its tensor of coordinates, which unpack as a pair, and its shared layout."""

    def __init__(self, copy_atom: Any, tma_tensor: Any, smem_layout: Any = None) -> None:
        self.atom, self.tma_tensor, self.smem_layout = copy_atom, tma_tensor, smem_layout

    def __iter__(self) -> Iterator[Any]:
        return iter((self.atom, self.tma_tensor))

    def __getitem__(self, index: int) -> Any:
        return (*self,)[index]


def _by_modes(tile: Any, path: list[int]) -> Any:
    """The tiler that cuts what a layout of coordinates holds, each mode along its own."""
    steps = zip(flatten_to_tuple(tile.shape), flatten_to_tuple(tile.stride), strict=True)
    if all(size == 1 or getattr(step, "mode", []) == path for size, step in steps):
        return _cute.make_layout(tile.shape, transform_leaf(basis_value, tile.stride))
    if not isinstance(tile.shape, tuple):
        message = f"a tile whose mode {path} is {tile}, along another mode, is not supported"
        raise _core.UnsupportedError(_core.located(message))
    return tuple(_by_modes(tile[at], [*path, at]) for at in range(len(tile.shape)))


def make_tiled_tma_atom(
    op: Op, gmem_tensor: Any, smem_layout_: Any, cta_tiler: Any, *others: Any, **named: Any
) -> TmaInfo:
    """Describes a tensor for copies of the tiles that a tiler, or a layout of coordinates, cuts.

    `smem_layout_` lays out one tile, perhaps with a last mode of stages. `num_multicast` blocks
    share each load.
    """
    tiler = _by_modes(cta_tiler, []) if isinstance(cta_tiler, _cute.Layout) else cta_tiler
    made = _hopper.make_tiled_tma_atom(op, gmem_tensor, smem_layout_, tiler, *others, **named)
    return TmaInfo(*made, smem_layout_)


def create_tma_multicast_mask(
    cta_layout_vmnk: Any, cta_coord_vmnk: Any, mcast_mode: int, **_: Any
) -> Any:
    """A bit for the rank of each block that differs from this one only along a mode."""
    return _cute.make_layout_image_mask(cta_layout_vmnk, cta_coord_vmnk, mcast_mode)


__getattr__ = refuse_others(__name__)
