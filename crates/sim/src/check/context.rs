//! What observers know of the launch, and how they name its lines and threads in a report.

use crate::decode::Listing;
use crate::error::{Error, ErrorKind};
use crate::exec::cluster::Located;
use crate::exec::{Fault, Grid, coordinates, triple};
use crate::program::{LANES, Program};

/// The kernel, the launch, and the cluster that runs.
pub struct Context<'a> {
    pub program: &'a Program,
    pub listing: &'a Listing,
    pub grid: &'a Grid<'a>,
    /// The index of the cluster in the grid.
    pub cluster: u64,
    pub warps_per_block: usize,
}

/// A mistake that an observer has found, in a lane of the warp that has this index in its block.
pub struct Finding {
    rank: usize,
    warp: usize,
    fault: Fault,
}

impl Finding {
    pub fn into_error(self) -> Error {
        self.fault.error
    }
}

impl From<Finding> for Fault {
    fn from(finding: Finding) -> Fault {
        finding.fault
    }
}

impl From<Finding> for (usize, Fault) {
    fn from(finding: Finding) -> Self {
        (finding.warp, finding.fault)
    }
}

impl From<Finding> for Located {
    fn from(finding: Finding) -> Located {
        (finding.rank, finding.into())
    }
}

impl Context<'_> {
    pub fn blocks_per_cluster(&self) -> usize {
        self.grid.launch.cluster_size() as usize
    }

    pub fn warps_per_cluster(&self) -> usize {
        self.blocks_per_cluster() * self.warps_per_block
    }

    /// A mistake of one lane. `warp` is the warp's index in the cluster.
    #[cold]
    pub fn finding(&self, warp: usize, lane: usize, kind: ErrorKind, message: String) -> Finding {
        let (rank, warp) = (warp / self.warps_per_block, warp % self.warps_per_block);
        Finding { rank, warp, fault: Fault::new(lane, kind, message) }
    }

    /// Names the source line of an instruction.
    pub fn line(&self, pc: u32) -> String {
        self.listing.line(self.program.places[pc as usize])
    }

    /// Names a thread, and its block if the cluster has several. `warp` is an index in the cluster.
    pub fn thread(&self, warp: usize, lane: usize) -> String {
        let index = warp % self.warps_per_block * LANES + lane;
        let thread = triple(coordinates(index as u64, self.grid.launch.block));
        match self.blocks_per_cluster() {
            1 => format!("thread {thread}"),
            _ => format!("thread {thread} of {}", self.block(warp / self.warps_per_block)),
        }
    }

    /// Names the block that has this rank in the cluster.
    pub fn block(&self, rank: usize) -> String {
        format!("block {}", triple(self.grid.block(self.cluster, rank as u64)))
    }
}
