//! A short form for the read-only attributes of a Python class.

/// Defines the members of a frozen class: read-only properties, in which `$this` is the instance
/// and whose values are converted with `ToPython`, and then what PyO3 takes as it is.
macro_rules! with_properties {
    ($this:ident, $py:ident { $($(#[doc = $doc:literal])* $property:ident => $value:expr;)+ }
     impl $class:ident { $($plain:tt)* }) => {
        #[pyo3::pymethods]
        impl $class {
            $($(#[doc = $doc])*
            #[getter]
            fn $property<'py>(&self, $py: Python<'py>) -> PyResult<$crate::traced::Object<'py>> {
                let $this = self;
                let value = $value;
                $crate::traced::to_python($py, value)
            })+

            $($plain)*
        }
    };
}
