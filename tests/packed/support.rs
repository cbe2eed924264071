//! Small programs, and ways to call them.

use ferrocute::load::{Environment, Error, Function, Library};
use ferrocute_aot::{
    ArgumentSpec, Bundle, DeviceCode, Extent, HostCode, Signature, Stride, SymInt, TensorSpec,
    dlpack_dtype,
};
use ferrocute_ffi::{DLDevice, DLDeviceType, DLTensor, TVMFFIAny};
use ferrocute_ir::{
    Arch, BinaryOp, Builder, CompareOp, DType, Effect, Instruction, Kernel, Module, Op, Space,
    Value,
};

pub struct Program {
    pub signature: Signature,
    pub module: Module,
}

pub fn signature<const N: usize>(arguments: [(&str, ArgumentSpec); N]) -> Signature {
    Signature::new(arguments).unwrap()
}

/// A program whose host function `body` writes, given its parameters.
pub fn program(
    signature: Signature,
    kernels: Vec<Kernel>,
    body: impl FnOnce(&mut Builder, &[Value]),
) -> Program {
    let mut b = Builder::new();
    let parameters: Vec<_> = signature.parameters().iter().map(|p| b.parameter(p.dtype)).collect();
    body(&mut b, &parameters);
    Program { signature, module: Module { host: b.finish(), kernels } }
}

pub fn give(b: &mut Builder, value: Value) {
    b.leave(b.function().body(), &[value]);
}

impl Program {
    pub fn host(&self) -> HostCode {
        HostCode::compile(&self.signature, &self.module).unwrap()
    }

    pub fn device(&self, arch: Arch) -> DeviceCode {
        DeviceCode::new(arch, ferrocute_ptx::emit(&self.module.kernels, arch).unwrap(), None)
    }

    pub fn bundle(&self, name: &str) -> Bundle {
        Bundle::new(name, &self.host(), &self.device(Arch::Sm80)).unwrap()
    }

    /// The function `f`, with the simulator switched on for good.
    pub fn load(&self) -> Function {
        load(&self.bundle("f"))
    }
}

pub fn load(bundle: &Bundle) -> Function {
    std::mem::forget(ferrocute_sim::simulate());
    // SAFETY: the tests made this bundle.
    let library = unsafe { Library::new(bundle) }.unwrap();
    library.function(&bundle.manifest().functions[0].name).unwrap()
}

pub fn kernel(
    name: &str,
    parameters: &[DType],
    body: impl FnOnce(&mut Builder, &[Value]),
) -> Kernel {
    let mut b = Builder::new();
    let parameters: Vec<_> = parameters.iter().map(|&dtype| b.parameter(dtype)).collect();
    body(&mut b, &parameters);
    Kernel::new(name, b.finish())
}

/// A special register, such as `%tid.x`, as an `i64`.
pub fn register(b: &mut Builder, name: &str) -> Value {
    let instruction = Instruction::new(format!("mov.u32 $0, {name}"), Effect::Pure);
    let value = b.operation(Op::ptx(instruction), &[], &[DType::U32])[0];
    b.convert(value, DType::I64)
}

pub fn element(b: &mut Builder, base: Value, index: Value, dtype: DType) -> Value {
    let index = b.convert(index, DType::U64);
    let offset = b.binary_with(BinaryOp::Mul, index, dtype.bytes().into());
    b.binary(BinaryOp::Add, base, offset)
}

/// Launches kernel 0 with a grid and a block of one axis.
pub fn launch(b: &mut Builder, [grid, block]: [Value; 2], stream: Value, arguments: &[Value]) {
    let [grid, block] = [grid, block].map(|value| b.convert(value, DType::I64));
    let [zero, one] = [0, 1].map(|value| b.integer(DType::I64, value));
    let none = b.integer(DType::U64, 0);
    let operands =
        [&[grid, one, one, block, one, one, zero, stream, none, none], arguments].concat();
    b.operation(Op::Launch(0, Default::default()), &operands, &[]);
}

/// `(x, y, out)`: `out = x op y` on `f32` vectors.
pub fn elementwise(op: BinaryOp) -> Program {
    let vector = TensorSpec::row_major(DType::F32, [SymInt::new().named("n")]);
    let kernel = kernel("map", &[DType::I32, DType::U64, DType::U64, DType::U64], |b, p| {
        let (block, thread) = (register(b, "%ctaid.x"), register(b, "%tid.x"));
        let first = b.binary_with(BinaryOp::Mul, block, 128);
        let (index, length) = (b.binary(BinaryOp::Add, first, thread), b.convert(p[0], DType::I64));
        let inside = b.compare(CompareOp::Lt, index, length);
        b.begin_if(inside);
        let [x, y, out] = [p[1], p[2], p[3]].map(|base| element(b, base, index, DType::F32));
        let [x, y] = [x, y].map(|address| b.load(Space::Global, address, DType::F32, 1)[0]);
        let result = b.binary(op, x, y);
        b.store(Space::Global, out, &[result]);
        b.end();
    });
    program(
        signature(["x", "y", "out"].map(|name| (name, (&vector).into()))),
        vec![kernel],
        |b, p| {
            let length = b.convert(p[0], DType::I64);
            let rounded = b.binary_with(BinaryOp::Add, length, 127);
            let shape = [b.binary_with(BinaryOp::Div, rounded, 128), b.integer(DType::I64, 128)];
            launch(b, shape, p[4], &p[..4]);
        },
    )
}

/// `(x, out)`: copies an `f32` matrix. The extents must be the signature's first two symbols.
pub fn copy(x: TensorSpec, out: TensorSpec) -> Program {
    let types = [DType::U64, DType::I64, DType::I64];
    let kernel = kernel("copy", &[types, types].concat(), |b, p| {
        let at = [register(b, "%ctaid.x"), register(b, "%tid.x")];
        let [from, to] = [&p[..3], &p[3..]].map(|tensor| {
            let [row, column] = [0, 1].map(|i| b.binary(BinaryOp::Mul, at[i], tensor[1 + i]));
            let index = b.binary(BinaryOp::Add, row, column);
            element(b, tensor[0], index, DType::F32)
        });
        let value = b.load(Space::Global, from, DType::F32, 1);
        b.store(Space::Global, to, &value);
    });
    let signature = signature([("x", x.into()), ("out", out.into())]);
    program(signature.clone(), vec![kernel], |b, p| {
        let mut arguments = Vec::new();
        for (argument, &address) in
            signature.arguments().iter().zip(&p[signature.symbols().len()..])
        {
            let ArgumentSpec::Tensor(tensor) = &argument.spec else { unreachable!() };
            assert!(tensor.shape.iter().all(|extent| matches!(extent, Extent::Symbol(_))));
            arguments.push(address);
            arguments.extend(tensor.strides.iter().map(|stride| match stride {
                &Stride::Static(stride) => b.integer(DType::I64, stride.into()),
                Stride::Symbol(symbol) => b.convert(p[symbol.index()], DType::I64),
                Stride::Product { symbols, .. } => b.convert(p[symbols[0].index()], DType::I64),
            }));
        }
        launch(b, [p[0], p[1]], p[p.len() - 1], &arguments);
    })
}

/// A DLPack tensor that can lie.
pub struct Raw {
    pub tensor: DLTensor,
    _modes: [Vec<i64>; 2],
}

impl Raw {
    pub fn new<T>(data: *const T, dtype: DType, shape: &[i64], strides: &[i64]) -> Self {
        let mut modes = [shape.to_vec(), strides.to_vec()];
        let tensor = DLTensor {
            data: data.cast_mut().cast(),
            device: DLDevice { device_type: DLDeviceType::kDLCPU, device_id: 0 },
            ndim: shape.len() as i32,
            dtype: dlpack_dtype(dtype).unwrap(),
            shape: modes[0].as_mut_ptr(),
            strides: modes[1].as_mut_ptr(),
            byte_offset: 0,
        };
        Raw { tensor, _modes: modes }
    }

    pub fn vector(data: &mut [f32]) -> Self {
        Raw::new(data.as_mut_ptr(), DType::F32, &[data.len() as i64], &[1])
    }

    pub fn with(mut self, change: impl FnOnce(&mut DLTensor)) -> Self {
        change(&mut self.tensor);
        self
    }

    pub fn on(self, device_type: DLDeviceType::Type, device_id: i32) -> Self {
        self.with(|tensor| tensor.device = DLDevice { device_type, device_id })
    }

    pub fn any(&self) -> TVMFFIAny {
        TVMFFIAny::tensor(&self.tensor)
    }
}

/// Calls with raw values, and gives the result's bits.
pub fn call_in(
    f: &Function,
    values: &[TVMFFIAny],
    environment: &Environment,
) -> Result<u64, Error> {
    // SAFETY: the tests pass memory that is either valid or never touched.
    unsafe { f.call_raw(values, environment) }.map(|result| result.payload())
}

pub fn call(f: &Function, values: &[TVMFFIAny]) -> Result<u64, Error> {
    call_in(f, values, &Environment::default())
}

/// A failure as Python would show it, without the function's name.
#[track_caller]
pub fn failure<T: std::fmt::Debug>(outcome: Result<T, Error>) -> String {
    let (kind, message) = match outcome.unwrap_err() {
        Error::Type(message) => ("TypeError", message),
        Error::Value(message) => ("ValueError", message),
        Error::Runtime(message) => ("RuntimeError", message),
        other => panic!("{other}"),
    };
    format!("{kind}: {}", message.strip_prefix("f: ").expect("the function is named"))
}

/// Checks that a call fails with this message and launches nothing.
#[track_caller]
pub fn refused(f: &Function, values: &[TVMFFIAny], expected: &str) {
    let launches = ferrocute_sim::launch_count();
    assert_eq!(failure(call(f, values)), expected);
    assert_eq!(ferrocute_sim::launch_count(), launches);
}

/// SplitMix64.
pub fn random(seed: u64) -> impl FnMut() -> u64 {
    let mut state = seed;
    move || {
        state = state.wrapping_add(0x9e37_79b9_7f4a_7c15);
        let mixed = (state ^ (state >> 30)).wrapping_mul(0xbf58_476d_1ce4_e5b9);
        let mixed = (mixed ^ (mixed >> 27)).wrapping_mul(0x94d0_49bb_1331_11eb);
        mixed ^ (mixed >> 31)
    }
}
