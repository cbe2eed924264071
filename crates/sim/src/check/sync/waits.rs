//! Finds asynchronous work that is not waited for: an accumulator that is read while a `wgmma`
//! still writes it, and a bulk store that outlives its block's shared memory.

use crate::check::{Context, Event, Execution, Observer, Outcome, WgmmaIssue, operands};
use crate::error::{Error, ErrorKind};
use crate::program::{Op, Purpose, Reg};

#[derive(Default)]
pub struct MissingWaits {
    warps: Vec<Accumulators>,
}

/// The registers of a warp that a `wgmma` has yet to write. Groups are numbered from 1.
#[derive(Clone, Default)]
struct Accumulators {
    /// For each register, the group and the `pc` of the last `wgmma` that its value comes from.
    writers: Vec<(u64, u32)>,
    /// The group of the last `wgmma`.
    issued: u64,
    /// The last group that a wait has covered.
    awaited: u64,
}

impl Observer for MissingWaits {
    #[inline(always)]
    fn observe(&mut self, event: &Event, context: &Context) -> Outcome {
        match *event {
            Event::ClusterStart => {
                self.warps = vec![Accumulators::default(); context.warps_per_cluster()];
            }
            Event::Issue { at, instruction, .. } => {
                let state = &mut self.warps[at.warp.id];
                if state.issued > state.awaited && at.active != 0 {
                    state.check_reads(at, &instruction.op, context)?;
                }
            }
            Event::Wgmma(&WgmmaIssue { warps, mma, group, .. }) => {
                for warp in warps {
                    let state = &mut self.warps[warp.id];
                    state.issued = group + 1;
                    state.writers.resize(context.program.registers as usize, (0, 0));
                    for reg in &mma.d {
                        state.writers[reg.0 as usize] = (state.issued, warp.pcs[0]);
                    }
                }
            }
            Event::WgmmaWait { warps, groups } => {
                for state in &mut self.warps[warps[0].id..][..warps.len()] {
                    state.awaited = state.awaited.max(groups);
                }
            }
            Event::UnwaitedStore { warp, lane } => {
                let message = "a missing wait: the block ended, and gave up its shared memory, \
                               before a `cp.async.bulk.wait_group` covered this store";
                return Err(warp.fault(lane, Error::new(ErrorKind::MissingWait, message)));
            }
            _ => {}
        }
        Ok(())
    }
}

impl Accumulators {
    fn writer(&self, reg: Reg) -> (u64, u32) {
        self.writers[reg.0 as usize]
    }

    /// Fails if `op` reads an accumulator too early. It may move one, since the assembler gives a
    /// value one register, whatever its names in the PTX.
    fn check_reads(&mut self, at: &Execution, op: &Op, context: &Context) -> Outcome {
        let mut latest = (0, 0);
        if let Op::Compute(steps) = op {
            for step in steps {
                let writer =
                    step.src.into_iter().map(|reg| self.writer(reg)).fold((0, 0), Ord::max);
                self.writers[step.dst.0 as usize] = writer;
                if step.purpose != Purpose::Move {
                    latest = latest.max(writer);
                }
            }
        } else {
            operands::each(op, |reg, _| latest = latest.max(self.writer(reg)));
        }
        let (group, pc) = latest;
        if group <= self.awaited {
            return Ok(());
        }
        let message = format!(
            "a missing wait: this reads the accumulator of the `wgmma` at {} before a \
             `wgmma.wait_group` covers it",
            context.line(pc)
        );
        Err(at.warp.fault(at.first_lane(), Error::new(ErrorKind::MissingWait, message)))
    }
}
