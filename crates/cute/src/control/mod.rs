//! Run-time branches and loops, on flat lists of values. Both faces build on these.
//!
//! A face flattens the variables that a construct may change into [`Leaf`]s, hands them over at
//! each exit, and rebuilds the variables from what comes back.

mod carry;
mod join;
mod leaf;
mod region;
mod repeat;
mod require;

pub use self::carry::{Carry, Parts};
pub(crate) use self::join::either;
pub use self::join::{Exit, Join, when};
pub use self::leaf::Leaf;
pub use self::region::{depth, end_function, is_reachable};
pub use self::repeat::Repeat;
pub(crate) use self::repeat::for_each;
pub use self::require::require;
