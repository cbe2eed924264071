//! Conditions that must hold at run time.

use ferrocute_ir::{Builder, DType, Op, Value};
use rustc_hash::FxHashMap;

use super::{KernelTrace, is_in_kernel, try_with, with};
use crate::control::when;
use crate::{Int, Pred, Printer, Scalar, ensure, gpu, refuse};

/// How long a chain of a kernel's operations the host repeats to check a condition.
const MAX_REPEATED_DEPTH: u32 = 64;

/// Demands a condition. Each `{}` in the message stands for one of the values, at most four.
///
/// If it is known to be false, compiling fails. On the host, and at the top level of a kernel if
/// it depends only on the host's values, the call ends with a `ValueError` before the launch.
/// Otherwise the thread prints the message and stops the kernel.
pub fn require(condition: impl Into<Pred>, message: &str, values: &[Int]) {
    let condition = condition.into();
    let pieces: Vec<_> = message.split("{}").collect();
    ensure!(
        pieces.len() == values.len() + 1 && values.len() <= Op::MAX_REQUIRE_VALUES,
        Value,
        "the message {message:?} needs one {{}} for each value, and at most {} values",
        Op::MAX_REQUIRE_VALUES
    );
    if condition.as_static() == Some(true) {
        return;
    }
    let is_always_reached = !super::is_tracing() || with(|trace| trace.builder().depth() == 0);
    if condition.as_static() == Some(false) && is_always_reached {
        let shown = values.iter().zip(&pieces[1..]).map(|(value, text)| format!("{value}{text}"));
        refuse!(Value, "{}{}", pieces[0], shown.collect::<String>());
    }
    if (is_always_reached || !is_in_kernel()) && require_early(condition, message, values) {
        return;
    }
    when(!condition, || {
        let mut printer = Printer::new();
        printer.text(&place()).text(pieces[0]);
        for (value, text) in values.iter().zip(&pieces[1..]) {
            printer.value(value).text(text);
        }
        printer.text("\n").print();
        gpu::trap();
    });
}

/// Has the host check a condition, before the launch if this is a kernel. Fails to if the condition
/// depends on what only the kernel knows.
pub(crate) fn require_early(condition: Pred, message: &str, values: &[Int]) -> bool {
    let values = values.iter().map(|value| value.to(DType::I64));
    let operands: Vec<_> = [condition.into()].into_iter().chain(values).collect();
    let format = message.replace('%', "%%").replace("{}", "%lld");
    with(|trace| {
        let mut operands: Vec<_> = operands.into_iter().map(|it| trace.value(it)).collect();
        if let Some(kernel) = &trace.kernel {
            let mut repeated = FxHashMap::default();
            for operand in &mut operands {
                match repeat(kernel, &mut trace.host, *operand, &mut repeated) {
                    Some(value) => *operand = value,
                    None => return false,
                }
            }
        }
        trace.host.operation(Op::Require(format.into()), &operands, &[]);
        true
    })
}

/// Computes with a scalar on the host if the host knows it, even while a kernel is being traced.
pub(crate) fn on_host<T>(scalar: Scalar, work: impl FnOnce(Scalar) -> T) -> T {
    /// The kernel, which becomes current again when this is dropped.
    struct Suspended(Option<KernelTrace>);

    impl Drop for Suspended {
        fn drop(&mut self) {
            try_with(|trace| trace.kernel = self.0.take());
        }
    }

    if !is_in_kernel() {
        return work(scalar);
    }
    let moved = with(|trace| {
        let value = trace.value(scalar);
        let kernel = trace.kernel.as_ref()?;
        let value = repeat(kernel, &mut trace.host, value, &mut Default::default())?;
        Some((Suspended(trace.kernel.take()), trace.scalar(value)))
    });
    work(moved.as_ref().map_or(scalar, |it| it.1))
}

/// The current line as the start of a message.
fn place() -> String {
    let line = crate::fail::line();
    let file = line.file_name().replace(['{', '}'], "_");
    if line.line == 0 { String::new() } else { format!("{file}:{}: ", line.line) }
}

/// Computes a value of the kernel on the host.
pub(super) fn repeat(
    kernel: &KernelTrace,
    host: &mut Builder,
    value: Value,
    repeated: &mut FxHashMap<Value, Value>,
) -> Option<Value> {
    repeat_within(kernel, host, value, repeated, MAX_REPEATED_DEPTH)
}

/// Whether the host can compute an operation of a kernel from its operands.
pub(super) fn is_repeatable(op: &Op) -> bool {
    op.is_pure() && !matches!(op, Op::Ptx(_) | Op::SharedBase | Op::SlotAddress(_))
}

fn repeat_within(
    kernel: &KernelTrace,
    host: &mut Builder,
    value: Value,
    repeated: &mut FxHashMap<Value, Value>,
    depth: u32,
) -> Option<Value> {
    let function = kernel.builder.function();
    if let Some(&known) = kernel.origins.get(&value).or(repeated.get(&value)) {
        return Some(known);
    }
    if let Some(constant) = function.constant(value) {
        return Some(host.constant(constant));
    }
    let operation = function.definition(value).filter(|it| is_repeatable(&it.op))?;
    let depth = depth.checked_sub(1)?;
    let operands =
        operation.operands.iter().map(|&it| repeat_within(kernel, host, it, repeated, depth));
    let operands = operands.collect::<Option<Vec<_>>>()?;
    let result = host.operation(operation.op.clone(), &operands, &[function[value].dtype])[0];
    repeated.insert(value, result);
    Some(result)
}
