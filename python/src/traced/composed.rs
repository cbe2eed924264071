//! The class of composed layouts, whose inner function is a swizzle, a layout or any callable.

use std::any::Any;
use std::sync::Arc;

use ferrocute::algebra::{Picture, Tree};
use ferrocute::{
    ComposedLayout, Composition, Inner, InnerFunction, Int, IntTuple, Layout, LayoutLike, OrFail,
    Pred, equal_layouts,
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

impl<'py> ToPython<'py> for Inner {
    fn into_python(self, py: Python<'py>) -> Object<'py> {
        match self {
            _ if let Some(function) = callable(&self) => function.bind(py).clone(),
            Inner::Layout(layout) => layout.into_python(py),
            Inner::Swizzled(_) | Inner::Composition(_) => {
                Bound::new(py, PyComposedLayout(self)).or_raise().into_any()
            }
            _ => ferrocute::refuse!(Unsupported, "{self} is a function of Rust"),
        }
    }
}

impl<'py> ToPython<'py> for ComposedLayout {
    fn into_python(self, py: Python<'py>) -> Object<'py> {
        Inner::Swizzled(self).into_python(py)
    }
}

impl<'py> ToPython<'py> for Composition {
    fn into_python(self, py: Python<'py>) -> Object<'py> {
        Inner::Composition(Arc::new(self)).into_python(py)
    }
}

/// The layouts and offsets of a composed layout, and the Python function in which it may end.
pub(super) fn content(mut inner: &Inner, py: Python<'_>) -> Content {
    let mut fields = String::new();
    while let Inner::Composition(composition) = inner {
        fields += &format!("{} o {} in ", composition.offset, composition.outer);
        inner = &composition.inner;
    }
    match callable(inner) {
        Some(function) => Content { fields, objects: vec![function.clone_ref(py)] },
        None => Content::new(fields + &inner.to_string()),
    }
}

fn equal(x: &Inner, y: &Inner) -> Pred {
    match (x, y) {
        (Inner::Layout(x), Inner::Layout(y)) => equal_layouts(x, y),
        (Inner::Swizzled(x), Inner::Swizzled(y)) => {
            Pred::from(x.swizzle == y.swizzle)
                & equal_layouts(&x.layout, &y.layout)
                & x.offset.equal(y.offset)
        }
        (Inner::Composition(x), Inner::Composition(y)) => {
            let inner = equal(&x.inner, &y.inner) & x.offset.congruent(&y.offset);
            let offsets = x.offset.leaves().zip(y.offset.leaves());
            offsets.fold(inner & equal_layouts(&x.outer, &y.outer), |all, (x, &y)| all & x.equal(y))
        }
        _ => callable(x).zip(callable(y)).is_some_and(|(x, y)| x.is(y)).into(),
    }
}

/// Whether all the integers of a layout are known while tracing. What a function gives is not.
pub(super) fn is_static(layout: &Inner) -> bool {
    let is_fixed = |int: &Int| int.as_static().is_some();
    match layout {
        Inner::Layout(layout) => layout.is_static(),
        Inner::Swizzled(it) => it.layout.is_static() && is_fixed(&it.offset),
        Inner::Composition(it) => {
            is_static(&it.inner) && it.outer.is_static() && it.offset.leaves().all(is_fixed)
        }
        _ => false,
    }
}

/// The function `inner(offset + outer(coordinate))`, counted in elements.
// It is `Swizzled`, which the hardware's instructions understand, or else a `Composition`.
#[pyclass(name = "ComposedLayout", module = "ferrocute.cute", frozen)]
pub(super) struct PyComposedLayout(pub(super) Inner);

impl PyComposedLayout {
    pub(super) fn target(&self) -> LayoutLike {
        match &self.0 {
            Inner::Swizzled(it) => LayoutLike::Composed(it.clone()),
            _ => LayoutLike::General(self.composition().clone()),
        }
    }

    /// What it is, unless it ends in a swizzle.
    fn composition(&self) -> &Composition {
        let Inner::Composition(it) = &self.0 else { unreachable!("it has no other form") };
        it
    }
}

members! { PyComposedLayout, this, py;
    plain {
        fn __richcmp__<'py>(&self, other: &Object<'py>, op: CompareOp) -> PyResult<Object<'py>> {
            compare(other, op, |Self(other)| equal(&self.0, other))
        }

        fn __hash__(&self, py: Python<'_>) -> PyResult<u64> {
            super::keys::hash_of(py, self.0.clone(), "a layout")
        }
    }
    properties {
        /// The swizzle, layout or function that is applied last.
        inner => match &this.0 {
            Inner::Swizzled(it) => it.swizzle.into_python(py),
            _ => this.composition().inner.clone().into_python(py),
        };
        /// What is added before the inner function.
        offset => match &this.0 {
            Inner::Swizzled(it) => Tree::Leaf(it.offset),
            _ => this.composition().offset.clone(),
        };
        /// The layout, which is applied first.
        outer => this.target().layout();
        /// The extents.
        shape => this.target().layout().shape();
        /// That of the outer layout, but no more than the offset and the inner function keep.
        max_alignment => match &this.0 {
            Inner::Swizzled(ComposedLayout { swizzle, offset, layout }) => {
                let divisors = layout.max_alignment().or_fail() | offset.divisibility();
                1_u64 << divisors.trailing_zeros().min(swizzle.base())
            }
            _ => 1,
        };
        /// Its type in CuTe DSL's notation, for printing.
        r#type => format!("!cute.composed_layout<\"{}\">", this.0);
        /// The layout itself, which is what the tracer works on.
        value => this.0.clone();
        /// Whether it is just its outer layout.
        is_normal => matches!(&this.0, Inner::Swizzled(it)
            if it.swizzle.bits() == 0 && it.offset.as_static() == Some(0));
    }
    special {
        fn __repr__() { this.0.to_string() }
        fn _repr_svg_() {
            match &this.0 {
                Inner::Swizzled(it) => preview(Picture::of_composed(it)),
                _ => None,
            }
        }
        fn __getitem__(index: usize) { this.target().transform(|layout| layout.mode(index)) }
    }

    fn __call__(coord: Slice) {
        match (coord.to_int_tuple(), &this.0) {
            (None, _) => this.target().part(|layout| layout.slice_and_offset(coord)).into_python(py),
            // Outside a tensor, a function may give anything.
            (Some(at), Inner::Composition(it)) if let Some(inner) = callable(&it.inner) => {
                inner.bind(py).call1((it.argument(at).into_python(py),)).or_raise()
            }
            (Some(at), layout) => layout.apply(at).into_python(py),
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
                Inner::Swizzled(ComposedLayout::new(swizzle.0, offset, outer).or_fail())
            }
            None => {
                let (inner, offset) = (Inner::from_python(&inner), IntTuple::from_python(&offset));
                Inner::Composition(Arc::new(Composition::new(inner, offset, outer)))
            }
        }
    }
}
