//! Compiled and loaded functions: calling them with Python's arguments, and exporting them.

use std::path::PathBuf;
use std::sync::OnceLock;

use ferrocute::load::{Bundle, Function, Library};
use ferrocute::{ArgumentSpec, Compiled, DType, Signature};
use ferrocute_aot::{DeviceCode, Literal, SymbolId};
use pyo3::exceptions::{PyTypeError, PyValueError};
use pyo3::prelude::*;
use pyo3::types::{PyDict, PyString, PyTuple};
use pyo3::{IntoPyObjectExt, PyTraverseError, PyVisit, intern};
use smallvec::SmallVec;

use super::argument::{Number, Parts, Real, mismatch};
use super::classes::{Role, role_of};
use super::engine::{blame, bundle_error, load_error};
use super::frame::{self, Frame, Slot};
use super::guard::is_same;
use super::pointer::{Address, raw_address};
use super::stream::stream_handle;
use crate::traced::Object;

/// How a Python value is passed for one argument of a signature.
enum Plan {
    Tensor,
    /// The type of its elements, and its index among the function's pointers.
    Pointer(DType, usize),
    Number,
    Stream,
    /// None, or the function's constant with this index, which it was compiled for.
    Fixed(usize),
    /// Its items, and its index among the function's tuples.
    Tuple(Vec<Plan>, usize),
}

/// How many arguments of each kind have been planned.
#[derive(Default)]
struct Counts {
    constants: usize,
    pointers: usize,
    tuples: usize,
}

impl Plan {
    fn new(spec: &ArgumentSpec<SymbolId>, counts: &mut Counts) -> Self {
        let next = |count: &mut usize| std::mem::replace(count, *count + 1);
        match spec {
            ArgumentSpec::Tensor(_) => Plan::Tensor,
            ArgumentSpec::Pointer(pointer) => {
                Plan::Pointer(pointer.dtype, next(&mut counts.pointers))
            }
            ArgumentSpec::Stream(_) => Plan::Stream,
            ArgumentSpec::None => Plan::Fixed(next(&mut counts.constants)),
            ArgumentSpec::Tuple(items) => {
                let index = next(&mut counts.tuples);
                let passed = items.iter().filter(|item| item.is_passed());
                Plan::Tuple(passed.map(|item| Plan::new(item, counts)).collect(), index)
            }
            _ => Plan::Number,
        }
    }
}

struct Parameter {
    name: String,
    plan: Plan,
    default: Option<Py<PyAny>>,
}

/// What a call must pass for a named tuple, a dataclass or an object with the protocol.
struct Expected {
    structure: Py<PyAny>,
    /// The structure's class, if the trace has used nothing of its instance but the items.
    class: Option<usize>,
}

impl Expected {
    fn new(structure: &Object<'_>) -> PyResult<Self> {
        let is_plain = !structure.getattr("constants")?.is_truthy()?;
        let class = is_plain.then_some(structure.getattr("cls")?.as_ptr().addr());
        Ok(Expected { structure: structure.clone().unbind(), class })
    }

    fn check(&self, value: &Object<'_>) -> PyResult<()> {
        let is_tuple = value.is_exact_instance_of::<PyTuple>();
        if !self.class.is_some_and(|class| is_tuple || class == value.get_type_ptr().addr()) {
            self.structure.call_method1(value.py(), intern!(value.py(), "check"), (value,))?;
        }
        Ok(())
    }
}

enum Origin {
    Compiled(Box<Compiled>),
    Loaded(DeviceCode),
}

/// What a compiled function remembers of the Python values that it was compiled with.
#[derive(Default)]
pub(super) struct Remembered {
    /// The value for each `ArgumentSpec::None`, in the signature's order.
    pub fixed: Vec<Py<PyAny>>,
    /// For each pointer, in the signature's order, the class of the C struct that it stands for.
    pub structs: Vec<Option<Py<PyAny>>>,
    /// For each tuple, in the signature's order, the `Structure` of `_runtime/structures.py` if it
    /// stands for an instance of a class.
    pub structures: Vec<Option<Py<PyAny>>>,
    pub constexprs: Vec<(String, Py<PyAny>)>,
    pub defaults: Vec<(String, Py<PyAny>)>,
}

/// A compiled or loaded function. Call it without its `Constexpr` arguments.
#[pyclass(module = "ferrocute.cute.runtime", frozen, weakref)]
pub(super) struct CompiledFunction {
    origin: Origin,
    function: OnceLock<Function>,
    name: String,
    signature: Signature,
    parameters: Vec<Parameter>,
    remembered: Remembered,
    /// For each of the remembered structures.
    expected: Vec<Option<Expected>>,
}

impl CompiledFunction {
    pub fn new(py: Python<'_>, compiled: Compiled, remembered: Remembered) -> PyResult<Self> {
        let (name, signature) = (compiled.name().to_owned(), compiled.signature().clone());
        Self::assemble(py, Origin::Compiled(Box::new(compiled)), name, signature, remembered)
    }

    fn assemble(
        py: Python<'_>,
        origin: Origin,
        name: String,
        signature: Signature,
        mut remembered: Remembered,
    ) -> PyResult<Self> {
        let (mut counts, mut parameters) = (Counts::default(), Vec::new());
        let defaults = std::mem::take(&mut remembered.defaults);
        for argument in signature.arguments().iter().filter(|it| it.spec.is_passed()) {
            let plan = Plan::new(&argument.spec, &mut counts);
            let default = match defaults.iter().find(|(name, _)| *name == argument.name) {
                _ if matches!(plan, Plan::Fixed(_)) => Some(py.None()),
                Some((_, default)) => Some(default.clone_ref(py)),
                None => argument.default.as_ref().map(|it| from_literal(py, it)).transpose()?,
            };
            parameters.push(Parameter { name: argument.name.clone(), plan, default });
        }
        let function = OnceLock::new();
        let expected = (remembered.structures.iter())
            .map(|it| it.as_ref().map(|structure| Expected::new(structure.bind(py))).transpose())
            .collect::<PyResult<_>>()?;
        Ok(CompiledFunction { origin, function, name, signature, parameters, remembered, expected })
    }

    /// Calls it with one value for each parameter.
    pub fn call_with_all<'py>(
        &self,
        py: Python<'py>,
        values: &[Object<'py>],
    ) -> PyResult<Object<'py>> {
        assert_eq!(values.len(), self.parameters.len(), "each parameter has a value");
        let mut frame = Frame::default();
        for (Parameter { name, plan, .. }, value) in self.parameters.iter().zip(values) {
            let slot = self.pack(plan, value, &mut frame);
            frame.slots.push(slot.map_err(|error| blame(py, &self.name, name, error))?);
        }
        frame.call(py, self.function()?)
    }

    /// Its code, which is loaded when it is first needed.
    pub fn function(&self) -> PyResult<&Function> {
        if let Some(function) = self.function.get() {
            return Ok(function);
        }
        let function = frame::load(self.compiled()?)?;
        Ok(self.function.get_or_init(|| function))
    }

    /// The default of each argument that a caller passes.
    pub fn defaults(&self) -> impl Iterator<Item = Option<&Py<PyAny>>> {
        self.parameters.iter().map(|parameter| parameter.default.as_ref())
    }

    /// The constant for each `ArgumentSpec::None`, unless it was loaded.
    pub fn fixed(&self) -> &[Py<PyAny>] {
        &self.remembered.fixed
    }

    pub fn compiled(&self) -> PyResult<&Compiled> {
        match &self.origin {
            Origin::Compiled(compiled) => Ok(compiled),
            Origin::Loaded(_) => {
                Err(PyTypeError::new_err("a loaded function has its file already"))
            }
        }
    }

    fn pack<'py>(
        &self,
        plan: &Plan,
        value: &Object<'py>,
        frame: &mut Frame<'py>,
    ) -> PyResult<Slot> {
        Ok(match plan {
            Plan::Tensor => {
                frame.tensor(Real::of(value)?.ok_or_else(|| mismatch("a DLPack tensor", value))?)
            }
            Plan::Number => Number::of(value)?.ok_or_else(|| mismatch("a number", value))?.0.into(),
            Plan::Stream => frame.stream(stream_handle(value)?),
            Plan::Pointer(dtype, index) => match Address::of(value)? {
                Some(address) if address.spec.dtype == *dtype => Slot::address(address.value),
                Some(address) => {
                    let message =
                        format!("it must point to {dtype}, not to {}", address.spec.dtype);
                    return Err(PyTypeError::new_err(message));
                }
                None => {
                    if let Some(Some(class)) = self.remembered.structs.get(*index) {
                        check_struct(value, class.bind(value.py()))?;
                    }
                    Slot::address(raw_address(value)?)
                }
            },
            Plan::Fixed(_) if value.is_none() => Slot::NONE,
            Plan::Fixed(index) => match self.remembered.fixed.get(*index) {
                Some(fixed) if !fixed.is_none(value.py()) => {
                    check_constant(value, fixed).map(|()| Slot::NONE)?
                }
                _ => return Err(mismatch("None", value)),
            },
            Plan::Tuple(plans, index) => {
                let items = Parts::of(value)?.ok_or_else(|| mismatch("a tuple", value))?.items;
                if let Some(Some(expected)) = self.expected.get(*index) {
                    expected.check(value)?;
                }
                if items.len() != plans.len() {
                    let message =
                        format!("it must have {} items, not {}", plans.len(), items.len());
                    return Err(PyTypeError::new_err(message));
                }
                let slots =
                    plans.iter().zip(items).map(|(plan, item)| self.pack(plan, &item, frame));
                Slot::Tuple(slots.collect::<PyResult<_>>()?)
            }
        })
    }

    /// The value of each parameter that is given by name.
    fn bind_keywords<'py>(
        &self,
        positional: usize,
        keywords: &Bound<'py, PyDict>,
    ) -> PyResult<SmallVec<[(usize, Object<'py>); 4]>> {
        let mut bound = SmallVec::new();
        for (keyword, value) in keywords {
            let keyword = keyword.cast::<PyString>()?.to_cow()?;
            let constexprs = &self.remembered.constexprs;
            match self.parameters.iter().position(|parameter| parameter.name == keyword) {
                Some(index) if index >= positional => bound.push((index, value)),
                Some(_) => return Err(self.misuse(&format!("`{keyword}` is given twice"))),
                None => match constexprs.iter().find(|(name, _)| *name == keyword) {
                    Some((_, constant)) => check_constant(&value, constant)
                        .map_err(|error| blame(value.py(), &self.name, &keyword, error))?,
                    None => return Err(self.misuse(&format!("there is no argument `{keyword}`"))),
                },
            }
        }
        Ok(bound)
    }

    #[cold]
    fn misuse(&self, problem: &str) -> PyErr {
        let names: Vec<_> = self.parameters.iter().map(|it| it.name.as_str()).collect();
        let constexprs = self.remembered.constexprs.iter().map(|(name, _)| name.as_str());
        let note = match constexprs.filter(|&name| name != "self").collect::<Vec<_>>().join(", ") {
            constexprs if constexprs.is_empty() => constexprs,
            constexprs => format!("; it was compiled for its constants ({constexprs})"),
        };
        PyTypeError::new_err(format!("{}({}): {problem}{note}", self.name, names.join(", ")))
    }
}

#[pymethods]
impl CompiledFunction {
    #[pyo3(signature = (*arguments, **keywords))]
    pub fn __call__<'py>(
        &self,
        arguments: &Bound<'py, PyTuple>,
        keywords: Option<&Bound<'py, PyDict>>,
    ) -> PyResult<Object<'py>> {
        let (py, count) = (arguments.py(), arguments.len());
        if count > self.parameters.len() {
            let expected = self.parameters.len();
            return Err(self.misuse(&format!("it takes {expected} arguments, but got {count}")));
        }
        let named = keywords.map(|it| self.bind_keywords(count, it)).transpose()?;
        let mut frame = Frame::default();
        for (index, Parameter { name, plan, default }) in self.parameters.iter().enumerate() {
            let value = match named.iter().flatten().find(|(own, _)| *own == index) {
                _ if index < count => arguments.get_item(index)?,
                Some((_, value)) => value.clone(),
                None => match default {
                    Some(default) => default.bind(py).clone(),
                    None => return Err(self.misuse(&format!("argument `{name}` is missing"))),
                },
            };
            let slot = self.pack(plan, &value, &mut frame);
            frame.slots.push(slot.map_err(|error| blame(py, &self.name, name, error))?);
        }
        frame.call(py, self.function()?)
    }

    /// Its name in messages, and by default in exported files.
    #[getter]
    pub fn function_name(&self) -> &str {
        &self.name
    }

    /// For each tuple of its signature, the `Structure` if it stands for an instance of a class.
    #[getter]
    pub fn _structures(&self) -> &[Option<Py<PyAny>>] {
        &self.remembered.structures
    }

    /// The constants among its arguments that are not annotated `Constexpr`.
    #[getter]
    fn _constants(&self) -> &[Py<PyAny>] {
        self.fixed()
    }

    /// What each call is checked against, as text.
    #[getter]
    fn signature(&self) -> String {
        self.signature.to_string()
    }

    /// Its target, such as `sm_90a`.
    #[getter]
    fn arch(&self) -> &'static str {
        match &self.origin {
            Origin::Compiled(compiled) => compiled.arch().name(),
            Origin::Loaded(code) => code.arch.name(),
        }
    }

    /// The PTX of its kernels.
    #[getter]
    fn ptx(&self) -> &str {
        match &self.origin {
            Origin::Compiled(compiled) => compiled.ptx(),
            Origin::Loaded(code) => &code.ptx,
        }
    }

    /// The machine code of its kernels, or None if there was no assembler or no kernel.
    #[getter]
    fn cubin(&self) -> Option<&[u8]> {
        match &self.origin {
            Origin::Compiled(compiled) => compiled.cubin(),
            Origin::Loaded(code) => code.cubin.as_deref(),
        }
    }

    #[getter(__ptx__)]
    fn dunder_ptx(&self) -> &str {
        self.ptx()
    }

    #[getter(__cubin__)]
    fn dunder_cubin(&self) -> Option<&[u8]> {
        self.cubin()
    }

    /// Writes a `.so`, a `.o` or a `.a`, as the path ends, that holds `__tvm_ffi_<function_name>`.
    #[pyo3(signature = (path, function_name = None))]
    fn export(&self, path: PathBuf, function_name: Option<&str>) -> PyResult<()> {
        self.compiled()?.export(path, function_name.unwrap_or(&self.name)).map_err(bundle_error)
    }

    /// The bytes of an object file, in which `load_module` finds the function by this name.
    fn dump_to_object(&self, function_prefix: &str) -> PyResult<Vec<u8>> {
        self._object(function_prefix)
    }

    /// The bytes of the `.o` that `export` writes.
    fn _object(&self, function_name: &str) -> PyResult<Vec<u8>> {
        let bundle = self.compiled()?.bundle(function_name).map_err(bundle_error)?;
        Ok(bundle.object().expect("a new bundle is an object").to_vec())
    }

    /// `export_to_c("name.o", function_name)` writes an object file, whatever its name ends in.
    /// `export_to_c(file_path, file_name, function_prefix)` writes `<file_name>.o` and a C header,
    /// `<file_name>.h`, into the folder `file_path`.
    #[pyo3(signature = (
        file_path = None, file_name = None, function_prefix = "", *,
        object_file_path = None, function_name = None,
    ))]
    fn export_to_c(
        &self,
        file_path: Option<PathBuf>,
        file_name: Option<&str>,
        function_prefix: &str,
        object_file_path: Option<PathBuf>,
        function_name: Option<&str>,
    ) -> PyResult<()> {
        let names_object = object_file_path.is_some() || file_name.is_none();
        let is_object = |path: &PathBuf| {
            (names_object || path.extension().is_some_and(|it| it == "o")) && !path.is_dir()
        };
        match (file_path.or(object_file_path), file_name, function_name) {
            (Some(path), None, name) | (Some(path), name, None)
                if is_object(&path) && function_prefix.is_empty() =>
            {
                let object = self._object(name.unwrap_or(&self.name))?;
                ferrocute_aot::replace_files(&[(&path, &object)]).map_err(bundle_error)
            }
            (Some(folder), Some(file), None) => {
                let name = if function_prefix.is_empty() { file } else { function_prefix };
                let bundle = self.compiled()?.bundle(name).map_err(bundle_error)?;
                let header = bundle.manifest().function(name).map_err(bundle_error)?.c_header();
                std::fs::create_dir_all(&folder)?;
                let [o, h] = ["o", "h"].map(|end| folder.join(format!("{file}.{end}")));
                let object = bundle.object().expect("it is not linked");
                ferrocute_aot::replace_files(&[(&o, object), (&h, header.as_bytes())])
                    .map_err(bundle_error)
            }
            _ => Err(PyTypeError::new_err(
                "export_to_c takes the path of a file and `function_name`, or else a folder, \
                 `file_name` and `function_prefix`",
            )),
        }
    }

    /// The same function: each call finds its device from its tensors.
    #[pyo3(signature = (device = None))]
    fn to(slf: Py<Self>, device: Option<Py<PyAny>>) -> Py<Self> {
        let _ = device;
        slf
    }

    /// The same code as a `tvm_ffi.Function`, which takes its arguments by position.
    fn __tvm_ffi_object__<'py>(slf: &Bound<'py, Self>) -> PyResult<Object<'py>> {
        let (py, address) = (slf.py(), slf.get().function()?.packed_address().expose_provenance());
        let keywords = PyDict::new(py);
        keywords.set_item("keep_alive_object", slf)?;
        let class = py.import("tvm_ffi")?.getattr("Function")?;
        class.call_method("__from_extern_c__", (address,), Some(&keywords))
    }

    fn __repr__(&self) -> String {
        format!("<compiled {}{} for {}>", self.name, self.signature, self.arch())
    }

    fn __traverse__(&self, visit: PyVisit<'_>) -> Result<(), PyTraverseError> {
        let Remembered { fixed, structs, structures, constexprs, .. } = &self.remembered;
        let defaults = self.parameters.iter().filter_map(|it| it.default.as_ref());
        let objects = fixed.iter().chain(constexprs.iter().map(|(_, value)| value));
        objects
            .chain(defaults)
            .chain(structs.iter().chain(structures).flatten())
            .chain(self.expected.iter().flatten().map(|it| &it.structure))
            .try_for_each(|object| visit.call(object))
    }
}

/// Refuses a struct of another class. A bare address is the caller's promise.
fn check_struct(value: &Object<'_>, class: &Object<'_>) -> PyResult<()> {
    match matches!(*role_of(value)?, Role::Struct(_)) && !value.is_instance(class)? {
        true => Err(mismatch(&format!("a {}", class.getattr("__name__")?), value)),
        false => Ok(()),
    }
}

fn check_constant(value: &Object<'_>, constant: &Py<PyAny>) -> PyResult<()> {
    let constant = constant.bind(value.py());
    if is_same(value, constant) || value.eq(constant).unwrap_or(false) {
        return Ok(());
    }
    let message = format!("it was compiled for the constant {constant:?}, not for {value:?}");
    Err(PyValueError::new_err(message))
}

fn from_literal(py: Python<'_>, literal: &Literal) -> PyResult<Py<PyAny>> {
    match literal {
        Literal::Bool(value) => value.into_py_any(py),
        Literal::Integer(value) => value.into_py_any(py),
        Literal::Float(bits) => f64::from_bits(*bits).into_py_any(py),
        Literal::Tuple(items) => {
            let items = items.iter().map(|item| from_literal(py, item));
            PyTuple::new(py, items.collect::<PyResult<Vec<_>>>()?)?.into_py_any(py)
        }
        _ => Ok(py.None()),
    }
}

/// The functions of a bundle, by name. Loading one trusts its author.
#[pyfunction]
pub(super) fn load_functions(py: Python<'_>, path: PathBuf) -> PyResult<Bound<'_, PyDict>> {
    let bundle = Bundle::read(path).map_err(bundle_error)?;
    // SAFETY: the user trusts the file, as with any extension module.
    let library = unsafe { Library::new(&bundle) }.map_err(load_error)?;
    let functions = PyDict::new(py);
    for manifest in &bundle.manifest().functions {
        let (name, signature) = (manifest.name.clone(), manifest.signature.clone());
        let origin = Origin::Loaded(bundle.device_code(&name).map_err(bundle_error)?);
        let mut loaded =
            CompiledFunction::assemble(py, origin, name, signature, Default::default())?;
        loaded.function = library.function(&manifest.name).map_err(load_error)?.into();
        functions.set_item(&manifest.name, loaded)?;
    }
    Ok(functions)
}
