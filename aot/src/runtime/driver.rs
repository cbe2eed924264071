//! Opening the driver and loading the device code: what happens once, under the lock.
//!
//! Each step publishes its result last, so one that fails is tried again by the next call.

use ferrocute_ffi::ErrorKind;

use super::cuda::*;
use super::entry::RTLD_NOW;
use super::message::names;
use super::{Call, Compatible, Device, Driver, Kernel, Mode, Name, Program, locked};
use crate::native::{E, Field, Routine, Word};

/// The shared memory that a kernel can have without asking.
const DEFAULT_SHARED_BYTES: i64 = 48 * 1024;

/// The last [`SIMULATOR_ONLY`] are not the driver's.
pub(super) const FUNCTIONS: &[&str] = &[
    "cuInit",
    "cuDeviceGetCount",
    "cuDeviceGet",
    "cuDeviceGetAttribute",
    "cuDevicePrimaryCtxRetain",
    "cuCtxGetCurrent",
    "cuCtxGetDevice",
    "cuCtxPushCurrent_v2",
    "cuCtxPopCurrent_v2",
    "cuLibraryLoadData",
    "cuLibraryUnload",
    "cuLibraryGetKernel",
    "cuKernelSetAttribute",
    "cuLaunchKernelEx",
    "cuKernelGetFunction",
    "cuOccupancyMaxActiveBlocksPerMultiprocessor",
    "cuTensorMapEncodeTiled",
    "cuTensorMapEncodeIm2col",
    "cuGetErrorName",
    "cuGetErrorString",
    "ferrocuteSimSetMemory",
    "ferrocuteSimLastError",
];
const SIMULATOR_ONLY: usize = 2;

/// The address of one of the [`FUNCTIONS`] of the call's driver.
pub(super) fn function<'a>(call: Word<'a>, name: &str) -> Word<'a> {
    let index = FUNCTIONS.iter().position(|&it| it == name).expect("every function is listed");
    call.get(Call::Driver).load(Driver::SIZE as usize + 8 * index)
}

/// Calls a function of the call's driver, and gives its `CUresult`.
pub(super) fn cuda<'a, const N: usize>(call: Word<'a>, name: &str, words: [Word; N]) -> Word<'a> {
    call.e.call_at(function(call, name), words).int()
}

/// Calls a function of the call's driver, and fails under that function's name if it does.
pub(super) fn require_cuda<const N: usize>(call: Word, name: &str, words: [Word; N]) {
    check(call.e, call, cuda(call, name, words), name.trim_end_matches("_v2"));
}

/// Fails if a `CUresult` is an error. `action` says what was tried.
fn check<'a>(e: E<'a>, call: Word<'a>, status: Word<'a>, action: &str) {
    e.ret_unless(status.eq(0), || {
        e.call(&DRIVER_ERROR, [call, status, e.text(action), e.text("")])
    });
}

/// Fails with the driver's words for a `CUresult`.
pub(super) static DRIVER_ERROR: Routine = Routine::new("driver_error", |e| {
    let [call, status, action, subject] = e.parameters();
    let text = e.stack(8);
    let [name, meaning] = ["cuGetErrorName", "cuGetErrorString"].map(|function| {
        text.store(0, 0);
        cuda(call, function, [status, text]);
        text.load(0)
    });
    let meaning = e.variable(meaning);
    e.when(call.get(Call::Simulator).ne(0), || {
        let detail = e.call_at(function(call, "ferrocuteSimLastError"), []);
        e.when(detail.ne(0), || meaning.set(detail.load_u8().ne(0).select(detail, meaning.get())));
    });
    let [name, meaning] =
        [name, meaning.get()].map(|text| text.ne(0).select(text, e.text("unknown error")));
    let values = [action, subject, name, status, meaning];
    e.fail(ErrorKind::Runtime, "%s%s failed with %s (%d): %s", &values);
});

/// Makes the call's driver ready.
pub(super) static CONNECT: Routine = Routine::new("connect", |e| {
    let [call] = e.parameters();
    e.ret_if(call.get(Call::Driver).acquire(Driver::Ready).ne(0), 0);
    e.ret(locked(e, || e.call(&OPEN, [call])));
});

static OPEN: Routine = Routine::new("open_driver", |e| {
    let [call] = e.parameters();
    let (driver, simulator) = (call.get(Call::Driver), call.get(Call::Simulator));
    e.ret_if(driver.get(Driver::Ready).ne(0), 0);
    let (library, count) = (e.variable(0), e.variable(FUNCTIONS.len() as i64));
    e.when(simulator.eq(0), || {
        library.set(e.libc("dlopen", [e.text("libcuda.so.1"), e.word(RTLD_NOW)]));
        let message = "cannot load the CUDA driver libcuda.so.1 from LD_LIBRARY_PATH, the dynamic \
                       linker's cache or the system's library folders: %s";
        e.require(library.get().ne(0), ErrorKind::Runtime, message, || [e.libc("dlerror", [])]);
        count.set((FUNCTIONS.len() - SIMULATOR_ONLY) as i64);
    });
    let list: Vec<_> = (Driver::SIZE..).step_by(8).zip(FUNCTIONS.iter().copied()).collect();
    let list = names(e, &list);
    e.for_each(count.get(), |index| {
        let row = list + index * Name::SIZE;
        let (name, function) = (row.follow(Name::Text), e.variable(0));
        let from_library = || function.set(e.libc("dlsym", [library.get(), name]));
        e.if_else(simulator.eq(0), from_library, || function.set(e.call_at(simulator, [name])));
        let message = "the driver has no %s; CUDA 12.0 or later is needed";
        e.require(function.get().ne(0), ErrorKind::Runtime, message, || [name]);
        (driver + row.get(Name::Key)).store(0, function.get());
    });
    require_cuda(call, "cuInit", [e.word(0)]);
    let devices = e.stack(4);
    require_cuda(call, "cuDeviceGetCount", [devices]);
    driver.set(Driver::HasOneDevice, devices.load_i32(0).eq(1).select(1, 0));
    driver.set(Driver::Simulator, simulator);
    driver.publish(Driver::Ready, 1);
});

/// The state of a kernel on the call's device.
pub(super) fn kernel_state<'a>(call: Word<'a>, index: Word<'a>) -> Word<'a> {
    call.get(Call::Device) + index * Kernel::SIZE + Device::SIZE
}

pub(super) fn kernel_name<'a>(call: Word<'a>, index: Word<'a>) -> Word<'a> {
    (call.get(Call::Program).follow(Program::Kernels) + index * Name::SIZE).follow(Name::Text)
}

/// Makes a kernel ready to be launched with this much shared memory.
pub(super) static PREPARE: Routine = Routine::new("prepare", |e| {
    let parameters @ [call, _, _] = e.parameters();
    e.propagate(e.call(&CONNECT, [call]));
    e.ret(locked(e, || e.call(&PREPARE_LOCKED, parameters)));
});

static PREPARE_LOCKED: Routine = Routine::new("prepare_locked", |e| {
    let [call, index, shared] = e.parameters();
    let (device, kernel) = (call.get(Call::Device), kernel_state(call, index));
    e.when(device.get(Device::Loaded).eq(0), || e.propagate(e.call(&LOAD, [call])));
    e.ret_if(shared.lt(kernel.get(Kernel::SharedLimit)), 0);
    e.when(shared.gt(DEFAULT_SHARED_BYTES), || {
        let limit = device.get(Device::MaxShared);
        let message = "kernel %s needs %lld bytes of shared memory, but the device's limit is %lld";
        e.require(shared.le(limit), ErrorKind::Value, message, || {
            [kernel_name(call, index), shared, limit]
        });
        let attribute = e.word(MAX_DYNAMIC_SHARED_SIZE_BYTES);
        let arguments = [attribute, shared, kernel.get(Kernel::Handle), device.get(Device::Handle)];
        require_cuda(call, "cuKernelSetAttribute", arguments);
    });
    kernel.publish(Kernel::SharedLimit, shared.max(DEFAULT_SHARED_BYTES) + 1);
});

/// Fails unless the device runs the program's target. Threads that race store the same words.
pub(super) static CHECK_DEVICE: Routine = Routine::new("check_device", |e| {
    let [call] = e.parameters();
    let (program, device, out) = (call.get(Call::Program), call.get(Call::Device), e.stack(4));
    require_cuda(call, "cuDeviceGet", [out, call.get(Call::DeviceId)]);
    device.set(Device::Handle, out.load_i32(0));
    let [major, minor, shared] =
        [COMPUTE_CAPABILITY_MAJOR, COMPUTE_CAPABILITY_MINOR, MAX_SHARED_MEMORY_PER_BLOCK_OPTIN]
            .map(|attribute| {
                let arguments = [out, e.word(attribute), device.get(Device::Handle)];
                require_cuda(call, "cuDeviceGetAttribute", arguments);
                out.load_i32(0)
            });
    device.set(Device::MaxShared, shared);
    device.set(Device::Major, major);

    let newer_by =
        ((major - program.get(Program::Major)) << 8) + minor - program.get(Program::Minor);
    let runs = newer_by.eq(0) | (newer_by.gt(0) & program.get(Program::Specific).eq(0));
    device.publish(Device::Compatible, runs.select(Compatible::Yes as i64, Compatible::No as i64));
    e.ret_if(call.get(Call::Mode).eq(Mode::Quiet as i64), runs.select(0, -1));
    let message = "it was compiled for %s, which device %d, an sm_%d%d, cannot run";
    e.require(runs, ErrorKind::Runtime, message, || {
        [program.follow(Program::Arch), call.get(Call::DeviceId), major, minor]
    });
});

/// Loads the cubin if the device can run it, else the PTX.
static LOAD: Routine = Routine::new("load", |e| {
    let [call] = e.parameters();
    e.propagate(e.call(&CHECK_DEVICE, [call]));
    let program = call.get(Call::Program);
    let same_major = call.get(Call::Device).get(Device::Major).eq(program.get(Program::Major));
    let load = |image| e.call(&LOAD_IMAGE, [call, call.get(Call::Record) + program.get(image)]);
    // A driver that is older than the assembler may refuse the cubin and still accept the PTX.
    let has_cubin = same_major & program.get(Program::Cubin).ne(0);
    let on_gpu = call.get(Call::Simulator).eq(0);
    e.when(has_cubin & on_gpu, || e.ret_if(load(Program::Cubin).eq(0), 0));
    e.ret(load(Program::Ptx));
});

/// The library is never unloaded: a captured graph may launch its kernels after the bundle is gone.
static LOAD_IMAGE: Routine = Routine::new("load_image", |e| {
    let [call, image] = e.parameters();
    let (library, none) = (e.stack(8), e.word(0));
    let arguments = [library, image, none, none, none, none, none, none];
    check(e, call, cuda(call, "cuLibraryLoadData", arguments), "loading the device code");
    e.for_each(call.get(Call::Program).get(Program::KernelCount), |index| {
        let handle = kernel_state(call, index) + Kernel::Handle.offset();
        let name = kernel_name(call, index);
        let status = cuda(call, "cuLibraryGetKernel", [handle, library.load(0), name]);
        e.ret_unless(status.eq(0), || {
            let failure = e.call(&DRIVER_ERROR, [call, status, e.text("loading kernel "), name]);
            cuda(call, "cuLibraryUnload", [library.load(0)]);
            failure
        });
    });
    call.get(Call::Device).set(Device::Loaded, 1);
});
