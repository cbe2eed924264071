//! Asynchronous copies: `cp.async`, bulk copies, TMA, and changes of tensor maps.
//!
//! TMA's coordinates have the contiguous dimension first.

use super::*;

const TMA: Note = Since(Tma, (8, 0));
const COORDINATES: Kind = List(&I32);
const RANK: Note =
    Check(|it| it.holds("coordinates.len=1,2,3,4,5"), "TMA takes 1 to 5 coordinates");
const IM2COL_OFFSETS: Note = Check(
    |it| match it.len("im2col_offsets") {
        0 => !it.holds("mode=im2col"),
        count => count + 2 == it.len("coordinates") && !it.holds("mode=tile"),
    },
    "an im2col load has an offset for each spatial dimension, and a tiled load has none",
);

/// The spelling of an instruction that takes an L2 policy, from its opcode and other operands.
macro_rules! hinted {
    ($opcode:literal, $operands:literal) => {
        concat!($opcode, "<{l2_cache_hint?}.L2::cache_hint>", $operands, "<, {l2_cache_hint}>")
    };
}

instructions! {
    /// Copies 4, 8 or 16 bytes through the caches "ca" or "cg". Zeros follow `cp_size` of them.
    cp_async_shared_global(
        dst: SHARED, src: GLOBAL, size: Immediate(4, 16), modifier: one_of("ca cg");
        cp_size: U32, l2_cache_hint: U64, prefetch: L2PrefetchSize
    ) => hinted!("cp.async.{modifier}.shared.global",
        "<.L2::{prefetch}> [{dst}], [{src}], {size}<, {cp_size}>"),
        SideEffect;
    /// Closes a group of the thread's `cp.async` copies.
    cp_async_commit_group() => "cp.async.commit_group", SideEffect;
    /// Waits until at most `n` of the thread's latest groups of `cp.async` copies are unfinished.
    cp_async_wait_group(n: PENDING) => "cp.async.wait_group {n}", SideEffect;

    /// Loads contiguous bytes, and counts them at an mbarrier.
    cp_async_bulk_shared_cluster_global(
        dst_mem: DSMEM, src_mem: GLOBAL, mbar: DSMEM, size: U32;
        multicast_mask: U16, l2_cache_hint: U64, validate_pattern: Unsupported
    ) => hinted!(
            "cp.async.bulk.shared::cluster.global.mbarrier::complete_tx::bytes\
             <{multicast_mask?}.multicast::cluster>",
            " [{dst_mem}], [{src_mem}], {size}, [{mbar}]<, {multicast_mask}>"
        ), SideEffect, TMA;
    /// Copies contiguous bytes to a peer CTA, and counts them at its mbarrier.
    cp_async_bulk_shared_cluster_shared_cta(dst_mem: DSMEM, src_mem: SHARED, mbar: DSMEM, size: U32)
        => "cp.async.bulk.shared::cluster.shared::cta.mbarrier::complete_tx::bytes \
            [{dst_mem}], [{src_mem}], {size}, [{mbar}]", SideEffect, TMA;
    /// Stores contiguous bytes from shared to global memory.
    cp_async_bulk_global_shared_cta(
        dst_mem: GLOBAL, src_mem: SHARED, size: U32; l2_cache_hint: U64, byte_mask: Unsupported
    ) => hinted!("cp.async.bulk.global.shared::cta.bulk_group",
        " [{dst_mem}], [{src_mem}], {size}"),
        WritesGlobal, TMA;
    /// Combines contiguous elements with those in global memory. Sums of 16 bits are `noftz`.
    cp_reduce_async_bulk_global_shared_cta(
        dst: GLOBAL, src: SHARED, size: U32;
        op: ReductionOp => "add", r#type: ReductionType => "bf16", noftz: Flag, l2_cache_hint: U64
    ) => concat!(hinted!(
            "cp.reduce.async.bulk.global.shared::cta.bulk_group",
            ".{op}<{noftz?}.noftz/{op=add}{type=f16,bf16}.noftz>.{type} [{dst}], [{src}], {size}"
        ), ";"), WritesGlobal, TMA, Check(
            |it| !it.holds("noftz?") || it.holds("op=add") && it.holds("type=f16,bf16"),
            "only a sum of 16-bit floats has `noftz`",
        );
    /// Starts to bring bytes into the L2 cache.
    cp_async_bulk_prefetch(src_mem: GLOBAL, size: U32; l2_cache_hint: U64)
        => hinted!("cp.async.bulk.prefetch.L2.global", " [{src_mem}], {size}"), SideEffect, TMA;
    /// Closes a group of the thread's bulk and TMA stores.
    cp_async_bulk_commit_group() => "cp.async.bulk.commit_group", SideEffect, TMA;
    /// Waits until all but `group` of the thread's latest groups of stores are complete, or with
    /// `read` have read their source.
    cp_async_bulk_wait_group(group: PENDING; read: Flag)
        => "cp.async.bulk.wait_group<{read?}.read> {group}", SideEffect, TMA;

    /// Loads a box of a tensor map, and counts its bytes at an mbarrier.
    cp_async_bulk_tensor_shared_cluster_global(
        dst_mem: DSMEM, tma_descriptor: GLOBAL, coordinates: COORDINATES, mbar: DSMEM;
        im2col_offsets: List(&U16), multicast_mask: U16, group: CTAGroup, l2_cache_hint: U64,
        mode: TMALoadMode, validate_pattern: Unsupported
    ) => hinted!(
            "cp.async.bulk.tensor.{coordinates.len}d.shared::cluster.global\
             <{im2col_offsets?}.im2col/.{mode}>.mbarrier::complete_tx::bytes\
             <{multicast_mask?}.multicast::cluster>",
            " [{dst_mem}], [{tma_descriptor}, {coordinates.braced}], [{mbar}]\
             <, {im2col_offsets.braced}><, {multicast_mask}>"
        ), SideEffect, TMA, RANK, IM2COL_OFFSETS;
    /// Stores a box of a tensor map.
    cp_async_bulk_tensor_global_shared_cta(
        tma_descriptor: GLOBAL, src_mem: SHARED, coordinates: COORDINATES;
        mode: TMAStoreMode, l2_cache_hint: U64
    ) => hinted!(
            "cp.async.bulk.tensor.{coordinates.len}d.global.shared::cta<.{mode}>.bulk_group",
            " [{tma_descriptor}, {coordinates.braced}], [{src_mem}]"
        ), WritesGlobal, TMA, RANK;
    /// Combines each element of a box with the one in global memory.
    cp_async_bulk_tensor_reduce(
        tma_descriptor: GLOBAL, src_mem: SHARED, red_kind: ReductionOp, coordinates: COORDINATES;
        mode: TMAStoreMode, l2_cache_hint: U64
    ) => hinted!(
            "cp.reduce.async.bulk.tensor.{coordinates.len}d.global.shared::cta\
             .{red_kind}<.{mode}>.bulk_group",
            " [{tma_descriptor}, {coordinates.braced}], [{src_mem}]"
        ), WritesGlobal, TMA, RANK;
    /// Starts to bring a box of a tensor map into the L2 cache.
    cp_async_bulk_tensor_prefetch(
        tma_descriptor: GLOBAL, coordinates: COORDINATES;
        im2col_offsets: List(&U16), mode: TMALoadMode, l2_cache_hint: U64
    ) => hinted!(
            "cp.async.bulk.prefetch.tensor.{coordinates.len}d.L2.global\
             <{im2col_offsets?}.im2col/.{mode}>",
            " [{tma_descriptor}, {coordinates.braced}]<, {im2col_offsets.braced}>"
        ), SideEffect, TMA, RANK, IM2COL_OFFSETS;

    /// Sets a field of a tensor map, along the dimension `ord` if the field has one for each.
    tensormap_replace(
        field: TensormapField, addr: Address(&[Memory::Global, Memory::Shared]), value: Integer;
        ord: Immediate(0, 4)
    ) => "tensormap.replace.tile.{field}.<{addr.space=global}global/shared::cta>\
            .b1024.b{value.bits} [{addr}], <{ord}, >{value}", WritesGlobal, Since(TensorMapReplace, (8, 3)),
        Check(
            |it| it.holds("ord?")
                == it.holds("field=box_dim,global_dim,global_stride,element_stride"),
            "only the extents and the strides of a tensor map take `ord`",
        );
    /// Copies the 128 bytes of a tensor map to global memory, and releases them. A whole warp runs
    /// it.
    tensormap_cp_fenceproxy(dst: GLOBAL, src: SHARED, size: Immediate(128, 128), scope: MemScope)
        => "tensormap.cp_fenceproxy.global.shared::cta.tensormap::generic.release.{scope}\
            .sync.aligned [{dst}], [{src}], {size}", WritesGlobal, Since(Tma, (8, 3));
}
