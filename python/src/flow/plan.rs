//! The forms of all that a branch or loop changes.

use std::sync::Arc;

use ferrocute::control::Leaf;
use ferrocute::{line, refuse};
use pyo3::prelude::*;
use rustc_hash::{FxHashMap, FxHashSet};

use super::aliases::StandIn;
use super::calls;
use super::container::Container;
use super::form::{Form, Item, Merger, View, applied, are_like};
use super::heap::{Heap, refuse_change};
use super::leaves::{Assembler, Splitter};
use crate::traced::Object;

/// A container that existed before the construct, and what it holds after.
pub(super) struct Place {
    pub(super) container: Arc<Container>,
    pub(super) items: Vec<Item>,
}

impl Place {
    /// Whether it holds what it held before.
    fn is_idle(&self) -> bool {
        let mut kept = self.items.iter().filter(|item| !matches!(item.form, Form::Absent(_)));
        let is_kept = |old: &Py<PyAny>, item: Option<&Item>| {
            item.is_some_and(|item| matches!(&item.form, Form::Same(new) if new.is(old)))
        };
        self.container.entries.iter().all(|(_, old)| is_kept(old, kept.next()))
            && kept.next().is_none()
    }
}

#[derive(Default)]
pub(super) struct Plan {
    pub(super) places: Vec<Place>,
    /// The value of an expression or a call.
    result: Option<Form>,
}

/// What [`Plan::install`] made.
pub(super) struct Installed<'py> {
    pub(super) result: Option<Object<'py>>,
    pub(super) stand_ins: Vec<StandIn<'py>>,
}

/// The plan of a loop, for another trace of it. A place is found there by its [`Label`].
pub(super) struct Outline(Vec<(Label, Vec<Item>)>);

/// The address of the name through which a container was found, and how many came before it so.
type Label = (usize, usize);

fn labelled(heap: &Heap) -> impl Iterator<Item = (Label, &Arc<Container>)> {
    let mut counts = FxHashMap::default();
    heap.containers.iter().map(move |container| {
        let name = container.name.as_ptr() as usize;
        ((name, *counts.entry(name).and_modify(|count| *count += 1).or_insert(0)), container)
    })
}

impl Plan {
    pub(super) fn of_places(places: Vec<Place>) -> Plan {
        Plan { places, result: None }
    }

    /// The plan for some paths and, unless that is empty, the result of each.
    pub(super) fn new<'py>(
        py: Python<'py>,
        views: &[View<'_>],
        results: &[Object<'py>],
        exports: bool,
    ) -> Plan {
        let before = views[0].before;
        let changed = views.iter().flat_map(|view| &view.changes.containers);
        let changed: FxHashSet<_> = changed.map(|container| container.id).collect();
        let mut merger = Merger { py, views, exports, groups: Vec::new(), depth: 0 };
        let mut places = Vec::new();
        for old in before.containers.iter().filter(|it| changed.contains(&it.id)) {
            let column: Vec<_> = views.iter().filter_map(|view| view.get(old.id)).collect();
            let items = merger.items(&column, Some(old));
            let items = items.unwrap_or_else(|conflict| refuse_change(py, old, &conflict));
            places.push(Place { container: old.clone(), items });
        }
        let result = (!results.is_empty()).then(|| {
            merger.form(results).unwrap_or_else(|conflict| {
                refuse!(Type, "the result {conflict}, and the path is chosen at run time";
                    "give every path a result of the same kind")
            })
        });
        Plan { places, result }
    }

    /// What another trace of a loop can start from. `before` is the state that this one began with.
    pub(super) fn into_outline(self, before: &Heap) -> Outline {
        let labels: FxHashMap<_, _> = labelled(before).map(|(label, it)| (it.id, label)).collect();
        let places = self.places.into_iter().filter(|place| !place.is_idle());
        Outline(places.map(|place| (labels[&place.container.id], place.items)).collect())
    }

    /// The plan with an outline for a loop that begins with `before`, if it fits.
    pub(super) fn from_outline(py: Python<'_>, outline: &Outline, before: &Heap) -> Option<Plan> {
        let containers: FxHashMap<_, _> = labelled(before).collect();
        let places = outline.0.iter().map(|(label, items)| {
            let container = Arc::clone(containers.get(label)?);
            Some(Place { items: applied(py, items, &container, before)?, container })
        });
        Some(Plan::of_places(places.collect::<Option<_>>()?))
    }

    /// Whether a loop's body sees the same under both plans.
    pub(super) fn is_like(&self, other: &Plan) -> bool {
        let [x, y] = [self, other].map(|plan| plan.places.iter().filter(|place| !place.is_idle()));
        x.clone().count() == y.clone().count()
            && x.zip(y)
                .all(|(x, y)| x.container.id == y.container.id && are_like(&x.items, &y.items))
    }

    /// The leaves of one path, unless it does not follow the plan.
    pub(super) fn leaves<'py>(
        &self,
        py: Python<'py>,
        view: View<'_>,
        result: Option<&Object<'py>>,
        is_current: bool,
    ) -> Option<Vec<Leaf>> {
        let mut splitter = Splitter { py, view, is_current, leaves: Vec::new() };
        for Place { container, items } in &self.places {
            splitter.items(items, view.get(container.id)?)?;
        }
        if let Some(form) = &self.result {
            splitter.value(form, result?)?;
        }
        Some(splitter.leaves)
    }

    /// Gives each place its value, made of these leaves.
    pub(super) fn install<'py>(&self, py: Python<'py>, leaves: Vec<Leaf>) -> Installed<'py> {
        let mut assembler =
            Assembler { py, leaves: leaves.into_iter(), groups: Vec::new(), stand_ins: Vec::new() };
        for Place { container, items } in &self.places {
            assembler.fill(container.object.bind(py), container, items);
            if let [Item { form: Form::Absent(Some(reason)), .. }] = &items[..] {
                let name = container.name.to_string();
                let message =
                    format!("`{name}` {reason} through the run-time branch or loop at {}", line());
                calls::note_lost(name, message);
            }
        }
        let result = self.result.as_ref().and_then(|form| assembler.value(form));
        Installed { result, stand_ins: assembler.stand_ins }
    }
}
