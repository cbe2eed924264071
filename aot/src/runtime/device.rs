//! Choosing the device of a call, once its arguments are checked.

use ferrocute_ffi::ErrorKind;

use super::driver::{CHECK_DEVICE, CONNECT, function};
use super::simulator::CHOOSE_SIMULATOR;
use super::tensor::CUDA;
use super::{Call, Compatible, Device, Kernel, Mode, Program, gpu_driver};
use crate::native::{Field, Routine};

/// Device ordinals are below this.
pub(crate) const MAX_DEVICES: i64 = 64;

/// The size of a program's state on one device.
pub(crate) fn device_size(kernels: usize) -> i64 {
    Device::SIZE + Kernel::SIZE * kernels as i64
}

/// Chooses the program that is being tried, whose checks have passed, if the device runs it.
pub(crate) static SELECT_PROGRAM: Routine = Routine::new("select_program", |e| {
    let [call] = e.parameters();
    let fit = call.get(Call::Device).acquire(Device::Compatible);
    e.when_cold(fit.ne(Compatible::Yes as i64), || {
        e.ret_if(fit.eq(Compatible::No as i64) & call.get(Call::Mode).eq(Mode::Quiet as i64), -1);
        e.propagate(e.call(&CONNECT, [call]));
        e.propagate(e.call(&CHECK_DEVICE, [call]));
    });
    call.set(Call::Mode, Mode::Chosen as i64);
});

/// Sets the call's driver and device. With CUDA tensors it does not touch the driver.
pub(crate) static SELECT_DEVICE: Routine = Routine::new("select_device", |e| {
    let [call] = e.parameters();
    call.set(Call::Driver, gpu_driver(e));
    e.when_cold(call.get(Call::DeviceType).ne(CUDA), || {
        e.propagate(e.call(&CHOOSE_SIMULATOR, [call]));
        // Without a tensor, the call runs on the thread's current device, else on the first.
        e.when(call.get(Call::DeviceOwner).eq(0), || {
            e.propagate(e.call(&CONNECT, [call]));
            let current = e.stack(8);
            call.set(Call::DeviceId, 0);
            e.when(super::launch::has_context(e, call, current), || {
                let status = e.call_at(function(call, "cuCtxGetDevice"), [current]);
                call.set(Call::DeviceId, status.int().eq(0).select(current.load_i32(0), 0));
            });
        });
    });
    let id = call.get(Call::DeviceId);
    let message = format!("the call is on device %d, but the limit is {}", MAX_DEVICES - 1);
    e.require(id.le_unsigned(MAX_DEVICES - 1), ErrorKind::Value, &message, || [id]);
    let size = call.get(Call::Program).get(Program::KernelCount) * Kernel::SIZE + Device::SIZE;
    let index = (id << 1) + call.get(Call::Simulator).ne(0).select(1, 0);
    call.set(Call::Device, call.get(Call::Devices) + index * size);
});
