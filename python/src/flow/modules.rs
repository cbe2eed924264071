//! How code gets at modules, and which of their variables are searched.

use pyo3::intern;
use pyo3::prelude::*;
use pyo3::sync::PyOnceLock;
use pyo3::types::{PyDict, PyFloat, PyInt};

use super::object_kind::{Content, Owner, object_kind, owner_of_class};
use super::uses::Use;
use crate::traced::{Object, PyNumeric};

/// `sys.modules`, which any import changes.
pub(super) fn loaded_modules(py: Python<'_>) -> PyResult<&Bound<'_, PyDict>> {
    static MODULES: PyOnceLock<Py<PyDict>> = PyOnceLock::new();
    MODULES.import(py, "sys", "modules")
}

/// The variables that every module falls back on.
pub(super) fn built_ins(py: Python<'_>) -> PyResult<&Bound<'_, PyDict>> {
    static VARIABLES: PyOnceLock<Py<PyDict>> = PyOnceLock::new();
    VARIABLES.import(py, "builtins", "__dict__")
}

/// Whether a value gives a module for a computed name.
pub(super) fn gives_modules(value: &Object<'_>) -> PyResult<bool> {
    static STATEMENT: PyOnceLock<Py<PyAny>> = PyOnceLock::new();
    static FUNCTION: PyOnceLock<Py<PyAny>> = PyOnceLock::new();
    let py = value.py();
    Ok(value.is(loaded_modules(py)?)
        || value.is(STATEMENT.import(py, "builtins", "__import__")?)
        || value.is(FUNCTION.import(py, "importlib", "import_module")?))
}

/// Whether a variable of a library's module may be the program's concern, and not a cache.
pub(super) fn is_public_data(variable: &Object<'_>, value: &Object<'_>) -> PyResult<bool> {
    let is_number = value.is_instance_of::<PyInt>()
        || value.is_instance_of::<PyFloat>()
        || value.is_instance_of::<PyNumeric>();
    let is_data = match object_kind(value).content {
        Content::List | Content::Deque | Content::Set | Content::OrderedDict => true,
        Content::Dict => !gives_modules(value)?,
        Content::Nothing => owner_of_class(&value.get_type()) == Owner::Program,
        _ => false,
    };
    Ok(is_number || is_data && !variable.str()?.to_str()?.starts_with('_'))
}

/// The module of an absolute or relative import, if it is loaded.
pub(super) fn imported<'py>(globals: &Object<'py>, name: &str) -> PyResult<Option<Object<'py>>> {
    let modules = loaded_modules(globals.py())?;
    let package = globals.get_item("__package__").and_then(|it| it.extract::<String>());
    let relative = format!("{}.{name}", package.unwrap_or_default());
    Ok(modules.get_item(relative.trim_end_matches('.'))?.or(modules.get_item(name)?))
}

/// Whether a dictionary is that of a module's variables.
pub(super) fn is_namespace(dict: &Bound<'_, PyDict>) -> PyResult<bool> {
    let py = dict.py();
    Ok(dict.contains(intern!(py, "__builtins__"))? || dict.contains(intern!(py, "__spec__"))?)
}

/// Whether a use in a library's function leads to its own module's data or functions.
pub(super) fn stays_in_module(globals: &Object<'_>, used: &Use) -> PyResult<bool> {
    let Some(value) = globals.cast::<PyDict>()?.get_item(&used.name)? else {
        return Ok(used.is_store);
    };
    Ok(match object_kind(&value).content {
        Content::Module => false,
        Content::Function => value.getattr(intern!(value.py(), "__globals__"))?.is(globals),
        _ => true,
    })
}
