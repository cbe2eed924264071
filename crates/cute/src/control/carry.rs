//! The trait of variables that a run-time branch or loop can change, and its implementations.

use std::fmt::{Debug, Write};

use ferrocute_ir::DType;
use ferrocute_layout::{MapIntegers, Tree};

use super::leaf::Leaf;
use crate::{Int, Layout, Pred, Scalar, Vector};

/// A variable that a run-time branch or loop can change. Implement it for a struct by visiting each
/// field.
#[diagnostic::on_unimplemented(
    message = "`{Self}` cannot be changed inside a run-time branch or loop",
    note = "implement `Carry` for it, drop its `mut`, or loop over `unrolled(..)`"
)]
pub trait Carry {
    /// Shows `parts` each run-time part and each static one, always in the same order.
    fn visit(&mut self, parts: &mut Parts<'_>);
}

/// Reads or replaces the parts of a [`Carry`].
pub struct Parts<'a> {
    form: String,
    replace: &'a mut dyn FnMut(Leaf) -> Leaf,
}

impl Parts<'_> {
    /// Replaces each leaf of a value. Returns its static parts as text: two values can be merged
    /// at a join if those are equal.
    pub fn map(value: &mut dyn Carry, mut replace: impl FnMut(Leaf) -> Leaf) -> String {
        let mut parts = Parts { form: String::new(), replace: &mut replace };
        value.visit(&mut parts);
        parts.form
    }

    /// Notes a static part, which must be the same on every path.
    pub fn fixed(&mut self, part: impl Debug) {
        let gap = if self.form.is_empty() { "" } else { " " };
        write!(self.form, "{gap}{part:?}").expect("a string takes any text");
    }

    pub(crate) fn leaf(&mut self, leaf: Leaf) -> Scalar {
        (self.replace)(leaf).scalar()
    }
}

impl Carry for Scalar {
    fn visit(&mut self, parts: &mut Parts<'_>) {
        parts.fixed(format_args!("{}", self.dtype()));
        *self = parts.leaf(Leaf::Scalar(*self));
    }
}

impl Carry for Int {
    fn visit(&mut self, parts: &mut Parts<'_>) {
        *self = parts.leaf(Leaf::Int(*self)).to_int();
    }
}

impl Carry for Pred {
    fn visit(&mut self, parts: &mut Parts<'_>) {
        *self = parts.leaf(Leaf::Scalar((*self).into())).into();
    }
}

impl Carry for Vector {
    fn visit(&mut self, parts: &mut Parts<'_>) {
        parts.fixed(*self);
        *self = self.map(|element| parts.leaf(Leaf::Scalar(element)));
    }
}

impl Carry for Tree<Int> {
    fn visit(&mut self, parts: &mut Parts<'_>) {
        parts.fixed(format_args!("{}", self.repeat_like('?')));
        *self = self.map(|&int| parts.leaf(Leaf::Int(int)).to_int());
    }
}

impl Carry for Layout {
    fn visit(&mut self, parts: &mut Parts<'_>) {
        parts.fixed(format_args!("{}", self.map_integers(&mut |_| '?')));
        *self = self.map_integers(&mut |int| parts.leaf(Leaf::Extent(int)).to_int());
    }
}

impl<T: Carry> Carry for [T] {
    fn visit(&mut self, parts: &mut Parts<'_>) {
        parts.fixed(format_args!("{} items", self.len()));
        self.iter_mut().for_each(|item| item.visit(parts));
    }
}

impl<T: Carry, const N: usize> Carry for [T; N] {
    fn visit(&mut self, parts: &mut Parts<'_>) {
        self[..].visit(parts);
    }
}

impl<T: Carry> Carry for Vec<T> {
    fn visit(&mut self, parts: &mut Parts<'_>) {
        self[..].visit(parts);
    }
}

impl<T: Carry> Carry for Option<T> {
    fn visit(&mut self, parts: &mut Parts<'_>) {
        self.as_mut_slice().visit(parts);
    }
}

macro_rules! tuples {
    ($(($($item:ident $field:tt),*))+) => {$(
        impl<$($item: Carry),*> Carry for ($($item,)*) {
            fn visit(&mut self, _parts: &mut Parts<'_>) {
                $(self.$field.visit(_parts);)*
            }
        }
    )+};
}
tuples!(() (A 0) (A 0, B 1) (A 0, B 1, C 2) (A 0, B 1, C 2, D 3) (A 0, B 1, C 2, D 3, E 4));

macro_rules! fixed {
    ($($plain:ty)+) => {$(
        impl Carry for $plain {
            fn visit(&mut self, parts: &mut Parts<'_>) {
                parts.fixed(*self);
            }
        }
    )+};
}
fixed!(bool i32 i64 u32 u64 usize f32 f64 DType);
