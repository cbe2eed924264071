//! Records of the variables, collections and objects that some code can reach.

use std::sync::Arc;

use ferrocute::refuse;
use pyo3::intern;
use pyo3::prelude::*;
use rustc_hash::FxHashMap;

use super::container::{Container, Id, Kind};
use super::search::{Follow, Root, Search};
use crate::traced::{Object, OrRaise};

/// Some containers at one time, in the order in which they were found.
#[derive(Default)]
pub(super) struct Heap {
    pub(super) containers: Vec<Arc<Container>>,
    positions: FxHashMap<Id, usize>,
}

impl Heap {
    /// All that can be reached from the roots, also by calling their functions and methods.
    pub(super) fn reachable(roots: Vec<Root<'_>>) -> Heap {
        Search::new(&Heap::default(), Follow::Code).run(roots)
    }

    /// What the roots hold as data that can be written back.
    pub(super) fn data(roots: Vec<Root<'_>>) -> Heap {
        Search::new(&Heap::default(), Follow::Data).run(roots)
    }

    /// The containers that have changed, and the new ones that they or `value` lead to.
    pub(super) fn changes(&self, py: Python<'_>, value: Option<&Object<'_>>) -> Heap {
        let mut search = Search::new(self, Follow::Closures);
        self.changed(py).for_each(|(old, new)| search.add_changed(py, old, new));
        search.run(value.map(result).into_iter().collect())
    }

    /// The containers that an object leads to, apart from those of this heap.
    pub(super) fn beyond(&self, object: &Object<'_>) -> Heap {
        Search::new(self, Follow::Closures).run(vec![result(object)])
    }

    pub(super) fn get(&self, id: Id) -> Option<&Arc<Container>> {
        self.positions.get(&id).map(|&position| &self.containers[position])
    }

    pub(super) fn insert(&mut self, container: Container) -> Arc<Container> {
        self.positions.insert(container.id, self.containers.len());
        self.containers.push_mut(container.into()).clone()
    }

    /// Adds the containers of another heap that this one lacks.
    pub(super) fn extend(&mut self, other: &Heap) {
        self.positions.reserve(other.containers.len());
        for container in &other.containers {
            self.positions.entry(container.id).or_insert_with(|| {
                self.containers.push(container.clone());
                self.containers.len() - 1
            });
        }
    }

    /// Undoes all changes.
    pub(super) fn restore(&self, py: Python<'_>) {
        for (old, _) in self.changed(py) {
            old.write(old.object.bind(py), &old.entries).or_raise();
        }
    }

    /// Undoes the [`Heap::changes`] that have just been found.
    pub(super) fn undo(&self, py: Python<'_>, changes: &Heap) {
        for old in changes.containers.iter().filter_map(|new| self.get(new.id)) {
            old.write(old.object.bind(py), &old.entries).or_raise();
        }
    }

    /// Each container that has changed, as it was and as it is. Refuses a change that cannot be
    /// undone, since the code that made it is traced whether it runs or not.
    fn changed(&self, py: Python<'_>) -> impl Iterator<Item = (&Container, Container)> {
        self.containers.iter().filter_map(move |old| {
            let new = old.changed(py)?;
            let is_iterator = || old.object.bind(py).hasattr("__next__").unwrap_or(false);
            match old.kind {
                Kind::Native if is_iterator() => {
                    refuse_change(py, old, "is an iterator that advances")
                }
                Kind::Native => {
                    refuse_change(py, old, "is an object of a native class that changes")
                }
                Kind::Cache => refuse!(Type, "the cache of a function in `{}` gains a result that \
                    can be changed, which cannot be kept after this run-time branch or loop", old.name;
                    "call the function before it, or return a tuple or a frozen dataclass"),
                Kind::Names if old.rest != new.rest => {
                    refuse_change(py, old, "gains or loses a variable")
                }
                Kind::Dict if old.rest != new.rest => {
                    refuse_change(py, old, "changes its `default_factory`")
                }
                _ if old.rest != new.rest => refuse_change(py, old, "changes its class"),
                _ => Some((&**old, new)),
            }
        })
    }
}

fn result<'py>(value: &Object<'py>) -> Root<'py> {
    Root::Value(intern!(value.py(), "the result").clone().into_any(), value.clone())
}

/// Refuses a change to a container. `conflict` is the end of a sentence about it.
pub(super) fn refuse_change(py: Python<'_>, container: &Container, conflict: &str) -> ! {
    let class = container.object.bind(py).get_type().name().map(|name| name.to_string());
    let subject = match container.kind {
        Kind::Global => format!("`{}`", container.name),
        Kind::Names => format!("the module in `{}`", container.name),
        _ => format!("the {} in `{}`", class.unwrap_or_default(), container.name),
    };
    refuse!(Type, "this run-time branch or loop makes a change that cannot be kept: \
        {subject} {conflict}";
        "only numbers, pointers and tensors can change at run time; for other changes \
         use `const_expr` or `range_constexpr`")
}
