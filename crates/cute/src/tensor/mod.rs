//! Tensors: a layout over memory, or over coordinates.

mod access;
mod addresses;
mod aligned;
mod gather;
mod narrowed;
mod packed;
mod print;
mod swizzle_offset;
mod transfer;
mod views;

use std::fmt;
use std::rc::Rc;

use ferrocute_ir::DType;
use ferrocute_layout::{IntoIntTuple, Swizzle};

pub(crate) use self::addresses::Addresses;
pub(crate) use self::transfer::Transfer;
use crate::composition::visit_offset;
use crate::control::{Carry, Leaf, Parts};
use crate::pointer::VECTOR_BYTES;
use crate::trace::Handle;
use crate::{
    ComposedLayout, Composition, Inner, Int, IntTuple, Layout, OrFail, Pointer, ensure, refuse,
};

/// An iterator and a layout. It is a view, so copying or slicing it moves no element.
#[derive(Clone, Copy, derive_more::Debug)]
#[debug("{self}")]
pub struct Tensor(Handle<Data>);

struct Data {
    iterator: TensorIterator,
    layout: Layout,
}

/// CuTe's iterator: what a tensor's offsets are added to.
#[derive(Clone, Debug, derive_more::Display)]
#[non_exhaustive]
pub enum TensorIterator {
    /// A pointer to memory.
    Pointer(Pointer),
    /// Memory, where the element at offset `o` is `swizzle(start + o)` elements from the pointer.
    #[display("{pointer} o {swizzle} o {start}")]
    Swizzled {
        /// Where the swizzled range begins.
        pointer: Pointer,
        /// What is applied to element offsets.
        swizzle: Swizzle,
        /// What is added to each offset first.
        start: Int,
    },
    /// A coordinate.
    Coordinate(IntTuple),
    /// The element at offset `o` is at `inner(start + o)` from another iterator.
    #[display("{base} o {inner} o {start}")]
    Composed {
        /// What the inner function's results are added to.
        base: Box<TensorIterator>,
        /// What is applied to offsets, which may be coordinates.
        inner: Inner,
        /// What is added to each offset first.
        start: IntTuple,
    },
}

/// A layout that a tensor can have: plain, or ending in a swizzle.
#[derive(Clone, Debug)]
pub struct TensorLayout {
    swizzle: Option<(Swizzle, Int)>,
    layout: Layout,
}

impl From<Layout> for TensorLayout {
    fn from(layout: Layout) -> Self {
        TensorLayout { swizzle: None, layout }
    }
}

impl From<ComposedLayout> for TensorLayout {
    fn from(composed: ComposedLayout) -> Self {
        TensorLayout { swizzle: Some((composed.swizzle, composed.offset)), layout: composed.layout }
    }
}

impl<T: Clone + Into<TensorLayout>> From<&T> for TensorLayout {
    fn from(layout: &T) -> Self {
        layout.clone().into()
    }
}

impl TensorLayout {
    /// How many elements must be reserved for every offset to be inside.
    fn extent(&self) -> u64 {
        let given = &self.layout;
        let Some(layout) = given.to_static() else {
            refuse!(Layout, "memory is reserved for static layouts only, and {given} is not")
        };
        ensure!(
            layout.leaves().all(|mode| mode.stride.scale >= 0),
            Layout,
            "memory cannot be reserved for {layout}, which has a negative stride"
        );
        let cosize = layout.cosize().or_fail() as u64;
        let Some((swizzle, start)) = self.swizzle else { return cosize };
        let start = u64::try_from(start.expect_static());
        let end = cosize + start.unwrap_or_else(|_| refuse!(Layout, "{swizzle} starts below zero"));
        end.next_multiple_of(swizzle.span())
    }
}

impl Tensor {
    /// The elements at a layout's offsets from a pointer.
    pub fn new(pointer: Pointer, layout: impl Into<TensorLayout>) -> Tensor {
        let TensorLayout { swizzle, layout } = layout.into();
        let iterator = match swizzle {
            None => TensorIterator::Pointer(pointer),
            Some((swizzle, start)) if swizzle.bits() == 0 => {
                TensorIterator::Pointer(pointer + start)
            }
            Some((swizzle, start)) => TensorIterator::Swizzled { pointer, swizzle, start },
        };
        Tensor::from_iterator(iterator, layout)
    }

    /// The elements at a composition's offsets from an iterator, such as the rows that a gather
    /// picks.
    pub fn composed(base: TensorIterator, composition: Composition) -> Tensor {
        let Composition { inner, offset: start, outer } = composition;
        Tensor::from_iterator(TensorIterator::Composed { base: base.into(), inner, start }, outer)
    }

    /// The tensor with this iterator and layout.
    pub fn from_iterator(iterator: TensorIterator, layout: Layout) -> Tensor {
        ensure!(
            matches!(iterator, TensorIterator::Coordinate(_) | TensorIterator::Composed { .. })
                || !layout.has_basis(),
            Layout,
            "{layout} gives coordinates, and a tensor in memory needs offsets"
        );
        Tensor(Handle::new(Data { iterator, layout }))
    }

    /// The tensor whose element at each coordinate is that coordinate. Tiled like a tensor in memory,
    /// it tells where each element of the part lies in the whole, even past the edge.
    pub fn identity(shape: impl IntoIntTuple<Int>) -> Tensor {
        let shape = shape.into_int_tuple();
        let iterator = TensorIterator::Coordinate(shape.repeat_like(0.into()));
        Tensor::from_iterator(iterator, Layout::identity(shape).or_fail())
    }

    /// New registers in a static shape, the first mode fastest. Their contents are undefined.
    pub fn registers(shape: impl IntoIntTuple<Int>, dtype: DType) -> Tensor {
        Tensor::registers_in(crate::column_major(shape), dtype)
    }

    /// New registers in a static layout.
    pub fn registers_in(layout: impl Into<TensorLayout>, dtype: DType) -> Tensor {
        let layout = layout.into();
        Tensor::new(Pointer::registers(dtype, layout.extent()), layout)
    }

    /// New registers with the shape of this tensor, and its strides' order.
    pub fn registers_like(self, dtype: DType) -> Tensor {
        match self.layout() {
            layout if layout.has_basis() => Tensor::registers(layout.shape(), dtype),
            layout => Tensor::registers_in(layout.make_layout_like().or_fail(), dtype),
        }
    }

    /// New shared memory in a static layout. Its contents are undefined.
    pub fn shared(layout: impl Into<TensorLayout>, dtype: DType) -> Tensor {
        // A swizzle is chosen for where the banks begin.
        const BANKS_BYTES: u32 = 128;
        let layout = layout.into();
        let alignment = if layout.swizzle.is_some() { BANKS_BYTES } else { VECTOR_BYTES };
        Tensor::shared_aligned(layout, dtype, alignment)
    }

    /// New shared memory in a static layout, aligned to `alignment` bytes.
    pub fn shared_aligned(layout: impl Into<TensorLayout>, dtype: DType, alignment: u32) -> Tensor {
        let layout = layout.into();
        Tensor::new(Pointer::shared(dtype, layout.extent(), alignment), layout)
    }

    /// New shared memory in a static layout, whose pointer has a swizzle of byte addresses.
    pub fn shared_swizzled(
        layout: impl Into<TensorLayout>,
        dtype: DType,
        alignment: u32,
        swizzle: Option<Swizzle>,
    ) -> Tensor {
        // A swizzle moves an address within an aligned span, and all of the last must be reserved.
        let span = swizzle.map_or(1, Swizzle::span).try_into().unwrap_or(u32::MAX);
        let tensor = Tensor::shared_aligned(layout, dtype, alignment.max(span));
        Pointer::shared(DType::U8, 0, span);
        tensor.with_pointer(tensor.pointer().with_swizzle(swizzle))
    }

    /// Its iterator, which its offsets are added to.
    pub fn iterator(self) -> TensorIterator {
        self.data().iterator.clone()
    }

    /// Its layout, without any swizzle.
    pub fn layout(self) -> Layout {
        self.data().layout.clone()
    }

    /// Its layout with its swizzle of element offsets, if it has one.
    pub fn composed_layout(self) -> Option<ComposedLayout> {
        let TensorIterator::Swizzled { swizzle, start, .. } = self.iterator() else { return None };
        Some(ComposedLayout { swizzle, offset: start, layout: self.layout() })
    }

    /// Its layout with its inner function, if [`Tensor::composed`] made it.
    pub fn composition(self) -> Option<Composition> {
        let TensorIterator::Composed { inner, start, .. } = self.iterator() else { return None };
        Some(Composition { inner, offset: start, outer: self.layout() })
    }

    /// Its shape.
    pub fn shape(self) -> IntTuple {
        self.data().layout.shape()
    }

    /// The number of its elements.
    pub fn size(self) -> Int {
        self.data().layout.size()
    }

    /// The number of its top-level modes.
    pub fn rank(self) -> usize {
        self.data().layout.rank()
    }

    /// The size of a top-level mode.
    pub fn extent(self, mode: usize) -> Int {
        self.data().layout.mode(mode).or_fail().size()
    }

    /// The stride of a top-level mode that is not nested.
    pub fn stride(self, mode: usize) -> Int {
        let mode = self.data().layout.mode(mode).or_fail();
        let stride = mode.tree().as_leaf().and_then(|leaf| leaf.stride.as_integer());
        stride.unwrap_or_else(|| refuse!(Layout, "the mode {mode} has no single integer stride"))
    }

    /// The pointer that its offsets start from.
    pub fn pointer(self) -> Pointer {
        match *self.data().iterator.base() {
            TensorIterator::Pointer(pointer) | TensorIterator::Swizzled { pointer, .. } => pointer,
            _ => {
                refuse!(Type, "{self} holds coordinates, not memory"; "read one with `coordinate`")
            }
        }
    }

    /// The type of its elements.
    pub fn dtype(self) -> DType {
        self.pointer().dtype()
    }

    fn data(self) -> Rc<Data> {
        self.0.get()
    }
}

impl Carry for TensorIterator {
    fn visit(&mut self, parts: &mut Parts<'_>) {
        match self {
            TensorIterator::Pointer(pointer) => pointer.visit(parts),
            TensorIterator::Swizzled { pointer, swizzle, start } => {
                pointer.visit(parts);
                parts.fixed(format_args!("{swizzle}"));
                *start = parts.leaf(Leaf::Extent(*start)).to_int();
            }
            TensorIterator::Coordinate(coordinate) => coordinate.visit(parts),
            TensorIterator::Composed { base, inner, start } => {
                base.visit(parts);
                inner.visit(parts);
                visit_offset(start, parts);
            }
        }
    }
}

impl Carry for Tensor {
    fn visit(&mut self, parts: &mut Parts<'_>) {
        let (mut iterator, mut layout) = (self.iterator(), self.layout());
        iterator.visit(parts);
        layout.visit(parts);
        *self = Tensor::from_iterator(iterator, layout);
    }
}

impl fmt::Display for Tensor {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let Some(data) = self.0.try_get() else { return f.write_str("tensor<expired>") };
        write!(f, "tensor<{} o {}>", data.iterator, data.layout)
    }
}
