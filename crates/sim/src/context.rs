//! The launch that runs, and how reports name its lines and threads.

use crate::decode::Listing;
use crate::launch::Launch;
use crate::program::{LANES, Program};

/// The kernel, the launch, and the cluster that runs.
#[derive(Clone, Copy)]
pub struct Context<'a> {
    pub program: &'a Program,
    pub listing: &'a Listing,
    pub launch: &'a Launch,
    /// The address of a cooperative grid's workspace, or 0.
    pub workspace: u64,
    /// The index of the cluster in the grid.
    pub cluster: u64,
}

fn triple([x, y, z]: [u64; 3]) -> String {
    format!("({x}, {y}, {z})")
}

/// The coordinates of the element with this index; x varies fastest.
pub fn coordinates(index: u64, extents: [u32; 3]) -> [u64; 3] {
    let [x, y, _] = extents.map(u64::from);
    [index % x, index / x % y, index / x / y]
}

impl Context<'_> {
    pub fn threads_per_block(&self) -> usize {
        self.launch.block.iter().product::<u32>() as usize
    }

    pub fn warps_per_block(&self) -> usize {
        self.threads_per_block().div_ceil(LANES)
    }

    pub fn blocks_per_cluster(&self) -> usize {
        self.launch.cluster_size() as usize
    }

    pub fn warps_per_cluster(&self) -> usize {
        self.blocks_per_cluster() * self.warps_per_block()
    }

    /// The number of clusters along each axis.
    pub fn clusters(&self) -> [u32; 3] {
        std::array::from_fn(|axis| self.launch.grid[axis] / self.launch.cluster_extents()[axis])
    }

    /// The bytes of a block's shared memory, static and dynamic.
    pub fn shared_bytes(&self) -> usize {
        self.program.static_shared as usize + self.launch.shared_bytes as usize
    }

    /// The coordinates in the grid of the block that has this rank in the cluster.
    pub fn block_coordinates(&self, rank: u64) -> [u64; 3] {
        let extents = self.launch.cluster_extents();
        let (outer, inner) =
            (coordinates(self.cluster, self.clusters()), coordinates(rank, extents));
        std::array::from_fn(|axis| outer[axis] * u64::from(extents[axis]) + inner[axis])
    }

    /// Names the source line of an instruction.
    pub fn line(&self, pc: u32) -> String {
        let place = self.program.places[pc as usize];
        match self.listing.source(place) {
            Some((file, line)) => format!("{file}:{line}"),
            None => format!("PTX line {}", place.line),
        }
    }

    /// Names a thread within its block. `warp` is an index in the cluster.
    pub fn thread_in_block(&self, warp: usize, lane: usize) -> String {
        let index = warp % self.warps_per_block() * LANES + lane;
        format!("thread {}", triple(coordinates(index as u64, self.launch.block)))
    }

    /// Names a thread, and its block if the cluster has several. `warp` is an index in the cluster.
    pub fn thread(&self, warp: usize, lane: usize) -> String {
        let thread = self.thread_in_block(warp, lane);
        match self.blocks_per_cluster() {
            1 => thread,
            _ => format!("{thread} of {}", self.block(warp / self.warps_per_block())),
        }
    }

    /// Names the block that has this rank in the cluster.
    pub fn block(&self, rank: usize) -> String {
        format!("block {}", triple(self.block_coordinates(rank as u64)))
    }
}
