//! A decoded kernel.
//!
//! Every operand is a register: immediates, addresses of variables and special registers get
//! registers of their own, which are filled before a block starts. A register has 64 bits in each
//! lane. The bits above a value's type are unspecified, so whoever reads it truncates it.

mod asynchronous;

pub use asynchronous::{
    Bulk, Extent, Field, Mbarrier, MbarrierOp, OperandA, Reduce, Tile, Warpgroup, Wgmma,
};

use rustc_hash::FxHashMap;

use crate::error::Error;
use crate::float::{self, Format, Mode, Rounding};
use crate::preset::Preset;
use crate::syntax::{Bounds, Place};
use crate::types::{Class, Int, Space, Type};

pub const LANES: usize = 32;

/// One register in all lanes of a warp.
pub type Row = [u64; LANES];

/// A set of lanes.
pub type Mask = u32;

/// The lanes of a mask, lowest first.
#[inline(always)]
pub fn lanes(mut mask: Mask) -> impl Iterator<Item = usize> {
    std::iter::from_fn(move || {
        let lane = (mask != 0).then(|| mask.trailing_zeros() as usize % LANES);
        mask &= mask.wrapping_sub(1);
        lane
    })
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Reg(pub u32);

impl Reg {
    /// Always holds 0.
    pub const ZERO: Reg = Reg(0);
    /// Takes the results that nobody reads.
    pub const SINK: Reg = Reg(1);
    /// The carry flag of `add.cc` and `addc`.
    pub const CARRY: Reg = Reg(2);
    /// The first of [`Reg::TEMPORARIES`] registers that hold values within one instruction.
    pub const TEMPORARY: Reg = Reg(3);
    pub const TEMPORARIES: u32 = 16;
}

#[derive(Default)]
pub struct Program {
    pub name: String,
    /// Ends with an unguarded [`Op::Exit`].
    pub code: Vec<Instruction>,
    /// Where each instruction is written.
    pub places: Vec<Place>,
    pub registers: u32,
    /// The registers that are filled before a block starts.
    pub presets: FxHashMap<Preset, Reg>,
    /// The bytes of each parameter in parameter memory.
    pub params: Vec<std::ops::Range<usize>>,
    /// The type of each parameter that is not an array.
    pub param_types: Vec<Option<Type>>,
    /// The bytes of shared memory that come before the dynamic part.
    pub static_shared: u64,
    /// The bytes of local memory of one thread.
    pub local: u64,
    pub bounds: Bounds,
}

impl Program {
    /// The most registers that a thread can start with, if the directives limit them.
    pub fn register_bound(&self) -> Option<u32> {
        let Bounds { max_threads, required_threads, min_blocks, max_registers, .. } = self.bounds;
        let fitting = required_threads.or(max_threads).map(|extents| {
            let threads = extents.into_iter().fold(min_blocks.unwrap_or(1), u32::saturating_mul);
            ((64 << 10) / threads.max(1) / 8 * 8).min(256)
        });
        max_registers.map(|most| most.min(256).next_multiple_of(8)).or(fitting)
    }
}

pub struct Instruction {
    /// A predicate, and the value that it must have.
    pub guard: Option<(Reg, bool)>,
    pub op: Op,
}

pub type RowFn = Box<dyn Fn([&Row; 4], &mut Row) + Send + Sync>;

/// A function of each lane's own registers. It runs on idle lanes too, so it must not panic.
pub struct Step {
    pub dst: Reg,
    pub src: [Reg; 4],
    pub apply: RowFn,
    pub purpose: Purpose,
}

/// What the checks know of a step, beyond its results.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Purpose {
    /// It only moves or chooses values.
    Move,
    /// It tests whether these bits of two integers are equal.
    Equality(u64),
    Other,
}

#[derive(Clone, Copy)]
pub struct Address {
    pub space: Space,
    pub base: Reg,
    pub offset: i64,
    /// The bits of `base + offset` that count.
    pub mask: u64,
}

impl Address {
    /// The address, where the base register holds `base`.
    #[inline(always)]
    pub fn resolve(&self, base: u64) -> u64 {
        base.wrapping_add_signed(self.offset) & self.mask
    }
}

/// Consecutive elements in memory, and the registers that they come from or go to.
pub struct Transfer {
    pub address: Address,
    pub ty: Type,
    pub regs: Vec<Reg>,
    /// Whether threads may synchronise through it: it is volatile, or names an ordering.
    pub is_atomic: bool,
}

impl Transfer {
    pub fn bytes(&self) -> usize {
        self.ty.bytes() * self.regs.len()
    }
}

pub struct Atomic {
    /// The registers take the old values.
    pub transfer: Transfer,
    /// Two operands for each element.
    pub operands: Vec<[Reg; 2]>,
    pub op: AtomicOp,
}

/// How an operand changes a value in memory.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum AtomicOp {
    CompareAndSwap,
    Exchange,
    Increment,
    Decrement,
    Reduce(Reduction),
}

impl AtomicOp {
    /// Whether `atom` and `red` have this operation on this type.
    pub fn suits(self, ty: Type) -> bool {
        match (self, ty.format()) {
            (AtomicOp::Reduce(_), None) => !ty.packed,
            (AtomicOp::Reduce(Reduction::And | Reduction::Or | Reduction::Xor), Some(_)) => false,
            _ => true,
        }
    }

    /// The value that replaces `old` in `space`, given the operands `b` and `c`.
    #[inline(always)]
    pub fn apply(self, ty: Type, space: Space, [old, b, c]: [u64; 3]) -> u64 {
        let int = ty.int();
        match (self, ty.format()) {
            (AtomicOp::CompareAndSwap, _) if old == b & int.mask => c,
            (AtomicOp::CompareAndSwap, _) => old,
            (AtomicOp::Exchange, _) => b,
            (AtomicOp::Increment, _) if old >= b & int.mask => 0,
            (AtomicOp::Increment, _) => old + 1,
            (AtomicOp::Decrement, _) if old == 0 || old > b & int.mask => b,
            (AtomicOp::Decrement, _) => old - 1,
            (AtomicOp::Reduce(reduction), None) => reduction.apply(int, old, b),
            (AtomicOp::Reduce(reduction), Some(format)) => ty.each([old, b, 0, 0], |[a, b, ..]| {
                // Single-precision atomics flush subnormals in global memory, but not in shared.
                let ftz = format == Format::F32 && space == Space::Global;
                let (mode, nearest) = (Mode { ftz, ..Mode::plain(format) }, Rounding::NearestEven);
                let (a, b) = (mode.operand(a), mode.operand(b));
                mode.result(match reduction {
                    Reduction::Min => format.encode(float::min(a, b), nearest),
                    Reduction::Max => format.encode(float::max(a, b), nearest),
                    _ => format.add(a, b, nearest),
                })
            }),
        }
    }

    /// Whether `cp.reduce.async.bulk` has this operation on this type.
    pub fn suits_bulk(self, ty: Type) -> bool {
        let is_wide_integer = ty.format().is_none() && ty.bits >= 32;
        match self {
            AtomicOp::CompareAndSwap | AtomicOp::Exchange => false,
            AtomicOp::Increment | AtomicOp::Decrement => ty == Type::U32,
            AtomicOp::Reduce(Reduction::Add) => {
                ty.format().is_some() || (is_wide_integer && ty != Type::scalar(Class::Signed, 64))
            }
            AtomicOp::Reduce(Reduction::Min | Reduction::Max) => {
                is_wide_integer || matches!(ty.format(), Some(Format::F16 | Format::BF16))
            }
            AtomicOp::Reduce(_) => is_wide_integer,
        }
    }
}

pub struct AsyncCopy {
    pub to: Address,
    pub from: Address,
    pub bytes: usize,
    /// How many of the bytes are read; the rest are zero.
    pub read: Reg,
    /// A predicate under which nothing is read.
    pub ignore: Reg,
}

#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Shuffle {
    Up,
    Down,
    Butterfly,
    Index,
}

#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Reduction {
    Add,
    Min,
    Max,
    And,
    Or,
    Xor,
}

impl Reduction {
    #[inline(always)]
    pub fn apply(self, int: Int, a: u64, b: u64) -> u64 {
        match self {
            Reduction::Add => a.wrapping_add(b),
            Reduction::Min => int.min(a, b),
            Reduction::Max => int.max(a, b),
            Reduction::And => a & b,
            Reduction::Or => a | b,
            Reduction::Xor => a ^ b,
        }
    }
}

/// What a group of threads makes of one predicate from each.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Vote {
    All,
    Any,
    Uniform,
    Ballot,
    Count,
}

/// What the members of a [`Collective`] compute.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum CollectiveKind {
    Sync,
    Elect,
    Shuffle(Shuffle),
    Vote(Vote),
    Reduce(Reduction, Type),
    MatchAny(Type),
    MatchAll(Type),
}

/// An instruction that waits for the lanes of a member mask.
pub struct Collective {
    pub kind: CollectiveKind,
    pub members: Reg,
    /// A value and a predicate.
    pub dst: [Reg; 2],
    pub src: [Reg; 3],
}

pub struct Barrier {
    pub id: Reg,
    /// Absent when the whole block takes part.
    pub threads: Option<Reg>,
    /// Whether all lanes of a warp must run this very instruction.
    pub is_aligned: bool,
    /// False for `bar.arrive`.
    pub waits: bool,
    /// The vote of `bar.red`, its destination and its predicate.
    pub vote: Option<(Vote, Reg, Reg)>,
}

/// `mma.sync` with a shape of 16x8xK.
pub struct Mma {
    pub k: usize,
    /// The element types and registers of D, A, B and C.
    pub fragments: [(Type, Vec<Reg>); 4],
    pub saturate: bool,
    /// For `mma.sp`, the register of the metadata and the sparsity selector.
    pub sparsity: Option<(Reg, usize)>,
}

impl Mma {
    /// The registers that it reads.
    pub fn sources(&self) -> Vec<Reg> {
        let fragments = self.fragments[1..].iter().flat_map(|(_, regs)| regs.iter().copied());
        fragments.chain(self.sparsity.map(|(metadata, _)| metadata)).collect()
    }
}

/// An instruction that all 32 lanes run together.
pub enum Matrix {
    Load { address: Address, regs: Vec<Reg>, transpose: bool },
    Store { address: Address, regs: Vec<Reg>, transpose: bool },
    Transpose { dst: Reg, src: Reg },
    Mma(Box<Mma>),
}

impl Matrix {
    /// For `ldmatrix` and `stmatrix`, the address of a row, and the lanes that give one.
    pub fn row_addresses(&self) -> Option<(&Address, Mask)> {
        let (Matrix::Load { address, regs, .. } | Matrix::Store { address, regs, .. }) = self
        else {
            return None;
        };
        Some((address, Mask::MAX >> (LANES - 8 * regs.len())))
    }
}

pub enum Op {
    Compute(Vec<Step>),
    Load(Transfer),
    Store(Transfer),
    Atomic(Box<Atomic>),
    CopyAsync(Box<AsyncCopy>),
    CommitGroup,
    /// `cp.async.wait_group`, with the number of groups that may stay pending.
    WaitGroup(u32),
    WaitAll,
    Collective(Collective),
    Barrier(Barrier),
    Matrix(Matrix),
    Mbarrier(Mbarrier),
    Bulk(Box<Bulk>),
    Warpgroup(Warpgroup),
    ClusterArrive,
    ClusterWait,
    ActiveMask(Reg),
    Clock(Reg),
    /// `vprintf`, with the places in local memory of its two arguments and its result.
    Print {
        format: u64,
        arguments: u64,
        result: Option<u64>,
    },
    /// `__assertfail`, with the place in local memory of its first argument.
    AssertFail {
        message: u64,
    },
    Branch(u32),
    Exit,
    /// A fault of each thread that gets here, as at `trap`.
    Fail(Error),
}

impl Op {
    /// The access of a load, a store or an atomic, and whether it writes.
    pub fn transfer(&self) -> Option<(&Transfer, bool)> {
        match self {
            Op::Load(load) => Some((load, false)),
            Op::Store(store) => Some((store, true)),
            Op::Atomic(atomic) => Some((&atomic.transfer, true)),
            _ => None,
        }
    }
}
