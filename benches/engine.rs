//! The part of `make bench` that needs the Rust API. Each command prints one JSON object.

use std::path::Path;
use std::time::Instant;

use anyhow::{Context, Result, bail, ensure};
use ferrocute::kernels::{elementwise, epilogue, matmul, matmul_with};
use ferrocute::load::Tensor as Borrowed;
use ferrocute::prelude::*;
use half::f16;
use serde_json::{Value, json};

fn transposed(b: Tensor) -> Tensor {
    if b.rank() == 3 { b.select(&[0, 2, 1]) } else { b.select(&[1, 0]) }
}

/// `out = a @ bᵀ` for each batch, so both operands are K-major.
#[host]
fn gemm(a: Tensor, b: Tensor, out: Tensor) {
    matmul(a, transposed(b), out, Stream::current());
}

/// The product for each batch, times the scales of both operands.
#[host]
fn scaled(a: Tensor, b: Tensor, out: Tensor, scales: Tensor) {
    matmul_with(a, transposed(b), out, Stream::current(), |acc, _| {
        acc * (scales.at(0) * scales.at(1))
    });
}

/// `out = gelu(a @ bᵀ + bias)`.
#[host]
fn gelu(a: Tensor, b: Tensor, out: Tensor, bias: Tensor) {
    let add_bias = epilogue::bias(bias, out.extent(1));
    matmul_with(a, transposed(b), out, Stream::current(), |acc, places| {
        epilogue::gelu(add_bias(acc, places))
    });
}

#[host]
fn add(x: Tensor, y: Tensor, out: Tensor) {
    elementwise(&[x, y], out, Stream::current(), |values| values[0] + values[1]);
}

fn matrices([operands, result]: [DType; 2], batches: &[SymInt]) -> [TensorSpec; 3] {
    let [m, n, k] =
        [1, 8, 128 / operands.bits()].map(|multiple| SymInt::new().divisible_by(multiple.into()));
    [(operands, [m, k]), (operands, [n, k]), (result, [m, n])]
        .map(|(dtype, shape)| TensorSpec::row_major(dtype, [batches, &shape].concat()).aligned(16))
}

/// The GEMM on `mma.sync`, whatever the GPU.
fn compile_gemm(batches: &[SymInt]) -> Result<Compiled> {
    let arch = ferrocute::Options::default().target()?;
    let arch = if arch == Arch::Sm90a { Arch::Sm90 } else { arch };
    Ok(compile(gemm, matrices([DType::F16; 2], batches), arch)?)
}

/// Writes a bundle that the GPU benchmarks call.
fn export(name: &str, folder: &Path) -> Result<Value> {
    let with_vector = |types, vector: TensorSpec| [&matrices(types, &[])[..], &[vector]].concat();
    let vector = |dtype| TensorSpec::row_major(dtype, [SymInt::new().divisible_by(8)]).aligned(16);
    let compiled = match name {
        "add" => {
            let vector = TensorSpec::row_major(DType::F32, [SymInt::new()]).aligned(16);
            compile(add, [&vector; 3], ferrocute::Options::default())?
        }
        "gemm" => compile_gemm(&[])?,
        "float16" => compile(gemm, matrices([DType::F16; 2], &[]), Arch::Sm90a)?,
        "bfloat16" => compile(gemm, matrices([DType::BF16; 2], &[]), Arch::Sm90a)?,
        "scaled" => {
            let specs =
                with_vector([DType::F8E4M3, DType::BF16], TensorSpec::row_major(DType::F32, [2]));
            compile(scaled, specs, Arch::Sm90a)?
        }
        "gelu" => compile(gelu, with_vector([DType::F16; 2], vector(DType::F16)), Arch::Sm90a)?,
        _ => bail!("there is no bundle `{name}`"),
    };
    compiled.export(folder.join(format!("{name}.so")), name)?;
    Ok(json!({ "arch": compiled.arch().name(), "warnings": compiled.warnings() }))
}

/// The first compilation of a process, up to a linked library.
fn time_compiling() -> Result<Value> {
    let compiled = compile_gemm(&[])?;
    let start = Instant::now();
    compiled.bundle("gemm")?.shared_library()?;
    let (link, timings) = (start.elapsed(), compiled.timings());
    let status = std::fs::read_to_string("/proc/self/status")?;
    let peak = status.lines().find_map(|line| line.strip_prefix("VmHWM:")).context("no VmHWM")?;
    let kernels = || compiled.resources().iter();
    Ok(json!({
        "arch": compiled.arch().name(),
        "engine_s": (timings.trace + timings.emit + timings.host + link).as_secs_f64(),
        "ptxas_s": compiled.cubin().map(|_| timings.assemble.as_secs_f64()),
        "peak_bytes": peak.trim_end_matches("kB").trim().parse::<u64>()? * 1024,
        "registers": kernels().map(|kernel| kernel.registers).max(),
        "local_bytes": kernels().map(|kernel| kernel.stack_bytes).max(),
    }))
}

/// One sum in each thread, from tiles of 32x32. Most of its instructions read shared memory.
#[kernel]
fn scalar_tile(a: Tensor, b: Tensor, out: Tensor) {
    let (thread, block) = (thread_idx(), block_idx());
    let [left, right] = [(); 2].map(|()| Tensor::shared(row_major((32, 32)), DType::F32));
    let (top, first, mut sum) = (32 * block.y, 32 * block.x, Scalar::new(DType::F32, 0));
    for start in (Int::from(0)..a.extent(2)).step_by(32) {
        left.set(
            (thread.y, thread.x),
            a.at((block.z, top + thread.y, start + thread.x)).to(DType::F32),
        );
        right.set(
            (thread.x, thread.y),
            b.at((block.z, first + thread.y, start + thread.x)).to(DType::F32),
        );
        sync_threads();
        sum = (0..32).fold(sum, |sum, k| sum + left.at((thread.y, k)) * right.at((k, thread.x)));
        sync_threads();
    }
    out.set((block.z, top + thread.y, first + thread.x), sum.to(DType::F16));
}

#[host]
fn scalar_gemm(a: Tensor, b: Tensor, out: Tensor) {
    let grid = (out.extent(2) / 32, out.extent(1) / 32, out.extent(0));
    scalar_tile(a, b, out).launch(grid, (32, 32), Stream::current());
}

fn time_simulator(is_scalar: bool) -> Result<Value> {
    let (batches, m, n, k) = (if is_scalar { 1 } else { 16 }, 512, 256, 128);
    let compiled = match is_scalar {
        true => compile(scalar_gemm, matrices([DType::F16; 2], &[SymInt::new()]), Arch::Sm80)?,
        false => compile_gemm(&[SymInt::new()])?,
    };
    // SAFETY: both stay inside tensors of these sizes.
    let gemm = unsafe { compiled.load() }?;
    let mut state = 1_u32;
    let mut random = |_| {
        state = state.wrapping_mul(1_664_525).wrapping_add(1_013_904_223);
        f16::from_f64(f64::from(state.cast_signed()) / f64::from(i32::MAX))
    };
    let [a, b] = [m, n].map(|rows| (0..batches * rows * k).map(&mut random).collect::<Vec<_>>());
    let mut out = vec![f16::NAN; batches * m * n];
    let arguments = [
        Borrowed::new(&a, &[batches, m, k])?,
        Borrowed::new(&b, &[batches, n, k])?,
        Borrowed::new(&mut out, &[batches, m, n])?,
    ];
    let (_simulator, start) = (ferrocute::simulate(), Instant::now());
    gemm.call(arguments)?;
    let seconds = start.elapsed().as_secs_f64();

    // A prime step visits every row and column.
    for index in (0..out.len()).step_by(251) {
        let (row, column) = (index / n, index / (m * n) * n + index % n);
        let pairs = a[row * k..][..k].iter().zip(&b[column * k..][..k]);
        let expected: f64 = pairs.map(|(x, y)| x.to_f64() * y.to_f64()).sum();
        let is_close = (out[index].to_f64() - expected).abs() <= 1e-3 * (1.0 + expected.abs());
        ensure!(is_close, "element {index} is {}, not {expected}", out[index]);
    }
    Ok(json!({ "problem": format!("{m}x{n}x{k}, batch {batches}"), "seconds": seconds }))
}

fn main() -> Result<()> {
    let arguments: Vec<_> = std::env::args().skip(1).collect();
    let result = match arguments.iter().map(String::as_str).collect::<Vec<_>>()[..] {
        ["export", name, folder] => export(name, Path::new(folder))?,
        ["compile"] => time_compiling()?,
        ["simulate", kernel @ ("library" | "scalar")] => time_simulator(kernel == "scalar")?,
        _ => bail!("usage: bench_engine export NAME FOLDER | compile | simulate library|scalar"),
    };
    println!("{result}");
    Ok(())
}
