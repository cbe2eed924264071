//! Loads the bundle of `export_gemm` and calls it, with neither Python nor TVM-FFI's library.
//!
//! `cargo run --example call_gemm FOLDER/gemm.so`

use anyhow::Context;
use ferrocute::load::{Device, Library, Tensor};
use half::f16;

fn main() -> anyhow::Result<()> {
    let path = std::env::args_os().nth(1).context("usage: call_gemm BUNDLE")?;
    // SAFETY: a bundle is native code, and the user vouches for this one.
    let gemm = unsafe { Library::open(path) }?.function("gemm")?;
    let gpu = Device::open(0).ok();
    let place = if gpu.is_some() { "GPU" } else { "simulator" };

    let mut state = 1_u32;
    let mut random = || {
        state = state.wrapping_mul(1_664_525).wrapping_add(1_013_904_223);
        f16::from_f64(f64::from(state.cast_signed()) / f64::from(i32::MAX))
    };
    for (m, n, k) in [(256, 256, 128), (127, 136, 72)] {
        let [a, b] = [m * k, k * n].map(|size| (0..size).map(|_| random()).collect::<Vec<_>>());
        let mut out = vec![f16::NAN; m * n];
        if let Some(gpu) = &gpu {
            let (a, b, mut result) = (gpu.upload(&a)?, gpu.upload(&b)?, gpu.upload(&out)?);
            let (a, b) = (Tensor::new(&a, &[m, k])?, Tensor::new(&b, &[k, n])?);
            gemm.call([a, b, Tensor::new(&mut result, &[m, n])?])?;
            out = result.download()?;
        } else {
            let _simulator = ferrocute::simulate();
            let (a, b) = (Tensor::new(&a, &[m, k])?, Tensor::new(&b, &[k, n])?);
            gemm.call([a, b, Tensor::new(&mut out, &[m, n])?])?;
        }

        let [a, b] = [a, b].map(|matrix| matrix.into_iter().map(f64::from).collect::<Vec<_>>());
        for (index, got) in out.into_iter().map(f64::from).enumerate() {
            let (row, column) = (index / n, index % n);
            let expected: f64 = (0..k).map(|i| a[row * k + i] * b[i * n + column]).sum();
            let is_close = (got - expected).abs() <= 1e-3 * (1.0 + expected.abs());
            anyhow::ensure!(is_close, "out[{row}, {column}] is {got}, not {expected}");
        }
        println!("Rust: {m}x{n}x{k} matches f64 on the {place}");
    }
    Ok(())
}
