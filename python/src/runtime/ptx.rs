//! Runs any PTX text on the simulator.

use ferrocute_sim::{ErrorKind, Kernel, Launch, Module, Param, Region};
use pyo3::exceptions::PyTypeError;
use pyo3::prelude::*;
use pyo3::types::{PyBytes, PyFloat, PyTuple};

use super::debugging::interruption;
use super::dlpack::{Producer, View};
use super::engine::argument_error;
use crate::traced::Object;

fn error(error: ferrocute_sim::Error) -> PyErr {
    use ErrorKind::{InvalidCluster, InvalidLaunch, InvalidPtx, NotFound, Unsupported};
    match error.kind() {
        InvalidPtx | InvalidLaunch | InvalidCluster | NotFound => {
            exception!(PyValueError, "{error}")
        }
        Unsupported => exception!(PyNotImplementedError, "{error}"),
        _ => interruption(&error).unwrap_or_else(|| exception!(PyRuntimeError, "{error}")),
    }
}

/// The memory of a tensor.
struct Span {
    name: String,
    start: u64,
    bytes: u64,
    is_writable: bool,
}

impl Span {
    /// From the lowest element to the highest.
    fn of(view: &View, index: usize) -> PyResult<Span> {
        let is_on_cpu = view.gpu().is_none() && view.fake.is_none();
        require!(is_on_cpu, PyValueError, "the simulator needs a tensor with data on the CPU");
        let (mut low, mut high) = (0, 1);
        for (&extent, &stride) in view.shape.iter().zip(&view.strides) {
            *(if stride < 0 { &mut low } else { &mut high }) += (extent - 1).max(0) * stride;
        }
        let bits = i64::from(view.dtype.bits) * i64::from(view.dtype.lanes);
        Ok(Span {
            name: format!("argument {index}"),
            start: (view.address as u64).wrapping_add_signed(low * bits / 8),
            bytes: if view.is_empty() { 0 } else { (((high - low) * bits) as u64).div_ceil(8) },
            is_writable: view.read_only.is_none(),
        })
    }
}

fn extents(name: &str, given: &Object<'_>) -> PyResult<[u32; 3]> {
    let extents = given.extract().map(|one| vec![one]).or_else(|_| given.extract::<Vec<u32>>());
    match extents {
        Ok(extents) if (1..=3).contains(&extents.len()) => {
            Ok(std::array::from_fn(|axis| extents.get(axis).copied().unwrap_or(1)))
        }
        _ => Err(exception!(PyValueError, "`{name}` is {given}, not one to three extents")),
    }
}

fn choose(module: &Module, name: Option<&str>) -> PyResult<Kernel> {
    match (name, &module.kernels().collect::<Vec<_>>()[..]) {
        (Some(name), _) => module.kernel(name).map_err(error),
        (None, [only]) => Ok(only.clone()),
        (None, all) => {
            let names: Vec<_> = all.iter().map(Kernel::name).collect();
            Err(exception!(PyValueError, "`kernel` must name one of {names:?}"))
        }
    }
}

fn scalar(kernel: &Kernel, index: usize, value: &Object<'_>) -> PyResult<Param> {
    if value.is_none() {
        Ok(0_u64.into())
    } else if let Ok(bytes) = value.cast::<PyBytes>() {
        Ok(bytes.as_bytes().into())
    } else if let Ok(float) = value.cast::<PyFloat>() {
        kernel.float(index, float.value()).map_err(error)
    } else if let Ok(integer) = value.extract() {
        kernel.integer(index, integer).map_err(error)
    } else {
        let class = value.get_type().name()?;
        let message = format!("expected a tensor, an int, a float, bytes or None, not {class}");
        Err(PyTypeError::new_err(message))
    }
}

/// Runs a kernel of a PTX text, from any compiler, on the simulator.
///
/// A CPU tensor is passed as the address of its first element, and the kernel may touch only such
/// tensors. An `int` or a `float` takes its parameter's type, `bytes` are passed as they are, and
/// `None` is a null pointer. `kernel` is needed if the text has several.
#[pyfunction]
#[pyo3(signature = (ptx, *arguments, grid, block, shared_bytes = 0, cluster = None, kernel = None))]
pub(super) fn simulate_ptx(
    ptx: &str,
    arguments: &Bound<'_, PyTuple>,
    grid: &Object<'_>,
    block: &Object<'_>,
    shared_bytes: u32,
    cluster: Option<&Object<'_>>,
    kernel: Option<&str>,
) -> PyResult<()> {
    let py = arguments.py();
    let kernel = choose(&py.detach(|| Module::parse(ptx)).map_err(error)?, kernel)?;
    let mut launch = Launch::new(extents("grid", grid)?, extents("block", block)?);
    launch.shared_bytes = shared_bytes;
    launch.cluster = cluster.map(|cluster| extents("cluster", cluster)).transpose()?;

    let (mut params, mut spans, mut capsules) = (Vec::new(), Vec::new(), Vec::new());
    for (index, argument) in arguments.iter().enumerate() {
        let mut convert = || {
            let Some(producer) = Producer::of(&argument)? else {
                return scalar(&kernel, index, &argument);
            };
            let (view, capsule) = producer.read(&argument)?;
            spans.push(Span::of(&view, index)?);
            capsules.push(capsule);
            Ok((view.address as u64).into())
        };
        params.push(convert().map_err(|error| argument_error(py, kernel.name(), index, error))?);
    }
    py.detach(|| {
        let regions = spans.iter().map(|Span { name, start, bytes, is_writable }| {
            // SAFETY: the arguments and their capsules keep this memory alive during the call.
            unsafe { Region::from_raw(name, *start, Some(*bytes), *is_writable) }
        });
        kernel.launch(&launch, &params, &regions.collect::<Vec<_>>()).map_err(error)
    })
}
