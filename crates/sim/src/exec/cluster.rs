//! Runs the blocks of one cluster, in rounds that give each warp a turn.

use super::barrier::Barriers;
use super::warp::Warp;
use super::warpgroup::Warpgroups;
use super::{Fault, Machine, deadlock};
use crate::check::Event;
use crate::error::ErrorKind;
use crate::program::{Mask, Op, lanes};

/// After this many rounds in which every turn ended in a failed wait on an mbarrier and nothing was
/// written, the waits count as endless.
const MAX_IDLE_ROUNDS: u32 = 1 << 14;

/// The instructions that the other warps may run to show why a read found uninitialised memory.
const GRACE: u64 = 1 << 22;

pub struct Block {
    pub warps: Vec<Warp>,
    pub barriers: Barriers,
    warpgroups: Warpgroups,
}

/// A fault, after the rank of its block and the index of its warp.
pub type Located = (usize, (usize, Fault));

/// What the warps did in a round.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
enum Activity {
    None,
    Polling,
    Progress,
}

impl Block {
    pub fn new(warps: Vec<Warp>) -> Block {
        Block { warps, barriers: Barriers::default(), warpgroups: Warpgroups::default() }
    }

    pub fn start(&mut self, threads: usize) {
        self.warps.iter_mut().for_each(|warp| warp.start(threads));
        (self.barriers, self.warpgroups) = Default::default();
    }

    fn round(&mut self, machine: &mut Machine) -> Result<Activity, (usize, Fault)> {
        let warps = &mut self.warps[..];
        let mut activity = Activity::None;
        for index in 0..warps.len() {
            warps[index].poll = None;
            if warps[index].runnable() != 0 {
                if machine.interrupts.poll() {
                    let lane = warps[index].runnable().trailing_zeros() as usize;
                    return Err((index, Fault::new(lane, ErrorKind::Interrupted, "interrupted")));
                }
                let start = machine.clock;
                warps[index].run(machine).map_err(|fault| (index, fault))?;
                machine.interrupts.count(machine.clock - start);
                self.barriers.update(machine, warps, index)?;
                let polled = warps[index].poll.is_some();
                activity =
                    activity.max(if polled { Activity::Polling } else { Activity::Progress });
            }
        }
        if self.warpgroups.update(machine, warps)? {
            activity = Activity::Progress;
        }
        if warps.iter().all(|warp| warp.live == 0) {
            for warp in warps {
                warp.finish_stores(machine).map_err(|fault| (warp.index, fault))?;
            }
            machine.memory.own().exited = true;
        }
        Ok(activity)
    }
}

/// Completes the cluster's barrier if every live thread has arrived, and lets those that wait for a
/// complete one go on. Says whether there were any.
fn update_barrier(machine: &mut Machine, blocks: &mut [Block]) -> Result<bool, Located> {
    let Machine { program, observers, .. } = machine;
    let mut warps = blocks.iter().flat_map(|block| &block.warps);
    let complete = warps.all(|warp| warp.live & !warp.arrived == 0);
    if complete {
        observers.notify(Event::ClusterBarrierComplete(blocks))?;
    }
    let mut released = false;
    for warp in blocks.iter_mut().flat_map(|block| &mut block.warps) {
        if complete {
            warp.admitted |= std::mem::take(&mut warp.arrived);
        }
        let waiting = lanes(warp.parked & warp.admitted)
            .filter(|&lane| matches!(warp.op(program, lane), Op::ClusterWait));
        let waiting: Mask = waiting.map(|lane| 1 << lane).sum();
        warp.admitted &= !waiting;
        warp.release(waiting);
        if waiting != 0 {
            observers.notify(Event::ClusterWait(warp))?;
            released = true;
        }
    }
    Ok(released)
}

pub fn run(machine: &mut Machine, blocks: &mut [Block]) -> Result<(), Located> {
    let mut idle = 0;
    while !round(machine, blocks, &mut idle)? {}
    Ok(())
}

/// Gives each warp a turn, and says whether all have ended. `idle` counts rounds without progress.
pub fn round(machine: &mut Machine, blocks: &mut [Block], idle: &mut u32) -> Result<bool, Located> {
    take_turns(machine, blocks, idle).map_err(|found| match found.1.1.error.kind() {
        ErrorKind::Race | ErrorKind::Uninitialised => trace_back(machine, blocks, found),
        _ => found,
    })
}

fn take_turns(
    machine: &mut Machine,
    blocks: &mut [Block],
    idle: &mut u32,
) -> Result<bool, Located> {
    let (mut activity, writes) = (Activity::None, machine.memory.writes);
    for (rank, block) in blocks.iter_mut().enumerate() {
        machine.memory.rank = rank;
        if !machine.memory.own().exited {
            activity = activity.max(block.round(machine).map_err(|fault| (rank, fault))?);
        }
    }
    if machine.memory.shared.iter().all(|shared| shared.exited) {
        return Ok(true);
    }
    if update_barrier(machine, blocks)? || machine.memory.writes != writes {
        activity = Activity::Progress;
    }
    *idle = if activity == Activity::Progress { 0 } else { *idle + 1 };
    if activity == Activity::None || *idle > MAX_IDLE_ROUNDS {
        return Err(deadlock::describe(machine, blocks));
    }
    Ok(false)
}

/// Looks for the cause of a race or of a read of uninitialised memory. The write may be just about
/// to come, from a warp that has not had its turn; and the barrier between them may be divergent.
fn trace_back(machine: &mut Machine, blocks: &mut [Block], mut found: Located) -> Located {
    let kind = |(_, (_, fault)): &Located| fault.error.kind();
    let (end, mut idle) = (machine.clock + GRACE, 0);
    let mut culprit = (kind(&found) == ErrorKind::Uninitialised).then_some((found.0, found.1.0));
    while let Some((rank, index)) = culprit.filter(|_| machine.clock < end) {
        blocks[rank].warps[index].is_halted = true;
        culprit = match take_turns(machine, blocks, &mut idle) {
            Ok(false) => culprit,
            Ok(true) => None,
            Err(other) if kind(&other) == ErrorKind::Uninitialised => Some((other.0, other.1.0)),
            Err(other) => {
                if matches!(kind(&other), ErrorKind::Race | ErrorKind::Interrupted) {
                    found = other;
                }
                None
            }
        };
    }
    let (rank, (index, Fault { lane, .. })) = found;
    let warps = &blocks[rank].warps;
    if kind(&found) == ErrorKind::Interrupted {
        return found;
    }
    let diagnosis = machine.observers.notify(Event::Diagnose { warps, warp: &warps[index], lane });
    diagnosis.map_or_else(Into::into, |()| found)
}
