//! A ring of shared-memory stages between a thread that fills them by TMA and warps that read them.

use ferrocute_ir::DType;

use crate::cluster::{cluster_arrive, cluster_dim, cluster_wait};
use crate::control::{Carry, Parts, when};
use crate::gpu::{lane_idx, sync_threads, thread_idx};
use crate::mbarrier::Mbarrier;
use crate::{Int, Scalar, ensure};

/// A place in a ring of stages, and the parity of the laps so far. Each side has its own.
#[derive(Clone, Copy, Debug)]
pub struct Stage {
    index: Scalar,
    parity: Scalar,
    count: i64,
}

impl Stage {
    /// The first of `count` stages.
    pub fn first(count: i64) -> Self {
        ensure!((1..=1024).contains(&count), Value, "a ring has 1 to 1024 stages, not {count}");
        let zero = Scalar::new(DType::I32, 0);
        Stage { index: zero, parity: zero, count }
    }

    /// The stage with an index, in a lap of this parity.
    pub fn new(count: i64, index: Scalar, parity: Scalar) -> Self {
        Stage { index: index.to(DType::I32), parity: parity.to(DType::I32), ..Stage::first(count) }
    }

    /// Which stage it is.
    pub fn index(self) -> Int {
        self.index.to_int()
    }

    /// The parity of the barriers' phase that belongs to this lap.
    pub fn parity(self) -> Scalar {
        self.parity
    }

    /// Moves on to the next stage.
    pub fn advance(&mut self) {
        let wraps = self.index.equal(self.count - 1);
        self.index = wraps.select(0, self.index + 1);
        self.parity = wraps.select(self.parity ^ 1, self.parity);
    }
}

impl Carry for Stage {
    fn visit(&mut self, parts: &mut Parts<'_>) {
        parts.fixed(self.count);
        self.index.visit(parts);
        self.parity.visit(parts);
    }
}

/// The barriers of a ring.
#[derive(Clone, Copy, Debug)]
pub struct Pipeline {
    full: Mbarrier,
    free: Mbarrier,
    stages: i64,
    blocks: i64,
}

impl Pipeline {
    /// Reserves and sets up the barriers. Every thread of the cluster must call it. `consumers` is
    /// how many warps of each block call [`Pipeline::release`] for each stage. With
    /// `is_multicast`, producers write into other blocks too, so a stage is free only when all
    /// blocks of the cluster have released it.
    pub fn new(stages: i64, consumers: i64, is_multicast: bool) -> Self {
        let size = cluster_dim();
        let blocks = if is_multicast { (size.x * size.y * size.z).expect_static() } else { 1 };
        let [full, free] = [(); 2].map(|_| Mbarrier::reserve(Stage::first(stages).count as u64));
        let thread = thread_idx();
        when((thread.x + thread.y + thread.z).equal(0), || {
            for stage in 0..stages {
                full.offset(stage).init(1);
                free.offset(stage).init(consumers * blocks);
            }
            Mbarrier::fence_init();
        });
        sync_threads();
        if blocks > 1 {
            cluster_arrive(true);
            cluster_wait();
        }
        Pipeline { full, free, stages, blocks }
    }

    /// Where each side starts.
    pub fn first_stage(self) -> Stage {
        Stage::first(self.stages)
    }

    /// For the producer's one thread: waits until a stage is free, and gives the barrier on which
    /// this many bytes must arrive in this block.
    pub fn acquire(self, stage: Stage, bytes: impl Into<Int>) -> Mbarrier {
        self.free.offset(stage.index()).wait(stage.parity ^ 1);
        let full = self.full.offset(stage.index());
        full.arrive_expect_tx(bytes);
        full
    }

    /// For the producer's one thread, after its last stage: waits until all are released, so that
    /// no other block signals this one after it has ended.
    pub fn drain(self, mut stage: Stage) {
        for _ in (0..self.stages).filter(|_| self.blocks > 1) {
            self.free.offset(stage.index()).wait(stage.parity ^ 1);
            stage.advance();
        }
    }

    /// For consumers: waits until a stage is full.
    pub fn wait(self, stage: Stage) {
        self.full.offset(stage.index()).wait(stage.parity);
    }

    /// For each consumer warp, once all its threads are done with a stage.
    pub fn release(self, stage: Stage) {
        let (free, lane) = (self.free.offset(stage.index()), lane_idx());
        when(lane.less(self.blocks), || {
            if self.blocks == 1 { free.arrive() } else { free.arrive_remote(lane) }
        });
    }
}
