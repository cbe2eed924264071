//! Runs a grid: one cluster after another, or in turns if they cooperate, and in a cluster one warp
//! at a time.
//!
//! A warp keeps its turn until it waits, ends, fails a wait on an mbarrier, or has gone round loops
//! for long enough that it may be spinning on another warp. The order depends on nothing but the
//! kernel and its input.

mod barrier;
mod bulk;
pub mod cluster;
pub mod collective;
mod cooperative;
mod deadlock;
mod global;
pub mod matrix;
mod mbarrier;
pub mod memory;
mod printf;
pub mod shared;
mod tensor_map;
pub mod tile;
mod transfer;
pub mod warp;
mod warpgroup;
pub mod wgmma;

pub use memory::Memory;

use cluster::Block;
use warp::Warp;

use crate::check::{Context, Observers};
use crate::decode::Listing;
use crate::device;
use crate::error::{Error, ErrorKind, Result};
use crate::interrupt::Interrupts;
use crate::launch::Launch;
use crate::program::{LANES, Program, Special};

/// An error, and the lane that caused it. The lane's program counter is at the instruction.
pub struct Fault {
    lane: usize,
    pub error: Error,
}

impl Fault {
    pub fn new(lane: usize, kind: ErrorKind, message: impl Into<String>) -> Fault {
        Fault { lane, error: Error::new(kind, message) }
    }
}

/// What the warps of a cluster share.
pub struct Machine<'a, 'm> {
    program: &'a Program,
    listing: &'a Listing,
    memory: Memory<'m>,
    /// The number of instructions run so far.
    clock: u64,
    limit: u64,
    observers: Observers<'a>,
    interrupts: Interrupts,
}

pub fn triple([x, y, z]: [u64; 3]) -> String {
    format!("({x}, {y}, {z})")
}

/// The coordinates of the element with this index; x varies fastest.
pub fn coordinates(index: u64, extents: [u32; 3]) -> [u64; 3] {
    let [x, y, _] = extents.map(u64::from);
    [index % x, index / x % y, index / x / y]
}

pub fn run(
    program: &Program,
    listing: &Listing,
    launch: &Launch,
    (limit, is_checked): (u64, bool),
    memory: Memory,
    workspace: u64,
) -> Result<()> {
    let threads = launch.block.iter().product::<u32>() as usize;
    let shared = program.static_shared + u64::from(launch.shared_bytes);
    let extents = launch.cluster_extents();
    let clusters: [u32; 3] = std::array::from_fn(|axis| launch.grid[axis] / extents[axis]);
    let grid = Grid { launch, shared, clusters, workspace };
    let warps_per_block = threads.div_ceil(LANES);
    let context = Context { program, listing, grid: &grid, cluster: 0, warps_per_block };
    let (observers, interrupts) = (Observers::new(context, is_checked), Interrupts::default());
    let mut machine = Machine { program, listing, memory, clock: 0, limit, observers, interrupts };
    machine.memory.has_clusters = launch.cluster.is_some();
    let new_block = |rank| {
        Block::new(
            (0..warps_per_block).map(|i| Warp::new(i, rank, warps_per_block, program)).collect(),
        )
    };
    let new_cluster = || (0..launch.cluster_size() as u64).map(new_block).collect::<Vec<_>>();
    let start = |machine: &mut Machine, blocks: &mut [Block], index: u64, is_new: bool| {
        machine.clock = 0;
        machine.memory.start(blocks.len(), shared as usize, program.local as usize, threads);
        machine.observers.start_cluster(index);
        for (rank, block) in (0..).zip(blocks) {
            block.start(threads);
            for &(reg, special) in &program.specials {
                let moves = matches!(
                    special,
                    Special::Block(_) | Special::Cluster(_) | Special::Multiprocessor
                );
                for warp in block.warps.iter_mut().filter(|_| is_new || moves) {
                    let value = |lane| grid.value(special, index, rank, warp.thread(lane) as u64);
                    warp.registers[reg] =
                        if moves { [value(0); LANES] } else { std::array::from_fn(value) };
                }
            }
        }
    };
    let describe = |blocks: &[Block], index: u64, (rank, (warp, fault)): cluster::Located| {
        let (warp, Fault { lane, error }) = (&blocks[rank].warps[warp], fault);
        error.at(format_args!(
            "kernel `{}`, block {}, thread {}, at {}",
            program.name,
            triple(grid.block(index, rank as u64)),
            triple(coordinates(warp.thread(lane) as u64, launch.block)),
            listing.describe(program.places[warp.pcs[lane] as usize]),
        ))
    };
    let mut indices = 0..clusters.into_iter().map(u64::from).product();
    let outcome = if launch.is_cooperative {
        let residents = indices.map(|index| {
            let mut blocks = new_cluster();
            start(&mut machine, &mut blocks, index, true);
            cooperative::Resident::new(&mut machine, index, blocks)
        });
        let residents = residents.collect();
        cooperative::run(&mut machine, residents, describe)
    } else {
        let mut blocks = new_cluster();
        indices.try_for_each(|index| {
            start(&mut machine, &mut blocks, index, index == 0);
            cluster::run(&mut machine, &mut blocks).map_err(|it| describe(&blocks, index, it))
        })
    };
    machine.observers.finish();
    outcome
}

/// The shape of a launch, from which the special registers follow.
pub struct Grid<'a> {
    pub launch: &'a Launch,
    /// All the shared memory of a block.
    pub shared: u64,
    /// The number of clusters along each axis.
    clusters: [u32; 3],
    /// The address of a cooperative grid's workspace, or 0.
    workspace: u64,
}

impl Grid<'_> {
    /// A block's coordinates in the grid.
    pub fn block(&self, cluster: u64, rank: u64) -> [u64; 3] {
        let extents = self.launch.cluster_extents();
        let (outer, inner) = (coordinates(cluster, self.clusters), coordinates(rank, extents));
        std::array::from_fn(|axis| outer[axis] * u64::from(extents[axis]) + inner[axis])
    }

    fn value(&self, special: Special, cluster: u64, rank: u64, thread: u64) -> u64 {
        let (launch, lane) = (self.launch, thread % LANES as u64);
        let (extents, size) = (launch.cluster_extents(), launch.cluster_size() as u64);
        match special {
            Special::Thread(axis) => coordinates(thread, launch.block)[axis],
            Special::BlockSize(axis) => launch.block[axis].into(),
            Special::Block(axis) => self.block(cluster, rank)[axis],
            Special::GridSize(axis) => launch.grid[axis].into(),
            Special::Cluster(axis) => coordinates(cluster, self.clusters)[axis],
            Special::ClusterCount(axis) => self.clusters[axis].into(),
            Special::BlockInCluster(axis) => coordinates(rank, extents)[axis],
            Special::ClusterSize(axis) => extents[axis].into(),
            Special::Rank => rank,
            Special::RankCount => size,
            Special::IsExplicitCluster => launch.cluster.is_some().into(),
            Special::Multiprocessor => {
                (cluster * size + rank) % u64::from(device::multiprocessors())
            }
            Special::MultiprocessorCount => device::multiprocessors().into(),
            Special::Lane => lane,
            Special::Warp => thread / LANES as u64,
            Special::LaneMask(wanted) => {
                let masks = [(1 << lane) - 1, 1 << lane, !1 << lane];
                masks.into_iter().zip(wanted).map(|(mask, wanted)| mask * u64::from(wanted)).sum()
            }
            Special::DynamicShared => launch.shared_bytes.into(),
            Special::TotalShared => self.shared,
            Special::Workspace(shift) => ((self.workspace >> shift) as u32).into(),
        }
    }
}
