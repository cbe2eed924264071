//! Aliases of the objects between which a run-time branch or loop chooses.
//!
//! The result of such a choice is a copy with merged values. The program must not be able to tell:
//! while the copy and another live object may be the same one at run time, neither may change, and
//! a copy has no identity to compare. Objects that may be the same form an alias set.

use std::cell::RefCell;

use ferrocute::{Code, Diagnostic, Location, line, refuse};
use pyo3::intern;
use pyo3::prelude::*;
use rustc_hash::{FxHashMap, FxHashSet};

use super::calls;
use super::container::{Container, Id, Kind, id_of};
use super::heap::Heap;
use super::search::{Root, Scope};
use super::uses;
use crate::traced::{Object, OrRaise, guarded, traced};

/// Gives the variables of the current function that are live after a branch or loop.
pub(super) type LiveRoots<'a, 'py> = &'a dyn Fn() -> Vec<Root<'py>>;

/// A list, dictionary or instance that was made to stand for the object of each path.
pub(super) struct MergedCopy<'py> {
    pub(super) copy: Object<'py>,
    pub(super) originals: Vec<Object<'py>>,
    pub(super) kind: Kind,
    pub(super) name: Object<'py>,
}

impl<'py> MergedCopy<'py> {
    /// Whether nothing but this holds the originals.
    pub(super) fn is_sole_owner(&self) -> bool {
        // SAFETY: the objects are alive.
        let count = |it: &Object<'_>| unsafe { pyo3::ffi::Py_REFCNT(it.as_ptr()) };
        self.originals.iter().all(|it| count(it) == 1 + calls::references_to(it))
    }

    /// The originals and then the copy.
    pub(super) fn members(&self) -> impl Iterator<Item = &Object<'py>> {
        self.originals.iter().chain([&self.copy])
    }
}

/// The alias sets of one trace, and the objects that must not change.
#[derive(Default)]
struct Aliases {
    /// A union-find forest: each member of a set, which is kept alive, and its parent.
    parents: FxHashMap<Id, (Py<PyAny>, Id)>,
    /// Each object that must not change, as it was at the line that gave it an alias.
    frozen: Vec<(Location, Container)>,
    /// The least position in `frozen` of an object that has been seen to differ.
    first_changed: Option<usize>,
}

thread_local! {
    static ALIASES: RefCell<Aliases> = RefCell::default();
}

impl Aliases {
    /// The representative of a container's alias set.
    fn find(&mut self, id: Id) -> Id {
        let mut root = id;
        while let Some(&(_, parent)) = self.parents.get(&root).filter(|it| it.1 != root) {
            root = parent;
        }
        self.parents.entry(id).and_modify(|it| it.1 = root);
        root
    }

    /// Joins the alias sets of some objects.
    fn union(&mut self, members: &[(Id, &Object<'_>)]) {
        let root = self.find(members[0].0);
        for &(id, object) in members {
            let old = self.find(id);
            self.parents.entry(old).or_insert_with(|| (object.clone().unbind(), root)).1 = root;
        }
    }
}

/// Tells for each copy whether it has an alias: whether it may be the same object as one that is
/// live, or as another of the copies. Each that has joins the alias set of its originals.
pub(super) fn find_aliased<'py>(
    copies: &[MergedCopy<'py>],
    live_roots: LiveRoots<'_, 'py>,
) -> Vec<bool> {
    let mut is_aliased = vec![false; copies.len()];
    let Some(py) = copies.first().map(|it| it.copy.py()) else { return is_aliased };
    let mut roots = live_roots();
    roots.extend(callers(py).or_raise());
    let live = Heap::reachable(roots);
    let members: Vec<Vec<_>> =
        copies.iter().map(|it| it.members().map(|it| (id_of(it), it)).collect()).collect();
    ALIASES.with_borrow_mut(|aliases| {
        // A loop's copies are each other's originals, so an alias of one can spread to the next.
        loop {
            let live: FxHashSet<_> = live.containers.iter().map(|it| aliases.find(it.id)).collect();
            let mut sets = |members: &[(Id, _)]| -> Vec<_> {
                let originals = &members[..members.len() - 1];
                originals.iter().map(|it| aliases.find(it.0)).enumerate().collect()
            };
            let sets: Vec<_> = members.iter().map(|it| sets(it)).collect();
            let mut counts = FxHashMap::<_, u32>::default();
            sets.iter().flatten().for_each(|&it| *counts.entry(it).or_default() += 1);
            let is_shared = |it: &(usize, Id)| live.contains(&it.1) || counts[it] > 1;
            let is_new = |&index: &usize| !is_aliased[index] && sets[index].iter().any(is_shared);
            let found: Vec<_> = (0..copies.len()).filter(is_new).collect();
            if found.is_empty() {
                return is_aliased;
            }
            for index in found {
                is_aliased[index] = true;
                aliases.union(&members[index]);
            }
        }
    })
}

/// Makes it an error to change the aliased copies or their originals, or to compare them with `==`
/// by identity. Gives the containers that this concerns.
pub(super) fn freeze(copies: &[MergedCopy<'_>], is_aliased: &[bool]) -> FxHashSet<Id> {
    let mut ids = FxHashSet::default();
    for (copy, _) in copies.iter().zip(is_aliased).filter(|it| *it.1) {
        if matches!(copy.kind, Kind::Instance(_)) {
            calls::guard_comparisons(&copy.copy.get_type());
        }
        let members: Vec<_> = copy.members().map(|it| (id_of(it), it)).collect();
        let read = |it: &(Id, _)| (line(), Container::read(it.1, copy.kind.clone(), &copy.name));
        let states: Vec<_> = members.iter().filter(|it| ids.insert(it.0)).map(read).collect();
        ALIASES.with_borrow_mut(|aliases| {
            aliases.union(&members);
            aliases.frozen.extend(states);
        });
    }
    ids
}

/// How many objects are frozen, for [`unfreeze`].
pub(super) fn frozen_count() -> usize {
    ALIASES.with_borrow(|aliases| aliases.frozen.len())
}

/// Forgets all frozen objects but the first `count`: those of a discarded trace or of a kernel.
pub(super) fn unfreeze(count: usize) {
    drop(ALIASES.with_borrow_mut(|aliases| {
        aliases.first_changed.take_if(|it| *it >= count);
        aliases.frozen.split_off(count.min(aliases.frozen.len()))
    }));
}

/// Lets go of all objects, at the end of a trace.
pub(super) fn forget() {
    drop(ALIASES.take());
}

/// Runs `work` on the frozen objects. It may run Python, which may come back here.
fn with_frozen<T>(work: impl FnOnce(&mut Vec<(Location, Container)>) -> T) -> T {
    let mut frozen = ALIASES.with_borrow_mut(|aliases| std::mem::take(&mut aliases.frozen));
    let result = work(&mut frozen);
    ALIASES.with_borrow_mut(|aliases| aliases.frozen = frozen);
    result
}

/// Notes that a container which held `before` has only had its values passed out of a region, which
/// is no change of the program's.
pub(super) fn keep_frozen(py: Python<'_>, before: &Container) {
    let is_it = |it: &Container| it.id == before.id && it.holds_same(before);
    with_frozen(|all| {
        all.iter_mut().filter(|it| is_it(&it.1)).for_each(|it| it.1 = before.now(py))
    });
}

/// Notes whether a frozen object has changed. Rewritten code calls this after each statement that
/// can change one, so that a change counts even if it is undone later.
#[pyfunction]
pub(super) fn check_frozen(py: Python<'_>) -> PyResult<()> {
    if frozen_count() > 0 {
        let search = || with_frozen(|all| all.iter().position(|it| it.1.changed(py).is_some()));
        let found = guarded(search)?;
        ALIASES.with_borrow_mut(|it| {
            it.first_changed = found.into_iter().chain(it.first_changed).min()
        });
    }
    Ok(())
}

/// The error for a frozen object that has been seen to change.
pub(super) fn refusal() -> Option<Diagnostic> {
    let index = ALIASES.with_borrow(|aliases| aliases.first_changed)?;
    let (line, name) = with_frozen(|all| (all[index].0, all[index].1.name.to_string()));
    let message = format!(
        "this run-time branch or loop chooses the object in `{name}`, and that object is changed \
         while another name leads to it too"
    );
    let help = "choose between the objects' values, or change them inside the branch";
    Some(Diagnostic::new(Code::Unsupported, message).at(line).with_help(help))
}

/// The variables of the functions between the current one and its kernel or host function.
fn callers(py: Python<'_>) -> PyResult<Vec<Root<'_>>> {
    let (mut roots, Some(outermost)) = (Vec::new(), calls::outermost_frame(py)) else {
        return Ok(Vec::new());
    };
    let mut frame = py.import("sys")?.call_method0("_getframe")?;
    while !frame.is(&outermost) {
        frame = frame.getattr(intern!(py, "f_back"))?;
        if frame.is_none() {
            break;
        }
        let globals = frame.getattr(intern!(py, "f_globals"))?;
        if super::object_kind::owner_of_namespace(&globals) == super::object_kind::Owner::Runtime {
            continue;
        }
        for item in frame.getattr(intern!(py, "f_locals"))?.call_method0("items")?.try_iter()? {
            let (name, value) = item?.extract()?;
            roots.push(Root::Value(name, value));
        }
        let scope = Scope { cells: None, globals, assigned: None };
        let used = uses::of_code(&frame.getattr(intern!(py, "f_code"))?);
        roots.extend(used.iter().map(|it| Root::Use(scope.clone(), it.clone())));
    }
    Ok(roots)
}

/// Refuses to use the identity of a merged copy: to compare it with `other`, or else as a key.
pub(crate) fn check_identity(object: &Object<'_>, other: Option<&Object<'_>>) -> PyResult<()> {
    if other.is_some_and(|other| other.is(object) || !other.get_type().is(object.get_type())) {
        return Ok(());
    }
    let Some(line) = [object].into_iter().chain(other).find_map(calls::chosen_at) else {
        return Ok(());
    };
    let refusal = traced(object.py(), || {
        refuse!(Type, "the run-time branch or loop at {line} chooses this {}, so its identity is \
            not known while compiling", object.get_type().name().or_raise();
            "compare its values, or keep a flag that says which one it is")
    });
    refusal.inspect_err(|error| super::note_unknown(object.py(), error))
}

/// [`check_identity`] for Python, where `None` is an object to compare with like any other.
#[pyfunction(name = "check_identity")]
#[pyo3(signature = (object, *other))]
fn check_identity_of(object: &Object<'_>, other: Vec<Object<'_>>) -> PyResult<()> {
    check_identity(object, other.first())
}

exports! { register; functions: check_frozen, check_identity_of; }
