//! The boundary between the tracer, which unwinds on a mistake, and Python, which raises.

use std::cell::RefCell;
use std::panic::{AssertUnwindSafe, catch_unwind, resume_unwind};
use std::rc::Rc;

use ferrocute::{Code, Diagnostic, Location};
use pyo3::exceptions::{PyException, PyNotImplementedError, PyRuntimeError};
use pyo3::exceptions::{PyTypeError, PyValueError};
use pyo3::intern;
use pyo3::prelude::*;
use pyo3::sync::PyOnceLock;
use pyo3::types::{PyDict, PyString, PyTuple, PyType};
use rustc_hash::FxHashMap;

/// Runs tracing code at the user's current line, and raises what stops it.
pub(crate) fn traced<T>(py: Python<'_>, work: impl FnOnce() -> T) -> PyResult<T> {
    ferrocute::set_line(user_line(py).unwrap_or(Location::UNKNOWN));
    super::numeric::IS_WIDE.set(false);
    guarded(work)
}

/// Runs tracing code and raises what stops it. Unlike [`traced`], it does not note the user's line.
pub(crate) fn guarded<T>(work: impl FnOnce() -> T) -> PyResult<T> {
    match catch_unwind(AssertUnwindSafe(|| ferrocute::catch(work))) {
        Ok(outcome) => outcome.map_err(raise),
        Err(payload) => match payload.downcast::<PyErr>() {
            Ok(error) => Err(*error),
            Err(other) => resume_unwind(other),
        },
    }
}

/// Unwraps the result of a call into Python, inside [`traced`], which then gives the exception.
pub(crate) trait OrRaise<T> {
    fn or_raise(self) -> T;
}

impl<T, E: Into<PyErr>> OrRaise<T> for Result<T, E> {
    fn or_raise(self) -> T {
        self.unwrap_or_else(|error| resume_unwind(Box::new(error.into())))
    }
}

/// The innermost line of Python that is outside this package.
pub(crate) fn user_line(py: Python<'_>) -> Option<Location> {
    static GET_FRAME: PyOnceLock<Py<PyAny>> = PyOnceLock::new();
    let mut frame = GET_FRAME.import(py, "sys", "_getframe").ok()?.call0().ok()?;
    while !frame.is_none() {
        let code = frame.getattr(intern!(py, "f_code")).ok()?;
        if let Some(lines) = user_lines(&code) {
            let offset: i64 = frame.getattr(intern!(py, "f_lasti")).ok()?.extract().ok()?;
            let run = lines.runs.partition_point(|&(end, _)| end <= offset);
            let line = lines.runs.get(run).map_or(0, |&(_, line)| line);
            return Some(Location { file: lines.file, line });
        }
        frame = frame.getattr(intern!(py, "f_back")).ok()?;
    }
    None
}

/// The lines of some code. A frame's own `f_lineno` takes time in proportion to the code's length.
struct Lines {
    file: &'static str,
    /// The offset at which each run of instructions ends, and its line.
    runs: Vec<(i64, u32)>,
}

/// The lines of a code object, unless it is of this package, of the standard library or one of the
/// [`wrappers`].
fn user_lines(code: &Bound<'_, PyAny>) -> Option<Rc<Lines>> {
    const REMEMBERED: usize = 1024;
    /// By the address of the code, which is kept alive.
    type Known = FxHashMap<usize, (Py<PyAny>, Option<Rc<Lines>>)>;
    thread_local! {
        static KNOWN: RefCell<Known> = RefCell::default();
    }
    let address = code.as_ptr() as usize;
    KNOWN.with_borrow(|known| known.get(&address).map(|it| it.1.clone())).unwrap_or_else(|| {
        let lines = read_lines(code).ok().flatten().map(Rc::new);
        let mut known = Some(KNOWN.take()).filter(|it| it.len() < REMEMBERED).unwrap_or_default();
        known.insert(address, (code.clone().unbind(), lines.clone()));
        KNOWN.set(known);
        lines
    })
}

/// The code of libraries' wrappers around this package's methods. A caller's line stands for theirs.
fn wrappers(py: Python<'_>) -> PyResult<&Bound<'_, PyAny>> {
    static WRAPPERS: PyOnceLock<Py<PyAny>> = PyOnceLock::new();
    WRAPPERS.import(py, "ferrocute._compat.hooks.indexing", "WRAPPERS")
}

fn read_lines(code: &Bound<'_, PyAny>) -> PyResult<Option<Lines>> {
    static PACKAGE: PyOnceLock<String> = PyOnceLock::new();
    let package = PACKAGE.get_or_try_init(code.py(), || {
        let file: String = code.py().import("ferrocute")?.getattr("__file__")?.extract()?;
        PyResult::Ok(file[..file.rfind('/').map_or(0, |slash| slash + 1)].to_owned())
    })?;
    let name = code.getattr("co_filename")?.cast_into::<PyString>()?;
    let name = name.to_string_lossy();
    static STANDARD: PyOnceLock<Py<PyAny>> = PyOnceLock::new();
    let is_standard = STANDARD.import(code.py(), "ferrocute._flow.objects", "is_standard")?;
    if name.starts_with(package)
        || is_standard.call1((&*name,))?.is_truthy()?
        || wrappers(code.py())?.contains(code)?
    {
        return Ok(None);
    }
    let runs = code.call_method0("co_lines")?.try_iter()?.map(|run| {
        let (_, end, line): (i64, i64, Option<u32>) = run?.extract()?;
        Ok((end, line.unwrap_or(0)))
    });
    Ok(Some(Lines { file: Location::new(&name, 0).file, runs: runs.collect::<PyResult<_>>()? }))
}

/// The base of the exceptions, and those that are also a `TypeError`, a `ValueError`, a
/// `NotImplementedError` and a `RuntimeError`.
static CLASSES: PyOnceLock<[Py<PyType>; 5]> = PyOnceLock::new();

fn classes(py: Python<'_>) -> PyResult<&[Py<PyType>; 5]> {
    CLASSES.get_or_try_init(py, || {
        let class = |name: &str, doc: &str, bases: &[&Bound<'_, PyType>]| {
            let members = PyDict::new(py);
            members.set_item("__module__", "ferrocute")?;
            members.set_item("__doc__", doc)?;
            let class = py.get_type::<PyType>().call1((name, PyTuple::new(py, bases)?, members))?;
            PyResult::Ok(class.cast_into::<PyType>()?.unbind())
        };
        let doc = "A program cannot be compiled.";
        let base = class("CompileError", doc, &[&py.get_type::<PyException>()])?;
        let kind = |name, doc, builtin| class(name, doc, &[base.bind(py), &builtin]);
        let unsupported = "The target or Ferrocute does not have a feature.";
        let misplaced = "Something is used out of place, or a tool failed.";
        Ok([
            base.clone_ref(py),
            kind("CompileTypeError", "A value has the wrong type.", py.get_type::<PyTypeError>())?,
            kind("CompileValueError", "A value is not allowed.", py.get_type::<PyValueError>())?,
            kind("UnsupportedError", unsupported, py.get_type::<PyNotImplementedError>())?,
            kind("CompileRuntimeError", misplaced, py.get_type::<PyRuntimeError>())?,
        ])
    })
}

/// The exception for a diagnostic.
pub(crate) fn raise(diagnostic: Diagnostic) -> PyErr {
    let index = match diagnostic.code {
        Code::Type => 1,
        Code::Value | Code::Layout | Code::Limit => 2,
        Code::Unsupported => 3,
        _ => 4,
    };
    Python::attach(|py| match classes(py) {
        Ok(classes) => PyErr::from_type(classes[index].bind(py).clone(), diagnostic.to_string()),
        Err(error) => error,
    })
}

pub(super) fn register(module: &Bound<'_, PyModule>) -> PyResult<()> {
    let py = module.py();
    classes(py)?.iter().try_for_each(|class| module.add(class.bind(py).name()?, class))
}
