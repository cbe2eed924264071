//! Launches the library's kernels inside a function that is being compiled.

use ferrocute::kernels::operation::{Constant, Kind, Operation, TensorClass, Value};
use ferrocute::{Argument, DType, Scalar, Tensor, Vector, refuse};
use pyo3::prelude::*;
use pyo3::types::{PyBool, PyDict, PyString, PyTuple};

use super::convert::items;
use super::{FromPython, Object, OrRaise, ToPython};

fn constant(object: &Object<'_>) -> Constant {
    match items(object) {
        Some(items) => Constant::List(items.iter().map(|item| constant(&item)).collect()),
        _ if object.is_instance_of::<PyBool>() => Constant::Bool(bool::from_python(object)),
        _ if object.is_instance_of::<PyString>() => Constant::Text(String::from_python(object)),
        _ => Constant::Integer(i64::from_python(object)),
    }
}

/// `class` is a tensor's major mode, that mode's static extent and the width, if those are known.
fn value<'py>(kind: Kind, object: Object<'py>, class: Option<Object<'py>>) -> Value<'py> {
    let py = object.py();
    match kind {
        Kind::Input | Kind::Output | Kind::Workspace => {
            let tensor = Tensor::from_python(&object);
            Value::Traced(Argument::Tensor(class.map_or(tensor, |class| {
                let (major, major_extent, width) = class.extract().or_raise();
                TensorClass { major, major_extent, width, ..TensorClass::ANY }.assume(tensor)
            })))
        }
        Kind::Float | Kind::Integer => {
            Value::Traced(Argument::Scalar(Scalar::from_python(&object)))
        }
        Kind::Bool => Value::Constant(Constant::Bool(bool::from_python(&object))),
        Kind::DType => Value::Constant(Constant::DType(DType::from_python(&object))),
        Kind::Text | Kind::Constant => Value::Constant(constant(&object)),
        Kind::ScalarFunction => Value::ScalarFunction(Box::new(move |scalars| {
            let arguments = PyTuple::new(py, scalars.iter().map(|it| it.into_python(py)));
            Scalar::from_python(&object.call1(arguments.or_raise()).or_raise())
        })),
        Kind::VectorFunction => Value::VectorFunction(Box::new(move |vector| {
            Vector::from_python(&object.call1((vector.into_python(py),)).or_raise())
        })),
    }
}

functions! { register, py;
    /// Traces a kernel of the library, given its arguments and its tensors' classes by name.
    fn _launch_kernel(name: String, stream: Object<'py>, arguments: Object<'py>, classes: Object<'py>) {
        let operation = Operation::find(&name).unwrap_or_else(|| refuse!(Value, "there is no kernel `{name}`"));
        let get = |all: &Object<'py>, name| all.cast::<PyDict>().or_raise().get_item(name).or_raise();
        let values = operation.kernel_parameters().filter_map(|it| {
            let object = get(&arguments, it.name).filter(|it| !it.is_none())?;
            Some((it.name, value(it.kind, object, get(&classes, it.name))))
        });
        operation.launch(&Vec::from_iter(values), crate::runtime::stream(&stream).or_raise())
    }
}
