//! What `while`, and `for` over a range, expand into.

use ferrocute_ir::{Location, Unroll};

use super::variables::{Condition, Snapshot, Stage, Variable, assign};
use crate::Int;
use crate::control::{Exit, Join, Leaf, Repeat, when};

/// A loop.
pub struct Loop {
    /// `None` for a `while` on a `bool`, which Rust runs.
    recording: Option<Recording>,
    is_over: bool,
}

// The fields drop in order, inner region first.
struct Recording {
    repeat: Repeat,
    /// The block around the loop that a `break` leaves.
    block: Option<Join>,
    line: Location,
    before: Snapshot,
    exits: Vec<(Exit, Vec<Leaf>)>,
}

impl Loop {
    /// Starts a `for`, and gives its counter.
    pub fn range(
        bounds: [Int; 3],
        unroll: Unroll,
        has_break: bool,
        variables: &mut [Variable<'_>],
    ) -> (Loop, Int) {
        let (before, block) = (Snapshot::of(variables), has_break.then(Join::block));
        let (repeat, counter, leaves) = Repeat::range(bounds, unroll, &before.leaves);
        assign(variables, &leaves);
        (Loop::recording(repeat, block, before), counter)
    }

    /// Starts a `while`.
    pub fn conditional<C: Condition>(_: Stage<C>, variables: &mut [Variable<'_>]) -> Loop {
        if !C::IS_TRACED {
            return Loop { recording: None, is_over: false };
        }
        let (before, block) = (Snapshot::of(variables), Join::block());
        let (repeat, leaves) = Repeat::forever(&before.leaves);
        assign(variables, &leaves);
        Loop::recording(repeat, Some(block), before)
    }

    fn recording(repeat: Repeat, block: Option<Join>, before: Snapshot) -> Loop {
        let recording = Recording { repeat, block, line: crate::line(), before, exits: Vec::new() };
        Loop { recording: Some(recording), is_over: false }
    }

    /// Whether Rust tests the condition, again or for the first time.
    pub fn goes_on(&self) -> bool {
        !self.is_over
    }

    /// Whether Rust runs the body.
    pub fn test(&mut self, condition: impl Condition, variables: &mut [Variable<'_>]) -> bool {
        if self.recording.is_none() {
            return condition.pred().as_static() == Some(true);
        }
        when(!condition.pred(), || _ = self.leave(variables));
        true
    }

    /// A `break`. Tells whether Rust can skip the rest of the body.
    pub fn leave(&mut self, variables: &mut [Variable<'_>]) -> bool {
        self.is_over = true;
        let Some(recording) = &mut self.recording else { return true };
        let leaves = recording.before.follow(variables);
        let block = recording.block.as_ref().expect("a loop with a `break` has a block");
        recording.exits.extend(block.leave().map(|exit| (exit, leaves)));
        recording.repeat.is_innermost()
    }

    /// A `continue`. Tells whether Rust can skip the rest of the body.
    pub fn skip(&mut self, variables: &mut [Variable<'_>]) -> bool {
        let Some(recording) = &self.recording else { return true };
        recording.repeat.next(&recording.before.follow(variables));
        recording.repeat.is_innermost()
    }

    /// Ends the body.
    pub fn next(&mut self, variables: &mut [Variable<'_>]) {
        if let Some(recording) = &self.recording {
            crate::set_line(recording.line);
            self.skip(variables);
            self.is_over = true;
        }
    }

    /// Ends the loop.
    pub fn finish(self, variables: &mut [Variable<'_>]) {
        let Some(Recording { repeat, block, mut exits, .. }) = self.recording else { return };
        let mut leaves = repeat.finish();
        if let Some(block) = block {
            exits.extend(block.leave().map(|exit| (exit, leaves)));
            leaves = block.finish(exits);
        }
        assign(variables, &leaves);
    }
}
