//! The parameters of a compiled function, in Python's terms.
//!
//! A signature knows only tensors, pointers, numbers, streams and tuples. A [`ParameterType`] adds
//! what Python's side needs to give the trace its argument, and to check the argument of each call.

use ferrocute::{Argument, ArgumentSpec, PointerSpec, StreamSpec, refuse};
use pyo3::prelude::*;
use pyo3::types::{PyList, PyTuple};
use pyo3::{PyTraverseError, PyVisit, intern};

use super::argument::{ArgumentKind, Number, Parts, RealTensor, mismatch};
use super::classes::{Convention, convention_of};
use super::guard::is_same;
use super::pointer::{Address, raw_address};
use super::stream::{TracedStream, stream_handle};
use super::tensor::RuntimeTensor;
use super::walk::Expectation;
use crate::traced::{ElementType, Object, OrRaise, ToPython};

/// A parameter of a function's signature.
pub(super) struct Parameter {
    pub name: String,
    pub kind: ParameterType,
    pub default: Option<Py<PyAny>>,
}

/// The label of the derived type of a number or of a tensor's elements, or 0 for a built-in type.
type Label = u32;

/// What a function takes for one parameter, or for one item of a tuple.
pub(super) enum ParameterType {
    Tensor(Label),
    Number(Label),
    /// A pointer, which may stand for a C struct.
    Pointer(PointerSpec, Option<CStruct>),
    Stream(StreamSpec),
    /// The object that the function is compiled for. A call passes an equal one, or None.
    Constant(Py<PyAny>),
    Tuple(Vec<ParameterType>, Container),
}

/// A structure of `ctypes` that is passed by its address.
pub(super) struct CStruct {
    pub class: Py<PyAny>,
    /// Gives the fields behind a traced pointer.
    pub fields: Py<PyAny>,
}

/// The Python object that holds the items of a tuple.
pub(super) enum Container {
    Tuple,
    List,
    /// A named tuple, a dataclass, or an object that gives its values by `__c_pointers__` or
    /// `__extract_mlir_values__`.
    Instance {
        /// Its `Structure`, of `_jit/structures.py`.
        structure: Py<PyAny>,
        /// The example that is compiled for, until the trace has got its copy.
        example: Option<Py<PyAny>>,
        /// The address of its class, if the trace has used nothing of the example but the items.
        plain_class: Option<usize>,
    },
}

impl ParameterType {
    /// The type of an argument of which only the signature is known.
    pub fn of<S>(py: Python<'_>, spec: &ArgumentSpec<S>) -> Self {
        match spec {
            ArgumentSpec::Tensor(_) => Self::Tensor(0),
            ArgumentSpec::Pointer(pointer) => Self::Pointer(*pointer, None),
            ArgumentSpec::Stream(stream) => Self::Stream(*stream),
            ArgumentSpec::None => Self::Constant(py.None()),
            ArgumentSpec::Tuple(items) => {
                Self::Tuple(items.iter().map(|it| Self::of(py, it)).collect(), Container::Tuple)
            }
            _ => Self::Number(0),
        }
    }

    /// Whether a caller passes it. The environment's stream is not passed.
    pub fn is_passed(&self) -> bool {
        !matches!(self, Self::Stream(StreamSpec::Environment))
    }

    /// This type and all those inside it, in the signature's order.
    pub fn flatten(&self) -> Vec<&Self> {
        let items = if let Self::Tuple(items, _) = self { &items[..] } else { &[] };
        std::iter::once(self).chain(items.iter().flat_map(Self::flatten)).collect()
    }

    /// The Python value that the traced function gets for an argument. Runs inside the trace.
    pub fn traced_value<'py>(&mut self, py: Python<'py>, argument: Argument) -> Object<'py> {
        match (self, argument) {
            (Self::Constant(object), _) => object.bind(py).clone(),
            (Self::Tuple(items, container), Argument::Tuple(values)) => {
                let items =
                    items.iter_mut().zip(values).map(|(it, value)| it.traced_value(py, value));
                container.holding(py, items.collect()).or_raise()
            }
            (Self::Pointer(_, Some(it)), Argument::Pointer(pointer)) => {
                it.fields.bind(py).call1((pointer.into_python(py),)).or_raise()
            }
            (&mut Self::Tensor(label @ 1..), Argument::Tensor(tensor)) => {
                tensor.with_pointer(tensor.pointer().with_label(label)).into_python(py)
            }
            (&mut Self::Number(label), Argument::Scalar(scalar)) => {
                ElementType { dtype: scalar.dtype(), label }.instance(py, scalar)
            }
            (_, Argument::Tensor(tensor)) => tensor.into_python(py),
            (_, Argument::Pointer(pointer)) => pointer.into_python(py),
            (_, Argument::Int(integer)) => integer.into_python(py),
            (_, Argument::Stream(it)) => Bound::new(py, TracedStream(it)).or_raise().into_any(),
            (_, argument) => refuse!(Internal, "{argument:?} has no Python value"),
        }
    }

    /// Shows the garbage collector the Python objects in it.
    pub fn traverse(&self, visit: &PyVisit<'_>) -> Result<(), PyTraverseError> {
        self.flatten().into_iter().try_for_each(|part| match part {
            Self::Constant(object) => visit.call(object),
            Self::Pointer(_, Some(it)) => {
                visit.call(&it.class).and_then(|()| visit.call(&it.fields))
            }
            Self::Tuple(_, Container::Instance { structure, .. }) => visit.call(structure),
            _ => Ok(()),
        })
    }
}

impl Container {
    /// The object that has these items in the trace.
    fn holding<'py>(&mut self, py: Python<'py>, items: Vec<Object<'py>>) -> PyResult<Object<'py>> {
        match self {
            Container::Tuple => PyTuple::new(py, items).map(Bound::into_any),
            Container::List => PyList::new(py, items).map(Bound::into_any),
            Container::Instance { structure, example, plain_class } => {
                let structure = structure.bind(py);
                let traced = structure.call_method1("join", (example.take(), items))?;
                if !structure.getattr("constants")?.is_truthy()? {
                    *plain_class = Some(structure.getattr("cls")?.as_ptr().addr());
                }
                Ok(traced)
            }
        }
    }

    /// Refuses a value for which the function would have been traced differently.
    fn check(&self, value: &Object<'_>) -> PyResult<()> {
        let Container::Instance { structure, plain_class, .. } = self else { return Ok(()) };
        let is_tuple = value.is_exact_instance_of::<PyTuple>();
        if !plain_class.is_some_and(|class| is_tuple || class == value.get_type_ptr().addr()) {
            structure.call_method1(value.py(), intern!(value.py(), "check"), (value,))?;
        }
        Ok(())
    }
}

impl Expectation for ParameterType {
    #[inline(always)]
    fn may_be_foreign_tensor(&self, object: &Object<'_>) -> bool {
        matches!(self, Self::Tensor(_)) && !object.is_exact_instance_of::<RuntimeTensor>()
    }

    #[inline(always)]
    fn classify<'py>(&self, value: &Object<'py>) -> PyResult<ArgumentKind<'py>> {
        Ok(match self {
            Self::Tensor(_) => ArgumentKind::Tensor(
                RealTensor::of(value)?.ok_or_else(|| mismatch("a DLPack tensor", value))?,
            ),
            Self::Number(_) => {
                let (number, dtype) =
                    Number::of(value)?.ok_or_else(|| mismatch("a number", value))?;
                ArgumentKind::Scalar(number, dtype.into())
            }
            Self::Stream(_) => ArgumentKind::Stream(stream_handle(value)?),
            Self::Pointer(spec, c_struct) => {
                ArgumentKind::Pointer(address(value, *spec, c_struct)?)
            }
            Self::Constant(_) if value.is_none() => ArgumentKind::None,
            Self::Constant(it) if it.is_none(value.py()) => return Err(mismatch("None", value)),
            Self::Constant(it) => check_constant(value, it).map(|()| ArgumentKind::Constant)?,
            Self::Tuple(_, container) => {
                let parts = Parts::of(value)?.ok_or_else(|| mismatch("a tuple", value))?;
                container.check(value)?;
                let (wanted, given) = (self.items(&parts).count(), parts.items.len());
                require!(wanted == given, PyTypeError, "it must have {wanted} items, not {given}");
                ArgumentKind::Tuple(parts)
            }
        })
    }

    fn items<'a>(&'a self, _: &'a Parts<'_>) -> impl Iterator<Item = &'a Self> {
        let items = if let Self::Tuple(items, _) = self { &items[..] } else { &[] };
        items.iter().filter(|item| item.is_passed())
    }
}

/// The address that a call passes. A pointer must have the parameter's element type, and a struct
/// its class. Nothing is checked of a bare address.
fn address(value: &Object<'_>, spec: PointerSpec, c_struct: &Option<CStruct>) -> PyResult<Address> {
    match (Address::of(value)?, c_struct.as_ref().map(|it| it.class.bind(value.py()))) {
        (Some(address), _) => {
            let (wanted, given) = (spec.dtype, address.spec.dtype);
            require!(wanted == given, PyTypeError, "it must point to {wanted}, not to {given}");
            Ok(address)
        }
        (_, Some(class))
            if matches!(*convention_of(value)?, Convention::Struct { .. })
                && !value.is_instance(class)? =>
        {
            Err(mismatch(&format!("a {}", class.getattr("__name__")?), value))
        }
        _ => Ok(Address { value: raw_address(value)?, spec }),
    }
}

/// Refuses a value that differs from the constant that a function was compiled for.
pub(super) fn check_constant(value: &Object<'_>, constant: &Py<PyAny>) -> PyResult<()> {
    let constant = constant.bind(value.py());
    if is_same(value, constant) || value.eq(constant).unwrap_or(false) {
        return Ok(());
    }
    Err(exception!(
        PyValueError,
        "it was compiled for the constant {constant:?}, not for {value:?}"
    ))
}
