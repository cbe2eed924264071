//! Finds loop-carried integers that are an invariant base plus an aligned offset.
//!
//! A pointer into the stages of a pipeline is a thread's own offset plus a multiple of the stage's
//! size. Carrying only that multiple shows its divisibility inside the loop, so that a swizzle of
//! the pointer acts on the base alone and leaves the loop.

use crate::{BinaryOp, Facts, Function, Op, Value};

/// The invariant base of a carried value, and the facts of its offset. `sources` are its initial
/// value and then its next ones.
pub(super) fn invariant_base(
    function: &Function,
    carried: Value,
    sources: &[Value],
) -> Option<(Value, Facts)> {
    let dtype = function[carried].dtype;
    if !dtype.is_integer() {
        return None;
    }
    let terms = |value| {
        let sum = function.definition(value).filter(|it| it.op == Op::Binary(BinaryOp::Add))?;
        Some([sum.operands[0], sum.operands[1]])
    };
    let rest = |source, fixed| {
        let (base, offset) = function.base_and_offset(source);
        let other = match terms(base) {
            _ if base == fixed => Facts::exactly(0),
            Some([x, y]) if x == fixed || y == fixed => {
                function[if x == fixed { y } else { x }].facts
            }
            _ => return None,
        };
        Some(Facts::exact(BinaryOp::Add, &other, &Facts::exactly(offset.into())).wrapped(dtype))
    };
    // What the initial value is made of is in scope before the loop.
    let start = function.base_and_offset(*sources.first()?).0;
    let mut candidates = [start].into_iter().chain(terms(start).into_iter().flatten());
    candidates.find_map(|fixed| {
        let mut all = sources.iter().map(|&source| rest(source, fixed));
        let first = all.next()??;
        let facts = all.try_fold(first, |facts, other| Some(facts.or(other?)))?;
        let is_better_aligned =
            facts.divisor.trailing_zeros() > function[fixed].facts.divisor.trailing_zeros();
        (is_better_aligned && function.constant(fixed).is_none()).then_some((fixed, facts))
    })
}
