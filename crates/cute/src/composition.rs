//! Composed layouts whose inner function is more than a swizzle: a layout, or any function.

use std::any::Any;
use std::fmt;
use std::sync::Arc;

use ferrocute_layout::{IntoIntTuple, Offset, Result, Tree};

use crate::control::{Carry, Leaf, Parts};
use crate::{ComposedLayout, Int, IntTuple, Layout, OrFail, Print, Printer};

/// A function from coordinates to coordinates, which is traced anew for each one. It may read
/// memory.
pub trait InnerFunction: Any + Send + Sync {
    /// The image of a coordinate or of an index.
    fn apply(&self, coordinate: IntTuple) -> IntTuple;

    /// What messages and printed layouts call it.
    fn name(&self) -> String {
        "function".to_owned()
    }
}

impl<F: Fn(IntTuple) -> IntTuple + Send + Sync + 'static> InnerFunction for F {
    fn apply(&self, coordinate: IntTuple) -> IntTuple {
        self(coordinate)
    }
}

/// What a [`Composition`] applies last.
#[derive(Clone, derive_more::Display)]
#[non_exhaustive]
pub enum Inner {
    /// A layout.
    Layout(Layout),
    /// A layout that ends in a swizzle.
    Swizzled(ComposedLayout),
    /// Another composition.
    Composition(Arc<Composition>),
    /// Any function.
    #[display("{}", _0.name())]
    Function(Arc<dyn InnerFunction>),
}

impl Inner {
    /// The inner function that a closure computes.
    pub fn function(function: impl Fn(IntTuple) -> IntTuple + Send + Sync + 'static) -> Self {
        Inner::Function(Arc::new(function))
    }

    /// Whether applying it runs a function of the user's, which may read memory.
    pub(crate) fn calls_function(&self) -> bool {
        match self {
            Inner::Composition(composition) => composition.inner.calls_function(),
            _ => matches!(self, Inner::Function(_)),
        }
    }

    /// The image of a coordinate or of an index.
    pub fn apply(&self, coordinate: IntTuple) -> IntTuple {
        match self {
            Inner::Layout(layout) => layout.crd2idx(coordinate).or_fail(),
            Inner::Swizzled(layout) => Tree::Leaf(layout.at(coordinate).or_fail()),
            Inner::Composition(composition) => composition.at(coordinate),
            Inner::Function(function) => function.apply(coordinate),
        }
    }
}

/// CuTe's general `ComposedLayout`: the function `inner(offset + outer(c))`. Whatever reshapes or
/// slices the domain acts on `outer` and `offset` alone.
///
/// ```
/// # use ferrocute_cute::*;
/// let squares = Inner::function(|index| index.map(|&it| it * it));
/// let layout = Composition::new(squares, 1, row_major((2, 4)));
/// assert_eq!(layout.at((1, 2)).to_string(), "49");
/// ```
#[derive(Clone, Debug, derive_more::Display)]
#[display("{inner} o {offset} o {outer}")]
pub struct Composition {
    /// Applied last.
    pub inner: Inner,
    /// Added to what `outer` gives: an integer, or a coordinate if its strides are basis elements.
    pub offset: IntTuple,
    /// Applied first.
    pub outer: Layout,
}

impl Composition {
    /// `inner o offset o outer`. An offset of 0 suits every outer layout.
    pub fn new(inner: Inner, offset: impl IntoIntTuple<Int>, outer: Layout) -> Self {
        let offset = offset.into_int_tuple().plus(&outer.crd2idx(0).or_fail()).or_fail();
        Composition { inner, offset, outer }
    }

    /// What the inner function is given for a coordinate.
    pub fn argument(&self, coordinate: impl IntoIntTuple<Int>) -> IntTuple {
        self.offset.plus(&self.outer.crd2idx(coordinate).or_fail()).or_fail()
    }

    /// The image of a coordinate.
    pub fn at(&self, coordinate: impl IntoIntTuple<Int>) -> IntTuple {
        self.inner.apply(self.argument(coordinate))
    }

    /// Applies an operation on the domain, such as a divide.
    pub fn transform(&self, operation: impl FnOnce(&Layout) -> Result<Layout>) -> Self {
        Composition { outer: operation(&self.outer).or_fail(), ..self.clone() }
    }

    /// Applies an operation that picks a part, such as a slice. Its offset goes in before `inner`.
    pub fn part(&self, operation: impl FnOnce(&Layout) -> Result<(Offset<Int>, Layout)>) -> Self {
        let (offset, outer) = operation(&self.outer).or_fail();
        Composition { offset: self.offset.plus(&offset).or_fail(), outer, ..self.clone() }
    }
}

impl Carry for Inner {
    fn visit(&mut self, parts: &mut Parts<'_>) {
        match self {
            Inner::Layout(layout) => layout.visit(parts),
            Inner::Swizzled(layout) => layout.visit(parts),
            Inner::Composition(composition) => Arc::make_mut(composition).visit(parts),
            Inner::Function(function) => {
                let address = Arc::as_ptr(function).cast::<()>();
                parts.fixed(format_args!("{} at {address:p}", function.name()));
            }
        }
    }
}

/// Visits a composition's offset, whose divisibility matters as an extent's does.
pub(crate) fn visit_offset(offset: &mut IntTuple, parts: &mut Parts<'_>) {
    parts.fixed(format_args!("{}", offset.repeat_like('?')));
    *offset = offset.map(|&int| parts.leaf(Leaf::Extent(int)).to_int());
}

impl Carry for Composition {
    fn visit(&mut self, parts: &mut Parts<'_>) {
        self.inner.visit(parts);
        visit_offset(&mut self.offset, parts);
        self.outer.visit(parts);
    }
}

impl Print for Composition {
    fn print_to(&self, printer: &mut Printer) {
        match &self.inner {
            Inner::Layout(layout) => printer.value(layout),
            Inner::Swizzled(layout) => printer.value(layout),
            Inner::Composition(composition) => printer.value(&**composition),
            Inner::Function(function) => printer.text(&function.name()),
        };
        printer.text(" o ").value(&self.offset).text(" o ").value(&self.outer);
    }
}

impl fmt::Debug for Inner {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        fmt::Display::fmt(self, f)
    }
}
