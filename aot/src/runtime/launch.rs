//! Launching a kernel. After the first launch this takes no lock and allocates nothing.

use ferrocute_ffi::ErrorKind;
use ferrocute_ir::LaunchOptions;

use super::cuda::*;
use super::driver::{DRIVER_ERROR, PREPARE, cuda, kernel_name, kernel_state, require_cuda};
use super::{Call, Device, Driver, Kernel, MULTIPROCESSORS, Program};
use crate::native::{E, Flag, Routine, Word};

const MAX_THREADS: i64 = 1024;
const LIMITS: [(&str, i64, i64); 6] = [
    ("grid x", 0, i32::MAX as i64),
    ("grid y", 0, 65535),
    ("grid z", 0, 65535),
    ("block x", 1, MAX_THREADS),
    ("block y", 1, MAX_THREADS),
    ("block z", 1, 64),
];

/// Writes the driver's attributes for a launch, and gives their address and their number. `cluster`
/// is empty, or has the three sizes of a cluster that the kernel does not declare.
pub(crate) fn launch_attributes<'a>(
    e: E<'a>,
    options: LaunchOptions,
    operands: Word<'a>,
    cluster: &[Word<'a>],
) -> [Word<'a>; 2] {
    // Each value has two words. An event's second holds two `int`s: its flags and its trigger.
    let switch = |id: i64| (id, e.word(1), e.word(0));
    let event = |id: i64, position: usize, (flags, at_start): (u32, bool)| {
        (id, operands.load(8 * position), e.word(i64::from(flags) | i64::from(at_start) << 32))
    };
    let attributes = [
        options.is_cooperative.then(|| switch(COOPERATIVE)),
        <[Word; 3]>::try_from(cluster).ok().map(|[x, y, z]| (CLUSTER_DIMENSION, x + (y << 32), z)),
        options.is_dependent.then(|| switch(PROGRAMMATIC_STREAM_SERIALIZATION)),
        options.completion_event.map(|flags| event(LAUNCH_COMPLETION_EVENT, 8, (flags, false))),
        options.programmatic_event.map(|it| event(PROGRAMMATIC_EVENT, 9, it)),
    ];
    let attributes: Vec<_> = attributes.into_iter().flatten().collect();
    let count = attributes.len();
    let list = if count == 0 { e.word(0) } else { e.stack(count * ATTRIBUTE_SIZE) };
    for (start, (id, first, second)) in (0..).step_by(ATTRIBUTE_SIZE).zip(attributes) {
        list.store(start, id);
        list.store(start + ATTRIBUTE_VALUE, first);
        list.store(start + ATTRIBUTE_VALUE + 8, second);
    }
    [list, e.word(count as i64)]
}

/// Lets the kernel with an index have clusters of more than 8 blocks. Threads that race set
/// one attribute to one value.
pub(crate) static ALLOW_LARGE_CLUSTERS: Routine = Routine::new("allow_large_clusters", |e| {
    let [call, index] = e.parameters();
    let kernel = kernel_state(call, index);
    e.ret_if(kernel.acquire(Kernel::HasLargeClusters).ne(0), 0);
    e.propagate(e.call(&PREPARE, [call, index, e.word(0)]));
    let (attribute, device) = (e.word(NON_PORTABLE_CLUSTER_SIZE_ALLOWED), call.get(Call::Device));
    let arguments = [attribute, e.word(1), kernel.get(Kernel::Handle), device.get(Device::Handle)];
    require_cuda(call, "cuKernelSetAttribute", arguments);
    kernel.publish(Kernel::HasLargeClusters, 1);
});

/// Launches the kernel with an index. `operands` holds those of
/// [`Op::Launch`](ferrocute_ir::Op::Launch) that come before the arguments, and `parameters` points
/// to each argument. [`launch_attributes`] gives the rest.
pub(crate) static LAUNCH: Routine = Routine::new("launch", |e| {
    let [call, index, operands, parameters, attributes, attribute_count] = e.parameters();
    let operand = |position: usize| operands.load(8 * position);
    let name = || kernel_name(call, index);
    e.ret_if(operand(0).eq(0) | operand(1).eq(0) | operand(2).eq(0), 0);

    let config = e.stack(CONFIG_SIZE);
    for (position, (axis, min, max)) in LIMITS.into_iter().enumerate() {
        let value = operand(position);
        let message = format!("{axis} of kernel %s must be from {min} to {max}, but is %lld");
        let within = (value - min).le_unsigned(max - min);
        e.require(within, ErrorKind::Value, &message, || [name(), value]);
        config.store_i32(4 * position, value);
    }
    let threads = operand(3) * operand(4) * operand(5);
    let message = format!("a block of kernel %s has %lld threads, but the limit is {MAX_THREADS}");
    e.require(threads.le(MAX_THREADS), ErrorKind::Value, &message, || [name(), threads]);
    let (program, shared) = (call.get(Call::Program), operand(6));
    let limit = program.get(Program::MaxShared);
    let message = "kernel %s needs %lld bytes of shared memory, but the limit of %s is %lld";
    e.require(shared.le_unsigned(limit), ErrorKind::Value, message, || {
        [name(), shared, program.follow(Program::Arch), limit]
    });
    config.store(CONFIG_SHARED, shared);
    config.store(CONFIG_STREAM, operand(7));
    config.store(CONFIG_ATTRIBUTES, attributes);
    config.store(CONFIG_ATTRIBUTE_COUNT, attribute_count);

    e.when_cold(shared.ge(kernel_state(call, index).acquire(Kernel::SharedLimit)), || {
        e.propagate(e.call(&PREPARE, [call, index, shared]));
    });
    e.when_cold(call.get(Call::Simulator).ne(0), || {
        cuda(call, "ferrocuteSimSetMemory", [call.get(Call::Regions), call.get(Call::RegionCount)]);
    });
    let arguments = [config, kernel_state(call, index).get(Kernel::Handle), parameters, e.word(0)];
    in_context(e, call, "launching kernel ", name, || {
        let status = e.variable(cuda(call, "cuLaunchKernelEx", arguments));
        e.when_cold(status.get().eq(COOPERATIVE_LAUNCH_TOO_LARGE), || {
            let blocks = operand(0) * operand(1) * operand(2);
            status.set(e.call(&TOO_MANY_BLOCKS, [call, index, blocks, threads, shared]));
        });
        status.get()
    });
});

/// Fails with the limit that a cooperative grid exceeds, or else gives the driver's status back.
static TOO_MANY_BLOCKS: Routine = Routine::new("too_many_blocks", |e| {
    let [call, index, blocks, threads, shared] = e.parameters();
    let (kernel, out) = (kernel_state(call, index).get(Kernel::Handle), e.stack(8));
    let check = |status: Word| e.ret_if(status.ne(0), COOPERATIVE_LAUNCH_TOO_LARGE);
    check(cuda(call, "cuKernelGetFunction", [out, kernel]));
    check(cuda(
        call,
        "cuOccupancyMaxActiveBlocksPerMultiprocessor",
        [out, out.load(0), threads, shared],
    ));
    let each = out.load_i32(0);
    check(e.call(&MULTIPROCESSORS, [call, out]));
    let (count, most) = (out.load(0), each * out.load(0));
    // Clusters can lower the limit further.
    e.ret_if(blocks.le(most), COOPERATIVE_LAUNCH_TOO_LARGE);
    let message = format!(
        "launching kernel %s failed with CUDA_ERROR_COOPERATIVE_LAUNCH_TOO_LARGE \
         ({COOPERATIVE_LAUNCH_TOO_LARGE}): its grid has %lld blocks, but the device holds at most \
         %lld at once: %lld on each of %lld multiprocessors"
    );
    e.fail(ErrorKind::Runtime, &message, &[kernel_name(call, index), blocks, most, each, count]);
});

/// Ends a routine with a call of the driver, made in a context of the call's device. Any such
/// context will do, so a caller's own is respected. `action` and `subject` describe a failure,
/// unless `work` has done that and gives -1.
pub(super) fn in_context<'a>(
    e: E<'a>,
    call: Word<'a>,
    action: &str,
    subject: impl FnOnce() -> Word<'a>,
    work: impl FnOnce() -> Word<'a>,
) {
    // No call here is allowed to fail, since compute-sanitizer would report it.
    let scratch = e.stack(8);
    let is_right = e.variable(has_context(e, call, scratch).select(1, 0));
    e.when(is_right.get().ne(0) & call.get(Call::Driver).get(Driver::HasOneDevice).eq(0), || {
        let status = cuda(call, "cuCtxGetDevice", [scratch]);
        let device = call.get(Call::Device).get(Device::Handle);
        is_right.set((status.eq(0) & scratch.load_i32(0).eq(device)).select(1, 0));
    });
    let switches = is_right.get().eq(0);
    e.when_cold(switches, || e.propagate(e.call(&ENTER_CONTEXT, [call])));
    let status = e.variable(work());
    e.when_cold(status.get().gt(0), || {
        status.set(e.call(&DRIVER_ERROR, [call, status.get(), e.text(action), subject()]));
    });
    e.when_cold(switches, || {
        cuda(call, "cuCtxPopCurrent_v2", [scratch]);
    });
    e.ret(status.get());
}

/// Whether the thread has a current context. It writes a word of `scratch`.
pub(super) fn has_context<'a>(e: E<'a>, call: Word<'a>, scratch: Word<'a>) -> Flag<'a> {
    scratch.store(0, e.word(0));
    cuda(call, "cuCtxGetCurrent", [scratch]);
    scratch.load(0).ne(0)
}

/// Pushes the device's primary context. Threads that race retain the same one.
static ENTER_CONTEXT: Routine = Routine::new("enter_context", |e| {
    let [call] = e.parameters();
    let (device, context) = (call.get(Call::Device), e.stack(8));
    e.when(device.acquire(Device::Context).eq(0), || {
        require_cuda(call, "cuDevicePrimaryCtxRetain", [context, device.get(Device::Handle)]);
        device.publish(Device::Context, context.load(0));
    });
    require_cuda(call, "cuCtxPushCurrent_v2", [device.acquire(Device::Context)]);
});
