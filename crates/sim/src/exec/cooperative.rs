//! Runs a cooperative grid: all its clusters are in flight, and each has a round in turn.

use std::hash::{Hash, Hasher};

use rustc_hash::FxHasher;

use super::cluster::{self, Block};
use super::shared::Shared;
use super::{Fault, Machine};
use crate::check::Checks;
use crate::error::{Error, ErrorKind, Result};
use crate::program::{Program, Reg, lanes};

/// After this many rounds with no write, the grid is watched for a state that repeats.
const QUIET_ROUNDS: u64 = 8;

/// A cluster in flight.
#[derive(Default)]
struct Resident {
    index: u64,
    blocks: Vec<Block>,
    shared: Vec<Shared>,
    local: Vec<u8>,
    checks: Option<Checks>,
    idle: u32,
}

impl Resident {
    /// Starts the cluster with this index, and takes it over from the machine.
    fn new(machine: &mut Machine, index: u64) -> Self {
        let mut blocks = Block::cluster(&machine.observers.context);
        machine.start_cluster(index, &mut blocks);

        let checks = machine.observers.checks.as_ref().map(|_| Checks::default());
        let mut resident = Resident { index, blocks, checks, ..Resident::default() };
        resident.swap(machine);
        resident
    }

    /// Changes places with the cluster that the machine holds.
    fn swap(&mut self, machine: &mut Machine) {
        std::mem::swap(&mut machine.memory.shared, &mut self.shared);
        std::mem::swap(&mut machine.memory.local, &mut self.local);
        std::mem::swap(&mut machine.observers.checks, &mut self.checks);
        machine.observers.context.cluster = self.index;
    }
}

/// Runs the clusters with these indices to their end.
pub fn run(machine: &mut Machine, indices: std::ops::Range<u64>) -> Result<()> {
    let mut residents: Vec<_> = indices.map(|index| Resident::new(machine, index)).collect();
    let (all, mut quiet, mut seen) = (residents.len(), 0_u64, None);
    while !residents.is_empty() {
        let (writes, mut running) = (machine.memory.writes, Vec::with_capacity(residents.len()));
        for mut it in residents {
            it.swap(machine);
            let outcome = cluster::round(machine, &mut it.blocks, &mut it.idle);
            it.swap(machine);
            if !outcome.map_err(|fault| machine.locate(&it.blocks, fault))? {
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
            machine.observers.context.cluster = first.index;
            return Err(machine.locate(&first.blocks, spinning(first, residents.len(), all)));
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
fn spinning(resident: &Resident, left: usize, all: usize) -> Fault {
    let mut warps = resident.blocks.iter().flat_map(|block| &block.warps);
    let (warp, lane) =
        warps.find_map(|it| Some((it.id, lanes(it.runnable()).next()?))).unwrap_or_default();
    let size = resident.blocks.len();
    let message = format!(
        "deadlock; {} of the grid's {} blocks have not ended, and they wait for a write that none \
         of them makes, as at a grid barrier that some block does not come to",
        left * size,
        all * size
    );
    Fault { warp, lane, error: Error::new(ErrorKind::Deadlock, message) }
}
