//! The atoms that every target from sm_80 on has: `cp.async`, `ldmatrix` and `mma.sync`.

use std::sync::Arc;

use ferrocute_ir::{DType, Op};

use super::runs::Runs;
use super::{Cache, MmaAtom, from_words};
use crate::control::when;
use crate::gpu::CacheHints;
use crate::isa::{bind, placeholders};
use crate::trace::{with, with_launch};
use crate::{Memory, Operand, warn};

/// Copies from global to shared memory. A run whose mask fails reads no bytes, and writes zeros.
pub(super) fn cp_async(runs: &Runs, cache: Cache, hints: CacheHints) {
    if hints.eviction.is_some() || hints.is_invariant {
        warn("cp.async has no L1 eviction priority and no `invariant` form");
    }
    let cache = if cache == Cache::Global { "cg" } else { "ca" };
    let (bytes, read) = (runs.atom.bits()[0] / 8, runs.mask.as_ref().map(|_| 0));
    let (policy, prefetch) = (hints.policy, hints.prefetch());
    let call = bind!(cp_async_shared_global(0, 0, bytes, cache, read, policy, prefetch));
    let op = Op::Ptx(Arc::new(call.ptx));
    runs.for_each([Memory::Global, Memory::Shared], |(from, read), (to, written), holds| {
        let last = holds.map(|it| it.select(bytes, 0)).into_iter().chain(hints.operand());
        with(|trace| {
            let last = Vec::from_iter(last.map(|it| trace.value(it)));
            let builder = trace.builder();
            let addresses = [to.address(builder, written[0]), from.address(builder, read[0])];
            builder.operation(op.clone(), &[&addresses[..], &last].concat(), &[]);
        });
    });
}

/// Loads matrices from shared memory into registers.
pub(super) fn ldmatrix(runs: &Runs, matrices: u32, transpose: bool) {
    let (types, layout) =
        (vec![DType::U32; matrices as usize], if transpose { "col" } else { "row" });
    let op = Op::Ptx(Arc::new(bind!(ldmatrix(0, types.clone(), layout)).ptx));
    runs.for_each([Memory::Shared, Memory::Register], |(from, read), (to, written), holds| {
        when(holds.unwrap_or(true.into()), || {
            with(|trace| {
                let builder = trace.builder();
                let address = from.address(builder, read[0]);
                let words = builder.operation(op.clone(), &[address], &types);
                let elements = from_words(builder, &words, to.dtype());
                to.write(trace, written, &elements);
            });
        });
    });
}

/// The `mma.sync` of an atom, whose operands are the words of A, B and C.
pub(super) fn mma_sync(atom: MmaAtom) -> Op {
    with_launch("mma.sync", |_| ());
    let ([a, b, _], shape) = (atom.type_names(), atom.shape().shape_mnk().to_vec());
    let [x, y, z] =
        [Operand::A, Operand::B, Operand::C].map(|it| placeholders(atom.dtype(it), atom.words(it)));
    let results = vec![atom.dtype(Operand::C); z.len()];
    Op::Ptx(Arc::new(bind!(mma_sync(results, shape, "row", "col", x, y, z, a, b)).ptx))
}
