//! Expands the spelling of a row, whose syntax [`isa`](super) describes, for one call.

use std::borrow::Cow;

use super::operand::{Operand, type_name};
use crate::Memory;

/// A part of an instruction's text.
pub(super) enum Piece {
    Text(Cow<'static, str>),
    /// The registers of the operand at an index, and whether they are in braces.
    Registers(usize, bool),
}

/// The parameters of a call and then its results, by name. One that is not given is `None`.
pub(super) struct Operands(pub Vec<(&'static str, Option<Operand>)>);

impl Operands {
    pub fn index(&self, name: &str) -> usize {
        let index = self.0.iter().position(|it| it.0 == name);
        index.unwrap_or_else(|| panic!("a row of the table has no `{name}`"))
    }

    pub fn get(&self, name: &str) -> Option<&Operand> {
        self.0[self.index(name)].1.as_ref()
    }

    /// Whether a test in the syntax of spellings holds, such as `ftz?` or `mode=tile`.
    pub fn holds(&self, test: &str) -> bool {
        self.field(test).is_some()
    }

    /// The value of an immediate.
    pub fn integer(&self, name: &str) -> Option<i64> {
        self.get(name)?.text.as_ref()?.parse().ok()
    }

    /// The number of registers of a list, which is 0 if it is not given.
    pub fn len(&self, name: &str) -> usize {
        self.get(name).map_or(0, |it| it.types.len())
    }

    /// Appends the pieces of a spelling, up to its end or to the `/` or `>` that ends its group.
    /// Returns the first `{}` that stands for nothing.
    pub fn expand(&self, rest: &mut &'static str, pieces: &mut Vec<Piece>) -> Option<&'static str> {
        let mut missing = None;
        loop {
            let (text, tail) =
                rest.split_at(rest.find(['{', '}', '<', '/', '>']).unwrap_or(rest.len()));
            pieces.push(Piece::Text(text.into()));
            *rest = tail;
            if tail.starts_with("{{") || tail.starts_with("}}") {
                pieces.push(Piece::Text(tail[..1].into()));
                *rest = &tail[2..];
            } else if let Some(tail) = tail.strip_prefix('{') {
                let field;
                (field, *rest) = tail.split_once('}').expect("a spelling closes its braces");
                match self.field(field) {
                    Some(piece) => pieces.push(piece),
                    None => missing = missing.or(Some(field)),
                }
            } else if tail.starts_with('<') {
                self.expand_group(rest, pieces);
            } else {
                return missing;
            }
        }
    }

    fn expand_group(&self, rest: &mut &'static str, pieces: &mut Vec<Piece>) {
        let mut is_chosen = false;
        while !rest.starts_with('>') {
            let start = pieces.len();
            *rest = rest.strip_prefix(['<', '/']).expect("a spelling closes its groups");
            match self.expand(rest, pieces) {
                None if !is_chosen => is_chosen = true,
                _ => pieces.truncate(start),
            }
        }
        *rest = &rest[1..];
    }

    /// What the text between a pair of braces stands for.
    fn field(&self, field: &str) -> Option<Piece> {
        let nothing = Piece::Text("".into());
        if let Some(name) = field.strip_suffix('?') {
            return self.get(name).map(|_| nothing);
        } else if let Some((field, choices)) = field.split_once('=') {
            let Piece::Text(text) = self.field(field)? else { return None };
            return choices.split(',').any(|it| it == text).then_some(nothing);
        }
        let (name, attribute) = field.split_once('.').unwrap_or((field, ""));
        let operand = self.get(name)?;
        let (count, first) = (operand.types.len(), operand.types.first());
        let is_remote = operand.memory == Some(Memory::Cluster);
        Some(Piece::Text(match attribute {
            "" if let Some(text) = &operand.text => text.clone().into(),
            "" => return Some(Piece::Registers(self.index(name), count > 1)),
            "braced" => return Some(Piece::Registers(self.index(name), true)),
            "type" => type_name(first?.dtype).into(),
            "bits" => first?.bits().to_string().into(),
            "sign" if first?.dtype.is_float() => "f".into(),
            "sign" => if first?.dtype.is_signed() { "s" } else { "u" }.into(),
            "len" => count.to_string().into(),
            "vector" => (count > 1).then(|| format!("v{count}"))?.into(),
            "space" if operand.memory == Some(Memory::Global) => "global".into(),
            "space" => if is_remote { "shared::cluster" } else { "shared" }.into(),
            "scope" => if is_remote { "cluster" } else { "cta" }.into(),
            _ => panic!("a spelling has no attribute `{attribute}`"),
        }))
    }
}
