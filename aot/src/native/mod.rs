//! Writing native functions with Cranelift.
//!
//! Every function takes and returns 64-bit words in the C convention. All code is position
//! independent and all tables hold offsets, so nothing but the imports is patched at load time.

mod emitter;
mod linkage;
mod table;
mod word;

use std::sync::OnceLock;

use cranelift_codegen::ir::{ExternalName, Function, Signature, UserFuncName};
use cranelift_codegen::isa::{self, OwnedTargetIsa};
use cranelift_codegen::settings::{self, Configurable};
use cranelift_codegen::{CodegenError, Context, FinalizedRelocTarget};
use cranelift_frontend::{FunctionBuilder, FunctionBuilderContext};

use crate::{Machine, elf};

pub(crate) use emitter::{E, Emitter, Variable};
use linkage::Use;
pub(crate) use linkage::{ENTRY_COUNT, Part, Target, parts};
pub(crate) use table::{Cell, Field, Table, records};
pub(crate) use word::{Flag, MEMORY, Word};

/// One compiled function, whose [`Target::Part`]s count in `callees`.
pub(crate) struct Code {
    part: Part,
    callees: Vec<Callee>,
}

/// A routine, or with `None` the function's main code, which its entries call: its only program's
/// body, or the code that chooses one.
type Callee = Option<&'static Routine>;

/// A function of the runtime. It is compiled once per process, when a bundle first needs it.
pub(crate) struct Routine {
    pub name: &'static str,
    define: fn(E),
    code: [OnceLock<Code>; Machine::ALL.len()],
}

impl Routine {
    pub const fn new(name: &'static str, define: fn(E)) -> Self {
        Routine { name, define, code: [const { OnceLock::new() }; _] }
    }

    pub fn code(&self, machine: Machine) -> &Code {
        self.code[machine as usize].get_or_init(|| {
            compile(machine, self.define).unwrap_or_else(|error| panic!("{}: {error:?}", self.name))
        })
    }
}

impl PartialEq for Routine {
    fn eq(&self, other: &Self) -> bool {
        std::ptr::eq(self, other)
    }
}

fn isa(machine: Machine) -> &'static OwnedTargetIsa {
    static ISA: [OnceLock<OwnedTargetIsa>; Machine::ALL.len()] = [const { OnceLock::new() }; _];
    ISA[machine as usize].get_or_init(|| {
        let mut shared = settings::builder();
        for (name, value) in [
            // Every symbol is near, and so is reached relative to the code. This setting would send
            // even the object's own symbols through the global offset table.
            ("is_pic", "false"),
            ("opt_level", "none"),
            ("unwind_info", "false"),
            ("enable_probestack", "true"),
            ("probestack_strategy", "inline"),
            ("enable_verifier", if cfg!(debug_assertions) { "true" } else { "false" }),
        ] {
            shared.set(name, value).expect("Cranelift has this setting");
        }
        let mut cpu =
            isa::lookup_by_name(&format!("{machine}-unknown-linux-gnu")).expect("it is built in");
        if machine == Machine::X86_64 {
            cpu.enable("x86-64-v2").expect("Cranelift has this preset");
        }
        cpu.finish(settings::Flags::new(shared)).expect("the settings fit together")
    })
}

/// Compiles the function that `define` writes. It returns 0 if control reaches its end.
pub(crate) fn compile(machine: Machine, define: impl FnOnce(E)) -> Result<Code, CodegenError> {
    let isa = isa(machine);
    let signature = Signature::new(isa.default_call_conv());
    let mut function = Function::with_name_signature(UserFuncName::default(), signature);
    let mut scratch = FunctionBuilderContext::new();
    let emitter = Emitter::new(machine, FunctionBuilder::new(&mut function, &mut scratch));
    define(&emitter);
    let (targets, callees, table) = emitter.finish(isa.frontend_config());

    let names = function.params.user_named_funcs().clone();
    let mut context = Context::for_function(function);
    let compiled = context.compile(&**isa, &mut Default::default()).map_err(|error| error.inner)?;
    let mut text = compiled.code_buffer().to_vec();
    let uses = compiled.buffer.relocs().iter().map(|reloc| {
        let FinalizedRelocTarget::ExternalName(ExternalName::User(name)) = reloc.target else {
            return Err(CodegenError::Unsupported(format!("a call of {:?}", reloc.target)));
        };
        let target = targets[names[name].index as usize];
        let (uses_got, code) =
            (matches!(target, Target::Import(_)), &mut text[reloc.offset as usize..]);
        let kind = elf::relocation_type(reloc.kind, uses_got, code);
        Ok(Use { offset: reloc.offset, kind, target, addend: reloc.addend })
    });
    let uses = uses.collect::<Result<_, _>>()?;
    Ok(Code { part: Part { name: String::new(), text, table: table.bytes, uses }, callees })
}
