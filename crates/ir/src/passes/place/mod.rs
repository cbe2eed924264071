//! Placement: which values stay in registers across a loop, and which are computed again.
//!
//! The builder hoists every invariant out of its loops and merges equal expressions, which costs a
//! register for each. Where a loop is short of registers, this pass rematerializes cheap integer
//! expressions at their uses. Before that, it removes divisions, merges branches and fixes the
//! order of a few loads and waits for the assembler. It changes no result.

mod divisions;
mod early_loads;
mod merge_branches;
mod pressure;
mod rematerialize;
mod waits;

use self::pressure::Pressure;
use crate::{
    Effect, Function, Instruction, Kernel, Op, OpId, Operation, Origin, RegionId, Role, Value,
    Values,
};

/// Register pressure is reduced in loops from the outermost inward, to this depth.
const MAX_LOOP_DEPTH: u32 = 4;

/// How much [`Kernel::placed`] computes again.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub enum Rematerialization {
    /// Only in loops whose estimated register pressure is over their limit.
    UnderPressure,
    /// In every loop: for a kernel that is known to spill.
    Everywhere,
}

impl Kernel {
    /// The kernel as it is to be emitted: with cheap values computed near their uses where that
    /// saves registers, and with small loads and `wgmma` waits where they cost least.
    pub fn placed(&self, effort: Rematerialization) -> Kernel {
        let mut kernel = self.clone();
        let body = kernel.function.body();
        kernel.function.fold_divisions_in(body, &mut Default::default());
        kernel.function.rewrite_regions(|function, _, list| function.merge_branches(list));
        kernel.function.order_loads(body);
        kernel.function.rewrite_regions(|function, _, list| function.place_waits(list));
        if !kernel.has_loop() {
            return kernel;
        }
        kernel.function.copy_offsets();
        for depth in 1..=MAX_LOOP_DEPTH {
            let limit = kernel.register_limit();
            if !rematerialize::reduce_pressure(&mut kernel.function, limit, depth, effort) {
                break;
            }
        }
        kernel
    }

    /// An estimate of the most 32-bit registers that are live at once in one of its loops.
    pub fn register_pressure(&self) -> u32 {
        if !self.has_loop() {
            return 0;
        }
        let pressure = Pressure::new(&self.function, self.register_limit());
        pressure.loops.iter().map(|it| it.peak).max().unwrap_or(0)
    }

    /// Whether it has a loop that is not unrolled.
    pub fn has_loop(&self) -> bool {
        let is_loop = |it: &Operation| matches!(it.op, Op::For(..) | Op::Loop(_));
        self.function.find(self.function.body(), &is_loop).is_some()
    }

    /// Whether its warps trade registers with `setmaxnreg`, and so rely on how many they start with.
    pub fn sets_registers(&self) -> bool {
        self.function.find(self.function.body(), &|it| it.op.is(Role::SetMaxRegisters)).is_some()
    }

    /// The most registers that a thread can start with, given its block and `min_blocks`.
    pub fn register_limit(&self) -> u32 {
        self.registers_for(self.min_blocks.unwrap_or(1))
    }

    /// The most registers for each thread with which this many blocks fit on a multiprocessor.
    pub fn registers_for(&self, blocks: u32) -> u32 {
        // Each quarter of a multiprocessor has 512 registers for each lane, given out in eights.
        let threads = self.block.map_or(1, |block| block.iter().product::<u32>());
        let warps = threads.div_ceil(32).saturating_mul(blocks).div_ceil(4).max(1);
        (512 / warps / 8 * 8).min(255)
    }
}

impl Function {
    /// Replaces the list of operations of each region, outer regions first.
    fn rewrite_regions(&mut self, rewrite: impl Fn(&mut Self, RegionId, Vec<OpId>) -> Vec<OpId>) {
        let mut regions = vec![self.body()];
        while let Some(region) = regions.pop() {
            let operations = std::mem::take(&mut self.regions[region.index()].operations);
            self.regions[region.index()].operations = rewrite(self, region, operations);
            regions.extend(self.operations_of(region).flat_map(|it| it.op.regions()));
        }
    }

    /// Gives each memory access a sum of its own for `base + constant`, so that only the base
    /// counts as live. The instruction absorbs the constant.
    fn copy_offsets(&mut self) {
        self.rewrite_regions(|function, region, operations| {
            let mut list = Vec::new();
            for id in operations {
                for index in 0..function[id].operands.len() {
                    let value = function[id].operands[index];
                    if function.base_and_offset(value).0 != value && function.is_address(id, index)
                    {
                        let (op, copy) = function.duplicate(value, region);
                        function.operations[id.index()].operands[index] = copy;
                        list.push(op);
                    }
                }
                list.push(id);
            }
            list
        });
        self.tidy();
    }

    fn is_address(&self, id: OpId, operand: usize) -> bool {
        match &self[id].op {
            Op::Load(_) | Op::Store(_) => operand == 0,
            Op::Ptx(it) => it.properties.addresses.contains(&(operand + self[id].results.len())),
            _ => false,
        }
    }

    /// Repeats the operation that gives only this value. The caller lists it in the region.
    fn duplicate(&mut self, value: Value, region: RegionId) -> (OpId, Value) {
        let mut operation = self.definition(value).expect("an operation gives it").clone();
        let (id, copy) = (OpId(self.operations.len() as u32), Value(self.values.len() as u32));
        let data = crate::ValueData { origin: Origin::Result(id), region, ..self[value] };
        operation.results[0] = copy;
        self.values.push(data);
        self.operations.push(operation);
        (id, copy)
    }

    /// Adds PTX that has no operands, at the line of another operation. The caller lists it.
    fn statement(&mut self, text: &str, near: OpId) -> OpId {
        let op = Op::ptx(Instruction::new(text, Effect::SideEffect));
        let (operands, results, location) = (Values::new(), Values::new(), self[near].location);
        self.operations.push(Operation { op, operands, results, location });
        OpId(self.operations.len() as u32 - 1)
    }
}
