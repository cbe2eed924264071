//! Clusters: groups of CTAs that run together and can access each other's shared memory.

mod dsmem;

use ferrocute_ir::DType;

pub(crate) use self::dsmem::expect_in_cluster;
pub use self::dsmem::store_async;
use crate::gpu::{block_idx, grid_dim};
use crate::trace::with_launch;
use crate::{Dim3, Int, Memory, Pointer, ensure, isa};

/// The size of a cluster. It is static if the launch's is, and 1 if the launch has no clusters.
pub fn cluster_dim() -> Dim3 {
    with_launch("`cluster_dim`", |launch| launch.cluster).into()
}

fn by_cluster(blocks: Dim3, combine: impl Fn(Int, Int) -> Int) -> Dim3 {
    let [block, size] = [blocks, cluster_dim()].map(<[Int; 3]>::from);
    Dim3::from([0, 1, 2].map(|axis| combine(block[axis], size[axis])))
}

/// The cluster's index in the grid of clusters.
pub fn cluster_idx() -> Dim3 {
    by_cluster(block_idx(), |block, size| block / size)
}

/// The number of clusters along each axis.
pub fn cluster_count() -> Dim3 {
    by_cluster(grid_dim(), |blocks, size| (blocks / size).max(1))
}

/// The block's index in its cluster.
pub fn block_in_cluster() -> Dim3 {
    by_cluster(block_idx(), |block, size| block % size)
}

/// The block's rank in its cluster, counted with x fastest.
pub fn cluster_rank() -> Int {
    let (block, size) = (block_in_cluster(), cluster_dim());
    block.x + size.x * (block.y + size.y * block.z)
}

/// Arrives at the cluster's barrier. Unless it is relaxed, what the thread wrote
/// before is visible to those that wait. The whole warp must call it.
pub fn cluster_arrive(is_relaxed: bool) {
    if is_relaxed { isa::cluster_arrive_relaxed(true) } else { isa::cluster_arrive(true) }
}

/// Waits until every thread of the cluster that has not ended has called [`cluster_arrive`].
pub fn cluster_wait() {
    isa::cluster_wait(true);
}

/// Maps a pointer to shared memory into the peer CTA of a rank (`mapa`), which must not have exited.
pub fn map_shared_rank(pointer: Pointer, rank: Int) -> Pointer {
    ensure!(
        pointer.memory() == Memory::Shared,
        Type,
        "only shared memory is in other blocks, not {pointer}"
    );
    let address = isa::map_shared_address(pointer.cast(DType::U8).address(), rank);
    let moved = Pointer::new(address, pointer.dtype(), Memory::Cluster);
    moved.assume_aligned(pointer.alignment()).with_swizzle(pointer.swizzle())
}
