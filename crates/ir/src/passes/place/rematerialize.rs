//! Rematerialization: a cheap value that would be live across a loop is computed again.
//!
//! Values are chosen by area flow, as in technology mapping: an operand's registers and cost are
//! shared among its users. So eight descriptors that come from one base are recomputed, and a sum
//! of two values that nothing else needs is kept.

use rustc_hash::FxHashMap;

use super::Rematerialization;
use super::pressure::{Loop, Pressure, registers};
use crate::{BinaryOp, DType, Function, Op, OpId, Operation, RegionId, UnaryOp, Use, Value};

/// The most instructions that an innermost loop spends on one value, in each iteration.
const INNERMOST_COST: f32 = 3.0;
/// The most instructions that are spent on one value anywhere else.
const OTHER_COST: f32 = 16.0;
/// The longest chain of operations that is repeated for one value.
const MAX_CHAIN: u8 = 32;

/// Rematerializes values in the loops at one depth. Returns whether any of them was short of registers.
pub(super) fn reduce_pressure(
    function: &mut Function,
    limit: u32,
    depth: u32,
    effort: Rematerialization,
) -> bool {
    let pressure = Pressure::new(function, limit);
    let is_forced = effort == Rematerialization::Everywhere;
    let over_limit = pressure.loops.iter().filter(|it| is_forced || it.free < 0);
    let mut is_over_limit = vec![false; function.region_count()];
    let mut selected = Vec::new();
    for it in over_limit.filter(|it| it.depth <= depth) {
        is_over_limit[it.body.index()] = true;
        selected.extend((it.depth == depth).then_some(it));
    }
    if selected.is_empty() {
        return false;
    }
    selected.sort_by_key(|it| it.span.start);
    let allowed = allowed_costs(function, &pressure, &selected, is_forced);
    let chosen = choose(function, &allowed);
    let (values, regions) = (function.value_count(), function.region_count());
    let mut rewriter = Rewriter {
        function,
        chosen,
        is_over_limit,
        latest: vec![None; values],
        originals: FxHashMap::default(),
        is_open: vec![false; regions],
        open: Vec::new(),
        preheader: None,
        segment: 0,
        segments: 0,
    };
    rewriter.region(rewriter.function.body());
    function.tidy();
    true
}

/// For each value that is live across one of these loops, the most that recomputing it may cost.
fn allowed_costs(
    function: &Function,
    pressure: &Pressure<'_>,
    loops: &[&Loop],
    is_forced: bool,
) -> Vec<Option<f32>> {
    let first_after = |point: u32| loops.partition_point(|it| it.span.start <= point);
    let crosses = |value: Value| {
        pressure.ranges.of(value).iter().any(|range| {
            loops.get(first_after(range.start)).is_some_and(|it| it.span.end <= range.end)
        })
    };
    let values = (0..function.value_count() as u32).map(Value);
    let mut allowed: Vec<_> = values.map(|it| crosses(it).then_some(OTHER_COST)).collect();
    for (value, site) in function.uses() {
        let point = match site {
            Use::Operand(id) | Use::LateOperand(id) => pressure.points.of(id),
            Use::Exit(region) | Use::Latch(region) => pressure.points.span(region).start,
        };
        let around = first_after(point).checked_sub(1).map(|index| loops[index]);
        if around.is_some_and(|it| it.is_innermost && it.span.contains(&point))
            && let Some(allowed) = &mut allowed[value.index()]
        {
            let cost = if is_forced { 2.0 * INNERMOST_COST } else { INNERMOST_COST };
            *allowed = allowed.min(if matches!(site, Use::Latch(_)) { 0.0 } else { cost });
        }
    }
    allowed
}

/// The instructions that an operation on integers takes, if it is cheap enough to repeat.
fn cost(function: &Function, operation: &Operation) -> Option<f32> {
    let is_integral = |&value: &Value| !function[value].dtype.is_float();
    let [result] = operation.results[..] else { return None };
    if !is_integral(&result) || !operation.operands.iter().all(is_integral) {
        return None;
    }
    Some(match &operation.op {
        Op::Assume(_) | Op::Pack => 0.0,
        Op::Binary(BinaryOp::Div | BinaryOp::Rem) => {
            function.constant(operation.operands[1]).map(|_| 4.0)?
        }
        Op::Unary(UnaryOp::Neg | UnaryOp::Not) | Op::Compare(_) | Op::Select => 1.0,
        Op::Binary(_) | Op::Convert => 1.0,
        Op::XorShift { .. } => 2.0,
        // A special register, such as `%tid.x`.
        Op::Ptx(_) if operation.op.is_pure() && operation.operands.is_empty() => 4.0,
        _ => return None,
    })
}

/// Marks the values to rematerialize.
fn choose(function: &Function, allowed: &[Option<f32>]) -> Vec<bool> {
    let count = function.value_count();
    let (mut order, mut is_updated) = (Vec::new(), vec![false; count]);
    function.walk(function.body(), &mut |_, operation| {
        order.extend(cost(function, operation).map(|cost| (operation, cost)));
        if let Op::Ptx(instruction) = &operation.op {
            let updated = operation.operands.iter().take(instruction.updated);
            updated.for_each(|value| is_updated[value.index()] = true);
        }
    });
    // An accumulator that is read again later could not be updated in place.
    order.retain(|(operation, _)| operation.operands.iter().all(|it| !is_updated[it.index()]));
    let mut users = vec![0_u32; count];
    for (operation, _) in order.iter().rev() {
        let result = operation.results[0].index();
        if allowed[result].is_some() || users[result] > 0 {
            operation.operands.iter().for_each(|operand| users[operand.index()] += 1);
        }
    }

    let held = |value: Value| match function[value].dtype {
        DType::Bool if function.constant(value).is_none() => 1.0,
        _ => registers(function, value) as f32,
    };
    // For each chosen value: the registers that it still needs, its cost, and its chain's length.
    let mut chosen: Vec<Option<(f32, f32, u8)>> = vec![None; count];
    for (operation, mut cost) in order {
        let (result, mut flow, mut chain) = (operation.results[0], 0.0, 1);
        if allowed[result.index()].is_none() && users[result.index()] == 0 {
            continue;
        }
        for &operand in &operation.operands {
            let share = users[operand.index()] as f32;
            if let Some(part) = chosen[operand.index()] {
                (flow, cost) = (flow + part.0 / share, cost + part.1 / share);
                chain = chain.max(part.2 + 1);
            } else if allowed[operand.index()].is_none() {
                flow += held(operand) / share;
            }
        }
        let is_cheap = cost <= allowed[result.index()].unwrap_or(OTHER_COST) && chain <= MAX_CHAIN;
        chosen[result.index()] = (is_cheap && flow < held(result)).then_some((flow, cost, chain));
    }
    chosen.iter().map(Option::is_some).collect()
}

/// Gives each use of a chosen value a copy that was computed since control last entered or left a
/// loop that is over its register limit. The code between two such places is a segment.
struct Rewriter<'f> {
    function: &'f mut Function,
    chosen: Vec<bool>,
    is_over_limit: Vec<bool>,
    /// The latest copy of each chosen value, and the segment in which it was computed.
    latest: Vec<Option<(Value, u32)>>,
    /// The value of which each copy is one.
    originals: FxHashMap<Value, Value>,
    is_open: Vec<bool>,
    /// The open regions, each with its operations so far.
    open: Vec<(RegionId, Vec<OpId>)>,
    /// Inside a loop that is within its limit: the position in `open` of the region that holds it.
    preheader: Option<usize>,
    segment: u32,
    segments: u32,
}

impl Rewriter<'_> {
    fn region(&mut self, region: RegionId) {
        self.open.push((region, Vec::new()));
        self.is_open[region.index()] = true;
        for id in std::mem::take(&mut self.function.regions[region.index()].operations) {
            self.rewrite_operands(id);
            self.nested_regions(id);
            self.open.last_mut().expect("the region is open").1.push(id);
            if let [result] = self.function[id].results[..] {
                self.latest[result.index()] = Some((result, self.segment));
            }
        }
        let mut exit = self.function.regions[region.index()].exit.take();
        exit.iter_mut().flat_map(|it| &mut it.values).for_each(|it| *it = self.available(*it));
        self.is_open[region.index()] = false;
        let region = &mut self.function.regions[region.index()];
        (region.operations, region.exit) = (self.open.pop().expect("the region is open").1, exit);
    }

    fn nested_regions(&mut self, id: OpId) {
        let op = &self.function[id].op;
        let repeats = matches!(op, Op::For(..) | Op::Loop(_));
        let (before, segments, preheader) = (self.segment, self.segments, self.preheader);
        for inner in op.regions() {
            self.segment = before;
            if self.is_over_limit[inner.index()] {
                self.start_segment();
            } else if repeats {
                self.preheader.get_or_insert(self.open.len() - 1);
            }
            self.region(inner);
        }
        self.preheader = preheader;
        if self.segments != segments {
            self.start_segment();
        }
    }

    fn start_segment(&mut self) {
        self.segments += 1;
        self.segment = self.segments;
    }

    fn rewrite_operands(&mut self, id: OpId) {
        for index in 0..self.function[id].operands.len() {
            let operand = self.available(self.function[id].operands[index]);
            self.function.operations[id.index()].operands[index] = operand;
        }
    }

    /// The value itself, or a copy of it that can be used here.
    fn available(&mut self, value: Value) -> Value {
        let original = self.originals.get(&value).copied().unwrap_or(value);
        if !self.chosen[original.index()] {
            return value;
        }
        if let Some((copy, segment)) = self.latest[original.index()]
            && segment == self.segment
            && self.is_open[self.function[copy].region.index()]
        {
            return copy;
        }
        let position = self.preheader.unwrap_or(self.open.len() - 1);
        let (id, copy) = self.function.duplicate(original, self.open[position].0);
        self.originals.insert(copy, original);
        self.rewrite_operands(id);
        self.open[position].1.push(id);
        self.latest[original.index()] = Some((copy, self.segment));
        copy
    }
}
