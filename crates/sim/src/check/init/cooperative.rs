//! Passes taint through the instructions that several lanes run together: collectives, the matrix
//! instructions of a warp, and `wgmma`.

use std::array::from_fn;

use super::UninitialisedReads;
use super::taint::{Origin, RegisterTaint, SHADOWS, Taint};
use crate::check::{Context, Exchange, Execution, WgmmaIssue};
use crate::exec::collective::evaluate;
use crate::exec::memory::SharedPlace;
use crate::exec::shared::CHUNK;
use crate::exec::warp::Warp;
use crate::exec::wgmma::{CHUNKS_OF_A, Operands};
use crate::program::{CollectiveKind, LANES, Mask, Matrix, Op, OperandA, Reg, lanes};

impl UninitialisedReads {
    /// A shuffle, a vote or another collective.
    pub(super) fn collective(&mut self, exchange: &Exchange, context: &Context) {
        let Exchange { warp, kind, members, sources, results } = *exchange;
        let taints = &mut self.registers[warp.id];
        if taints.is_empty() {
            return;
        }
        // The members may be at different instructions, with different registers.
        let instructions = || {
            lanes(members).filter_map(|lane| match warp.op(context.program, lane) {
                Op::Collective(own) => Some((lane, own)),
                _ => None,
            })
        };
        let mut inputs: [RegisterTaint; 3] = Default::default();
        for (lane, own) in instructions() {
            for (input, reg) in inputs.iter_mut().zip(own.src) {
                input.set(lane, taints.of_lane(reg, lane));
            }
        }
        let mut outputs: [RegisterTaint; 2] = Default::default();
        if let Some(any) =
            inputs.iter().find_map(|it| Some(it.origins[lanes(it.lanes(!0)).next()?]))
        {
            for shadow in 0..SHADOWS {
                let values = from_fn(|i| from_fn(|l| sources[i][l] ^ inputs[i].deltas[shadow][l]));
                for (i, row) in evaluate(kind, members, &values).iter().enumerate() {
                    outputs[i].deltas[shadow] = from_fn(|lane| row[lane] ^ results[i][lane]);
                }
            }
            outputs.iter_mut().for_each(|taint| taint.origins = [any; LANES]);
            if let CollectiveKind::Shuffle(_) = kind {
                let numbers = [from_fn(|lane| lane as u64), sources[1], sources[2]];
                let [source_lanes, _] = evaluate(kind, members, &numbers);
                for (origin, source) in outputs[0].origins.iter_mut().zip(source_lanes) {
                    let taint = inputs[0].of_lane(source as usize);
                    *origin = if taint.affects(u64::MAX) { taint.origin } else { any };
                }
            }
        }
        for (lane, own) in instructions() {
            for (output, reg) in outputs.iter().zip(own.dst) {
                taints.set(reg, lane, output.of_lane(lane));
            }
        }
    }

    pub(super) fn matrix(&mut self, at: &Execution, matrix: &Matrix, context: &Context) {
        let taints = &mut self.registers[at.warp.id];
        match matrix {
            Matrix::Load { address, regs, transpose } => {
                for (index, &reg) in regs.iter().enumerate() {
                    let mut tile = None::<Box<RegisterTaint>>;
                    let rows = at.shared_places(address, CHUNK).among(0xff << (8 * index));
                    for (lane, SharedPlace { rank, offset }) in rows {
                        let shadow = &self.shared[rank];
                        if !shadow.is_clean(offset, CHUNK) {
                            let reader = Origin::new(at.warp, lane, at.pc);
                            let word = |i| shadow.taint(offset + 4 * i, 4, reader);
                            let tile = tile.get_or_insert_default();
                            (0..4).for_each(|i| tile.set(lane % 8 * 4 + i, word(i)));
                        }
                    }
                    match tile {
                        Some(tile) if *transpose => taints.replace(reg, &tile.transposed()),
                        Some(tile) => taints.replace(reg, &tile),
                        None => taints.clear(reg, Mask::MAX),
                    }
                }
            }
            Matrix::Store { address, regs, transpose } => {
                for (index, &reg) in regs.iter().enumerate() {
                    let tile = taints.get(reg);
                    let tile = tile.map(|it| if *transpose { it.transposed() } else { it.clone() });
                    let rows = at.shared_places(address, CHUNK).among(0xff << (8 * index));
                    for (lane, SharedPlace { rank, offset }) in rows {
                        let shadow = &mut self.shared[rank];
                        shadow.initialise(offset, CHUNK);
                        if let Some(tile) = &tile {
                            let word = |i| tile.of_lane(lane % 8 * 4 + i);
                            (0..4).for_each(|i| shadow.set_taint(offset + 4 * i, 4, &word(i)));
                        }
                    }
                }
            }
            &Matrix::Transpose { dst, src } => match taints.get(src) {
                Some(taint) => taints.replace(dst, &taint.transposed()),
                None => taints.clear(dst, Mask::MAX),
            },
            Matrix::Mma(mma) if !taints.is_empty() => {
                let (warps, results) = (std::slice::from_ref(at.warp), &mma.fragments[0].1);
                self.rerun(warps, [&mma.sources(), results], None, context, |it, _| it[0].mma(mma));
            }
            Matrix::Mma(_) => {}
        }
    }

    pub(super) fn wgmma(&mut self, issue: &WgmmaIssue, context: &Context) {
        let WgmmaIssue { warps, mma, shared, chunks, .. } = *issue;
        let (shadow, mut tainted) = (&self.shared[warps[0].rank], Vec::<(usize, Taint)>::new());
        let is_a_shared = matches!(mma.a, OperandA::Descriptor(_));
        for (index, offset) in chunks.iter().map(|&it| usize::from(it) * CHUNK).enumerate() {
            if !shadow.is_clean(offset, CHUNK) {
                // Each warp reads its own rows of A. The first stands for all that read B.
                let owner = warps.get(index / CHUNKS_OF_A).filter(|_| is_a_shared);
                let warp = owner.unwrap_or(&warps[0]);
                let reader = Origin::new(warp, 0, warp.pcs[0]);
                tainted.extend([offset, offset + 8].map(|it| (it, shadow.taint(it, 8, reader))));
            }
        }
        tainted.retain(|(_, taint)| taint.affects(u64::MAX));
        let origin = tainted.iter().min_by_key(|it| it.0).map(|(_, taint)| taint.origin);
        if origin.is_none() && warps.iter().all(|warp| self.registers[warp.id].is_empty()) {
            return;
        }
        let a = match &mma.a {
            OperandA::Descriptor(reg) => std::slice::from_ref(reg),
            OperandA::Registers(regs) => regs,
        };
        let sources = [a, &mma.d, &[mma.b, mma.accumulates]].concat();
        let mut copy = if origin.is_some() { shared.to_vec() } else { Vec::new() };
        self.rerun(warps, [&sources, &mma.d], origin, context, |warps, shadow| {
            for &(offset, taint) in &tainted {
                let delta = shadow.map_or(0, |shadow| taint.deltas[shadow]).to_le_bytes();
                (0..8).for_each(|i| copy[offset + i] = shared[offset + i] ^ delta[i]);
            }
            // The executor reports whatever is wrong with the operands.
            let operands =
                Operands::gather(mma, warps, if origin.is_some() { &copy } else { shared });
            let _ = operands.and_then(|operands| operands.multiply(mma, warps));
        });
    }

    /// Computes the taint of a matrix product's `results`, if it has a tainted operand. `in_memory`
    /// is the origin of one in shared memory. `run` computes the product on copies of the warps,
    /// first from the real values and then from each set of shadow values.
    fn rerun(
        &mut self,
        warps: &[Warp],
        [sources, results]: [&[Reg]; 2],
        in_memory: Option<Origin>,
        context: &Context,
        mut run: impl FnMut(&mut [Warp], Option<usize>),
    ) {
        let taints = &mut self.registers[warps[0].id..][..warps.len()];
        let sources = || sources.iter().copied();
        let in_registers = || taints.iter().find_map(|it| it.origin(sources(), Mask::MAX));
        let Some(any) = in_memory.or_else(in_registers) else {
            taints.iter_mut().for_each(|it| results.iter().for_each(|&reg| it.clear(reg, !0)));
            return;
        };
        let count = self.scratch_warps.len().max(warps.len());
        self.scratch_warps.resize_with(count, || Warp::new(0, 0, context));
        let copies = &mut self.scratch_warps[..warps.len()];
        let mut outputs = vec![RegisterTaint::default(); warps.len() * results.len()];
        for shadow in [None].into_iter().chain((0..SHADOWS).map(Some)) {
            for ((copy, warp), taints) in copies.iter_mut().zip(warps).zip(&*taints) {
                for (reg, real) in sources().map(|reg| (reg, &warp.registers[reg])) {
                    copy.registers[reg] = shadow.map_or(*real, |it| taints.shadow(real, reg, it));
                }
            }
            run(copies, shadow);
            let rows = copies.iter().flat_map(|it| results.iter().map(|&reg| &it.registers[reg]));
            for (RegisterTaint { deltas, .. }, row) in outputs.iter_mut().zip(rows) {
                match shadow {
                    None => *deltas = [*row; SHADOWS],
                    Some(it) => deltas[it] = from_fn(|lane| deltas[it][lane] ^ row[lane]),
                }
            }
        }
        for (taints, outputs) in taints.iter_mut().zip(outputs.chunks_mut(results.len())) {
            // Four lanes hold a row of the accumulator, and that row of operand A.
            let rows: [Origin; 8] =
                from_fn(|row| taints.origin(sources(), 0xf << (4 * row)).unwrap_or(any));
            for (&reg, output) in results.iter().zip(outputs) {
                output.origins = from_fn(|lane| rows[lane / 4]);
                taints.replace(reg, output);
            }
        }
    }
}
