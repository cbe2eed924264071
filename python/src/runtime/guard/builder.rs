//! Building [`Guards`] from Python.
//!
//! A [`GuardBuilder`] hands out [`GuardSource`]s, each of which stands for one object. A source leads
//! to further sources, and takes tests: `builder.fixed(globals).item("SCALE").expect(2)`.

use std::sync::Arc;

use parking_lot::Mutex;
use pyo3::prelude::*;
use pyo3::types::{PyDict, PyString, PyType};

use super::{Check, Entry, Guards, Source, Step, Test, position_of};
use crate::traced::Object;

/// The most checks for one trace. A function that needs more is traced at every call.
const MAX_CHECKS: usize = 4096;

/// A variable or an attribute of the program, and the check that finds its value.
struct Variable {
    check: usize,
    name: Py<PyString>,
    value: Py<PyAny>,
}

/// The checks so far. Each keeps the object that it finds, so `Source::Found` is a check's index.
#[derive(Default)]
struct Draft {
    guards: Guards,
    /// For each check, the nearest variable through which its object is reached.
    variables: Vec<Option<Arc<Variable>>>,
}

impl Draft {
    /// Stops testing what is in the variable behind a failed check, but for its class, if
    /// `is_write_only` holds for that variable and for its aliases. Tells whether it did.
    fn relax(&mut self, failed: usize, is_write_only: &Object<'_>) -> PyResult<bool> {
        let write_only = |index: usize| match &self.variables[index] {
            Some(it) => is_write_only.call1((&it.name, &it.value))?.is_truthy(),
            None => Ok(false),
        };
        let (Some(variable), true) = (self.variables[failed].clone(), write_only(failed)?) else {
            return Ok(false);
        };
        let mut is_dropped = vec![false; self.variables.len()];
        for (index, check) in self.guards.checks.iter().enumerate().skip(variable.check) {
            is_dropped[index] = match (&check.source, &check.test) {
                _ if index == variable.check => true,
                (Source::Found(source), _) if is_dropped[*source] => true,
                (_, Test::Alias(other)) if is_dropped[*other] && !write_only(index)? => {
                    return Ok(false);
                }
                (_, Test::Alias(other)) => is_dropped[*other],
                _ => false,
            };
        }
        for (index, check) in
            self.guards.checks.iter_mut().enumerate().filter(|it| is_dropped[it.0])
        {
            self.variables[index] = None;
            check.test = match index == variable.check && !matches!(check.test, Test::Missing) {
                true => Test::Class(variable.value.bind(is_write_only.py()).get_type().unbind()),
                false => Test::Nothing,
            };
        }
        Ok(true)
    }

    /// Drops the checks that serve nothing, keeps only the objects that later checks need, and
    /// finds the entries of known dictionaries.
    fn optimize(self, py: Python<'_>) -> Guards {
        let checks = self.guards.checks;
        let mut is_needed = vec![false; checks.len()];
        for (index, check) in checks.iter().enumerate().rev() {
            if let Test::Alias(other) = check.test {
                is_needed[other] = true;
            }
            if let Source::Found(source) = check.source {
                is_needed[source] |= is_needed[index] || !matches!(check.test, Test::Nothing);
            }
        }
        let places: Vec<usize> = (is_needed.iter())
            .scan(0, |next, &it| Some(std::mem::replace(next, *next + usize::from(it))))
            .collect();
        let mut guards = Guards::default();
        for (mut check, is_kept) in checks.into_iter().zip(is_needed) {
            check.is_kept = is_kept;
            if let Source::Found(source) = &mut check.source {
                *source = places[*source];
            }
            if let Test::Alias(other) = &mut check.test {
                *other = places[*other];
            }
            if let (Source::Fixed(source), Step::Item(key), Test::Same(value), false) =
                (&check.source, &check.step, &check.test, is_kept)
                && let Ok(dictionary) = source.bind(py).cast_exact::<PyDict>()
                && let Some(position) = position_of(dictionary, key.bind(py))
            {
                let addresses = (key.as_ptr().addr(), value.as_ptr().addr());
                let dictionary = dictionary.clone().unbind();
                guards.entries.push(Entry { dictionary, position, addresses, check });
            } else if is_kept || !matches!(check.test, Test::Nothing) {
                guards.checks.push(check);
            }
        }
        guards
    }
}

/// Collects the checks for one trace.
#[pyclass(module = "ferrocute._core", frozen)]
#[derive(Clone, Default)]
pub(super) struct GuardBuilder(Arc<Mutex<Draft>>);

impl GuardBuilder {
    fn add(&self, source: Source, step: Step, test: Test) -> PyResult<GuardSource> {
        let Draft { guards, variables } = &mut *self.0.lock();
        let has_room = variables.len() < MAX_CHECKS;
        require!(has_room, PyOverflowError, "guards have at most {MAX_CHECKS} checks");
        variables.push(if let Source::Found(it) = source { variables[it].clone() } else { None });
        guards.checks.push(Check { source, step, test, is_kept: true });
        Ok(GuardSource { builder: self.clone(), source: Source::Found(variables.len() - 1) })
    }
}

#[pymethods]
impl GuardBuilder {
    #[new]
    fn new() -> Self {
        GuardBuilder::default()
    }

    fn __len__(&self) -> usize {
        self.0.lock().variables.len()
    }

    /// The constant with this index among those of a call.
    fn root(&self, index: usize) -> PyResult<GuardSource> {
        self.add(Source::Root(index), Step::Itself, Test::Nothing)
    }

    /// An object that is the same at every call, and so costs nothing to find.
    fn fixed(&self, object: Py<PyAny>) -> GuardSource {
        GuardSource { builder: self.clone(), source: Source::Fixed(object) }
    }

    /// Relaxes the checks that the trace itself has made fail, where `is_write_only(name, value)`
    /// says that it only counts or logs in a variable.
    fn relax<'py>(&self, roots: Vec<Object<'py>>, is_write_only: &Object<'py>) -> PyResult<()> {
        let mut draft = std::mem::take(&mut *self.0.lock());
        while let Err(Some(failed)) = draft.guards.check(is_write_only.py(), &roots)
            && draft.relax(failed, is_write_only)?
        {}
        *self.0.lock() = draft;
        Ok(())
    }

    /// The guards. It ends the use of this builder and its sources.
    fn build(&self, py: Python<'_>) -> Guards {
        std::mem::take(&mut *self.0.lock()).optimize(py)
    }
}

/// How guards find one object at each call. A step from it that fails finds nothing.
#[pyclass(module = "ferrocute._core", frozen)]
pub(super) struct GuardSource {
    builder: GuardBuilder,
    source: Source,
}

impl GuardSource {
    fn add(&self, py: Python<'_>, step: Step, test: Test) -> PyResult<Self> {
        let source = match &self.source {
            Source::Fixed(object) => Source::Fixed(object.clone_ref(py)),
            _ => Source::Found(self.index()?),
        };
        self.builder.add(source, step, test)
    }

    /// Gives a test to the check that finds the object, or adds a check if that has one already.
    fn test(&self, py: Python<'_>, test: Test) -> PyResult<()> {
        if let Source::Found(index) = self.source
            && let own @ Test::Nothing = &mut self.builder.0.lock().guards.checks[index].test
        {
            *own = test;
            return Ok(());
        }
        self.add(py, Step::Itself, test).map(drop)
    }

    /// The index of the check that finds the object.
    fn index(&self) -> PyResult<usize> {
        let Source::Found(index) = self.source else {
            return Err(exception!(PyValueError, "no check finds a fixed object"));
        };
        Ok(index)
    }
}

#[pymethods]
impl GuardSource {
    /// Whether the object is the same at every call.
    #[getter]
    fn is_fixed(&self) -> bool {
        matches!(self.source, Source::Fixed(_))
    }

    /// The object's item with this key.
    fn item(&self, py: Python<'_>, key: Py<PyAny>) -> PyResult<Self> {
        self.add(py, Step::Item(key), Test::Nothing)
    }

    /// The object's attribute with this name.
    fn attribute(&self, py: Python<'_>, name: Py<PyString>) -> PyResult<Self> {
        self.add(py, Step::Attribute(name), Test::Nothing)
    }

    /// The dictionary of the object's own attributes.
    fn attributes(&self, py: Python<'_>) -> PyResult<Self> {
        self.add(py, Step::Attributes, Test::Nothing)
    }

    /// The result of calling a function on the object.
    fn apply(&self, py: Python<'_>, function: Py<PyAny>) -> PyResult<Self> {
        self.add(py, Step::Apply(function), Test::Nothing)
    }

    /// Requires the object to be `value`, or an equal immutable one.
    fn expect(&self, py: Python<'_>, value: Py<PyAny>) -> PyResult<()> {
        self.test(py, Test::Same(value))
    }

    /// Requires that there is no such object.
    fn expect_missing(&self, py: Python<'_>) -> PyResult<()> {
        self.test(py, Test::Missing)
    }

    /// Requires the object to have this length.
    fn expect_length(&self, py: Python<'_>, length: Py<PyAny>) -> PyResult<()> {
        self.add(py, Step::Length, Test::Same(length)).map(drop)
    }

    /// Requires the object to have exactly this class. No two distinct objects may become one.
    fn expect_class(&self, py: Python<'_>, class: Py<PyType>, is_distinct: bool) -> PyResult<()> {
        self.test(py, if is_distinct { Test::Distinct(class) } else { Test::Class(class) })
    }

    /// Requires the object to be the one that an earlier source finds.
    fn expect_alias(&self, py: Python<'_>, earlier: &Self) -> PyResult<()> {
        self.test(py, Test::Alias(earlier.index()?))
    }

    /// Requires the object, a dictionary, to have no key of a set.
    fn expect_no_keys(&self, py: Python<'_>, keys: Py<PyAny>) -> PyResult<()> {
        self.test(py, Test::Lacks(keys))
    }

    /// Requires the object, which is `dictionary`, to gain no key.
    fn expect_no_new_key(&self, dictionary: &Bound<'_, PyDict>) -> PyResult<()> {
        let last = dictionary.keys().iter().next_back();
        let test =
            last.and_then(|key| Some(Test::EndsWith(position_of(dictionary, &key)?, key.unbind())));
        self.test(dictionary.py(), test.unwrap_or(Test::Empty))
    }

    /// Notes that the object is the `value` of the program's variable or attribute `name`.
    fn set_variable(&self, name: Py<PyString>, value: Py<PyAny>) -> PyResult<()> {
        let check = self.index()?;
        self.builder.0.lock().variables[check] = Some(Arc::new(Variable { check, name, value }));
        Ok(())
    }
}
