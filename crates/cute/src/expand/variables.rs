//! The variables that a construct carries. A `bool` condition needs none, so any type will do then.

use std::marker::PhantomData;

use crate::control::{Carry, Leaf, Parts};
use crate::{Pred, Scalar, ensure};

/// What an `if` or a `while` can test.
#[diagnostic::on_unimplemented(message = "`{Self}` is not a condition")]
pub trait Condition: Copy {
    /// Whether it can be unknown while tracing.
    const IS_TRACED: bool;

    /// Converts the condition to a run-time truth value.
    fn pred(self) -> Pred;
}

/// Lends a variable of type `T` to a construct that has this kind of condition.
pub trait Lend<T: ?Sized> {
    /// The variable, if it is needed.
    fn lend(variable: &mut T) -> Option<Box<dyn Carry + '_>>;
}

impl Condition for bool {
    const IS_TRACED: bool = false;

    fn pred(self) -> Pred {
        self.into()
    }
}

impl<T: ?Sized> Lend<T> for bool {
    fn lend(_: &mut T) -> Option<Box<dyn Carry + '_>> {
        None
    }
}

struct Loan<'a, T: ?Sized>(&'a mut T);

impl<T: Carry + ?Sized> Carry for Loan<'_, T> {
    fn visit(&mut self, parts: &mut Parts<'_>) {
        self.0.visit(parts);
    }
}

macro_rules! traced {
    ($($condition:ty)+) => {$(
        impl Condition for $condition {
            const IS_TRACED: bool = true;

            fn pred(self) -> Pred {
                self.into()
            }
        }

        impl<T: Carry + ?Sized> Lend<T> for $condition {
            fn lend(variable: &mut T) -> Option<Box<dyn Carry + '_>> {
                Some(Box::new(Loan(variable)))
            }
        }
    )+};
}
traced!(Pred Scalar);

/// Whether a construct runs now or is recorded, as the type of its condition says.
#[derive(Clone, Copy)]
pub struct Stage<C>(PhantomData<C>);

impl Stage<Pred> {
    /// The stage of a construct that is always recorded.
    pub const TRACED: Self = Stage(PhantomData);
}

impl<C: Condition> Stage<C> {
    /// The stage of a construct that has this condition.
    pub fn of(_: &C) -> Self {
        Stage(PhantomData)
    }

    /// The stage of a construct whose condition is not evaluated yet.
    pub fn of_result(_: impl FnOnce() -> C) -> Self {
        Stage(PhantomData)
    }

    /// Lends a variable to the construct.
    pub fn lend<'a, T: ?Sized>(self, name: &'static str, variable: &'a mut T) -> Variable<'a>
    where
        C: Lend<T>,
    {
        Variable { name, value: C::lend(variable) }
    }
}

/// A lent variable.
pub struct Variable<'a> {
    name: &'static str,
    value: Option<Box<dyn Carry + 'a>>,
}

/// Some variables at one point of the program.
#[derive(Clone, Default)]
pub(super) struct Snapshot {
    forms: Vec<(&'static str, String)>,
    pub(super) leaves: Vec<Leaf>,
}

impl Snapshot {
    pub(super) fn of(variables: &mut [Variable<'_>]) -> Self {
        let mut snapshot = Snapshot::default();
        for Variable { name, value } in variables {
            let Some(value) = value else { continue };
            let form = Parts::map(&mut **value, |leaf| *snapshot.leaves.push_mut(leaf));
            snapshot.forms.push((name, form));
        }
        snapshot
    }

    /// The leaves that the variables have now. Their static parts must not have changed.
    pub(super) fn follow(&self, variables: &mut [Variable<'_>]) -> Vec<Leaf> {
        let now = Snapshot::of(variables);
        for ((name, old), (_, new)) in self.forms.iter().zip(&now.forms) {
            let name = if name.contains(' ') { name.to_string() } else { format!("`{name}`") };
            ensure!(old == new, Type,
                "{name} is {old} on one path through a run-time branch or loop, and {new} \
                 on another";
                "keep its type and shape, and hold numbers that change in an `Int` or a `Scalar`");
        }
        now.leaves
    }
}

/// Sets the variables' leaves, in order.
pub(super) fn assign(variables: &mut [Variable<'_>], leaves: &[Leaf]) {
    let mut leaves = leaves.iter().copied();
    for value in variables.iter_mut().filter_map(|variable| variable.value.as_mut()) {
        Parts::map(&mut **value, |old| leaves.next().unwrap_or(old));
    }
}
