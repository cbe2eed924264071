//! Python's truth values and built-in functions, on run-time numbers.

use ferrocute::promotion::{compare, dtype_of, select};
use ferrocute::{Arithmetic, Comparison, DType, Number, Pred, promotion, require};
use pyo3::prelude::*;

use super::tree_def::is_static;
use crate::traced::{FromPython, Object, PyNumeric, ToPython, traced};

/// The number that an object is, if it is known only at run time.
pub(super) fn as_dynamic(value: &Object<'_>) -> Option<Number> {
    value.cast::<PyNumeric>().ok().map(|it| it.get().0).filter(|&it| !is_static(it))
}

/// The truth of an object: known now, or only at run time.
pub(super) fn truth(value: &Object<'_>) -> PyResult<Result<bool, Pred>> {
    match as_dynamic(value) {
        None => value.is_truthy().map(Ok),
        Some(number) => traced(value.py(), || {
            let condition = Pred::from(number.to(DType::Bool));
            condition.as_static().ok_or(condition)
        }),
    }
}

/// Whether a value is a number that is known only at run time.
#[pyfunction]
fn is_dynamic_number(value: &Object<'_>) -> bool {
    as_dynamic(value).is_some()
}

/// Python's `bool(value)`, or its opposite.
#[pyfunction]
#[pyo3(signature = (value, is_negated = false))]
fn truth_of<'py>(value: &Object<'py>, is_negated: bool) -> PyResult<Object<'py>> {
    let py = value.py();
    match truth(value)? {
        Ok(known) => Ok((known != is_negated).into_python(py)),
        Err(holds) => traced(py, || (if is_negated { !holds } else { holds }).into_python(py)),
    }
}

/// Python's `max` or `min` of two numbers, which is the first unless the second is beyond it.
#[pyfunction]
fn extreme<'py>(x: &Object<'py>, y: &Object<'py>, is_max: bool) -> PyResult<Object<'py>> {
    traced(x.py(), || {
        let [first, second] = [x, y].map(Number::from_python);
        let (op, beyond) = match is_max {
            true => (Arithmetic::Max, Comparison::Greater),
            false => (Arithmetic::Min, Comparison::Less),
        };
        match dtype_of(first).is_float() || dtype_of(second).is_float() {
            true => select(compare(beyond, second, first), second, first).into_python(x.py()),
            false => promotion::apply(op, first, second).into_python(x.py()),
        }
    })
}

/// The test of an `assert`. One that is not known yet is checked at run time.
#[pyfunction]
fn holds(value: &Object<'_>, message: String) -> PyResult<bool> {
    truth(value)?.or_else(|condition| {
        traced(value.py(), || require(condition, &message.replace("{}", "{ }"), &[])).map(|()| true)
    })
}

exports! { register; functions: is_dynamic_number, truth_of, extreme, holds; }
