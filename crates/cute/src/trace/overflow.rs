//! The host's check that a 32-bit extent or index has not wrapped.
//!
//! The host repeats a computation on its own values. For an index that a kernel computes from its
//! block's and its thread's, it computes the greatest one in the grid.

use ferrocute_ir::{BinaryOp, Builder, DType, Function, LaunchRegister, Op, Operation, Value};

use super::hoist::{hoist, is_hoistable};
use super::{KernelTrace, Stamp, Trace, with};
use crate::Scalar;
use crate::value::Repr;

/// How many operations of a kernel's computation the host looks through.
const MAX_OPERATIONS: u32 = 48;
/// Arithmetic on an index whose constants have larger odd parts than this is taken for hashing,
/// which must wrap.
const MAX_FACTOR: i128 = 1 << 18;

/// What the host knows of an integer.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Known {
    /// Its value.
    Exactly,
    /// Its greatest value. It is not negative, and grows with the block's and the thread's index.
    Greatest,
    No,
}

pub(crate) fn known(scalar: Scalar) -> Known {
    with(|trace| {
        let value = trace.value(scalar);
        trace.kernel.as_ref().map_or(Known::Exactly, |kernel| known_in(kernel, value))
    })
}

fn known_in(kernel: &KernelTrace, value: Value) -> Known {
    let mut budget = MAX_OPERATIONS;
    match dependence(kernel, value, &mut budget) {
        Some(Dependence { is_uniform: true, .. }) => Known::Exactly,
        Some(Dependence { greatest: Some(..=MAX_FACTOR), .. }) => Known::Greatest,
        _ => Known::No,
    }
}

/// How a kernel's integer depends on the launch.
struct Dependence {
    /// Whether the host can compute it.
    is_uniform: bool,
    /// Its greatest value if each index, each of the host's values and each power of two were 1.
    /// `None` unless it is made of sums and products of integers that are not negative.
    greatest: Option<i128>,
}

/// The special register of the launch that a value is read from, if it is.
fn special_register(function: &Function, value: Value) -> Option<LaunchRegister> {
    let Op::Ptx(instruction) = &function.definition(value)?.op else { return None };
    instruction.properties.launch_register
}

/// Whether an operation's result grows with each operand, if none is negative.
fn is_monotonic(op: &Op) -> bool {
    matches!(op, Op::Binary(BinaryOp::Add | BinaryOp::Mul) | Op::Convert | Op::Assume(_))
}

fn dependence(kernel: &KernelTrace, value: Value, budget: &mut u32) -> Option<Dependence> {
    *budget = budget.checked_sub(1)?;
    let (function, facts) = (kernel.builder.function(), kernel.builder.facts(value));
    let leaf = |is_uniform, greatest| {
        Some(Dependence { is_uniform, greatest: (facts.min >= 0).then_some(greatest) })
    };
    if function.constant(value).is_some() {
        return leaf(true, facts.max >> facts.max.trailing_zeros().min(64));
    } else if kernel.origins.contains_key(&value) {
        return leaf(true, 1);
    } else if special_register(function, value).is_some() {
        return leaf(false, 1);
    }
    let Some(operation) = function.definition(value).filter(|it| is_hoistable(&it.op)) else {
        return leaf(false, facts.max);
    };
    let parts = operation.operands.iter().map(|&operand| dependence(kernel, operand, budget));
    let parts = parts.collect::<Option<Vec<_>>>()?;
    let is_uniform = parts.iter().all(|it| it.is_uniform);
    if !is_monotonic(&operation.op) || !function[operation.operands[0]].dtype.is_integer() {
        return leaf(is_uniform, if is_uniform { 1 } else { facts.max });
    }
    let combine = match operation.op {
        Op::Binary(BinaryOp::Mul) => i128::saturating_mul,
        _ => i128::saturating_add,
    };
    let greatest = parts.iter().map(|it| it.greatest).reduce(|x, y| Some(combine(x?, y?)))?;
    Some(Dependence { is_uniform, greatest })
}

impl Trace {
    /// The greatest value in the grid of an integer that is [`Known::Greatest`], as the host's
    /// `i64`.
    fn greatest(&mut self, value: Value) -> Value {
        let kernel = self.kernel.as_ref().expect("only a kernel has indices");
        let function = kernel.builder.function();
        if let Some(LaunchRegister { is_grid, is_index, axis }) = special_register(function, value)
        {
            let sizes = if is_grid { kernel.launch.grid } else { kernel.launch.block };
            let size = match sizes[axis].stored().repr() {
                Repr::Constant(constant) => self.host.constant(constant),
                Repr::Recorded(_, value) => value,
            };
            let size = self.host.convert(size, DType::I64);
            return self.host.binary_with(BinaryOp::Sub, size, is_index.into());
        }
        if let Some(same) = hoist(kernel, &mut self.host, value) {
            return self.host.convert(same, DType::I64);
        }
        let is_integer = |it: &Operation| function[it.operands[0]].dtype.is_integer();
        let operation =
            function.definition(value).filter(|it| is_monotonic(&it.op) && is_integer(it));
        match operation.cloned() {
            None => self.host.integer(DType::I64, kernel.builder.facts(value).max),
            Some(Operation { op: Op::Binary(op), operands, .. }) => {
                let [x, y] = [0, 1].map(|index| self.greatest(operands[index]));
                self.host.binary(op, x, y)
            }
            Some(Operation { operands, .. }) => self.greatest(operands[0]),
        }
    }

    /// Has the host check that an `i64` of the function with a stamp fits an `i32`.
    pub(super) fn check_fits(&mut self, stamp: Stamp, exact: Value) {
        if !self.checked.insert((stamp, exact, self.host.region())) {
            return;
        }
        let (value, what) = match self.kernel.as_ref().filter(|kernel| kernel.stamp == stamp) {
            None if !self.host.is_visible(exact) => return,
            None => (exact, "arithmetic on extents gives"),
            Some(kernel) if known_in(kernel, exact) == Known::Greatest => {
                (self.greatest(exact), "an index reaches")
            }
            Some(kernel) => match hoist(kernel, &mut self.host, exact) {
                Some(same) => (same, "arithmetic on extents gives"),
                None => return,
            },
        };
        let message = format!(
            "{what} %lld, and is used as an Int32 here; convert an operand with `Int64`, or with \
             `Uint32` if it is meant to wrap"
        );
        self.host.set_location(crate::fail::line());
        let holds = fits(&mut self.host, value);
        self.host.operation(Op::Require(message.into()), &[holds, value], &[]);
    }
}

fn fits(host: &mut Builder, value: Value) -> Value {
    let moved = host.binary_with(BinaryOp::Add, value, 1 << 31);
    let (moved, limit) = (host.convert(moved, DType::U64), host.integer(DType::U64, 1 << 32));
    host.compare(ferrocute_ir::CompareOp::Lt, moved, limit)
}
