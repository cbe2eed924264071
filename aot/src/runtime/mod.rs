//! The part of a bundle's host code that is the same for every program.
//!
//! The routines learn about a program from constant tables. An object holds those that it reaches.

mod cuda;
mod device;
mod driver;
mod entry;
mod hardware;
mod launch;
mod message;
mod records;
mod scalar;
mod simulator;
mod tensor;

pub(crate) use cuda::tensor_map_words;
pub(crate) use device::{MAX_DEVICES, SELECT_DEVICE, SELECT_PROGRAM, device_size};
pub(crate) use entry::{CHECK_SIGNALS, DOC, METADATA, PACKED, PLAIN, begin_program, find_in_libm};
pub(crate) use hardware::{ENCODE_IM2COL, ENCODE_TENSOR_MAP, MULTIPROCESSORS};
pub(crate) use launch::{ALLOW_LARGE_CLUSTERS, LAUNCH, launch_attributes};
pub(crate) use message::{FAIL, PRINT};
pub(crate) use records::*;
pub(crate) use scalar::{ADDRESS, FLOAT, INTEGER, NARROW, NONE, TUPLE};
pub(crate) use tensor::{CUDA, TENSOR, tensor_or};

/// Every symbol that a bundle can leave undefined.
///
/// Those that start with `TVMFFI` are weak: a bundle loads without them. The others are the C
/// library's.
pub const IMPORTS: &[&str] = &[
    "TVMFFIBigIntFromByteArray",
    "TVMFFIEnvGetStream",
    "TVMFFIErrorSetRaisedFromCStr",
    "TVMFFIStringFromByteArray",
    "dlerror",
    "dlopen",
    "dlsym",
    "fflush",
    "pthread_mutex_lock",
    "pthread_mutex_unlock",
    "secure_getenv",
    "stderr",
    "stdout",
    "strcmp",
    "vfprintf",
    "vsnprintf",
];
