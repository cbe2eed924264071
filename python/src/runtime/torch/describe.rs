//! What PyTorch's operators must know of a function's arguments.

use ferrocute::{ArgumentSpec, DeviceKind, Extent, Signature, Stride, TensorSpec};
use ferrocute_aot::SymbolId;
use pyo3::IntoPyObjectExt;
use pyo3::prelude::*;

use super::call::passed;
use crate::runtime::function::CompiledFunction;
use crate::traced::{Object, to_python};

struct Describer<'a, 'py> {
    py: Python<'py>,
    signature: &'a Signature,
    written: &'a [String],
    fixed: std::vec::IntoIter<&'a Py<PyAny>>,
}

impl<'py> Describer<'_, 'py> {
    /// `(path, kind, details)`, where the kind is a type of PyTorch's schemas if there is one.
    fn argument(&mut self, path: &str, spec: &ArgumentSpec<SymbolId>) -> PyResult<Object<'py>> {
        let (py, none) = (self.py, self.py.None().into_bound(self.py));
        let (kind, details) = match spec {
            ArgumentSpec::Tensor(tensor) => ("Tensor", self.tensor(path, tensor)?),
            ArgumentSpec::Scalar(dtype) if dtype.is_float() => ("float", none),
            ArgumentSpec::Scalar(dtype) if !dtype.is_integer() => ("bool", none),
            ArgumentSpec::Scalar(_) | ArgumentSpec::Constant(_) => ("SymInt", none),
            ArgumentSpec::Symbol(symbol) => ("SymInt", self.symbol(*symbol)?),
            ArgumentSpec::Stream(_) => ("stream", none),
            ArgumentSpec::None => {
                ("constant", self.fixed.next().map_or(none, |fixed| fixed.bind(py).clone()))
            }
            ArgumentSpec::Tuple(items) => {
                let items = passed(items, path).map(|(path, item)| self.argument(&path, item));
                ("tuple", items.collect::<PyResult<Vec<_>>>()?.into_bound_py_any(py)?)
            }
            _ => ("pointer", none),
        };
        (path, kind, details).into_bound_py_any(py)
    }

    /// `(index, divisibility)`.
    fn symbol(&self, symbol: SymbolId) -> PyResult<Object<'py>> {
        let index = symbol.index();
        (index, self.signature.symbols()[index].divisibility).into_bound_py_any(self.py)
    }

    /// `(dtype, shape, strides, is on the GPU, is written, packed mode)`. Each extent and stride is
    /// an integer, a symbol, or a list of these that are multiplied.
    fn tensor(&self, path: &str, spec: &TensorSpec<SymbolId>) -> PyResult<Object<'py>> {
        let py = self.py;
        let shape = spec.shape.iter().map(|extent| match *extent {
            Extent::Static(extent) => extent.into_bound_py_any(py),
            Extent::Symbol(symbol) => self.symbol(symbol),
        });
        let strides = spec.strides.iter().map(|stride| match stride {
            Stride::Static(stride) => stride.into_bound_py_any(py),
            Stride::Symbol(symbol) => self.symbol(*symbol),
            Stride::Product { factor, symbols } => {
                let factors = symbols.iter().map(|&symbol| self.symbol(symbol));
                let factors = factors.chain([factor.into_bound_py_any(py)]);
                factors.collect::<PyResult<Vec<_>>>()?.into_bound_py_any(py)
            }
        });
        let shape: Vec<_> = shape.collect::<PyResult<_>>()?;
        let strides: Vec<_> = strides.collect::<PyResult<_>>()?;
        let is_written = self.written.iter().any(|it| it == path);
        let (dtype, is_on_gpu) = (to_python(py, spec.dtype)?, spec.device == DeviceKind::Gpu);
        (dtype, shape, strides, is_on_gpu, is_written, spec.packed_mode()).into_bound_py_any(py)
    }
}

/// For each variant, a description of each argument that a caller passes; and whether there is a
/// result.
#[pyfunction]
pub(in crate::runtime) fn describe_arguments<'py>(
    function: &Bound<'py, CompiledFunction>,
) -> PyResult<(Vec<Vec<Object<'py>>>, bool)> {
    let (py, function) = (function.py(), function.get());
    let manifest = function.function()?.manifest();
    let variants = manifest.variants.iter().map(|variant| {
        let (signature, written) = (&variant.signature, &manifest.written[..]);
        let mut describer =
            Describer { py, signature, written, fixed: function.constants().into_iter() };
        let arguments = signature.arguments().iter().filter(|it| it.spec.is_passed());
        arguments.map(|it| describer.argument(&it.name, &it.spec)).collect()
    });
    Ok((variants.collect::<PyResult<_>>()?, manifest.signature.result().is_some()))
}
