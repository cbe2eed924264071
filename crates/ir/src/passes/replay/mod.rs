//! Builds a function again from an old one, unrolling loops and promoting slots on the way.

mod loops;
mod pipeline;

use smallvec::smallvec;

use super::promote::Cells;
use super::rotate::reserve;
use super::unroll::Plan;
use crate::flow::Sources;
use crate::{
    BinaryOp, Builder, Diagnostic, Facts, Function, Op, Operation, RegionId, Value, Values,
};

/// The values that follow a piece of code, or `None` if control does not get past it.
type Outcome = Result<Option<Values>, Diagnostic>;

/// Replays a function, and removes the dead code of the new one.
pub(super) fn replay(old: &Function, plan: &Plan, cells: Cells) -> Result<Function, Diagnostic> {
    let mut is_left_from_within = vec![false; old.region_count()];
    old.each_region(|id, region| {
        if let Some(exit) = region.exit.as_ref().filter(|exit| exit.target != id) {
            is_left_from_within[exit.target.index()] = true;
        }
    });
    let mut builder = Builder::new();
    let parameters = old.parameters().iter().map(|&value| builder.parameter(old[value].dtype));
    let parameters: Values = parameters.collect();
    let mut replay = Replay {
        old,
        plan,
        cells,
        sources: Sources::new(old),
        is_left_from_within,
        values: vec![None; old.value_count()],
        regions: vec![builder.region(); old.region_count()],
        builder,
        fixed: vec![Vec::new(); old.region_count()],
        decided: Vec::new(),
        steps: 0,
    };
    replay.bind(old.parameters(), &parameters);
    replay.fill(old.body(), replay.builder.region())?;
    let mut function = replay.builder.finish();
    function.result_types = old.result_types.clone();
    function.tidy();
    Ok(function)
}

struct Replay<'a> {
    old: &'a Function,
    plan: &'a Plan,
    cells: Cells,

    sources: Sources,
    is_left_from_within: Vec<bool>,
    /// The new value and region that stand for each old one.
    values: Vec<Option<Value>>,
    regions: Vec<RegionId>,
    builder: Builder,
    /// For each open loop: the carried values that have an invariant base, which is not passed.
    fixed: Vec<Vec<(usize, Value, Facts)>>,
    /// The conditions of the open branches, and whether each holds.
    decided: Vec<(Value, bool)>,
    /// The old operations and iterations replayed so far.
    steps: usize,
}

impl Replay<'_> {
    /// Replays a region's operations in the current region. Gives the values with which it leaves
    /// itself, if it does; an exit to an outer region is taken.
    fn region(&mut self, id: RegionId) -> Outcome {
        let region = &self.old[id];
        for operation in region.operations.iter().map(|&op| &self.old[op]) {
            self.steps += 1;
            self.builder.set_location(operation.location);
            let Some(results) = self.operation(operation)? else { return Ok(None) };
            self.bind(&operation.results, &results);
        }
        let Some(exit) = &region.exit else { return Ok(None) };
        let values = self.map(&exit.values);
        if exit.target == id {
            return Ok(Some(values));
        }
        self.leave(exit.target, values);
        Ok(None)
    }

    fn operation(&mut self, operation: &Operation) -> Outcome {
        let operands = self.map(&operation.operands);
        match operation.op {
            Op::If(then, otherwise) => self.branch(operands[0], then, otherwise),
            Op::Scope(body) => self.inline(body),
            Op::For(body, unroll) => self.counted_loop(operation, body, &operands, unroll),
            Op::Loop(body) => self.endless_loop(operation, body, operands),
            Op::SlotAddress(slot) => {
                let pointers = self.map(self.plan.rotation.get(&slot).map_or(&[], Vec::as_slice));
                Ok(Some(smallvec![reserve(&mut self.builder, self.old[slot], &pointers)]))
            }
            _ => {
                let builder = &mut self.builder;
                let promoted = self.cells.access(self.old, operation, &operands, builder);
                Ok(Some(promoted.unwrap_or_else(|| {
                    let types = operation.results.iter().map(|&result| self.old[result].dtype);
                    let types: smallvec::SmallVec<[_; 4]> = types.collect();
                    builder.operation(operation.op.clone(), &operands, &types)
                })))
            }
        }
    }

    fn branch(&mut self, condition: Value, then: RegionId, otherwise: RegionId) -> Outcome {
        let constant = self.builder.function().integer(condition).map(|bit| bit == 1);
        let decided = self.decided.iter().find(|(earlier, _)| *earlier == condition);
        if let Some(holds) = constant.or(decided.map(|&(_, holds)| holds)) {
            return self.inline(if holds { then } else { otherwise });
        }
        let before = self.cells.passing(then, &mut self.builder);
        let region = self.builder.begin_if(condition);
        self.decided.push((condition, true));
        self.fill(then, region)?;
        self.cells.receive(then, before);
        let region = self.builder.begin_else();
        *self.decided.last_mut().expect("the branch is open") = (condition, false);
        self.fill(otherwise, region)?;
        self.decided.pop();
        Ok(self.end(then))
    }

    /// Replays a region that runs once, with a region of its own only if something leaves it early.
    fn inline(&mut self, body: RegionId) -> Outcome {
        if !self.is_left_from_within[body.index()] {
            return self.region(body);
        }
        let region = self.builder.begin_scope();
        self.fill(body, region)?;
        Ok(self.end(body))
    }

    /// Replays an old region into a newly opened one, exit included.
    fn fill(&mut self, old: RegionId, new: RegionId) -> Result<(), Diagnostic> {
        self.regions[old.index()] = new;
        if let Some(values) = self.region(old)? {
            self.leave(old, values);
        }
        Ok(())
    }

    fn leave(&mut self, target: RegionId, mut values: Values) {
        for &(index, part, _) in &self.fixed[target.index()] {
            values[index] = self.builder.binary(BinaryOp::Sub, values[index], part);
        }
        values.extend(self.cells.passing(target, &mut self.builder));
        self.builder.leave(self.regions[target.index()], &values);
    }

    fn end(&mut self, old: RegionId) -> Option<Values> {
        let results = self.builder.end();
        self.builder.is_reachable().then(|| self.cells.receive(old, results))
    }

    fn bind(&mut self, old: &[Value], new: &[Value]) {
        for (&old, &new) in old.iter().zip(new) {
            self.builder.promise(new, self.old[old].facts);
            self.values[old.index()] = Some(new);
        }
    }

    fn map(&mut self, old: &[Value]) -> Values {
        let mapped = old.iter().map(|&value| match self.old.constant(value) {
            Some(constant) => self.builder.constant(constant),
            None => self.values[value.index()].expect("a value is defined before it is used"),
        });
        mapped.collect()
    }
}
