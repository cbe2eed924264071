//! One lane of a warp, for the instructions that run lane by lane.

use super::Outcome;
use super::memory::{Access, Memory};
use super::warp::Warp;
use crate::error::Result;
use crate::program::{Address, Mask, Reg, lanes};

/// A lane, with its registers and the memory that it sees.
pub struct Thread<'t, 'm> {
    pub warp: &'t mut Warp,
    pub lane: usize,
    pub memory: &'t mut Memory<'m>,
}

impl Thread<'_, '_> {
    pub fn get(&self, reg: Reg) -> u64 {
        self.warp.registers[reg][self.lane]
    }

    #[inline(always)]
    pub fn access(&self, address: &Address, align: usize) -> Access {
        self.warp.access(address, self.lane, align)
    }
}

impl Warp {
    /// Runs the active lanes in order, up to the first that fails.
    #[inline(always)]
    pub fn each_lane(
        &mut self,
        active: Mask,
        memory: &mut Memory,
        mut run: impl FnMut(&mut Thread) -> Result<()>,
    ) -> Outcome {
        lanes(active).try_for_each(|lane| {
            run(&mut Thread { warp: self, lane, memory }).map_err(|error| self.fault(lane, error))
        })
    }
}
