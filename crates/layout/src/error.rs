//! Why an operation has no answer.

use std::fmt;

/// The result of an operation of the algebra.
pub type Result<T, E = LayoutError> = std::result::Result<T, E>;

/// The class of a [`LayoutError`].
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
#[non_exhaustive]
pub enum ErrorKind {
    /// Ranks or nestings do not match, or a mode does not exist.
    Mismatch,
    /// No layout obeys the operation's law.
    NoLayout,
    /// The answer depends on run-time values in a way that cannot be checked.
    Undecidable,
    /// An argument is outside the operation's domain.
    Invalid,
    /// An integer does not fit 64 bits, or a limit of size or nesting is passed.
    Limit,
    /// Text is not in CuTe notation.
    Syntax,
}

/// A refused operation. Its text shows the operands in CuTe notation.
#[derive(Clone, Debug, derive_more::Display, PartialEq, Eq)]
#[display("{message}")]
pub struct LayoutError {
    kind: ErrorKind,
    message: Box<str>,
}

impl LayoutError {
    #[cold]
    pub(crate) fn new(kind: ErrorKind, message: fmt::Arguments<'_>) -> Self {
        Self { kind, message: message.to_string().into() }
    }

    /// The class of the error.
    pub fn kind(&self) -> ErrorKind {
        self.kind
    }

    /// Says which operation the error stopped.
    #[cold]
    pub(crate) fn during(self, operation: fmt::Arguments<'_>) -> Self {
        Self::new(self.kind, format_args!("cannot {operation}: {self}"))
    }
}

impl std::error::Error for LayoutError {}

/// Makes an error of a kind from a format string.
macro_rules! error {
    ($kind:ident, $($text:tt)+) => {
        $crate::LayoutError::new($crate::ErrorKind::$kind, format_args!($($text)+))
    };
}

/// Returns an error of a kind unless a condition holds.
macro_rules! ensure {
    ($condition:expr, $kind:ident, $($text:tt)+) => {
        if !$condition {
            return Err($crate::error::error!($kind, $($text)+));
        }
    };
}

/// A closure for `map_err` that names the operation.
macro_rules! during {
    ($($text:tt)+) => {
        |error: $crate::LayoutError| error.during(format_args!($($text)+))
    };
}

pub(crate) use {during, ensure, error};
