//! PTX instructions that the IR carries without knowing what they compute.
//!
//! Atoms, warp-level operations and special registers are all values of one type. The few things
//! that the passes need to know of them are their [`Properties`], so no pass reads their text.

use std::fmt::Debug;
use std::hash::{Hash, Hasher};
use std::ops::Deref;
use std::panic::RefUnwindSafe;

use crate::{Arch, Facts, Feature};

/// What an [`Instruction`] does besides giving results.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum Effect {
    /// Nothing: it can be moved, merged with an equal one, or dropped.
    Pure,
    /// It reads memory or other threads' registers. It stays in place, but is dropped if unused.
    Reads,
    /// It synchronises, or writes memory other than global.
    SideEffect,
    /// It may write global memory through its operands.
    WritesGlobal,
}

/// PTX text with placeholders, and what it needs.
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub struct Instruction {
    /// What error messages call it.
    pub name: String,
    /// One instruction without its `;`, or a `{ }` block of several. `$0`, `$1`, ... stand for the
    /// results and then the operands, `[$n]` for an address with its constant offset folded in,
    /// and `$$` for `$`.
    pub text: String,
    /// What it does besides giving results.
    pub effect: Effect,
    /// The oldest architecture that has it.
    pub arch: Arch,
    /// The oldest PTX version that has it, as major and minor.
    pub version: (u8, u8),
    /// What is known of its integer results.
    pub facts: Option<Facts>,
    /// How many of its first results start as its first operands, and are updated in place.
    pub updated: usize,
}

impl Instruction {
    /// An instruction that every supported architecture has.
    pub fn new(text: impl Into<String>, effect: Effect) -> Self {
        let text = text.into();
        let name = text.split_whitespace().next().unwrap_or_default().to_owned();
        Instruction {
            name,
            text,
            effect,
            arch: Arch::Sm80,
            version: (7, 0),
            facts: None,
            updated: 0,
        }
    }

    /// States the oldest architecture and PTX version that have it.
    pub fn since(self, arch: Arch, version: (u8, u8)) -> Self {
        Instruction { arch, version, ..self }
    }

    /// States what is known of its integer results.
    pub fn with_range(self, facts: Facts) -> Self {
        Instruction { facts: Some(facts), ..self }
    }
}

/// Something that an instruction does, for which a pass treats it differently from others.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
#[non_exhaustive]
pub enum Role {
    /// `wgmma.mma_async`, which goes on using its registers until a [`Role::WgmmaWait`].
    Wgmma,
    /// `wgmma.commit_group`.
    WgmmaCommit,
    /// `wgmma.wait_group`, after which accumulators can be read.
    WgmmaWait,
    /// A `wgmma.wait_group` that leaves no group pending.
    WgmmaWaitAll,
    /// One `cp.async` from global to shared memory, not a bulk copy.
    CpAsync,
    /// `cp.async.commit_group`.
    CpAsyncCommit,
    /// `setmaxnreg`.
    SetMaxRegisters,
    /// `shfl`, whose result is an operand of another lane.
    Shuffle,
    /// `shfl.sync.bfly`, the step of a reduction over a warp.
    ButterflyShuffle,
    /// `ex2`.
    Exp2,
    /// A bulk or tensor copy that completes on an mbarrier.
    TmaLoad,
    /// A wait for the phase of an mbarrier that has some parity.
    PhaseWait,
    /// An instruction that the producer of a software-pipelined loop may run ahead of time.
    Producer,
    /// An instruction that puts a global address, which is one of its operands, into a tensor map.
    StoresAddress,
}

/// One of the special registers `%tid`, `%ntid`, `%ctaid` and `%nctaid`, along an axis.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub struct LaunchRegister {
    /// Whether it counts the blocks of the grid, and not the threads of a block.
    pub is_grid: bool,
    /// Whether it is an index, and not a size.
    pub is_index: bool,
    /// 0 for x, 1 for y and 2 for z.
    pub axis: usize,
}

/// What the passes and the emitter know of an [`Instruction`]. [`Ptx::new`] reads it
/// from the text once.
#[derive(Clone, Debug, Default, PartialEq, Eq, Hash)]
pub struct Properties {
    /// The features that the target must have.
    pub features: Vec<Feature>,
    /// What it does that a pass looks for.
    pub roles: Vec<Role>,
    /// The numbers of the placeholders that are addresses, as in `[$1]`.
    pub addresses: Vec<usize>,
    /// The N of its `wgmma`, whose shape is `m64nNkK`.
    pub wgmma_columns: usize,
    /// The count that its `setmaxnreg` sets, if that is in the text and not an operand.
    pub max_registers: Option<u32>,
    /// The register that it reads, if that is all that it does.
    pub launch_register: Option<LaunchRegister>,
}

/// An instruction with its properties, as an [`Op::Ptx`](crate::Op::Ptx) holds it.
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub struct Ptx {
    /// The text and the effect.
    pub instruction: Instruction,
    /// What the passes know of it.
    pub properties: Properties,
}

impl Ptx {
    /// Whether it has a role.
    pub fn is(&self, role: Role) -> bool {
        self.properties.roles.contains(&role)
    }
}

impl Deref for Ptx {
    type Target = Instruction;

    fn deref(&self) -> &Instruction {
        &self.instruction
    }
}

/// What an [`Op::Ptx`](crate::Op::Ptx) points to: a [`Ptx`], or a bare [`Instruction`], whose
/// properties are looked up at each use.
pub trait AsPtx: Debug + Send + Sync + RefUnwindSafe {
    /// The instruction with its properties.
    fn as_ptx(&self) -> &Ptx;
}

impl AsPtx for Ptx {
    fn as_ptx(&self) -> &Ptx {
        self
    }
}

impl Deref for dyn AsPtx {
    type Target = Ptx;

    fn deref(&self) -> &Ptx {
        self.as_ptx()
    }
}

impl PartialEq for dyn AsPtx {
    fn eq(&self, other: &Self) -> bool {
        self.as_ptx() == other.as_ptx()
    }
}

impl Eq for dyn AsPtx {}

impl Hash for dyn AsPtx {
    fn hash<H: Hasher>(&self, state: &mut H) {
        self.as_ptx().hash(state);
    }
}
