//! Finds uses of uninitialised shared memory.
//!
//! A read of such memory is no mistake by itself: kernels load whole tiles and then drop the ragged
//! part. The value is tainted, and the taint follows it through registers and memory. It is a
//! mistake when a tainted value reaches global memory, an address, a condition or a size.

mod cooperative;
mod shadow;
mod taint;

use self::shadow::{LocalShadow, SharedShadow};
use self::taint::{Origin, Taint, WarpTaints};
use super::operands::{self, Role};
use super::{BulkTarget, Context, Event, Execution, Observer, Outcome};
use crate::error::{Error, ErrorKind};
use crate::exec::Fault;
use crate::exec::memory::SharedPlace;
use crate::exec::shared::CHUNK;
use crate::exec::tile::Plan;
use crate::exec::warp::Warp;
use crate::program::{
    Atomic, Bulk, Instruction, Mask, Mbarrier, MbarrierOp, Op, Reg, Transfer, lanes,
};
use crate::types::Space;

const STORED: &str = "a value that this stores in global memory";

#[derive(Default)]
pub struct UninitialisedReads {
    /// The taint of each warp's registers.
    registers: Vec<WarpTaints>,
    /// The taint of each warp's local memory.
    locals: Vec<LocalShadow>,
    /// The taint of each block's shared memory.
    shared: Vec<SharedShadow>,
    /// The warps on which `mma` and `wgmma` run on shadow values.
    scratch_warps: Vec<Warp>,
}

impl Observer for UninitialisedReads {
    #[inline(always)]
    fn observe(&mut self, event: &Event, context: &Context) -> Outcome {
        match *event {
            Event::ClusterStart => self.start(context),
            Event::Issue { at, instruction, group } if !self.registers[at.warp.id].is_empty() => {
                self.issue(at, instruction, group, context)?;
            }
            Event::Execute(at, op) => self.execute(at, op, context)?,
            Event::Matrix(at, matrix) => self.matrix(at, matrix, context),
            Event::Collective(exchange) => self.collective(exchange, context),
            Event::BulkLoad { at, plan, targets } => {
                targets.iter().for_each(|target| self.bulk_load(at, plan, target));
            }
            Event::BulkStore(at, plan) => self.bulk_store(at, plan, context)?,
            Event::Wgmma(issue) => self.wgmma(issue, context),
            _ => {}
        }
        Ok(())
    }
}

/// Reports that `what`, in a lane of a warp, is tainted by the read at `origin`.
#[cold]
fn report(warp: &Warp, lane: usize, what: &str, origin: Origin, context: &Context) -> Fault {
    let (thread, line) =
        (context.thread(origin.warp.into(), origin.lane.into()), context.line(origin.pc));
    let message = format!(
        "{what} depends on uninitialised shared memory: {thread} read byte {} at {line}, which \
         nothing had written",
        origin.offset
    );
    warp.fault(lane, Error::new(ErrorKind::Uninitialised, message))
}

impl UninitialisedReads {
    fn start(&mut self, context: &Context) {
        let (blocks, warps) = (context.blocks_per_cluster(), context.warps_per_cluster());
        self.registers = (0..warps).map(|_| WarpTaints::default()).collect();
        self.locals = (0..warps).map(|_| LocalShadow::default()).collect();
        self.shared = (0..blocks).map(|_| SharedShadow::new(context.shared_bytes())).collect();
    }

    /// Passes taint through arithmetic. For any other instruction, fails if a tainted value decides
    /// whether it runs or what it touches.
    fn issue(
        &mut self,
        at: &Execution,
        Instruction { guard, op }: &Instruction,
        group: Mask,
        context: &Context,
    ) -> Outcome {
        let (taints, guard) = (&mut self.registers[at.warp.id], guard.map_or(Reg::ZERO, |it| it.0));
        if let Op::Compute(steps) = op {
            taints.compute(at, steps, guard, group);
            return Ok(());
        }
        let check = |reg: Reg, bits: u64, among: Mask, what: &str| {
            let Some(taint) = taints.get(reg) else { return Ok(()) };
            let lane = lanes(taint.lanes(bits) & among).next();
            lane.map_or(Ok(()), |it| Err(report(at.warp, it, what, taint.origins[it], context)))
        };
        let mut outcome = check(guard, 1, group, "this condition");
        operands::each(op, |reg, role| match role {
            _ if outcome.is_err() => {}
            Role::Address(bits) => outcome = check(reg, bits, at.active, "this address"),
            Role::Control(bits) => outcome = check(reg, bits, at.active, "an operand"),
            Role::Data => {}
        });
        outcome?;
        // These addresses are used in only some of the active lanes.
        let partly_used = match op {
            Op::Matrix(matrix) => matrix.row_addresses(),
            Op::CopyAsync(copy) => {
                let readers = lanes(at.active).filter(|&it| at.warp.copied_bytes(copy, it) > 0);
                Some((&copy.from, readers.map(|lane| 1 << lane).sum()))
            }
            _ => None,
        };
        if let Some((address, users)) = partly_used {
            check(address.base, address.mask, users & at.active, "this address")?;
        }
        operands::fresh_results(op).iter().for_each(|&reg| taints.clear(reg, at.active));
        Ok(())
    }

    fn execute(&mut self, at: &Execution, op: &Op, context: &Context) -> Outcome {
        match op {
            Op::Load(load) => self.load(at, load),
            Op::Store(store) => self.store(at, store, context)?,
            Op::Atomic(atomic) => self.atomic(at, atomic, context)?,
            Op::CopyAsync(copy) => {
                for (_, place) in at.shared_places(&copy.to, copy.bytes) {
                    self.shared[place.rank].initialise(place.offset, copy.bytes);
                }
            }
            Op::Mbarrier(Mbarrier { address, op: MbarrierOp::Init(_) }) => {
                for (_, place) in at.shared_places(address, 8) {
                    self.shared[place.rank].initialise(place.offset, 8);
                }
            }
            Op::Bulk(bulk) => match &**bulk {
                Bulk::StoreAsync { store, .. } => self.store(at, store, context)?,
                Bulk::ReduceAsync { atomic, .. } => self.atomic(at, atomic, context)?,
                _ => {}
            },
            _ => {}
        }
        Ok(())
    }

    fn load(&mut self, at: &Execution, load: &Transfer) {
        let (bytes, width, int) = (load.bytes(), load.ty.bytes(), load.ty.whole());
        let (taints, locals) = (&mut self.registers[at.warp.id], &self.locals[at.warp.id]);
        let mut set_results = |lane, taint_at: &dyn Fn(usize) -> Taint| {
            for (index, &reg) in load.regs.iter().enumerate() {
                taints.set(reg, lane, taint_at(index * width).map(|delta| int.extend(delta)));
            }
        };
        for (lane, SharedPlace { rank, offset }) in at.shared_places(&load.address, bytes) {
            let shadow = &self.shared[rank];
            if !shadow.is_clean(offset, bytes) {
                let reader = Origin::new(at.warp, lane, at.pc);
                set_results(lane, &|start| shadow.taint(offset + start, width, reader));
            }
        }
        for lane in lanes(if locals.is_empty() { 0 } else { at.active }) {
            let access = at.warp.access(&load.address, lane, bytes);
            if access.space == Space::Local {
                let address = |start: usize| access.address.wrapping_add(start as u64);
                set_results(lane, &|start| locals.taint(lane, address(start), width));
            }
        }
    }

    fn store(&mut self, at: &Execution, store: &Transfer, context: &Context) -> Outcome {
        let (bytes, width) = (store.bytes(), store.ty.bytes());
        let (taints, locals) = (&self.registers[at.warp.id], &mut self.locals[at.warp.id]);
        let is_tainted = taints.origin(store.regs.iter().copied(), at.active).is_some();
        let elements = |lane| {
            (0..).step_by(width).zip(store.regs.iter().map(move |&reg| taints.of_lane(reg, lane)))
        };
        for (lane, SharedPlace { rank, offset }) in at.shared_places(&store.address, bytes) {
            let shadow = &mut self.shared[rank];
            shadow.initialise(offset, bytes);
            if is_tainted {
                elements(lane).for_each(|(start, it)| shadow.set_taint(offset + start, width, &it));
            }
        }
        for lane in lanes(if is_tainted || !locals.is_empty() { at.active } else { 0 }) {
            let access = at.warp.access(&store.address, lane, bytes);
            match access.space {
                Space::Local => elements(lane).for_each(|(start, taint)| {
                    let address = access.address.wrapping_add(start as u64);
                    locals.set_taint(lane, address, width, &taint);
                }),
                Space::Global if let Some(origin) = taints.stored(&store.regs, store.ty, lane) => {
                    return Err(report(at.warp, lane, STORED, origin, context));
                }
                _ => {}
            }
        }
        Ok(())
    }

    fn atomic(&mut self, at: &Execution, atomic: &Atomic, context: &Context) -> Outcome {
        let (transfer, taints) = (&atomic.transfer, &mut self.registers[at.warp.id]);
        let (bytes, width) = (transfer.bytes(), transfer.ty.bytes());
        for lane in lanes(at.active) {
            let Some(place) = at.shared_place(&transfer.address, lane, bytes) else {
                if !taints.is_empty() {
                    let operands = atomic.operands.as_flattened();
                    if let Some(origin) = taints.stored(operands, transfer.ty, lane) {
                        return Err(report(at.warp, lane, STORED, origin, context));
                    }
                    transfer.regs.iter().for_each(|&reg| taints.clear(reg, 1 << lane));
                }
                continue;
            };
            let shadow = &mut self.shared[place.rank];
            if taints.is_empty() && shadow.is_clean(place.offset, bytes) {
                continue;
            }
            let elements = transfer.regs.iter().zip(&atomic.operands);
            for (start, (&result, operands)) in (0..).step_by(width).zip(elements) {
                let bytes = &at.memory.shared_bytes(place)[start..][..width];
                let value = bytes.iter().rev().fold(0, |x, &byte| x << 8 | u64::from(byte));
                let [b, c] = operands.map(|reg| at.warp.registers[reg][lane]);
                let [on_b, on_c] = operands.map(|reg| taints.of_lane(reg, lane));
                let offset = place.offset + start;
                let old = shadow.taint(offset, width, Origin::new(at.warp, lane, at.pc));
                let apply = |x, y, z| {
                    atomic.op.apply(transfer.ty, Space::Shared, [value ^ x, b ^ y, c ^ z])
                };
                let deltas = std::array::from_fn(|i| {
                    apply(old.deltas[i], on_b.deltas[i], on_c.deltas[i]) ^ apply(0, 0, 0)
                });
                shadow.set_taint(offset, width, &Taint { deltas, ..old.or(on_b).or(on_c) });
                taints.set(result, lane, old);
            }
        }
        Ok(())
    }

    /// A bulk copy into one block's shared memory. A reduction initialises nothing.
    fn bulk_load(&mut self, at: &Execution, plan: &Plan, target: &BulkTarget) {
        let Some(to) = at.memory.find_shared(target.buffer, plan.bytes) else { return };
        if !target.reduces {
            self.shared[to.rank].initialise(to.offset, plan.bytes);
        }
        let Some(from) = plan.shared_source(at.memory) else { return };
        let reader = Origin::new(at.warp, at.first_lane(), at.pc);
        for start in (0..plan.bytes).step_by(8) {
            let taint = self.shared[from.rank].taint(from.offset + start, 8, reader);
            if taint.affects(u64::MAX) {
                self.shared[to.rank].set_taint(to.offset + start, 8, &taint);
            }
        }
    }

    /// A bulk copy to global memory. Only what falls inside the tensor must be initialised.
    fn bulk_store(&self, at: &Execution, plan: &Plan, context: &Context) -> Outcome {
        let Some(from) = at.memory.find_shared(plan.buffer, plan.bytes) else { return Ok(()) };
        let (shadow, lane) = (&self.shared[from.rank], at.first_lane());
        if shadow.is_clean(from.offset, plan.bytes) {
            return Ok(());
        }
        // Each chunk holds its own offset, so that the swizzle shows where a run's bytes come from.
        let offsets = (from.offset..from.offset + plan.bytes).step_by(CHUNK);
        let mut chunks: Vec<_> = offsets.map(|offset| (offset as u128).to_le_bytes()).collect();
        plan.swizzle(chunks.as_flattened_mut());
        let runs = plan.runs.iter();
        let stored = runs.flat_map(|run| &chunks[run.range.start / CHUNK..run.range.end / CHUNK]);
        let halves =
            stored.flat_map(|&it| [0, 8].map(|half| u128::from_le_bytes(it) as usize + half));
        let reader = Origin::new(at.warp, lane, at.pc);
        match halves.map(|it| shadow.taint(it, 8, reader)).find(|it| it.affects(u64::MAX)) {
            Some(taint) => Err(report(at.warp, lane, STORED, taint.origin, context)),
            None => Ok(()),
        }
    }
}
