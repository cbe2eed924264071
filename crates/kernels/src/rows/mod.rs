//! Kernels that reduce each row of a matrix: norms, softmax and cross-entropy, and their gradients.
//!
//! A matrix is `(rows, columns)` of `f16`, `bf16` or `f32`, with any strides. The arithmetic is in
//! `f32`, and the order of every sum is fixed. Accesses are 16 bytes wide where the pointer, the
//! row's length and the stride between rows are promised to be multiples of that.
//!
//! Each is an instance of one generic row-reduction kernel. The threads that share a row are called
//! its team, and a [`Plan`] says how many they are. Each thread reduces its chunks of the row. The
//! partial results are merged across the warp, the block and the cluster, and a second pass writes
//! the result.

mod chunk;
mod columns;
mod cross_entropy;
mod merge;
mod norm;
pub(crate) mod operation;
mod plan;
mod reduction;
mod softmax;

use ferrocute::prelude::*;
use ferrocute::{gpu, target};

pub use self::cross_entropy::{Labels, Losses, cross_entropy, cross_entropy_backward};
pub use self::norm::{
    Gradients, layer_norm, layer_norm_backward, rms_norm, rms_norm_backward, workspace_rows,
};
pub use self::plan::{Home, Launch, Plan, length_class};
pub use self::softmax::{softmax, softmax_backward};
#[allow(deprecated)]
#[doc(hidden)]
pub use crate::deprecated::{NAMED, Named};

/// Launches a kernel so that, from sm_90 on, its start overlaps the end of the one before.
fn launch_dependent(kernel: Kernel<impl FnOnce()>, grid: Int, threads: i64, stream: Stream) {
    let kernel = if target() >= Arch::Sm90 { kernel.dependent() } else { kernel };
    kernel.launch(grid, threads, stream);
}

/// What a kernel from [`launch_dependent`] must call before it touches global memory.
fn wait_for_previous_kernel() {
    if target() >= Arch::Sm90 {
        gpu::wait_for_dependencies();
        gpu::launch_dependents();
    }
}

fn float(number: impl Into<ferrocute::Number>) -> Scalar {
    Scalar::new(DType::F32, number)
}

fn float_at(vector: Tensor, index: Int) -> Scalar {
    vector.at(index).to(DType::F32)
}
