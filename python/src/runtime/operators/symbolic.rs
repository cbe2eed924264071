//! Validates and specialises a call on arrays without data: PyTorch's fake tensors and JAX's
//! tracers, whose extents may be symbolic.

use std::fmt;

use ferrocute::DType;
use ferrocute::kernels::operation::{self, Array, Call, CallValue, Extent as _, Extents, Kind};
use pyo3::IntoPyObjectExt;
use pyo3::exceptions::PyTypeError;
use pyo3::prelude::*;
use pyo3::types::{PyDict, PyInt, PyTuple};

use super::{Request, read_dtype};
use crate::traced::Object;

/// An extent of a framework's array: an `int`, or a symbol.
#[derive(Clone, IntoPyObject)]
struct Extent<'py>(Object<'py>);

impl Extent<'_> {
    /// Its value, or else an extent above 1 with just the divisors, up to 16, that it is known to
    /// have.
    fn example(&self) -> i64 {
        let divides = |it: &i64| self.0.rem(it).and_then(|it| it.eq(0)).unwrap_or(false);
        self.as_static().unwrap_or_else(|| 3 * [16, 8, 4, 2].into_iter().find(divides).unwrap_or(1))
    }
}

impl fmt::Display for Extent<'_> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.0.fmt(f)
    }
}

/// A comparison of symbols raises where its result depends on data. The real call checks then.
impl operation::Extent for Extent<'_> {
    fn as_static(&self) -> Option<i64> {
        self.0.cast_exact::<PyInt>().ok()?.extract().ok()
    }

    fn is_one(&self) -> bool {
        self.0.eq(1).unwrap_or(false)
    }

    fn may_equal(&self, other: &Self, _: impl FnOnce() -> String) -> bool {
        self.0.eq(&other.0).unwrap_or(true)
    }
}

/// Validates a call, and gives it with the shape of each parameter's array, outputs included. The
/// call's own arrays have only their dtypes.
fn infer<'py>(
    request: Request<'_, 'py>,
    needs_gradient: bool,
) -> PyResult<(Call, Vec<Extents<Extent<'py>>>)> {
    let parameters = request.operation.parameters;
    let mut shapes = vec![Extents::new(); parameters.len()];
    let values = request.read(|index, array| {
        let shape = array.getattr("shape").map_err(|_| PyTypeError::new_err("it must be a tensor"));
        shapes[index] = shape?.try_iter()?.map(|it| it.map(Extent)).collect::<PyResult<_>>()?;
        Ok(Array::row_major(read_dtype(&array.getattr("dtype")?)?, Extents::new()))
    })?;
    let tensor = |index: usize| values[index].as_array().map(|it| (it.dtype, &shapes[index][..]));
    let dimensions = request.operation.validate(tensor).map_err(|it| request.raise(it))?;
    let mut call = Call::new(request.operation, values, dimensions, needs_gradient)
        .map_err(|it| request.raise(it))?;
    let constant = |it| Extent(PyInt::new(request.values.py(), it).into_any());
    for (index, dtype) in call.outputs.clone() {
        shapes[index] = call.dimensions.shape(&parameters[index], |it| &shapes[it], constant);
        call.values[index] = CallValue::Array(Array::row_major(dtype, Extents::new()));
    }
    Ok((call, shapes))
}

/// Validates a call, and gives each output's and workspace's name, shape and dtype, whether it is
/// an output, and which input's order of strides it follows along which two dimensions.
#[pyfunction]
pub(super) fn infer_outputs<'py>(
    name: &str,
    values: &Bound<'py, PyTuple>,
    out: Option<&Object<'py>>,
    needs_gradient: bool,
) -> PyResult<Vec<Object<'py>>> {
    let (call, shapes) = infer(Request::new(name, values, out)?, needs_gradient)?;
    let describe = |&(index, dtype): &(usize, DType)| {
        let (it, shape) = (&call.operation.parameters[index], shapes[index].to_vec());
        (it.name, shape, dtype.array_name(), it.kind == Kind::Output, it.strides_like)
            .into_bound_py_any(values.py())
    };
    call.outputs.iter().map(describe).collect()
}

/// Specialises a call on compact arrays, of which the `transposed` ones have their last two
/// dimensions swapped in memory. It gives the kernel's other arguments by name, and for each tensor
/// the static extent and the divisor of the dimension that is contiguous, and its alignment.
#[pyfunction]
pub(super) fn specialize_compact<'py>(
    name: &str,
    values: &Bound<'py, PyTuple>,
    transposed: Vec<String>,
    needs_gradient: bool,
) -> PyResult<(Bound<'py, PyDict>, Bound<'py, PyDict>)> {
    let (py, request) = (values.py(), Request::new(name, values, None)?);
    let ((mut call, shapes), parameters) =
        (infer(request, needs_gradient)?, request.operation.parameters);
    let is_transposed = |index: usize| transposed.iter().any(|it| it == parameters[index].name);
    for (index, array) in call.arrays() {
        *array = Array::row_major(array.dtype, shapes[index].iter().map(Extent::example).collect());
        if let (true, [.., rows, _], [.., row_stride, column_stride]) =
            (is_transposed(index), &array.shape[..], &mut array.strides[..])
        {
            (*row_stride, *column_stride) = (1, *rows);
        }
    }
    call.specialize().expect("a compact array needs no copy");
    let (options, classes) = (PyDict::new(py), PyDict::new(py));
    for (index, Array { dtype, shape, class, .. }) in call.arrays() {
        if class.major != Some(shape.len() - 1 - usize::from(is_transposed(index))) {
            *class = operation::TensorClass::ANY;
        }
        let known = (class.major_extent, class.width, class.alignment(*dtype));
        classes.set_item(parameters[index].name, known)?;
    }
    request.options(&call)?.iter().try_for_each(|it| options.set_item(it.0.name, &it.1))?;
    Ok((options, classes))
}
