//! The plan of a merge: a [`TreeDef`] for each place that a branch or loop changes.

use std::sync::Arc;

use ferrocute::control::Leaf;
use ferrocute::{line, refuse};
use pyo3::prelude::*;
use rustc_hash::{FxHashMap, FxHashSet};

use super::aliases::MergedCopy;
use super::calls;
use super::container::Container;
use super::heap::{Heap, refuse_change};
use super::leaves::{Flattener, Unflattener};
use super::tree_def::{Item, TreeDef, Unifier, View, applied, are_like};
use crate::traced::Object;

/// A container that existed before the construct, and what it holds after.
pub(super) struct Place {
    pub(super) container: Arc<Container>,
    pub(super) items: Vec<Item>,
}

impl Place {
    /// Whether it holds what it held before.
    fn is_idle(&self) -> bool {
        let mut kept =
            self.items.iter().filter(|item| !matches!(item.tree_def, TreeDef::Absent(_)));
        let is_kept = |old: &Py<PyAny>, item: Option<&Item>| {
            item.is_some_and(|item| matches!(&item.tree_def, TreeDef::Same(new) if new.is(old)))
        };
        self.container.entries.iter().all(|(_, old)| is_kept(old, kept.next()))
            && kept.next().is_none()
    }
}

#[derive(Default)]
pub(super) struct Plan {
    pub(super) places: Vec<Place>,
    /// The value of an expression or a call.
    result: Option<TreeDef>,
}

/// What [`Plan::install`] made.
pub(super) struct Installed<'py> {
    pub(super) result: Option<Object<'py>>,
    pub(super) copies: Vec<MergedCopy<'py>>,
}

/// The plan of a loop, for another trace of it. A place is found there by its [`Label`].
pub(super) struct SavedPlan(Vec<(Label, Vec<Item>)>);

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
        let mut unifier = Unifier { py, views, exports, groups: Vec::new(), depth: 0 };
        let mut places = Vec::new();
        for old in before.containers.iter().filter(|it| changed.contains(&it.id)) {
            let column: Vec<_> = views.iter().filter_map(|view| view.get(old.id)).collect();
            let items = unifier.items(&column, Some(old));
            let items = items.unwrap_or_else(|conflict| refuse_change(py, old, &conflict));
            places.push(Place { container: old.clone(), items });
        }
        let result = (!results.is_empty()).then(|| {
            unifier.tree_def(results).unwrap_or_else(|conflict| {
                refuse!(Type, "the result {conflict}, and the path is chosen at run time";
                    "give every path a result of the same kind")
            })
        });
        Plan { places, result }
    }

    /// What another trace of a loop can start from. `before` is the state that this one began with.
    pub(super) fn save(self, before: &Heap) -> SavedPlan {
        let labels: FxHashMap<_, _> = labelled(before).map(|(label, it)| (it.id, label)).collect();
        let places = self.places.into_iter().filter(|place| !place.is_idle());
        SavedPlan(places.map(|place| (labels[&place.container.id], place.items)).collect())
    }

    /// A saved plan, applied to a loop that begins with `before`, if it fits.
    pub(super) fn from_saved(py: Python<'_>, saved: &SavedPlan, before: &Heap) -> Option<Plan> {
        let containers: FxHashMap<_, _> = labelled(before).collect();
        let places = saved.0.iter().map(|(label, items)| {
            let container = Arc::clone(containers.get(label)?);
            Some(Place { items: applied(py, items, &container, before)?, container })
        });
        Some(Plan::of_places(places.collect::<Option<_>>()?))
    }

    /// Whether some place chooses between objects.
    pub(super) fn has_copies(&self) -> bool {
        self.places.iter().flat_map(|it| &it.items).any(|it| it.tree_def.has_group())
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
        let mut flattener = Flattener { py, view, is_current, leaves: Vec::new() };
        for Place { container, items } in &self.places {
            flattener.items(items, view.get(container.id)?)?;
        }
        if let Some(tree_def) = &self.result {
            flattener.value(tree_def, result?)?;
        }
        Some(flattener.leaves)
    }

    /// Gives each place its value, made of these leaves.
    pub(super) fn install<'py>(&self, py: Python<'py>, leaves: Vec<Leaf>) -> Installed<'py> {
        let mut unflattener =
            Unflattener { py, leaves: leaves.into_iter(), groups: Vec::new(), copies: Vec::new() };
        for Place { container, items } in &self.places {
            unflattener.fill(container.object.bind(py), container, items);
            if let [Item { tree_def: TreeDef::Absent(Some(reason)), .. }] = &items[..] {
                let name = container.name.to_string();
                let message =
                    format!("`{name}` {reason} through the run-time branch or loop at {}", line());
                calls::note_lost(name, message);
            }
        }
        let result = self.result.as_ref().and_then(|tree_def| unflattener.value(tree_def));
        Installed { result, copies: unflattener.copies }
    }
}
