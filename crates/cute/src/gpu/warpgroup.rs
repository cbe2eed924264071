//! Warpgroups: the ordering of `wgmma` and the allocation of registers. All of it needs sm_90a.

use ferrocute_ir::{Arch, Effect};

use crate::ensure;
use crate::isa::{act, issue};

/// The threads of a warpgroup.
pub const WARPGROUP_SIZE: i64 = 128;

fn act_as_warpgroup(text: impl Into<String>) {
    issue(Arch::Sm90a, Effect::SideEffect, text, &[], &[]);
}

/// Makes the thread's writes to shared memory visible to TMA and `wgmma`, before a barrier.
pub fn fence_async_shared() {
    act("fence.proxy.async.shared::cta", &[]);
}

/// Must come before a warpgroup's `wgmma`s, once it has written their registers.
pub fn wgmma_fence() {
    act_as_warpgroup("wgmma.fence.sync.aligned");
}

/// Closes a group of the warpgroup's `wgmma`s.
pub fn wgmma_commit() {
    act_as_warpgroup("wgmma.commit_group.sync.aligned");
}

/// Waits until at most `pending` of the warpgroup's latest groups are unfinished.
pub fn wgmma_wait(pending: i64) {
    ensure!((0..8).contains(&pending), Value, "from 0 to 7 groups can be pending, not {pending}");
    act_as_warpgroup(format!("wgmma.wait_group.sync.aligned {pending}"));
}

/// Gives up the warpgroup's registers beyond `count` for each thread. The launch must set
/// [`min_blocks`](crate::Kernel::min_blocks).
pub fn setmaxnreg_dec(count: i64) {
    set_registers("dec", count);
}

/// Waits until the warpgroup can have `count` registers for each thread, and takes them.
pub fn setmaxnreg_inc(count: i64) {
    set_registers("inc", count);
}

fn set_registers(direction: &str, count: i64) {
    ensure!(
        count % 8 == 0 && (24..=256).contains(&count),
        Value,
        "a thread has a multiple of 8 registers from 24 to 256, not {count}"
    );
    act_as_warpgroup(format!("setmaxnreg.{direction}.sync.aligned.u32 {count}"));
}
