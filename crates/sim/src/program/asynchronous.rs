//! The decoded asynchronous instructions: mbarriers, bulk copies and warpgroup instructions.

use super::{Address, Atomic, AtomicOp, Reg, Transfer};
use crate::types::Type;

/// An `mbarrier` instruction.
pub struct Mbarrier {
    pub address: Address,
    pub op: MbarrierOp,
}

pub enum MbarrierOp {
    Init(Reg),
    Invalidate,
    ExpectTx(Reg),
    CompleteTx(Reg),
    Arrive {
        state: Reg,
        count: Reg,
        /// The bytes that are expected before the arrival.
        bytes: Reg,
        drops: bool,
        may_complete: bool,
    },
    /// `cp.async.mbarrier.arrive`. It counts as an arrival only with `.noinc`.
    CpAsyncArrive {
        counts: bool,
    },
    /// `test_wait` and `try_wait`. A state has its phase's parity in bit 0.
    TestWait {
        done: Reg,
        parity: Reg,
    },
}

/// A box of a tensor.
pub struct Tile {
    pub map: Address,
    pub coordinates: Vec<Reg>,
    /// Present in im2col mode, where a store has an empty list.
    pub offsets: Option<Vec<Reg>>,
}

/// The side of a bulk copy that gives its size.
pub enum Extent {
    Linear { address: Address, bytes: Reg },
    Tile(Tile),
}

/// How a copy is combined with its destination. A tile has its tensor map's type.
pub type Reduce = Option<(AtomicOp, Option<Type>)>;

/// A field of a tensor map. The number is a dimension.
#[derive(Clone, Copy)]
pub enum Field {
    Address,
    Extent(usize),
    Stride(usize),
}

/// An operation of the asynchronous copy engine.
pub enum Bulk {
    /// To shared memory; with `blocks`, to that of each block in the mask.
    Load {
        to: Address,
        from: Extent,
        barrier: Address,
        blocks: Option<Reg>,
        reduce: Reduce,
    },
    /// From shared to global memory.
    Store {
        to: Extent,
        from: Address,
        reduce: Reduce,
    },
    Prefetch(Extent),
    Commit,
    Wait {
        pending: u32,
        only_reads: bool,
    },
    /// `tensormap.replace`.
    ReplaceInTensorMap {
        map: Address,
        field: Field,
        value: Reg,
    },
    /// `tensormap.cp_fenceproxy`, with its destination and its source.
    CopyTensorMap([Address; 2]),
    /// `st.async`.
    StoreAsync {
        store: Transfer,
        barrier: Address,
    },
    /// `red.async`.
    ReduceAsync {
        atomic: Atomic,
        barrier: Address,
    },
}

/// Where `wgmma` finds A.
#[derive(PartialEq)]
pub enum OperandA {
    Registers(Vec<Reg>),
    Descriptor(Reg),
}

/// `wgmma.mma_async` with a shape of 64xNxK, where K elements are 32 bytes.
#[derive(PartialEq)]
pub struct Wgmma {
    pub n: usize,
    /// The element types of D, A and B.
    pub types: [Type; 3],
    pub d: Vec<Reg>,
    pub a: OperandA,
    pub b: Reg,
    /// A predicate.
    pub accumulates: Reg,
    /// Whether the product is negated.
    pub negate: bool,
    /// Whether A is M-major, and whether B is N-major.
    pub transposed: [bool; 2],
    pub saturate: bool,
}

/// An instruction that four warps run together.
#[derive(PartialEq)]
pub enum Warpgroup {
    Mma(Box<Wgmma>),
    Fence,
    Commit,
    Wait(u32),
    /// `setmaxnreg`.
    SetMaxRegisters {
        count: u32,
        grows: bool,
    },
}
