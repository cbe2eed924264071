//! Branches, calls, and the instructions that do nothing here.

use std::slice::from_ref;

use super::Decoder;
use super::scope::{Scope, Symbol};
use crate::error::{Error, ErrorKind, Result, ensure};
use crate::program::{Op, Reg};
use crate::syntax::{Function, Operand, Variable};
use crate::types::Type;

/// The results and the arguments of a call.
pub type Lists<'a> = [&'a [Operand<'a>]; 2];

/// How many scopes may be open at a call.
const MAX_OPEN_SCOPES: usize = 128;

impl<'a> Decoder<'_, 'a> {
    pub fn name(&mut self) -> Result<&'a str> {
        match *self.next()? {
            Operand::Name { name, component: None, offset: 0 } => Ok(name),
            _ => Err(Error::invalid("expected a name")),
        }
    }

    pub fn control(&mut self) -> Result<()> {
        self.flag("uni");
        let op = match (self.opcode(), &self.builder.frames[..]) {
            ("trap", _) => Op::Fail(Error::new(ErrorKind::Trap, "the kernel trapped")),
            ("ret", [_, .., callee]) => Op::Branch(callee.end),
            ("ret" | "exit", _) => Op::Exit,
            _ => {
                let name = self.name()?;
                Op::Branch(self.builder.label(name)?)
            }
        };
        self.emit(op)
    }

    /// Fences, prefetches and the like. Threads take turns and launches do not overlap, so these
    /// have nothing to do.
    pub fn hint(&mut self) -> Result<()> {
        self.ignore(|_| true);
        if self.opcode() == "createpolicy" {
            let dst = self.dst(Type::U64)?;
            self.copy(dst, Reg::ZERO);
        }
        while !self.remaining().is_empty() {
            self.next()?;
        }
        Ok(())
    }

    fn list(&mut self) -> Result<&'a [Operand<'a>]> {
        let items = match self.remaining().first() {
            Some(Operand::List(items)) => &items[..],
            Some(x @ (Operand::Int(_) | Operand::Single(_) | Operand::Double(_))) => from_ref(x),
            _ => return Ok(&[]),
        };
        self.next().map(|_| items)
    }

    /// The place in local memory of a call's `.param` variable, and its size.
    fn argument(&mut self, operand: &'a Operand<'a>) -> Result<(u64, u64)> {
        if let Operand::Name { name, .. } = operand
            && let Symbol::Argument(address, bytes) = self.builder.lookup(name)?
        {
            return Ok((address, bytes));
        }
        Err(Error::unsupported("an argument here that is not a `.param` variable"))
    }

    pub fn call(&mut self) -> Result<()> {
        self.flag("uni");
        let (results, callee) = (self.list()?, self.remaining().first());
        let (name, arguments) = (self.name()?, self.list()?);
        if let Some(pointer) = callee
            && self.register(pointer)?.is_some()
        {
            return self.call_through(pointer, [results, arguments]);
        }
        let op = match (self.builder.module.functions.get(name), name, arguments) {
            (Some((function, _)), ..) if !function.is_entry => {
                return self.inline(function, [results, arguments]);
            }
            (None, "vprintf", [format, arguments]) => Op::Print {
                format: self.argument(format)?.0,
                arguments: self.argument(arguments)?.0,
                result: results.first().map(|it| self.argument(it)).transpose()?.map(|it| it.0),
            },
            (None, "__assertfail", [message, ..]) => {
                Op::AssertFail { message: self.argument(message)?.0 }
            }
            _ => return Err(Error::unsupported(format_args!("a call of `{name}`"))),
        };
        self.emit(op)
    }

    pub fn inline(
        &mut self,
        function: &'a Function<'a>,
        [results, arguments]: Lists<'a>,
    ) -> Result<()> {
        let name = function.name;
        self.builder.refuse_recursion(function)?;
        let is_shallow = self.builder.scopes.len() <= MAX_OPEN_SCOPES;
        ensure!(is_shallow, unsupported, "calls that nest this deeply");
        let counts = (results.len(), arguments.len());
        let wanted = (function.results.len(), function.params.len());
        ensure!(counts == wanted, invalid, "the call does not match `{name}`");
        let after = self.branch_around();
        let mut scope = Scope::default();
        for (formal, actual) in function.params.iter().zip(arguments) {
            if let Some(reg) = self.bind(&mut scope, formal, actual)? {
                let value = self.read(actual, formal.ty)?;
                self.copy(reg, value);
            }
        }
        self.flush();
        let mut returned = Vec::new();
        for (formal, actual) in function.results.iter().zip(results) {
            if let Some(reg) = self.bind(&mut scope, formal, actual)? {
                returned.push((self.write(actual, formal.ty)?, reg));
            }
        }
        self.builder.function(function, scope)?;
        returned.into_iter().for_each(|(dst, src)| self.copy(dst, src));
        self.flush();
        self.builder.place_label(after);
        Ok(())
    }

    /// Turns the guard into a branch: the threads that fail it go to a new label, which the caller
    /// places.
    pub fn branch_around(&mut self) -> u32 {
        let after = self.builder.new_label();
        if let Some((predicate, wanted)) = self.guard.take() {
            self.builder.push(
                Some((predicate, !wanted)),
                Op::Branch(after),
                self.instruction.place,
            );
        }
        after
    }

    /// Declares a callee's parameter. One in `.param` space is the caller's variable; one in `.reg`
    /// space gets a new register, which is returned.
    fn bind(
        &mut self,
        scope: &mut Scope<'a>,
        formal: &'a Variable<'a>,
        actual: &'a Operand<'a>,
    ) -> Result<Option<Reg>> {
        if formal.space.is_some() {
            let (address, bytes) = self.argument(actual)?;
            scope.define(formal.name, Symbol::Argument(address, bytes))?;
            return Ok(None);
        }
        self.require(formal.vector == 1)?;
        let reg = self.builder.new_registers(1)?;
        scope.define(formal.name, Symbol::Register(reg, formal.ty, 1))?;
        Ok(Some(reg))
    }
}
