//! A direct call of a `@cute.jit` function: finds the compiled form that fits it, and calls that.
//!
//! The arguments and the settings give a key, which fixes the signature and the target. Under each
//! key are compiled forms, each with guards on the call's constants and on whatever else its trace could read.

use std::sync::{Arc, Mutex, MutexGuard, PoisonError};

use ferrocute::{Signature, StreamSpec, Width};
use pyo3::exceptions::{PyTypeError, PyValueError};
use pyo3::prelude::*;
use pyo3::sync::PyOnceLock;
use pyo3::types::{PyDict, PyFloat, PyInt, PyList, PyString, PyTuple, PyType};
use pyo3::{PyTraverseError, PyVisit, intern};
use rustc_hash::FxHashMap;
use smallvec::SmallVec;

use super::argument::{Kind, Number, Real};
use super::classes::{Hint, Role};
use super::dlpack::{Producer, View};
use super::engine::blame;
use super::frame::{Frame, Slot};
use super::function::CompiledFunction;
use super::guard::Guards;
use super::marks::{Mark, Marks, dynamic_modes, leading_mode};
use super::settings::Settings;
use crate::traced::Object;

/// How many compiled forms a function keeps for one key.
const MAX_FORMS: usize = 64;
/// How many keys a function keeps.
const MAX_KEYS: usize = 4096;

/// Where a parameter's value comes from.
enum Source {
    Position(usize),
    Keyword(Py<PyAny>),
    /// Counted from the end of `__defaults__`.
    Default(isize),
    KeywordDefault(Py<PyAny>),
}

/// How calls with some number of arguments and some keywords give the parameters their values.
#[pyclass(module = "ferrocute._core", frozen)]
pub(super) struct Binding {
    /// Equal for bindings of the same parameters.
    variant: u64,
    parameters: Vec<(String, Hint, Source)>,
}

#[pymethods]
impl Binding {
    #[new]
    fn new(
        variant: u64,
        parameters: Vec<(String, Object<'_>, String, Object<'_>)>,
    ) -> PyResult<Self> {
        let parameters = parameters.into_iter().map(|(name, hint, source, index)| {
            let source = match source.as_str() {
                "position" => Source::Position(index.extract()?),
                "default" => Source::Default(index.extract()?),
                "keyword" => Source::Keyword(index.unbind()),
                _ => Source::KeywordDefault(index.unbind()),
            };
            Ok((name, Hint::new(&hint)?, source))
        });
        Ok(Binding { variant, parameters: parameters.collect::<PyResult<_>>()? })
    }

    /// The value of each parameter.
    #[pyo3(name = "values")]
    fn python_values<'py>(
        &self,
        function: &Object<'py>,
        arguments: &Bound<'py, PyTuple>,
        keywords: &Bound<'py, PyDict>,
    ) -> PyResult<Vec<Object<'py>>> {
        let sources = self.parameters.iter().map(|(_, _, source)| source);
        sources.map(|source| source.value(function, arguments, Some(keywords))).collect()
    }
}

impl Source {
    fn value<'py>(
        &self,
        function: &Object<'py>,
        arguments: &Bound<'py, PyTuple>,
        keywords: Option<&Bound<'py, PyDict>>,
    ) -> PyResult<Object<'py>> {
        let py = function.py();
        match self {
            Source::Position(index) => arguments.get_item(*index),
            Source::Keyword(name) => keywords.into_pyobject(py)?.get_item(name),
            Source::Default(index) => {
                function.getattr(intern!(py, "__defaults__"))?.get_item(index)
            }
            Source::KeywordDefault(name) => {
                function.getattr(intern!(py, "__kwdefaults__"))?.get_item(name)
            }
        }
    }
}

/// One pass over a call's arguments.
#[derive(Default)]
struct Walk<'py> {
    key: SmallVec<[u8; 512]>,
    frame: Frame<'py>,
    /// The constants, for the guards.
    roots: SmallVec<[Object<'py>; 8]>,
    /// The indices of the roots that are run-time values inside other roots.
    held: Vec<usize>,
    values: usize,
}

impl<'py> Walk<'py> {
    #[inline(always)]
    fn note<const N: usize>(&mut self, words: [u64; N]) {
        if words.iter().all(|&word| word < 0x80) {
            return self.key.extend_from_slice(&words.map(|word| word as u8));
        }
        // Seven bits to a byte, since most words are small and the key is hashed at each call.
        for mut word in words {
            while word >= 0x80 {
                self.key.push(word as u8 | 0x80);
                word >>= 7;
            }
            self.key.push(word as u8);
        }
    }

    #[inline]
    fn note_tensor(
        &mut self,
        view: &View,
        alignment: u64,
        modes: impl Iterator<Item = (Mark, Mark)>,
    ) {
        let (dtype, device, rank) = (view.dtype, view.device, view.shape.len() as u64);
        let (code, bits, lanes) = (dtype.code.into(), dtype.bits.into(), dtype.lanes.into());
        self.note([2, code, bits, lanes, device.code.into(), device.id as u64, alignment, rank]);
        for (extent, stride) in modes {
            let ([a, b], [c, d]) = (extent.key(), stride.key());
            self.note([a, b, c, d]);
        }
    }

    /// Spreads constants over keys, so that few guards are tried. Only the guards must be exact.
    fn note_constant(&mut self, object: &Object<'py>, depth: usize) {
        match object.cast_exact::<PyTuple>() {
            Ok(items) if depth < 3 && items.len() <= 16 => {
                self.note([1, items.len() as u64]);
                items.iter().for_each(|item| self.note_constant(&item, depth + 1));
            }
            _ => {
                let is_plain = object.is_instance_of::<PyInt>()
                    || object.is_exact_instance_of::<PyString>()
                    || object.is_instance_of::<PyType>()
                    || object.cast_exact::<PyFloat>().is_ok_and(|it| !it.value().is_nan());
                self.note([0, if is_plain { object.hash().unwrap_or(0) as u64 } else { 0 }]);
            }
        }
    }

    /// Gives the argument's value in the call, unless it is the environment's stream.
    fn visit(&mut self, object: &Object<'py>, hint: &Hint, depth: usize) -> PyResult<Option<Slot>> {
        self.values += 1;
        if self.values > Signature::MAX_VALUES {
            let message = format!("a function takes at most {} values", Signature::MAX_VALUES);
            return Err(PyValueError::new_err(message));
        }
        // The commonest argument skips the general way, which copies its description many times.
        if matches!(hint, Hint::Any | Hint::Tensor)
            && let Some(producer) = Producer::known(object)
        {
            let real = Real::read(producer, object)?;
            let modes = dynamic_modes(&real.view, leading_mode(&real.view), Width::I64);
            self.note_tensor(&real.view, real.view.element_bytes(), modes);
            return Ok(Some(self.frame.tensor(real)));
        }
        self.visit_any(object, hint, depth)
    }

    #[inline(never)]
    fn visit_any(
        &mut self,
        object: &Object<'py>,
        hint: &Hint,
        depth: usize,
    ) -> PyResult<Option<Slot>> {
        Ok(Some(match Kind::of(object, hint, depth)? {
            Kind::None => {
                self.note([0]);
                Slot::NONE
            }
            Kind::Constant => {
                self.note([1]);
                self.note_constant(object, 0);
                self.roots.push(object.clone());
                Slot::NONE
            }
            Kind::Exactly(value) => {
                self.note([8, value as u64]);
                Number::Integer(value.into()).into()
            }
            Kind::Tensor(real) => {
                let Marks { alignment, shape, strides } = real.marks();
                self.note_tensor(&real.view, alignment, shape.into_iter().zip(strides));
                self.frame.tensor(real)
            }
            Kind::Pointer(address) => {
                let spec = address.spec;
                self.note([3, spec.dtype as u64, spec.alignment, spec.device as u64]);
                Slot::address(address.value)
            }
            Kind::Struct(address, _) => {
                self.note([9, object.get_type_ptr().addr() as u64]);
                self.roots.push(object.get_type().into_any());
                Slot::address(address.value)
            }
            Kind::Scalar(number, dtype) => {
                self.note([4, dtype as u64 | u64::from(crate::traced::label_of(object)) << 8]);
                number.into()
            }
            Kind::Stream(handle) => {
                self.note([5]);
                self.frame.stream(handle)
            }
            Kind::FakeStream(StreamSpec::Environment) => {
                self.note([6]);
                return Ok(None);
            }
            Kind::Tuple(parts) => {
                let form = match parts.group {
                    Some(_) => 0,
                    None => 1 + u64::from(object.is_exact_instance_of::<PyList>()),
                };
                self.note([7, form, parts.items.len() as u64]);
                if let Some((role, rest)) = &parts.group {
                    self.roots.push(rest.clone());
                    let holds_items = matches!(&**role, Role::Group(group) if group.holds_items);
                    self.note([holds_items.into()]);
                    for item in parts.items.iter().filter(|_| holds_items) {
                        self.held.push(self.roots.len());
                        self.roots.push(item);
                    }
                }
                let mut slots = Vec::with_capacity(parts.items.len());
                for (index, item) in parts.items.iter().enumerate() {
                    slots.extend(self.visit(&item, parts.hint(hint).item(index), depth + 1)?);
                }
                Slot::Tuple(slots)
            }
            Kind::FakeTensor(..) | Kind::Symbol(_) | Kind::FakeStream(_) => {
                return Err(PyTypeError::new_err("it is fake, so only `cute.compile` takes it"));
            }
        }))
    }
}

/// The other keywords of a call and its `no_cache`, if it has one that is not the function's own.
fn take_no_cache<'py>(
    function: &Object<'py>,
    keywords: &Bound<'py, PyDict>,
) -> PyResult<Option<(Bound<'py, PyDict>, bool)>> {
    let name = intern!(function.py(), "no_cache");
    match keywords.get_item(name)? {
        Some(value) if !function.call_method1("_takes", (name,))?.is_truthy()? => {
            let others = keywords.copy()?;
            others.del_item(name)?;
            Ok(Some((others, value.is_truthy()?)))
        }
        _ => Ok(None),
    }
}

/// The native half of a `@cute.jit` function. Its subclass has `_takes`, `_inline`, `_bind` and
/// `_specialize`.
#[pyclass(module = "ferrocute._core", frozen, subclass)]
pub(super) struct Dispatcher {
    function: Py<PyAny>,
    /// By the number of arguments, or by a tuple of that and the keywords.
    #[pyo3(get, name = "_bindings")]
    bindings: Py<PyDict>,
    /// For each key, the newest form first. No Python code runs while it is locked.
    forms: Mutex<FxHashMap<Box<[u8]>, Forms>>,
}

type Forms = Arc<[(Py<Guards>, Py<CompiledFunction>)]>;

impl Dispatcher {
    fn forms(&self) -> MutexGuard<'_, FxHashMap<Box<[u8]>, Forms>> {
        self.forms.lock().unwrap_or_else(PoisonError::into_inner)
    }

    fn keep(&self, py: Python<'_>, key: &[u8], form: (Py<Guards>, Py<CompiledFunction>)) {
        let mut forms = self.forms();
        let victim = if forms.len() >= MAX_KEYS { forms.keys().next().cloned() } else { None };
        let evicted = victim.and_then(|key| forms.remove(&key));
        let others = forms.get(key).into_iter().flat_map(|it| it.iter()).take(MAX_FORMS - 1);
        let others = others.map(|(guards, code)| (guards.clone_ref(py), code.clone_ref(py)));
        let all = std::iter::once(form).chain(others).collect();
        let replaced = forms.insert(key.into(), all);
        drop(forms);
        drop((evicted, replaced));
    }
}

#[pymethods]
impl Dispatcher {
    #[new]
    fn new(py: Python<'_>, function: Py<PyAny>) -> Self {
        Dispatcher { function, bindings: PyDict::new(py).unbind(), forms: Mutex::default() }
    }

    /// Forgets all compiled forms.
    fn _forget(&self) {
        let _forgotten = std::mem::take(&mut *self.forms());
    }

    #[pyo3(signature = (*arguments, **keywords))]
    fn __call__<'py>(
        slf: &Bound<'py, Self>,
        arguments: &Bound<'py, PyTuple>,
        keywords: Option<&Bound<'py, PyDict>>,
    ) -> PyResult<Object<'py>> {
        let (py, this) = (slf.py(), slf.get());
        let without_option = keywords.map(|it| take_no_cache(slf, it)).transpose()?.flatten();
        let is_cached = without_option.as_ref().is_none_or(|(_, no_cache)| !no_cache);
        let keywords = without_option.as_ref().map(|(others, _)| others).or(keywords);
        let all_keywords = || keywords.cloned().unwrap_or_else(|| PyDict::new(py));
        if ferrocute::is_tracing() {
            return slf.call_method1(intern!(py, "_inline"), (arguments, all_keywords()));
        }
        let count = arguments.len().into_pyobject(py)?.into_any();
        let form = match keywords {
            Some(keywords) => (count, keywords.keys().to_tuple()).into_pyobject(py)?.into_any(),
            None => count,
        };
        let binding = match this.bindings.bind(py).get_item(&form)? {
            Some(binding) => binding,
            None => slf.call_method1("_bind", (&form, arguments, all_keywords()))?,
        };
        let Binding { variant, parameters } = binding.cast::<Binding>()?.get();

        let (function, mut walk) = (this.function.bind(py), Walk::default());
        let settings = Settings::current(py);
        walk.note([*variant, settings.number]);
        for (name, hint, source) in parameters {
            let value = source.value(function, arguments, keywords)?;
            let slot = walk.visit(&value, hint, 0).map_err(|error| {
                let own = function.getattr("__name__").map(|it| it.to_string());
                blame(py, &own.unwrap_or_default(), name, error)
            })?;
            walk.frame.slots.extend(slot.filter(|_| *hint != Hint::Constant));
        }

        // A tensor's GPU is in the key already, and without one the thread's GPU is the target.
        if !settings.has_target && !walk.frame.has_gpu_tensor() {
            walk.note([ferrocute::load::local_arch().map_or(0, |arch| arch as u64 + 1)]);
        }

        let forms = this.forms().get(&walk.key[..]).filter(|_| is_cached).cloned();
        for (guards, compiled) in forms.iter().flat_map(|forms| forms.iter()) {
            if guards.get().failure(py, &walk.roots).is_none() {
                return walk.frame.call(py, compiled.get().function()?);
            }
        }
        // An annotation that is text can have come to mean something else.
        let current = slf.call_method1("_bind", (&form, arguments, all_keywords()))?;
        if current.cast::<Binding>()?.get().variant != *variant {
            return slf.call(arguments, keywords);
        }
        let call = (walk.roots.to_vec(), &walk.held, arguments, all_keywords());
        let (guards, compiled): (Option<Py<Guards>>, Py<CompiledFunction>) =
            slf.call_method1("_specialize", call)?.extract()?;
        if let Some(guards) = guards {
            this.keep(py, &walk.key, (guards, compiled.clone_ref(py)));
        }
        walk.frame.call(py, compiled.get().function()?)
    }

    fn __get__<'py>(
        slf: Bound<'py, Self>,
        instance: Object<'py>,
        _owner: Option<Object<'py>>,
    ) -> PyResult<Object<'py>> {
        static METHOD: PyOnceLock<Py<PyType>> = PyOnceLock::new();
        match instance.is_none() {
            true => Ok(slf.into_any()),
            false => METHOD.import(slf.py(), "types", "MethodType")?.call1((slf, instance)),
        }
    }

    fn __traverse__(&self, visit: PyVisit<'_>) -> Result<(), PyTraverseError> {
        visit.call(&self.function)?;
        visit.call(&self.bindings)?;
        let Ok(forms) = self.forms.try_lock() else { return Ok(()) };
        forms.values().flat_map(|forms| forms.iter()).try_for_each(|(guards, compiled)| {
            visit.call(guards)?;
            visit.call(compiled)
        })
    }
}
