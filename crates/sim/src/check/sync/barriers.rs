//! Finds barriers that some threads of a block go around.
//!
//! A barrier does not wait for threads that have exited. That is fine for a thread that returns
//! early, and a mistake for one that skips the barrier and goes on with the work after it.

use rustc_hash::FxHashMap;

use crate::check::{Context, Event, Observer, Outcome};
use crate::error::{Error, ErrorKind};
use crate::exec::Fault;
use crate::exec::warp::Warp;
use crate::program::{Instruction, LANES, Mask, Op, lanes};

#[derive(Default)]
pub struct DivergentBarriers {
    /// For each lane of each warp, the last instruction with which it wrote to memory.
    last_writes: Vec<[Option<u32>; LANES]>,
    /// For each block, the first two different instructions at which its warps passed a barrier.
    mismatches: Vec<Option<[u32; 2]>>,
    /// The results of [`reachable_after`], by instruction.
    reachable: FxHashMap<u32, Vec<bool>>,
}

impl Observer for DivergentBarriers {
    #[inline(always)]
    fn observe(&mut self, event: &Event, context: &Context) -> Outcome {
        match *event {
            Event::ClusterStart => {
                self.last_writes = vec![[None; LANES]; context.warps_per_cluster()];
                self.mismatches = vec![None; context.blocks_per_cluster()];
            }
            Event::Execute(at, Op::Store(_) | Op::Atomic(_) | Op::CopyAsync(_) | Op::Bulk(_)) => {
                let last_writes = &mut self.last_writes[at.warp.id];
                lanes(at.active).for_each(|lane| last_writes[lane] = Some(at.pc));
            }
            Event::BarrierArrive { warp, .. } => self.arrive(warp, context)?,
            Event::BarrierComplete { warps, waiting, is_whole_block: true, .. } => {
                self.complete(warps, waiting, context)?;
            }
            Event::Diagnose { warps, warp, lane } => self.diagnose(warps, warp, lane, context)?,
            _ => {}
        }
        Ok(())
    }
}

fn first_live_lane(warp: &Warp) -> usize {
    warp.live.trailing_zeros() as usize
}

/// For each instruction, whether it can run after the one at `start`.
fn reachable_after(code: &[Instruction], start: u32) -> Vec<bool> {
    let (mut reached, mut work) = (vec![false; code.len()], vec![start as usize]);
    while let Some(pc) = work.pop() {
        let (jump, falls_through) = match code[pc].op {
            Op::Branch(target) => (Some(target as usize), false),
            Op::Exit | Op::Fail(_) => (None, false),
            _ => (None, true),
        };
        let next = (falls_through || code[pc].guard.is_some()).then_some(pc + 1);
        let successors = jump.into_iter().chain(next);
        work.extend(successors.filter(|&to| !std::mem::replace(&mut reached[to], true)));
    }
    reached
}

impl DivergentBarriers {
    fn reachable_after(&mut self, start: u32, context: &Context) -> &[bool] {
        self.reachable.entry(start).or_insert_with(|| reachable_after(&context.program.code, start))
    }

    /// Fails if a warp's lanes are at different instructions, and one of those is `.aligned`.
    fn arrive(&mut self, warp: &Warp, context: &Context) -> Outcome {
        let lane = first_live_lane(warp);
        let is_aligned =
            |lane| matches!(warp.op(context.program, lane), Op::Barrier(it) if it.is_aligned);
        if let Some(other) = lanes(warp.live & !warp.lanes_at(warp.pcs[lane], warp.live)).next()
            && (is_aligned(lane) || is_aligned(other))
        {
            let (thread, line) = (context.thread(warp.id, other), context.line(warp.pcs[other]));
            let message = format!(
                "a divergent barrier: {thread} of the same warp waits at {line} instead; a warp's \
                 threads must all come to the same barrier"
            );
            return Err(warp.fault(lane, Error::new(ErrorKind::DivergentBarrier, message)));
        }
        self.check_exited(warp, warp, context)
    }

    /// Checks the warps that have exited, when a barrier of the whole block completes without them.
    fn complete(&mut self, warps: &[Warp], waiting: Mask, context: &Context) -> Outcome {
        let Some(waiter) = lanes(waiting).next().map(|index| &warps[index]) else { return Ok(()) };
        for exited in warps.iter().filter(|warp| warp.live == 0) {
            self.check_exited(waiter, exited, context)?;
        }
        let pc = |warp: &Warp| warp.pcs[first_live_lane(warp)];
        let other = lanes(waiting).map(|index| pc(&warps[index])).find(|&it| it != pc(waiter));
        let mismatch = &mut self.mismatches[waiter.rank];
        *mismatch = mismatch.or(other.map(|other| [pc(waiter), other]));
        Ok(())
    }

    /// Fails if a lane of `other` has exited after a write that follows the barrier of `waiter`.
    fn check_exited(&mut self, waiter: &Warp, other: &Warp, context: &Context) -> Outcome {
        let lane = first_live_lane(waiter);
        for exited in lanes(!other.live) {
            if let Some(pc) = self.last_writes[other.id][exited]
                && self.reachable_after(waiter.pcs[lane], context)[pc as usize]
            {
                return Err(self.bypassed((waiter, lane), (other, exited), pc, context));
            }
        }
        Ok(())
    }

    /// Fails if a thread with a fault is past its last barrier, while others wait at one before it.
    fn diagnose(&mut self, warps: &[Warp], warp: &Warp, lane: usize, context: &Context) -> Outcome {
        let (program, pc) = (context.program, warp.pcs[lane]);
        let mut ahead = program.code.iter().zip(self.reachable_after(pc, context));
        if ahead.any(|(it, &is_ahead)| is_ahead && matches!(it.op, Op::Barrier(_))) {
            return Ok(());
        }
        let mut parked = warps.iter().flat_map(|warp| lanes(warp.parked).map(move |it| (warp, it)));
        let waiter = parked.find(|&(warp, lane)| {
            matches!(warp.op(program, lane), Op::Barrier(it) if it.threads.is_none())
                && self.reachable_after(warp.pcs[lane], context)[pc as usize]
        });
        waiter.map_or(Ok(()), |waiter| Err(self.bypassed(waiter, (warp, lane), pc, context)))
    }

    /// Reports a thread that waits at a barrier, while another has gone around it to `pc`.
    fn bypassed(
        &self,
        (waiter, lane): (&Warp, usize),
        (other, other_lane): (&Warp, usize),
        pc: u32,
        context: &Context,
    ) -> Fault {
        let (thread, line) = (context.thread(other.id, other_lane), context.line(pc));
        let mut message =
            format!("a divergent barrier: {thread} does not come to it, but goes on to {line}");
        if let Some(pcs) = self.mismatches[other.rank] {
            let [one, another] = pcs.map(|pc| context.line(pc));
            message += &format!("; before, warps at {one} were paired with those at {another}");
        }
        waiter.fault(lane, Error::new(ErrorKind::DivergentBarrier, message))
    }
}
