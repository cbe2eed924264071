//! Branches, and blocks that can be left early, with the Python state that they change.

use ferrocute::control::{Exit, Join};
use ferrocute::{Location, Pred, line, set_line};
use pyo3::prelude::*;

use super::aliases::{LiveRoots, check_frozen, find_aliased, freeze};
use super::heap::Heap;
use super::plan::{Installed, Plan};
use super::search::Root;
use super::tree_def::View;
use crate::traced::{Object, OrRaise, promote};

/// One way to the end of a [`Merge`].
struct Path {
    exit: Exit,
    changes: Heap,
    result: Py<PyAny>,
}

/// An open branch or block, at whose end several paths are merged.
pub(super) struct Merge {
    join: Join,
    line: Location,
    before: Heap,
    paths: Vec<Path>,
}

impl Merge {
    /// Opens the arm that runs where the condition holds.
    pub(super) fn branch(condition: Pred, roots: Vec<Root<'_>>) -> Self {
        let before = Heap::reachable(roots);
        Merge { join: Join::branch(condition), line: line(), before, paths: Vec::new() }
    }

    /// Opens a block that runs once.
    pub(super) fn block(roots: Vec<Root<'_>>) -> Self {
        let before = Heap::reachable(roots);
        Merge { join: Join::block(), line: line(), before, paths: Vec::new() }
    }

    /// Jumps from here to the end, if control can get here.
    pub(super) fn leave(&mut self, result: &Object<'_>) {
        if let Some(exit) = self.join.leave() {
            let changes = self.before.changes(result.py(), Some(result));
            self.paths.push(Path { exit, changes, result: result.clone().unbind() });
        }
    }

    /// Jumps from here to the end, and undoes all changes.
    pub(super) fn end_arm(&mut self, result: &Object<'_>) {
        let count = self.paths.len();
        self.leave(result);
        match self.paths.get(count) {
            Some(path) => self.before.undo(result.py(), &path.changes),
            None => self.before.restore(result.py()),
        }
    }

    /// Opens a branch's second arm, after [`Merge::end_arm`].
    pub(super) fn otherwise(&mut self) {
        self.join.otherwise();
    }

    /// Adds a second arm that has no code, after [`Merge::end_arm`].
    pub(super) fn add_empty_arm(&mut self, result: &Object<'_>) {
        self.join.otherwise();
        if let Some(exit) = self.join.leave() {
            let changes = self.before.beyond(result);
            self.paths.push(Path { exit, changes, result: result.clone().unbind() });
        }
    }

    pub(super) fn path_count(&self) -> usize {
        self.paths.len()
    }

    /// Forgets the paths after the first `count`, which came from a discarded trace.
    pub(super) fn keep_paths(&mut self, count: usize) {
        self.paths.truncate(count);
    }

    pub(super) fn abandon(self) {
        self.join.abandon();
    }

    /// Ends the construct after [`Merge::end_arm`], and gives its result unless no path gets past it.
    pub(super) fn finish<'py>(
        self,
        py: Python<'py>,
        live_roots: LiveRoots<'_, 'py>,
    ) -> Option<Object<'py>> {
        let Merge { join, line, before, paths } = self;
        set_line(line);
        if paths.is_empty() {
            join.finish(Vec::new());
            return None;
        }
        let views: Vec<_> =
            paths.iter().map(|path| View { before: &before, changes: &path.changes }).collect();
        let results: Vec<_> = paths.iter().map(|path| path.result.bind(py).clone()).collect();
        let plan = Plan::new(py, &views, &results, true);
        let exits = paths.iter().zip(&views).zip(&results).map(|((path, &view), result)| {
            let leaves = plan.leaves(py, view, Some(result), false);
            (path.exit, leaves.expect("the plan was made from this path"))
        });
        let leaves = join.finish_converting(exits.collect(), promote);
        let Installed { result, mut copies } = plan.install(py, leaves);
        // What only these records held has no other name, and needs no search for one.
        drop((plan, results));
        drop((paths, before));
        copies.retain(|it| !it.is_sole_owner());
        freeze(&copies, &find_aliased(&copies, live_roots));
        check_frozen(py).or_raise();
        result
    }
}
