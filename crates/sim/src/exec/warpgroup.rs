//! Instructions that wait for all four warps of a warpgroup.
//!
//! `wgmma` computes when it is issued. The shared memory that it read stays held until a wait
//! covers it, and writing there in the meantime is a fault.

use std::collections::VecDeque;

use super::warp::Warp;
use super::wgmma::Operands;
use super::{Fault, Machine, Outcome};
use crate::check::{Event, WgmmaIssue};
use crate::error::Error;
use crate::program::{LANES, Mask, Op, Program, Warpgroup, lanes};

const WARPS: usize = 4;

/// The most `wgmma` that a warpgroup may have in flight.
const MAX_UNFINISHED: usize = 1 << 16;

#[derive(Default)]
struct State {
    fenced: bool,
    committed: u64,
    /// The group of each unfinished `wgmma`, and the chunks of shared memory that it reads.
    unfinished: VecDeque<(u64, Vec<u16>)>,
    /// What `setmaxnreg` last set.
    registers: Option<u32>,
}

/// The warpgroups of a block.
#[derive(Default)]
pub struct Warpgroups(Vec<State>);

/// The warpgroup instruction at which a lane is parked.
fn waits_at<'a>(program: &'a Program, warp: &Warp, lane: usize) -> Option<&'a Warpgroup> {
    match warp.op(program, lane) {
        Op::Warpgroup(op) => Some(op),
        _ => None,
    }
}

/// The instruction that all these warps have come to, if they have.
fn converged_at<'a>(program: &'a Program, warps: &[Warp]) -> Outcome<Option<&'a Warpgroup>> {
    let first = warps.iter().find_map(|warp| {
        let lane = lanes(warp.parked).next()?;
        Some((warp, lane, waits_at(program, warp, lane)?))
    });
    let Some((first, lane, op)) = first else { return Ok(None) };
    let live: u32 = warps.iter().map(|warp| warp.live.count_ones()).sum();
    if live as usize != WARPS * LANES {
        let message = format!("this needs a whole warpgroup, which has only {live} threads");
        return Err(first.fault(lane, Error::illegal(message)));
    }
    let is_there = |warp: &Warp| {
        warp.lanes_at(warp.pcs[0], warp.parked) == Mask::MAX
            && (warp.pcs[0] == first.pcs[lane] || waits_at(program, warp, 0) == Some(op))
    };
    Ok(warps.iter().all(is_there).then_some(op))
}

impl Warpgroups {
    /// Runs the instructions that whole warpgroups wait at, and says whether there were any.
    pub fn update(&mut self, machine: &mut Machine, warps: &mut [Warp]) -> Outcome<bool> {
        let program = machine.program;
        self.0.resize_with(warps.len().div_ceil(WARPS), State::default);
        let mut progressed = false;
        for index in 0..self.0.len() {
            let range = index * WARPS..warps.len().min((index + 1) * WARPS);
            let Some(op) = converged_at(program, &warps[range.clone()])? else { continue };
            if let Warpgroup::SetMaxRegisters { count, grows: true } = *op
                && !self.can_grow(program, warps, index, count)
            {
                continue;
            }
            let members = &mut warps[range];
            self.0[index].run(op, members, machine)?;
            members.iter_mut().for_each(|warp| warp.release(Mask::MAX));
            progressed = true;
        }
        Ok(progressed)
    }

    /// Whether the block's other warpgroups have given up enough registers.
    fn can_grow(&self, program: &Program, warps: &[Warp], index: usize, count: u32) -> bool {
        let Some(start) = program.register_bound() else { return true };
        let warpgroups = self.0.iter().zip(warps.chunks(WARPS)).enumerate();
        let needs = warpgroups.map(|(i, (state, warps))| {
            let live = warps.iter().filter(|warp| warp.live != 0).count();
            live * if i == index { count } else { state.registers.unwrap_or(start) } as usize
        });
        needs.sum::<usize>() <= warps.len() * start as usize
    }
}

impl State {
    fn run(&mut self, op: &Warpgroup, warps: &mut [Warp], machine: &mut Machine) -> Outcome {
        let (shared, observers, first) =
            (machine.memory.own(), &mut machine.observers, warps[0].id);
        let fault = |error| Fault { warp: first, lane: 0, error };
        match *op {
            Warpgroup::Fence => self.fenced = true,
            Warpgroup::Commit => self.committed += 1,
            Warpgroup::Mma(ref mma) => {
                if !self.fenced {
                    let message = "no `wgmma.fence` came before the first `wgmma`";
                    return Err(fault(Error::illegal(message)));
                }
                if self.unfinished.len() >= MAX_UNFINISHED {
                    let message = format!("{MAX_UNFINISHED} `wgmma` were never waited for");
                    return Err(fault(Error::illegal(message)));
                }
                let operands = Operands::gather(mma, warps, &shared.bytes).map_err(fault)?;
                let (group, chunks) = (self.committed, &operands.chunks[..]);
                let issue = WgmmaIssue { warps, mma, group, shared: &shared.bytes, chunks };
                observers.notify(Event::Wgmma(&issue))?;
                operands.multiply(mma, warps).map_err(fault)?;
                shared.hold(chunks);
                self.unfinished.push_back((group, operands.chunks));
            }
            Warpgroup::Wait(allowed) => {
                let covered = self.committed.saturating_sub(allowed.into());
                observers.notify(Event::WgmmaWait { warps, groups: covered })?;
                while let Some((_, chunks)) = self.unfinished.pop_front_if(|it| it.0 < covered) {
                    shared.release(&chunks);
                }
            }
            Warpgroup::SetMaxRegisters { count, grows } => {
                let backward = |&now: &u32| if grows { count < now } else { count > now };
                if let Some(now) = self.registers.replace(count).filter(backward) {
                    let verb = if grows { "raise" } else { "lower" };
                    let message = format!("this cannot {verb} {now} registers to {count}");
                    return Err(fault(Error::illegal(message)));
                }
            }
        }
        Ok(())
    }
}
