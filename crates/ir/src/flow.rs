//! How values flow through control flow: into the results and parameters of regions.

use rustc_hash::FxHashSet;

use crate::{Function, Op, OpId, Value, Values};

/// For each result of a region's operation and each carried parameter, the values it can take.
pub(crate) struct Sources(Vec<Values>);

impl Sources {
    pub(crate) fn new(function: &Function) -> Self {
        let mut sources = vec![Values::new(); function.value_count()];
        let mut flow = |from: &[Value], to: &[Value]| {
            for (from, to) in from.iter().zip(to) {
                sources[to.index()].push(*from);
            }
        };
        let receivers = function.receivers();
        function.walk(function.body(), &mut |_, operation| match operation.op {
            Op::For(body, _) => {
                flow(&operation.operands[3..], receivers[body.index()]);
                flow(receivers[body.index()], &operation.results);
            }
            Op::Loop(body) => flow(&operation.operands, receivers[body.index()]),
            _ => {}
        });
        function.walk_regions(function.body(), |region| {
            if let Some(exit) = &region.exit {
                flow(&exit.values, receivers[exit.target.index()]);
            }
        });
        Sources(sources)
    }

    pub(crate) fn of(&self, value: Value) -> &[Value] {
        &self.0[value.index()]
    }
}

impl Function {
    /// For each region, the operation that holds it.
    pub(crate) fn holders(&self) -> Vec<Option<OpId>> {
        let mut holders = vec![None; self.region_count()];
        self.walk(self.body(), &mut |id, operation| {
            operation.op.regions().for_each(|region| holders[region.index()] = Some(id));
        });
        holders
    }

    /// For each region, the values that are set when it is left: the results of an `If` or a
    /// `Scope`, or the carried parameters of a loop. The body has none.
    pub fn receivers(&self) -> Vec<&[Value]> {
        let mut receivers: Vec<&[Value]> = vec![&[]; self.region_count()];
        self.walk(self.body(), &mut |_, operation| {
            for region in operation.op.regions() {
                receivers[region.index()] = match operation.op {
                    Op::For(..) => &self[region].parameters[1..],
                    Op::Loop(_) => &self[region].parameters,
                    _ => &operation.results,
                };
            }
        });
        receivers
    }

    /// Adds the values that an operation and its regions read.
    pub(crate) fn note_reads(&self, id: OpId, reads: &mut FxHashSet<Value>) {
        reads.extend(&self[id].operands);
        for region in self[id].op.regions().map(|it| &self[it]) {
            region.operations.iter().for_each(|&inner| self.note_reads(inner, reads));
            reads.extend(region.exit.iter().flat_map(|exit| &exit.values));
        }
    }
}
