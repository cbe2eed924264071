//! The data that the runtime works on. Each field is one word.

use std::mem::offset_of;

use ferrocute_ffi::TVMFFIAny;

use super::driver::FUNCTIONS;
use crate::native::{E, Field, Target, Word, records};

records! {
    /// One call in progress, on the stack.
    Call {
        Context,
        Program,
        /// The start of the program's record, which holds its device code.
        Record,
        /// The program's [`Device`] states: the GPU's and the simulator's for each ordinal.
        Devices,
        /// Holds the [`Binding`]s and the memory regions.
        Frame,
        Regions,
        RegionCount,
        /// The [`Argument`] that named the device first, or 0.
        DeviceOwner,
        /// `kDLCUDA`, `kDLCPU` for the simulator, or 0 while it is unknown.
        DeviceType,
        DeviceId,
        /// The [`Device`] in use.
        Device,
        /// The [`Driver`] in use.
        Driver,
        /// The simulator's lookup function if the call is simulated, else 0.
        Simulator,
        /// A [`Mode`].
        Mode,
        /// The kind of the last failure, and the length of the message so far.
        Reason,
        Written,
    }

    /// The value of one parameter of the host function.
    Binding {
        Value,
        /// For a symbol, the [`Promise`] that gave the value, or 0.
        Owner,
    }

    /// Constant: what is known of the whole program.
    Program {
        Name,
        Metadata,
        MetadataLength,
        Doc,
        DocLength,
        /// Whether the result is a `u64`.
        UnsignedResult,
        /// The number of its variant, from 1.
        Variant,
        /// The target's name.
        Arch,
        Major,
        Minor,
        /// Whether the code runs on that compute capability alone.
        Specific,
        MaxShared,
        /// The offset of the PTX in the record.
        Ptx,
        /// The offset of the cubin in the record, or 0.
        Cubin,
        KernelCount,
        /// A [`Name`] for each kernel.
        Kernels,
    }

    /// Constant: a text in a list.
    Name {
        Key,
        Text,
    }

    /// Constant: what is promised of one argument.
    Argument {
        /// Its path, such as `pair[1]`.
        Name,
        /// What it must be, such as "a tensor".
        Kind,
        /// The offset of its [`Binding`] in the frame.
        Binding,
        /// An integer's [`Promise`], or two for each mode of a tensor: extent and stride.
        Promises,
        /// A tensor's rank, or a tuple's length.
        Length,
        /// A tensor's `DLDataType`, read as an `i32`.
        Dtype,
        ElementBits,
        Alignment,
        /// Whether it is a `u64`, which may come as a big integer.
        Unsigned,
        /// Whether it is a tensor that kernels use.
        OnGpu,
        /// The offset of its memory region in the frame.
        Region,
        RegionFlags,
        /// Whether nothing is read or written through it.
        MayBeNull,
    }

    /// Constant: what is promised of one integer.
    Promise {
        /// Where the integer is, such as "shape[0] of argument `x`".
        Place,
        /// What it must be, in words.
        Expected,
        /// Its least value; for a product, the static factor.
        Min,
        Max,
        /// The offset of its symbol's [`Binding`] in the frame, or -1.
        Symbol,
        Divisor,
        /// The inverse of the divisor's odd part, modulo 2^64.
        Inverse,
        /// The divisor's trailing zeros.
        TrailingZeros,
        /// `u64::MAX / divisor`.
        MaxQuotient,
        /// How many symbols it is the product of, or 0.
        FactorCount,
        /// A [`Name`] for each, whose key is the offset of its [`Binding`].
        Factors,
    }

    /// The CUDA driver or the simulator. The address of each of its [`FUNCTIONS`] follows.
    Driver {
        Ready,
        /// The simulator's lookup function, or 0.
        Simulator,
        /// Whether the process sees one GPU alone.
        HasOneDevice,
    }

    /// The program's state on one device. A [`Kernel`] for each kernel follows it.
    Device {
        Loaded,
        /// A [`Compatible`], or 0 until the device has been checked.
        Compatible,
        /// The major number of its compute capability.
        Major,
        /// The `CUdevice`.
        Handle,
        /// The primary context, once it has been needed.
        Context,
        /// The most shared memory that a block can have there.
        MaxShared,
        /// How many multiprocessors it has, once that has been needed.
        Multiprocessors,
    }

    /// One kernel on one device.
    Kernel {
        Handle,
        /// One more than the shared bytes that it can be launched with; 0 until it is loaded.
        SharedLimit,
        /// Whether the driver has been told to allow clusters that are not portable.
        HasLargeClusters,
    }

    /// The runtime's variables: functions that were found at run time.
    Resolved {
        Simulator,
        GetStream,
        SetRaised,
        MakeString,
        MakeBigInt,
        CheckSignals,
        Fma,
        Fmaf,
    }
}

/// What a failure means.
#[derive(Clone, Copy)]
pub(crate) enum Mode {
    /// The call fails.
    Chosen,
    /// Another program is tried, unless the driver failed.
    Quiet,
    /// No program fits, and this one adds its reason to the message.
    Explaining,
}

/// Whether a device runs a program's target.
#[derive(Clone, Copy)]
pub(crate) enum Compatible {
    Yes = 1,
    No,
}

// The globals are a `Resolved`, two `Driver`s and a mutex.
const DRIVER_SIZE: i64 = Driver::SIZE + 8 * FUNCTIONS.len() as i64;
const GPU_DRIVER: i64 = Resolved::SIZE;
const SIMULATED_DRIVER: i64 = GPU_DRIVER + DRIVER_SIZE;
const MUTEX: i64 = SIMULATED_DRIVER + DRIVER_SIZE;
/// The size of [`Target::Globals`]. A `pthread_mutex_t` has at most 64 bytes.
pub(crate) const GLOBALS_SIZE: i64 = MUTEX + 64;

pub(super) fn found(e: E) -> Word {
    e.address(Target::Globals, 0)
}

pub(super) fn gpu_driver(e: E) -> Word {
    e.address(Target::Globals, GPU_DRIVER)
}

pub(super) fn simulated_driver(e: E) -> Word {
    e.address(Target::Globals, SIMULATED_DRIVER)
}

/// Runs `work`, which must not return, while holding the bundle's one lock.
pub(super) fn locked<'a>(e: E<'a>, work: impl FnOnce() -> Word<'a>) -> Word<'a> {
    e.libc("pthread_mutex_lock", [e.address(Target::Globals, MUTEX)]);
    let result = work();
    e.libc("pthread_mutex_unlock", [e.address(Target::Globals, MUTEX)]);
    result
}

/// The type index of the `TVMFFIAny` at an address.
pub(crate) fn type_index(any: Word) -> Word {
    any.load_i32(offset_of!(TVMFFIAny, type_index))
}

/// The offset of a `TVMFFIAny`'s payload.
pub(crate) const PAYLOAD: usize = offset_of!(TVMFFIAny, __bindgen_anon_2);
