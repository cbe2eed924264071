//! Runs the blocks of one cluster, in rounds that give each warp a turn.

use super::barrier::Barriers;
use super::warp::Warp;
use super::warpgroup::Warpgroups;
use super::{Fault, Machine, Outcome, deadlock};
use crate::check::Event;
use crate::context::Context;
use crate::error::{Error, ErrorKind};
use crate::program::{Mask, Op, lanes};

/// After this many rounds in which every turn ended in a failed wait on an mbarrier and nothing was
/// written, the waits count as endless.
const MAX_IDLE_ROUNDS: u32 = 1 << 14;

/// The instructions that the other warps may run to show why a read found uninitialised memory.
const GRACE: u64 = 1 << 22;

#[derive(Default)]
pub struct Block {
    pub warps: Vec<Warp>,
    pub barriers: Barriers,
    warpgroups: Warpgroups,
}

/// What the warps did in a round.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
enum Activity {
    None,
    Polling,
    Progress,
}

impl Block {
    /// The blocks of a cluster.
    pub fn cluster(context: &Context) -> Vec<Block> {
        let warps = |rank| (0..context.warps_per_block()).map(move |i| Warp::new(i, rank, context));
        let block = |rank| Block { warps: warps(rank).collect(), ..Block::default() };
        (0..context.blocks_per_cluster()).map(block).collect()
    }

    pub fn start(&mut self, context: &Context) {
        self.warps.iter_mut().for_each(|warp| warp.start(context.threads_per_block()));
        (self.barriers, self.warpgroups) = Default::default();
    }

    fn round(&mut self, machine: &mut Machine) -> Outcome<Activity> {
        let warps = &mut self.warps[..];
        let mut activity = Activity::None;
        for index in 0..warps.len() {
            warps[index].poll = None;
            if warps[index].runnable() != 0 {
                if machine.interrupts.poll() {
                    let lane = warps[index].runnable().trailing_zeros() as usize;
                    let error = Error::new(ErrorKind::Interrupted, "interrupted");
                    return Err(warps[index].fault(lane, error));
                }
                let start = machine.clock;
                warps[index].run(machine)?;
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
            warps.iter_mut().try_for_each(|warp| warp.finish_stores(machine))?;
            machine.memory.own().exited = true;
        }
        Ok(activity)
    }
}

/// Completes the cluster's barrier if every live thread has arrived, and lets those that wait for a
/// complete one go on. Says whether there were any.
fn update_barrier(machine: &mut Machine, blocks: &mut [Block]) -> Outcome<bool> {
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

pub fn run(machine: &mut Machine, blocks: &mut [Block]) -> Outcome {
    let mut idle = 0;
    while !round(machine, blocks, &mut idle)? {}
    Ok(())
}

/// Gives each warp a turn, and says whether all have ended. `idle` counts rounds without progress.
pub fn round(machine: &mut Machine, blocks: &mut [Block], idle: &mut u32) -> Outcome<bool> {
    take_turns(machine, blocks, idle).map_err(|found| match found.error.kind() {
        ErrorKind::Race | ErrorKind::Uninitialised => trace_back(machine, blocks, found),
        _ => found,
    })
}

fn take_turns(machine: &mut Machine, blocks: &mut [Block], idle: &mut u32) -> Outcome<bool> {
    let (mut activity, writes) = (Activity::None, machine.memory.writes);
    for (rank, block) in blocks.iter_mut().enumerate() {
        machine.memory.rank = rank;
        if !machine.memory.own().exited {
            activity = activity.max(block.round(machine)?);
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
fn trace_back(machine: &mut Machine, blocks: &mut [Block], mut found: Fault) -> Fault {
    let (end, mut idle, size) = (machine.clock + GRACE, 0, blocks[0].warps.len());
    let mut culprit = (found.error.kind() == ErrorKind::Uninitialised).then_some(found.warp);
    while let Some(id) = culprit.filter(|_| machine.clock < end) {
        blocks[id / size].warps[id % size].is_halted = true;
        match take_turns(machine, blocks, &mut idle).map_err(|other| (other.error.kind(), other)) {
            Ok(false) => {}
            Err((ErrorKind::Uninitialised, other)) => culprit = Some(other.warp),
            Err((ErrorKind::Interrupted, other)) => return other,
            Err((ErrorKind::Race, other)) => (found, culprit) = (other, None),
            _ => break,
        }
    }
    let warps = &blocks[found.warp / size].warps;
    let event = Event::Diagnose { warps, warp: &warps[found.warp % size], lane: found.lane };
    machine.observers.notify(event).err().unwrap_or(found)
}
