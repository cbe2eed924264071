"""The closed list of names that exist only to be imported.

A program for several architectures imports Blackwell's names, annotates with them and derives from
them on every path. Each name here allows that, and is refused when it is called.
"""

# Each module, and its names. `Name.A/B` has the members `A` and `B`. Modules may call `name()` as
# they are imported, as a decorator or to declare something, and its result is refused instead. A
# module of this list that is not a file holds nothing else.
IMPORT_ONLY = {
    "": "Float4E2M1FNx2 Float6E2M3FNx4 Float6E3M2FNx4 FloatNV8E5M3FNU",
    "_mlir.dialects.builtin": "",
    "_mlir.dialects.cf": "",
    "_mlir.dialects.cuda": "",
    "_mlir.dialects.func": "",
    "_mlir.dialects.gpu": "",
    "_mlir.dialects.nvvm": """
        BlockScaleFormat.UE8M0/UE4M3 CTAGroupKind.CTA_1/CTA_2
        MMABlockScaleKind.MXF8F6F4/MXF4/MXF4NVF4 ScaleVecSize.X1/X2/X4
        Tcgen05LdStShape.SHAPE_16X64B/SHAPE_16X128B/SHAPE_16X256B/SHAPE_32X32B/SHAPE_16X32BX2
        Tcgen05MMAKind.F16/TF32/F8F6F4/I8/MXF8F6F4/MXF4/MXF4NVF4 Tcgen05WaitKind.LOAD/STORE
        tcgen05_commit tcgen05_fence tcgen05_ld tcgen05_mma tcgen05_st tcgen05_wait
    """,
    "_mlir.dialects.scf": "",
    "cute": "ffi()",
    "cute.arch": "calc_packed_f32x2_op clc_response get_max_tmem_alloc_cols issue_clc_query",
    "cute.core": "IntValue.get_typed_value",
    "cute.nvgpu.cpasync": """
        CopyBulkTensor2DGather4G2SMulticastOp CopyBulkTensor2DGather4G2SOp
        CopyBulkTensor2DScatter4S2GOp CopyBulkS2GByteMaskOp
        CopyBulkTensorTileG2SMulticastOverrideOp CopyBulkTensorTileG2SOverrideOp
        CopyBulkTensorTileS2GOverrideOp
        TMA_DESC_PTR_FIELD_NAME TMA_MBAR_PTR_FIELD_NAME TMA_MCAST_MASK_FIELD_NAME
    """,
    "cute.nvgpu.tcgen05": """
        BlockScaledMmaOp BlockScaledSparseMmaOp CollectorOp.DISCARD/LASTUSE/FILL/USE Cp128x128bOp
        Cp128x256bOp Cp2x64x128b0123Op Cp2x64x128b0213Op Cp4x256bOp Cp4x32x128bOp CtaGroup.ONE/TWO
        Field.NEGATE_A/NEGATE_B/ACCUMULATE/SFA/SFB/METADATA/DISABLE_OUTPUT_LANE Ld16x128bOp
        Ld16x256bOp Ld16x32bx2Op Ld16x64bOp Ld32x32bOp LdRed16x32bx2Op LdRed32x32bOp
        LdRedSPCompress32x32bOp LdSPCompress32x32bOp MmaF16BF16Op MmaF16BF16SparseOp MmaF8F6F4Op
        MmaFP8Op MmaFP8SparseOp MmaI8Op MmaMXF4NVF4Op MmaMXF4Op MmaMXF8F6F4Op MmaMXF8Op MmaOp
        MmaTF32Op MmaTF32SparseOp OperandSource.TMEM/SMEM Pack.NONE/PACK_16b_IN_32b
        Repetition.x1/x2/x4/x8/x16/x32/x64/x128 SM103MmaMXF4NVF4Op SM103MmaMXF4Op
        SM107BlockScaledMmaMXF8F6F4Op SM107MmaF16BF16SparseOp SM107MmaFP8Op SM107MmaFP8SparseOp
        SM107MmaMXF4NVF4BlockScaledSparseOp SM107MmaMXF4NVF4Op SM107MmaMXF4NVF4SparseOp
        SmemLayoutAtomKind.MN_INTER/MN_SW32/MN_SW64/MN_SW128/MN_SW128_32B/K_INTER/K_SW32/K_SW64/K_SW128
        SparseMmaOp St16x128bOp St16x256bOp St16x32bx2Op St16x64bOp St32x32bOp Tcgen05MmaOp
        TmemLoadRedOp.MAX/MAXABS/MIN/MINABS Unpack.NONE/UNPACK_32b_IN_16b append_s2t_broadcast_mode
        commit find_tmem_tensor_col_offset get_s2t_smem_desc_tensor get_tmem_copy_properties
        int_to_smem_descriptor is_tmem_load is_tmem_store make_s2t_copy make_smem_layout_atom
        make_sparse_smem_layout_atom make_tmem_copy make_umma_smem_desc print_tmem_tensor
        smem_descriptor_to_int tile_to_mma_shape BlockScaledMmaTraits OperandMajorMode.K/MN
    """,
    "cute.nvgpu.warp": """
        LdMatrix16x16x8bOp LdMatrix16x8x8bOp MmaMXF4NVF4Op MmaMXF4Op
        MmaMXF8F6F4Op MmaSM120BlockScaledOp StMatrix16x8x8bOp Field.ACCUMULATE/SFA/SFB
    """,
    "cutlass_dsl": "debug_print_mlir_values set_dynamic_debug",
    "experimental.primitives": """
        BlockScaleFormat.UE8M0/UE4M3 ClusterLaunchControlQueryType
        MMABlockScaleKind.MXF8F6F4/MXF4/MXF4NVF4 MxScaleFormat.UE4M3/E8M0/UE5M3
        S2TCopyMode.S2T_128x128b/S2T_128x256b/S2T_32x128b_WARPX4 ScaleVecSize.X1/X2/X4
        Tcgen05CpMulticast.WARPX2_02_13/WARPX2_01_23/WARPX4
        Tcgen05CpShape.SHAPE_128X256B/SHAPE_4X256B/SHAPE_128X128B/SHAPE_64X128B/SHAPE_32X128B
        Tcgen05CpSrcFormat.B6X16_P32/B4X16_P64 Tcgen05Fence.BEFORE_THREAD_SYNC/AFTER_THREAD_SYNC
        Tcgen05InputFormat.F16/BF16/TF32/E4M3/E5M2/E2M3/E3M2/E2M1/U8/S8 Tcgen05InstrDesc.build
        Tcgen05LdStShape.SHAPE_16X32BX2/SHAPE_16X64B/SHAPE_32X32B/SHAPE_16X128B/SHAPE_16X256B
        Tcgen05MMABlockScale.DEFAULT/BLOCK16/BLOCK32 Tcgen05MMACollectorBBuffer.B0/B1/B2/B3
        Tcgen05MMACollectorOp.DISCARD/LASTUSE/FILL/USE
        Tcgen05MMAKind.MXF4NVF4/F8F6F4/MXF8F6F4/INT8/I8/F16/TF32/MXF4
        Tcgen05MMAScaleVecSize.X1/X2/X4/BLOCK16/BLOCK32 Tcgen05MxInstrDesc.build
        Tcgen05MxOmmaInstrDesc.build Tcgen05OutputFormat.F16/F32/S32 Tcgen05SmemDesc().build
        Tcgen05SmemSwizzle.NONE/SWIZZLE_128B_ATOM_32B/SWIZZLE_128B/SWIZZLE_64B/SWIZZLE_32B
        Tcgen05Wait.LOAD/STORE TmemAddr TmemLayout clusterlaunchcontrol_query_cancel
        clusterlaunchcontrol_try_cancel cvt_f32x2_to_f4x2 mma_smem_desc make_tmem_ptr
        make_tmem_ptr_from_warp_row_col mma_block_scale mma_sp_block_scale st_bulk tcgen05_alloc
        tcgen05_commit tcgen05_cp tcgen05_dealloc tcgen05_fence tcgen05_ld tcgen05_ld_red
        tcgen05_mma tcgen05_mma_block_scale tcgen05_mma_sp tcgen05_mma_sp_block_scale
        tcgen05_mma_ws tcgen05_mma_ws_sp tcgen05_relinquish_alloc_permit tcgen05_shift tcgen05_st
        tcgen05_wait _tcgen05_mma_smem_desc_v2 ConvertScale.UE8M0 MMAKind.F8F6F4
        TensormapSwizzleAtomicity.B16/B32/B32_FLIP_8B/B64 ValidatePattern
        add_packed_bf16x2_f32x2_f32x2 add_packed_f16x2_f32x2_f32x2 add_packed_f32x2_bf16x2_f32x2
        add_packed_f32x2_f16x2_f32x2 convert_bf16x2_to_s2f6x2 convert_f32x2_to_s2f6x2
        convert_f8x2_to_bf16x2 convert_s2f6x2_to_bf16x2 cvt_e2m1_word_to_e4m3_words
        cvt_e2m1x2_byte_to_bf16x2 cvt_e4m3x2_byte_to_bf16x2 cvt_e4m3x2_to_bf16x2
        cvt_e4m3x2_word_to_bf16x2 cvt_packfloat_f32_sf cvt_packfloat_sf
        fma_packed_f32x2_bf16x2_f32x2_f32x2 fma_packed_f32x2_f16x2_f32x2_f32x2
        mul_packed_bf16x2_bf16x2_f16x2 mul_packed_bf16x2_f32x2_f32x2 mul_packed_f16x2_f16x2_bf16x2
        mul_packed_f16x2_f32x2_f32x2 sub_packed_bf16x2_f32x2_f32x2 sub_packed_f16x2_f32x2_f32x2
        sub_packed_f32x2_bf16x2_f32x2 sub_packed_f32x2_f16x2_f32x2
    """,
    "experimental.task_scheduling": """
        ConditionalBlock DomainLoop MemoryResource.initialize_runtime_state_internal
        PdlLaunchBarrier PdlWaitBarrier PipelineConfig PipelineGroup
        PipelineGroupMode.Merge/Fork/FusedMerge
        PipelineType.AsyncAsync/TmaAsync/TmaUmma/UmmaAsync/AsyncUmma/UmmaUmma/ClcFetchAsync
        ResourceContext Schedule ScheduleStage SignalingThreads.All/CtaLeader/TaskWarpLeader
        SmemAllocation SmemAllocator StageInfo Step TSPipelineAsyncUmma TSPipelineTmaAsync
        TSPipelineUmmaUmma Task._leader_cta_gate/_run_state_advance/_run_task_body_impl
        StateRole.Producer/Consumer TaskLocalVariable.uninitialized() TaskManager
        TileSchedulerConfig
        TileSchedulerType.StaticPersistent/ClcDynamicPersistent TmemAllocation TmemAllocator
        WorkAttr.NONE/AUXILIARY WorkQueue WorkTileInfo WorkTileLoop consumer_work() domain_loop
        producer_work() schedule() when_false when_true while_true_loop work_tile_loop
    """,
    "memory": """
        TmemAllocator TmemBufferPool compute_tmem_cols_from_layout get_num_tmem_alloc_cols
    """,
    "pipeline": """
        MbarrierLayout.V0/V1
        PipelineAsyncUmma PipelineClcFetchAsync PipelineTmaMultiConsumersAsync PipelineTmaUmma
        PipelineTmaUmmaRetry PipelineUmmaAsync
    """,
    "utils": """
        ClcDynamicPersistentTileScheduler
        ClcDynamicPersistentTileSchedulerParams TmemAllocator TmemBufferPool
        compute_epilogue_tile_shape compute_tmem_cols_from_layout get_num_tmem_alloc_cols
        get_tmem_load_op make_blockscaled_trivial_tiled_mma
    """,
    "utils.blackwell_helpers": """
        check_gemm_tma_alignment check_int8_mma_arch check_tma_tensor_alignment
        cluster_shape_to_tma_atom_A cluster_shape_to_tma_atom_B cluster_shape_to_tma_atom_SFB
        compute_acc_tmem_cols_per_stage compute_epilogue_tile_shape compute_epilogue_tile_size
        get_layoutSFA_TV get_layoutSFB_TV get_num_tmem_alloc_cols get_permutation_mnk
        get_smem_layout_atom_ab get_smem_layout_atom_epi get_smem_store_op
        get_sparse_tensor_a_alignment get_tma_aligned_contiguous_elements get_tmem_load_op
        make_blockscaled_trivial_tiled_mma make_smem_layout make_smem_layout_a make_smem_layout_b
        make_smem_layout_c make_smem_layout_epi make_sparse_a_dtype make_sparse_e_dtype
        make_sparse_gmem_layout_a make_sparse_gmem_layout_e make_sparse_smem_layout_a
        make_sparse_smem_layout_e make_sparse_tmem_layout_e make_sparse_trivial_tiled_mma
        make_tensor_e_atom_layout make_trivial_tiled_mma partition_fragment_SFA
        partition_fragment_SFB sm103_make_blockscaled_trivial_tiled_mma sm120_get_smem_store_op
        thrfrg_SFA thrfrg_SFB
    """,
    "utils.blockscaled_layout": """
        Sm103BlockScaledBasicChunk make_smem_layout_sf make_smem_layout_sfa
        make_smem_layout_sfb make_tmem_layout_sfa make_tmem_layout_sfb sm103_make_smem_layout_sfa
        sm103_make_smem_layout_sfb sm120_make_smem_layout_sfa sm120_make_smem_layout_sfb
    """,
    "utils.dynamic_persistent_tile_scheduler": """
        ClcDynamicPersistentTileScheduler ClcDynamicPersistentTileSchedulerParams
    """,
    "utils.gemm.sm100": """
        SFDOutputConfig epilogue epilogue_smem_copy_and_partition epilogue_tma_store
        epilogue_tmem_copy_and_partition get_dtype_abs_max_rcp make_sfd_output_config
        transform_partitioned_tensor_layout validate_sfd_output
    """,
    "utils.gemm.tensor_utils": """
        create_gemm_tensor_torch create_scale_factor_tensor decode_float4e2m1fn get_gemm_tensor
        get_gemm_tensors unpack_scale_factors
    """,
    "utils.mixed_cluster_params": "MixedClusterParamsMixin max_active_preferred_clusters",
    "utils.mixed_input_helpers": """
        ContiguousGGSearchState ContiguousGroupWorkTileInfo TransformMode.ConvertOnly/ConvertScale
        compute_smem_layout contiguous_group_search create_initial_contiguous_group_search_state
        cvt_i4_mxf8_biased_intrinsic cvt_i4x8_to_mxf8x8_biased cvt_tensor_a cvt_tensor_a_biased
        cvt_tensor_a_mxf8 epilog_gmem_copy_and_partition epilog_smem_copy_and_partition
        epilog_tmem_copy_and_partition get_copy_atom_a_transform get_divisibility
        get_gmem_layout_scale get_smem_layout_scale get_tma_atom_kind get_transform_a_source
        is_shuffle_a is_valid_mma_tiler_and_cluster_shape is_valid_scale_granularity
        is_valid_tensor_alignment make_contiguous_group_work_tile_info scale_partition
        scale_tma_partition store_transformed_a transform_partition
    """,
    "utils.rubin_helpers": """
        TiledMmaWrapper canonicalize_rubin_resource_arch compute_epilogue_tile_shape
        make_blockscaled_trivial_tiled_mma make_sparse_a_dtype make_sparse_e_dtype
        make_sparse_gmem_layout_e make_sparse_smem_layout_e make_sparse_tmem_layout_e
        make_sparse_trivial_tiled_mma make_tensor_e_atom_layout make_trivial_tiled_mma
    """,
}
