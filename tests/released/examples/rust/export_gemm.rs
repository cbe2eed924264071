//! Compiles the library's GEMM from fake tensors, with no GPU, and writes `gemm.so` and `gemm.o`.
//!
//! `cargo run --example export_gemm FOLDER`. Set `FERROCUTE_ARCH` to choose the target.

use std::path::PathBuf;

use anyhow::Context;
use ferrocute::prelude::*;

#[host]
fn gemm(a: Tensor, b: Tensor, out: Tensor) {
    ferrocute::kernels::matmul(a, b, out, Stream::current());
}

fn main() -> anyhow::Result<()> {
    let folder = PathBuf::from(std::env::args_os().nth(1).context("usage: export_gemm FOLDER")?);

    // Rows that are whole multiples of 16 bytes let the kernel use its widest loads.
    let m = SymInt::new().named("m");
    let [n, k] = ["n", "k"].map(|name| SymInt::new().named(name).divisible_by(8));
    let matrices = [[m, k], [k, n], [m, n]].map(|shape| TensorSpec::row_major(DType::F16, shape));
    let compiled =
        compile(gemm, matrices.map(|matrix| matrix.aligned(16)), ferrocute::Options::default())?;
    for warning in compiled.warnings() {
        eprintln!("warning: {warning}");
    }

    std::fs::create_dir_all(&folder)?;
    println!("compiled gemm{} for {}", compiled.signature(), compiled.arch());
    for path in ["gemm.so", "gemm.o"].map(|name| folder.join(name)) {
        compiled.export(&path, "gemm")?;
        println!("wrote {} ({} bytes)", path.display(), path.metadata()?.len());
    }
    Ok(())
}
