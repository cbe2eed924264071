//! The whole content of Ferrocute's native values, by which guards compare them.
//!
//! A class that is not handled here is of unknown content, so what can reach it is traced each time.

use pyo3::prelude::*;
use pyo3::types::PyTuple;

use super::fake::{FakeTensor, PySymInt};
use super::pointer::RuntimePointer;
use super::stream::{FakeStream, TracedStream};
use super::tensor::RuntimeTensor;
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
pub(super) fn has_same_content(value: &Object<'_>, expected: &Object<'_>) -> bool {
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
