//! The code that chooses among a function's programs.
//!
//! A program's own checks decide whether it fits. The first round runs them quietly, and only for
//! the programs that pass a few cheap tests, which refuse nothing that the checks accept. If none
//! fits, a second round runs every variant's checks, and each adds its reason to the message.

use std::mem::offset_of;

use cranelift_codegen::ir::Block;
use ferrocute_ffi::{DLTensor, ErrorKind, TVMFFIAny};

use super::dtype_key;
use crate::native::{self, E, Part, Target, Word};
use crate::runtime::{CUDA, Call, Compatible, Device, FAIL, MAX_DEVICES, Mode};
use crate::runtime::{begin_program, device_size, tensor_or};
use crate::{
    DeviceKind, Extent, FunctionManifest, Machine, Signature, Stride, SymbolId, TensorSpec,
};

/// How many tensors are tested, which bounds the size of the code.
const MAX_TESTED: usize = 8;

/// Something that a tensor must have. All but `Kind` assume that it has the right rank.
#[derive(Clone, Copy, PartialEq)]
enum Test {
    /// Its rank and dtype, which are neighbours.
    Kind(i64),
    /// A mode, the bits of its extent that matter, and their value.
    Extent(usize, i64, i64),
    /// A mode, the bits of its stride that matter, and their value. A mode of size 1 always passes.
    Stride(usize, i64, i64),
    /// These bits of the address are 0, unless it is empty.
    Aligned(i64),
}

fn tests(signature: &Signature, tensor: &TensorSpec<SymbolId>) -> Vec<Test> {
    if tensor.dtype.is_packed() {
        // It may come counted in pairs, which only the checks understand.
        return Vec::new();
    }
    let low_bits =
        |id: SymbolId| (1 << signature.symbols()[id.index()].divisibility.trailing_zeros()) - 1;
    let dtype = dtype_key(tensor.dtype).expect("it was validated");
    let mut tests = vec![Test::Kind(tensor.shape.len() as i64 | dtype << 32)];
    for (mode, (extent, stride)) in tensor.shape.iter().zip(&tensor.strides).enumerate() {
        tests.push(match *extent {
            Extent::Static(extent) => Test::Extent(mode, -1, extent),
            Extent::Symbol(symbol) => Test::Extent(mode, low_bits(symbol), 0),
        });
        tests.push(match *stride {
            Stride::Static(stride) => Test::Stride(mode, -1, stride),
            Stride::Symbol(symbol) => Test::Stride(mode, low_bits(symbol), 0),
            Stride::Product { .. } => Test::Stride(mode, 0, 0),
        });
    }
    tests.push(Test::Aligned(tensor.alignment as i64 - 1));
    tests.retain(|it| {
        !matches!(it, Test::Extent(_, 0, _) | Test::Stride(_, 0, _) | Test::Aligned(0))
    });
    tests
}

/// The first tensors among the arguments, with their positions.
fn tensors(signature: &Signature) -> impl Iterator<Item = (usize, &TensorSpec<SymbolId>)> {
    let passed = signature.passed().enumerate();
    passed.filter_map(|(position, it)| Some((position, it.spec.as_tensor()?))).take(MAX_TESTED)
}

pub(crate) fn compile(machine: Machine, function: &FunctionManifest) -> Vec<Part> {
    let code = native::compile(machine, |e| choose(e, function));
    native::parts(machine, &code.expect("the number of programs is limited"))
}

fn choose(e: E, function: &FunctionManifest) {
    let parameters @ [call, values, count, _] = e.parameters();
    let run = |program: usize, mode: Mode| {
        begin_program(e, call, program, mode);
        let status = e.call_target(Target::Body(program), parameters);
        e.ret_if(call.get(Call::Mode).eq(Mode::Chosen as i64), status);
    };
    let quietly = |give_up| {
        e.proceed_if(count.eq(function.signature.passed().count() as i64), give_up);
        first_round(e, function, values, give_up, |program| run(program, Mode::Quiet));
    };
    e.attempt(quietly, || {});

    call.set(Call::Mode, Mode::Chosen as i64);
    let heading = format!("{}no variant fits:", ErrorKind::Type as u8 as char);
    e.call(&FAIL, [call, e.text(&heading), call]);
    let mut programs = 0..;
    for variant in &function.variants {
        e.skippable(|next| {
            for (_, program) in variant.targets.iter().zip(&mut programs) {
                run(program, Mode::Explaining);
                // Only the device's reason differs between the targets of a variant.
                e.proceed_if(call.get(Call::Reason).eq(ErrorKind::Runtime as i64), next);
            }
        });
    }
    e.ret(-1);
}

fn first_round<'a>(
    e: E<'a>,
    function: &FunctionManifest,
    values: Word<'a>,
    give_up: Block,
    run: impl Fn(usize),
) {
    let given = tensors(&function.signature).map(|(position, _)| {
        tensor_or(e, values + (position * size_of::<TVMFFIAny>()) as i64, give_up)
    });
    let given: Vec<_> = given.collect();
    // The index of the call's state among a program's, or -1 if that is not known without the
    // checks.
    let on_gpu = tensors(&function.signature).position(|it| it.1.device == DeviceKind::Gpu);
    let state = on_gpu.map(|index| {
        let kind = given[index].load_i32(offset_of!(DLTensor, device.device_type));
        let id = given[index].load_i32(offset_of!(DLTensor, device.device_id));
        let is_plain = kind.eq(CUDA) & id.le_unsigned(MAX_DEVICES - 1);
        is_plain.select(id << 1, -1)
    });

    let all = function.variants.iter().map(|variant| {
        tensors(&variant.signature).map(|(_, it)| tests(&variant.signature, it)).collect()
    });
    let all: Vec<Vec<Vec<Test>>> = all.collect();
    let mut programs = 0..;
    for (variant, own) in function.variants.iter().zip(&all) {
        e.skippable(|next| {
            for (index, (_, spec)) in tensors(&variant.signature).enumerate() {
                let is_telling = |test: &Test| !all.iter().all(|it| it[index].contains(test));
                if own[index].iter().any(is_telling) {
                    let is_needed = |it: &&Test| matches!(it, Test::Kind(_)) || is_telling(it);
                    let tests = own[index].iter().filter(is_needed);
                    tests.for_each(|&test| apply(e, test, given[index], spec.shape.len(), next));
                }
            }
            for (target, program) in variant.targets.iter().zip(&mut programs) {
                e.skippable(|next| {
                    if let Some(state) = state {
                        e.when(state.ge(0), || {
                            let states = e.address(Target::Devices(program), 0);
                            let device = states + state * device_size(target.kernels.len());
                            let fit = device.acquire(Device::Compatible);
                            e.proceed_if(fit.ne(Compatible::No as i64), next);
                        });
                    }
                    run(program);
                });
            }
        });
    }
}

/// Goes to `refuse` if a tensor fails a test. With a null shape, it fails the checks too.
fn apply<'a>(e: E<'a>, test: Test, tensor: Word<'a>, rank: usize, refuse: Block) {
    let shape = || {
        let shape = tensor.load(offset_of!(DLTensor, shape));
        e.proceed_if(shape.ne(0), refuse);
        shape
    };
    let refuse_unless_empty = || match rank {
        0 => e.proceed_if(tensor.eq(0), refuse),
        _ => {
            let shape = shape();
            let least = (0..rank).map(|mode| shape.load(8 * mode)).reduce(Word::min);
            e.proceed_if(least.expect("it has a mode").eq(0), refuse);
        }
    };
    match test {
        Test::Kind(key) => e.proceed_if(tensor.load(offset_of!(DLTensor, ndim)).eq(key), refuse),
        Test::Extent(mode, mask, value) => {
            e.proceed_if((shape().load(8 * mode) & mask).eq(value), refuse);
        }
        Test::Stride(mode, mask, value) => {
            let strides = tensor.load(offset_of!(DLTensor, strides));
            e.when(strides.ne(0), || {
                let is_wrong = (strides.load(8 * mode) & mask).ne(value);
                e.when(is_wrong, || e.when(shape().load(8 * mode).ne(1), refuse_unless_empty));
            });
        }
        Test::Aligned(mask) => {
            let fields = [offset_of!(DLTensor, data), offset_of!(DLTensor, byte_offset)];
            let [data, offset] = fields.map(|field| tensor.load(field));
            e.when(((data + offset) & mask).ne(0), refuse_unless_empty);
        }
    }
}
