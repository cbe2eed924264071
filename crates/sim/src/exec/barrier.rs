//! The sixteen barriers of a block. They count warps: one arrives when all its live lanes have.

use super::collective::tally;
use super::warp::Warp;
use super::{Machine, Outcome};
use crate::check::Event;
use crate::error::Error;
use crate::program::{LANES, Op, Program, lanes};

#[derive(Clone, Copy, Default)]
struct State {
    arrived: usize,
    /// Absent when every warp that has not exited is expected.
    expected: Option<usize>,
    /// The warps that wait, as a mask.
    waiting: u32,
    /// For `bar.red`, the threads that voted, and those that voted true.
    votes: (u32, u32),
}

#[derive(Default)]
pub struct Barriers([State; 16]);

/// The barrier at which a lane is parked.
fn barrier_id(program: &Program, warp: &Warp, lane: usize) -> Option<usize> {
    match warp.op(program, lane) {
        Op::Barrier(barrier) => Some(warp.registers[barrier.id][lane] as u32 as usize),
        _ => None,
    }
}

fn live_warps(warps: &[Warp]) -> usize {
    warps.iter().filter(|warp| warp.live != 0).count()
}

impl Barriers {
    /// Takes note of what a warp did in its turn, and completes the barriers that are full.
    pub fn update(&mut self, machine: &mut Machine, warps: &mut [Warp], index: usize) -> Outcome {
        if warps[index].runnable() != 0 {
            return Ok(());
        }
        self.arrive(machine, &mut warps[index])?;
        let Machine { program, observers, .. } = machine;
        let live = live_warps(warps);
        for (id, state) in self.0.iter_mut().enumerate() {
            if state.arrived == 0 || state.arrived < state.expected.unwrap_or(live) {
                continue;
            }
            let State { waiting, votes: (all, yes), expected, .. } = std::mem::take(state);
            let is_whole_block = expected.is_none();
            let event = Event::BarrierComplete { warps, barrier: id, waiting, is_whole_block };
            observers.notify(event)?;
            for index in lanes(waiting) {
                let warp = &mut warps[index];
                for lane in lanes(warp.live) {
                    if let Op::Barrier(barrier) = warp.op(program, lane)
                        && let Some((vote, dst, _)) = barrier.vote
                    {
                        warp.registers[dst][lane] = tally(vote, yes, all);
                    }
                }
                warp.at_barrier = false;
                warp.release(warp.live);
            }
        }
        Ok(())
    }

    /// Counts a warp that cannot run, if all its lanes are at one barrier.
    fn arrive(&mut self, machine: &mut Machine, warp: &mut Warp) -> Outcome {
        let (program, warps) = (machine.program, machine.observers.context.warps_per_block());
        let Some(first) = lanes(warp.live).next() else { return Ok(()) };
        let Op::Barrier(barrier) = warp.op(program, first) else { return Ok(()) };
        let id = warp.registers[barrier.id][first] as u32 as usize;
        if lanes(warp.live).any(|lane| barrier_id(program, warp, lane) != Some(id)) {
            return Ok(());
        }
        let illegal = |message| warp.fault(first, Error::illegal(message));
        let state = self.0.get_mut(id);
        let state = state.ok_or_else(|| illegal(format!("barrier {id} is not one of 0 to 15")))?;
        let threads = barrier.threads.map(|reg| warp.registers[reg][first] as u32 as usize);
        if let Some(threads) = threads.filter(|&n| n == 0 || !n.is_multiple_of(LANES)) {
            return Err(illegal(format!("{threads} threads are not a whole number of warps")));
        }
        let expected = threads.map(|threads| threads / LANES);
        let (mine, theirs) = (expected.unwrap_or(warps), state.expected.unwrap_or(warps));
        if state.arrived > 0 && mine != theirs {
            let (mine, theirs) = (mine * LANES, theirs * LANES);
            return Err(illegal(format!(
                "barrier {id} is waiting for {theirs} threads, but this warp says {mine}"
            )));
        }
        machine.observers.notify(Event::BarrierArrive { warp, barrier: id })?;
        state.expected = expected;
        state.arrived += 1;
        if !barrier.waits {
            warp.release(warp.live);
            return Ok(());
        }
        for lane in lanes(warp.live) {
            if let Op::Barrier(barrier) = warp.op(program, lane)
                && let Some((_, _, predicate)) = barrier.vote
            {
                state.votes.0 += 1;
                state.votes.1 += warp.registers[predicate][lane] as u32 & 1;
            }
        }
        state.waiting |= 1 << warp.index;
        warp.at_barrier = true;
        Ok(())
    }

    /// How many threads have reached a barrier of a block's `warps`, and how many must reach it.
    pub fn progress(&self, id: usize, warps: &[Warp]) -> (usize, usize) {
        let State { arrived, expected, .. } = self.0[id];
        (arrived * LANES, expected.unwrap_or(live_warps(warps)) * LANES)
    }
}
