//! Declarations of variables, registers and parameters.

use super::lexer::Lexer;
use super::operand::deeper;
use super::{Operand, Variable};
use crate::error::{Error, Result, ensure};
use crate::types::{Space, Type};

pub fn is_space(name: &str) -> bool {
    name == "reg" || Space::from_name(name).is_some()
}

pub fn unknown(directive: &str) -> Error {
    Error::unsupported(format_args!("`.{directive}` here"))
}

impl<'a> Lexer<'a> {
    pub fn parameters(&mut self) -> Result<Vec<Variable<'a>>> {
        if !self.eat_symbol("(")? {
            return Ok(Vec::new());
        }
        self.list(")", |lexer| {
            let Some(space @ ("param" | "reg")) = lexer.dot()? else {
                return Err(Error::invalid("a parameter starts with `.param` or `.reg`"));
            };
            let kind = lexer.variable_kind(space, false)?;
            lexer.declarator(&kind)
        })
    }

    pub fn variables(&mut self, space: &str, is_extern: bool) -> Result<Vec<Variable<'a>>> {
        let kind = self.variable_kind(space, is_extern)?;
        let variables = self.separated(|lexer| lexer.declarator(&kind))?;
        self.expect(";")?;
        Ok(variables)
    }

    fn alignment(&mut self) -> Result<u32> {
        let bytes = self.count()?;
        ensure!(bytes.is_power_of_two(), invalid, "an alignment must be a power of two");
        Ok(bytes)
    }

    /// What the variables of one declaration share, as a variable without a name.
    fn variable_kind(&mut self, space: &str, is_extern: bool) -> Result<Variable<'a>> {
        let (mut ty, mut vector, mut align, mut is_pointer) = (None, 1, 1, false);
        while let Some(word) = self.dot()? {
            match word {
                // After `.ptr` it describes what is pointed at.
                "align" if is_pointer => self.alignment().map(drop)?,
                "align" => align = self.alignment()?,
                "v2" => vector = 2,
                "v4" => vector = 4,
                "ptr" => is_pointer = true,
                _ if is_pointer && is_space(word) => {}
                _ => ty = Some(Type::from_name(word).ok_or_else(|| unknown(word))?),
            }
        }
        let ty = ty.ok_or_else(|| self.expected("a type"))?;
        Ok(Variable {
            name: "",
            space: Space::from_name(space),
            ty,
            vector,
            range: None,
            elements: vector.into(),
            align: align.max(ty.bytes() as u32 * vector).into(),
            is_extern,
            init: Vec::new(),
            line: self.line,
        })
    }

    fn declarator(&mut self, kind: &Variable<'a>) -> Result<Variable<'a>> {
        let mut variable = Variable { name: self.name()?, init: Vec::new(), ..*kind };
        if self.eat_symbol("<")? {
            variable.range = Some(self.count()?);
            self.expect(">")?;
        }
        let mut extents = Vec::new();
        while self.eat_symbol("[")? {
            deeper(extents.len() as u32)?;
            extents.push(match self.operands("]", 0)?[..] {
                [] => 0,
                [Operand::Int(extent @ 0..)] => extent as u64,
                _ => return Err(Error::invalid("an array's extent must be a number")),
            });
        }
        if kind.vector > 1 {
            extents.push(kind.vector.into());
        }
        if self.eat_symbol("=")? {
            let value = self.operand(0)?;
            if let (Some(first @ 0), Operand::Vector(items)) = (extents.first_mut(), &value) {
                *first = items.len() as u64;
            }
            flatten(value, &extents, 0, &mut variable.init)?;
        }
        variable.elements = product(&extents);
        Ok(variable)
    }
}

fn product(extents: &[u64]) -> u64 {
    extents.iter().fold(1, |all, &extent| all.saturating_mul(extent))
}

/// Lists the scalars of a nested initialiser, each with its index in the array.
fn flatten<'a>(
    value: Operand<'a>,
    extents: &[u64],
    index: u64,
    scalars: &mut Vec<(u64, Operand<'a>)>,
) -> Result<()> {
    match (value, extents) {
        (Operand::Vector(items), [extent, inner @ ..]) if items.len() as u64 <= *extent => {
            for (i, item) in (0u64..).zip(items) {
                let index = index.saturating_add(i.saturating_mul(product(inner)));
                flatten(item, inner, index, scalars)?;
            }
        }
        (Operand::Vector(_), _) | (_, [_, ..]) => {
            return Err(Error::invalid("the initialiser does not fit the variable"));
        }
        (scalar, []) => scalars.push((index, scalar)),
    }
    Ok(())
}
