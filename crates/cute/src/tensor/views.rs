//! Slicing, tiling and reshaping a tensor. These make views, and touch no element.

use std::ops::Range;

use ferrocute_ir::DType;
use ferrocute_layout::{IntoCoord, IntoIntTuple, IntoTiler, Offset, Result};

use super::TensorIterator;
use crate::shape::integer_offset;
use crate::{Int, Layout, OrFail, Pointer, Tensor};

impl TensorIterator {
    /// The iterator advanced by an offset.
    pub fn offset(&self, offset: &Offset<Int>) -> TensorIterator {
        let mut moved = self.clone();
        match &mut moved {
            TensorIterator::Pointer(pointer) => *pointer += integer_offset(offset),
            TensorIterator::Swizzled { start, .. } => *start += integer_offset(offset),
            TensorIterator::Coordinate(start) | TensorIterator::Composed { start, .. } => {
                *start = start.plus(offset).or_fail();
            }
        }
        moved
    }

    /// The memory or the coordinate that lies under any inner functions.
    pub fn base(&self) -> &TensorIterator {
        if let TensorIterator::Composed { base, .. } = self { base.base() } else { self }
    }

    /// The iterator that starts at the element at an offset, with any inner functions applied.
    pub(crate) fn at(&self, offset: &Offset<Int>) -> TensorIterator {
        match self.offset(offset) {
            TensorIterator::Composed { base, inner, start } => base.at(&inner.apply(start)),
            moved => moved,
        }
    }

    fn with_pointer(mut self, new: Pointer) -> TensorIterator {
        match &mut self {
            TensorIterator::Pointer(pointer) | TensorIterator::Swizzled { pointer, .. } => {
                *pointer = new
            }
            TensorIterator::Composed { base, .. } => **base = (**base).clone().with_pointer(new),
            TensorIterator::Coordinate(_) => {}
        }
        self
    }

    /// Whether finding an element runs a function of the user's, which may read memory.
    pub(crate) fn calls_function(&self) -> bool {
        matches!(self, TensorIterator::Composed { base, inner, .. }
            if inner.calls_function() || base.calls_function())
    }
}

impl Tensor {
    /// Replaces the layout by the result of an operation of the algebra, such as a divide.
    pub fn transform(self, operation: impl FnOnce(&Layout) -> Result<Layout>) -> Tensor {
        let data = self.data();
        Tensor::from_iterator(data.iterator.clone(), operation(&data.layout).or_fail())
    }

    /// The part whose offset and layout an operation of the algebra gives.
    pub fn part(self, operation: impl FnOnce(&Layout) -> Result<(Offset<Int>, Layout)>) -> Tensor {
        let data = self.data();
        let (offset, layout) = operation(&data.layout).or_fail();
        Tensor::from_iterator(data.iterator.offset(&offset), layout)
    }

    /// The modes where the coordinate has `..`, at the position that it gives to the others.
    pub fn slice(self, coordinate: impl IntoCoord<Int>) -> Tensor {
        self.part(|layout| layout.slice_and_offset(coordinate))
    }

    /// The tile at a coordinate among the tiles; a `..` there keeps that mode of tiles. Tiles at
    /// the edge reach past it. This is CuTe's `local_tile`.
    pub fn tile(self, tiler: impl IntoTiler<Int>, coordinate: impl IntoCoord<Int>) -> Tensor {
        self.part(|layout| layout.local_tile(tiler, coordinate))
    }

    /// One thread's elements when `threads` is repeated over the tensor: CuTe's `local_partition`.
    pub fn partition(self, threads: &Layout, thread: Int) -> Tensor {
        self.part(|layout| layout.local_partition(threads, thread))
    }

    /// Moves the iterator to the element at a coordinate, and keeps the layout.
    pub fn domain_offset(self, coordinate: impl IntoIntTuple<Int>) -> Tensor {
        self.part(|layout| Ok((layout.crd2idx(coordinate)?, layout.clone())))
    }

    /// These top-level modes, in this order.
    pub fn select(self, modes: &[usize]) -> Tensor {
        self.transform(|layout| layout.select(modes))
    }

    /// A range of top-level modes as one nested mode.
    pub fn group_modes(self, modes: Range<usize>) -> Tensor {
        self.transform(|layout| layout.group_modes(modes))
    }

    /// The bytes of a packed tensor in which each two elements in order are one byte.
    pub(crate) fn bytes_in_order(self) -> Tensor {
        let layout = self.layout();
        let first = layout.leaves().find(|mode| mode.extent.as_static() != Some(1));
        crate::ensure!(
            first.is_some_and(|mode| mode.stride.scale.as_static() == Some(1)),
            Layout,
            "this copy moves whole bytes, so the first mode of {self} must have stride 1"
        );
        self.recast(DType::U8)
    }

    /// The tensor with this one's layout, and any swizzle or inner function, over another pointer.
    pub fn with_pointer(self, pointer: Pointer) -> Tensor {
        Tensor::from_iterator(self.iterator().with_pointer(pointer), self.layout())
    }

    /// Views its memory as elements of another type. For a narrower one the mode of stride 1 grows,
    /// or if there is none, the first mode of one element.
    pub fn recast(self, dtype: DType) -> Tensor {
        let (new, old) = (dtype.element_bits(), self.dtype().element_bits());
        let pointer = self.pointer().cast(dtype);
        if let TensorIterator::Composed { base, .. } = self.iterator() {
            crate::ensure!(
                new == old && matches!(*base, TensorIterator::Pointer(_)),
                Layout,
                "the inner function of {self} counts in elements of {old} bits, not of {new}"
            );
            return self.with_pointer(pointer);
        }
        let source = if new < old { self.transform(with_unit_stride) } else { self };
        match source.composed_layout() {
            Some(composed) => Tensor::new(pointer, composed.recast(new, old).or_fail()),
            None => Tensor::new(pointer, source.layout().recast(new, old).or_fail()),
        }
    }
}

/// Gives a mode of one element the stride 1, if the layout has no mode with that stride.
fn with_unit_stride(layout: &Layout) -> Result<Layout> {
    let is_one = |it: Int| it.as_static() == Some(1);
    if layout.leaves().any(|mode| is_one(mode.stride.scale)) {
        return Ok(layout.clone());
    } else if layout.leaves().next().is_none() {
        return Layout::new(1, 1);
    }
    let chosen = layout.leaves().position(|mode| is_one(mode.extent));
    let mut modes = layout.leaves().enumerate();
    let strides = layout.shape().map(|_| {
        let (index, mode) = modes.next().expect("each extent has a mode");
        if Some(index) == chosen { Int::from(1) } else { mode.stride.scale }
    });
    Layout::new(layout.shape(), strides)
}
