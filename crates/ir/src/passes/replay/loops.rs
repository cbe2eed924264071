//! Replays loops: as they are, unrolled fully or by a factor, or as a branch if they run once.

use super::{Outcome, Replay};
use crate::BinaryOp::{Add, Div, Mul, Sub};
use crate::passes::carried::invariant_base;
use crate::passes::pipeline::Split;
use crate::passes::unroll::iterations;
use crate::{
    Builder, Code, CompareOp, Diagnostic, Facts, Op, Operation, RegionId, Role, Unroll, Value,
    Values,
};

/// What a replayed `For` counts.
#[derive(Clone, Copy)]
struct Counting {
    bounds: [Value; 3],
    unroll: Unroll,
    /// How many old iterations make one new one, and the step between them.
    copies: (u16, Value),
}

impl Replay<'_> {
    pub(super) fn counted_loop(
        &mut self,
        operation: &Operation,
        body: RegionId,
        operands: &[Value],
        unroll: Unroll,
    ) -> Outcome {
        if let Some(&(_, stages)) = self.old.prefetch_stages.iter().find(|it| it.0 == body)
            && let Ok(split) = Split::new(self.old, body)
        {
            return self.pipelined_loop((body, &split), operands, unroll, stages);
        }
        let (bounds, initial) = ([operands[0], operands[1], operands[2]], operands[3..].into());
        let [start, stop, step] = bounds.map(|bound| self.builder.facts(bound));
        let counting = Counting { bounds, unroll, copies: (1, bounds[2]) };
        match (iterations(self.builder.function(), operands), self.plan.factor(unroll)) {
            (Some(count), _) if self.plan.unrolls(body, count) => {
                self.iterate(operation, body, [bounds[0], bounds[2]], initial, count)
            }
            _ if stop.max - start.min <= step.min && !self.leaves_wgmma_running(body) => {
                self.at_most_once(body, bounds, initial)
            }
            (_, Some(factor)) => self.unroll_by(operation, body, bounds, initial, factor),
            _ => self.repeat(operation, body, Some(counting), initial),
        }
    }

    pub(super) fn endless_loop(
        &mut self,
        operation: &Operation,
        body: RegionId,
        mut carried: Values,
    ) -> Outcome {
        // The second copy folds to the exit at its head, and so leaves no loop.
        for _ in 0..if self.plan.unrolls(body, 2) { 2 } else { 0 } {
            self.bind(&self.old[body].parameters, &carried);
            let Some(next) = self.inline(body)? else { return Ok(None) };
            carried = next;
        }
        self.repeat(operation, body, None, carried)
    }

    /// Whether a region may end with a `wgmma` in flight. The assembler serializes every `wgmma` of
    /// a kernel in which the other arm of a branch then sets the accumulators.
    fn leaves_wgmma_running(&self, region: RegionId) -> bool {
        let mut is_running = false;
        self.old.walk(region, &mut |_, operation| match &operation.op {
            Op::Ptx(it) if it.is(Role::Wgmma) => is_running = true,
            Op::Ptx(it) if it.is(Role::WgmmaWaitAll) => is_running = false,
            _ => {}
        });
        is_running
    }

    fn at_most_once(&mut self, body: RegionId, bounds: [Value; 3], initial: Values) -> Outcome {
        let runs = self.builder.compare(CompareOp::Lt, bounds[0], bounds[1]);
        let before = self.cells.passing(body, &mut self.builder);
        let region = self.builder.begin_if(runs);
        self.bind_guarded(&self.old[body].parameters, &[&bounds[..1], &initial].concat());
        self.fill(body, region)?;
        self.cells.receive(body, before);
        self.regions[body.index()] = self.builder.begin_else();
        self.leave(body, initial);
        Ok(self.end(body))
    }

    fn unroll_by(
        &mut self,
        operation: &Operation,
        body: RegionId,
        [start, stop, step]: [Value; 3],
        initial: Values,
        factor: u16,
    ) -> Outcome {
        let (b, dtype) = (&mut self.builder, self.old[operation.operands[0]].dtype);
        let (factor_value, unroll) = (i128::from(factor), Unroll::Never);
        let longest = b.facts(stop).max - b.facts(start).min;
        if factor_value > dtype.range().1 || longest < (factor_value - 1) * b.facts(step).min {
            let counting = Counting { bounds: [start, stop, step], unroll, copies: (1, step) };
            return self.repeat(operation, body, Some(counting), initial);
        }
        // Without a sign, the distance between the bounds cannot overflow.
        let end = b.binary(crate::BinaryOp::Max, start, stop);
        let [from, to, stride] = [start, end, step].map(|it| b.convert(it, dtype.unsigned()));
        let distance = b.binary(Sub, to, from);
        let mut count = b.binary(Div, distance, stride);
        let covered = b.binary(Mul, count, stride);
        let has_rest = b.compare(CompareOp::Ne, covered, distance);
        let rest = b.convert(has_rest, dtype.unsigned());
        count = b.binary(Add, count, rest);
        let passes = b.binary_with(Div, count, factor_value);
        let (passes, stride) = (b.convert(passes, dtype), b.binary_with(Mul, step, factor_value));
        let length = b.binary(Mul, passes, stride);
        let middle = b.binary(Add, start, length);

        let main = Counting { bounds: [start, middle, stride], unroll, copies: (factor, step) };
        let Some(carried) = self.repeat(operation, body, Some(main), initial)? else {
            return Ok(None);
        };
        self.counted_loop(operation, body, &[&[middle, stop, step], &carried[..]].concat(), unroll)
    }

    /// Replays a loop as a loop: a `For` if it counts, and else a `Loop`.
    fn repeat(
        &mut self,
        operation: &Operation,
        body: RegionId,
        counting: Option<Counting>,
        mut initial: Values,
    ) -> Outcome {
        let (bounds, counters) = if counting.is_some() { (3, 1) } else { (0, 0) };
        let old_carried = &self.old[body].parameters[counters..];
        let mut fixed = Vec::new();
        for (index, &carried) in old_carried.iter().enumerate() {
            if let Some((part, rest)) = invariant_base(self.old, carried, self.sources.of(carried))
            {
                let part = self.map(&[part])[0];
                initial[index] = self.builder.binary(Sub, initial[index], part);
                fixed.push((index, part, rest));
            }
        }
        initial.extend(self.cells.passing(body, &mut self.builder));
        let (region, parameters) = match counting {
            Some(it) => self.builder.begin_for(it.bounds, &initial, it.unroll),
            None => self.builder.begin_loop(&initial),
        };
        let mut parameters = self.cells.receive(body, parameters);
        for (index, &carried) in old_carried.iter().enumerate() {
            let unchanged = [carried, operation.operands[bounds + index]];
            if self.sources.of(carried).iter().all(|source| unchanged.contains(source)) {
                parameters[counters + index] = initial[index];
            } else if let Some(&constant) = self.plan.constants.get(&carried) {
                parameters[counters + index] = self.builder.constant(constant);
            }
        }
        for &(index, part, rest) in &fixed {
            let parameter = &mut parameters[counters + index];
            self.builder.promise(*parameter, rest);
            *parameter = self.builder.binary(Add, part, *parameter);
        }
        if let Some((copies @ 2.., step)) = counting.map(|it| it.copies) {
            let (counter, old) = (parameters[0], self.old[self.old[body].parameters[0]].facts);
            let max = old.max - i128::from(copies - 1) * self.builder.facts(step).min;
            self.builder.promise(counter, Facts::new(old.min, max.max(old.min + 1), 1));
            let carried = parameters[1..].into();
            let next = self.iterate(operation, body, [counter, step], carried, copies.into())?;
            (self.regions[body.index()], self.fixed[body.index()]) = (region, fixed);
            next.into_iter().for_each(|next| self.leave(body, next));
        } else {
            self.bind(&self.old[body].parameters, &parameters);
            self.fixed[body.index()] = fixed;
            self.fill(body, region)?;
        }
        let fixed = std::mem::take(&mut self.fixed[body.index()]);
        Ok(self.end(body).map(|mut results| {
            for (index, part, _) in fixed {
                results[index] = self.builder.binary(Add, part, results[index]);
            }
            results
        }))
    }

    /// Replays `count` iterations in a row.
    fn iterate(
        &mut self,
        operation: &Operation,
        body: RegionId,
        [mut counter, step]: [Value; 2],
        mut carried: Values,
        count: u128,
    ) -> Outcome {
        for _ in 0..count {
            self.steps += 1;
            if count.max(self.steps as u128) > Builder::MAX_OPERATIONS as u128 {
                let limit = Builder::MAX_OPERATIONS;
                let message = format!("unrolling this loop gives over {limit} operations");
                return Err(Diagnostic::new(Code::Limit, message)
                    .at(operation.location)
                    .with_help("leave it as a loop, or give each thread less work"));
            }
            carried.insert(0, counter);
            self.bind(&self.old[body].parameters, &carried);
            let Some(next) = self.inline(body)? else { return Ok(None) };
            carried = next;
            counter = self.builder.binary(Add, counter, step);
        }
        Ok(Some(carried))
    }

    /// Binds the parameters of an iteration that may not run. The range of the counter holds only
    /// if it does, so it must not be promised of the start.
    pub(super) fn bind_guarded(&mut self, old: &[Value], new: &[Value]) {
        let counter = self.builder.assume(new[0], self.old[old[0]].facts);
        self.bind(old, &[&[counter], &new[1..]].concat());
    }
}
