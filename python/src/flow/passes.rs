//! What the loops inside a loop found out, for when that one is traced again.
//!
//! Without it each level of a nest would find its types anew in each pass of the level around it,
//! which takes time exponential in the depth. A later pass runs at least the inner loops of an
//! earlier one, on values that are at least as general. So if it runs as many of a site, they are
//! the same ones, and each can start from the plan that it ended with.

use std::cell::RefCell;
use std::collections::VecDeque;

use rustc_hash::FxHashMap;

use super::plan::SavedPlan;

/// How one loop ended.
#[derive(Default)]
pub(super) struct LoopMemo {
    pub(super) saved: Option<SavedPlan>,
    pub(super) inner: LoopMemos,
}

/// The memos of the loops in one pass over a body, in order for each site.
pub(super) type LoopMemos = FxHashMap<usize, VecDeque<LoopMemo>>;

/// One open pass over a body.
struct Pass {
    /// What is left of the pass before, and how many memos that had for each site.
    earlier: LoopMemos,
    counts: Vec<(usize, usize)>,
    current: LoopMemos,
}

thread_local! {
    static PASSES: RefCell<Vec<Pass>> = RefCell::default();
}

/// Lets go of the passes that an exception left open.
pub(super) fn forget() {
    drop(PASSES.take());
}

/// Starts a pass with the memos of the one before, and gives its depth.
pub(super) fn open(earlier: LoopMemos) -> usize {
    let counts = earlier.iter().map(|(&site, memos)| (site, memos.len())).collect();
    PASSES.with_borrow_mut(|passes| {
        passes.push(Pass { earlier, counts, current: LoopMemos::default() });
        passes.len() - 1
    })
}

/// Ends the pass at a depth and gives its memos; none if a loop may have taken another's.
pub(super) fn close(depth: usize) -> Option<LoopMemos> {
    let ended = PASSES.with_borrow_mut(|passes| passes.split_off(depth.min(passes.len())));
    let Some(Pass { counts, current, .. }) = ended.into_iter().next() else {
        return Some(LoopMemos::default());
    };
    let is_alike =
        |(site, count): &(usize, usize)| current.get(site).is_none_or(|it| it.len() == *count);
    counts.iter().all(is_alike).then_some(current)
}

/// What the next loop of a site found out in the pass before.
pub(super) fn recall(site: usize) -> LoopMemo {
    PASSES
        .with_borrow_mut(|passes| passes.last_mut()?.earlier.get_mut(&site)?.pop_front())
        .unwrap_or_default()
}

/// Keeps what a loop found out, if there is a loop around it.
pub(super) fn keep(site: usize, memo: LoopMemo) {
    let unused = PASSES.with_borrow_mut(|passes| match passes.last_mut() {
        Some(pass) => {
            pass.current.entry(site).or_default().push_back(memo);
            None
        }
        None => Some(memo),
    });
    drop(unused);
}
