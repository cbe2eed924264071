//! Turns parsed PTX into [`Program`]s. Calls are inlined, and whatever the simulator does not run
//! is refused here, before any kernel starts.

mod bits;
mod bulk;
mod cluster;
mod compare;
mod control;
mod convert;
mod data;
mod float;
mod indirect;
mod integer;
mod memory;
mod operands;
mod scope;
mod warp;
mod warpgroup;

use std::cell::{Cell, OnceCell};

use rustc_hash::FxHashMap;

pub use data::Data;

use operands::Decoder;
use scope::{Scope, Symbol};

use crate::error::{Result, ensure};
use crate::preset::Preset;
use crate::program::{Instruction, Op, Program, Reg};
use crate::syntax::{self, Function, MAX_TEXT, Place, Source, Statement};
use crate::types::{ORIGIN, Space, Type};

/// The most statements in a module, once its calls are inlined.
const MAX_STATEMENTS: usize = 1 << 21;
const MAX_REGISTERS: u32 = 1 << 20;
const MAX_PARAMS: u64 = 32764;

/// The PTX text and the names of its source files, for messages.
pub struct Listing {
    pub text: Box<str>,
    pub files: Vec<(u32, String)>,
}

impl Listing {
    /// The file and the line that an instruction comes from, if the PTX says.
    pub fn source(&self, place: Place) -> Option<(&str, u32)> {
        let (index, line) = place.loc?;
        self.files.iter().find(|(i, _)| *i == index).map(|(_, file)| (&file[..], line))
    }

    /// Gives the source line and the text of an instruction.
    pub fn describe(&self, place: Place) -> String {
        let text = &self.text[place.span.0 as usize..place.span.1 as usize];
        let text = text.split_whitespace().collect::<Vec<_>>().join(" ");
        let source = self.source(place).map(|(file, line)| format!("{file}:{line}, "));
        format!("{}`{text}` (PTX line {})", source.unwrap_or_default(), place.line)
    }
}

/// Lays out a module's variables and decodes its kernels.
pub fn decode<'a>(source: &'a Source<'a>, listing: &Listing) -> Result<(Data, Vec<Program>)> {
    let (data, addresses) = data::lay_out(source)?;
    let mut functions = FxHashMap::default();
    for (function, address) in indirect::defined(source) {
        let earlier = functions.insert(function.name, (function, address));
        ensure!(earlier.is_none(), invalid, "`{}` is defined twice", function.name);
    }
    let variables = source.variables.iter().map(|variable| (variable.name, variable)).collect();

    let (address_taken, spent) = Default::default();
    let module = Globals { source, listing, functions, address_taken, variables, addresses, spent };
    let kernels = indirect::defined(source).filter(|(function, _)| function.is_entry);
    let programs = kernels.map(|(function, _)| {
        Builder::new(&module)
            .kernel(function)
            .map_err(|error| error.at(format_args!("kernel `{}`", function.name)))
    });
    Ok((data, programs.collect::<Result<_>>()?))
}

/// What every kernel of a module sees.
struct Globals<'a> {
    source: &'a Source<'a>,
    listing: &'a Listing,

    /// Each with its address.
    functions: FxHashMap<&'a str, (&'a Function<'a>, u64)>,
    address_taken: OnceCell<Vec<(&'a Function<'a>, u64)>>,
    variables: FxHashMap<&'a str, &'a syntax::Variable<'a>>,
    addresses: data::Addresses,
    /// How many statements have been decoded, and how many bytes of text.
    spent: Cell<(usize, usize)>,
}

impl Globals<'_> {
    /// Counts work against the limits, which inlining would otherwise multiply without end.
    fn spend(&self, statements: usize, bytes: usize) -> Result<()> {
        self.spent.update(|spent| (spent.0 + statements, spent.1 + bytes));
        let (statements, bytes) = self.spent.get();
        ensure!(statements <= MAX_STATEMENTS, unsupported, "over {MAX_STATEMENTS} statements");
        ensure!(bytes <= MAX_TEXT, unsupported, "over 256 MB of PTX, with its calls inlined");
        Ok(())
    }
}

/// A function that is being inlined.
struct Frame<'a> {
    name: &'a str,
    /// The index of its outermost scope.
    scope: usize,
    /// The label that `ret` goes to.
    end: u32,
}

/// Builds one kernel.
struct Builder<'a> {
    module: &'a Globals<'a>,
    program: Program,
    scopes: Vec<Scope<'a>>,
    frames: Vec<Frame<'a>>,
    /// The module's variables that this kernel has used.
    used: FxHashMap<&'a str, Symbol<'a>>,

    dynamic_align: u64,
    /// The instruction at each label. A branch holds a label until the kernel is finished.
    labels: Vec<u32>,
}

impl<'a> Builder<'a> {
    fn new(module: &'a Globals<'a>) -> Self {
        Builder {
            module,
            program: Program {
                registers: Reg::TEMPORARY.0 + Reg::TEMPORARIES,
                ..Program::default()
            },
            scopes: Vec::new(),
            frames: Vec::new(),
            used: FxHashMap::default(),

            dynamic_align: 1,
            labels: Vec::new(),
        }
    }

    fn kernel(mut self, function: &'a Function<'a>) -> Result<Program> {
        let mut scope = Scope::default();
        let mut size = 0;
        for param in &function.params {
            let address = data::place(&mut size, param, MAX_PARAMS, "parameters")?;
            self.program.params.push((address - ORIGIN) as usize..size as usize);
            self.program.param_types.push((param.elements == 1).then_some(param.ty));
            scope.define(param.name, Symbol::Variable(Space::Param, address))?;
        }
        self.function(function, scope)?;
        self.push(None, Op::Exit, Place::default());

        let mut program = self.program;
        for instruction in &mut program.code {
            if let Op::Branch(target) = &mut instruction.op {
                *target = self.labels[*target as usize];
            }
        }
        let dynamic = (ORIGIN + program.static_shared).next_multiple_of(self.dynamic_align);
        program.static_shared = dynamic - ORIGIN;

        program.name = function.name.to_owned();
        program.bounds = function.bounds;
        Ok(program)
    }

    /// Decodes a function's body here, with its parameters in `scope`.
    fn function(&mut self, function: &'a Function<'a>, scope: Scope<'a>) -> Result<()> {
        self.module.spend(0, function.bytes)?;
        let end = self.new_label();
        self.frames.push(Frame { name: function.name, scope: self.scopes.len(), end });
        self.scopes.push(scope);
        self.scope(function.body.as_deref().unwrap_or_default())?;
        self.scopes.pop();
        self.frames.pop();
        self.place_label(end);
        Ok(())
    }

    fn refuse_recursion(&self, Function { name, .. }: &Function) -> Result<()> {
        let is_open = self.frames.iter().any(|frame| frame.name == *name);
        ensure!(!is_open, unsupported, "recursion, as in `{name}`");
        Ok(())
    }

    fn scope(&mut self, statements: &'a [Statement<'a>]) -> Result<()> {
        self.module.spend(statements.len() + 1, 0)?;
        let mut scope = Scope::default();
        // The labels of one scope have consecutive numbers.
        let mut label = self.labels.len() as u32;
        for statement in statements {
            let (name, symbol, line) = match statement {
                Statement::Label(name, line) => (name, Symbol::Label(self.new_label()), line),
                Statement::Targets(name, labels, line) => (name, Symbol::Targets(labels), line),
                _ => continue,
            };
            scope.define(name, symbol).map_err(|error| error.at_line(*line))?;
        }
        self.scopes.push(scope);
        for statement in statements {
            match statement {
                Statement::Declare(variable) => {
                    self.declare(variable).map_err(|error| error.at_line(variable.line))?;
                }
                Statement::Label(..) => {
                    self.place_label(label);
                    label += 1;
                }
                Statement::Targets(..) => {}
                Statement::Scope(inner) => self.scope(inner)?,
                Statement::Instruction(instruction) => Decoder::new(self, instruction)
                    .decode()
                    .map_err(|error| error.at(self.module.listing.describe(instruction.place)))?,
            }
        }
        self.scopes.pop();
        Ok(())
    }

    fn push(&mut self, guard: Option<(Reg, bool)>, op: Op, place: Place) {
        self.program.code.push(Instruction { guard, op });
        self.program.places.push(place);
    }

    fn new_label(&mut self) -> u32 {
        self.labels.push(0);
        self.labels.len() as u32 - 1
    }

    /// Puts a label before the next instruction.
    fn place_label(&mut self, label: u32) {
        self.labels[label as usize] = self.program.code.len() as u32;
    }

    fn new_registers(&mut self, count: u32) -> Result<Reg> {
        let first = Reg(self.program.registers);
        self.program.registers += count;
        ensure!(first.0 + count <= MAX_REGISTERS, unsupported, "over {MAX_REGISTERS} registers");
        Ok(first)
    }

    /// The register that holds this value from the start.
    fn preset(&mut self, preset: Preset) -> Result<Reg> {
        if let Some(&reg) = self.program.presets.get(&preset) {
            return Ok(reg);
        }
        let reg = self.new_registers(1)?;
        self.program.presets.insert(preset, reg);
        Ok(reg)
    }

    fn constant(&mut self, value: u64) -> Result<Reg> {
        self.preset(Preset::Constant(value))
    }
}

impl Decoder<'_, '_> {
    /// Appends the instruction to the program.
    fn decode(mut self) -> Result<()> {
        self.read_guard()?;
        let ty = self.instruction.modifiers.iter().find_map(|modifier| Type::from_name(modifier));
        let is_float = ty.and_then(Type::format).is_some();
        match self.opcode() {
            "mov" => self.mov(),
            "cvt" => self.convert(),
            "setp" | "set" => self.compare(),
            "selp" | "slct" => self.select(),
            "add" | "sub" | "mul" | "mad" | "fma" | "div" | "rcp" | "sqrt" | "rsqrt" | "ex2"
            | "lg2" | "sin" | "cos" | "tanh" | "min" | "max" | "abs" | "neg" | "copysign"
            | "testp"
                if is_float =>
            {
                self.float()
            }
            "add" | "addc" | "sub" | "subc" | "mul" | "mad" | "madc" | "mul24" | "mad24"
            | "div" | "rem" | "min" | "max" | "abs" | "neg" | "sad" => self.integer(),
            "vabsdiff4" => self.byte_differences(),
            "dp4a" | "dp2a" => self.dot_product(),
            "and" | "or" | "xor" | "not" | "cnot" | "lop3" | "shl" | "shr" | "shf" | "popc"
            | "clz" | "brev" | "bfind" | "bfe" | "bfi" | "bmsk" | "szext" | "prmt" | "fns" => {
                self.bits()
            }
            "st" | "red" if self.flag("async") => self.store_async(),
            "ld" | "ldu" | "st" => self.load_or_store(),
            "atom" | "red" => self.atomic(),
            "cvta" | "isspacep" => self.address_space(),
            "cp" => self.copy_async(),
            "shfl" | "vote" | "redux" | "match" | "activemask" => self.collective(),
            "bar" | "barrier" => self.barrier(),
            "ldmatrix" | "stmatrix" | "movmatrix" => self.move_matrix(),
            "mapa" | "getctarank" => self.map_address(),
            "tensormap" => self.tensor_map(),
            "mbarrier" => self.mbarrier(),
            "elect" => self.elect(),
            "wgmma" | "setmaxnreg" => self.warpgroup(),
            "mma" => self.mma(),
            "call" => self.call(),
            "brx" => self.jump_table(),
            "bra" | "ret" | "exit" | "trap" => self.control(),
            "membar" | "fence" | "prefetch" | "prefetchu" | "nanosleep" | "createpolicy"
            | "applypriority" | "discard" | "griddepcontrol" | "pmevent" => self.hint(),
            _ => Err(self.unsupported()),
        }?;
        self.finish()
    }
}
