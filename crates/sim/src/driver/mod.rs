//! The part of the CUDA driver's C interface that a bundle uses, and four functions of our own.
//!
//! Handles are numbers that are looked up, so a stale one is an error and never a wild pointer.

mod context;
mod inject;
mod library;
mod memory;
mod status;
mod tensor_map;

use std::ffi::{CStr, c_char, c_int, c_void};

pub use inject::fail_next;

/// Finds a function of the simulated driver by its C name. An unknown or null name gives null.
///
/// The functions are listed in `docs/simulator.md`; those that start with `cu` have the CUDA
/// driver's signatures.
///
/// # Safety
///
/// `name` must be null or point to a NUL-terminated string.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn ferrocute_sim_lookup(name: *const c_char) -> *mut c_void {
    if name.is_null() {
        return std::ptr::null_mut();
    }
    // SAFETY: the caller passes a NUL-terminated string.
    match unsafe { CStr::from_ptr(name) }.to_bytes() {
        b"cuInit" => context::init as _,
        b"cuDeviceGetCount" => context::device_count as _,
        b"cuDeviceGet" => context::device as _,
        b"cuDeviceGetAttribute" => context::device_attribute as _,
        b"cuDevicePrimaryCtxRetain" => context::retain as _,
        b"cuCtxGetCurrent" => context::get_current as _,
        b"cuCtxSetCurrent" => context::set_current as _,
        b"cuCtxGetDevice" => context::get_device as _,
        b"cuCtxPushCurrent_v2" => context::push as _,
        b"cuCtxPopCurrent_v2" => context::pop as _,
        b"cuLibraryLoadData" => library::load as _,
        b"cuLibraryUnload" => library::unload as _,
        b"cuLibraryGetKernel" => library::get_kernel as _,
        b"cuKernelSetAttribute" => library::set_attribute as _,
        b"cuLaunchKernelEx" => library::launch as _,
        b"cuKernelGetFunction" => library::get_function as _,
        b"cuOccupancyMaxActiveClusters" => library::max_active_clusters as _,
        b"cuOccupancyMaxActiveBlocksPerMultiprocessor" => library::max_active_blocks as _,
        b"cuTensorMapEncodeTiled" => tensor_map::encode_tiled as _,
        b"cuTensorMapEncodeIm2col" => tensor_map::encode_im2col as _,
        b"cuGetErrorName" => status::error_name as _,
        b"cuGetErrorString" => status::error_string as _,
        b"ferrocuteSimEnabled" => enabled as _,
        b"ferrocuteSimFailNext" => inject::fail_next_by_name as _,
        b"ferrocuteSimSetMemory" => memory::set_memory as _,
        b"ferrocuteSimLastError" => status::last_error as _,
        _ => std::ptr::null_mut(),
    }
}

extern "C" fn enabled() -> c_int {
    crate::is_enabled().into()
}
