//! Bulk copies, `st.async` and `red.async`.
//!
//! A store is as late as its waits allow: it reads its source at the first wait that covers it, and
//! writes at the first such wait without `.read`, or when its block ends.

use std::collections::VecDeque;

use super::memory::{Access, Memory};
use super::tile::{Plan, Run};
use super::warp::Warp;
use super::{Fault, Machine};
use crate::check::{BulkTarget, Event, Execution, Finding};
use crate::decode::atomic_function;
use crate::error::{Error, Result};
use crate::float::Format;
use crate::program::{AtomicFn, Bulk, Extent, LANES, Mask, Reduce, Reg, lanes};
use crate::types::{Class, Type};

/// How many of a warp's stores may have read their source and not written yet.
const MAX_UNWRITTEN: usize = 256;

/// The most stores that a warp may have in flight.
const MAX_STORES: usize = 1 << 14;

/// How to combine elements, and their size in bytes.
type Reducer = Option<(AtomicFn, usize)>;

struct Store {
    pc: u32,
    lane: usize,
    /// How many groups the lane had committed before it.
    group: u64,
    plan: Plan,
    reducer: Reducer,
    /// The source, once it has been read.
    data: Option<Vec<u8>>,
}

#[derive(Default)]
pub struct Stores {
    pending: VecDeque<Store>,
    committed: [u64; LANES],
}

fn reducer(reduce: Reduce, plan: &Plan) -> Result<Reducer> {
    let Some((op, Some(mut ty))) = reduce.map(|(op, ty)| (op, ty.or(plan.ty()))) else {
        return Ok(None);
    };
    if ty.format() == Some(Format::TF32) {
        ty = Type::scalar(Class::Float(Format::F32), 32);
    }
    match atomic_function(op, ty).filter(|_| op.suits_bulk(ty)) {
        Some(update) => Ok(Some((update, ty.bytes()))),
        None => Err(Error::illegal("this reduction does not apply to the tensor map's type")),
    }
}

fn put(to: Access, data: &[u8], reducer: &Reducer, memory: &mut Memory) -> Result<()> {
    let Some((update, width)) = reducer else { return memory.write(to, data) };
    let number = |bytes: &[u8]| bytes.iter().rev().fold(0, |x, &byte| x << 8 | u64::from(byte));
    let mut values = vec![0; data.len()];
    memory.read(to, &mut values)?;
    for (old, new) in values.chunks_mut(*width).zip(data.chunks(*width)) {
        let value = update(number(old), number(new), 0, to.space);
        old.copy_from_slice(&value.to_le_bytes()[..*width]);
    }
    memory.write(to, &values)
}

impl Store {
    fn read(&mut self, memory: &mut Memory) -> Result<()> {
        if self.data.is_none() {
            let mut data = vec![0; self.plan.bytes];
            memory.read(self.plan.buffer, &mut data)?;
            self.plan.swizzle(&mut data);
            self.data = Some(data);
        }
        Ok(())
    }

    fn write(&self, data: &[u8], memory: &mut Memory) -> Result<()> {
        let mut runs = self.plan.runs.iter();
        runs.try_for_each(|Run { access, range }| {
            put(*access, &data[range.clone()], &self.reducer, memory)
        })
    }
}

impl Stores {
    fn wait(
        &mut self,
        active: Mask,
        allowed: u32,
        only_reads: bool,
        memory: &mut Memory,
    ) -> Result<()> {
        let count = self.pending.len();
        for age in (0..count).rev() {
            let Some(mut store) = self.pending.pop_front() else { break };
            let covered = active >> store.lane & 1 != 0
                && store.group + u64::from(allowed) < self.committed[store.lane];
            if covered {
                store.read(memory)?;
            }
            match &store.data {
                Some(data) if (covered && !only_reads) || age >= MAX_UNWRITTEN => {
                    store.write(data, memory)?;
                }
                _ => self.pending.push_back(store),
            }
        }
        Ok(())
    }
}

impl Warp {
    pub fn bulk(
        &mut self,
        bulk: &Bulk,
        pc: u32,
        active: Mask,
        machine: &mut Machine,
    ) -> Result<(), Fault> {
        if let Bulk::Wait { pending, only_reads } = *bulk {
            let lane = active.trailing_zeros() as usize;
            let waited = self.stores.wait(active, pending, only_reads, &mut machine.memory);
            return waited.map_err(|error| Fault { lane, error });
        }
        lanes(active).try_for_each(|lane| {
            self.issue(bulk, pc, lane, machine).map_err(|error| Fault { lane, error })
        })
    }

    fn issue(&mut self, bulk: &Bulk, pc: u32, lane: usize, machine: &mut Machine) -> Result<()> {
        let Machine { memory, observers, .. } = machine;
        match bulk {
            Bulk::StoreAsync { .. } | Bulk::ReduceAsync { .. } if !memory.has_clusters => {
                return Err(Error::illegal(
                    "`st.async` and `red.async` need a launch in clusters, even if of one block",
                ));
            }
            Bulk::Load { to, from, barrier, blocks, reduce } => {
                let plan = &self.plan(to, from, false, lane, memory)?;
                let (buffer, mbarrier) = (plan.buffer, self.access(barrier, lane, 8));
                let targets = &match *blocks {
                    None => vec![BulkTarget { buffer, mbarrier }],
                    Some(blocks) => lanes(self.multicast_mask(blocks, lane, memory)?)
                        .map(|it| BulkTarget { buffer: buffer.at(it), mbarrier: mbarrier.at(it) })
                        .collect(),
                };
                let at = &Execution { warp: self, pc, active: 1 << lane, memory };
                let load = Event::BulkLoad { at, plan, targets, reduces: reduce.is_some() };
                observers.notify(load).map_err(Finding::into_error)?;
                let data = plan.gather(memory)?;
                if let reducer @ Some(_) = reducer(*reduce, plan)? {
                    put(buffer, &data, &reducer, memory)?;
                    return memory.signal(buffer, plan.bytes, mbarrier);
                }
                for (target, data) in targets.iter().zip(std::iter::repeat_n(data, targets.len())) {
                    memory.deliver(target.buffer, data, target.mbarrier)?;
                }
            }
            Bulk::Store { to, from, reduce } => {
                if self.stores.pending.len() >= MAX_STORES {
                    let message = format!("{MAX_STORES} stores were never waited for");
                    return Err(Error::illegal(message));
                }
                let plan = self.plan(from, to, true, lane, memory)?;
                let at = Execution { warp: self, pc, active: 1 << lane, memory };
                observers.notify(Event::BulkStore(&at, &plan)).map_err(Finding::into_error)?;
                let (group, reducer) = (self.stores.committed[lane], reducer(*reduce, &plan)?);
                self.stores.pending.push_back(Store { pc, lane, group, plan, reducer, data: None });
            }
            Bulk::Prefetch(Extent::Tile { map, coordinates, offsets }) => {
                self.tile(map, coordinates, offsets.is_some(), lane, memory)?;
            }
            Bulk::ReplaceInTensorMap { map, field, value } => {
                self.replace(map, (*field, self.registers[*value][lane]), lane, memory)?;
            }
            Bulk::CopyTensorMap(addresses) => self.copy_tensor_map(addresses, lane, memory)?,
            Bulk::Commit => self.stores.committed[lane] += 1,
            Bulk::StoreAsync { store, barrier } => {
                let element = |&reg| {
                    u64::to_le_bytes(self.registers[reg][lane]).into_iter().take(store.ty.bytes())
                };
                let data: Vec<u8> = store.regs.iter().flat_map(element).collect();
                let to = self.access(&store.address, lane, data.len());
                memory.deliver(to, data, self.access(barrier, lane, 8))?;
            }
            Bulk::ReduceAsync { atomic, barrier } => {
                let bytes = atomic.transfer.ty.bytes() * atomic.operands.len();
                let to = self.access(&atomic.transfer.address, lane, bytes);
                self.atomic(atomic, 1 << lane, memory).map_err(|fault| fault.error)?;
                memory.signal(to, bytes, self.access(barrier, lane, 8))?;
            }
            Bulk::Prefetch(Extent::Linear { .. }) | Bulk::Wait { .. } => {}
        }
        Ok(())
    }

    /// The blocks that a lane's multicast copy goes to.
    fn multicast_mask(&self, blocks: Reg, lane: usize, memory: &Memory) -> Result<Mask> {
        let (mask, size) = (Mask::from(self.registers[blocks][lane] as u16), memory.shared.len());
        if mask == 0 || mask >> size != 0 {
            return Err(Error::illegal(format!(
                "the multicast mask {mask:#x} does not suit a cluster of {size} blocks"
            )));
        }
        Ok(mask)
    }

    /// Completes the stores of a block that has ended.
    pub fn finish_stores(&mut self, machine: &mut Machine) -> Result<(), Fault> {
        let Machine { memory, observers, .. } = machine;
        while let Some(mut store) = self.stores.pending.pop_front() {
            let lane = store.lane;
            self.pcs[lane] = store.pc;
            if store.data.is_none() {
                observers.notify(Event::UnwaitedStore { warp: self, lane })?;
            }
            store.read(memory).map_err(|error| Fault { lane, error })?;
            let written = store.write(store.data.as_deref().unwrap_or_default(), memory);
            written.map_err(|error| Fault { lane, error })?;
        }
        Ok(())
    }
}
