//! Removes the divisions that a branch's condition decides.
//!
//! An integer index into a layout of several modes is divided by each extent. Under a bounds test
//! `index < extent`, the quotient is 0 and the remainder is the index. The builder cannot fold
//! that, since what it knows of a value must hold on every path.

use rustc_hash::FxHashSet;

use crate::{BinaryOp, CompareOp, Function, Op, RegionId, Value};

impl Function {
    /// Replaces `x % y` by `x | x` and `x / y` by `x ^ x` in the branches where `0 <= x < y`.
    /// `less` holds each pair of which the first is known to be less than the second here.
    pub(super) fn fold_divisions_in(&mut self, region: RegionId, less: &mut FxHashSet<[Value; 2]>) {
        for index in 0..self[region].operations.len() {
            let id = self[region].operations[index];
            match (&self[id].op, &self[id].operands[..]) {
                (&Op::Binary(op @ (BinaryOp::Div | BinaryOp::Rem)), &[x, y])
                    if less.contains(&[x, y])
                        && self[x].dtype.is_integer()
                        && self[x].facts.min >= 0 =>
                {
                    let operation = &mut self.operations[id.index()];
                    let op = if op == BinaryOp::Rem { BinaryOp::Or } else { BinaryOp::Xor };
                    (operation.op, operation.operands[1]) = (Op::Binary(op), x);
                }
                (&Op::If(then, otherwise), &[condition]) => {
                    let mut added = self.bounds_tests(condition);
                    added.retain(|&pair| less.insert(pair));
                    self.fold_divisions_in(then, less);
                    added.iter().for_each(|pair| _ = less.remove(pair));
                    self.fold_divisions_in(otherwise, less);
                }
                (op, _) => op.regions().for_each(|inner| self.fold_divisions_in(inner, less)),
            }
        }
    }

    /// The operands of the tests `x < y` that hold where a condition does. It looks at a few terms
    /// of a conjunction, which keeps the pass linear.
    fn bounds_tests(&self, condition: Value) -> Vec<[Value; 2]> {
        let (mut terms, mut pairs) = (vec![condition], Vec::new());
        for index in 0..8 {
            let Some(term) = terms.get(index).and_then(|&it| self.definition(it)) else { continue };
            match (&term.op, &term.operands[..]) {
                (Op::Binary(BinaryOp::And), both) => terms.extend(both),
                (Op::Compare(CompareOp::Lt), &[x, y]) => pairs.push([x, y]),
                _ => {}
            }
        }
        pairs
    }
}
