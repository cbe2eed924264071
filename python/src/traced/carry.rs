//! The native objects that a run-time branch or loop can change.

use ferrocute::Number;
use ferrocute::control::{Carry, Parts};
use pyo3::prelude::*;

use super::composed::PyComposedLayout;
use super::convert::native;
use super::layout::PyLayout;
use super::numeric::PyNumeric;
use super::pointer::PyPointer;
use super::tensor::PyTensor;
use super::vector::PyVector;
use super::{Object, ToPython, to_python};

/// The Rust value of a native object, which can be changed and made into a new object.
pub(crate) trait TracedValue: Carry {
    fn to_python<'py>(&self, py: Python<'py>) -> PyResult<Object<'py>>;
}

impl<T: Carry + Clone + for<'py> ToPython<'py>> TracedValue for T {
    fn to_python<'py>(&self, py: Python<'py>) -> PyResult<Object<'py>> {
        to_python(py, self.clone())
    }
}

/// An exact integer that stays an instance of a numeric class, even if it is static.
#[derive(Clone)]
struct Exact(ferrocute::Int);

impl Carry for Exact {
    fn visit(&mut self, parts: &mut Parts<'_>) {
        self.0.visit(parts);
    }
}

impl<'py> ToPython<'py> for Exact {
    fn into_python(self, py: Python<'py>) -> Object<'py> {
        Number::from(self.0).into_python(py)
    }
}

/// The value of a number, tensor value, pointer, tensor or layout of ours.
pub(crate) fn as_carry(object: &Object<'_>) -> Option<Box<dyn TracedValue>> {
    fn boxed(value: impl TracedValue + 'static) -> Box<dyn TracedValue> {
        Box::new(value)
    }
    let number = native::<PyNumeric>(object).and_then(|numeric| match numeric.0 {
        Number::Int(int) => Some(boxed(Exact(int))),
        Number::Scalar(scalar) => Some(boxed(scalar)),
        _ => None,
    });
    number
        .or_else(|| native::<PyTensor>(object).map(|it| boxed(it.0)))
        .or_else(|| native::<PyVector>(object).map(|it| boxed(it.0)))
        .or_else(|| native::<PyPointer>(object).map(|it| boxed(it.0)))
        .or_else(|| native::<PyLayout>(object).map(|it| boxed(it.0.clone())))
        .or_else(|| native::<PyComposedLayout>(object).map(|it| boxed(it.0.clone())))
}
