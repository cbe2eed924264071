//! The asynchronous accesses to shared memory: `cp.async`, bulk copies, `st.async`, `red.async` and
//! `wgmma`. Each lasts from its issue until a wait covers it.
//!
//! Such an access is recorded with the time at which its [`AsyncAgent`] finishes it, and a wait
//! advances the warp's clock for that agent.

use std::convert::Infallible;

use super::clock::{AccessKind, AccessRecord, Agent, IN_FLIGHT, VectorClock};
use super::history::Cell;
use super::{Checked, Races};
use crate::check::{BulkTarget, Execution, WgmmaIssue};
use crate::exec::memory::SharedPlace;
use crate::exec::shared::CHUNK;
use crate::exec::tile::Plan;
use crate::exec::warp::Warp;
use crate::exec::wgmma::CHUNKS_OF_A;
use crate::program::{AsyncCopy, Atomic, Bulk, LANES, Mask, OperandA, lanes};

/// Something that accesses memory in the background, and so has a time of its own.
#[derive(Clone, Copy, PartialEq, Eq, Hash)]
pub enum AsyncAgent {
    /// The copies that signal an mbarrier. Its time counts the mbarrier's phases.
    Mbarrier(SharedPlace),
    /// The bulk stores of one thread. Its time counts their groups.
    BulkStores { warp: usize, lane: usize },
    /// The `wgmma` of one warpgroup. Its time counts their groups.
    Wgmma { first_warp: usize },
}

/// A `cp.async` that no wait has covered yet.
pub struct PendingCopy {
    pub lane: usize,
    group: u32,
    offset: usize,
    bytes: usize,
}

/// A warp's copies in flight.
#[derive(Default)]
pub struct Copies {
    pending: Vec<PendingCopy>,
    /// How many groups of `cp.async` each lane has committed.
    pub committed: [u32; LANES],
    /// How many groups of bulk stores each lane has committed.
    committed_stores: [u32; LANES],
    /// The mbarriers that track some of the copies. A wait for groups covers those copies too.
    pub tracked: VectorClock,
}

pub fn commit(groups: &mut [u32; LANES], active: Mask) {
    lanes(active).for_each(|lane| groups[lane] = groups[lane].saturating_add(1));
}

/// The time at which a warpgroup has finished this many groups.
fn wgmma_time(groups: u64) -> u32 {
    groups.try_into().unwrap_or(IN_FLIGHT - 1)
}

impl Races {
    /// An asynchronous agent's entry in the vector clocks, which it gets when it first appears.
    pub(super) fn agent(&mut self, agent: AsyncAgent) -> Agent {
        let next = (self.clocks.len() + self.agents.len()) as Agent;
        *self.agents.entry(agent).or_insert(next)
    }

    pub(super) fn copy_async(&mut self, at: &Execution, copy: &AsyncCopy) -> Checked {
        let (warp, bytes) = (at.warp, copy.bytes);
        for (lane, place) in at.shared_places(&copy.to, bytes).filter(|it| it.1.rank == warp.rank) {
            // Two copies from one source write the same bytes. No aligned source gives 1.
            let offset = place.offset;
            let source = match warp.copied_bytes(copy, lane) {
                0 => 1,
                _ => warp.registers.address(&copy.from, lane).wrapping_sub(offset as u64) as u32,
            };
            let access =
                AccessRecord { time: IN_FLIGHT, ..self.record(at, AccessKind::Copy, lane) };
            self.check_cells(&access, place, bytes, |cell, clock, _| {
                let last_source = std::mem::replace(&mut cell.source, source);
                cell.write(&access, clock, || last_source == source)
            })?;
            let copies = &mut self.copies[warp.id];
            copies.pending.push(PendingCopy { lane, group: copies.committed[lane], offset, bytes });
        }
        Ok(())
    }

    /// Records that those of a warp's `cp.async` that are `covered` end at a time of an agent.
    pub(super) fn complete_copies(
        &mut self,
        warp: &Warp,
        (agent, time): (Agent, u32),
        is_covered: impl Fn(&PendingCopy) -> bool,
    ) {
        let history = &mut self.histories[warp.rank];
        for copy in self.copies[warp.id].pending.extract_if(.., |copy| is_covered(copy)) {
            let Ok(()) = history.each(copy.offset, copy.bytes, |Cell { write, .. }, _, _| {
                let is_own =
                    usize::from(write.warp) == warp.id && write.lanes >> copy.lane & 1 != 0;
                if is_own && write.time == IN_FLIGHT {
                    (write.agent, write.time) = (agent, time);
                }
                Ok::<_, Infallible>(())
            });
        }
    }

    /// `cp.async.wait_group`, which leaves the latest `pending` groups in flight.
    pub(super) fn wait_copies(&mut self, at: &Execution, pending: u32) {
        let (clock, copies) = (&mut self.clocks[at.warp.id], &self.copies[at.warp.id]);
        clock.acquire(&copies.tracked);
        let (now, committed) = (clock.now(), copies.committed);
        self.complete_copies(at.warp, (at.warp.id as Agent, now), |copy| {
            at.active >> copy.lane & 1 != 0 && committed[copy.lane] - copy.group > pending
        });
    }

    /// The instructions of [`Bulk`] but its copies, which have events of their own.
    pub(super) fn bulk(&mut self, at: &Execution, bulk: &Bulk) -> Checked {
        let warp = at.warp.id;
        match bulk {
            Bulk::Commit => commit(&mut self.copies[warp].committed_stores, at.active),
            Bulk::Wait { pending, .. } => {
                for lane in lanes(at.active) {
                    let time = self.copies[warp].committed_stores[lane].saturating_sub(*pending);
                    if let Some(&agent) = self.agents.get(&AsyncAgent::BulkStores { warp, lane }) {
                        self.clocks[warp].wait_for(agent, time);
                    }
                }
            }
            Bulk::StoreAsync { store, barrier }
            | Bulk::ReduceAsync { atomic: Atomic { transfer: store, .. }, barrier } => {
                let kind =
                    if store.is_atomic { AccessKind::BulkReduce } else { AccessKind::BulkWrite };
                for (lane, place) in at.shared_places(&store.address, store.bytes()) {
                    let mbarrier = at.warp.access(barrier, lane, 8);
                    if let Some(access) = self.record_signalling(at, kind, lane, mbarrier) {
                        self.write(&access, place, store.bytes())?;
                    }
                }
            }
            _ => {}
        }
        Ok(())
    }

    /// A bulk copy or reduction into one block's shared memory, perhaps from that of another.
    pub(super) fn bulk_load(&mut self, at: &Execution, plan: &Plan, to: &BulkTarget) -> Checked {
        let kind = if to.reduces { AccessKind::BulkReduce } else { AccessKind::BulkWrite };
        let access = self.record_signalling(at, kind, at.first_lane(), to.mbarrier);
        let to = at.memory.find_shared(to.buffer, plan.bytes);
        let Some((to, access)) = to.zip(access) else { return Ok(()) };
        self.write(&access, to, plan.bytes)?;
        let Some(from) = plan.shared_source(at.memory) else { return Ok(()) };
        self.read(&AccessRecord { kind: AccessKind::BulkRead, ..access }, from, plan.bytes)
    }

    /// A bulk copy to global memory, which reads its source until the wait for its group.
    pub(super) fn bulk_store(&mut self, at: &Execution, plan: &Plan) -> Checked {
        let Some(from) = at.memory.find_shared(plan.buffer, plan.bytes) else { return Ok(()) };
        let (warp, lane) = (at.warp.id, at.first_lane());
        let access = AccessRecord {
            agent: self.agent(AsyncAgent::BulkStores { warp, lane }),
            time: self.copies[warp].committed_stores[lane].saturating_add(1),
            ..self.record(at, AccessKind::BulkRead, lane)
        };
        self.read(&access, from, plan.bytes)
    }

    /// Each warp of a `wgmma` reads its own rows of A, and all of B.
    pub(super) fn wgmma(&mut self, issue: &WgmmaIssue) -> Checked {
        let WgmmaIssue { warps, mma, group, chunks, .. } = *issue;
        let agent = self.agent(AsyncAgent::Wgmma { first_warp: warps[0].id });
        let in_shared = matches!(mma.a, OperandA::Descriptor(_));
        let (a, b) = chunks.split_at(if in_shared { warps.len() * CHUNKS_OF_A } else { 0 });
        for (index, warp) in warps.iter().enumerate() {
            let clock = &mut self.clocks[warp.id];
            clock.join_lanes(Mask::MAX, Mask::MAX);
            let read = clock.record(AccessKind::Wgmma, warp.pcs[0], 0);
            let access = AccessRecord { agent, time: wgmma_time(group + 1), ..read };
            let place =
                |&chunk: &u16| SharedPlace { rank: warp.rank, offset: CHUNK * chunk as usize };
            for from in a.iter().skip(index * CHUNKS_OF_A).take(CHUNKS_OF_A).map(place) {
                self.read(&access, from, CHUNK)?;
            }
            // The four reads of B end together, so one record stands for all.
            for from in b.iter().map(place) {
                self.check_cells(&access, from, CHUNK, |cell, clock, _| match index {
                    0 => cell.read(&access, clock),
                    _ => cell.check_after_write(&access, clock),
                })?;
            }
        }
        Ok(())
    }

    pub(super) fn wait_wgmma(&mut self, warps: &[Warp], groups: u64) {
        let agent = self.agent(AsyncAgent::Wgmma { first_warp: warps[0].id });
        for warp in warps {
            self.clocks[warp.id].join_lanes(Mask::MAX, Mask::MAX);
            self.clocks[warp.id].wait_for(agent, wgmma_time(groups));
        }
    }
}
