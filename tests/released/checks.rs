//! Runs each family of the released kernels on the simulator, and compares it with `f64`.

use ferrocute::HostFunction;
use ferrocute::prelude::*;

use crate::rows::{self, Labels, Losses};
use crate::support::{Array, assert_close, call, load, rounding};

/// Compiles for the arrays' static layouts, and returns the values of the last array after a call.
fn simulate<P>(function: impl HostFunction<P>, arch: Arch, arrays: &[&Array]) -> Vec<f64> {
    let arrays: Vec<Array> = arrays.iter().copied().cloned().collect();
    let specs: Vec<_> = arrays.iter().map(Array::spec).collect();
    let compiled = compile(function, specs, arch).unwrap();
    call(&load(&compiled), &arrays, None).unwrap().last().unwrap().values()
}

fn softmax_of(row: &[f64]) -> Vec<f64> {
    let sum: f64 = row.iter().map(|x| x.exp()).sum();
    row.iter().map(|x| x.exp() / sum).collect()
}

pub fn gemm(arch: Arch) {
    let (m, n, k) = (136, 72, 168);
    let [a, b, out] = [[m, k], [k, n], [m, n]].map(|it| Array::random(DType::F16, &it, it[0] as _));
    let product = |at: usize| (0..k).map(|i| a.at(&[at / n, i]) * b.at(&[i, at % n])).sum();
    let host = |a: Tensor, b: Tensor, out: Tensor| crate::matmul(a, b, out, Stream::current());
    let expected: Vec<f64> = (0..m * n).map(product).collect();
    assert_close(&simulate(host, arch, &[&a, &b, &out]), &expected, rounding(DType::F16));
}

pub fn attention(arch: Arch) {
    let (length, size) = (150, 64);
    let [q, k, v, out] =
        [1, 2, 3, 4].map(|it| Array::random(DType::F16, &[1, 1, length, size], it));
    let mut expected = Vec::new();
    for query in 0..length {
        let term = |key, i| q.at(&[0, 0, query, i]) * k.at(&[0, 0, key, i]) / 8.0;
        let scores = (0..=query).map(|key| (0..size).map(|i| term(key, i)).sum());
        let weights = softmax_of(&Vec::from_iter(scores));
        let column = |i| (0..=query).map(|key| weights[key] * v.at(&[0, 0, key, i])).sum::<f64>();
        expected.extend((0..size).map(column));
    }
    let host = |q: Tensor, k: Tensor, v: Tensor, out: Tensor| {
        crate::Attention::new().causal(true).launch(q, k, v, out, Stream::current());
    };
    assert_close(&simulate(host, arch, &[&q, &k, &v, &out]), &expected, rounding(DType::F16));
}

pub fn row_kernels(arch: Arch) {
    let (count, length) = (3, 1000);
    let [x, out] = [1, 2].map(|seed| Array::random(DType::F32, &[count, length], seed));
    let (values, tolerance) = (x.values(), rounding(DType::F32));

    let host = |x: Tensor, out: Tensor| rows::softmax(x, out, Stream::current());
    let softmax: Vec<f64> = values.chunks(length).flat_map(softmax_of).collect();
    let scaled = |values: &[f64]| Vec::from_iter(values.iter().map(|x| x * length as f64));
    assert_close(&scaled(&simulate(host, arch, &[&x, &out])), &scaled(&softmax), tolerance);

    let host = |x: Tensor, out: Tensor| {
        let eps = Scalar::new(DType::F32, 0.5);
        rows::layer_norm(x, [None; 2], eps, out, [None; 2], Stream::current());
    };
    let normalized = values.chunks(length).flat_map(|row| {
        let mean = row.iter().sum::<f64>() / length as f64;
        let variance = row.iter().map(|x| (x - mean).powi(2)).sum::<f64>() / length as f64;
        row.iter().map(move |x| (x - mean) / (variance + 0.5).sqrt())
    });
    assert_close(&simulate(host, arch, &[&x, &out]), &Vec::from_iter(normalized), tolerance);

    let host = |x: Tensor, labels: Tensor, losses: Tensor| {
        let labels = Labels { labels, weight: None, ignore_index: (-100).into(), smoothing: None };
        let losses = Losses { losses, kept: None, total: None, divisor: None };
        rows::cross_entropy(x, labels, losses, Stream::current());
    };
    let [labels, losses] = [DType::I64, DType::F32].map(|it| Array::counting(it, &[count]));
    let expected = Vec::from_iter((0..count).map(|row| -softmax[row * length + row].ln()));
    assert_close(&simulate(host, arch, &[&x, &labels, &losses]), &expected, tolerance);
}

pub fn elementwise(arch: Arch) {
    let [x, y, out] = [1, 2, 3].map(|seed| Array::random(DType::F32, &[7, 301], seed));
    let host = |x: Tensor, y: Tensor, out: Tensor| {
        crate::elementwise(&[x, y], out, Stream::current(), |it| it[0] * 2.0 + it[1]);
    };
    let expected = Vec::from_iter(x.values().iter().zip(y.values()).map(|(x, y)| x * 2.0 + y));
    assert_close(&simulate(host, arch, &[&x, &y, &out]), &expected, rounding(DType::F32));
}

/// Each released way to build an `Op::Ptx` gives the same operation, whose fields can be read.
pub fn ptx_operations() {
    use std::sync::Arc;

    use ferrocute_ir::{Builder, Effect, Instruction, Kernel, Op};

    let instruction = Instruction::new("setmaxnreg.inc.sync.aligned.u32 232", Effect::Acts);
    let shared = Arc::new(instruction.clone());
    let ops = [
        Op::Ptx(instruction.clone().into()),
        Op::Ptx(Arc::new(instruction.clone())),
        Op::Ptx(shared.clone()),
    ];
    for op in &ops {
        let Op::Ptx(held) = op else { unreachable!() };
        let read: &Instruction = held;
        assert_eq!((op, read), (&ops[0], &instruction));
        assert!(held.effect == Effect::Acts && held.text.contains("232") && held.updated == 0);

        let mut builder = Builder::new();
        builder.operation(op.clone(), &[], &[]);
        let kernel = Kernel::new("trades", builder.finish());
        assert!(kernel.sets_registers(), "the passes see what its text does");
        assert!(ferrocute_ptx::emit(&[kernel], Arch::Sm90a).unwrap().contains(&held.text));
    }
}
