//! Branches and calls whose target is in a register. Each becomes a test for every possible target.

use super::control::Lists;
use super::scope::Symbol;
use super::{Decoder, Globals};
use crate::error::{Error, Result};
use crate::program::{Op, Reg};
use crate::syntax::{Function, Operand, Source, Statement, Variable};
use crate::types::Type;

/// The address of a module's first function. No memory is there.
const FIRST_FUNCTION: u64 = 0x7e05 << 48;

/// The functions that a module defines, with their addresses.
pub fn defined<'a>(source: &'a Source<'a>) -> impl Iterator<Item = (&'a Function<'a>, u64)> {
    let functions = source.functions.iter().filter(|function| function.body.is_some());
    functions.zip((FIRST_FUNCTION..).step_by(16))
}

impl<'a> Globals<'a> {
    /// The functions that an initialiser or a `mov` takes the address of.
    fn address_taken(&self) -> &[(&'a Function<'a>, u64)] {
        self.address_taken.get_or_init(|| {
            let mut operands: Vec<&Operand> = Vec::new();
            let initialiser = |variable: &'a Variable<'a>| variable.init.iter().map(|(_, x)| x);
            operands.extend(self.source.variables.iter().flat_map(initialiser));
            for (function, _) in defined(self.source) {
                function.visit(&mut |statement| match statement {
                    Statement::Declare(variable) => operands.extend(initialiser(variable)),
                    Statement::Instruction(it) if it.opcode == "mov" => {
                        operands.extend(&it.operands);
                    }
                    _ => {}
                });
            }
            let named = operands.into_iter().filter_map(|operand| match operand {
                Operand::Name { name, .. } => self.functions.get(name).copied(),
                _ => None,
            });
            let mut found: Vec<_> = named.filter(|(function, _)| !function.is_entry).collect();
            found.sort_by_key(|&(_, address)| address);
            found.dedup_by_key(|&mut (_, address)| address);
            found
        })
    }
}

impl<'a> Decoder<'_, 'a> {
    /// Goes to `label` if the comparison of `value` with `constant` for equality gives `wanted`.
    fn branch_on(&mut self, value: (Reg, Type), constant: u64, wanted: bool, label: u32) {
        let mask = value.1.int().mask;
        self.step(Reg::TEMPORARY, &[value.0], move |[x, ..]| (x & mask == constant).into());
        self.flush();
        let guard = Some((Reg::TEMPORARY, wanted));
        self.builder.push(guard, Op::Branch(label), self.instruction.place);
    }

    /// Ends a list of targets with a fault for the threads that none takes, and places `after`.
    fn fail_otherwise(&mut self, message: impl Into<String>, after: u32) -> Result<()> {
        self.emit(Op::Fail(Error::illegal(message)))?;
        self.flush();
        self.builder.place_label(after);
        Ok(())
    }

    /// A source in a register that no temporary overwrites.
    fn kept(&mut self, operand: &'a Operand<'a>, ty: Type) -> Result<(Reg, Type)> {
        let (kept, value) = (self.builder.new_registers(1)?, self.read(operand, ty)?);
        self.copy(kept, value);
        Ok((kept, ty))
    }

    /// `brx.idx`.
    pub fn jump_table(&mut self) -> Result<()> {
        self.flags(&["idx"])?;
        self.flag("uni");
        let (index, name) = (self.next()?, self.name()?);
        let Symbol::Targets(labels) = self.builder.lookup(name)? else {
            return Err(Error::invalid(format!("`{name}` is not a `.branchtargets` list")));
        };
        self.builder.module.spend(labels.len(), labels.iter().map(|label| label.len()).sum())?;
        let after = self.branch_around();
        let index = self.kept(index, Type::U32)?;
        for (i, name) in (0..).zip(labels) {
            let label = self.builder.label(name)?;
            self.branch_on(index, i, true, label);
        }
        self.fail_otherwise(format!("the index is not below {}", labels.len()), after)
    }

    /// Whether a function takes or gives as many bytes in each place as a call does.
    fn agree(&mut self, formal: &[Variable], actual: &'a [Operand<'a>]) -> Result<bool> {
        let mut agree = formal.len() == actual.len();
        for (formal, actual) in formal.iter().zip(actual) {
            let passed = match actual {
                Operand::Name { name, .. } => self.builder.find(name)?,
                _ => None,
            };
            agree &= match passed {
                Some(Symbol::Argument(_, bytes)) => {
                    formal.space.is_some() && formal.bytes() == bytes
                }
                Some(Symbol::Register(_, ty, _)) => {
                    formal.space.is_none() && formal.ty.bits == ty.bits
                }
                _ => formal.space.is_none(),
            };
        }
        Ok(agree)
    }

    /// A call of the function whose address is in `pointer`.
    pub fn call_through(&mut self, pointer: &'a Operand<'a>, lists: Lists<'a>) -> Result<()> {
        // The prototype or the list of targets tells nothing that the call does not.
        self.name()?;
        let [results, arguments] = lists;
        let (module, place) = (self.builder.module, self.instruction.place);
        let after = self.branch_around();
        let pointer = self.kept(pointer, Type::U64)?;
        for &(function, address) in module.address_taken() {
            module.spend(1, (place.span.1 - place.span.0) as usize)?;
            if !self.agree(&function.results, results)?
                || !self.agree(&function.params, arguments)?
            {
                continue;
            }
            let next = self.builder.new_label();
            self.branch_on(pointer, address, false, next);
            match self.builder.refuse_recursion(function) {
                Ok(()) => {
                    self.inline(function, lists)?;
                    self.builder.push(None, Op::Branch(after), place);
                }
                Err(error) => self.builder.push(None, Op::Fail(error), place),
            }
            self.builder.place_label(next);
        }
        self.fail_otherwise("the pointer is not to a function with these parameters", after)
    }
}
