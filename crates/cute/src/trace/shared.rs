//! How much shared memory a kernel takes, and where each part lies.

use ferrocute_ir as ir;

use super::kernel::kernel_of;
use super::{KernelTrace, Launch, Trace, target, with, with_launch};
use crate::{Scalar, ensure};

/// What the start of shared memory can be aligned to.
const MAX_SHARED_ALIGN: u32 = 1024;

/// The shared memory that a kernel has reserved so far.
#[derive(Clone, Copy, Default)]
pub(crate) struct Shared {
    pub(crate) bytes: u32,
    /// How many of the bytes come on top of what the launch asks for.
    pub(crate) extra_bytes: u32,
    /// The greatest alignment that was asked for.
    align: u32,
    /// Whether the kernel has the address of what the launch asks for.
    has_dynamic: bool,
}

impl Shared {
    /// The alignment of its start.
    pub(crate) fn align(self) -> u32 {
        self.align.max(16)
    }
}

/// Changes the kernel's shared memory, and returns the address at the offset that `change` returns.
fn address(change: impl FnOnce(&mut Shared) -> u32) -> Scalar {
    with(|trace| {
        let KernelTrace { launch, builder, .. } = kernel_of(trace, "shared memory");
        let offset = change(&mut launch.shared);
        let base = builder.shared_base(launch.shared.align());
        let address = builder.binary_with(ir::BinaryOp::Add, base, offset.into());
        trace.scalar(address)
    })
}

/// Takes the next bytes of the block's shared memory, and gives their address.
pub(crate) fn reserve_shared(bytes: u64, align: u32) -> Scalar {
    ensure!(
        align.is_power_of_two() && align <= MAX_SHARED_ALIGN,
        Value,
        "shared memory is aligned to a power of two up to {MAX_SHARED_ALIGN}, not {align}"
    );
    let arch = target();
    address(|shared| {
        let (start, limit) = (shared.bytes.next_multiple_of(align), arch.max_shared_bytes());
        let end = bytes.saturating_add(start.into());
        ensure!(end <= limit.into(), Limit,
            "the kernel needs {end} bytes of shared memory, and a block of {arch} has {limit}";
            "use smaller tiles or fewer stages");
        (shared.bytes, shared.align) = (end as u32, shared.align.max(align));
        start
    })
}

/// How much shared memory and how many kernels a trace had at one time.
#[derive(Clone, Copy)]
pub(crate) struct Reserved {
    shared: Shared,
    kernels: usize,
}

impl Reserved {
    pub(crate) fn so_far(trace: &Trace) -> Self {
        let shared = trace.kernel.as_ref().map(|it| it.launch.shared).unwrap_or_default();
        Reserved { shared, kernels: trace.kernels.len() }
    }

    /// Gives back what was taken since.
    pub(crate) fn restore(self, trace: &mut Trace) {
        trace.kernels.truncate(self.kernels);
        if let Some(KernelTrace { launch: Launch { shared, .. }, .. }) = &mut trace.kernel {
            (shared.bytes, shared.extra_bytes) = (self.shared.bytes, self.shared.extra_bytes);
        }
    }
}

/// Reserves static shared memory, on top of the bytes that the launch asks for.
pub(crate) fn reserve_extra_shared(bytes: u64, align: u32) -> Scalar {
    let before = with_launch("shared memory", |it| it.shared);
    ensure!(!before.has_dynamic, Unsupported,
        "static shared memory is reserved after the dynamic is in use";
        "reserve the static first");
    let address = reserve_shared(bytes, align);
    with(|trace| {
        let shared = &mut kernel_of(trace, "shared memory").launch.shared;
        shared.extra_bytes += shared.bytes - before.bytes;
    });
    address
}

/// The address of the bytes that the launch asks for, which is where [`reserve_shared`] begins.
pub(crate) fn dynamic_shared(align: u32) -> Scalar {
    let Shared { bytes: all, extra_bytes: extra, .. } =
        with_launch("shared memory", |it| it.shared);
    ensure!(extra == 0 || extra == all, Unsupported,
        "the dynamic shared memory has no one start, since static and dynamic parts alternate";
        "take its pointer before allocating from it");
    reserve_shared(0, align);
    address(|shared| {
        if extra == 0 {
            shared.bytes = all;
        }
        (shared.extra_bytes, shared.has_dynamic) = (extra.next_multiple_of(align), true);
        shared.extra_bytes
    })
}
