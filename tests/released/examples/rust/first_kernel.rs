//! A first kernel: write it, compile it for any length, and run it.
//!
//! `cargo run --example first_kernel`

use ferrocute::load::{self, Device};
use ferrocute::prelude::*;

const THREADS: i64 = 128;

#[kernel]
fn axpy_element(scale: Scalar, x: Tensor, y: Tensor) {
    let index = block_idx().x * THREADS + thread_idx().x;
    if index < y.size() {
        y.set(index, scale * x.at(index) + y.at(index));
    }
}

#[host]
fn axpy(scale: Scalar, x: Tensor, y: Tensor) {
    axpy_element(scale, x, y).launch(y.size().ceil_div(THREADS), THREADS, Stream::current());
}

fn main() -> anyhow::Result<()> {
    // Both vectors have the length `n`. Each call checks that.
    let vector = TensorSpec::row_major(DType::F32, [SymInt::new().named("n")]);
    let compiled = compile(axpy, (DType::F32, &vector, &vector), ferrocute::Options::default())?;
    // SAFETY: the kernel stays inside its tensors.
    let function = unsafe { compiled.load() }?;
    let call = |x: load::Tensor, y: load::Tensor| {
        function.call([load::Argument::from(0.5_f32), x.into(), y.into()])
    };

    let x: Vec<f32> = (0..1000).map(|index| index as f32).collect();
    let (mut y, shape) = (vec![1.0_f32; x.len()], [x.len()]);
    let place = if let Ok(gpu) = Device::open(0) {
        let (gpu_x, mut gpu_y) = (gpu.upload(&x)?, gpu.upload(&y)?);
        call(load::Tensor::new(&gpu_x, &shape)?, load::Tensor::new(&mut gpu_y, &shape)?)?;
        y = gpu_y.download()?;
        "GPU"
    } else {
        let _simulator = ferrocute::simulate();
        call(load::Tensor::new(&x, &shape)?, load::Tensor::new(&mut y, &shape)?)?;
        "simulator"
    };
    anyhow::ensure!(x.iter().zip(&y).all(|(x, y)| *y == 0.5 * x + 1.0), "the result is wrong");
    println!("axpy{} is right on the {place}", compiled.signature());
    Ok(())
}
