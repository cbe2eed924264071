//! Macros that turn typed tracing code into Python functions and methods.
//!
//! Parameters are converted with `FromPython` and results with `ToPython`, all inside `traced`.
//! Parameters after a `;` are optional, and `None` stands for their default. Each function also
//! takes CuTe DSL's `loc` and `ip`, which mean nothing here. `'py` is in scope.

macro_rules! call {
    ($py:ident, $($required:ident: $kind:ty),*; $($optional:ident: $other:ty = $default:expr),*;
     $body:expr) => {
        $crate::traced::traced($py, || {
            $(let $required: $kind = $crate::traced::FromPython::from_python($required);)*
            $(let $optional: $other = match $optional {
                Some(given) => $crate::traced::FromPython::from_python(given),
                None => $default,
            };)*
            $crate::traced::ToPython::into_python($body, $py)
        })
    };
}

/// Defines functions, and `$register`, which adds them to a module along with the listed `classes`
/// and `functions`.
macro_rules! functions {
    ($register:ident, $py:ident; $(classes: $($class:ty),+;)? $(functions: $($also:path),+;)? $(
        $(#[doc = $doc:literal])*
        fn $name:ident($($required:ident: $kind:ty),*
            $(; $($optional:ident: $other:ty = $default:expr),+)?) $body:block
    )+) => {
        $($(#[doc = $doc])*
        #[allow(clippy::too_many_arguments)]
        #[pyo3::pyfunction]
        #[pyo3(signature = ($($required,)* $($($optional = None,)+)? *, loc = None, ip = None))]
        fn $name<'py>(
            $py: pyo3::Python<'py>,
            $($required: &$crate::traced::Object<'py>,)*
            $($($optional: Option<&$crate::traced::Object<'py>>,)+)?
            loc: Option<&$crate::traced::Object<'py>>,
            ip: Option<&$crate::traced::Object<'py>>,
        ) -> pyo3::PyResult<$crate::traced::Object<'py>> {
            let _ = (loc, ip);
            call!($py, $($required: $kind),*; $($($optional: $other = $default),+)?; $body)
        })+

        exports! { $register; $(classes: $($class),+;)? functions: $($($also,)+)? $($name),+; }
    };
}

/// Defines the members of a frozen class, in which `$this` is the instance. `plain` holds what
/// PyO3 takes as it is, and `special` the methods that have no keywords.
macro_rules! members {
    ($class:ident, $this:ident, $py:ident;
     plain { $($plain:tt)* }
     properties { $($(#[doc = $about:literal])* $property:ident => $value:expr;)* }
     special { $(fn $special:ident($($operand:ident: $operand_kind:ty),*) $result:block)* }
     $($(#[doc = $doc:literal])*
        fn $name:ident($($required:ident: $kind:ty),*
            $(; $($optional:ident: $other:ty = $default:expr),+)?) $body:block)*
    ) => {
        #[allow(unused_variables, clippy::wrong_self_convention, clippy::too_many_arguments)]
        #[pyo3::pymethods]
        impl $class {
            $($plain)*

            fn __copy__(slf: Bound<'_, Self>) -> Bound<'_, Self> {
                slf
            }

            fn __deepcopy__<'py>(slf: Bound<'py, Self>, memo: &Object<'py>) -> Bound<'py, Self> {
                slf
            }

            /// Its run-time parts: the object itself if it can change at run time, else nothing.
            fn __extract_mlir_values__(slf: Bound<'_, Self>) -> Vec<Bound<'_, Self>> {
                $crate::traced::as_carry(slf.as_any()).map(|_| slf).into_iter().collect()
            }

            /// The object that has these in place of its run-time parts.
            fn __new_from_mlir_values__<'py>(
                slf: Bound<'py, Self>,
                values: &Object<'py>,
            ) -> PyResult<Object<'py>> {
                let slf = slf.into_any();
                if $crate::traced::as_carry(&slf).is_some() { values.get_item(0) } else { Ok(slf) }
            }

            $($(#[doc = $about])*
            #[getter]
            fn $property<'py>(
                &self,
                $py: pyo3::Python<'py>,
            ) -> pyo3::PyResult<$crate::traced::Object<'py>> {
                let $this = self;
                call!($py, ; ; $value)
            })*

            $(fn $special<'py>(
                &self,
                $py: pyo3::Python<'py>,
                $($operand: &$crate::traced::Object<'py>,)*
            ) -> pyo3::PyResult<$crate::traced::Object<'py>> {
                let $this = self;
                call!($py, $($operand: $operand_kind),*; ; $result)
            })*

            $($(#[doc = $doc])*
            #[pyo3(signature = ($($required,)* $($($optional = None,)+)? *, loc = None, ip = None))]
            fn $name<'py>(
                slf: PyRef<'py, Self>,
                $py: pyo3::Python<'py>,
                $($required: &$crate::traced::Object<'py>,)*
                $($($optional: Option<&$crate::traced::Object<'py>>,)+)?
                loc: Option<&$crate::traced::Object<'py>>,
                ip: Option<&$crate::traced::Object<'py>>,
            ) -> pyo3::PyResult<$crate::traced::Object<'py>> {
                let $this = &slf;
                call!($py, $($required: $kind),*; $($($optional: $other = $default),+)?; $body)
            })*
        }
    };
}

/// [`members!`] with Python's operators, which go to the class's `unary` and `binary`.
macro_rules! members_with_operators {
    ($class:ident, $this:ident, $py:ident; plain { $($plain:tt)* } $($rest:tt)*) => {
        members_with_operators!(@expand $class, $this, $py; { $($plain)* } { $($rest)* }
            __add__ __radd__ Add, __sub__ __rsub__ Sub, __mul__ __rmul__ Mul,
            __floordiv__ __rfloordiv__ FloorDiv, __mod__ __rmod__ FloorRem,
            __and__ __rand__ And, __or__ __ror__ Or, __xor__ __rxor__ Xor,
            __lshift__ __rlshift__ Shl, __rshift__ __rrshift__ Shr;
            __neg__ |x| -x, __pos__ |x| x, __invert__ |x| !x, __abs__ Scalar::abs);
    };
    (@expand $class:ident, $this:ident, $py:ident; { $($plain:tt)* } { $($rest:tt)* }
     $($forward:ident $reflected:ident $op:ident),+; $($unary:ident $function:expr),+) => {
        members! { $class, $this, $py;
            plain {
                $($plain)*

                $(fn $forward<'py>(&self, other: &Object<'py>) -> PyResult<Object<'py>> {
                    self.binary(Operator::Plain(Arithmetic::$op), other, false)
                }

                fn $reflected<'py>(&self, other: &Object<'py>) -> PyResult<Object<'py>> {
                    self.binary(Operator::Plain(Arithmetic::$op), other, true)
                })+

                fn __truediv__<'py>(&self, other: &Object<'py>) -> PyResult<Object<'py>> {
                    self.binary(Operator::Divide, other, false)
                }

                fn __rtruediv__<'py>(&self, other: &Object<'py>) -> PyResult<Object<'py>> {
                    self.binary(Operator::Divide, other, true)
                }

                fn __pow__<'py>(
                    &self,
                    other: &Object<'py>,
                    modulus: &Object<'py>,
                ) -> PyResult<Object<'py>> {
                    self.binary($crate::traced::numeric::power(modulus)?, other, false)
                }

                fn __rpow__<'py>(
                    &self,
                    other: &Object<'py>,
                    modulus: &Object<'py>,
                ) -> PyResult<Object<'py>> {
                    self.binary($crate::traced::numeric::power(modulus)?, other, true)
                }

                fn __richcmp__<'py>(
                    &self,
                    other: &Object<'py>,
                    op: pyo3::basic::CompareOp,
                ) -> PyResult<Object<'py>> {
                    let comparison = $crate::traced::numeric::comparison(op);
                    self.binary(Operator::Compare(comparison), other, false)
                }

                $(fn $unary<'py>(&self, py: Python<'py>) -> PyResult<Object<'py>> {
                    self.unary(py, $function)
                })+

                /// Keeps NumPy's scalars from treating this as an array.
                #[classattr]
                fn __array_ufunc__() -> Option<bool> {
                    None
                }
            }
            $($rest)*
        }
    };
}

/// The conversions between a value and the frozen class that wraps it, on a base if it has one.
macro_rules! wraps {
    ($class:ident($value:ty) $(: $base:ident)?, $wanted:literal) => {
        impl<'py> $crate::traced::FromPython<'py> for $value {
            fn from_python(object: &$crate::traced::Object<'py>) -> Self {
                match $crate::traced::convert::native::<$class>(object) {
                    Some(wrapper) => Clone::clone(&wrapper.0),
                    None => $crate::traced::convert::mismatch($wanted, object),
                }
            }
        }

        impl<'py> $crate::traced::ToPython<'py> for $value {
            fn into_python(self, py: pyo3::Python<'py>) -> $crate::traced::Object<'py> {
                let wrapper = $class(self);
                $(let wrapper = pyo3::PyClassInitializer::from($base).add_subclass(wrapper);)?
                $crate::traced::OrRaise::or_raise(pyo3::Bound::new(py, wrapper)).into_any()
            }
        }
    };
}
