"""Deals the tiles of a problem out to clusters that stay on their multiprocessors."""

from __future__ import annotations

from typing import Any

from ferrocute import _cute, _hopper, _math
from ferrocute._compat.names import refuse_others
from ferrocute._numeric import Boolean, Int32


class WorkTileInfo:
    """A block's tile `(m, n, l)`, and whether there was one left."""

    def __init__(self, tile_idx: Any, is_valid_tile: Any) -> None:
        self.tile_idx, self.is_valid_tile = tile_idx, Boolean(is_valid_tile)


class PersistentTileSchedulerParams:
    """The order of tiles: bands of `swizzle_size` clusters' tiles, each walked along M or N.

    The problem is padded to whole clusters and bands, so a tile may lie past its edge.
    """

    def __init__(
        self,
        problem_shape_ntile_mnl: Any,
        cluster_shape_mnk: Any,
        swizzle_size: int = 1,
        raster_along_m: bool = True,
        **_: Any,
    ) -> None:
        self.problem_shape_ntile_mnl = problem_shape_ntile_mnl
        self.cluster_shape_mn = tuple(cluster_shape_mnk[:2])
        self.swizzle_size, self.raster_along_m = swizzle_size, raster_along_m
        self._counts = _hopper.cluster_tiles(
            problem_shape_ntile_mnl, cluster_shape_mnk, swizzle_size, raster_along_m
        )
        self._count = Int32(_cute.size(self._counts))

    def get_grid_shape(self, max_active_clusters: Any, **_: Any) -> tuple[Any, ...]:
        """One cluster along x and y, and along z as many as have work and can run at once."""
        return (*self.cluster_shape_mn, _math.min(self._count, Int32(max_active_clusters)))


class StaticPersistentTileScheduler:
    """One block's walk over its tiles."""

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
        self.cta_id_in_cluster, self.num_tiles_executed = cta_id_in_cluster, num_tiles_executed

    @classmethod
    def create(cls, params: Any, block_idx: Any, grid_dim: Any, **_: Any) -> Any:
        """The walk of a block in a grid that `get_grid_shape` gave."""
        (rows, columns), (x, y, z) = params.cluster_shape_mn, block_idx
        clusters = Int32(_cute.size(grid_dim) // (rows * columns))
        return cls(params, clusters, Int32(z), (x % rows, y % columns, Int32(0)), Int32(0))

    @staticmethod
    def get_grid_shape(params: Any, max_active_clusters: Any, **_: Any) -> Any:
        """The grid to launch."""
        return params.get_grid_shape(max_active_clusters)

    def get_current_work(self, **_: Any) -> WorkTileInfo:
        """The tile that the block has come to."""
        params, number = self.params, self._current_work_linear_idx
        order = params._counts, params.swizzle_size, params.raster_along_m
        first, sizes = _hopper.cluster_tile(*order, number), (*params.cluster_shape_mn, 1)
        modes = zip(first, sizes, self.cta_id_in_cluster, strict=True)
        tile = tuple(at * size + own for at, size, own in modes)
        return WorkTileInfo(tile, number < params._count)

    initial_work_tile_info = get_current_work

    def advance_to_next_work(self, *, advance_count: Any = 1, **_: Any) -> None:
        """Moves on by so many of the block's tiles."""
        self._current_work_linear_idx += advance_count * self.num_persistent_clusters
        self.num_tiles_executed += 1


__getattr__ = refuse_others(__name__)
