//! Macros for the whole crate: adding to a Python module, and raising Python's exceptions.

/// Defines `$register`, which adds classes and functions to a module, and then calls the `parts`,
/// which are other such functions.
macro_rules! exports {
    ($register:ident; $(classes: $($class:ty),+;)? $(functions: $($function:path),+;)?
     $(parts: $($part:path),+;)?) => {
        pub(crate) fn $register(module: &Bound<'_, PyModule>) -> PyResult<()> {
            $($(module.add_class::<$class>()?;)+)?
            $($(module.add_function(pyo3::wrap_pyfunction!($function, module)?)?;)+)?
            $($($part(module)?;)+)?
            Ok(())
        }
    };
}

/// One of Python's built-in exceptions, with a formatted message.
macro_rules! exception {
    ($class:ident, $($message:tt)+) => { pyo3::exceptions::$class::new_err(format!($($message)+)) };
}

/// Returns an [`exception!`] as the error, unless a condition holds.
macro_rules! require {
    ($holds:expr, $($exception:tt)+) => { if !$holds { return Err(exception!($($exception)+)); } };
}
