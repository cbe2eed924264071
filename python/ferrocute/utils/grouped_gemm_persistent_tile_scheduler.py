"""The tile scheduler of a grouped GEMM, whose problem sizes only the kernel reads."""

from __future__ import annotations

from dataclasses import dataclass
from typing import Any

from ferrocute._compat.names import refuse_others
from ferrocute._core import _pipeline
from ferrocute._types.numeric import Boolean, Int32
from ferrocute.utils.static_persistent_tile_scheduler import (
    StaticPersistentTileScheduler,
    WorkTileInfo,
)


@dataclass
class GroupSearchResult:
    """A CTA's tile in one of the problems."""

    group_idx: Any
    cta_tile_idx_m: Any
    cta_tile_idx_n: Any
    problem_shape_m: Any
    problem_shape_n: Any
    problem_shape_k: Any
    cta_tile_count_k: Any


@dataclass
class GroupedGemmGroupSearchState:
    """Where a search stopped: a problem, and the clusters' tiles before it and up to its end."""

    start_group_idx: Any
    tile_count_prev_group: Any
    tile_count_searched: Any
    found: Any


def create_initial_search_state(*, loc: Any = None, ip: Any = None) -> GroupedGemmGroupSearchState:
    """The state before the first search."""
    return GroupedGemmGroupSearchState(Int32(0), Int32(0), Int32(0), Boolean(False))


@dataclass(eq=False)
class GroupedGemmTileSchedulerHelper:
    """Finds the problem of a tile whose z counts the clusters' tiles of all problems."""

    group_count: Any
    tile_sched_params: Any
    cluster_tile_shape_mnk: Any
    search_state: GroupedGemmGroupSearchState

    def delinearize_z(
        self, cta_tile_coord: Any, problem_shape_mnkl: Any, *, loc: Any = None, ip: Any = None
    ) -> GroupSearchResult:
        """The tile at `(m, n, z)`, where m and n are the CTA's coordinate in its cluster."""
        cluster = self.tile_sched_params.cluster_shape_mn
        result, state = _pipeline.find_group(self, problem_shape_mnkl, cluster, cta_tile_coord)
        self.search_state = GroupedGemmGroupSearchState(*state)
        return GroupSearchResult(*result)

    def search_cluster_tile_count_k(
        self, cta_tile_coord: Any, problem_shape_mnkl: Any, *, loc: Any = None, ip: Any = None
    ) -> tuple[Any, Any]:
        """The problem of the tile at `(m, n, z)`, and its number of tiles along K."""
        tile = self.delinearize_z(cta_tile_coord, problem_shape_mnkl)
        return tile.group_idx, tile.cta_tile_count_k


class GroupedWorkTileInfo(WorkTileInfo):
    """A CTA's tile, with its problem."""

    def __init__(self, tile_idx: Any, is_valid_tile: Any, group_search_result: Any) -> None:
        super().__init__(tile_idx, is_valid_tile)
        self.group_search_result = group_search_result


class StaticPersistentGroupTileScheduler(StaticPersistentTileScheduler):
    """One CTA's position among its tiles, which end with the last problem or with the params."""

    _helper: GroupedGemmTileSchedulerHelper
    problem_shape_mnkl: Any

    @classmethod
    def create(  # type: ignore[override]
        cls,
        params: Any,
        block_idx: Any,
        grid_dim: Any,
        cluster_tile_shape_mnk: Any,
        initial_search_state: GroupedGemmGroupSearchState,
        group_count: Any,
        problem_shape_mnkl: Any,
        use_cached_problem_shapes: bool = False,
        *,
        loc: Any = None,
        ip: Any = None,
    ) -> Any:
        """The scheduler of a CTA. Caching the sizes is left to the hardware."""
        scheduler = super().create(params, block_idx, grid_dim)
        scheduler.problem_shape_mnkl = problem_shape_mnkl
        scheduler._helper = GroupedGemmTileSchedulerHelper(
            group_count, params, cluster_tile_shape_mnk, initial_search_state
        )
        return scheduler

    def get_current_work(self, *, loc: Any = None, ip: Any = None) -> GroupedWorkTileInfo:
        """The CTA's current tile, with its problem."""
        plain, helper = super().get_current_work(), self._helper
        tile = helper.delinearize_z(plain.tile_idx, self.problem_shape_mnkl)
        is_valid = plain.is_valid_tile & helper.search_state.found
        return GroupedWorkTileInfo(plain.tile_idx, is_valid, tile)

    initial_work_tile_info = get_current_work


__getattr__ = refuse_others(__name__)
