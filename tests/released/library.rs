//! Compiles the released API and kernel library against today's crates, and runs those kernels.
//!
//! This file stands in for the library's `lib.rs`, since its modules refer to `crate::`. If
//! `api.rs` or `kernels/` does not compile, add an alias to the `deprecated.rs` of the crate that
//! changed.

#[rustfmt::skip]
#[allow(warnings, clippy::all)]
mod api;
mod checks;
mod support;

#[path = "kernels/attention/mod.rs"]
mod attention;
#[path = "kernels/elementwise.rs"]
mod elementwise;
#[path = "kernels/epilogue.rs"]
pub mod epilogue;
#[path = "kernels/fast.rs"]
mod fast;
#[path = "kernels/gemm/mod.rs"]
mod gemm;
#[path = "kernels/matrix.rs"]
mod matrix;
#[path = "kernels/rows/mod.rs"]
pub mod rows;
#[path = "kernels/staging.rs"]
mod staging;

pub use attention::{Attention, ScoreModifier};
pub use elementwise::elementwise;
pub use gemm::{HopperGemm, TensorOpGemm, matmul, matmul_with};

fn main() {
    checks::ptx_operations();
    for arch in [ferrocute::Arch::Sm80, ferrocute::Arch::Sm90a] {
        checks::gemm(arch);
        checks::attention(arch);
        checks::row_kernels(arch);
        checks::elementwise(arch);
        println!("the kernels for {arch} match f64");
    }
}
