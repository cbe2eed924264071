//! Special registers, barriers, fences, the collectives of a warp, and control of the thread.

use super::*;

const CLUSTERS: Note = Since(Clusters, (8, 0));
const ELECT: Note = Since(Elect, (8, 0));
const SYNC_RESTRICT: Note = Since(Clusters, (8, 6));
const TENSOR_MAP_PROXY: Note = Since(Tma, (8, 3));
const SHARED_SPACE: Kind = one_of("cta cluster shared_cta=cta shared_cluster=cluster");
const FROM_GENERIC: Kind = one_of("generic=");
const TO_TENSOR_MAP: Kind = Word(Words { name: "the tensormap proxy", members: "tensormap=" });
/// An acquire is from the cluster's shared memory, and a release is of the CTA's.
const RESTRICTED: Kind = one_of(
    "acquire=acquire.sync_restrict::shared::cluster release=release.sync_restrict::shared::cta",
);

instructions! {
    /// Reads `%tid`, `%ntid`, `%ctaid` or `%nctaid` along an axis.
    launch_register(name: one_of("tid ntid ctaid nctaid"), axis: one_of("x y z")) -> d: I32
        => "mov.u32 {d}, %{name}.{axis}", Pure;
    /// Reads one of the registers that the driver fills.
    envreg(number: Immediate(0, 31)) -> d: U32 => "mov.u32 {d}, %envreg{number}", Pure;
    /// The number that tells this launch from the others of its context.
    gridid64() -> d: U64 => "mov.u64 {d}, %gridid", Pure;
    /// The multiprocessor's cycle counter, in 32 bits.
    clock() -> d: I32 => "mov.u32 {d}, %clock", SideEffect;
    /// The multiprocessor's cycle counter.
    clock64() -> d: I64 => "mov.u64 {d}, %clock64", SideEffect;
    /// The GPU's time in nanoseconds.
    globaltimer() -> d: I64 => "mov.u64 {d}, %globaltimer", SideEffect;
    /// The low 32 bits of the GPU's time in nanoseconds.
    globaltimer_lo() -> d: I32 => "mov.u32 {d}, %globaltimer_lo", SideEffect;
    /// The warp's slot on its multiprocessor, which may change.
    physical_warp_id() -> d: I32 => "mov.u32 {d}, %warpid", SideEffect;
    /// The number of warp slots of a multiprocessor.
    nwarpid() -> d: I32 => "mov.u32 {d}, %nwarpid", Pure;
    /// The multiprocessor that the thread is on.
    smid() -> d: I32 => "mov.u32 {d}, %smid", Reads;
    /// An upper bound on the numbers of the multiprocessors.
    nsmid() -> d: I32 => "mov.u32 {d}, %nsmid", Pure;
    /// The bytes of shared memory that the launch gave the block.
    dynamic_smem_size() -> d: I32 => "mov.u32 {d}, %dynamic_smem_size", Pure;
    /// The bytes of shared memory that the block has, static and dynamic.
    total_smem_size() -> d: I32 => "mov.u32 {d}, %total_smem_size", Pure;
    /// A mask with the bit of the thread's own lane.
    lanemask_eq() -> d: U32 => "mov.u32 {d}, %lanemask_eq", Pure;
    /// A mask of the lanes below the thread's.
    lanemask_lt() -> d: U32 => "mov.u32 {d}, %lanemask_lt", Pure;
    /// A mask of the lanes up to and including the thread's.
    lanemask_le() -> d: U32 => "mov.u32 {d}, %lanemask_le", Pure;
    /// A mask of the lanes above the thread's.
    lanemask_gt() -> d: U32 => "mov.u32 {d}, %lanemask_gt", Pure;
    /// A mask of the thread's lane and those above it.
    lanemask_ge() -> d: U32 => "mov.u32 {d}, %lanemask_ge", Pure;

    /// Waits at a named barrier ("sync") or only arrives there ("arrive"). With `aligned`, all
    /// threads of a warp reach the same instruction. Without `threads`, it counts the whole block.
    named_barrier(op: one_of("sync arrive"), id: U32; threads: U32, aligned: Flag)
        => "<{aligned?}bar/barrier>.{op} {id}<, {threads}>", SideEffect;
    /// Waits at a barrier, and returns the "and" or the "or" of the threads' conditions, or their
    /// count, "popc".
    barrier_cta_red(pred: PRED, barrier_id: U32, kind: BarrierRedux; thread_count: U32)
        -> [count: I32, holds: PRED]
        => "barrier.red.{kind}.<{kind=popc}u32 {count}/pred {holds}>, \
            {barrier_id}<, {thread_count}>, {pred}",
        SideEffect;
    /// Waits for the lanes of the warp that `mask` has a bit for.
    sync_warp(; mask: U32 => u32::MAX) => "bar.warp.sync {mask}", SideEffect;
    /// Arrives at the cluster's barrier, and releases what the thread wrote.
    cluster_arrive(; aligned: Flag)
        => "barrier.cluster.arrive<{aligned?}.aligned>", SideEffect, CLUSTERS;
    /// Arrives at the cluster's barrier, without ordering any memory access.
    cluster_arrive_relaxed(; aligned: Flag)
        => "barrier.cluster.arrive.relaxed<{aligned?}.aligned>", SideEffect, CLUSTERS;
    /// Waits until every thread of the cluster has arrived at its barrier.
    cluster_wait(; aligned: Flag)
        => "barrier.cluster.wait<{aligned?}.aligned>", SideEffect, CLUSTERS;

    /// Returns a mask of the lanes that run this together with the thread.
    activemask() -> d: U32 => "activemask.b32 {d}", SideEffect;
    /// Holds for one of the lanes of a mask, by default the whole warp.
    elect_sync(; membermask: U32) -> p: PRED
        => "elect.sync _|{p}, <{membermask}/0xffffffff>", SideEffect, ELECT;
    /// Holds for one of the lanes that run this together.
    elect_active() -> p: PRED
        => "{{ .reg .b32 active; activemask.b32 active; elect.sync _|{p}, active; }}",
        SideEffect, ELECT;
    /// Holds for the lowest of the lanes that run this together.
    is_first_active() -> p: PRED
        => "{{ .reg .b32 active, below; activemask.b32 active; mov.u32 below, %lanemask_lt; \
            and.b32 active, active, below; setp.eq.u32 {p}, active, 0; }}", SideEffect;
    /// Returns another lane's 32-bit value, and with `is_valid` also whether that lane was in
    /// range.
    shfl(kind: Shfl, value: Value, lane: U32, clamp: U32, mask: U32; is_valid: Flag)
        -> [d: Like("value"), p: PRED]
        => "shfl.sync.{kind}.b32 {d}<{is_valid?}|{p}>, {value}, {lane}, {clamp}, {mask}",
        SideEffect;
    /// Returns a vote of the lanes: a mask of the type `dtype` for "ballot", and else a predicate.
    vote_sync(mask: U32, pred: PRED, kind: VoteSync; dtype: Types => DType::I32)
        -> [ballot: Like("dtype"), p: PRED]
        => "vote.sync.{kind}.<{kind=ballot}b32 {ballot}/pred {p}>, {pred}, {mask}", SideEffect;
    /// Returns the mask of the lanes that hold the thread's value, and for "all" whether all do.
    match_sync(thread_mask: U32, val: Value, kind: MatchSync; dtype: Types => DType::I32)
        -> [d: Like("dtype"), p: PRED]
        => "match.{kind}.sync.b{val.bits} {d}<{kind=all}|{p}>, {val}, {thread_mask}", SideEffect;
    /// Combines a 32-bit integer over the lanes of a mask.
    redux(
        op: one_of("add min max and or xor"), value: Integer, mask: U32;
        abs: Unsupported, nan: Unsupported
    ) -> d: Like("value")
        => "redux.sync.{op}.<{op=and,or,xor}b32/{value.type}> {d}, {value}, {mask}", SideEffect;

    /// Orders the thread's accesses, as the threads of a scope see them.
    fence_acq_rel(scope: MemScope) => "fence.acq_rel.{scope}", SideEffect;
    /// A sequentially consistent fence at a scope (`fence.sc`, which `membar` is too).
    memory_barrier(scope: MemScope) => "fence.sc.{scope}", SideEffect;
    /// Orders the thread's accesses with those of TMA and `wgmma`, or through an alias. `kind` is
    /// "async", "async.global", "async.shared" or "alias", and `space` is "cta" or "cluster".
    fence_proxy(kind: Proxy; space: SHARED_SPACE => "cta")
        => "fence.proxy.{kind}<{kind=async.shared}::{space}>",
        SideEffect, Since(Baseline, (8, 0)), With(".async", Tma, (8, 0));
    /// Lets the thread's later copies see the 128 bytes of a tensor map that has been released.
    fence_proxy_acquire(
        scope: MemScope, addr: GLOBAL, size: Immediate(128, 128);
        from_proxy: FROM_GENERIC, to_proxy: TO_TENSOR_MAP
    ) => "fence.proxy.tensormap::generic.acquire.{scope} [{addr}], {size}",
        SideEffect, TENSOR_MAP_PROXY;
    /// Releases the tensor maps that the thread has changed.
    fence_proxy_release(scope: MemScope; from_proxy: FROM_GENERIC, to_proxy: TO_TENSOR_MAP)
        => "fence.proxy.tensormap::generic.release.{scope}", SideEffect, TENSOR_MAP_PROXY;
    /// Acquires from the cluster's shared memory, or releases the CTA's to the cluster.
    fence_sync_restrict(order: RESTRICTED) => "fence.{order}.cluster", SideEffect, SYNC_RESTRICT;
    /// Acquires or releases shared memory between the generic and the asynchronous proxy.
    fence_proxy_sync_restrict(
        order: RESTRICTED; from_proxy: FROM_GENERIC, to_proxy: one_of("async=")
    ) => "fence.proxy.async::generic.{order}.cluster", SideEffect, SYNC_RESTRICT;

    /// Waits for the grids that this one depends on, or lets those that depend on it start.
    griddepcontrol(kind: GridDepAction)
        => "griddepcontrol.{kind}", SideEffect, Since(DependentLaunch, (7, 8));
    /// Raises or lowers the number of registers of each thread of the warpgroup (`setmaxnreg`).
    setmaxregister(reg_count: Immediate(0, 256), action: SetMaxRegisterAction)
        => "setmaxnreg.{action}.sync.aligned.u32 {reg_count}",
        SideEffect, Since(SetMaxRegisters, (8, 0)), Check(
            |it| it.integer("reg_count").is_some_and(|count| count >= 24 && count % 8 == 0),
            "a thread has a multiple of 8 registers from 24 to 256",
        );
    /// Suspends the thread for about so many nanoseconds.
    nanosleep(duration: U32) => "nanosleep.u32 {duration}", SideEffect;
    /// Stops the kernel with an error.
    trap() => "trap", SideEffect;
    /// Ends the thread.
    exit() => "exit", SideEffect;
    /// Stops in a debugger (`brkpt`).
    breakpoint() => "brkpt", SideEffect;
    /// Triggers one event of the performance monitor, or those of a mask.
    pmevent(; event_id: Immediate(0, 15), mask: Immediate(0, 0xffff))
        => "pmevent<.mask {mask}/ {event_id}>", SideEffect,
        Check(|it| it.holds("event_id?") != it.holds("mask?"), "`pmevent` takes either an event \
            or a mask");
}
