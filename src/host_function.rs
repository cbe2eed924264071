//! Matches the parameters of a Rust function with the arguments of a signature.

use ferrocute_aot::{ArgumentSpec, PointerSpec};
use ferrocute_cute::{Argument, Event, Int, Pointer, Pred, Scalar, Stream, Tensor, ensure, refuse};

/// The specifications of a function's arguments: a tuple, an array or a vector of them.
pub trait Specs {
    /// The specification of each argument.
    fn into_specs(self) -> Vec<ArgumentSpec>;
}

/// Describes an [`Event`] argument, which callers pass as a pointer: its handle.
#[derive(Clone, Copy, Debug)]
pub struct EventSpec;

impl From<EventSpec> for ArgumentSpec {
    fn from(_: EventSpec) -> Self {
        PointerSpec::new(crate::DType::U8).into()
    }
}

/// What a host function can take.
pub trait FromArgument: Sized {
    /// The value, unless the argument is of another kind.
    fn from_argument(argument: &Argument) -> Option<Self>;
}

/// What a host function can return: nothing, or one number.
pub trait IntoResult {
    /// The number, if there is one.
    fn into_result(self) -> Option<Scalar>;
}

/// A function or closure that can be compiled. `Parameters` is the tuple of its parameters' types.
pub trait HostFunction<Parameters> {
    /// Traces the function on these arguments.
    fn call(self, arguments: Vec<Argument>) -> Option<Scalar>;
}

macro_rules! from_argument {
    ($($target:ty { $($pattern:pat $(if $guard:expr)? => $value:expr),+ })+) => {$(
        impl FromArgument for $target {
            fn from_argument(argument: &Argument) -> Option<Self> {
                match *argument {
                    $($pattern $(if $guard)? => Some($value),)+
                    _ => None,
                }
            }
        }
    )+};
}

from_argument! {
    Tensor { Argument::Tensor(tensor) => tensor }
    Pointer { Argument::Pointer(pointer) => pointer }
    Event { Argument::Pointer(pointer) => Event::from_handle(pointer.address()) }
    Stream { Argument::Stream(stream) => stream }
    Scalar { Argument::Scalar(scalar) => scalar, Argument::Int(int) => int.to_scalar() }
    Pred { Argument::Scalar(scalar) if scalar.dtype() == crate::DType::Bool => scalar.into() }
    Int {
        Argument::Int(int) => int,
        Argument::Scalar(scalar) if scalar.dtype().is_integer() => scalar.to_int()
    }
}

impl<T: FromArgument> FromArgument for Option<T> {
    fn from_argument(argument: &Argument) -> Option<Self> {
        match argument {
            Argument::None => Some(None),
            _ => T::from_argument(argument).map(Some),
        }
    }
}

impl<T: FromArgument> FromArgument for Vec<T> {
    fn from_argument(argument: &Argument) -> Option<Self> {
        let Argument::Tuple(items) = argument else { return None };
        items.iter().map(T::from_argument).collect()
    }
}

impl IntoResult for () {
    fn into_result(self) -> Option<Scalar> {
        None
    }
}

impl IntoResult for Scalar {
    fn into_result(self) -> Option<Scalar> {
        Some(self)
    }
}

impl IntoResult for Pred {
    fn into_result(self) -> Option<Scalar> {
        Some(self.into())
    }
}

impl IntoResult for Int {
    fn into_result(self) -> Option<Scalar> {
        Some(self.to(crate::DType::I64))
    }
}

impl<T: Into<ArgumentSpec>> Specs for Vec<T> {
    fn into_specs(self) -> Vec<ArgumentSpec> {
        self.into_iter().map(Into::into).collect()
    }
}

impl<T: Into<ArgumentSpec>, const N: usize> Specs for [T; N] {
    fn into_specs(self) -> Vec<ArgumentSpec> {
        self.map(Into::into).into()
    }
}

fn parameter<T: FromArgument>(arguments: &[Argument], index: usize) -> T {
    T::from_argument(&arguments[index]).unwrap_or_else(|| {
        let expected = std::any::type_name::<T>();
        refuse!(
            Type,
            "parameter {index} is a `{expected}`, and its spec gives {:?}",
            arguments[index]
        )
    })
}

macro_rules! arities {
    ($($count:literal: ($($item:ident $index:tt),*))+) => {$(
        impl<$($item: Into<ArgumentSpec>),*> Specs for ($($item,)*) {
            fn into_specs(self) -> Vec<ArgumentSpec> {
                vec![$(self.$index.into()),*]
            }
        }

        impl<Body, Output, $($item: FromArgument),*> HostFunction<($($item,)*)> for Body
        where
            Body: FnOnce($($item),*) -> Output,
            Output: IntoResult,
        {
            fn call(self, arguments: Vec<Argument>) -> Option<Scalar> {
                ensure!(arguments.len() == $count, Type,
                    "the function takes {} arguments, and {} are described",
                    $count, arguments.len());
                self($(parameter::<$item>(&arguments, $index)),*).into_result()
            }
        }
    )+};
}

arities! {
    0: ()
    1: (A 0)
    2: (A 0, B 1)
    3: (A 0, B 1, C 2)
    4: (A 0, B 1, C 2, D 3)
    5: (A 0, B 1, C 2, D 3, E 4)
    6: (A 0, B 1, C 2, D 3, E 4, F 5)
    7: (A 0, B 1, C 2, D 3, E 4, F 5, G 6)
    8: (A 0, B 1, C 2, D 3, E 4, F 5, G 6, H 7)
    9: (A 0, B 1, C 2, D 3, E 4, F 5, G 6, H 7, I 8)
    10: (A 0, B 1, C 2, D 3, E 4, F 5, G 6, H 7, I 8, J 9)
    11: (A 0, B 1, C 2, D 3, E 4, F 5, G 6, H 7, I 8, J 9, K 10)
    12: (A 0, B 1, C 2, D 3, E 4, F 5, G 6, H 7, I 8, J 9, K 10, L 11)
}
