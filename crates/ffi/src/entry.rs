//! The entry of a bundled function that works without TVM-FFI's library.

use std::ffi::{c_char, c_int, c_void};

use crate::TVMFFIAny;

/// `ferrocute_call_NAME`. It returns 0, or -1 after describing the failure in the context.
pub type Entry = unsafe extern "C" fn(
    context: *mut Context,
    arguments: *const TVMFFIAny,
    count: i32,
    result: *mut TVMFFIAny,
) -> c_int;

/// `ferrocute_sim_lookup`: the simulator's function of this name, or null.
pub type SimulatorLookup = unsafe extern "C" fn(name: *const c_char) -> *mut c_void;

/// Gives the current stream of a device, as `TVMFFIEnvGetStream` does.
pub type StreamGetter = unsafe extern "C" fn(device_type: i32, device_id: i32) -> *mut c_void;

/// The surroundings of one call of an [`Entry`].
#[repr(C)]
#[derive(Debug)]
pub struct Context {
    /// [`Context::VERSION`]. Every version starts with the same four fields.
    pub version: u32,
    /// Set by a failed call to an [`ErrorKind`].
    pub error: u32,
    /// Set by a failed call to its message, cut to fit and ended by a NUL.
    pub message: *mut c_char,
    /// The size of `message` in bytes. With 0, `message` may be null.
    pub message_capacity: usize,
    /// The environment's stream, if there is no `get_stream`.
    pub stream: *mut c_void,
    /// Asked for the environment's stream once the call's device is known.
    pub get_stream: Option<StreamGetter>,
    /// The simulator. Without one, the bundle searches for it when it is needed.
    pub simulator: Option<SimulatorLookup>,
}

impl Context {
    /// The version of this structure.
    pub const VERSION: u32 = 1;
    /// The name under which [`Context::simulator`] may give a function `int(void)`. Long loops of
    /// host code call it, and end the call unless it returns 0.
    pub const CHECK_SIGNALS: &str = "ferrocuteCheckSignals";
    /// The size of the message buffer that callers are advised to give.
    pub const MESSAGE_CAPACITY: usize = 2048;
}

/// Which exception a failed call raises.
#[repr(u32)]
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum ErrorKind {
    /// `TypeError`: the wrong number of arguments, or an argument of the wrong kind.
    Type = 1,
    /// `ValueError`: an argument breaks a promise of the signature or a requirement of the program.
    Value = 2,
    /// `RuntimeError`: the driver or the simulator failed.
    Runtime = 3,
}

/// Memory that a simulated kernel may touch, as `ferrocuteSimSetMemory` takes it.
#[repr(C)]
#[derive(Clone, Copy, Debug)]
pub struct MemoryRegion {
    /// Its lowest address.
    pub start: u64,
    /// Its size.
    pub bytes: u64,
    /// The argument's name.
    pub name: *const c_char,
    /// [`MemoryRegion::READ_ONLY`], [`MemoryRegion::UNKNOWN_EXTENT`] and [`MemoryRegion::TENSOR`].
    pub flags: u64,
}

impl MemoryRegion {
    /// Kernels may not write it.
    pub const READ_ONLY: u64 = 1;
    /// It is behind a raw pointer, so `bytes` means nothing.
    pub const UNKNOWN_EXTENT: u64 = 2;
    /// As the start of an unknown extent, it stands for all the memory that the process has mapped.
    pub const ANYWHERE: u64 = u64::MAX;
    /// These bits are the address of its `DLTensor`, or 0.
    pub const TENSOR: u64 = !7;
}
