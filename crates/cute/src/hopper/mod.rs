//! What sm_90 adds: clusters, barriers in memory, the tensor memory accelerator and warpgroups.
//!
//! `wgmma` itself is [`MmaAtom::warpgroup`](crate::MmaAtom::warpgroup). On an older target, each of
//! these is an error at its line.

mod barrier;
mod bulk;
mod cache;
mod cluster;
mod description;
mod dsmem;
mod groups;
mod pipeline;
mod rules;
mod schedule;
mod shared;
mod tma;

use ferrocute_ir::{Arch, DType, Effect, Instruction, Op};
pub use ferrocute_ir::{TensorMap, TensorMapOptions};

pub use self::barrier::Barrier;
pub use self::bulk::{BulkCopy, bulk_copy_to_peer, bulk_load, bulk_store};
use self::cache::cache_hint;
pub use self::cache::{CachePolicy, EvictionPriority};
pub use self::cluster::{
    block_in_cluster, cluster_arrive, cluster_count, cluster_dim, cluster_idx, cluster_rank,
    cluster_wait, in_block,
};
pub use self::description::Description;
pub use self::dsmem::store_async;
pub use self::groups::{GroupCursor, GroupSchedule, GroupTile};
pub use self::pipeline::{Pipeline, Stage};
pub use self::schedule::TileSchedule;
pub(crate) use self::shared::SharedTile;
pub use self::shared::operand_layout;
pub use self::tma::{
    InternalType, Tma, TmaOptions, Window, describe_boxes, encode_im2col, encode_tensor_map,
    encode_tiled, tma_store_commit, tma_store_wait, tma_store_wait_read,
};
use crate::gpu::{Shuffle, instruction, shuffle};
use crate::trace::{is_in_kernel, with};
use crate::{Int, Pred, Scalar, ensure};

/// The threads of a warpgroup.
pub const WARPGROUP_SIZE: i64 = 128;

fn issue(
    arch: Arch,
    effect: Effect,
    text: impl Into<String>,
    operands: &[Scalar],
    results: &[DType],
) -> Vec<Scalar> {
    instruction(Instruction::new(text, effect).since(arch, (8, 0)), operands, results)
}

fn act(text: impl Into<String>, operands: &[Scalar]) {
    issue(Arch::Sm90, Effect::Acts, text, operands, &[]);
}

/// Appends an operand if there is one. Gives the modifier that announces it and its text, with the
/// comma in front; both are empty without it.
fn optional_operand(
    operands: &mut Vec<Scalar>,
    modifier: &'static str,
    operand: Option<Scalar>,
) -> (&'static str, String) {
    let text = operand.map(|_| (modifier, format!(", ${}", operands.len())));
    operands.extend(operand);
    text.unwrap_or_default()
}

fn act_as_warpgroup(text: impl Into<String>) {
    issue(Arch::Sm90a, Effect::Acts, text, &[], &[]);
}

/// How many multiprocessors the call's device has. This is host code, for any target.
pub fn multiprocessors() -> Int {
    ensure!(!is_in_kernel(), Scope, "only host code can ask for the number of multiprocessors");
    let count = with(|trace| {
        let count = trace.builder().operation(Op::Multiprocessors, &[], &[DType::I32])[0];
        trace.scalar(count)
    });
    count.to_int()
}

/// The first lane's value of an integer that is the same in the whole warp. The assembler then
/// knows that, and can use the uniform registers that `wgmma` and TMA want.
pub fn warp_uniform(value: Int) -> Int {
    let value = value.to_scalar();
    let facts = Op::Assume(value.facts().into());
    Scalar::pure(facts, [shuffle(Shuffle::Index, value, 0)], value.dtype()).to_int()
}

/// Holds for one thread of the warp, always the same one. The whole warp must call it.
pub fn elect_one() -> Pred {
    let text = "elect.sync _|$0, 0xffffffff";
    issue(Arch::Sm90, Effect::Acts, text, &[], &[DType::Bool])[0].into()
}

/// Holds for one of the warp's threads that come here together, which may be any of them. A warp
/// that has diverged may elect several.
pub fn elect_active() -> Pred {
    let text = "{ .reg .b32 active; activemask.b32 active; elect.sync _|$0, active; }";
    issue(Arch::Sm90, Effect::Acts, text, &[], &[DType::Bool])[0].into()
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
pub fn release_registers(count: i64) {
    set_registers("dec", count);
}

/// Waits until the warpgroup can have `count` registers for each thread, and takes them.
pub fn claim_registers(count: i64) {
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
