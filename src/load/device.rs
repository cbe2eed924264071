//! A GPU and buffers on it, over cudarc: enough to upload arguments, wait and download results.

use std::marker::PhantomData;
use std::sync::{Arc, OnceLock};

use cudarc::driver::sys::{self, CUdevice_attribute as Attribute};
use cudarc::driver::{CudaContext, CudaSlice, DevicePtr, DriverError, result};
use ferrocute_ir::Arch;
use zerocopy::IntoBytes;

use super::{Element, Error};

/// Turns the driver's error into ours. `action` says what was tried.
fn failed(action: &str) -> impl FnOnce(DriverError) -> Error {
    move |error| {
        let meaning = error.error_string().unwrap_or(c"unknown error").to_string_lossy();
        Error::Runtime(format!("{action} failed with {:?}: {meaning}", error.0))
    }
}

/// Loads the driver. It comes before any other use of cudarc, which panics if there is none.
fn initialise() -> Result<(), Error> {
    static IS_PRESENT: OnceLock<bool> = OnceLock::new();
    // SAFETY: loading the CUDA driver has no preconditions.
    if !*IS_PRESENT.get_or_init(|| unsafe { sys::is_culib_present() }) {
        let message = "cannot load the CUDA driver libcuda.so.1 from LD_LIBRARY_PATH, the dynamic \
                       linker's cache or the system's library folders";
        return Err(Error::Runtime(message.to_owned()));
    }
    result::init().map_err(failed("cuInit"))
}

/// Runs `work`, and then puts back the thread's current context, which cudarc's calls replace.
fn keeping_context<T>(work: impl FnOnce() -> Result<T, DriverError>) -> Result<T, DriverError> {
    let before = result::ctx::get_current()?;
    let outcome = work();
    // SAFETY: this context was current a moment ago. Null leaves the thread without one.
    let restored = unsafe { result::ctx::set_current(before.unwrap_or(std::ptr::null_mut())) };
    outcome.and_then(|value| restored.map(|()| value))
}

/// The newest target that a device of the initialised driver runs.
fn arch_of(device: sys::CUdevice) -> Option<Arch> {
    // SAFETY: the driver gave this handle.
    let get = |attribute| unsafe { result::device::get_attribute(device, attribute) }.ok();
    let major = get(Attribute::CU_DEVICE_ATTRIBUTE_COMPUTE_CAPABILITY_MAJOR)?;
    let minor = get(Attribute::CU_DEVICE_ATTRIBUTE_COMPUTE_CAPABILITY_MINOR)?;
    Arch::for_capability((major as u32, minor as u32))
}

/// The newest target that the thread's current GPU runs, or else the first GPU.
///
/// `None` without a driver or a GPU, or with one that is too old. It creates no context.
pub fn local_arch() -> Option<Arch> {
    initialise().ok()?;
    let mut device = 0;
    // SAFETY: the driver is initialised, and writes one integer.
    let current = unsafe { sys::cuCtxGetDevice(&mut device) }.result().map(|()| device);
    arch_of(current.or_else(|_| result::device::get(0)).ok()?)
}

/// A GPU and its primary context. It leaves each thread's current context as it finds it.
#[derive(Clone, Debug)]
pub struct Device {
    /// It is `None` only while the device is being dropped.
    context: Option<Arc<CudaContext>>,
}

impl Device {
    /// The GPU with this ordinal. Without a driver or that GPU, the error says which is missing.
    pub fn open(ordinal: i32) -> Result<Self, Error> {
        initialise()?;
        let context = keeping_context(|| CudaContext::new(ordinal as usize));
        Ok(Device { context: Some(context.map_err(failed(&format!("opening device {ordinal}")))?) })
    }

    fn context(&self) -> &Arc<CudaContext> {
        self.context.as_ref().expect("the device has not been dropped")
    }

    /// Its ordinal.
    pub fn ordinal(&self) -> i32 {
        self.context().ordinal() as i32
    }

    /// The newest target that it runs.
    pub fn arch(&self) -> Option<Arch> {
        arch_of(self.context().cu_device())
    }

    /// Its product name.
    pub fn name(&self) -> Result<String, Error> {
        self.context().name().map_err(failed("cuDeviceGetName"))
    }

    /// The newest version of CUDA that its driver supports, as major and minor.
    pub fn driver_version(&self) -> Result<(i32, i32), Error> {
        let mut version = 0;
        // SAFETY: the driver is initialised, and writes one integer.
        let status = unsafe { sys::cuDriverGetVersion(&mut version) };
        status.result().map_err(failed("cuDriverGetVersion"))?;
        Ok((version / 1000, version % 1000 / 10))
    }

    /// Waits for all its work, and reports a kernel that failed.
    pub fn synchronize(&self) -> Result<(), Error> {
        keeping_context(|| self.context().synchronize()).map_err(failed("waiting for the device"))
    }

    /// A copy of some elements on the device.
    pub fn upload<T: Element>(&self, data: &[T]) -> Result<DeviceBuffer<T>, Error> {
        let upload = || {
            let stream = self.context().default_stream();
            // An empty buffer needs an address too.
            let bytes =
                stream.clone_htod(if data.is_empty() { &[0][..] } else { data.as_bytes() })?;
            let address = bytes.device_ptr(&stream).0;
            Ok((Some(bytes), address))
        };
        let (bytes, address) = keeping_context(upload).map_err(failed("copying to the device"))?;
        let (device, length) = (self.clone(), data.len());
        let buffer = DeviceBuffer { device, bytes, address, length, element: PhantomData };
        // The copy may still be under way, and not every stream waits for it.
        self.synchronize()?;
        Ok(buffer)
    }
}

impl Drop for Device {
    fn drop(&mut self) {
        // A failure has nobody to go to.
        let _ = keeping_context(|| Ok(self.context.take().is_some()));
    }
}

/// Elements in a GPU's memory, aligned to 256 bytes.
#[derive(Debug)]
pub struct DeviceBuffer<T> {
    device: Device,
    /// It is `None` only while the buffer is being dropped.
    bytes: Option<CudaSlice<u8>>,
    address: sys::CUdeviceptr,
    length: usize,
    element: PhantomData<T>,
}

impl<T: Element> DeviceBuffer<T> {
    /// The GPU that it is on.
    pub fn device(&self) -> &Device {
        &self.device
    }

    /// The number of elements.
    pub fn len(&self) -> usize {
        self.length
    }

    /// Whether it has no elements.
    pub fn is_empty(&self) -> bool {
        self.length == 0
    }

    /// Its address on the device.
    pub fn as_ptr(&self) -> *const T {
        std::ptr::without_provenance(self.address as usize)
    }

    /// Waits for the device, and copies the elements back.
    pub fn download(&self) -> Result<Vec<T>, Error> {
        self.device.synchronize()?;
        let mut data = vec![T::default(); self.length];
        if let Some(bytes) = self.bytes.as_ref().filter(|_| self.length > 0) {
            let download = || {
                bytes.stream().memcpy_dtoh(bytes, data[..].as_mut_bytes())?;
                bytes.stream().synchronize()
            };
            keeping_context(download).map_err(failed("copying from the device"))?;
        }
        Ok(data)
    }
}

impl<T> Drop for DeviceBuffer<T> {
    fn drop(&mut self) {
        // Kernels on any stream may still be using it. Waiting also makes the context current, as
        // freeing needs. A failure has nobody to go to.
        let _ = keeping_context(|| {
            let waited = self.device.context().synchronize();
            self.bytes = None;
            waited
        });
    }
}
