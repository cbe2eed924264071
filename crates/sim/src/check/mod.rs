//! The sanitizer: observers that watch a cluster run, and find the mistakes that a GPU lets pass.
//!
//! The executor reports each [`Event`] before it takes effect. Every [`Observer`] sees every event,
//! keeps state of its own and cannot change the kernel's. An observer passes over an access that is
//! misaligned or out of bounds, since the executor refuses that itself.
//!
//! | Module | Finds |
//! |---|---|
//! | [`sync`] | divergent barriers, and missing waits for `wgmma` and bulk stores |
//! | [`memory`] | accesses between the elements of a tensor |
//! | [`race`] | data races in shared memory |
//! | [`init`] | uses of uninitialised shared memory |
//! | [`traffic`] | no mistakes: it counts bank conflicts and global sectors |
//!
//! To add a check, implement [`Observer`] and give it a field and a line in [`Checks`].

mod event;
mod init;
mod memory;
mod operands;
mod race;
mod sync;
mod traffic;

pub use event::{BulkTarget, Event, Exchange, Execution, WgmmaIssue};

use crate::context::Context;
use crate::exec::Outcome;
use crate::report;

/// Something that watches a cluster run.
trait Observer {
    /// Sees an event, and fails if it shows a mistake.
    ///
    /// This is called for every instruction. An implementation is an inlined `match` that calls out
    /// for the events that concern it, so that all others cost nothing.
    fn observe(&mut self, event: &Event, context: &Context) -> Outcome;
}

/// The observers that look for mistakes. Their state belongs to one cluster.
#[derive(Default)]
pub struct Checks {
    barriers: sync::DivergentBarriers,
    waits: sync::MissingWaits,
    gaps: memory::TensorGaps,
    races: race::Races,
    uninitialised: init::UninitialisedReads,
}

impl Observer for Checks {
    /// The first to fail is reported. Races come before uninitialised reads, which they can cause.
    #[inline(always)]
    fn observe(&mut self, event: &Event, context: &Context) -> Outcome {
        self.barriers.observe(event, context)?;
        self.waits.observe(event, context)?;
        self.gaps.observe(event, context)?;
        self.races.observe(event, context)?;
        self.uninitialised.observe(event, context)
    }
}

/// All observers of a launch.
pub struct Observers<'a> {
    pub context: Context<'a>,
    /// The checks of the cluster that runs, unless the launch has turned them off.
    pub checks: Option<Checks>,
    traffic: Option<traffic::Traffic>,
}

impl<'a> Observers<'a> {
    pub fn new(context: Context<'a>, is_checked: bool) -> Self {
        let traffic = report::is_wanted().then(Default::default);
        Observers { context, checks: is_checked.then(Checks::default), traffic }
    }

    /// Tells the observers that the cluster with this index is about to start.
    pub fn start_cluster(&mut self, index: u64) {
        self.context.cluster = index;
        assert!(self.notify(Event::ClusterStart).is_ok(), "nothing has run yet");
    }

    /// Shows an event to every observer.
    #[inline(always)]
    pub fn notify(&mut self, event: Event) -> Outcome {
        if let Some(traffic) = &mut self.traffic {
            traffic.observe(&event, &self.context)?;
        }
        match &mut self.checks {
            Some(checks) => checks.observe(&event, &self.context),
            None => Ok(()),
        }
    }

    /// Publishes the launch's memory report, if one is wanted.
    pub fn finish(self) {
        if let Some(traffic) = self.traffic {
            report::publish(&traffic.into_lines(&self.context));
        }
    }
}
