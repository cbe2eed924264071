//! The order that mbarriers give: an arrival releases, and a successful wait acquires.

use super::asynchronous::AsyncAgent;
use super::clock::{AccessKind, AccessRecord, VectorClock};
use super::{Checked, Races};
use crate::check::Execution;
use crate::exec::memory::{Access, Memory, SharedPlace};
use crate::program::{Mbarrier, MbarrierOp, lanes};

/// What has been released to an mbarrier.
#[derive(Default)]
pub struct MbarrierState {
    /// All that has been released to it.
    arrivals: VectorClock,
    /// What had been released to it when its last phase completed.
    completed: VectorClock,
    /// Its phase when it was last seen.
    phase: u64,
    /// How many phases have completed at this place, those before an `mbarrier.init` included.
    time: u32,
}

impl Races {
    /// Catches up with the phases that the mbarrier at a place has completed, if there is one.
    fn update_mbarrier(&mut self, place: SharedPlace, memory: &Memory) -> Option<&MbarrierState> {
        let phase = memory.shared[place.rank].mbarriers.get(&place.offset)?.phase;
        let state = self.mbarriers.entry(place).or_default();
        if phase != state.phase {
            state.time = state.time.saturating_add((phase - state.phase) as u32);
            state.phase = phase;
            state.completed.clone_from(&state.arrivals);
        }
        Some(state)
    }

    /// Releases what a warp has done to an mbarrier. Returns the time when its phase completes.
    fn release_to(&mut self, at: &Execution, place: SharedPlace) -> Option<u32> {
        self.update_mbarrier(place, at.memory)?;
        let state = self.mbarriers.get_mut(&place)?;
        self.clocks[at.warp.id].release(&mut state.arrivals);
        Some(state.time.saturating_add(1))
    }

    /// The record of a lane's asynchronous access that ends with the current phase of `mbarrier`.
    pub(super) fn record_signalling(
        &mut self,
        at: &Execution,
        kind: AccessKind,
        lane: usize,
        mbarrier: Access,
    ) -> Option<AccessRecord> {
        let place = at.memory.find_shared(mbarrier, 8)?;
        let time = self.release_to(at, place)?;
        let agent = self.agent(AsyncAgent::Mbarrier(place));
        Some(AccessRecord { agent, time, ..self.record(at, kind, lane) })
    }

    pub(super) fn mbarrier(&mut self, at: &Execution, it: &Mbarrier) -> Checked {
        let (warp, mut last) = (at.warp, None);
        for lane in lanes(at.active) {
            let access = warp.access(&it.address, lane, 8);
            let operand = match it.op {
                MbarrierOp::TestWait { parity, .. } => warp.registers[parity][lane] & 1,
                MbarrierOp::CpAsyncArrive { .. } => lane as u64,
                _ => 0,
            };
            // A lane that does what the one before it did adds no order.
            if last.replace((access.address, operand)) == Some((access.address, operand)) {
                continue;
            }
            let Some(place) = at.memory.find_shared(access, 8) else { continue };
            let is_init = matches!(it.op, MbarrierOp::Init(_));
            let kind = if is_init { AccessKind::Write } else { AccessKind::AtomicRead };
            self.check_initialised(&self.record(at, kind, lane), place)?;
            match it.op {
                MbarrierOp::Init(_) | MbarrierOp::Invalidate => {
                    self.update_mbarrier(place, at.memory);
                    let state = self.mbarriers.entry(place).or_default();
                    *state = MbarrierState { time: state.time, ..MbarrierState::default() };
                }
                MbarrierOp::ExpectTx(_) | MbarrierOp::CompleteTx(_) | MbarrierOp::Arrive { .. } => {
                    self.release_to(at, place);
                }
                MbarrierOp::CpAsyncArrive { .. } => {
                    if let Some(copy) = self.record_signalling(at, AccessKind::Copy, lane, access) {
                        self.copies[warp.id].tracked.raise(copy.agent, copy.time);
                        self.complete_copies(warp, (copy.agent, copy.time), |it| it.lane == lane);
                    }
                }
                MbarrierOp::TestWait { .. } => {
                    let state = self.update_mbarrier(place, at.memory);
                    if state.is_some_and(|state| state.phase & 1 != operand) {
                        let (state, clock) = (&self.mbarriers[&place], &mut self.clocks[warp.id]);
                        clock.acquire(&state.completed);
                        if let Some(&agent) = self.agents.get(&AsyncAgent::Mbarrier(place)) {
                            clock.wait_for(agent, state.time);
                        }
                    }
                }
            }
        }
        Ok(())
    }

    /// `mbarrier.init` is a plain write, which every other use of the mbarrier must follow.
    fn check_initialised(&mut self, access: &AccessRecord, place: SharedPlace) -> Checked {
        self.check_cells(access, place, 8, |cell, clock, _| match access.kind {
            AccessKind::Write => cell.write(access, clock, || true),
            // The warp that initialised it may use it at once, from any lane.
            _ if cell.write.warp == access.warp => Ok(()),
            _ => cell.check_after_write(access, clock),
        })
    }
}
