//! The methods of the pipeline classes. Their state stays in Python objects, so that control flow
//! carries it and libraries can derive from them.

use ferrocute::mbarrier::Mbarrier;
use ferrocute::pipeline::{self, Agent, Pipeline, PipelineOp, PipelineOrder, PipelineState};
use ferrocute::pipeline::{PipelineTmaStore, Release, State, SyncObject};
use ferrocute::{DType, Int, Layout, Number, Pred, Scalar, column_major, refuse};
use pyo3::prelude::*;

use super::convert::field;
use super::{FromPython, Object, OrRaise, ToPython};

/// A state of any class, whose own attributes and methods are used.
#[derive(Clone, Copy)]
struct Duck<'a, 'py>(&'a Object<'py>);

impl State for Duck<'_, '_> {
    fn stage(&self) -> Scalar {
        field(self.0, "index")
    }

    fn phase(&self) -> Scalar {
        field(self.0, "phase")
    }

    fn advance(&mut self) {
        self.0.call_method0("advance").or_raise();
    }
}

/// A pipeline's full or empty mbarriers at a state. Subclasses override the methods that it calls.
struct Barriers<'a, 'py> {
    pipeline: &'a Object<'py>,
    state: &'a Object<'py>,
    /// The pipeline's attribute that is the sync object.
    attribute: &'static str,
    /// The pipeline's method that gives a state's mbarrier.
    getter: &'static str,
}

impl SyncObject for Barriers<'_, '_> {
    fn barrier(&self, _: Scalar) -> Mbarrier {
        Mbarrier::from_python(&self.pipeline.call_method1(self.getter, (self.state,)).or_raise())
    }

    fn arrive(&self, stage: Scalar, rank: Option<Int>) {
        let (array, py) = (field::<Object>(self.pipeline, self.attribute), self.pipeline.py());
        array.call_method1("arrive", (stage.into_python(py), rank.into_python(py))).or_raise();
    }
}

/// The pipeline of a `PipelineAsync`, for one operation on a state.
fn at<'a, 'py>(pipeline: &'a Object<'py>, state: &'a Object<'py>) -> Pipeline<Barriers<'a, 'py>> {
    let barriers = |attribute, getter| Barriers { pipeline, state, attribute, getter };
    Pipeline {
        full: barriers("sync_object_full", "producer_get_barrier"),
        empty: barriers("sync_object_empty", "consumer_get_barrier"),
        stages: field(pipeline, "num_stages"),
        producer_rank: field(pipeline, "producer_mask"),
        release: Release::EveryThread(field(pipeline, "consumer_mask")),
    }
}

impl<'py> FromPython<'py> for PipelineOrder<()> {
    fn from_python(order: &Object<'py>) -> Self {
        PipelineOrder {
            barriers: (),
            groups: field(order, "length"),
            group: field(order, "group_id"),
        }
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
    fn producer_try_acquire(this: Object<'py>, state: Object<'py>) {
        at(&this, &state).producer_try_acquire(Duck(&state))
    }

    /// Waits until a stage is empty, unless the token says that it is.
    fn producer_acquire(this: Object<'py>, state: Object<'py>; try_acquire_token: Option<Pred> = None) {
        at(&this, &state).producer_acquire(Duck(&state), try_acquire_token)
    }

    /// Signals that the thread has filled its part of a stage.
    fn producer_commit(this: Object<'py>, state: Object<'py>) {
        at(&this, &state).producer_commit(Duck(&state))
    }

    /// Waits until every stage is empty, so that no CTA signals one that has exited.
    fn producer_tail(this: Object<'py>, state: Object<'py>) {
        at(&this, &state).producer_tail(Duck(&state))
    }

    /// Whether a stage is full, as a token for `consumer_wait`.
    fn consumer_try_wait(this: Object<'py>, state: Object<'py>) {
        at(&this, &state).consumer_try_wait(Duck(&state))
    }

    /// Waits until a stage is full, unless the token says that it is.
    fn consumer_wait(this: Object<'py>, state: Object<'py>; try_wait_token: Option<Pred> = None) {
        at(&this, &state).consumer_wait(Duck(&state), try_wait_token)
    }

    /// Signals that the thread has read a stage.
    fn consumer_release(this: Object<'py>, state: Object<'py>) {
        at(&this, &state).consumer_release(Duck(&state))
    }

    /// The warp waits until a stage is empty, and makes its full mbarrier expect the bytes.
    fn tma_acquire(this: Object<'py>, state: Object<'py>; try_acquire_token: Option<Pred> = None) {
        at(&this, &state).producer_acquire_tma(Duck(&state), try_acquire_token)
    }

    /// Signals that the warp has read a stage.
    fn tma_release(this: Object<'py>, state: Object<'py>) {
        let signals = field(&this, "is_signaling_thread");
        let release = Release::SignalingThread(signals, field(&this, "consumer_mask"));
        Pipeline { release, ..at(&this, &state) }.consumer_release(Duck(&state))
    }

    /// Closes the group of one buffer's stores.
    fn store_commit(this: PipelineTmaStore) { this.producer_commit() }

    /// Waits until the next buffer has been read.
    fn store_acquire(this: PipelineTmaStore) { this.producer_acquire() }

    /// Waits until all buffers have been read.
    fn store_tail(this: PipelineTmaStore) { this.producer_tail() }

    /// The index of a group's mbarrier in the state's section.
    fn order_index(this: PipelineOrder<()>, group: Number, state: Object<'py>) {
        this.barrier_index(group, &Duck(&state))
    }

    /// The group whose turn is next.
    fn next_group(this: PipelineOrder<()>) { this.next_group() }
}
