//! Source locations, and the one error type that compiling reports.

use std::collections::BTreeSet;
use std::fmt;
use std::sync::{Mutex, PoisonError};

/// A line of the user's source.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, derive_more::Display)]
#[display("{file}:{line}")]
pub struct Location {
    /// The file, as the user's compiler or interpreter names it.
    pub file: &'static str,
    /// The line, counted from 1.
    pub line: u32,
}

impl Location {
    /// Stands for code that has no source line.
    pub const UNKNOWN: Location = Location { file: "", line: 0 };

    /// A location in a file whose name is known only at run time. Each name is stored once.
    pub fn new(file: &str, line: u32) -> Self {
        static FILES: Mutex<BTreeSet<&'static str>> = Mutex::new(BTreeSet::new());
        let mut files = FILES.lock().unwrap_or_else(PoisonError::into_inner);
        let file = files.get(file).copied().unwrap_or_else(|| {
            let stored = &*String::from(file).leak();
            files.insert(stored);
            stored
        });
        Location { file, line }
    }

    /// The location of the Rust caller.
    #[track_caller]
    pub fn caller() -> Self {
        let caller = std::panic::Location::caller();
        Location { file: caller.file(), line: caller.line() }
    }

    /// The file's name without its folders. Bundles hold only this, so that their bytes do not
    /// depend on where they were built.
    pub fn file_name(&self) -> &'static str {
        self.file.rsplit(['/', '\\']).next().unwrap_or(self.file)
    }
}

/// The kind of a [`Diagnostic`].
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
#[non_exhaustive]
pub enum Code {
    /// A value has the wrong type.
    Type,
    /// A value has the right type but is not allowed.
    Value,
    /// Layouts do not fit together.
    Layout,
    /// An operation or value is used outside the function or branch that it belongs to.
    Scope,
    /// A limit of size or nesting is exceeded.
    Limit,
    /// The target or Ferrocute does not have the feature.
    Unsupported,
    /// The assembler or the file system failed.
    Tool,
    /// A fault in Ferrocute.
    Internal,
}

/// Why a program cannot be compiled.
#[derive(Clone, PartialEq, Eq)]
#[non_exhaustive]
pub struct Diagnostic {
    /// The kind of fault.
    pub code: Code,
    /// What is wrong, with the offending values.
    pub message: String,
    /// The user's line, where there is one.
    pub location: Option<Location>,
    /// A way out.
    pub help: Option<String>,
}

impl Diagnostic {
    /// A diagnostic with no location and no help.
    pub fn new(code: Code, message: impl Into<String>) -> Self {
        Diagnostic { code, message: message.into(), location: None, help: None }
    }

    /// Adds a way out.
    pub fn with_help(mut self, help: impl Into<String>) -> Self {
        self.help = Some(help.into());
        self
    }

    /// Adds the location, unless there is one already.
    pub fn at(mut self, location: Location) -> Self {
        if location != Location::UNKNOWN {
            self.location.get_or_insert(location);
        }
        self
    }
}

impl fmt::Display for Diagnostic {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        if let Some(location) = self.location {
            write!(f, "{location}: ")?;
        }
        f.write_str(&self.message)?;
        if let Some(help) = &self.help {
            write!(f, "\n  help: {help}")?;
        }
        Ok(())
    }
}

// `unwrap` and `main` print errors with `Debug`, and people read those too.
impl fmt::Debug for Diagnostic {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{:?} error: {self}", self.code)
    }
}

impl std::error::Error for Diagnostic {}
