//! From Python's arguments to a signature, and from the tracer's arguments back to Python's.

use ferrocute::promotion::DivmodSemantics;
use ferrocute::{Argument, ArgumentSpec, Number as Traced, Options, Scalar, Signature, refuse};
use ferrocute::{DType, StreamSpec};
use ferrocute_aot::Literal;
use pyo3::exceptions::PyValueError;
use pyo3::prelude::*;
use pyo3::types::{PyBool, PyDict, PyList, PyTuple};

use super::argument::{Kind, Number};
use super::build::Declared;
use super::classes::{Hint, Role};
use super::engine::{self, blame};
use super::function::{CompiledFunction, Remembered};
use super::stream::TracedStream;
use crate::traced::{ElementType, label_of};
use crate::traced::{Object, OrRaise, ToPython, as_number, guarded, raise, user_line};

/// How to make an argument's value in the trace.
enum Template {
    /// This very object.
    Constant(Py<PyAny>),
    /// The tracer's.
    Traced,
    /// The tracer's tensor or number, of a derived type.
    Derived(ElementType),
    /// What a function makes of the tracer's pointer to a C struct.
    Fields(Py<PyAny>),
    Tuple(Vec<Template>),
    List(Vec<Template>),
    /// What a `Structure` of `_runtime/structures.py` makes of the original object and these items.
    Joined(Py<PyAny>, Py<PyAny>, Vec<Template>),
}

impl Template {
    fn of(py: Python<'_>, spec: &ArgumentSpec) -> Self {
        match spec {
            ArgumentSpec::None => Template::Constant(py.None()),
            ArgumentSpec::Tuple(items) => {
                Template::Tuple(items.iter().map(|item| Template::of(py, item)).collect())
            }
            _ => Template::Traced,
        }
    }

    /// Runs inside the trace.
    fn fill<'py>(&self, py: Python<'py>, argument: Argument) -> Object<'py> {
        let fill = |items: &[Template], arguments: Vec<Argument>| -> Vec<_> {
            items.iter().zip(arguments).map(|(item, argument)| item.fill(py, argument)).collect()
        };
        match (self, argument) {
            (Template::Constant(object), _) => object.bind(py).clone(),
            (Template::Tuple(items), Argument::Tuple(values)) => {
                fill(items, values).into_python(py)
            }
            (Template::List(items), Argument::Tuple(values)) => {
                PyList::new(py, fill(items, values)).or_raise().into_any()
            }
            (Template::Joined(structure, original, items), Argument::Tuple(values)) => {
                structure.bind(py).call_method1("join", (original, fill(items, values))).or_raise()
            }
            (Template::Fields(fields), Argument::Pointer(pointer)) => {
                fields.bind(py).call1((pointer.into_python(py),)).or_raise()
            }
            (Template::Derived(kind), Argument::Tensor(tensor)) => {
                tensor.with_label(kind.label).into_python(py)
            }
            (Template::Derived(kind), Argument::Scalar(scalar)) => kind.instance(py, scalar),
            (_, Argument::Tensor(tensor)) => tensor.into_python(py),
            (_, Argument::Pointer(pointer)) => pointer.into_python(py),
            (_, Argument::Scalar(scalar)) => scalar.into_python(py),
            (_, Argument::Int(integer)) => integer.into_python(py),
            (_, Argument::Stream(stream)) => {
                Bound::new(py, TracedStream(stream)).or_raise().into_any()
            }
            (_, argument) => refuse!(Internal, "{argument:?} has no Python value"),
        }
    }
}

#[derive(Default)]
struct Describer {
    remembered: Remembered,
    /// The first tensor's.
    gpu: Option<i32>,
    values: usize,
}

impl Describer {
    fn describe(
        &mut self,
        object: &Object<'_>,
        hint: &Hint,
        depth: usize,
    ) -> PyResult<(ArgumentSpec, Template)> {
        self.values += 1;
        if self.values > Signature::MAX_VALUES {
            let message = format!("a function takes at most {} values", Signature::MAX_VALUES);
            return Err(PyValueError::new_err(message));
        }
        if let Ok(declared) = object.cast_exact::<Declared>() {
            let spec = &declared.get().0;
            self.remembered.structures.extend((0..count_tuples(spec)).map(|_| None));
            return Ok((spec.clone(), Template::of(object.py(), spec)));
        }
        let spec = match Kind::of(object, hint, depth)? {
            Kind::None | Kind::Constant => {
                self.remembered.fixed.push(object.clone().unbind());
                return Ok((ArgumentSpec::None, Template::Constant(object.clone().unbind())));
            }
            Kind::Tensor(real) => {
                self.gpu = self.gpu.or(real.view.device.gpu());
                real.marks().to_spec(real.view.element_type()?, real.view.device.kind()).into()
            }
            Kind::Exactly(value) => ArgumentSpec::Constant(value),
            Kind::FakeTensor(spec, kind) if kind.label != 0 => {
                return Ok((spec.into(), Template::Derived(kind)));
            }
            Kind::FakeTensor(spec, _) => spec.into(),
            Kind::Pointer(address) => {
                self.remembered.structs.push(None);
                address.spec.into()
            }
            Kind::Struct(address, fields) => {
                self.remembered.structs.push(Some(object.get_type().into_any().unbind()));
                return Ok((address.spec.into(), Template::Fields(fields)));
            }
            Kind::Scalar(_, dtype) if !matches!(hint, Hint::Scalar(_)) && label_of(object) != 0 => {
                let kind = ElementType { dtype, label: label_of(object) };
                return Ok((dtype.into(), Template::Derived(kind)));
            }
            Kind::Scalar(_, dtype) => dtype.into(),
            Kind::Symbol(symbol) => symbol.into(),
            Kind::Stream(_) => StreamSpec::Explicit.into(),
            Kind::FakeStream(spec) => spec.into(),
            Kind::Tuple(parts) => {
                let (py, hint) = (object.py(), parts.hint(hint));
                let structure = match parts.group.as_ref().map(|(role, _)| &**role) {
                    Some(Role::Group(group)) => {
                        let module = py.import("ferrocute._jit.structures")?;
                        let parts = (object.get_type(), &group.join, group.holds_items);
                        Some(module.call_method1("Structure", parts)?.unbind())
                    }
                    _ => None,
                };
                self.remembered.structures.push(structure.as_ref().map(|it| it.clone_ref(py)));
                let items = parts.items.iter().enumerate();
                let items =
                    items.map(|(index, item)| self.describe(&item, hint.item(index), depth + 1));
                let (specs, items): (Vec<_>, _) = items.collect::<PyResult<_>>()?;
                let template = match structure {
                    Some(structure) => Template::Joined(structure, object.clone().unbind(), items),
                    _ if object.is_instance_of::<PyList>() => Template::List(items),
                    _ => Template::Tuple(items),
                };
                return Ok((specs.into(), template));
            }
        };
        Ok((spec, Template::Traced))
    }
}

/// How many tuples an argument has, at any depth.
fn count_tuples(spec: &ArgumentSpec) -> usize {
    match spec {
        ArgumentSpec::Tuple(items) => 1 + items.iter().map(count_tuples).sum::<usize>(),
        _ => 0,
    }
}

/// A default as a bundle holds it, if it means the same in another process.
fn literal(object: &Object<'_>, hint: &Hint, depth: usize) -> Option<Literal> {
    Some(match Kind::of(object, hint, depth).ok()? {
        Kind::None | Kind::Constant | Kind::Stream(0) => Literal::None,
        Kind::Pointer(address) if address.value == 0 => Literal::None,
        Kind::Exactly(value) => Literal::Integer(value.into()),
        Kind::Scalar(Number::Bool(value), _) => Literal::Bool(value),
        Kind::Scalar(Number::Integer(value), _) => Literal::Integer(value),
        Kind::Scalar(Number::Float(value), _) => Literal::Float(value.to_bits()),
        Kind::Tuple(parts) => {
            let items = parts.items.iter().enumerate();
            let items =
                items.map(|(index, it)| literal(&it, parts.hint(hint).item(index), depth + 1));
            Literal::Tuple(items.collect::<Option<_>>()?)
        }
        _ => return None,
    })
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
    let is_set = |name: &&str| std::env::var_os(name).is_some_and(|value| !value.is_empty());
    if options.arch.is_none() && !["FERROCUTE_ARCH", "CUTE_DSL_ARCH"].iter().any(is_set) {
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
    let (py, mut describer) = (settings.py(), Describer::default());
    let (mut specs, mut templates, mut literals) = (Vec::new(), Vec::new(), Vec::new());
    for (argument, hint, value) in arguments {
        let hint = Hint::new(&hint)?;
        if hint == Hint::Constant {
            templates.push((false, Template::Constant(value.clone().unbind())));
            describer.remembered.constexprs.push((argument, value.unbind()));
            continue;
        }
        let described = describer.describe(&value, &hint, 0);
        let (spec, template) = described.map_err(|error| blame(py, name, &argument, error))?;
        if let Some(default) = defaults.get_item(&argument)? {
            literals.push((argument.clone(), literal(&default, &hint, 0)));
            describer.remembered.defaults.push((argument.clone(), default.unbind()));
        }
        specs.push((argument, spec));
        templates.push((true, template));
    }
    let signature = Signature::new(specs)
        .map_err(|error| PyValueError::new_err(format!("{name}: {error}")))?
        .with_defaults(|name| literals.iter().find(|it| it.0 == name)?.1.clone());

    let (options, line) = (options(settings, describer.gpu)?, user_line(py));
    let is_legacy =
        settings.get_item("legacy_divmod")?.is_some_and(|it| it.is(PyBool::new(py, true)));
    let divmod = if is_legacy { DivmodSemantics::Legacy } else { DivmodSemantics::Python };
    let trace = |arguments: Vec<Argument>| {
        Python::attach(|py| {
            let blame_caller = || line.into_iter().for_each(ferrocute::set_line);
            blame_caller();
            ferrocute::place_arguments_by_use();
            divmod.select();
            let mut arguments = arguments.into_iter();
            let values = templates.iter().map(|(is_passed, template)| {
                let argument = if *is_passed { arguments.next() } else { None };
                template.fill(py, argument.unwrap_or(Argument::None))
            });
            let values = PyTuple::new(py, values.collect::<Vec<_>>()).or_raise();
            let returned = body.bind(py).call1((values,)).or_raise();
            blame_caller();
            result(&returned)
        })
    };
    // Only the trace needs the interpreter, so other threads run while the assembler does.
    let compiled =
        guarded(|| py.detach(|| ferrocute::compile_with(name, signature, options, trace)));
    let compiled = compiled?.map_err(raise)?;
    engine::warn(py, &compiled)?;
    CompiledFunction::new(py, compiled, describer.remembered)
}
