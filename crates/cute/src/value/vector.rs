//! Vector values: a thread's elements, held as values rather than in memory.

use std::fmt;
use std::rc::Rc;

use ferrocute_ir::{DType, Op};
use ferrocute_layout::{self as algebra, IntoCoord, IntoIntTuple, MapIntegers, Tree};

use crate::trace::{Handle, build};
use crate::{Arithmetic, Int, IntTuple, Number, OrFail, Pred, Scalar, ensure, refuse};

/// Scalars of one type in a static shape, counted with the first mode fastest. Operators and math
/// apply to each element, and a scalar operand stands for all.
#[derive(Clone, Copy, derive_more::Debug)]
#[debug("{self}")]
pub struct Vector(Handle<Data>);

struct Data {
    dtype: DType,
    /// Column-major, so it numbers the elements.
    layout: algebra::Layout,
    elements: Rc<[Scalar]>,
    /// See [`Vector::is_row_major`].
    is_row_major: bool,
}

/// An operand of a [`Vector`]'s operations.
#[derive(Clone, Copy, Debug)]
pub enum Elements {
    /// One for each element.
    Each(Vector),
    /// One number that stands for every element.
    All(Number),
}

impl From<Vector> for Elements {
    fn from(vector: Vector) -> Self {
        Elements::Each(vector)
    }
}

impl<T: Into<Number>> From<T> for Elements {
    fn from(number: T) -> Self {
        Elements::All(number.into())
    }
}

impl Elements {
    /// The vector, unless it is one number.
    pub(crate) fn as_vector(self) -> Option<Vector> {
        if let Elements::Each(vector) = self { Some(vector) } else { None }
    }

    /// Combines the operands' elements. One operand at least is a vector. Vectors of different
    /// shapes broadcast as NumPy's do, mode by mode from the last.
    pub fn zip<const N: usize>(
        operands: [Elements; N],
        mut combine: impl FnMut([Number; N]) -> Scalar,
    ) -> Vector {
        let mut vectors = operands.into_iter().filter_map(Elements::as_vector);
        let shapes = vectors.clone().map(|it| it.0.get().layout.shape());
        let Some(shape) = shapes.reduce(|x, y| common_shape(&x, &y)) else {
            refuse!(Type, "one of these operands must be a vector")
        };
        let lifted: IntTuple = shape.lift();
        let is_row_major = vectors.all(Vector::is_row_major);
        let columns = operands.map(|operand| match operand {
            Elements::Each(vector) => Ok(vector.broadcast_to(&lifted).elements()),
            Elements::All(number) => Err(number),
        });
        Vector::new(lifted, is_row_major, |index| {
            combine(columns.each_ref().map(|column| match column {
                Ok(elements) => elements[index].into(),
                Err(number) => *number,
            }))
        })
    }
}

/// The index with the last extent fastest, of the coordinate that `index` is with the first fastest.
fn transposed(mut index: usize, extents: impl Iterator<Item = usize>) -> usize {
    extents.fold(0, |result, extent| {
        let digit = index % extent;
        index /= extent;
        result * extent + digit
    })
}

fn mode_size(mode: &algebra::IntTuple) -> i64 {
    mode.leaves().product()
}

fn common_shape(x: &algebra::IntTuple, y: &algebra::IntTuple) -> algebra::IntTuple {
    let (long, short) = if x.rank() >= y.rank() { (x, y) } else { (y, x) };
    if x == y || (short.rank() == 1 && mode_size(x) == mode_size(y)) {
        return long.clone();
    }
    let mut modes = long.modes().to_vec();
    for (mode, other) in modes.iter_mut().rev().zip(short.modes().iter().rev()) {
        match (mode_size(mode), mode_size(other)) {
            (size, other) if size == other || other == 1 => {}
            (1, _) => *mode = other.clone(),
            _ => refuse!(Layout, "vectors of the shapes {x} and {y} do not broadcast to one shape"),
        }
    }
    Tree::tuple(modes)
}

impl Vector {
    /// The most elements of a vector, and of a tensor that is read or written whole.
    pub const MAX_SIZE: usize = 1 << 16;

    /// The vector whose element at each index is `element(index)`.
    pub fn from_fn(shape: impl IntoIntTuple<Int>, element: impl FnMut(usize) -> Scalar) -> Vector {
        Vector::new(shape.into_int_tuple(), false, element)
    }

    fn new(shape: IntTuple, is_row_major: bool, element: impl FnMut(usize) -> Scalar) -> Vector {
        let layout = static_layout(&shape);
        let elements: Rc<[Scalar]> = (0..layout.size() as usize).map(element).collect();
        let dtype = elements[0].dtype();
        if let Some(odd) = elements.iter().find(|element| element.dtype() != dtype) {
            refuse!(Type, "a vector has one type, and this mixes {dtype} and {}", odd.dtype());
        }
        Vector(Handle::new(Data { dtype, layout, elements, is_row_major }))
    }

    /// The row-major vector of a flat shape whose elements, with the last mode fastest, are
    /// `element(0)`, `element(1)` and so on.
    pub fn from_row_major(shape: &[usize], mut element: impl FnMut(usize) -> Scalar) -> Vector {
        let modes = Tree::tuple(shape.iter().map(|&extent| Tree::Leaf(Int::from(extent))));
        Vector::new(modes, true, |index| element(transposed(index, shape.iter().copied())))
    }

    /// Whether it stands for one of MLIR's vectors, such as CuTe DSL's `cutlass.Vector`, which lie
    /// in memory with the last mode fastest. Only [`Vector::storage`] depends on this, and
    /// operations on each element keep it.
    pub fn is_row_major(self) -> bool {
        self.0.get().is_row_major
    }

    /// The extents of the modes that do not nest.
    pub fn extents(self) -> Vec<usize> {
        self.0.get().layout.shape().leaves().map(|&extent| extent as usize).collect()
    }

    /// The row-major vector with the same element at each flattened coordinate.
    pub fn to_row_major(self) -> Vector {
        let (extents, elements) = (self.extents(), self.elements());
        Vector::from_row_major(&extents, |it| {
            elements[transposed(it, extents.iter().rev().copied())]
        })
    }

    /// The elements with the last mode fastest if it is row-major, and else the first.
    pub fn storage(self) -> Rc<[Scalar]> {
        let elements = self.elements();
        if !self.is_row_major() {
            return elements;
        }
        let extents = self.extents();
        (0..elements.len())
            .map(|it| elements[transposed(it, extents.iter().rev().copied())])
            .collect()
    }

    /// The vector whose elements are all `value`.
    pub fn full(shape: impl IntoIntTuple<Int>, value: Scalar) -> Vector {
        Vector::from_fn(shape, |_| value)
    }

    /// The type of the elements.
    pub fn dtype(self) -> DType {
        self.0.get().dtype
    }

    /// The shape.
    pub fn shape(self) -> IntTuple {
        self.0.get().layout.shape().lift()
    }

    /// The elements in order.
    pub fn elements(self) -> Rc<[Scalar]> {
        self.0.get().elements.clone()
    }

    /// The elements of a mask, which must be truth values.
    pub(crate) fn as_mask(self) -> Vec<Pred> {
        let is_mask = self.dtype() == DType::Bool;
        ensure!(is_mask, Type, "a mask holds truth values, and {self} does not");
        self.elements().iter().map(|&it| it.into()).collect()
    }

    /// The element at an index or coordinate. One that is known only at run time costs a
    /// selection for each element, and gives the first if it is out of range.
    pub fn at(self, coordinate: impl IntoIntTuple<Int>) -> Scalar {
        let data = self.0.get();
        let index = data.layout.lift::<Int>().at(coordinate).or_fail();
        self.element(index)
    }

    fn element(self, index: Int) -> Scalar {
        let elements = self.elements();
        let Some(index) = index.as_static() else {
            let others = elements.iter().enumerate().skip(1);
            return others.fold(elements[0], |rest, (i, &it)| index.equal(i).select(it, rest));
        };
        let element = usize::try_from(index).ok().and_then(|index| elements.get(index));
        *element.unwrap_or_else(|| {
            refuse!(Value, "index {index} is outside a vector of the shape {}", self.shape())
        })
    }

    /// The modes where the coordinate keeps, at the position that it gives to the others.
    pub fn slice(self, coordinate: impl IntoCoord<Int>) -> Vector {
        let layout = self.0.get().layout.lift::<Int>();
        let (start, kept) = layout.slice_and_offset(coordinate).or_fail();
        let start = *start.as_leaf().expect("the strides are integers");
        Vector::from_fn(kept.shape(), |index| self.element(start + kept.at(index).or_fail()))
    }

    /// Puts the elements, in order, into another shape of the same size.
    pub fn reshape(self, shape: impl IntoIntTuple<Int>) -> Vector {
        let (shape, elements) = (shape.into_int_tuple(), self.elements());
        ensure!(
            static_layout(&shape).size() as usize == elements.len(),
            Layout,
            "a vector of the shape {} does not fit the shape {shape}",
            self.shape()
        );
        Vector::from_fn(shape, |index| elements[index])
    }

    /// Repeats the modes of size 1, and the whole for modes in front, to fill a shape.
    pub fn broadcast_to(self, shape: impl IntoIntTuple<Int>) -> Vector {
        let (shape, data) = (shape.into_int_tuple(), self.0.get());
        let (own, target) = (data.layout.shape(), static_layout(&shape).shape());
        if own == target {
            return self;
        }
        let size = mode_size(&target);
        ensure!(
            mode_size(&common_shape(&own, &target)) == size,
            Layout,
            "a vector of the shape {own} does not broadcast to the shape {target}"
        );
        if mode_size(&own) == size {
            return self.reshape(shape);
        }
        let sizes: Vec<_> = target.modes().iter().map(mode_size).collect();
        let mut strides = vec![0; sizes.len()];
        let mut step = data.elements.len() as i64;
        for (stride, mode) in strides.iter_mut().rev().zip(own.modes().iter().rev()) {
            step /= mode_size(mode);
            *stride = if mode_size(mode) == 1 { 0 } else { step };
        }
        let source: algebra::Layout = algebra::Layout::new(sizes, strides).or_fail();
        Vector::from_fn(shape, |index| data.elements[source.at(index).or_fail() as usize])
    }

    /// Applies a function to each element.
    pub fn map(self, mut function: impl FnMut(Scalar) -> Scalar) -> Vector {
        let elements = self.elements();
        Vector::new(self.shape(), self.is_row_major(), |index| function(elements[index]))
    }

    /// Converts each element, as [`Scalar::to`] does.
    pub fn to(self, dtype: DType) -> Vector {
        self.map(|element| element.to(dtype))
    }

    /// For a vector of truth values: `then` where one holds, else `otherwise`.
    pub fn select(self, then: impl Into<Elements>, otherwise: impl Into<Elements>) -> Vector {
        Elements::zip([self.into(), then.into(), otherwise.into()], |[condition, x, y]| {
            Pred::from(condition.expect(DType::Bool)).select(x, y)
        })
    }

    /// Combines all elements, pairwise: with `Add` their sum, with `Max` the greatest.
    pub fn reduce(self, op: Arithmetic) -> Scalar {
        reduce(op, &self.elements())
    }

    /// Combines along the modes where the profile has an index, and keeps those where it has `..`.
    pub fn reduce_modes(self, op: Arithmetic, profile: impl IntoCoord<Int>) -> Vector {
        self.combine_modes(profile, |elements| reduce(op, elements))
    }

    /// Keeps the modes where the profile has `..`. `combine` makes one value of the elements along
    /// the others.
    pub fn combine_modes(
        self,
        profile: impl IntoCoord<Int>,
        mut combine: impl FnMut(&[Scalar]) -> Scalar,
    ) -> Vector {
        let (profile, data) = (profile.into_coord(), self.0.get());
        let kept = algebra::Layout::slice(&data.layout, profile.map_integers(&mut |_| 0)).or_fail();
        let combined = data.layout.dice(profile.map_integers(&mut |_| 0)).or_fail();
        let steps: Vec<_> = (0..combined.size()).map(|step| combined.at(step).or_fail()).collect();
        Vector::from_fn(kept.shape().lift::<Int>(), |index| {
            let start = kept.at(index).or_fail();
            let along = steps.iter().map(|step| data.elements[(start + step) as usize]);
            combine(&along.collect::<Vec<_>>())
        })
    }

    /// Reinterprets the bits as elements of another type, the first element lowest. The shape
    /// becomes flat if the width changes.
    pub fn bit_cast(self, dtype: DType) -> Vector {
        let (from, elements) = (self.dtype(), self.elements());
        if from.element_bits() == dtype.element_bits() {
            return self.map(|element| element.bit_cast(dtype));
        }
        let bits = elements.len() * from.element_bits() as usize;
        ensure!(
            bits.is_multiple_of(dtype.bits() as usize) && ![from, dtype].contains(&DType::Bool),
            Type,
            "the bits of {self} cannot be read as {dtype}"
        );
        if self.is_row_major() {
            let storage = self.storage();
            let cast = Vector::from_fn([storage.len()], |it| storage[it]).bit_cast(dtype);
            return cast.to_row_major();
        }
        if from.is_packed() {
            let half = |index: usize| Scalar::pure(Op::Pack, [elements[index]], DType::U8) & 15;
            let bytes = Vector::from_fn([bits / 8], |it| half(2 * it) | (half(2 * it + 1) << 4));
            return bytes.bit_cast(dtype);
        }
        if dtype.is_packed() {
            let bytes = self.bit_cast(DType::U8).elements();
            let half = |index: usize| bytes[index / 2] >> (index % 2 * 4) as i32;
            return Vector::from_fn([bits / 4], |it| Scalar::pure(Op::Pack, [half(it)], dtype));
        }
        Vector::from_fn([bits / dtype.bits() as usize], |index| {
            if from.bits() > dtype.bits() {
                let each = (from.bits() / dtype.bits()) as usize;
                let part = (index % each) as u8;
                return build([elements[index / each]], |it, [x]| it.extract(x, part, dtype));
            }
            let each = (dtype.bits() / from.bits()) as usize;
            packed(&elements[index * each..][..each]).bit_cast(dtype)
        })
    }
}

/// The bits of 1, 2, 4 or 8 values, side by side.
fn packed(parts: &[Scalar]) -> Scalar {
    let &[a, b, ref rest @ ..] = parts else { return parts[0] };
    let whole = DType::integer(a.dtype().bits() * parts.len() as u32, false).expect("they fit");
    match *rest {
        [] => Scalar::pure(Op::Pack, [a, b], whole),
        [c, d] => Scalar::pure(Op::Pack, [a, b, c, d], whole),
        _ => packed(&[packed(&parts[..4]), packed(&parts[4..])]),
    }
}

fn reduce(op: Arithmetic, elements: &[Scalar]) -> Scalar {
    use Arithmetic::*;
    ensure!(
        matches!(op, Add | Mul | Min | Max | And | Or | Xor),
        Value,
        "`{op:?}` is no reduction"
    );
    pairwise(elements, &|x, y| op.apply(x, y))
}

/// Combines one or more elements as a balanced tree.
pub(crate) fn pairwise(elements: &[Scalar], combine: &impl Fn(Scalar, Scalar) -> Scalar) -> Scalar {
    match elements.split_at(elements.len() / 2) {
        ([], only) => only[0],
        (left, right) => combine(pairwise(left, combine), pairwise(right, combine)),
    }
}

fn static_layout(shape: &IntTuple) -> algebra::Layout {
    let Some(fixed) = shape.to_static() else {
        refuse!(Layout, "a vector's shape must be static, and {shape} is not";
            "cut the tensor into static tiles first")
    };
    let layout = algebra::Layout::column_major(fixed).or_fail();
    ensure!((1..=Vector::MAX_SIZE as i64).contains(&layout.size()), Limit,
        "a vector has 1 to {} elements, and the shape {shape} has {}",
        Vector::MAX_SIZE, layout.size();
        "share the work among threads, or loop over smaller tiles");
    layout
}

impl fmt::Display for Vector {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let Some(data) = self.0.try_get() else { return f.write_str("tensor_value<expired>") };
        let (size, shape) = (data.elements.len(), data.layout.shape());
        write!(f, "tensor_value<vector<{size}x{}> o {shape}>", data.dtype)
    }
}
