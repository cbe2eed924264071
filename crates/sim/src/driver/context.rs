//! Devices and their primary contexts.

use std::cell::RefCell;
use std::ffi::{c_int, c_uint};
use std::sync::atomic::{AtomicBool, Ordering};

use super::inject;
use super::status::{Code, Out, Outcome, guard, write_output};
use crate::device::{self, DEFAULT_SHARED, DEVICE_COUNT, current_device, set_current_device};
use crate::launch::{MAX_BLOCK, MAX_GRID, MAX_THREADS};

/// A `CUcontext`: this plus the number of its device, or 0.
type Context = usize;
const FIRST_CONTEXT: Context = 0x51_c000;

static INITIALIZED: AtomicBool = AtomicBool::new(false);

thread_local! {
    /// The devices below the current one on this thread's stack of contexts.
    static PUSHED: RefCell<Vec<u32>> = const { RefCell::new(Vec::new()) };
}

/// Runs the body of a C function that needs `cuInit`, and turns its failure into a code.
pub fn call(body: impl FnOnce() -> Outcome) -> c_int {
    guard(|| match INITIALIZED.load(Ordering::Acquire) {
        true => body(),
        false => Err(Code::NotInitialized.because("cuInit has not been called")),
    })
}

pub fn ordinal(device: c_int) -> Outcome<u32> {
    u32::try_from(device).ok().filter(|&device| device < DEVICE_COUNT).ok_or_else(|| {
        let message = format!("there is no device {device}: the simulator has {DEVICE_COUNT}");
        Code::InvalidDevice.because(message)
    })
}

pub fn current() -> Outcome<u32> {
    current_device().ok_or_else(|| Code::InvalidContext.because("this thread has no context"))
}

fn context_of(device: u32) -> Context {
    FIRST_CONTEXT + device as usize
}

fn device_of(context: Context) -> Outcome<u32> {
    (0..DEVICE_COUNT).find(|&device| context_of(device) == context).ok_or_else(|| {
        Code::InvalidContext.because(format!("{context:#x} is not a context of the simulator"))
    })
}

fn pop_current() -> Outcome {
    Ok(set_current_device(PUSHED.with_borrow_mut(Vec::pop))?)
}

pub extern "C" fn init(flags: c_uint) -> c_int {
    guard(|| {
        inject::check("cuInit")?;
        if flags != 0 {
            return Err(Code::InvalidValue.because("the flags of cuInit must be 0"));
        }
        INITIALIZED.store(true, Ordering::Release);
        Ok(())
    })
}

pub extern "C" fn device_count(out: Out<c_int>) -> c_int {
    call(|| write_output(out, DEVICE_COUNT as c_int))
}

pub extern "C" fn device(out: Out<c_int>, device: c_int) -> c_int {
    call(|| write_output(out, ordinal(device)? as c_int))
}

pub extern "C" fn device_attribute(out: Out<c_int>, attribute: c_int, device: c_int) -> c_int {
    const THREADS_PER_BLOCK: c_int = 1;
    const BLOCK_X: c_int = 2;
    const GRID_X: c_int = 5;
    const SHARED_PER_BLOCK: c_int = 8;
    const WARP_SIZE: c_int = 10;
    const MULTIPROCESSORS: c_int = 16;
    const MAJOR: c_int = 75;
    const MINOR: c_int = 76;
    const SHARED_PER_BLOCK_OPT_IN: c_int = 97;
    const CLUSTER_LAUNCH: c_int = 120;
    call(|| {
        ordinal(device)?;
        let capability = device::capability().unwrap_or(90);
        let value = match attribute {
            THREADS_PER_BLOCK => MAX_THREADS,
            BLOCK_X..GRID_X => MAX_BLOCK[(attribute - BLOCK_X) as usize],
            GRID_X..SHARED_PER_BLOCK => MAX_GRID[(attribute - GRID_X) as usize],
            SHARED_PER_BLOCK => DEFAULT_SHARED as u32,
            WARP_SIZE => 32,
            MULTIPROCESSORS => device::multiprocessors(),
            CLUSTER_LAUNCH => (capability >= 90).into(),
            MAJOR => capability / 10,
            MINOR => capability % 10,
            SHARED_PER_BLOCK_OPT_IN => device::max_shared(capability) as u32,
            _ => {
                let message = format!("the simulator has no device attribute {attribute}");
                return Err(Code::InvalidValue.because(message));
            }
        };
        write_output(out, value as c_int)
    })
}

pub extern "C" fn retain(out: Out<Context>, device: c_int) -> c_int {
    call(|| {
        inject::check("cuDevicePrimaryCtxRetain")?;
        write_output(out, context_of(ordinal(device)?))
    })
}

pub extern "C" fn get_current(out: Out<Context>) -> c_int {
    call(|| write_output(out, current_device().map_or(0, context_of)))
}

pub extern "C" fn set_current(context: Context) -> c_int {
    call(|| match context {
        0 => pop_current(),
        _ => Ok(set_current_device(Some(device_of(context)?))?),
    })
}

pub extern "C" fn get_device(out: Out<c_int>) -> c_int {
    call(|| write_output(out, current()? as c_int))
}

pub extern "C" fn push(context: Context) -> c_int {
    call(|| {
        inject::check("cuCtxPushCurrent_v2")?;
        let device = device_of(context)?;
        PUSHED.with_borrow_mut(|pushed| pushed.extend(current_device()));
        Ok(set_current_device(Some(device))?)
    })
}

pub extern "C" fn pop(out: Out<Context>) -> c_int {
    call(|| {
        let context = context_of(current()?);
        if let Some(out) = out {
            out.write(context);
        }
        pop_current()
    })
}
