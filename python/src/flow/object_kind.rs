//! What kind of state each Python object holds, and whose each module and class is.
//!
//! `ferrocute._flow.objects` finds that out. The answers are kept until the trace ends.

use std::cell::RefCell;
use std::sync::Arc;

use pyo3::prelude::*;
use pyo3::sync::PyOnceLock;
use pyo3::types::{PyBool, PyFloat, PyInt, PyString, PyTuple};
use rustc_hash::{FxHashMap, FxHashSet};

use super::container::{Container, Kind};
use crate::traced::{Object, OrRaise};

/// What the instances of a class hold besides attributes.
#[derive(Clone, Copy, PartialEq)]
pub(super) enum Content {
    Nothing,
    /// A value that never changes and leads to no other object.
    Constant,
    Tuple,
    List,
    Deque,
    Dict,
    OrderedDict,
    Set,
    Cell,
    Function,
    Class,
    Module,
    /// Other objects, which never change: those that the garbage collector finds.
    Link,
    /// Other objects, which are found in a way of its own: the target of a weak reference, or what a
    /// program has put on a logger.
    Indirect,
    /// The results that a function keeps. Those that can change must be there before a branch.
    Cache,
    /// Fields of a native class. A change can be seen, but neither undone nor merged.
    Native,
}

/// Where the instances of a class keep their attributes.
pub(super) struct Attributes {
    pub(super) slots: Vec<Py<PyAny>>,
    pub(super) has_dict: bool,
    /// Whether names like `_name_` are the business of the module `enum`.
    pub(super) is_enum: bool,
}

/// How the instances of a class are searched.
#[derive(Clone)]
pub(super) struct ObjectKind {
    pub(super) content: Content,
    pub(super) attributes: Option<Arc<Attributes>>,
    /// Whether they are native values that may hold a Python object, which `held_by` gives.
    pub(super) is_holder: bool,
}

impl ObjectKind {
    /// Whether they hold nothing that can change or lead elsewhere.
    pub(super) fn is_opaque(&self) -> bool {
        matches!(self.content, Content::Nothing | Content::Constant) && self.attributes.is_none()
    }
}

/// Whose code a module or a class holds.
#[derive(Clone, Copy, PartialEq)]
pub(super) enum Owner {
    Program,
    /// An installed package's, in a module that does not use Ferrocute.
    Library,
    /// Python's or Ferrocute's, whose global variables are caches and settings.
    Runtime,
}

/// Answers by the address of an object, which is kept alive.
pub(super) type Memo<T> = RefCell<FxHashMap<usize, (Py<PyAny>, T)>>;

thread_local! {
    static KINDS: Memo<ObjectKind> = RefCell::default();
    static OWNERS: Memo<Owner> = RefCell::default();
    static CAN_CHANGE: Memo<bool> = RefCell::default();
}

/// Lets go of the classes and modules that were seen.
pub(super) fn forget() {
    drop((KINDS.take(), OWNERS.take(), CAN_CHANGE.take()));
}

/// The answer for `key` in a table, which `find` gives the first time.
pub(super) fn recall<T: Clone>(
    table: &'static std::thread::LocalKey<Memo<T>>,
    key: &Object<'_>,
    find: impl FnOnce() -> PyResult<T>,
) -> T {
    let address = key.as_ptr() as usize;
    table.with_borrow(|table| table.get(&address).map(|it| it.1.clone())).unwrap_or_else(|| {
        let found = find().or_raise();
        table.with_borrow_mut(|table| table.insert(address, (key.clone().unbind(), found.clone())));
        found
    })
}

/// Calls a function of `ferrocute._flow.objects`.
pub(super) fn ask<'py>(function: &str, object: &Object<'py>) -> PyResult<Object<'py>> {
    static MODULE: PyOnceLock<Py<PyModule>> = PyOnceLock::new();
    let py = object.py();
    let module =
        MODULE.get_or_try_init(py, || py.import("ferrocute._flow.objects").map(Bound::unbind))?;
    module.bind(py).call_method1(function, (object,))
}

pub(super) fn object_kind(object: &Object<'_>) -> ObjectKind {
    if object.is_none()
        || object.is_exact_instance_of::<PyInt>()
        || object.is_exact_instance_of::<PyString>()
        || object.is_exact_instance_of::<PyBool>()
        || object.is_exact_instance_of::<PyFloat>()
    {
        return ObjectKind { content: Content::Constant, attributes: None, is_holder: false };
    }
    kind_of_class(&object.get_type())
}

fn kind_of_class(class: &Object<'_>) -> ObjectKind {
    recall(&KINDS, class, || {
        let (content, slots, has_dict, is_enum): (String, Vec<Py<PyAny>>, bool, bool) =
            ask("classify", class)?.extract()?;
        let content = match content.as_str() {
            "nothing" => Content::Nothing,
            "constant" => Content::Constant,
            "tuple" => Content::Tuple,
            "list" => Content::List,
            "deque" => Content::Deque,
            "dict" => Content::Dict,
            "ordered dict" => Content::OrderedDict,
            "set" => Content::Set,
            "cell" => Content::Cell,
            "function" => Content::Function,
            "class" => Content::Class,
            "module" => Content::Module,
            "link" => Content::Link,
            "indirect" => Content::Indirect,
            "cache" => Content::Cache,
            _ => Content::Native,
        };
        let has_attributes = has_dict || !slots.is_empty();
        let attributes = has_attributes.then(|| Arc::new(Attributes { slots, has_dict, is_enum }));
        Ok(ObjectKind { content, attributes, is_holder: ask("is_holder", class)?.extract()? })
    })
}

/// Whether a value is or holds a collection, an array, or a program's object that is not frozen.
pub(super) fn can_change(value: &Object<'_>) -> bool {
    recall(&CAN_CHANGE, value, || {
        let (mut work, mut seen) = (vec![value.clone()], FxHashSet::default());
        while let Some(value) = work.pop() {
            let (object_kind, class) = (object_kind(&value), value.get_type());
            match (object_kind.content, object_kind.attributes) {
                (Content::Tuple, _) => work.extend(value.cast::<PyTuple>()?),
                (Content::Nothing, Some(attributes))
                    if owner_of_class(&class) == Owner::Program =>
                {
                    let options = class.getattr("__dataclass_params__");
                    if !options.and_then(|it| it.getattr("frozen")?.is_truthy()).unwrap_or(false) {
                        return Ok(true);
                    }
                    if seen.insert(value.as_ptr()) {
                        let fields = Container::read(&value, Kind::Instance(attributes), &value);
                        work.extend(
                            fields.entries.into_iter().map(|it| it.1.into_bound(class.py())),
                        );
                    }
                }
                (Content::List | Content::Deque | Content::Set, _) => return Ok(true),
                (Content::Dict | Content::OrderedDict, _) => return Ok(true),
                (Content::Native, _) if class.hasattr("__setitem__")? => return Ok(true),
                _ => {}
            }
        }
        Ok(false)
    })
}

fn owner(function: &str, object: &Object<'_>) -> Owner {
    recall(&OWNERS, object, || {
        let number: usize = ask(function, object)?.extract()?;
        Ok([Owner::Program, Owner::Library, Owner::Runtime][number])
    })
}

/// The owner of the module that has this dictionary of variables.
pub(super) fn owner_of_namespace(namespace: &Object<'_>) -> Owner {
    owner("owner_of_namespace", namespace)
}

pub(super) fn owner_of_class(class: &Object<'_>) -> Owner {
    owner("owner_of_class", class)
}

/// Whether the attributes and methods of a class are searched. The instances of a library's native
/// class are hashed instead.
pub(super) fn is_searched(class: &Object<'_>) -> bool {
    match owner_of_class(class) {
        Owner::Program => true,
        Owner::Library => !matches!(kind_of_class(class).content, Content::Native | Content::Link),
        Owner::Runtime => false,
    }
}
