//! Coalescing: values that are copied into each other share a register where their live ranges
//! allow it.
//!
//! The assembler cannot remove a copy of a register that a `wgmma` is still writing: it waits for
//! the `wgmma`. So an accumulator must keep one register through every branch and loop.

use std::cmp::Reverse;
use std::collections::BTreeMap;

use ferrocute_ir::{Function, LiveRanges, Op, Operation, Points, Role, Use, Value};

use super::usage::Usage;

/// Sets of values that share a register, as a union-find forest.
#[derive(Default)]
pub struct Coalesced {
    parents: Vec<Option<Value>>,
}

impl Coalesced {
    /// Joins values, given every place where the emitter reads one. `is_predicated` tells the
    /// branches whose arms run one after the other.
    pub fn new(
        function: &Function,
        usage: &Usage,
        reads: Vec<(Value, Use)>,
        is_predicated: &dyn Fn(&Operation) -> bool,
    ) -> Self {
        let ranges = LiveRanges::new(&Points::new(function, is_predicated), reads);
        let mut sets = Coalesced { parents: vec![None; function.value_count()] };
        // The live intervals of each set that has been looked at, from start to end.
        let mut intervals: BTreeMap<Value, BTreeMap<u32, u32>> = BTreeMap::new();
        for (priority, pair) in copies(function, usage, is_predicated) {
            let [x, y] = pair.map(|value| sets.find(value));
            if x == y {
                continue;
            }
            let mut both = [x, y].map(|root| {
                let own = || ranges.of(root).iter().map(|it| (it.start, it.end)).collect();
                (root, intervals.remove(&root).unwrap_or_else(own))
            });
            both.sort_by_key(|(_, set)| set.len());
            let [(child, small), (parent, mut large)] = both;
            let interferes = |(&start, &end): (&u32, &u32)| {
                large.range(..end).next_back().is_some_and(|(_, &last)| last > start)
            };
            if priority == Priority::Required || !small.iter().any(interferes) {
                sets.parents[child.index()] = Some(parent);
                large.extend(small);
            } else {
                intervals.insert(child, small);
            }
            intervals.insert(parent, large);
        }
        sets
    }

    /// The value that stands for all that share a register with this one.
    pub fn find(&self, mut value: Value) -> Value {
        while let Some(&Some(parent)) = self.parents.get(value.index()) {
            value = parent;
        }
        value
    }
}

/// Why two values should share a register, from the strongest reason on.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
enum Priority {
    /// A loop's result is what it carried last, and no instruction copies it.
    Required,
    /// An instruction updates its operand in place.
    Updated,
    /// One is passed to the other at a join, inside this many loops.
    Join(Reverse<u32>),
}

/// The pairs of values that would need a copy, in the order in which to join them.
fn copies(
    function: &Function,
    usage: &Usage,
    is_predicated: &dyn Fn(&Operation) -> bool,
) -> Vec<(Priority, [Value; 2])> {
    let (receivers, mut copies) = (function.receivers(), Vec::new());
    // These are read until a later wait, which their live ranges do not show.
    let mut is_read_later = vec![false; function.value_count()];
    let mut add = |priority, from: &[Value], to: &[Value]| {
        let pairs = from.iter().zip(to).map(|(&from, &to)| (priority, [usage.root(from), to]));
        copies.extend(pairs.filter(|(_, [from, _])| function.constant(*from).is_none()));
    };
    let mut regions = vec![function.body()];
    while let Some(region) = regions.pop() {
        let join = Priority::Join(Reverse(usage.depth(region)));
        for operation in function.operations_of(region) {
            let Operation { op, operands, results, .. } = operation;
            regions.extend(op.regions().filter(|_| !is_predicated(operation)));
            match op {
                Op::For(body, _) => {
                    add(Priority::Required, results, receivers[body.index()]);
                    add(join, &operands[3..], receivers[body.index()]);
                }
                Op::Loop(body) => add(join, operands, receivers[body.index()]),
                Op::Ptx(instruction) => {
                    let (updated, read) = operands.split_at(instruction.updated);
                    add(Priority::Updated, updated, results);
                    for &value in read.iter().filter(|_| instruction.is(Role::Wgmma)) {
                        is_read_later[usage.root(value).index()] = true;
                    }
                }
                _ => {}
            }
        }
        if let Some(exit) = &function[region].exit {
            add(join, &exit.values, receivers[exit.target.index()]);
        }
    }
    copies.retain(|(priority, pair)| {
        *priority == Priority::Required || pair.iter().all(|it| !is_read_later[it.index()])
    });
    copies.sort_by_key(|&(priority, _)| priority);
    copies
}
