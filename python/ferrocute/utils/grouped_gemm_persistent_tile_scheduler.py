"""Deals out the tiles of a group of matrix products, whose sizes only the kernel reads."""

from __future__ import annotations

from dataclasses import dataclass
from typing import Any

from ferrocute._compat.names import refuse_others
from ferrocute._core import _hopper
from ferrocute._types.numeric import Boolean, Int32
from ferrocute.utils.static_persistent_tile_scheduler import (
    StaticPersistentTileScheduler,
    WorkTileInfo,
)


@dataclass
class GroupSearchResult:
    """A block's tile in one of the problems."""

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


class GroupedGemmTileSchedulerHelper:
    """Finds the problem of a tile whose z counts the clusters' tiles of all problems."""

    def __init__(
        self,
        group_count: Any,
        tile_sched_params: Any,
        cluster_tile_shape_mnk: Any,
        search_state: GroupedGemmGroupSearchState,
    ) -> None:
        self.group_count, self.tile_sched_params = group_count, tile_sched_params
        self.cluster_tile_shape_mnk, self.search_state = cluster_tile_shape_mnk, search_state

    def delinearize_z(
        self, cta_tile_coord: Any, problem_shape_mnkl: Any, *, loc: Any = None, ip: Any = None
    ) -> GroupSearchResult:
        """The tile at `(m, n, z)`, where m and n are the block's place in its cluster."""
        (own_row, own_column, number), state = cta_tile_coord, self.search_state
        schedule = problem_shape_mnkl, self.group_count, self.cluster_tile_shape_mnk
        found, (group, first, m, n, k, rows, columns, depth, row, column) = _hopper.find_group(
            *schedule, state.start_group_idx, state.tile_count_prev_group, number
        )
        self.search_state = GroupedGemmGroupSearchState(group, first, first + rows * columns, found)
        height, width = self.tile_sched_params.cluster_shape_mn
        place = row * height + own_row, column * width + own_column
        return GroupSearchResult(group, *place, m, n, k, depth)

    def search_cluster_tile_count_k(
        self, cta_tile_coord: Any, problem_shape_mnkl: Any, *, loc: Any = None, ip: Any = None
    ) -> tuple[Any, Any]:
        """Just that tile's problem, and its number of tiles along K."""
        tile = self.delinearize_z(cta_tile_coord, problem_shape_mnkl)
        return tile.group_idx, tile.cta_tile_count_k


class GroupedWorkTileInfo(WorkTileInfo):
    """A block's tile, with its problem."""

    def __init__(self, tile_idx: Any, is_valid_tile: Any, group_search_result: Any) -> None:
        super().__init__(tile_idx, is_valid_tile)
        self.group_search_result = group_search_result


class StaticPersistentGroupTileScheduler(StaticPersistentTileScheduler):
    """One block's walk over its tiles. It ends with the problems' tiles, or with the schedule's."""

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
        """The walk of a block. Caching the sizes is left to the hardware."""
        walk = super().create(params, block_idx, grid_dim)
        walk.problem_shape_mnkl = problem_shape_mnkl
        walk._helper = GroupedGemmTileSchedulerHelper(
            group_count, params, cluster_tile_shape_mnk, initial_search_state
        )
        return walk

    def get_current_work(self, *, loc: Any = None, ip: Any = None) -> GroupedWorkTileInfo:
        """The tile that the block has come to."""
        plain, helper = super().get_current_work(), self._helper
        tile = helper.delinearize_z(plain.tile_idx, self.problem_shape_mnkl)
        is_valid = plain.is_valid_tile & helper.search_state.found
        return GroupedWorkTileInfo(plain.tile_idx, is_valid, tile)

    initial_work_tile_info = get_current_work


__getattr__ = refuse_others(__name__)
