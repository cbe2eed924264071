//! Loads, stores, atomics, prefetches, cache policies and the addresses of other CTAs and GPUs.

use super::*;

const BF16_ATOMIC: Note = With(".bf16", Bf16Arithmetic, (7, 8));
const MULTIMEM: Note = Since(Multimem, (8, 1));
const AT_MOST_128_BITS: &str = "one access moves at most 128 bits";
const FLAG_ORDER: Kind = one_of("relaxed release");
const SECONDARY: Kind = one_of("first=evict_first unchanged=evict_unchanged");

instructions! {
    /// Reads 1, 2 or 4 registers of some types with one `ld`.
    ld(
        types: Types, addr: ANY_MEMORY; order: MemOrder, scope: MemScope => "gpu",
        cache_modifier: LoadCacheModifier, evict: EvictPriority, l2_cache_hint: U64,
        invariant: Flag, prefetch: L2PrefetchSize, unified: Unsupported
    ) -> [d: Like("types")]
        => "ld<{order=volatile}.volatile/.{order}.{scope}>.{addr.space}<.{cache_modifier}>\
            <{invariant?}.nc><.L1::{evict}><{l2_cache_hint?}.L2::cache_hint><.L2::{prefetch}>\
            <.{types.vector}>.<{types.bits=8}u8/b{types.bits}> {d}, [{addr}]<, {l2_cache_hint}>",
        SideEffect,
        Check(|it| it.len("types") <= 2 || !it.holds("types.bits=64"), AT_MOST_128_BITS);
    /// Reads two `u64` at a generic address, which may be that of a kernel's parameter.
    ld_generic_v2(addr: GLOBAL) -> [first: U64, second: U64]
        => "ld.v2.u64 {{{first}, {second}}}, [{addr}]", Reads;
    /// Writes 1, 2 or 4 registers with one `st`.
    st(
        values: List(&Value), addr: ANY_MEMORY; order: MemOrder, scope: MemScope => "gpu",
        cache_modifier: StoreCacheModifier, evict: EvictPriority, l2_cache_hint: U64
    ) => "st<{order=volatile}.volatile/.{order}.{scope}>.{addr.space}<.{cache_modifier}>\
            <.L1::{evict}><{l2_cache_hint?}.L2::cache_hint><.{values.vector}>\
            .<{values.bits=8}u8/b{values.bits}> [{addr}], {values}<, {l2_cache_hint}>",
        WritesGlobal,
        Check(|it| it.len("values") <= 2 || !it.holds("values.bits=64"), AT_MOST_128_BITS);
    /// Stores registers in a CTA's shared memory, and counts their bytes at an mbarrier of that
    /// CTA.
    st_async(addr: DSMEM, values: List(&Value), mbar: DSMEM)
        => "st.async.shared::cluster.mbarrier::complete_tx::bytes<.{values.vector}>.b{values.bits} \
            [{addr}], {values}, [{mbar}]", SideEffect, Since(Clusters, (8, 1));
    /// Returns the address of the same shared memory in the CTA of a rank (`mapa`).
    map_shared_address(addr: SHARED, rank: U32) -> d: U32
        => "mapa.shared::cluster.u32 {d}, {addr}, {rank}", Pure, Since(Clusters, (8, 0));

    /// Combines `a` atomically with an element of its type, and returns the element as it was.
    /// "cas" stores `b` where the element is `a`.
    atom(op: AtomicOp, addr: ANY_MEMORY, a: Value; b: Like("a"), order: MemOrder, scope: MemScope)
        -> d: Like("a")
        => "atom<.{order}><.{scope}>.{addr.space}.{op}.<{op=and,or,xor,cas,exch}b{a.bits}\
            /{op=add,inc,dec}{a.sign=s}u{a.bits}/{a.bits=16}noftz.{a.type}/{a.type}> \
            {d}, [{addr}], {a}<, {b}>", WritesGlobal, BF16_ATOMIC;
    // Floats with no sign bit are ordered as signed integers, and the others in reverse as
    // unsigned.
    /// Takes the "min" or "max" of a float and an element atomically, and returns the element as
    /// it was. `is_negative` is the float's sign bit.
    atom_float_min_max(
        op: one_of("min max"), addr: ANY_MEMORY, a: Value, is_negative: PRED;
        order: MemOrder, scope: MemScope
    ) -> d: Like("a")
        => "{{ @!{is_negative} atom<.{order}><.{scope}>.{addr.space}.{op}.s{a.bits} \
            {d}, [{addr}], {a}; \
            @{is_negative} atom<.{order}><.{scope}>.{addr.space}.<{op=min}max/min>.u{a.bits} \
            {d}, [{addr}], {a}; }}", WritesGlobal;
    /// Combines registers atomically with as many consecutive ones in memory, of PTX's type `ty`.
    red(
        op: ReductionOp, ty: ReductionType, addr: ANY_MEMORY, values: List(&Value);
        order: MemOrder, scope: MemScope, cache_hint: U64
    ) => "red<.{order}><.{scope}>.{addr.space}.{op}<{ty=f16,f16x2,bf16,bf16x2}.noftz>\
            <{cache_hint?}.L2::cache_hint><.{values.vector}>.<{op=and,or,xor}b{values.bits}\
            /{op=add}{ty=s32,s64}u{values.bits}/{ty}> [{addr}], {values}<, {cache_hint}>",
        WritesGlobal, With(".bf16", Bf16Arithmetic, (8, 1)), With(".v", VectorAtomics, (8, 1));

    /// Adds 1 to a flag in global memory.
    red_add1(lock_ptr: GLOBAL, order: FLAG_ORDER, scope: MemScope)
        => "red.{order}.{scope}.global.add.s32 [{lock_ptr}], 1", WritesGlobal;
    /// Waits until a flag is `expected_val`, and sets it to `reset_val` in the same step.
    spin_lock_atom_cas_wait(
        order: one_of("acquire relaxed"), lock_ptr: GLOBAL, expected_val: U32, reset_val: U32,
        scope: MemScope
    ) => "{{ .reg .b32 seen; .reg .pred waits; again: \
            atom.{order}.{scope}.global.cas.b32 seen, [{lock_ptr}], {expected_val}, {reset_val}; \
            setp.ne.s32 waits, seen, {expected_val}; @waits bra again; }}", WritesGlobal;
    /// Waits while a flag is less than `expected_val`.
    spin_lock_ld_lt_relaxed_wait(lock_ptr: GLOBAL, expected_val: U32, scope: MemScope)
        => "{{ .reg .b32 seen; .reg .pred waits; again: \
            ld.relaxed.{scope}.global.b32 seen, [{lock_ptr}]; \
            setp.lt.s32 waits, seen, {expected_val}; @waits bra again; }}", SideEffect;
    /// Adds 1 to every GPU's copy of a flag, through a multicast address.
    multimem_red_add1(lock_ptr: GLOBAL, order: FLAG_ORDER, scope: MemScope)
        => "multimem.red.{order}.{scope}.global.add.s32 [{lock_ptr}], 1", WritesGlobal, MULTIMEM;
    /// Sums elements of a float type over all GPUs, into 1, 2 or 4 words of some types.
    multimem_ld_reduce(mc_ptr: GLOBAL, dtype: Types, words: Types) -> [d: Like("words")]
        => "multimem.ld_reduce.weak.global.add<{dtype.bits=16}.acc::f32/{dtype.bits=8}.acc::f16>\
            <.{words.vector}>.{dtype.type}<{dtype.bits=16}x2/{dtype.bits=8}x4> \
            {d.braced}, [{mc_ptr}]",
        SideEffect, MULTIMEM, With(".acc", Multimem, (8, 2)), With("x4", Multimem, (8, 6)), Check(
            |it| it.holds("dtype.type=f32,f16,bf16,e4m3,e5m2") && it.holds("words.len=1,2,4"),
            "a multimem access sums 32, 64 or 128 bits of f32, f16, bf16, e4m3 or e5m2",
        );
    /// Writes 1, 2 or 4 words to every GPU's copy, through a multicast address.
    multimem_st(mc_ptr: GLOBAL, words: List(&Value))
        => "multimem.st.weak.global<.{words.vector}>.f32 [{mc_ptr}], {words.braced}",
        WritesGlobal, MULTIMEM,
        Check(|it| it.holds("words.len=1,2,4"), "a multimem store has 1, 2 or 4 words");

    /// Starts to bring the line at an address in global memory into the cache "L1" or "L2". With
    /// `tensormap`, it brings the tensor map at that address into the cache of tensor maps.
    prefetch(
        addr: GLOBAL; cache_level: CacheLevel => "L2", evict_priority: EvictPriority,
        predicate: Guard, tensormap: Flag
    ) => "prefetch.<{tensormap?}tensormap/global.{cache_level}<::{evict_priority}>> [{addr}]",
        SideEffect, With("tensormap?", Tma, (8, 0));
    /// Starts to fetch a tensor map, ahead of its first copy. The address reaches either space.
    prefetch_tensormap(addr: GLOBAL; space: TensormapSpace)
        => "prefetch.tensormap [{addr}]", SideEffect, Since(Tma, (8, 0));
    /// Starts to bring a line into the uniform cache.
    prefetchu(addr: GLOBAL) => "prefetchu.L1 [{addr}]", SideEffect;
    /// Returns an L2 policy that gives a fraction of the accesses one priority, and the rest
    /// another.
    createpolicy_fractional(primary: EvictPriority, secondary: SECONDARY, fraction: F32) -> d: U64
        => "createpolicy.fractional.L2::{primary}.L2::{secondary}.b64 {d}, {fraction}",
        Pure, Since(Baseline, (8, 0));
    /// Returns an L2 policy that gives `bytes` from `base` one priority, and the bytes on both
    /// sides of them, up to `total`, another.
    createpolicy_range(
        primary: EvictPriority, secondary: SECONDARY, base: GLOBAL, bytes: U32, total: U32
    ) -> d: U64
        => "createpolicy.range.global.L2::{primary}.L2::{secondary}.b64 \
            {d}, [{base}], {bytes}, {total}",
        Pure, Since(Baseline, (8, 0));
    /// Converts a `cuda::access_property` to an L2 policy.
    createpolicy_cvt(property: U64) -> d: U64
        => "createpolicy.cvt.L2.b64 {d}, {property}", Pure, Since(Baseline, (8, 0));
}
