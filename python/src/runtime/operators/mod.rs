//! The library's operators for Python: their descriptions, and the conversion of their arguments.
//! Nothing here knows any one operator.

mod eager;
mod symbolic;

use ferrocute::kernels::operation::{self, Array, Call, CallValue, Constant, Kind, Leading};
use ferrocute::kernels::operation::{Operation, Parameter, Step};
use ferrocute::{DType, Diagnostic};
use pyo3::exceptions::{PyTypeError, PyValueError};
use pyo3::prelude::*;
use pyo3::types::{IntoPyDict, PyDict, PyTuple, PyType};

use super::engine::argument_error;
use crate::traced::Object;

fn read_dtype(dtype: &Object<'_>) -> PyResult<DType> {
    let text = dtype.cast::<PyType>().map_or_else(|_| dtype.str(), |class| class.name())?;
    let name = text.to_str()?.trim_start_matches("torch.");
    let found = DType::ALL.iter().copied().find(|it| it.array_name() == name && !it.is_packed());
    found.ok_or_else(|| PyTypeError::new_err(format!("the dtype {text} is not supported")))
}

/// An operator, and the arguments that Python gave for its parameters.
#[derive(Clone, Copy)]
struct Request<'a, 'py> {
    operation: &'static Operation,
    values: &'a Bound<'py, PyTuple>,
    out: Option<&'a Object<'py>>,
}

impl<'a, 'py> Request<'a, 'py> {
    fn new(
        name: &str,
        values: &'a Bound<'py, PyTuple>,
        out: Option<&'a Object<'py>>,
    ) -> PyResult<Self> {
        let operation = find(name)?;
        assert_eq!(values.len(), operation.operator_parameters().count(), "each has a value");
        Ok(Request { operation, values, out })
    }

    /// Each argument that is given or required, with the index of its parameter. `out` is the last.
    fn arguments(self) -> impl Iterator<Item = (usize, &'static Parameter, Object<'py>)> {
        let out = self.out.and_then(|out| {
            let mut parameters = self.operation.parameters.iter().enumerate();
            Some((parameters.find(|it| it.1.kind == Kind::Output)?, out.clone()))
        });
        let all = self.operation.operator_parameters().zip(self.values).chain(out);
        all.map(|((index, parameter), value)| (index, parameter, value))
            .filter(|(_, parameter, value)| !(parameter.is_optional && value.is_none()))
    }

    /// The value of each parameter, where `array` reads the tensors.
    fn read(
        self,
        mut array: impl FnMut(usize, &Object<'py>) -> PyResult<Array>,
    ) -> PyResult<Vec<CallValue>> {
        let mut values = vec![CallValue::None; self.operation.parameters.len()];
        for (index, parameter, value) in self.arguments() {
            let read = match parameter.kind {
                Kind::Input | Kind::Output => array(index, &value).map(CallValue::Array),
                Kind::ScalarFunction | Kind::VectorFunction => Ok(CallValue::Function),
                kind => read_constant(kind, &value).map(CallValue::Constant),
            };
            values[index] = read.map_err(|it| self.argument_error(parameter, it))?;
        }
        Ok(values)
    }

    /// The exception for a mistake in one argument.
    fn argument_error(self, parameter: &Parameter, error: PyErr) -> PyErr {
        argument_error(self.values.py(), self.operation.operator().name, parameter.label, error)
    }

    /// The exception for a mistake in this call.
    fn raise(self, mut fault: Diagnostic) -> PyErr {
        fault.message = format!("{}: {}", self.operation.operator().name, fault.message);
        fault.location = None;
        crate::traced::raise(fault)
    }

    /// The kernel's arguments other than tensors, for a call that has been specialised.
    fn options(self, call: &Call) -> PyResult<Vec<(&'static Parameter, Object<'py>)>> {
        let mut options = Vec::new();
        for (parameter, value) in self.operation.parameters.iter().zip(&call.values) {
            if let (CallValue::Constant(constant), true) = (value, parameter.is_in_kernel) {
                options.push((parameter, super::build::constant(self.values.py(), constant)?));
            }
        }
        let functions = self.arguments().filter(|it| call.values[it.0].is_function());
        options.extend(functions.map(|(_, parameter, function)| (parameter, function)));
        Ok(options)
    }
}

fn find(name: &str) -> PyResult<&'static Operation> {
    Operation::find_operator(name)
        .ok_or_else(|| PyValueError::new_err(format!("there is no operator `{name}`")))
}

fn read_constant(kind: Kind, value: &Object<'_>) -> PyResult<Constant> {
    Ok(match kind {
        Kind::Float => Constant::Float(value.extract()?),
        Kind::Bool => Constant::Bool(value.is_truthy()?),
        Kind::Text => Constant::Text(value.str()?.to_str()?.to_owned()),
        Kind::DType => Constant::DType(read_dtype(value)?),
        _ => Constant::Integer(value.extract()?),
    })
}

/// A `types.SimpleNamespace` with these attributes.
macro_rules! namespace {
    ($py:expr; $($name:ident: $value:expr),+ $(,)?) => {{
        let attributes = PyDict::new($py);
        $(attributes.set_item(stringify!($name), $value)?;)+
        $py.import("types")?.call_method("SimpleNamespace", (), Some(&attributes))
    }};
}

fn describe_parameters<'py>(
    py: Python<'py>,
    parameters: impl Iterator<Item = &'static Parameter>,
) -> PyResult<Vec<Object<'py>>> {
    let describe = |it: &Parameter| {
        let kind = format!("{:?}", it.kind);
        namespace!(py; name: it.name, label: it.label, kind: kind, is_optional: it.is_optional)
    };
    parameters.map(describe).collect()
}

/// The name, the documentation and the parameters of each of the library's kernels.
#[pyfunction]
fn describe_kernels(py: Python<'_>) -> PyResult<Vec<Object<'_>>> {
    let describe = |it: &&Operation| {
        let parameters = describe_parameters(py, it.kernel_parameters())?;
        namespace!(py; name: it.name, doc: it.doc, parameters: parameters)
    };
    operation::ALL.iter().map(describe).collect()
}

/// What a framework's adapter must know of each operator.
#[pyfunction]
fn describe_operators(py: Python<'_>) -> PyResult<Vec<Object<'_>>> {
    let describe = |operation: &&Operation| {
        let operator = operation.operator();
        let parameters = || operation.operator_parameters().map(|it| it.1);
        let tensors = || operation.parameters.iter().filter(|it| it.kind.is_tensor());
        namespace!(py;
            name: operator.name,
            kernel: operation.name,
            parameters: describe_parameters(py, parameters())?,
            names: PyTuple::new(py, Vec::from_iter(parameters().map(|it| it.name)))?,
            ranks: tensors().map(|it| (it.name, it.shape.len())).into_py_dict(py)?,
            broadcasts: tensors().any(|it| it.leading == Leading::Broadcast),
            returns_list: operator.returns_list,
            takes_out: operator.takes_out,
            is_differentiable: !operator.backward.is_empty(),
        )
    };
    operation::ALL.iter().filter(|it| it.operator.is_some()).map(describe).collect()
}

/// The calls that give the gradients of some inputs.
#[pyfunction]
fn plan_backward(name: &str, wanted: Vec<String>) -> PyResult<Vec<Step>> {
    find(name)?.backward(&wanted).map_err(crate::traced::raise)
}

/// The rows of a workspace for the gradients of a norm's parameters.
#[pyfunction]
fn workspace_rows(rows: i64, columns: i64) -> i64 {
    ferrocute::kernels::rows::workspace_rows(rows, columns)
}

exports! { register;
    functions: describe_kernels, describe_operators, eager::attempt_operator, eager::run_operator,
        plan_backward, symbolic::infer_outputs, symbolic::specialize_compact, workspace_rows;
}
