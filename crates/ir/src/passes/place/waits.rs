//! Keeps part of an online softmax above the `wgmma.wait_group` that follows it.
//!
//! The author writes the softmax between the waits for two products, so that it overlaps the
//! second. The assembler does not know how long that product takes, and hoists its wait above most
//! of the arithmetic. Keeping all of it above is no better, since the work after the wait can then
//! no longer fill the gaps between the exponentials. So the wait is fixed where the product is
//! estimated to end.

use rustc_hash::FxHashSet;

use crate::{Function, Op, OpId, Role};

/// With fewer exponentials than this, the place of the wait does not matter.
const MIN_EXPONENTIALS: usize = 16;
/// The cycles that a warp spends on each element before its first exponential, and on each
/// exponential. They are fitted to attention kernels with head sizes of 64 to 256 on an H200.
const CYCLES_BEFORE: f32 = 5.5;
const CYCLES_EACH: f32 = 4.5;
/// At least one exponential in this many stays above the wait, to fill the gaps of the reduction.
const LEAST_SHARE: usize = 10;
/// A loop that runs once. It ends the basic block, which nothing else does for the assembler
/// without a wait for the `wgmma`. The warp is converged, as the wait after it demands.
const BLOCK_END: &str = "{ .reg .pred never; .reg .b32 blocks; mov.u32 blocks, %nctaid.z; \
                         setp.eq.u32 never, blocks, 0; \
                         AGAIN: bar.warp.sync 0xffffffff; @never bra.uni AGAIN; }";

impl Function {
    /// Fixes the place of each wait that follows another wait and a softmax in the same region.
    pub(super) fn place_waits(&mut self, operations: Vec<OpId>) -> Vec<OpId> {
        let (mut list, mut start) = (Vec::new(), None);
        // The cycles of the `wgmma` that are not committed yet, and of the latest group.
        let (mut issued, mut committed) = (0, 0);
        for id in operations {
            let mut after = Vec::new();
            match &self[id].op {
                Op::Ptx(it) if it.is(Role::WgmmaWait) => {
                    let leaves_some = !it.is(Role::WgmmaWaitAll);
                    if let Some(start) = start {
                        after = self.split_softmax(&mut list, start, id, committed);
                    }
                    start = leaves_some.then_some(list.len() + 1 + after.len());
                }
                Op::Ptx(it) if it.is(Role::Wgmma) => {
                    // The shape `m64nNkK` keeps the tensor cores busy for N / 2 cycles.
                    (start, issued) = (None, issued + it.properties.wgmma_columns / 2);
                }
                Op::Ptx(it) if it.is(Role::WgmmaCommit) => {
                    committed = std::mem::take(&mut issued);
                }
                Op::For(..) | Op::Loop(_) | Op::Scope(_) => start = None,
                _ => {}
            }
            list.push(id);
            list.extend(after);
        }
        list
    }

    /// If `list[start..]` is a softmax that takes more than so many cycles, ends its block after
    /// about that many. Gives the operations that are to follow the wait.
    fn split_softmax(
        &mut self,
        list: &mut Vec<OpId>,
        start: usize,
        wait: OpId,
        cycles: usize,
    ) -> Vec<OpId> {
        let has = |position: &usize, role| self[list[*position]].op.is(role);
        let exponentials: Vec<_> = (start..list.len()).filter(|it| has(it, Role::Exp2)).collect();
        let has_reduction = (start..list.len()).any(|it| has(&it, Role::ButterflyShuffle));
        let count = exponentials.len();
        let hidden = ((cycles as f32 - count as f32 * CYCLES_BEFORE) / CYCLES_EACH) as usize;
        let cut = exponentials.get(hidden.max(count / LEAST_SHARE));
        let Some(&cut) = cut.filter(|_| count >= MIN_EXPONENTIALS && has_reduction) else {
            return Vec::new();
        };
        let rest = list.split_off(cut);

        // Only pure operations pass the wait, and not those that the others need.
        let (mut needed, mut before, mut after) = (FxHashSet::default(), Vec::new(), Vec::new());
        for id in rest.into_iter().rev() {
            if self[id].op.is_pure() && !self[id].results.iter().any(|it| needed.contains(it)) {
                after.push(id);
            } else {
                self.note_reads(id, &mut needed);
                before.push(id);
            }
        }
        list.extend(before.into_iter().rev());
        list.push(self.statement(BLOCK_END, wait));
        after.reverse();
        after
    }
}
