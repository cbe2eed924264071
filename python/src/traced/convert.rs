//! Conversions between Python's objects and the tracer's values.

use ferrocute::algebra::{Coord, Index, MAX_DEPTH, Tile, Tiler, Tree};
use ferrocute::{Int, ensure, refuse};
use pyo3::prelude::*;
use pyo3::types::{PyList, PyString, PyTuple};
use pyo3::{IntoPyObjectExt, PyClass};

use super::layout::PyLayout;
use super::{Object, OrRaise, guarded, traced};

/// What a Python object can become. It unwinds on a mistake, so it runs inside `traced`.
pub(crate) trait FromPython<'py> {
    fn from_python(object: &Object<'py>) -> Self;
}

/// What can become a Python object. It unwinds on a mistake, so it runs inside `traced`.
pub(crate) trait ToPython<'py> {
    fn into_python(self, py: Python<'py>) -> Object<'py>;
}

/// [`FromPython`], outside `traced`.
pub(crate) fn extract<'py, T: FromPython<'py>>(object: &Object<'py>) -> PyResult<T> {
    traced(object.py(), || T::from_python(object))
}

/// [`ToPython`], outside `traced`.
pub(crate) fn to_python<'py>(py: Python<'py>, value: impl ToPython<'py>) -> PyResult<Object<'py>> {
    guarded(|| value.into_python(py))
}

/// The Rust value of an object, if it has this class.
pub(super) fn native<'a, T>(object: &'a Object<'_>) -> Option<&'a T>
where
    T: PyClass<Frozen = pyo3::pyclass::boolean_struct::True> + Sync,
{
    object.cast::<T>().ok().map(Bound::get)
}

/// Refuses an object that is not what `wanted` describes.
pub(super) fn mismatch(wanted: &str, object: &Object<'_>) -> ! {
    let class = object.get_type().name().or_raise();
    let shown = object.str().map_or_else(|_| String::new(), |text| text.to_string());
    let shown: String = shown.chars().take(120).collect();
    refuse!(Type, "expected {wanted} here, and got {shown} of the type {class}")
}

/// An attribute of an object, converted.
pub(super) fn field<'py, T: FromPython<'py>>(object: &Object<'py>, name: &str) -> T {
    T::from_python(&object.getattr(name).or_raise())
}

/// The items of a tuple or a list.
pub(super) fn items<'py>(object: &Object<'py>) -> Option<Bound<'py, PyTuple>> {
    match object.cast::<PyTuple>() {
        Ok(tuple) => Some(tuple.clone()),
        Err(_) => object.cast::<PyList>().ok().map(|list| list.to_tuple()),
    }
}

impl<'py> FromPython<'py> for Object<'py> {
    fn from_python(object: &Object<'py>) -> Self {
        object.clone()
    }
}

impl<'py, T: FromPython<'py>> FromPython<'py> for Option<T> {
    fn from_python(object: &Object<'py>) -> Self {
        (!object.is_none()).then(|| T::from_python(object))
    }
}

impl<'py, T: ToPython<'py>> ToPython<'py> for Option<T> {
    fn into_python(self, py: Python<'py>) -> Object<'py> {
        self.map_or_else(|| ().into_python(py), |value| value.into_python(py))
    }
}

/// The instance itself, as the methods of `members!` have it.
impl<'py, T: PyClass> ToPython<'py> for &PyRef<'py, T> {
    fn into_python(self, py: Python<'py>) -> Object<'py> {
        self.into_bound_py_any(py).or_raise()
    }
}

impl<'py> ToPython<'py> for () {
    fn into_python(self, py: Python<'py>) -> Object<'py> {
        py.None().into_bound(py)
    }
}

/// A tuple, a list, or one item by itself.
impl<'py, T: FromPython<'py>> FromPython<'py> for Vec<T> {
    fn from_python(object: &Object<'py>) -> Self {
        match items(object) {
            Some(items) => items.iter().map(|item| T::from_python(&item)).collect(),
            None => vec![T::from_python(object)],
        }
    }
}

/// A tuple or a list of exactly so many items.
impl<'py, T: FromPython<'py>, const N: usize> FromPython<'py> for [T; N] {
    fn from_python(object: &Object<'py>) -> Self {
        let items = Vec::from_python(object).try_into();
        items.unwrap_or_else(|_| mismatch(&format!("{N} values"), object))
    }
}

/// A tuple.
impl<'py, T: ToPython<'py>> ToPython<'py> for Vec<T> {
    fn into_python(self, py: Python<'py>) -> Object<'py> {
        let items: Vec<_> = self.into_iter().map(|item| item.into_python(py)).collect();
        PyTuple::new(py, items).or_raise().into_any()
    }
}

impl<'py, A: ToPython<'py>, B: ToPython<'py>> ToPython<'py> for (A, B) {
    fn into_python(self, py: Python<'py>) -> Object<'py> {
        vec![self.0.into_python(py), self.1.into_python(py)].into_python(py)
    }
}

impl<'py, T: FromPython<'py>> FromPython<'py> for Tree<T> {
    fn from_python(object: &Object<'py>) -> Self {
        fn walk<'py, T: FromPython<'py>>(object: &Object<'py>, depth: usize) -> Tree<T> {
            let Some(items) = items(object) else { return Tree::Leaf(T::from_python(object)) };
            ensure!(depth < MAX_DEPTH, Limit, "tuples nest at most {MAX_DEPTH} deep here");
            Tree::tuple(items.iter().map(|item| walk(&item, depth + 1)))
        }
        walk(object, 0)
    }
}

impl<'py, T: ToPython<'py> + Clone> ToPython<'py> for Tree<T> {
    fn into_python(self, py: Python<'py>) -> Object<'py> {
        match self {
            Tree::Leaf(leaf) => leaf.into_python(py),
            Tree::Tuple(modes) => modes.to_vec().into_python(py),
        }
    }
}

impl<'py> FromPython<'py> for Index<Int> {
    fn from_python(object: &Object<'py>) -> Self {
        let is_colon = |slice: &Bound<'py, pyo3::types::PySlice>| {
            ["start", "stop", "step"].iter().all(|part| slice.getattr(part).or_raise().is_none())
        };
        match object.is_none() || object.cast().is_ok_and(is_colon) {
            true => Index::Keep,
            false => Index::At(Int::from_python(object)),
        }
    }
}

impl<'py> FromPython<'py> for Tile<Int> {
    fn from_python(object: &Object<'py>) -> Self {
        match native::<PyLayout>(object) {
            Some(layout) => Tile::Layout(layout.0.clone()),
            None if object.is_none() => Tile::Keep,
            None => Tile::Extent(Int::from_python(object)),
        }
    }
}

impl<'py> ToPython<'py> for Tile<Int> {
    fn into_python(self, py: Python<'py>) -> Object<'py> {
        match self {
            Tile::Extent(extent) => extent.into_python(py),
            Tile::Layout(layout) => layout.into_python(py),
            Tile::Keep => ().into_python(py),
        }
    }
}

/// A coordinate in which `None` keeps a mode.
pub(super) type Slice = Coord<Int>;
/// What a layout is tiled by.
pub(super) type Tiles = Tiler<Int>;

impl<'py> FromPython<'py> for bool {
    fn from_python(object: &Object<'py>) -> Self {
        object.is_truthy().or_raise()
    }
}

/// A string, or the name of an enumeration's member.
impl<'py> FromPython<'py> for String {
    fn from_python(object: &Object<'py>) -> Self {
        let name = object.getattr("_name_").unwrap_or_else(|_| object.clone());
        let text = name.cast::<PyString>().unwrap_or_else(|_| mismatch("a string", object));
        text.to_cow().or_raise().into_owned()
    }
}

macro_rules! static_integers {
    ($($integer:ty)+) => {$(
        impl<'py> FromPython<'py> for $integer {
            fn from_python(object: &Object<'py>) -> Self {
                let value = Int::from_python(object).expect_static();
                value.try_into().unwrap_or_else(|_| refuse!(Value, "{value} is out of range here"))
            }
        }
    )+};
}
static_integers!(i64 u32 u64 usize);

macro_rules! plain_results {
    ($($plain:ty),+) => {$(
        impl<'py> ToPython<'py> for $plain {
            fn into_python(self, py: Python<'py>) -> Object<'py> {
                self.into_bound_py_any(py).or_raise()
            }
        }
    )+};
}
plain_results!(bool, i64, i128, u32, u64, usize, f64, String, &str, Object<'py>);
