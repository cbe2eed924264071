//! The arrays of mbarriers that pipelines are made of.

use super::state::expect_stages;
use crate::control::when;
use crate::gpu::{elect_one, thread_idx};
use crate::mbarrier::Mbarrier;
use crate::{Int, Scalar};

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
    /// TMA loads of so many bytes. One thread of the warp arrives and expects them.
    TmaLoad(Int),
}

/// An mbarrier for each stage, side by side in shared memory.
#[derive(Clone, Copy, Debug)]
pub struct MbarrierArray {
    /// The mbarrier of stage 0.
    pub first: Mbarrier,
    /// How threads arrive.
    pub op: PipelineOp,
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

/// The thread arrives at an mbarrier of this CTA, or at the same one in the CTA of a rank.
pub(super) fn arrive_at(barrier: Mbarrier, rank: Option<Int>) {
    rank.map_or_else(|| barrier.arrive(), |rank| barrier.arrive_remote(rank));
}

impl SyncObject for MbarrierArray {
    fn barrier(&self, stage: Scalar) -> Mbarrier {
        self.first.offset(stage.to_int())
    }

    fn arrive(&self, stage: Scalar, rank: Option<Int>) {
        let barrier = self.barrier(stage);
        match self.op {
            PipelineOp::AsyncThread => arrive_at(barrier, rank),
            PipelineOp::TmaLoad(bytes) => when(elect_one(), || barrier.arrive_expect_tx(bytes)),
        }
    }
}
