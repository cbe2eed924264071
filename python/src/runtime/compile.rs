//! Compiles a Python function: makes a signature of its example arguments, and traces its body.

use ferrocute::promotion::DivmodSemantics;
use ferrocute::{Argument, ArgumentSpec, Number as Traced, Options, Scalar, Signature, refuse};
use ferrocute::{DType, StreamSpec};
use ferrocute_aot::Literal;
use pyo3::prelude::*;
use pyo3::types::{PyDict, PyList, PyTuple};

use super::argument::{ArgumentKind, Number};
use super::classes::Hint;
use super::engine::{self, argument_error};
use super::function::CompiledFunction;
use super::parameter::{CStruct, Container, Parameter, ParameterType};
use super::pointer::Address;
use super::settings::Settings;
use super::walk::{Visitor, Walker};
use crate::traced::{Object, OrRaise, as_number, guarded, raise, user_line};

/// Describes each argument for the signature and for Python's side.
#[derive(Default)]
struct Describer {
    /// The GPU of the first tensor that is on one.
    gpu: Option<i32>,
}

impl<'py> Visitor<'py> for Describer {
    type Output = (ArgumentSpec, ParameterType);

    fn visit(
        &mut self,
        object: &Object<'py>,
        kind: ArgumentKind<'py>,
        items: Vec<Self::Output>,
    ) -> PyResult<Self::Output> {
        let (py, example) = (object.py(), || object.clone().unbind());
        let plain = |spec: ArgumentSpec| (spec.clone(), ParameterType::of(py, &spec));
        Ok(match kind {
            ArgumentKind::None | ArgumentKind::Constant => {
                (ArgumentSpec::None, ParameterType::Constant(example()))
            }
            ArgumentKind::Fake(spec, label @ 1..) => (spec, ParameterType::Tensor(label)),
            ArgumentKind::Fake(spec, _) | ArgumentKind::Declared(spec) => plain(spec),
            ArgumentKind::Scalar(_, it) => (it.dtype.into(), ParameterType::Number(it.label)),
            ArgumentKind::Struct(Address { spec, .. }, fields) => {
                let c_struct = CStruct { class: object.get_type().into_any().unbind(), fields };
                (spec.into(), ParameterType::Pointer(spec, Some(c_struct)))
            }
            ArgumentKind::Tuple(parts) => {
                let container = match parts.aggregate() {
                    Some(aggregate) => {
                        let module = py.import("ferrocute._jit.structures")?;
                        let parts = (object.get_type(), &aggregate.join, aggregate.holds_items);
                        let structure = module.call_method1("Structure", parts)?.unbind();
                        let example = Some(example());
                        Container::Instance { structure, example, plain_class: None }
                    }
                    None if object.is_instance_of::<PyList>() => Container::List,
                    None => Container::Tuple,
                };
                let (specs, types): (Vec<_>, _) = items.into_iter().unzip();
                (specs.into(), ParameterType::Tuple(types, container))
            }
            ArgumentKind::Tensor(real) => {
                self.gpu = self.gpu.or(real.view.gpu());
                let (dtype, device) = (real.view.element_type()?, real.view.device_kind());
                plain(real.marks().to_spec(dtype, device).into())
            }
            ArgumentKind::StaticInteger(value) => plain(ArgumentSpec::Constant(value)),
            ArgumentKind::Pointer(address) => plain(address.spec.into()),
            ArgumentKind::Stream(_) => plain(StreamSpec::Explicit.into()),
        })
    }
}

/// Gives a parameter's default as a bundle holds it, if it means the same in another process.
#[derive(Default)]
struct Literals;

impl<'py> Visitor<'py> for Literals {
    type Output = Option<Literal>;

    fn visit(
        &mut self,
        _: &Object<'py>,
        kind: ArgumentKind<'py>,
        items: Vec<Self::Output>,
    ) -> PyResult<Self::Output> {
        Ok(match kind {
            ArgumentKind::None | ArgumentKind::Constant | ArgumentKind::Stream(0) => {
                Some(Literal::None)
            }
            ArgumentKind::Pointer(address) if address.value == 0 => Some(Literal::None),
            ArgumentKind::StaticInteger(value) => Some(Literal::Integer(value.into())),
            ArgumentKind::Scalar(Number::Bool(value), _) => Some(Literal::Bool(value)),
            ArgumentKind::Scalar(Number::Integer(value), _) => Some(Literal::Integer(value)),
            ArgumentKind::Scalar(Number::Float(value), _) => Some(Literal::Float(value.to_bits())),
            ArgumentKind::Tuple(_) => items.into_iter().collect::<Option<_>>().map(Literal::Tuple),
            _ => None,
        })
    }
}

/// The scalar that a call gives for what the traced function returned. Runs inside the trace.
fn result(value: &Object<'_>) -> Option<Scalar> {
    match as_number(value) {
        _ if value.is_none() => None,
        // A constant comes back as exactly as Python had it.
        Some(number @ Traced::Float(_)) => Some(number.to(DType::F64)),
        Some(number) => Some(ferrocute::promotion::scalar(number).exact()),
        None => refuse!(Unsupported,
            "a function that Python calls returns one number or None, not {}",
            value.get_type().name().or_raise(); "write other results to a tensor"),
    }
}

fn options(settings: &Bound<'_, PyDict>, gpu: Option<i32>) -> PyResult<Options> {
    let setting = |name: &str| settings.as_any().get_item(name);
    let mut options = engine::options(settings.py())?;
    let arch: Option<String> = setting("arch")?.extract()?;
    options.arch = arch.map(|arch| arch.parse()).transpose().map_err(raise)?;
    if options.arch.is_none() && !Settings::current(settings.py()).has_target {
        // PyTorch's fake tensors name a GPU that need not exist.
        options.arch = gpu.and_then(|gpu| engine::arch_of(gpu).ok());
    }
    let machine: Option<String> = setting("machine")?.extract()?;
    options.machine = machine.map(|it| it.parse()).transpose().map_err(raise)?.unwrap_or_default();
    options.assembler.opt_level = setting("opt_level")?.extract()?;
    options.assembler.line_info = setting("line_info")?.extract()?;
    options.assembler.arguments = setting("ptxas")?.extract()?;
    Ok(options)
}

/// Compiles `body`, which takes a list with the traced value of each `(name, hint, value)`.
#[pyfunction]
pub(super) fn compile_function<'py>(
    name: &str,
    body: Py<PyAny>,
    arguments: Vec<(String, Object<'py>, Object<'py>)>,
    defaults: &Bound<'py, PyDict>,
    settings: &Bound<'py, PyDict>,
) -> PyResult<CompiledFunction> {
    let (py, mut walker) = (settings.py(), Walker::<Describer>::default());
    let (mut specs, mut parameters, mut literals) = (Vec::new(), Vec::new(), Vec::new());
    // Each parameter that is a `Constexpr`, with its position among all.
    let mut constexprs = Vec::new();
    for (position, (argument, hint, value)) in arguments.into_iter().enumerate() {
        let hint = Hint::new(&hint)?;
        if hint == Hint::Constant {
            constexprs.push((position, (argument, value.unbind())));
            continue;
        }
        let described = walker.walk(&value, &hint);
        let (spec, kind) = described.map_err(|error| argument_error(py, name, &argument, error))?;
        let default = defaults.get_item(&argument)?;
        if let Some(Ok(literal)) =
            default.as_ref().map(|it| Walker::<Literals>::default().walk(it, &hint))
        {
            literals.push((argument.clone(), literal));
        }
        specs.push((argument.clone(), spec));
        parameters.push(Parameter { name: argument, kind, default: default.map(Bound::unbind) });
    }
    let signature = Signature::new(specs)
        .map_err(|error| exception!(PyValueError, "{name}: {error}"))?
        .with_defaults(|name| literals.iter().find(|it| it.0 == name)?.1.clone());

    let (options, line) = (options(settings, walker.visitor.gpu)?, user_line(py));
    let is_legacy = settings.as_any().get_item("legacy_divmod")?.is_truthy()?;
    let divmod = if is_legacy { DivmodSemantics::Legacy } else { DivmodSemantics::Python };
    let trace = |arguments: Vec<Argument>| {
        Python::attach(|py| {
            let at_callers_line = || line.into_iter().for_each(ferrocute::set_line);
            at_callers_line();
            ferrocute::place_arguments_by_use();
            divmod.select();
            let values = parameters.iter_mut().zip(arguments);
            let mut values =
                Vec::from_iter(values.map(|(it, value)| it.kind.traced_value(py, value)));
            for (position, (_, value)) in &constexprs {
                values.insert(*position, value.bind(py).clone());
            }
            let values = PyTuple::new(py, values).or_raise();
            let returned = body.bind(py).call1((values,)).or_raise();
            at_callers_line();
            result(&returned)
        })
    };
    // Only the trace needs the interpreter, so other threads run while the assembler does.
    let compiled =
        guarded(|| py.detach(|| ferrocute::compile_with(name, signature, options, trace)));
    let compiled = compiled?.map_err(raise)?;
    engine::warn(py, &compiled)?;
    let constexprs = constexprs.into_iter().map(|(_, named)| named).collect();
    Ok(CompiledFunction::new(py, compiled, parameters, constexprs))
}
