//! Runs an operator on arrays with data: allocates its outputs, finds or compiles its function, and
//! calls that. No Python code runs in a warm call, which would take longer than a short kernel.

use std::sync::{LazyLock, Mutex, PoisonError};

use ferrocute::kernels::operation::{Array, Call, CallValue, Constant, Kind};
use ferrocute::kernels::operation::{Parameter, Specialization};
use ferrocute::load::Function;
use ferrocute::{Code, DType, Diagnostic, Signature, Stream};
use ferrocute_ffi::{DLTensor, TVMFFIAny};
use pyo3::exceptions::{PyTypeError, PyValueError};
use pyo3::intern;
use pyo3::prelude::*;
use pyo3::types::{IntoPyDict, PyTuple};
use rustc_hash::FxHashMap;
use smallvec::SmallVec;

use super::Request;
use crate::runtime::dlpack::{Producer, make_ready};
use crate::runtime::settings::Settings;
use crate::runtime::torch::state::{Torch, are_meta};
use crate::runtime::{engine, torch_fake};
use crate::traced::Object;

/// A tensor with data.
struct Operand<'py> {
    /// The index of its parameter.
    index: usize,
    object: Object<'py>,
    producer: &'static Producer,
    /// Its DLPack form, without a shape and strides.
    header: DLTensor,
    gpu: Option<i32>,
    _capsule: Option<Object<'py>>,
}

/// The tensors of a call. The first is an input, beside which the outputs are allocated.
struct Operands<'py>(Vec<Operand<'py>>);

impl<'py> Operands<'py> {
    /// Adds or replaces the tensor of a parameter, and gives where its elements are.
    fn read(&mut self, index: usize, object: &Object<'py>, is_written: bool) -> PyResult<Array> {
        let Some(producer) = Producer::of(object)? else {
            let class = object.get_type().name()?;
            return Err(PyTypeError::new_err(format!("it must be a tensor, not {class}")));
        };
        let (view, _capsule) = producer.read(object)?;
        if view.fake.is_some() {
            return Err(PyTypeError::new_err(format!("it {}", torch_fake::REFUSAL)));
        }
        if let Some(reason) = view.read_only.filter(|_| is_written) {
            return Err(PyValueError::new_err(format!("it is written, but it is {reason}")));
        }
        let (shape, strides) = (std::ptr::null_mut(), std::ptr::null_mut());
        let (header, gpu) = (DLTensor { shape, strides, ..view.as_dlpack() }, view.gpu());
        self.0.retain(|it| it.index != index);
        self.0.push(Operand { index, object: object.clone(), producer, header, gpu, _capsule });
        Ok(Array::new(view.element_type()?, view.address, view.shape, view.strides))
    }

    fn get(&self, index: usize) -> &Operand<'py> {
        self.0.iter().find(|it| it.index == index).expect("each array has an operand")
    }

    /// The current stream of the first tensor whose library has one, made to wait for the others.
    fn stream(&self, gpu: Option<i32>) -> PyResult<usize> {
        let Some(gpu) = gpu else { return Ok(0) };
        let leader = self.0.iter().find(|it| it.producer.has_stream());
        let stream = leader.map_or(Ok(0), |it| it.producer.current_stream(it.object.py(), gpu))?;
        for operand in self.0.iter().filter(|it| !it.producer.has_stream() && it.gpu.is_some()) {
            make_ready(&operand.object, stream)?;
        }
        Ok(stream)
    }
}

fn array(values: &[CallValue], index: usize) -> &Array {
    values[index].as_array().expect("the parameter has an array")
}

/// A row-major tensor of the library and on the device of `model`, whose layout is `known`.
fn allocate<'py>(
    (model, known): (&Operand<'py>, &Array),
    shape: &[i64],
    dtype: DType,
) -> PyResult<Object<'py>> {
    let (object, py) = (&model.object, model.object.py());
    if model.producer.is_torch() {
        let torch = Torch::get(py)?;
        let keyword =
            |name| [(intern!(py, "dtype"), torch.module.getattr(py, name)?)].into_py_dict(py);
        let keywords = (dtype != known.dtype).then(|| keyword(dtype.array_name())).transpose()?;
        if *shape == known.shape[..] && known.is_row_major() {
            // This takes half the time.
            return torch.empty_like.bind(py).call((object,), keywords.as_ref());
        }
        let shape = PyTuple::new(py, shape)?;
        return object.call_method(intern!(py, "new_empty"), (shape,), keywords.as_ref());
    }
    if !object.hasattr("__array_interface__")? {
        let message = format!("a {} cannot be allocated", object.get_type().name()?);
        return Err(PyTypeError::new_err(message));
    }
    py.import("numpy")?.call_method1("empty", (shape, dtype.array_name()))
}

/// The compiled functions, by their GPU, the number of the settings if those decide the target, and
/// their specialisation. They are kept for good: a CUDA graph may hold their kernels.
type Functions = FxHashMap<(Option<i32>, Option<u64>, Specialization), &'static Function>;

/// What the caller of an operator wants.
#[derive(Clone, Copy, Default)]
struct Wanted<'a> {
    /// Whether the outputs include those that a backward pass needs.
    needs_gradient: bool,
    /// Whether an output that is a single number has no dimensions, in place of the shape `(1,)`.
    has_scalars: bool,
    /// The last extents of every tensor, if the operator is to take those as one dimension.
    row: Option<&'a [i64]>,
}

impl<'py> Request<'_, 'py> {
    /// Runs the operator, and gives the name and the tensor of each output.
    fn run(self, wanted: Wanted<'_>) -> PyResult<Vec<(&'static str, Object<'py>)>> {
        let (py, parameters) = (self.values.py(), self.operation.parameters);
        let mut operands = Operands(Vec::with_capacity(parameters.len()));
        let read = |operands: &mut Operands<'py>, index: usize, object: &Object<'py>| {
            let array = operands.read(index, object, parameters[index].kind != Kind::Input)?;
            let Some(row) = wanted.row else { return Ok(array) };
            array.with_flat_rows(row).ok_or_else(|| PyValueError::new_err("its rows are not flat"))
        };
        let values = self.read(|index, object| read(&mut operands, index, object))?;
        let tensor = |index: usize| values[index].as_array().map(|it| (it.dtype, &it.shape[..]));
        let dimensions = self.operation.validate(tensor).map_err(|it| self.raise(it))?;
        let mut call = Call::new(self.operation, values, dimensions, wanted.needs_gradient)
            .map_err(|it| self.raise(it))?;

        let mut outputs = Vec::with_capacity(call.outputs.len());
        for (index, dtype) in call.outputs.clone() {
            let parameter = &parameters[index];
            let tensor = match self.out.filter(|_| outputs.is_empty()) {
                Some(out) if self.overlaps_an_input(&call, index, out)? => {
                    let (name, result) = Request { out: None, ..self }.run(wanted)?.swap_remove(0);
                    out.set_item(py.Ellipsis(), result)?;
                    return Ok(vec![(name, out.clone())]);
                }
                Some(out) => out.clone(),
                None => {
                    let tensor = self.new_output(&call, &operands.0[0], parameter, dtype, wanted);
                    let tensor = tensor.map_err(|it| self.argument_error(parameter, it))?;
                    call.values[index] = CallValue::Array(read(&mut operands, index, &tensor)?);
                    tensor
                }
            };
            outputs.extend((parameter.kind == Kind::Output).then_some((parameter.name, tensor)));
        }
        if call.outputs.iter().all(|it| array(&call.values, it.0).is_empty()) {
            return Ok(outputs);
        }

        let mut copied = Vec::new();
        while let Err(index) = call.specialize() {
            if copied.contains(&index) {
                let message = format!("no copy of `{}` is aligned", parameters[index].label);
                return Err(self.raise(Diagnostic::new(Code::Value, message)));
            }
            let copy = row_major_copy(operands.get(index))?;
            call.values[index] = CallValue::Array(read(&mut operands, index, &copy)?);
            copied.push(index);
        }
        match call.values.iter().any(CallValue::is_function) {
            true => self.launch_with_functions(&call, &operands)?,
            false => self.launch(&call, &operands)?,
        }
        let is_torch = |_: &_| operands.get(call.outputs[0].0).producer.is_torch();
        if let Some(out) = self.out.filter(is_torch) {
            Torch::get(py)?.increment_version.bind(py).call1(((out,),))?;
        }
        Ok(outputs)
    }

    /// Whether the caller's `out` may overlap an input. It is an error if it cannot be written
    /// then.
    fn overlaps_an_input(self, call: &Call, index: usize, out: &Object<'_>) -> PyResult<bool> {
        let refuse = |problem| Err(self.raise(Diagnostic::new(Code::Value, problem)));
        let written = array(&call.values, index);
        if !written.has_distinct_elements() {
            return refuse("`out` is written, so its elements must not overlap");
        }
        let others = call.values.iter().enumerate().filter(|it| it.0 != index);
        let overlaps = others.filter_map(|it| it.1.as_array()).any(|it| it.may_overlap(written));
        if overlaps && !out.hasattr("__setitem__")? {
            return refuse("`out` overlaps an input");
        }
        Ok(overlaps)
    }

    fn new_output(
        self,
        call: &Call,
        first: &Operand<'py>,
        parameter: &Parameter,
        dtype: DType,
        wanted: Wanted<'_>,
    ) -> PyResult<Object<'py>> {
        let array = |index| array(&call.values, index);
        let mut shape = call.dimensions.shape(parameter, |index| &array(index).shape, |it| it);
        if wanted.has_scalars && call.dimensions.is_scalar(parameter) {
            shape.clear();
        }
        let swapped = parameter.strides_like.filter(|&(model, [outer, inner])| {
            let strides = &array(self.operation.index_of(model)).strides;
            first.producer.is_torch() && strides[outer] < strides[inner]
        });
        swapped.inspect(|&(_, [outer, inner])| shape.swap(outer, inner));
        let tensor = allocate((first, array(first.index)), &shape, dtype)?;
        match swapped {
            Some((_, [outer, inner])) => tensor.call_method1("transpose", (outer, inner)),
            None => Ok(tensor),
        }
    }

    fn function(self, gpu: Option<i32>, call: &Call) -> PyResult<&'static Function> {
        static FUNCTIONS: LazyLock<Mutex<Functions>> = LazyLock::new(Mutex::default);
        let known = || FUNCTIONS.lock().unwrap_or_else(PoisonError::into_inner);
        let (py, operator) = (self.values.py(), self.operation.operator());
        let settings =
            (gpu.is_none() || operator.follows_named_target).then(|| Settings::current(py));
        let settings = settings.filter(|it| gpu.is_none() || it.has_target);
        let key = (gpu, settings.map(|it| it.number), call.specialization());
        if let Some(&function) = known().get(&key) {
            return Ok(function);
        }
        let mut options = engine::options(py)?;
        options.arch = gpu.filter(|_| settings.is_none()).map(engine::arch_of).transpose()?;
        let compiled = py.detach(|| {
            let signature = Signature::new(key.2.signature())
                .map_err(|error| Diagnostic::new(Code::Value, error.to_string()))?;
            ferrocute::compile_with(operator.name, signature, options, |arguments| {
                key.2.launch(arguments, Stream::current());
                None
            })
        });
        let compiled = compiled.map_err(|it| self.raise(it))?;
        engine::warn(py, &compiled)?;
        // SAFETY: the library's kernels stay inside their tensors.
        let function = unsafe { compiled.load() }.map_err(engine::load_error)?;
        Ok(*known().entry(key).or_insert_with(|| Box::leak(Box::new(function))))
    }

    fn launch(self, call: &Call, operands: &Operands<'py>) -> PyResult<()> {
        let gpu = operands.get(call.outputs[0].0).gpu;
        let function = self.function(gpu, call)?;
        let tensors = call.values.iter().enumerate().filter_map(|(index, value)| {
            let Array { shape, strides, .. } = value.as_array()?;
            let (ndim, strides) = (shape.len() as i32, strides.as_ptr().cast_mut());
            let shape = shape.as_ptr().cast_mut();
            Some(DLTensor { ndim, shape, strides, ..operands.get(index).header })
        });
        let tensors: SmallVec<[_; 10]> = tensors.collect();
        let (mut remaining, mut arguments) = (tensors.iter(), SmallVec::<[_; 12]>::new());
        for (parameter, value) in self.operation.parameters.iter().zip(&call.values) {
            arguments.push(match *value {
                CallValue::Array(_) => TVMFFIAny::tensor(remaining.next().expect("each has one")),
                _ if !parameter.is_in_kernel || parameter.kind.is_constant() => continue,
                CallValue::Constant(Constant::Float(number)) => TVMFFIAny::float(number),
                CallValue::Constant(Constant::Integer(number)) => TVMFFIAny::int(number),
                _ => continue,
            });
        }
        // SAFETY: the tensors are their producers', which are alive. Each that is written is new,
        // or has been checked to be writable.
        unsafe { engine::call(self.values.py(), function, &arguments, operands.stream(gpu)?) }?;
        Ok(())
    }

    /// A Python function is traced with the kernel and needs guards, so a `@cute.jit` function
    /// makes such a launch. It takes the arrays as they are, so they must have the kernel's modes.
    fn launch_with_functions(self, call: &Call, operands: &Operands<'py>) -> PyResult<()> {
        let py = self.values.py();
        let (constants, numbers): (Vec<_>, Vec<_>) = (self.options(call)?.into_iter())
            .partition(|it| !matches!(it.0.kind, Kind::Float | Kind::Integer));
        let parameter = |it: &Operand<'_>| &self.operation.parameters[it.index];
        let tensors = operands.0.iter().map(|it| (parameter(it), it.object.clone()));
        let (names, values): (Vec<_>, Vec<_>) =
            tensors.chain(numbers).map(|(parameter, value)| (parameter.name, value)).unzip();
        let classes = operands.0.iter().map(|it| {
            let class = array(&call.values, it.index).class;
            (parameter(it).name, (class.major, class.major_extent, class.width))
        });
        let constants = constants.into_iter().map(|(parameter, value)| (parameter.name, value));
        let [names, constants, classes] =
            [PyTuple::new(py, names)?, PyTuple::new(py, constants)?, PyTuple::new(py, classes)?];
        let arguments = (PyTuple::new(py, values)?, self.operation.name, names, constants, classes);
        py.import(intern!(py, "ferrocute.kernels"))?.call_method1("_launch_jit", arguments)?;
        Ok(())
    }
}

fn row_major_copy<'py>(Operand { object, producer, .. }: &Operand<'py>) -> PyResult<Object<'py>> {
    if !producer.is_torch() {
        return object.call_method0("copy");
    }
    object.call_method1("new_empty", (object.getattr("shape")?,))?.call_method1("copy_", (object,))
}

/// Runs an operator on arrays of any library, and gives its outputs, the result first. With
/// `needs_gradient` it also gives those that a backward pass needs. A single number has the shape
/// `(1,)`.
#[pyfunction]
pub(super) fn run_operator<'py>(
    name: &str,
    values: &Bound<'py, PyTuple>,
    out: Option<&Object<'py>>,
    needs_gradient: bool,
) -> PyResult<Vec<Object<'py>>> {
    let wanted = Wanted { needs_gradient, ..Wanted::default() };
    let outputs = Request::new(name, values, out)?.run(wanted)?;
    Ok(outputs.into_iter().map(|it| it.1).collect())
}

/// The outputs of a call, and their names if autograd must record it.
type Outcome<'py> = (Vec<Object<'py>>, Option<Vec<&'static str>>);

/// Runs an operator on PyTorch's tensors, or gives None if the call needs PyTorch's dispatcher or
/// has other arrays. A single number has no dimensions.
///
/// With the extents of a `row`, it takes those last dimensions of each tensor as one, and the
/// result is like the first tensor. It gives None for any call that this does not suit.
#[pyfunction]
pub(super) fn attempt_operator<'py>(
    name: &str,
    values: &Bound<'py, PyTuple>,
    out: Option<&Object<'py>>,
    row: Option<&Object<'py>>,
) -> PyResult<Option<Outcome<'py>>> {
    let (py, request) = (values.py(), Request::new(name, values, out)?);
    let tensors = request.arguments().filter(|it| it.1.kind.is_tensor()).map(|it| it.2);
    let (torch, tensors): (_, SmallVec<[_; 8]>) = (Torch::get(py)?, tensors.collect());
    if !torch.is_plain(py, &tensors)? {
        return Ok(None);
    }
    let needs_gradient = torch.needs_gradient(py, &tensors)?;
    let has_backward = !request.operation.operator().backward.is_empty();
    if needs_gradient && (!has_backward || out.is_some() || row.is_some()) {
        return Ok(None);
    }
    let Ok(row) = row.map(|it| it.extract::<Vec<i64>>()).transpose() else { return Ok(None) };
    let outputs =
        match request.run(Wanted { needs_gradient, has_scalars: true, row: row.as_deref() }) {
            // Nothing is launched on a meta tensor, so that is asked only after a failure.
            Err(_) if row.is_some() || are_meta(tensors.first())? => return Ok(None),
            outputs => outputs?,
        };
    let names = needs_gradient.then(|| outputs.iter().map(|it| it.0).collect());
    Ok(Some((outputs.into_iter().map(|it| it.1).collect(), names)))
}
