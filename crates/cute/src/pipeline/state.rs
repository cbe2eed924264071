//! The position of a producer or consumer in a pipeline.

use crate::control::{Carry, Parts};
use crate::{DType, Int, Scalar, ensure};

/// What a pipeline asks of a position. A program may keep one in any form, such as one counter.
pub trait State {
    /// The index of the stage.
    fn stage(&self) -> Scalar;
    /// The parity of the mbarrier phase to wait for.
    fn phase(&self) -> Scalar;
    /// Moves on to the next stage.
    fn advance(&mut self);
}

/// The index of a stage, and a phase bit that flips whenever the index wraps around.
#[derive(Clone, Copy, Debug)]
pub struct PipelineState {
    index: Scalar,
    phase: Scalar,
    stages: i64,
}

pub(super) fn expect_stages(stages: i64) {
    ensure!((1..=1024).contains(&stages), Value, "a pipeline has 1 to 1024 stages, not {stages}");
}

impl PipelineState {
    /// The first of so many stages, in phase 0.
    pub fn first(stages: i64) -> Self {
        let zero = Scalar::new(DType::I32, 0);
        PipelineState::new(stages, zero, zero)
    }

    /// The state with an index and a phase.
    pub fn new(stages: i64, index: Scalar, phase: Scalar) -> Self {
        expect_stages(stages);
        PipelineState { index: index.to(DType::I32), phase: phase.to(DType::I32), stages }
    }

    /// The index of the stage.
    pub fn index(self) -> Int {
        self.index.to_int()
    }

    /// The phase bit.
    pub fn phase(self) -> Scalar {
        self.phase
    }

    /// Moves on to the next stage.
    pub fn advance(&mut self) {
        let wraps = self.index.equal(self.stages - 1);
        self.index = wraps.select(0, self.index + 1);
        self.phase = wraps.select(self.phase ^ 1, self.phase);
    }

    /// Moves back to the previous stage.
    pub fn reverse(&mut self) {
        let wraps = self.index.equal(0);
        self.index = wraps.select(self.stages - 1, self.index - 1);
        self.phase = wraps.select(self.phase ^ 1, self.phase);
    }

    /// This position for a producer, which waits for the opposite phase. So it finds every stage
    /// empty on its first pass.
    pub fn as_producer(self) -> impl State + Copy {
        Producer(self)
    }
}

impl State for PipelineState {
    fn stage(&self) -> Scalar {
        self.index
    }

    fn phase(&self) -> Scalar {
        self.phase
    }

    fn advance(&mut self) {
        PipelineState::advance(self);
    }
}

#[derive(Clone, Copy)]
struct Producer(PipelineState);

impl State for Producer {
    fn stage(&self) -> Scalar {
        self.0.index
    }

    fn phase(&self) -> Scalar {
        self.0.phase ^ 1
    }

    fn advance(&mut self) {
        self.0.advance();
    }
}

impl Carry for PipelineState {
    fn visit(&mut self, parts: &mut Parts<'_>) {
        parts.fixed(self.stages);
        self.index.visit(parts);
        self.phase.visit(parts);
    }
}
