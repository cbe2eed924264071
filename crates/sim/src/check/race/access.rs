//! The synchronous accesses to shared memory: loads, stores, atomics, `ldmatrix` and `stmatrix`.

use std::ops::Range;

use super::clock::AccessKind;
use super::{Checked, Races};
use crate::check::{Context, Execution, operands};
use crate::exec::matrix::transposed;
use crate::exec::memory::Access;
use crate::exec::shared::CHUNK;
use crate::program::{Mask, Matrix, Op, Program, Transfer, lanes};
use crate::types::Space;

/// Atomics in global memory share this many clocks. Sharing one can only hide a race.
const GLOBAL_CLOCKS: u64 = 1021;

/// How a kernel uses the results of its atomics.
pub struct AtomicUses {
    /// For each register, whether any instruction reads it.
    is_read: Vec<bool>,
    /// Whether any instruction can learn of another thread through an atomic access.
    can_acquire: bool,
}

/// Whether an instruction is an atomic load, or an atomic operation with a result that `is_read`.
fn acquires(op: &Op, is_read: &[bool]) -> bool {
    match op {
        Op::Load(load) => load.is_atomic,
        Op::Atomic(atomic) => atomic.transfer.regs.iter().any(|reg| is_read[reg.0 as usize]),
        _ => false,
    }
}

impl AtomicUses {
    fn new(program: &Program) -> Self {
        let mut is_read = vec![false; program.registers as usize];
        for instruction in &program.code {
            operands::each(&instruction.op, |reg, _| is_read[reg.0 as usize] = true);
        }
        let can_acquire = program.code.iter().any(|it| acquires(&it.op, &is_read));
        AtomicUses { is_read, can_acquire }
    }
}

/// Whether some `bytes` of a lane's store leave `old`, the memory that it goes to, as it is.
fn is_redundant(
    at: &Execution,
    store: &Transfer,
    lane: usize,
    old: &[u8],
    mut bytes: Range<usize>,
) -> bool {
    let (registers, shift) = (&at.warp.registers, store.ty.bytes().trailing_zeros());
    let byte = |lane: usize, i: usize| {
        (registers[store.regs[i >> shift]][lane] >> (8 * (i - (i >> shift << shift)))) as u8
    };
    // Lower lanes of the same instruction have not written yet, so their registers stand for
    // memory.
    let address = |lane| registers.address(&store.address, lane);
    let mut lower = (0..lane).rev().filter(|other| at.active >> other & 1 != 0);
    match lower.find(|&other| address(other) == address(lane)) {
        Some(other) => {
            store.regs.iter().all(|&reg| registers[reg][lane] == registers[reg][other])
                || bytes.all(|i| byte(lane, i) == byte(other, i))
        }
        None => bytes.all(|i| byte(lane, i) == old[i]),
    }
}

impl Races {
    pub(super) fn load(&mut self, at: &Execution, load: &Transfer) -> Checked {
        let kind = if load.is_atomic { AccessKind::AtomicRead } else { AccessKind::Read };
        let bytes = load.bytes();
        for (lane, place) in at.shared_places(&load.address, bytes) {
            self.read(&self.record(at, kind, lane), place, bytes)?;
        }
        Ok(())
    }

    pub(super) fn store(&mut self, at: &Execution, store: &Transfer) -> Checked {
        let kind = if store.is_atomic { AccessKind::AtomicWrite } else { AccessKind::Write };
        let bytes = store.bytes();
        for (lane, place) in at.shared_places(&store.address, bytes) {
            let access = self.record(at, kind, lane);
            self.check_cells(&access, place, bytes, |cell, clock, bytes| {
                let old = || at.memory.shared_bytes(place);
                cell.write(&access, clock, || is_redundant(at, store, lane, old(), bytes))
            })?;
        }
        Ok(())
    }

    pub(super) fn atomic(&mut self, at: &Execution, it: &Transfer) -> Checked {
        for (lane, place) in at.shared_places(&it.address, it.bytes()) {
            let access = self.record(at, AccessKind::AtomicWrite, lane);
            self.write(&access, place, it.bytes())?;
        }

        Ok(())
    }

    /// Orders threads through an atomic access, as if it had the strongest ordering. It releases if
    /// it writes. It acquires if it is a load, or if any of its results is used.
    #[inline(always)]
    pub(super) fn synchronise(&mut self, at: &Execution, op: &Op, context: &Context) {
        let Some((transfer, writes)) = op.transfer().filter(|it| it.0.is_atomic) else { return };
        let uses = self.atomic_uses.get_or_insert_with(|| AtomicUses::new(context.program));
        if !uses.can_acquire || context.shared_bytes() == 0 {
            return;
        }
        let acquires = acquires(op, &uses.is_read);
        let (clock, mut last) = (&mut self.clocks[at.warp.id], None);
        for lane in lanes(at.active) {
            let key = match at.warp.access(&transfer.address, lane, 1) {
                Access { space: Space::Shared, address, .. } => GLOBAL_CLOCKS + address % (1 << 32),
                Access { address, .. } => address % GLOBAL_CLOCKS,
            };
            if last.replace(key) != Some(key) {
                let location = self.atomics.entry(key).or_default();
                if writes {
                    clock.release(location);
                }
                if acquires {
                    clock.acquire(location);
                }
            }
        }
    }

    /// An instruction of a whole warp synchronises its lanes, both before and after its accesses.
    pub(super) fn matrix(&mut self, at: &Execution, matrix: &Matrix) -> Checked {
        self.clocks[at.warp.id].join_lanes(Mask::MAX, Mask::MAX);
        let Some((address, address_lanes)) = matrix.row_addresses() else { return Ok(()) };
        for (lane, place) in at.shared_places(address, CHUNK).among(address_lanes) {
            let Matrix::Store { regs, transpose, .. } = matrix else {
                self.read(&self.record(at, AccessKind::Read, lane), place, CHUNK)?;
                continue;
            };
            let is_redundant = |mut bytes: Range<usize>| {
                let tile = &at.warp.registers[regs[lane / 8]];
                let tile = if *transpose { transposed(tile) } else { *tile };
                let byte = |index: usize| (tile[lane % 8 * 4 + index / 4] >> (index % 4 * 8)) as u8;
                bytes.all(|index| byte(index) == at.memory.shared_bytes(place)[index])
            };
            let access = self.record(at, AccessKind::Write, lane);
            self.check_cells(&access, place, CHUNK, |cell, clock, bytes| {
                cell.write(&access, clock, || is_redundant(bytes))
            })?;
        }
        self.clocks[at.warp.id].join_lanes(Mask::MAX, Mask::MAX);
        Ok(())
    }
}
