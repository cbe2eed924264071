//! What the executor tells the observers.

use crate::exec::cluster::Block;
use crate::exec::memory::{Access, Memory, SharedPlace};
use crate::exec::tile::Plan;
use crate::exec::warp::Warp;
use crate::program::{Address, CollectiveKind, Instruction, Mask, Matrix, Op, Row, Wgmma, lanes};
use crate::types::Space;

/// A step in the run of a cluster. Registers and memory still hold what they did before it.
#[derive(Clone, Copy)]
pub enum Event<'e> {
    /// A cluster is about to start, so the state of an earlier one is void.
    ClusterStart,
    /// The lanes of `group` have come to an instruction. Its guard may hold in none of them.
    Issue { at: &'e Execution<'e>, instruction: &'e Instruction, group: Mask },
    /// Some lanes run an instruction other than arithmetic, or start to wait at it for others.
    Execute(&'e Execution<'e>, &'e Op),
    /// A whole warp runs `ldmatrix`, `stmatrix`, `movmatrix` or `mma`.
    Matrix(&'e Execution<'e>, &'e Matrix),
    /// Some lanes of a warp run a shuffle, a vote or another collective.
    Collective(&'e Exchange<'e>),
    /// One lane starts a bulk copy or a bulk reduction into the shared memory of some blocks.
    BulkLoad { at: &'e Execution<'e>, plan: &'e Plan, targets: &'e [BulkTarget] },
    /// One lane starts a bulk copy from shared to global memory.
    BulkStore(&'e Execution<'e>, &'e Plan),
    /// A block has ended, and no wait has covered a lane's bulk store.
    UnwaitedStore { warp: &'e Warp, lane: usize },
    /// A warpgroup issues a `wgmma`.
    Wgmma(&'e WgmmaIssue<'e>),
    /// A warpgroup waits for the first `groups` that it has committed.
    WgmmaWait { warps: &'e [Warp], groups: u64 },
    /// All live lanes of a warp have come to one of the block's sixteen barriers.
    BarrierArrive { warp: &'e Warp, barrier: usize },
    /// A barrier releases the `waiting` ones among a block's `warps`.
    BarrierComplete { warps: &'e [Warp], barrier: usize, waiting: Mask, is_whole_block: bool },
    /// Every live thread of the cluster has arrived at the cluster's barrier.
    ClusterBarrierComplete(&'e [Block]),
    /// Lanes of a warp end their wait at the cluster's barrier.
    ClusterWait(&'e Warp),
    /// A lane of `warp`, which is one of a block's `warps`, has raced or read uninitialised memory.
    /// An observer that knows the cause fails with that, and is reported in its place.
    Diagnose { warps: &'e [Warp], warp: &'e Warp, lane: usize },
}

/// The values that the `members` of a warp put into a collective, and those that they will get.
pub struct Exchange<'e> {
    pub warp: &'e Warp,
    pub kind: CollectiveKind,
    pub members: Mask,
    pub sources: &'e [Row; 3],
    pub results: &'e [Row; 2],
}

/// A `wgmma`, and the warpgroup that issues it.
pub struct WgmmaIssue<'e> {
    pub warps: &'e [Warp],
    pub mma: &'e Wgmma,
    /// How many groups the warpgroup has committed before.
    pub group: u64,
    pub shared: &'e [u8],
    /// The 16-byte pieces of `shared` that hold A and then B.
    pub chunks: &'e [u16],
}

/// Where a bulk load puts its data in one block, and the mbarrier that it signals there.
pub struct BulkTarget {
    pub buffer: Access,
    pub mbarrier: Access,
    /// Whether the data is combined with what the buffer holds.
    pub reduces: bool,
}

/// Some lanes of a warp at one instruction.
pub struct Execution<'e> {
    pub warp: &'e Warp,
    pub pc: u32,
    /// The lanes in which the instruction's guard holds.
    pub active: Mask,
    pub memory: &'e Memory<'e>,
}

impl Execution<'_> {
    /// The lowest active lane.
    pub fn first_lane(&self) -> usize {
        self.active.trailing_zeros() as usize
    }

    /// The place in shared memory of a lane's access, if it is valid and goes there.
    pub fn shared_place(
        &self,
        address: &Address,
        lane: usize,
        bytes: usize,
    ) -> Option<SharedPlace> {
        self.memory.find_shared(self.warp.access(address, lane, bytes), bytes)
    }

    /// Each active lane whose access is valid and goes to shared memory, with its place there.
    #[inline(always)]
    pub fn shared_places<'s>(&'s self, address: &'s Address, bytes: usize) -> SharedPlaces<'s> {
        let is_generic = address.space == Space::Generic;
        let may_be_shared = is_generic || matches!(address.space, Space::Shared | Space::Cluster);
        let own = self.memory.own_addresses();
        SharedPlaces {
            at: self,
            address,
            bytes,
            bases: &self.warp.registers[address.base],
            start: own.start + if is_generic { Space::Shared.window() } else { 0 },
            end: (own.end - own.start + 1).saturating_sub(bytes as u64),
            lanes: if may_be_shared { self.active } else { 0 },
        }
    }
}

/// The iterator of [`Execution::shared_places`]. Every observer of memory runs it for every access,
/// so it has a short path for the block's own shared memory.
pub struct SharedPlaces<'e> {
    at: &'e Execution<'e>,
    address: &'e Address,
    bytes: usize,
    bases: &'e Row,
    /// The address of the block's own shared memory, in the instruction's state space.
    start: u64,
    /// An access at an offset below this lies within that memory.
    end: u64,
    /// The lanes that are still to come.
    lanes: Mask,
}

impl SharedPlaces<'_> {
    /// Leaves out all lanes but these.
    pub fn among(self, lanes: Mask) -> Self {
        SharedPlaces { lanes: self.lanes & lanes, ..self }
    }
}

impl Iterator for SharedPlaces<'_> {
    type Item = (usize, SharedPlace);

    #[inline(always)]
    fn next(&mut self) -> Option<Self::Item> {
        loop {
            let lane = lanes(self.lanes).next()?;
            self.lanes &= self.lanes - 1;
            let offset = self.address.resolve(self.bases[lane]).wrapping_sub(self.start);
            if offset < self.end && offset & (self.bytes as u64 - 1) == 0 {
                let (rank, offset) = (self.at.warp.rank, offset as usize);
                return Some((lane, SharedPlace { rank, offset }));
            }
            if let Some(place) = self.at.shared_place(self.address, lane, self.bytes) {
                return Some((lane, place));
            }
        }
    }
}
