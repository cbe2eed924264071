//! PTX instructions that the IR carries without knowing what they compute.
//!
//! Atoms, warp-level operations and special registers are all values of one type, so the passes
//! and the emitter need no case for any of them.

use crate::{Arch, Facts};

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

    /// Whether it goes on using its registers after it is issued, until a wait: `wgmma` does.
    pub fn is_asynchronous(&self) -> bool {
        self.text.contains("wgmma.mma_async")
    }

    /// Whether it is one `cp.async` from global to shared memory, and not a bulk copy.
    pub fn is_async_copy(&self) -> bool {
        ["cp.async.ca.", "cp.async.cg."].iter().any(|opcode| self.text.starts_with(opcode))
    }

    /// Whether it waits for the registers of [asynchronous](Self::is_asynchronous) instructions.
    pub fn waits_for_registers(&self) -> bool {
        self.text.contains("wgmma.wait_group")
    }

    /// Whether it waits for every committed `wgmma`, and leaves none pending.
    pub(crate) fn waits_for_all(&self) -> bool {
        self.text.contains("wgmma.wait_group.sync.aligned 0")
    }

    /// States what is known of its integer results.
    pub fn with_range(self, facts: Facts) -> Self {
        Instruction { facts: Some(facts), ..self }
    }
}
