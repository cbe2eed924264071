//! All that a program can learn from one of the tracer's values, for comparing two of them.

use ferrocute::Inner;
use pyo3::intern;
use pyo3::prelude::*;

use super::composed::{self, PyComposedLayout};
use super::convert::native;
use super::layout::{PyBasis, PySwizzle};
use super::{Object, OrRaise, PyLayout, PyPointer, PyTensor, PyVector, copy, guarded, mma};

/// A native value's content. No program can use the run-time values of an earlier trace, so those
/// count only with what is known of them while compiling.
pub(crate) struct Content {
    /// Every native field, written out.
    pub fields: String,
    /// The Python objects that it holds, such as an atom's operation.
    pub objects: Vec<Py<PyAny>>,
}

/// Some text, or none for what belongs to an earlier trace, which no program can read either.
fn if_alive(text: impl FnOnce() -> String) -> String {
    guarded(text).unwrap_or_default()
}

/// The Python object in a native value: an atom's operation, or the function in which a composed
/// layout ends, also as a tensor's.
pub(crate) fn held_by<'py>(value: &Object<'py>) -> Option<Object<'py>> {
    let py = value.py();
    let layout = match (native(value), native(value)) {
        (Some(PyTensor(tensor)), _) => guarded(|| tensor.composition()).ok()??.inner,
        (_, Some(PyComposedLayout(Inner::Composition(it)))) => it.inner.clone(),
        (_, Some(_)) => return None,
        _ => return value.getattr(intern!(py, "op")).ok(),
    };
    guarded(|| composed::content(&layout, py)).ok()?.objects.pop().map(|it| it.into_bound(py))
}

impl Content {
    pub fn new(fields: String) -> Self {
        Content { fields, objects: Vec::new() }
    }

    /// The content of a layout, an atom, a tensor or a pointer.
    pub fn of(value: &Object<'_>) -> Option<Self> {
        guarded(|| Content::read(value)).ok().flatten()
    }

    fn read(value: &Object<'_>) -> Option<Self> {
        let fields = if let Some(layout) = native::<PyLayout>(value) {
            layout.0.to_string()
        } else if let Some(swizzle) = native::<PySwizzle>(value) {
            format!("{:?}", swizzle.0)
        } else if let Some(PyBasis(step)) = native(value) {
            format!("{:?} {:?}", step.scale, step.basis)
        } else if let Some(PyComposedLayout(layout)) = native(value) {
            return Some(composed::content(layout, value.py()));
        } else if let Some(PyPointer(pointer)) = native(value) {
            let (dtype, memory, swizzle) = (pointer.dtype(), pointer.memory(), pointer.swizzle());
            let alignment = if_alive(|| pointer.alignment().to_string());
            format!("{dtype} {} {memory:?} {swizzle:?} {alignment}", pointer.label())
        } else if let Some(PyTensor(tensor)) = native(value) {
            let dtype = || value.getattr("element_type").or_raise().as_ptr().addr();
            if_alive(|| format!("{tensor} {}", dtype()))
        } else if let Some(PyVector(vector)) = native(value) {
            if_alive(|| format!("{vector} {:?}", vector.elements()))
        } else {
            return copy::content(value).or_else(|| mma::content(value));
        };
        Some(Content::new(fields))
    }
}
