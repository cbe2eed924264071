//! Packs the arguments of one call as TVM-FFI values, and calls the loaded code with them.

use std::sync::LazyLock;

use ferrocute::load::{Function, Library};
use ferrocute::{ArgumentSpec, Compiled, Constant, StreamSpec};
use ferrocute_ffi::{ArrayObject, BigIntObject, DLTensor, TVMFFIAny};
use parking_lot::Mutex;
use pyo3::exceptions::PyValueError;
use pyo3::prelude::*;
use rustc_hash::FxHashMap;
use smallvec::SmallVec;

use super::argument::{ArgumentKind, Number, RealTensor};
use super::dlpack::make_ready;
use super::engine;
use super::torch_fake::REFUSAL;
use super::walk::Visitor;
use crate::traced::{Object, to_python};

/// One value of a call.
pub(super) enum Slot {
    Ready(TVMFFIAny),
    /// The frame's tensor with this index.
    Tensor(usize),
    Big(i128),
    Tuple(Vec<Slot>),
    /// The environment's stream, which is no value of the call.
    Omitted,
}

impl From<Number> for Slot {
    fn from(number: Number) -> Self {
        Slot::Ready(match number {
            Number::Bool(value) => TVMFFIAny::bool(value),
            Number::Float(value) => TVMFFIAny::float(value),
            Number::Integer(value) => match i64::try_from(value) {
                Ok(value) => TVMFFIAny::int(value),
                Err(_) => return Slot::Big(value),
            },
        })
    }
}

/// The arguments of one call.
#[derive(Default)]
pub(super) struct Frame<'py> {
    slots: SmallVec<[Slot; 8]>,
    /// In the signature's order.
    tensors: SmallVec<[RealTensor<'py>; 4]>,
    streams: SmallVec<[usize; 2]>,
}

impl<'py> Visitor<'py> for Frame<'py> {
    type Output = Slot;

    #[inline(always)]
    fn visit_tensor(&mut self, _: &Object<'py>, tensor: RealTensor<'py>) -> PyResult<Slot> {
        self.tensors.push(tensor);
        Ok(Slot::Tensor(self.tensors.len() - 1))
    }

    #[inline(always)]
    fn visit(
        &mut self,
        object: &Object<'py>,
        kind: ArgumentKind<'py>,
        mut items: Vec<Slot>,
    ) -> PyResult<Slot> {
        let pointer = |it| Slot::Ready(TVMFFIAny::pointer(std::ptr::with_exposed_provenance(it)));
        Ok(match kind {
            ArgumentKind::None | ArgumentKind::Constant => Slot::Ready(TVMFFIAny::NONE),
            ArgumentKind::StaticInteger(value) => Number::Integer(value.into()).into(),
            ArgumentKind::Scalar(number, _) => number.into(),
            ArgumentKind::Tensor(tensor) => return self.visit_tensor(object, tensor),
            ArgumentKind::Pointer(address) | ArgumentKind::Struct(address, _) => {
                pointer(address.value)
            }
            ArgumentKind::Stream(handle) => {
                self.streams.push(handle);
                pointer(handle)
            }
            ArgumentKind::Tuple(_) => {
                items.retain(|item| !matches!(item, Slot::Omitted));
                Slot::Tuple(items)
            }
            ArgumentKind::Fake(ArgumentSpec::Stream(StreamSpec::Environment), _) => Slot::Omitted,
            ArgumentKind::Fake(..) | ArgumentKind::Declared(_) => {
                return Err(exception!(PyTypeError, "it is fake, so only `cute.compile` takes it"));
            }
        })
    }
}

impl<'py> Frame<'py> {
    /// Adds the value of the next argument.
    #[inline(always)]
    pub fn push(&mut self, slot: Slot) {
        if !matches!(slot, Slot::Omitted) {
            self.slots.push(slot);
        }
    }

    pub fn has_gpu_tensor(&self) -> bool {
        self.tensors.iter().any(|tensor| tensor.view.gpu().is_some())
    }

    /// Calls a function on the current stream of the first tensor whose library has one.
    pub fn call(&self, py: Python<'py>, function: &Function) -> PyResult<Object<'py>> {
        let mut stream = None;
        for RealTensor { view, producer, .. } in &self.tensors {
            if view.read_only.is_some() || view.fake.is_some() {
                self.check_usable(function)?;
            }
            if let (None, Some(gpu), true) = (stream, view.gpu(), producer.has_stream()) {
                stream = Some(producer.current_stream(py, gpu)?);
            }
        }
        for tensor in self.tensors.iter().filter_map(|tensor| tensor.needs_sync.as_ref()) {
            self.streams.iter().chain(&stream).try_for_each(|&it| make_ready(tensor, it))?;
        }

        let tensors: SmallVec<[DLTensor; 8]> =
            self.tensors.iter().map(|tensor| tensor.view.as_dlpack()).collect();
        let mut objects = Objects { tensors: &tensors, kept: Vec::new() };
        let values: SmallVec<[TVMFFIAny; 8]> =
            self.slots.iter().map(|slot| objects.value(slot)).collect();
        // SAFETY: the values point into `objects`, `tensors` and `self`, which keeps the tensors
        // alive, and those that are written are writable. Raw addresses and streams are the user's
        // promise, as they are with any library for CUDA.
        let bits = unsafe { engine::call(py, function, &values, stream.unwrap_or(0)) }?;
        match function.manifest().signature.result() {
            None => Ok(py.None().into_bound(py)),
            Some(dtype) if dtype.is_float() => to_python(py, f64::from_bits(bits)),
            Some(dtype) => to_python(py, Constant::from_bits(dtype, bits)),
        }
    }

    #[cold]
    fn check_usable(&self, function: &Function) -> PyResult<()> {
        let (manifest, name) = (function.manifest(), &function.manifest().name);
        let leaves = manifest.signature.leaves().into_iter();
        let paths =
            leaves.filter(|it| matches!(it.spec, ArgumentSpec::Tensor(_))).map(|it| it.path);
        for (path, RealTensor { view, .. }) in paths.zip(&self.tensors) {
            require!(view.fake.is_none(), PyTypeError, "{name}: argument `{path}` {REFUSAL}");
            if let Some(reason) = view.read_only.filter(|_| manifest.written.contains(&path)) {
                let message = format!("{name}: argument `{path}` is written, but it is {reason}");
                return Err(PyValueError::new_err(message));
            }
        }
        Ok(())
    }
}

/// Owns what TVM-FFI values point to.
struct Objects<'a> {
    tensors: &'a [DLTensor],
    kept: Vec<std::rc::Rc<dyn std::any::Any>>,
}

impl Objects<'_> {
    fn keep<T: 'static>(&mut self, object: T) -> *const T {
        let object = std::rc::Rc::new(object);
        self.kept.push(object.clone());
        std::rc::Rc::as_ptr(&object)
    }

    fn value(&mut self, slot: &Slot) -> TVMFFIAny {
        match slot {
            Slot::Ready(value) => TVMFFIAny::new(value.type_index, value.payload()),
            Slot::Omitted => TVMFFIAny::NONE,
            Slot::Tensor(index) => TVMFFIAny::tensor(&self.tensors[*index]),
            Slot::Big(value) => TVMFFIAny::big_int(self.keep(BigIntObject::new(*value))),
            Slot::Tuple(slots) => {
                let items: Vec<_> = slots.iter().map(|slot| self.value(slot)).collect();
                let array = ArrayObject::new(items.as_slice());
                self.keep(items);
                TVMFFIAny::array(self.keep(array))
            }
        }
    }
}

/// Loads a function, or finds it loaded: the driver never frees a kernel, so a program that is
/// traced at every call must not be loaded at every call.
pub(super) fn load(compiled: &Compiled) -> PyResult<Function> {
    const REMEMBERED: usize = 256;
    static LOADED: LazyLock<Mutex<FxHashMap<Vec<u8>, Function>>> = LazyLock::new(Mutex::default);
    let bundle = compiled.bundle(compiled.name()).map_err(engine::bundle_error)?;
    let bytes = bundle.object().unwrap_or_default();
    if let Some(function) = LOADED.lock().get(bytes) {
        return Ok(function.clone());
    }
    // SAFETY: the bundle is the user's own program.
    let library = unsafe { Library::new(&bundle) }.map_err(engine::load_error)?;
    let function = library.function(compiled.name()).map_err(engine::load_error)?;
    let mut loaded = LOADED.lock();
    if loaded.len() >= REMEMBERED {
        loaded.clear();
    }
    loaded.insert(bytes.to_vec(), function.clone());
    Ok(function)
}
