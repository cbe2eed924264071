//! Comparisons. Method lookup prefers the traced form, which takes the operands by value, and
//! falls back to Rust's own, which takes them by reference.

use crate::{Comparison, Elements, Int, Number, Pred, Scalar, Vector};

/// The two sides of a comparison.
pub struct Operands<'a, X: ?Sized, Y: ?Sized>(pub &'a X, pub &'a Y);

/// A left side that gives a traced result with this right side.
pub trait Compare<Y>: Copy {
    /// A truth value, or a vector of them.
    type Output;

    /// Compares.
    fn compare(self, comparison: Comparison, other: Y) -> Self::Output;
}

/// A Rust number.
pub trait Literal: Copy + Into<Number> {}

impl Literal for i32 {}
impl Literal for i64 {}
impl Literal for u32 {}
impl Literal for u64 {}
impl Literal for usize {}
impl Literal for f32 {}
impl Literal for f64 {}

macro_rules! compare {
    ($([$($generic:tt)*] $left:ty, $right:ty => $result:ty, $body:expr;)+) => {$(
        impl<$($generic)*> Compare<$right> for $left {
            type Output = $result;

            fn compare(self, comparison: Comparison, other: $right) -> $result {
                $body(comparison, self, other)
            }
        }
    )+};
}

fn vectors(comparison: Comparison, x: impl Into<Elements>, y: impl Into<Elements>) -> Vector {
    Elements::zip([x.into(), y.into()], |[x, y]| comparison.apply(x, y).into())
}

compare! {
    [T: Into<Number>] Scalar, T => Pred, Comparison::apply;
    [T: Into<Number>] Pred, T => Pred, Comparison::apply;
    [T: Into<Number>] Int, T => Pred, Comparison::apply;
    [T: Literal] T, Scalar => Pred, Comparison::apply;
    [T: Literal] T, Int => Pred, Comparison::apply;
    [T: Into<Elements>] Vector, T => Vector, vectors;
    [T: Literal] T, Vector => Vector, vectors;
    [] Scalar, Vector => Vector, vectors;
}

macro_rules! methods {
    ($($plain:ident $bound:ident: $($method:ident $comparison:ident $operator:tt),+;)+) => {
        /// The comparisons of traced values.
        #[expect(missing_docs, reason = "each is the operator of its name")]
        pub trait TracedOrder {
            type Output;
            $($(fn $method(self) -> Self::Output;)+)+
        }

        impl<X: Compare<Y>, Y: Copy> TracedOrder for Operands<'_, X, Y> {
            type Output = X::Output;
            $($(fn $method(self) -> X::Output {
                self.0.compare(Comparison::$comparison, *self.1)
            })+)+
        }

        $(
            /// Rust's own comparisons.
            #[expect(missing_docs, reason = "each is the operator of its name")]
            pub trait $plain {
                $(fn $method(&self) -> bool;)+
            }

            impl<X: $bound<Y> + ?Sized, Y: ?Sized> $plain for Operands<'_, X, Y> {
                $(fn $method(&self) -> bool {
                    *self.0 $operator *self.1
                })+
            }
        )+
    };
}

methods! {
    PlainEquality PartialEq: equal Equal ==, not_equal NotEqual !=;
    PlainOrder PartialOrd:
        less Less <, less_or_equal LessOrEqual <=, greater Greater >, greater_or_equal GreaterOrEqual >=;
}
