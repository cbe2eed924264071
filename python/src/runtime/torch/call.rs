//! Calls from PyTorch that skip its dispatcher.

use ferrocute::ArgumentSpec;
use ferrocute_aot::SymbolId;
use pyo3::exceptions::PyValueError;
use pyo3::prelude::*;
use pyo3::types::{PyDict, PyTuple};
use pyo3::{IntoPyObjectExt, PyTraverseError, PyVisit, intern};
use smallvec::SmallVec;

use super::state::{Torch, are_meta};
use crate::runtime::argument::Parts;
use crate::runtime::dlpack::Producer;
use crate::runtime::engine::argument_error;
use crate::runtime::function::CompiledFunction;
use crate::runtime::stream::stream_handle;
use crate::traced::Object;

type Objects<'py> = SmallVec<[Object<'py>; 8]>;

/// Where the tensors are in an argument.
enum Node {
    Tensor { is_written: bool },
    Tuple(Vec<Node>),
    Other,
}

impl Node {
    fn new(spec: &ArgumentSpec<SymbolId>, path: String, written: &[String]) -> Self {
        match spec {
            ArgumentSpec::Tensor(_) => Node::Tensor { is_written: written.contains(&path) },
            ArgumentSpec::Tuple(items) => Node::Tuple(
                passed(items, &path).map(|(path, item)| Node::new(item, path, written)).collect(),
            ),
            _ => Node::Other,
        }
    }

    /// Adds a value's tensors to the first list, and those that are written to the second too.
    fn gather<'py>(&self, value: &Object<'py>, found: &mut [Objects<'py>; 2]) -> PyResult<()> {
        match self {
            Node::Tensor { is_written } => {
                found[..=usize::from(*is_written)].iter_mut().for_each(|it| it.push(value.clone()))
            }
            Node::Tuple(nodes) => {
                let items = Parts::of(value)?.into_iter().flat_map(|parts| parts.items);
                nodes.iter().zip(items).try_for_each(|(node, item)| node.gather(&item, found))?;
            }
            Node::Other => {}
        }
        Ok(())
    }
}

/// The items of a tuple that a caller passes, with their paths.
pub(super) fn passed<'a>(
    items: &'a [ArgumentSpec<SymbolId>],
    path: &'a str,
) -> impl Iterator<Item = (String, &'a ArgumentSpec<SymbolId>)> {
    let items = items.iter().enumerate().filter(|(_, item)| item.is_passed());
    items.map(move |(index, item)| (format!("{path}[{index}]"), item))
}

enum Source {
    /// The caller's argument with this index.
    Caller(usize, Node),
    /// The caller's stream argument with this index. It must be the current stream, or None.
    Stream(usize),
    /// The new tensor with this index.
    Output(usize),
}

/// A function as an eager PyTorch call: on the current stream, with its outputs allocated, and with
/// the versions of the tensors that it writes counted up.
#[pyclass(module = "ferrocute._core", frozen)]
pub(in crate::runtime) struct EagerCall {
    function: Py<CompiledFunction>,
    /// The name and the default of each of the caller's arguments.
    inputs: Vec<(String, Option<Py<PyAny>>)>,
    sources: Vec<Source>,
    /// Makes the outputs, one tensor or a tuple, from the caller's arguments.
    allocate: Option<Py<PyAny>>,
}

impl EagerCall {
    /// The value of each input, unless the arguments do not fit.
    fn bind<'py>(
        &self,
        arguments: &Bound<'py, PyTuple>,
        keywords: &Bound<'py, PyDict>,
    ) -> PyResult<Option<Objects<'py>>> {
        let (mut values, mut unused) = (arguments.iter().collect::<Objects>(), keywords.len());
        let Some(rest) = self.inputs.get(values.len()..) else { return Ok(None) };
        for (name, default) in rest {
            let named = if unused > 0 { keywords.get_item(name)? } else { None };
            unused -= usize::from(named.is_some());
            match named.or_else(|| default.as_ref().map(|it| it.bind(keywords.py()).clone())) {
                Some(value) => values.push(value),
                None => return Ok(None),
            }
        }
        Ok((unused == 0).then_some(values))
    }

    fn gather<'py>(&self, values: &[Object<'py>]) -> PyResult<[Objects<'py>; 2]> {
        let mut found = [Objects::new(), Objects::new()];
        for source in &self.sources {
            if let Source::Caller(index, node) = source {
                node.gather(&values[*index], &mut found)?;
            }
        }
        Ok(found)
    }

    fn launch<'py>(
        &self,
        py: Python<'py>,
        values: &[Object<'py>],
        [mut tensors, written]: [Objects<'py>; 2],
    ) -> PyResult<Object<'py>> {
        let (first_output, mut result) = (tensors.len(), py.None().into_bound(py));
        if let Some(allocate) = &self.allocate {
            result = allocate.bind(py).call1(PyTuple::new(py, values)?)?;
            match result.cast_exact::<PyTuple>() {
                Ok(outputs) => tensors.extend(outputs),
                Err(_) => tensors.push(result.clone()),
            }
        }
        let (function, mut arguments) = (self.function.get(), Objects::new());
        for source in &self.sources {
            arguments.push(match *source {
                Source::Caller(index, _) => values[index].clone(),
                Source::Output(index) => tensors[first_output + index].clone(),
                Source::Stream(index) => current_stream(&values[index], &tensors)
                    .map_err(|it| argument_error(py, &function.name, &self.inputs[index].0, it))?
                    .into_bound_py_any(py)?,
            });
        }
        function.call_with_all(py, &arguments)?;
        if !written.is_empty() {
            Torch::get(py)?.increment_version.bind(py).call1((PyTuple::new(py, written)?,))?;
        }
        Ok(result)
    }
}

/// PyTorch's current stream on the tensors' GPU, which `given` must be unless it is None.
fn current_stream(given: &Object<'_>, tensors: &[Object<'_>]) -> PyResult<usize> {
    let (py, handle) = (given.py(), stream_handle(given)?);
    for tensor in tensors {
        let gpu: i32 = tensor.call_method0(intern!(py, "get_device"))?.extract()?;
        if let (0.., Some(producer)) = (gpu, Producer::of(tensor)?) {
            let current = producer.current_stream(py, gpu)?;
            if !given.is_none() && handle != current {
                let message = "an op runs on the current stream; use `torch.cuda.stream(...)`";
                return Err(PyValueError::new_err(message));
            }
            return Ok(current);
        }
    }
    Ok(handle)
}

#[pymethods]
impl EagerCall {
    #[new]
    fn new(
        py: Python<'_>,
        function: Py<CompiledFunction>,
        outputs: Vec<String>,
        allocate: Option<Py<PyAny>>,
    ) -> PyResult<Self> {
        let manifest = function.get().function()?.manifest();
        let arguments = manifest.signature.arguments().iter().filter(|it| it.spec.is_passed());
        let (mut inputs, mut sources) = (Vec::new(), Vec::new());
        for (argument, parameter) in arguments.zip(&function.get().parameters) {
            let (name, index) = (argument.name.clone(), inputs.len());
            if let Some(output) = outputs.iter().position(|output| *output == name) {
                sources.push(Source::Output(output));
            } else if let ArgumentSpec::Stream(_) = argument.spec {
                sources.push(Source::Stream(index));
                inputs.push((name, Some(py.None())));
            } else {
                let node = Node::new(&argument.spec, name.clone(), &manifest.written);
                sources.push(Source::Caller(index, node));
                inputs.push((name, parameter.default.as_ref().map(|it| it.clone_ref(py))));
            }
        }
        Ok(EagerCall { function, inputs, sources, allocate })
    }

    /// The defaults of the caller's arguments, by name.
    #[getter]
    fn defaults<'py>(&self, py: Python<'py>) -> PyResult<Bound<'py, PyDict>> {
        let defaults = PyDict::new(py);
        for (name, default) in &self.inputs {
            default.iter().try_for_each(|default| defaults.set_item(name, default))?;
        }
        Ok(defaults)
    }

    /// Runs it, or gives `NotImplemented` if the call is wrong in form or needs the dispatcher.
    fn attempt<'py>(
        &self,
        arguments: &Bound<'py, PyTuple>,
        keywords: &Bound<'py, PyDict>,
    ) -> PyResult<Object<'py>> {
        let py = arguments.py();
        if let Some(values) = self.bind(arguments, keywords)? {
            let found = self.gather(&values)?;
            if Torch::get(py)?.can_skip(py, &found[0])? {
                // Nothing is launched on a meta tensor, so that is asked only after a failure.
                let first = found[0].first().cloned();
                match self.launch(py, &values, found) {
                    Err(_) if are_meta(first.as_ref())? => {}
                    outcome => return outcome,
                }
            }
        }
        Ok(py.NotImplemented().into_bound(py))
    }

    /// Runs it for the dispatcher, with a value for each of the caller's arguments.
    fn run<'py>(&self, py: Python<'py>, values: Vec<Object<'py>>) -> PyResult<Object<'py>> {
        assert_eq!(values.len(), self.inputs.len(), "each argument has a value");
        self.launch(py, &values, self.gather(&values)?)
    }

    fn __traverse__(&self, visit: PyVisit<'_>) -> Result<(), PyTraverseError> {
        visit.call(&self.function)?;
        visit.call(&self.allocate)?;
        self.inputs.iter().try_for_each(|(_, default)| visit.call(default))
    }
}
