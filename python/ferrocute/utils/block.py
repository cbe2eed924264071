"""Copies of a CTA's whole tile."""

from typing import Any

from ferrocute._core import _cute, _nvgpu


def block_copy(
    tiled_copy: Any, src: Any, dst: Any, *, tma_multicast: Any = None, **options: Any
) -> None:
    """A warp copies a tile with a TMA atom. The options are those of `cute.copy`.

    Each CTA loads all of its own tile, even where `tma_multicast` would let several share that.
    """
    is_load = isinstance(dst.iterator, _cute.Pointer)
    sides = [_cute.group_modes(it, 0, _cute.rank(it)) for it in (src, dst)][:: -1 if is_load else 1]
    shared, tiles = _nvgpu.tma_partition(tiled_copy, 0, _cute.make_layout(1), *sides)
    _cute.copy(tiled_copy, *((tiles, shared) if is_load else (shared, tiles)), **options)
