//! Runs a grid: one cluster after another, or in turns if they cooperate, and in a cluster one warp
//! at a time.
//!
//! A warp keeps its turn until it waits, ends, fails a wait on an mbarrier, or has gone round loops
//! for long enough that it may be spinning on another warp. The order depends on nothing but the
//! kernel and its input.

mod barrier;
mod bulk;
mod check;
mod cluster;
mod collective;
mod deadlock;
mod describe;
mod grid;
mod host;
mod matrix;
mod mbarrier;
mod memory;
mod printf;
mod shared;
mod tile;
mod traffic;
mod transfer;
mod warp;
mod warpgroup;
mod wgmma;

pub use memory::Memory;

use check::{Checker, Names};
use cluster::Block;
use traffic::Traffic;
use warp::Warp;

use crate::decode::Listing;
use crate::error::{Error, ErrorKind, Result};
use crate::interrupt::Interrupts;
use crate::launch::Launch;
use crate::program::{LANES, Program, Special};
use crate::{device, report};

/// An error, and the lane that caused it. The lane's program counter is at the instruction.
struct Fault {
    lane: usize,
    error: Error,
}

impl Fault {
    fn new(lane: usize, kind: ErrorKind, message: impl Into<String>) -> Fault {
        Fault { lane, error: Error::new(kind, message) }
    }
}

/// What the warps of a cluster share.
struct Machine<'a, 'm> {
    program: &'a Program,
    listing: &'a Listing,
    memory: Memory<'m>,
    /// The number of instructions run so far.
    clock: u64,
    limit: u64,
    checker: Option<Checker<'a>>,
    traffic: Option<Traffic>,
    interrupts: Interrupts,
}

fn triple([x, y, z]: [u64; 3]) -> String {
    format!("({x}, {y}, {z})")
}

/// The coordinates of the element with this index; x varies fastest.
fn coordinates(index: u64, extents: [u32; 3]) -> [u64; 3] {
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
    let shape = Shape { launch, shared, clusters, workspace };
    let names =
        Names { program, listing, shape: &shape, cluster: 0, warps: threads.div_ceil(LANES) };
    let (traffic, interrupts) = (report::is_wanted().then(Traffic::default), Interrupts::default());
    let checker = is_checked.then(|| Checker::new(names));
    let mut machine =
        Machine { program, listing, memory, clock: 0, limit, checker, traffic, interrupts };
    machine.memory.has_clusters = launch.cluster.is_some();
    let new_block = |rank| {
        Block::new((0..threads.div_ceil(LANES)).map(|i| Warp::new(i, rank, program)).collect())
    };
    let new_cluster = || (0..launch.cluster_size() as u64).map(new_block).collect::<Vec<_>>();
    let start = |machine: &mut Machine, blocks: &mut [Block], index: u64, is_new: bool| {
        machine.clock = 0;
        machine.memory.start(blocks.len(), shared as usize, program.local as usize, threads);
        machine.checker.iter_mut().for_each(|checker| checker.start(index));
        for (rank, block) in (0..).zip(blocks) {
            block.start(threads);
            for &(reg, special) in &program.specials {
                let moves = matches!(
                    special,
                    Special::Block(_) | Special::Cluster(_) | Special::Multiprocessor
                );
                for warp in block.warps.iter_mut().filter(|_| is_new || moves) {
                    let value = |lane| shape.value(special, index, rank, warp.thread(lane) as u64);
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
            triple(shape.block(index, rank as u64)),
            triple(coordinates(warp.thread(lane) as u64, launch.block)),
            listing.describe(program.places[warp.pcs[lane] as usize]),
        ))
    };
    let mut indices = 0..clusters.into_iter().map(u64::from).product();
    let outcome = if launch.is_cooperative {
        let residents = indices.map(|index| {
            let mut blocks = new_cluster();
            start(&mut machine, &mut blocks, index, true);
            grid::Resident::new(&mut machine, index, blocks)
        });
        let residents = residents.collect();
        grid::run(&mut machine, residents, describe)
    } else {
        let mut blocks = new_cluster();
        indices.try_for_each(|index| {
            start(&mut machine, &mut blocks, index, index == 0);
            cluster::run(&mut machine, &mut blocks).map_err(|it| describe(&blocks, index, it))
        })
    };
    if let Some(traffic) = machine.traffic {
        report::publish(&traffic.into_lines(program, listing));
    }
    outcome
}

/// What the special registers follow from.
struct Shape<'a> {
    launch: &'a Launch,
    /// All the shared memory of a block.
    shared: u64,
    /// The number of clusters along each axis.
    clusters: [u32; 3],
    /// The address of a cooperative grid's workspace, or 0.
    workspace: u64,
}

impl Shape<'_> {
    /// A block's coordinates in the grid.
    fn block(&self, cluster: u64, rank: u64) -> [u64; 3] {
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
