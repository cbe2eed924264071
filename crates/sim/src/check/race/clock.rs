//! The happens-before order of accesses, as vector clocks.
//!
//! A clock has an entry for each agent. An agent is a warp, or an
//! [`AsyncAgent`](super::asynchronous::AsyncAgent). Towards other agents a warp counts as one
//! thread, so any of its lanes can signal or wait for all. Among themselves its lanes are ordered
//! only by the instructions that synchronise them.

use crate::program::{LANES, Mask, lanes};

/// An entry of a vector clock. The warps of a cluster come first, by their index in it.
pub type Agent = u32;

/// The time of a `cp.async` that its thread has not waited for, which no clock reaches.
pub const IN_FLIGHT: u32 = u32::MAX;

/// For each agent, the time up to which its accesses are known to be complete.
#[derive(Clone, Default)]
pub struct VectorClock(Vec<u32>);

impl VectorClock {
    #[inline(always)]
    fn get(&self, agent: Agent) -> u32 {
        self.0.get(agent as usize).copied().unwrap_or(0)
    }

    pub fn raise(&mut self, agent: Agent, time: u32) {
        let agent = agent as usize;
        self.0.resize(self.0.len().max(agent + 1), 0);
        self.0[agent] = self.0[agent].max(time);
    }

    pub fn join(&mut self, other: &VectorClock) {
        self.0.resize(self.0.len().max(other.0.len()), 0);
        self.0.iter_mut().zip(&other.0).for_each(|(own, &other)| *own = other.max(*own));
    }

    pub fn clear(&mut self) {
        self.0.clear();
    }
}

/// What an access does, and which instruction makes it.
#[derive(Clone, Copy, Default, PartialEq, Eq)]
pub enum AccessKind {
    #[default]
    Read,
    Write,
    /// A load that is volatile or names an ordering.
    AtomicRead,
    /// An atomic operation, or a store that is volatile or names an ordering.
    AtomicWrite,
    /// The write of a `cp.async`.
    Copy,
    /// The read of a bulk copy.
    BulkRead,
    /// The write of a bulk copy or of `st.async`.
    BulkWrite,
    /// A reduction that signals an mbarrier.
    BulkReduce,
    /// The read of a `wgmma`.
    Wgmma,
}

impl AccessKind {
    /// Whether it is atomic. Two atomic accesses never race.
    #[inline(always)]
    pub fn is_atomic(self) -> bool {
        matches!(self, AccessKind::AtomicRead | AccessKind::AtomicWrite | AccessKind::BulkReduce)
    }
}

/// An access by some lanes of a warp, or on their behalf. The default happens before all others.
#[derive(Clone, Copy, Default)]
pub struct AccessRecord {
    pub agent: Agent,
    pub time: u32,
    pub pc: u32,
    pub lanes: Mask,
    /// The warp that issued it, as an agent.
    pub warp: u16,
    pub kind: AccessKind,
}

impl AccessRecord {
    #[inline(always)]
    pub fn first_lane(&self) -> usize {
        self.lanes.trailing_zeros() as usize
    }
}

/// A warp's own time, and the accesses that happen before its next instruction.
pub struct WarpClock {
    agent: Agent,
    now: u32,
    /// The warp's own entry holds for all its lanes.
    clock: VectorClock,
    /// What each lane knows of each other one, once only some have synchronised.
    among_lanes: Option<Box<[[u32; LANES]; LANES]>>,
}

impl WarpClock {
    pub fn new(agent: Agent) -> WarpClock {
        WarpClock { agent, now: 1, clock: VectorClock::default(), among_lanes: None }
    }

    pub fn now(&self) -> u32 {
        self.now
    }

    /// The record of an access that a lane makes now.
    #[inline(always)]
    pub fn record(&self, kind: AccessKind, pc: u32, lane: usize) -> AccessRecord {
        let (agent, time) = (self.agent, self.now);
        AccessRecord { agent, time, pc, lanes: 1 << lane, warp: agent as u16, kind }
    }

    /// The lanes of an earlier access that do not happen before the next instruction of `lane`.
    #[inline(always)]
    pub fn unordered_lanes(&self, access: &AccessRecord, lane: usize) -> Mask {
        if access.time <= self.clock.get(access.agent) {
            return 0;
        }
        if access.agent != self.agent || access.time == IN_FLIGHT {
            return access.lanes;
        }
        let others = access.lanes & !(1 << lane);
        self.among_lanes.as_ref().map_or(others, |known| {
            lanes(others).filter(|&other| known[lane][other] < access.time).map(|it| 1 << it).sum()
        })
    }

    /// Advances the time, and returns the time before.
    fn tick(&mut self) -> u32 {
        let now = self.now;
        self.now = (now + 1).min(IN_FLIGHT - 1);
        now
    }

    /// Orders all that the warp has done and seen before whoever acquires `to`.
    pub fn release(&mut self, to: &mut VectorClock) {
        to.join(&self.clock);
        to.raise(self.agent, self.tick());
    }

    pub fn acquire(&mut self, from: &VectorClock) {
        self.clock.join(from);
    }

    /// Records a wait for the accesses that an asynchronous agent finishes by `time`.
    pub fn wait_for(&mut self, agent: Agent, time: u32) {
        self.clock.raise(agent, time);
    }

    /// Synchronises `members`, out of the lanes that are `live`.
    pub fn join_lanes(&mut self, members: Mask, live: Mask) {
        let now = self.tick();
        if members == live {
            return self.clock.raise(self.agent, now);
        }
        let known = self.among_lanes.get_or_insert_with(|| Box::new([[0; LANES]; LANES]));
        let own = std::array::from_fn(|lane| if members >> lane & 1 != 0 { now } else { 0 });
        let joined: [u32; LANES] = lanes(members)
            .fold(own, |all, lane| std::array::from_fn(|i| all[i].max(known[lane][i])));
        lanes(members).for_each(|lane| known[lane] = joined);
    }
}
