//! CuTe DSL's rules for its two kinds of [`Vector`]. The Python face uses them.
//!
//! A `TensorSSA`, or tensor value, is column-major, and broadcasts by adding modes at its end. A
//! `cutlass.Vector` is [row-major](Vector::is_row_major), broadcasts and is indexed as NumPy's
//! arrays are, and gives its type to a number beside it.

use ferrocute_ir::DType;
use ferrocute_layout::{Coord, Index, Tree};

use crate::promotion::{self, Operator, assign, convert};
use crate::{
    Arithmetic, Elements, Int, IntTuple, Number, OrFail, Pred, Scalar, Shape, Vector, ensure,
};

/// Converts each element for storing as `dtype`, by the rule of [`assign`].
pub fn assign_elements(elements: Elements, dtype: DType) -> Elements {
    match elements {
        Elements::Each(vector) => vector.map(|element| assign(element.into(), dtype)).into(),
        Elements::All(number) => assign(number, dtype).into(),
    }
}

/// Pads a shape with modes of size 1 at its end, where CuTe DSL broadcasts.
fn padded(vector: Vector, target: &IntTuple) -> Vector {
    let shape = vector.shape();
    match shape.rank() < target.rank() && shape.size().as_static() != target.size().as_static() {
        true => vector.reshape(shape.append_to_rank(Tree::Leaf(1.into()), target.rank()).or_fail()),
        false => vector,
    }
}

/// Applies a function to numbers, or to each element if an operand is a tensor value.
pub fn elementwise<const N: usize>(
    operands: [Elements; N],
    function: impl Fn([Number; N]) -> Number,
) -> Elements {
    let vectors = operands.into_iter().filter_map(Elements::as_vector);
    let Some(widest) = vectors.clone().map(Vector::shape).max_by_key(IntTuple::rank) else {
        return Elements::All(function(operands.map(|operand| match operand {
            Elements::All(number) => number,
            Elements::Each(_) => unreachable!("there is no vector"),
        })));
    };
    // An exact integer counts as an `i32` if it fits one, and beside floats.
    let is_row_major = vectors.clone().all(Vector::is_row_major);
    let has_float = vectors.map(Vector::dtype).any(DType::is_float);
    let operands = operands.map(|operand| match operand {
        Elements::Each(vector) if !is_row_major => padded(vector, &widest).into(),
        Elements::All(Number::Int(int)) if !has_float => int.to_scalar().into(),
        number => number,
    });
    Elements::zip(operands, |numbers| promotion::scalar(function(numbers))).into()
}

/// Repeats the modes of size 1, and the whole for modes at the end, to fill a shape.
pub fn broadcast(vector: Vector, shape: IntTuple) -> Vector {
    padded(vector, &shape).broadcast_to(shape)
}

/// `vector op other` for each element, or `other op vector` if the operator is reflected.
pub fn apply(op: Operator, vector: Vector, other: Elements, is_reflected: bool) -> Elements {
    let dtype = vector.dtype();
    let takes =
        |number| dtype.is_float() || dtype != DType::Bool && !matches!(number, Number::Float(_));
    let other = match other {
        Elements::All(number) if vector.is_row_major() && takes(number) => {
            convert(number, dtype).into()
        }
        other => other,
    };
    let operands = if is_reflected { [other, vector.into()] } else { [vector.into(), other] };
    elementwise(operands, |[x, y]| op.apply_to_elements(x, y))
}

/// `x` where the condition holds, else `y`. A literal beside a float takes that float's type.
pub fn select(condition: Elements, x: Elements, y: Elements) -> Elements {
    elementwise([condition, x, y], |[condition, x, y]| {
        let condition = Pred::from(condition.to(DType::Bool));
        match (x, y) {
            (Number::Scalar(typed), Number::Float(_) | Number::Integer(_))
            | (Number::Float(_) | Number::Integer(_), Number::Scalar(typed))
                if typed.dtype().is_float() =>
            {
                condition.select(x, y).into()
            }
            _ => promotion::select(condition, x, y),
        }
    })
}

/// How the elements of a vector are combined.
#[derive(Clone, Copy, Debug)]
pub struct Reduction {
    /// Sums and products are computed in the elements' order.
    pub op: Arithmetic,
    /// The value that the elements are combined with, if there is one.
    pub initial: Option<Number>,
    /// Whether a NaN wins in `Min` and `Max`. Otherwise it loses to a number.
    pub propagates_nan: bool,
}

impl Reduction {
    /// Combines along the modes where the profile has an index, and then with `accumulator`.
    pub fn apply(
        self,
        vector: Vector,
        profile: Coord<Int>,
        accumulator: Option<Elements>,
    ) -> Elements {
        let combine = |elements: &[Scalar]| self.combine(elements);
        let combined = match profile {
            Tree::Leaf(Index::Keep) => Elements::from(vector),
            Tree::Leaf(_) => combine(&vector.storage()).into(),
            _ if vector.is_row_major() => {
                vector.combine_modes(profile, combine).to_row_major().into()
            }
            _ => vector.combine_modes(profile, combine).into(),
        };
        let pair = |pair: [Number; 2]| combine(&pair.map(|it| convert(it, vector.dtype()))).into();
        accumulator.map_or(combined, |accumulator| elementwise([accumulator, combined], pair))
    }

    fn combine(self, elements: &[Scalar]) -> Scalar {
        let (first, rest) = match self.initial {
            Some(initial) => (convert(initial, elements[0].dtype()), elements),
            None => (elements[0], &elements[1..]),
        };
        let extreme: fn(Scalar, Scalar) -> Scalar = match self.op {
            Arithmetic::Min if self.propagates_nan => |x, y| x.minimum(y),
            Arithmetic::Max if self.propagates_nan => |x, y| x.maximum(y),
            op => return rest.iter().fold(first, |result, &it| op.apply(result, it)),
        };
        if rest.is_empty() { first } else { extreme(crate::value::pairwise(rest, &extreme), first) }
    }
}

/// The profile of a reduction that combines some modes of a vector and keeps the others.
pub fn profile_of(vector: Vector, modes: &[i64]) -> Coord<Int> {
    let rank = vector.shape().rank();
    let (modes, all) = (Vec::from_iter(modes.iter().map(|&it| from_end(it, rank))), 0..rank as i64);
    ensure!(
        modes.iter().all(|it| all.contains(it)),
        Value,
        "{vector} has not all of the modes {modes:?}"
    );
    let index = |mode| if modes.contains(&mode) { Index::At(0.into()) } else { Index::Keep };
    match all.clone().all(|mode| modes.contains(&mode)) {
        true => Tree::Leaf(Index::At(0.into())),
        false => Tree::tuple(all.map(|mode| Tree::Leaf(index(mode)))),
    }
}

/// The element at a coordinate, or the vector of the modes that it keeps.
pub fn index(vector: Vector, coordinate: Coord<Int>) -> Elements {
    match coordinate.to_int_tuple() {
        Some(Tree::Leaf(at)) if vector.is_row_major() => {
            ensure!(vector.extents().len() == 1, Value, "{vector} needs an index for each mode");
            let size = vector.elements().len();
            vector.at(at.as_static().map_or(at, |at| from_end(at, size).into())).into()
        }
        Some(position) => vector.at(position).into(),
        None => vector.slice(coordinate).into(),
    }
}

/// The part of a row-major vector that has the listed indices along each of its modes.
pub fn gather(vector: Vector, indices: &[Vec<usize>]) -> Vector {
    let offsets = indices.iter().zip(vector.extents()).fold(vec![0], |outer, (own, extent)| {
        outer.iter().flat_map(|outer| own.iter().map(move |it| outer * extent + it)).collect()
    });
    let (shape, storage) = (Vec::from_iter(indices.iter().map(Vec::len)), vector.storage());
    Vector::from_row_major(&shape, |index| storage[offsets[index]])
}

/// An index of which a negative one counts from the end, as in Python.
pub fn from_end(index: i64, extent: usize) -> i64 {
    if index < 0 { index + extent as i64 } else { index }
}

/// The vector as a `cutlass.Vector`, as MLIR sees it: a tensor value is one row.
pub fn as_row_major(vector: Vector) -> Vector {
    match vector.is_row_major() {
        true => vector,
        false => vector.reshape([vector.elements().len()]).to_row_major(),
    }
}
