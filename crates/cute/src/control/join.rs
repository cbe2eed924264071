//! Constructs in which several paths join: branches, and blocks that can be left early.

use ferrocute_ir::{DType, RegionId, Values};

use super::leaf::Leaf;
use super::region::{OpenRegion, check_depth};
use crate::trace::{out_of_scope, with};
use crate::value::width;
use crate::{Pred, Scalar, ensure, refuse};

/// An open branch or block.
pub struct Join(OpenRegion);

/// One path to the end of a [`Join`].
#[derive(Clone, Copy, Debug)]
pub struct Exit(RegionId);

impl Join {
    /// Opens the arm that runs where the condition holds.
    pub fn branch(condition: Pred) -> Self {
        with(check_depth);
        Join::uncounted_branch(condition)
    }

    /// Opens a branch that the program did not write, and that the limit on its nesting allows for.
    pub(super) fn uncounted_branch(condition: Pred) -> Self {
        with(|trace| {
            let condition = trace.value(condition.into());
            let region = trace.builder().begin_if(condition);
            Join(OpenRegion::new(trace, region))
        })
    }

    /// Opens a block that runs once.
    pub fn block() -> Self {
        with(|trace| {
            let region = trace.builder().begin_scope();
            Join(OpenRegion::new(trace, region))
        })
    }

    /// Ends a branch's first arm and opens the other.
    pub fn otherwise(&mut self) {
        self.0.region = with(|trace| self.0.closing(trace).begin_else());
    }

    /// Jumps from here to the end. Gives `None` if control cannot get here.
    pub fn leave(&self) -> Option<Exit> {
        with(|trace| self.0.builder(trace).leave(self.0.region, &[])).map(Exit)
    }

    /// Whether no run-time branch or loop has been opened inside.
    pub fn is_innermost(&self) -> bool {
        self.0.is_innermost()
    }

    /// Discards the block and all that was traced in it.
    pub fn abandon(self) {
        self.0.abandon();
    }

    /// Ends the construct, given the values at each exit, and gives the values after it. If there
    /// are values, every path must have called [`Join::leave`].
    pub fn finish(self, exits: Vec<(Exit, Vec<Leaf>)>) -> Vec<Leaf> {
        self.finish_converting(exits, |x, y| {
            refuse!(Type, "a value is {x} on one path and {y} on another"; "convert one with `to`")
        })
    }

    /// Ends the construct, given the values at each exit, and gives the values after it. A scalar
    /// that has two types on two paths is converted to the type that `common` gives.
    pub fn finish_converting(
        mut self,
        exits: Vec<(Exit, Vec<Leaf>)>,
        common: impl Fn(DType, DType) -> DType,
    ) -> Vec<Leaf> {
        let mut merged = exits.first().map(|(_, leaves)| leaves.clone()).unwrap_or_default();
        ensure!(
            exits.iter().all(|(_, leaves)| leaves.len() == merged.len()),
            Type,
            "the paths that join here have different numbers of values"
        );
        let column = |index: usize| exits.iter().map(move |(_, leaves)| leaves[index].scalar());
        let is_shared = |index: usize| {
            let first = merged[index].scalar();
            column(index).all(|other| other.is_same(first))
                && with(|trace| trace.predates(first, self.0.region))
        };
        let mut passed: Vec<(usize, DType)> = (0..merged.len())
            .filter(|&index| !is_shared(index))
            .map(|index| match merged[index].is_exact() {
                true => (index, width(column(index).map(|scalar| scalar.facts()))),
                false => {
                    let types = column(index).map(|scalar| scalar.dtype());
                    let dtype = types.reduce(|x, y| if x == y { x } else { common(x, y) });
                    (index, dtype.expect("there is an exit"))
                }
            })
            .collect();

        // An extent of host code goes on with its exact value.
        let is_host = !crate::is_in_kernel();
        let source = |leaf: Leaf| if is_host { leaf.scalar().exact() } else { leaf.scalar() };
        let mut is_extent = vec![false; merged.len()];
        for (index, dtype) in passed.iter_mut().filter(|it| is_host && it.1 == DType::I32) {
            is_extent[*index] = column(*index).any(Scalar::is_extent);
            *dtype = width(column(*index).map(|it| it.exact().facts()));
        }

        let results = with(|trace| {
            for (Exit(region), leaves) in &exits {
                let sources = passed.iter().map(|&(index, _)| source(leaves[index]));
                let values: Values = sources.map(|it| trace.value_anywhere(it)).collect();
                let builder = self.0.closing(trace);
                if !values.iter().all(|&value| builder.is_visible_from(value, *region)) {
                    out_of_scope();
                }
                builder.amend_exit(*region, |builder| {
                    let typed = values.iter().zip(&passed);
                    typed.map(|(&value, &(_, dtype))| builder.convert(value, dtype)).collect()
                });
            }
            let results = self.0.closing(trace).end();
            trace.scalars(results)
        });
        self.0.is_ended = true;
        for ((index, _), result) in passed.into_iter().zip(results) {
            let result = if is_extent[index] { Scalar::extent(result) } else { result };
            merged[index] = merged[index].with_value(result);
        }
        merged
    }
}

/// Runs `then` where a condition holds. It must change no variable of the caller's.
pub fn when(condition: impl Into<Pred>, then: impl FnOnce()) {
    either(condition.into(), then, || {});
}

/// Runs one of two closures, which must change no variable of the caller's.
pub(crate) fn either(condition: Pred, then: impl FnOnce(), otherwise: impl FnOnce()) {
    match condition.as_static() {
        Some(true) => then(),
        Some(false) => otherwise(),
        None => {
            let mut join = Join::uncounted_branch(condition);
            then();
            join.otherwise();
            otherwise();
            join.finish(Vec::new());
        }
    }
}
