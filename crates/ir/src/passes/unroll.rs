//! Chooses the loops to unroll. [`replay`](super::replay) unrolls them.

use rustc_hash::FxHashMap;

use super::constants::constant_parameters;
use super::rotate::{Rotation, rotation};
use crate::flow::Sources;
use crate::{
    Code, Constant, Diagnostic, Function, Op, Operation, Origin, RegionId, Space, Unroll, Value,
};

/// A loop that comes to no more operations than this is unrolled, since folding then pays for it.
const SMALL: u128 = 256;
/// A loop that indexes a register tensor is unrolled up to this many operations. Past that the
/// tensor is too large for registers anyway.
const LARGE: u128 = 1 << 18;

/// What a replay changes, besides the slots that it promotes.
#[derive(Default)]
pub(super) struct Plan {
    /// For each loop body, the most iterations for which it is unrolled.
    limits: Vec<Option<u128>>,
    pub(super) unrolls_any: bool,
    /// Whether loops with [`Unroll::By`] are unrolled by their factors.
    is_partial: bool,
    /// The parameters of loops that are the same constant in every iteration.
    pub(super) constants: FxHashMap<Value, Constant>,
    /// The slots that get several copies.
    pub(super) rotation: Rotation,
}

impl Plan {
    pub(super) fn new(function: &Function) -> Self {
        let sources = Sources::new(function);
        let indexing = register_indices(function, &sources);
        let mut plan = Plan { limits: vec![None; function.region_count()], ..Plan::default() };
        plan.measure(function, function.body(), &indexing);
        function.walk(function.body(), &mut |_, operation| {
            if let Op::Loop(body) = operation.op
                && ends_at_second_test(function, body, &sources)
            {
                (plan.limits[body.index()], plan.unrolls_any) = (Some(2), true);
            }
        });
        plan
    }

    /// The plan of the last replay, if it has work to do: it unrolls loops by the factors that they
    /// name, and replaces the carried values that are constant.
    pub(super) fn last(function: &Function) -> Option<Self> {
        let has_factor = |it: &Operation| matches!(it.op, Op::For(_, Unroll::By(2..)));
        let is_partial = function.find(function.body(), &has_factor).is_some();
        let constants: FxHashMap<_, _> = constant_parameters(function).into_iter().collect();
        let has_work = is_partial || !constants.is_empty();
        has_work.then_some(Plan { is_partial, constants, ..Plan::default() })
    }

    /// The plan that gives copies to the slots which a later iteration still uses, if there are any.
    pub(super) fn rotating(function: &Function) -> Option<Self> {
        let rotation = rotation(function);
        (!rotation.is_empty()).then_some(Plan { rotation, ..Plan::default() })
    }

    /// How many iterations each pass of a loop with this setting runs, if it is more than one.
    pub(super) fn factor(&self, unroll: Unroll) -> Option<u16> {
        match unroll {
            Unroll::By(factor @ 2..) if self.is_partial => Some(factor),
            _ => None,
        }
    }

    pub(super) fn unrolls(&self, body: RegionId, iterations: u128) -> bool {
        let limit = self.limits.get(body.index()).copied().flatten();
        iterations == 0 || limit.is_some_and(|limit| iterations <= limit)
    }

    /// Sets the limits under a region, and gives its size once unrolled.
    fn measure(&mut self, function: &Function, region: RegionId, indexing: &[bool]) -> u128 {
        let mut total: u128 = 1;
        for operation in function.operations_of(region) {
            let inner = operation.op.regions().map(|inner| self.measure(function, inner, indexing));
            let mut size = inner.fold(1, u128::saturating_add);
            if let Op::For(body, unroll) = operation.op {
                let indexes = function[body].parameters.iter().any(|it| indexing[it.index()]);
                let limit = match unroll {
                    Unroll::Full => u128::MAX,
                    Unroll::Never => 1,
                    Unroll::By(factor) if !indexes => factor.max(1).into(),
                    Unroll::Auto | Unroll::By(_) => {
                        (if indexes { LARGE } else { SMALL } / size).max(1)
                    }
                };
                self.limits[body.index()] = Some(limit);
                let count = iterations(function, &operation.operands);
                if let Some(count) = count.filter(|&count| count <= limit) {
                    self.unrolls_any = true;
                    size = size.saturating_mul(count.max(1));
                }
            }
            total = total.saturating_add(size);
        }
        total
    }
}

/// How often a loop with these operands runs, if its bounds are constants.
pub(super) fn iterations(function: &Function, operands: &[Value]) -> Option<u128> {
    let [start, stop, step] = [0, 1, 2].map(|index| function.integer(operands[index]));
    let step = u128::try_from(step?).ok().filter(|&step| step > 0)?;
    Some(u128::try_from(stop? - start?).unwrap_or(0).div_ceil(step))
}

/// Whether a `while` loop runs at most once: every iteration sets the same constants, with which
/// the test at its head leaves it. A scheduler that gives each block one tile makes such a loop.
fn ends_at_second_test(function: &Function, body: RegionId, sources: &Sources) -> bool {
    let mut known: FxHashMap<Value, Constant> = FxHashMap::default();
    for &carried in &function[body].parameters {
        if let [_initial, next, others @ ..] = sources.of(carried)
            && others.iter().all(|other| other == next)
        {
            known.extend(function.constant(*next).map(|constant| (carried, constant)));
        }
    }
    for Operation { op, operands, results, .. } in function.operations_of(body) {
        let constant = |value: &Value| function.constant(*value).or(known.get(value).copied());
        let constants: Option<Vec<_>> = operands.iter().map(constant).collect();
        match (op, constants.as_deref(), &results[..]) {
            (&Op::If(then, otherwise), Some([holds]), _) => {
                let id = if holds.bits() == 1 { then } else { otherwise };
                let arm = &function[id];
                return arm.operations.iter().all(|&op| function[op].op.is_pure())
                    && arm.exit.as_ref().is_some_and(|it| ![id, body].contains(&it.target));
            }
            _ if op.regions().next().is_some() => return false,
            (_, Some(constants), &[result]) if op.is_pure() => {
                let value = Constant::evaluate(op, constants, function[result].dtype);
                known.extend(value.map(|value| (result, value)));
            }
            _ => {}
        }
    }
    false
}

/// Marks the values from which the address of an access to a slot is computed.
fn register_indices(function: &Function, sources: &Sources) -> Vec<bool> {
    let mut work = Vec::new();
    function.walk(function.body(), &mut |_, operation| {
        if let Op::Load(Space::Local) | Op::Store(Space::Local) = operation.op {
            work.push(operation.operands[0]);
        }
    });
    let holders = function.holders();
    let mut marked = vec![false; function.value_count()];
    while let Some(value) = work.pop() {
        if std::mem::replace(&mut marked[value.index()], true) {
            continue;
        }
        work.extend(sources.of(value));
        let op = match function[value].origin {
            Origin::Result(op) => Some(op),
            Origin::Parameter => holders[function[value].region.index()],
            Origin::Constant(_) => None,
        };
        match op.map(|op| &function[op]) {
            Some(Operation { op: Op::For(..), operands, .. }) => work.extend(&operands[..3]),
            Some(Operation { op, operands, .. }) if op.is_pure() || matches!(op, Op::If(..)) => {
                work.extend(operands);
            }
            _ => {}
        }
    }
    marked
}

/// Refuses a loop that had to be unrolled but whose bounds never became constants.
pub(super) fn check_none_left(function: &Function) -> Result<(), Diagnostic> {
    let is_left = |it: &Operation| matches!(it.op, Op::For(_, Unroll::Full));
    let Some(left) = function.find(function.body(), &is_left) else { return Ok(()) };
    let message = "this loop cannot be unrolled fully: its bounds are known only at run time";
    Err(Diagnostic::new(Code::Value, message).at(left.location).with_help("give it static bounds"))
}
