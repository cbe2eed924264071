//! Compiles the library's operations that a manifest names. The names of a signature's arguments,
//! and of the constants, are those of the operation's parameters.

use ferrocute_cute::{Argument, Stream, ensure};
use ferrocute_kernels::operation::{self, Constant, Operation, Parameter, Value};

use crate::{Compiled, Options, Signature, compile_with};

/// Other spellings of a kernel and of a constant, with the names that they stand for.
const ALIASES: [(&str, &str); 2] = [("Attention", "attention"), ("causal", "is_causal")];
/// The kernels whose arguments can also be listed in their parameters' order, under any names.
const POSITIONAL: [&str; 5] = ["matmul", "TensorOpGemm", "HopperGemm", "elementwise", "attention"];

fn spellings(name: &'static str) -> impl Iterator<Item = &'static str> {
    ALIASES.into_iter().filter(move |it| it.1 == name).map(|it| it.0).chain([name])
}

/// Each operation, under each name that a manifest can give it.
pub(super) fn kernels() -> Vec<(&'static str, &'static Operation)> {
    operation::ALL.iter().flat_map(|&it| spellings(it.name).map(move |name| (name, it))).collect()
}

/// The names of the constants that an operation can be given.
pub(super) fn constants(operation: &Operation) -> Vec<&'static str> {
    let constants = operation.kernel_parameters().filter(|it| it.kind.is_constant());
    constants.flat_map(|it| spellings(it.name)).collect()
}

/// Gives the arguments of a [`POSITIONAL`] kernel its parameters' names. The required tensors come
/// first, and each further argument is the next optional tensor or number. A signature that names
/// an optional parameter before that is not in this order, and stays as it is.
fn name_by_position(operation: &Operation, arguments: &mut [(&str, Argument)]) {
    let passed = operation.kernel_parameters().filter(|it| !it.kind.is_constant());
    let (required, mut optional): (Vec<&Parameter>, Vec<_>) =
        passed.partition(|it| !it.is_optional);
    let is_in = |parameters: &[&Parameter], name| parameters.iter().any(|it| it.name == name);
    let (first, rest) = arguments.split_at_mut(required.len().min(arguments.len()));
    if first.iter().any(|it| is_in(&optional, it.0)) && rest.iter().any(|it| is_in(&required, it.0))
    {
        return;
    }
    first.iter_mut().zip(required).for_each(|(argument, parameter)| argument.0 = parameter.name);
    for (name, argument) in rest.iter_mut().filter(|it| !matches!(it.1, Argument::None)) {
        let is_tensor = matches!(argument, Argument::Tensor(_));
        if let Some(index) = optional.iter().position(|it| it.kind.is_tensor() == is_tensor) {
            *name = optional.remove(index).name;
        }
    }
}

/// Compiles an operation for a signature, whose last argument may be a stream.
pub(super) fn compile(
    operation: &Operation,
    signature: &Signature,
    constants: &[(String, Constant)],
    options: Options,
) -> Result<Compiled, String> {
    let compiled = compile_with(operation.name, signature.clone(), options, |mut arguments| {
        let stream = match arguments.pop_if(|it| matches!(it, Argument::Stream(_))) {
            Some(Argument::Stream(stream)) => stream,
            _ => Stream::current(),
        };
        ensure!(signature.result().is_none(), Type, "`{}` returns nothing", operation.name);
        let names = signature.arguments().iter().map(|it| it.name.as_str());
        let mut arguments = Vec::from_iter(names.zip(arguments));
        if POSITIONAL.contains(&operation.name) {
            name_by_position(operation, &mut arguments);
        }
        let traced = arguments.into_iter().map(|(name, it)| (name, Value::Traced(it)));
        let constants = constants.iter().map(|(name, constant)| {
            let name = ALIASES.iter().find(|it| it.0 == name).map_or(name.as_str(), |it| it.1);
            (name, Value::Constant(constant.clone()))
        });
        operation.launch(&Vec::from_iter(traced.chain(constants)), stream);
        None
    });
    // The manifest's line says more than one of the library's.
    compiled.map_err(|mut fault| {
        fault.location = None;
        fault.to_string()
    })
}
