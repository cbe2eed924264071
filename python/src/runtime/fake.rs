//! Symbolic integers and fake tensors, which describe arguments for compiling and hold no data.

use ferrocute::{DType, DeviceKind, Extent, Stride, SymInt, TensorSpec, Width};
use pyo3::prelude::*;

use super::marks::Mark;
use super::pointer::{address_space, alignment, device_of};
use super::protocol::TensorArgument;
use super::tensor::mask;
use crate::traced::{ElementType, Object, OrRaise, ToPython, extract};

/// An integer that is known only at each call. All the arguments that use it must agree on it.
#[pyclass(name = "SymInt", module = "ferrocute.cute", frozen, eq, hash)]
#[derive(PartialEq, Eq, Hash)]
pub(super) struct PySymInt(pub SymInt);

#[pymethods]
impl PySymInt {
    #[new]
    #[pyo3(signature = (width = 32, *, divisibility = 1, symbol = None))]
    fn new(width: i64, divisibility: i64, symbol: Option<&str>) -> PyResult<Self> {
        require!(matches!(width, 32 | 64), PyValueError, "`width` is {width}, not 32 or 64");
        require!(divisibility >= 1, PyValueError, "`divisibility` is {divisibility}, below 1");
        let integer = if width == 32 { SymInt::new() } else { SymInt::new_64() };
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

with_properties! { this, py {
    /// The numeric type of its elements.
    element_type => this.1;
    /// The numeric type of its elements.
    dtype => this.1;
    /// Its extents: integers and symbolic integers.
    shape => this.0.shape.clone();
    /// Its strides: integers and symbolic integers.
    stride => this.0.strides.clone();
    /// 1 for each symbolic extent, and 0 for the others.
    dynamic_shapes_mask => mask(this.0.shape.iter().map(|it| matches!(it, Extent::Symbol(_))));
    /// 1 for each symbolic stride, and 0 for the others.
    dynamic_strides_mask => mask(this.0.strides.iter().map(|it| !matches!(it, Stride::Static(_))));
    /// The number of bytes that its address is promised to be a multiple of.
    _assumed_align => this.0.alignment;
    /// Where it is.
    memspace => address_space(py, this.0.device)?;
}

impl FakeTensor {
    /// The mode with stride 1, or None.
    #[getter]
    fn leading_dim(&self) -> Option<usize> {
        let TensorSpec { shape, strides, .. } = &self.0;
        let dense = (0..shape.len()).filter(|&mode| strides[mode] == Stride::Static(1));
        dense.max_by_key(|&mode| shape[mode] != Extent::Static(1))
    }

    fn __repr__(&self, py: Python<'_>) -> PyResult<String> {
        let (dtype, shape, stride) = (self.dtype(py)?, self.shape(py)?, self.stride(py)?);
        Ok(format!("FakeTensor<{dtype}, {shape}, {stride}>"))
    }
}}

impl<'py> ToPython<'py> for Extent {
    fn into_python(self, py: Python<'py>) -> Object<'py> {
        match self {
            Extent::Static(extent) => extent.into_python(py),
            Extent::Symbol(symbol) => Bound::new(py, PySymInt(symbol)).or_raise().into_any(),
        }
    }
}

/// A product of symbols becomes a new symbol.
impl<'py> ToPython<'py> for Stride {
    fn into_python(self, py: Python<'py>) -> Object<'py> {
        let symbol = match self {
            Stride::Static(stride) => return stride.into_python(py),
            Stride::Symbol(symbol) => symbol,
            Stride::Product { factor, symbols } => product_symbol(factor, &symbols, Width::I64),
        };
        Extent::Symbol(symbol).into_python(py)
    }
}

fn modes<T: From<i64> + From<SymInt>>(name: &str, items: &Object<'_>) -> PyResult<Vec<T>> {
    let refusal =
        |_| exception!(PyTypeError, "`{name}` must be a flat tuple of int and SymInt, not {items}");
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
    require!(extents.len() == strides.len(), PyValueError, "{shape} and {stride} differ in rank");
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
    let mut spec = spec.map_err(|error| exception!(PyValueError, "{error}"))?;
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
