//! Kernels that reduce each row of a matrix: norms, softmax and cross-entropy, and their gradients.
//!
//! A matrix is `(rows, columns)` of `f16`, `bf16` or `f32`, with any strides. The arithmetic is in
//! `f32`, and the order of every sum is fixed. Accesses are 16 bytes wide where the pointer, the
//! row's length and the stride between rows are promised to be multiples of that.
//!
//! All of them are one skeleton. A team of threads takes a row, as a [`Plan`] says, and each thread
//! summarises its chunks of it. The summaries are merged across the warp, the block and the
//! cluster, and a second pass writes the result.

mod chunk;
mod columns;
mod cross_entropy;
mod merge;
mod named;
mod norm;
mod plan;
mod skeleton;
mod softmax;

use ferrocute::prelude::*;
use ferrocute::{gpu, target};

pub use self::cross_entropy::{Labels, Losses, cross_entropy, cross_entropy_backward};
pub use self::named::{NAMED, Named};
pub use self::norm::{
    Gradients, layer_norm, layer_norm_backward, rms_norm, rms_norm_backward, workspace_rows,
};
pub use self::plan::{Home, Launch, Plan, length_class};
pub use self::softmax::{softmax, softmax_backward};

/// The rows and columns of the first matrix, which the others must have too.
fn matrices(named: &[(&str, Tensor)]) -> [Int; 2] {
    let (first, model) = named[0];
    for &(name, matrix) in named {
        check_floats(name, matrix);
        ensure!(matrix.rank() == 2, Layout, "`{name}` must have rows and columns, not {matrix}");
        for (mode, what) in ["rows", "columns"].into_iter().enumerate() {
            let [own, wanted] = [matrix, model].map(|it| it.extent(mode));
            let message = format!("`{name}` has {{}} {what}, and `{first}` has {{}}");
            require(own.equal(wanted), &message, &[own, wanted]);
        }
    }
    [model.extent(0), model.extent(1)]
}

/// Checks that each of these that is given is a vector of so many floats.
fn vectors(named: &[(&str, Option<Tensor>)], length: Int) {
    for &(name, vector) in named {
        let Some(vector) = vector else { continue };
        check_floats(name, vector);
        check_length(name, vector, length);
    }
}

fn check_length(name: &str, vector: Tensor, length: Int) {
    ensure!(vector.rank() == 1, Layout, "`{name}` must have one mode, not {vector}");
    let message = format!("`{name}` has {{}} elements, and must have {{}}");
    require(vector.size().equal(length), &message, &[vector.size(), length]);
}

fn check_floats(name: &str, tensor: Tensor) {
    let dtype = tensor.dtype();
    ensure!(
        matches!(dtype, DType::F16 | DType::BF16 | DType::F32),
        Type,
        "`{name}` must have dtype f16, bf16 or f32, not {dtype}"
    );
}

/// Launches a kernel so that, from sm_90 on, its start overlaps the end of the one before.
fn launch_early(kernel: Kernel<impl FnOnce()>, grid: Int, threads: i64, stream: Stream) {
    let kernel = if target() >= Arch::Sm90 { kernel.dependent() } else { kernel };
    kernel.launch(grid, threads, stream);
}

/// What such a kernel does before it touches global memory.
fn await_earlier_kernels() {
    if target() >= Arch::Sm90 {
        gpu::wait_for_dependencies();
        gpu::release_dependents();
    }
}

fn float(number: impl Into<ferrocute::Number>) -> Scalar {
    Scalar::new(DType::F32, number)
}

fn float_at(vector: Tensor, index: Int) -> Scalar {
    vector.at(index).to(DType::F32)
}
