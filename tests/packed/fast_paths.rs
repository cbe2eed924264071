//! Ordinary CUDA tensors take a fast path through the checks, and CPU tensors never do. On random
//! signatures and arguments, both must give the same parameters or the same error.

use std::mem::offset_of;
use std::ptr::{null_mut, without_provenance};

use ferrocute_aot::{
    ArgumentSpec, DeviceKind, Extent, Signature, Stride, SymInt, SymbolId, TensorSpec,
};
use ferrocute_ffi::DLDeviceType::{kDLCPU, kDLCUDA};
use ferrocute_ffi::{TVMFFIAny as Any, TVMFFITypeIndex as Index, TensorObject};
use ferrocute_ir::{BinaryOp, DType, Space};

use crate::support::*;

struct Dice<F>(F);

impl<F: FnMut() -> u64> Dice<F> {
    fn below(&mut self, count: usize) -> usize {
        self.0() as usize % count
    }

    fn pick<T: Clone>(&mut self, items: &[T]) -> T {
        items[self.below(items.len())].clone()
    }

    fn argument(&mut self, symbols: &[SymInt]) -> ArgumentSpec {
        let rank = 1 + self.below(3);
        let extent = |_| match self.below(4) {
            0 => Extent::Static(self.pick(&[1, 2, 6])),
            _ => self.pick(symbols).into(),
        };
        let shape: Vec<_> = (0..rank).map(extent).collect();
        let stride = |_| match self.below(4) {
            0 => Stride::Static(self.pick(&[1, 1, 6, -2, 0])),
            1 => SymInt::new_64().divisible_by(2).into(),
            _ => self.pick(symbols).into(),
        };
        let strides: Vec<_> = (0..rank).map(stride).collect();
        match self.below(6) {
            0 => self.pick(symbols).into(),
            1 | 2 => TensorSpec::row_major(DType::F32, shape).into(),
            _ => TensorSpec::strided(DType::F32, shape, strides).aligned(16).into(),
        }
    }

    /// Usually the number itself.
    fn blur(&mut self, number: i64) -> i64 {
        let others = [0, 1, 3, 6, 12, -6, 3 << 30, 3 << 31, 3 << 61, i64::MIN];
        if self.below(16) == 0 { self.pick(&others) } else { number }
    }

    fn tensor(&mut self, spec: &TensorSpec<SymbolId>, values: &[i64]) -> Raw {
        let shape = spec.shape.iter().map(|extent| match *extent {
            Extent::Static(extent) => extent,
            Extent::Symbol(symbol) => values[symbol.index()],
        });
        let strides = spec.strides.iter().map(|stride| match stride {
            Stride::Static(stride) => *stride,
            Stride::Symbol(symbol) => values[symbol.index()],
            Stride::Product { factor, symbols } => {
                symbols.iter().fold(*factor, |product, x| product.wrapping_mul(values[x.index()]))
            }
        });
        let modes: Vec<_> = shape.chain(strides).map(|number| self.blur(number)).collect();
        let (shape, strides) = modes.split_at(spec.shape.len());
        let raw = Raw::new(without_provenance::<u8>(0x1000), DType::F32, shape, strides);
        raw.with(|tensor| match self.below(100) {
            0 => tensor.data = null_mut(),
            1 => tensor.shape = null_mut(),
            2 => tensor.strides = null_mut(),
            3 => tensor.ndim -= 1,
            4 => tensor.dtype.lanes = 2,
            5 => tensor.device.device_id = 1,
            6..12 => tensor.byte_offset = self.pick(&[4, 16]),
            _ => {}
        })
    }
}

/// As a tensor object, whose header a bundle does not read.
fn as_object(raw: &Raw) -> Any {
    Any::new(Index::kTVMFFITensor, raw.any().payload() - offset_of!(TensorObject, tensor) as u64)
}

#[test]
fn a_fast_path_changes_nothing() {
    let (mut dice, mut accepted, mut refused) = (Dice(random(5)), 0, 0);
    for _ in 0..40 {
        let [narrow, wide] = [SymInt::new, SymInt::new_64];
        let symbols =
            [narrow(), narrow(), wide(), narrow().divisible_by(2), wide().divisible_by(3)];
        let arguments = ["a", "b", "c"].map(|name| (name, dice.argument(&symbols)));
        let seen = TensorSpec::row_major(DType::I64, [32]).on(DeviceKind::Host);
        let signature =
            Signature::new(arguments.into_iter().chain([("seen", seen.into())])).unwrap();
        let program = program(signature.clone(), Vec::new(), |b, p| {
            let [parameters @ .., seen, _] = p else { unreachable!() };
            for (offset, &parameter) in (0..).step_by(8).zip(parameters) {
                let address = b.binary_with(BinaryOp::Add, *seen, offset);
                let value = b.convert(parameter, DType::I64);
                b.store(Space::Global, address, &[value]);
            }
        });
        let f = program.load();
        for _ in 0..500 {
            let factors = [1, 1, 1, 2, 2, 6, 6, 1 << 29];
            let symbols = signature.symbols().iter();
            let values: Vec<_> =
                symbols.map(|x| x.divisibility as i64 * dice.pick(&factors)).collect();
            let arguments =
                signature.arguments()[..3].iter().map(|argument| match &argument.spec {
                    ArgumentSpec::Tensor(spec) => Ok(dice.tensor(spec, &values)),
                    ArgumentSpec::Symbol(symbol) => Err(dice.blur(values[symbol.index()])),
                    _ => unreachable!(),
                });
            let mut arguments: Vec<_> = arguments.collect();
            let wrap = dice.pick(&[Raw::any, as_object]);
            let [on_cpu, on_gpu] = [kDLCPU, kDLCUDA].map(|device| {
                arguments.iter_mut().flatten().for_each(|x| x.tensor.device.device_type = device);
                let mut seen = [0_i64; 32];
                let out = Raw::new(seen.as_mut_ptr(), DType::I64, &[32], &[1]);
                let values =
                    arguments.iter().map(|x| x.as_ref().map_or_else(|&n| Any::int(n), wrap));
                let outcome = call(&f, &values.chain([out.any()]).collect::<Vec<_>>());
                outcome.map(|_| seen).map_err(|error| error.to_string().replace("cuda:", "cpu:"))
            });
            assert_eq!(on_gpu, on_cpu, "{signature}");
            *if on_gpu.is_ok() { &mut accepted } else { &mut refused } += 1;
        }
    }
    assert!(accepted > 4000 && refused > 4000, "{accepted} accepted and {refused} refused");
}
