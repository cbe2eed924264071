//! Finds data races in shared memory.
//!
//! Each warp has a vector clock, which barriers, mbarriers, atomics and waits pass on. Each piece
//! of shared memory has a history of its last accesses. Two accesses race if one writes and neither
//! happens before the other, so a race is found whichever warp ran first.

mod access;
mod asynchronous;
mod clock;
mod history;
mod mbarrier;
mod report;

use rustc_hash::FxHashMap;

use self::access::AtomicUses;
use self::asynchronous::{AsyncAgent, Copies, commit};
use self::clock::{AccessKind, AccessRecord, Agent, VectorClock, WarpClock};
use self::history::{Cell, History, Ordered};
use self::mbarrier::MbarrierState;
use self::report::{Conflict, conflict, report};
use super::{Context, Event, Execution, Observer, Outcome};
use crate::exec::memory::SharedPlace;
use crate::exec::warp::Warp;
use crate::program::{Mask, Op, lanes};

/// Success, or the two accesses that race.
type Checked = Result<(), Box<Conflict>>;

#[derive(Default)]
pub struct Races {
    /// The clock of each warp of the cluster.
    clocks: Vec<WarpClock>,
    /// The asynchronous copies of each warp of the cluster.
    copies: Vec<Copies>,
    /// The history of each block's shared memory.
    histories: Vec<History>,
    /// For each barrier of each block, what has been released to it since it last completed.
    barriers: Vec<[VectorClock; 16]>,
    /// All that has been released to the cluster's barrier.
    cluster_arrivals: VectorClock,
    /// What had been released to the cluster's barrier when it last completed.
    cluster_completed: VectorClock,
    /// The entries of the vector clocks that follow those of the warps.
    agents: FxHashMap<AsyncAgent, Agent>,
    mbarriers: FxHashMap<SharedPlace, MbarrierState>,
    /// What has been released at each location where threads use atomics.
    atomics: FxHashMap<u64, VectorClock>,
    /// It is computed at the first atomic access of a launch.
    atomic_uses: Option<AtomicUses>,
}

impl Observer for Races {
    #[inline(always)]
    fn observe(&mut self, event: &Event, context: &Context) -> Outcome {
        self.check(event, context).map_err(|conflict| report(&conflict, context))
    }
}

impl Races {
    #[inline(always)]
    fn check(&mut self, event: &Event, context: &Context) -> Checked {
        match *event {
            Event::ClusterStart => self.start(context),
            Event::Execute(at, op) => self.execute(at, op, context)?,
            Event::Matrix(at, matrix) => self.matrix(at, matrix)?,
            Event::Collective(it) => self.clocks[it.warp.id].join_lanes(it.members, it.warp.live),
            Event::BulkLoad { at, plan, targets } => {
                targets.iter().try_for_each(|target| self.bulk_load(at, plan, target))?;
            }
            Event::BulkStore(at, plan) => self.bulk_store(at, plan)?,
            Event::Wgmma(issue) => self.wgmma(issue)?,
            Event::WgmmaWait { warps, groups } => self.wait_wgmma(warps, groups),
            Event::BarrierArrive { warp, barrier } => {
                self.clocks[warp.id].release(&mut self.barriers[warp.rank][barrier]);
            }
            Event::BarrierComplete { warps, barrier, waiting, is_whole_block } => {
                self.complete_barrier(warps, barrier, waiting, is_whole_block);
            }
            Event::ClusterBarrierComplete(blocks) => {
                for warp in blocks.iter().flat_map(|block| &block.warps).filter(|it| it.live == 0) {
                    self.clocks[warp.id].release(&mut self.cluster_arrivals);
                }
                self.cluster_completed.clone_from(&self.cluster_arrivals);
            }
            Event::ClusterWait(warp) => self.clocks[warp.id].acquire(&self.cluster_completed),
            _ => {}
        }
        Ok(())
    }

    fn start(&mut self, context: &Context) {
        let (blocks, warps) = (context.blocks_per_cluster(), context.warps_per_cluster());
        let mut histories = std::mem::take(&mut self.histories);
        histories.resize_with(blocks, History::default);
        histories.iter_mut().for_each(|history| history.start(context.shared_bytes()));
        *self = Races {
            clocks: (0..warps as Agent).map(WarpClock::new).collect(),
            copies: (0..warps).map(|_| Copies::default()).collect(),
            histories,
            barriers: vec![Default::default(); blocks],

            atomic_uses: self.atomic_uses.take(),
            ..Races::default()
        };
    }

    fn execute(&mut self, at: &Execution, op: &Op, context: &Context) -> Checked {
        let id = at.warp.id;
        match op {
            Op::Load(load) => self.load(at, load)?,
            Op::Store(store) => self.store(at, store)?,
            Op::Atomic(atomic) => self.atomic(at, &atomic.transfer)?,
            Op::CopyAsync(copy) => self.copy_async(at, copy)?,
            Op::CommitGroup => commit(&mut self.copies[id].committed, at.active),
            Op::WaitGroup(pending) => self.wait_copies(at, *pending),
            Op::WaitAll => {
                commit(&mut self.copies[id].committed, at.active);
                self.wait_copies(at, 0);
            }
            Op::Bulk(bulk) => self.bulk(at, bulk)?,
            Op::Mbarrier(op) => self.mbarrier(at, op)?,
            Op::ClusterArrive => self.clocks[id].release(&mut self.cluster_arrivals),
            _ => {}
        }
        self.synchronise(at, op, context);
        Ok(())
    }

    /// Orders all arrivals before the warps that wait. A warp that has exited counts as an arrival
    /// at a barrier of the whole block.
    fn complete_barrier(&mut self, warps: &[Warp], barrier: usize, waiting: Mask, is_whole: bool) {
        let arrivals = &mut self.barriers[warps[0].rank][barrier];
        for exited in warps.iter().filter(|warp| is_whole && waiting != 0 && warp.live == 0) {
            self.clocks[exited.id].release(arrivals);
        }
        lanes(waiting).for_each(|index| self.clocks[warps[index].id].acquire(arrivals));
        arrivals.clear();
    }

    /// The record of an access that a lane makes now.
    #[inline(always)]
    fn record(&self, at: &Execution, kind: AccessKind, lane: usize) -> AccessRecord {
        self.clocks[at.warp.id].record(kind, at.pc, lane)
    }

    /// Checks an access against the history of each cell that it covers. `check` gets a cell, the
    /// warp's clock and the cell's bytes within the access, and fails with an earlier access.
    #[inline(always)]
    fn check_cells(
        &mut self,
        access: &AccessRecord,
        SharedPlace { rank, offset }: SharedPlace,
        bytes: usize,
        check: impl Fn(&mut Cell, &WarpClock, std::ops::Range<usize>) -> Ordered,
    ) -> Checked {
        let clock = &self.clocks[usize::from(access.warp)];
        let checked = self.histories[rank].each(offset, bytes, |cell, start, width| {
            check(cell, clock, start - offset..start - offset + width).map_err(|it| (it, start))
        });
        checked
            .map_err(|(earlier, offset)| conflict(access, &earlier, SharedPlace { rank, offset }))
    }

    /// Checks and records a read.
    #[inline(always)]
    fn read(&mut self, access: &AccessRecord, place: SharedPlace, bytes: usize) -> Checked {
        self.check_cells(access, place, bytes, |cell, clock, _| cell.read(access, clock))
    }

    /// Checks and records a write that conflicts with any unordered write, whatever its value.
    #[inline(always)]
    fn write(&mut self, access: &AccessRecord, place: SharedPlace, bytes: usize) -> Checked {
        self.check_cells(access, place, bytes, |cell, clock, _| cell.write(access, clock, || false))
    }
}
