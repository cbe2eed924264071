"""The arguments that are accepted and have no effect, beside `loc` and `ip`.

The compatibility page has the same table, and a parameter that is neither used nor listed here
fails the tests.
"""

from typing import NamedTuple


class Ignored(NamedTuple):
    """Parameters, the functions, classes or modules that take them, and why they are unused."""

    parameters: str
    functions: str
    reason: str


_SCHEDULE = "the compiler and the assembler choose"
_EXACT = "they only permit a less exact result"
_IMPLIED = "the other arguments imply them"

IGNORED = (
    Ignored("vectorize at_least_once", "range", _SCHEDULE),
    Ignored("rnd", "cute.arch.exp_packed_f32x2", "the result is an approximation"),
    Ignored("unroll_factor", "cute.copy", _SCHEDULE),
    Ignored("then_weight else_weight branch_weights", "weighted_condition if_generate", _SCHEDULE),
    Ignored(
        "max_number_threads preferred_smem_carveout hint_smem_base_uniform",
        "launch",
        "the block's size is known, and the driver divides the L1 cache",
    ),
    Ignored(
        "use_cached_problem_shapes",
        "StaticPersistentGroupTileScheduler.create",
        "the hardware caches them",
    ),
    Ignored(
        "evict_priority evict",
        "cute.arch.prefetch nvvm.cp_async_bulk_prefetch",
        "the line gets the normal priority",
    ),
    Ignored(
        "fastmath full",
        "cute.math.add sub mul div fma rem floordiv mod neg abs clamp TensorSSA.reduce",
        _EXACT,
    ),
    Ignored(
        "fastmath overflow_flags is_exact non_neg no_wrap_flags is_zero_poison aligned",
        "arith llvm math vector nvvm.cluster_wait",
        "they are promises to MLIR's optimiser",
    ),
    Ignored(
        "sign_bit positive_only",
        "cute.arch.atomic_fmax atomic_fmin atomic_max_float32",
        "numbers of either sign work",
    ),
    Ignored("res results context", "llvm nvvm ir", _IMPLIED),
    Ignored("is_align_stack asm_dialect", "llvm.inline_asm", "PTX has one dialect, and no stack"),
    Ignored("elem_ty_acc", "sm90_get_smem_store_op", "the atom depends on the stored type alone"),
    Ignored("tma_multicast", "utils.block_copy", "each block loads the whole tile"),
    Ignored("partition", "SmemAllocator", "shared memory is one range"),
    Ignored(
        "zero_init packed",
        "native_struct make_native_struct",
        "fields start at zero, and are never in memory",
    ),
    Ignored(
        "alignment producer_group group",
        "CooperativeGroup PipelineTmaStore.create PipelineProducer PipelineConsumer",
        "no barrier's count depends on them",
    ),
    Ignored(
        "name phase",
        "Array MbarrierArray PipelineAsync PipelineTmaAsync PipelineOrder",
        "they are labels for debugging",
    ),
    Ignored(
        "event_name payload token comment",
        "cute.experimental.iket ptx_add_comment",
        "marks and comments emit nothing",
    ),
    Ignored("state", "PipelineTmaAsync.producer_commit", "TMA completes the stage itself"),
    Ignored(
        "remove_cutlass_symbol keep_mangled_name",
        "set_name_prefix",
        "a kernel's name has one form",
    ),
    Ignored(
        "enable_tvm_ffi",
        "from_dlpack load_module find_runtime_libraries cute_tensor_like convert_cute_tensor",
        "there is one ABI",
    ),
    Ignored("force_tf32", "from_dlpack", "`TFloat32` is held as `Float32`"),
    Ignored("is_dynamic_layout", "convert_cute_tensor", "any layout is converted"),
    Ignored("device", "CompiledFunction.to", "each call finds the device from its tensors"),
    Ignored("stream", "HardwareInfo.get_max_active_clusters", "the count holds for any stream"),
    Ignored("compile_key", "jax.cutlass_call", "the constants themselves are compared"),
)
