//! What the tests share.

use std::io::Write;

use ferrocute_ir::{
    Arch, BinaryOp, Builder, Constant, DType, Effect, Facts, Instruction, Kernel, Op, Space, Value,
};
use ferrocute_ptx::{Assembler, Cubin, Options, emit};
use ferrocute_sim::{Launch, Module, Region};

/// The assembler. Without one, says that the test is skipped.
pub fn assembler() -> Option<Assembler> {
    let found = Assembler::find(&[]).unwrap().assembler;
    if found.is_none() {
        // Unlike `eprintln!`, this is not captured.
        let test = std::thread::current().name().unwrap_or_default().to_owned();
        _ = writeln!(std::io::stderr(), "SKIPPED {test}: no ptxas; set FERROCUTE_PTXAS");
    }
    found
}

/// Assembles kernels without optimising, and expects no warning.
pub fn accept(assembler: &Assembler, kernels: &[Kernel], arch: Arch) -> Cubin {
    let mut options = Options::default();
    options.opt_level = Some(0);
    let cubin = assembler.assemble(&emit(kernels, arch).unwrap(), arch, &options).unwrap();
    assert_eq!(cubin.warnings, [""; 0]);
    cubin
}

pub fn kernel(name: &str, builder: Builder) -> Kernel {
    let function = builder.finish();
    function.verify().unwrap();
    Kernel::new(name, function)
}

pub fn ptx(
    builder: &mut Builder,
    text: &str,
    effect: Effect,
    operands: &[Value],
    results: &[DType],
) -> Vec<Value> {
    builder.operation(Op::ptx(Instruction::new(text, effect)), operands, results).to_vec()
}

pub fn special_register(builder: &mut Builder, name: &str, limit: i128) -> Value {
    let read = Instruction::new(format!("mov.u32 $0, %{name}"), Effect::Pure);
    let read = read.with_range(Facts::new(0, limit - 1, 1));
    builder.operation(Op::ptx(read), &[], &[DType::I32])[0]
}

/// The 64-bit cells of one thread. The kernel's one parameter is the address of all threads' rows.
#[derive(Clone, Copy)]
pub struct Row(Value);

impl Row {
    /// The threads of a block.
    pub const BLOCK: usize = 32;

    pub fn new(builder: &mut Builder, cells: usize) -> Row {
        let base = builder.parameter(DType::U64);
        let thread = special_register(builder, "tid.x", Row::BLOCK as i128);
        let block = special_register(builder, "ctaid.x", 1 << 20);
        let first = builder.binary_with(BinaryOp::Mul, block, Row::BLOCK as i128);
        let index = builder.binary(BinaryOp::Add, first, thread);
        let index = builder.convert(index, DType::U64);
        let offset = builder.binary_with(BinaryOp::Mul, index, 8 * cells as i128);
        Row(builder.binary(BinaryOp::Add, base, offset))
    }

    pub fn address(self, builder: &mut Builder, cell: usize) -> Value {
        builder.binary_with(BinaryOp::Add, self.0, 8 * cell as i128)
    }

    pub fn load(self, builder: &mut Builder, cell: usize, dtype: DType) -> Value {
        let address = self.address(builder, cell);
        let stored = if dtype == DType::Bool { DType::U8 } else { dtype };
        let value = builder.load(Space::Global, address, stored, 1)[0];
        builder.convert(value, dtype)
    }

    /// Writes the low bytes of a cell.
    pub fn store(self, builder: &mut Builder, cell: usize, mut value: Value) {
        if builder.dtype(value) == DType::Bool {
            value = builder.convert(value, DType::U8);
        }
        let address = self.address(builder, cell);
        builder.store(Space::Global, address, &[value]);
    }
}

/// Runs a kernel on the simulator, with a thread for each [`Row`].
pub fn simulate(kernel: &Kernel, arch: Arch, rows: &[Vec<u64>]) -> Vec<Vec<u64>> {
    let text = emit(std::slice::from_ref(kernel), arch).unwrap();
    let blocks = rows.len().div_ceil(Row::BLOCK);
    let mut cells: Vec<u64> =
        rows.iter().cycle().take(blocks * Row::BLOCK).flatten().copied().collect();
    let mut launch = Launch::new([blocks as u32, 1, 1], [Row::BLOCK as u32, 1, 1]);
    launch.shared_bytes = 1024;
    let region = Region::new("rows", &mut cells);
    Module::parse(&text)
        .and_then(|module| {
            module.kernel(&kernel.name)?.launch(&launch, &[(&region).into()], &[region])
        })
        .unwrap_or_else(|error| panic!("{error}\n{text}"));
    cells.chunks(rows[0].len()).take(rows.len()).map(Vec::from).collect()
}

/// Whether two values are the same bits, or both NaN.
pub fn same(x: Constant, y: Constant) -> bool {
    x == y || (x.as_f64().is_nan() && y.as_f64().is_nan())
}

/// The values of a type at which operations are most likely to go wrong.
pub fn edges(dtype: DType) -> Vec<Constant> {
    let mut edges: Vec<_> = if dtype.is_float() {
        let numbers = [0.0, 0.5, 1.0, 1.5, 2.5, 0.1, 127.9, 128.0, 255.5, 449.0, 65520.0, 1e30];
        let powers = [15, 31, 32, 63, 64].map(|exponent| 2f64.powi(exponent));
        let magnitudes = numbers.into_iter().chain(powers).chain([f64::INFINITY]);
        let numbers = magnitudes.flat_map(|x| [x, -x]).chain([f64::NAN]);
        let least = Constant::from_bits(dtype, 1);
        numbers.map(|x| Constant::float(dtype, x)).chain([least]).collect()
    } else {
        let ((min, max), bits) = (dtype.range(), i128::from(dtype.bits()));
        let numbers = [0, 1, 2, 3, 7, -1, -2, -7, bits - 1, bits, bits + 1, 256, 1 << 31, 1 << 32];
        let wide = [-(1 << 31), (1 << 32) - 1, (1 << 24) + 1, 0x1234_5678_9abc_def1];
        let numbers = numbers.into_iter().chain(wide).chain([min, min + 1, max - 1, max]);
        numbers.map(|x| Constant::integer(dtype, x)).collect()
    };
    edges.sort_by_key(|edge| edge.bits());
    edges.dedup();
    edges
}
