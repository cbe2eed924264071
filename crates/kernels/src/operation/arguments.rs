//! Launching an operation in host code, with its arguments given by name.

use std::hash::{Hash, Hasher};

use enum_as_inner::EnumAsInner;
use ferrocute::Argument;
use ferrocute::prelude::*;

use super::Operation;

/// A value that is known before tracing, as a manifest or Python gives it.
#[derive(Clone, Debug, PartialEq, EnumAsInner)]
pub enum Constant {
    /// A truth value.
    Bool(bool),
    /// An integer.
    Integer(i64),
    /// A float.
    Float(f64),
    /// A word.
    Text(String),
    /// A dtype.
    DType(DType),
    /// Several constants.
    List(Vec<Constant>),
}

// Only a NaN differs from itself, and no kernel is compiled for a float.
impl Eq for Constant {}

impl Hash for Constant {
    fn hash<H: Hasher>(&self, state: &mut H) {
        (self.as_bool(), self.as_integer(), self.as_text()).hash(state);
    }
}

type ScalarFunction<'a> = dyn Fn(&[Scalar]) -> Scalar + 'a;

/// An argument of an operation, in a function that is being compiled.
#[derive(EnumAsInner)]
pub enum Value<'a> {
    /// A tensor or a number. [`Argument::None`] leaves an optional parameter out.
    Traced(Argument),
    /// A constant.
    Constant(Constant),
    /// A function of some scalars.
    ScalarFunction(Box<ScalarFunction<'a>>),
    /// A function of a vector.
    VectorFunction(Box<dyn Fn(Vector) -> Vector + 'a>),
}

impl Operation {
    /// Launches the kernel, in host code.
    pub fn launch(&self, arguments: &[(&str, Value<'_>)], stream: Stream) {
        let names = Vec::from_iter(self.kernel_parameters().map(|it| it.name));
        for (index, (name, _)) in arguments.iter().enumerate() {
            let is_new = arguments[..index].iter().all(|it| it.0 != *name);
            ensure!(is_new, Type, "`{name}` is given twice");
            ensure!(names.contains(name), Type, "`{}` has no argument `{name}`", self.name;
                "it has {}", names.join(", "));
        }
        let arguments = Arguments(arguments);
        for parameter in self.kernel_parameters().filter(|it| !it.is_optional) {
            let name = parameter.name;
            ensure!(arguments.find(name).is_some(), Type, "`{}` needs `{name}`", self.name);
        }
        (self.launch)(&arguments, stream);
    }
}

/// The arguments of a launch, among which are all required ones. Each getter refuses an argument of
/// another kind.
pub struct Arguments<'a>(&'a [(&'a str, Value<'a>)]);

impl<'a> Arguments<'a> {
    fn find(&self, name: &str) -> Option<&'a Value<'a>> {
        let found = self.0.iter().find(|it| it.0 == name).map(|it| &it.1);
        found.filter(|it| !matches!(it, Value::Traced(Argument::None)))
    }

    fn get<T>(
        &self,
        name: &str,
        kind: &str,
        read: impl Fn(&'a Value<'a>) -> Option<T>,
    ) -> Option<T> {
        Some(read(self.find(name)?).unwrap_or_else(|| refuse!(Type, "`{name}` must be {kind}")))
    }

    pub(crate) fn optional(&self, name: &str) -> Option<Tensor> {
        self.get(name, "a tensor", |value| match *value {
            Value::Traced(Argument::Tensor(tensor)) => Some(tensor),
            _ => None,
        })
    }

    pub(crate) fn tensors<const N: usize>(&self, names: [&str; N]) -> [Tensor; N] {
        names.map(|it| self.optional(it).unwrap_or_else(|| refuse!(Type, "`{it}` is missing")))
    }

    pub(crate) fn number(&self, name: &str) -> Option<Scalar> {
        self.get(name, "a number", |value| match *value {
            Value::Traced(Argument::Scalar(scalar)) => Some(scalar),
            Value::Traced(Argument::Int(int)) => Some(int.to_scalar()),
            _ => None,
        })
    }

    pub(crate) fn scalar_function(&self, name: &str) -> Option<&'a ScalarFunction<'a>> {
        self.get(name, "a function", |value| Some(&**value.as_scalar_function()?))
    }

    /// A function of a vector, which is the identity if it is left out.
    pub(crate) fn vector_function(&self, name: &str) -> &'a dyn Fn(Vector) -> Vector {
        let found = self.get(name, "a function", |value| Some(&**value.as_vector_function()?));
        found.unwrap_or(&|vector| vector)
    }

    /// A constant, as `read` converts it. `kind` says which constants that accepts.
    pub(crate) fn constant<T>(
        &self,
        name: &str,
        kind: &str,
        read: impl Fn(&'a Constant) -> Option<T>,
    ) -> Option<T> {
        let value = self.find(name)?.as_constant().and_then(read);
        Some(value.unwrap_or_else(|| refuse!(Value, "the constant `{name}` must be {kind}")))
    }

    pub(crate) fn flag(&self, name: &str) -> bool {
        self.constant(name, "true or false", Constant::as_bool) == Some(&true)
    }

    pub(crate) fn integer(&self, name: &str) -> Option<i64> {
        self.constant(name, "an integer", Constant::as_integer).copied()
    }

    pub(crate) fn integers<const N: usize>(&self, name: &str) -> Option<[i64; N]> {
        self.constant(name, &format!("a list of {N} integers"), |value| {
            let items = value.as_list()?.iter().map(|it| it.as_integer().copied());
            items.collect::<Option<Vec<_>>>()?.try_into().ok()
        })
    }

    pub(crate) fn dtype(&self, name: &str) -> Option<DType> {
        self.constant(name, "a dtype, such as { dtype = \"f32\" }", Constant::as_d_type).copied()
    }
}
