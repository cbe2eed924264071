//! The methods of the pipeline classes. Their state stays in Python objects, so that control flow
//! carries it and libraries can derive from them.

use ferrocute::mbarrier::Mbarrier;
use ferrocute::pipeline::{self, Agent, Pipeline, PipelineOp, PipelineOrder, PipelineState};
use ferrocute::pipeline::{PipelineTmaStore, Release, State, SyncObject};
use ferrocute::{DType, Int, Layout, Number, Pred, Scalar, column_major, refuse};
use pyo3::prelude::*;

use super::convert::field;
use super::{FromPython, Object, OrRaise, ToPython};

/// A state or a sync object of any class, whose own attributes and methods are used.
struct Duck<'py>(Object<'py>);

impl<'py> FromPython<'py> for Duck<'py> {
    fn from_python(object: &Object<'py>) -> Self {
        Duck(object.clone())
    }
}

impl State for Duck<'_> {
    fn stage(&self) -> Scalar {
        field(&self.0, "index")
    }

    fn phase(&self) -> Scalar {
        field(&self.0, "phase")
    }

    fn advance(&mut self) {
        self.0.call_method0("advance").or_raise();
    }
}

impl SyncObject for Duck<'_> {
    fn barrier(&self, stage: Scalar) -> Mbarrier {
        let arguments = (stage.into_python(self.0.py()),);
        Mbarrier::from_python(&self.0.call_method1("get_barrier", arguments).or_raise())
    }

    fn arrive(&self, stage: Scalar, rank: Option<Int>) {
        let arguments = (stage.into_python(self.0.py()), rank.into_python(self.0.py()));
        self.0.call_method1("arrive", arguments).or_raise();
    }
}

type Async<'py> = Pipeline<Duck<'py>>;
type Order<'py> = PipelineOrder<Duck<'py>>;

impl<'py> FromPython<'py> for Async<'py> {
    fn from_python(object: &Object<'py>) -> Self {
        Pipeline {
            full: field(object, "sync_object_full"),
            empty: field(object, "sync_object_empty"),
            stages: field(object, "num_stages"),
            producer_rank: field(object, "producer_mask"),
            release: Release::EveryThread(field(object, "consumer_mask")),
        }
    }
}

impl<'py> FromPython<'py> for Order<'py> {
    fn from_python(object: &Object<'py>) -> Self {
        let (groups, group) = (field(object, "length"), field(object, "group_id"));
        PipelineOrder { barriers: field(object, "sync_object_full"), groups, group }
    }
}

impl<'py> FromPython<'py> for PipelineTmaStore {
    fn from_python(object: &Object<'py>) -> Self {
        PipelineTmaStore { stages: field(object, "num_stages") }
    }
}

impl<'py> FromPython<'py> for Agent {
    fn from_python(object: &Object<'py>) -> Self {
        match &*String::from_python(object) {
            "Thread" => Agent::Thread,
            "Warp" => Agent::Warp,
            "ThreadBlock" => Agent::ThreadBlock,
            "ThreadBlockCluster" => Agent::ThreadBlockCluster,
            other => refuse!(Value, "{other} is no Agent"),
        }
    }
}

functions! { register, py;
    /// The index and the phase of the next stage, or of the previous one.
    fn step(stages: i64, index: Scalar, phase: Scalar, is_forward: bool) {
        let mut state = PipelineState::new(stages, index, phase);
        if is_forward { state.advance() } else { state.reverse() }
        (state.stage(), state.phase())
    }

    /// The number of an agent's threads.
    fn agent_threads(agent: Agent) { agent.threads() }

    /// Waits for the whole CTA or the whole cluster.
    fn agent_sync(group: Agent; is_relaxed: bool = false) { group.sync(is_relaxed) }

    /// The CTA's first thread initialises `count` mbarriers in a row.
    fn init_barriers(first: Mbarrier, count: i64, arrivals: Int) {
        pipeline::init_barriers(&[(first, arrivals)], count, || ())
    }

    /// Publishes initialised mbarriers to so many CTAs.
    fn init_arrive(ctas: i64, is_relaxed: bool) { pipeline::init_arrive(ctas, is_relaxed) }

    /// Waits until the mbarriers of so many CTAs can be used.
    fn init_wait(ctas: i64) { pipeline::init_wait(ctas) }

    /// Arrives at an mbarrier in the way of a `PipelineOp`.
    fn arrive(op: String, barrier: Mbarrier, tx_count: Object<'py>; rank: Option<Int> = None) {
        let op = match &*op {
            "AsyncThread" => PipelineOp::AsyncThread,
            "AsyncLoad" => PipelineOp::AsyncLoad,
            "TmaLoad" => PipelineOp::TmaLoad(Int::from_python(&tx_count)),
            other => refuse!(Unsupported, "an mbarrier for PipelineOp.{other} is not supported"),
        };
        op.arrive(barrier, rank)
    }

    /// Whether this thread signals a release, to the CTA of which rank, and how many CTAs a warp
    /// signals.
    fn signaling_threads(ctas: Option<Layout>, thread: Option<Int>, modes: [bool; 2]) {
        let ctas = ctas.unwrap_or_else(|| column_major((1, 1, 1, 1)));
        let (signals, rank, peers) = pipeline::signaling_threads(&ctas, thread, modes);
        ((signals, rank.map(|it| it.to(DType::I32))), peers)
    }

    /// Whether a stage is empty, as a token for `producer_acquire`.
    fn producer_try_acquire(this: Async<'py>, state: Duck<'py>) { this.producer_try_acquire(state) }

    /// Waits until a stage is empty, unless the token says that it is.
    fn producer_acquire(this: Async<'py>, state: Duck<'py>; try_acquire_token: Option<Pred> = None) {
        this.producer_acquire(state, try_acquire_token)
    }

    /// Signals that the thread has filled its part of a stage.
    fn producer_commit(this: Async<'py>, state: Duck<'py>) { this.producer_commit(state) }

    /// Waits until every stage is empty, so that no CTA signals one that has exited.
    fn producer_tail(this: Async<'py>, state: Duck<'py>) { this.producer_tail(state) }

    /// Whether a stage is full, as a token for `consumer_wait`.
    fn consumer_try_wait(this: Async<'py>, state: Duck<'py>) { this.consumer_try_wait(state) }

    /// Waits until a stage is full, unless the token says that it is.
    fn consumer_wait(this: Async<'py>, state: Duck<'py>; try_wait_token: Option<Pred> = None) {
        this.consumer_wait(state, try_wait_token)
    }

    /// Signals that the thread has read a stage.
    fn consumer_release(this: Async<'py>, state: Duck<'py>) { this.consumer_release(state) }

    /// The warp waits until a stage is empty, and makes its full mbarrier expect the bytes.
    fn tma_acquire(this: Async<'py>, state: Duck<'py>; try_acquire_token: Option<Pred> = None) {
        this.producer_acquire_tma(state, try_acquire_token)
    }

    /// Signals that the warp has read a stage.
    fn tma_release(this: Object<'py>, state: Duck<'py>) {
        let signals = field(&this, "is_signaling_thread");
        let release = Release::SignalingThread(signals, field(&this, "consumer_mask"));
        Pipeline { release, ..Async::from_python(&this) }.consumer_release(state)
    }

    /// Closes the group of one buffer's stores.
    fn store_commit(this: PipelineTmaStore) { this.producer_commit() }

    /// Waits until the next buffer has been read.
    fn store_acquire(this: PipelineTmaStore) { this.producer_acquire() }

    /// Waits until all buffers have been read.
    fn store_tail(this: PipelineTmaStore) { this.producer_tail() }

    /// The index of a group's mbarrier in the state's section.
    fn order_index(this: Order<'py>, group: Number, state: Duck<'py>) { this.barrier_index(group, &state) }

    /// Waits for the group's turn.
    fn order_wait(this: Order<'py>, state: Duck<'py>) { this.wait(&state) }

    /// Passes the turn on, and advances the state.
    fn order_arrive(this: Order<'py>, state: Duck<'py>) { this.arrive(&mut { state }) }
}
