//! The class `TensorSSA`, which is also `cutlass.Vector`. Its rules are in [`tensor_ssa`].

use ferrocute::algebra::{Index, Tree};
use ferrocute::promotion::{self, Operator, convert, with_signedness};
use ferrocute::tensor_ssa::{self, Reduction, as_row_major, from_end};
use ferrocute::{Arithmetic, DType, Elements, IntTuple, Number, Scalar, Vector, ensure, refuse};
use pyo3::prelude::*;
use pyo3::sync::PyOnceLock;
use pyo3::types::{PySlice, PyType};

use super::convert::{Slice, field, mismatch, native};
use super::numeric::Conversion;
use super::{FromPython, Object, OrRaise, PyTensor, ToPython, as_number, traced};

/// A thread's elements in a static shape, held as values. Operators apply to each element.
///
/// The class is also `cutlass.Vector`. Such a vector is row-major, broadcasts and slices as NumPy's
/// arrays do, and gives its type to a number beside it.
#[pyclass(name = "TensorSSA", module = "ferrocute.cute", frozen)]
pub(crate) struct PyVector(pub(crate) Vector);
wraps!(PyVector(Vector), "a TensorSSA");

static VECTOR_TYPE: PyOnceLock<Py<PyType>> = PyOnceLock::new();

fn as_elements(object: &Object<'_>) -> Option<Elements> {
    native::<PyVector>(object)
        .map(|it| it.0.into())
        .or_else(|| as_number(object).map(Elements::All))
}

impl<'py> FromPython<'py> for Elements {
    fn from_python(object: &Object<'py>) -> Self {
        as_elements(object).unwrap_or_else(|| mismatch("a number or a TensorSSA", object))
    }
}

impl<'py> ToPython<'py> for Elements {
    fn into_python(self, py: Python<'py>) -> Object<'py> {
        match self {
            Elements::Each(vector) => vector.into_python(py),
            Elements::All(number) => number.into_python(py),
        }
    }
}

/// Truth values, from a tensor or a tensor value.
pub(super) struct Mask(pub(super) Vector);

impl<'py> FromPython<'py> for Mask {
    fn from_python(object: &Object<'py>) -> Self {
        let loaded = native::<PyTensor>(object).map(|tensor| tensor.0.load());
        Mask(loaded.unwrap_or_else(|| Vector::from_python(object)).to(DType::Bool))
    }
}

/// The operation that `cute.ReductionOp` or a word names.
fn reduction(name: &str) -> Arithmetic {
    match &*name.to_uppercase() {
        "ADD" => Arithmetic::Add,
        "MUL" => Arithmetic::Mul,
        "MIN" => Arithmetic::Min,
        "MAX" => Arithmetic::Max,
        op => {
            refuse!(Value, "{op} is no reduction"; "use ADD, MUL, MIN or MAX of cute.ReductionOp")
        }
    }
}

/// An element, or the vector that a slice or a coordinate with `None` keeps.
fn item(vector: Vector, index: &Object<'_>) -> Elements {
    let parts = Vec::<Object<'_>>::from_python(index);
    if !vector.is_row_major() || !parts.iter().any(|it| it.is_instance_of::<PySlice>()) {
        return tensor_ssa::index(vector, Slice::from_python(index));
    }
    let extents = vector.extents();
    ensure!(
        parts.len() == extents.len(),
        Value,
        "{index} has not one item for each mode of {vector}"
    );
    let picks = parts.iter().zip(extents).map(|(part, extent)| {
        let (start, step, count) = match part.cast::<PySlice>() {
            Ok(slice) => slice
                .indices(extent as isize)
                .map(|it| (it.start, it.step, it.slicelength))
                .or_raise(),
            Err(_) => (from_end(i64::from_python(part), extent) as isize, 1, 1),
        };
        ensure!(
            count > 0 && (0..extent as isize).contains(&start),
            Value,
            "{part} picks nothing of a mode of {extent} elements"
        );
        Vec::from_iter((0..count as isize).map(|it| (start + it * step) as usize))
    });
    tensor_ssa::gather(vector, &Vec::from_iter(picks)).into()
}

/// Reinterprets a vector's bits as another type, unless that is not given.
fn retyped(vector: Vector, dtype: Option<&Object<'_>>) -> Vector {
    let dtype = dtype.map(DType::from_python).filter(|&it| it != vector.dtype());
    dtype.map_or(vector, |dtype| vector.map(|it| it.bit_cast(dtype)))
}

impl PyVector {
    fn unary<'py>(&self, py: Python<'py>, op: fn(Scalar) -> Scalar) -> PyResult<Object<'py>> {
        traced(py, || self.0.map(op).into_python(py))
    }

    fn binary<'py>(
        &self,
        op: Operator,
        other: &Object<'py>,
        is_reflected: bool,
    ) -> PyResult<Object<'py>> {
        let py = other.py();
        traced(py, || match as_elements(other) {
            Some(other) => tensor_ssa::apply(op, self.0, other, is_reflected).into_python(py),
            None => py.NotImplemented().into_bound(py),
        })
    }
}

members_with_operators! { PyVector, this, py;
    plain {
        #[new]
        #[pyo3(signature = (value, shape = None, dtype = None, *, loc = None, ip = None))]
        fn new(
            value: &Object<'_>, shape: Option<&Object<'_>>, dtype: Option<&Object<'_>>,
            loc: Option<&Object<'_>>, ip: Option<&Object<'_>>,
        ) -> PyResult<Self> {
            traced(value.py(), || {
                let vector = Vector::from_python(value);
                let shaped = |shape| vector.reshape(IntTuple::from_python(shape));
                PyVector(retyped(shape.map_or_else(|| as_row_major(vector), shaped), dtype))
            })
        }

        /// The tensor value with the elements of a `cutlass.Vector`, which fill a shape, by default the
        /// vector's, with its last mode fastest.
        #[staticmethod]
        #[pyo3(signature = (value, *, dtype = None, shape = None, loc = None, ip = None))]
        fn from_vector(
            value: &Object<'_>, dtype: Option<&Object<'_>>, shape: Option<&Object<'_>>,
            loc: Option<&Object<'_>>, ip: Option<&Object<'_>>,
        ) -> PyResult<Self> {
            traced(value.py(), || {
                let vector = as_row_major(Vector::from_python(value));
                let shape = shape.map_or_else(|| vector.shape(), IntTuple::from_python);
                let (extents, storage) = (vector.reshape(shape.clone()).extents(), vector.storage());
                let vector = Vector::from_row_major(&extents, |index| storage[index]);
                PyVector(retyped(vector.reshape(shape), dtype))
            })
        }

        /// The `cutlass.Vector` of some numbers, converted to a type.
        #[staticmethod]
        #[pyo3(signature = (scalars, dtype, *, loc = None, ip = None))]
        fn from_elements(
            scalars: &Object<'_>, dtype: &Object<'_>,
            loc: Option<&Object<'_>>, ip: Option<&Object<'_>>,
        ) -> PyResult<Self> {
            traced(dtype.py(), || {
                let (numbers, dtype) = (Vec::<Number>::from_python(scalars), DType::from_python(dtype));
                PyVector(Vector::from_row_major(&[numbers.len()], |index| convert(numbers[index], dtype)))
            })
        }

        fn __bool__(&self, py: Python<'_>) -> PyResult<bool> {
            traced(py, || refuse!(Type, "{} has no single truth value", self.0;
                "use cute.where, cute.any_ or cute.all_"))
        }

        fn __hash__(&self, py: Python<'_>) -> PyResult<isize> {
            super::keys::refuse_key(py, "a tensor value")
        }
    }
    properties {
        /// The extents.
        shape => this.0.shape();
        /// The type of the elements.
        dtype => this.0.dtype();
        /// The type of the elements.
        element_type => this.0.dtype();
        /// Its `ir.VectorType`. That of a tensor value is one row.
        r#type => {
            let extents = if this.0.is_row_major() { this.0.extents() } else { vec![this.0.elements().len()] };
            let class = VECTOR_TYPE.import(py, "ferrocute._types.vector_type", "VectorType").or_raise();
            class.call1((extents, this.0.dtype().into_python(py))).or_raise()
        };
    }
    special {
        fn __repr__() {
            let shown = this.0.to_string();
            match shown.rsplit_once(" o ") {
                Some((kind, _)) => format!("{kind} o {}>", this.0.shape().into_python(py)),
                None => shown,
            }
        }
        fn __iter__() {
            this.0.storage().to_vec().into_python(py).try_iter().or_raise().into_any()
        }
        fn __getitem__(index: Object<'py>) { item(this.0, &index) }
    }

    /// Converts each element.
    fn to(dtype: Conversion) { this.0.map(|element| dtype.apply(element.into())) }

    /// Reinterprets the bits as elements of another type.
    fn bitcast(dtype: DType) { this.0.bit_cast(dtype) }

    /// Puts the elements, in order, into another shape of the same size.
    fn reshape(shape: IntTuple) { this.0.reshape(shape) }

    /// Repeats the modes of size 1, and the whole for modes at the end, to fill a shape.
    fn broadcast_to(target_shape: IntTuple) { tensor_ssa::broadcast(this.0, target_shape) }

    /// Combines `init_val` and the elements along the modes where the profile is not `None`. A
    /// profile of one integer gives a number, and so does "add", "mul", "min" or "max" alone, in
    /// which a NaN loses to a number. With such a word, `dim` lists the only modes to combine, and
    /// `acc` is combined with the result.
    fn reduce(
        ;
        op: String = "add".to_owned(), init_val: Option<Number> = None,
        reduction_profile: Option<Slice> = None, dim: Option<Vec<i64>> = None,
        acc: Option<Elements> = None, fastmath: bool = false
    ) {
        let _ = fastmath;
        let profile = dim.map(|dim| tensor_ssa::profile_of(this.0, &dim)).or(reduction_profile);
        // Python's `None` is a profile too, which keeps every mode.
        let whole = || Tree::Leaf(if init_val.is_some() { Index::Keep } else { Index::At(0.into()) });
        let propagates_nan = init_val.is_some() || !["min", "max"].contains(&&*op);
        let reduction = Reduction { op: reduction(&op), initial: init_val, propagates_nan };
        reduction.apply(this.0, profile.unwrap_or_else(whole), acc)
    }

    /// The `cutlass.Vector` with the same element at each coordinate. A shape that nests needs
    /// `force_flatten`.
    fn to_vector(; force_flatten: bool = false) {
        ensure!(force_flatten || this.0.shape().depth() <= 1, Value,
            "the shape of {} nests", this.0; "pass `force_flatten=True`");
        this.0.to_row_major()
    }

    /// `op(self, other)`, or with `flip`, `op(other, self)`, for one of Python's operators.
    fn apply_op(op: Object<'py>, other: Object<'py>; flip: bool = false) {
        let own = this.0.into_python(py);
        op.call1(if flip { (other, own) } else { (own, other) }).or_raise()
    }

    /// Reinterprets integers as signed or as unsigned. Other elements stay as they are.
    fn with_signedness(signed: Option<bool>) { this.0.map(|it| with_signedness(it, signed)) }

    /// The row of its elements, with truth values as `Int8`, as memory holds them.
    fn ir_value_int8() {
        as_row_major(if this.0.dtype() == DType::Bool { this.0.to(DType::I8) } else { this.0 })
    }

    /// The number of elements.
    fn numel() { this.0.elements().len() }

    /// The elements, with the first mode fastest, or for a `cutlass.Vector` the last.
    fn to_elements() { this.0.storage().to_vec() }

    /// The value itself, which is what the tracer works on.
    fn ir_value() { this.0 }
}

/// A tensor value with the shape of a tensor or of another, and by default with its type.
fn filled(like: &Object<'_>, value: Number, dtype: Option<DType>) -> Vector {
    let shape: IntTuple = field(like, "shape");
    Vector::full(shape, convert(value, dtype.unwrap_or_else(|| field(like, "element_type"))))
}

functions! { register, py;
    classes: PyVector;

    /// The tensor value whose elements are all `fill_value`.
    fn full(shape: IntTuple, fill_value: Number; dtype: DType = promotion::dtype_of(fill_value)) {
        Vector::full(shape, convert(fill_value, dtype))
    }

    /// A tensor value of `fill_value`, with the shape of `a` and by default with its type.
    fn full_like(a: Object<'py>, fill_value: Number; dtype: Option<DType> = None) {
        filled(&a, fill_value, dtype)
    }

    /// A tensor value of zeros, with the shape of `a` and by default with its type.
    fn zeros_like(a: Object<'py>; dtype: Option<DType> = None) { filled(&a, 0.into(), dtype) }

    /// A tensor value of ones, with the shape of `a` and by default with its type.
    fn ones_like(a: Object<'py>; dtype: Option<DType> = None) { filled(&a, 1.into(), dtype) }

    /// `x` where the condition holds, else `y`. A literal takes the type of the other if it can.
    fn r#where(cond: Elements, x: Elements, y: Elements) { tensor_ssa::select(cond, x, y) }

    /// Whether any element is not zero.
    fn any_(x: Mask) { x.0.reduce(Arithmetic::Or) }

    /// Whether no element is zero.
    fn all_(x: Mask) { x.0.reduce(Arithmetic::And) }
}
