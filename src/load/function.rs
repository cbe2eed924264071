//! Calling a loaded function.

use std::ffi::{CStr, c_char, c_void};
use std::mem::MaybeUninit;
use std::ptr;
use std::sync::Arc;

use ferrocute_ffi::{Context, Entry, ErrorKind, SimulatorLookup, StreamGetter, TVMFFIAny};
use ferrocute_ir::Constant;

use super::argument::Packer;
use super::{Argument, Error, FunctionManifest, Library, Stream};

/// A function of a loaded bundle. Any number of threads can call it at once.
#[derive(Clone, Debug)]
pub struct Function {
    pub(super) library: Library,
    pub(super) manifest: Arc<FunctionManifest>,
    pub(super) entry: Entry,
    pub(super) packed: usize,
}

/// The surroundings of a call by [`Function::call_raw`].
#[derive(Clone, Copy, Debug)]
#[non_exhaustive]
pub struct Environment {
    /// The environment's stream, if there is no `get_stream`. By default, the default stream.
    pub stream: Stream,
    /// Asked for the environment's stream once the call's device is known.
    pub get_stream: Option<StreamGetter>,
    /// The simulator. By default, the one in this crate; with `None`, the bundle searches for one.
    pub simulator: Option<SimulatorLookup>,
}

impl Default for Environment {
    fn default() -> Self {
        let simulator: SimulatorLookup = ferrocute_sim::ferrocute_sim_lookup;
        Environment { stream: Stream::DEFAULT, get_stream: None, simulator: Some(simulator) }
    }
}

impl Function {
    /// Its name, signature and target.
    pub fn manifest(&self) -> &FunctionManifest {
        &self.manifest
    }

    /// The library that it keeps loaded.
    pub fn library(&self) -> &Library {
        &self.library
    }

    /// The address of `__tvm_ffi_NAME`, which is valid while this function lives.
    pub fn packed_address(&self) -> *const c_void {
        ptr::with_exposed_provenance(self.packed)
    }

    /// Calls it on the default stream, and gives the scalar that it returns, if any.
    ///
    /// On a GPU, kernels may still be running when the call returns.
    pub fn call<'a>(
        &self,
        arguments: impl IntoIterator<Item = impl Into<Argument<'a>>>,
    ) -> Result<Option<Constant>, Error> {
        self.call_on(Stream::DEFAULT, arguments)
    }

    /// Calls it with `stream` as the environment's stream, and gives the scalar that it returns.
    pub fn call_on<'a>(
        &self,
        stream: Stream,
        arguments: impl IntoIterator<Item = impl Into<Argument<'a>>>,
    ) -> Result<Option<Constant>, Error> {
        let arguments: Vec<_> = arguments.into_iter().map(Into::into).collect();
        let mut packer = Packer { manifest: &self.manifest, objects: Vec::new() };
        let values = packer.pack(&arguments)?;
        // SAFETY: the values point into `arguments` and `packer`, which outlive the call. Tensors
        // lie within their memory, those that are written are borrowed mutably, and no plain
        // integer stands for an address or a stream.
        let result =
            unsafe { self.call_raw(&values, &Environment { stream, ..Default::default() }) };
        let bits = result?.payload();
        Ok(self.manifest.signature.result().map(|dtype| match dtype.is_float() {
            true => Constant::float(dtype, f64::from_bits(bits)),
            false => Constant::from_bits(dtype, bits),
        }))
    }

    /// Calls it with TVM-FFI values, allocating nothing unless it fails. A `u64` result comes as
    /// the integer with the same bits.
    ///
    /// # Safety
    /// Each value must be a valid TVM-FFI value. Tensors, addresses and streams must be what they
    /// claim to be, and memory that the function [writes](FunctionManifest::written) must be
    /// writable, until its kernels end. The environment's functions must keep their contracts.
    #[inline]
    pub unsafe fn call_raw(
        &self,
        arguments: &[TVMFFIAny],
        environment: &Environment,
    ) -> Result<TVMFFIAny, Error> {
        let mut message = MaybeUninit::<[c_char; Context::MESSAGE_CAPACITY]>::uninit();
        let mut context = Context {
            version: Context::VERSION,
            error: 0,
            message: message.as_mut_ptr().cast(),
            message_capacity: Context::MESSAGE_CAPACITY,
            stream: environment.stream.as_raw(),
            get_stream: environment.get_stream,
            simulator: environment.simulator,
        };
        let count = i32::try_from(arguments.len()).unwrap_or(i32::MAX);
        let mut result = TVMFFIAny::NONE;
        // SAFETY: `self` keeps the code loaded, and the caller vouches for the arguments.
        if unsafe { (self.entry)(&mut context, arguments.as_ptr(), count, &mut result) } == 0 {
            return Ok(result);
        }
        // SAFETY: a call that fails writes a message that ends with a NUL.
        Err(failure(context.error, unsafe { CStr::from_ptr(context.message) }))
    }
}

#[cold]
fn failure(kind: u32, message: &CStr) -> Error {
    let message = message.to_string_lossy().into_owned();
    match kind {
        _ if kind == ErrorKind::Type as u32 => Error::Type(message),
        _ if kind == ErrorKind::Value as u32 => Error::Value(message),
        _ => Error::Runtime(message),
    }
}
