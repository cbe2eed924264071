//! Bulk copies, `st.async` and `red.async`.
//!
//! A store is as late as its waits allow: it reads its source at the first wait that covers it, and
//! writes at the first such wait without `.read`, or when its block ends.

use std::collections::VecDeque;

use super::memory::{Access, Memory};
use super::thread::Thread;
use super::tile::{Plan, Run};
use super::warp::Warp;
use super::{Machine, Outcome};
use crate::check::{BulkTarget, Event, Execution, Observers};

use crate::error::{Error, Result, ensure};
use crate::float::Format;
use crate::program::{AtomicOp, Bulk, Extent, LANES, Mask, Reduce, Reg, lanes};
use crate::tensor_map::TensorMap;
use crate::types::Type;

/// How many of a warp's stores may have read their source and not written yet.
const MAX_UNWRITTEN: usize = 256;

/// The most stores that a warp may have in flight.
const MAX_STORES: usize = 1 << 14;

/// How to combine elements, and their type.
type Reducer = Option<(AtomicOp, Type)>;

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
    let of_map = plan.map.as_ref().map(TensorMap::ty);
    let Some((op, ty)) = reduce else { return Ok(None) };
    let Some(mut ty) = ty.or(of_map) else { return Ok(None) };
    if ty.format() == Some(Format::TF32) {
        ty = Type::F32;
    }
    let is_valid = op.suits(ty) && op.suits_bulk(ty);
    ensure!(is_valid, illegal, "this reduction does not apply to the tensor map's type");
    Ok(Some((op, ty)))
}

fn put(to: Access, data: &[u8], reducer: &Reducer, memory: &mut Memory) -> Result<()> {
    let Some((op, ty)) = *reducer else { return memory.write(to, data) };
    let number = |bytes: &[u8]| bytes.iter().rev().fold(0, |x, &byte| x << 8 | u64::from(byte));
    let (width, mut values) = (ty.bytes(), vec![0; data.len()]);
    memory.read(to, &mut values)?;
    for (old, new) in values.chunks_mut(width).zip(data.chunks(width)) {
        let value = op.apply(ty, to.space, [number(old), number(new), 0]);
        old.copy_from_slice(&value.to_le_bytes()[..width]);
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

    /// Writes the source, which has been read.
    fn write(&self, memory: &mut Memory) -> Result<()> {
        let data = self.data.as_deref().unwrap_or_default();
        let write = |run: &Run| put(run.access, &data[run.range.clone()], &self.reducer, memory);
        self.plan.runs.iter().try_for_each(write)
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
                Some(_) if (covered && !only_reads) || age >= MAX_UNWRITTEN => {
                    store.write(memory)?
                }
                _ => self.pending.push_back(store),
            }
        }
        Ok(())
    }
}

impl Thread<'_, '_> {
    /// Runs any bulk instruction but a wait, which is run for all lanes at once.
    fn bulk(&mut self, bulk: &Bulk, pc: u32, observers: &mut Observers) -> Result<()> {
        let (lane, has_clusters) = (self.lane, observers.context.launch.cluster.is_some());
        match bulk {
            Bulk::StoreAsync { .. } | Bulk::ReduceAsync { .. } if !has_clusters => {
                return Err(Error::illegal(
                    "`st.async` and `red.async` need a launch in clusters, even if of one block",
                ));
            }
            Bulk::Load { to, from, barrier, blocks, reduce } => {
                let plan = &self.plan(to, from, false)?;
                let (buffer, mbarrier) = (plan.buffer, self.access(barrier, 8));
                let target =
                    |buffer, mbarrier| BulkTarget { buffer, mbarrier, reduces: reduce.is_some() };
                let targets = &match *blocks {
                    None => vec![target(buffer, mbarrier)],
                    Some(blocks) => lanes(self.multicast_mask(blocks)?)
                        .map(|rank| target(buffer.at(rank), mbarrier.at(rank)))
                        .collect(),
                };
                let at = &Execution { warp: self.warp, pc, active: 1 << lane, memory: self.memory };
                let load = Event::BulkLoad { at, plan, targets };
                observers.notify(load).map_err(|fault| fault.error)?;
                let data = plan.gather(self.memory)?;
                if let reducer @ Some(_) = reducer(*reduce, plan)? {
                    put(buffer, &data, &reducer, self.memory)?;
                    return self.memory.signal(buffer, plan.bytes, mbarrier);
                }
                for (target, data) in targets.iter().zip(std::iter::repeat_n(data, targets.len())) {
                    self.memory.deliver(target.buffer, data, target.mbarrier)?;
                }
            }
            Bulk::Store { to, from, reduce } => {
                let has_room = self.warp.stores.pending.len() < MAX_STORES;
                ensure!(has_room, illegal, "{MAX_STORES} stores were never waited for");
                let plan = self.plan(from, to, true)?;
                let at = Execution { warp: self.warp, pc, active: 1 << lane, memory: self.memory };
                observers.notify(Event::BulkStore(&at, &plan)).map_err(|fault| fault.error)?;
                let (stores, reducer) = (&mut self.warp.stores, reducer(*reduce, &plan)?);
                let group = stores.committed[lane];
                stores.pending.push_back(Store { pc, lane, group, plan, reducer, data: None });
            }
            Bulk::Prefetch(Extent::Tile(tile)) => self.tile(tile).map(drop)?,
            &Bulk::ReplaceInTensorMap { map, field, value } => {
                self.replace(&map, field, self.get(value))?;
            }
            Bulk::CopyTensorMap(addresses) => self.copy_tensor_map(addresses)?,
            Bulk::Commit => self.warp.stores.committed[lane] += 1,
            Bulk::StoreAsync { store, barrier } => {
                let element = |&reg| self.get(reg).to_le_bytes().into_iter().take(store.ty.bytes());
                let data = store.regs.iter().flat_map(element).collect();
                let to = self.access(&store.address, store.bytes());
                self.memory.deliver(to, data, self.access(barrier, 8))?;
            }
            Bulk::ReduceAsync { atomic, barrier } => {
                let bytes = atomic.transfer.bytes();
                let to = self.access(&atomic.transfer.address, bytes);
                self.warp.atomic(atomic, 1 << lane, self.memory).map_err(|fault| fault.error)?;
                self.memory.signal(to, bytes, self.access(barrier, 8))?;
            }
            Bulk::Prefetch(Extent::Linear { .. }) | Bulk::Wait { .. } => {}
        }
        Ok(())
    }

    /// The blocks that a lane's multicast copy goes to.
    fn multicast_mask(&self, blocks: Reg) -> Result<Mask> {
        let (mask, size) = (Mask::from(self.get(blocks) as u16), self.memory.shared.len());
        if mask == 0 || mask >> size != 0 {
            return Err(Error::illegal(format!(
                "the multicast mask {mask:#x} does not suit a cluster of {size} blocks"
            )));
        }
        Ok(mask)
    }
}

impl Warp {
    pub fn bulk(&mut self, bulk: &Bulk, pc: u32, active: Mask, machine: &mut Machine) -> Outcome {
        let Machine { memory, observers, .. } = machine;
        if let Bulk::Wait { pending, only_reads } = *bulk {
            let waited = self.stores.wait(active, pending, only_reads, memory);
            return waited.map_err(|error| self.fault(active.trailing_zeros() as usize, error));
        }
        self.each_lane(active, memory, |thread| thread.bulk(bulk, pc, observers))
    }

    /// Completes the stores of a block that has ended.
    pub fn finish_stores(&mut self, machine: &mut Machine) -> Outcome {
        let Machine { memory, observers, .. } = machine;
        while let Some(mut store) = self.stores.pending.pop_front() {
            let lane = store.lane;
            self.pcs[lane] = store.pc;
            if store.data.is_none() {
                observers.notify(Event::UnwaitedStore { warp: self, lane })?;
            }
            let written = store.read(memory).and_then(|()| store.write(memory));
            written.map_err(|error| self.fault(lane, error))?;
        }
        Ok(())
    }
}
