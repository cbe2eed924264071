//! Regions become branches, or predicated instructions where they are tiny.

use std::fmt::{Display, Write};

use ferrocute_ir::{
    BinaryOp, CompareOp, Constant, DType, Exit, Op, Operation, RegionId, UnaryOp, Unroll, Value,
};

use super::emitter::Emitter;
use super::operand::{Class, Guard, Operand, Register, arithmetic_type};
use super::template;

/// The most operations that an `If` can hold and still have no branch.
const MAX_PREDICATED: usize = 6;

#[derive(Clone, Copy, PartialEq, Eq, derive_more::Display)]
#[display("$L{_0}")]
pub struct Label(pub usize);

impl<'a> Emitter<'a> {
    fn label(&mut self) -> Label {
        self.labels.push(false);
        Label(self.labels.len() - 1)
    }

    fn jump(&mut self, guard: Guard, label: Label) {
        self.labels[label.0] = true;
        ins!(self, "{guard}bra {label}");
    }

    /// Places a label that has been jumped to.
    fn place(&mut self, label: Label) {
        if self.labels[label.0] {
            _ = writeln!(self.text, "{label}:");
        }
    }

    /// Places a label that will be jumped back to.
    fn loop_head(&mut self) -> Label {
        let head = self.label();
        _ = writeln!(self.text, "{head}:");
        head
    }

    /// Writes a region. `next` is the label of the code that follows it directly, if there is one.
    fn region(&mut self, region: RegionId, next: Option<Label>) {
        let function = self.function;
        function.operations_of(region).for_each(|operation| self.operation(region, operation));
        if let Some(Exit { target, values }) = &function[region].exit {
            self.pass(*target, values);
            let label = self.exits[target.index()];
            if next != Some(label) {
                self.jump(Guard::Always, label);
            }
        }
    }

    /// Sets the receivers of a region, all at once.
    fn pass(&mut self, target: RegionId, values: &[Value]) {
        let copies = self.copies(target, values);
        self.copy_all(copies);
    }

    /// The register of each receiver of a region that is read, and what it gets.
    fn copies(&mut self, target: RegionId, values: &[Value]) -> Vec<(Register, Operand)> {
        let mut copies = Vec::with_capacity(values.len());
        for (&to, &from) in self.receivers[target.index()].iter().zip(values) {
            if self.is_needed(to) {
                copies.push((self.destination(to), self.operand(from)));
            }
        }
        copies
    }

    pub fn scope(&mut self, body: RegionId) {
        let end = self.label();
        self.exits[body.index()] = end;
        self.region(body, Some(end));
        self.place(end);
    }

    pub fn endless_loop(&mut self, body: RegionId, initial: &[Value]) {
        self.pass(body, initial);
        self.exits[body.index()] = self.loop_head();
        self.region(body, None);
    }

    pub fn counted_loop(&mut self, body: RegionId, unroll: Unroll, operands: &[Value]) {
        let (start, stop, step) = (operands[0], operands[1], operands[2]);
        let (counter, location) = (self.function[body].parameters[0], self.location);
        let (i, first) = (self.destination(counter), self.operand(start));
        let (latch, end) = (self.label(), self.label());
        let may_skip = self.facts(start).max >= self.facts(stop).min;
        let enter = may_skip.then(|| self.temporary(Class::Pred));
        // The carried values may take the register of `start`.
        enter.into_iter().for_each(|enter| self.compare(CompareOp::Lt, enter, start, stop));
        let mut copies = self.copies(body, &operands[3..]);
        copies.insert(0, (i, first));
        self.copy_all(copies);
        enter.into_iter().for_each(|enter| self.jump(Guard::When(enter, false), end));

        let head = self.loop_head();
        if unroll == Unroll::Never {
            ins!(self, ".pragma \"nounroll\"");
        }
        self.exits[body.index()] = latch;
        self.region(body, Some(latch));
        self.place(latch);

        self.location = location;
        let (step, again) = (self.operand(step), self.temporary(Class::Pred));
        ins!(self, "add.{} {i}, {i}, {step}", arithmetic_type(self.function[counter].dtype));
        self.compare(CompareOp::Lt, again, counter, stop);
        self.jump(Guard::When(again, true), head);
        self.place(end);
    }

    /// Reads a `bool` as a predicate, and the value of that which means true.
    pub fn condition(&mut self, value: Value) -> (Register, bool) {
        match self.source(value) {
            Some(Operation { op: Op::Unary(UnaryOp::Not), operands, .. }) => {
                (self.register(operands[0]), false)
            }
            _ => (self.register(value), true),
        }
    }

    pub fn select(&mut self, d: Register, (p, sense): (Register, bool), x: Value, y: Value) {
        let (x, y) = if sense { (x, y) } else { (y, x) };
        if d.class == Class::Pred {
            let (x, y) = (self.register(x), self.register(y));
            let differ = self.compute(Class::Pred, "xor.pred", x, y);
            let flip = self.compute(Class::Pred, "and.pred", differ, p);
            ins!(self, "xor.pred {d}, {y}, {flip}");
        } else {
            // The assembler has a selection of floats that can run beside integer instructions.
            let ty: &dyn Display = if self.dtype(x) == DType::F32 { &"f32" } else { &d.class };
            ins!(self, "selp.{ty} {d}, {}, {}, {p}", self.operand(x), self.operand(y));
        }
    }

    pub fn branch(&mut self, condition: Value, then: RegionId, otherwise: RegionId) {
        let (p, sense) = self.condition(condition);
        let arms = [(then, Guard::When(p, sense)), (otherwise, Guard::When(p, !sense))];
        if let Some(values) = self.predicable(then, otherwise) {
            return self.predicate((p, sense), arms, values);
        }
        let end = self.label();
        self.exits[then.index()] = end;
        self.exits[otherwise.index()] = end;
        for [(skipped, guard), (other, _)] in [[arms[1], arms[0]], arms] {
            if let Some(label) = self.bare_jump(skipped)
                && (label != end || skipped == then || self.bare_jump(then).is_none())
            {
                self.jump(guard, label);
                self.region(other, Some(end));
                return self.place(end);
            }
        }
        let second = self.label();
        self.jump(arms[1].1, second);
        self.region(then, None);
        self.place(second);
        self.region(otherwise, Some(end));
        self.place(end);
    }

    fn live_operations(&self, region: RegionId) -> impl Iterator<Item = &'a Operation> {
        self.function.operations_of(region).filter(|operation| self.is_live(operation))
    }

    /// Where a region goes, if it does nothing else.
    fn bare_jump(&self, region: RegionId) -> Option<Label> {
        let Exit { target, values } = self.function[region].exit.as_ref()?;
        let mut copies = self.receivers[target.index()].iter().zip(values);
        let is_bare = self.live_operations(region).next().is_none()
            && copies.all(|(&to, &from)| !self.is_needed(to) || self.shares_register(from, to));
        is_bare.then_some(self.exits[target.index()])
    }

    /// The values that the arms of an `If` give, if they are cheap enough to need no branch.
    pub fn predicable(&self, then: RegionId, otherwise: RegionId) -> Option<[&'a [Value]; 2]> {
        let values = |region: RegionId| {
            let exit = self.function[region].exit.as_ref()?;
            (exit.target == region).then_some(&exit.values[..])
        };
        let operations = self.live_operations(then).chain(self.live_operations(otherwise));
        for (i, operation) in operations.enumerate() {
            let is_cheap = match &operation.op {
                Op::Binary(BinaryOp::Div | BinaryOp::Rem) | Op::Unary(UnaryOp::Sqrt) => false,
                Op::Load(_) | Op::Store(_) => true,
                Op::Ptx(it) => it.updated == 0 && template::is_predicable(&it.text),
                op => op.is_pure(),
            };
            if !is_cheap || i == MAX_PREDICATED {
                return None;
            }
        }
        Some([values(then)?, values(otherwise)?])
    }

    /// Writes both arms in a row. Pure operations run whatever the condition is.
    fn predicate(
        &mut self,
        condition: (Register, bool),
        arms: [(RegionId, Guard); 2],
        values: [&[Value]; 2],
    ) {
        let function = self.function;
        let (region, location) = (self.region, self.location);
        // A guarded instruction writes straight over the value that the other arm gives.
        let mut preset: Vec<Value> = Vec::new();
        let mut selected = Vec::new();
        for (i, &result) in self.receivers[arms[0].0.index()].iter().enumerate() {
            if !self.is_needed(result) {
                continue;
            }
            let roots = values.map(|values| self.usage.root(values[i]));
            let is_inside = |side: usize| function[roots[side]].region == arms[side].0;
            let writer = (0..2).find(|&side| {
                is_inside(side)
                    && !is_inside(1 - side)
                    && !preset.contains(&roots[side])
                    && function.definition(roots[side]).is_some_and(|source| !source.op.is_pure())
            });
            let Some(side) = writer else {
                selected.push((result, values[0][i], values[1][i]));
                continue;
            };
            let (d, other) = (self.destination(result), self.operand(values[1 - side][i]));
            self.copy(d, other);
            self.assign(roots[side], d);
            preset.push(roots[side]);
        }

        for (arm, guard) in arms {
            for operation in self.live_operations(arm).collect::<Vec<_>>() {
                if !operation.op.is_pure() {
                    self.guard = guard;
                    // The assembler keeps a register that may be unset alive from the start.
                    for &result in operation.results.iter().filter(|x| !preset.contains(x)) {
                        let zero = Constant::from_bits(self.dtype(result), 0);
                        let d = self.destination(result);
                        self.copy(d, Operand::Immediate(zero));
                    }
                }
                self.operation(arm, operation);
                self.guard = Guard::Always;
            }
        }

        (self.region, self.location) = (region, location);
        for (result, x, y) in selected {
            let d = self.destination(result);
            self.select(d, condition, x, y);
        }
    }
}
