//! How tracing reports a mistake: it unwinds with a [`Diagnostic`] that names the user's line.
//!
//! So kernels need no `?`, and no code runs on with an invented value. The unwinding skips the
//! panic hook and ends in [`catch`]. It needs `panic = "unwind"`.

use std::cell::Cell;
use std::panic::{AssertUnwindSafe, catch_unwind, resume_unwind};

use ferrocute_ir::{Code, Diagnostic, Location};
use ferrocute_layout::{ErrorKind, LayoutError};

thread_local! {
    static LINE: Cell<Location> = const { Cell::new(Location::UNKNOWN) };
    static IS_CAUGHT: Cell<bool> = const { Cell::new(false) };
}

/// The user's line that is being traced.
pub fn line() -> Location {
    LINE.get()
}

/// Says which line of the user's is being traced.
pub fn set_line(location: Location) {
    LINE.set(location);
}

/// Stops tracing with this error, at the current line unless it has one.
///
/// # Panics
/// If nothing is being compiled.
#[cold]
pub fn fail(diagnostic: Diagnostic) -> ! {
    let diagnostic = diagnostic.at(line());
    assert!(IS_CAUGHT.get(), "{diagnostic}");
    resume_unwind(Box::new(diagnostic))
}

/// Runs tracing code and gives the error that stopped it, if one did. Other panics pass through.
pub fn catch<T>(work: impl FnOnce() -> T) -> Result<T, Diagnostic> {
    let outer = IS_CAUGHT.replace(true);
    let outcome = catch_unwind(AssertUnwindSafe(work));
    IS_CAUGHT.set(outer);
    outcome.map_err(|payload| match payload.downcast::<Diagnostic>() {
        Ok(diagnostic) => *diagnostic,
        Err(other) => resume_unwind(other),
    })
}

/// Unwraps a result while tracing: an error becomes the error of the compilation.
pub trait OrFail<T> {
    /// The value, or else [`fail`].
    fn or_fail(self) -> T;
}

impl<T> OrFail<T> for Result<T, Diagnostic> {
    fn or_fail(self) -> T {
        self.unwrap_or_else(|error| fail(error))
    }
}

impl<T> OrFail<T> for Result<T, LayoutError> {
    fn or_fail(self) -> T {
        self.unwrap_or_else(|error| fail_with(error))
    }
}

/// Stops tracing with an error of the layout algebra.
pub(crate) fn fail_with(error: LayoutError) -> ! {
    let code = if error.kind() == ErrorKind::Limit { Code::Limit } else { Code::Layout };
    fail(Diagnostic::new(code, error.to_string()))
}

/// Stops tracing: `refuse!(Type, "message {x}")`, or with `; "help"` at the end.
#[macro_export]
macro_rules! refuse {
    ($code:ident, $message:literal $(, $argument:expr)* $(; $($help:tt)+)?) => {
        $crate::fail(
            $crate::Diagnostic::new($crate::Code::$code, format!($message $(, $argument)*))
                $(.with_help(format!($($help)+)))?
        )
    };
}

/// [`refuse!`] unless a condition that is known while tracing holds.
#[macro_export]
macro_rules! ensure {
    ($condition:expr, $($refusal:tt)+) => {
        match $condition {
            true => {}
            false => $crate::refuse!($($refusal)+),
        }
    };
}
