//! Structured control flow, calls and constants over Cranelift's function builder.

use std::cell::{OnceCell, RefCell, RefMut};

use cranelift_codegen::ir::types::I64;
use cranelift_codegen::ir::{
    AbiParam, Block, ExtFuncData, ExternalName, GlobalValueData, InstBuilder, SigRef, Signature,
    StackSlot, StackSlotData, StackSlotKind, UserExternalName, Value,
};
use cranelift_codegen::isa::TargetFrontendConfig;
use cranelift_frontend::FunctionBuilder;
use ferrocute_ffi::ErrorKind;
use rustc_hash::FxHashMap;

use super::word::Operand;
use super::{Callee, Flag, Table, Target, Word};
use crate::runtime::FAIL;
use crate::{IMPORTS, Machine};

/// The most values that a failure's message shows.
const MESSAGE_VALUES: usize = 6;

/// The function that is being written.
pub(crate) type E<'a> = &'a Emitter<'a>;

/// Writes one function.
///
/// A function that can fail takes the [`Call`](crate::runtime::Call) first, and returns 0, or -1
/// once the failure is described.
pub(crate) struct Emitter<'a> {
    pub machine: Machine,
    builder: RefCell<Option<FunctionBuilder<'a>>>,
    targets: RefCell<Vec<Target>>,
    callees: RefCell<Vec<Callee>>,
    table: RefCell<Table>,
    /// By number of parameters.
    signatures: RefCell<FxHashMap<usize, SigRef>>,
    entry: Block,
    /// Describes a failure from its parameter, the format, and the values in the slot.
    failure: OnceCell<(Block, StackSlot)>,
    /// Returns -1.
    failed: OnceCell<Block>,
}

/// A word that can be assigned.
#[derive(Clone, Copy)]
pub(crate) struct Variable<'a>(E<'a>, cranelift_frontend::Variable);

impl<'a> Variable<'a> {
    pub fn get(self) -> Word<'a> {
        self.0.wrap(self.0.builder().use_var(self.1))
    }

    pub fn set(self, word: impl Operand) {
        let word = word.value(self.0);
        self.0.builder().def_var(self.1, word);
    }
}

impl<'a> Emitter<'a> {
    pub(super) fn new(machine: Machine, mut builder: FunctionBuilder<'a>) -> Self {
        builder.func.signature.returns.push(AbiParam::new(I64));
        let entry = builder.create_block();
        builder.switch_to_block(entry);
        let builder = RefCell::new(Some(builder));
        let (targets, callees, table, signatures, failure, failed) = Default::default();
        Emitter { machine, builder, targets, callees, table, signatures, entry, failure, failed }
    }

    pub(super) fn finish(
        &'a self,
        config: TargetFrontendConfig,
    ) -> (Vec<Target>, Vec<Callee>, Table) {
        self.return_from_block(0);
        if let Some(&(block, values)) = self.failure.get() {
            self.builder().switch_to_block(block);
            let [call, format] =
                [self.entry, block].map(|block| self.wrap(self.builder().block_params(block)[0]));
            self.return_from_block(self.call(&FAIL, [call, format, self.slot_address(values)]));
        }
        if let Some(&block) = self.failed.get() {
            self.builder().switch_to_block(block);
            self.return_from_block(-1);
        }
        let mut builder = self.builder.take().expect("a function is finished once");
        builder.seal_all_blocks();
        builder.finalize(config);
        (self.targets.take(), self.callees.take(), self.table.take())
    }

    /// Cranelift's builder. Release it before the emitter is used again.
    pub fn builder(&self) -> RefMut<'_, FunctionBuilder<'a>> {
        RefMut::map(self.builder.borrow_mut(), |builder| builder.as_mut().expect("not finished"))
    }

    /// The function's constants.
    pub fn table(&self) -> RefMut<'_, Table> {
        self.table.borrow_mut()
    }

    /// Declares the function's parameters. It comes first.
    pub fn parameters<const N: usize>(&'a self) -> [Word<'a>; N] {
        let mut builder = self.builder();
        builder.func.signature.params = vec![AbiParam::new(I64); N];
        std::array::from_fn(|_| self.wrap(builder.append_block_param(self.entry, I64)))
    }

    pub fn wrap(&'a self, value: Value) -> Word<'a> {
        Word { e: self, value }
    }

    pub fn flag(&'a self, value: Value) -> Flag<'a> {
        Flag { e: self, value }
    }

    pub fn word(&'a self, number: i64) -> Word<'a> {
        self.wrap(number.value(self))
    }

    pub fn variable(&'a self, initial: impl Operand) -> Variable<'a> {
        let variable = Variable(self, self.builder().declare_var(I64));
        variable.set(initial);
        variable
    }

    /// Room on the stack, aligned to 16 bytes.
    pub fn slot(&self, bytes: usize) -> StackSlot {
        let slot = StackSlotData::new(StackSlotKind::ExplicitSlot, bytes as u32, 4);
        self.builder().create_sized_stack_slot(slot)
    }

    pub fn slot_address(&'a self, slot: StackSlot) -> Word<'a> {
        self.wrap(self.builder().ins().stack_addr(I64, slot, 0))
    }

    /// The address of new room on the stack.
    pub fn stack(&'a self, bytes: usize) -> Word<'a> {
        self.slot_address(self.slot(bytes))
    }

    fn name(&self, target: Target) -> ExternalName {
        let mut targets = self.targets.borrow_mut();
        let name = UserExternalName::new(0, targets.len() as u32);
        targets.push(target);
        ExternalName::User(self.builder().func.declare_imported_user_function(name))
    }

    pub fn address(&'a self, target: Target, offset: i64) -> Word<'a> {
        let (name, offset) = (self.name(target), offset.into());
        let symbol = GlobalValueData::Symbol { name, offset, colocated: true, tls: false };
        let mut builder = self.builder();
        let symbol = builder.create_global_value(symbol);
        self.wrap(builder.ins().symbol_value(I64, symbol))
    }

    /// The address of a symbol of another library; 0 for a weak one that is missing.
    pub fn import(&'a self, name: &'static str) -> Word<'a> {
        let index = IMPORTS.iter().position(|&it| it == name).expect("every import is listed");
        let reference = self.address(Target::Import(index), 0);
        match self.machine {
            Machine::X86_64 => reference.load(0),
            // Its relocation does the load.
            Machine::Aarch64 => reference,
        }
    }

    /// The address of a C string.
    pub fn text(&'a self, text: &str) -> Word<'a> {
        let offset = self.table().text(text);
        self.address(Target::Table, offset)
    }

    fn signature(&self, parameters: usize) -> SigRef {
        *self.signatures.borrow_mut().entry(parameters).or_insert_with(|| {
            let mut builder = self.builder();
            let params = vec![AbiParam::new(I64); parameters];
            let signature = Signature { params, ..builder.func.signature.clone() };
            builder.import_signature(signature)
        })
    }

    /// Calls a function of the same object.
    pub fn call_target<const N: usize>(&'a self, target: Target, arguments: [Word; N]) -> Word<'a> {
        let (name, signature) = (self.name(target), self.signature(N));
        let mut builder = self.builder();
        let callee = ExtFuncData { name, signature, colocated: true, patchable: false };
        let callee = builder.import_function(callee);
        let call = builder.ins().call(callee, &arguments.map(|word| word.value));
        self.wrap(builder.inst_results(call)[0])
    }

    /// Calls a routine, or with `None` the function's main code.
    pub fn call<const N: usize>(&'a self, callee: impl Into<Callee>, words: [Word; N]) -> Word<'a> {
        let index = self.callees.borrow().len();
        self.callees.borrow_mut().push(callee.into());
        self.call_target(Target::Part(index), words)
    }

    /// Calls the C function at an address. It is not variadic.
    pub fn call_at<const N: usize>(&'a self, function: Word, arguments: [Word; N]) -> Word<'a> {
        let (signature, arguments) = (self.signature(N), arguments.map(|word| word.value));
        let mut builder = self.builder();
        let call = builder.ins().call_indirect(signature, function.value, &arguments);
        self.wrap(builder.inst_results(call)[0])
    }

    /// Calls a function of the C library.
    pub fn libc<const N: usize>(&'a self, name: &'static str, arguments: [Word; N]) -> Word<'a> {
        self.call_at(self.import(name), arguments)
    }

    fn cold_block(&self) -> Block {
        let mut builder = self.builder();
        let block = builder.create_block();
        builder.set_cold_block(block);
        block
    }

    fn branch(&self, condition: Flag, yes: Block, no: Block, next: Block) {
        let mut builder = self.builder();
        builder.ins().brif(condition.value, yes, &[], no, &[]);
        builder.switch_to_block(next);
    }

    fn jump(&self, to: Block, next: Block) {
        let mut builder = self.builder();
        builder.ins().jump(to, &[]);
        builder.switch_to_block(next);
    }

    fn blocks<const N: usize>(&self) -> [Block; N] {
        std::array::from_fn(|_| self.builder().create_block())
    }

    pub fn when(&self, condition: Flag, then: impl FnOnce()) {
        let [yes, after] = self.blocks();
        self.branch(condition, yes, after, yes);
        then();
        self.jump(after, after);
    }

    /// Runs `then` if an unlikely condition holds. Its code lies outside the hot path.
    pub fn when_cold(&self, condition: Flag, then: impl FnOnce()) {
        let (yes, [after]) = (self.cold_block(), self.blocks());
        self.branch(condition, yes, after, yes);
        then();
        self.jump(after, after);
    }

    pub fn if_else(&self, condition: Flag, then: impl FnOnce(), otherwise: impl FnOnce()) {
        let [yes, no, after] = self.blocks();
        self.branch(condition, yes, no, yes);
        then();
        self.jump(after, no);
        otherwise();
        self.jump(after, after);
    }

    /// Runs `usual`, and `otherwise` if that goes to the block that it is given.
    pub fn attempt(&self, usual: impl FnOnce(Block), otherwise: impl FnOnce()) {
        let (give_up, [after]) = (self.cold_block(), self.blocks());
        usual(give_up);
        self.jump(after, give_up);
        otherwise();
        self.jump(after, after);
    }

    /// Runs `body`, which can go to the block that it is given to skip the rest of itself.
    pub fn skippable(&self, body: impl FnOnce(Block)) {
        let [after] = self.blocks();
        body(after);
        self.jump(after, after);
    }

    pub fn proceed_if(&self, condition: Flag, otherwise: Block) {
        let [after] = self.blocks();
        self.branch(condition, after, otherwise, after);
    }

    /// Runs `body` for each index from 0 to below `count`.
    pub fn for_each(&'a self, count: impl Operand, body: impl FnOnce(Word<'a>)) {
        let [test, inside, after] = self.blocks();
        let counter = self.variable(0);
        self.jump(test, test);
        let index = counter.get();
        self.branch(index.lt(count), inside, after, inside);
        body(index);
        counter.set(index + 1);
        self.jump(test, after);
    }

    fn return_from_block(&'a self, word: impl Operand) {
        let word = word.value(self);
        self.builder().ins().return_(&[word]);
    }

    /// Returns. What is written next is not reached.
    pub fn ret(&'a self, word: impl Operand) {
        self.return_from_block(word);
        let [unreached] = self.blocks();
        self.builder().switch_to_block(unreached);
    }

    /// Returns a word if a condition holds.
    pub fn ret_if(&'a self, condition: Flag, word: impl Operand) {
        let [yes, after] = self.blocks();
        self.branch(condition, yes, after, yes);
        self.return_from_block(word);
        self.builder().switch_to_block(after);
    }

    /// Goes on if a condition holds, else returns what `otherwise` gives.
    pub fn ret_unless(&'a self, condition: Flag, otherwise: impl FnOnce() -> Word<'a>) {
        let ([after], no) = (self.blocks(), self.cold_block());
        self.branch(condition, after, no, no);
        self.return_from_block(otherwise());
        self.builder().switch_to_block(after);
    }

    /// Passes on the failure of a function that was called.
    pub fn propagate(&'a self, status: Word) {
        let ([after], failed) = (self.blocks(), *self.failed.get_or_init(|| self.cold_block()));
        self.branch(self.flag(status.value), failed, after, after);
    }

    /// Fails unless a condition holds. The message is a `printf` format for the values.
    pub fn require<V: AsRef<[Word<'a>]>>(
        &'a self,
        condition: Flag,
        kind: ErrorKind,
        message: &str,
        values: impl FnOnce() -> V,
    ) {
        let ([after], no) = (self.blocks(), self.cold_block());
        self.branch(condition, after, no, no);
        self.fail_then(kind, message, values().as_ref(), after);
    }

    /// Fails. What is written next is not reached.
    pub fn fail(&'a self, kind: ErrorKind, message: &str, values: &[Word]) {
        let [unreached] = self.blocks();
        self.fail_then(kind, message, values, unreached);
    }

    fn fail_then(&'a self, kind: ErrorKind, message: &str, values: &[Word], next: Block) {
        assert!(values.len() <= MESSAGE_VALUES, "too many values for {message:?}");
        let &(failure, slot) = self.failure.get_or_init(|| {
            let block = self.cold_block();
            self.builder().append_block_param(block, I64);
            (block, self.slot(8 * MESSAGE_VALUES))
        });
        let slot = self.slot_address(slot);
        for (index, &value) in values.iter().enumerate() {
            slot.store(8 * index, value);
        }
        let format = self.text(&format!("{}{message}", kind as u8 as char));
        let mut builder = self.builder();
        builder.ins().jump(failure, &[format.value.into()]);
        builder.switch_to_block(next);
    }
}
