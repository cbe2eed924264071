//! When guards take two immutable objects to be the same: Python's, and Ferrocute's native values.
//!
//! A native class that is not handled here is of unknown content, so a function that can reach an
//! instance is traced at every call.

use pyo3::prelude::*;
use pyo3::types::{PyBytes, PyFloat, PyInt, PyRange, PyString, PyTuple};

use crate::runtime::fake::{FakeTensor, PySymInt};
use crate::runtime::pointer::RuntimePointer;
use crate::runtime::stream::{FakeStream, TracedStream};
use crate::runtime::tensor::RuntimeTensor;
use crate::traced::{Content, Object, PyNumeric, guarded};

fn content_of(value: &Object<'_>) -> Option<Content> {
    let fields = if let Ok(tensor) = value.cast_exact::<RuntimeTensor>() {
        tensor.get().content()
    } else if let Ok(pointer) = value.cast_exact::<RuntimePointer>() {
        format!("{} {:?}", pointer.get().0.value, pointer.get().0.spec)
    } else if let Ok(fake) = value.cast_exact::<FakeTensor>() {
        format!("{:?} {}", fake.get().0, fake.get().1.label)
    } else if let Ok(symbol) = value.cast_exact::<PySymInt>() {
        format!("{:?}", symbol.get().0)
    } else if let Ok(stream) = value.cast_exact::<FakeStream>() {
        format!("{:?}", stream.get().0)
    } else if value.is_exact_instance_of::<TracedStream>() {
        String::new()
    } else {
        return Content::of(value);
    };
    Some(Content::new(fields))
}

/// Whether two native values of one class agree in all but the Python objects that they hold.
fn has_same_content(value: &Object<'_>, expected: &Object<'_>) -> bool {
    if let (Ok(x), Ok(y)) = (value.cast::<PyNumeric>(), expected.cast::<PyNumeric>()) {
        // No program can use another's run-time values, so those are all alike.
        let constant = |it: &PyNumeric| guarded(|| it.scalar().as_constant()).ok().flatten();
        return constant(x.get()) == constant(y.get());
    }
    content_of(value).zip(content_of(expected)).is_some_and(|(x, y)| x.fields == y.fields)
}

/// The fields of a native value as text and then the Python objects that it holds, in one tuple.
/// It is None for an object of unknown content.
#[pyfunction]
pub(super) fn native_content<'py>(value: &Object<'py>) -> PyResult<Option<Bound<'py, PyTuple>>> {
    let py = value.py();
    let Some(Content { fields, objects }) = content_of(value) else { return Ok(None) };
    let fields = fields.into_pyobject(py)?.into_any().unbind();
    PyTuple::new(py, [fields].into_iter().chain(objects).collect::<Vec<_>>()).map(Some)
}

/// Whether no program can tell a value from the expected one, other than by `is` or by the Python
/// objects that a native one holds. So `1`, `1.0` and `True` differ, as do `0.0` and `-0.0`.
pub(in crate::runtime) fn is_same(value: &Object<'_>, expected: &Object<'_>) -> bool {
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
