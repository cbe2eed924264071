//! Uses of one item of a large collection, which need no record of the other items.

use pyo3::intern;
use pyo3::prelude::*;
use pyo3::types::{PyDict, PyInt, PyList, PyString, PyTuple};

use super::container::{Container, Id};
use super::modules::{built_ins, is_namespace};
use super::search::Scope;
use crate::traced::Object;

/// A collection with no more items than this is recorded whole, even if one item is used.
const FEW_ITEMS: usize = 32;

/// A use of one item of a large collection, or of one that leads to it.
pub(super) struct Indexing<'py> {
    pub(super) name: Object<'py>,
    pub(super) collection: Object<'py>,
    pub(super) key: Object<'py>,
    /// The variables that the key was computed from.
    pub(super) variables: Vec<Id>,
}

/// Takes the indices of a use as far as the last large collection, notes each step, and gives the
/// value that they lead to.
pub(super) fn follow_indices<'py>(
    scope: &Scope<'py>,
    name: &Object<'py>,
    mut value: Object<'py>,
    indices: &[Py<PyAny>],
    indexings: &mut Vec<Indexing<'py>>,
) -> Object<'py> {
    let (mut steps, mut collection) = (Vec::new(), value.clone());
    for index in indices {
        let step = || indexing(scope, name, &collection, index.bind(name.py()));
        let Some(step) = is_plain(&collection).then(step).flatten() else { break };
        let Ok(item) = collection.get_item(&step.key) else { break };
        steps.push(step);
        if collection.len().is_ok_and(|it| it > FEW_ITEMS) {
            indexings.append(&mut steps);
            value = item.clone();
        }
        collection = item;
    }
    value
}

/// Whether a value is a list, tuple or dictionary, and not of a subclass.
fn is_plain(value: &Object<'_>) -> bool {
    value.is_exact_instance_of::<PyList>()
        || value.is_exact_instance_of::<PyTuple>()
        || value.cast_exact::<PyDict>().is_ok_and(|it| !is_namespace(it).unwrap_or(true))
}

/// The use of an item, if its index is known before the code runs.
fn indexing<'py>(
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
        Ok(function) if function == "str" => {
            let name = intern!(py, "str");
            let (kind, holder) = scope.find(name);
            variables.push(kind.id(&holder, name));
            let is_hidden = !holder.is(&scope.globals)
                || holder.contains(name).ok()?
                || scope.assigned.as_ref()?.contains(name).ok()?;
            let class = built_ins(py).ok()?.get_item(name).ok()??;
            (!is_hidden && class.is(py.get_type::<PyString>()))
                .then(|| class.call1(operands).ok())?
        }
        Ok(function) => py.import("operator").ok()?.call_method1(function, operands).ok(),
        Err(_) => Some(first),
    }
}
