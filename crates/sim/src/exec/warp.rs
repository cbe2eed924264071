//! A warp, and how its lanes diverge and reconverge.
//!
//! Each lane has its own program counter. The lanes at the lowest one run together until they
//! branch apart or catch up with others, which reconverges structured code at its joins. Results
//! do not rest on that order: a lane that reaches a cooperative instruction is parked until all
//! its partners are there, as on sm_70 and later.

use std::ops::{Index, IndexMut};

use super::bulk::Stores;
use super::mbarrier::Poll;
use super::{Fault, Machine, Outcome};
use crate::check::{Event, Execution};
use crate::context::Context;
use crate::error::{Error, ErrorKind};
use crate::launch::LIMIT_VARIABLE;
use crate::program::{Address, LANES, Mask, Op, Program, Reg, Row, lanes};

/// What registers and memory hold before they are written: a NaN in every float format.
pub const POISON: u64 = u64::MAX;

/// How many backward branches end a turn.
const TURN: u32 = 1024;

#[derive(Default)]
pub struct Registers(Vec<Row>);

impl Index<Reg> for Registers {
    type Output = Row;

    fn index(&self, reg: Reg) -> &Row {
        &self.0[reg.0 as usize]
    }
}

impl IndexMut<Reg> for Registers {
    fn index_mut(&mut self, reg: Reg) -> &mut Row {
        &mut self.0[reg.0 as usize]
    }
}

impl Registers {
    pub fn set(&mut self, reg: Reg, mask: Mask, values: &Row) {
        let row = &mut self[reg];
        if mask == Mask::MAX {
            *row = *values;
        } else {
            lanes(mask).for_each(|lane| row[lane] = values[lane]);
        }
    }

    /// The lanes in which a predicate holds.
    pub fn ballot(&self, reg: Reg) -> Mask {
        self[reg].iter().enumerate().fold(0, |mask, (lane, &x)| mask | (x as Mask & 1) << lane)
    }

    pub fn address(&self, address: &Address, lane: usize) -> u64 {
        address.resolve(self[address.base][lane])
    }
}

#[derive(Default)]
pub struct Warp {
    /// Its index in its block.
    pub index: usize,
    /// The rank of its block in the cluster.
    pub rank: usize,
    /// Its index among all warps of the cluster.
    pub id: usize,
    pub registers: Registers,
    /// The program counter of each lane. It is not kept up to date for the lanes that are running.
    pub pcs: [u32; LANES],
    /// The lanes that have not exited.
    pub live: Mask,
    /// The lanes that wait at a cooperative instruction.
    pub parked: Mask,
    /// Whether the warp has been counted at a barrier, and waits there.
    pub at_barrier: bool,
    /// Lanes that used up a turn. They give way to the others, which may hold their lock.
    pub deferred: Mask,
    /// The lanes that have arrived at the cluster's barrier, which is not complete yet.
    pub arrived: Mask,
    /// The lanes whose next wait at the cluster's barrier is over.
    pub admitted: Mask,
    /// The failed wait on an mbarrier that ended the last turn.
    pub poll: Option<Poll>,
    pub stores: Stores,
    /// Whether it has had a fault, whose cause the other warps may yet show.
    pub is_halted: bool,
}

impl Warp {
    pub fn new(index: usize, rank: usize, context: &Context) -> Warp {
        let mut registers = Registers(vec![[POISON; LANES]; context.program.registers as usize]);
        (registers[Reg::ZERO], registers[Reg::CARRY]) = Default::default();
        for (preset, &reg) in &context.program.presets {
            registers[reg] = preset.row(context, rank, index);
        }
        let id = rank * context.warps_per_block() + index;
        Warp { index, rank, id, registers, ..Warp::default() }
    }

    /// The fault of one of its lanes.
    #[cold]
    pub fn fault(&self, lane: usize, error: Error) -> Fault {
        Fault { warp: self.id, lane, error }
    }

    /// Gets ready for a block of this many threads.
    pub fn start(&mut self, threads: usize) {
        self.live = Mask::MAX >> (LANES - (threads - self.thread(0)).min(LANES));
        self.pcs = [0; LANES];
        (self.deferred, self.arrived, self.admitted) = (0, 0, 0);
    }

    /// A lane's index in the block.
    pub fn thread(&self, lane: usize) -> usize {
        self.index * LANES + lane
    }

    pub fn runnable(&self) -> Mask {
        if self.is_halted { 0 } else { self.live & !self.parked }
    }

    /// The instruction that a lane is at.
    pub fn op<'a>(&self, program: &'a Program, lane: usize) -> &'a Op {
        &program.code[self.pcs[lane] as usize].op
    }

    /// The lanes of `among` that are at this instruction.
    pub fn lanes_at(&self, pc: u32, among: Mask) -> Mask {
        let equal = self.pcs.iter().enumerate().map(|(lane, &at)| Mask::from(at == pc) << lane);
        equal.sum::<Mask>() & among
    }

    fn move_to(&mut self, mask: Mask, pc: u32) {
        if mask == Mask::MAX {
            self.pcs = [pc; LANES];
        } else {
            lanes(mask).for_each(|lane| self.pcs[lane] = pc);
        }
    }

    /// Lets parked lanes go on, past their instruction.
    pub fn release(&mut self, mask: Mask) {
        self.parked &= !mask;
        self.deferred &= !mask;
        lanes(mask).for_each(|lane| self.pcs[lane] += 1);
    }

    /// Runs until no lane can, or the turn is over.
    pub fn run(&mut self, machine: &mut Machine) -> Outcome {
        let mut turn = TURN;
        while self.runnable() != 0 {
            let runnable = self.runnable();
            if runnable & !self.deferred == 0 {
                self.deferred = 0;
            }
            let first = lanes(runnable & !self.deferred).map(|lane| self.pcs[lane]).min();
            let mut pc = first.unwrap_or_default();
            let group = self.lanes_at(pc, runnable);
            let others = lanes(runnable & !group).map(|lane| self.pcs[lane]);
            let stop = others.filter(|&other| other > pc).min().unwrap_or(u32::MAX);
            self.run_group(machine, group, &mut pc, stop, &mut turn)
                .inspect_err(|fault| self.pcs[fault.lane] = pc)?;
            if self.parked != 0 {
                self.run_converged(machine)?;
            }
            if turn == 0 {
                self.deferred |= group;
                break;
            }
        }
        Ok(())
    }

    /// Runs lanes that are at the same instruction, until they part or reach `stop`.
    fn run_group(
        &mut self,
        machine: &mut Machine,
        group: Mask,
        pc: &mut u32,
        stop: u32,
        turn: &mut u32,
    ) -> Outcome {
        let code = &machine.program.code;
        let mut scratch = [0; LANES];
        while *pc < stop && *turn > 0 {
            let instruction = &code[*pc as usize];
            machine.clock += 1;
            let active = match instruction.guard {
                None => group,
                Some((reg, true)) => group & self.registers.ballot(reg),
                Some((reg, false)) => group & !self.registers.ballot(reg),
            };
            let at = &Execution { warp: self, pc: *pc, active, memory: &machine.memory };
            machine.observers.notify(Event::Issue { at, instruction, group })?;
            if active != 0 && !matches!(instruction.op, Op::Compute(_)) {
                machine.observers.notify(Event::Execute(at, &instruction.op))?;
            }
            let (first, memory) = (active.trailing_zeros() as usize, &mut machine.memory);
            match &instruction.op {
                _ if active == 0 => {}
                Op::Compute(steps) => {
                    for step in steps {
                        (step.apply)(step.src.map(|reg| &self.registers[reg]), &mut scratch);
                        self.registers.set(step.dst, active, &scratch);
                    }
                }
                Op::Load(transfer) => self.load(transfer, active, memory)?,
                Op::Store(transfer) => self.store(transfer, active, memory)?,
                Op::Atomic(atomic) => self.atomic(atomic, active, memory)?,
                Op::CopyAsync(copy) => self.each_lane(active, memory, |it| it.copy_async(copy))?,
                Op::CommitGroup => memory.own().copies[self.index].commit(active),
                Op::WaitGroup(pending) => self.wait_copies(active, *pending, memory),
                Op::WaitAll => {
                    memory.own().copies[self.index].commit(active);
                    self.wait_copies(active, 0, memory);
                }
                Op::Bulk(bulk) => self.bulk(bulk, *pc, active, machine)?,
                Op::Mbarrier(op) => {
                    self.mbarrier(op, *pc, active, memory)?;
                    if self.poll.is_some() {
                        *turn = 0;
                    }
                }
                Op::ClusterArrive => {
                    if let Some(lane) = lanes(self.arrived & active).next() {
                        let message = "the thread has already arrived at the cluster's barrier";
                        return Err(self.fault(lane, Error::illegal(message)));
                    }
                    self.arrived |= active;
                    self.admitted &= !active;
                }
                Op::Matrix(matrix) if active == Mask::MAX => self.matrix(matrix, *pc, machine)?,
                Op::Matrix(_)
                | Op::Collective(_)
                | Op::Barrier(_)
                | Op::Warpgroup(_)
                | Op::ClusterWait => {
                    self.parked |= active;
                    self.move_to(active, *pc);
                    self.move_to(group & !active, *pc + 1);
                    return Ok(());
                }
                Op::ActiveMask(dst) => self.registers.set(*dst, active, &[active.into(); LANES]),
                Op::Clock(dst) => self.registers.set(*dst, active, &[machine.clock; LANES]),
                &Op::Print { format, arguments, result } => {
                    self.each_lane(active, memory, |it| it.print(format, arguments, result))?;
                }
                &Op::AssertFail { message } => {
                    self.each_lane(active, memory, |it| it.fail_assertion(message))?;
                }
                Op::Fail(error) => return Err(self.fault(first, error.clone())),
                Op::Exit => {
                    self.live &= !active;
                    self.move_to(group & !active, *pc + 1);
                    return Ok(());
                }
                &Op::Branch(target) => {
                    if target <= *pc {
                        *turn -= 1;
                        if machine.clock > machine.limit {
                            return Err(self.fault(first, endless(machine.limit)));
                        }
                    }
                    if active != group {
                        self.move_to(active, target);
                        self.move_to(group & !active, *pc + 1);
                        return Ok(());
                    }
                    *pc = target;
                    continue;
                }
            }
            *pc += 1;
        }
        self.move_to(group, *pc);
        Ok(())
    }
}

fn endless(limit: u64) -> Error {
    let message = format!(
        "the block has not ended after {limit} instructions; it may loop forever, or wait for a \
         later block, which cannot start before this one ends ({LIMIT_VARIABLE} sets the limit)"
    );
    Error::new(ErrorKind::Timeout, message)
}
