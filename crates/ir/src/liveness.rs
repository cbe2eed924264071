//! Live ranges: the program points at which each value must be in a register.
//!
//! Points are numbered in program order, so a live range is a few intervals. It has a hole where an
//! arm of a branch does not need the value. The time is linear in the uses times their nesting.

use std::ops::Range;

use rustc_hash::FxHashMap;
use smallvec::SmallVec;

use crate::{Function, Op, OpId, Operation, Origin, RegionId, Value};

/// Where a value is read.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Use {
    /// By an operation, before it writes any result. A result may take the value's register.
    Operand(OpId),
    /// By an operation that may have written a result already.
    LateOperand(OpId),
    /// By the exit of a region.
    Exit(RegionId),
    /// By the test after each iteration of the loop with this body.
    Latch(RegionId),
}

/// The numbers of a function's program points.
pub struct Points<'f> {
    function: &'f Function,
    /// For each operation: its region, where it reads, and where it writes.
    operations: Vec<(RegionId, u32, u32)>,
    spans: Vec<Range<u32>>,
    exits: Vec<u32>,
    holders: Vec<Option<OpId>>,
    count: u32,
}

impl<'f> Points<'f> {
    /// Numbers the points. Where `is_predicated` holds of a branch, both of its arms count as part
    /// of one operation.
    pub fn new(function: &'f Function, is_predicated: &dyn Fn(&Operation) -> bool) -> Self {
        let mut points = Points {
            function,
            operations: vec![(function.body(), 0, 0); function.operation_count()],
            spans: vec![0..0; function.region_count()],
            exits: vec![0; function.region_count()],
            holders: function.holders(),
            count: 0,
        };
        points.number(function.body(), &diverging_arms(function), is_predicated);
        points
    }

    /// How many points there are.
    pub fn count(&self) -> u32 {
        self.count
    }

    /// The points of a region, and of those in it.
    pub fn span(&self, region: RegionId) -> Range<u32> {
        self.spans[region.index()].clone()
    }

    /// The point at which an operation reads its operands.
    pub fn of(&self, operation: OpId) -> u32 {
        self.operations[operation.index()].1
    }

    fn next(&mut self) -> u32 {
        self.count += 1;
        self.count - 1
    }

    fn number(
        &mut self,
        region: RegionId,
        diverging: &Diverging,
        is_predicated: &dyn Fn(&Operation) -> bool,
    ) {
        let (function, start) = (self.function, self.next());
        for &id in &function[region].operations {
            let (read, is_one) = (self.next(), is_predicated(&function[id]));
            for inner in function[id].op.regions() {
                if is_one {
                    self.collapse(inner, read);
                } else if !diverging.arms[inner.index()] {
                    self.number(inner, diverging, is_predicated);
                }
            }
            self.operations[id.index()] = (region, read, self.next());
        }
        self.exits[region.index()] = self.next();
        for &arm in &diverging.leaving[region.index()] {
            self.number(arm, diverging, is_predicated);
        }
        self.spans[region.index()] = start..self.count;
    }

    /// Makes a region, which holds no other, read while its holder writes.
    fn collapse(&mut self, region: RegionId, read: u32) {
        for &id in &self.function[region].operations {
            self.operations[id.index()] = (region, read + 1, read);
        }
        (self.spans[region.index()], self.exits[region.index()]) = (read..read + 2, read + 1);
    }

    fn place(&self, site: Use) -> (RegionId, u32) {
        match site {
            Use::Operand(id) => (self.operations[id.index()].0, self.of(id)),
            Use::LateOperand(id) => {
                let (region, read, write) = self.operations[id.index()];
                (region, read.max(write))
            }
            Use::Exit(region) => (region, self.exits[region.index()]),
            Use::Latch(body) => (body, self.spans[body.index()].end - 1),
        }
    }

    fn definition(&self, value: Value) -> u32 {
        match self.function[value].origin {
            Origin::Result(id) => self.operations[id.index()].2,
            _ => self.spans[self.function[value].region.index()].start,
        }
    }
}

/// The arms of branches that never come back to what follows the branch, such as one that ends in
/// `break`. Each is numbered at the end of the innermost region that it leaves, so that the values
/// which only the rest of that region needs are not live in it.
struct Diverging {
    arms: Vec<bool>,
    /// For each region, the arms that are numbered at its end.
    leaving: Vec<Vec<RegionId>>,
}

fn diverging_arms(function: &Function) -> Diverging {
    let count = function.region_count();
    let (mut parents, mut depths) = (vec![function.body(); count], vec![0; count]);
    let (mut innermost, mut all_arms) = (vec![function.body(); count], Vec::new());
    function.each_region(|id, region| {
        for op in region.operations.iter().map(|&op| &function[op].op) {
            for inner in op.regions() {
                (parents[inner.index()], depths[inner.index()]) = (id, depths[id.index()] + 1);
                all_arms.extend(matches!(op, Op::If(..)).then_some(inner));
            }
        }
        let Some(target) = region.exit.as_ref().map(|exit| exit.target) else { return };
        let mut left = id;
        while depths[innermost[left.index()].index()] < depths[target.index()] {
            innermost[left.index()] = target;
            left = if left == target { left } else { parents[left.index()] };
        }
    });
    let mut diverging = Diverging { arms: vec![false; count], leaving: vec![Vec::new(); count] };
    for arm in all_arms.into_iter().filter(|&arm| innermost[arm.index()] != arm) {
        diverging.arms[arm.index()] = true;
        diverging.leaving[innermost[arm.index()].index()].push(arm);
    }
    diverging
}

/// The live range of each value.
pub struct LiveRanges(Vec<SmallVec<[Range<u32>; 1]>>);

impl LiveRanges {
    /// Finds the ranges that these uses need. A value is also live where it is defined.
    pub fn new(points: &Points<'_>, uses: impl IntoIterator<Item = (Value, Use)>) -> Self {
        let function = points.function;
        let mut ranges = vec![SmallVec::<[Range<u32>; 1]>::new(); function.value_count()];
        function.each_region(|_, region| {
            let results = region.operations.iter().flat_map(|&op| &function[op].results);
            for &value in region.parameters.iter().chain(results) {
                let start = points.definition(value);
                ranges[value.index()].push(start..start + 1);
            }
        });
        // Where the interval of a value in a nested region stands in the value's list.
        let mut positions = FxHashMap::default();
        for (value, site) in uses.into_iter().filter(|it| function.constant(it.0).is_none()) {
            let (ranges, (mut region, mut last)) = (&mut ranges[value.index()], points.place(site));
            let position = loop {
                let holder = points.holders[region.index()];
                let Some(holder) = holder.filter(|_| region != function[value].region) else {
                    break 0;
                };
                let position = *positions.entry((value, region)).or_insert(ranges.len());
                if position < ranges.len() {
                    break position;
                }
                let span = points.span(region);
                let repeats = matches!(function[holder].op, Op::For(..) | Op::Loop(_));
                ranges.push(if repeats { span } else { span.start..last + 1 });
                (region, last) = points.place(Use::Operand(holder));
            };
            ranges[position].end = ranges[position].end.max(last + 1);
        }
        ranges.iter_mut().filter(|it| it.len() > 1).for_each(normalize);
        LiveRanges(ranges)
    }

    /// The intervals in which a value is live: sorted, and apart from each other.
    pub fn of(&self, value: Value) -> &[Range<u32>] {
        &self.0[value.index()]
    }
}

fn normalize(ranges: &mut SmallVec<[Range<u32>; 1]>) {
    ranges.sort_unstable_by_key(|range| range.start);
    ranges.dedup_by(|next, kept| {
        let touches = next.start <= kept.end;
        if touches {
            kept.end = kept.end.max(next.end);
        }
        touches
    });
}

impl Function {
    /// Every use of a value by an operation or an exit.
    pub(crate) fn uses(&self) -> Vec<(Value, Use)> {
        let mut uses = Vec::new();
        self.each_region(|id, region| {
            for &op in &region.operations {
                let operands = &self[op].operands;
                uses.extend(operands.iter().map(|&value| (value, Use::Operand(op))));
                if let Op::For(body, _) = self[op].op {
                    let tested = [self[body].parameters[0], operands[1], operands[2]];
                    uses.extend(tested.map(|value| (value, Use::Latch(body))));
                }
            }
            let values = region.exit.iter().flat_map(|exit| &exit.values);
            uses.extend(values.map(|&value| (value, Use::Exit(id))));
        });
        uses
    }
}
