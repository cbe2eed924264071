//! What must hold of a module before its host function is lowered.

use ferrocute_ir::{Code, DType, Diagnostic, Function, Module, Op, Operation, Space};

use super::{HostCode, dlpack_dtype, operations};
use crate::Signature;

pub(super) fn check(signature: &Signature, module: &Module) -> Result<(), Diagnostic> {
    let host = &module.host;
    let expected: Vec<_> = signature.parameters().iter().map(|parameter| parameter.dtype).collect();
    let given = dtypes(host, host.parameters());
    if given != expected || host.result_types() != signature.result().as_slice() {
        let message = format!(
            "the host function is {given:?} -> {:?}, but its signature {signature} needs \
             {expected:?} -> {:?}",
            host.result_types(),
            signature.result().as_slice()
        );
        return Err(Diagnostic::new(Code::Internal, message));
    }
    if let Some(dtype) = signature.result().filter(|dtype| dtype.converts_by_bits()) {
        let message = format!("a function cannot return {dtype}");
        return Err(Diagnostic::new(Code::Unsupported, message).with_help("convert it to f32"));
    }
    for leaf in signature.leaves() {
        if let Some(tensor) = leaf.spec.as_tensor().filter(|it| dlpack_dtype(it.dtype).is_none()) {
            let message = format!("argument `{}`: DLPack has no {}", leaf.path, tensor.dtype);
            return Err(Diagnostic::new(Code::Unsupported, message));
        }
    }

    let (mut counted, mut stack) = (vec![false; host.slot_count()], 0);
    operations(host).try_for_each(|operation| {
        if let Op::SlotAddress(slot) = operation.op
            && !std::mem::replace(&mut counted[slot.index()], true)
        {
            stack += host[slot].bytes as usize + host[slot].align.saturating_sub(16) as usize;
        }
        let outcome = check_operation(module, operation).and_then(|()| check_stack(stack));
        outcome.map_err(|fault| fault.at(operation.location))
    })
}

fn dtypes(function: &Function, values: &[ferrocute_ir::Value]) -> Vec<DType> {
    values.iter().map(|&value| function[value].dtype).collect()
}

fn check_stack(bytes: usize) -> Result<(), Diagnostic> {
    let limit = HostCode::MAX_STACK_BYTES;
    if bytes <= limit {
        return Ok(());
    }
    let message = format!("the host code needs {bytes} bytes of stack, and the limit is {limit}");
    Err(Diagnostic::new(Code::Limit, message).with_help("pass large buffers as host tensors"))
}

fn check_operation(module: &Module, operation: &Operation) -> Result<(), Diagnostic> {
    let host = &module.host;
    let kernel_only = |what: &str| {
        Err(Diagnostic::new(Code::Scope, format!("{what} works only in a kernel, not on the host")))
    };
    match &operation.op {
        Op::Ptx(instruction) => kernel_only(&format!("`{}`", instruction.name)),
        Op::SharedBase
        | Op::Load(Space::Shared | Space::Cluster)
        | Op::Store(Space::Shared | Space::Cluster) => kernel_only("shared memory"),
        Op::Print(format) => check_format(format, &dtypes(host, &operation.operands)),
        Op::Require(format) => check_format(format, &dtypes(host, &operation.operands[1..])),
        Op::Launch(index, _) => {
            let (kernel, all) = (module.kernels.get(*index as usize), &operation.operands);
            let arguments =
                kernel.map_or(&all[Op::LAUNCH_OPERANDS..], |it| it.split_operands(all).0);
            let given = dtypes(host, arguments);
            if kernel.is_some_and(|it| dtypes(&it.function, it.function.parameters()) == given) {
                return Ok(());
            }
            let message = format!("there is no kernel {index} that takes {given:?}");
            Err(Diagnostic::new(Code::Internal, message))
        }
        _ => Ok(()),
    }
}

/// The C library trusts a format, so one that would take a number for an address is refused.
fn check_format(format: &str, values: &[DType]) -> Result<(), Diagnostic> {
    let mut values = values.iter();
    let mut rest = format;
    let mut fits = true;
    while let Some((_, after)) = rest.split_once('%') {
        if let Some(after) = after.strip_prefix('%') {
            rest = after;
            continue;
        }
        let mut letters = after.trim_start_matches(|c| "0123456789+-#. hl".contains(c)).chars();
        fits &= match (letters.next(), values.next()) {
            (Some(letter), Some(DType::F64)) => "aAeEfFgG".contains(letter),
            (Some(letter), Some(dtype)) => dtype.is_integer() && "cdiouxXp".contains(letter),
            _ => false,
        };
        rest = letters.as_str();
    }
    if fits && values.next().is_none() {
        return Ok(());
    }
    let message = format!("the format {format:?} needs one fitting conversion for each value");
    Err(Diagnostic::new(Code::Value, message))
}
