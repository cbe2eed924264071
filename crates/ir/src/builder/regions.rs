//! Control flow under construction: a stack of open regions.
//!
//! Code after a [`Builder::leave`] can still be added, so that a tracer needs no special case for
//! it, but it is dropped when its region closes.

use num_integer::gcd;
use smallvec::smallvec;

use super::Builder;
use crate::{
    BinaryOp, DType, Exit, Facts, Location, Op, Region, RegionId, Role, UnaryOp, Unroll, Value,
    Values,
};

/// The most operations in each arm of an `If` that becomes selections.
const MAX_SPECULATED: usize = 6;

/// Where a region sits.
#[derive(Clone, Copy, Debug, Default)]
pub(super) struct Nesting {
    /// The regions around it.
    depth: u32,
    /// The loops around it, itself included.
    level: u32,
    parent: Option<RegionId>,
}

#[derive(Debug)]
enum Holder {
    Function,
    Then { condition: Value },
    Else { condition: Value, then: RegionId },
    For { operands: Values, unroll: Unroll },
    Loop { initial: Values },
    Scope,
}

/// An open region.
#[derive(Debug)]
pub(super) struct Frame {
    region: RegionId,
    holder: Holder,
    /// How many of its operations control can reach, once it is known to get no further.
    end: Option<usize>,
    /// The regions whose exits lead to what follows this one.
    exits: Vec<RegionId>,
    location: Location,
}

impl Frame {
    pub(super) fn body(region: RegionId) -> Self {
        let location = Location::UNKNOWN;
        Frame { region, holder: Holder::Function, end: None, exits: Vec::new(), location }
    }
}

impl Builder {
    /// The innermost open region.
    pub fn region(&self) -> RegionId {
        self.frame().region
    }

    /// How many regions are open besides the function's body.
    pub fn depth(&self) -> usize {
        self.frames.len() - 1
    }

    /// How many branches and loops are open.
    pub fn branch_depth(&self) -> usize {
        self.frames[1..].iter().filter(|it| !matches!(it.holder, Holder::Scope)).count()
    }

    /// Whether control can get to the next operation.
    pub fn is_reachable(&self) -> bool {
        self.frame().end.is_none()
    }

    /// Whether a region is open.
    pub fn is_open(&self, region: RegionId) -> bool {
        let depth = self.nesting[region.index()].depth as usize;
        self.frames.get(depth).is_some_and(|frame| frame.region == region)
    }

    /// Whether a value can be an operand of the next operation.
    pub fn is_visible(&self, value: Value) -> bool {
        self.is_open(self.function[value].region)
    }

    /// Whether a value is defined in a region, open or not, or in one around it.
    pub fn is_visible_from(&self, value: Value, region: RegionId) -> bool {
        std::iter::successors(Some(region), |region| self.nesting[region.index()].parent)
            .any(|region| region == self.function[value].region)
    }

    /// Opens the first region of an [`Op::If`].
    pub fn begin_if(&mut self, condition: Value) -> RegionId {
        assert_eq!(self.dtype(condition), DType::Bool, "the condition of an `if`");
        self.open_region(Holder::Then { condition })
    }

    /// Closes the first region of an [`Op::If`] and opens the second. An `If` without results can
    /// do without.
    pub fn begin_else(&mut self) -> RegionId {
        let then = self.close_region();
        let Holder::Then { condition } = then.holder else { panic!("`else` without `if`") };
        let region = self.open_region(Holder::Else { condition, then: then.region });
        let frame = self.frame_mut();
        (frame.exits, frame.location) = (then.exits, then.location);
        region
    }

    /// Opens the body of an [`Op::For`]. Gives it and its parameters: the counter, then the
    /// carried values.
    pub fn begin_for(
        &mut self,
        [start, stop, step]: [Value; 3],
        initial: &[Value],
        unroll: Unroll,
    ) -> (RegionId, Values) {
        let mut operands: Values = smallvec![start, stop, step];
        operands.extend_from_slice(initial);
        let region = self.open_region(Holder::For { operands, unroll });
        let counter = self.region_parameter(region, self.dtype(start));
        let [start, stop, step] = [start, stop, step].map(|bound| self.facts(bound));
        if start.min < stop.max {
            let divisor = gcd(start.divisor, step.divisor);
            self.promise(counter, Facts::new(start.min, stop.max - 1, divisor));
        }
        (region, self.carry(region, initial))
    }

    /// Opens the body of an [`Op::Loop`]. Gives it and its carried values.
    pub fn begin_loop(&mut self, initial: &[Value]) -> (RegionId, Values) {
        let region = self.open_region(Holder::Loop { initial: initial.into() });
        (region, self.carry(region, initial))
    }

    /// Opens the body of an [`Op::Scope`].
    pub fn begin_scope(&mut self) -> RegionId {
        self.open_region(Holder::Scope)
    }

    /// Ends the current region by leaving `target`, which is it or an open region around it. Gives
    /// the region that now has this exit, or `None` if control cannot get here.
    pub fn leave(&mut self, target: RegionId, values: &[Value]) -> Option<RegionId> {
        assert!(self.is_open(target), "only an open region can be left");
        if !self.is_reachable() {
            return None;
        }
        let region = self.region();
        self.function.regions[region.index()].exit = Some(Exit { target, values: values.into() });
        self.frames[self.nesting[target.index()].depth as usize].exits.push(region);
        self.stop_here();
        Some(region)
    }

    /// Replaces the values of an earlier exit whose target has not ended yet. A tracer knows which
    /// values differ between branches, and their common types, only after it has seen them all.
    /// `values` may add pure operations, which go just before that exit.
    pub fn amend_exit(&mut self, region: RegionId, values: impl FnOnce(&mut Builder) -> Values) {
        self.amending = Some(region);
        let before = self.function[region].operations.len();
        let values = values(self);
        self.amending = None;
        if self.is_open(region) {
            let end = &mut self.frames[self.nesting[region.index()].depth as usize].end;
            let operations = &mut self.function.regions[region.index()].operations;
            // Unreachable operations may stand between the exit and the new ones.
            let reached = end.expect("the region has an exit");
            operations[reached..].rotate_left(before - reached);
            *end = Some(reached + operations.len() - before);
        }
        let exit = self.function.regions[region.index()].exit.as_mut();
        exit.expect("the region has an exit").values = values;
    }

    /// Closes the current region, leaving it with no values if control gets to its end, and adds
    /// the operation that holds it. Gives the results; none if control never gets past it.
    pub fn end(&mut self) -> Values {
        if matches!(self.frame().holder, Holder::Then { .. }) {
            self.begin_else();
        }
        let Frame { region, holder, exits, location, .. } = self.close_region();
        let location = std::mem::replace(&mut self.location, location);
        let results = match holder {
            Holder::Else { condition, then } => self.end_if(condition, [then, region], &exits),
            Holder::Scope => self.join(Op::Scope(region), Values::new(), &exits),
            Holder::For { operands, unroll } => self.end_for(region, operands, unroll, &exits),
            Holder::Loop { initial } => {
                self.append(self.region(), Op::Loop(region), initial, &[]);
                self.stop_here();
                Values::new()
            }
            Holder::Function | Holder::Then { .. } => panic!("no region is open"),
        };
        self.location = location;
        results
    }

    /// Discards an open region, with the regions inside it and their exits.
    pub fn abandon(&mut self, region: RegionId) {
        while self.is_open(region) {
            self.close_region();
        }
        for frame in &mut self.frames {
            while frame.exits.pop_if(|exit| exit.index() >= region.index()).is_some() {}
        }
    }

    fn end_if(&mut self, condition: Value, arms: [RegionId; 2], exits: &[RegionId]) -> Values {
        if exits == arms && arms.iter().all(|&arm| self.is_cheap(arm)) {
            arms.into_iter().for_each(|arm| self.function.append_region(self.region(), arm));
            let [then, otherwise] = arms.map(|arm| self.exit_values(arm).clone());
            let pairs = then.into_iter().zip(otherwise);
            return pairs.map(|(x, y)| self.select(condition, x, y)).collect();
        }
        self.join(Op::If(arms[0], arms[1]), smallvec![condition], exits)
    }

    /// Whether running a region needlessly costs less than branching around it.
    fn is_cheap(&self, region: RegionId) -> bool {
        let operations = &self.function[region].operations;
        operations.len() <= MAX_SPECULATED
            && operations.iter().all(|&op| match &self.function[op].op {
                Op::Binary(BinaryOp::Div | BinaryOp::Rem) | Op::Unary(UnaryOp::Sqrt) => false,
                Op::Ptx(_) | Op::SlotAddress(_) => false,
                op => op.is_pure(),
            })
    }

    /// Adds an operation whose results are the values of its exits, except for those that are the
    /// same on every exit and come from outside.
    fn join(&mut self, op: Op, operands: Values, exits: &[RegionId]) -> Values {
        let Some(&first) = exits.first() else {
            self.append(self.region(), op, operands, &[]);
            self.stop_here();
            return Values::new();
        };
        let mut values = self.exit_values(first).clone();
        let differing: Vec<usize> = (0..values.len())
            .filter(|&index| {
                !self.is_visible(values[index])
                    || exits.iter().any(|&exit| self.exit_values(exit)[index] != values[index])
            })
            .collect();
        let types: Vec<_> = differing.iter().map(|&i| self.either(values[i], exits, i)).collect();
        for &exit in exits {
            let kept = differing.iter().map(|&index| self.exit_values(exit)[index]).collect();
            let exit = self.function.regions[exit.index()].exit.as_mut();
            exit.expect("the region has an exit").values = kept;
        }
        let results = self.append(self.region(), op, operands, &types);
        for (index, result) in differing.into_iter().zip(results) {
            values[index] = result;
        }
        values
    }

    fn end_for(
        &mut self,
        body: RegionId,
        operands: Values,
        unroll: Unroll,
        exits: &[RegionId],
    ) -> Values {
        let initial = Values::from(&operands[3..]);
        let types: Vec<_> = (0..initial.len()).map(|i| self.either(initial[i], exits, i)).collect();
        let mut results = self.append(self.region(), Op::For(body, unroll), operands, &types);
        for (index, result) in results.iter_mut().enumerate() {
            let unchanged = [initial[index], self.function[body].parameters[index + 1]];
            if exits.iter().all(|&exit| unchanged.contains(&self.exit_values(exit)[index])) {
                *result = initial[index];
            }
        }
        results
    }

    /// The type and facts of what is `first`, or the value with this index of one of the exits.
    fn either(&self, first: Value, exits: &[RegionId], index: usize) -> (DType, Facts) {
        let others = exits.iter().map(|&exit| self.exit_values(exit)[index]);
        let facts = others.fold(self.facts(first), |facts, other| {
            assert_eq!(self.dtype(other), self.dtype(first), "the types of a region's exits");
            facts.or(self.facts(other))
        });
        (self.dtype(first), facts)
    }

    fn exit_values(&self, region: RegionId) -> &Values {
        &self.function[region].exit.as_ref().expect("the region has an exit").values
    }

    fn carry(&mut self, region: RegionId, initial: &[Value]) -> Values {
        for &value in initial {
            self.region_parameter(region, self.dtype(value));
        }
        self.function[region].parameters.clone()
    }

    fn open_region(&mut self, holder: Holder) -> RegionId {
        let region = RegionId(self.function.regions.len() as u32);
        self.function.regions.push(Region::default());
        if matches!(holder, Holder::For { .. } | Holder::Loop { .. }) {
            self.loops.push(self.frames.len());
        }
        let (depth, level) = (self.frames.len() as u32, self.loops.len() as u32);
        self.nesting.push(Nesting { depth, level, parent: Some(self.region()) });
        let end = (!self.is_reachable()).then_some(0);
        self.frames.push(Frame { region, holder, end, exits: Vec::new(), location: self.location });
        region
    }

    pub(super) fn close_region(&mut self) -> Frame {
        self.leave(self.region(), &[]);
        let frame = self.frames.pop().expect("the body is open");
        self.loops.pop_if(|position| *position == self.frames.len());
        self.waiting_loops = self.waiting_loops.min(self.loops.len() as u32);
        let reached = frame.end.expect("the region was left");
        self.function.regions[frame.region.index()].operations.truncate(reached);
        if let (Holder::Function, Some(&exit)) = (&frame.holder, frame.exits.first()) {
            let types = self.exit_values(exit).iter().map(|&value| self.dtype(value));
            self.function.result_types = types.collect();
        }
        frame
    }

    fn stop_here(&mut self) {
        let reached = self.function[self.region()].operations.len();
        self.frame_mut().end.get_or_insert(reached);
    }

    fn frame(&self) -> &Frame {
        self.frames.last().expect("the body is open")
    }

    fn frame_mut(&mut self) -> &mut Frame {
        self.frames.last_mut().expect("the body is open")
    }

    /// How many loops are around a value's definition.
    pub(super) fn level(&self, value: Value) -> u32 {
        self.nesting[self.function[value].region.index()].level
    }

    /// How many of the open loops a read of a value must stay in. An accumulator of `wgmma` cannot
    /// be read above its wait, and a word that comes through a join may be one.
    fn readable_level(&self, value: Value) -> u32 {
        let (data, level) = (&self.function[value], self.level(value));
        let is_any_word = data.dtype.bits() == 32 && data.facts == Facts::of_type(data.dtype);
        match self.function.definition(value).map(|it| &it.op) {
            _ if !is_any_word => level,
            Some(Op::Ptx(it)) if it.is(Role::Wgmma) => self.loops.len() as u32,
            Some(op) if op.regions().next().is_none() => level,
            None if data.region == self.function.body() => level,
            _ => level.max(self.waiting_loops),
        }
    }

    /// Where a pure operation goes: just before the outermost loop in which its operands do not
    /// change, or else here. A loop is appended when it ends, so that is its parent's end.
    pub(super) fn outermost_place(&self, operands: &[Value]) -> RegionId {
        let level = operands.iter().map(|&it| self.readable_level(it)).max().unwrap_or(0);
        match self.loops.get(level as usize) {
            Some(position) => self.frames[position - 1].region,
            None => self.region(),
        }
    }
}
