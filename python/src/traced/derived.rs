//! Numeric types that a program derives from the built-in ones, such as a complex number in 64 bits.
//!
//! The tracer sees only the built-in type that stores their values. Numbers and pointers carry a
//! label beside it, by which a number that is read gets the derived class again.

use ferrocute::{DType, Number, Pointer, Scalar, Tensor, ensure, refuse};
use parking_lot::Mutex;
use pyo3::prelude::*;
use pyo3::types::PyType;

use super::convert::native;
use super::numeric::{PyNumeric, derived_instance};
use super::{FromPython, Object, OrRaise, ToPython, as_dtype, guarded};

/// Each derived class and the type that stores it. A class's label is its place here, from 1 on.
static CLASSES: Mutex<Vec<(Py<PyType>, DType)>> = Mutex::new(Vec::new());

/// The type of a tensor's or a pointer's elements: a built-in one, or one that is derived.
#[derive(Clone, Copy, PartialEq)]
pub(crate) struct ElementType {
    pub(crate) dtype: DType,
    /// 0 for a built-in type.
    pub(crate) label: u32,
}

impl From<DType> for ElementType {
    fn from(dtype: DType) -> Self {
        ElementType { dtype, label: 0 }
    }
}

impl From<Pointer> for ElementType {
    fn from(pointer: Pointer) -> Self {
        ElementType { dtype: pointer.dtype(), label: pointer.label() }
    }
}

impl<'py> FromPython<'py> for ElementType {
    fn from_python(class: &Object<'py>) -> Self {
        let known = as_dtype(class).map(Self::from).or_else(|| Self::derived(class));
        known.unwrap_or_else(|| DType::from_python(class).into())
    }
}

impl<'py> ToPython<'py> for ElementType {
    fn into_python(self, py: Python<'py>) -> Object<'py> {
        match self.label as usize {
            0 => self.dtype.into_python(py),
            label => CLASSES.lock()[label - 1].0.bind(py).clone().into_any(),
        }
    }
}

impl ElementType {
    /// The derived type that a class is, if it is one.
    pub(super) fn derived(class: &Object<'_>) -> Option<Self> {
        let classes = CLASSES.lock();
        let index = classes.iter().position(|(known, _)| class.is(known))?;
        Some(ElementType { dtype: classes[index].1, label: index as u32 + 1 })
    }

    /// Casts a pointer to elements of this type.
    pub(super) fn pointer(self, pointer: Pointer) -> Pointer {
        pointer.cast(self.dtype).with_label(self.label)
    }

    /// A tensor of the type that stores this one, as a tensor of this type.
    pub(super) fn tensor(self, tensor: Tensor) -> Tensor {
        match self.label {
            0 => tensor,
            label => tensor.with_pointer(tensor.pointer().with_label(label)),
        }
    }

    /// The instance of this type that holds a value of the type that stores it.
    pub(crate) fn instance(self, py: Python<'_>, value: Scalar) -> Object<'_> {
        if self.label == 0 { value.into_python(py) } else { derived_instance(py, self, value) }
    }

    /// What storing an object puts in memory. A derived type converts it by its own constructor.
    pub(super) fn stored<'py>(self, value: &Object<'py>) -> Object<'py> {
        match self.label == label_of(value) || self.label == 0 {
            true => value.clone(),
            false => self.into_python(value.py()).call1((value,)).or_raise(),
        }
    }

    /// Refuses a derived type, whose operators a `TensorSSA` would not use.
    pub(super) fn expect_built_in(self, py: Python<'_>) {
        ensure!(self.label == 0, Unsupported,
            "a TensorSSA of {} is not supported", self.into_python(py);
            "read the elements one by one, copy the tensor, or recast it to {}", self.dtype.into_python(py));
    }
}

/// The label of an instance of a derived type, and 0 for any other object.
pub(crate) fn label_of(object: &Object<'_>) -> u32 {
    native::<PyNumeric>(object).map_or(0, PyNumeric::label)
}

/// Tells the tracer of a derived class, whose values the built-in class `storage` holds.
#[pyfunction]
fn _declare_derived_type(class: Py<PyType>, storage: &Object<'_>) -> PyResult<()> {
    let dtype = guarded(|| DType::from_python(storage))?;
    CLASSES.lock().push((class, dtype));
    Ok(())
}

functions! { register, py;
    functions: _declare_derived_type;

    /// The instance of a derived class that holds a number, converted to the type that stores it.
    fn _derived_instance(class: Object<'py>, value: Number) {
        match ElementType::derived(&class) {
            Some(kind) => kind.instance(py, value.to(kind.dtype)),
            None => refuse!(Type, "{class} is no derived numeric type"),
        }
    }
}
