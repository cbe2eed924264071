//! The host function's control flow and effects, as Cranelift blocks.

use cranelift_codegen::ir::types::{F64, I64};
use cranelift_codegen::ir::{self as clif, Block, BlockArg, InstBuilder, StackSlot};
use ferrocute_ffi::{ErrorKind, TVMFFITypeIndex as Index};
use ferrocute_ir::{
    CompareOp, DType, Function, Kernel, LaunchOptions, Location, Module, Op, OpId, Operation,
    RegionId, Slot, Space, TensorMapParams, Value,
};

use super::arguments::allow_address;
use super::arithmetic::{self, machine_type, resize};
use super::floats::{bitcast, narrow, widen};
use super::{literal, operations};
use crate::native::{E, MEMORY, Variable, Word};
use crate::runtime::{
    ALLOW_LARGE_CLUSTERS, CHECK_SIGNALS, ENCODE_IM2COL, ENCODE_TENSOR_MAP, LAUNCH, MULTIPROCESSORS,
    PAYLOAD, PRINT, launch_attributes, tensor_map_words,
};

/// How many iterations pass between two checks for signals, and how many a launch or a print counts
/// as.
const SIGNAL_PERIOD: i64 = 1 << 22;
const SLOW_ITERATION: i64 = SIGNAL_PERIOD / 64;

pub(super) fn is_used(function: &Function, value: Value) -> bool {
    let mut used = operations(function).any(|operation| operation.operands.contains(&value));
    function.walk_regions(function.body(), |region| {
        used |= region.exit.as_ref().is_some_and(|exit| exit.values.contains(&value));
    });
    used
}

/// The first few values that the host function loads from its arguments, and that may be addresses
/// for its kernels, as the pointers in a C struct are.
pub(super) fn loaded_addresses(module: &Module) -> Vec<Value> {
    const MOST: usize = 256;
    let is_load = |it: &&Operation| it.op == Op::Load(Space::Global) && !module.kernels.is_empty();
    let loaded = operations(&module.host).filter(is_load).flat_map(|it| &it.results).copied();
    loaded.filter(|&it| module.host[it].dtype == DType::U64).take(MOST).collect()
}

/// Runs the host function on the words that the checks gave, and stores its result in `result`.
pub(super) fn function<'a>(
    e: E<'a>,
    module: &Module,
    call: Word<'a>,
    parameters: &[Word<'a>],
    result: Word<'a>,
) {
    let function = &module.host;
    let scratch_words = operations(function).map(|Operation { op, operands, .. }| match op {
        Op::Print(_) | Op::Launch(..) => 2 * operands.len() + 1,
        Op::EncodeTensorMap(map) => operands.len() + tensor_map_words(map).len().div_ceil(2),
        _ => 0,
    });
    let mut lowering = Lowering {
        e,
        function,
        kernels: &module.kernels,
        call,
        values: vec![None; function.value_count()],
        exits: vec![None; function.region_count()],
        scratch: e.slot(8 * scratch_words.fold(1, usize::max)),
        loaded_addresses: loaded_addresses(module),
        until_signals: e.variable(SIGNAL_PERIOD),
    };
    for (&parameter, word) in function.parameters().iter().zip(parameters) {
        let dtype = function[parameter].dtype;
        let value = match dtype.is_float() {
            true => narrow(e, bitcast(e, word.value, F64), dtype),
            false => resize(e, word.value, machine_type(dtype), false),
        };
        lowering.define(&[parameter], &[value]);
    }

    let end = lowering.block(function.result_types().iter().copied());
    lowering.region(function.body(), end);
    let returned = lowering.enter(end);
    let (index, payload) = match function.result_types().first() {
        None => (Index::kTVMFFINone, e.word(0)),
        Some(&DType::Bool) => (Index::kTVMFFIBool, to_word(e, returned[0], DType::Bool)),
        Some(&dtype) if dtype.is_float() => (Index::kTVMFFIFloat, to_word(e, returned[0], dtype)),
        Some(&dtype) => (Index::kTVMFFIInt, to_word(e, returned[0], dtype)),
    };
    result.store(0, i64::from(index));
    result.store(PAYLOAD, payload);
}

/// An integer as an `i64`, or a float as the bits of an `f64`.
fn to_word(e: E, value: clif::Value, dtype: DType) -> Word {
    e.wrap(match dtype.is_float() {
        true => bitcast(e, widen(e, value, dtype), I64),
        false => resize(e, value, I64, dtype.is_signed()),
    })
}

struct Lowering<'a, 'f> {
    e: E<'a>,
    function: &'f Function,
    kernels: &'f [Kernel],
    call: Word<'a>,
    values: Vec<Option<clif::Value>>,
    /// Where control goes when each region is left.
    exits: Vec<Option<Block>>,
    /// Holds the operands of one call of the runtime at a time.
    scratch: StackSlot,
    loaded_addresses: Vec<Value>,
    /// The iterations that are left before the next check for signals.
    until_signals: Variable<'a>,
}

impl<'a> Lowering<'a, '_> {
    fn value(&self, value: Value) -> clif::Value {
        match self.function.constant(value) {
            Some(constant) => arithmetic::constant(self.e, constant),
            None => self.values[value.index()].expect("a value is defined before it is used"),
        }
    }

    fn list(&self, values: &[Value]) -> Vec<clif::Value> {
        values.iter().map(|&value| self.value(value)).collect()
    }

    fn word(&self, value: Value) -> Word<'a> {
        to_word(self.e, self.value(value), self.function[value].dtype)
    }

    fn define(&mut self, values: &[Value], lowered: &[clif::Value]) {
        for (value, &lowered) in values.iter().zip(lowered) {
            self.values[value.index()] = Some(lowered);
        }
    }

    fn block(&self, parameters: impl IntoIterator<Item = DType>) -> Block {
        let mut builder = self.e.builder();
        let block = builder.create_block();
        for dtype in parameters {
            builder.append_block_param(block, machine_type(dtype));
        }
        block
    }

    /// A block with parameters of these values' types.
    fn block_like(&self, values: &[Value]) -> Block {
        self.block(values.iter().map(|&value| self.function[value].dtype))
    }

    /// Goes on writing in a block, and gives its parameters.
    fn enter(&self, block: Block) -> Vec<clif::Value> {
        let mut builder = self.e.builder();
        builder.switch_to_block(block);
        builder.block_params(block).to_vec()
    }

    fn jump(&self, block: Block, values: &[clif::Value]) {
        let values: Vec<BlockArg> = values.iter().map(|&value| value.into()).collect();
        self.e.builder().ins().jump(block, &values);
    }

    /// Lowers a region, which ends the current block. Leaving the region goes to `exit`.
    fn region(&mut self, id: RegionId, exit: Block) {
        let function = self.function;
        self.exits[id.index()] = Some(exit);
        for &operation in &function[id].operations {
            self.operation(&function[operation]);
        }
        match &function[id].exit {
            Some(exit) => {
                let target = self.exits[exit.target.index()].expect("it is around this region");
                self.jump(target, &self.list(&exit.values));
            }
            None => _ = self.e.builder().ins().trap(clif::TrapCode::unwrap_user(1)),
        }
    }

    fn operation(&mut self, operation: &Operation) {
        let (e, function) = (self.e, self.function);
        let Operation { op, operands, results, location } = operation;
        let lowered = match op {
            &Op::If(then, otherwise) => {
                let (yes, no, after) = (self.block([]), self.block([]), self.block_like(results));
                let condition = self.value(operands[0]);
                e.builder().ins().brif(condition, yes, &[], no, &[]);
                for (block, region) in [(yes, then), (no, otherwise)] {
                    self.enter(block);
                    self.region(region, after);
                }
                self.enter(after)
            }
            &Op::For(body, _) => self.count(body, operands),
            &Op::Loop(body) => {
                let head = self.block_like(operands);
                self.jump(head, &self.list(operands));
                self.define(&function[body].parameters, &self.enter(head));
                self.check_signals(body);
                self.region(body, head);
                self.enter(self.block([]))
            }
            &Op::Scope(body) => {
                let after = self.block_like(results);
                self.region(body, after);
                self.enter(after)
            }
            &Op::SlotAddress(id) => vec![self.aligned(function[id]).value],
            Op::Load(_) => {
                let address = self.value(operands[0]);
                let loaded = (0..).zip(results).map(|(index, &result)| {
                    let dtype = function[result].dtype;
                    let offset = index * dtype.bytes() as i32;
                    let value =
                        e.builder().ins().load(machine_type(dtype), MEMORY, address, offset);
                    if let Some(index) = self.loaded_addresses.iter().position(|&it| it == result) {
                        allow_address(e, self.call, index, e.wrap(value));
                    }
                    value
                });
                loaded.collect()
            }
            Op::Store(_) => {
                let address = self.value(operands[0]);
                for (index, &stored) in (0..).zip(&operands[1..]) {
                    let (value, bytes) = (self.value(stored), function[stored].dtype.bytes());
                    e.builder().ins().store(MEMORY, value, address, index * bytes as i32);
                }
                Vec::new()
            }
            Op::Print(format) => {
                let values = self.spill(operands);
                e.call(&PRINT, [e.import("stdout"), e.text(format), values]);
                Vec::new()
            }
            Op::Require(format) => {
                let message = match *location {
                    Location::UNKNOWN => format.to_string(),
                    _ => format!("{}:{}: {format}", literal(location.file_name()), location.line),
                };
                e.require(e.flag(self.value(operands[0])), ErrorKind::Value, &message, || {
                    operands[1..].iter().map(|&value| self.word(value)).collect::<Vec<_>>()
                });
                Vec::new()
            }
            &Op::Launch(kernel, options) => return self.launch(kernel, options, operands),
            Op::EncodeTensorMap(map) => {
                let scratch = self.spill(operands);
                let fixed = scratch + 8 * operands.len() as i64;
                for (index, word) in tensor_map_words(map).into_iter().enumerate() {
                    fixed.store_i32(4 * index, i64::from(word));
                }
                let encode =
                    if map.options.is_im2col { &ENCODE_IM2COL } else { &ENCODE_TENSOR_MAP };
                let map = self.aligned(TensorMapParams::SLOT);
                e.propagate(e.call(encode, [self.call, map, scratch, fixed]));
                vec![map.value]
            }
            Op::Multiprocessors => {
                let scratch = self.spill(&[]);
                e.propagate(e.call(&MULTIPROCESSORS, [self.call, scratch]));
                vec![resize(e, scratch.load(0).value, machine_type(DType::I32), false)]
            }
            _ => {
                let typed = operands.iter().map(|&x| (self.value(x), function[x].dtype));
                let typed: Vec<_> = typed.collect();
                vec![arithmetic::pure(e, op, &typed, function[results[0]].dtype)]
            }
        };
        self.define(results, &lowered);
    }

    /// Counts an iteration of a loop, and now and then lets a signal such as Ctrl-C end the call.
    fn check_signals(&self, body: RegionId) {
        let (e, left) = (self.e, &self.until_signals);
        let is_slow = |&op: &OpId| matches!(self.function[op].op, Op::Launch(..) | Op::Print(_));
        let mut cost = 1;
        self.function.walk_regions(body, |region| {
            cost = if region.operations.iter().any(is_slow) { SLOW_ITERATION } else { cost };
        });
        left.set(left.get() + -cost);
        e.when_cold(left.get().lt(0), || {
            left.set(SIGNAL_PERIOD);
            let status = e.call(&CHECK_SIGNALS, [self.call]);
            e.ret_if(status.lt(-1), status);
            e.require(status.eq(0), ErrorKind::Runtime, "interrupted", || []);
        });
    }

    /// Lowers an [`Op::For`] and gives its results.
    fn count(&mut self, body: RegionId, operands: &[Value]) -> Vec<clif::Value> {
        let (e, parameters) = (self.e, &self.function[body].parameters);
        let (head, next) = (self.block_like(parameters), self.block_like(&parameters[1..]));
        let (inside, after) = (self.block([]), self.block([]));
        self.jump(head, &self.list(&[&operands[..1], &operands[3..]].concat()));

        let current = self.enter(head);
        let (stop, dtype) = (self.value(operands[1]), self.function[operands[1]].dtype);
        let goes_on = arithmetic::compare(e, CompareOp::Lt, current[0], stop, dtype);
        e.builder().ins().brif(goes_on, inside, &[], after, &[]);
        self.enter(inside);
        self.define(parameters, &current);
        self.check_signals(body);
        self.region(body, next);

        let (mut carried, step) = (self.enter(next), self.value(operands[2]));
        carried.insert(0, e.builder().ins().iadd(current[0], step));
        self.jump(head, &carried);
        self.enter(after);
        current[1..].to_vec()
    }

    /// New stack memory. The stack is aligned to 16 bytes; more is found inside a larger slot.
    fn aligned(&self, slot: Slot) -> Word<'a> {
        let align = slot.align.max(16);
        let start = self.e.stack((slot.bytes + align - 16) as usize);
        (start + i64::from(align - 1)) & -i64::from(align)
    }

    /// Stores values as words at the start of the scratch slot.
    fn spill(&self, values: &[Value]) -> Word<'a> {
        let scratch = self.e.slot_address(self.scratch);
        for (index, &value) in values.iter().enumerate() {
            scratch.store(8 * index, self.word(value));
        }
        scratch
    }

    fn launch(&self, kernel: u32, options: LaunchOptions, operands: &[Value]) {
        let e = self.e;
        let scratch = self.spill(&operands[..Op::LAUNCH_OPERANDS]);
        let pointers = 8 * operands.len();
        let launched = &self.kernels[kernel as usize];
        let (arguments, cluster) = launched.split_operands(operands);
        for (index, &argument) in arguments.iter().enumerate() {
            let (value, offset) = (self.value(argument), 8 * (Op::LAUNCH_OPERANDS + index));
            if self.function.is_tensor_map(argument) {
                scratch.store(pointers + 8 * index, e.wrap(value));
                continue;
            }
            e.builder().ins().store(MEMORY, value, scratch.value, offset as i32);
            scratch.store(pointers + 8 * index, scratch + offset as i64);
        }
        let blocks: u32 = launched.cluster.iter().flatten().product();
        if !cluster.is_empty() || blocks > Kernel::PORTABLE_CLUSTER {
            e.propagate(e.call(&ALLOW_LARGE_CLUSTERS, [self.call, e.word(kernel.into())]));
        }
        let cluster: Vec<_> = cluster.iter().map(|&size| e.wrap(self.value(size))).collect();
        let [attributes, count] = launch_attributes(e, options, scratch, &cluster);
        let parameters = scratch + pointers as i64;
        let arguments = [self.call, e.word(kernel.into()), scratch, parameters, attributes, count];
        e.propagate(e.call(&LAUNCH, arguments));
    }
}
