//! Computes values of a kernel on the host, so that conditions on them are checked before the
//! launch.
//!
//! That works for a value which the kernel derives from its parameters and constants alone.

use ferrocute_ir::{Builder, DType, Op, Value};
use rustc_hash::FxHashMap;

use super::{KernelTrace, is_in_kernel, try_with, with};
use crate::{Int, Pred, Scalar};

/// How long a chain of a kernel's operations the host repeats to check a condition.
const MAX_DEPTH: u32 = 64;

/// Has the host check a condition, before the launch if this is a kernel. Returns false if the
/// condition depends on what only the kernel knows.
pub(crate) fn require_early(condition: Pred, message: &str, values: &[Int]) -> bool {
    let values = values.iter().map(|value| value.to(DType::I64));
    let operands: Vec<_> = [condition.into()].into_iter().chain(values).collect();
    let format = message.replace('%', "%%").replace("{}", "%lld");
    with(|trace| {
        let mut operands = trace.values(&operands);
        if let Some(kernel) = &trace.kernel {
            let mut hoisted = FxHashMap::default();
            let on_host = operands
                .iter()
                .map(|&it| hoist_within(kernel, &mut trace.host, it, &mut hoisted, MAX_DEPTH));
            let Some(on_host) = on_host.collect() else { return false };
            operands = on_host;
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
        let value = hoist(kernel, &mut trace.host, value)?;
        Some((Suspended(trace.kernel.take()), trace.scalar(value)))
    });
    work(moved.as_ref().map_or(scalar, |it| it.1))
}

/// Computes a value of the kernel on the host, if it can.
pub(super) fn hoist(kernel: &KernelTrace, host: &mut Builder, value: Value) -> Option<Value> {
    hoist_within(kernel, host, value, &mut FxHashMap::default(), MAX_DEPTH)
}

/// Whether the host can compute an operation of a kernel from its operands.
pub(super) fn is_hoistable(op: &Op) -> bool {
    op.is_pure() && !matches!(op, Op::Ptx(_) | Op::SharedBase | Op::SlotAddress(_))
}

/// [`hoist`] through at most `depth` operations. `hoisted` holds the values done so far.
fn hoist_within(
    kernel: &KernelTrace,
    host: &mut Builder,
    value: Value,
    hoisted: &mut FxHashMap<Value, Value>,
    depth: u32,
) -> Option<Value> {
    let function = kernel.builder.function();
    if let Some(&known) = kernel.origins.get(&value).or(hoisted.get(&value)) {
        return Some(known);
    }
    if let Some(constant) = function.constant(value) {
        return Some(host.constant(constant));
    }
    let operation = function.definition(value).filter(|it| is_hoistable(&it.op))?;
    let depth = depth.checked_sub(1)?;
    let operands =
        operation.operands.iter().map(|&it| hoist_within(kernel, host, it, hoisted, depth));
    let operands = operands.collect::<Option<Vec<_>>>()?;
    let result = host.operation(operation.op.clone(), &operands, &[function[value].dtype])[0];
    hoisted.insert(value, result);
    Some(result)
}
