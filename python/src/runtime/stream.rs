//! Streams: real ones, fake ones, and those of a function that is being compiled. And events.

use ferrocute::{DType, Event, Scalar, Stream, StreamSpec};
use pyo3::intern;
use pyo3::prelude::*;
use pyo3::types::PyInt;

use super::classes::{Convention, convention_of};
use crate::traced::{FromPython, Object, OrRaise, PyNumeric, PyPointer, traced};

/// Stands for a stream argument when compiling.
#[pyclass(module = "ferrocute.cute.runtime", frozen)]
pub(super) struct FakeStream(pub StreamSpec);

#[pymethods]
impl FakeStream {
    #[new]
    #[pyo3(signature = (*, use_tvm_ffi_env_stream = false))]
    fn new(use_tvm_ffi_env_stream: bool) -> Self {
        FakeStream(match use_tvm_ffi_env_stream {
            true => StreamSpec::Environment,
            false => StreamSpec::Explicit,
        })
    }

    fn __repr__(&self) -> &'static str {
        "FakeStream"
    }
}

/// A stream in a function that is being compiled.
#[pyclass(module = "ferrocute._core", frozen)]
pub(super) struct TracedStream(pub Stream);

#[pymethods]
impl TracedStream {
    fn __repr__(&self) -> &'static str {
        "Stream(?)"
    }
}

/// The driver's handle of a stream: None for the default one, an integer, a `CUstream`, a
/// PyTorch stream, or any object with `__cuda_stream__`.
#[pyfunction]
pub(super) fn stream_handle(stream: &Object<'_>) -> PyResult<usize> {
    let py = stream.py();
    if stream.is_none() {
        return Ok(0);
    }
    if stream.is_exact_instance_of::<PyInt>() {
        let refusal = |_| exception!(PyValueError, "{stream} is not a stream's handle");
        return stream.extract().map_err(refusal);
    }
    match &*convention_of(stream)? {
        Convention::Stream(read) => read.call1(py, (stream,))?.extract(py),
        _ if stream.hasattr(intern!(py, "cuda_stream"))? => {
            stream.getattr("cuda_stream")?.extract()
        }
        _ => {
            let class = stream.get_type().name()?;
            Err(exception!(PyTypeError, "it must be a CUDA stream, not {class}"))
        }
    }
}

/// The stream of a launch. None is the caller's current one, and a real one becomes a constant.
pub(crate) fn stream(object: &Object<'_>) -> PyResult<Stream> {
    let py = object.py();
    if let Ok(stream) = object.cast::<TracedStream>() {
        return Ok(stream.get().0);
    }
    let fake = object.cast::<FakeStream>();
    if object.is_none() || fake.is_ok_and(|fake| fake.get().0 == StreamSpec::Environment) {
        return traced(py, Stream::current);
    }
    if let Ok(number) = object.cast::<PyNumeric>() {
        return traced(py, || {
            let handle = number.get().scalar();
            ferrocute::ensure!(handle.dtype().is_integer(), Type, "{object:?} is not a stream");
            Stream::from_handle(handle)
        });
    }
    let handle = stream_handle(object);
    traced(py, || match handle {
        Ok(handle) => Stream::from_handle(Scalar::new(DType::U64, handle as u64)),
        Err(error) => ferrocute::refuse!(Type, "`stream`: {}", error.value(py)),
    })
}

/// An event argument is a pointer in the trace, and a real event becomes a constant.
impl<'py> FromPython<'py> for Event {
    fn from_python(object: &Object<'py>) -> Self {
        Event::from_handle(if let Ok(pointer) = object.cast::<PyPointer>() {
            pointer.get().0.address()
        } else if let Convention::Event(handle) = &*convention_of(object).or_raise() {
            Scalar::from_python(&handle.bind(object.py()).call1((object,)).or_raise())
        } else {
            let handle = crate::traced::as_number(object).map(ferrocute::promotion::scalar);
            handle.filter(|it| it.dtype().bits() == 64).unwrap_or_else(|| {
                ferrocute::refuse!(Type, "{object:?} is not a CUDA event";
                    "pass a CUevent, a cudaEvent_t, PyTorch's event, or a handle of 64 bits")
            })
        })
    }
}
