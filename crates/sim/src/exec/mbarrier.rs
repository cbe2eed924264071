//! The state of mbarriers, and the instructions on them.
//!
//! An asynchronous operation signals its mbarrier at once, but its data is kept with the mbarrier
//! and is written only when a wait sees that phase complete.

use super::Outcome;
use super::memory::{Access, Memory};
use super::shared::Shared;
use super::thread::Thread;
use super::warp::{POISON, Warp};
use crate::error::{Error, Result, ensure};
use crate::program::{Mask, Mbarrier, MbarrierOp, Reg, lanes};

/// What an mbarrier's eight bytes hold, which shows if they are overwritten. It is a NaN.
const CANARY: [u8; 8] = [0xb1, 0xff, 0xb2, 0xff, 0xb3, 0xff, 0xf4, 0xff];

/// The largest count of arrivals or of bytes.
const MAX_COUNT: i64 = (1 << 20) - 1;

/// The most bytes that may wait to be written.
const MAX_HELD: usize = 16 << 20;

/// A write that takes place when a wait sees its phase complete.
enum PendingWrite {
    Bytes {
        offset: usize,
        data: Vec<u8>,
    },
    /// The `cp.async` of these lanes among the first `issued` of their warp.
    Copies {
        warp: usize,
        lanes: Mask,
        issued: u64,
    },
}

impl PendingWrite {
    fn size(&self) -> usize {
        size_of::<PendingWrite>()
            + if let PendingWrite::Bytes { data, .. } = self { data.len() } else { 0 }
    }
}

#[derive(Default)]
pub struct State {
    pub phase: u64,
    expected: i64,
    pending: i64,
    bytes: i64,
    /// Each with its phase, oldest first.
    writes: Vec<(u64, PendingWrite)>,
    held: usize,
}

impl State {
    fn complete_phase_if_done(&mut self) {
        if (self.pending, self.bytes) == (0, 0) {
            self.phase += 1;
            self.pending = self.expected;
        }
    }

    /// Expects more bytes, or fewer.
    fn expect(&mut self, bytes: i64) -> Result<()> {
        self.bytes += bytes;
        let (bytes, fits) = (self.bytes, self.bytes.abs() <= MAX_COUNT);
        ensure!(fits, illegal, "the mbarrier would expect {bytes} bytes; it can count {MAX_COUNT}");
        self.complete_phase_if_done();
        Ok(())
    }

    fn arrive(&mut self, count: i64) -> Result<()> {
        let is_expected = (1..=self.pending).contains(&count);
        ensure!(is_expected, illegal, "{count} arrivals at an mbarrier {self}");
        self.pending -= count;
        self.complete_phase_if_done();
        Ok(())
    }

    fn hold(&mut self, write: PendingWrite) -> Result<()> {
        self.held += write.size();
        let fits = self.held <= MAX_HELD;
        ensure!(fits, illegal, "16 MB of copies to this mbarrier were never waited for");
        self.writes.push((self.phase, write));
        Ok(())
    }
}

impl std::fmt::Display for State {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        let State { phase, expected, pending, bytes, .. } = self;
        write!(f, "whose phase {phase} lacks {pending} of {expected} arrivals and {bytes} bytes")
    }
}

impl Shared {
    fn mbarrier(&mut self, offset: usize) -> Result<&mut State> {
        let problem = match self.mbarriers.get_mut(&offset) {
            Some(state) if self.bytes[offset..][..8] == CANARY => return Ok(state),
            Some(_) => "has been overwritten",
            None => "is not initialised",
        };
        Err(Error::illegal(format!("the mbarrier at byte {offset} of shared memory {problem}")))
    }

    /// Whether the latest phase of this parity is complete. If so, its data is written.
    fn test(&mut self, offset: usize, parity: u64) -> Result<bool> {
        let state = self.mbarrier(offset)?;
        if (state.phase ^ parity) & 1 == 0 {
            return Ok(false);
        }
        let complete = state.writes.partition_point(|(phase, _)| *phase < state.phase);
        let writes: Vec<_> = state.writes.drain(..complete).collect();
        state.held -= writes.iter().map(|(_, write)| write.size()).sum::<usize>();
        for (_, write) in writes {
            match write {
                PendingWrite::Bytes { offset, data } => {
                    self.bytes[offset..][..data.len()].copy_from_slice(&data);
                }
                PendingWrite::Copies { warp, lanes, issued } => {
                    self.copies[warp].complete(lanes, &mut self.bytes, |it| it.serial < issued);
                }
            }
        }
        Ok(true)
    }
}

impl Memory<'_> {
    /// The mbarrier that an operation on the shared memory of block `rank` signals.
    fn signalled(&mut self, barrier: Access, rank: usize) -> Result<&mut State> {
        let (owner, offset) = self.place(barrier, 8, true)?;
        if owner != rank {
            return Err(Error::illegal(format!(
                "the data goes to the block of rank {rank}, but the mbarrier is in rank {owner}"
            )));
        }
        self.shared[rank].mbarrier(offset)
    }

    /// Reports bytes that have been written at `to` already.
    pub fn signal(&mut self, to: Access, bytes: usize, barrier: Access) -> Result<()> {
        let (rank, _) = self.place(to, bytes, true)?;
        self.signalled(barrier, rank)?.expect(-(bytes as i64))
    }

    /// Poisons the destination until a wait on the mbarrier lets the data be written.
    pub fn deliver(&mut self, to: Access, data: Vec<u8>, barrier: Access) -> Result<()> {
        let bytes = data.len();
        let (rank, offset) = self.place(to, bytes, true)?;
        self.shared[rank].bytes[offset..][..bytes].fill(POISON as u8);
        let state = self.signalled(barrier, rank)?;
        state.hold(PendingWrite::Bytes { offset, data })?;
        state.expect(-(bytes as i64))
    }
}

/// A wait that failed.
#[derive(Clone, Copy)]
pub struct Poll {
    pub pc: u32,
    pub lane: usize,
    /// The mbarrier's place in the block's shared memory.
    pub offset: usize,
}

impl Warp {
    /// Runs the instruction at `pc`. A wait that fails is left in `self.poll`.
    pub fn mbarrier(
        &mut self,
        it: &Mbarrier,
        pc: u32,
        active: Mask,
        memory: &mut Memory,
    ) -> Outcome {
        let MbarrierOp::TestWait { done, parity } = it.op else {
            return self.each_lane(active, memory, |thread| thread.change_mbarrier(it));
        };
        let mut last = None;
        for lane in lanes(active) {
            let (access, parity) =
                (self.access(&it.address, lane, 8), self.registers[parity][lane]);
            let answer = match last {
                Some((question, answer)) if question == (access.address, parity) => answer,
                _ => {
                    let fault = |error| self.fault(lane, error);
                    let (rank, offset) = memory.place(access.own(), 8, false).map_err(fault)?;
                    let answer = memory.shared[rank].test(offset, parity).map_err(fault)?;
                    if !answer {
                        self.poll = Some(Poll { pc, lane, offset });
                    }
                    answer
                }
            };
            last = Some(((access.address, parity), answer));
            self.registers[done][lane] = answer.into();
        }
        Ok(())
    }
}

impl Thread<'_, '_> {
    fn change_mbarrier(&mut self, Mbarrier { address, op }: &Mbarrier) -> Result<()> {
        let (lane, mut access) = (self.lane, self.access(address, 8));
        let number = |reg: Reg| i64::from(self.warp.registers[reg][lane] as u32);
        let is_tx = matches!(op, MbarrierOp::ExpectTx(_) | MbarrierOp::CompleteTx(_));
        access.may_be_remote &= is_tx || matches!(op, MbarrierOp::Arrive { state: Reg::SINK, .. });
        let (rank, offset) = self.memory.place(access, 8, true)?;
        let shared = &mut self.memory.shared[rank];
        match *op {
            MbarrierOp::Init(count) => {
                let count = number(count);
                let is_valid = (1..=MAX_COUNT).contains(&count);
                ensure!(is_valid, illegal, "the count is {count}, not 1 to {MAX_COUNT}");
                shared.bytes[offset..][..8].copy_from_slice(&CANARY);
                let state = State { expected: count, pending: count, ..State::default() };
                shared.mbarriers.insert(offset, state);
            }
            MbarrierOp::Invalidate => {
                shared.mbarrier(offset)?;
                shared.mbarriers.remove(&offset);
            }
            MbarrierOp::ExpectTx(bytes) => shared.mbarrier(offset)?.expect(number(bytes))?,
            MbarrierOp::CompleteTx(bytes) => shared.mbarrier(offset)?.expect(-number(bytes))?,
            MbarrierOp::Arrive { state: result, count, bytes, drops, may_complete } => {
                let (state, count) = (shared.mbarrier(offset)?, number(count));
                state.expect(number(bytes))?;
                let (phase, pending) = (state.phase, state.pending);
                state.expected -= if drops { count } else { 0 };
                state.arrive(count)?;
                let is_allowed = may_complete || state.phase == phase;
                ensure!(is_allowed, illegal, "a `.noComplete` arrival completes the phase");
                self.warp.registers[result][lane] = (pending as u64) << 32 | phase & 1;
            }
            MbarrierOp::CpAsyncArrive { counts } => {
                let (warp, issued) = (self.warp.index, shared.copies[self.warp.index].issued);
                let state = shared.mbarrier(offset)?;
                match state.writes.last_mut() {
                    Some((phase, PendingWrite::Copies { warp: other, lanes, issued: then }))
                        if (*phase, *other, *then) == (state.phase, warp, issued) =>
                    {
                        *lanes |= 1 << lane;
                    }
                    _ => state.hold(PendingWrite::Copies { warp, lanes: 1 << lane, issued })?,
                }
                if counts {
                    state.arrive(1)?;
                }
            }
            MbarrierOp::TestWait { .. } => {}
        }
        Ok(())
    }
}
