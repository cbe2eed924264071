//! What the engine needs to know of this process, and its errors as Python's.

use std::ffi::CString;
use std::fmt::Display;
use std::mem::MaybeUninit;
use std::path::PathBuf;

use ferrocute::load::{self, BundleError, Environment, Function};
use ferrocute::{Arch, Compiled, Location, Options};
use ferrocute_ffi::TVMFFIAny;
use parking_lot::Mutex;
use pyo3::exceptions::{
    PyBufferError, PyRuntimeError, PyRuntimeWarning, PyTypeError, PyValueError,
};
use pyo3::prelude::*;

use crate::traced::user_line;

/// Options that find the `ptxas` which was installed with the package.
pub(crate) fn options(py: Python<'_>) -> PyResult<Options> {
    let entries = py.import("sys")?.getattr("path")?.try_iter()?;
    let folders = entries.filter_map(|entry| entry.ok()?.extract::<PathBuf>().ok());
    let mut options = Options::default();
    // A script's own folder is on that path too, and is no place to take a program from.
    let is_site = |it: &PathBuf| it.ends_with("site-packages") || it.ends_with("dist-packages");
    options.assembler_folders = folders.filter(|it| it.is_absolute() && is_site(it)).collect();
    let package: PathBuf = py.import("ferrocute")?.getattr("__file__")?.extract()?;
    if let Some(site) = package.ancestors().nth(2).filter(|site| site.join("nvidia").is_dir()) {
        options.assembler_folders.insert(0, site.to_owned());
    }
    Ok(options)
}

/// The newest target that a GPU runs.
pub(super) fn arch_of(gpu: i32) -> PyResult<Arch> {
    let too_old =
        || exception!(PyRuntimeError, "cuda:{gpu} is older than sm_80, the oldest target");
    load::Device::open(gpu).map_err(load_error)?.arch().ok_or_else(too_old)
}

/// Issues a compilation's warnings as Python's, at the line that each names or else at the user's.
pub(super) fn warn(py: Python<'_>, compiled: &Compiled) -> PyResult<()> {
    compiled.warnings().iter().try_for_each(|warning| {
        let named = warning.match_indices(": ").find_map(|(end, gap)| {
            let (file, line) = warning[..end].rsplit_once(':')?;
            Some((file, line.parse::<u32>().ok()?, &warning[end + gap.len()..]))
        });
        let (file, line, message) = named.unwrap_or_else(|| {
            let Location { file, line } = user_line(py).unwrap_or(Location::UNKNOWN);
            (file, line, warning)
        });
        let (message, file) = (CString::new(message)?, CString::new(file)?);
        let category = py.get_type::<PyRuntimeWarning>();
        PyErr::warn_explicit(py, &category, &message, &file, line as i32, None, None)
    })
}

/// Calls a function with a stream as the environment's. Other threads run meanwhile.
///
/// # Safety
/// As for [`Function::call_raw`].
pub(super) unsafe fn call(
    py: Python<'_>,
    function: &Function,
    values: &[TVMFFIAny],
    stream: usize,
) -> PyResult<u64> {
    let (start, count) = (values.as_ptr().expose_provenance(), values.len());
    // SAFETY: the slice is `values`, used on this same thread. The caller vouches for the rest.
    let result = py.detach(|| unsafe {
        let values = std::slice::from_raw_parts(std::ptr::with_exposed_provenance(start), count);
        let mut environment = Environment::default();
        environment.stream = load::Stream::from_raw(std::ptr::with_exposed_provenance_mut(stream));
        environment.simulator = Some(super::debugging::lookup);
        function.call_raw(values, &environment).map(|result| result.payload())
    });
    result.map_err(|error| {
        super::debugging::interruption(&error).unwrap_or_else(|| load_error(error))
    })
}

pub(super) fn load_error(error: load::Error) -> PyErr {
    match error {
        load::Error::Type(message) => PyTypeError::new_err(message),
        load::Error::Value(message) => PyValueError::new_err(message),
        load::Error::Bundle(error) => bundle_error(error),
        error => match error.driver_status() {
            Some((name, code)) => Python::attach(|py| {
                let class = py.import("ferrocute.cuda")?.getattr("DSLCudaRuntimeError")?;
                class.call1((code, name, error.to_string())).map(PyErr::from_value)
            })
            .unwrap_or_else(|failure| failure),
            None => exception!(PyRuntimeError, "{error}"),
        },
    }
}

pub(super) fn bundle_error(error: BundleError) -> PyErr {
    match &error {
        BundleError::Io { source, .. } => {
            std::io::Error::new(source.kind(), error.to_string()).into()
        }
        BundleError::NoFunction { .. } => exception!(PyAttributeError, "{error}"),
        _ => exception!(PyValueError, "{error}"),
    }
}

/// An error about an argument, with that argument's name in front.
#[cold]
pub(super) fn argument_error(
    py: Python<'_>,
    function: &str,
    argument: impl Display,
    error: PyErr,
) -> PyErr {
    let text = error.value(py).to_string();
    let first_line = text.lines().next().unwrap_or_default();
    let message = format!("{function}: argument `{argument}`: {first_line}");
    let core = py.import("ferrocute._core").and_then(|it| it.getattr("CompileTypeError"));
    match error {
        _ if core.is_ok_and(|class| error.get_type(py).is(class)) => {
            PyErr::from_type(error.get_type(py), message)
        }
        _ if error.is_instance_of::<PyTypeError>(py) => PyTypeError::new_err(message),
        _ if error.is_instance_of::<PyValueError>(py)
            || error.is_instance_of::<PyBufferError>(py)
            || error.is_instance_of::<PyRuntimeError>(py) =>
        {
            PyValueError::new_err(message)
        }
        _ => error,
    }
}

/// A context in which CPU tensors run on the simulator, in every thread.
#[pyclass(frozen, name = "simulate", module = "ferrocute")]
#[derive(Default)]
pub(super) struct Simulate(Mutex<Vec<ferrocute::SimulateGuard>>);

#[pymethods]
impl Simulate {
    #[new]
    fn new() -> Self {
        Simulate::default()
    }

    fn __enter__(&self) {
        self.0.lock().push(ferrocute::simulate());
    }

    fn __exit__(&self, _kind: Py<PyAny>, _error: Py<PyAny>, _traceback: Py<PyAny>) {
        self.0.lock().pop();
    }
}

/// Whether CPU tensors run on the simulator now.
#[pyfunction]
pub(super) fn is_simulating() -> bool {
    ferrocute_sim::is_enabled()
}

/// The stream of this thread's last launch on the simulator.
#[pyfunction]
pub(super) fn last_simulated_stream() -> Option<u64> {
    ferrocute_sim::last_launch().map(|record| record.launch.stream)
}

/// Lets bundles that others loaded find the simulator: Python loads extensions privately.
pub(crate) fn publish_simulator() -> PyResult<()> {
    let mut found = MaybeUninit::<libc::Dl_info>::uninit();
    let flags = libc::RTLD_NOW | libc::RTLD_NOLOAD | libc::RTLD_GLOBAL;
    // SAFETY: `dladdr` fills the structure if it succeeds, and `dlopen` loads nothing new.
    let is_published = unsafe {
        libc::dladdr(publish_simulator as *const libc::c_void, found.as_mut_ptr()) != 0
            && !libc::dlopen(found.assume_init().dli_fname, flags).is_null()
    };
    let failure = || exception!(PyImportError, "cannot make the simulator's symbol global");
    is_published.then_some(()).ok_or_else(failure)
}
