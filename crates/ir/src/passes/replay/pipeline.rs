//! Replays a loop with its producer some iterations ahead of its consumer.

use super::{Outcome, Replay};
use crate::passes::pipeline::{Sides, Split};
use crate::{BinaryOp, CompareOp, DType, Diagnostic, RegionId, Unroll, Value, Values};

impl Replay<'_> {
    /// Replays a `For` as a prologue of `stages` producer steps, and a loop with a step of each
    /// side. Each side carries all the values, and those that it does not need die.
    pub(super) fn pipelined_loop(
        &mut self,
        (body, split): (RegionId, &Split),
        operands: &[Value],
        unroll: Unroll,
        stages: u16,
    ) -> Outcome {
        let (bounds, initial) = ([operands[0], operands[1], operands[2]], &operands[3..]);
        let counting = [0, stages.into(), 1].map(|it| self.builder.integer(DType::I32, it));
        let ahead = [&bounds[..1], initial].concat();
        let (prologue, parameters) = self.builder.begin_for(counting, &ahead, Unroll::Auto);
        let next = self.produce(body, split, bounds, &parameters[1..])?;
        self.builder.leave(prologue, &next);
        let ahead = self.builder.end();

        let both = [&ahead, initial].concat();
        let (main, parameters) = self.builder.begin_for(bounds, &both, unroll);
        let (producing, consuming) = parameters[1..].split_at(ahead.len());
        let mut next = self.produce(body, split, bounds, producing)?;
        self.bind(&self.old[body].parameters, &[&parameters[..1], consuming].concat());
        next.extend(self.side(body, split, consuming, |it| !it.producer)?);
        self.builder.leave(main, &next);
        let results = self.builder.end();
        let (produced, consumed) = results[1..].split_at(initial.len());
        let last = split.carried.iter().enumerate();
        Ok(Some(last.map(|(i, it)| if it.producer { produced[i] } else { consumed[i] }).collect()))
    }

    /// Runs the producer once, unless it has finished. `state` is its counter and carried values.
    fn produce(
        &mut self,
        body: RegionId,
        split: &Split,
        [_, stop, step]: [Value; 3],
        state: &[Value],
    ) -> Result<Values, Diagnostic> {
        let runs = self.builder.compare(CompareOp::Lt, state[0], stop);
        let then = self.builder.begin_if(runs);
        self.bind_guarded(&self.old[body].parameters, state);
        let mut next = self.side(body, split, &state[1..], |it| !it.consumer)?;
        next.insert(0, self.builder.binary(BinaryOp::Add, state[0], step));
        self.builder.leave(then, &next);
        let otherwise = self.builder.begin_else();
        self.builder.leave(otherwise, state);
        Ok(self.builder.end())
    }

    /// Replays one side of a body, and gives the next carried values. The other side's stay.
    fn side(
        &mut self,
        body: RegionId,
        split: &Split,
        carried: &[Value],
        is_own: impl Fn(Sides) -> bool,
    ) -> Result<Values, Diagnostic> {
        let old = self.old;
        for &(id, _) in split.operations.iter().filter(|it| is_own(it.1)) {
            self.builder.set_location(old[id].location);
            let Some(results) = self.operation(&old[id])? else { return Ok(carried.into()) };
            self.bind(&old[id].results, &results);
        }
        let next = &old[body].exit.as_ref().expect("the split checked it").values;
        let values = next.iter().zip(carried).zip(&split.carried);
        let values = values.map(|((&next, &kept), &sides)| match is_own(sides) {
            true => self.map(&[next])[0],
            false => kept,
        });
        Ok(values.collect())
    }
}
