//! The class of composed layouts, whose inner function is a swizzle, a layout or any callable.

use std::any::Any;
use std::sync::Arc;

use ferrocute::algebra::{Picture, Tree};
use ferrocute::control::{Carry, Parts};
use ferrocute::{
    ComposedLayout, Composition, Inner, InnerFunction, Int, IntTuple, Layout, LayoutLike, OrFail,
    Pred,
};
use pyo3::basic::CompareOp;
use pyo3::prelude::*;

use super::convert::{Slice, mismatch, native};
use super::layout::{PySwizzle, as_layout, compare};
use super::picture::preview;
use super::{Content, FromPython, Object, OrRaise, ToPython};

/// A Python function as a composed layout's inner one.
struct Callable(Py<PyAny>);

impl InnerFunction for Callable {
    fn apply(&self, coordinate: IntTuple) -> IntTuple {
        Python::attach(|py| {
            IntTuple::from_python(&self.0.bind(py).call1((coordinate.into_python(py),)).or_raise())
        })
    }

    fn name(&self) -> String {
        self.0.to_string()
    }
}

/// The Python function of an inner function that is one.
fn callable(inner: &Inner) -> Option<&Py<PyAny>> {
    let Inner::Function(function) = inner else { return None };
    (&**function as &dyn Any).downcast_ref::<Callable>().map(|it| &it.0)
}

impl<'py> FromPython<'py> for Inner {
    fn from_python(object: &Object<'py>) -> Self {
        match as_layout(object) {
            Some(LayoutLike::Plain(layout)) => Inner::Layout(layout),
            Some(LayoutLike::Composed(layout)) => Inner::Swizzled(layout),
            Some(LayoutLike::General(composition)) => Inner::Composition(Arc::new(composition)),
            None if object.is_callable() => {
                Inner::Function(Arc::new(Callable(object.clone().unbind())))
            }
            _ => mismatch("a swizzle, a layout or a function", object),
        }
    }
}

impl<'py> ToPython<'py> for &Inner {
    fn into_python(self, py: Python<'py>) -> Object<'py> {
        match (self, callable(self)) {
            (_, Some(function)) => function.bind(py).clone(),
            (Inner::Layout(layout), _) => layout.clone().into_python(py),
            (Inner::Swizzled(layout), _) => layout.clone().into_python(py),
            (Inner::Composition(composition), _) => Composition::clone(composition).into_python(py),
            _ => ferrocute::refuse!(Unsupported, "{self} is a function of Rust"),
        }
    }
}

/// A composed layout. One that ends in a swizzle has a type of its own, which the hardware's
/// instructions understand.
#[derive(Clone)]
pub(super) enum Composed {
    Swizzled(ComposedLayout),
    General(Composition),
}

impl Composed {
    /// Its layouts and offsets, and the Python function in which it may end.
    pub(super) fn content(&self, py: Python<'_>) -> Content {
        let Composed::General(first) = self else { return Content::new(self.to_string()) };
        let (mut fields, mut composition) = (String::new(), first);
        loop {
            fields += &format!("{} o {} in ", composition.offset, composition.outer);
            match (&composition.inner, callable(&composition.inner)) {
                (Inner::Composition(inner), _) => composition = inner,
                (_, Some(inner)) => return Content { fields, objects: vec![inner.clone_ref(py)] },
                (inner, None) => return Content::new(fields + &inner.to_string()),
            }
        }
    }

    fn outer(&self) -> &Layout {
        match self {
            Composed::Swizzled(it) => &it.layout,
            Composed::General(it) => &it.outer,
        }
    }

    fn offset(&self) -> IntTuple {
        match self {
            Composed::Swizzled(it) => Tree::Leaf(it.offset),
            Composed::General(it) => it.offset.clone(),
        }
    }

    fn equal(&self, other: &Composed) -> Pred {
        let inner = match (self, other) {
            (Composed::Swizzled(x), Composed::Swizzled(y)) => (x.swizzle == y.swizzle).into(),
            (Composed::General(x), Composed::General(y)) => equal_inner(&x.inner, &y.inner),
            _ => false.into(),
        };
        let (x, y) = (self.offset(), other.offset());
        let start = inner & x.congruent(&y) & ferrocute::equal_layouts(self.outer(), other.outer());
        x.leaves().zip(y.leaves()).fold(start, |all, (x, &y)| all & x.equal(y))
    }

    pub(super) fn target(&self) -> LayoutLike {
        match self.clone() {
            Composed::Swizzled(it) => LayoutLike::Composed(it),
            Composed::General(it) => LayoutLike::General(it),
        }
    }
}

fn equal_inner(x: &Inner, y: &Inner) -> Pred {
    let general = |it: &Composition| Composed::General(it.clone());
    match (x, y) {
        (Inner::Layout(x), Inner::Layout(y)) => ferrocute::equal_layouts(x, y),
        (Inner::Swizzled(x), Inner::Swizzled(y)) => {
            Composed::Swizzled(x.clone()).equal(&Composed::Swizzled(y.clone()))
        }
        (Inner::Composition(x), Inner::Composition(y)) => general(x).equal(&general(y)),
        _ => callable(x).zip(callable(y)).is_some_and(|(x, y)| x.is(y)).into(),
    }
}

/// Whether all the integers of a composition are known while tracing. What a function gives is not.
pub(super) fn is_static(Composition { inner, offset, outer }: &Composition) -> bool {
    let is_fixed = |int: &Int| int.as_static().is_some();
    let inner = match inner {
        Inner::Layout(layout) => layout.is_static(),
        Inner::Swizzled(it) => it.layout.is_static() && is_fixed(&it.offset),
        Inner::Composition(composition) => is_static(composition),
        _ => false,
    };
    inner && outer.is_static() && offset.leaves().all(is_fixed)
}

impl Carry for Composed {
    fn visit(&mut self, parts: &mut Parts<'_>) {
        match self {
            Composed::Swizzled(it) => it.visit(parts),
            Composed::General(it) => it.visit(parts),
        }
    }
}

impl std::fmt::Display for Composed {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        match self {
            Composed::Swizzled(it) => it.fmt(f),
            Composed::General(it) => it.fmt(f),
        }
    }
}

/// The function `inner(offset + outer(coordinate))`, counted in elements.
#[pyclass(name = "ComposedLayout", module = "ferrocute.cute", frozen)]
pub(super) struct PyComposedLayout(pub(super) Composed);
wraps!(PyComposedLayout(Composed), "a composed layout");

impl<'py> ToPython<'py> for ComposedLayout {
    fn into_python(self, py: Python<'py>) -> Object<'py> {
        Composed::Swizzled(self).into_python(py)
    }
}

impl<'py> ToPython<'py> for Composition {
    fn into_python(self, py: Python<'py>) -> Object<'py> {
        Composed::General(self).into_python(py)
    }
}

members! { PyComposedLayout, this, py;
    plain {
        fn __richcmp__<'py>(&self, other: &Object<'py>, op: CompareOp) -> PyResult<Object<'py>> {
            compare(other, op, |Self(other)| self.0.equal(other))
        }

        fn __hash__(&self, py: Python<'_>) -> PyResult<u64> {
            super::keys::hash_of(py, self.0.clone(), "a layout")
        }
    }
    properties {
        /// The swizzle, layout or function that is applied last.
        inner => match &this.0 {
            Composed::Swizzled(it) => it.swizzle.into_python(py),
            Composed::General(it) => it.inner.into_python(py),
        };
        /// What is added before the inner function.
        offset => this.0.offset();
        /// The layout, which is applied first.
        outer => this.0.outer().clone();
        /// The extents.
        shape => this.0.outer().shape();
        /// That of the outer layout, but no more than the offset and the inner function keep.
        max_alignment => match &this.0 {
            Composed::Swizzled(ComposedLayout { swizzle, offset, layout }) => {
                let divisors = layout.max_alignment().or_fail() | offset.divisibility();
                1_u64 << divisors.trailing_zeros().min(swizzle.base())
            }
            Composed::General(_) => 1,
        };
        /// Its type in CuTe DSL's notation, for printing.
        r#type => format!("!cute.composed_layout<\"{}\">", this.0);
        /// The layout itself, which is what the tracer works on.
        value => this.0.clone();
        /// Whether it is just its outer layout.
        is_normal => matches!(&this.0, Composed::Swizzled(it)
            if it.swizzle.bits() == 0 && it.offset.as_static() == Some(0));
    }
    special {
        fn __repr__() { this.0.to_string() }
        fn _repr_svg_() {
            match &this.0 {
                Composed::Swizzled(it) => preview(Picture::of_composed(it)),
                Composed::General(_) => None,
            }
        }
        fn __getitem__(index: usize) { this.0.target().transform(|layout| layout.mode(index)) }
    }

    fn __call__(coord: Slice) {
        match (coord.to_int_tuple(), &this.0) {
            (None, it) => it.target().part(|layout| layout.slice_and_offset(coord)).into_python(py),
            (Some(at), Composed::Swizzled(it)) => it.at(at).or_fail().into_python(py),
            // Outside a tensor, a function may give anything.
            (Some(at), Composed::General(it)) => match callable(&it.inner) {
                Some(inner) => inner.bind(py).call1((it.argument(at).into_python(py),)).or_raise(),
                None => it.at(at).into_python(py),
            },
        }
    }
}

functions! { register, py;
    classes: PyComposedLayout;

    /// The function `inner(offset + outer(coordinate))`. `inner` is a swizzle, a layout, another
    /// composed layout or any function of a coordinate.
    fn make_composed_layout(inner: Object<'py>, offset: Object<'py>, outer: Layout) {
        match native::<PySwizzle>(&inner) {
            Some(swizzle) => {
                let offset = Int::from_python(&offset);
                Composed::Swizzled(ComposedLayout::new(swizzle.0, offset, outer).or_fail())
            }
            None => {
                let (inner, offset) = (Inner::from_python(&inner), IntTuple::from_python(&offset));
                Composed::General(Composition::new(inner, offset, outer))
            }
        }
    }
}
