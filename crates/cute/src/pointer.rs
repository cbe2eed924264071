//! Pointers: addresses with an element type, a memory and perhaps a swizzle.

use std::fmt;

use ferrocute_ir::{DType, Op, Slot, Space};
use ferrocute_layout::Swizzle;

use crate::control::{Carry, Leaf, Parts};
use crate::trace::{
    Trace, dynamic_shared, is_in_kernel, reserve_extra_shared, reserve_shared, try_with, with,
};
use crate::value::Repr;
use crate::{Arithmetic, Comparison, Int, Layout, Number, Pred, Scalar, Tensor};
use crate::{ensure, promotion, refuse};

/// The widest access, in bytes.
pub(crate) const VECTOR_BYTES: u32 = 16;
/// What a thread's private memory can hold on every GPU.
const MAX_REGISTER_BYTES: u64 = 512 * 1024;

/// Where a pointer points.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
#[non_exhaustive]
pub enum Memory {
    /// The GPU's memory.
    Global,
    /// The CPU's memory.
    Host,
    /// A block's shared memory.
    Shared,
    /// The shared memory of a block of the same cluster.
    Cluster,
    /// A thread's own: registers, or local memory if an index is known only at run time.
    Register,
}

impl Memory {
    /// CuTe's name for it.
    pub fn name(self) -> &'static str {
        match self {
            Memory::Global => "gmem",
            Memory::Host => "generic",
            Memory::Shared => "smem",
            Memory::Cluster => "dsmem",
            Memory::Register => "rmem",
        }
    }

    pub(crate) fn space(self) -> Space {
        match self {
            Memory::Global | Memory::Host => Space::Global,
            Memory::Shared => Space::Shared,
            Memory::Cluster => Space::Cluster,
            Memory::Register => Space::Local,
        }
    }
}

/// The address of elements of one type. Its alignment is whatever can be proved of the address.
#[derive(Clone, Copy, derive_more::Debug)]
#[debug("{self}")]
pub struct Pointer {
    address: Scalar,
    /// For a packed type, which half of the byte it points to. Otherwise 0.
    half: Int,
    dtype: DType,
    memory: Memory,
    swizzle: Option<Swizzle>,
    /// The most alignment that is claimed for it.
    max_alignment: u32,
    /// See [`Pointer::label`].
    label: u32,
}

impl Pointer {
    /// The pointer to an address, in bytes, which must be aligned to one element.
    pub fn new(address: Scalar, dtype: DType, memory: Memory) -> Self {
        ensure!(
            address.dtype().is_integer(),
            Type,
            "an address is an integer, not {}",
            address.dtype()
        );
        let address = address.to(memory.space().address_type());
        let max_alignment = 1 << 30;
        Pointer { address, half: 0.into(), dtype, memory, swizzle: None, max_alignment, label: 0 }
    }

    /// Reserves elements of the block's shared memory, aligned to `alignment` bytes.
    pub fn shared(dtype: DType, elements: u64, alignment: u32) -> Self {
        let bytes = bytes_of(dtype, elements);
        Pointer::new(reserve_shared(bytes, alignment.max(dtype.bytes())), dtype, Memory::Shared)
    }

    /// Reserves elements of shared memory on top of what
    /// [`Kernel::shared_bytes`](crate::Kernel::shared_bytes) asks for.
    pub fn extra_shared(dtype: DType, elements: u64, alignment: u32) -> Self {
        let address = reserve_extra_shared(bytes_of(dtype, elements), alignment.max(dtype.bytes()));
        Pointer::new(address, dtype, Memory::Shared)
    }

    /// The start of what [`Kernel::shared_bytes`](crate::Kernel::shared_bytes) asks for. It
    /// reserves nothing, and overlaps whatever [`Pointer::shared`] reserves.
    pub fn dynamic_shared(dtype: DType, alignment: u32) -> Self {
        Pointer::new(dynamic_shared(alignment.max(dtype.bytes())), dtype, Memory::Shared)
    }

    /// Reserves elements of the thread's own. In a loop, each iteration has new ones.
    pub fn registers(dtype: DType, elements: u64) -> Self {
        let bytes = bytes_of(dtype, elements);
        ensure!(bytes <= MAX_REGISTER_BYTES, Limit,
            "a thread cannot have {bytes} bytes of its own; the limit is {MAX_REGISTER_BYTES}";
            "share the tile among the threads");
        let address = with(|trace| {
            let address = trace.builder().slot(Slot { bytes: bytes as u32, align: VECTOR_BYTES });
            trace.scalar(address)
        });
        Pointer::new(address, dtype, Memory::Register)
    }

    /// The address in bytes, before any swizzle: a `u32` in shared memory and a `u64` elsewhere.
    pub fn address(self) -> Scalar {
        self.address
    }

    /// The type of the elements.
    pub fn dtype(self) -> DType {
        self.dtype
    }

    /// Where it points.
    pub fn memory(self) -> Memory {
        let is_moved = |trace: &mut Trace| trace.places_by_use && trace.is_in_kernel();
        match self.memory {
            Memory::Host if try_with(is_moved) == Some(true) => Memory::Global,
            memory => memory,
        }
    }

    /// The swizzle that is applied to each byte address, if there is one.
    pub fn swizzle(self) -> Option<Swizzle> {
        self.swizzle
    }

    /// The largest power of two, in bytes, that the address is known to be a multiple of.
    pub fn alignment(self) -> u32 {
        let proved = 1 << self.address.facts().divisor.trailing_zeros().min(30);
        self.max_alignment.min(proved).max(self.dtype.bytes())
    }

    /// Returns the pointer with exactly this alignment in bytes, which nothing checks.
    pub fn assume_aligned(self, bytes: u32) -> Self {
        check_alignment(bytes);
        self.check_owner();
        let address = self.address.assume_multiple_of(bytes.into());
        Pointer { address, half: 0.into(), max_alignment: bytes, ..self }
    }

    /// The first address from this one on that is a multiple of `bytes`.
    pub fn align_up(self, bytes: u32) -> Self {
        check_alignment(bytes);
        self.check_owner();
        let start = (self + self.half).address;
        let address = (start + (bytes - 1)) & !Scalar::new(self.address.dtype(), bytes - 1);
        Pointer { address, half: 0.into(), max_alignment: self.max_alignment.max(bytes), ..self }
    }

    /// The pointer advanced by a number of elements.
    pub fn offset(self, elements: impl Into<Int>) -> Self {
        self.check_owner();
        if self.dtype.is_packed() {
            let (elements, address_type) = (elements.into(), self.address.dtype());
            let (halves, half) = match elements.divisibility().is_multiple_of(2) {
                true => (elements, self.half),
                false => {
                    let halves = elements + self.half;
                    (halves, halves.apply(Arithmetic::FloorRem, 2))
                }
            };
            let bytes = halves.apply(Arithmetic::FloorDiv, 2).to(address_type);
            return Pointer { address: self.address + bytes, half, ..self };
        }
        let bytes = elements.into().to(self.address.dtype()) * self.dtype.bytes();
        Pointer { address: self.address + bytes, ..self }
    }

    /// Views the address as one of another type.
    pub fn cast(self, dtype: DType) -> Self {
        ensure!(dtype.is_packed() || self.half.as_static() == Some(0), Layout,
            "{self} is not proved to start a byte, so it cannot point to {dtype}";
            "move it by even numbers of elements only");
        Pointer { dtype, label: 0, ..self }
    }

    /// A number by which a front end tells apart types of its own that have one [`DType`], or else 0. The
    /// tracer only passes it on, until a [`cast`](Pointer::cast).
    #[doc(hidden)]
    pub fn label(self) -> u32 {
        self.label
    }

    /// Returns this pointer with another [`label`](Pointer::label).
    #[doc(hidden)]
    pub fn with_label(self, label: u32) -> Self {
        Pointer { label, ..self }
    }

    /// The pointer to a field of the C struct that this points to, so many bytes from its start.
    pub fn field(self, offset: usize, dtype: DType) -> Self {
        ensure!(offset.is_multiple_of(dtype.bytes() as usize), Unsupported,
            "a field of {dtype} at byte {offset} is misaligned"; "do not pack the struct");
        (self.cast(DType::U8) + offset as i64).cast(dtype)
    }

    /// The element that it points to.
    pub fn read(self) -> Scalar {
        Tensor::new(self, Layout::unit()).at(0)
    }

    /// Sets the element that it points to.
    pub fn write(self, value: impl Into<Number>) {
        Tensor::new(self, Layout::unit()).set(0, value);
    }

    /// Returns the pointer with a swizzle that acts on byte addresses, or with none.
    pub fn with_swizzle(self, swizzle: Option<Swizzle>) -> Self {
        let swizzle = swizzle.filter(|swizzle| swizzle.bits() > 0);
        if let Some(swizzle) = swizzle {
            ensure!(
                swizzle.period() <= 1 << 30 && 1 << swizzle.base() >= self.dtype.bytes(),
                Layout,
                "{swizzle} on byte addresses does not keep elements of {} whole",
                self.dtype
            );
        }
        Pointer { swizzle, ..self }
    }

    /// Applies the swizzle to the address, and returns the plain pointer to that element.
    pub fn unswizzled(self) -> Self {
        let Some(swizzle) = self.swizzle else { return self };
        let op = Op::XorShift { mask: swizzle.mask(), shift: swizzle.shift() };
        let address = Scalar::pure(op, [self.address], self.address.dtype());
        Pointer { address, swizzle: None, ..self }
    }

    /// Compares the addresses of two pointers. Those into different memories are unequal,
    /// and have no order.
    pub fn compare(self, comparison: Comparison, other: Pointer) -> Pred {
        let spaces = [self, other].map(|pointer| pointer.memory().space());
        if spaces[0] != spaces[1] {
            let may_overlap = spaces.iter().all(|it| matches!(it, Space::Shared | Space::Cluster));
            let is_equality = matches!(comparison, Comparison::Equal | Comparison::NotEqual);
            ensure!(
                is_equality && !may_overlap,
                Type,
                "{self} and {other} point into different memories, and cannot be compared"
            );
            return matches!(comparison, Comparison::NotEqual).into();
        }
        let [x, y] = [self, other].map(Pointer::unswizzled);
        let compare = |comparison, x: Number, y: Number| promotion::compare(comparison, x, y);
        let by_address = compare(comparison, x.address.into(), y.address.into());
        if !x.dtype.is_packed() && !y.dtype.is_packed() {
            return by_address;
        }
        let is_same_byte = compare(Comparison::Equal, x.address.into(), y.address.into());
        is_same_byte & compare(comparison, x.half.into(), y.half.into())
            | !is_same_byte & by_address
    }

    pub(crate) fn half(self) -> Int {
        self.half
    }

    pub(crate) fn max_alignment(self) -> u32 {
        self.max_alignment
    }

    /// Refuses a use of memory that the code being traced cannot access.
    pub(crate) fn check_access(self) {
        self.check_owner();
        match (self.memory(), is_in_kernel()) {
            (Memory::Host, true) => refuse!(Scope, "a kernel cannot use memory of the CPU";
                "move the tensor to the GPU, or run on the simulator with FERROCUTE_SIMULATE=1"),
            (Memory::Global | Memory::Shared | Memory::Cluster, false) => {
                refuse!(Scope,
                    "host code cannot read or write the GPU's memory"; "do that in a kernel")
            }
            _ => {}
        }
    }

    fn check_owner(self) {
        if let (Memory::Register, Repr::Recorded(owner, _)) = (self.memory, self.address.repr()) {
            ensure!(owner == with(|trace| trace.stamp()), Scope,
                "a register tensor is used outside the function that made it";
                "make it inside the kernel");
        }
    }
}

fn bytes_of(dtype: DType, elements: u64) -> u64 {
    match dtype.is_packed() {
        true => elements.div_ceil(2),
        false => elements.saturating_mul(dtype.bytes().into()),
    }
}

fn check_alignment(bytes: u32) {
    ensure!(bytes.is_power_of_two(), Value, "an alignment is a power of two, not {bytes}");
}

impl<T: Into<Int>> std::ops::Add<T> for Pointer {
    type Output = Pointer;

    fn add(self, elements: T) -> Pointer {
        self.offset(elements)
    }
}

impl<T: Into<Int>> std::ops::AddAssign<T> for Pointer {
    fn add_assign(&mut self, elements: T) {
        *self = self.offset(elements);
    }
}

impl Carry for Pointer {
    fn visit(&mut self, parts: &mut Parts<'_>) {
        self.check_owner();
        parts.fixed(format_args!("ptr<{}, {}>", self.dtype, self.memory().name()));
        self.swizzle.iter().for_each(|swizzle| parts.fixed(format_args!("{swizzle}")));
        if self.label != 0 {
            parts.fixed(format_args!("of derived type {}", self.label));
        }
        let alignment = match self.alignment().min(VECTOR_BYTES) {
            // Every pointer counts as aligned to one element, so there is nothing to keep.
            bytes if bytes <= self.dtype.bytes() => 1,
            bytes => bytes,
        };
        self.address = parts.leaf(Leaf::Address(self.address, alignment.into()));
        if self.dtype.is_packed() {
            self.half = parts.leaf(Leaf::Extent(self.half)).to_int();
        }
    }
}

impl fmt::Display for Pointer {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "ptr<{}, {}", self.dtype, self.memory().name())?;
        if self.alignment() > self.dtype.bytes() {
            write!(f, ", align<{}>", self.alignment())?;
        }
        self.swizzle.iter().try_for_each(|swizzle| write!(f, ", {swizzle}"))?;
        f.write_str(">")
    }
}
