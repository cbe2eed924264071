//! Bulk copies, `st.async` and `red.async`.
//!
//! A store is as late as its waits allow: it reads its source at the first wait that covers it, and
//! writes at the first such wait without `.read`, or when its block ends.

use std::collections::VecDeque;

use super::Fault;
use super::memory::{Access, Memory};
use super::tile::{Plan, Run};
use super::warp::Warp;
use crate::decode::updater;
use crate::error::{Error, ErrorKind, Result};
use crate::float::Format;
use crate::program::{Bulk, Extent, LANES, Mask, Reduce, Update, lanes};
use crate::types::{Class, Type};

/// How many of a warp's stores may have read their source and not written yet.
const MAX_UNWRITTEN: usize = 256;

/// The most stores that a warp may have in flight.
const MAX_STORES: usize = 1 << 14;

/// How to combine elements, and their size in bytes.
type Reducer = Option<(Update, usize)>;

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
    let Some((combine, Some(mut ty))) = reduce.map(|(combine, ty)| (combine, ty.or(plan.ty())))
    else {
        return Ok(None);
    };
    if ty.format() == Some(Format::TF32) {
        ty = Type::scalar(Class::Float(Format::F32), 32);
    }
    match updater(combine, ty).filter(|_| combine.suits_bulk(ty)) {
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
    pub(super) fn bulk(
        &mut self,
        bulk: &Bulk,
        pc: u32,
        active: Mask,
        memory: &mut Memory,
    ) -> Result<(), Fault> {
        if let Bulk::Wait { pending, only_reads } = *bulk {
            let lane = active.trailing_zeros() as usize;
            let waited = self.stores.wait(active, pending, only_reads, memory);
            return waited.map_err(|error| Fault { lane, error });
        }
        lanes(active).try_for_each(|lane| {
            self.issue(bulk, pc, lane, memory).map_err(|error| Fault { lane, error })
        })
    }

    fn issue(&mut self, bulk: &Bulk, pc: u32, lane: usize, memory: &mut Memory) -> Result<()> {
        match bulk {
            Bulk::Send { .. } | Bulk::Update { .. } if !memory.has_clusters => {
                return Err(Error::illegal(
                    "`st.async` and `red.async` need a launch in clusters, even if of one block",
                ));
            }
            Bulk::Load { to, from, barrier, blocks, reduce } => {
                let plan = self.plan(to, from, false, lane, memory)?;
                let (data, barrier) = (plan.gather(memory)?, self.access(barrier, lane, 8));
                if let reducer @ Some(_) = reducer(*reduce, &plan)? {
                    put(plan.buffer, &data, &reducer, memory)?;
                    return memory.signal(plan.buffer, plan.bytes, barrier);
                }
                let Some(blocks) = *blocks else {
                    return memory.deliver(plan.buffer, data, barrier);
                };
                let (mask, size) = (self.registers[blocks][lane] as u16, memory.shared.len());
                if mask == 0 || Mask::from(mask) >> size != 0 {
                    return Err(Error::illegal(format!(
                        "the multicast mask {mask:#x} does not suit a cluster of {size} blocks"
                    )));
                }
                for rank in lanes(mask.into()) {
                    memory.deliver(plan.buffer.at(rank), data.clone(), barrier.at(rank))?;
                }
            }
            Bulk::Store { to, from, reduce } => {
                if self.stores.pending.len() >= MAX_STORES {
                    let message = format!("{MAX_STORES} stores were never waited for");
                    return Err(Error::illegal(message));
                }
                let plan = self.plan(from, to, true, lane, memory)?;
                let (group, reducer) = (self.stores.committed[lane], reducer(*reduce, &plan)?);
                self.stores.pending.push_back(Store { pc, lane, group, plan, reducer, data: None });
            }
            Bulk::Prefetch(Extent::Tile { map, coordinates, offsets }) => {
                self.tile(map, coordinates, offsets.is_some(), lane, memory)?;
            }
            Bulk::Replace { map, field, value } => {
                self.replace(map, (*field, self.registers[*value][lane]), lane, memory)?;
            }
            Bulk::Publish(addresses) => self.publish(addresses, lane, memory)?,
            Bulk::Commit => self.stores.committed[lane] += 1,
            Bulk::Send { store, barrier } => {
                let element = |&reg| {
                    u64::to_le_bytes(self.registers[reg][lane]).into_iter().take(store.ty.bytes())
                };
                let data: Vec<u8> = store.regs.iter().flat_map(element).collect();
                let to = self.access(&store.address, lane, data.len());
                memory.deliver(to, data, self.access(barrier, lane, 8))?;
            }
            Bulk::Update { atomic, barrier } => {
                let bytes = atomic.transfer.ty.bytes() * atomic.operands.len();
                let to = self.access(&atomic.transfer.address, lane, bytes);
                self.atomic(atomic, 1 << lane, memory).map_err(|fault| fault.error)?;
                memory.signal(to, bytes, self.access(barrier, lane, 8))?;
            }
            Bulk::Prefetch(Extent::Linear { .. }) | Bulk::Wait { .. } => {}
        }
        Ok(())
    }

    /// Completes the stores of a block that has ended. One that has not read its source yet is a
    /// mistake, which only the checks report.
    pub(super) fn finish_stores(
        &mut self,
        memory: &mut Memory,
        is_checked: bool,
    ) -> Result<(), Fault> {
        while let Some(mut store) = self.stores.pending.pop_front() {
            let lane = store.lane;
            self.pcs[lane] = store.pc;
            if is_checked && store.data.is_none() {
                let message = "a missing wait: the block ended, and gave up its shared memory, \
                               before a `cp.async.bulk.wait_group` covered this store";
                return Err(Fault::new(lane, ErrorKind::MissingWait, message));
            }
            store.read(memory).map_err(|error| Fault { lane, error })?;
            let written = store.write(store.data.as_deref().unwrap_or_default(), memory);
            written.map_err(|error| Fault { lane, error })?;
        }
        Ok(())
    }
}
