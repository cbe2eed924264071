//! Atomics, reductions and fences, with the orders and scopes of the PTX memory model.

use ferrocute_ir::{DType, Feature};

use super::{Access, Lanes};
use crate::{Arithmetic, Memory, Number, Pointer, Scalar, Vector, ensure, isa};

/// What an access orders besides itself, as in the PTX memory model.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Hash)]
pub enum Order {
    /// `.relaxed`: it orders no other access.
    #[default]
    Relaxed,
    /// The thread's later accesses come after it.
    Acquire,
    /// The thread's earlier accesses come before it.
    Release,
    /// `.acq_rel`: it both acquires and releases.
    AcquireRelease,
}

/// The threads for which an access is atomic and ordered.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Hash)]
#[non_exhaustive]
pub enum MemoryScope {
    /// `.cta`: the threads of the block.
    Block,
    /// `.cluster`: the threads of the cluster, from sm_90 on.
    Cluster,
    /// `.gpu`: the threads of the GPU.
    #[default]
    Device,
    /// `.sys`: the threads of every GPU and of the host.
    System,
}

impl MemoryScope {
    fn name(self) -> &'static str {
        ["cta", "cluster", "gpu", "sys"][self as usize]
    }
}

/// How an atomic access synchronises. By default it is relaxed, among the threads of the GPU.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Hash)]
pub struct MemorySemantics {
    /// The memory order.
    pub order: Order,
    /// The memory scope.
    pub reach: MemoryScope,
}

/// Combines a value into an element of global or shared memory in one step, and gives the element
/// as it was. Integers of 32 and 64 bits have `Add`, `Min`, `Max`, `And`, `Or` and `Xor`; floats
/// of 16 bits and more have `Add`, and those of 32 and 64 bits `Min` and `Max`, for which a NaN
/// lies beyond the infinity of its sign.
pub fn atomic(op: Arithmetic, target: Pointer, value: impl Into<Number>) -> Scalar {
    MemorySemantics::default().atomic(op, target, value)
}

/// Orders the thread's accesses before this point with those after it.
pub fn fence(scope: MemoryScope) {
    isa::fence_acq_rel(scope.name());
}

impl MemorySemantics {
    /// [`atomic`] with this order and scope.
    pub fn atomic(self, op: Arithmetic, target: Pointer, value: impl Into<Number>) -> Scalar {
        let dtype = target.dtype();
        if is_float_min_max(op, dtype) {
            return self.min_max(op, target, value.into().expect(dtype));
        }
        self.atom(&operation(op, dtype), target, value.into().expect(dtype), None)
    }

    /// Combines values into as many consecutive elements, each in one step, and gives nothing back
    /// (`red`). Sums of floats go up to 16 bytes at a time where the target has such an
    /// instruction. The address must be aligned to the values' size if that is 16 bytes or a lesser
    /// power of two; longer vectors use the alignment that is proved.
    pub fn reduce(self, op: Arithmetic, target: Pointer, values: Vector) {
        let (dtype, elements) = (target.dtype(), values.storage());
        ensure!(values.dtype() == dtype, Type, "{values} cannot be combined into {target}");
        let lanes = reduction_lanes(op, target, elements.len());
        let acquires = matches!(self.order, Order::Acquire | Order::AcquireRelease);
        if acquires || is_float_min_max(op, dtype) {
            for (index, &value) in elements.iter().enumerate() {
                self.atomic(op, target + index as i64, value);
            }
            return;
        }
        let is_paired = lanes > 1 && dtype.bits() == 16;
        let (op, ty) =
            (operation(op, dtype), isa::type_name(dtype) + if is_paired { "x2" } else { "" });
        let (order, scope) = self.explicit_modifiers();
        for (index, run) in elements.chunks(lanes).enumerate() {
            let run = Vector::from_fn([lanes], |it| run[it]);
            let registers = if is_paired { run.bit_cast(DType::U32) } else { run }.elements();
            let start = checked(target + (index * lanes) as i64);
            isa::red(&*op, &*ty, start, registers.to_vec(), order, scope, ());
        }
    }

    /// Counts a `u32` up and from `bound` to 0 (`atom.inc`), and gives it as it was.
    pub fn increment(self, target: Pointer, bound: impl Into<Number>) -> Scalar {
        self.count("inc", target, bound.into())
    }

    /// Counts a `u32` down and from 0 to `bound` (`atom.dec`), and gives it as it was.
    pub fn decrement(self, target: Pointer, bound: impl Into<Number>) -> Scalar {
        self.count("dec", target, bound.into())
    }

    fn count(self, name: &str, target: Pointer, bound: Number) -> Scalar {
        ensure!(target.dtype() == DType::U32, Type, "`{name}` counts a u32, not {target}");
        self.atom(name, target, bound.expect(DType::U32), None)
    }

    /// Replaces an element of 32 or 64 bits, and gives it as it was.
    pub fn exchange(self, target: Pointer, value: impl Into<Number>) -> Scalar {
        self.atom("exch", target, value.into().expect(word(target)), None)
    }

    /// Replaces an element of 32 or 64 bits if it has the bits expected, and gives it as it was.
    pub fn compare_and_swap(
        self,
        target: Pointer,
        expected: impl Into<Number>,
        value: impl Into<Number>,
    ) -> Scalar {
        let [expected, value] = [expected.into(), value.into()].map(|it| it.expect(word(target)));
        self.atom("cas", target, expected, Some(value))
    }

    /// Reads an element.
    pub fn load(self, source: Pointer) -> Scalar {
        Access::Ordered(self).load(source, 1).at(0)
    }

    /// Writes an element.
    pub fn store(self, target: Pointer, value: impl Into<Number>) {
        Access::Ordered(self).store(target, Vector::full([1], value.into().expect(target.dtype())));
    }

    fn min_max(self, op: Arithmetic, target: Pointer, value: Scalar) -> Scalar {
        let (dtype, (order, scope)) = (value.dtype(), self.explicit_modifiers());
        let sign = (value.bit_cast(dtype.unsigned()) >> (dtype.bits() - 1)).to(DType::Bool);
        isa::atom_float_min_max(format!("{op:?}"), checked(target), value, sign, order, scope)
    }

    /// The modifiers of its order and of its scope.
    pub(super) fn modifiers(self) -> (&'static str, &'static str) {
        (["relaxed", "acquire", "release", "acq_rel"][self.order as usize], self.reach.name())
    }

    /// The modifiers of its order and of its scope, or none where both are an atomic's default.
    fn explicit_modifiers(self) -> (Option<&'static str>, Option<&'static str>) {
        (self != MemorySemantics::default()).then(|| self.modifiers()).unzip()
    }

    fn atom(self, op: &str, target: Pointer, a: Scalar, b: Option<Scalar>) -> Scalar {
        let (order, scope) = self.explicit_modifiers();
        isa::atom(op, checked(target), a, b, order, scope)
    }
}

/// Whether it is the least or greatest of wide floats, for which PTX has no atomic.
fn is_float_min_max(op: Arithmetic, dtype: DType) -> bool {
    matches!((op, dtype), (Arithmetic::Min | Arithmetic::Max, DType::F32 | DType::F64))
}

/// The modifier of an `atom` or a `red`, if PTX has that operation on the type.
fn operation(op: Arithmetic, dtype: DType) -> String {
    let is_known = match dtype {
        DType::F16 | DType::BF16 | DType::F32 | DType::F64 => op == Arithmetic::Add,
        _ => dtype.is_integer() && dtype.bits() >= 32 && Lanes::can_reduce(op),
    };
    ensure!(is_known, Unsupported, "there is no atomic `{op:?}` of {dtype}");
    format!("{op:?}")
}

/// How many of `count` consecutive elements one `red` takes.
fn reduction_lanes(op: Arithmetic, target: Pointer, count: usize) -> usize {
    let dtype = target.dtype();
    if op != Arithmetic::Add || !matches!(dtype, DType::F16 | DType::BF16 | DType::F32) {
        return 1;
    }
    let each = dtype.bytes() as usize;
    let has_vectors =
        target.memory() == Memory::Global && crate::target().supports(Feature::VectorAtomics);
    let bytes = count * each;
    let aligned = match bytes.is_power_of_two() && bytes <= 16 {
        true => bytes,
        false => (target.alignment() as usize).min(1 << bytes.trailing_zeros()),
    };
    (aligned.min(if has_vectors { 16 } else { 4 }) / each).max(1)
}

/// The pointer, which must be in global or shared memory.
pub(super) fn checked(target: Pointer) -> Pointer {
    ensure!(
        matches!(target.memory(), Memory::Global | Memory::Shared | Memory::Cluster),
        Type,
        "this access works on global or shared memory, not on {target}"
    );
    target
}

fn word(target: Pointer) -> DType {
    let dtype = target.dtype();
    ensure!(dtype.bits() >= 32, Unsupported, "this atomic access needs 32 or 64 bits, not {dtype}");
    dtype
}
