//! A direct call of a `@cute.jit` function: finds the specialization that fits it, and calls that.
//!
//! The arguments and the settings give a key, which fixes the signature and the target. Under each
//! key are specializations: compiled functions, each with guards on the call's constants and on
//! whatever else its trace could read.

use std::sync::Arc;

use parking_lot::Mutex;
use pyo3::prelude::*;
use pyo3::sync::PyOnceLock;
use pyo3::types::{PyDict, PyTuple, PyType};
use pyo3::{PyTraverseError, PyVisit, intern};
use rustc_hash::FxHashMap;

use super::classes::Hint;
use super::engine::argument_error;
use super::function::CompiledFunction;
use super::guard::Guards;
use super::key::Call;
use super::settings::Settings;
use super::walk::Walker;
use crate::traced::Object;

/// How many specializations a function keeps for one key.
const MAX_SPECIALIZATIONS: usize = 64;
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
    /// For each key, the newest specialization first. No Python code runs while it is locked.
    cache: Mutex<FxHashMap<Box<[u8]>, Specializations>>,
}

type Specializations = Arc<[(Py<Guards>, Py<CompiledFunction>)]>;

impl Dispatcher {
    fn keep(&self, py: Python<'_>, key: &[u8], newest: (Py<Guards>, Py<CompiledFunction>)) {
        let mut cache = self.cache.lock();
        let victim = if cache.len() >= MAX_KEYS { cache.keys().next().cloned() } else { None };
        let evicted = victim.and_then(|key| cache.remove(&key));
        let others =
            cache.get(key).into_iter().flat_map(|it| it.iter()).take(MAX_SPECIALIZATIONS - 1);
        let others = others.map(|(guards, code)| (guards.clone_ref(py), code.clone_ref(py)));
        let all = std::iter::once(newest).chain(others).collect();
        let replaced = cache.insert(key.into(), all);
        drop(cache);
        drop((evicted, replaced));
    }
}

#[pymethods]
impl Dispatcher {
    #[new]
    fn new(py: Python<'_>, function: Py<PyAny>) -> Self {
        Dispatcher { function, bindings: PyDict::new(py).unbind(), cache: Mutex::default() }
    }

    /// Forgets all specializations.
    fn _forget(&self) {
        let _forgotten = std::mem::take(&mut *self.cache.lock());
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
        let call_shape = match keywords {
            Some(keywords) => (count, keywords.keys().to_tuple()).into_pyobject(py)?.into_any(),
            None => count,
        };
        let binding = match this.bindings.bind(py).get_item(&call_shape)? {
            Some(binding) => binding,
            None => slf.call_method1("_bind", (&call_shape, arguments, all_keywords()))?,
        };
        let Binding { variant, parameters } = binding.cast::<Binding>()?.get();

        let (function, mut walker) = (this.function.bind(py), Walker::<Call>::default());
        let settings = Settings::current(py);
        walker.visitor.note([*variant, settings.number]);
        for (name, hint, source) in parameters {
            let value = source.value(function, arguments, keywords)?;
            let slot = walker.walk(&value, hint).map_err(|error| {
                let own = function.getattr("__name__").map(|it| it.to_string());
                argument_error(py, &own.unwrap_or_default(), name, error)
            })?;
            if *hint != Hint::Constant {
                walker.visitor.frame.push(slot);
            }
        }
        let call = &mut walker.visitor;

        // A tensor's GPU is in the key already, and without one the thread's GPU is the target.
        if !settings.has_target && !call.frame.has_gpu_tensor() {
            call.note([ferrocute::load::local_arch().map_or(0, |arch| arch as u64 + 1)]);
        }

        let candidates = this.cache.lock().get(&call.key[..]).filter(|_| is_cached).cloned();
        for (guards, compiled) in candidates.iter().flat_map(|it| it.iter()) {
            if guards.get().check(py, &call.roots).is_ok() {
                return call.frame.call(py, compiled.get().function()?);
            }
        }
        // An annotation that is text can have come to mean something else.
        let current = slf.call_method1("_bind", (&call_shape, arguments, all_keywords()))?;
        if current.cast::<Binding>()?.get().variant != *variant {
            return slf.call(arguments, keywords);
        }
        let example = (call.roots.to_vec(), &call.held, arguments, all_keywords());
        let (guards, compiled): (Option<Py<Guards>>, Py<CompiledFunction>) =
            slf.call_method1("_specialize", example)?.extract()?;
        if let Some(guards) = guards {
            this.keep(py, &call.key, (guards, compiled.clone_ref(py)));
        }
        call.frame.call(py, compiled.get().function()?)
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
        let Some(cache) = self.cache.try_lock() else { return Ok(()) };
        cache.values().flat_map(|it| it.iter()).try_for_each(|(guards, compiled)| {
            visit.call(guards)?;
            visit.call(compiled)
        })
    }
}
