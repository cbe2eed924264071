//! Ferrocute's kernel library, written against the public API only.
//!
//! Each entry point is host code: call it from a function that is being compiled. The module
//! [`operation`] describes each kernel for manifests, Python, PyTorch and JAX.

#![forbid(unsafe_code)]

// The attributes expand to paths in `ferrocute`, which depends on this crate.
extern crate ferrocute_cute as ferrocute;

mod attention;
mod deprecated;
mod elementwise;
pub mod epilogue;
mod fast;
mod gemm;
pub mod operation;
pub mod rows;
mod staging;
mod tma_operand;

pub use attention::{Attention, ScoreModifier};
pub use elementwise::elementwise;
pub use gemm::{HopperGemm, TensorOpGemm, matmul, matmul_with};

/// Groups a kernel's blocks into clusters only if each has several, so that others launch plainly.
fn in_clusters<F: FnOnce()>(kernel: ferrocute::Kernel<F>, blocks: i64) -> ferrocute::Kernel<F> {
    if blocks > 1 { kernel.cluster(blocks) } else { kernel }
}
