//! Failures on request, for testing what callers of the driver do about them.

use std::cell::Cell;
use std::ffi::{c_char, c_int};

use super::library::text;
use super::status::{Code, Outcome, guard};
use crate::error::{Error, ErrorKind};

const FUNCTIONS: [&str; 7] = [
    "cuInit",
    "cuDevicePrimaryCtxRetain",
    "cuCtxPushCurrent_v2",
    "cuLibraryLoadData",
    "cuLibraryGetKernel",
    "cuKernelSetAttribute",
    "cuLaunchKernelEx",
];

thread_local! {
    static FAILS_NEXT: Cell<Option<&'static str>> = const { Cell::new(None) };
}

/// Makes this thread's next call of a driver function, such as `cuLibraryLoadData`, fail with
/// `CUDA_ERROR_OUT_OF_MEMORY`. It replaces an earlier request that has not been met.
pub fn fail_next(function: &str) -> Result<(), Error> {
    let known = FUNCTIONS.into_iter().find(|&name| name == function).ok_or_else(|| {
        let message = format!("{function:?} cannot be made to fail; use {}", FUNCTIONS.join(", "));
        Error::new(ErrorKind::NotFound, message)
    })?;
    FAILS_NEXT.set(Some(known));
    Ok(())
}

pub(super) unsafe extern "C" fn fail_next_by_name(function: *const c_char) -> c_int {
    guard(|| {
        // SAFETY: the caller passes a C string or null.
        Ok(fail_next(&unsafe { text(function, "the function's name") }?.to_string_lossy())?)
    })
}

/// Fails if that was asked of this function.
pub(super) fn check(function: &str) -> Outcome {
    if FAILS_NEXT.get() != Some(function) {
        return Ok(());
    }
    FAILS_NEXT.set(None);
    Err(Code::OutOfMemory.because("this failure was asked for"))
}
