"""The names that CuTe DSL or Ferrocute has removed, and that older programs still use."""

# Each name that works again, and the name that it means now.
RENAMED = {
    "cute.make_fragment": "cute.make_rmem_tensor",
    "cute.core.make_fragment": "cute.make_rmem_tensor",
    "cute.core.prefetch": "cute.prefetch",
    "cute.arch.ProxyKind": "_compat.retired.ProxyKind",
    "cute.arch.SharedSpace": "_compat.retired.SharedSpace",
    "cute.arch.RoundingModeKind": "_compat.retired.RoundingModeKind",
    "cute.typing.Constexpr": "Constexpr",
    "cute.nvgpu.OpError": "CompileError",
    "range_dynamic": "range",
    "_compat.versions.BaseDSL": "base_dsl.BaseDSL",
}

# Each module that shares an alias with another module of an older release, whose names it keeps.
INHERITED = {"vector": "cute.typing"}

# Each name that is refused, and what replaces it.
REPLACED = {
    "cute.arch.AtomicOpKind": "`cute.arch.atomic_add` and the other atomics",
    "cute.arch.ReduxKind": 'a text such as "add" for `cute.arch.warp_redux_sync`',
    "cute.arch.SetMaxRegisterAction": "`cute.arch.setmaxregister_increase` and `_decrease`",
    "cute.arch.warpgroup_reg_realloc_op": "`cute.arch.setmaxregister_increase` and `_decrease`",
    "cute.arch.mapa": "`cute.arch.map_dsmem_ptr`",
    "cute.runtime.TensorFormat": "`mark_layout_dynamic` or `mark_compact_shape_dynamic`",
    "utils.distributed_helpers": "`utils.distributed`",
    "utils.hopper_helpers.SMEM_CAPACITY": "`utils.get_smem_capacity_in_bytes`",
    "utils.hopper_helpers.SmemCapacity": "`utils.get_smem_capacity_in_bytes`",
}


class ProxyKind:
    """The first argument of `cute.arch.fence_proxy`, which is now a text."""

    alias = "alias"
    async_ = "async"
    async_global = "async.global"
    async_shared = "async.shared"
    tensormap = "tensormap"
    generic = "generic"


class SharedSpace:
    """The `space` of `cute.arch.fence_proxy`, which is now a text."""

    shared_cta = "cta"
    shared_cluster = "cluster"


class RoundingModeKind:
    """The `rnd` of the arithmetic in `cute.arch`, which is now a text."""

    RN = "rn"
    RZ = "rz"
    RM = "rm"
    RP = "rp"
