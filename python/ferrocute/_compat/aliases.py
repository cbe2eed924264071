"""The modules of CuTe DSL that are other names for one of Ferrocute's."""

# Each real module, and its other names. A package that only holds such names exists by itself.
ALIASES = {
    "_compat.hooks.converter": "cute._tvm_ffi_args_spec_converter",
    "_compat.hooks.preprocessor": "base_dsl.ast_preprocessor",
    "_compat.hooks.spec": "base_dsl.tvm_ffi_builder.spec",
    "_compat.mlir": "_mlir",
    "_compat.mlir.arith_helpers": "_mlir_helpers.arith",
    "_compat.mlir.dialects.cute_nvgpu": "cute.nvgpu.warp._cute_nvgpu_ir",
    "_compat.mlir.dialects.nvvm": "cute.arch.nvvm",
    "_compat.mlir.dialect_proxy": "_mlir_helpers.dialect_proxy",
    "_compat.mlir.ir": "_mlir._mlir_libs._cutlass_ir._mlir.ir",
    "_compat.mlir.types": "_mlir.extras.types",
    "_types.array": "base_dsl.array",
    "_compat.versions": "base_dsl.arch base_dsl.enums base_dsl.version_info",
    "cuda": "base_dsl.runtime.cuda",
    "cute.arch": """
        cute.arch.clc cute.arch.constants cute.arch.elect cute.arch.mbar
        cute.arch.numeric_conversion cute.arch.nvvm_wrappers cute.arch.smem cute.arch.tmem
    """,
    "cute.core": "cute.algorithm cute.atom cute.tensor cute.tuple",
    "cute.math": "_mlir_helpers.math",
    "cute.nvgpu": "cute.nvgpu.helpers",
    "cute.nvgpu.cpasync": """
        cute.nvgpu.cpasync.copy cute.nvgpu.cpasync.helpers cute.nvgpu.cpasync.mma
    """,
    "cute.nvgpu.tcgen05": """
        cute.nvgpu.tcgen05.copy cute.nvgpu.tcgen05.helpers cute.nvgpu.tcgen05.mma
    """,
    "cute.nvgpu.warp": "cute.nvgpu.warp.copy cute.nvgpu.warp.helpers cute.nvgpu.warp.mma",
    "cute.nvgpu.warpgroup": """
        cute.nvgpu.warpgroup.copy cute.nvgpu.warpgroup.helpers cute.nvgpu.warpgroup.mma
    """,
    "cute.runtime": "runtime",
    "cute.typing": "base_dsl.typing",
    "cutlass_dsl": """
        base_dsl.common base_dsl.compiler base_dsl.dsl base_dsl.runtime.jit_arg_adapters
        cutlass_dsl.cutlass
    """,
    "experimental.cuda": "experimental.cuda.tensor_map",
    "experimental.primitives": "experimental.primitives.nvvm_wrapper",
    "experimental.task_scheduling": """
        experimental.task_scheduling.enums experimental.task_scheduling.exhaustive_checker
        experimental.task_scheduling.memory experimental.task_scheduling.pipeline
        experimental.task_scheduling.pipeline_group experimental.task_scheduling.resources
        experimental.task_scheduling.schedule_builder experimental.task_scheduling.task
        experimental.task_scheduling.task_manager
    """,
    "memory": "memory.smem memory.tmem utils.smem_allocator utils.tmem_allocator",
    "pipeline": "pipeline.helpers pipeline.sm90 pipeline.sm100",
    "tensor_utils": """
        tensor_utils.layout tensor_utils.tensormap utils.layout utils.tensormap_manager
    """,
    "utils.grouped_gemm_persistent_tile_scheduler": "utils.grouped_gemm_tile_scheduler_helper",
    "utils._latex": "cute.viz",
    "utils.blackwell_helpers": "utils.sm100",
    "utils.block": "block",
    "utils.rubin_helpers": "utils.sm107",
    "vector": "base_dsl.vector _mlir_helpers.vector",
}
