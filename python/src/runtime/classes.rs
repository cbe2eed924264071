//! What a parameter's annotation and an argument's class say about how the argument is passed.
//!
//! `_jit/hints.py` finds that out, once for each annotation and class.

use std::sync::{Arc, LazyLock};

use ferrocute::DType;
use parking_lot::Mutex;
use pyo3::prelude::*;
use pyo3::types::{PyList, PyString, PyTuple, PyType};
use rustc_hash::FxHashMap;

use crate::traced::{Object, extract};

/// What a parameter's type hint says about its argument.
#[derive(Clone, Debug, PartialEq)]
pub(super) enum Hint {
    Any,
    Constant,
    /// Python's own numbers are constants, as in a named tuple or a `cute.Shape`.
    Literal,
    /// An integer is taken as a float.
    Float,
    Tensor,
    Pointer,
    Stream,
    Scalar(DType),
    Items(Vec<Hint>),
    Each(Box<Hint>),
}

impl Hint {
    /// Converts the result of `hints.hint`.
    pub fn new(hint: &Object<'_>) -> PyResult<Self> {
        if let Ok(items) = hint.cast::<PyTuple>() {
            return items.iter().map(|it| Hint::new(&it)).collect::<PyResult<_>>().map(Hint::Items);
        }
        if hint.is_instance_of::<PyList>() {
            return Ok(Hint::Each(Box::new(Hint::new(&hint.get_item(0)?)?)));
        }
        let Ok(word) = hint.cast::<PyString>() else { return extract(hint).map(Hint::Scalar) };
        Ok(match &*word.to_cow()? {
            "constant" => Hint::Constant,
            "literal" => Hint::Literal,
            "float" => Hint::Float,
            "tensor" => Hint::Tensor,
            "pointer" => Hint::Pointer,
            "stream" => Hint::Stream,
            _ => Hint::Any,
        })
    }

    /// What it says about an item of a tuple.
    pub fn item(&self, index: usize) -> &Hint {
        match self {
            Hint::Items(items) => items.get(index).unwrap_or(&Hint::Any),
            Hint::Each(each) => each,
            Hint::Literal => self,
            _ => &Hint::Any,
        }
    }
}

/// How the instances of a class are passed: their calling convention.
pub(super) enum Convention {
    /// Each instance is a constant that the function is compiled for.
    Constant,
    /// An instance is the Python number that its `item()` gives.
    Number,
    /// An instance is a tensor, and is read through DLPack.
    Tensor,
    /// An instance is a stream, whose handle this function gives.
    Stream(Py<PyAny>),
    /// An instance is an event, whose handle this function gives.
    Event(Py<PyAny>),
    /// An instance is the pointer that this function gives.
    Pointer(Py<PyAny>),
    /// An instance is a C struct, and is passed by its address.
    Struct {
        /// Gives an instance's address.
        address: Py<PyAny>,
        /// Gives the fields behind a traced pointer.
        fields: Py<PyAny>,
        alignment: u64,
    },
    /// An instance is passed as the tuple of its items.
    Aggregate(Aggregate),
}

/// A named tuple, a dataclass, or a class with `__c_pointers__` or `__extract_mlir_values__`.
pub(super) struct Aggregate {
    /// Gives an instance's items, and the rest of it that a trace can read, for the guards.
    pub split: Py<PyAny>,
    /// Makes a copy of an instance with other items.
    pub join: Py<PyAny>,
    pub hint: Hint,
    /// Whether that rest contains the items too.
    pub holds_items: bool,
}

type Conventions = FxHashMap<usize, (Py<PyType>, Arc<Convention>)>;
static CONVENTIONS: LazyLock<Mutex<Conventions>> = LazyLock::new(Mutex::default);

/// The convention of an object's class.
pub(super) fn convention_of(object: &Object<'_>) -> PyResult<Arc<Convention>> {
    const REMEMBERED: usize = 1024;
    let address = object.get_type_ptr().addr();
    if let Some((_, convention)) = CONVENTIONS.lock().get(&address) {
        return Ok(convention.clone());
    }
    let class = object.get_type();
    let found =
        object.py().import("ferrocute._jit.hints")?.call_method1("convention", (&class,))?;
    let part = |index: usize| found.get_item(index);
    let convention = Arc::new(match &*part(0)?.extract::<String>()? {
        "number" => Convention::Number,
        "tensor" => Convention::Tensor,
        "stream" => Convention::Stream(part(1)?.unbind()),
        "event" => Convention::Event(part(1)?.unbind()),
        "pointer" => Convention::Pointer(part(1)?.unbind()),
        "struct" => Convention::Struct {
            address: part(1)?.unbind(),
            fields: part(2)?.unbind(),
            alignment: part(3)?.extract()?,
        },
        "constant" => Convention::Constant,
        kind => Convention::Aggregate(Aggregate {
            split: part(1)?.unbind(),
            join: part(2)?.unbind(),
            hint: Hint::new(&part(3)?)?,
            holds_items: kind == "protocol",
        }),
    });
    if CONVENTIONS.lock().len() >= REMEMBERED {
        forget_conventions();
    }
    let _replaced = CONVENTIONS.lock().insert(address, (class.unbind(), convention.clone()));
    Ok(convention)
}

/// Makes each class's convention be found anew.
pub(super) fn forget_conventions() {
    // Dropping a class can run any code, so that waits until the lock is free.
    let _forgotten = std::mem::take(&mut *CONVENTIONS.lock());
}
