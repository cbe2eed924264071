//! Interrupting host code and the simulator, and the simulator's report on memory.

use std::cell::RefCell;
use std::ffi::{CStr, c_char, c_int, c_void};

use ferrocute::MemoryRecording;
use ferrocute_ffi::Context;
use parking_lot::Mutex;
use pyo3::prelude::*;

thread_local! {
    /// What a signal's handler raised during the last call that it ended.
    static RAISED: RefCell<Option<PyErr>> = const { RefCell::new(None) };
}

/// Lets Python's signal handlers run during simulated launches, and end them by raising.
pub(crate) fn allow_interrupts() {
    ferrocute_sim::set_interrupt_hook(Some(is_interrupted));
}

/// Runs Python's signal handlers, and tells whether one raised an exception.
fn is_interrupted() -> bool {
    // Handlers run only on the main thread, and another could wait for the lock for ever.
    // SAFETY: these two calls have no conditions.
    let is_main = unsafe { libc::syscall(libc::SYS_gettid) == i64::from(libc::getpid()) };
    let raised = is_main.then(|| Python::try_attach(|py| py.check_signals().err())?);
    raised.flatten().map(|error| RAISED.set(Some(error))).is_some()
}

/// The simulator's lookup, which also gives host code the means to run Python's signal handlers.
///
/// # Safety
/// `name` must be a C string.
pub(super) unsafe extern "C" fn lookup(name: *const c_char) -> *mut c_void {
    extern "C" fn check_signals() -> c_int {
        is_interrupted().into()
    }
    // SAFETY: the caller vouches for the name.
    unsafe {
        match CStr::from_ptr(name).to_bytes() == Context::CHECK_SIGNALS.as_bytes() {
            true => check_signals as *mut c_void,
            false => ferrocute_sim::ferrocute_sim_lookup(name),
        }
    }
}

/// The exception that caused a call's failure, if a signal's handler raised one.
pub(super) fn interruption(error: &impl ToString) -> Option<PyErr> {
    let (raised, message) = (RAISED.take()?, error.to_string());
    message.ends_with(": interrupted").then(|| {
        // The note says where the kernel was. An exception that takes none loses only that.
        Python::attach(|py| drop(raised.value(py).call_method1("add_note", (message,))));
        raised
    })
}

/// What one line's reads, or its writes, cost in one kind of memory.
#[pyclass(frozen, module = "ferrocute")]
pub(super) struct LineTraffic(ferrocute::LineTraffic);

with_properties! { this, py {
    /// The kernel's name in the PTX.
    kernel => this.0.kernel.as_str();
    /// The source file, or `PTX` if the PTX names none.
    file => this.0.file.as_str();
    /// The line in that file.
    line => this.0.line;
    /// Whether this is about shared memory, not global memory.
    is_shared => this.0.is_shared;
    /// Whether this is about stores and atomics, not loads.
    writes => this.0.writes;
    /// How often a warp ran one of these instructions.
    requests => this.0.requests;
    /// The passes over the banks of shared memory, or the 32-byte sectors of global memory.
    transfers => this.0.transfers;
    /// The passes that bank conflicts added.
    conflicts => this.0.conflicts;
    /// The bytes of those sectors that threads asked for.
    bytes_used => this.0.bytes_used;
}

impl LineTraffic {
    fn __repr__(&self) -> String {
        format!("{:?}", self.0)
    }
}}

#[derive(Default)]
struct State {
    recording: Option<MemoryRecording>,
    finished: ferrocute::MemoryReport,
}

/// A context that counts the bank conflicts and global sectors of the kernels that this thread
/// simulates. It prints as tables.
#[pyclass(frozen, name = "memory_report", module = "ferrocute")]
#[derive(Default)]
pub(super) struct MemoryReport(Mutex<State>);

impl MemoryReport {
    fn report(&self) -> ferrocute::MemoryReport {
        let state = self.0.lock();
        state.recording.as_ref().map_or_else(|| state.finished.clone(), MemoryRecording::report)
    }
}

#[pymethods]
impl MemoryReport {
    #[new]
    fn new() -> Self {
        MemoryReport::default()
    }

    fn __enter__(this: Bound<'_, Self>) -> Bound<'_, Self> {
        this.get().0.lock().recording = Some(ferrocute::record_memory());
        this
    }

    fn __exit__(&self, _kind: Py<PyAny>, _error: Py<PyAny>, _traceback: Py<PyAny>) {
        let finished = self.report();
        *self.0.lock() = State { recording: None, finished };
    }

    /// One entry for each line and kind of access, by kernel, file and line.
    #[getter]
    fn lines(&self) -> Vec<LineTraffic> {
        self.report().lines().iter().cloned().map(LineTraffic).collect()
    }

    fn __str__(&self) -> String {
        self.report().to_string()
    }
}
