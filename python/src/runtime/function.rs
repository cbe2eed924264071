//! Compiled and loaded functions: calling them with Python's arguments, and exporting them.

use std::path::PathBuf;
use std::sync::OnceLock;

use ferrocute::load::{Bundle, Function, Library};
use ferrocute::{Arch, Compiled, Signature};
use ferrocute_aot::{DeviceCode, Literal};
use pyo3::exceptions::PyTypeError;
use pyo3::prelude::*;
use pyo3::types::{PyBytes, PyDict, PyString, PyTuple};
use pyo3::{IntoPyObjectExt, PyTraverseError, PyVisit};
use smallvec::SmallVec;

use super::engine::{argument_error, bundle_error, load_error};
use super::frame::{self, Frame};
use super::parameter::{Container, Parameter, ParameterType, check_constant};
use super::walk::Walker;
use crate::traced::Object;

enum Code {
    Compiled(Box<Compiled>),
    Loaded(DeviceCode),
}

/// A compiled or loaded function. Call it without its `Constexpr` arguments.
#[pyclass(module = "ferrocute.cute.runtime", frozen, weakref)]
pub(super) struct CompiledFunction {
    code: Code,
    function: OnceLock<Function>,
    pub name: String,
    signature: Signature,
    /// The parameters that a caller passes.
    pub parameters: Vec<Parameter>,
    /// The name and the value of each `Constexpr` parameter.
    constexprs: Vec<(String, Py<PyAny>)>,
}

impl CompiledFunction {
    pub fn new(
        py: Python<'_>,
        compiled: Compiled,
        parameters: Vec<Parameter>,
        constexprs: Vec<(String, Py<PyAny>)>,
    ) -> Self {
        CompiledFunction {
            name: compiled.name().to_owned(),
            signature: compiled.signature().clone(),
            code: Code::Compiled(Box::new(compiled)),
            function: OnceLock::new(),
            parameters: passed(py, parameters),
            constexprs,
        }
    }

    /// Calls it with one value for each parameter.
    pub fn call_with_all<'py>(
        &self,
        py: Python<'py>,
        values: &[Object<'py>],
    ) -> PyResult<Object<'py>> {
        assert_eq!(values.len(), self.parameters.len(), "each parameter has a value");
        self.call(py, |index, _| Ok(values[index].clone()))
    }

    /// Calls it with the value that `value_of` gives for each parameter and its index.
    #[inline]
    fn call<'py>(
        &self,
        py: Python<'py>,
        value_of: impl Fn(usize, &Parameter) -> PyResult<Object<'py>>,
    ) -> PyResult<Object<'py>> {
        let mut walker = Walker::<Frame>::default();
        for (index, parameter) in self.parameters.iter().enumerate() {
            let slot = walker.walk(&value_of(index, parameter)?, &parameter.kind);
            walker
                .visitor
                .push(slot.map_err(|it| argument_error(py, &self.name, &parameter.name, it))?);
        }
        walker.visitor.call(py, self.function()?)
    }

    /// Its code, which is loaded when it is first needed.
    pub fn function(&self) -> PyResult<&Function> {
        if let Some(function) = self.function.get() {
            return Ok(function);
        }
        let function = frame::load(self.compiled()?)?;
        Ok(self.function.get_or_init(|| function))
    }

    /// Its target, its PTX and its machine code.
    fn device_code(&self) -> (Arch, &str, Option<&[u8]>) {
        match &self.code {
            Code::Compiled(it) => (it.arch(), it.ptx(), it.cubin()),
            Code::Loaded(it) => (it.arch, &it.ptx, it.cubin.as_deref()),
        }
    }

    pub fn compiled(&self) -> PyResult<&Compiled> {
        match &self.code {
            Code::Compiled(compiled) => Ok(compiled),
            Code::Loaded(_) => Err(PyTypeError::new_err("a loaded function has its file already")),
        }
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
            match self.parameters.iter().position(|parameter| parameter.name == keyword) {
                Some(index) if index >= positional => bound.push((index, value)),
                Some(_) => return Err(self.misuse(&format!("`{keyword}` is given twice"))),
                None => match self.constexprs.iter().find(|(name, _)| *name == keyword) {
                    Some((_, constant)) => check_constant(&value, constant)
                        .map_err(|error| argument_error(value.py(), &self.name, &keyword, error))?,
                    None => return Err(self.misuse(&format!("there is no argument `{keyword}`"))),
                },
            }
        }
        Ok(bound)
    }

    #[cold]
    fn misuse(&self, problem: &str) -> PyErr {
        let names: Vec<_> = self.parameters.iter().map(|it| it.name.as_str()).collect();
        let constexprs = self.constexprs.iter().map(|(name, _)| name.as_str());
        let note = match constexprs.filter(|&name| name != "self").collect::<Vec<_>>().join(", ") {
            constexprs if constexprs.is_empty() => constexprs,
            constexprs => format!("; it was compiled for its constants ({constexprs})"),
        };
        exception!(PyTypeError, "{}({}): {problem}{note}", self.name, names.join(", "))
    }
}

with_properties! { this, py {
    /// Its name in messages, and by default in exported files.
    function_name => this.name.as_str();
    /// What each call is checked against, as text.
    signature => this.signature.to_string();
    /// Its target, such as `sm_90a`.
    arch => this.device_code().0.name();
    /// The PTX of its kernels.
    ptx => this.device_code().1;
    /// The machine code of its kernels, or None if there was no assembler or no kernel.
    cubin => this.device_code().2.map(|it| PyBytes::new(py, it).into_any());
    /// The PTX, under the name that CuTe DSL has for it.
    __ptx__ => this.ptx(py)?;
    /// The machine code, under the name that CuTe DSL has for it.
    __cubin__ => this.cubin(py)?;
}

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
        self.call(py, |index, Parameter { name, default, .. }| {
            match (named.iter().flatten().find(|(own, _)| *own == index), default) {
                _ if index < count => arguments.get_item(index),
                (Some((_, value)), _) => Ok(value.clone()),
                (None, Some(default)) => Ok(default.bind(py).clone()),
                (None, None) => Err(self.misuse(&format!("argument `{name}` is missing"))),
            }
        })
    }

    /// The `Structure` of each instance of a class among its arguments.
    #[getter]
    fn _structures(&self) -> Vec<&Py<PyAny>> {
        let types = self.parameters.iter().flat_map(|it| it.kind.flatten());
        let structures = types.filter_map(|it| match it {
            ParameterType::Tuple(_, Container::Instance { structure, .. }) => Some(structure),
            _ => None,
        });
        structures.collect()
    }

    /// The constants among its arguments that are not annotated `Constexpr`: one for each
    /// `ArgumentSpec::None` of its signature.
    #[getter(_constants)]
    pub fn constants(&self) -> Vec<&Py<PyAny>> {
        let types = self.parameters.iter().flat_map(|it| it.kind.flatten());
        types
            .filter_map(|it| if let ParameterType::Constant(it) = it { Some(it) } else { None })
            .collect()
    }

    /// Writes a `.so`, a `.o` or a `.a`, as the path ends, that holds `__tvm_ffi_<function_name>`.
    #[pyo3(signature = (path, function_name = None))]
    fn export(&self, path: PathBuf, function_name: Option<&str>) -> PyResult<()> {
        self.compiled()?.export(path, function_name.unwrap_or(&self.name)).map_err(bundle_error)
    }

    /// The bytes of an object file, in which `load_module` finds the function by this name.
    fn dump_to_object(&self, function_prefix: &str) -> PyResult<Vec<u8>> {
        let bundle = self.compiled()?.bundle(function_prefix).map_err(bundle_error)?;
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
                let object = self.dump_to_object(name.unwrap_or(&self.name))?;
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

    /// Returns the function itself, since each call finds its device from its tensors.
    #[pyo3(signature = (device = None))]
    fn to(slf: Py<Self>, device: Option<Py<PyAny>>) -> Py<Self> {
        let _ = device;
        slf
    }

    /// The function as a `tvm_ffi.Function`, which takes its arguments by position.
    fn __tvm_ffi_object__<'py>(slf: &Bound<'py, Self>) -> PyResult<Object<'py>> {
        let (py, address) = (slf.py(), slf.get().function()?.packed_address().expose_provenance());
        let keywords = PyDict::new(py);
        keywords.set_item("keep_alive_object", slf)?;
        let class = py.import("tvm_ffi")?.getattr("Function")?;
        class.call_method("__from_extern_c__", (address,), Some(&keywords))
    }

    fn __repr__(&self) -> String {
        format!("<compiled {}{} for {}>", self.name, self.signature, self.device_code().0.name())
    }

    fn __traverse__(&self, visit: PyVisit<'_>) -> Result<(), PyTraverseError> {
        self.constexprs.iter().try_for_each(|(_, value)| visit.call(value))?;
        (self.parameters.iter())
            .try_for_each(|it| it.kind.traverse(&visit).and_then(|()| visit.call(&it.default)))
    }
}}

/// The parameters that a caller passes. A constant may be left out.
fn passed(py: Python<'_>, mut parameters: Vec<Parameter>) -> Vec<Parameter> {
    parameters.retain(|it| it.kind.is_passed());
    let constants =
        parameters.iter_mut().filter(|it| matches!(it.kind, ParameterType::Constant(_)));
    constants.for_each(|it| it.default = Some(py.None()));
    parameters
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
        let parameters = manifest.signature.arguments().iter().map(|it| {
            let default = it.default.as_ref().map(|it| from_literal(py, it)).transpose()?;
            Ok(Parameter { name: it.name.clone(), kind: ParameterType::of(py, &it.spec), default })
        });
        let loaded = CompiledFunction {
            code: Code::Loaded(bundle.device_code(&manifest.name).map_err(bundle_error)?),
            function: library.function(&manifest.name).map_err(load_error)?.into(),
            name: manifest.name.clone(),
            signature: manifest.signature.clone(),
            parameters: passed(py, parameters.collect::<PyResult<_>>()?),
            constexprs: Vec::new(),
        };
        functions.set_item(&manifest.name, loaded)?;
    }
    Ok(functions)
}
