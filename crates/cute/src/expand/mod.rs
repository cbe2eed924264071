//! What `#[kernel]`, `#[host]` and `#[device]` expand into. Not for direct use: it can change.

mod branch;
mod compare;
mod repeat;
mod variables;

use ferrocute_ir::Location;
pub use ferrocute_ir::Unroll;

pub use self::branch::{Branch, ShortCircuit};
pub use self::compare::{Operands, PlainEquality, PlainOrder, TracedOrder};
pub use self::repeat::Loop;
pub use self::variables::{Condition, Stage, Variable};
pub use crate::trace::name_arguments;

/// Notes the line of the next statement.
#[track_caller]
pub fn at() {
    crate::set_line(Location::caller());
}

/// The caller's line, which comes back when this is dropped.
pub struct Line(Location);

impl Line {
    /// Saves the current line.
    pub fn save() -> Self {
        Line(crate::line())
    }
}

impl Drop for Line {
    fn drop(&mut self) {
        crate::set_line(self.0);
    }
}

/// A kernel's `return`. Tells whether Rust can return too.
pub fn end_thread() -> bool {
    let is_outermost = crate::control::depth() == 0;
    if !is_outermost {
        crate::control::end_function();
    }
    is_outermost
}
