//! What the loops inside a loop found out, for when that one is traced again.
//!
//! Without it each level of a nest would find its types anew in each pass of the level around it,
//! which takes time exponential in the depth. A later pass runs at least the inner loops of an
//! earlier one, on values that are at least as general. So if it runs as many of a site, they are
//! the same ones, and each can start from the plan that it ended with.

use std::cell::RefCell;
use std::collections::VecDeque;

use rustc_hash::FxHashMap;

use super::plan::Outline;

/// How one loop ended.
#[derive(Default)]
pub(super) struct Lesson {
    pub(super) outline: Option<Outline>,
    pub(super) inner: Lessons,
}

/// The lessons of the loops in one pass over a body, in order for each site.
pub(super) type Lessons = FxHashMap<usize, VecDeque<Lesson>>;

/// One open pass over a body.
struct Pass {
    /// What is left of the pass before, and how many lessons that had for each site.
    earlier: Lessons,
    counts: Vec<(usize, usize)>,
    current: Lessons,
}

thread_local! {
    static PASSES: RefCell<Vec<Pass>> = RefCell::default();
}

/// Lets go of the passes that an exception left open.
pub(super) fn forget() {
    drop(PASSES.take());
}

/// Starts a pass with the lessons of the one before, and gives its depth.
pub(super) fn open(earlier: Lessons) -> usize {
    let counts = earlier.iter().map(|(&site, lessons)| (site, lessons.len())).collect();
    PASSES.with_borrow_mut(|passes| {
        passes.push(Pass { earlier, counts, current: Lessons::default() });
        passes.len() - 1
    })
}

/// Ends the pass at a depth and gives its lessons; none if a loop may have taken another's.
pub(super) fn close(depth: usize) -> Option<Lessons> {
    let ended = PASSES.with_borrow_mut(|passes| passes.split_off(depth.min(passes.len())));
    let Some(Pass { counts, current, .. }) = ended.into_iter().next() else {
        return Some(Lessons::default());
    };
    let is_alike =
        |(site, count): &(usize, usize)| current.get(site).is_none_or(|it| it.len() == *count);
    counts.iter().all(is_alike).then_some(current)
}

/// What the next loop of a site found out in the pass before.
pub(super) fn recall(site: usize) -> Lesson {
    PASSES
        .with_borrow_mut(|passes| passes.last_mut()?.earlier.get_mut(&site)?.pop_front())
        .unwrap_or_default()
}

/// Keeps what a loop found out, if there is a loop around it.
pub(super) fn keep(site: usize, lesson: Lesson) {
    let unused = PASSES.with_borrow_mut(|passes| match passes.last_mut() {
        Some(pass) => {
            pass.current.entry(site).or_default().push_back(lesson);
            None
        }
        None => Some(lesson),
    });
    drop(unused);
}
