//! Uses of one item of a large collection, which need no record of the other items.

use pyo3::prelude::*;
use pyo3::types::{PyDict, PyInt, PyList, PyString, PyTuple};

use super::container::{Container, Id};
use super::modules::is_namespace;
use super::search::Scope;
use crate::traced::Object;

/// A collection with no more items than this is recorded whole, even if one item is used.
const FEW_ITEMS: usize = 32;

/// A use of one item of a large collection.
pub(super) struct Indexing<'py> {
    pub(super) name: Object<'py>,
    pub(super) collection: Object<'py>,
    pub(super) key: Object<'py>,
    /// The variables that the key was computed from.
    pub(super) variables: Vec<Id>,
}

/// Whether a value is a plain list, tuple or dictionary with many items.
pub(super) fn is_large(value: &Object<'_>) -> bool {
    let is_plain = value.is_exact_instance_of::<PyList>()
        || value.is_exact_instance_of::<PyTuple>()
        || value.cast_exact::<PyDict>().is_ok_and(|it| !is_namespace(it).unwrap_or(true));
    is_plain && value.len().is_ok_and(|it| it > FEW_ITEMS)
}

/// The use of an item, if its index is known before the code runs.
pub(super) fn indexing<'py>(
    scope: &Scope<'py>,
    name: &Object<'py>,
    collection: &Object<'py>,
    index: &Object<'py>,
) -> Option<Indexing<'py>> {
    let mut variables = Vec::new();
    let mut key = evaluate(scope, index, &mut variables)?;
    if !collection.is_instance_of::<PyDict>() && key.extract::<isize>().ok()? < 0 {
        key = key.add(collection.len().ok()?).ok().filter(|it| it.ge(0).unwrap_or(false))?;
    }
    Some(Indexing { name: name.clone(), collection: collection.clone(), key, variables })
}

/// The value of an index of Python's own integers and strings, from variables that the code does
/// not assign.
fn evaluate<'py>(
    scope: &Scope<'py>,
    index: &Object<'py>,
    variables: &mut Vec<Id>,
) -> Option<Object<'py>> {
    let py = index.py();
    let Ok(parts) = index.cast::<PyTuple>() else {
        let (kind, holder) = scope.find(index);
        variables.push(kind.id(&holder, index));
        let value = Container::read(&holder, kind, index).get(py, None, 0)?;
        let is_plain =
            value.is_exact_instance_of::<PyInt>() || value.is_exact_instance_of::<PyString>();
        return (is_plain && !scope.assigned.as_ref()?.contains(index).ok()?).then_some(value);
    };
    let first = parts.get_item(0).ok()?;
    let operands = parts.iter().skip(1).map(|it| evaluate(scope, &it, variables));
    let operands = PyTuple::new(py, operands.collect::<Option<Vec<_>>>()?).ok()?;
    match first.cast::<PyString>() {
        Ok(_) if operands.is_empty() => Some(first),
        Ok(function) if function == "tuple" => Some(operands.into_any()),
        Ok(function) => py.import("operator").ok()?.call_method1(function, operands).ok(),
        Err(_) => Some(first),
    }
}
