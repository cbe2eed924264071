//! Objects that stand for several others, between which a run-time branch or loop chooses.
//!
//! Such a stand-in is a copy with merged values. The program must not be able to tell: while other
//! names lead to the originals neither may change, and a stand-in has no identity to compare.

use ferrocute::refuse;
use pyo3::intern;
use pyo3::prelude::*;
use rustc_hash::FxHashSet;

use super::calls;
use super::container::{Container, Kind};
use super::heap::Heap;
use super::search::{Root, Scope};
use super::uses;
use crate::traced::{Object, OrRaise, traced};

/// The variables of the current function that live on after a construct. It is called only if they
/// matter.
pub(super) type Survivors<'a, 'py> = &'a dyn Fn() -> Vec<Root<'py>>;

/// A list, dictionary or instance that was made to stand for the object of each path.
pub(super) struct StandIn<'py> {
    pub(super) copy: Object<'py>,
    pub(super) originals: Vec<Object<'py>>,
    pub(super) kind: Kind,
    pub(super) name: Object<'py>,
}

impl StandIn<'_> {
    /// Whether nothing but this holds the originals.
    pub(super) fn is_sole_owner(&self) -> bool {
        // SAFETY: the objects are alive.
        let count = |it: &Object<'_>| unsafe { pyo3::ffi::Py_REFCNT(it.as_ptr()) };
        self.originals.iter().all(|it| count(it) == 1 + calls::references_to(it))
    }
}

/// What [`watch_aliased`] found.
#[derive(Default)]
pub(super) struct Aliases {
    /// The stand-ins that have no aliases, and their originals, as they are now.
    pub(super) others: Vec<Container>,
    /// Whether the program can tell some stand-in from what it stands for.
    pub(super) has_any: bool,
}

/// Watches each stand-in for whose originals the program has other names.
pub(super) fn watch_aliased<'py>(
    stand_ins: Vec<StandIn<'py>>,
    survivors: Survivors<'_, 'py>,
) -> Aliases {
    let mut aliases = Aliases::default();
    let Some(py) = stand_ins.first().map(|it| it.copy.py()) else { return aliases };
    let mut roots = survivors();
    roots.extend(callers(py).or_raise());
    let (alive, mut seen) = (Heap::reach(roots), FxHashSet::default());
    for StandIn { copy, originals, kind, name } in stand_ins {
        let members = originals.iter().chain([&copy]);
        let members: Vec<_> = members.map(|it| Container::read(it, kind.clone(), &name)).collect();
        let mut is_aliased = false;
        for (path, original) in members[..originals.len()].iter().enumerate() {
            is_aliased |= alive.get(original.id).is_some() | !seen.insert((path, original.id));
        }
        aliases.has_any |= is_aliased;
        match is_aliased {
            true => watch(py, members),
            false => aliases.others.extend(members),
        }
    }
    aliases
}

/// Makes it an error to change these objects, or to compare the stand-ins among them by identity.
pub(super) fn watch(py: Python<'_>, members: Vec<Container>) {
    for member in members.iter().filter(|it| matches!(it.kind, Kind::Instance(_))) {
        calls::guard_comparisons(&member.object.bind(py).get_type());
    }
    calls::watch(members);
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
        if super::nature::owner_of_namespace(&globals) == super::nature::Owner::Runtime {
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

/// Refuses to use the identity of a stand-in: to compare it with `other`, or else as a key.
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

pub(super) fn register(module: &Bound<'_, PyModule>) -> PyResult<()> {
    module.add_function(wrap_pyfunction!(check_identity_of, module)?)
}
