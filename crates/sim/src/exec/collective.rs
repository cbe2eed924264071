//! Instructions that wait for other lanes of the warp.

use super::warp::{POISON, Warp};
use super::{Machine, Outcome};
use crate::check::{Event, Exchange};
use crate::error::Error;
use crate::program::{Collective, CollectiveKind, LANES, Mask, Op, Row, Shuffle, Vote, lanes};

/// The result of a vote in which `yes` of `all` threads hold a true predicate.
pub fn tally(vote: Vote, yes: u32, all: u32) -> u64 {
    match vote {
        Vote::All => (yes == all).into(),
        Vote::Any => (yes > 0).into(),
        Vote::Uniform => (yes == 0 || yes == all).into(),
        Vote::Count | Vote::Ballot => yes.into(),
    }
}

/// The lane that `shfl` reads, unless it is out of range.
fn source_lane(mode: Shuffle, lane: usize, b: u64, c: u64) -> Option<usize> {
    let (lane, b) = (lane as i32, b as i32 & 31);
    let (clamp, segment) = (c as i32 & 31, c as i32 >> 8 & 31);
    let bound = (lane & segment) | (clamp & !segment);
    let source = match mode {
        Shuffle::Up => lane - b,
        Shuffle::Down => lane + b,
        Shuffle::Butterfly => lane ^ b,
        Shuffle::Index => (lane & segment) | (b & !segment),
    };
    let in_range = if mode == Shuffle::Up { source >= bound } else { source <= bound };
    in_range.then_some(source as usize)
}

/// The value and the predicate that each member gets.
pub fn evaluate(kind: CollectiveKind, members: Mask, [a, b, c]: &[Row; 3]) -> [Row; 2] {
    let which = |test: &dyn Fn(u64) -> bool| -> Mask {
        lanes(members).filter(|&lane| test(a[lane])).map(|lane| 1 << lane).sum()
    };
    let same = |mask: u64, x: u64| which(&|y| (x ^ y) & mask == 0);
    let all = |value: u64, predicate: bool| [[value; LANES], [predicate.into(); LANES]];
    match kind {
        CollectiveKind::Sync => all(0, false),
        CollectiveKind::Elect => {
            let leader = members.trailing_zeros() as usize;
            [[leader as u64; LANES], std::array::from_fn(|lane| (lane == leader).into())]
        }
        CollectiveKind::Shuffle(mode) => {
            let mut results = all(0, false);
            for lane in lanes(members) {
                let source = source_lane(mode, lane, b[lane], c[lane]);
                results[0][lane] = a[source.unwrap_or(lane)];
                results[1][lane] = source.is_some().into();
            }
            results
        }
        CollectiveKind::Vote(Vote::Ballot) => all(same(1, 1).into(), false),
        CollectiveKind::Vote(vote) => {
            all(tally(vote, same(1, 1).count_ones(), members.count_ones()), false)
        }
        CollectiveKind::Reduce(reduction, ty) => {
            let values = lanes(members).map(|lane| a[lane]);
            all(values.reduce(|x, y| reduction.apply(ty.int(), x, y)).unwrap_or(0), false)
        }
        CollectiveKind::MatchAny(ty) => [a.map(|x| same(ty.int().mask, x).into()), [0; LANES]],
        CollectiveKind::MatchAll(ty) => {
            let agree = same(ty.int().mask, a[members.trailing_zeros() as usize]) == members;
            all(if agree { members.into() } else { 0 }, agree)
        }
    }
}

impl Warp {
    /// Runs each warp-level instruction whose lanes are all parked at it.
    pub fn run_converged(&mut self, machine: &mut Machine) -> Outcome {
        let mut waiting = self.parked;
        while let Some(lane) = lanes(waiting).next() {
            let here = self.lanes_at(self.pcs[lane], self.parked);
            waiting &= !match self.op(machine.program, lane) {
                Op::Collective(collective) => self.collective(machine, collective, lane)?,
                Op::Matrix(matrix) if here == Mask::MAX => {
                    self.matrix(matrix, self.pcs[lane], machine)?;
                    self.release(here);
                    here
                }
                Op::Matrix(_) if self.live != Mask::MAX => {
                    let live = self.live.count_ones();
                    let message = format!("this needs a whole warp, which has only {live} threads");
                    return Err(self.fault(lane, Error::illegal(message)));
                }
                _ => here,
            };
        }
        Ok(())
    }

    /// Runs a lane's instruction if all its members have come, and returns the lanes dealt with.
    ///
    /// The members may be at different instructions of the same kind and with the same mask.
    fn collective(&mut self, machine: &mut Machine, of: &Collective, lane: usize) -> Outcome<Mask> {
        let (program, named) = (machine.program, self.registers[of.members][lane] as Mask);
        if named >> lane & 1 == 0 {
            let message = format!("lane {lane} is not in the member mask {named:#010x}");
            return Err(self.fault(lane, Error::illegal(message)));
        }
        let members = named & self.live;
        if members & !self.parked != 0 {
            return Ok(1 << lane);
        }
        // What is read from a lane that takes no part is undefined.
        let mut sources = [[POISON; LANES]; 3];
        for member in lanes(members) {
            match self.op(program, member) {
                Op::Collective(other)
                    if other.kind == of.kind
                        && self.registers[other.members][member] as Mask == named =>
                {
                    for (row, reg) in sources.iter_mut().zip(other.src) {
                        row[member] = self.registers[reg][member];
                    }
                }
                _ => return Ok(1 << lane),
            }
        }
        let (sources, results) = (&sources, &evaluate(of.kind, members, &sources));
        let exchange = Exchange { warp: self, kind: of.kind, members, sources, results };
        machine.observers.notify(Event::Collective(&exchange))?;
        for member in lanes(members) {
            if let Op::Collective(other) = self.op(program, member) {
                for (row, reg) in results.iter().zip(other.dst) {
                    self.registers[reg][member] = row[member];
                }
            }
        }
        self.release(members);
        Ok(members)
    }
}
