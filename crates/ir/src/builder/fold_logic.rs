//! Rewrites of truth values, comparisons, selections and floats. Each float rule is exact.

use super::Builder;
use crate::BinaryOp::{self, *};
use crate::{CompareOp, DType, Op, UnaryOp, Value};

impl Builder {
    pub(super) fn fold_unary(&mut self, op: UnaryOp, x: Value) -> Option<Value> {
        if op == UnaryOp::Abs && self.dtype(x).is_integer() && self.facts(x).min >= 0 {
            return Some(x);
        }
        let definition = self.function.definition(x)?;
        match (op, &definition.op, &definition.operands[..]) {
            (UnaryOp::Neg | UnaryOp::Not, Op::Unary(inner), &[source]) if *inner == op => {
                Some(source)
            }
            (UnaryOp::Not, &Op::Compare(inner), &[x, y]) => {
                let is_ordered = self.dtype(x).is_integer();
                match inner {
                    CompareOp::Eq => Some(self.compare(CompareOp::Ne, x, y)),
                    CompareOp::Ne => Some(self.compare(CompareOp::Eq, x, y)),
                    CompareOp::Lt => is_ordered.then(|| self.compare(CompareOp::Le, y, x)),
                    CompareOp::Le => is_ordered.then(|| self.compare(CompareOp::Lt, y, x)),
                }
            }
            _ => None,
        }
    }

    pub(super) fn fold_bool(&mut self, op: BinaryOp, x: Value, y: Value) -> Option<Value> {
        if x == y {
            return Some(if op == Xor { self.boolean(false) } else { x });
        }
        if self.are_complements(x, y) || self.are_complements(y, x) {
            return Some(self.boolean(op != And));
        }
        Some(match (op, self.function.integer(y)? == 1) {
            (And, true) | (Or | Xor, false) => x,
            (Xor, true) => self.unary(UnaryOp::Not, x),
            _ => y,
        })
    }

    /// Whether `y` has the form that the negation of `x` folds to.
    fn are_complements(&self, x: Value, y: Value) -> bool {
        let compared = |value, op| self.operands_of(value, &Op::Compare(op));
        let less = compared(x, CompareOp::Lt).filter(|it| self.dtype(it[0]).is_integer());
        self.operands_of(y, &Op::Unary(UnaryOp::Not)) == Some(&[x])
            || less.is_some_and(|it| compared(y, CompareOp::Le) == Some(&[it[1], it[0]]))
            || compared(x, CompareOp::Eq).is_some_and(|it| compared(y, CompareOp::Ne) == Some(it))
    }

    pub(super) fn fold_float(&mut self, op: BinaryOp, x: Value, y: Value) -> Option<Value> {
        let constant = self.function.constant(y)?.as_f64();
        let is_zero = constant == 0.0;
        match op {
            Mul | Div if constant == 1.0 => Some(x),
            Add if is_zero && constant.is_sign_negative() => Some(x),
            Sub if is_zero && constant.is_sign_positive() => Some(x),
            // The reciprocal of a power of two is exact.
            Div if constant.to_bits() << 12 == 0 && (1e-30..1e30).contains(&constant.abs()) => {
                let reciprocal = self.float(self.dtype(x), constant.recip());
                Some(self.binary(Mul, x, reciprocal))
            }
            _ => None,
        }
    }

    pub(super) fn fold_convert(&mut self, x: Value, to: DType) -> Option<Value> {
        if self.dtype(x).is_integer() && to.is_integer() {
            return self.fold_integer_convert(x, to);
        }
        // Widening a float loses nothing. Narrowing to 8 bits would saturate an infinity.
        let &[source] = self.operands_of(x, &Op::Convert)? else { return None };
        let middle = self.dtype(x);
        (self.dtype(source) == to
            && to.is_float()
            && middle.is_float()
            && (16..middle.bits()).contains(&to.bits()))
        .then_some(source)
    }

    pub(super) fn fold_select(&mut self, condition: Value, x: Value, y: Value) -> Option<Value> {
        if let Some(constant) = self.function.integer(condition) {
            return Some(if constant == 1 { x } else { y });
        }
        if x == y {
            return Some(x);
        }
        if let Some(&[inverse]) = self.operands_of(condition, &Op::Unary(UnaryOp::Not)) {
            return Some(self.select(inverse, y, x));
        }
        if self.dtype(x) != DType::Bool {
            return None;
        }
        let (op, inverted, other) = match [x, y].map(|arm| self.function.integer(arm)) {
            [Some(1), _] => (Or, false, y),
            [_, Some(0)] => (And, false, x),
            [Some(0), _] => (And, true, y),
            [_, Some(1)] => (Or, true, x),
            _ => return None,
        };
        let condition = if inverted { self.unary(UnaryOp::Not, condition) } else { condition };
        Some(self.binary(op, condition, other))
    }

    pub(super) fn fold_compare(&mut self, op: CompareOp, x: Value, y: Value) -> Option<Value> {
        if !self.dtype(x).is_integer() {
            return None;
        }
        if let Some(answer) = self.decide(op, x, y) {
            return Some(self.boolean(answer));
        }
        // Against a multiple of d, every constant from one multiple up to the next acts alike. So
        // the lanes of an aligned vector share one bounds test.
        if let (CompareOp::Lt, Some(constant)) = (op, self.function.integer(x))
            && let excess @ 1.. = constant.rem_euclid(self.facts(y).divisor.max(1).into())
            && constant >= 0
        {
            let multiple = self.integer(self.dtype(x), constant - excess);
            return Some(self.compare(op, multiple, y));
        }
        if let (CompareOp::Lt, Some(constant)) = (op, self.function.integer(y))
            && let lack @ 1.. = (-constant).rem_euclid(self.facts(x).divisor.max(1).into())
            && constant + lack <= self.dtype(x).range().1
        {
            let multiple = self.integer(self.dtype(x), constant + lack);
            return Some(self.compare(op, x, multiple));
        }
        if let (CompareOp::Lt, Some((rest, term))) = (op, self.as_exact(x, Add))
            && let Some(constant) = self.function.integer(term)
            && let unit = self.facts(rest).or(self.facts(y)).divisor.max(1)
            && let excess @ 1.. = constant.rem_euclid(unit.into())
            && self.facts(x).min - excess >= self.dtype(x).range().0
        {
            let multiple = self.binary_with(Add, rest, constant - excess);
            return Some(self.compare(op, multiple, y));
        }
        for (side, other, is_left) in [(x, y, true), (y, x, false)] {
            let compare = |builder: &mut Builder, side, other| match is_left {
                true => builder.compare(op, side, other),
                false => builder.compare(op, other, side),
            };
            let is_constant = |value| self.function.constant(value).is_some();
            // A truth value that was stored as a number comes back as itself.
            if let Some(&[condition, then, otherwise]) = self.operands_of(side, &Op::Select)
                && [then, otherwise, other].into_iter().all(is_constant)
            {
                let [then, otherwise] = [then, otherwise].map(|arm| compare(self, arm, other));
                return Some(self.select(condition, then, otherwise));
            }
            // The bounds tests of a tile differ in a constant, and share one subtraction this way.
            if let Some((rest, term)) = self.as_exact(side, Add)
                && is_constant(term)
            {
                let (kept, moved) = if is_constant(other) { (rest, term) } else { (term, rest) };
                if self.cannot_wrap(Sub, other, moved) {
                    let difference = self.binary(Sub, other, moved);
                    return Some(compare(self, kept, difference));
                }
            }
        }
        None
    }

    fn decide(&self, op: CompareOp, x: Value, y: Value) -> Option<bool> {
        let difference = match x == y {
            true => crate::Facts::exactly(0),
            false => crate::Facts::exact(Sub, &self.facts(x), &self.facts(y)),
        };
        let (min, max) = (difference.min, difference.max);
        let indivisible =
            |x, y| self.function.integer(y).is_some_and(|constant| !self.facts(x).allows(constant));
        match op {
            CompareOp::Lt => (max < 0 || min >= 0).then_some(max < 0),
            CompareOp::Le => (max <= 0 || min > 0).then_some(max <= 0),
            _ if min > 0 || max < 0 || indivisible(x, y) || indivisible(y, x) => {
                Some(op == CompareOp::Ne)
            }
            _ => (min == max).then_some(op == CompareOp::Eq),
        }
    }
}
