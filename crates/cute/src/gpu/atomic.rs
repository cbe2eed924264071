//! Accesses by which threads talk through memory.

use ferrocute_ir::{Arch, DType, Effect, Instruction};

use super::{Access, instruction};
use crate::{Arithmetic, Memory, Number, Pointer, Scalar, Vector, ensure, refuse};

/// What an access orders besides itself, as in the PTX memory model.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Hash)]
pub enum Order {
    /// Nothing.
    #[default]
    Relaxed,
    /// The thread's later accesses come after it.
    Acquire,
    /// The thread's earlier accesses come before it.
    Release,
    /// Both.
    AcquireRelease,
}

/// The threads for which an access is atomic and ordered.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Hash)]
#[non_exhaustive]
pub enum MemoryScope {
    /// Those of the block.
    Block,
    /// Those of the cluster, from sm_90 on.
    Cluster,
    /// Those of the GPU.
    #[default]
    Device,
    /// Those of every GPU and of the host.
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
    /// What it orders.
    pub order: Order,
    /// For which threads.
    pub reach: MemoryScope,
}

/// Combines a value into an element of global or shared memory in one step, and gives the element
/// as it was. Integers of 32 and 64 bits have `Add`, `Min`, `Max`, `And`, `Or` and `Xor`; floats
/// of 16 bits and more have `Add`, and those of 32 and 64 bits `Min` and `Max`, for which a NaN lies
/// beyond the infinity of its sign.
pub fn atomic(op: Arithmetic, target: Pointer, value: impl Into<Number>) -> Scalar {
    MemorySemantics::default().atomic(op, target, value)
}

/// Orders the thread's accesses before this point with those after it.
pub fn fence(reach: MemoryScope) {
    instruction(
        for_target(format!("fence.acq_rel.{}", reach.name()), Effect::SideEffect),
        &[],
        &[],
    );
}

impl MemorySemantics {
    /// [`atomic`] with this semantics.
    pub fn atomic(self, op: Arithmetic, target: Pointer, value: impl Into<Number>) -> Scalar {
        let dtype = target.dtype();
        if is_float_extreme(op, dtype) {
            return self.extreme(op == Arithmetic::Max, target, value.into().expect(dtype));
        }
        let mut atom = self.atom(target, &format!("{} $0, [$1], $2", operation(op, dtype)));
        if dtype == DType::BF16 {
            atom = atom.since(Arch::Sm90, (7, 8));
        }
        instruction(atom, &[address(target), value.into().expect(dtype)], &[dtype])[0]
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
        if acquires || is_float_extreme(op, dtype) {
            for (index, &value) in elements.iter().enumerate() {
                self.atomic(op, target + index as i64, value);
            }
            return;
        }
        let is_paired = lanes > 1 && dtype.bits() == 16;
        let suffix = operation(op, dtype) + if is_paired { "x2" } else { "" };
        for (index, run) in elements.chunks(lanes).enumerate() {
            let run = Vector::from_fn([lanes], |it| run[it]);
            let registers = if is_paired { run.bit_cast(DType::U32) } else { run }.elements();
            let list = Vec::from_iter((1..=registers.len()).map(|it| format!("${it}"))).join(", ");
            let (suffix, list) = match (registers.len(), suffix.rsplit_once('.')) {
                (count @ 2.., Some((op, ty))) => {
                    (format!("{op}.v{count}.{ty}"), format!("{{{list}}}"))
                }
                _ => (suffix.clone(), list),
            };
            let mut red = self.named("red", target, &format!("{suffix} [$0], {list}"));
            if registers.len() > 1 || dtype == DType::BF16 {
                red = red.since(Arch::Sm90, (8, 1));
            }
            let start = [address(target + (index * lanes) as i64)];
            instruction(red, &[&start, &registers[..]].concat(), &[]);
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
        let atom = self.atom(target, &format!("{name}.u32 $0, [$1], $2"));
        instruction(atom, &[address(target), bound.expect(DType::U32)], &[DType::U32])[0]
    }

    /// Replaces an element of 32 or 64 bits, and gives it as it was.
    pub fn exchange(self, target: Pointer, value: impl Into<Number>) -> Scalar {
        let dtype = word(target);
        let atom = self.atom(target, &format!("exch.b{} $0, [$1], $2", dtype.bits()));
        instruction(atom, &[address(target), value.into().expect(dtype)], &[dtype])[0]
    }

    /// Replaces an element of 32 or 64 bits if it has the bits expected, and gives it as it was.
    pub fn compare_and_swap(
        self,
        target: Pointer,
        expected: impl Into<Number>,
        value: impl Into<Number>,
    ) -> Scalar {
        let dtype = word(target);
        let atom = self.atom(target, &format!("cas.b{} $0, [$1], $2, $3", dtype.bits()));
        let [expected, value] = [expected.into(), value.into()].map(|it| it.expect(dtype));
        instruction(atom, &[address(target), expected, value], &[dtype])[0]
    }

    /// Reads an element.
    pub fn load(self, source: Pointer) -> Scalar {
        Access::Ordered(self).load(source, 1).at(0)
    }

    /// Writes an element.
    pub fn store(self, target: Pointer, value: impl Into<Number>) {
        Access::Ordered(self).store(target, Vector::full([1], value.into().expect(target.dtype())));
    }

    /// Floats with no sign bit are ordered as signed integers, and the others in reverse as unsigned.
    fn extreme(self, is_max: bool, target: Pointer, value: Scalar) -> Scalar {
        let (dtype, bits) = (value.dtype(), value.dtype().bits());
        let (same, reverse) = if is_max { ("max", "min") } else { ("min", "max") };
        let [positive, negative] = [(same, 's'), (reverse, 'u')]
            .map(|(op, sign)| self.atom(target, &format!("{op}.{sign}{bits} $0, [$1], $2")));
        let text = format!("{{ @!$3 {}; @$3 {}; }}", positive.text, negative.text);
        let sign = (value.bit_cast(dtype.unsigned()) >> (bits - 1)).to(DType::Bool);
        instruction(Instruction { text, ..positive }, &[address(target), value, sign], &[dtype])[0]
    }

    pub(super) fn qualifiers(self) -> String {
        let order = ["relaxed", "acquire", "release", "acq_rel"][self.order as usize];
        format!("{order}.{}", self.reach.name())
    }

    fn atom(self, target: Pointer, rest: &str) -> Instruction {
        self.named("atom", target, rest)
    }

    fn named(self, opcode: &str, target: Pointer, rest: &str) -> Instruction {
        let (space, effect) = space(target);
        match self == MemorySemantics::default() {
            true => for_target(format!("{opcode}.{space}.{rest}"), effect),
            false => for_target(format!("{opcode}.{}.{space}.{rest}", self.qualifiers()), effect),
        }
    }
}

/// Whether it is the least or greatest of wide floats, for which PTX has no atomic.
fn is_float_extreme(op: Arithmetic, dtype: DType) -> bool {
    matches!((op, dtype), (Arithmetic::Min | Arithmetic::Max, DType::F32 | DType::F64))
}

/// The operation and type of an `atom` or a `red`, such as `add.f32`.
fn operation(op: Arithmetic, dtype: DType) -> String {
    use Arithmetic::*;
    let is_word = dtype.is_integer() && dtype.bits() >= 32;
    let (bits, sign) = (dtype.bits(), if dtype.is_signed() { 's' } else { 'u' });
    match (op, dtype) {
        (Add, DType::F32 | DType::F64) => format!("add.{dtype}"),
        (Add, DType::F16 | DType::BF16) => format!("add.noftz.{dtype}"),
        (Add, _) if is_word => format!("add.u{bits}"),
        (Min | Max, _) if is_word => format!("{op:?}.{sign}{bits}").to_lowercase(),
        (And | Or | Xor, _) if is_word => format!("{op:?}.b{bits}").to_lowercase(),
        _ => refuse!(Unsupported, "there is no atomic `{op:?}` of {dtype}"),
    }
}

/// How many of `count` consecutive elements one `red` takes.
fn reduction_lanes(op: Arithmetic, target: Pointer, count: usize) -> usize {
    let dtype = target.dtype();
    if op != Arithmetic::Add || !matches!(dtype, DType::F16 | DType::BF16 | DType::F32) {
        return 1;
    }
    let (each, has_vectors) = (
        dtype.bytes() as usize,
        target.memory() == Memory::Global
            && crate::target().supports(crate::Feature::VectorAtomics),
    );
    let bytes = count * each;
    let aligned = match bytes.is_power_of_two() && bytes <= 16 {
        true => bytes,
        false => (target.alignment() as usize).min(1 << bytes.trailing_zeros()),
    };
    (aligned.min(if has_vectors { 16 } else { 4 }) / each).max(1)
}

/// The state space that a pointer is in, and the effect of a write there.
pub(super) fn space(target: Pointer) -> (&'static str, Effect) {
    match target.memory() {
        Memory::Global => ("global", Effect::WritesGlobal),
        Memory::Shared => ("shared", Effect::SideEffect),
        Memory::Cluster => ("shared::cluster", Effect::SideEffect),
        _ => refuse!(Type, "this access works on global or shared memory, not on {target}"),
    }
}

/// An instruction, which needs sm_90 if it speaks of a cluster.
pub(super) fn for_target(text: String, effect: Effect) -> Instruction {
    match Instruction::new(text, effect) {
        it if it.name.contains("cluster") => it.since(Arch::Sm90, (7, 8)),
        it => it,
    }
}

pub(super) fn address(target: Pointer) -> Scalar {
    target.unswizzled().address()
}

fn word(target: Pointer) -> DType {
    let dtype = target.dtype();
    ensure!(dtype.bits() >= 32, Unsupported, "this atomic access needs 32 or 64 bits, not {dtype}");
    dtype
}
