//! What some classes and functions lead to, kept within one trace for as long as it is unchanged.
//!
//! Most branches of a large program reach the same methods. To check that all which their search
//! read is as it was takes far less time than to search them again.

use std::cell::RefCell;
use std::rc::Rc;
use std::sync::Arc;

use pyo3::intern;
use pyo3::prelude::*;
use rustc_hash::{FxHashMap, FxHashSet};

use super::container::{Container, Id, Kind};
use super::heap::Heap;
use super::uses::Use;
use crate::traced::Object;

/// How many summaries are kept at most.
const MAX_SUMMARIES: usize = 64;

/// What a search depends on besides the containers that it records.
#[derive(Default)]
pub(super) struct Reads {
    /// The global variables and cells that it only looked at.
    variables: Heap,
    /// Each function, and its code.
    functions: Vec<(Py<PyAny>, Py<PyAny>)>,
    /// The objects that can come to lead elsewhere unseen, after their names. Each search visits
    /// them again.
    pub(super) objects: Vec<(Py<PyAny>, Py<PyAny>)>,
    /// The uses that can come to lead elsewhere unseen, after their global variables. Each search
    /// follows them again.
    pub(super) uses: Vec<(Py<PyAny>, Arc<Use>)>,
}

impl Reads {
    pub(super) fn add_variable(&mut self, holder: &Object<'_>, kind: Kind, name: &Object<'_>) {
        if self.variables.get(kind.id(holder, name)).is_none() {
            self.variables.insert(Container::read(holder, kind, name));
        }
    }

    pub(super) fn add_function(&mut self, function: &Object<'_>, code: &Object<'_>) {
        self.functions.push((function.clone().unbind(), code.clone().unbind()));
    }
}

/// The outcome of a search.
pub(super) struct Summary {
    pub(super) found: Heap,
    /// The variables that a function which may be called can assign.
    pub(super) shared: FxHashSet<Id>,
    /// The objects that need no other visit, by their addresses.
    pub(super) seen: FxHashMap<usize, Py<PyAny>>,
    pub(super) reads: Reads,
}

impl Summary {
    /// Whether another search would read the same.
    fn is_current(&self, py: Python<'_>) -> bool {
        let has_code = |(function, code): &(Py<PyAny>, Py<PyAny>)| {
            function.bind(py).getattr(intern!(py, "__code__")).is_ok_and(|it| it.is(code))
        };
        let mut containers = self.found.containers.iter().chain(&self.reads.variables.containers);
        containers.all(|it| it.changed(py).is_none()) && self.reads.functions.iter().all(has_code)
    }
}

/// The address of each name and value that a search starts at. Its summary keeps the values alive.
type Key = Vec<[usize; 2]>;

thread_local! {
    static SUMMARIES: RefCell<FxHashMap<Key, Rc<Summary>>> = RefCell::default();
}

/// Lets go of all that was searched.
pub(super) fn forget() {
    drop(SUMMARIES.take());
}

/// The summary for some names and values: the last one if it still holds, or else that of `search`.
pub(super) fn recall_summary<'py>(
    py: Python<'py>,
    starts: Vec<(Object<'py>, Object<'py>)>,
    search: impl FnOnce(Vec<(Object<'py>, Object<'py>)>) -> Summary,
) -> Rc<Summary> {
    let key: Key = starts.iter().map(|(x, y)| [x, y].map(|it| it.as_ptr() as usize)).collect();
    let kept = SUMMARIES.with_borrow(|all| all.get(&key).cloned());
    kept.filter(|it| it.is_current(py)).unwrap_or_else(|| {
        let summary = Rc::new(search(starts));
        if SUMMARIES.with_borrow(FxHashMap::len) == MAX_SUMMARIES {
            forget();
        }
        drop(SUMMARIES.with_borrow_mut(|all| all.insert(key, summary.clone())));
        summary
    })
}
