//! Guards: checks that everything a trace could read is still as it was.
//!
//! `_jit/guards.py` finds what a trace can read, and [`builder`] makes the checks for it. Each check
//! takes one step from a known object, or from one that an earlier check found, and tests what is
//! there. They run at every direct call, so the usual ones allocate nothing and compare addresses.

mod builder;
mod equality;

use std::ptr::null_mut;

use pyo3::prelude::*;
use pyo3::types::{PyDict, PyInt, PyString, PyType};
use pyo3::{PyTraverseError, PyVisit, ffi};
use smallvec::SmallVec;

pub(super) use self::equality::is_same;
use crate::traced::Object;

/// The object that a check starts from.
enum Source {
    /// The call's constant with this index.
    Root(usize),
    /// An object that is the same at every call.
    Fixed(Py<PyAny>),
    /// The object at this index among those that earlier checks have found and kept.
    Found(usize),
}

/// How a check gets from its source to the object that it tests.
enum Step {
    Itself,
    /// The result of calling this function on the source.
    Apply(Py<PyAny>),
    Attribute(Py<PyString>),
    /// The dictionary of the source's attributes.
    Attributes,
    Length,
    Item(Py<PyAny>),
}

/// What must be true of the object that a check finds.
enum Test {
    /// Nothing: the object is only a source for later checks.
    Nothing,
    /// The step finds no object.
    Missing,
    /// It is this object, or an equal immutable one.
    Same(Py<PyAny>),
    /// It has exactly this class.
    Class(Py<PyType>),
    /// It has exactly this class, and no other check with this test has found it.
    Distinct(Py<PyType>),
    /// It is the object at this index among those that are kept.
    Alias(usize),
    /// It is a dictionary with no key that is in this set.
    Lacks(Py<PyAny>),
    /// It is a dictionary whose last key is this one, at this position. A new key goes last, so it
    /// has gained none.
    EndsWith(isize, Py<PyAny>),
    /// It is an empty dictionary.
    Empty,
}

struct Check {
    source: Source,
    step: Step,
    test: Test,
    /// Whether a later check needs the object that this one finds.
    is_kept: bool,
}

/// An entry of a known dictionary, such as a global. The check runs only if it has moved or changed.
struct Entry {
    dictionary: Py<PyDict>,
    position: isize,
    /// The addresses of its key and its value, which the check keeps alive.
    addresses: (usize, usize),
    check: Check,
}

/// The checks that must pass for a compiled function to serve a call.
#[pyclass(module = "ferrocute._core", frozen)]
#[derive(Default)]
pub(super) struct Guards {
    entries: Vec<Entry>,
    checks: Vec<Check>,
}

/// The addresses of a dictionary's first key and value from a position on, and the next position.
#[inline(always)]
fn entry_at(dictionary: &Object<'_>, mut position: isize) -> Option<(usize, usize, isize)> {
    let (mut key, mut value) = (null_mut(), null_mut());
    // SAFETY: `PyDict_Next` checks the class and the position, and its results are not followed.
    let is_found =
        unsafe { ffi::PyDict_Next(dictionary.as_ptr(), &mut position, &mut key, &mut value) };
    (is_found != 0).then(|| (key.addr(), value.addr(), position))
}

/// The position in a dictionary of the key that is this very object.
fn position_of(dictionary: &Object<'_>, key: &Object<'_>) -> Option<isize> {
    std::iter::successors(entry_at(dictionary, 0), |&(_, _, next)| entry_at(dictionary, next))
        .find(|&(found, _, _)| found == key.as_ptr().addr())
        .map(|(_, _, next)| next - 1)
}

/// The dictionary of an object's attributes, whatever its class makes of `__dict__`, or None.
#[pyfunction]
pub(super) fn own_attributes<'py>(object: &Object<'py>) -> Option<Object<'py>> {
    // SAFETY: it takes any object, and gives a new reference or sets an error.
    unsafe {
        let found = ffi::PyObject_GenericGetDict(object.as_ptr(), null_mut());
        Bound::from_owned_ptr_or_err(object.py(), found).ok()
    }
}

impl Check {
    #[inline(always)]
    fn find<'py>(&self, source: &Object<'py>) -> Option<Object<'py>> {
        let py = source.py();
        match &self.step {
            Step::Itself => Some(source.clone()),
            Step::Apply(function) => function.bind(py).call1((source,)).ok(),
            Step::Attribute(name) => source.getattr(name).ok(),
            Step::Attributes => own_attributes(source),
            Step::Length => Some(PyInt::new(py, source.len().ok()?).into_any()),
            Step::Item(key) => match source.cast::<PyDict>() {
                Ok(members) => members.get_item(key).ok().flatten(),
                Err(_) => source.get_item(key).ok(),
            },
        }
    }

    #[inline(always)]
    fn holds(&self, value: Option<&Object<'_>>, kept: &[Option<Object<'_>>]) -> bool {
        let Some(value) = value else { return matches!(self.test, Test::Nothing | Test::Missing) };
        let py = value.py();
        match &self.test {
            Test::Nothing => true,
            Test::Missing => false,
            Test::Same(expected) => value.is(expected) || is_same(value, expected.bind(py)),
            Test::Class(it) | Test::Distinct(it) => value.get_type_ptr().cast() == it.as_ptr(),
            Test::Alias(other) => matches!(kept.get(*other), Some(Some(other)) if value.is(other)),
            Test::Lacks(keys) => lacks(value, keys.bind(py)),
            Test::EndsWith(position, key) => entry_at(value, *position).is_some_and(|entry| {
                entry.0 == key.as_ptr().addr() && entry_at(value, entry.2).is_none()
            }),
            Test::Empty => entry_at(value, 0).is_none(),
        }
    }

    fn traverse(&self, visit: &PyVisit<'_>) -> Result<(), PyTraverseError> {
        if let Source::Fixed(object) = &self.source {
            visit.call(object)?;
        }
        if let Step::Apply(object) | Step::Item(object) = &self.step {
            visit.call(object)?;
        }
        match &self.test {
            Test::Same(object) | Test::Lacks(object) | Test::EndsWith(_, object) => {
                visit.call(object)
            }
            Test::Class(class) | Test::Distinct(class) => visit.call(class),
            _ => Ok(()),
        }
    }
}

#[inline(never)]
fn lacks(dictionary: &Object<'_>, keys: &Object<'_>) -> bool {
    keys.call_method1(pyo3::intern!(keys.py(), "isdisjoint"), (dictionary,))
        .is_ok_and(|it| it.is_truthy().unwrap_or(false))
}

impl Guards {
    /// Runs the checks on a call's constants. An error has the index of the check that failed,
    /// unless an entry has changed or two distinct objects have become one.
    pub fn check<'py>(&self, py: Python<'py>, roots: &[Object<'py>]) -> Result<(), Option<usize>> {
        for Entry { dictionary, position, addresses, check } in &self.entries {
            let dictionary = dictionary.bind(py).as_any();
            let is_in_place = entry_at(dictionary, *position)
                .is_some_and(|(key, value, _)| (key, value) == *addresses);
            if !is_in_place && !check.holds(check.find(dictionary).as_ref(), &[]) {
                return Err(None);
            }
        }
        let mut kept = SmallVec::<[Option<Object<'py>>; 32]>::new();
        let mut distinct = SmallVec::<[usize; 16]>::new();
        for (index, check) in self.checks.iter().enumerate() {
            let source = match &check.source {
                Source::Root(index) => roots.get(*index),
                Source::Fixed(object) => Some(object.bind(py)),
                Source::Found(index) => kept[*index].as_ref(),
            };
            let value = source.and_then(|source| check.find(source));
            if !check.holds(value.as_ref(), &kept) {
                return Err(Some(index));
            }
            if let (Test::Distinct(_), Some(value)) = (&check.test, &value) {
                distinct.push(value.as_ptr().addr());
            }
            if check.is_kept {
                kept.push(value);
            }
        }
        if distinct.len() < 2 {
            return Ok(());
        }
        distinct.sort_unstable();
        if distinct.windows(2).any(|pair| pair[0] == pair[1]) { Err(None) } else { Ok(()) }
    }
}

#[pymethods]
impl Guards {
    /// Whether every check passes for a call with these constants.
    fn hold<'py>(&self, py: Python<'py>, roots: Vec<Object<'py>>) -> bool {
        self.check(py, &roots).is_ok()
    }

    fn __traverse__(&self, visit: PyVisit<'_>) -> Result<(), PyTraverseError> {
        self.entries.iter().try_for_each(|entry| visit.call(&entry.dictionary))?;
        let mut checks = self.entries.iter().map(|entry| &entry.check).chain(&self.checks);
        checks.try_for_each(|check| check.traverse(&visit))
    }
}

exports! { register;
    classes: Guards, builder::GuardBuilder, builder::GuardSource;
    functions: own_attributes, equality::native_content;
}
