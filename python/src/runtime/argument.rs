//! What kind of argument a Python value is.
//!
//! A tensor's description is large, so the functions that hand it on are inlined.

use std::sync::Arc;

use ferrocute::{ArgumentSpec, DType, DeviceKind, PointerSpec, Width};
use pyo3::intern;
use pyo3::prelude::*;
use pyo3::types::{PyBool, PyFloat, PyInt, PyList, PyTuple};

use super::build::Declared;
use super::classes::{Aggregate, Convention, Hint, convention_of};
use super::dlpack::{Producer, View};
use super::fake::{FakeTensor, PySymInt};
use super::marks::{Marks, leading_mode};
use super::pointer::{Address, raw_address};
use super::stream::{FakeStream, stream_handle};
use super::tensor::RuntimeTensor;
use super::walk::Expectation;
use crate::traced::{ElementType, Object, PyNumeric, guarded, label_of};

/// The value of a number that is an argument.
#[derive(Clone, Copy)]
pub(super) enum Number {
    Bool(bool),
    Integer(i128),
    Float(f64),
}

impl Number {
    /// The value of Python's, NumPy's or our number, and the type that it has by itself.
    pub fn of(object: &Object<'_>) -> PyResult<Option<(Number, DType)>> {
        if let Ok(truth) = object.cast::<PyBool>() {
            return Ok(Some((Number::Bool(truth.is_true()), DType::Bool)));
        }
        if object.is_instance_of::<PyInt>() {
            let (value, dtype) = match object.extract::<i64>() {
                Ok(value) if i32::try_from(value).is_ok() => (value.into(), DType::I32),
                Ok(value) => (value.into(), DType::I64),
                Err(_) => match object.extract::<u64>() {
                    Ok(value) => (value.into(), DType::U64),
                    Err(_) => return Err(exception!(PyValueError, "it does not fit 64 bits")),
                },
            };
            return Ok(Some((Number::Integer(value), dtype)));
        }
        if let Ok(float) = object.cast::<PyFloat>() {
            return Ok(Some((Number::Float(float.value()), DType::F32)));
        }
        if let Ok(numeric) = object.cast::<PyNumeric>() {
            let constant = guarded(|| numeric.get().scalar().as_constant())?.ok_or_else(|| {
                exception!(PyTypeError, "it is a run-time value of another compilation")
            })?;
            let value = match constant.as_integer() {
                Some(value) if constant.dtype() == DType::Bool => Number::Bool(value != 0),
                Some(value) => Number::Integer(value),
                None => Number::Float(constant.as_f64()),
            };
            return Ok(Some((value, constant.dtype())));
        }
        match *convention_of(object)? {
            Convention::Number => Number::of(&object.call_method0(intern!(object.py(), "item"))?),
            _ => Ok(None),
        }
    }
}

/// A tensor with data.
pub(super) struct RealTensor<'py> {
    pub view: View,
    pub producer: &'static Producer,
    /// What keeps the view valid: its capsule, else the tensor.
    pub owner: Object<'py>,
    /// The tensor, if its producer must be told on which stream it is used.
    pub needs_sync: Option<Object<'py>>,
}

impl<'py> RealTensor<'py> {
    #[inline(always)]
    pub fn read(producer: &'static Producer, object: &Object<'py>) -> PyResult<Self> {
        let (view, capsule) = producer.read(object)?;
        let needs_sync = (!producer.has_stream() && view.gpu().is_some()).then(|| object.clone());
        Ok(RealTensor {
            view,
            producer,
            owner: capsule.unwrap_or_else(|| object.clone()),
            needs_sync,
        })
    }

    #[inline(always)]
    fn unwrap(wrapper: &Bound<'py, RuntimeTensor>) -> Self {
        let (view, producer) = (wrapper.get().state.lock().view.clone(), wrapper.get().producer);
        RealTensor { view, producer, owner: wrapper.clone().into_any(), needs_sync: None }
    }

    /// The tensor that an object is, if it is one.
    #[inline(always)]
    pub fn of(object: &Object<'py>) -> PyResult<Option<Self>> {
        match object.cast_exact::<RuntimeTensor>() {
            Ok(wrapper) => Ok(Some(RealTensor::unwrap(wrapper))),
            Err(_) => Producer::of(object)?.map(|it| RealTensor::read(it, object)).transpose(),
        }
    }

    /// What to compile for: `from_dlpack`'s marks, or else a dynamic layout.
    pub fn marks(&self) -> Marks {
        match self.owner.cast_exact::<RuntimeTensor>() {
            Ok(wrapper) => wrapper.get().state.lock().marks.clone(),
            Err(_) => {
                let bytes = self.view.element_bytes();
                Marks::dynamic(&self.view, bytes, leading_mode(&self.view), Width::I64)
            }
        }
    }
}

/// An object that is passed as a tuple.
pub(super) struct Parts<'py> {
    pub items: Bound<'py, PyTuple>,
    /// Its class's convention, and the rest of it that a trace can read. A tuple or list has none.
    pub aggregate: Option<(Arc<Convention>, Object<'py>)>,
}

impl<'py> Parts<'py> {
    fn of_builtin(object: &Object<'py>) -> Option<Self> {
        let items = match object.cast_exact::<PyTuple>() {
            Ok(items) => items.clone(),
            Err(_) => object.cast_exact::<PyList>().ok()?.to_tuple(),
        };
        Some(Parts { items, aggregate: None })
    }

    /// How its class is taken apart, unless it is a tuple or a list.
    pub fn aggregate(&self) -> Option<&Aggregate> {
        if let Convention::Aggregate(it) = &*self.aggregate.as_ref()?.0 { Some(it) } else { None }
    }

    pub fn of(object: &Object<'py>) -> PyResult<Option<Self>> {
        if let Some(parts) = Parts::of_builtin(object) {
            return Ok(Some(parts));
        }
        let convention = convention_of(object)?;
        let Convention::Aggregate(aggregate) = &*convention else { return Ok(None) };
        let (items, rest) = aggregate.split.bind(object.py()).call1((object,))?.extract()?;
        Ok(Some(Parts { items, aggregate: Some((convention, rest)) }))
    }
}

/// What a Python value is as an argument.
pub(super) enum ArgumentKind<'py> {
    None,
    /// A value that the program is compiled for.
    Constant,
    /// An integer that the program is compiled for, and that callers pass all the same.
    StaticInteger(i64),
    Tensor(RealTensor<'py>),
    Pointer(Address),
    /// A C struct, and what gives its fields in the trace.
    Struct(Address, Py<PyAny>),
    Scalar(Number, ElementType),
    Stream(usize),
    /// A fake tensor, a symbolic integer or a fake stream, with the label of a derived element type.
    Fake(ArgumentSpec, u32),
    /// An argument that a manifest's signature describes, whatever the annotation says.
    Declared(ArgumentSpec),
    Tuple(Parts<'py>),
}

impl Expectation for Hint {
    #[inline(always)]
    fn may_be_foreign_tensor(&self, _: &Object<'_>) -> bool {
        matches!(self, Hint::Any | Hint::Tensor)
    }

    #[inline(always)]
    fn classify<'py>(&self, object: &Object<'py>) -> PyResult<ArgumentKind<'py>> {
        if *self == Hint::Constant {
            return Ok(ArgumentKind::Constant);
        }
        let kind = ArgumentKind::of(object, self)?;
        let wanted = match (self, &kind) {
            (_, ArgumentKind::None | ArgumentKind::Declared(_))
            | (
                Hint::Tensor,
                ArgumentKind::Tensor(_) | ArgumentKind::Fake(ArgumentSpec::Tensor(_), _),
            )
            | (Hint::Tensor, ArgumentKind::Tuple(Parts { aggregate: Some(_), .. }))
            | (Hint::Pointer, ArgumentKind::Pointer(_))
            | (
                Hint::Scalar(_),
                ArgumentKind::Scalar(..) | ArgumentKind::Fake(ArgumentSpec::Symbol(_), _),
            ) => {
                return Ok(kind);
            }
            (Hint::Tensor, _) => "a tensor",
            (Hint::Pointer, _) => "a pointer from `make_ptr`",
            (Hint::Scalar(_), _) => "a number",
            _ => return Ok(kind),
        };
        Err(mismatch(wanted, object))
    }

    /// The hints of the class's fields, if it has any, go before the annotation of the whole.
    fn items<'a>(&'a self, parts: &'a Parts<'_>) -> impl Iterator<Item = &'a Self> {
        let hint =
            parts.aggregate().map(|it| &it.hint).filter(|&it| *it != Hint::Any).unwrap_or(self);
        (0..).map(|index| hint.item(index))
    }
}

impl<'py> ArgumentKind<'py> {
    /// The kind that an object has where the annotation gives this hint, which it may not fit.
    #[inline(always)]
    fn of(object: &Object<'py>, hint: &Hint) -> PyResult<Self> {
        if object.is_none() {
            return Ok(ArgumentKind::None);
        }
        if let Ok(wrapper) = object.cast_exact::<RuntimeTensor>() {
            return Ok(ArgumentKind::Tensor(RealTensor::unwrap(wrapper)));
        }
        if let Some(producer) = Producer::known(object) {
            return RealTensor::read(producer, object).map(ArgumentKind::Tensor);
        }
        if let Ok(fake) = object.cast_exact::<FakeStream>() {
            return Ok(ArgumentKind::Fake(fake.get().0.into(), 0));
        }
        if let Ok(declared) = object.cast_exact::<Declared>() {
            return Ok(ArgumentKind::Declared(declared.get().0.clone()));
        }
        if *hint == Hint::Stream {
            return stream_handle(object).map(ArgumentKind::Stream);
        }
        let is_builtin = object.is_exact_instance_of::<PyInt>()
            || object.is_exact_instance_of::<PyFloat>()
            || object.is_exact_instance_of::<PyBool>();
        if is_builtin && *hint == Hint::Literal {
            let integer = object.cast_exact::<PyInt>().ok().and_then(|it| it.extract().ok());
            return Ok(integer.map_or(ArgumentKind::Constant, ArgumentKind::StaticInteger));
        }
        let scalar = || {
            let (number, own) = Number::of(object)?.ok_or_else(|| mismatch("a number", object))?;
            let element_type = match *hint {
                Hint::Scalar(dtype) => dtype.into(),
                Hint::Float if is_builtin => DType::F32.into(),
                _ => ElementType { dtype: own, label: label_of(object) },
            };
            Ok(ArgumentKind::Scalar(number, element_type))
        };
        // A member of an enumeration is a number only if an annotation says so.
        let is_member = matches!(hint, Hint::Scalar(_)) && object.is_instance_of::<PyInt>();
        if is_builtin || is_member || object.is_instance_of::<PyNumeric>() {
            return scalar();
        }
        if let Some(address) = Address::of(object)? {
            return Ok(ArgumentKind::Pointer(address));
        }
        if let Ok(fake) = object.cast_exact::<FakeTensor>() {
            return Ok(ArgumentKind::Fake(fake.get().0.clone().into(), fake.get().1.label));
        }
        if let Ok(symbol) = object.cast_exact::<PySymInt>() {
            return Ok(ArgumentKind::Fake(symbol.get().0.into(), 0));
        }
        if let Some(parts) = Parts::of_builtin(object) {
            return Ok(ArgumentKind::Tuple(parts));
        }
        let bytes = PointerSpec::new(DType::U8);
        match &*convention_of(object)? {
            Convention::Constant | Convention::Pointer(_) => Ok(ArgumentKind::Constant),
            Convention::Event(_) => {
                Ok(ArgumentKind::Pointer(Address { value: raw_address(object)?, spec: bytes }))
            }
            Convention::Struct { fields, alignment, .. } => {
                let spec = bytes.aligned(*alignment).on(DeviceKind::Host);
                let address = Address { value: raw_address(object)?, spec };
                Ok(ArgumentKind::Struct(address, fields.clone_ref(object.py())))
            }
            Convention::Number => scalar(),
            Convention::Tensor => {
                Ok(RealTensor::of(object)?.map_or(ArgumentKind::Constant, ArgumentKind::Tensor))
            }
            Convention::Stream(_) => stream_handle(object).map(ArgumentKind::Stream),
            Convention::Aggregate(_) => {
                Ok(Parts::of(object)?.map_or(ArgumentKind::Constant, ArgumentKind::Tuple))
            }
        }
    }
}

#[cold]
pub(super) fn mismatch(wanted: &str, object: &Object<'_>) -> PyErr {
    match object.get_type().name() {
        Ok(class) => exception!(PyTypeError, "it must be {wanted}, not {class}"),
        Err(error) => error,
    }
}
