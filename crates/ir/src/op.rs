//! The operations of the IR. The comments here are their specification.
//!
//! Addresses are plain integers: `u32` in shared memory and `u64` elsewhere, so alignment is
//! divisibility and address arithmetic folds like any other. Integer arithmetic wraps. No pure
//! operation traps, so each can be computed ahead of the branch that needs it.

use std::sync::Arc;

use crate::{
    AsPtx, DType, Effect, Facts, Instruction, LaunchOptions, Ptx, RegionId, Role, SlotId,
    TensorMapParams,
};

/// An operation with one operand, whose type the result has.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum UnaryOp {
    /// Negation, of integers and floats.
    Neg,
    /// The magnitude, of signed integers and floats.
    Abs,
    /// The complement, of `bool` and integers.
    Not,
    /// The correctly rounded square root, of `f32` and `f64`.
    Sqrt,
    /// Rounds an `f32` or `f64` down.
    Floor,
    /// Rounds an `f32` or `f64` up.
    Ceil,
    /// Rounds an `f32` or `f64` toward zero.
    Trunc,
    /// Rounds an `f32` or `f64` to the nearest integer, ties to even.
    RoundEven,
    /// The number of set bits of a 32- or 64-bit integer.
    CountOnes,
    /// The number of leading zero bits of a 32- or 64-bit integer.
    LeadingZeros,
}

/// An operation with two operands of one type, which the result has too.
///
/// 8-bit floats have no arithmetic. `f16` and `bf16` round as if computed in `f32` and converted.
/// On the GPU the assembler may fuse a float multiplication with an addition.
///
/// It displays as PTX's opcode, such as `add`.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, derive_more::Display)]
#[display(rename_all = "lowercase")]
pub enum BinaryOp {
    /// The sum.
    Add,
    /// The difference.
    Sub,
    /// The product.
    Mul,
    /// The quotient of integers, `f32` or `f64`. Integers round toward zero, `MIN / -1` wraps, and
    /// a zero divisor gives an unspecified value.
    Div,
    /// The remainder of [`BinaryOp::Div`], for integers only.
    Rem,
    /// The lesser. A NaN loses to a number, and -0 is less than +0.
    Min,
    /// The greater. A NaN loses to a number, and +0 is greater than -0.
    Max,
    /// Bitwise and, of `bool` and integers.
    And,
    /// Bitwise or, of `bool` and integers.
    Or,
    /// Bitwise exclusive or, of `bool` and integers.
    Xor,
    /// A left shift. The amount is read as unsigned; from the width on, every bit is shifted out.
    Shl,
    /// A right shift, arithmetic for signed types. The amount is read as for [`BinaryOp::Shl`].
    Shr,
}

impl BinaryOp {
    /// Whether the operands can be swapped.
    pub fn is_commutative(self) -> bool {
        use BinaryOp::*;
        matches!(self, Add | Mul | Min | Max | And | Or | Xor)
    }
}

/// A comparison of two integers or two floats of 16 bits or more. With a NaN only `Ne` holds.
///
/// It displays as PTX's operator for integers, such as `lt`.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, derive_more::Display)]
#[display(rename_all = "lowercase")]
pub enum CompareOp {
    /// Equal.
    Eq,
    /// Not equal.
    Ne,
    /// Less.
    Lt,
    /// Less or equal.
    Le,
}

/// Where an address points.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum Space {
    /// The memory of the arguments: the GPU's in a kernel, and the process's on the host.
    Global,
    /// A block's shared memory.
    Shared,
    /// The shared memory of any block of the cluster.
    Cluster,
    /// The function's own [slots](crate::Slot).
    Local,
}

impl Space {
    /// The type of an address in this space.
    pub const fn address_type(self) -> DType {
        match self {
            Space::Shared | Space::Cluster => DType::U32,
            Space::Global | Space::Local => DType::U64,
        }
    }
}

/// What to do about unrolling a [`Op::For`].
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Hash)]
#[non_exhaustive]
pub enum Unroll {
    /// Unroll fully if the counter indexes a register tensor and the bounds are static; else the
    /// assembler decides.
    #[default]
    Auto,
    /// Unroll fully. The bounds must be static.
    Full,
    /// Keep the loop.
    Never,
    /// Run this many iterations in each pass, and the remaining ones in a second loop. A loop whose
    /// counter indexes a register tensor is unrolled fully, as with [`Unroll::Auto`].
    By(u16),
}

/// An operation. Its operands and results are in its [`Operation`](crate::Operation).
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub enum Op {
    /// `(x) -> y`.
    Unary(UnaryOp),
    /// `(x, y) -> z`.
    Binary(BinaryOp),
    /// `(x, y, z) -> x * y + z`, rounded once, for `f32` and `f64`.
    Fma,
    /// `(x, y) -> bool`.
    Compare(CompareOp),
    /// `(condition, x, y) -> x or y`, for every type.
    Select,
    /// `(x) -> y`, the same number in the result's type. Neither type is `bool`.
    ///
    /// Between integers it wraps. A float becomes an integer by truncating and saturating, and NaN
    /// becomes 0. Rounding is to nearest, ties to even. Floats under 32 bits convert only to and
    /// from `f32`. 8-bit floats saturate at their largest finite value, and NaN becomes 0x7f.
    Convert,
    /// `(parts...) -> whole`: the bits of 1, 2 or 4 parts of one width, the first part lowest.
    /// With one part this is a bit cast. No type is `bool`.
    Pack,
    /// `(whole) -> part`: the bits of the part with this index, counted from the lowest in units of
    /// the result's width, which is less than the operand's. No type is `bool`.
    Extract(u8),
    /// `(x) -> x ^ ((x & mask) >> shift)` on an integer; a negative `shift` goes left. The mask
    /// excludes the sign bit and does not overlap its shifted self.
    XorShift {
        /// The bits that are read.
        mask: u64,
        /// How far right they move.
        shift: i8,
    },
    /// `(x) -> x`, an integer of which these facts are promised.
    Assume(Arc<Facts>),
    /// `() -> u64`: the [`Space::Local`] address of a slot. Each slot has one such operation, which
    /// is never moved: the contents are undefined each time it runs.
    SlotAddress(SlotId),
    /// `() -> u32`: the start of the block's shared memory. Kernels only.
    SharedBase,
    /// `(address) -> values...`: 1, 2 or 4 consecutive values of one type, which is not `bool`. The
    /// address is aligned to their total size, which is at most 16 bytes.
    Load(Space),
    /// `(address, values...) -> ()`: the converse of [`Op::Load`].
    Store(Space),
    /// One or more PTX instructions. Kernels only.
    Ptx(Arc<dyn AsPtx>),
    /// `(condition) -> results`: runs one of two regions. Leaving either gives the results.
    If(RegionId, RegionId),
    /// `(start, stop, step, initial...) -> results`: runs the region with the parameters
    /// `(counter, carried...)` for `counter = start, start + step, ...` while `counter < stop`.
    ///
    /// The three bounds are integers of one type, `step` is positive, and the counter never wraps,
    /// not even on its step past `stop`. Leaving the region gives the next carried values; the
    /// last ones are the results.
    For(RegionId, Unroll),
    /// `(initial...) -> ()`: runs the region with the parameters `(carried...)` again and again.
    /// Leaving the region gives the next carried values; leaving an outer region ends the loop.
    Loop(RegionId),
    /// `() -> results`: runs the region once. Leaving it gives the results. `break` and an early
    /// `return` leave a scope.
    Scope(RegionId),
    /// `(values...) -> ()`: C's `printf`. The format has one fitting conversion for each value,
    /// and the values are 32- or 64-bit integers or `f64`.
    Print(Arc<str>),
    /// `(condition, values...) -> ()`: unless the condition holds, the call ends with a
    /// `ValueError`. The message is a `printf` format with `%lld` for each value; there are at most
    /// [`Op::MAX_REQUIRE_VALUES`], all `i64`. Host only.
    Require(Arc<str>),
    /// `(grid x y z, block x y z, shared bytes, stream, completion event, programmatic event,
    /// arguments...) -> ()`: launches the kernel with this index in the module. The first seven are
    /// `i64`, and the next three are `u64` handles; an event counts only if the options name it.
    /// The arguments have the kernel's parameter types, none of which is `bool`. A run-time
    /// cluster size follows them. Host only.
    Launch(u32, LaunchOptions),
    /// `(address, extents..., strides...) -> u64`: encodes a descriptor, and gives its address,
    /// which only a launch can use. There is an `i64` extent for each mode of the box, and a stride
    /// in bytes for each but the first. For im2col, the lower corners, the upper corners and the
    /// traversal strides follow, one of each for a spatial dimension. With an extent of zero nothing
    /// is encoded. Host only.
    EncodeTensorMap(Arc<TensorMapParams>),
    /// `() -> i32`: how many multiprocessors the call's device has. Host only.
    Multiprocessors,
}

impl Op {
    /// An instruction, with the properties that its text gives it.
    pub fn ptx(instruction: Instruction) -> Op {
        Op::Ptx(Arc::new(Ptx::new(instruction)))
    }

    /// Whether it is an instruction with a role.
    pub fn is(&self, role: Role) -> bool {
        matches!(self, Op::Ptx(it) if it.is(role))
    }

    /// The most values that the message of an [`Op::Require`] can show.
    pub const MAX_REQUIRE_VALUES: usize = 4;

    /// The operands of an [`Op::Launch`] that come before the kernel's arguments.
    pub const LAUNCH_OPERANDS: usize = 10;

    /// Whether the results depend on the operands alone, and nothing else happens.
    pub fn is_pure(&self) -> bool {
        match self {
            Op::Unary(_)
            | Op::Binary(_)
            | Op::Fma
            | Op::Compare(_)
            | Op::Select
            | Op::Convert
            | Op::Pack
            | Op::Extract(_)
            | Op::XorShift { .. }
            | Op::Assume(_)
            | Op::SlotAddress(_)
            | Op::SharedBase => true,
            Op::Ptx(instruction) => instruction.effect == Effect::Pure,
            _ => false,
        }
    }

    /// The regions that this operation holds.
    pub fn regions(&self) -> impl Iterator<Item = RegionId> + use<> {
        match *self {
            Op::If(then, otherwise) => [Some(then), Some(otherwise)],
            Op::For(body, _) | Op::Loop(body) | Op::Scope(body) => [Some(body), None],
            _ => [None, None],
        }
        .into_iter()
        .flatten()
    }
}
