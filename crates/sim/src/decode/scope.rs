//! Resolves the names of registers, variables and labels.

use rustc_hash::FxHashMap;

use super::{Builder, data};
use crate::error::{Error, Result, ensure};
use crate::program::Reg;
use crate::syntax::Variable;
use crate::types::{Space, Type};

const MAX_STATIC_SHARED: u64 = 48 << 10;
const MAX_LOCAL: u64 = 512 << 10;

#[derive(Clone, Copy)]
pub enum Symbol<'a> {
    /// The first of some consecutive registers; more than one make a vector.
    Register(Reg, Type, u32),
    Variable(Space, u64),
    /// A `.param` variable of a call, at this address in local memory and of this many bytes.
    Argument(u64, u64),
    /// An `.extern .shared` array.
    DynamicShared,
    Label(u32),
    /// The labels of a `.branchtargets` list.
    Targets(&'a [&'a str]),
}

#[derive(Default)]
pub struct Scope<'a> {
    names: FxHashMap<&'a str, Symbol<'a>>,
    /// Declarations such as `%r<100>`, whose registers get a place when they are first used.
    ranges: FxHashMap<&'a str, &'a Variable<'a>>,
}

impl<'a> Scope<'a> {
    pub fn define(&mut self, name: &'a str, symbol: Symbol<'a>) -> Result<()> {
        ensure!(self.names.insert(name, symbol).is_none(), invalid, "`{name}` is declared twice");
        Ok(())
    }

    fn range_of(&self, name: &str) -> Option<&'a Variable<'a>> {
        let digits = name.bytes().rev().take_while(u8::is_ascii_digit).take(10).count();
        (name.len() - digits..name.len()).find_map(|split| {
            let (prefix, index) = name.split_at(split);
            let variable = *self.ranges.get(prefix)?;
            (index.parse::<u32>().ok()? < variable.range?).then_some(variable)
        })
    }
}

impl<'a> Builder<'a> {
    pub fn declare(&mut self, variable: &'a Variable<'a>) -> Result<()> {
        let scope = self.scopes.len() - 1;
        if variable.range.is_some() {
            self.scopes[scope].ranges.insert(variable.name, variable);
            return Ok(());
        }
        let symbol = self.allocate(variable)?;
        self.scopes[scope].define(variable.name, symbol)
    }

    pub fn allocate(&mut self, variable: &Variable) -> Result<Symbol<'a>> {
        let mut local =
            || data::place(&mut self.program.local, variable, MAX_LOCAL, "local memory");
        Ok(match variable.space {
            Some(Space::Local) => Symbol::Variable(Space::Local, local()?),
            Some(Space::Param) => Symbol::Argument(local()?, variable.bytes()),
            None => {
                Symbol::Register(self.new_registers(variable.vector)?, variable.ty, variable.vector)
            }
            Some(Space::Shared) if variable.is_extern => {
                self.dynamic_align = self.dynamic_align.max(variable.align);
                Symbol::DynamicShared
            }
            Some(Space::Shared) => {
                let size = &mut self.program.static_shared;
                let at = data::place(size, variable, MAX_STATIC_SHARED, "static shared memory")?;
                Symbol::Variable(Space::Shared, at)
            }
            Some(space) => match self.module.addresses.get(&data::key(variable)) {
                Some(&address) => Symbol::Variable(space, address),
                None => {
                    let name = variable.name;
                    return Err(Error::unsupported(format_args!("the external variable `{name}`")));
                }
            },
        })
    }

    pub fn find(&mut self, name: &'a str) -> Result<Option<Symbol<'a>>> {
        let outermost = self.frames.last().map_or(0, |frame| frame.scope);
        for scope in (outermost..self.scopes.len()).rev() {
            if let Some(&symbol) = self.scopes[scope].names.get(name) {
                return Ok(Some(symbol));
            }
            if let Some(variable) = self.scopes[scope].range_of(name) {
                let symbol = self.allocate(variable)?;
                self.scopes[scope].names.insert(name, symbol);
                return Ok(Some(symbol));
            }
        }
        if let Some(&symbol) = self.used.get(name) {
            return Ok(Some(symbol));
        }
        if let Some(&(_, address)) = self.module.functions.get(name) {
            return Ok(Some(Symbol::Variable(Space::Generic, address)));
        }
        let Some(variable) = self.module.variables.get(name) else { return Ok(None) };
        let symbol = self.allocate(variable)?;
        self.used.insert(name, symbol);
        Ok(Some(symbol))
    }

    pub fn lookup(&mut self, name: &'a str) -> Result<Symbol<'a>> {
        self.find(name)?.ok_or_else(|| Error::invalid(format!("`{name}` is not declared")))
    }

    pub fn label(&mut self, name: &'a str) -> Result<u32> {
        match self.lookup(name)? {
            Symbol::Label(label) => Ok(label),
            _ => Err(Error::invalid(format!("`{name}` is not a label"))),
        }
    }
}
