//! Run-time values as keys of Python's collections, and in its comparisons.
//!
//! Where a class gives no answer, Python falls back on addresses. That answer would be frozen into
//! the program, so each class answers at run time or refuses.

use std::hash::{BuildHasher, BuildHasherDefault, DefaultHasher};

use ferrocute::control::{Carry, Parts};
use ferrocute::refuse;
use pyo3::prelude::*;

use super::{Object, OrRaise, PyVector, traced};
use crate::flow::note_unknown;

/// Refuses to hash `what`, which is not known while compiling.
pub(super) fn refuse_key<T>(py: Python<'_>, what: &str) -> PyResult<T> {
    let refusal = traced(py, || {
        refuse!(Type, "{what} cannot be a key of a dictionary, a set or a cache: it has no hash \
            while compiling";
            "compare it with each key, look it up in a tensor, or make it a Constexpr")
    });
    refusal.inspect_err(|error| note_unknown(py, error))
}

/// The hash of a value that is compared by its parts, which must all be static.
pub(super) fn hash_of(py: Python<'_>, mut value: impl Carry, what: &str) -> PyResult<u64> {
    let mut constants = Vec::new();
    let text = traced(py, || {
        Parts::map(&mut value, |leaf| {
            constants.push(leaf.scalar().as_constant().map(|it| it.as_integer()));
            leaf
        })
    })?;
    match constants.contains(&None) {
        true => refuse_key(py, &format!("{what} with run-time parts")),
        false => Ok(BuildHasherDefault::<DefaultHasher>::default().hash_one((text, constants))),
    }
}

/// Refuses to compare a run-time number with another library's number or array, which could be equal
/// to it.
pub(super) fn check_comparable(other: &Object<'_>) {
    let class = other.get_type();
    let has = |method: &str| class.hasattr(method).or_raise();
    let is_foreign = ["__float__", "__complex__", "__array__"].into_iter().any(has)
        || class.is(other.py().get_type::<pyo3::types::PyComplex>());
    if is_foreign && !other.is_instance_of::<PyVector>() && !has("__extract_mlir_values__") {
        refuse!(Type, "a run-time number cannot be compared with a {}", class.name().or_raise();
            "convert that to Python's `int` or `float`")
    }
}
