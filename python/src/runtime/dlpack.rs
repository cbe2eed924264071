//! Reading other libraries' tensors: through DLPack's C exchange API where a type has it, which
//! needs no Python call and also gives the current stream, and else through `__dlpack__`.

use std::ffi::{CStr, c_void};
use std::mem::MaybeUninit;
use std::{ptr, slice};

use dlpack_rs::ffi::{
    DLManagedTensor, DLManagedTensorVersioned, DLPACK_FLAG_BITMASK_IS_COPIED,
    DLPACK_FLAG_BITMASK_IS_SUBBYTE_TYPE_PADDED, DLPACK_FLAG_BITMASK_READ_ONLY, DLPackExchangeAPI,
};
use ferrocute::{DType, DeviceKind, Signature};
use ferrocute_aot::dlpack_dtype;
use ferrocute_ffi::{DLDataType, DLDevice, DLDeviceType, DLTensor};
use parking_lot::Mutex;
use pyo3::exceptions::{PyBufferError, PyTypeError, PyValueError};
use pyo3::prelude::*;
use pyo3::types::{PyCFunction, PyCapsule, PyDict, PyType};
use pyo3::{ffi, intern};
use smallvec::SmallVec;

use super::tensor::RuntimeTensor;
use super::torch_fake::{self, Symbolic};
use crate::traced::Object;

/// The version of DLPack that is asked for. Every minor version has the same structures.
const VERSION: (u32, u32) = (1, 3);

pub(super) type Modes = SmallVec<[i64; 4]>;

/// The description of a tensor. It keeps nothing alive.
#[derive(Clone)]
pub(super) struct View {
    /// Of the first element.
    pub address: usize,
    pub device: DLDevice,
    pub dtype: DLDataType,
    pub shape: Modes,
    pub strides: Modes,
    /// Why it must not be written, if it must not.
    pub read_only: Option<&'static str>,
    /// Set for a tensor without data, whose address is null.
    pub fake: Option<Symbolic>,
}

impl View {
    /// # Safety
    /// The tensor must be valid.
    #[inline(always)]
    unsafe fn new(tensor: &DLTensor, flags: u64) -> PyResult<Self> {
        let (ndim, rank, limit) = (tensor.ndim, tensor.ndim as usize, Signature::MAX_RANK);
        let is_valid = rank <= limit && (rank == 0 || !tensor.shape.is_null());
        require!(is_valid, PyValueError, "it needs a shape of 0 to {limit} modes, not {ndim}");
        let copy = |modes: *mut i64| match rank {
            0 => Modes::new(),
            // SAFETY: a valid tensor has `ndim` extents, and as many strides unless they are null.
            _ => Modes::from_slice(unsafe { slice::from_raw_parts(modes, rank) }),
        };
        let shape = copy(tensor.shape);
        let strides = match tensor.strides.is_null() {
            false => copy(tensor.strides),
            true => (1..=rank)
                .map(|next| shape[next..].iter().fold(1, |size: i64, &it| size.saturating_mul(it)))
                .collect(),
        };
        let read_only = match flags {
            _ if flags & DLPACK_FLAG_BITMASK_READ_ONLY != 0 => Some("read-only"),
            _ if flags & DLPACK_FLAG_BITMASK_IS_COPIED != 0 => Some("exported as a copy"),
            _ => None,
        };
        let address = match tensor.data.expose_provenance() {
            0 => 0,
            data => data.wrapping_add(tensor.byte_offset as usize),
        };
        let DLTensor { device, dtype, .. } = *tensor;
        let view = View { address, device, dtype, shape, strides, read_only, fake: None };
        if view.dtype.bits == 4 { view.unpack_pairs(flags) } else { Ok(view) }
    }

    /// Counts 4-bit elements singly, where the producer has counted pairs of them. They are
    /// paired along the last mode with stride 1.
    #[cold]
    pub fn unpack_pairs(mut self, flags: u64) -> PyResult<Self> {
        let is_packed = flags & u64::from(DLPACK_FLAG_BITMASK_IS_SUBBYTE_TYPE_PADDED) == 0;
        require!(is_packed, PyTypeError, "its 4-bit elements are padded, and must be packed");
        if self.dtype.lanes == 2 {
            let dense = self.strides.iter().rposition(|&stride| stride == 1);
            let short = self.shape.iter().rposition(|&extent| extent <= 1);
            let packed = dense.or(short).ok_or_else(|| {
                exception!(PyValueError, "it holds pairs of elements, so a mode needs stride 1")
            })?;
            self.strides.iter_mut().for_each(|stride| *stride = stride.saturating_mul(2));
            (self.shape[packed], self.strides[packed]) = (self.shape[packed].saturating_mul(2), 1);
            self.dtype.lanes = 1;
        }
        Ok(self)
    }

    /// Its DLPack form, which points into it.
    pub fn as_dlpack(&self) -> DLTensor {
        DLTensor {
            data: ptr::with_exposed_provenance_mut(self.address),
            device: self.device,
            ndim: self.shape.len() as i32,
            dtype: self.dtype,
            shape: self.shape.as_ptr().cast_mut(),
            strides: self.strides.as_ptr().cast_mut(),
            byte_offset: 0,
        }
    }

    /// The type of its elements, if kernels have it.
    pub fn element_type(&self) -> PyResult<DType> {
        let key = |dtype: DLDataType| (dtype.code, dtype.bits, dtype.lanes);
        let own @ (code, bits, lanes) = key(self.dtype);
        let found = DType::ALL.iter().find(|&&dtype| dlpack_dtype(dtype).map(key) == Some(own));
        found.copied().ok_or_else(|| {
            PyTypeError::new_err(format!(
                "its DLPack dtype (code {code}, bits {bits}, lanes {lanes}) is not supported"
            ))
        })
    }

    /// The ordinal of its GPU, if it is on one.
    pub fn gpu(&self) -> Option<i32> {
        let DLDevice { device_type: kind, device_id } = self.device;
        matches!(kind, DLDeviceType::kDLCUDA | DLDeviceType::kDLCUDAManaged).then_some(device_id)
    }

    pub fn device_kind(&self) -> DeviceKind {
        if self.gpu().is_some() { DeviceKind::Gpu } else { DeviceKind::Host }
    }

    pub fn element_bytes(&self) -> u64 {
        self.dtype.bits.div_ceil(8).into()
    }

    pub fn is_empty(&self) -> bool {
        self.shape.contains(&0)
    }
}

/// A type of tensors, and the quickest way to read them.
pub(super) struct Producer {
    class: Py<PyType>,
    exchange: Option<&'static DLPackExchangeAPI>,
    /// PyTorch's `is_neg`. DLPack cannot say that a view is negated.
    is_negated: Option<Predicate>,
    /// Whether it is a subclass of PyTorch's that handles its own operations, and may own no data.
    is_wrapper: bool,
    /// False for the result of `from_dlpack`, whose marks DLPack does not carry.
    pub is_foreign: bool,
}

/// A method without arguments that gives a truth value.
enum Predicate {
    /// Its C function, which saves making a tuple at each call.
    Native(ffi::PyCFunction),
    Python(Py<PyAny>),
}

impl Predicate {
    fn new(method: Object<'_>, instance: &Object<'_>) -> PyResult<Self> {
        if method.get_type().name()? == "method_descriptor" {
            let bound = method.call_method1("__get__", (instance,))?;
            if bound.is_exact_instance_of::<PyCFunction>()
                // SAFETY: it is a built-in function.
                && unsafe { ffi::PyCFunction_GetFlags(bound.as_ptr()) } == ffi::METH_NOARGS
                // SAFETY: it is a built-in function.
                && let Some(function) = unsafe { ffi::PyCFunction_GetFunction(bound.as_ptr()) }
            {
                return Ok(Predicate::Native(function));
            }
        }
        Ok(Predicate::Python(method.unbind()))
    }

    /// # Safety
    /// The object must have the class of the instance that this was made for.
    unsafe fn holds(&self, object: &Object<'_>) -> PyResult<bool> {
        let py = object.py();
        let result = match self {
            // SAFETY: it is a method of the object's class, and gives a new reference or null.
            Predicate::Native(function) => unsafe {
                Bound::from_owned_ptr_or_err(py, function(object.as_ptr(), ptr::null_mut()))
            },
            Predicate::Python(method) => method.bind(py).call1((object,)),
        };
        result?.is_truthy()
    }
}

// SAFETY: DLPack requires the table of functions to stay as it is for as long as the process runs.
unsafe impl Sync for Producer {}

static PRODUCERS: Mutex<Vec<&'static Producer>> = Mutex::new(Vec::new());

impl Producer {
    /// The producer of an object, if one of its class has been met.
    pub fn known(object: &Object<'_>) -> Option<&'static Producer> {
        let class = object.get_type_ptr().cast();
        PRODUCERS.lock().iter().find(|it| it.class.as_ptr() == class).copied()
    }

    /// The producer of an object, if that is a tensor or a DLPack capsule.
    pub fn of(object: &Object<'_>) -> PyResult<Option<&'static Producer>> {
        if let Some(producer) = Producer::known(object) {
            return Ok(Some(producer));
        }
        let (py, class) = (object.py(), object.get_type());
        let exchange = class.getattr_opt(intern!(py, "__dlpack_c_exchange_api__"))?;
        let exchange = exchange.and_then(|capsule| exchange_table(&capsule));
        if exchange.is_none()
            && !class.hasattr(intern!(py, "__dlpack__"))?
            && !object.is_instance_of::<PyCapsule>()
        {
            return Ok(None);
        }
        let is_negated = class.getattr_opt("is_neg")?.map(|it| Predicate::new(it, object));
        let is_negated = is_negated.transpose()?;
        let is_wrapper = match class.getattr_opt("__torch_dispatch__")? {
            Some(own) => {
                !own.is(py.import("torch._C")?.getattr("_disabled_torch_dispatch_impl")?)
            }
            None => false,
        };
        let (class, is_foreign) = (class.unbind(), !object.is_exact_instance_of::<RuntimeTensor>());
        let producer =
            Box::leak(Box::new(Producer { class, exchange, is_negated, is_wrapper, is_foreign }));
        PRODUCERS.lock().push(producer);
        Ok(Some(producer))
    }

    /// Describes one of its tensors, and gives the capsule, if one must be kept while that is used.
    #[inline(always)]
    pub fn read<'py>(&self, object: &Object<'py>) -> PyResult<(View, Option<Object<'py>>)> {
        let py = object.py();
        assert!(object.get_type_ptr().cast() == self.class.as_ptr(), "it is another's tensor");
        if let Some(is_negated) = &self.is_negated
            // SAFETY: the object is of this producer's class.
            && unsafe { is_negated.holds(object) }?
        {
            let message =
                "it is a negated view, which DLPack cannot describe; use `.resolve_neg()`";
            return Err(PyValueError::new_err(message));
        }
        if self.is_wrapper {
            return Ok((torch_fake::read(object)?, None));
        }
        if let Some(describe) = self.exchange.and_then(|api| api.dltensor_from_py_object_no_sync) {
            let mut tensor = MaybeUninit::uninit();
            // SAFETY: the object is of the table's type, and a call that succeeds fills the tensor.
            return match unsafe { describe(object.as_ptr().cast(), tensor.as_mut_ptr()) } {
                // SAFETY: the call has succeeded, so it has filled the tensor.
                0 => Ok((unsafe { View::new(tensor.assume_init_ref(), 0) }?, None)),
                _ => Ok((self.read_meta(object, PyErr::fetch(py))?, None)),
            };
        }
        self.read_capsule(object).or_else(|error| Ok((self.read_meta(object, error)?, None)))
    }

    /// Describes a tensor that DLPack refused, if it is one of PyTorch's meta tensors.
    #[cold]
    fn read_meta(&self, object: &Object<'_>, refusal: PyErr) -> PyResult<View> {
        let is_meta = self.is_torch() && object.getattr("is_meta")?.is_truthy()?;
        if is_meta { torch_fake::read(object) } else { Err(refusal) }
    }

    fn read_capsule<'py>(&self, object: &Object<'py>) -> PyResult<(View, Option<Object<'py>>)> {
        let py = object.py();
        let (capsule, dtype) = match self.export(object) {
            Ok(capsule) => (capsule, None),
            Err(error) if error.is_instance_of::<PyBufferError>(py) => {
                let Some((bits, dtype)) = as_bits(object) else { return Err(error) };
                (self.export(&bits)?, dlpack_dtype(dtype))
            }
            Err(error) => return Err(error),
        };
        let view = open(&capsule)?;
        Ok((View { dtype: dtype.unwrap_or(view.dtype), ..view }, Some(capsule)))
    }

    fn export<'py>(&self, object: &Object<'py>) -> PyResult<Object<'py>> {
        let py = object.py();
        if object.is_instance_of::<PyCapsule>() {
            return Ok(object.clone());
        }
        if self.is_torch() {
            // Unlike `__dlpack__`, this takes parameters and waits for no stream.
            return py.import("torch._C")?.call_method1("_to_dlpack", (object,));
        }
        let (method, keywords) = (intern!(py, "__dlpack__"), PyDict::new(py));
        keywords.set_item(intern!(py, "max_version"), VERSION)?;
        match object.call_method(method, (), Some(&keywords)) {
            Err(error) if error.is_instance_of::<PyTypeError>(py) => object.call_method0(method),
            exported => exported,
        }
    }

    /// Whether its tensors are PyTorch's.
    pub fn is_torch(&self) -> bool {
        self.is_negated.is_some()
    }

    /// Whether [`Producer::current_stream`] is where its tensors are ready.
    pub fn has_stream(&self) -> bool {
        self.is_torch() || self.exchange.is_some_and(|api| api.current_work_stream.is_some())
    }

    /// The stream on which its library now works on a GPU.
    pub fn current_stream(&self, py: Python<'_>, gpu: i32) -> PyResult<usize> {
        let mut stream: *mut c_void = ptr::null_mut();
        if let Some(ask) = self.exchange.and_then(|api| api.current_work_stream) {
            // SAFETY: it writes one handle.
            if unsafe { ask(DLDeviceType::kDLCUDA, gpu, &mut stream) } != 0 {
                return Err(PyErr::fetch(py));
            }
        } else if self.is_torch() {
            let torch = py.import("torch._C")?;
            return torch.call_method1("_cuda_getCurrentRawStream", (gpu,))?.extract();
        }
        Ok(stream.expose_provenance())
    }
}

/// Makes a stream wait until a tensor is ready. Its export has done that for the default stream.
pub(super) fn make_ready(object: &Object<'_>, stream: usize) -> PyResult<()> {
    if stream != 0 && !object.is_instance_of::<PyCapsule>() {
        let keywords = PyDict::new(object.py());
        keywords.set_item("stream", stream)?;
        object.call_method("__dlpack__", (), Some(&keywords))?;
    }
    Ok(())
}

fn capsule_pointer<T>(capsule: &Object<'_>, name: &CStr) -> Option<*const T> {
    // SAFETY: the first call takes any object, and after it the second cannot fail.
    unsafe {
        (ffi::PyCapsule_IsValid(capsule.as_ptr(), name.as_ptr()) != 0)
            .then(|| ffi::PyCapsule_GetPointer(capsule.as_ptr(), name.as_ptr()).cast_const().cast())
    }
}

fn exchange_table(capsule: &Object<'_>) -> Option<&'static DLPackExchangeAPI> {
    let mut table = capsule_pointer::<DLPackExchangeAPI>(capsule, c"dlpack_exchange_api")?;
    // SAFETY: the capsule's name promises a chain of tables that live as long as the process. Each
    // starts with the same header, and only one of our major version is read further.
    unsafe {
        while (*table).header.version.major != VERSION.0 {
            table = ptr::NonNull::new((*table).header.prev_api)?.as_ptr().cast();
        }
        Some(&*table)
    }
}

/// Reads a capsule without consuming it, so that its own destructor runs the tensor's deleter.
fn open(capsule: &Object<'_>) -> PyResult<View> {
    if let Some(managed) =
        capsule_pointer::<DLManagedTensorVersioned>(capsule, c"dltensor_versioned")
    {
        // SAFETY: the capsule's name promises this structure, which in every version starts so.
        let major = unsafe { (*managed).version.major };
        if major != VERSION.0 {
            let message = format!("it has DLPack version {major}, and Ferrocute reads version 1");
            return Err(PyValueError::new_err(message));
        }
        // SAFETY: the capsule's name and the version promise this structure.
        return unsafe { View::new(&(*managed).dl_tensor, (*managed).flags) };
    }
    match capsule_pointer::<DLManagedTensor>(capsule, c"dltensor") {
        // SAFETY: the capsule's name promises this structure.
        Some(managed) => unsafe { View::new(&(*managed).dl_tensor, 0) },
        None => Err(exception!(PyTypeError, "it does not give an unused DLPack capsule")),
    }
}

/// A NumPy array of a type that NumPy does not export, as integers, and that type.
fn as_bits<'py>(array: &Object<'py>) -> Option<(Object<'py>, DType)> {
    let name: String = array.getattr("dtype").ok()?.getattr("name").ok()?.extract().ok()?;
    let dtype = match name.as_str() {
        "bfloat16" => DType::BF16,
        "float8_e4m3fn" => DType::F8E4M3,
        "float8_e5m2" => DType::F8E5M2,
        "float8_e8m0fnu" => DType::F8E8M0,
        _ => return None,
    };
    Some((array.call_method1("view", (format!("u{}", dtype.bytes()),)).ok()?, dtype))
}
