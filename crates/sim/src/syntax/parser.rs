//! Directives and statements.

use super::declaration::{is_space, unknown};
use super::lexer::{Lexer, Token};
use super::operand::deeper;
use super::{Function, Instruction, Place, Source, Statement};
use crate::device::Target;
use crate::error::{Error, Result, ensure};

pub const MAX_TEXT: usize = 256 << 20;

pub fn parse(text: &str) -> Result<Source<'_>> {
    ensure!(text.len() <= MAX_TEXT, unsupported, "more than 256 MB of PTX");
    let mut parser = Parser { lexer: Lexer::new(text), files: Vec::new(), loc: None };
    parser.module().map_err(|error| {
        let error = error.at_line(parser.lexer.line);
        let file = |index| parser.files.iter().find(|(known, _)| *known == index);
        match parser.loc.and_then(|(index, line)| Some((file(index)?, line))) {
            Some(((_, file), line)) => error.at(format_args!("{file}:{line}")),
            None => error,
        }
    })
}

struct Parser<'a> {
    lexer: Lexer<'a>,
    files: Vec<(u32, String)>,
    loc: Option<(u32, u32)>,
}

impl<'a> Parser<'a> {
    fn module(&mut self) -> Result<Source<'a>> {
        self.lexer.advance()?;
        let target = self.header()?;
        let (mut variables, mut functions) = (Vec::new(), Vec::new());
        let mut is_extern = false;
        while self.lexer.token != Token::End {
            match self.lexer.dot()?.ok_or_else(|| self.lexer.expected("a directive"))? {
                "visible" | "weak" | "common" => continue,
                "extern" => {
                    is_extern = true;
                    continue;
                }
                "address_size" => match self.lexer.count()? {
                    64 => {}
                    bits => return Err(Error::unsupported(format_args!("{bits}-bit addresses"))),
                },
                "section" => self.lexer.skip_past("}")?,
                kind @ ("entry" | "func") => functions.push(self.function(kind == "entry")?),
                space if is_space(space) => {
                    variables.extend(self.lexer.variables(space, is_extern)?)
                }
                other => self.annotation(other)?,
            }
            is_extern = false;
        }
        Ok(Source { target, files: std::mem::take(&mut self.files), variables, functions })
    }

    fn header(&mut self) -> Result<Target> {
        let lexer = &mut self.lexer;
        lexer.expect_token(Token::Dot("version"))?;
        lexer.primary(0)?;
        lexer.expect_token(Token::Dot("target"))?;
        let name = lexer.separated(Lexer::name)?[0];
        Target::from_name(name).ok_or_else(|| Error::invalid(format!("`{name}` is not a target")))
    }

    /// A directive that changes nothing in how the code runs.
    fn annotation(&mut self, directive: &str) -> Result<()> {
        let lexer = &mut self.lexer;
        match directive {
            "pragma" | "callprototype" | "calltargets" => lexer.skip_past(";")?,
            "file" => {
                let index = lexer.count()?;
                let Token::Text(name) = lexer.token else { return Err(lexer.expected("a string")) };
                lexer.advance()?;
                self.files.push((index, name.replace("\\\"", "\"").replace("\\\\", "\\")));
                while lexer.eat_symbol(",")? {
                    lexer.primary(0)?;
                }
            }
            "loc" => {
                let (file, line, _column) = (lexer.count()?, lexer.count()?, lexer.count()?);
                self.loc = (line != 0).then_some((file, line));
                while lexer.eat_symbol(",")? {
                    if lexer.name()? == "inlined_at" {
                        (0..3).try_for_each(|_| lexer.count().map(drop))?;
                    } else {
                        lexer.operand(0)?;
                    }
                }
            }
            _ => return Err(unknown(directive)),
        }
        Ok(())
    }

    fn function(&mut self, is_entry: bool) -> Result<Function<'a>> {
        let (start, results) = (self.lexer.start, self.lexer.parameters()?);
        let name = self.lexer.name()?;
        let params = self.lexer.parameters()?;
        let mut function = Function { name, is_entry, results, params, ..Function::default() };
        self.loc = None;
        while let Some(directive) = self.lexer.dot()? {
            let bounds = &mut function.bounds;
            match directive {
                "maxntid" => bounds.max_threads = Some(self.extents()?),
                "reqntid" => bounds.required_threads = Some(self.extents()?),
                "minnctapersm" | "maxnctapersm" => bounds.min_blocks = Some(self.lexer.count()?),
                "maxnreg" => bounds.max_registers = Some(self.lexer.count()?),
                "reqnctapercluster" => bounds.required_cluster = Some(self.extents()?),
                "maxclusterrank" => bounds.max_cluster = Some(self.lexer.count()?),
                "explicitcluster" => bounds.explicit_cluster = true,
                "noreturn" => {}
                other => self.annotation(other)?,
            }
        }
        if self.lexer.eat_symbol("{")? {
            function.body = Some(self.statements(0)?);
        } else {
            self.lexer.expect(";")?;
        }
        Ok(Function { bytes: self.lexer.start - start, ..function })
    }

    fn extents(&mut self) -> Result<[u32; 3]> {
        let mut extents = [self.lexer.count()?, 1, 1];
        for extent in &mut extents[1..] {
            if self.lexer.eat_symbol(",")? {
                *extent = self.lexer.count()?;
            }
        }
        Ok(extents)
    }

    /// The statements of a scope whose `{` has been read.
    fn statements(&mut self, depth: u32) -> Result<Vec<Statement<'a>>> {
        let mut statements = Vec::new();
        while !self.lexer.eat_symbol("}")? {
            if self.lexer.eat_symbol("{")? {
                statements.push(Statement::Scope(self.statements(deeper(depth)?)?));
            } else if let Some(mut directive) = self.lexer.dot()? {
                let is_extern = directive == "extern";
                if is_extern {
                    directive = self.lexer.dot()?.unwrap_or(directive);
                }
                if is_space(directive) {
                    let variables = self.lexer.variables(directive, is_extern)?;
                    statements.extend(variables.into_iter().map(Statement::Declare));
                } else {
                    self.annotation(directive)?;
                }
            } else if !self.lexer.eat_symbol(";")? {
                statements.push(self.instruction_or_label()?);
            }
        }
        Ok(statements)
    }

    fn instruction_or_label(&mut self) -> Result<Statement<'a>> {
        let lexer = &mut self.lexer;
        let (start, line) = (lexer.start as u32, lexer.line);
        let guard = lexer.eat_symbol("@")?.then(|| lexer.primary(0)).transpose()?;
        let Token::Name(opcode) = lexer.token else { return Err(lexer.expected("an instruction")) };
        lexer.advance()?;
        if guard.is_none() && lexer.eat_symbol(":")? {
            if !lexer.eat(Token::Dot("branchtargets"))? {
                return Ok(Statement::Label(opcode, line));
            }
            let labels = lexer.separated(Lexer::name)?;
            return lexer.expect(";").map(|()| Statement::Targets(opcode, labels, line));
        }
        let modifiers = std::iter::from_fn(|| lexer.dot().transpose()).collect::<Result<_>>()?;
        let mut operands = Vec::new();
        while lexer.token != Token::Symbol(";") {
            if !operands.is_empty() && !lexer.eat_symbol(",")? {
                return Err(lexer.expected("`,` or `;`"));
            }
            operands.push(lexer.operand(0)?);
        }
        let place = Place { span: (start, lexer.start as u32), line, loc: self.loc };
        lexer.advance()?;
        Ok(Statement::Instruction(Instruction { guard, opcode, modifiers, operands, place }))
    }
}
