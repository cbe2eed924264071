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
mod thread;
pub mod tile;
mod transfer;
pub mod warp;
mod warpgroup;
pub mod wgmma;

pub use memory::Memory;

use cluster::Block;

use crate::check::Observers;
use crate::context::Context;
use crate::error::{Error, Result};
use crate::interrupt::Interrupts;
use crate::program::Program;

/// An error, and the lane that caused it. The lane's program counter is at the instruction.
pub struct Fault {
    /// The index of the lane's warp in the cluster.
    pub warp: usize,
    pub lane: usize,
    pub error: Error,
}

pub type Outcome<T = ()> = Result<T, Fault>;

/// What the warps of a cluster share.
pub struct Machine<'a, 'm> {
    program: &'a Program,

    memory: Memory<'m>,
    /// The number of instructions run so far.
    clock: u64,
    limit: u64,
    observers: Observers<'a>,
    interrupts: Interrupts,
}

impl Machine<'_, '_> {
    /// Gets memory, observers and blocks ready for the cluster with this index.
    fn start_cluster(&mut self, index: u64, blocks: &mut [Block]) {
        self.clock = 0;
        self.observers.start_cluster(index);
        let context = &self.observers.context;
        self.memory.start(context);
        blocks.iter_mut().for_each(|block| block.start(context));
        for (preset, &reg) in self.program.presets.iter().filter(|it| it.0.depends_on_cluster()) {
            for warp in blocks.iter_mut().flat_map(|block| &mut block.warps) {
                warp.registers[reg] = preset.row(context, warp.rank, warp.index);
            }
        }
    }

    /// Says where in the cluster that runs a fault has happened.
    fn locate(&self, blocks: &[Block], Fault { warp, lane, error }: Fault) -> Error {
        let context = &self.observers.context;
        let (rank, index) = (warp / context.warps_per_block(), warp % context.warps_per_block());
        let place = self.program.places[blocks[rank].warps[index].pcs[lane] as usize];
        let (block, thread) = (context.block(rank), context.thread_in_block(warp, lane));
        let (name, instruction) = (&self.program.name, context.listing.describe(place));
        error.at(format_args!("kernel `{name}`, {block}, {thread}, at {instruction}"))
    }
}

pub fn run(context: Context, limit: u64, is_checked: bool, memory: Memory) -> Result<()> {
    let (observers, interrupts) = (Observers::new(context, is_checked), Interrupts::default());
    let mut machine =
        Machine { program: context.program, memory, clock: 0, limit, observers, interrupts };
    let mut indices = 0..context.clusters().into_iter().map(u64::from).product();
    let outcome = if context.launch.is_cooperative {
        cooperative::run(&mut machine, indices)
    } else {
        let mut blocks = Block::cluster(&context);
        indices.try_for_each(|index| {
            machine.start_cluster(index, &mut blocks);
            cluster::run(&mut machine, &mut blocks).map_err(|fault| machine.locate(&blocks, fault))
        })
    };
    machine.observers.finish();
    outcome
}
