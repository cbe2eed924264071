//! Warpgroups: the ordering of `wgmma` and the allocation of registers.

use crate::isa;

/// The threads of a warpgroup.
pub const WARPGROUP_SIZE: i64 = 128;

/// Makes the thread's writes to shared memory visible to TMA and `wgmma`, before a barrier.
pub fn fence_async_shared() {
    isa::fence_proxy("async_shared", "cta");
}

/// Must come before a warpgroup's `wgmma`s, once it has written their registers.
pub fn wgmma_fence() {
    isa::wgmma_fence_aligned();
}

/// Closes a group of the warpgroup's `wgmma`s.
pub fn wgmma_commit() {
    isa::wgmma_commit_group_sync_aligned();
}

/// Waits until at most `pending` of the warpgroup's latest groups are unfinished.
pub fn wgmma_wait(pending: i64) {
    isa::wgmma_wait_group_sync_aligned(pending);
}

/// Gives up the warpgroup's registers beyond `count` for each thread. The launch must set
/// [`min_blocks`](crate::Kernel::min_blocks).
pub fn setmaxnreg_dec(count: i64) {
    isa::setmaxregister(count, "decrease");
}

/// Waits until the warpgroup can have `count` registers for each thread, and takes them.
pub fn setmaxnreg_inc(count: i64) {
    isa::setmaxregister(count, "increase");
}
