"""The static persistent tile scheduler: each resident cluster takes every nth tile."""

from __future__ import annotations

import copy
from typing import Any

from ferrocute._compat.names import refuse_others
from ferrocute._core import _cute, _math, _pipeline
from ferrocute._flow import extract_mlir_values, new_from_mlir_values
from ferrocute._types.numeric import Boolean, Int32
from ferrocute.cute.core import FastDivmodDivisor


class _Attributes:
    """An object whose run-time values are those of its attributes."""

    def __extract_mlir_values__(self) -> list[Any]:
        return extract_mlir_values(vars(self))

    def __new_from_mlir_values__(self, values: list[Any]) -> Any:
        rebuilt = copy.copy(self)
        vars(rebuilt).update(new_from_mlir_values(vars(self), values))
        return rebuilt


class WorkTileInfo(_Attributes):
    """A CTA's tile `(m, n, l)`, and whether there was one left."""

    def __init__(self, tile_idx: Any, is_valid_tile: Any) -> None:
        self.tile_idx, self.is_valid_tile = tile_idx, Boolean(is_valid_tile)


class PersistentTileSchedulerParams(_Attributes):
    """The order of tiles: bands of `swizzle_size` clusters' tiles, each walked along M or N.

    The problem is padded to whole clusters and bands, so a tile may lie past its edge. A program
    that sets `problem_layout_ncluster_mnl` gets the order of that layout.
    """

    def __init__(
        self,
        problem_shape_ntile_mnl: Any,
        cluster_shape_mnk: Any,
        swizzle_size: int = 1,
        raster_along_m: bool = True,
        *,
        loc: Any = None,
        ip: Any = None,
    ) -> None:
        self.problem_shape_ntile_mnl = problem_shape_ntile_mnl
        self.cluster_shape_mn = tuple(cluster_shape_mnk[:2])
        self.swizzle_size, self.raster_along_m = swizzle_size, raster_along_m
        self._counts = _pipeline.tile_counts(
            problem_shape_ntile_mnl, cluster_shape_mnk, swizzle_size, raster_along_m
        )

    def __getattr__(self, name: str) -> Any:
        """The attributes that follow from the counts, unless a program has set them."""
        if name == "problem_layout_ncluster_mnl":
            return _pipeline.tile_layout(self)
        if name in ("cluster_shape_major_fdd", "cluster_shape_minor_fdd"):
            mode = ("major" in name) != self.raster_along_m
            return FastDivmodDivisor(self._counts[mode]) if self.swizzle_size == 1 else None
        raise AttributeError(f"{type(self).__name__} has no attribute `{name}`")

    def _count(self) -> Any:
        return Int32(_cute.size(self.problem_layout_ncluster_mnl))

    def _cluster_tile(self, index: Any) -> Any:
        if "problem_layout_ncluster_mnl" in vars(self):
            return self.problem_layout_ncluster_mnl.get_flat_coord(index)
        return _pipeline.cluster_tile(self, index)

    def get_grid_shape(
        self, max_active_clusters: Any, *, loc: Any = None, ip: Any = None
    ) -> tuple[Any, ...]:
        """One cluster along x and y, and along z as many as have work and can run at once."""
        return (*self.cluster_shape_mn, _math.min(self._count(), Int32(max_active_clusters)))


class StaticPersistentTileScheduler(_Attributes):
    """One CTA's position among its tiles. Programs replace the private methods to reorder them."""

    def __init__(
        self,
        params: PersistentTileSchedulerParams,
        num_persistent_clusters: Any,
        current_work_linear_idx: Any,
        cta_id_in_cluster: Any,
        num_tiles_executed: Any,
    ) -> None:
        self.params, self.num_persistent_clusters = params, num_persistent_clusters
        self._current_work_linear_idx = current_work_linear_idx
        self.cta_id_in_cluster, self._num_tiles_executed = cta_id_in_cluster, num_tiles_executed

    @property
    def num_tiles_executed(self) -> Any:
        """How often the CTA has advanced."""
        return self._num_tiles_executed

    @num_tiles_executed.setter
    def num_tiles_executed(self, count: Any) -> None:
        self._num_tiles_executed = count

    @classmethod
    def create(
        cls, params: Any, block_idx: Any, grid_dim: Any, *, loc: Any = None, ip: Any = None
    ) -> Any:
        """The scheduler of a CTA in a grid that `get_grid_shape` gave."""
        x, y, z = block_idx
        clusters, cta = _pipeline.locate_cta(params.cluster_shape_mn, _cute.size(grid_dim), (x, y))
        return cls(params, clusters, Int32(z), (*cta, Int32(0)), Int32(0))

    @staticmethod
    def get_grid_shape(
        params: Any, max_active_clusters: Any, *, loc: Any = None, ip: Any = None
    ) -> Any:
        """The grid to launch."""
        return params.get_grid_shape(max_active_clusters)

    def _get_cluster_work_idx_with_fastdivmod(
        self, current_work_linear_idx: Any, *, loc: Any = None, ip: Any = None
    ) -> Any:
        """The cluster's tile with an index, in a schedule without bands."""
        return tuple(self.params._cluster_tile(current_work_linear_idx))

    def _get_current_work_for_linear_idx(
        self, current_work_linear_idx: Any, *, loc: Any = None, ip: Any = None
    ) -> WorkTileInfo:
        """The CTA's tile within the cluster's tile that has an index."""
        params, index = self.params, current_work_linear_idx
        if params.swizzle_size == 1:
            first = self._get_cluster_work_idx_with_fastdivmod(index)
        else:
            first = params._cluster_tile(index)
        tile = _pipeline.cta_tile(params.cluster_shape_mn, tuple(first), self.cta_id_in_cluster)
        return WorkTileInfo(tile, index < params._count())

    def get_current_work(self, *, loc: Any = None, ip: Any = None) -> WorkTileInfo:
        """The CTA's current tile."""
        return self._get_current_work_for_linear_idx(self._current_work_linear_idx)

    def initial_work_tile_info(self, *, loc: Any = None, ip: Any = None) -> WorkTileInfo:
        """The CTA's first tile, if it has not advanced yet."""
        return self.get_current_work()

    def advance_to_next_work(
        self, *, advance_count: Any = 1, loc: Any = None, ip: Any = None
    ) -> None:
        """Moves on by so many of the CTA's tiles."""
        self._current_work_linear_idx += advance_count * self.num_persistent_clusters
        self._num_tiles_executed += 1


__getattr__ = refuse_others(__name__)
