//! The elements of a row that one thread handles at once.

use ferrocute::prelude::*;

use super::float;
use super::plan::ACCESS_BYTES;

/// `steps` vectors of `width` neighbouring elements. A vector is inside the row or outside, whole.
#[derive(Clone)]
pub(super) struct Chunk {
    /// Its row, which exists even if all vectors are outside.
    pub row: Int,
    /// Which of the thread's chunks of the row it is.
    pub round: Int,
    /// The column of its first element.
    first: Int,
    width: i64,
    /// The columns from one vector to the next.
    pitch: i64,
    is_inside: Vec<Pred>,
    /// Whether its vectors of a matrix are aligned, which cannot be proved.
    pub is_aligned: bool,
}

impl Chunk {
    /// The chunk of a row of which `length` elements count.
    pub fn new(row: Int, length: Int, first: Int, [width, steps, pitch]: [i64; 3]) -> Self {
        let left = (length - first).min(steps * pitch);
        let is_inside = (0..steps).map(|step| left.greater(step * pitch)).collect();
        Chunk { row, round: 0.into(), first, width, pitch, is_inside, is_aligned: false }
    }

    pub fn shape(&self) -> [i64; 2] {
        [self.width, self.is_inside.len() as i64]
    }

    /// Whether each element is inside.
    pub fn mask(&self) -> Vector {
        Vector::from_fn(self.shape(), |index| self.is_inside[index / self.width as usize].into())
    }

    /// Whether each vector is inside.
    pub fn vector_mask(&self) -> Vector {
        Vector::from_fn(self.is_inside.len(), |step| self.is_inside[step].into())
    }

    /// Whether each element is in this column.
    pub fn is_at(&self, column: Int) -> Vector {
        let end = self.shape()[1] * self.pitch;
        let distance = (column - self.first).max(-1).min(end);
        Vector::from_fn(self.shape(), |index| {
            let (step, within) = (index as i64 / self.width, index as i64 % self.width);
            distance.equal(step * self.pitch + within).into()
        })
    }

    /// Its part of a matrix, or of a vector with an element for each column.
    pub fn of(&self, tensor: Tensor) -> Tensor {
        let line = if tensor.rank() == 2 { tensor.slice((self.row, ..)) } else { tensor };
        let stride = line.stride(0);
        let iterator = line.iterator().offset(&IntTuple::Leaf(self.first * stride));
        let part =
            Tensor::from_iterator(iterator, layout(self.shape(), (stride, stride * self.pitch)));
        match self.is_aligned && tensor.rank() == 2 {
            true => Tensor::new(part.pointer().assume_aligned(ACCESS_BYTES as u32), part.layout()),
            false => part,
        }
    }

    /// Its elements of a tensor as `f32`, with zeros outside.
    pub fn read(&self, tensor: Tensor) -> Vector {
        self.of(tensor).load_if(self.mask()).to(DType::F32)
    }

    pub fn write(&self, tensor: Tensor, values: Vector) {
        self.of(tensor).store_if(self.mask(), values.to(tensor.dtype()));
    }

    /// The sum of the values that are inside.
    pub fn sum(&self, values: Vector) -> Scalar {
        self.reduce(Arithmetic::Add, values, 0.0)
    }

    /// The greatest of the values that are inside, and at least the least finite `f32`.
    pub fn max(&self, values: Vector) -> Scalar {
        self.reduce(Arithmetic::Max, values, f32::MIN).max(f32::MIN)
    }

    /// A vector is combined in order, so that a sum of products becomes multiply-adds.
    fn reduce(&self, op: Arithmetic, values: Vector, outside: f32) -> Scalar {
        let elements = values.elements();
        let vector = |step: usize| {
            let own = elements.chunks(self.width as usize).nth(step).expect("the shapes agree");
            let all = own[1..].iter().fold(own[0], |all, &next| op.apply(all, next));
            self.is_inside[step].select(all, float(outside))
        };
        Vector::from_fn(self.is_inside.len(), vector).reduce(op)
    }
}
