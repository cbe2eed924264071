//! Records of the variables, lists, dictionaries and objects that some code can reach.

use std::sync::Arc;

use pyo3::intern;
use pyo3::prelude::*;
use pyo3::sync::PyOnceLock;
use pyo3::types::{PyDict, PyList, PyString, PyTuple, PyType};
use rustc_hash::{FxHashMap, FxHashSet};

use super::reach::{Nature, global_names, is_users, nature};
use crate::traced::{Object, OrRaise};

/// Tells containers apart: an address, and for a global variable the hash of its name.
pub(super) type Id = (usize, isize);

pub(super) fn id_of(object: &Object<'_>) -> Id {
    (object.as_ptr() as usize, 0)
}

#[derive(Clone)]
pub(super) enum Kind {
    /// A local variable, which is a cell.
    Local,
    /// One entry of a module's dictionary.
    Global,
    List,
    Dict,
    Bag,
    Iterator,
    Class,
    Instance(Arc<[Py<PyAny>]>),
}

/// A key, unless the container is a sequence, and its value.
pub(super) type Entry = (Option<Py<PyAny>>, Py<PyAny>);

/// Something that can be changed in place, with what it held at one time.
pub(super) struct Container {
    pub(super) id: Id,
    pub(super) object: Py<PyAny>,
    pub(super) kind: Kind,
    /// The variable that it is, or through which it was found.
    pub(super) name: Py<PyAny>,
    pub(super) entries: Vec<Entry>,
}

impl Container {
    pub(super) fn read(object: &Object<'_>, kind: Kind, name: &Object<'_>) -> Self {
        let entries = entries(object, &kind, name).or_raise();
        let hash = if matches!(kind, Kind::Global) { name.hash().or_raise() } else { 0 };
        let (id, name) = ((id_of(object).0, hash), name.clone().unbind());
        Container { id, object: object.clone().unbind(), kind, name, entries }
    }

    /// The same container as it is now.
    pub(super) fn now(&self, py: Python<'_>) -> Self {
        Container::read(self.object.bind(py), self.kind.clone(), self.name.bind(py))
    }

    /// The same container as it is now, if it has changed.
    pub(super) fn changed(&self, py: Python<'_>) -> Option<Self> {
        if let (Kind::List, Ok(list)) = (&self.kind, self.object.bind(py).cast::<PyList>()) {
            let is_same = list.len() == self.entries.len()
                && list.iter().zip(&self.entries).all(|(new, (_, old))| new.is(old));
            return (!is_same).then(|| self.now(py));
        }
        Some(self.now(py)).filter(|now| !self.holds_same(now))
    }

    /// Whether both hold the very same keys and values.
    pub(super) fn holds_same(&self, other: &Container) -> bool {
        let addresses = |(key, value): &Entry| (key.as_ref().map(Py::as_ptr), value.as_ptr());
        self.entries.iter().map(addresses).eq(other.entries.iter().map(addresses))
    }

    /// The value of a key, which is probably at `index`; in a sequence, the value at `index`.
    /// An instance falls back on a plain attribute of its class.
    pub(super) fn get<'py>(
        &self,
        py: Python<'py>,
        key: Option<&Py<PyAny>>,
        index: usize,
    ) -> Option<Object<'py>> {
        let Some(key) = key else { return self.entries.get(index).map(|it| it.1.bind(py).clone()) };
        let has_key = |entry: &&Entry| entry.0.as_ref().is_some_and(|it| is_key(py, it, key));
        let entry = self.entries.get(index).filter(has_key);
        if let Some((_, value)) = entry.or_else(|| self.entries.iter().find(has_key)) {
            return Some(value.bind(py).clone());
        }
        self.inherited(key.bind(py)).filter(|it| !it.hasattr("__get__").unwrap_or(true))
    }

    /// What an instance's class has under a name.
    pub(super) fn inherited<'py>(&self, key: &Object<'py>) -> Option<Object<'py>> {
        let name =
            key.cast::<PyString>().ok().filter(|_| matches!(self.kind, Kind::Instance(_)))?;
        self.object.bind(key.py()).get_type().getattr(name).ok()
    }

    /// Makes `object`, which is this container or one like it, hold `entries`.
    pub(super) fn write(&self, object: &Object<'_>, entries: &[Entry]) -> PyResult<()> {
        let py = object.py();
        let values = || PyList::new(py, entries.iter().map(|(_, value)| value));
        let pairs = || entries.iter().filter_map(|(key, value)| Some((key.as_ref()?, value)));
        match (&self.kind, entries.first()) {
            (Kind::Local, Some((_, value))) => object.setattr(intern!(py, "cell_contents"), value),
            (Kind::Local, None) => object.delattr(intern!(py, "cell_contents")),
            (Kind::Global, Some((_, value))) => object.set_item(&self.name, value),
            (Kind::Global, None) => object.call_method1("pop", (&self.name, py.None())).map(drop),
            (Kind::List, _) => object.cast::<PyList>()?.set_slice(0, object.len()?, &*values()?),
            (Kind::Dict, _) => {
                object.call_method0(intern!(py, "clear"))?;
                pairs().try_for_each(|(key, value)| object.set_item(key, value))
            }
            // It cannot be turned back, so every later path finds it changed too.
            (Kind::Iterator, _) => Ok(()),
            (Kind::Bag, _) => {
                object.call_method0("clear")?;
                let fill = if object.hasattr("extend")? { "extend" } else { "update" };
                object.call_method1(fill, (values()?,)).map(drop)
            }
            (Kind::Class, _) => {
                let old = self.now(py);
                for key in old.entries.iter().filter_map(|it| it.0.as_ref()) {
                    if !pairs().any(|(kept, _)| is_key(py, kept, key)) {
                        object.delattr(key.bind(py).cast::<PyString>()?)?;
                    }
                }
                let is_new = |&(key, value): &(_, &Py<PyAny>)| {
                    !old.get(py, Some(key), 0).is_some_and(|it| it.is(value))
                };
                pairs().filter(is_new).try_for_each(|(key, value)| {
                    object.setattr(key.bind(py).cast::<PyString>()?, value)
                })
            }
            (Kind::Instance(slots), _) => {
                // This goes past `__setattr__`, so that a frozen dataclass can be filled.
                let base = py.get_type::<PyAny>();
                for slot in slots.iter() {
                    if object.hasattr(slot.bind(py).cast::<PyString>()?)? {
                        base.call_method1("__delattr__", (object, slot))?;
                    }
                }
                let members = members(object);
                members.iter().for_each(|members| members.clear());
                pairs().try_for_each(|(key, value)| match &members {
                    Some(members) if !slots.iter().any(|it| it.is(key)) => {
                        members.set_item(key, value)
                    }
                    _ => base.call_method1("__setattr__", (object, key, value)).map(drop),
                })
            }
        }
    }
}

pub(super) fn is_key(py: Python<'_>, x: &Py<PyAny>, y: &Py<PyAny>) -> bool {
    x.is(y) || x.bind(py).eq(y).unwrap_or(false)
}

fn members<'py>(instance: &Object<'py>) -> Option<Bound<'py, PyDict>> {
    instance.getattr(intern!(instance.py(), "__dict__")).ok()?.cast_into().ok()
}

fn entries(object: &Object<'_>, kind: &Kind, name: &Object<'_>) -> PyResult<Vec<Entry>> {
    let py = object.py();
    let keyed = |(key, value): (Object<'_>, Object<'_>)| (Some(key.unbind()), value.unbind());
    let variable =
        |value: Option<_>| value.map(|it| keyed((name.clone(), it))).into_iter().collect();
    Ok(match kind {
        Kind::Local => variable(object.getattr(intern!(py, "cell_contents")).ok()),
        Kind::Global => variable(object.cast::<PyDict>()?.get_item(name)?),
        Kind::List => object.cast::<PyList>()?.iter().map(|it| (None, it.unbind())).collect(),
        Kind::Dict => object.cast::<PyDict>()?.iter().map(keyed).collect(),
        Kind::Bag => {
            object.try_iter()?.map(|it| Ok((None, it?.unbind()))).collect::<PyResult<_>>()?
        }
        Kind::Iterator => {
            vec![(None, PyString::intern(py, &progress(object)?).into_any().unbind())]
        }
        Kind::Class => {
            let members = object.getattr(intern!(py, "__dict__"))?;
            let members = members.call_method0(intern!(py, "copy"))?.cast_into::<PyDict>()?;
            let is_data = |(key, value): &(Object<'_>, Object<'_>)| {
                let is_special = |key: &Bound<'_, PyString>| key.to_string_lossy().ends_with("__");
                value.is_callable() || !key.cast().is_ok_and(is_special)
            };
            static GUARD: PyOnceLock<Py<PyAny>> = PyOnceLock::new();
            let guard = GUARD.import(py, "ferrocute._flow.markers", "GuardedAttribute")?;
            let members =
                members.iter().filter_map(|(key, value)| match value.get_type().is(guard) {
                    true => Some((key, value.getattr("shadowed").ok()?.get_item(0).ok()?)),
                    false => Some((key, value)),
                });
            members.filter(is_data).map(keyed).collect()
        }
        Kind::Instance(slots) => {
            let slots = slots.iter().filter_map(|slot| {
                let slot = slot.bind(py);
                Some((slot.clone(), object.getattr(slot.cast::<PyString>().ok()?).ok()?))
            });
            slots.chain(members(object).into_iter().flatten()).map(keyed).collect()
        }
    })
}

/// A text that changes as an iterator advances.
fn progress(iterator: &Object<'_>) -> PyResult<String> {
    Ok(match iterator.getattr("gi_frame") {
        Ok(frame) if frame.is_none() || iterator.getattr("gi_running")?.is_truthy()? => {
            String::new()
        }
        Ok(frame) => {
            let values = frame.getattr("f_locals")?.call_method0("values")?.try_iter()?;
            let addresses: Vec<_> = values.flatten().map(|value| value.as_ptr()).collect();
            format!("{} {addresses:?}", frame.getattr("f_lasti")?)
        }
        Err(_) => iterator.call_method0("__length_hint__").as_ref().unwrap_or(iterator).to_string(),
    })
}

/// Where a search starts.
pub(super) enum Root<'py> {
    /// A name, and its cell or the dictionary of its module.
    Variable(Kind, Object<'py>, Object<'py>),
    /// A name and a value.
    Value(Object<'py>, Object<'py>),
}

/// Some containers at one time, in the order in which they were found.
#[derive(Default)]
pub(super) struct Heap {
    pub(super) containers: Vec<Arc<Container>>,
    positions: FxHashMap<Id, usize>,
}

impl Heap {
    /// All that can be reached from the roots, also by calling their functions and methods.
    pub(super) fn reach(roots: Vec<Root<'_>>) -> Heap {
        Search::new(&Heap::default(), true).run(roots)
    }

    /// What the roots hold as data.
    pub(super) fn data(roots: Vec<Root<'_>>) -> Heap {
        Search::new(&Heap::default(), false).run(roots)
    }

    /// The containers that have changed, and the new ones that they or `value` lead to.
    pub(super) fn changes(&self, py: Python<'_>, value: Option<&Object<'_>>) -> Heap {
        let mut search = Search::new(self, false);
        for container in self.containers.iter().filter_map(|it| it.changed(py)) {
            search.add(py, container);
        }
        let name = intern!(py, "the result").as_any();
        search.run(value.map(|it| Root::Value(name.clone(), it.clone())).into_iter().collect())
    }

    pub(super) fn get(&self, id: Id) -> Option<&Arc<Container>> {
        self.positions.get(&id).map(|&position| &self.containers[position])
    }

    /// Undoes all changes.
    pub(super) fn restore(&self, py: Python<'_>) {
        for container in self.containers.iter().filter(|it| it.changed(py).is_some()) {
            container.write(container.object.bind(py), &container.entries).or_raise();
        }
    }
}

struct Search<'a, 'py> {
    known: &'a Heap,
    follows_code: bool,
    found: Heap,
    /// Each value that is still to be searched, after the name that led to it.
    work: Vec<(Object<'py>, Object<'py>)>,
    seen: FxHashSet<Id>,
}

impl<'a, 'py> Search<'a, 'py> {
    fn new(known: &'a Heap, follows_code: bool) -> Self {
        let (found, work, seen) = Default::default();
        Search { known, follows_code, found, work, seen }
    }

    fn run(mut self, roots: Vec<Root<'py>>) -> Heap {
        for root in roots {
            match root {
                Root::Variable(kind, name, holder) => self.enter(&holder, kind, &name),
                Root::Value(name, value) => self.work.push((name, value)),
            }
        }
        while let Some((name, value)) = self.work.pop() {
            self.visit(&name, &value).or_raise();
        }
        self.found
    }

    fn add(&mut self, py: Python<'py>, container: Container) {
        let name = container.name.bind(py);
        // Neighbours tend to be of one class.
        let mut opaque_class = std::ptr::null_mut();
        for value in container.entries.iter().map(|(_, value)| value.bind(py)) {
            if value.get_type_ptr() == opaque_class || matches!(nature(value), Nature::Opaque) {
                opaque_class = value.get_type_ptr();
            } else {
                self.work.push((name.clone(), value.clone()));
            }
        }
        self.found.positions.insert(container.id, self.found.containers.len());
        self.found.containers.push(container.into());
    }

    fn enter(&mut self, object: &Object<'py>, kind: Kind, name: &Object<'py>) {
        let hash = if matches!(kind, Kind::Global) { name.hash().or_raise() } else { 0 };
        let id = (id_of(object).0, hash);
        if self.known.get(id).or(self.found.get(id)).is_none() {
            self.add(object.py(), Container::read(object, kind, name));
        }
    }

    fn visit(&mut self, name: &Object<'py>, value: &Object<'py>) -> PyResult<()> {
        let nature = nature(value);
        if matches!(nature, Nature::Opaque) || !self.seen.insert(id_of(value)) {
            return Ok(());
        }
        let mut next = Vec::new();
        match nature {
            Nature::Tuple => next.extend(value.cast::<PyTuple>()?),
            Nature::List => self.enter(value, Kind::List, name),
            Nature::Dict => self.enter(value, Kind::Dict, name),
            Nature::Bag => self.enter(value, Kind::Bag, name),
            Nature::Iterator => self.enter(value, Kind::Iterator, name),
            Nature::Instance(slots) => {
                self.enter(value, Kind::Instance(slots), name);
                next.push(value.get_type().into_any());
            }
            Nature::Link(links) if self.follows_code => {
                next.extend(links.iter().filter_map(|link| value.getattr(link).ok()));
            }
            Nature::Class if self.follows_code && is_users(value) => {
                self.enter(value, Kind::Class, name);
                next.extend(value.cast::<PyType>()?.bases());
            }
            Nature::Function if self.follows_code && is_users(value) => {
                self.enter_function(value)?;
                next.push(value.getattr(intern!(value.py(), "__defaults__"))?);
            }
            _ => {}
        }
        self.work.extend(next.into_iter().map(|next| (name.clone(), next)));
        Ok(())
    }

    fn enter_function(&mut self, function: &Object<'py>) -> PyResult<()> {
        let py = function.py();
        for (name, cell) in closure(function)? {
            self.enter(&cell, Kind::Local, &name);
        }
        let globals = function.getattr(intern!(py, "__globals__"))?;
        for name in global_names(&function.getattr(intern!(py, "__code__"))?, &globals).iter() {
            self.enter(&globals, Kind::Global, name.bind(py));
        }
        Ok(())
    }
}

/// The name and cell of each variable that a function shares with those around it.
pub(super) fn closure<'py>(function: &Object<'py>) -> PyResult<Vec<(Object<'py>, Object<'py>)>> {
    let py = function.py();
    let Ok(cells) = function.getattr(intern!(py, "__closure__"))?.cast_into::<PyTuple>() else {
        return Ok(Vec::new());
    };
    let names = function.getattr(intern!(py, "__code__"))?.getattr(intern!(py, "co_freevars"))?;
    Ok(names.cast_into::<PyTuple>()?.into_iter().zip(cells).collect())
}
