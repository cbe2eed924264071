//! What `if`, `&&` and `||` expand into.

use std::marker::PhantomData;

use super::variables::{Condition, Snapshot, Stage, Variable, assign};
use crate::control::{Exit, Join, Leaf};
use crate::{Pred, Scalar};

/// An `if`.
pub struct Branch(Result<bool, Recording>);

struct Recording {
    join: Join,
    line: ferrocute_ir::Location,
    before: Snapshot,
    value: Option<Snapshot>,
    exits: Vec<(Exit, Vec<Leaf>)>,
}

impl Branch {
    /// Starts the `if`.
    pub fn new(condition: impl Condition, variables: &mut [Variable<'_>]) -> Self {
        let condition = condition.pred();
        Branch(condition.as_static().ok_or_else(|| Recording {
            before: Snapshot::of(variables),
            join: Join::branch(condition),
            line: crate::line(),
            value: None,
            exits: Vec::new(),
        }))
    }

    /// Whether Rust runs the first arm.
    pub fn takes_then(&self) -> bool {
        !matches!(self.0, Ok(false))
    }

    /// Whether Rust runs the second arm.
    pub fn takes_else(&mut self, variables: &mut [Variable<'_>]) -> bool {
        if let Err(recording) = &mut self.0 {
            recording.join.otherwise();
            assign(variables, &recording.before.leaves);
        }
        !matches!(self.0, Ok(true))
    }

    /// Ends an arm.
    pub fn leave(&mut self, value: Variable<'_>, variables: &mut [Variable<'_>]) {
        let Err(recording) = &mut self.0 else { return };
        crate::set_line(recording.line);
        let value = &mut [value];
        let mut leaves = recording.before.follow(variables);
        leaves.extend(recording.value.get_or_insert_with(|| Snapshot::of(value)).follow(value));
        recording.exits.extend(recording.join.leave().map(|exit| (exit, leaves)));
    }

    /// Ends the `if`, and merges the values of its arms.
    pub fn finish(self, value: Variable<'_>, variables: &mut [Variable<'_>]) {
        let Err(recording) = self.0 else { return };
        let leaves = recording.join.finish(recording.exits);
        assign(variables, &leaves);
        assign(&mut [value], leaves.get(recording.before.leaves.len()..).unwrap_or_default());
    }
}

/// The type of `left && right`: `bool` if both are, else [`Pred`].
pub trait Both<Right> {
    /// The result's type.
    type Output;

    /// Converts the result.
    fn output(result: Pred) -> Self::Output;
}

impl Both<bool> for bool {
    type Output = bool;

    fn output(result: Pred) -> bool {
        result.as_static() == Some(true)
    }
}

macro_rules! traced {
    ($([$($generic:ident)?] $left:ty, $right:ty;)+) => {$(
        impl<$($generic)?> Both<$right> for $left {
            type Output = Pred;

            fn output(result: Pred) -> Pred {
                result
            }
        }
    )+};
}
traced!([] bool, Pred; [] bool, Scalar; [T] Pred, T; [T] Scalar, T;);

/// An `&&` or an `||`, whose right side runs only if the left leaves the answer open.
pub struct ShortCircuit<Left> {
    branch: Branch,
    is_and: bool,
    left: PhantomData<Left>,
}

impl<Left: Condition> ShortCircuit<Left> {
    /// Starts the operation from its left side.
    pub fn new(left: Left, is_and: bool, variables: &mut [Variable<'_>]) -> Self {
        let is_open = if is_and { left.pred() } else { !left.pred() };
        ShortCircuit { branch: Branch::new(is_open, variables), is_and, left: PhantomData }
    }

    /// Whether Rust evaluates the right side.
    pub fn needs_right(&self) -> bool {
        self.branch.takes_then()
    }

    /// Ends the operation, and gives its result.
    pub fn finish<Right: Condition>(
        mut self,
        right: Option<Right>,
        variables: &mut [Variable<'_>],
    ) -> Left::Output
    where
        Left: Both<Right>,
    {
        let decided = Pred::from(!self.is_and);
        let mut result = right.map_or(decided, Condition::pred);
        self.branch.leave(Stage::TRACED.lend("", &mut result), variables);
        if self.branch.takes_else(variables) {
            result = decided;
            self.branch.leave(Stage::TRACED.lend("", &mut result), variables);
        }
        self.branch.finish(Stage::TRACED.lend("", &mut result), variables);
        Left::output(result)
    }
}
