//! Traces a host function on the fake arguments that a signature describes.

use ferrocute_ir::{Arch, DType, Diagnostic, Facts, Module};
use ferrocute_signature::{
    ArgumentSpec, DeviceKind, Extent, ParameterKind, Signature, StreamSpec, Stride, SymbolId,
    TensorSpec,
};
use rustc_hash::FxHashMap;

use crate::fail::{OrFail, catch};
use crate::trace::{TraceScope, with};
use crate::{Int, Layout, Memory, Pointer, Scalar, Stream, Tensor, ensure};

/// What a host function is given for one argument of its signature.
#[derive(Clone, Debug)]
#[non_exhaustive]
pub enum Argument {
    /// A tensor.
    Tensor(Tensor),
    /// A raw pointer.
    Pointer(Pointer),
    /// A number or a truth value.
    Scalar(Scalar),
    /// A symbolic or constant integer.
    Int(Int),
    /// A stream.
    Stream(Stream),
    /// None.
    None,
    /// Several arguments.
    Tuple(Vec<Argument>),
}

/// A traced host function and its kernels, after the passes.
#[derive(Clone, Debug)]
#[non_exhaustive]
pub struct Program {
    /// The code.
    pub module: Module,
    /// The signature, with the type of the result.
    pub signature: Signature,
    /// The names of the parameters, if [`expect_host_function`](crate::expect_host_function)
    /// named a function that was entered.
    pub names: Option<&'static [&'static str]>,
    /// What its author should know.
    pub warnings: Vec<String>,
}

/// Traces `function`, which gives the scalar that a call returns, if there is one.
pub fn trace(
    signature: Signature,
    arch: Arch,
    function: impl FnOnce(Vec<Argument>) -> Option<Scalar>,
) -> Result<Program, Diagnostic> {
    let scope = TraceScope::begin(arch);
    catch(|| {
        let result = function(arguments(&signature));
        with(|trace| {
            let values = trace.values(result.as_slice());
            ensure!(trace.host.depth() == 0, Scope, "a run-time branch or loop was never ended");
            let body = trace.host.region();
            trace.host.leave(body, &values);
        });
        let trace = scope.take();
        let host = trace.host.finish().optimized().or_fail();
        let signature = match host.result_types() {
            &[dtype] => signature.returning(dtype),
            _ => signature,
        };
        let module = Module { host, kernels: trace.kernels };
        let signature = if trace.places_by_use { placed(signature, &module) } else { signature };
        Program { module, signature, names: trace.names, warnings: Vec::from_iter(trace.warnings) }
    })
}

/// Lets kernels use the arguments that the signature puts on the CPU. If the program has a kernel,
/// its signature then has them on the GPU, except for those that the host code reads or writes.
pub fn place_arguments_by_use() {
    with(|trace| trace.places_by_use = true);
}

fn placed(signature: Signature, module: &Module) -> Signature {
    if module.kernels.is_empty() {
        return signature;
    }
    let uses = signature.parameters().into_iter().zip(module.parameter_uses());
    let uses: FxHashMap<_, _> = uses
        .filter(|(parameter, _)| matches!(parameter.kind, ParameterKind::Address { .. }))
        .map(|(parameter, uses)| (parameter.name, uses))
        .collect();
    signature.with_devices(|path, device| match (device, uses[path]) {
        (DeviceKind::Host, (true, true)) => crate::refuse!(Scope,
            "both the host code and a kernel use the memory of `{path}`, which on a GPU only \
             kernels can reach"; "read and write it in kernels alone"),
        (DeviceKind::Host, (true, false)) => DeviceKind::Host,
        _ => DeviceKind::Gpu,
    })
}

fn arguments(signature: &Signature) -> Vec<Argument> {
    let mut parameters = with(|trace| {
        let parameters = signature.parameters().into_iter().map(|parameter| {
            let value = trace.host.parameter(parameter.dtype);
            match parameter.kind {
                ParameterKind::Symbol { divisibility, min, max } => {
                    trace.host.promise(value, Facts::new(min.into(), max.into(), divisibility));
                }
                ParameterKind::Address { alignment } => {
                    trace.host.promise(value, Facts::multiple_of(parameter.dtype, alignment));
                    trace.paths.insert(value, parameter.name);
                }
                ParameterKind::EnvironmentStream => {
                    trace.environment_stream = Some(trace.scalar(value));
                }
                _ => {}
            }
            trace.scalar(value)
        });
        parameters.collect::<Vec<_>>().into_iter()
    });
    let symbols = parameters.by_ref().take(signature.symbols().len()).map(Scalar::to_int).collect();
    let mut fakes = FakeArguments { symbols, parameters };
    signature.arguments().iter().map(|argument| fakes.argument(&argument.spec)).collect()
}

struct FakeArguments {
    symbols: Vec<Int>,
    parameters: std::vec::IntoIter<Scalar>,
}

impl FakeArguments {
    fn argument(&mut self, spec: &ArgumentSpec<SymbolId>) -> Argument {
        match spec {
            ArgumentSpec::Tensor(tensor) => {
                let pointer = Pointer::new(self.next(), tensor.dtype, memory(tensor.device));
                Argument::Tensor(Tensor::new(pointer, self.layout(tensor)))
            }
            ArgumentSpec::Pointer(pointer) => {
                Argument::Pointer(Pointer::new(self.next(), pointer.dtype, memory(pointer.device)))
            }
            ArgumentSpec::Scalar(_) => Argument::Scalar(self.next()),
            ArgumentSpec::Symbol(symbol) => Argument::Int(self.symbols[symbol.index()]),
            ArgumentSpec::Constant(value) => Argument::Int((*value).into()),
            ArgumentSpec::Stream(StreamSpec::Environment) => Argument::Stream(Stream::current()),
            ArgumentSpec::Stream(StreamSpec::Explicit) => {
                Argument::Stream(Stream::from_handle(self.next()))
            }
            ArgumentSpec::None => Argument::None,
            ArgumentSpec::Tuple(items) => {
                Argument::Tuple(items.iter().map(|item| self.argument(item)).collect())
            }
            _ => crate::refuse!(Unsupported, "the tracer has no value for the argument {spec:?}"),
        }
    }

    fn next(&mut self) -> Scalar {
        self.parameters.next().expect("the signature has a parameter for each value")
    }

    fn layout(&self, tensor: &TensorSpec<SymbolId>) -> Layout {
        let symbol = |id: &SymbolId| self.symbols[id.index()];
        let shape = tensor.shape.iter().map(|extent| match extent {
            Extent::Static(extent) => Int::from(*extent),
            Extent::Symbol(id) => symbol(id),
        });
        let strides = tensor.strides.iter().map(|stride| match stride {
            Stride::Static(stride) => Int::from(*stride),
            Stride::Symbol(id) => symbol(id),
            Stride::Product { factor, symbols } => {
                let product = symbols.iter().map(symbol).fold(Int::from(*factor), |x, y| x * y);
                // A program that multiplies it by an index must get 64 bits.
                product.to(DType::I64).to_int()
            }
        });
        Layout::new(shape.collect::<Vec<_>>(), strides.collect::<Vec<_>>()).or_fail()
    }
}

fn memory(device: DeviceKind) -> Memory {
    match device {
        DeviceKind::Gpu => Memory::Global,
        DeviceKind::Host => Memory::Host,
    }
}
