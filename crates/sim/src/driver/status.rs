//! The driver's result codes, and each thread's last error in words.

use std::cell::RefCell;
use std::ffi::{CStr, CString, c_char, c_int};
use std::panic::{AssertUnwindSafe, catch_unwind};

use crate::error::{Error, ErrorKind};

macro_rules! codes {
    ($($variant:ident = $value:literal, $name:literal, $text:literal;)*) => {
        /// A `CUresult`.
        #[derive(Clone, Copy)]
        pub enum Code { $($variant = $value),* }

        fn describe(code: c_int) -> Option<[&'static CStr; 2]> {
            match code {
                $($value => Some([$name, $text]),)*
                _ => None,
            }
        }
    };
}

codes! {
    Success = 0, c"CUDA_SUCCESS", c"no error";
    InvalidValue = 1, c"CUDA_ERROR_INVALID_VALUE", c"invalid argument";
    OutOfMemory = 2, c"CUDA_ERROR_OUT_OF_MEMORY", c"out of memory";
    NotInitialized = 3, c"CUDA_ERROR_NOT_INITIALIZED", c"the driver is not initialised";
    InvalidDevice = 101, c"CUDA_ERROR_INVALID_DEVICE", c"no such device";
    InvalidContext = 201, c"CUDA_ERROR_INVALID_CONTEXT", c"no valid context";
    NoBinary = 209, c"CUDA_ERROR_NO_BINARY_FOR_GPU", c"the code is not for this device";
    InvalidPtx = 218, c"CUDA_ERROR_INVALID_PTX", c"the PTX is not valid";
    InvalidHandle = 400, c"CUDA_ERROR_INVALID_HANDLE", c"invalid handle";
    NotFound = 500, c"CUDA_ERROR_NOT_FOUND", c"no such name";
    IllegalAddress = 700, c"CUDA_ERROR_ILLEGAL_ADDRESS", c"a kernel made an illegal memory access";
    Timeout = 702, c"CUDA_ERROR_LAUNCH_TIMEOUT", c"a kernel did not end";
    IllegalInstruction = 715, c"CUDA_ERROR_ILLEGAL_INSTRUCTION", c"a kernel misused an instruction";
    Misaligned = 716, c"CUDA_ERROR_MISALIGNED_ADDRESS", c"a kernel used a misaligned address";
    LaunchFailed = 719, c"CUDA_ERROR_LAUNCH_FAILED", c"a kernel failed";
    GridTooLarge = 720, c"CUDA_ERROR_COOPERATIVE_LAUNCH_TOO_LARGE", c"too many cooperative blocks";
    NotSupported = 801, c"CUDA_ERROR_NOT_SUPPORTED", c"the simulator does not support this";
    InvalidCluster = 912, c"CUDA_ERROR_INVALID_CLUSTER_SIZE", c"invalid cluster dimensions";
    Unknown = 999, c"CUDA_ERROR_UNKNOWN", c"an internal error of the simulator";
}

pub struct Failure(Code, String);

pub type Outcome<T = ()> = Result<T, Failure>;

impl Code {
    pub fn because(self, message: impl Into<String>) -> Failure {
        Failure(self, message.into())
    }
}

impl From<Error> for Failure {
    fn from(error: Error) -> Failure {
        let code = match error.kind() {
            ErrorKind::InvalidPtx => Code::InvalidPtx,
            ErrorKind::Unsupported => Code::NotSupported,
            ErrorKind::WrongTarget => Code::NoBinary,
            ErrorKind::NotFound => Code::NotFound,
            ErrorKind::InvalidLaunch => Code::InvalidValue,
            ErrorKind::InvalidCluster => Code::InvalidCluster,
            ErrorKind::GridTooLarge => Code::GridTooLarge,
            ErrorKind::OutOfBounds | ErrorKind::ReadOnly => Code::IllegalAddress,
            ErrorKind::Misaligned => Code::Misaligned,
            ErrorKind::IllegalInstruction => Code::IllegalInstruction,
            ErrorKind::Race
            | ErrorKind::MissingWait
            | ErrorKind::Uninitialised
            | ErrorKind::DivergentBarrier
            | ErrorKind::Deadlock
            | ErrorKind::Trap => Code::LaunchFailed,
            ErrorKind::Timeout | ErrorKind::Interrupted => Code::Timeout,
        };
        code.because(error.to_string())
    }
}

thread_local! {
    static LAST_ERROR: RefCell<CString> = RefCell::default();
}

/// Runs the body of a C function, and turns its failure or panic into a code.
pub fn guard(body: impl FnOnce() -> Outcome) -> c_int {
    let outcome = catch_unwind(AssertUnwindSafe(body)).unwrap_or_else(|panic| {
        let text = panic.downcast_ref::<String>().map(String::as_str);
        let text = text.or(panic.downcast_ref::<&str>().copied()).unwrap_or("a panic");
        Err(Code::Unknown.because(format!("a bug in the simulator: {text}")))
    });
    let Err(Failure(code, message)) = outcome else { return Code::Success as c_int };
    let message = CString::new(message.replace('\0', " ")).unwrap_or_default();
    // A thread that is being torn down has nowhere to keep the words; it still gets the code.
    let _ = LAST_ERROR.try_with(|last| last.replace(message));
    code as c_int
}

/// Stores a result through a C function's output pointer.
pub fn write_output<T>(out: Option<&mut std::mem::MaybeUninit<T>>, value: T) -> Outcome {
    out.ok_or_else(|| Code::InvalidValue.because("an output pointer is null"))?.write(value);
    Ok(())
}

/// A C function's output pointer.
pub type Out<'a, T> = Option<&'a mut std::mem::MaybeUninit<T>>;

/// Leaves the last error alone, since callers ask for a code's name before they ask for its words.
fn write_text(code: c_int, which: usize, out: Out<*const c_char>) -> c_int {
    let text = describe(code).map(|texts| texts[which].as_ptr());
    let given = write_output(out, text.unwrap_or(std::ptr::null())).is_ok() && text.is_some();
    (if given { Code::Success } else { Code::InvalidValue }) as c_int
}

pub extern "C" fn error_name(code: c_int, out: Out<*const c_char>) -> c_int {
    write_text(code, 0, out)
}

pub extern "C" fn error_string(code: c_int, out: Out<*const c_char>) -> c_int {
    write_text(code, 1, out)
}

/// Never null. The text lasts until this thread's next failure.
pub extern "C" fn last_error() -> *const c_char {
    LAST_ERROR.try_with(|last| last.borrow().as_ptr()).unwrap_or(c"".as_ptr())
}
