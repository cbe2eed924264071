//! Loads, stores, atomics and asynchronous copies, lane by lane.

use super::Outcome;
use super::memory::{Access, Memory};
use super::thread::Thread;
use super::warp::{POISON, Warp};
use crate::error::{Result, ensure};
use crate::program::{Address, AsyncCopy, Atomic, LANES, Mask, Transfer, lanes};

/// The most copies that a warp may have in flight.
const MAX_COPIES: usize = 1 << 18;

/// The bytes of the widest access, and eight more so that any element can be taken as a `u64`.
type Buffer = [u8; 40];

fn element(buffer: &Buffer, offset: usize) -> u64 {
    u64::from_le_bytes(std::array::from_fn(|i| buffer[offset..offset + 8][i]))
}

/// Also overwrites the bytes after the element, so elements go in from first to last.
fn set_element(buffer: &mut Buffer, offset: usize, value: u64) {
    buffer[offset..offset + 8].copy_from_slice(&value.to_le_bytes());
}

/// A `cp.async` that no wait has covered yet.
pub struct Pending {
    lane: usize,
    /// How many groups the lane had committed before it.
    group: u64,
    /// How many copies the warp had issued before it.
    pub serial: u64,
    /// The offset in shared memory.
    to: usize,
    bytes: usize,
    data: [u8; 16],
}

#[derive(Default)]
pub struct AsyncCopies {
    pending: Vec<Pending>,
    committed: [u64; LANES],
    pub issued: u64,
}

impl AsyncCopies {
    pub fn clear(&mut self) {
        self.pending.clear();
    }

    pub fn commit(&mut self, active: Mask) {
        lanes(active).for_each(|lane| self.committed[lane] += 1);
    }

    /// Completes those copies of these lanes that are due.
    pub fn complete(&mut self, lanes: Mask, shared: &mut [u8], is_due: impl Fn(&Pending) -> bool) {
        self.pending.retain(|copy| {
            let is_complete = lanes >> copy.lane & 1 != 0 && is_due(copy);
            if is_complete {
                shared[copy.to..][..copy.bytes].copy_from_slice(&copy.data[..copy.bytes]);
            }
            !is_complete
        });
    }
}

impl Warp {
    #[inline(always)]
    pub fn access(&self, address: &Address, lane: usize, align: usize) -> Access {
        Access::new(self.thread(lane), address.space, self.registers.address(address, lane), align)
    }

    pub fn load(&mut self, load: &Transfer, active: Mask, memory: &mut Memory) -> Outcome {
        let (width, int) = (load.ty.bytes(), load.ty.whole());
        let (bytes, mut buffer) = (load.bytes(), [0; _]);
        for lane in lanes(active) {
            let access = self.access(&load.address, lane, bytes);
            memory.read(access, &mut buffer[..bytes]).map_err(|error| self.fault(lane, error))?;
            for (i, &reg) in load.regs.iter().enumerate() {
                self.registers[reg][lane] = int.extend(element(&buffer, i * width));
            }
        }
        Ok(())
    }

    pub fn store(&self, store: &Transfer, active: Mask, memory: &mut Memory) -> Outcome {
        let (width, bytes, mut buffer) = (store.ty.bytes(), store.bytes(), [0; _]);
        for lane in lanes(active) {
            for (i, &reg) in store.regs.iter().enumerate() {
                set_element(&mut buffer, i * width, self.registers[reg][lane]);
            }
            let access = self.access(&store.address, lane, bytes);
            memory.write(access, &buffer[..bytes]).map_err(|error| self.fault(lane, error))?;
        }
        Ok(())
    }

    pub fn atomic(&mut self, atomic: &Atomic, active: Mask, memory: &mut Memory) -> Outcome {
        let Atomic { transfer: Transfer { address, ty, ref regs, .. }, ref operands, op } = *atomic;
        let (width, mask) = (ty.bytes(), ty.whole().mask);
        let (bytes, mut old, mut new) = (width * regs.len(), [0; _], [0; _]);
        for lane in lanes(active) {
            let access = self.access(&address, lane, bytes);
            memory.read(access, &mut old[..bytes]).map_err(|error| self.fault(lane, error))?;
            for (i, operands) in operands.iter().enumerate() {
                let [b, c] = operands.map(|reg| self.registers[reg][lane]);
                let value = op.apply(ty, access.space, [element(&old, i * width) & mask, b, c]);
                set_element(&mut new, i * width, value);
            }
            memory.write(access, &new[..bytes]).map_err(|error| self.fault(lane, error))?;
            for (i, &reg) in regs.iter().enumerate() {
                self.registers[reg][lane] = element(&old, i * width);
            }
        }
        Ok(())
    }

    /// Completes the copies of all committed groups but the latest `allowed`.
    pub fn wait_copies(&self, active: Mask, allowed: u32, memory: &mut Memory) {
        let shared = memory.own();
        let copies = &mut shared.copies[self.index];
        let committed = copies.committed;
        copies.complete(active, &mut shared.bytes, |copy| {
            copy.group + u64::from(allowed) < committed[copy.lane]
        });
    }

    /// How many bytes a lane's `cp.async` reads.
    pub fn copied_bytes(&self, copy: &AsyncCopy, lane: usize) -> usize {
        let ignored = self.registers[copy.ignore][lane] & 1 != 0;
        if ignored { 0 } else { self.registers[copy.read][lane] as u32 as usize }
    }
}

impl Thread<'_, '_> {
    /// Reads the source now. The destination is poisoned until the wait, since on a GPU it may
    /// change at any moment in between.
    #[inline(always)]
    pub fn copy_async(&mut self, copy: &AsyncCopy) -> Result<()> {
        let (lane, bytes, read) = (self.lane, copy.bytes, self.warp.copied_bytes(copy, self.lane));
        ensure!(read <= bytes, illegal, "the source size {read} exceeds the copy's {bytes} bytes");
        let in_flight = self.memory.own().copies[self.warp.index].pending.len();
        ensure!(in_flight < MAX_COPIES, illegal, "{MAX_COPIES} copies were never waited for");
        let mut data = [0; 16];
        if read > 0 {
            self.memory.read(self.access(&copy.from, bytes), &mut data[..read])?;
        }
        let (_, to) = self.memory.place(self.access(&copy.to, bytes), bytes, true)?;
        let shared = self.memory.own();
        shared.bytes[to..][..bytes].fill(POISON as u8);
        let copies = &mut shared.copies[self.warp.index];
        let (group, serial) = (copies.committed[lane], copies.issued);
        copies.pending.push(Pending { lane, group, serial, to, bytes, data });
        copies.issued += 1;
        Ok(())
    }
}
