//! The classes of layouts, swizzles and basis strides.

use ferrocute::algebra::{self, Basis, MapIntegers, Picture, Step, Swizzle, Tree};
use ferrocute::{
    Int, IntTuple, Layout, LayoutLike, OrFail, Pred, TensorLayout, equal_layouts, refuse,
};
use pyo3::basic::CompareOp;
use pyo3::exceptions::PyIndexError;
use pyo3::prelude::*;

use super::composed::PyComposedLayout;
use super::convert::{Slice, mismatch, native};
use super::keys::hash_of;
use super::picture::preview;
use super::{FromPython, Object, OrRaise, PyTensor, TensorBase, ToPython, traced};

/// A map from coordinates to offsets, written `shape:stride`.
#[pyclass(name = "Layout", module = "ferrocute.cute", frozen)]
pub(crate) struct PyLayout(pub(crate) Layout);
wraps!(PyLayout(Layout), "a layout");

impl<'py> ToPython<'py> for &algebra::Layout {
    fn into_python(self, py: Python<'py>) -> Object<'py> {
        self.lift::<Int>().into_python(py)
    }
}

/// `==` or `!=` with another object of the same class: Python's `bool` if that is known now.
pub(super) fn compare<'py, T>(
    other: &Object<'py>,
    op: CompareOp,
    equal: impl FnOnce(&T) -> Pred,
) -> PyResult<Object<'py>>
where
    T: pyo3::PyClass<Frozen = pyo3::pyclass::boolean_struct::True> + Sync,
{
    let py = other.py();
    let (Some(other), CompareOp::Eq | CompareOp::Ne) = (native::<T>(other), op) else {
        return Ok(py.NotImplemented().into_bound(py));
    };
    traced(py, || {
        let holds = equal(other) ^ matches!(op, CompareOp::Ne);
        holds.as_static().map_or_else(|| holds.into_python(py), |holds| holds.into_python(py))
    })
}

members! { PyLayout, this, py;
    plain {
        fn __richcmp__<'py>(&self, other: &Object<'py>, op: CompareOp) -> PyResult<Object<'py>> {
            compare(other, op, |other: &Self| equal_layouts(&self.0, &other.0))
        }

        fn __hash__(&self, py: Python<'_>) -> PyResult<u64> {
            hash_of(py, self.0.clone(), "a layout")
        }

        fn __getitem__(&self, index: isize) -> PyResult<Self> {
            let index = if index < 0 { index + self.0.rank() as isize } else { index };
            let mode = self.0.mode(index as usize);
            mode.map(PyLayout).map_err(|error| PyIndexError::new_err(error.to_string()))
        }
    }
    properties {
        /// The extents.
        shape => this.0.shape();
        /// The strides.
        stride => this.0.stride();
        /// The most elements, side by side, that the offsets provably come in aligned runs of.
        max_alignment => this.0.max_alignment().or_fail();
        /// Its type in CuTe DSL's notation, for printing.
        r#type => format!("!cute.layout<\"{}\">", this.0);
    }
    special {
        fn __repr__() { this.0.to_string() }
        fn _repr_svg_() { preview(Picture::of_layout(&this.0)) }
    }

    fn __call__(coord: Slice) {
        match coord.to_int_tuple() {
            Some(position) => this.0.crd2idx(position).or_fail().into_python(py),
            None => this.0.slice(coord).or_fail().into_python(py),
        }
    }

    /// The coordinate that has this offset, nested as the shape is.
    fn get_hier_coord(idx: Int) { this.0.get_hier_coord(idx).or_fail() }

    /// The coordinate that has this offset, with one integer for each top-level mode.
    fn get_flat_coord(idx: Int) { this.0.get_flat_coord(idx).or_fail() }
}

/// `Swizzle(b, m, s)` flips `b` bits of an offset, from bit `m` up, by those `s` places higher.
/// In a composed layout it acts on element offsets, and on a pointer it acts on byte addresses.
#[pyclass(name = "Swizzle", module = "ferrocute.cute", frozen, eq, hash)]
#[derive(PartialEq, Hash)]
pub(super) struct PySwizzle(pub(super) Swizzle);
wraps!(PySwizzle(Swizzle), "a swizzle");

members! { PySwizzle, this, py;
    plain {
        #[new]
        fn new(py: Python<'_>, b: i64, m: i64, s: i64) -> PyResult<Self> {
            traced(py, || PySwizzle(Swizzle::new(b, m, s).or_fail()))
        }

        /// One of TMA's, on byte addresses: "none", "s32b", "s64b" or "s128b".
        #[staticmethod]
        fn from_name(name: &Object<'_>) -> PyResult<Self> {
            traced(name.py(), || {
                let name = String::from_python(name);
                let bits = ["none", "s32b", "s64b", "s128b"].iter().position(|&it| it == name);
                let bits = bits.unwrap_or_else(|| refuse!(Value, "no swizzle is called {name}"));
                PySwizzle(Swizzle::new(bits as i64, 4, 3).or_fail())
            })
        }
    }
    properties {
        /// How many bits can flip.
        num_bits => this.0.bits();
        /// How many low bits are neither read nor changed.
        num_base => this.0.base();
        /// How far above the flipped bits the bits that are read lie.
        num_shift => i64::from(this.0.shift());
    }
    special {
        fn __repr__() { this.0.to_string() }
        fn _repr_svg_() { preview(Picture::of_swizzle(this.0)) }
    }

    fn __call__(offset: Int) { this.0.apply(offset) }
}

/// A stride that steps along one mode of a coordinate, written `value@mode`.
#[pyclass(name = "ScaledBasis", module = "ferrocute.cute", frozen)]
pub(super) struct PyBasis(pub(super) Step<Int>);

impl PyBasis {
    fn times(&self, factor: Int) -> Step<Int> {
        Step { scale: self.0.scale * factor, ..self.0 }
    }
}

members! { PyBasis, this, py;
    plain {
        #[new]
        fn new(value: &Object<'_>, mode: &Object<'_>) -> PyResult<Self> {
            traced(value.py(), || {
                let basis = Basis::new(&Vec::from_python(mode)).or_fail();
                PyBasis(Step { scale: Int::from_python(value), basis })
            })
        }

        fn __richcmp__<'py>(&self, other: &Object<'py>, op: CompareOp) -> PyResult<Object<'py>> {
            compare(other, op, |Self(it)| self.0.scale.equal(it.scale) & (self.0.basis == it.basis))
        }

        fn __hash__(&self, py: Python<'_>) -> PyResult<u64> {
            hash_of(py, self.0.scale, "a stride")
        }

        /// The path to the mode, outermost first.
        #[getter]
        fn mode(&self) -> Vec<usize> {
            self.0.basis.path().iter().map(|&index| index.into()).collect()
        }
    }
    properties {
        /// How far one step goes.
        value => this.0.scale;
    }
    special {
        fn __repr__() { this.0.to_string() }
        fn __mul__(factor: Int) { this.times(factor) }
        fn __rmul__(factor: Int) { this.times(factor) }
    }

    /// Whether its value is known while tracing.
    fn is_static() { this.0.scale.as_static().is_some() }
}

impl<'py> FromPython<'py> for Step<Int> {
    fn from_python(object: &Object<'py>) -> Self {
        native::<PyBasis>(object).map_or_else(|| Step::integer(Int::from_python(object)), |it| it.0)
    }
}

impl<'py> ToPython<'py> for Step<Int> {
    fn into_python(self, py: Python<'py>) -> Object<'py> {
        match self.as_integer() {
            Some(stride) => stride.into_python(py),
            None => Bound::new(py, PyBasis(self)).or_raise().into_any(),
        }
    }
}

/// A layout, a composed layout, or a shape that stands for its column-major layout.
impl<'py> FromPython<'py> for TensorLayout {
    fn from_python(object: &Object<'py>) -> Self {
        match as_layout(object) {
            Some(LayoutLike::Composed(composed)) => composed.into(),
            Some(LayoutLike::Plain(layout)) => layout.into(),
            Some(LayoutLike::General(it)) => refuse!(Layout, "memory cannot be reserved for {it}";
                "reserve it in a plain layout, and give its pointer to `make_tensor`"),
            _ => ferrocute::column_major(IntTuple::from_python(object)).into(),
        }
    }
}

/// The layout or tensor that an object is. Outside a trace, a tensor argument is its layout.
pub(super) fn as_layout(object: &Object<'_>) -> Option<LayoutLike> {
    let outside = || {
        let [shape, stride] = ["shape", "stride"].map(|name| object.getattr(name).or_raise());
        ferrocute::layout(IntTuple::from_python(&shape), Tree::<Step<_>>::from_python(&stride))
    };
    (native::<PyTensor>(object).map(|it| LayoutLike::Tensor(it.0)))
        .or_else(|| native::<PyLayout>(object).map(|it| LayoutLike::Plain(it.0.clone())))
        .or_else(|| native::<PyComposedLayout>(object).map(|it| it.target()))
        .or_else(|| {
            let is_outside = object.is_instance_of::<TensorBase>() && !ferrocute::is_tracing();
            is_outside.then(|| LayoutLike::Plain(outside()))
        })
}

impl<'py> FromPython<'py> for LayoutLike {
    fn from_python(object: &Object<'py>) -> Self {
        as_layout(object).unwrap_or_else(|| mismatch("a layout or a traced tensor", object))
    }
}

impl<'py> ToPython<'py> for LayoutLike {
    fn into_python(self, py: Python<'py>) -> Object<'py> {
        match self {
            LayoutLike::Plain(layout) => layout.into_python(py),
            LayoutLike::Composed(composed) => composed.into_python(py),
            LayoutLike::General(composition) => composition.into_python(py),
            LayoutLike::Tensor(tensor) => tensor.into_python(py),
        }
    }
}

exports! { register; classes: PyLayout, PySwizzle, PyBasis; }
