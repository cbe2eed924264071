//! PTX's grammar. Nothing here knows what an instruction means.

mod declaration;
mod lexer;
mod operand;
mod parser;

pub use parser::{MAX_TEXT, parse};

use crate::device::Target;
use crate::types::{Space, Type};

/// A parsed module, which borrows its text.
pub struct Source<'a> {
    pub target: Target,
    /// The `.file` directives.
    pub files: Vec<(u32, String)>,
    pub variables: Vec<Variable<'a>>,
    pub functions: Vec<Function<'a>>,
}

/// An `.entry` or a `.func`.
#[derive(Default)]
pub struct Function<'a> {
    pub name: &'a str,
    pub is_entry: bool,
    pub results: Vec<Variable<'a>>,
    pub params: Vec<Variable<'a>>,
    pub bounds: Bounds,
    /// Absent in a declaration.
    pub body: Option<Vec<Statement<'a>>>,
    /// The length of its text.
    pub bytes: usize,
}

impl<'a> Function<'a> {
    /// Sees the statements of all its scopes, in order.
    pub fn visit(&'a self, see: &mut dyn FnMut(&'a Statement<'a>)) {
        fn each<'a>(statements: &'a [Statement<'a>], see: &mut dyn FnMut(&'a Statement<'a>)) {
            for statement in statements {
                match statement {
                    Statement::Scope(inner) => each(inner, see),
                    other => see(other),
                }
            }
        }
        each(self.body.as_deref().unwrap_or_default(), see);
    }
}

/// What a kernel's directives say about its launches.
#[derive(Clone, Copy, Default)]
pub struct Bounds {
    pub max_threads: Option<[u32; 3]>,
    pub required_threads: Option<[u32; 3]>,
    /// The blocks that must fit on one multiprocessor.
    pub min_blocks: Option<u32>,
    pub max_registers: Option<u32>,
    pub required_cluster: Option<[u32; 3]>,
    pub max_cluster: Option<u32>,
    pub explicit_cluster: bool,
}

pub enum Statement<'a> {
    Declare(Variable<'a>),
    Label(&'a str, u32),
    /// `name: .branchtargets labels`, and its line.
    Targets(&'a str, Vec<&'a str>, u32),
    Scope(Vec<Statement<'a>>),
    Instruction(Instruction<'a>),
}

pub struct Variable<'a> {
    pub name: &'a str,
    /// Absent for a register.
    pub space: Option<Space>,
    pub ty: Type,
    /// The length of a vector, or 1.
    pub vector: u32,
    /// The `N` of `name<N>`.
    pub range: Option<u32>,
    /// The number of scalars.
    pub elements: u64,
    pub align: u64,
    pub is_extern: bool,
    /// The initialised scalars, by index.
    pub init: Vec<(u64, Operand<'a>)>,
    pub line: u32,
}

impl Variable<'_> {
    pub fn bytes(&self) -> u64 {
        self.elements.saturating_mul(self.ty.bytes() as u64)
    }
}

pub struct Instruction<'a> {
    pub guard: Option<Operand<'a>>,
    pub opcode: &'a str,
    pub modifiers: Vec<&'a str>,
    pub operands: Vec<Operand<'a>>,
    pub place: Place,
}

/// Where an instruction is written.
#[derive(Clone, Copy, Default)]
pub struct Place {
    /// Its bytes in the PTX text.
    pub span: (u32, u32),
    pub line: u32,
    /// The file and line of the last `.loc`.
    pub loc: Option<(u32, u32)>,
}

pub enum Operand<'a> {
    /// A register, variable or label, as in `%tid.x` or `table+8`.
    Name {
        name: &'a str,
        component: Option<&'a str>,
        offset: i64,
    },
    Int(i64),
    /// A `0f` literal.
    Single(u32),
    Double(f64),
    /// `generic(variable)`, in an initialiser.
    Generic(&'a str, i64),
    /// `!p`.
    Not(Box<Operand<'a>>),
    /// `d|p`.
    Pair(Box<[Operand<'a>; 2]>),
    /// `{a, b}`.
    Vector(Vec<Operand<'a>>),
    /// `[a]`.
    Address(Vec<Operand<'a>>),
    /// `(a, b)`, in a call.
    List(Vec<Operand<'a>>),
}
