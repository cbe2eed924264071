//! Finds kernels that take addresses from memory, as from a table of pointers.

use crate::flow::Sources;
use crate::{BinaryOp, DType, Effect, Function, Op, Operation, Origin, Role, Space, Value};

/// How many terms of one address are looked at.
const MAX_TERMS: usize = 64;

/// The operands through which an operation accesses global memory, or makes TMA access it.
fn addresses(operation: &Operation) -> Vec<Value> {
    match &operation.op {
        Op::Load(Space::Global) | Op::Store(Space::Global) => vec![operation.operands[0]],
        Op::Ptx(it) if it.effect != Effect::Pure => {
            let is_address = |index: usize| {
                let number = index + operation.results.len();
                it.properties.addresses.contains(&number) || it.is(Role::StoresAddress)
            };
            let operands = operation.operands.iter().enumerate();
            operands.filter(|&(index, _)| is_address(index)).map(|(_, &it)| it).collect()
        }
        _ => Vec::new(),
    }
}

impl Function {
    /// Whether an address that it uses is a loaded 64-bit number plus offsets, where a pointer
    /// among its parameters is not one of the terms.
    pub fn follows_loaded_addresses(&self) -> bool {
        let is_wide = |value: &Value| matches!(self[*value].dtype, DType::I64 | DType::U64);
        let loads_wide =
            |it: &Operation| matches!(it.op, Op::Load(_)) && it.results.iter().any(is_wide);
        if self.find(self.body(), &loads_wide).is_none() {
            return false;
        }
        let mut roots = Vec::new();
        self.walk(self.body(), &mut |_, operation| roots.extend(addresses(operation)));
        let sources = Sources::new(self);
        roots.into_iter().filter(is_wide).any(|root| {
            let (mut terms, mut is_loaded) = (vec![root], false);
            for next in 0..MAX_TERMS {
                let Some(&term) = terms.get(next) else { break };
                if self[term].dtype == DType::U64 && self.parameters().contains(&term) {
                    return false;
                }
                let mut parts = sources.of(term);
                if let Origin::Result(op) = self[term].origin {
                    match self[op].op {
                        Op::Load(_) => is_loaded = true,
                        Op::Convert | Op::Assume(_) | Op::Select => parts = &self[op].operands,
                        Op::Binary(BinaryOp::Add | BinaryOp::Sub | BinaryOp::And) => {
                            parts = &self[op].operands;
                        }
                        _ => {}
                    }
                }
                let new: Vec<_> =
                    parts.iter().filter(|it| is_wide(it) && !terms.contains(it)).collect();
                terms.extend(new);
            }
            is_loaded
        })
    }
}
