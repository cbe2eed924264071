//! Merges branches that follow each other and test the same condition.
//!
//! The assembler turns each guarded `mbarrier.init` or `cp.async` into a branch of its own, with
//! its own fences, unless they are in one block. It also waits for a guarded load at the end of its
//! branch, ahead of the copies in the next one.

use rustc_hash::FxHashSet;

use crate::{Function, Op, OpId, RegionId, Role};

/// The most results of a branch that takes in the next one.
const MAX_RESULTS: usize = 4;

impl Function {
    /// Joins each branch without results to the one before it, if only pure operations part them
    /// and none of that needs the results of the first.
    pub(super) fn merge_branches(&mut self, operations: Vec<OpId>) -> Vec<OpId> {
        let (mut list, mut latest) = (Vec::new(), None::<(OpId, usize)>);
        for id in operations {
            let is_plain = self.is_plain_branch(id);
            latest.take_if(|(first, _)| {
                (is_plain || self[id].op.is_pure()) && self.reads_result(id, *first)
            });
            match latest {
                Some((first, position))
                    if is_plain
                        && self[id].results.is_empty()
                        && self[first].operands == self[id].operands =>
                {
                    // The pure operations between the two go before both.
                    list[position..].rotate_left(1);
                    latest = Some((first, list.len() - 1));
                    for (into, from) in self[first].op.regions().zip(self[id].op.regions()) {
                        self.append_region(into, from);
                    }
                    continue;
                }
                _ if is_plain => latest = Some((id, list.len())),
                _ if self[id].op.is_pure() => {}
                _ => latest = None,
            }
            list.push(id);
        }
        list
    }

    /// Whether an operation, with all that it holds, reads a result of another.
    fn reads_result(&self, id: OpId, other: OpId) -> bool {
        let mut reads = FxHashSet::default();
        if !self[other].results.is_empty() {
            self.note_reads(id, &mut reads);
        }
        self[other].results.iter().any(|it| reads.contains(it))
    }

    /// Whether it is an `If` whose arms are straight code that leaves nothing else. They must not
    /// wait for `wgmma`, since a read of its registers could be moved above them. One with results
    /// has only a few, which it loads or computes.
    fn is_plain_branch(&self, id: OpId) -> bool {
        let is_simple = |&inner: &OpId| match &self[inner].op {
            Op::Ptx(it) => self[id].results.is_empty() && !it.is(Role::WgmmaWait),
            op => op.regions().next().is_none(),
        };
        let is_plain = |arm: RegionId| {
            self[arm].exit.as_ref().is_some_and(|exit| exit.target == arm)
                && self[arm].operations.iter().all(is_simple)
        };
        let operation = &self[id];
        matches!(operation.op, Op::If(..))
            && operation.results.len() <= MAX_RESULTS
            && operation.op.regions().all(is_plain)
    }
}
