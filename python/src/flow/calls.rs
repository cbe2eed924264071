//! What a thread knows of the calls that it is tracing.

use std::cell::RefCell;

use ferrocute::cache::Caching;
use ferrocute::{Code, Diagnostic, Location, fail, line};
use pyo3::prelude::*;
use pyo3::types::PyType;
use rustc_hash::FxHashMap;

use super::loop_trace::Hint;
use super::{aliases, object_kind, passes, summary, uses};
use crate::traced::{Object, OrRaise, guarded, user_line};

/// An open call of a traced function.
#[derive(Default)]
struct Call {
    /// Its code, if it is a kernel.
    kernel: Option<Py<PyAny>>,
    /// [`Calls::retraced`] and [`aliases::frozen_count`] at its start.
    retraced: u32,
    frozen: usize,
}

#[derive(Default)]
struct Calls {
    open: Vec<Call>,
    /// How many of the open loops are being traced a second time.
    retraced: u32,
    hints: FxHashMap<usize, Hint>,
    /// Why each of these variables was left without a value.
    lost: FxHashMap<String, String>,
    /// Python's frame of the open host function, and then of the open kernel.
    frames: Vec<Py<PyAny>>,
    /// By its address, each object that stands for others, and the construct that chooses.
    chosen: FxHashMap<usize, (Py<PyAny>, Location)>,
    /// The classes whose `==` and `hash` refuse such an object.
    guarded: Vec<Py<PyType>>,
    /// The subclasses of `int` and `float` whose instances were merged into run-time numbers.
    lost_classes: Vec<Py<PyType>>,
    /// The errors that were raised for asking what is known only at run time.
    unknown: Vec<Py<PyAny>>,
}

/// The module that guards identities.
const IDENTITY: &str = "ferrocute._flow.identity";

thread_local! {
    static CALLS: RefCell<Calls> = RefCell::default();
}

pub(super) fn hint(site: usize) -> Option<Hint> {
    CALLS.with_borrow(|calls| calls.hints.get(&site).cloned())
}

pub(super) fn set_hint(site: usize, hint: Hint) {
    CALLS.with_borrow_mut(|calls| calls.hints.insert(site, hint));
}

pub(super) fn open_loop(is_retraced: bool) {
    CALLS.with_borrow_mut(|calls| calls.retraced += u32::from(is_retraced));
}

pub(super) fn close_loop(is_retraced: bool) {
    CALLS.with_borrow_mut(|calls| {
        calls.retraced = calls.retraced.saturating_sub(is_retraced.into())
    });
}

pub(super) fn note_lost(name: String, message: String) {
    CALLS.with_borrow_mut(|calls| calls.lost.insert(name, message));
}

/// Notes that a run-time number stands for this instance of a subclass of `int` or `float`.
pub(super) fn note_lost_class(number: &Object<'_>) {
    let class = number.get_type();
    CALLS.with_borrow_mut(|calls| {
        if !calls.lost_classes.iter().any(|it| it.is(&class)) {
            calls.lost_classes.push(class.unbind());
        }
    });
}

/// Notes that an object stands for those between which the current construct chooses.
pub(super) fn note_chosen(object: Object<'_>) -> Object<'_> {
    let (address, entry) = (object.as_ptr() as usize, (object.clone().unbind(), line()));
    CALLS.with_borrow_mut(|calls| calls.chosen.insert(address, entry));
    object
}

/// How many references to an object these records hold because it stands for others.
pub(super) fn references_to(object: &Object<'_>) -> isize {
    chosen_at(object).is_some().into()
}

/// The construct that chooses which object this is, if one does.
pub(super) fn chosen_at(object: &Object<'_>) -> Option<Location> {
    CALLS.with_borrow(|calls| Some(calls.chosen.get(&(object.as_ptr() as usize))?.1))
}

/// Until the trace ends, makes a class that compares by identity refuse an object that stands for
/// others.
pub(super) fn guard_comparisons(class: &Bound<'_, PyType>) {
    if !CALLS.with_borrow(|calls| calls.guarded.iter().any(|it| it.is(class))) {
        class.py().import(IDENTITY).and_then(|it| it.call_method1("guard", (class,))).or_raise();
        CALLS.with_borrow_mut(|calls| calls.guarded.push(class.clone().unbind()));
    }
}

/// Notes the error for asking what is known only at run time, so that the program cannot go on as
/// if that had failed there.
pub(crate) fn note_unknown(py: Python<'_>, error: &PyErr) {
    let error = error.value(py).clone().into_any().unbind();
    CALLS.with_borrow_mut(|calls| calls.unknown.extend(calls.open.last().map(|_| error)));
}

/// Forgets the errors of [`note_unknown`], after one that a loop's wrong guess may have caused.
pub(super) fn forget_unknown() {
    drop(CALLS.with_borrow_mut(|calls| std::mem::take(&mut calls.unknown)));
}

/// Python's frame that called the open kernel, or else the host function.
pub(super) fn outermost_frame(py: Python<'_>) -> Option<Object<'_>> {
    CALLS.with_borrow(|calls| Some(calls.frames.last()?.bind(py).clone()))
}

/// Whether the innermost open call is that of a kernel with this code.
pub(super) fn is_kernel(code: &Bound<'_, PyAny>) -> bool {
    CALLS.with_borrow(|calls| {
        calls.open.last().and_then(|it| it.kernel.as_ref()).is_some_and(|it| it.is(code))
    })
}

/// Starts a traced call. A kernel gives its code.
#[pyfunction]
fn enter_call(py: Python<'_>, kernel: Option<Py<PyAny>>) -> PyResult<()> {
    if kernel.is_some() || CALLS.with_borrow(|calls| calls.open.is_empty()) {
        let frame = py.import("sys")?.call_method0("_getframe")?.unbind();
        CALLS.with_borrow_mut(|calls| calls.frames.push(frame));
    }
    let frozen = aliases::frozen_count();
    CALLS.with_borrow_mut(|calls| {
        calls.open.push(Call { kernel, retraced: calls.retraced, frozen })
    });
    Ok(())
}

/// Ends a traced call.
#[pyfunction]
fn leave_call(py: Python<'_>, has_succeeded: bool) -> PyResult<()> {
    let mut calls = CALLS.take();
    let Call { kernel, retraced, frozen } = calls.open.pop().unwrap_or_default();
    let is_last = calls.open.is_empty();
    let refusal = match has_succeeded && (is_last || kernel.is_some()) {
        true => aliases::check_frozen(py).map(|()| aliases::refusal()),
        false => Ok(None),
    };
    let unknown = if is_last { std::mem::take(&mut calls.unknown) } else { Vec::new() };
    if is_last {
        aliases::forget();
        object_kind::forget();
        passes::forget();
        summary::forget();
        uses::forget();
        for class in &calls.guarded {
            py.import(IDENTITY)?.call_method1("unguard", (class,))?;
        }
    } else {
        if kernel.is_some() {
            aliases::unfreeze(frozen);
            calls.frames.pop();
        }
        CALLS.set(Calls { retraced, ..calls });
    }
    if has_succeeded && !unknown.is_empty() {
        py.import("ferrocute._flow.caught")?.call_method1("check_uncaught", (unknown,))?;
    }
    refusal?.map_or(Ok(()), |refusal| guarded(|| fail(refusal)))
}

/// Why a run-time branch or loop left a variable without a value, if one did.
#[pyfunction]
fn why_unbound(name: String) -> Option<String> {
    CALLS.with_borrow(|calls| calls.lost.get(&name).cloned())
}

/// The subclasses of `int` and `float` whose instances this trace has merged into run-time numbers.
#[pyfunction]
fn lost_classes(py: Python<'_>) -> Vec<Py<PyType>> {
    CALLS.with_borrow(|calls| calls.lost_classes.iter().map(|it| it.clone_ref(py)).collect())
}

/// Whether the code that is being traced has been traced before, by a loop around it.
#[pyfunction]
fn is_retracing() -> bool {
    CALLS.with_borrow(|calls| calls.retraced > 0)
}

/// Whether a function is being compiled on this thread.
#[pyfunction]
fn has_trace() -> bool {
    ferrocute::is_tracing()
}

/// A message that starts with the user's line.
#[pyfunction]
fn located(py: Python<'_>, message: String) -> String {
    let line = user_line(py).unwrap_or(Location::UNKNOWN);
    Diagnostic::new(Code::Value, message).at(line).to_string()
}

/// What the disk cache holds under a key.
#[pyfunction]
fn read_note(key: String) -> Option<Vec<u8>> {
    Caching::Environment.resolve().ok()??.note(&key)
}

/// Puts some bytes into the disk cache, if that can be done.
#[pyfunction]
fn write_note(key: String, content: &[u8]) {
    if let Ok(Some(cache)) = Caching::Environment.resolve() {
        // Compiling reports a cache that does not work.
        _ = cache.put_note(&key, content);
    }
}

exports! { register;
    functions: has_trace, located, read_note, write_note, enter_call, leave_call, lost_classes,
        why_unbound, is_retracing;
}
