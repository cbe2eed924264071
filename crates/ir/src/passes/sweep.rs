//! Removes operations, results and carried values that nothing needs.

use super::promote::stores_nothing;
use crate::flow::Sources;
use crate::{Effect, Function, Op, OpId, Origin, RegionId, Value, Values};

/// Which values and operations matter.
pub(super) struct Liveness {
    pub(super) values: Vec<bool>,
    operations: Vec<bool>,
}

enum Work {
    Value(Value),
    Operation(OpId),
}

impl Liveness {
    pub(super) fn new(function: &Function) -> Self {
        let sources = Sources::new(function);
        let holders = function.holders();
        let mut parents = vec![None; function.operation_count()];
        let mut work = Vec::new();
        function.each_region(|id, region| {
            for &op in &region.operations {
                parents[op.index()] = holders[id.index()];
                let acts = has_effect(&function[op].op) && !stores_nothing(function, &function[op]);
                work.extend(acts.then_some(Work::Operation(op)));
            }
            let Some(exit) = &region.exit else { return };
            if exit.target != id {
                work.extend(holders[id.index()].map(Work::Operation));
            }
            if exit.target == function.body() {
                work.extend(exit.values.iter().copied().map(Work::Value));
            }
        });

        let mut values = vec![false; function.value_count()];
        let mut operations = vec![false; function.operation_count()];
        while let Some(item) = work.pop() {
            match item {
                Work::Value(value) if !std::mem::replace(&mut values[value.index()], true) => {
                    work.extend(sources.of(value).iter().copied().map(Work::Value));
                    if let Origin::Result(op) = function[value].origin {
                        work.push(Work::Operation(op));
                    }
                }
                Work::Operation(op) if !std::mem::replace(&mut operations[op.index()], true) => {
                    let operands = &function[op].operands;
                    // A loop's initial values are needed only if what they start is.
                    let needed = match function[op].op {
                        Op::For(..) => &operands[..3],
                        Op::Loop(_) => &[],
                        _ => &operands[..],
                    };
                    work.extend(needed.iter().copied().map(Work::Value));
                    work.extend(parents[op.index()].map(Work::Operation));
                }
                _ => {}
            }
        }
        Liveness { values, operations }
    }
}

fn has_effect(op: &Op) -> bool {
    match op {
        Op::Store(_) | Op::Print(_) | Op::Require(_) | Op::Launch(..) | Op::Loop(_) => true,
        Op::Ptx(instruction) => !matches!(instruction.effect, Effect::Pure | Effect::Reads),
        _ => false,
    }
}

pub(super) fn sweep(function: &mut Function) {
    let live = Liveness::new(function);
    let receivers = function.receivers().into_iter();
    let kept: Vec<Vec<bool>> =
        receivers.map(|values| values.iter().map(|it| live.values[it.index()]).collect()).collect();
    // The values that a region receives stand last in each list that they match.
    let filter = |values: &mut Values, region: RegionId| {
        let kept = &kept[region.index()];
        let mut keep = std::iter::repeat_n(&true, values.len() - kept.len()).chain(kept);
        values.retain(|_| keep.next() == Some(&true));
    };

    let mut regions = vec![function.body()];
    while let Some(id) = regions.pop() {
        let region = &mut function.regions[id.index()];
        region.operations.retain(|op| live.operations[op.index()]);
        if let Some(exit) = &mut region.exit {
            filter(&mut exit.values, exit.target);
        }
        if !region.parameters.is_empty() {
            filter(&mut region.parameters, id);
        }
        for op in &region.operations {
            let operation = &mut function.operations[op.index()];
            regions.extend(operation.op.regions());
            if let Op::For(body, _) | Op::Loop(body) = operation.op {
                filter(&mut operation.operands, body);
            }
            if let Op::For(body, _) | Op::Scope(body) | Op::If(body, _) = operation.op {
                filter(&mut operation.results, body);
            }
        }
    }
}
