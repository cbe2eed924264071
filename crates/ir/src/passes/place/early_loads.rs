//! Issues small loads from global memory ahead of the `cp.async` around them.
//!
//! A thread's requests are served in order. A row's scale or index that is asked for after the
//! copies of a tile arrives only after them, and one that is asked for after their wait adds a
//! whole latency. The assembler sinks such a load toward its use unless a barrier stops it.

use rustc_hash::FxHashSet;

use crate::{Function, Op, OpId, RegionId, Role, Space};

/// The most bytes that are loaded ahead of one run of copies.
const MAX_BYTES: u32 = 16;
/// Shorter runs of copies hold up a load too little to matter.
const MIN_COPIES: u32 = 4;
/// No access moves across it, and it waits for no thread that is not already there.
const BARRIER: &str = "{ .reg .b32 active; activemask.b32 active; bar.warp.sync active; }";

/// What an operation does, with all that it holds.
#[derive(Clone, Copy, Default)]
pub(super) struct Accesses {
    loaded_bytes: u32,
    copies: u32,
    /// Whether it writes shared memory or commits copies, which a global load may pass.
    writes_shared: bool,
    /// Whether it does anything else, which ends a run.
    is_opaque: bool,
}

impl Accesses {
    fn and(self, other: Accesses) -> Accesses {
        Accesses {
            loaded_bytes: self.loaded_bytes.saturating_add(other.loaded_bytes),
            copies: self.copies + other.copies,
            writes_shared: self.writes_shared || other.writes_shared,
            is_opaque: self.is_opaque || other.is_opaque,
        }
    }
}

impl Function {
    /// Moves small loads above the runs of `cp.async` that they follow, and keeps them there.
    pub(super) fn order_loads(&mut self, region: RegionId) -> Accesses {
        let operations = std::mem::take(&mut self.regions[region.index()].operations);
        let mut all: Vec<_> = operations.into_iter().map(|id| (id, self.accesses(id))).collect();
        let is_opaque = self[region].exit.as_ref().is_none_or(|exit| exit.target != region);
        let total =
            all.iter().fold(Accesses { is_opaque, ..Accesses::default() }, |x, y| x.and(y.1));
        if total.copies >= MIN_COPIES && total.loaded_bytes > 0 {
            self.leave_prefetches(&mut all);
        }
        let mut list = Vec::with_capacity(all.len());
        for run in all.split_inclusive(|(_, it)| it.is_opaque) {
            let (run, last) = run.split_at(run.len() - usize::from(run[run.len() - 1].1.is_opaque));
            self.order_run(run, &mut list);
            list.extend(last.iter().map(|it| it.0));
        }
        self.regions[region.index()].operations = list;
        total
    }

    /// Stops counting the loads that nothing in their region waits for, such as one for the next
    /// iteration.
    fn leave_prefetches(&self, operations: &mut [(OpId, Accesses)]) {
        let mut needed = FxHashSet::default();
        for (id, accesses) in operations.iter_mut().rev() {
            let is_needed = self[*id].results.iter().any(|it| needed.contains(it));
            if is_needed || accesses.is_opaque || accesses.writes_shared {
                self.note_reads(*id, &mut needed);
            } else {
                accesses.loaded_bytes = 0;
            }
        }
    }

    fn accesses(&mut self, id: OpId) -> Accesses {
        let none = Accesses::default();
        let inner = self[id].op.regions().fold(none, |sum, it| sum.and(self.order_loads(it)));
        match &self[id].op {
            Op::If(..) => inner,
            Op::Load(Space::Global) => {
                let loaded_bytes = self[id].results.iter().map(|&it| self[it].dtype.bytes()).sum();
                Accesses { loaded_bytes, ..none }
            }
            Op::Ptx(it) if it.is(Role::CpAsync) => {
                Accesses { copies: 1, writes_shared: true, ..none }
            }
            Op::Ptx(it) if it.is(Role::CpAsyncCommit) => Accesses { writes_shared: true, ..none },
            Op::Store(Space::Shared) => Accesses { writes_shared: true, ..none },
            op => Accesses { is_opaque: !op.is_pure(), ..none },
        }
    }

    /// Lists a run of operations, none of which is opaque, with its loads first if they are small.
    fn order_run(&mut self, run: &[(OpId, Accesses)], list: &mut Vec<OpId>) {
        let total = run.iter().fold(Accesses::default(), |sum, it| sum.and(it.1));
        let is_worthwhile =
            total.copies >= MIN_COPIES && (1..=MAX_BYTES).contains(&total.loaded_bytes);
        let first = run.iter().position(|it| it.1.copies > 0).filter(|_| is_worthwhile);
        let (before, rest) = run.split_at(first.unwrap_or(run.len()));
        list.extend(before.iter().map(|it| it.0));

        let (mut needed, mut is_early) = (FxHashSet::default(), vec![false; rest.len()]);
        for (index, &(id, accesses)) in rest.iter().enumerate().rev() {
            let is_needed = self[id].results.iter().any(|it| needed.contains(it));
            is_early[index] = is_needed || accesses.loaded_bytes > 0;
            if is_early[index] && accesses.writes_shared {
                return list.extend(rest.iter().map(|it| it.0));
            } else if is_early[index] {
                self.note_reads(id, &mut needed);
            }
        }
        let part = |early| rest.iter().zip(&is_early).filter(move |it| *it.1 == early);
        list.extend(part(true).map(|it| it.0.0));
        list.extend(rest.first().map(|copy| self.statement(BARRIER, copy.0)));
        list.extend(part(false).map(|it| it.0.0));
    }
}
