//! Estimates the register pressure of each loop, against the registers that its threads have.

use std::ops::Range;

use crate::{DType, Function, LiveRanges, Op, Origin, Points, RegionId, Role, Value};

/// A loop and its registers.
pub(super) struct Loop {
    pub(super) body: RegionId,
    /// The loops around its operations, itself included.
    pub(super) depth: u32,
    pub(super) is_innermost: bool,
    pub(super) span: Range<u32>,
    /// The most registers that are live at one of its points.
    pub(super) peak: u32,
    /// The fewest registers that are free at one of its points. It is negative if some must spill.
    pub(super) free: i32,
}

/// The live ranges of a function, and its loops, each after those in it.
pub(super) struct Pressure<'f> {
    pub(super) points: Points<'f>,
    pub(super) ranges: LiveRanges,
    pub(super) loops: Vec<Loop>,
    function: &'f Function,
    /// The live registers at each point.
    live: Vec<i32>,
}

/// The 32-bit registers that hold a value. A kernel's parameters are read from constant memory,
/// and predicates have registers of their own.
pub(super) fn registers(function: &Function, value: Value) -> u32 {
    let data = &function[value];
    match data.origin {
        Origin::Constant(_) => 0,
        Origin::Parameter if data.region == function.body() => 0,
        _ if data.dtype == DType::Bool => 0,
        _ => data.dtype.bits().div_ceil(32),
    }
}

impl<'f> Pressure<'f> {
    /// Measures a function whose threads start with `limit` registers.
    pub(super) fn new(function: &'f Function, limit: u32) -> Self {
        let points = Points::new(function, &|_| false);
        let ranges = LiveRanges::new(&points, function.uses());
        // In halves of registers, since the assembler keeps 16-bit values in pairs where it can.
        let mut live = vec![0; points.count() as usize + 1];
        for value in (0..function.value_count() as u32).map(Value) {
            let is_half = function[value].dtype.bits() <= 16;
            let halves = registers(function, value) as i32 * if is_half { 1 } else { 2 };
            for range in ranges.of(value) {
                live[range.start as usize] += halves;
                live[range.end as usize] -= halves;
            }
        }
        let mut total = 0;
        for change in &mut live {
            total += *change;
            *change = total / 2;
        }
        let mut pressure = Pressure { points, ranges, loops: Vec::new(), function, live };
        pressure.measure(function.body(), 0, limit as i32);
        pressure
    }

    /// Lists the loops under a region. Gives its peak, its fewest free registers, and the limit
    /// that holds after it, which `setmaxnreg` changes.
    fn measure(&mut self, region: RegionId, depth: u32, mut limit: i32) -> (i32, i32, i32) {
        let (function, mut peak, mut free) = (self.function, 0, i32::MAX);
        for &id in &function[region].operations {
            let (op, live) = (&function[id].op, self.live[self.points.of(id) as usize]);
            (peak, free) = (peak.max(live), free.min(limit - live));
            if let Op::Ptx(it) = op
                && it.is(Role::SetMaxRegisters)
            {
                let operand = || function.integer(*function[id].operands.first()?);
                let count = it.properties.max_registers.map(i128::from).or_else(operand);
                limit = count.map_or(limit, |count| count as i32);
            }
            let (repeats, before) = (matches!(op, Op::For(..) | Op::Loop(_)), limit);
            for body in op.regions() {
                let (listed, depth) = (self.loops.len(), depth + u32::from(repeats));
                let inner = self.measure(body, depth, before);
                (peak, free, limit) = (peak.max(inner.0), free.min(inner.1), limit.max(inner.2));
                if repeats {
                    let (is_innermost, span) = (self.loops.len() == listed, self.points.span(body));
                    let (peak, free) = (inner.0 as u32, inner.1);
                    self.loops.push(Loop { body, depth, is_innermost, span, peak, free });
                }
            }
        }
        (peak, free, limit)
    }
}
