//! Symbolic integers and fake tensors, which describe arguments for compiling and hold no data.

use ferrocute::{DType, DeviceKind, Extent, Stride, SymInt, TensorSpec, Width};
use pyo3::IntoPyObjectExt;
use pyo3::exceptions::{PyTypeError, PyValueError};
use pyo3::prelude::*;
use pyo3::types::PyTuple;

use super::marks::Mark;
use super::pointer::{address_space, alignment, device_of};
use super::protocol::TensorArgument;
use crate::traced::{ElementType, Object, extract, to_python};

/// An integer that is known only at each call. All the arguments that use it must agree on it.
#[pyclass(name = "SymInt", module = "ferrocute.cute", frozen, eq, hash)]
#[derive(PartialEq, Eq, Hash)]
pub(super) struct PySymInt(pub SymInt);

#[pymethods]
impl PySymInt {
    #[new]
    #[pyo3(signature = (width = 32, *, divisibility = 1, symbol = None))]
    fn new(width: i64, divisibility: i64, symbol: Option<&str>) -> PyResult<Self> {
        let integer = match width {
            32 => SymInt::new(),
            64 => SymInt::new_64(),
            _ => return Err(PyValueError::new_err(format!("`width` is {width}, not 32 or 64"))),
        };
        if divisibility < 1 {
            return Err(PyValueError::new_err(format!(
                "`divisibility` is {divisibility}, below 1"
            )));
        }
        let integer = integer.divisible_by(divisibility as u64);
        Ok(PySymInt(symbol.map_or(integer, |name| integer.named(name))))
    }

    /// 32 or 64.
    #[getter]
    fn width(&self) -> i64 {
        self.0.width().dtype().bits().into()
    }

    /// The number that it is promised to be a multiple of.
    #[getter]
    fn divisibility(&self) -> i64 {
        self.0.divisibility() as i64
    }

    /// Its name in messages, or None.
    #[getter]
    fn symbol(&self) -> Option<&'static str> {
        self.0.name()
    }

    /// A new integer with the product's divisibility. Calls do not check that it is the product.
    fn __mul__(&self, other: &Object<'_>) -> PyResult<Self> {
        let (width, factor) = match other.cast::<PySymInt>() {
            Ok(other) => (other.get().width(), other.get().divisibility()),
            Err(_) => (32, other.extract::<i64>()?.saturating_abs().max(1)),
        };
        Self::new(self.width().max(width), self.divisibility().saturating_mul(factor), None)
    }

    fn __rmul__(&self, other: &Object<'_>) -> PyResult<Self> {
        self.__mul__(other)
    }

    /// A new integer with the quotient's divisibility. Calls do not check that it is the quotient.
    fn __floordiv__(&self, divisor: std::num::NonZeroU32) -> PyResult<Self> {
        let (multiple, divisor) = (self.divisibility(), i64::from(divisor.get()));
        Self::new(self.width(), if multiple % divisor == 0 { multiple / divisor } else { 1 }, None)
    }

    fn __repr__(&self) -> String {
        let mark = Mark::Dynamic { divisibility: self.0.divisibility(), width: self.0.width() };
        self.0.name().map_or_else(|| mark.to_string(), |name| format!("{name} {mark}"))
    }
}

/// The type and layout of a tensor argument, without data.
#[pyclass(module = "ferrocute.cute.runtime", extends = TensorArgument, frozen)]
pub(super) struct FakeTensor(pub TensorSpec, pub ElementType);

#[pymethods]
impl FakeTensor {
    /// The numeric type of its elements.
    #[getter]
    fn element_type<'py>(&self, py: Python<'py>) -> PyResult<Object<'py>> {
        to_python(py, self.1)
    }

    /// The numeric type of its elements.
    #[getter]
    fn dtype<'py>(&self, py: Python<'py>) -> PyResult<Object<'py>> {
        self.element_type(py)
    }

    /// Its extents: integers and symbolic integers.
    #[getter]
    fn shape<'py>(&self, py: Python<'py>) -> PyResult<Bound<'py, PyTuple>> {
        let shape = self.0.shape.iter().map(|extent| match *extent {
            Extent::Static(extent) => extent.into_bound_py_any(py),
            Extent::Symbol(symbol) => PySymInt(symbol).into_bound_py_any(py),
        });
        PyTuple::new(py, shape.collect::<PyResult<Vec<_>>>()?)
    }

    /// Its strides: integers and symbolic integers.
    #[getter]
    fn stride<'py>(&self, py: Python<'py>) -> PyResult<Bound<'py, PyTuple>> {
        let strides = self.0.strides.iter().map(|stride| match stride {
            Stride::Static(stride) => stride.into_bound_py_any(py),
            Stride::Symbol(symbol) => PySymInt(*symbol).into_bound_py_any(py),
            Stride::Product { factor, symbols } => {
                PySymInt(product_symbol(*factor, symbols, Width::I64)).into_bound_py_any(py)
            }
        });
        PyTuple::new(py, strides.collect::<PyResult<Vec<_>>>()?)
    }

    /// 1 for each symbolic extent, and 0 for the others.
    #[getter]
    fn dynamic_shapes_mask<'py>(&self, py: Python<'py>) -> PyResult<Bound<'py, PyTuple>> {
        PyTuple::new(py, self.0.shape.iter().map(|it| i32::from(matches!(it, Extent::Symbol(_)))))
    }

    /// 1 for each symbolic stride, and 0 for the others.
    #[getter]
    fn dynamic_strides_mask<'py>(&self, py: Python<'py>) -> PyResult<Bound<'py, PyTuple>> {
        let strides = self.0.strides.iter();
        PyTuple::new(py, strides.map(|it| i32::from(!matches!(it, Stride::Static(_)))))
    }

    /// The mode with stride 1, or None.
    #[getter]
    fn leading_dim(&self) -> Option<usize> {
        let TensorSpec { shape, strides, .. } = &self.0;
        let dense = (0..shape.len()).filter(|&mode| strides[mode] == Stride::Static(1));
        dense.max_by_key(|&mode| shape[mode] != Extent::Static(1))
    }

    /// The number of bytes that its address is promised to be a multiple of.
    #[getter]
    fn _assumed_align(&self) -> u64 {
        self.0.alignment
    }

    /// Where it is.
    #[getter]
    fn memspace<'py>(&self, py: Python<'py>) -> PyResult<Object<'py>> {
        address_space(py, self.0.device)
    }

    fn __repr__(&self, py: Python<'_>) -> PyResult<String> {
        let (dtype, shape, stride) = (self.dtype(py)?, self.shape(py)?, self.stride(py)?);
        Ok(format!("FakeTensor<{dtype}, {shape}, {stride}>"))
    }
}

fn modes<T: From<i64> + From<SymInt>>(name: &str, items: &Object<'_>) -> PyResult<Vec<T>> {
    let refusal = |_| {
        PyTypeError::new_err(format!(
            "`{name}` must be a flat tuple of int and SymInt, not {items}"
        ))
    };
    let mode = |item: PyResult<Object<'_>>| {
        let item = item?;
        match item.cast::<PySymInt>() {
            Ok(symbol) => Ok(symbol.get().0.into()),
            Err(_) => item.extract::<i64>().map(T::from),
        }
    };
    items.try_iter().and_then(|items| items.map(mode).collect()).map_err(refusal)
}

fn fake<'py>(
    dtype: &Object<'py>,
    spec: TensorSpec,
    memspace: Option<&Object<'py>>,
    assumed_align: Option<u64>,
) -> PyResult<Bound<'py, FakeTensor>> {
    let bytes = alignment(spec.dtype, assumed_align, 0)?;
    let spec = spec.aligned(bytes).on(device_of(memspace, DeviceKind::Gpu)?);
    let tensor = FakeTensor(spec, extract(dtype)?);
    Bound::new(dtype.py(), TensorArgument::initializer().add_subclass(tensor))
}

/// A fake tensor with these extents and strides, each an integer or a `SymInt`.
#[pyfunction]
#[pyo3(signature = (dtype, shape, stride, *, memspace = None, assumed_align = None))]
pub(super) fn make_fake_tensor<'py>(
    dtype: &Object<'py>,
    shape: &Object<'py>,
    stride: &Object<'py>,
    memspace: Option<&Object<'py>>,
    assumed_align: Option<u64>,
) -> PyResult<Bound<'py, FakeTensor>> {
    let (extents, strides) = (modes::<Extent>("shape", shape)?, modes::<Stride>("stride", stride)?);
    if extents.len() != strides.len() {
        return Err(PyValueError::new_err(format!("{shape} and {stride} differ in rank")));
    }
    let spec = TensorSpec::strided(extract::<ElementType>(dtype)?.dtype, extents, strides);
    fake(dtype, spec, memspace, assumed_align)
}

/// A fake tensor without gaps. `stride_order` ranks the modes, with 0 for the one of stride 1; by
/// default that is the first.
#[pyfunction]
#[pyo3(signature = (
    dtype, shape, *, stride_order = None, memspace = None, assumed_align = None,
    use_32bit_stride = false,
))]
pub(super) fn make_fake_compact_tensor<'py>(
    dtype: &Object<'py>,
    shape: &Object<'py>,
    stride_order: Option<Vec<usize>>,
    memspace: Option<&Object<'py>>,
    assumed_align: Option<u64>,
    use_32bit_stride: bool,
) -> PyResult<Bound<'py, FakeTensor>> {
    let (extents, element): (Vec<Extent>, DType) =
        (modes("shape", shape)?, extract::<ElementType>(dtype)?.dtype);
    let order = stride_order.unwrap_or_else(|| (0..extents.len()).collect());
    let spec = TensorSpec::compact(element, extents, &order);
    let mut spec = spec.map_err(|error| PyValueError::new_err(error.to_string()))?;
    for stride in spec.strides.iter_mut().filter(|_| use_32bit_stride) {
        if let Stride::Product { factor, symbols } = stride {
            *stride = product_symbol(*factor, symbols, Width::I32).into();
        }
    }
    fake(dtype, spec, memspace, assumed_align)
}

/// A new integer with a product's divisibility.
fn product_symbol(factor: i64, symbols: &[SymInt], width: Width) -> SymInt {
    let factors = symbols.iter().map(|symbol| symbol.divisibility());
    let divisibility = factors.fold(factor as u64, u64::saturating_mul).max(1);
    SymInt::new().with_width(width).divisible_by(divisibility)
}
