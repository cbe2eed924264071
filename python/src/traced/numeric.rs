//! The numeric types. Their classes are declared in Python, on the native base that is here.

use std::cell::Cell;

use ferrocute::promotion::{self, Operator, dtype_of, with_signedness};
use ferrocute::{Arithmetic, Comparison, Constant, DType, Elements, Int, Number, Pred, Scalar};
use ferrocute::{ensure, refuse, tensor_ssa};
use pyo3::basic::CompareOp;
use pyo3::exceptions::{PyRuntimeError, PyTypeError};
use pyo3::intern;
use pyo3::prelude::*;
use pyo3::sync::PyOnceLock;
use pyo3::types::{PyBool, PyFloat, PyInt, PyTuple, PyType};

use super::convert::{mismatch, native};
use super::vector::PyVector;
use super::{ElementType, FromPython, Object, OrRaise, ToPython, guarded, traced};
use crate::flow::note_unknown;

/// The class of each type, in the order of `DType::ALL`, and then `TFloat32`.
static CLASSES: PyOnceLock<Vec<Py<PyType>>> = PyOnceLock::new();

thread_local! {
    /// Whether the current call was given a 64-bit integer. Its results then keep 64 bits, even
    /// where 32 would hold them, since the caller counts on that to multiply them further.
    pub(super) static IS_WIDE: Cell<bool> = const { Cell::new(false) };
}

/// Tells the tracer the numeric classes, by their short names.
#[pyfunction]
fn _declare_numeric_types(py: Python<'_>, classes: &Object<'_>) -> PyResult<()> {
    let names = DType::ALL.iter().map(|dtype| dtype.name()).chain(["tf32"]);
    let classes = names.map(|name| Ok(classes.get_item(name)?.cast_into::<PyType>()?.unbind()));
    CLASSES
        .set(py, classes.collect::<PyResult<_>>()?)
        .map_err(|_| PyRuntimeError::new_err("the numeric types are declared already"))
}

fn classes(py: Python<'_>) -> &[Py<PyType>] {
    CLASSES.get(py).map_or(&[], Vec::as_slice)
}

/// The type that a numeric class stands for. `TFloat32` is held as an `f32`.
pub(crate) fn as_dtype(class: &Object<'_>) -> Option<DType> {
    let index = classes(class.py()).iter().position(|known| class.is(known))?;
    Some(DType::ALL.get(index).copied().unwrap_or(DType::F32))
}

impl<'py> FromPython<'py> for DType {
    fn from_python(object: &Object<'py>) -> Self {
        as_dtype(object).unwrap_or_else(|| match object.cast::<PyType>() {
            Ok(_) if let Some(kind) = ElementType::derived(object) => {
                refuse!(Unsupported, "the derived type {object} is not supported here";
                    "use {}, which stores it", kind.dtype.into_python(object.py()))
            }
            Ok(class) if class.is_subclass_of::<PyNumeric>().or_raise() => {
                refuse!(Unsupported, "values of {} are not supported", class.name().or_raise())
            }
            _ => mismatch("a numeric type, such as Float32,", object),
        })
    }
}

impl<'py> ToPython<'py> for DType {
    fn into_python(self, py: Python<'py>) -> Object<'py> {
        let index = DType::ALL.iter().position(|&dtype| dtype == self);
        match index.and_then(|index| classes(py).get(index)) {
            Some(class) => class.bind(py).clone().into_any(),
            None => refuse!(Internal, "{self} has no class"),
        }
    }
}

/// The conversion that a numeric class stands for.
#[derive(Clone, Copy)]
pub(super) struct Conversion {
    pub(super) dtype: DType,
    is_tf32: bool,
}

impl<'py> FromPython<'py> for Conversion {
    fn from_python(object: &Object<'py>) -> Self {
        let is_tf32 = classes(object.py()).last().is_some_and(|class| object.is(class));
        Conversion { dtype: DType::from_python(object), is_tf32 }
    }
}

impl Conversion {
    pub(super) fn apply(self, number: Number) -> Scalar {
        match number {
            _ if !self.is_tf32 => promotion::convert(number, self.dtype),
            Number::Scalar(scalar) => scalar.round_to_tf32(),
            _ => number.to(DType::F64).round_to_tf32(),
        }
    }
}

/// The number that an object is, if it is one: ours, Python's or NumPy's. Runs inside `traced`.
pub(crate) fn as_number(object: &Object<'_>) -> Option<Number> {
    if let Some(numeric) = native::<PyNumeric>(object) {
        Some(numeric.0)
    } else if let Ok(truth) = object.cast::<PyBool>() {
        Some(truth.is_true().into())
    } else if object.is_instance_of::<PyInt>() {
        let value = object.extract::<i64>().map(i128::from);
        let value = value.or_else(|_| object.extract::<u64>().map(i128::from));
        Some(Number::Integer(
            value.unwrap_or_else(|_| refuse!(Limit, "{object} overflows 64 bits")),
        ))
    } else if let Ok(float) = object.cast::<PyFloat>() {
        Some(float.value().into())
    } else {
        let class = object.get_type();
        let is_numpy = class.module().is_ok_and(|module| module == "numpy");
        let is_scalar = is_numpy && !class.hasattr(intern!(object.py(), "__len__")).ok()?;
        let item = is_scalar.then(|| object.call_method0("item").ok())??;
        (!item.get_type().is(&class)).then(|| as_number(&item))?
    }
}

impl<'py> FromPython<'py> for Number {
    fn from_python(object: &Object<'py>) -> Self {
        as_number(object).unwrap_or_else(|| mismatch("a number", object))
    }
}

impl<'py> FromPython<'py> for Scalar {
    fn from_python(object: &Object<'py>) -> Self {
        promotion::scalar(Number::from_python(object))
    }
}

/// Any number: whatever is not zero holds.
impl<'py> FromPython<'py> for Pred {
    fn from_python(object: &Object<'py>) -> Self {
        Number::from_python(object).to(DType::Bool).into()
    }
}

impl<'py> FromPython<'py> for Int {
    fn from_python(object: &Object<'py>) -> Self {
        match as_number(object) {
            Some(number @ (Number::Int(_) | Number::Scalar(_))) => {
                IS_WIDE.set(IS_WIDE.get() || dtype_of(number).bits() == 64);
                promotion::scalar(number).to_int()
            }
            Some(Number::Integer(value)) if let Ok(value) = i64::try_from(value) => value.into(),
            _ => mismatch("an integer", object),
        }
    }
}

/// An instance of a numeric class, even for a constant.
impl<'py> ToPython<'py> for Number {
    fn into_python(self, py: Python<'py>) -> Object<'py> {
        instance(py, self, Provenance::Plain)
    }
}

fn instance(py: Python<'_>, number: Number, provenance: Provenance) -> Object<'_> {
    let dtype = dtype_of(number);
    let number = match number {
        Number::Int(_) if dtype == DType::I64 => number,
        _ => number.to(dtype).into(),
    };
    dtype.into_python(py).call1((PyNumeric(number, provenance),)).or_raise()
}

/// The instance of a derived class that holds a value, made without the class's constructor.
pub(super) fn derived_instance(py: Python<'_>, kind: ElementType, value: Scalar) -> Object<'_> {
    let bare = PyNumeric(value.into(), Provenance::Derived(kind.label));
    py.get_type::<PyNumeric>().call_method1("__new__", (kind.into_python(py), bare)).or_raise()
}

/// A result of one of MLIR's operations: a number that is an `ir.Value`, or a `cutlass.Vector`.
pub(crate) struct IrValue(pub(crate) Elements);

/// Whether an object is a number that is an `ir.Value`.
pub(crate) fn is_ir_value(object: &Object<'_>) -> bool {
    native::<PyNumeric>(object).is_some_and(|number| number.1 == Provenance::IrValue)
}

impl<'py> ToPython<'py> for IrValue {
    fn into_python(self, py: Python<'py>) -> Object<'py> {
        match self.0 {
            Elements::All(number) => instance(py, number, Provenance::IrValue),
            Elements::Each(vector) => tensor_ssa::as_row_major(vector).into_python(py),
        }
    }
}

impl<'py> ToPython<'py> for Scalar {
    fn into_python(self, py: Python<'py>) -> Object<'py> {
        Number::from(self).into_python(py)
    }
}

impl<'py> ToPython<'py> for Pred {
    fn into_python(self, py: Python<'py>) -> Object<'py> {
        Number::from(self).into_python(py)
    }
}

/// Python's `int` if it is static.
impl<'py> ToPython<'py> for Int {
    fn into_python(self, py: Python<'py>) -> Object<'py> {
        let number = match self.as_static() {
            Some(value) => return value.into_python(py),
            None if IS_WIDE.get() => promotion::widened(self).into(),
            None if dtype_of(self.into()) == DType::I32 => {
                Scalar::extent(self.to(DType::I32)).into()
            }
            None => self.into(),
        };
        instance(py, number, Provenance::Extent)
    }
}

/// Python's `bool`, `int` or `float`.
impl<'py> ToPython<'py> for Constant {
    fn into_python(self, py: Python<'py>) -> Object<'py> {
        match self.as_integer() {
            Some(value) if self.dtype() == DType::Bool => (value != 0).into_python(py),
            Some(value) => value.into_python(py),
            None if self.dtype() == DType::I4 => self.convert(DType::I8).into_python(py),
            None => self.as_f64().into_python(py),
        }
    }
}

/// The operator `**`, to which Python's `pow` may give a modulus.
pub(super) fn power(modulus: &Object<'_>) -> PyResult<Operator> {
    let refusal = || PyTypeError::new_err("pow() takes no modulus here");
    modulus.is_none().then_some(Operator::Power).ok_or_else(refusal)
}

/// The tracer's name for one of Python's comparisons.
pub(super) fn comparison(op: CompareOp) -> Comparison {
    match op {
        CompareOp::Lt => Comparison::Less,
        CompareOp::Le => Comparison::LessOrEqual,
        CompareOp::Eq => Comparison::Equal,
        CompareOp::Ne => Comparison::NotEqual,
        CompareOp::Gt => Comparison::Greater,
        CompareOp::Ge => Comparison::GreaterOrEqual,
    }
}

/// A number of a fixed type: a constant, or a value known only at run time.
// It holds a scalar, or an exact integer that needs 64 bits.
#[pyclass(name = "NumericBase", module = "ferrocute._core", subclass, frozen)]
pub(crate) struct PyNumeric(pub(crate) Number, Provenance);

/// Where a number comes from. One of a layout prints with its divisibility, as it does there.
#[derive(Clone, Copy, PartialEq)]
enum Provenance {
    Plain,
    /// It is an extent, a stride or an index of a layout.
    Extent,
    /// It stands for one of MLIR's values, which programs tell from numbers by `ir.Value`.
    IrValue,
    /// It is an instance of the derived class with this label.
    Derived(u32),
}

impl PyNumeric {
    pub(crate) fn scalar(&self) -> Scalar {
        promotion::scalar(self.0)
    }

    /// The label of its class if that is derived, and else 0.
    pub(super) fn label(&self) -> u32 {
        if let Provenance::Derived(label) = self.1 { label } else { 0 }
    }

    fn element_type(&self) -> ElementType {
        ElementType { dtype: dtype_of(self.0), label: self.label() }
    }

    fn unary<'py>(&self, py: Python<'py>, op: fn(Scalar) -> Scalar) -> PyResult<Object<'py>> {
        traced(py, || match self.0 {
            Number::Int(_) => Number::from(op(self.scalar()).to_int()).into_python(py),
            _ => op(self.scalar()).into_python(py),
        })
    }

    fn binary<'py>(
        &self,
        op: Operator,
        other: &Object<'py>,
        is_reflected: bool,
    ) -> PyResult<Object<'py>> {
        let py = other.py();
        let is_value = self.1 == Provenance::IrValue
            && native::<PyNumeric>(other).is_none_or(|other| other.1 == Provenance::IrValue);
        let provenance = if is_value { Provenance::IrValue } else { Provenance::Plain };
        let beside = |it| match self.1 {
            Provenance::IrValue => promotion::literal_as(it, dtype_of(self.0)),
            _ => it,
        };
        traced(py, || match as_number(other).map(beside) {
            Some(other) if is_reflected => instance(py, op.apply(other, self.0), provenance),
            Some(other) => instance(py, op.apply(self.0, other), provenance),
            None => {
                if matches!(op, Operator::Compare(_)) && self.scalar().as_constant().is_none() {
                    super::keys::check_comparable(other);
                }
                py.NotImplemented().into_bound(py)
            }
        })
    }

    /// The value as Python's number, for a `purpose` that needs it now.
    fn expect_constant<'py>(&self, py: Python<'py>, purpose: &str) -> PyResult<Object<'py>> {
        traced(py, || match self.scalar().as_constant() {
            Some(constant) => constant.into_python(py),
            None => refuse!(Type,
                "a run-time {} cannot be used as {purpose}: it has no value while compiling",
                dtype_of(self.0).into_python(py);
                "branch and loop on it in a function marked @cute.jit, convert it with `to`, \
                 make it a Constexpr, or unroll its loop with `range_constexpr`"),
        })
    }
}

members_with_operators! { PyNumeric, this, py;
    plain {
        #[new]
        #[classmethod]
        #[pyo3(signature = (x, *, loc = None, ip = None))]
        fn new(
            class: &Bound<'_, PyType>,
            x: &Object<'_>,
            loc: Option<&Object<'_>>,
            ip: Option<&Object<'_>>,
        ) -> PyResult<Self> {
            // A bare instance of the base is a result that is being given its class.
            if let Ok(bare) = x.cast_exact::<PyNumeric>() {
                return Ok(PyNumeric(bare.get().0, bare.get().1));
            }
            traced(x.py(), || {
                let only = native::<PyVector>(x).map(|vector| vector.0.elements());
                let number = match only.as_deref() {
                    Some(&[only]) => only.into(),
                    _ => Number::from_python(x),
                };
                PyNumeric(Conversion::from_python(class).apply(number).into(), Provenance::Plain)
            })
        }

        fn __bool__(&self, py: Python<'_>) -> PyResult<bool> {
            self.expect_constant(py, "Python's bool").inspect_err(|it| note_unknown(py, it))?.is_truthy()
        }

        fn __int__<'py>(&self, py: Python<'py>) -> PyResult<Object<'py>> {
            py.get_type::<PyInt>().call1((self.expect_constant(py, "Python's int")?,))
        }

        fn __float__(&self, py: Python<'_>) -> PyResult<f64> {
            self.expect_constant(py, "Python's float")?.extract()
        }

        fn __index__(&self, py: Python<'_>) -> PyResult<i128> {
            let constant = self.expect_constant(py, "an index or count of Python's");
            constant.inspect_err(|error| note_unknown(py, error))?.extract()
        }

        fn __hash__(&self, py: Python<'_>) -> PyResult<isize> {
            match guarded(|| self.scalar().as_constant().map(|it| it.into_python(py)))? {
                Some(constant) => constant.hash(),
                None => super::keys::refuse_key(py, "a run-time number"),
            }
        }

        /// Python's number if this is a constant, and else its `ir_value()`.
        #[getter]
        fn value<'py>(slf: &Bound<'py, Self>) -> PyResult<Object<'py>> {
            guarded(|| match slf.get().scalar().as_constant() {
                Some(constant) => constant.into_python(slf.py()),
                None => IrValue(slf.get().0.into()).into_python(slf.py()),
            })
        }

        fn __reduce__<'py>(slf: &Bound<'py, Self>) -> PyResult<Bound<'py, PyTuple>> {
            (slf.get_type(), (Self::value(slf)?,)).into_pyobject(slf.py())
        }
    }
    properties {
        /// Its numeric type.
        dtype => this.element_type();
        /// Whether it is an instance of `ir.Value`.
        _is_ir_value => this.1 == Provenance::IrValue;
    }
    special {
        fn __str__() {
            match this.scalar().as_constant() {
                Some(constant) if constant.dtype() == DType::F32 => constant.to_string(),
                Some(constant) => constant.into_python(py).to_string(),
                None if this.1 == Provenance::Extent => this.scalar().to_int().to_string(),
                None => "?".to_owned(),
            }
        }
        fn __repr__() {
            let value =
                this.scalar().as_constant().map(|_| this.__str__(py).or_raise().to_string());
            format!("{}({})", this.element_type().into_python(py), value.as_deref().unwrap_or("?"))
        }
        fn __format__(options: String) {
            match this.scalar().as_constant().filter(|_| !options.is_empty()) {
                Some(constant) => {
                    constant.into_python(py).call_method1("__format__", (options,)).or_raise()
                }
                None => this.__str__(py).or_raise(),
            }
        }
    }

    /// Converts the number to a numeric type, or a constant to Python's `bool`, `int` or `float`.
    fn to(dtype: Object<'py>) {
        let builtins = [py.get_type::<PyBool>(), py.get_type::<PyInt>(), py.get_type::<PyFloat>()];
        match builtins.iter().any(|builtin| dtype.is(builtin)) {
            true => dtype.call1((this.0.into_python(py),)).or_raise(),
            false if let Some(kind) = ElementType::derived(&dtype) => {
                kind.stored(&this.element_type().instance(py, this.scalar()))
            }
            false => Conversion::from_python(&dtype).apply(this.0).into_python(py),
        }
    }

    /// Reinterprets the bits as another type of the same width.
    fn bitcast(dtype: DType) {
        this.scalar().bit_cast(dtype)
    }

    /// This integer's bits as a signed or an unsigned one, and as an instance of `ir.Value`.
    fn with_signedness(signed: Option<bool>) {
        IrValue(with_signedness(this.scalar(), signed).into())
    }

    /// This number as an instance of `ir.Value`.
    fn ir_value() {
        IrValue(this.0.into())
    }
}

functions! { register, py;
    classes: PyNumeric;
    functions: _declare_numeric_types;

    /// A number as an instance of the numeric type that it has by itself.
    fn as_numeric(obj: Number) {
        obj
    }

    /// Returns an integer that the compiler takes, unchecked, to be a multiple of `divby`.
    fn assume(src: Object<'py>; divby: u64 = 1) {
        let number = Number::from_python(&src);
        let assumed = promotion::scalar(number).assume_multiple_of(divby);
        match number {
            Number::Integer(_) => src,
            Number::Int(_) => instance(py, assumed.to_int().into(), Provenance::Extent),
            _ if assumed.dtype().is_signed() => instance(py, assumed.into(), Provenance::Extent),
            _ => assumed.into_python(py),
        }
    }

    /// The largest number that an integer is known to be a multiple of.
    fn get_divisibility(x: Scalar) {
        ensure!(!x.dtype().is_float(), Type, "only an integer has a divisor, not {}", x.dtype());
        x.facts().divisor
    }
}
