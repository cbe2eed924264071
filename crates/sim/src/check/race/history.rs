//! The history of accesses to a block's shared memory.
//!
//! A chunk of 16 bytes has cells as wide as the narrowest access to it, so each access covers whole
//! cells, and memory that is only moved in vectors costs one look-up a vector.

use rustc_hash::FxHashMap;

use super::clock::{AccessRecord, WarpClock};
use crate::exec::shared::CHUNK;
use crate::program::Mask;

/// A list of reads is pruned when it is full and at least this long.
const FEW_READS: usize = 16;

/// Success, or the earlier access that races with a new one.
pub type Ordered = Result<(), AccessRecord>;

/// The last accesses to some bytes, which have always been accessed together.
#[derive(Clone, Default)]
pub struct Cell {
    /// The last plain write. If it has several lanes, they all wrote the same.
    pub write: AccessRecord,
    /// The last atomic write since then.
    atomic_write: AccessRecord,
    /// The last read since either, and the earlier ones that do not happen before it.
    read: AccessRecord,
    other_reads: Vec<AccessRecord>,
    /// For a `cp.async`, the low bits of the distance to its source.
    pub source: u32,
}

/// Fails with those lanes of an earlier access that race with `access`.
#[inline(always)]
fn check_after(earlier: &AccessRecord, access: &AccessRecord, clock: &WarpClock) -> Ordered {
    match clock.unordered_lanes(earlier, access.first_lane()) {
        0 => Ok(()),
        _ if access.kind.is_atomic() && earlier.kind.is_atomic() => Ok(()),
        lanes => Err(AccessRecord { lanes, ..*earlier }),
    }
}

/// Adds an access to the one in `slot`, if they differ only in their lanes.
#[inline(always)]
fn merge(slot: &mut AccessRecord, access: &AccessRecord) -> bool {
    let is_alike = (slot.agent, slot.time, slot.pc) == (access.agent, access.time, access.pc);
    if is_alike {
        slot.lanes |= access.lanes;
    }
    is_alike
}

impl Cell {
    /// Fails with the last write, if `access` is not ordered after it. Where several lanes wrote
    /// the same value, being ordered after one of them is enough.
    #[inline(always)]
    pub fn check_after_write(&self, access: &AccessRecord, clock: &WarpClock) -> Ordered {
        match check_after(&self.write, access, clock) {
            Err(earlier) if earlier.lanes == self.write.lanes => Err(earlier),
            _ => check_after(&self.atomic_write, access, clock),
        }
    }

    /// Checks and records a read.
    #[inline(always)]
    pub fn read(&mut self, access: &AccessRecord, clock: &WarpClock) -> Ordered {
        self.check_after_write(access, clock)?;
        if merge(&mut self.read, access) {
            return Ok(());
        }
        let (last, lane) = (std::mem::replace(&mut self.read, *access), access.first_lane());
        let is_weaker = access.kind.is_atomic() && !last.kind.is_atomic() && last.time > 0;
        if is_weaker || clock.unordered_lanes(&last, lane) != 0 {
            if self.other_reads.len() >= FEW_READS.max(self.other_reads.capacity()) {
                self.prune_reads(clock, lane);
            }
            self.other_reads.push(last);
        }
        Ok(())
    }

    /// Keeps only each thread's last read, unless it happens before `lane`, and leaves room for as
    /// many more.
    #[cold]
    fn prune_reads(&mut self, clock: &WarpClock, lane: usize) {
        let mut later = FxHashMap::<_, Mask>::default();
        for read in self.other_reads.iter_mut().rev() {
            let later = later.entry((read.agent, read.kind.is_atomic())).or_default();
            (read.lanes, *later) =
                (clock.unordered_lanes(read, lane) & !*later, *later | read.lanes);
        }
        self.other_reads.retain(|read| read.lanes != 0);
        self.other_reads.reserve(self.other_reads.len());
    }

    /// Checks and records a write. `is_redundant` says whether it writes what the last one did, in
    /// which case their order does not matter.
    #[inline(always)]
    pub fn write(
        &mut self,
        access: &AccessRecord,
        clock: &WarpClock,
        is_redundant: impl FnOnce() -> bool,
    ) -> Ordered {
        check_after(&self.read, access, clock)?;
        self.other_reads.iter().try_for_each(|read| check_after(read, access, clock))?;
        self.read = AccessRecord::default();
        self.other_reads.clear();
        if access.kind.is_atomic() {
            self.check_after_write(access, clock)?;
            if !merge(&mut self.atomic_write, access) {
                self.atomic_write = *access;
            }
            return Ok(());
        }
        check_after(&self.atomic_write, access, clock)?;
        self.atomic_write = AccessRecord::default();
        if let Err(earlier) = check_after(&self.write, access, clock) {
            if earlier.kind != access.kind || !is_redundant() {
                return Err(earlier);
            }
            if merge(&mut self.write, access) {
                return Ok(());
            }
        }
        self.write = *access;
        Ok(())
    }
}

/// Where a chunk's cells are.
#[derive(Clone, Copy, Default)]
struct Chunk {
    first: u32,
    /// The bytes of a cell, or 0 before the first access.
    width: u32,
}

#[derive(Default)]
pub struct History {
    chunks: Vec<Chunk>,
    cells: Vec<Cell>,
}

impl History {
    pub fn start(&mut self, bytes: usize) {
        self.chunks.clear();
        self.chunks.resize(bytes.div_ceil(CHUNK), Chunk::default());
        self.cells.clear();
    }

    fn split(&mut self, index: usize, width: usize) {
        let (old, first) = (self.chunks[index], self.cells.len() as u32);
        for byte in (0..CHUNK as u32).step_by(width) {
            let parent = byte.checked_div(old.width).map(|i| &self.cells[(old.first + i) as usize]);
            self.cells.push(parent.cloned().unwrap_or_default());
        }
        self.chunks[index] = Chunk { first, width: width as u32 };
    }

    /// Visits the cells of an aligned access, each with its offset and its width.
    #[inline(always)]
    pub fn each<E>(
        &mut self,
        offset: usize,
        bytes: usize,
        mut visit: impl FnMut(&mut Cell, usize, usize) -> Result<(), E>,
    ) -> Result<(), E> {
        let (widest, mut at) = (bytes.min(CHUNK), offset);
        while at < offset + bytes {
            let index = at / CHUNK;
            if (self.chunks[index].width as usize).wrapping_sub(1) >= widest {
                self.split(index, widest);
            }
            let Chunk { first, width } = self.chunks[index];
            let shift = width.trailing_zeros();
            for cell in
                &mut self.cells[first as usize + ((at % CHUNK) >> shift)..][..widest >> shift]
            {
                visit(cell, at, width as usize)?;
                at += width as usize;
            }
        }
        Ok(())
    }
}
