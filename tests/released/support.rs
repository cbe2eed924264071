//! Arrays of any type, and running a program on them.

use std::io::Write;
use std::sync::OnceLock;

use ferrocute::load::{self, Device, DeviceBuffer, Element};
use ferrocute::prelude::*;
use ferrocute::{Constant, HostFunction, Options};

/// Elements, as their bits, and a view of them.
#[derive(Clone, Debug)]
pub struct Array {
    pub dtype: DType,
    pub shape: Vec<usize>,
    pub strides: Vec<isize>,
    pub offset: usize,
    pub bits: Vec<u64>,
}

impl Array {
    pub fn from_fn(dtype: DType, shape: &[usize], mut element: impl FnMut(usize) -> f64) -> Self {
        let convert = |index| Scalar::new(dtype, element(index)).as_constant().unwrap().bits();
        let bits = (0..shape.iter().product()).map(convert).collect();
        let strides =
            (1..=shape.len()).map(|mode| shape[mode..].iter().product::<usize>() as isize);
        Array { dtype, shape: shape.to_vec(), strides: strides.collect(), offset: 0, bits }
    }

    pub fn of(dtype: DType, values: &[f64]) -> Self {
        Array::from_fn(dtype, &[values.len()], |index| values[index])
    }

    pub fn full(dtype: DType, shape: &[usize], value: f64) -> Self {
        Array::from_fn(dtype, shape, |_| value)
    }

    pub fn counting(dtype: DType, shape: &[usize]) -> Self {
        Array::from_fn(dtype, shape, |index| index as f64)
    }

    /// Seeded numbers: floats in (-1, 1), and small integers.
    pub fn random(dtype: DType, shape: &[usize], seed: u64) -> Self {
        let mut random = fastrand::Rng::with_seed(seed);
        let scale = if dtype.is_float() { 1.0 } else { 100.0 };
        let shift = if dtype.is_float() || dtype.is_signed() { 1.0 } else { 0.0 };
        Array::from_fn(dtype, shape, |_| (random.f64() * 2.0 - shift) * scale)
    }

    pub fn view(self, offset: usize, shape: &[usize], strides: &[isize]) -> Self {
        Array { offset, shape: shape.to_vec(), strides: strides.to_vec(), ..self }
    }

    pub fn position(&self, coordinate: &[usize]) -> usize {
        let steps = coordinate.iter().zip(&self.strides).map(|(&at, stride)| at as isize * stride);
        self.offset.strict_add_signed(steps.sum())
    }

    pub fn at(&self, coordinate: &[usize]) -> f64 {
        Constant::from_bits(self.dtype, self.bits[self.position(coordinate)]).as_f64()
    }

    /// All of the memory, whatever the view.
    pub fn values(&self) -> Vec<f64> {
        self.bits.iter().map(|&bits| Constant::from_bits(self.dtype, bits).as_f64()).collect()
    }

    /// Its own static layout and alignment.
    pub fn spec(&self) -> TensorSpec {
        let shape: Vec<_> = self.shape.iter().map(|&extent| extent as i64).collect();
        let strides: Vec<_> = self.strides.iter().map(|&stride| stride as i64).collect();
        let start = self.offset as u64 * u64::from(self.dtype.bytes());
        TensorSpec::strided(self.dtype, shape, strides).aligned(1 << (start | 16).trailing_zeros())
    }
}

trait Buffer {
    fn tensor(&mut self, array: &Array) -> load::Tensor<'_>;
    fn bits(&self) -> Vec<u64>;
}

struct Words<T>(Vec<T>, Option<DeviceBuffer<T>>);

impl<T: Element + Into<u64>> Buffer for Words<T> {
    fn tensor(&mut self, array: &Array) -> load::Tensor<'_> {
        let memory = match &mut self.1 {
            Some(buffer) => load::Memory::from(buffer),
            None => load::Memory::from(&mut self.0),
        };
        let tensor = load::Tensor::strided(memory, array.offset, &array.shape, &array.strides);
        tensor.unwrap().reinterpret(array.dtype).unwrap()
    }

    fn bits(&self) -> Vec<u64> {
        let words = self.1.as_ref().map_or(self.0.clone(), |buffer| buffer.download().unwrap());
        words.into_iter().map(Into::into).collect()
    }
}

fn buffer(array: &Array, device: Option<&Device>) -> Box<dyn Buffer> {
    fn words<T: Element + Into<u64> + TryFrom<u64>>(
        array: &Array,
        device: Option<&Device>,
    ) -> Box<dyn Buffer> {
        // An empty vector's address would not be aligned.
        let mut words = Vec::with_capacity(array.bits.len() + 16);
        words.extend(array.bits.iter().map(|&bits| T::try_from(bits).ok().unwrap()));
        let uploaded = device.map(|device| device.upload(&words).unwrap());
        Box::new(Words(words, uploaded))
    }
    match array.dtype.bits() {
        8 => words::<u8>(array, device),
        16 => words::<u16>(array, device),
        32 => words::<u32>(array, device),
        _ => words::<u64>(array, device),
    }
}

/// Says why something is left out, past the test harness's capture.
pub fn skip(reason: &str) {
    std::io::stderr().write_all(format!("SKIPPED: {reason}\n").as_bytes()).unwrap();
}

pub fn gpu() -> Option<&'static Device> {
    static GPU: OnceLock<Option<Device>> = OnceLock::new();
    let open = || Device::open(0).inspect_err(|error| skip(&format!("GPU runs, as {error}"))).ok();
    GPU.get_or_init(open).as_ref()
}

/// The local GPU's target, or for the simulator one that has every instruction.
pub fn options() -> Options {
    gpu().and_then(Device::arch).unwrap_or(Arch::Sm90a).into()
}

pub fn load(compiled: &Compiled) -> load::Function {
    std::mem::forget(ferrocute::simulate());
    // SAFETY: the simulator checks every access before the GPU gets to run the same program.
    unsafe { compiled.load() }.unwrap()
}

pub fn call(
    function: &load::Function,
    arrays: &[Array],
    device: Option<&Device>,
) -> Result<Vec<Array>, load::Error> {
    let mut buffers: Vec<_> = arrays.iter().map(|array| buffer(array, device)).collect();
    function.call(buffers.iter_mut().zip(arrays).map(|(buffer, array)| buffer.tensor(array)))?;
    let results = buffers.iter().zip(arrays);
    Ok(results.map(|(buffer, array)| Array { bits: buffer.bits(), ..array.clone() }).collect())
}

/// Runs on the simulator, and checks that a GPU agrees: exactly for integers, and within rounding
/// for floats. Gives the arrays afterwards, the GPU's if there is one.
#[track_caller]
pub fn run_compiled<const N: usize>(compiled: &Compiled, arrays: [Array; N]) -> [Array; N] {
    let function = load(compiled);
    let simulated = call(&function, &arrays, None).unwrap();
    let Some(device) = gpu() else { return simulated.try_into().unwrap() };
    let real = call(&function, &arrays, Some(device)).unwrap();
    for (simulated, real) in simulated.iter().zip(&real) {
        match real.dtype.is_float() {
            true => assert_close(&real.values(), &simulated.values(), rounding(real.dtype)),
            false => assert_eq!(real.bits, simulated.bits, "the GPU and the simulator differ"),
        }
    }
    real.try_into().unwrap()
}

/// Compiles for the arrays' own static layouts, and runs.
#[track_caller]
pub fn run<P, const N: usize>(function: impl HostFunction<P>, arrays: [Array; N]) -> [Array; N] {
    run_compiled(&compiled(function, &arrays), arrays)
}

#[track_caller]
pub fn compiled<P>(function: impl HostFunction<P>, arrays: &[Array]) -> Compiled {
    compile(function, arrays.iter().map(Array::spec).collect::<Vec<_>>(), options()).unwrap()
}

/// A host function that launches one block.
pub fn one_block(threads: i64, body: impl FnOnce()) {
    Kernel::new("test", body).launch(1, threads, Stream::current());
}

/// A few roundings of a type, relative to the larger of a value and 1.
pub fn rounding(dtype: DType) -> f64 {
    match dtype {
        DType::F64 => 1e-14,
        DType::F32 => 2e-5,
        DType::F16 => 4e-3,
        DType::BF16 => 2e-2,
        _ => 0.0,
    }
}

#[track_caller]
pub fn assert_close(actual: &[f64], expected: &[f64], tolerance: f64) {
    assert_eq!(actual.len(), expected.len());
    for (index, (&x, &y)) in actual.iter().zip(expected).enumerate() {
        let is_close = (x - y).abs() <= tolerance * y.abs().max(1.0) && y.is_finite();
        assert!(
            x == y || is_close || (x.is_nan() && y.is_nan()),
            "element {index} is {x}, not {y}"
        );
    }
}
