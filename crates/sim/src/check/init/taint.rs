//! The taint of values in a warp's registers.
//!
//! A value that comes from uninitialised memory also has three *shadow values*: what it would be if
//! that memory had held other bytes. A bit is tainted where a shadow value differs from the real
//! one. So an instruction needs no rule of its own: it is run on the shadow values too, and one
//! that drops an operand, or some of its bits, drops the taint with it.

use std::array::from_fn;

use crate::check::Execution;
use crate::exec::matrix::transposed;
use crate::exec::warp::{POISON, Registers, Warp};
use crate::program::{LANES, Mask, Purpose, Reg, Row, Step, lanes};
use crate::types::Type;

/// How many shadow values a tainted value has.
pub const SHADOWS: usize = 3;

/// How an uninitialised byte's shadow values differ from its real one. They make a zero, a large
/// number and a large negative one in every type, where the real bytes make a NaN.
pub const UNINITIALISED: [u8; SHADOWS] = [POISON as u8, POISON as u8 ^ 0x7b, POISON as u8 ^ 0xfb];

/// The read of uninitialised memory that a taint comes from.
#[derive(Clone, Copy, Default)]
pub struct Origin {
    pub pc: u32,
    pub offset: u32,
    pub warp: u16,
    pub lane: u8,
}

impl Origin {
    /// A read by one lane, at an offset that is not known yet.
    pub fn new(warp: &Warp, lane: usize, pc: u32) -> Origin {
        Origin { pc, offset: 0, warp: warp.id as u16, lane: lane as u8 }
    }
}

/// The taint of one lane's value: the bits in which each shadow value differs from the real one.
#[derive(Clone, Copy, Default)]
pub struct Taint {
    pub deltas: [u64; SHADOWS],
    pub origin: Origin,
}

impl Taint {
    /// Whether any of these bits is tainted.
    pub fn affects(&self, bits: u64) -> bool {
        self.deltas.iter().any(|delta| delta & bits != 0)
    }

    pub fn map(self, f: impl Fn(u64) -> u64) -> Taint {
        Taint { deltas: self.deltas.map(f), ..self }
    }

    /// Adds the taint of other bits.
    pub fn or(self, other: Taint) -> Taint {
        let origin = if self.affects(u64::MAX) { self.origin } else { other.origin };
        Taint { deltas: from_fn(|shadow| self.deltas[shadow] | other.deltas[shadow]), origin }
    }
}

/// The taint of a register.
#[derive(Clone, Default)]
pub struct RegisterTaint {
    pub deltas: [Row; SHADOWS],
    pub origins: [Origin; LANES],
}

impl RegisterTaint {
    pub fn of_lane(&self, lane: usize) -> Taint {
        Taint { deltas: from_fn(|shadow| self.deltas[shadow][lane]), origin: self.origins[lane] }
    }

    pub fn set(&mut self, lane: usize, taint: Taint) {
        self.deltas.iter_mut().zip(taint.deltas).for_each(|(row, delta)| row[lane] = delta);
        self.origins[lane] = taint.origin;
    }

    /// The lanes in which some of these bits are tainted.
    pub fn lanes(&self, bits: u64) -> Mask {
        let [a, b, c] = &self.deltas;
        (0..LANES).rev().fold(0, |mask, i| mask << 1 | Mask::from((a[i] | b[i] | c[i]) & bits != 0))
    }

    /// The taint of an 8x8 tile of 16-bit elements, once that is transposed.
    pub fn transposed(&self) -> RegisterTaint {
        let sources = transposed(&from_fn(|lane| lane as u64 * 0x1_0001));
        let mut turned = RegisterTaint { deltas: self.deltas.each_ref().map(transposed), ..*self };
        for (lane, pair) in sources.into_iter().enumerate() {
            let shift = if turned.of_lane(lane).affects(0xffff) { 0 } else { 16 };
            turned.origins[lane] = self.origins[(pair >> shift) as usize % LANES];
        }
        turned
    }
}

/// The lanes in which a register is tainted, and its taint.
type Entry = (Mask, RegisterTaint);

/// A warp's tainted registers.
#[derive(Default)]
pub struct WarpTaints {
    registers: Vec<Option<Box<Entry>>>,
    count: usize,
    /// An entry that is no longer in use, kept to save an allocation.
    spare: Option<Box<Entry>>,
    /// Room for a step's real result, and for the shadow values of its sources.
    rows: Option<Box<[Row; 5]>>,
    /// The real results of an instruction's steps so far, which its registers do not hold yet.
    results: Vec<(Reg, Row)>,
}

impl WarpTaints {
    #[inline(always)]
    pub fn is_empty(&self) -> bool {
        self.count == 0
    }

    #[inline(always)]
    fn entry(&self, reg: Reg) -> Option<&Entry> {
        self.registers.get(reg.0 as usize)?.as_deref()
    }

    #[inline(always)]
    pub fn get(&self, reg: Reg) -> Option<&RegisterTaint> {
        self.entry(reg).map(|(_, taint)| taint)
    }

    pub fn of_lane(&self, reg: Reg, lane: usize) -> Taint {
        self.get(reg).map(|taint| taint.of_lane(lane)).unwrap_or_default()
    }

    /// The origin of the first of these registers that is tainted in one of these lanes.
    pub fn origin(&self, regs: impl IntoIterator<Item = Reg>, among: Mask) -> Option<Origin> {
        let mut entries = regs.into_iter().filter_map(|reg| self.entry(reg));
        entries.find_map(|(mask, taint)| Some(taint.origins[lanes(mask & among).next()?]))
    }

    /// The origin of the first tainted value among those of a type that a lane stores.
    pub fn stored(&self, values: &[Reg], ty: Type, lane: usize) -> Option<Origin> {
        let mut taints = values.iter().map(|&reg| self.of_lane(reg, lane));
        taints.find(|taint| taint.affects(ty.whole().mask)).map(|taint| taint.origin)
    }

    /// Gives a register its taint, and returns the entry that is then unused.
    fn install(&mut self, reg: Reg, entry: Box<Entry>) -> Option<Box<Entry>> {
        let index = reg.0 as usize;
        if self.registers.len() <= index {
            self.registers.resize_with(index + 1, || None);
        }
        let old = self.registers[index].take();
        self.count -= usize::from(old.is_some());
        if entry.0 == 0 || reg == Reg::SINK {
            return Some(entry);
        }
        self.registers[index] = Some(entry);
        self.count += 1;
        old
    }

    pub fn replace(&mut self, reg: Reg, taint: &RegisterTaint) {
        let mut entry = self.spare.take().unwrap_or_default();
        entry.0 = taint.lanes(u64::MAX);
        entry.1.clone_from(taint);
        self.spare = self.install(reg, entry);
    }

    #[inline]
    pub fn set(&mut self, reg: Reg, lane: usize, taint: Taint) {
        if !taint.affects(u64::MAX) {
            return self.clear(reg, 1 << lane);
        }
        if let Some(Some(entry)) = self.registers.get_mut(reg.0 as usize) {
            entry.0 |= 1 << lane;
            return entry.1.set(lane, taint);
        }
        let mut register = RegisterTaint::default();
        register.set(lane, taint);
        self.replace(reg, &register);
    }

    #[inline(always)]
    pub fn clear(&mut self, reg: Reg, among: Mask) {
        let Some(slot) = self.registers.get_mut(reg.0 as usize) else { return };
        if let Some(entry) = slot.take_if(|entry| entry.0 & !among == 0) {
            self.spare = Some(entry);
            self.count -= 1;
        } else if let Some(entry) = slot {
            lanes(entry.0 & among).for_each(|lane| entry.1.set(lane, Taint::default()));
            entry.0 &= !among;
        }
    }

    /// One of a register's shadow values, in each lane.
    pub fn shadow(&self, real: &Row, reg: Reg, shadow: usize) -> Row {
        self.get(reg).map_or(*real, |taint| from_fn(|i| real[i] ^ taint.deltas[shadow][i]))
    }

    /// Gives the results of an instruction's steps their taint. The lanes of `group` have come to
    /// the instruction, and its guard holds in some of them.
    pub fn compute(&mut self, at: &Execution, steps: &[Step], guard: Reg, group: Mask) {
        let (active, registers) = (at.active, &at.warp.registers);
        let sources = steps.iter().flat_map(|step| step.src);
        if self.origin(sources.chain([guard]), group).is_none() {
            return steps.iter().for_each(|step| self.clear(step.dst, active));
        }
        let masks: [Mask; SHADOWS] = from_fn(|shadow| match self.get(guard) {
            Some(taint) => lanes(group)
                .fold(active, |mask, lane| mask ^ (taint.deltas[shadow][lane] as Mask & 1) << lane),
            None => active,
        });
        let mut rows = self.rows.take().unwrap_or_default();
        self.results.clear();
        for (index, step) in steps.iter().enumerate() {
            let mut entry = self.spare.take().unwrap_or_default();
            let (mask, taint) = &mut *entry;
            self.step(step, registers, (masks, active), &mut rows, &mut taint.deltas);
            if index + 1 < steps.len() {
                self.results.push((step.dst, rows[0]));
            }
            self.set_origins(step, guard, group, &mut taint.origins);
            *mask = taint.lanes(u64::MAX);
            self.spare = self.install(step.dst, entry);
        }
        self.rows = Some(rows);
    }

    /// Runs a step on the real values in the `active` lanes, and on each set of shadow values in
    /// the lanes of its mask. Puts the real result in `real`, and its taint in `deltas`.
    #[inline(always)]
    fn step(
        &self,
        step: &Step,
        registers: &Registers,
        (masks, active): ([Mask; SHADOWS], Mask),
        [real, rows @ ..]: &mut [Row; 5],
        deltas: &mut [Row; SHADOWS],
    ) {
        let value =
            |reg| self.results.iter().rfind(|it| it.0 == reg).map_or(&registers[reg], |it| &it.1);
        let (sources, taints) = (step.src.map(value), step.src.map(|reg| self.get(reg)));
        let old = value(step.dst);
        (step.apply)(sources, real);
        for (shadow, out) in deltas.iter_mut().enumerate() {
            let mut other = sources;
            for ((source, row), taint) in other.iter_mut().zip(&mut *rows).zip(taints) {
                if let Some(taint) = taint {
                    (0..LANES).for_each(|i| row[i] = source[i] ^ taint.deltas[shadow][i]);
                    *source = row;
                }
            }
            (step.apply)(other, out);
            // No shadow value is likely to be the one number that a value is compared with.
            if let Purpose::Equality(bits) = step.purpose {
                let differs = |&i: &usize| {
                    (sources[0][i] ^ sources[1][i] ^ other[0][i] ^ other[1][i]) & bits != 0
                };
                (0..LANES).filter(differs).for_each(|lane| out[lane] = real[lane] ^ 1);
            }
            if masks[shadow] != Mask::MAX {
                let old = self.shadow(old, step.dst, shadow);
                lanes(!masks[shadow]).for_each(|lane| out[lane] = old[lane]);
            }
        }
        lanes(!active).for_each(|lane| real[lane] = old[lane]);
        for row in deltas {
            row.iter_mut().zip(&*real).for_each(|(x, real)| *x ^= real);
        }
    }

    /// In each lane, a step's result takes the origin of the first of its sources that is tainted.
    fn set_origins(&self, step: &Step, guard: Reg, group: Mask, origins: &mut [Origin; LANES]) {
        let causes = step.src.into_iter().chain([guard]).map(|reg| (reg, group));
        let mut done = 0;
        for (reg, among) in causes.chain([(step.dst, Mask::MAX)]) {
            let Some((mask, cause)) = self.entry(reg) else { continue };
            match done {
                0 => *origins = cause.origins,
                _ => lanes(mask & among & !done).for_each(|i| origins[i] = cause.origins[i]),
            }
            done |= mask & among;
        }
    }
}
