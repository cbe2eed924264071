//! The values that a traced program computes with.

mod arithmetic;
mod fast_divmod;
mod int;
mod number;
mod operators;
mod pred;
mod scalar;
mod vector;

pub use arithmetic::{Arithmetic, Comparison};
pub use fast_divmod::FastDivmod;
pub use int::Int;
pub(crate) use int::width;
pub use number::Number;
pub use pred::Pred;
pub(crate) use scalar::Repr;
pub use scalar::Scalar;
pub(crate) use vector::pairwise;
pub use vector::{Elements, Vector};
