//! The passes that run on a finished function.
//!
//! Folding, merging, hoisting and range analysis happen in the [`Builder`](crate::Builder). So a
//! pass that changes the program replays it into a new builder and gets all four again.

mod carried;
mod constants;
mod pipeline;
mod place;
mod promote;
mod replay;
mod rotate;
mod sweep;
mod unroll;

pub use self::place::Rematerialization;
use self::promote::Cells;
use self::replay::replay;
use self::unroll::Plan;
use crate::{Diagnostic, Function};

/// A promoted register tensor can hold the indices of another, which then needs a round of its own.
const MAX_ROUNDS: usize = 3;

impl Function {
    /// Pipelines and unrolls loops, turns slots into values and removes dead code.
    pub fn optimized(mut self) -> Result<Function, Diagnostic> {
        self.tidy();
        if !self.prefetch_stages.is_empty() {
            self = replay(&self, &Plan::default(), Cells::default())?;
        }
        for round in 0..MAX_ROUNDS {
            let plan = Plan::new(&self);
            if plan.unrolls_any {
                self = replay(&self, &plan, Cells::default())?;
            }
            let cells = Cells::new(&self);
            if cells.is_empty() && (round > 0 || plan.unrolls_any) {
                break;
            }
            self = replay(&self, &Plan::default(), cells)?;
        }
        if let Some(plan) = Plan::last(&self) {
            self = replay(&self, &plan, Cells::default())?;
        }
        unroll::check_none_left(&self)?;
        if let Some(plan) = Plan::rotating(&self) {
            self = replay(&self, &plan, Cells::default())?;
        }
        Ok(self)
    }

    /// Removes the parameters that nothing uses. Gives, for each old one, whether it is kept.
    pub fn drop_unused_parameters(&mut self) -> Vec<bool> {
        let live = sweep::Liveness::new(self).values;
        let kept = self.parameters().iter().map(|it| live[it.index()]).collect();
        self.regions[0].parameters.retain(|it| live[it.index()]);
        kept
    }

    fn tidy(&mut self) {
        sweep::sweep(self);
        debug_assert_eq!(self.verify(), Ok(()), "in\n{self}");
    }
}
