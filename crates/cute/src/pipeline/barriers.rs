//! The arrays of mbarriers that pipelines are made of, and their initialisation.

use super::state::expect_stages;
use crate::cluster::cluster_dim;
use crate::control::when;
use crate::gpu::{WARP_SIZE, block_dim, elect_one, sync_threads, thread_idx};
use crate::isa;
use crate::mbarrier::Mbarrier;
use crate::{Dim3, Int, Scalar, refuse};

/// One direction of a pipeline's signals: an mbarrier for each stage, and a way to arrive at it.
pub trait SyncObject {
    /// The mbarrier of a stage.
    fn barrier(&self, stage: Scalar) -> Mbarrier;
    /// Arrives at a stage's mbarrier, in this CTA or in the CTA of a rank.
    fn arrive(&self, stage: Scalar, rank: Option<Int>);
}

/// The kind of work whose end an arrival signals.
#[derive(Clone, Copy, Debug)]
#[non_exhaustive]
pub enum PipelineOp {
    /// A thread's own accesses. Each thread arrives at once.
    AsyncThread,
    /// `cp.async` copies. Each thread arrives when its earlier copies are complete.
    AsyncLoad,
    /// TMA loads of so many bytes. One thread of the warp arrives and expects them.
    TmaLoad(Int),
}

impl PipelineOp {
    /// Arrives at an mbarrier. With a rank, `AsyncThread` arrives at the same one in that CTA.
    pub fn arrive(self, barrier: Mbarrier, rank: Option<Int>) {
        match (self, rank) {
            (PipelineOp::AsyncThread, None) => barrier.arrive(),
            (PipelineOp::AsyncThread, Some(rank)) => barrier.arrive_remote(rank),
            (PipelineOp::AsyncLoad, _) => isa::cp_async_mbarrier_arrive(barrier.pointer(), true),
            (PipelineOp::TmaLoad(bytes), _) => {
                when(elect_one(), || barrier.arrive_expect_tx(bytes));
            }
        }
    }
}

/// An mbarrier for each stage, side by side in shared memory.
#[derive(Clone, Copy, Debug)]
pub struct MbarrierArray {
    /// The mbarrier of stage 0.
    pub first: Mbarrier,
    /// How threads arrive.
    pub op: PipelineOp,
}

impl SyncObject for MbarrierArray {
    fn barrier(&self, stage: Scalar) -> Mbarrier {
        self.first.offset(stage.to_int())
    }

    fn arrive(&self, stage: Scalar, rank: Option<Int>) {
        self.op.arrive(self.barrier(stage), rank);
    }
}

/// The unit in which a group of threads is counted.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum Agent {
    /// One thread.
    Thread,
    /// The 32 threads of a warp.
    Warp,
    /// All threads of a CTA.
    ThreadBlock,
    /// All threads of a cluster.
    ThreadBlockCluster,
}

impl Agent {
    /// The number of its threads.
    pub fn threads(self) -> Int {
        let product = |size: Dim3| size.x * size.y * size.z;
        match self {
            Agent::Thread => 1.into(),
            Agent::Warp => WARP_SIZE.into(),
            Agent::ThreadBlock => product(block_dim()),
            Agent::ThreadBlockCluster => product(cluster_dim()) * product(block_dim()),
        }
    }

    /// Waits for the whole CTA or cluster. In a cluster, a relaxed wait orders no memory accesses.
    pub fn sync(self, is_relaxed: bool) {
        match self {
            Agent::ThreadBlock => sync_threads(),
            Agent::ThreadBlockCluster => {
                cluster_arrive(is_relaxed);
                cluster_wait();
            }
            _ => refuse!(Unsupported, "`agent_sync` of Agent.{self:?} is not supported"),
        }
    }
}

fn cluster_arrive(is_relaxed: bool) {
    if is_relaxed { isa::cluster_arrive_relaxed(false) } else { isa::cluster_arrive(false) }
}

fn cluster_wait() {
    isa::cluster_wait(false);
}

/// The CTA's first thread initialises `stages` mbarriers from each of these on, each with its count
/// of arrivals, and then runs `then`.
pub fn init_barriers(arrays: &[(Mbarrier, Int)], stages: i64, then: impl FnOnce()) {
    expect_stages(stages);
    let thread = thread_idx();
    when((thread.x + thread.y + thread.z).equal(0), || {
        for stage in 0..stages {
            arrays.iter().for_each(|&(first, arrivals)| first.offset(stage).init(arrivals));
        }
        then();
    });
}

/// Publishes initialised mbarriers to the `ctas` that use them. Every thread calls it, and later
/// [`init_wait`].
pub fn init_arrive(ctas: i64, is_relaxed: bool) {
    Mbarrier::fence_init();
    if ctas > 1 {
        cluster_arrive(is_relaxed);
    }
}

/// Waits until the mbarriers that [`init_arrive`] published can be used.
pub fn init_wait(ctas: i64) {
    if ctas > 1 { cluster_wait() } else { sync_threads() }
}
