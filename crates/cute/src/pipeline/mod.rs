//! Pipelines: circular buffers in shared memory that producers fill and consumers read.
//!
//! Each stage has two mbarriers. Consumers wait on the one that says that the stage is full, and
//! producers on the one that says that it is empty. The methods have CUTLASS's names.

mod barriers;
mod state;

pub use self::barriers::{MbarrierArray, PipelineOp, SyncObject, init_barriers};
pub use self::state::{PipelineState, State};
use crate::cluster::{cluster_arrive, cluster_dim, cluster_wait};
use crate::control::when;
use crate::gpu::{lane_idx, sync_threads};
use crate::mbarrier::Mbarrier;
use crate::{Int, Pred};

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
        when(signals, || barriers::arrive_at(barrier, rank));
    }
}
