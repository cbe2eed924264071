//! The `mbarrier` instructions.
//!
//! An arrival at an mbarrier of this CTA returns the state to wait on, unless `sink` discards it.
//! Its scope is by default that of the mbarrier's memory; the scope "implied" spells neither order
//! nor scope, which PTX takes as `.release.cta`.

use super::*;

const SCOPE: Kind = one_of("cta cluster implied");
const MBARRIER: Note = Since(Baseline, (8, 0));
const TRANSACTIONS: Note = Since(MbarrierTransactions, (8, 0));
const COUNT: Note = With("count?", MbarrierTransactions, (8, 0));
const RELAXED: Note = With(".relaxed", MbarrierTransactions, (8, 6));
const TRY_WAIT: Note = With(".try_wait", MbarrierTransactions, (8, 0));

/// The spelling of an arrival, whose last operand is the parameter `$count`.
macro_rules! arrival {
    ($op:literal, $count:literal) => {
        concat!(
            "mbarrier.",
            $op,
            "<{scope=implied}/.<{relaxed?}relaxed/release>.<{scope}/{addr.scope}>>",
            ".shared::{addr.scope}.b64 <{sink?}_/{addr.scope=cta}{state}/_>, [{addr}]<, {",
            $count,
            "}>",
        )
    };
}

/// The spelling of a test for the end of a phase, from those of its kind, its order and its phase.
macro_rules! wait {
    ($kind:literal, $order:literal, $phase:literal, $rest:literal) => {
        concat!(
            "mbarrier.",
            $kind,
            "_wait<{",
            $phase,
            ".bits=32}.parity><{scope=implied}/.<",
            $order,
            "/acquire>.<{scope}/cta>>.shared::cta.b64 {done}, [{addr}], {",
            $phase,
            "}",
            $rest,
        )
    };
}

instructions! {
    /// Sets how many arrivals each phase of an mbarrier needs.
    mbarrier_init(addr: SHARED, count: U32; layout: MBarrierLayout)
        => "mbarrier.init.shared::cta.b64 [{addr}], {count}", SideEffect, MBARRIER;
    /// Makes the mbarriers that the thread has initialised visible to its cluster and to TMA.
    fence_mbarrier_init() => "fence.mbarrier_init.release.cluster", SideEffect, MBARRIER;
    /// Frees an mbarrier's memory for other uses.
    mbarrier_inval(addr: SHARED) => "mbarrier.inval.shared::cta.b64 [{addr}]", SideEffect, MBARRIER;

    /// Counts arrivals at an mbarrier, by default one.
    mbarrier_arrive(addr: DSMEM; count: U32, scope: SCOPE, relaxed: Flag, sink: Flag)
        -> [state: I64] => arrival!("arrive", "count"), SideEffect, MBARRIER, COUNT, RELAXED;
    /// Counts arrivals that no later phase waits for, by default one.
    mbarrier_arrive_drop(addr: DSMEM; count: U32, scope: SCOPE, relaxed: Flag, sink: Flag)
        -> [state: I64] => arrival!("arrive_drop", "count"), SideEffect, MBARRIER, COUNT, RELAXED;
    /// Adds bytes that the phase waits for, and then counts one arrival.
    mbarrier_arrive_expect_tx(addr: DSMEM, txcount: U32; scope: SCOPE, relaxed: Flag, sink: Flag)
        -> [state: I64]
        => arrival!("arrive.expect_tx", "txcount"), SideEffect, TRANSACTIONS, RELAXED;
    /// Adds bytes that the phase waits for, and counts one arrival that no later phase waits for.
    mbarrier_arrive_drop_expect_tx(
        addr: DSMEM, txcount: U32; scope: SCOPE, relaxed: Flag, sink: Flag
    ) -> [state: I64]
        => arrival!("arrive_drop.expect_tx", "txcount"), SideEffect, TRANSACTIONS, RELAXED;
    /// Counts arrivals, which must not complete the phase, and returns the state to wait on.
    mbarrier_arrive_nocomplete(addr: SHARED, count: U32) -> state: I64
        => "mbarrier.arrive.noComplete.release.cta.shared::cta.b64 {state}, [{addr}], {count}",
        SideEffect, MBARRIER;
    /// Counts arrivals that no later phase waits for, and that must not complete this one.
    mbarrier_arrive_drop_nocomplete(addr: SHARED, count: U32) -> state: I64
        => "mbarrier.arrive_drop.noComplete.release.cta.shared::cta.b64 {state}, [{addr}], {count}",
        SideEffect, MBARRIER;
    /// Adds bytes that the phase waits for.
    mbarrier_expect_tx(addr: DSMEM, txcount: U32; scope: one_of("cta cluster"))
        => "mbarrier.expect_tx.relaxed.<{scope}/{addr.scope}>.shared::{addr.scope}.b64 \
            [{addr}], {txcount}",
        SideEffect, TRANSACTIONS;
    /// Counts bytes as arrived at an mbarrier.
    mbarrier_complete_tx(
        addr: DSMEM, txcount: U32; scope: one_of("cta cluster"), report: Unsupported
    ) => "mbarrier.complete_tx.relaxed.<{scope}/{addr.scope}>.shared::{addr.scope}.b64 \
            [{addr}], {txcount}",
        SideEffect, TRANSACTIONS;
    /// Holds a phase until the thread's `cp.async` are complete. With `noinc`, that is an arrival.
    cp_async_mbarrier_arrive(addr: SHARED; noinc: Flag)
        => "cp.async.mbarrier.arrive<{noinc?}.noinc>.shared.b64 [{addr}]", SideEffect;

    /// Returns whether the phase of an arrival's state, or the latest of a parity, is complete.
    mbarrier_test_wait(
        addr: SHARED, state_or_phase: Phase;
        scope: SCOPE, relaxed: Flag, mbarrier_phase: MBarrierPhase
    ) -> done: PRED
        => wait!("test", "{relaxed?}relaxed", "state_or_phase", ""), SideEffect, MBARRIER, RELAXED;
    /// Waits a while for the phase of a state or of a parity, and returns whether it is complete.
    mbarrier_try_wait(
        addr: SHARED, state_or_phase: Phase;
        ticks: U32, scope: SCOPE, relaxed: Flag, mbarrier_phase: MBarrierPhase
    ) -> done: PRED
        => wait!("try", "{relaxed?}relaxed", "state_or_phase", "<, {ticks}>"),
        SideEffect, TRANSACTIONS, RELAXED;
    /// Returns whether the phase of a state is complete, at once ("test") or after a while ("try").
    mbarrier_wait(addr: SHARED, state: U64, kind: MBarrierWait; scope: SCOPE, order: MemOrder)
        -> done: PRED
        => wait!("{kind}", "{order}", "state", ""), SideEffect, MBARRIER, RELAXED, TRY_WAIT;
    /// Returns whether the latest phase of a parity is complete, at once or after a while.
    mbarrier_wait_parity(
        addr: SHARED, phase: U32, kind: MBarrierWait; scope: SCOPE, order: MemOrder
    ) -> done: PRED
        => wait!("{kind}", "{order}", "phase", ""), SideEffect, MBARRIER, RELAXED, TRY_WAIT;
    /// Waits a while for the latest phase of a parity, and returns whether it is complete.
    mbarrier_try_wait_parity(
        addr: SHARED, phase: U32; time_limit: U32, scope: SCOPE, order: MemOrder
    ) -> done: PRED => wait!("try", "{order}", "phase", "<, {time_limit}>"),
        SideEffect, TRANSACTIONS, RELAXED;
    /// Waits so many nanoseconds for the phase of a state, and returns whether it is complete.
    mbarrier_try_wait_timelimit(
        addr: SHARED, state: U64, time_limit: U32; scope: SCOPE, order: MemOrder
    ) -> done: PRED => wait!("try", "{order}", "state", ", {time_limit}"),
        SideEffect, TRANSACTIONS, RELAXED;
    // With a time limit, in nanoseconds, a waiting warp sleeps until the phase ends. Without one it
    // polls, and takes issue slots from the warps that work.
    /// Repeats "test" or "try" until the latest phase of a parity is complete.
    mbarrier_spin_wait(addr: SHARED, phase: U32, kind: MBarrierWait)
        => "{{ .reg .pred done; AGAIN: mbarrier.{kind}_wait.parity.shared::cta.b64 done, \
            [{addr}], {phase}<{kind=try}, 10000000>; @!done bra AGAIN; }}",
        SideEffect, MBARRIER, TRY_WAIT;
}
