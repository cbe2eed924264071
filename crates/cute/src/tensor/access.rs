//! Reading and writing a tensor's elements, by the widest accesses that are proved to be aligned.

use ferrocute_ir::DType;
use ferrocute_layout::{IntoIntTuple, Tree};

use super::{Addresses, TensorIterator, Transfer};
use crate::control::for_each;
use crate::gpu::CacheHints;
use crate::{
    Elements, Int, IntTuple, Layout, Memory, Number, OrFail, Pointer, Scalar, Tensor, Vector,
    ensure, refuse,
};

/// Outside registers, a copy or fill of more elements than this becomes a loop.
const MAX_UNROLLED: i64 = 1024;

impl Tensor {
    /// The element at an index or coordinate. Nothing checks the bounds at run time.
    pub fn at(self, coordinate: impl IntoIntTuple<Int>) -> Scalar {
        Addresses::of(self.element(coordinate)).load(&[0])[0]
    }

    /// Sets the element at an index or coordinate.
    pub fn set(self, coordinate: impl IntoIntTuple<Int>, value: impl Into<Number>) {
        let value = value.into().expect(self.dtype());
        Addresses::of(self.element(coordinate)).store(&[0], &[value]);
    }

    /// The pointer to the element at an index or coordinate.
    pub fn pointer_to(self, coordinate: impl IntoIntTuple<Int>) -> Pointer {
        self.pointer();
        let coordinate = exact_where_wide(coordinate.into_int_tuple(), &self.layout());
        match self.iterator() {
            iterator @ TensorIterator::Composed { .. } => {
                iterator.at(&self.layout().crd2idx(coordinate).or_fail()).element(0.into())
            }
            iterator => iterator.element(self.layout().at(coordinate).or_fail()),
        }
    }

    pub(super) fn element(self, coordinate: impl IntoIntTuple<Int>) -> Tensor {
        Tensor::new(self.pointer_to(coordinate), Layout::unit())
    }

    /// The element of an [identity](Tensor::identity) tensor at an index or coordinate.
    pub fn coordinate(self, coordinate: impl IntoIntTuple<Int>) -> IntTuple {
        let offset = self.layout().crd2idx(coordinate).or_fail();
        let TensorIterator::Coordinate(found) = self.iterator().at(&offset) else {
            refuse!(Type, "{self} holds numbers, not coordinates"; "read one with `at`")
        };
        found
    }

    /// For an [identity](Tensor::identity) tensor of static shape: whether each of its coordinates
    /// lies inside a shape.
    pub fn within(self, shape: impl IntoIntTuple<Int>) -> Vector {
        use crate::Shape;
        let shape = shape.into_int_tuple();
        Vector::from_fn(self.shape(), |index| self.coordinate(index).within(&shape).into())
    }

    /// All elements, as a value. The shape must be static.
    pub fn load(self) -> Vector {
        self.load_with(CacheHints::default())
    }

    /// Loads all elements, with hints for the caches. The shape must be static.
    pub fn load_with(self, hints: CacheHints) -> Vector {
        let addresses = Addresses::of(self).with_hints(hints);
        let elements = addresses.load(&Vec::from_iter(0..addresses.all.len()));
        Vector::from_fn(self.shape(), |index| elements[index])
    }

    /// The elements where the mask holds, and zero for the others, which are not read.
    pub fn load_if(self, mask: Vector) -> Vector {
        let registers = self.registers_of_shape();
        registers.fill(Scalar::new(self.dtype(), 0));
        registers.copy_from_if(mask, self);
        registers.load()
    }

    /// Sets all elements from a vector of the same size and type.
    pub fn store(self, values: Vector) {
        self.store_with(CacheHints::default(), values);
    }

    /// Stores a vector of the same size and type, with hints for the caches.
    pub fn store_with(self, hints: CacheHints, values: Vector) {
        let (addresses, elements) = (Addresses::of(self).with_hints(hints), values.elements());
        ensure!(addresses.all.len() == elements.len(), Layout, "{values} does not fit {self}");
        ensure!(values.dtype() == self.dtype(), Type, "{values} cannot be stored in {self}";
            "convert it with `to`");
        addresses.store(&Vec::from_iter(0..elements.len()), &elements);
    }

    /// Sets the elements where the mask holds.
    pub fn store_if(self, mask: Vector, values: impl Into<Elements>) {
        let registers = self.registers_of_shape();
        match values.into() {
            Elements::Each(values) => registers.store(values),
            Elements::All(value) => registers.fill(value),
        }
        self.copy_from_if(mask, registers);
    }

    /// Sets all elements to one value.
    pub fn fill(self, value: impl Into<Number>) {
        let value = value.into().expect(self.dtype());
        match self.loop_mode() {
            Some(mode) => {
                for_each(self.extent(mode), |index| self.at_mode(mode, index).fill(value))
            }
            None if self.size().as_static() == Some(0) => {}
            None => self.store(Vector::full(self.shape(), value)),
        }
    }

    /// Sets each element to the one with the same index in a tensor of the same size and type.
    /// The two must not overlap.
    pub fn copy_from(self, source: Tensor) {
        Transfer::default().copy(source, self);
    }

    /// Copies a tensor's elements by index, with cache hints for each side in global memory.
    pub fn copy_from_with(self, hints: CacheHints, source: Tensor) {
        Transfer { hints, ..Transfer::default() }.copy(source, self);
    }

    /// Copies a tensor's elements by index where the mask holds. The others are neither read nor
    /// written.
    pub fn copy_from_if(self, mask: Vector, source: Tensor) {
        Transfer::default().unrolled(source, self, Some(&mask.as_mask()));
    }

    /// Registers in which elements that are side by side in this tensor are so too.
    fn registers_of_shape(self) -> Tensor {
        if self.composition().is_some() {
            return Tensor::registers(self.shape(), self.dtype());
        }
        let like = self.layout().make_layout_like().or_fail();
        match like.leaves().all(|mode| !mode.stride.is_zero() || mode.extent.as_static() == Some(1))
        {
            true => Tensor::registers_in(&like, self.dtype()),
            false => Tensor::registers(self.shape(), self.dtype()),
        }
    }

    /// The mode to loop over, if the tensor is too large or not static: one of run-time size, else
    /// the one that is furthest from being contiguous.
    pub(super) fn loop_mode(self) -> Option<usize> {
        let is_small = self.size().as_static().is_some_and(|size| size <= MAX_UNROLLED);
        if is_small || self.pointer().memory() == Memory::Register {
            return None;
        }
        let modes = self.layout().modes().enumerate().collect::<Vec<_>>();
        let modes = modes.into_iter().filter(|(_, mode)| mode.size().as_static() != Some(1));
        let least_stride = |mode: &Layout| {
            mode.leaves()
                .map(|leaf| leaf.stride.scale.as_static().map_or(u64::MAX, i64::unsigned_abs))
                .min()
        };
        modes
            .max_by_key(|(_, mode)| (mode.size().as_static().is_none(), least_stride(mode)))
            .map(|it| it.0)
    }

    /// The other modes, at one position of a mode.
    pub(super) fn at_mode(self, mode: usize, index: Int) -> Tensor {
        self.part(|layout| {
            let offset = layout.mode(mode)?.crd2idx(index)?;
            let unit = Layout::unit();
            Ok((offset, if layout.depth() == 0 { unit } else { layout.replace(mode, &unit)? }))
        })
    }
}

/// A coordinate with the exact value of each [extent](crate::extent) that indexes a plain mode of 64
/// bits.
fn exact_where_wide(coordinate: IntTuple, layout: &Layout) -> IntTuple {
    fn widen(coordinate: &IntTuple, shape: &IntTuple) -> IntTuple {
        match (coordinate, shape) {
            (Tree::Leaf(index), _) => match Vec::from_iter(shape.leaves())[..] {
                [size] if !size.stored().facts().fits(DType::I32) => {
                    Tree::Leaf(index.stored().exact().to_int())
                }
                _ => coordinate.clone(),
            },
            _ if coordinate.rank() != shape.rank() => coordinate.clone(),
            _ => {
                Tree::tuple(coordinate.modes().iter().zip(shape.modes()).map(|(x, y)| widen(x, y)))
            }
        }
    }
    let may_wrap = coordinate.leaves().any(|it| it.stored().unchecked().is_some());
    if may_wrap { widen(&coordinate, &layout.shape()) } else { coordinate }
}
