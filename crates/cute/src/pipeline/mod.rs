//! Pipelines: circular buffers in shared memory that producers fill and consumers read.
//!
//! Each stage has two mbarriers. Consumers wait on the one that says that the stage is full, and
//! producers on the one that says that it is empty. The methods have CUTLASS's names.

mod barriers;
mod state;

pub use self::barriers::{
    Agent, MbarrierArray, PipelineOp, SyncObject, init_arrive, init_barriers, init_wait,
};
pub use self::state::{PipelineState, State};
use crate::cluster::{cluster_arrive, cluster_dim, cluster_rank, cluster_wait};
use crate::control::when;
use crate::gpu::{WARP_SIZE, lane_idx, sync_threads};
use crate::mbarrier::Mbarrier;
use crate::promotion::{DivmodSemantics, apply, scalar};
use crate::tma::{tma_store_commit, tma_store_wait_read};
use crate::{Arithmetic, Int, Layout, Number, OrFail, Pred, Scalar, ensure};

/// Which of the threads that call [`Pipeline::consumer_release`] arrive, and where. A rank names a
/// CTA of the cluster, and `None` is the thread's own.
#[derive(Clone, Copy, Debug)]
#[non_exhaustive]
pub enum Release {
    /// Every thread arrives at the CTA of this rank.
    EveryThread(Option<Int>),
    /// Where the condition holds, a thread arrives at the CTA of this rank.
    SignalingThread(Pred, Option<Int>),
    /// Each warp arrives once at each of the cluster's CTAs, of which there are so many.
    EveryWarp(i64),
}

/// Chooses the consumer threads that signal after multicast loads: each lane stands for the CTA of
/// its rank, and signals if that CTA shares loads with this one. `modes` says whether the CTAs of a
/// row and of a column of `cta_layout_vmnk` do. `thread` defaults to the lane.
///
/// Returns the fields of [`Release::SignalingThread`], and how many CTAs each warp signals.
pub fn signaling_threads(
    cta_layout_vmnk: &Layout,
    thread: Option<Int>,
    modes: [bool; 2],
) -> (Pred, Option<Int>, usize) {
    let (ctas, lane) = (cta_layout_vmnk, thread.map_or_else(lane_idx, |it| it % WARP_SIZE));
    ensure!(ctas.rank() == 4, Layout, "`cta_layout_vmnk` has four modes, unlike {ctas}");
    ensure!(modes.contains(&true), Value, "`mcast_mode_mn` is (1, 1), (1, 0) or (0, 1)");
    let size = ctas.size().expect_static();
    let share = |ranks: [Int; 2]| {
        let [own, other] = ranks.map(|rank| ctas.get_flat_coord(rank).or_fail());
        let same: Vec<_> = own.leaves().zip(other.leaves()).map(|(x, y)| x.equal(*y)).collect();
        same[0] & ((same[1] & modes[0]) | (same[2] & modes[1])) & same[3]
    };
    let signals = lane.less(size) & share([cluster_rank(), lane % size]);
    let peers = (0..size).filter(|&it| share([0.into(), it.into()]).as_static() == Some(true));
    (signals, (size > 1).then_some(lane), peers.count())
}

/// The mbarriers of a pipeline whose producers are threads, `cp.async` copies or TMA loads.
#[derive(Clone, Copy, Debug)]
pub struct Pipeline<S = MbarrierArray> {
    /// Signals that a stage is full.
    pub full: S,
    /// Signals that a stage is empty.
    pub empty: S,
    /// The number of stages.
    pub stages: i64,
    /// The rank of the CTA that producers signal, or `None` for their own.
    pub producer_rank: Option<Int>,
    /// How consumers signal.
    pub release: Release,
}

impl Pipeline {
    /// Reserves and initialises a pipeline that one thread fills by TMA and `consumers` warps of
    /// each CTA read. Every thread of the cluster must call it. With `is_multicast`, producers write
    /// into other CTAs too, so a stage is empty only when all CTAs of the cluster have released it.
    pub fn new(stages: i64, consumers: i64, is_multicast: bool) -> Self {
        let size = cluster_dim();
        let ctas = if is_multicast { (size.x * size.y * size.z).expect_static() } else { 1 };
        state::expect_stages(stages);
        let [full, empty] = [(); 2].map(|_| MbarrierArray {
            first: Mbarrier::reserve(stages as u64),
            op: PipelineOp::AsyncThread,
        });
        let arrivals = [(full.first, 1.into()), (empty.first, (consumers * ctas).into())];
        init_barriers(&arrivals, stages, Mbarrier::fence_init);
        sync_threads();
        if ctas > 1 {
            cluster_arrive(true);
            cluster_wait();
        }
        Pipeline { full, empty, stages, producer_rank: None, release: Release::EveryWarp(ctas) }
    }
}

/// Waits for the state's phase of its stage, unless the token of a `try_wait` says that it has ended.
fn wait(barriers: &impl SyncObject, state: &impl State, token: Option<Pred>) {
    let (barrier, phase) = (barriers.barrier(state.stage()), state.phase());
    when(!token.unwrap_or(false.into()), || barrier.wait(phase));
}

impl<S: SyncObject> Pipeline<S> {
    /// The state in which consumers start. Producers start in its [`PipelineState::as_producer`].
    pub fn first_state(&self) -> PipelineState {
        PipelineState::first(self.stages)
    }

    /// Whether a stage is empty, as a token for [`Pipeline::producer_acquire`].
    pub fn producer_try_acquire(&self, state: impl State) -> Pred {
        self.empty.barrier(state.stage()).try_wait(state.phase())
    }

    /// Waits until a stage is empty, unless the token says that it is.
    pub fn producer_acquire(&self, state: impl State, token: Option<Pred>) {
        wait(&self.empty, &state, token);
    }

    /// For a producer warp whose full mbarriers are of [`PipelineOp::TmaLoad`]: waits until a stage
    /// is empty, and makes it expect the bytes. Those complete the stage, so it needs no commit.
    pub fn producer_acquire_tma(&self, state: impl State, token: Option<Pred>) {
        wait(&self.empty, &state, token);
        self.full.arrive(state.stage(), None);
    }

    /// For a producer that is one thread: waits until a stage is empty, and returns its full
    /// mbarrier, which now expects this many bytes of TMA loads.
    pub fn producer_acquire_tx(&self, state: impl State, bytes: impl Into<Int>) -> Mbarrier {
        wait(&self.empty, &state, None);
        let full = self.full.barrier(state.stage());
        full.arrive_expect_tx(bytes);
        full
    }

    /// Arrives at a stage's full mbarrier, in the way of the producers' [`PipelineOp`].
    pub fn producer_commit(&self, state: impl State) {
        self.full.arrive(state.stage(), self.producer_rank);
    }

    /// After the producer's last stage: waits until every stage is empty, so that no other CTA
    /// signals this one after it has exited.
    pub fn producer_tail(&self, mut state: impl State) {
        let has_peers = !matches!(self.release, Release::EveryWarp(1));
        for _ in (0..self.stages).filter(|_| has_peers) {
            wait(&self.empty, &state, None);
            state.advance();
        }
    }

    /// Whether a stage is full, as a token for [`Pipeline::consumer_wait`].
    pub fn consumer_try_wait(&self, state: impl State) -> Pred {
        self.full.barrier(state.stage()).try_wait(state.phase())
    }

    /// Waits until a stage is full, unless the token says that it is.
    pub fn consumer_wait(&self, state: impl State, token: Option<Pred>) {
        wait(&self.full, &state, token);
    }

    /// Signals that a stage has been read. Unless every thread arrives, a whole warp calls it once
    /// all its threads are done.
    pub fn consumer_release(&self, state: impl State) {
        let empty = || self.empty.barrier(state.stage());
        let (barrier, signals, rank) = match self.release {
            Release::EveryThread(rank) => return self.empty.arrive(state.stage(), rank),
            Release::SignalingThread(signals, rank) => (empty(), signals, rank),
            Release::EveryWarp(ctas) => {
                let (barrier, lane) = (empty(), lane_idx());
                (barrier, lane.less(ctas), (ctas > 1).then_some(lane))
            }
        };
        when(signals, || PipelineOp::AsyncThread.arrive(barrier, rank));
    }
}

/// Buffers in shared memory that one thread stores by TMA in turn. It needs no mbarriers.
#[derive(Clone, Copy, Debug)]
pub struct PipelineTmaStore {
    /// The number of buffers.
    pub stages: i64,
}

impl PipelineTmaStore {
    /// Closes the group of one buffer's stores.
    pub fn producer_commit(self) {
        tma_store_commit();
    }

    /// Waits until the next buffer has been read, and so can be written again.
    pub fn producer_acquire(self) {
        tma_store_wait_read(self.stages - 1);
    }

    /// Waits until all buffers have been read.
    pub fn producer_tail(self) {
        tma_store_wait_read(0);
    }
}

/// Lets groups of threads through each of some sections of code in turn: CUTLASS's
/// `OrderedSequenceBarrier`. A state's stage is the section. Group 0 starts as a producer does.
#[derive(Clone, Copy, Debug)]
pub struct PipelineOrder<S = MbarrierArray> {
    /// An mbarrier for each group in each section, the groups fastest.
    pub barriers: S,
    /// The number of groups.
    pub groups: i64,
    /// The number of this thread's group.
    pub group: Number,
}

impl<S> PipelineOrder<S> {
    /// The index of a group's mbarrier in the state's section.
    pub fn barrier_index(&self, group: Number, state: &impl State) -> Scalar {
        let first = apply(Arithmetic::Mul, state.stage().into(), self.groups.into());
        scalar(apply(Arithmetic::Add, first, group))
    }

    /// The group whose turn follows this thread's group's.
    pub fn next_group(&self) -> Number {
        let next = apply(Arithmetic::Add, self.group, 1.into());
        DivmodSemantics::current().apply(Arithmetic::FloorRem, next, self.groups.into())
    }
}

impl<S: SyncObject> PipelineOrder<S> {
    /// Waits for this group's turn.
    pub fn wait(&self, state: &impl State) {
        self.barriers.barrier(self.barrier_index(self.group, state)).wait(state.phase());
    }

    /// Passes the turn to the next group, and moves on to the next section.
    pub fn arrive(&self, state: &mut impl State) {
        self.barriers.arrive(self.barrier_index(self.next_group(), state), None);
        state.advance();
    }
}
