//! Runs a cooperative grid: all its clusters are in flight, and each has a round in turn.

use std::hash::{Hash, Hasher};

use rustc_hash::FxHasher;

use super::cluster::{self, Block, Located};
use super::memory::SuspendedMemory;
use super::{Fault, Machine};
use crate::check::Checks;
use crate::error::{Error, ErrorKind, Result};
use crate::program::{Program, Reg};

/// After this many rounds with no write, the grid is watched for a state that repeats.
const QUIET_ROUNDS: u64 = 8;

/// A cluster in flight.
pub struct Resident {
    index: u64,
    blocks: Vec<Block>,
    memory: SuspendedMemory,
    checks: Option<Checks>,
    idle: u32,
}

impl Resident {
    /// Takes over the cluster that the machine has just started.
    pub fn new(machine: &mut Machine, index: u64, blocks: Vec<Block>) -> Self {
        let memory = SuspendedMemory::default();
        let checks = machine.observers.checks.as_ref().map(|_| Checks::default());
        let mut resident = Resident { index, blocks, memory, checks, idle: 0 };
        resident.swap(machine);
        resident
    }

    /// Changes places with the cluster that the machine holds.
    fn swap(&mut self, machine: &mut Machine) {
        machine.memory.swap(&mut self.memory);
        std::mem::swap(&mut machine.observers.checks, &mut self.checks);
        machine.observers.context.cluster = self.index;
    }
}

/// Runs the clusters to their end. `describe` places a fault of the cluster with an index.
pub fn run(
    machine: &mut Machine,
    mut residents: Vec<Resident>,
    describe: impl Fn(&[Block], u64, Located) -> Error,
) -> Result<()> {
    let (all, mut quiet, mut seen) = (residents.len(), 0_u64, None);
    while !residents.is_empty() {
        let (writes, mut running) = (machine.memory.writes, Vec::with_capacity(residents.len()));
        for mut it in residents {
            it.swap(machine);
            let outcome = cluster::round(machine, &mut it.blocks, &mut it.idle);
            it.swap(machine);
            if !outcome.map_err(|fault| describe(&it.blocks, it.index, fault))? {
                running.push(it);
            }
        }
        residents = running;
        quiet = if machine.memory.writes == writes { quiet + 1 } else { 0 };
        // Local memory is a thread's state too, and is not compared.
        if quiet < QUIET_ROUNDS || machine.program.local > 0 {
            seen = None;
            continue;
        }
        let state = Some(fingerprint(machine.program, &residents));
        if let (true, Some(first)) = (state == seen, residents.first()) {
            return Err(describe(
                &first.blocks,
                first.index,
                spinning(first, residents.len(), all),
            ));
        }
        // Comparing with the state at each power of two finds a cycle of any length.
        if quiet.is_power_of_two() {
            seen = state;
        }
    }
    Ok(())
}

fn fingerprint(program: &Program, residents: &[Resident]) -> u64 {
    let mut hasher = FxHasher::default();
    for warp in residents.iter().flat_map(|it| &it.blocks).flat_map(|block| &block.warps) {
        (warp.pcs, warp.live, warp.parked, warp.deferred, warp.arrived, warp.admitted)
            .hash(&mut hasher);
        (0..program.registers).for_each(|index| warp.registers[Reg(index)].hash(&mut hasher));
    }
    hasher.finish()
}

/// The fault of a grid that repeats itself, placed at a thread that spins.
fn spinning(resident: &Resident, left: usize, all: usize) -> Located {
    let warps = resident.blocks.iter().enumerate();
    let mut warps = warps.flat_map(|(rank, block)| block.warps.iter().map(move |it| (rank, it)));
    let (rank, warp, lane) = warps
        .find(|(_, warp)| warp.runnable() != 0)
        .map_or((0, 0, 0), |(rank, it)| (rank, it.index, it.runnable().trailing_zeros() as usize));
    let size = resident.blocks.len();
    let message = format!(
        "deadlock; {} of the grid's {} blocks have not ended, and they wait for a write that none \
         of them makes, as at a grid barrier that some block does not come to",
        left * size,
        all * size
    );
    (rank, (warp, Fault::new(lane, ErrorKind::Deadlock, message)))
}
