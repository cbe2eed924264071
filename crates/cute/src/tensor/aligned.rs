//! A masked copy whose alignment is not proved tests it at run time.
//!
//! Most tiles of a masked copy lie wholly inside their tensor, and most tensors are aligned. Those
//! take vector accesses with no predicates, and only the others go element by element.

use ferrocute_ir::{BinaryOp, CompareOp, Function, Op, Value};
use rustc_hash::FxHashSet;

use super::Addresses;
use crate::pointer::VECTOR_BYTES;
use crate::trace::with;
use crate::{Memory, Pred};

/// The most run-time addresses that one copy tests.
const MAX_BASES: usize = 16;

/// A copy of `addresses` taken as aligned, and the condition that they are and that all are wanted.
/// `None` if that would not at least halve the accesses, or they are not in global memory.
pub(super) fn if_aligned(addresses: &Addresses, mask: &[Pred]) -> Option<(Addresses, Pred)> {
    let bases = addresses.bases();
    if addresses.memory != Memory::Global
        || addresses.dtype().is_packed()
        || bases.len() > MAX_BASES
    {
        return None;
    }
    let aligned = addresses.taken_as_aligned();
    let holds = with(|trace| {
        let wanted = mask.iter().map(|&it| trace.value(it.into())).collect();
        let builder = trace.builder();
        let [proved, assumed] = [addresses, &aligned]
            .map(|it| it.whole_runs(builder, (0..it.all.len()).collect()).len());
        let all = bases.into_iter().filter(|_| 2 * assumed <= proved);
        let bits = all.reduce(|all, base| builder.binary(BinaryOp::Or, all, base))?;
        let low = builder.binary_with(BinaryOp::And, bits, (VECTOR_BYTES - 1).into());
        let zero = builder.integer(builder.dtype(low), 0);
        let is_aligned = builder.compare(CompareOp::Eq, low, zero);
        let terms = conjuncts(builder.function(), wanted).into_iter();
        let holds = terms.fold(is_aligned, |all, term| builder.binary(BinaryOp::And, all, term));
        Some(trace.scalar(holds))
    })?;
    Some((aligned, holds.into()))
}

/// The distinct terms of a conjunction. The bounds tests of a tile share those of its rows and
/// columns.
fn conjuncts(function: &Function, mut work: Vec<Value>) -> Vec<Value> {
    let (mut terms, mut seen) = (Vec::new(), FxHashSet::default());
    while let Some(value) = work.pop() {
        match function.definition(value) {
            _ if !seen.insert(value) => {}
            Some(it) if it.op == Op::Binary(BinaryOp::And) => work.extend(&it.operands),
            _ => terms.push(value),
        }
    }
    terms
}
