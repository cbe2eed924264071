//! How much shared memory a kernel takes, and where each part lies.

use ferrocute_ir as ir;

use super::kernel::kernel_of;
use super::{KernelTrace, Trace, with, with_launch};
use crate::{Scalar, ensure};

/// What the start of shared memory can be aligned to.
const MAX_SHARED_ALIGN: u32 = 1024;

/// Takes the next bytes of the block's shared memory, and gives their address.
pub(crate) fn reserve_shared(bytes: u64, align: u32) -> Scalar {
    ensure!(
        align.is_power_of_two() && align <= MAX_SHARED_ALIGN,
        Value,
        "shared memory is aligned to a power of two up to {MAX_SHARED_ALIGN}, not {align}"
    );
    with(|trace| {
        let (arch, limit) = (trace.arch, trace.arch.max_shared_bytes());
        let KernelTrace { launch, builder, .. } = kernel_of(trace, "shared memory");
        let start = launch.shared_bytes.next_multiple_of(align);
        let end = bytes.saturating_add(start.into());
        ensure!(end <= limit.into(), Limit,
            "the kernel needs {end} bytes of shared memory, and a block of {arch} has {limit}";
            "use smaller tiles or fewer stages");
        launch.shared_bytes = end as u32;
        launch.shared_align = launch.shared_align.max(align);
        let base = builder.shared_base(launch.shared_align);
        let address = builder.binary_with(ir::BinaryOp::Add, base, start.into());
        trace.scalar(address)
    })
}

/// How much shared memory and how many kernels a trace had at one time.
#[derive(Clone, Copy)]
pub(crate) struct Reserved {
    /// All bytes, and the extra ones among them.
    shared_bytes: (u32, u32),
    kernels: usize,
}

impl Reserved {
    pub(crate) fn so_far(trace: &Trace) -> Self {
        let launch = trace.kernel.as_ref().map(|kernel| &kernel.launch);
        let shared_bytes = launch.map_or((0, 0), |it| (it.shared_bytes, it.extra_bytes));
        Reserved { shared_bytes, kernels: trace.kernels.len() }
    }

    /// Gives back what was taken since.
    pub(crate) fn restore(self, trace: &mut Trace) {
        trace.kernels.truncate(self.kernels);
        if let Some(kernel) = &mut trace.kernel {
            (kernel.launch.shared_bytes, kernel.launch.extra_bytes) = self.shared_bytes;
        }
    }
}

/// Reserves static shared memory, on top of the bytes that the launch asks for.
pub(crate) fn reserve_extra_shared(bytes: u64, align: u32) -> Scalar {
    let (before, is_late) =
        with_launch("shared memory", |it| (it.shared_bytes, it.has_dynamic_shared));
    ensure!(!is_late, Unsupported, "static shared memory is reserved after the dynamic is in use";
        "reserve the static first");
    let address = reserve_shared(bytes, align);
    with(|trace| {
        let launch = &mut kernel_of(trace, "shared memory").launch;
        launch.extra_bytes += launch.shared_bytes - before;
    });
    address
}

/// The address of the bytes that the launch asks for, which is where [`reserve_shared`] begins.
pub(crate) fn dynamic_shared(align: u32) -> Scalar {
    let (all, extra) = with_launch("shared memory", |it| (it.shared_bytes, it.extra_bytes));
    ensure!(extra == 0 || extra == all, Unsupported,
        "the dynamic shared memory has no one start, since static and dynamic parts alternate";
        "take its pointer before allocating from it");
    reserve_shared(0, align);
    with(|trace| {
        let KernelTrace { launch, builder, .. } = kernel_of(trace, "shared memory");
        if extra == 0 {
            launch.shared_bytes = all;
        }
        (launch.extra_bytes, launch.has_dynamic_shared) = (extra.next_multiple_of(align), true);
        let base = builder.shared_base(launch.shared_align);
        let address = builder.binary_with(ir::BinaryOp::Add, base, launch.extra_bytes.into());
        trace.scalar(address)
    })
}
