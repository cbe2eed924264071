//! Clusters: blocks that run together and can reach each other's shared memory.

mod dsmem;

use ferrocute_ir::{Arch, DType, Effect};

pub(crate) use self::dsmem::expect_in_cluster;
pub use self::dsmem::store_async;
use crate::gpu::{block_idx, grid_dim};
use crate::isa::{act, issue};
use crate::trace::with_launch;
use crate::{Dim3, Int, Memory, Pointer, ensure};

/// The size of a cluster. It is static if the launch's is, and 1 if the launch has no clusters.
pub fn cluster_dim() -> Dim3 {
    with_launch("`cluster_dim`", |launch| launch.cluster).into()
}

fn by_cluster(combine: impl Fn(Int, Int) -> Int) -> Dim3 {
    let [block, size] = [block_idx(), cluster_dim()].map(<[Int; 3]>::from);
    Dim3::from([0, 1, 2].map(|axis| combine(block[axis], size[axis])))
}

/// The cluster's place in the grid of clusters.
pub fn cluster_idx() -> Dim3 {
    by_cluster(|block, size| block / size)
}

/// The number of clusters along each axis.
pub fn cluster_count() -> Dim3 {
    let [blocks, size] = [grid_dim(), cluster_dim()].map(<[Int; 3]>::from);
    Dim3::from([0, 1, 2].map(|axis| (blocks[axis] / size[axis]).max(1)))
}

/// The block's place in its cluster.
pub fn block_in_cluster() -> Dim3 {
    by_cluster(|block, size| block % size)
}

/// The block's number in its cluster, counted with x fastest.
pub fn cluster_rank() -> Int {
    let (block, size) = (block_in_cluster(), cluster_dim());
    block.x + size.x * (block.y + size.y * block.z)
}

/// Counts the thread as come to the cluster's barrier. Unless it is relaxed, what the thread wrote
/// before is visible to those that wait. The whole warp must call it.
pub fn cluster_arrive(is_relaxed: bool) {
    act(format!("barrier.cluster.arrive{}.aligned", if is_relaxed { ".relaxed" } else { "" }), &[]);
}

/// Waits until every thread of the cluster that has not ended has called [`cluster_arrive`].
pub fn cluster_wait() {
    act("barrier.cluster.wait.aligned", &[]);
}

/// The same place in the shared memory of the block of a rank, which must not have ended.
pub fn map_shared_rank(pointer: Pointer, rank: Int) -> Pointer {
    ensure!(
        pointer.memory() == Memory::Shared,
        Type,
        "only shared memory is in other blocks, not {pointer}"
    );
    let operands = [pointer.cast(DType::U8).address(), rank.to(DType::U32)];
    let address = issue(
        Arch::Sm90,
        Effect::Pure,
        "mapa.shared::cluster.u32 $0, $1, $2",
        &operands,
        &[DType::U32],
    )[0];
    let moved = Pointer::new(address, pointer.dtype(), Memory::Cluster);
    moved.assume_aligned(pointer.alignment()).with_swizzle(pointer.swizzle())
}
