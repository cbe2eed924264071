//! Compiling the Python functions that a manifest names.

use ferrocute::build::{PythonJob, Value};
use ferrocute::{ArgumentSpec, Compiled};
use pyo3::IntoPyObjectExt;
use pyo3::prelude::*;
use pyo3::types::{PyDict, PyTuple};

use super::function::CompiledFunction;
use crate::traced::{Object, to_python};

/// An argument that a manifest's signature describes.
#[pyclass(module = "ferrocute._core", frozen)]
pub(super) struct Declared(pub ArgumentSpec);

pub(super) fn constant<'py>(py: Python<'py>, value: &Value) -> PyResult<Object<'py>> {
    match value {
        Value::Bool(value) => value.into_bound_py_any(py),
        Value::Integer(value) => value.into_bound_py_any(py),
        Value::Float(value) => value.into_bound_py_any(py),
        Value::Text(value) => value.into_bound_py_any(py),
        Value::DType(dtype) => to_python(py, *dtype),
        Value::List(items) => {
            let items: PyResult<Vec<_>> = items.iter().map(|item| constant(py, item)).collect();
            PyTuple::new(py, items?).map(Bound::into_any)
        }
    }
}

fn constants<'py>(py: Python<'py>, values: &[(String, Value)]) -> PyResult<Bound<'py, PyDict>> {
    let dict = PyDict::new(py);
    values.iter().try_for_each(|(name, value)| dict.set_item(name, constant(py, value)?))?;
    Ok(dict)
}

fn attempt(py: Python<'_>, job: &PythonJob) -> PyResult<Result<Compiled, String>> {
    let declared = PyDict::new(py);
    for (name, spec) in &job.declaration.arguments {
        declared.set_item(name, Declared(spec.clone()))?;
    }
    let (fixed, init) = (constants(py, job.constants)?, constants(py, job.init)?);
    let options = format!("--gpu-arch {} --host-target {}", job.arch, job.machine);
    let arguments = (job.file.as_os_str(), job.attribute, declared, fixed, init, options);
    let outcome = py.import("ferrocute._cli.build")?.call_method1("compile_variant", arguments)?;
    Ok(match outcome.cast::<CompiledFunction>() {
        Ok(function) => Ok(function.get().compiled()?.clone()),
        Err(_) => Err(outcome.extract()?),
    })
}

pub(crate) fn compile_job(job: &PythonJob) -> Result<Compiled, String> {
    Python::attach(|py| attempt(py, job).map_err(|error| error.to_string())?)
}
