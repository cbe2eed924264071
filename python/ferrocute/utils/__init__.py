"""Helpers, under the names that they had before `memory` and `tensor_utils` held them."""

from ferrocute._compat.names import refuse_others
from ferrocute.memory import SmemAllocator, SmemPartition, get_smem_capacity_in_bytes
from ferrocute.tensor_utils import LayoutEnum, TensorMapManager, TensorMapUpdateMode
from ferrocute.utils import hardware_info, hopper_helpers, tensor_helpers
from ferrocute.utils._latex import print_latex, print_latex_tv
from ferrocute.utils.block import block_copy
from ferrocute.utils.blockscaled_layout import BlockScaledBasicChunk, tile_atom_to_shape_SF
from ferrocute.utils.grouped_gemm_persistent_tile_scheduler import (
    GroupedGemmGroupSearchState,
    GroupedGemmTileSchedulerHelper,
    GroupedWorkTileInfo,
    GroupSearchResult,
    StaticPersistentGroupTileScheduler,
    create_initial_search_state,
)
from ferrocute.utils.hardware_info import HardwareInfo
from ferrocute.utils.static_persistent_tile_scheduler import (
    PersistentTileSchedulerParams,
    StaticPersistentTileScheduler,
    WorkTileInfo,
)
from ferrocute.utils.tensor_helpers import create_cute_tensor_for_fp8, is_fp8_dtype

__all__ = ["LayoutEnum", "SmemAllocator", "get_smem_capacity_in_bytes", "tensor_helpers"]
__all__ += ["create_cute_tensor_for_fp8", "is_fp8_dtype", "print_latex", "print_latex_tv"]
__all__ += ["HardwareInfo", "hardware_info", "hopper_helpers", "WorkTileInfo"]
__all__ += ["PersistentTileSchedulerParams", "StaticPersistentTileScheduler"]
__all__ += ["GroupedGemmGroupSearchState", "GroupedGemmTileSchedulerHelper", "GroupedWorkTileInfo"]
__all__ += ["GroupSearchResult", "StaticPersistentGroupTileScheduler", "TensorMapManager"]
__all__ += ["BlockScaledBasicChunk", "tile_atom_to_shape_SF"]
__all__ += ["SmemPartition", "block_copy", "TensorMapUpdateMode", "create_initial_search_state"]


sm90 = hopper_helpers
compute_tile_shape_or_override = sm90.compute_tile_shape_or_override
sm90_get_smem_layout_atom = sm90.get_smem_layout_atom
sm90_get_smem_store_op = sm90.get_smem_store_op
sm90_make_smem_layout_a = sm90.make_smem_layout_a
sm90_make_smem_layout_b = sm90.make_smem_layout_b
sm90_make_smem_layout_epi = sm90.make_smem_layout_epi
sm90_make_trivial_tiled_mma = sm90.make_trivial_tiled_mma


__getattr__ = refuse_others(__name__)
