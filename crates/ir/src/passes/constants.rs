//! Conditional constant propagation: finds carried integers that never leave their first value.
//!
//! The builder cannot see this, since it meets a loop's parameter before the values that come back
//! to it. A counter that each iteration raises and then resets is one, and the branch on it goes.

use smallvec::SmallVec;

use crate::{Constant, Function, Op, Operation, RegionId, Value};

/// The analysis gives up after this many sweeps over the function, which keeps it linear.
const MAX_SWEEPS: usize = 8;

/// The lattice value of an integer: what the sweeps have found of it so far.
#[derive(Clone, Copy, PartialEq)]
enum Lattice {
    Nothing,
    Only(Constant),
    Several,
}

/// The parameters of loops that are constant, each with its value.
pub(super) fn constant_parameters(function: &Function) -> Vec<(Value, Constant)> {
    let (receivers, mut carried) = (function.receivers(), Vec::new());
    function.walk(function.body(), &mut |_, operation| {
        if let Op::For(body, _) | Op::Loop(body) = operation.op {
            let parameters = receivers[body.index()].iter().copied();
            carried.extend(parameters.filter(|&it| !function[it].dtype.is_float()));
        }
    });
    let seen = vec![Lattice::Nothing; function.value_count()];
    let mut analysis = Analysis { function, receivers, seen, has_changed: false };
    function.parameters().iter().for_each(|&it| analysis.meet(it, Lattice::Several));
    for _ in 0..MAX_SWEEPS {
        if carried.is_empty() {
            break;
        }
        analysis.has_changed = false;
        analysis.region(function.body());
        carried.retain(|&it| analysis.of(it) != Lattice::Several);
        if !analysis.has_changed {
            let constant = |value: Value| match analysis.of(value) {
                Lattice::Only(constant) => Some((value, constant)),
                _ => None,
            };
            return carried.into_iter().filter_map(constant).collect();
        }
    }
    Vec::new()
}

struct Analysis<'f> {
    function: &'f Function,
    receivers: Vec<&'f [Value]>,
    seen: Vec<Lattice>,
    has_changed: bool,
}

impl Analysis<'_> {
    fn of(&self, value: Value) -> Lattice {
        match self.function.constant(value) {
            _ if self.function[value].dtype.is_float() => Lattice::Several,
            Some(constant) => Lattice::Only(constant),
            None => self.seen[value.index()],
        }
    }

    fn meet(&mut self, value: Value, other: Lattice) {
        let seen = &mut self.seen[value.index()];
        if other != Lattice::Nothing && other != *seen && *seen != Lattice::Several {
            *seen = if *seen == Lattice::Nothing { other } else { Lattice::Several };
            self.has_changed = true;
        }
    }

    fn pass(&mut self, from: &[Value], to: &[Value]) {
        from.iter().zip(to).for_each(|(&from, &to)| self.meet(to, self.of(from)));
    }

    fn region(&mut self, region: RegionId) {
        let function = self.function;
        function[region].operations.iter().for_each(|&id| self.operation(&function[id]));
        if let Some(exit) = &function[region].exit {
            self.pass(&exit.values, self.receivers[exit.target.index()]);
        }
    }

    fn operation(&mut self, Operation { op, operands, results, .. }: &Operation) {
        match *op {
            Op::If(then, otherwise) => match self.of(operands[0]) {
                Lattice::Nothing => {}
                Lattice::Only(holds) => {
                    self.region(if holds.bits() == 1 { then } else { otherwise })
                }
                Lattice::Several => [then, otherwise].into_iter().for_each(|arm| self.region(arm)),
            },
            Op::For(body, _) => {
                self.meet(self.function[body].parameters[0], Lattice::Several);
                self.pass(&operands[3..], self.receivers[body.index()]);
                self.region(body);
                self.pass(self.receivers[body.index()], results);
            }
            Op::Loop(body) => {
                self.pass(operands, self.receivers[body.index()]);
                self.region(body);
            }
            Op::Scope(body) => self.region(body),
            _ => results.iter().for_each(|&it| self.meet(it, self.evaluate(op, operands, it))),
        }
    }

    fn evaluate(&self, op: &Op, operands: &[Value], result: Value) -> Lattice {
        let dtype = self.function[result].dtype;
        if !op.is_pure() || dtype.is_float() {
            return Lattice::Several;
        }
        if *op == Op::Select
            && let Lattice::Only(holds) = self.of(operands[0])
        {
            return self.of(operands[if holds.bits() == 1 { 1 } else { 2 }]);
        }
        let mut constants = SmallVec::<[_; 4]>::new();
        for &operand in operands {
            match self.of(operand) {
                Lattice::Only(constant) => constants.push(constant),
                other => return other,
            }
        }
        Constant::evaluate(op, &constants, dtype).map_or(Lattice::Several, Lattice::Only)
    }
}
