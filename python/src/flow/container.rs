//! What one variable, collection or object holds at one time.

use std::sync::{Arc, LazyLock};

use pyo3::prelude::*;
use pyo3::sync::PyOnceLock;
use pyo3::types::{PyDict, PyList, PySet, PyString, PyType};
use pyo3::{ffi, intern};
use rustc_hash::FxHashSet;

use super::object_kind::{Attributes, Content, ask, can_change, object_kind};
use crate::traced::{Object, OrRaise};

/// Tells containers apart: the address of an object, and which part of it is meant.
pub(super) type Id = (usize, isize);

/// The part of an object that is its items.
const CONTENT: isize = 0;
/// The part of an object that is its attributes.
const ATTRIBUTES: isize = 1;

/// The container that is an object's items, or its attributes if it has nothing else that changes.
pub(super) fn id_of(object: &Object<'_>) -> Id {
    let has_content = Kind::of(object_kind(object).content).is_some();
    (object.as_ptr() as usize, if has_content { CONTENT } else { ATTRIBUTES })
}

/// The container that is an object's attributes.
pub(super) fn id_of_attributes(object: &Object<'_>) -> Id {
    (object.as_ptr() as usize, ATTRIBUTES)
}

#[derive(Clone)]
pub(super) enum Kind {
    /// A local variable, which is a cell.
    Local,
    /// One entry of a module's dictionary.
    Global,
    /// Which variables a module's dictionary has.
    Names,
    /// The item of a list or a dictionary that has this key, and a number that no other item has.
    Item(Arc<Py<PyAny>>, isize),
    List,
    Deque,
    Dict,
    OrderedDict,
    Set,
    Native,
    Cache,
    Class,
    Instance(Arc<Attributes>),
}

impl Kind {
    /// The container for such content, if that can change.
    pub(super) fn of(content: Content) -> Option<Kind> {
        Some(match content {
            Content::List => Kind::List,
            Content::Deque => Kind::Deque,
            Content::Dict => Kind::Dict,
            Content::OrderedDict => Kind::OrderedDict,
            Content::Set => Kind::Set,
            Content::Cell => Kind::Local,
            Content::Native => Kind::Native,
            Content::Cache => Kind::Cache,
            Content::Class => Kind::Class,
            _ => return None,
        })
    }

    pub(super) fn is_dict(&self) -> bool {
        matches!(self, Kind::Dict | Kind::OrderedDict)
    }

    /// The container of this kind in an object. Only a global variable needs its name.
    pub(super) fn id(&self, object: &Object<'_>, name: &Object<'_>) -> Id {
        let part = match self {
            Kind::Global => name.hash().or_raise(),
            Kind::Instance(_) => ATTRIBUTES,
            Kind::Item(_, number) => ATTRIBUTES + 1 + number,
            _ => CONTENT,
        };
        (object.as_ptr() as usize, part)
    }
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
    /// A hash of what it holds besides, which cannot be written back.
    pub(super) rest: isize,
}

impl Container {
    pub(super) fn read(object: &Object<'_>, kind: Kind, name: &Object<'_>) -> Self {
        let mut entries = Vec::new();
        let rest = each_entry(object, &kind, name, |key, value| {
            entries.push((key.map(|it| it.clone().unbind()), value.clone().unbind()))
        });
        let (id, name) = (kind.id(object, name), name.clone().unbind());
        Container {
            id,
            object: object.clone().unbind(),
            kind,
            name,
            entries,
            rest: rest.or_raise(),
        }
    }

    /// Reads the container's contents again.
    pub(super) fn now(&self, py: Python<'_>) -> Self {
        Container::read(self.object.bind(py), self.kind.clone(), self.name.bind(py))
    }

    /// Reads the container's contents again, and gives them if they have changed.
    pub(super) fn changed(&self, py: Python<'_>) -> Option<Self> {
        let (mut entries, mut is_same) = (self.entries.iter(), true);
        let rest =
            each_entry(self.object.bind(py), &self.kind, self.name.bind(py), |key, value| {
                is_same &= entries.next().is_some_and(|(old_key, old)| {
                    old.is(value) && old_key.as_ref().map(Py::as_ptr) == key.map(Bound::as_ptr)
                });
            });
        (rest.or_raise() != self.rest || !is_same || entries.next().is_some()).then(|| self.now(py))
    }

    /// Whether both hold the very same keys and values.
    pub(super) fn holds_same(&self, other: &Container) -> bool {
        let addresses = |(key, value): &Entry| (key.as_ref().map(Py::as_ptr), value.as_ptr());
        self.rest == other.rest
            && self.entries.iter().map(addresses).eq(other.entries.iter().map(addresses))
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

    /// Makes `object`, which is this container or one like it, hold `entries`. That goes past the
    /// methods of its class, so that a frozen dataclass can be filled.
    pub(super) fn write(&self, object: &Object<'_>, entries: &[Entry]) -> PyResult<()> {
        let py = object.py();
        let values = || PyList::new(py, entries.iter().map(|(_, value)| value));
        let mut pairs = entries.iter().filter_map(|(key, value)| Some((key.as_ref()?, value)));
        match (&self.kind, entries.first()) {
            (Kind::Local, Some((_, value))) => object.setattr(intern!(py, "cell_contents"), value),
            (Kind::Local, None) => object.delattr(intern!(py, "cell_contents")),
            (Kind::Global, Some((_, value))) => object.set_item(&self.name, value),
            (Kind::Global, None) => object.call_method1("pop", (&self.name, py.None())).map(drop),
            (Kind::Item(key, _), Some((_, value))) => object.set_item(&**key, value),
            (Kind::Item(..), None) | (Kind::Native | Kind::Cache | Kind::Names, _) => Ok(()),
            (Kind::List, _) => {
                let list = object.cast::<PyList>()?;
                list.set_slice(0, list.len(), &*values()?)
            }
            (Kind::Dict, _) => {
                let dict = object.cast::<PyDict>()?;
                dict.clear();
                pairs.try_for_each(|(key, value)| dict.set_item(key, value))
            }
            (Kind::OrderedDict, _) => {
                let base = collection(py, "OrderedDict")?;
                base.call_method1("clear", (object,))?;
                pairs.try_for_each(|(key, value)| {
                    base.call_method1("__setitem__", (object, key, value)).map(drop)
                })
            }
            (Kind::Deque, _) => {
                let base = collection(py, "deque")?;
                base.call_method1("clear", (object,))?;
                base.call_method1("extend", (object, values()?)).map(drop)
            }
            (Kind::Set, _) => {
                let set = object.cast::<PySet>()?;
                set.clear();
                entries.iter().try_for_each(|(_, value)| set.add(value))
            }
            (Kind::Class | Kind::Instance(_), _) => self.write_attributes(object, entries),
        }
    }

    fn write_attributes(&self, object: &Object<'_>, entries: &[Entry]) -> PyResult<()> {
        let py = object.py();
        let wanted = PyDict::new(py);
        entries.iter().try_for_each(|(key, value)| wanted.set_item(key, value))?;
        let assign = |key: &Object<'_>, value: Option<&Object<'_>>| {
            let base = match &self.kind {
                Kind::Instance(attributes) if attributes.slots.iter().any(|it| it.is(key)) => {
                    return set_slot(object, key, value);
                }
                Kind::Instance(_) => {
                    let dict = dict_of(object)?;
                    return value.map_or_else(|| dict.del_item(key), |it| dict.set_item(key, it));
                }
                _ => py.get_type::<PyType>(),
            };
            match value {
                Some(value) => base.call_method1("__setattr__", (object, key, value)).map(drop),
                None => base.call_method1("__delattr__", (object, key)).map(drop),
            }
        };
        for (key, old) in Container::read(object, self.kind.clone(), self.name.bind(py)).entries {
            let key = key.expect("an attribute has a name").into_bound(py);
            match wanted.get_item(&key)? {
                None => assign(&key, None)?,
                Some(value) if value.is(old) => wanted.del_item(key)?,
                Some(_) => {}
            }
        }
        wanted.iter().try_for_each(|(key, value)| assign(&key, Some(&value)))
    }
}

pub(super) fn is_key(py: Python<'_>, x: &Py<PyAny>, y: &Py<PyAny>) -> bool {
    x.is(y) || x.bind(py).get_type().is(y.bind(py).get_type()) && x.bind(py).eq(y).unwrap_or(false)
}

fn collection<'py>(py: Python<'py>, name: &str) -> PyResult<Object<'py>> {
    py.import("collections")?.getattr(name)
}

/// The dictionary of an instance or a module, whatever its class says that `__dict__` is.
pub(super) fn dict_of<'py>(object: &Object<'py>) -> PyResult<Bound<'py, PyDict>> {
    // SAFETY: the object is alive, and the function gives a new reference or sets an exception.
    let dict = unsafe {
        let dict = ffi::PyObject_GenericGetDict(object.as_ptr(), std::ptr::null_mut());
        Bound::from_owned_ptr_or_err(object.py(), dict)
    };
    Ok(dict?.cast_into()?)
}

/// The descriptor of a slot that a subclass hides, which its name then carries.
fn shadowed<'py>(name: &Object<'py>) -> Option<Object<'py>> {
    let is_plain = name.is_exact_instance_of::<pyo3::types::PyString>();
    (!is_plain).then(|| name.getattr(intern!(name.py(), "member")).ok())?
}

/// The value in a slot, without a call of `__getattr__` if there is none.
fn get_slot<'py>(object: &Object<'py>, name: &Py<PyAny>) -> Option<Object<'py>> {
    if let Some(member) = shadowed(name.bind(object.py())) {
        return member.call_method1("__get__", (object,)).ok();
    }
    // SAFETY: both objects are alive, and the function gives a new reference or sets an exception.
    unsafe {
        let value = ffi::PyObject_GenericGetAttr(object.as_ptr(), name.as_ptr());
        Bound::from_owned_ptr_or_err(object.py(), value).ok()
    }
}

/// Fills or empties a slot, without a call of `__setattr__`.
fn set_slot(object: &Object<'_>, name: &Object<'_>, value: Option<&Object<'_>>) -> PyResult<()> {
    match (shadowed(name), value) {
        (Some(it), Some(value)) => return it.call_method1("__set__", (object, value)).map(drop),
        (Some(it), None) => return it.call_method1("__delete__", (object,)).map(drop),
        (None, _) => {}
    }
    let value = value.map_or(std::ptr::null_mut(), Bound::as_ptr);
    // SAFETY: the objects are alive, and a null value deletes.
    match unsafe { ffi::PyObject_GenericSetAttr(object.as_ptr(), name.as_ptr(), value) } {
        0 => Ok(()),
        _ => Err(PyErr::fetch(object.py())),
    }
}

/// The objects that the garbage collector finds in one.
pub(super) fn referents<'py>(object: &Object<'py>) -> PyResult<Bound<'py, PyList>> {
    static FUNCTION: PyOnceLock<Py<PyAny>> = PyOnceLock::new();
    Ok(FUNCTION.import(object.py(), "gc", "get_referents")?.call1((object,))?.cast_into()?)
}

/// Whether a name starts and ends with these underscores.
pub(super) fn is_reserved(name: &Object<'_>, underscores: &str) -> bool {
    let text = name.cast::<PyString>().ok().and_then(|it| it.to_str().ok());
    text.is_some_and(|it| it.len() > 2 && it.starts_with(underscores) && it.ends_with(underscores))
}

/// Whether Python keeps its own data about a class or a module under this name. It adds some of
/// them only when they are first needed.
pub(super) fn is_pythons_own(name: &Object<'_>) -> bool {
    const NAMES: &str = "abstractmethods annotations annotations_cache builtins cached \
        conditional_annotations dataclass_fields dataclass_params dict doc file loader module name \
        orig_bases package parameters path slotnames spec warningregistry weakref";
    let text = name.cast::<PyString>().ok().and_then(|it| it.to_str().ok());
    let word = text.and_then(|it| it.strip_prefix("__")?.strip_suffix("__"));
    static WORDS: LazyLock<FxHashSet<&str>> = LazyLock::new(|| NAMES.split(' ').collect());
    word.is_some_and(|word| WORDS.contains(word))
}

/// The function that makes the missing values of a `defaultdict`.
pub(super) fn factory<'py>(dict: &Object<'py>) -> Option<Object<'py>> {
    static CLASS: PyOnceLock<Py<PyType>> = PyOnceLock::new();
    let py = dict.py();
    let class = CLASS.import(py, "collections", "defaultdict").ok()?;
    let has_one = !dict.is_exact_instance_of::<PyDict>() && dict.is_instance(class).ok()?;
    has_one.then(|| dict.getattr(intern!(py, "default_factory")).ok())?
}

/// Shows `visit` each key and value of a container, and gives the hash of the rest.
fn each_entry<'py>(
    object: &Object<'py>,
    kind: &Kind,
    name: &Object<'py>,
    mut visit: impl FnMut(Option<&Object<'py>>, &Object<'py>),
) -> PyResult<isize> {
    let py = object.py();
    match kind {
        Kind::Local => {
            let value = object.getattr(intern!(py, "cell_contents"));
            value.iter().for_each(|value| visit(Some(name), value));
        }
        Kind::Global => {
            let value = object.cast::<PyDict>()?.get_item(name)?;
            value.iter().for_each(|value| visit(Some(name), value));
        }
        Kind::Names => {
            // An import adds modules, and a warning adds `__warningregistry__`.
            let is_variable = |(key, value): &(Object<'_>, Object<'_>)| {
                !value.is_instance_of::<PyModule>() && !is_pythons_own(key)
            };
            return Ok(object.cast::<PyDict>()?.iter().filter(is_variable).count() as isize);
        }
        Kind::Item(key, _) => visit(Some(key.bind(py)), &object.get_item(&**key)?),
        Kind::List => object.cast::<PyList>()?.iter().for_each(|value| visit(None, &value)),
        Kind::Dict => {
            object.cast::<PyDict>()?.iter().for_each(|it| visit(Some(&it.0), &it.1));
            return Ok(factory(object).map_or(0, |it| it.as_ptr() as isize));
        }
        Kind::OrderedDict => {
            for item in
                collection(py, "OrderedDict")?.call_method1("items", (object,))?.try_iter()?
            {
                let (key, value): (Object<'_>, Object<'_>) = item?.extract()?;
                visit(Some(&key), &value);
            }
        }
        Kind::Deque | Kind::Set => {
            let base = match kind {
                Kind::Set => py.get_type::<PySet>().into_any(),
                _ => collection(py, "deque")?,
            };
            for value in base.call_method1("__iter__", (object,))?.try_iter()? {
                visit(None, &value?);
            }
        }
        Kind::Native => {
            // Python makes a dictionary of attributes when first asked, which would count as a change.
            if object_kind(object).attributes.is_some_and(|it| it.has_dict) {
                dict_of(object)?;
            }
            let (hash, held): (isize, Vec<Object<'_>>) = ask("snapshot", object)?.extract()?;
            held.iter().for_each(|value| visit(None, value));
            return Ok(hash);
        }
        Kind::Cache => {
            // The results that cannot change only save work. A bounded cache reorders them.
            let results = ask("results", object)?.cast_into::<PyList>()?;
            let addresses = results.iter().filter(can_change).map(|it| it.as_ptr() as isize);
            return Ok(addresses.fold(0, isize::wrapping_add));
        }
        Kind::Class => each_member(object, visit)?,
        Kind::Instance(attributes) => {
            for slot in &attributes.slots {
                get_slot(object, slot).iter().for_each(|value| visit(Some(slot.bind(py)), value));
            }
            if attributes.has_dict {
                let is_own = |key: &Object<'_>| {
                    !attributes.is_enum || !is_reserved(key, "_") || key.is(intern!(py, "_value_"))
                };
                let members = dict_of(object)?.into_iter().filter(|it| is_own(&it.0));
                members.for_each(|(key, value)| visit(Some(&key), &value));
            }
            return Ok(object.get_type_ptr() as isize);
        }
    }
    Ok(0)
}

/// Shows `visit` a class's attributes, without Python's own data and without our guards.
fn each_member<'py>(
    class: &Object<'py>,
    mut visit: impl FnMut(Option<&Object<'py>>, &Object<'py>),
) -> PyResult<()> {
    static GUARD: PyOnceLock<Py<PyAny>> = PyOnceLock::new();
    static COMPARISONS: PyOnceLock<Py<PyDict>> = PyOnceLock::new();
    let py = class.py();
    let guard = GUARD.import(py, "ferrocute._flow.markers", "GuardedAttribute")?;
    let comparisons = COMPARISONS.import(py, "ferrocute._flow.identity", "GUARDS")?;
    let members = referents(&class.getattr(intern!(py, "__dict__"))?)?.get_item(0)?;
    let members = members.cast_into::<PyDict>()?;
    let enum_members = intern!(py, "_member_map_");
    let is_enum = members.contains(enum_members)?;
    let is_data_of_python = |key: &Object<'_>| {
        is_pythons_own(key)
            || is_enum && is_reserved(key, "_") && !is_reserved(key, "__") && !key.is(enum_members)
    };
    let comparisons: Vec<_> = comparisons.values().iter().collect();
    for (key, value) in members.copy()? {
        if value.get_type().is(guard) {
            value.getattr("shadowed")?.get_item(0).iter().for_each(|it| visit(Some(&key), it));
        } else if match value.is_callable() {
            true => !comparisons.iter().any(|it| it.is(&value)),
            false => !is_data_of_python(&key),
        } {
            visit(Some(&key), &value);
        }
    }
    Ok(())
}
