//! Guards: checks that all that a trace could read is still as it was.
//!
//! `_runtime/guards.py` lists them. Each takes one step from the object that an earlier one found,
//! and compares what is there. They run at every direct call, so the usual ones allocate nothing
//! and compare addresses.

use std::ptr::null_mut;

use pyo3::exceptions::PyValueError;
use pyo3::prelude::*;
use pyo3::types::{PyBytes, PyDict, PyFloat, PyInt, PyRange, PyString, PyTuple};
use pyo3::{PyTraverseError, PyVisit, ffi};
use smallvec::SmallVec;

use super::content::has_same_content;
use crate::traced::Object;

#[derive(Clone, Copy)]
enum Step {
    /// The call's constant with this index.
    Root(usize),
    /// The source itself.
    Itself,
    /// What the operand, a function, makes of the source.
    Apply,
    Attribute,
    /// The dictionary of the source's attributes.
    Attributes,
    Length,
    Item,
}

#[derive(Clone, Copy)]
enum Test {
    Nothing,
    Missing,
    /// It is the expected object, or an equal immutable one.
    Same,
    /// It has exactly the expected class.
    Class,
    /// It has exactly the expected class, and no other such check has found it.
    Distinct,
    /// It is the object at this index among those that are kept.
    Alias(usize),
    /// It is a dictionary with no key that is in the expected set.
    Lacks,
    /// It is a dictionary whose last key is the expected one, at this position. A new key goes
    /// last, so it has gained none. Without a position, it is empty.
    EndsWith(Option<isize>),
}

enum Source {
    Fixed(Py<PyAny>),
    /// The object at this index among those that are kept.
    Kept(usize),
}

struct Check {
    /// Its index in Python's list.
    index: usize,
    source: Source,
    step: Step,
    operand: Py<PyAny>,
    test: Test,
    expected: Py<PyAny>,
    /// Whether a later check needs the object that this one finds.
    is_kept: bool,
}

/// An entry of a known dictionary, such as a global. The check runs only if it has moved or changed.
struct Entry {
    dictionary: Py<PyDict>,
    position: isize,
    check: Check,
}

/// A list of checks, each `(source, step, operand, test, expected)`.
#[pyclass(module = "ferrocute._core", frozen)]
pub(super) struct Guards {
    entries: Vec<Entry>,
    checks: Vec<Check>,
    count: usize,
}

type Kept<'py> = SmallVec<[Option<Object<'py>>; 32]>;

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
    fn find<'py>(
        &self,
        source: Option<&Object<'py>>,
        roots: &[Object<'py>],
    ) -> Option<Object<'py>> {
        let source = source?;
        let operand = self.operand.bind(source.py());
        match self.step {
            Step::Root(index) => roots.get(index).cloned(),
            Step::Itself => Some(source.clone()),
            Step::Apply => operand.call1((source,)).ok(),
            Step::Attribute => source.getattr(operand.cast_exact::<PyString>().ok()?).ok(),
            Step::Attributes => own_attributes(source),
            Step::Length => Some(PyInt::new(source.py(), source.len().ok()?).into_any()),
            Step::Item => match source.cast::<PyDict>() {
                Ok(members) => members.get_item(operand).ok().flatten(),
                Err(_) => source.get_item(operand).ok(),
            },
        }
    }

    #[inline(always)]
    fn holds(&self, value: Option<&Object<'_>>, kept: &[Option<Object<'_>>]) -> bool {
        let Some(value) = value else { return matches!(self.test, Test::Nothing | Test::Missing) };
        let expected = self.expected.bind(value.py());
        match self.test {
            Test::Nothing => true,
            Test::Missing => false,
            Test::Same => value.is(expected) || is_same(value, expected),
            Test::Class | Test::Distinct => value.get_type_ptr().cast() == expected.as_ptr(),
            Test::Alias(other) => kept[other].as_ref().is_some_and(|other| value.is(other)),
            Test::Lacks => lacks(value, expected),
            Test::EndsWith(None) => entry_at(value, 0).is_none(),
            Test::EndsWith(Some(position)) => entry_at(value, position).is_some_and(|entry| {
                entry.0 == expected.as_ptr().addr() && entry_at(value, entry.2).is_none()
            }),
        }
    }
}

#[inline(never)]
fn lacks(dictionary: &Object<'_>, keys: &Object<'_>) -> bool {
    keys.call_method1(pyo3::intern!(keys.py(), "isdisjoint"), (dictionary,))
        .is_ok_and(|it| it.is_truthy().unwrap_or(false))
}

impl Guards {
    /// The index of a check that fails, or their number if objects have become one.
    pub fn failure<'py>(&self, py: Python<'py>, roots: &[Object<'py>]) -> Option<usize> {
        for Entry { dictionary, position, check } in &self.entries {
            let dictionary = dictionary.bind(py).as_any();
            let is_in_place = entry_at(dictionary, *position).is_some_and(|(key, value, _)| {
                key == check.operand.as_ptr().addr() && value == check.expected.as_ptr().addr()
            });
            if !is_in_place && !check.holds(check.find(Some(dictionary), roots).as_ref(), &[]) {
                return Some(check.index);
            }
        }
        let (mut kept, mut distinct) = (Kept::new(), SmallVec::<[usize; 16]>::new());
        for check in &self.checks {
            let source = match &check.source {
                Source::Fixed(object) => Some(object.bind(py)),
                Source::Kept(index) => kept[*index].as_ref(),
            };
            let value = check.find(source, roots);
            if !check.holds(value.as_ref(), &kept) {
                return Some(check.index);
            }
            if let (Test::Distinct, Some(value)) = (check.test, &value) {
                distinct.push(value.as_ptr().addr());
            }
            if check.is_kept {
                kept.push(value);
            }
        }
        if distinct.len() < 2 {
            return None;
        }
        distinct.sort_unstable();
        distinct.windows(2).any(|pair| pair[0] == pair[1]).then_some(self.count)
    }
}

type Listed<'py> = (usize, String, Object<'py>, String, Object<'py>);

#[pymethods]
impl Guards {
    #[new]
    fn new(py: Python<'_>, listed: Vec<Listed<'_>>) -> PyResult<Self> {
        let invalid = |word: &str| PyValueError::new_err(format!("{word:?} is no step or test"));
        let earlier = |other: usize, index: usize| match other < index {
            true => Ok(other),
            false => Err(PyValueError::new_err("a check refers only to earlier ones")),
        };
        let count = listed.len();
        let mut is_needed = vec![false; count];
        for (index, (source, step, _, test, expected)) in listed.iter().enumerate() {
            if step != "root" && step != "fixed" && listed[earlier(*source, index)?].1 != "fixed" {
                is_needed[*source] = true;
            }
            if test == "alias" {
                is_needed[earlier(expected.extract()?, index)?] = true;
            }
        }
        let places: Vec<usize> = (is_needed.iter())
            .scan(0, |next, &it| Some(std::mem::replace(next, *next + usize::from(it))))
            .collect();

        let (mut entries, mut checks) = (Vec::new(), Vec::new());
        for (index, (source, step, operand, test, expected)) in listed.iter().enumerate() {
            let is_kept = is_needed[index];
            let fixed = match step.as_str() {
                "fixed" if !is_kept && (test == "nothing" || test == "same") => continue,
                "fixed" | "root" => Some(operand),
                _ => Some(&listed[*source]).filter(|it| it.1 == "fixed").map(|it| &it.2),
            };
            let step = match step.as_str() {
                "root" => Step::Root(operand.extract()?),
                "fixed" | "itself" => Step::Itself,
                "apply" => Step::Apply,
                "attribute" => Step::Attribute,
                "attributes" => Step::Attributes,
                "length" => Step::Length,
                "item" => Step::Item,
                _ => return Err(invalid(step)),
            };
            let mut expected = expected.clone();
            let test = match test.as_str() {
                "nothing" => Test::Nothing,
                "missing" => Test::Missing,
                "same" => Test::Same,
                "class" => Test::Class,
                "distinct" => Test::Distinct,
                "alias" => Test::Alias(places[expected.extract::<usize>()?]),
                "lacks" => Test::Lacks,
                "ends with" => {
                    let position;
                    (position, expected) = expected.extract()?;
                    Test::EndsWith(position)
                }
                _ => return Err(invalid(test)),
            };
            let source = match fixed {
                Some(object) => Source::Fixed(object.clone().unbind()),
                None => Source::Kept(places[*source]),
            };
            let dictionary = fixed
                .filter(|_| matches!((step, test, is_kept), (Step::Item, Test::Same, false)))
                .and_then(|it| it.cast_exact::<PyDict>().ok());
            let (operand, expected) = (operand.clone().unbind(), expected.unbind());
            let check = Check { index, source, step, operand, test, expected, is_kept };
            match dictionary.and_then(|it| Some((it, position_of(it, check.operand.bind(py))?))) {
                Some((dictionary, position)) => {
                    entries.push(Entry { dictionary: dictionary.clone().unbind(), position, check })
                }
                None => checks.push(check),
            }
        }
        Ok(Guards { entries, checks, count })
    }

    /// The index of a check that fails, their number if objects have become one, or None.
    fn find_failure<'py>(&self, py: Python<'py>, roots: Vec<Object<'py>>) -> Option<usize> {
        self.failure(py, &roots)
    }

    /// What the test `ends with` expects of a dictionary as it is now.
    #[staticmethod]
    fn end_of<'py>(dictionary: &Bound<'py, PyDict>) -> (Option<isize>, Option<Object<'py>>) {
        let last = dictionary.keys().iter().next_back();
        (last.as_ref().and_then(|key| position_of(dictionary, key)), last)
    }

    fn __traverse__(&self, visit: PyVisit<'_>) -> Result<(), PyTraverseError> {
        self.entries.iter().try_for_each(|entry| visit.call(&entry.dictionary))?;
        for check in self.entries.iter().map(|entry| &entry.check).chain(&self.checks) {
            if let Source::Fixed(object) = &check.source {
                visit.call(object)?;
            }
            visit.call(&check.operand)?;
            visit.call(&check.expected)?;
        }
        Ok(())
    }
}

/// Whether no program can tell a value from the expected one, other than by `is` or by the Python
/// objects that a native one holds. So `1`, `1.0` and `True` differ, as do `0.0` and `-0.0`.
pub(super) fn is_same(value: &Object<'_>, expected: &Object<'_>) -> bool {
    const MAX_DEPTH: usize = 64;
    fn compare(value: &Object<'_>, expected: &Object<'_>, depth: usize) -> bool {
        if value.is(expected) {
            true
        } else if value.get_type_ptr() != expected.get_type_ptr() || depth == MAX_DEPTH {
            false
        } else if let (Ok(x), Ok(y)) = (value.cast_exact::<PyFloat>(), expected.cast::<PyFloat>()) {
            x.value().to_bits() == y.value().to_bits()
        } else if let (Ok(x), Ok(y)) = (value.cast_exact::<PyTuple>(), expected.cast::<PyTuple>()) {
            x.len() == y.len() && x.iter().zip(y).all(|(x, y)| compare(&x, &y, depth + 1))
        } else if value.is_exact_instance_of::<PyInt>()
            || value.is_exact_instance_of::<PyString>()
            || value.is_exact_instance_of::<PyBytes>()
        {
            value.eq(expected).unwrap_or(false)
        } else if value.is_exact_instance_of::<PyRange>() {
            ["start", "stop", "step"].into_iter().all(|name| {
                let (x, y) = (value.getattr(name), expected.getattr(name));
                x.is_ok_and(|x| y.is_ok_and(|y| compare(&x, &y, depth + 1)))
            })
        } else {
            has_same_content(value, expected)
        }
    }
    compare(value, expected, 0)
}
