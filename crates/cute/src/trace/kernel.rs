//! The state of the kernel that is being traced.

use std::sync::Arc;

use ferrocute_ir::{Builder, DType, Location, Op, Ptx, Value};
use rustc_hash::FxHashMap;

use super::{Shared, Stamp, Trace, try_with, with};
use crate::fail::{line, set_line};
use crate::{Int, Scalar, ensure, refuse};

/// A kernel whose body is being traced.
pub(crate) struct KernelTrace {
    pub(super) stamp: Stamp,
    pub(crate) builder: Builder,
    pub(crate) launch: Launch,
    /// The kernel's value for each host value that it uses as a parameter.
    pub(super) captured: FxHashMap<Value, Value>,
    /// The host's value for each parameter, by the parameter's value.
    pub(super) origins: FxHashMap<Value, Value>,
    /// The host's value for each parameter, in order.
    pub(crate) arguments: Vec<Value>,
}

/// What a kernel knows of its launch.
pub(crate) struct Launch {
    pub(crate) grid: [Int; 3],
    pub(crate) block: [Int; 3],
    pub(crate) cluster: [Int; 3],
    pub(crate) is_cooperative: bool,
    pub(crate) shared: Shared,
}

/// Reads the launch of the kernel that is being traced. `what` names the caller in the error.
pub(crate) fn with_launch<T>(what: &str, read: impl FnOnce(&Launch) -> T) -> T {
    with(|trace| read(&kernel_of(trace, what).launch))
}

/// Adds an instruction to the kernel that is being traced, and returns its results.
pub(crate) fn add_instruction(ptx: Ptx, operands: &[Scalar], results: &[DType]) -> Vec<Scalar> {
    with_launch(&format!("`{}`", ptx.name), |_| ());
    super::operation(Op::Ptx(Arc::new(ptx)), operands, results)
}

pub(super) fn kernel_of<'a>(trace: &'a mut Trace, what: &str) -> &'a mut KernelTrace {
    trace.kernel.as_mut().unwrap_or_else(|| {
        refuse!(Scope, "{what} works only on the GPU, and this code runs on the host";
            "move it into a kernel, and launch that")
    })
}

/// Marks the time while a kernel's body runs. If that fails, the host function is current again.
pub(crate) struct KernelScope(Location);

impl KernelScope {
    pub(crate) fn begin(name: &str, launch: Launch) -> Self {
        with(|trace| {
            ensure!(trace.kernel.is_none(), Unsupported,
                "the kernel `{name}` is launched from another kernel"; "launch it from the host");
            trace.kernel = Some(KernelTrace {
                stamp: Stamp::new(),
                builder: Builder::new(),
                launch,
                captured: Default::default(),
                origins: Default::default(),
                arguments: Vec::new(),
            });
        });
        KernelScope(line())
    }

    pub(crate) fn end(self) -> KernelTrace {
        let kernel = with(|trace| trace.kernel.take()).expect("the kernel is still being traced");
        ensure!(kernel.builder.depth() == 0, Scope, "a run-time branch or loop was never ended");
        kernel
    }
}

impl Drop for KernelScope {
    fn drop(&mut self) {
        try_with(|trace| trace.kernel = None);
        set_line(self.0);
    }
}
