//! Operations that only a kernel has: thread and block indices, barriers, shuffles and votes,
//! atomics, cache hints and inline PTX. They check their arguments and call [`isa`].

mod access;
mod atomic;
mod cache_policy;
mod grid;
mod hints;
mod inline;
mod vote;
mod warpgroup;

use ferrocute_ir::{DType, Facts, Instruction, LaunchRegister, Ptx};

pub use self::access::{Access, CacheOperator};
pub use self::atomic::{MemoryScope, MemorySemantics, Order, atomic, fence};
pub use self::cache_policy::{CachePolicy, EvictionPriority};
pub use self::grid::{launch_dependents, multiprocessors, sync_grid, wait_for_dependencies};
pub use self::hints::{CacheHints, Eviction};
pub use self::inline::InlinePtx;
pub use self::vote::{Lanes, ballot, elect_active, elect_one, warp_uniform};
pub use self::warpgroup::{
    WARPGROUP_SIZE, fence_async_shared, setmaxnreg_dec, setmaxnreg_inc, wgmma_commit, wgmma_fence,
    wgmma_wait,
};
pub use crate::deprecated::gpu::*;
pub use crate::isa::PtxType;
use crate::isa::{self, bind};
use crate::trace::{add_instruction, build, with_launch};
use crate::{Arithmetic, Dim3, Int, Scalar, ensure};

/// The threads of a warp.
pub const WARP_SIZE: i64 = 32;

const MAX_BLOCK: [i128; 3] = [1024, 1024, 64];
const MAX_GRID: [i128; 3] = [i32::MAX as i128, 65535, 65535];

/// Adds a PTX instruction to the kernel, and returns its results.
pub fn instruction(
    instruction: Instruction,
    operands: &[Scalar],
    results: &[DType],
) -> Vec<Scalar> {
    add_instruction(Ptx::new(instruction), operands, results)
}

/// Reads `%tid`, `%ntid`, `%ctaid` or `%nctaid`, with the range that the launch gives it.
fn launch_register(caller: &str, is_grid: bool, is_index: bool) -> Dim3 {
    let sizes = with_launch(caller, |launch| if is_grid { launch.grid } else { launch.block });
    let name = [["ntid", "tid"], ["nctaid", "ctaid"]][usize::from(is_grid)][usize::from(is_index)];
    Dim3::from([0, 1, 2].map(|axis| {
        let limit = if is_grid { MAX_GRID[axis] } else { MAX_BLOCK[axis] };
        let facts = sizes[axis].to_scalar().facts();
        let min = if is_index { 0 } else { facts.min.clamp(1, limit) };
        let max = facts.max.min(limit) - i128::from(is_index);
        let mut read = bind!(launch_register(name, ["x", "y", "z"][axis]));
        read.ptx.instruction.facts = Some(Facts::new(min, max.max(min), 1));
        read.ptx.properties.launch_register = Some(LaunchRegister { is_grid, is_index, axis });
        read.emit_registers()[0].to_int()
    }))
}

/// The thread's index in its block.
pub fn thread_idx() -> Dim3 {
    launch_register("`thread_idx`", false, true)
}

/// The block's index in the grid.
pub fn block_idx() -> Dim3 {
    launch_register("`block_idx`", true, true)
}

/// The size of a block; static if the launch's is.
pub fn block_dim() -> Dim3 {
    launch_register("`block_dim`", false, false)
}

/// The size of the grid; static if the launch's is.
pub fn grid_dim() -> Dim3 {
    launch_register("`grid_dim`", true, false)
}

fn flat_thread() -> Int {
    let (thread, block) = (thread_idx(), block_dim());
    thread.x + block.x * (thread.y + block.y * thread.z)
}

/// The thread's index in its warp.
pub fn lane_idx() -> Int {
    flat_thread() % WARP_SIZE
}

/// The warp's index in its block.
pub fn warp_idx() -> Int {
    flat_thread() / WARP_SIZE
}

/// Waits for every thread of the block. What they wrote before is visible afterwards.
pub fn sync_threads() {
    isa::named_barrier("sync", 0, (), true);
}

/// Waits for every thread of the warp.
pub fn sync_warp() {
    isa::sync_warp(());
}

/// Waits until so many threads, a multiple of 32, have arrived at barrier `id`, from 0 to 15.
pub fn barrier(id: impl Into<Int>, threads: impl Into<Int>) {
    named_barrier("sync", id.into(), threads.into());
}

/// Arrives at a [`barrier`], without waiting.
pub fn barrier_arrive(id: impl Into<Int>, threads: impl Into<Int>) {
    named_barrier("arrive", id.into(), threads.into());
}

fn named_barrier(op: &str, id: Int, threads: Int) {
    ensure!(
        id.as_static().is_none_or(|id| (0..16).contains(&id)),
        Value,
        "a barrier's number is from 0 to 15, not {id}"
    );
    ensure!(
        threads.as_static().is_none_or(|n| n % WARP_SIZE == 0 && (1..=1024).contains(&n)),
        Value,
        "a barrier counts whole warps, up to 1024 threads, not {threads}"
    );
    isa::named_barrier(op, id, threads, true);
}

/// Closes a group of the thread's asynchronous copies.
pub fn cp_async_commit() {
    isa::cp_async_commit_group();
}

/// Waits until at most `pending` of the thread's latest groups of copies are unfinished.
pub fn cp_async_wait(pending: i64) {
    isa::cp_async_wait_group(pending);
}

/// Stops the kernel with an error.
pub fn trap() {
    isa::trap();
}

/// Which lane a [`shuffle`] reads from.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum Shuffle {
    /// The lane with the given number.
    Index,
    /// The lane so far below; a lane with none there keeps its own value.
    Up,
    /// The lane so far above; a lane with none there keeps its own value.
    Down,
    /// The lane whose number differs in the given bits.
    Xor,
}

/// Returns another lane's value. Every thread of the warp must take part.
pub fn shuffle(mode: Shuffle, value: Scalar, lane: impl Into<Int>) -> Scalar {
    let clamp = if mode == Shuffle::Up { 0 } else { WARP_SIZE - 1 };
    shuffle_masked(mode, value, lane.into(), clamp.into(), u32::MAX.into())
}

/// [`shuffle`] with the segment-and-clamp operand and the member mask of PTX's `shfl.sync`.
pub fn shuffle_masked(mode: Shuffle, value: Scalar, lane: Int, clamp: Int, members: Int) -> Scalar {
    let dtype = value.dtype();
    let kind = ["idx", "up", "down", "bfly"][mode as usize];
    let word = |word: Scalar| isa::shfl(kind, word, lane, clamp, members, false)[0];
    match dtype.bits() {
        _ if dtype == DType::Bool => word(value.to(DType::U32)).to(dtype),
        32 => word(value),
        64 => {
            let half = |index| build([value], |builder, [x]| builder.extract(x, index, DType::U32));
            build([0, 1].map(half).map(word), |builder, halves| builder.pack(&halves, dtype))
        }
        _ => word(value.bit_cast(dtype.unsigned()).to(DType::U32))
            .to(dtype.unsigned())
            .bit_cast(dtype),
    }
}

/// Combines a value over each aligned group of `lanes` lanes, a power of two. Every lane gets its
/// group's result. A whole warp's integers of up to 32 bits take one `redux.sync`.
pub fn warp_reduce(op: Arithmetic, value: Scalar, lanes: i64) -> Scalar {
    ensure!(
        (1..=WARP_SIZE).contains(&lanes) && lanes.count_ones() == 1,
        Value,
        "a warp reduces over 1, 2, 4, 8, 16 or 32 lanes, not {lanes}"
    );
    let dtype = value.dtype();
    if lanes == WARP_SIZE && dtype.is_integer() && dtype.bits() <= 32 && Lanes::can_reduce(op) {
        let word = if dtype == DType::U32 { dtype } else { DType::I32 };
        return Lanes::all().reduce(op, value.to(word)).to(dtype);
    }
    let distances = (0..lanes.ilog2()).rev().map(|bit| 1 << bit);
    distances.fold(value, |value, distance| op.apply(value, shuffle(Shuffle::Xor, value, distance)))
}
