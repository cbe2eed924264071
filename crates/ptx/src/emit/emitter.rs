//! The state of one kernel's emission, and the dispatch on operations.
//!
//! Instructions absorb the operations that feed them: an address its offset, a product its
//! widenings. So each kernel is gone through twice by the same code. A silent pass goes backward
//! and notes which values are read, and where; the second pass writes the operations that give
//! those.

use std::collections::BTreeSet;
use std::fmt::{self, Display, Write};

use ferrocute_ir::{
    Arch, BinaryOp, Code, Constant, DType, Diagnostic, Effect, Facts, Feature, Function, Kernel,
    Location, Op, Operation, RegionId, SlotId, Use, Value,
};

use super::coalesce::Coalesced;
use super::control::Label;
use super::operand::{Class, Guard, Operand, Register};
use super::usage::Usage;
use super::{Module, NEWEST_VERSION};

pub struct Emitter<'a> {
    pub(super) module: &'a mut Module,
    pub function: &'a Function,
    /// The kernel's position in the module.
    index: usize,
    pub usage: Usage,
    pub receivers: Vec<&'a [Value]>,
    /// Whether this is the backward pass, which writes nothing.
    pub silent: bool,
    needed: Vec<bool>,
    /// The place at which the backward pass is, and all that it has read.
    pub site: Use,
    reads: Vec<(Value, Use)>,
    coalesced: Coalesced,
    registers: Vec<Option<Register>>,
    /// Where control goes when each region is left.
    pub exits: Vec<Label>,
    /// Whether each label is jumped to.
    pub labels: Vec<bool>,
    /// The predicate of loads, stores and templates.
    pub guard: Guard,
    /// The region of the current operation.
    pub region: RegionId,
    /// The line of the current operation.
    pub location: Location,
    /// The line of the last `.loc`, and the number of its file.
    written_location: (Location, usize),

    pub text: String,
    pub register_counts: [u32; 4],
    pub slots: BTreeSet<SlotId>,
    pub uses_shared: bool,
    /// Whether each value is an address within a parameter that is a tensor map.
    pub in_tensor_map: Vec<bool>,
    pub print_bytes: u32,
    /// The first fault. Emission goes on after it, and its text is dropped.
    pub error: Option<Diagnostic>,
}

impl<'a> Emitter<'a> {
    pub(super) fn new(module: &'a mut Module, function: &'a Function, index: usize) -> Self {
        Emitter {
            module,
            function,
            index,
            usage: Usage::new(function),
            receivers: function.receivers(),
            silent: true,
            needed: vec![false; function.value_count()],
            site: Use::Exit(function.body()),
            reads: Vec::new(),
            coalesced: Coalesced::default(),
            registers: vec![None; function.value_count()],
            exits: vec![Label(0); function.region_count()],
            labels: Vec::new(),
            guard: Guard::Always,
            region: function.body(),
            location: Location::UNKNOWN,
            written_location: (Location::UNKNOWN, 0),
            text: String::with_capacity(function.operation_count() * 32),
            register_counts: [0; 4],
            slots: BTreeSet::new(),
            uses_shared: false,
            in_tensor_map: vec![false; function.value_count()],
            print_bytes: 0,
            error: None,
        }
    }

    /// Writes the instructions of the kernel.
    pub fn body(&mut self, kernel: &Kernel) {
        let (function, name) = (self.function, &kernel.name);
        self.mark_tensor_maps(&kernel.tensor_maps);
        self.mark_region(function.body());
        let reads = std::mem::take(&mut self.reads);
        let is_predicated = |operation: &Operation| matches!(operation.op, Op::If(then, otherwise) if self.predicable(then, otherwise).is_some());
        self.coalesced = Coalesced::new(function, &self.usage, reads, &is_predicated);
        self.silent = false;
        self.location = Location::UNKNOWN;
        for (i, &parameter) in function.parameters().iter().enumerate() {
            if self.is_needed(parameter) {
                let (d, bits) = (self.destination(parameter), self.dtype(parameter).bits());
                if kernel.tensor_maps.contains(&i) {
                    ins!(self, "mov.u64 {d}, {name}_param_{i}");
                    ins!(self, "cvta.param.u64 {d}, {d}");
                } else {
                    ins!(self, "ld.param.u{bits} {d}, [{name}_param_{i}]");
                }
            }
        }
        if kernel.cluster.is_some() || !kernel.tensor_maps.is_empty() {
            self.require("a cluster or a tensor map", Feature::Clusters, (7, 8));
        }
        self.scope(function.body());
        ins!(self, "ret");
    }

    /// Notes the values that a region reads.
    fn mark_region(&mut self, region: RegionId) {
        let function = self.function;
        // Whether a loop reads what it carries is not known yet at its end.
        for &parameter in &function[region].parameters {
            self.needed[parameter.index()] |= region != function.body();
        }
        if let Some(exit) = &function[region].exit {
            self.site = Use::Exit(region);
            for (&to, &from) in self.receivers[exit.target.index()].iter().zip(&exit.values) {
                if self.is_needed(to) {
                    self.operand(from);
                }
            }
        }
        for &id in function[region].operations.iter().rev() {
            let operation = &function[id];
            operation.op.regions().for_each(|inner| self.mark_region(inner));
            let (operands, is_early) = (&operation.operands, self.reads_first(operation));
            self.site = if is_early { Use::Operand(id) } else { Use::LateOperand(id) };
            match operation.op {
                Op::If(then, otherwise) => {
                    if self.predicable(then, otherwise).is_none() {
                        self.site = Use::Operand(id);
                    }
                    self.condition(operands[0]);
                }
                Op::For(..) | Op::Loop(_) => operands.iter().for_each(|&it| _ = self.operand(it)),
                Op::Scope(_) => {}
                _ => self.operation(region, operation),
            }
            if let Op::For(body, _) = operation.op {
                self.site = Use::Latch(body);
                let tested = [function[body].parameters[0], operands[1], operands[2]];
                tested.into_iter().for_each(|value| _ = self.operand(value));
            }
        }
    }

    /// Whether an operation reads all its operands before it writes a result, so that a result can
    /// take an operand's register.
    fn reads_first(&self, operation: &Operation) -> bool {
        let is_wide = operation.results.first().is_some_and(|&it| self.dtype(it).bits() >= 32);
        match operation.op {
            Op::For(..) | Op::Loop(_) => true,
            Op::Binary(BinaryOp::Div | BinaryOp::Rem) => false,
            Op::Binary(_) | Op::Fma | Op::Select => is_wide,
            _ => false,
        }
    }

    /// Whether an operation has an effect, or a result that is read from its own register.
    pub fn is_live(&self, operation: &Operation) -> bool {
        let is_optional = match &operation.op {
            Op::Load(_) => true,
            Op::Ptx(instruction) => matches!(instruction.effect, Effect::Pure | Effect::Reads),
            op => op.is_pure(),
        };
        !is_optional || operation.results.iter().any(|&result| self.is_needed(result))
    }

    pub fn is_needed(&self, value: Value) -> bool {
        self.needed[value.index()]
    }

    /// Writes an operation, if it is live.
    pub fn operation(&mut self, region: RegionId, operation: &'a Operation) {
        if !self.is_live(operation) {
            return;
        }
        (self.region, self.location) = (region, operation.location);
        let Operation { op, operands, results, .. } = operation;
        match *op {
            Op::Load(space) => self.load(space, operands[0], results),
            Op::Store(space) => self.store(space, operands[0], &operands[1..]),
            Op::Print(ref format) => self.print(format, operands),
            Op::Ptx(ref instruction) => self.template(instruction, results, operands),
            Op::If(then, otherwise) => self.branch(operands[0], then, otherwise),
            Op::For(body, unroll) => self.counted_loop(body, unroll, operands),
            Op::Loop(body) => self.endless_loop(body, operands),
            Op::Scope(body) => self.scope(body),
            Op::Require(_) => self.fail(Code::Scope, "only host code can check a requirement"),
            Op::Launch(..) => self.fail(Code::Scope, "only host code can launch a kernel"),
            Op::EncodeTensorMap(_) | Op::Multiprocessors => {
                self.fail(Code::Scope, "only host code can ask the driver");
            }
            _ => self.pure(op, results[0], operands),
        }
    }

    fn pure(&mut self, op: &Op, result: Value, operands: &[Value]) {
        let (d, dtype) = (self.destination(result), self.dtype(result));
        match (op, operands) {
            (&Op::Unary(op), &[x]) if dtype.is_float() => self.float_unary(op, d, x),
            (&Op::Unary(op), &[x]) => self.integer_unary(op, d, x),
            (&Op::Binary(op), &[x, y]) if dtype.is_float() => self.float_binary(op, d, x, y),
            (&Op::Binary(op), &[x, y]) => self.integer_binary(op, d, x, y),
            (Op::Fma, &[x, y, z]) => {
                let [x, y, z] = [x, y, z].map(|value| self.operand(value));
                ins!(self, "fma.rn.{dtype} {d}, {x}, {y}, {z}");
            }
            (&Op::Compare(op), &[x, y]) => self.compare(op, d, x, y),
            (Op::Select, &[condition, x, y]) => {
                let condition = self.condition(condition);
                self.select(d, condition, x, y);
            }
            (Op::Convert, &[x]) => self.convert(d, dtype, x),
            (Op::Pack, parts) => self.pack(d, parts),
            (&Op::Extract(index), &[x]) => self.extract(d, dtype, x, index),
            (&Op::XorShift { mask, shift }, &[x]) => self.xor_shift(d, x, mask, shift),
            (&Op::SlotAddress(slot), []) => {
                self.slots.insert(slot);
                ins!(self, "mov.u64 {d}, $slot{}", slot.index());
            }
            (Op::SharedBase, []) => {
                let index = self.index;
                self.uses_shared = true;
                ins!(self, "mov.u32 {d}, $shared{index}");
            }
            _ => self.no_instruction(op, dtype),
        }
    }

    pub fn instruction(&mut self, text: fmt::Arguments<'_>) {
        if !self.silent {
            self.start_line();
            _ = self.text.write_fmt(text);
            self.text.push_str(";\n");
        }
    }

    /// Writes the `.loc` of the current operation, if it is new, and an indent.
    pub fn start_line(&mut self) {
        let (location, (written, mut file)) = (self.location, self.written_location);
        let is_same_file =
            std::ptr::eq(location.file, written.file) || location.file == written.file;
        let is_new = !is_same_file || location.line != written.line;
        if is_new && !location.file.is_empty() {
            if !is_same_file {
                file = self.module.file(location);
            }
            _ = writeln!(self.text, "\t.loc {file} {} 0", location.line);
            self.written_location = (location, file);
        }
        self.text.push('\t');
    }

    pub fn report(&mut self, error: Diagnostic) {
        if !self.silent {
            self.error.get_or_insert(error.at(self.location));
        }
    }

    pub fn fail(&mut self, code: Code, message: impl Into<String>) {
        self.report(Diagnostic::new(code, message));
    }

    /// Refuses an operation that the IR does not define on a type.
    pub fn no_instruction(&mut self, op: impl fmt::Debug, dtype: DType) {
        self.fail(Code::Unsupported, format!("no PTX instruction computes {op:?} on {dtype}"));
    }

    /// States the feature and the oldest PTX version that have an instruction.
    pub fn require(&mut self, name: impl Display, feature: Feature, version: (u8, u8)) {
        self.require_one_of(name, feature.architectures(), version);
    }

    /// States the architectures that introduce an instruction, and its oldest PTX version.
    pub fn require_one_of(&mut self, name: impl Display, archs: &[Arch], version: (u8, u8)) {
        let (target, arch) = (self.module.arch, archs[0]);
        if !archs.iter().any(|&it| target.has(it)) {
            let message = format!("{name} needs {arch}, and the target is {target}");
            let help = format!("compile for {arch}");
            self.report(Diagnostic::new(Code::Unsupported, message).with_help(help));
        } else if version > NEWEST_VERSION {
            let ((major, minor), (newest_major, newest_minor)) = (version, NEWEST_VERSION);
            let message = format!(
                "{name} needs PTX {major}.{minor}, and the newest supported is \
                 {newest_major}.{newest_minor}"
            );
            self.fail(Code::Unsupported, message);
        }
        self.module.version = self.module.version.max(version);
    }

    pub fn dtype(&self, value: Value) -> DType {
        self.function[value].dtype
    }

    pub fn facts(&self, value: Value) -> &'a Facts {
        &self.function[value].facts
    }

    pub fn constant(&self, value: Value) -> Option<Constant> {
        let constant = self.function.constant(self.usage.root(value))?;
        Some(Constant::from_bits(self.dtype(value), constant.bits()))
    }

    /// The operation that computes a value's bits.
    pub fn source(&self, value: Value) -> Option<&'a Operation> {
        self.function.definition(self.usage.root(value))
    }

    /// The operation that computes a value's bits, if repeating it here moves it into no loop.
    pub fn nearby_source(&self, value: Value) -> Option<&'a Operation> {
        let region = self.function[self.usage.root(value)].region;
        self.source(value).filter(|_| self.usage.depth(region) == self.usage.depth(self.region))
    }

    pub fn temporary(&mut self, class: Class) -> Register {
        let number = self.register_counts[class as usize];
        self.register_counts[class as usize] += u32::from(!self.silent);
        Register { class, number }
    }

    /// The register in which a value is to be put.
    pub fn destination(&mut self, value: Value) -> Register {
        self.registers[self.coalesced.find(value).index()].unwrap_or_else(|| {
            let register = self.temporary(Class::of(self.dtype(value)));
            self.assign(value, register);
            register
        })
    }

    /// Whether two values are kept in the same register.
    pub fn shares_register(&self, x: Value, y: Value) -> bool {
        self.coalesced.find(self.usage.root(x)) == self.coalesced.find(self.usage.root(y))
    }

    pub fn assign(&mut self, value: Value, register: Register) {
        self.registers[self.coalesced.find(value).index()] = (!self.silent).then_some(register);
    }

    /// Reads a value, as a register or an immediate.
    pub fn operand(&mut self, value: Value) -> Operand {
        if let Some(constant) = self.constant(value) {
            return Operand::Immediate(constant);
        }
        let root = self.usage.root(value);
        if self.silent {
            self.needed[root.index()] = true;
            self.reads.push((root, self.site));
        }
        self.destination(root).into()
    }

    /// Reads a value, as a register.
    pub fn register(&mut self, value: Value) -> Register {
        let operand = self.operand(value);
        self.in_register(operand)
    }

    pub fn in_register(&mut self, operand: Operand) -> Register {
        match operand {
            Operand::Register(register) => register,
            Operand::Immediate(constant) => {
                let d = self.temporary(Class::of(constant.dtype()));
                self.copy(d, operand);
                d
            }
        }
    }

    pub fn copy(&mut self, d: Register, x: Operand) {
        if x != d.into() {
            ins!(self, "mov.{} {d}, {x}", d.class);
        }
    }

    /// Copies into several registers at once: each gets what its source held before any of them.
    pub fn copy_all(&mut self, mut copies: Vec<(Register, Operand)>) {
        copies.retain(|&(d, x)| x != d.into());
        let key = |register: Register| (register.class as u8, register.number);
        let written: BTreeSet<_> = copies.iter().map(|&(d, _)| key(d)).collect();
        for (d, x) in &mut copies {
            if matches!(*x, Operand::Register(read) if written.contains(&key(read))) {
                let saved = self.temporary(d.class);
                self.copy(saved, *x);
                *x = saved.into();
            }
        }
        copies.into_iter().for_each(|(d, x)| self.copy(d, x));
    }

    /// Writes an instruction of one operand, whose result goes to a new register.
    pub fn compute_unary(
        &mut self,
        class: Class,
        opcode: impl Display,
        x: impl Display,
    ) -> Register {
        let d = self.temporary(class);
        ins!(self, "{opcode} {d}, {x}");
        d
    }

    /// Writes an instruction of two operands, whose result goes to a new register.
    pub fn compute(
        &mut self,
        class: Class,
        opcode: impl Display,
        x: impl Display,
        y: impl Display,
    ) -> Register {
        let d = self.temporary(class);
        ins!(self, "{opcode} {d}, {x}, {y}");
        d
    }
}
