//! The native objects that a run-time branch or loop can change.

use ferrocute::control::{Carry, Parts};
use ferrocute::{Number, Scalar};
use pyo3::prelude::*;

use super::composed::PyComposedLayout;
use super::convert::native;
use super::layout::PyLayout;
use super::numeric::PyNumeric;
use super::pointer::PyPointer;
use super::tensor::PyTensor;
use super::vector::PyVector;
use super::{ElementType, Object, ToPython, to_python};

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

/// An instance of the derived numeric type with a label.
#[derive(Clone)]
struct Derived(Scalar, u32);

impl Carry for Derived {
    fn visit(&mut self, parts: &mut Parts<'_>) {
        parts.fixed(self.1);
        self.0.visit(parts);
    }
}

impl<'py> ToPython<'py> for Derived {
    fn into_python(self, py: Python<'py>) -> Object<'py> {
        ElementType { dtype: self.0.dtype(), label: self.1 }.instance(py, self.0)
    }
}

/// The value of a number, tensor value, pointer, tensor or layout of ours.
pub(crate) fn as_carry(object: &Object<'_>) -> Option<Box<dyn TracedValue>> {
    fn boxed(value: impl TracedValue + 'static) -> Box<dyn TracedValue> {
        Box::new(value)
    }
    let number = native::<PyNumeric>(object).and_then(|numeric| match numeric.0 {
        Number::Int(int) => Some(boxed(Exact(int))),
        Number::Scalar(scalar) if numeric.label() != 0 => {
            Some(boxed(Derived(scalar, numeric.label())))
        }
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
