//! The grid as a whole: its barrier, its dependencies on other grids, and the device that runs it.

use ferrocute_ir::{DType, Op};

use super::{MemoryScope, MemorySemantics, Order, block_idx, flat_thread, grid_dim, sync_threads};
use crate::control::{Join, Repeat, when};
use crate::trace::{build, is_in_kernel, with_launch};
use crate::{Arithmetic, Int, Memory, Pointer, Scalar, ensure, isa};

/// Waits for every thread of the grid. What they wrote before is visible afterwards. The launch
/// must be [cooperative](crate::Kernel::cooperative).
pub fn sync_grid() {
    ensure!(with_launch("a grid barrier", |launch| launch.is_cooperative), Scope,
        "a grid barrier needs a cooperative launch, or it could wait for blocks that cannot start";
        "launch with `cooperative=True`, or in Rust with `.cooperative()`");
    const ROUND: u32 = 1 << 31;
    let among_blocks = |order| MemorySemantics { order, reach: MemoryScope::Device };
    sync_threads();
    when(flat_thread().equal(0), || {
        // The shares add up to one round, so the last arrival flips the top bit and clears the
        // rest.
        let (block, grid, counter) = (block_idx(), grid_dim(), counter());
        let others = (grid.x * grid.y * grid.z - 1).to(DType::U32);
        let is_first = (block.x + block.y + block.z).equal(0);
        let share = is_first.select(Scalar::new(DType::U32, ROUND) - others, 1);
        let before = among_blocks(Order::Release).atomic(Arithmetic::Add, counter, share);

        let (waiting, mut exits) = (Join::block(), Vec::new());
        let (polling, _) = Repeat::forever(&[]);
        let flipped = (among_blocks(Order::Acquire).load(counter) ^ before) & ROUND;
        when(flipped.not_equal(0), || exits.extend(waiting.leave().map(|it| (it, Vec::new()))));
        polling.next(&[]);
        polling.finish();
        waiting.finish(exits);
    });
    sync_threads();
}

/// The second word of the workspace that the driver gives each cooperative grid.
fn counter() -> Pointer {
    let [high, low] = [1, 2].map(|number| isa::envreg(number).to(DType::U64));
    Pointer::new((high << 32) | low, DType::U32, Memory::Global) + 1
}

/// Waits until the grids before a [dependent](crate::Kernel::dependent) one have ended, and their
/// writes are visible. In any other launch it does nothing. It needs sm_90.
pub fn wait_for_dependencies() {
    isa::griddepcontrol("wait");
}

/// Lets the next grid start, if that is [dependent](crate::Kernel::dependent), once every block has
/// called this or ended. It needs sm_90.
pub fn launch_dependents() {
    isa::griddepcontrol("launch_dependents");
}

/// How many multiprocessors the call's device has. This is host code, for any target.
pub fn multiprocessors() -> Int {
    ensure!(!is_in_kernel(), Scope, "only host code can ask for the number of multiprocessors");
    build([], |builder, []| builder.operation(Op::Multiprocessors, &[], &[DType::I32])[0]).to_int()
}
