//! Where each element of a tensor is, and which elements one instruction can access together.
//!
//! Vectorising works on addresses, not on layouts: elements go together if their addresses are one
//! value plus consecutive constants, and the first is proved to be aligned. That covers swizzles
//! and run-time strides with no case of their own.

use ferrocute_ir::{Builder, DType, Op, Value, Values};
use ferrocute_layout::{Swizzle, Tree};
use itertools::Itertools;
use rustc_hash::FxHashMap;
use smallvec::SmallVec;

use super::TensorIterator;
use super::packed::Half;
use crate::gpu::CacheHints;
use crate::pointer::VECTOR_BYTES;
use crate::trace::{Trace, with};
use crate::{Int, Layout, Memory, OrFail, Pointer, Scalar, Tensor, Vector, ensure, refuse};

/// An address: a value of the current function, plus a number of bytes.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, PartialOrd, Ord)]
pub(crate) struct Address {
    base: Value,
    offset: i64,
}

/// A run: the indices of contiguous elements that one vector access moves.
pub(crate) type Run = SmallVec<[usize; 16]>;

/// The addresses of all elements of a tensor, the first mode fastest.
#[derive(Clone)]
pub(crate) struct Addresses {
    pointer: Pointer,
    /// Asked of the pointer beforehand, since the answer needs the trace to be free.
    pub(super) memory: Memory,
    pub(crate) all: Vec<Address>,
    /// For a packed type, each element's half of the byte at its address.
    pub(super) halves: Vec<Half>,
    /// What the accesses tell the caches.
    hints: CacheHints,
    /// Whether each base has been tested to be aligned for the widest access.
    is_aligned: bool,
}

impl Addresses {
    pub(crate) fn of(tensor: Tensor) -> Addresses {
        let (pointer, iterator) = (tensor.pointer(), tensor.iterator());
        pointer.check_access();
        let layout = tensor.layout();
        // Each element is some static distance from one of these iterators.
        let (iterators, offsets): (Vec<_>, Vec<_>) =
            if let TensorIterator::Composed { .. } = iterator {
                let element = |index: i64| iterator.at(&layout.crd2idx(index).or_fail());
                (0..static_size(&layout)).map(|it| (element(it), (it as usize, 0))).unzip()
            } else {
                let (starts, offsets) = offsets(&layout);
                (starts.iter().map(|&start| iterator.offset(&Tree::Leaf(start))).collect(), offsets)
            };
        let granules: Vec<_> = iterators.iter().map(granule).collect();
        let (mut known, mut halves) = (FxHashMap::default(), Vec::new());
        let all = offsets.into_iter().map(|(start, offset)| {
            let within = granules[start].map_or(offset, |granule| offset.rem_euclid(granule));
            let &mut (from, first) = known.entry((start, offset - within)).or_insert_with(|| {
                let from = iterators[start].element((offset - within).into());
                (from, address_of(from))
            });
            if pointer.dtype().is_packed() {
                let element = from + within;
                halves.push(half(element));
                return address_of(element);
            }
            let bytes = within.wrapping_mul(pointer.dtype().bytes().into());
            Address { base: first.base, offset: first.offset.wrapping_add(bytes) }
        });
        let (memory, hints) = (pointer.memory(), CacheHints::default());
        let addresses =
            Addresses { pointer, memory, all: all.collect(), halves, hints, is_aligned: false };
        if pointer.memory() == Memory::Register {
            addresses.check_inside(tensor);
        }
        addresses
    }

    /// Gives the accesses hints for the caches, if they are to global memory.
    pub(crate) fn with_hints(self, hints: CacheHints) -> Addresses {
        if self.memory == Memory::Global { Addresses { hints, ..self } } else { self }
    }

    /// The distinct run-time parts of the addresses.
    pub(super) fn bases(&self) -> Vec<Value> {
        self.all.iter().map(|address| address.base).sorted_unstable().dedup().collect()
    }

    /// A copy that takes each of its [bases](Self::bases) as aligned, for use after a test of that.
    pub(super) fn taken_as_aligned(&self) -> Addresses {
        Addresses { is_aligned: true, ..self.clone() }
    }

    /// A static index past the end of a register tensor is a mistake that can be seen now.
    fn check_inside(&self, tensor: Tensor) {
        let bytes = i64::from(self.pointer.dtype().bytes());
        let is_inside = with(|trace| {
            let function = trace.builder().function();
            self.all.iter().all(|address| {
                match function.definition(address.base).map(|it| &it.op) {
                    Some(Op::SlotAddress(slot)) => {
                        (0..=i64::from(function[*slot].bytes) - bytes).contains(&address.offset)
                    }
                    _ => true,
                }
            })
        });
        ensure!(
            is_inside,
            Value,
            "this access to {tensor} is outside the registers that were reserved"
        );
    }

    pub(crate) fn dtype(&self) -> DType {
        self.pointer.dtype()
    }

    /// Whether these elements lie side by side, in order, aligned to their total size.
    pub(crate) fn is_run(&self, builder: &Builder, indices: &[usize]) -> bool {
        let size = i64::from(self.pointer.dtype().bytes());
        let (first, bytes) = (self.all[indices[0]], size * indices.len() as i64);
        let follows = |(step, &index): (i64, &usize)| {
            self.all[index] == Address { offset: first.offset.wrapping_add(step * size), ..first }
        };
        bytes <= self.pointer.max_alignment().into()
            && first.offset % bytes == 0
            && (self.is_aligned || builder.facts(first.base).is_multiple_of(bytes as u64))
            && (0..).zip(indices).all(follows)
            || indices.len() == 1
    }

    /// Whether each `count` elements lie side by side, aligned or not.
    pub(super) fn are_adjacent(&self, count: usize) -> bool {
        let bits = self.dtype().element_bits() as usize;
        self.all.chunks(count).all(|chunk| {
            let at = |step: usize| chunk[0].offset.wrapping_add((step * bits / 8) as i64);
            (0..chunk.len()).all(|step| chunk[step] == Address { offset: at(step), ..chunk[0] })
        })
    }

    /// Sorts some elements into the widest runs. A packed element stands for its whole byte here,
    /// as in `read_whole` and `write_whole`.
    pub(super) fn whole_runs(&self, builder: &Builder, mut indices: Vec<usize>) -> Vec<Run> {
        indices.sort_by_key(|&index| self.all[index]);
        // Truth values in registers stay apart, so that each can become a predicate.
        let widest = match (self.pointer.dtype(), self.memory) {
            (DType::Bool, Memory::Register) | (_, Memory::Host) => 1,
            (dtype, _) => (VECTOR_BYTES / dtype.bytes()) as usize,
        };
        let (mut runs, mut rest) = (Vec::new(), &indices[..]);
        while !rest.is_empty() {
            let mut length = widest.min(1 << rest.len().ilog2());
            while !self.is_run(builder, &rest[..length]) {
                length /= 2;
            }
            runs.push(Run::from(&rest[..length]));
            rest = &rest[length..];
        }
        runs.sort_by_key(|run| run.iter().copied().min());
        runs
    }

    pub(crate) fn address(&self, builder: &mut Builder, index: usize) -> Value {
        let Address { base, offset } = self.all[index];
        builder.binary_with(ferrocute_ir::BinaryOp::Add, base, offset.into())
    }

    /// Loads some elements as scalars, in the order given.
    pub(crate) fn load(&self, indices: &[usize]) -> Vec<Scalar> {
        with(|trace| self.read(trace, indices).into_iter().map(|it| trace.scalar(it)).collect())
    }

    /// Stores scalars in some elements.
    pub(crate) fn store(&self, indices: &[usize], scalars: &[Scalar]) {
        with(|trace| {
            let values = Vec::from_iter(scalars.iter().map(|&it| trace.value(it)));
            self.write(trace, indices, &values);
        });
    }

    /// Reads some elements in the order given, or the bytes that hold packed ones.
    pub(super) fn read_whole(&self, trace: &mut Trace, indices: &[usize]) -> Vec<Value> {
        let policy = self.hints.operand().map(|it| trace.value(it));
        let (builder, dtype) = (trace.builder(), self.pointer.dtype());
        let mut values = FxHashMap::default();
        for run in self.whole_runs(builder, self.distinct(indices)) {
            let (address, (word, each)) = (self.address(builder, run[0]), words(dtype, run.len()));
            let count = run.len() / each;
            let loaded = if self.hints.is_empty() {
                builder.load(self.memory.space(), address, word, count)
            } else {
                let load = self.hints.access(true, (word, count));
                let operands: Values = [address].into_iter().chain(policy).collect();
                builder.operation(load, &operands, &[word; 4][..count])
            };
            for (position, &index) in run.iter().enumerate() {
                let (word, part) = (loaded[position / each], (position % each) as u8);
                let bits = builder.extract(word, part, stored(dtype));
                values.insert(self.all[index], builder.convert(bits, dtype));
            }
        }
        indices.iter().map(|&index| values[&self.all[index]]).collect()
    }

    /// Writes some elements, or the bytes that hold packed ones.
    pub(super) fn write_whole(&self, trace: &mut Trace, indices: &[usize], values: &[Value]) {
        let policy = self.hints.operand().map(|it| trace.value(it));
        let (builder, dtype) = (trace.builder(), self.pointer.dtype());
        let addresses = indices.iter().map(|&index| self.all[index]);
        let values: FxHashMap<_, _> = addresses.zip(values.iter().copied()).collect();
        for run in self.whole_runs(builder, self.distinct(indices)) {
            let (address, (word, each)) = (self.address(builder, run[0]), words(dtype, run.len()));
            let words = run.chunks(each).map(|chunk| {
                let parts = chunk.iter().map(|&index| values[&self.all[index]]);
                let parts: Values =
                    parts.map(|part| builder.convert(part, stored(dtype))).collect();
                builder.pack(&parts, word)
            });
            let words: Values = words.collect();
            if self.hints.is_empty() {
                builder.store(self.memory.space(), address, &words);
            } else {
                let store = self.hints.access(false, (word, words.len()));
                let operands: Values = [address].into_iter().chain(words).chain(policy).collect();
                builder.operation(store, &operands, &[]);
            }
        }
    }

    /// One element for each address.
    pub(super) fn distinct(&self, indices: &[usize]) -> Vec<usize> {
        let mut indices = indices.to_vec();
        indices.sort_by_key(|&index| self.all[index]);
        indices.dedup_by_key(|index| self.all[*index]);
        indices
    }
}

/// The type that an element has in memory.
fn stored(dtype: DType) -> DType {
    if dtype == DType::Bool { DType::U8 } else { dtype }
}

/// The type in which a run is moved, and the elements in each such word.
fn words(dtype: DType, length: usize) -> (DType, usize) {
    match dtype.bytes() as usize {
        size if length == 1 || size >= 4 => (stored(dtype), 1),
        1 if length == 2 => (DType::U16, 2),
        size => (DType::U32, 4 / size),
    }
}

/// The number of elements of a tensor that one thread moves at once.
fn static_size(layout: &Layout) -> i64 {
    let limit = Vector::MAX_SIZE as i64;
    let Some(size) = layout.size().as_static() else {
        refuse!(Layout,
            "a tensor that is read or written whole must have a static shape, and {layout} has not";
            "cut it into static tiles, or loop over its elements")
    };
    ensure!(size <= limit, Limit,
        "one thread cannot move the {size} elements of {layout} at once; the limit is {limit}";
        "share the work among threads, or loop over smaller tiles");
    size
}

/// The distinct run-time parts of a layout's offsets, and for each element the index of its
/// run-time part and its static part.
fn offsets(layout: &Layout) -> (Vec<Int>, Vec<(usize, i64)>) {
    let size = static_size(layout);
    let (mut starts, mut offsets) = (vec![Int::from(0)], vec![(0, 0_i64); usize::from(size > 0)]);
    for mode in layout.leaves().filter(|_| size > 0) {
        let (count, earlier, stride) = (offsets.len(), starts.len(), mode.stride.scale);
        for step in 1..mode.extent.expect_static() {
            let (further, shift) = match stride.as_static() {
                Some(stride) => (0, stride.wrapping_mul(step)),
                None => {
                    let distance = stride * step;
                    (0..earlier).for_each(|start| starts.push(starts[start] + distance));
                    (earlier * step as usize, 0)
                }
            };
            for index in 0..count {
                offsets.push((offsets[index].0 + further, offsets[index].1.wrapping_add(shift)));
            }
        }
    }
    (starts, offsets)
}

/// How many elements from an iterator on stay side by side, over and over, under its swizzles.
/// `None` if it has no swizzle.
fn granule(iterator: &TensorIterator) -> Option<i64> {
    let of_pointer = |pointer: Pointer| {
        let bytes = pointer.alignment().min(1 << pointer.swizzle()?.base());
        let elements = i64::from(bytes) * 8 / i64::from(pointer.dtype().element_bits());
        Some(if pointer.half().as_static() == Some(0) { elements.max(1) } else { 1 })
    };
    let of_offsets = |swizzle: Swizzle, start: Int| {
        1 << swizzle.base().min(start.divisibility().trailing_zeros())
    };
    match *iterator {
        TensorIterator::Pointer(pointer) => of_pointer(pointer),
        TensorIterator::Swizzled { pointer, swizzle, start } => {
            Some(of_offsets(swizzle, start).min(of_pointer(pointer).unwrap_or(i64::MAX)))
        }
        TensorIterator::Coordinate(_) | TensorIterator::Composed { .. } => None,
    }
}

impl TensorIterator {
    /// The plain pointer to the element at an offset.
    pub(crate) fn element(&self, offset: Int) -> Pointer {
        match *self {
            TensorIterator::Pointer(pointer) => pointer + offset,
            TensorIterator::Swizzled { pointer, swizzle, start } => {
                pointer + swizzle.apply(start + offset)
            }
            TensorIterator::Composed { .. } => self.at(&Tree::Leaf(offset)).element(0.into()),
            TensorIterator::Coordinate(_) => unreachable!("the tensor was checked to be in memory"),
        }
        .unswizzled()
    }
}

fn half(element: Pointer) -> Half {
    match element.half().as_static() {
        Some(half) => Half::Static(half as usize),
        None => {
            let half = element.half().to(DType::U8);
            Half::Dynamic(with(|trace| trace.value(half)))
        }
    }
}

fn address_of(element: Pointer) -> Address {
    let address: Scalar = element.address();
    with(|trace| {
        let address = trace.value(address);
        let (base, offset) = trace.builder().function().base_and_offset(address);
        Address { base, offset }
    })
}
