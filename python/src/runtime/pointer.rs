//! Raw addresses as arguments.

use ferrocute::{DType, DeviceKind, PointerSpec};
use pyo3::intern;
use pyo3::prelude::*;

use super::classes::{Convention, convention_of};
use super::protocol::PointerArgument;
use crate::traced::{Object, PointerBase, extract};

#[derive(Clone, Copy)]
pub(super) struct Address {
    pub value: usize,
    pub spec: PointerSpec,
}

impl Address {
    /// The address that an object is, if it is our pointer or one of a program's own subclass.
    pub fn of(object: &Object<'_>) -> PyResult<Option<Self>> {
        if let Ok(pointer) = object.cast_exact::<RuntimePointer>() {
            return Ok(Some(pointer.get().0));
        }
        if !object.is_instance_of::<PointerBase>() {
            return Ok(None);
        }
        let Convention::Pointer(convert) = &*convention_of(object)? else { return Ok(None) };
        let pointer = convert.bind(object.py()).call1((object,))?;
        Ok(Some(pointer.cast_exact::<RuntimePointer>()?.get().0))
    }

    pub fn into_object(self, py: Python<'_>) -> PyResult<Bound<'_, RuntimePointer>> {
        Bound::new(py, PointerArgument::initializer().add_subclass(RuntimePointer(self)))
    }
}

/// An address, as an argument. It keeps nothing alive.
#[pyclass(module = "ferrocute.cute.runtime", extends = PointerArgument, frozen)]
pub(super) struct RuntimePointer(pub Address);

with_properties! { this, py {
    /// The numeric type of its elements.
    dtype => this.0.spec.dtype;
    /// The numeric type of its elements, under CuTe DSL's other name for `dtype`.
    value_type => this.0.spec.dtype;
    /// Where it points.
    memspace => address_space(py, this.0.spec.device)?;
    /// The number of bytes that the address is promised to be a multiple of.
    alignment => this.0.spec.alignment;
    /// The address, under the private name that programs read to free the memory.
    _pointer => this.0.value;
}

impl RuntimePointer {
    /// The bytes that the pointer itself takes.
    fn size_in_bytes(&self) -> usize {
        size_of::<usize>()
    }

    /// The address.
    fn toint(&self) -> usize {
        self.0.value
    }

    fn __tvm_ffi_opaque_ptr__(&self) -> usize {
        self.0.value
    }

    fn __repr__(&self) -> String {
        format!("Ptr<0x{:016x}@{}>", self.0.value, space_name(self.0.spec.device))
    }
}}

/// The name of an argument's `AddressSpace`.
pub(super) fn space_name(device: DeviceKind) -> &'static str {
    if device == DeviceKind::Gpu { "gmem" } else { "generic" }
}

/// The `AddressSpace` of an argument.
pub(super) fn address_space(py: Python<'_>, device: DeviceKind) -> PyResult<Object<'_>> {
    py.import("ferrocute.cute")?.getattr("AddressSpace")?.getattr(space_name(device))
}

/// Where an argument in an `AddressSpace` is taken to be until the program has been traced.
pub(super) fn device_of(space: Option<&Object<'_>>, default: DeviceKind) -> PyResult<DeviceKind> {
    match space.map(extract::<String>).transpose()?.as_deref() {
        None => Ok(default),
        Some("gmem") => Ok(DeviceKind::Gpu),
        Some("generic") => Ok(DeviceKind::Host),
        Some(it) => Err(exception!(PyValueError, "an argument is in gmem or generic, not in {it}")),
    }
}

/// The alignment to promise for an address: the assumed one, and at least one element's.
pub(super) fn alignment(dtype: DType, assumed: Option<u64>, address: usize) -> PyResult<u64> {
    let bytes = assumed.unwrap_or(1);
    let is_valid = bytes.is_power_of_two();
    require!(is_valid, PyValueError, "`assumed_align` is {bytes}, not a power of two");
    let bytes = bytes.max(dtype.bytes().into());
    let is_aligned = (address as u64).is_multiple_of(bytes);
    require!(is_aligned, PyValueError, "{address:#x} is not aligned to {bytes} bytes");
    Ok(bytes)
}

/// An integer, None, a pointer or struct of `ctypes`, an event, or TVM-FFI's opaque pointer.
pub(super) fn raw_address(object: &Object<'_>) -> PyResult<usize> {
    let py = object.py();
    if object.is_none() {
        return Ok(0);
    }
    if object.is_instance_of::<pyo3::types::PyInt>() {
        let refusal = |_| exception!(PyValueError, "{object} is not an address");
        return object.extract().map_err(refusal);
    }
    if let Some(method) = object.getattr_opt(intern!(py, "__tvm_ffi_opaque_ptr__"))? {
        return method.call0()?.extract();
    }
    if let Convention::Event(address) | Convention::Struct { address, .. } =
        &*convention_of(object)?
    {
        return address.call1(py, (object,))?.extract(py);
    }
    let ctypes = py.import("ctypes")?;
    let void = ctypes.getattr("c_void_p")?;
    if object.is_instance(&void)? || object.is_instance(&ctypes.getattr("_Pointer")?)? {
        return raw_address(&ctypes.call_method1("cast", (object, void))?.getattr("value")?);
    }
    let class = object.get_type().name()?;
    if class == "CUdeviceptr" {
        return object.call_method0("__int__")?.extract();
    }
    Err(exception!(PyTypeError, "it must be a pointer or an address, not {class}"))
}

/// The pointer to elements of `dtype` at an address, given as an integer or by `ctypes`.
///
/// `assumed_align` promises that the address is a multiple of so many bytes.
#[pyfunction]
#[pyo3(signature = (dtype, value, mem_space = None, assumed_align = None))]
pub(super) fn make_ptr<'py>(
    dtype: &Object<'py>,
    value: &Object<'py>,
    mem_space: Option<&Object<'py>>,
    assumed_align: Option<u64>,
) -> PyResult<Bound<'py, RuntimePointer>> {
    let py = dtype.py();
    let dtype = crate::traced::as_dtype(dtype).map_or_else(|| extract(dtype), Ok)?;
    let value = raw_address(value)?;
    let spec = PointerSpec::new(dtype).aligned(alignment(dtype, assumed_align, value)?);
    Address { value, spec: spec.on(device_of(mem_space, DeviceKind::Host)?) }.into_object(py)
}
