//! TOML values that know their lines.

use std::ops::Range;
use std::path::Path;

use ferrocute_aot::unknown_word;
use itertools::Itertools;
use toml::Spanned;
use toml::de::{DeTable, DeValue};

use super::Error;

/// A file that is being read.
pub(super) struct Document<'a> {
    pub path: &'a Path,
    text: &'a str,
    /// The offset of each line's end.
    ends: Vec<usize>,
}

/// A value, with the key that messages call it by.
#[derive(Clone, Copy)]
pub(super) struct Node<'a> {
    document: &'a Document<'a>,
    pub key: &'a str,
    spanned: &'a Spanned<DeValue<'a>>,
}

/// The entries of a table, in the order in which they are written, with their keys' lines.
pub(super) struct Table<'a>(pub Vec<(usize, Node<'a>)>);

impl<'a> Document<'a> {
    pub fn new(path: &'a Path, text: &'a str) -> Self {
        Document { path, text, ends: text.match_indices('\n').map(|it| it.0).collect() }
    }

    fn line(&self, span: Range<usize>) -> usize {
        1 + self.ends.partition_point(|&end| end < span.start)
    }

    pub fn fault(&self, line: usize, problem: impl ToString) -> Error {
        Error::Manifest { path: self.path.to_owned(), line, problem: problem.to_string() }
    }

    pub fn parse(&self) -> Result<Spanned<DeValue<'a>>, Error> {
        let table = DeTable::parse(self.text).map_err(|error| {
            let problem = format!("not valid TOML: {}", error.message());
            self.fault(error.span().map_or(1, |span| self.line(span)), problem)
        })?;
        Ok(Spanned::new(0..0, DeValue::Table(table.into_inner())))
    }

    pub fn root(&'a self, spanned: &'a Spanned<DeValue<'a>>) -> Node<'a> {
        Node { document: self, key: "the manifest", spanned }
    }
}

impl<'a> Node<'a> {
    pub fn value(self) -> &'a DeValue<'a> {
        self.spanned.get_ref()
    }

    pub fn line(self) -> usize {
        self.document.line(self.spanned.span())
    }

    pub fn fault(self, problem: impl ToString) -> Error {
        self.document.fault(self.line(), problem)
    }

    /// A fault at an offset in this string, which may have several lines.
    pub fn fault_within(self, offset: usize, problem: impl ToString) -> Error {
        let source = self.document.text.get(self.spanned.span()).unwrap_or_default();
        let before = self.value().as_str().and_then(|text| text.get(..offset)).unwrap_or_default();
        // A line break just after the opening quotes is not part of the string.
        let skipped = source.starts_with("\"\"\"\n") || source.starts_with("'''\n");
        let lines = before.matches('\n').count() + usize::from(skipped);
        self.document.fault(self.line() + lines.min(source.matches('\n').count()), problem)
    }

    pub fn mismatch(self, expected: &str) -> Error {
        let (key, kind) = (self.key.escape_debug(), self.value().type_str());
        self.fault(format!("expected {expected} for `{key}`, but found a TOML {kind}"))
    }

    pub fn text(self) -> Result<&'a str, Error> {
        self.value().as_str().ok_or_else(|| self.mismatch("a string"))
    }

    /// The one of some named things that this string names.
    pub fn choose<T: Copy>(self, what: &str, known: &[(&str, T)]) -> Result<T, Error> {
        let word = self.text()?;
        let found = known.iter().find(|it| it.0 == word).map(|it| it.1);
        found.ok_or_else(|| self.fault(unknown_word(what, word, known.iter().map(|it| it.0))))
    }

    pub fn items(self) -> Result<Vec<Node<'a>>, Error> {
        let items = self.value().as_array().ok_or_else(|| self.mismatch("an array"))?;
        Ok(items.iter().map(|spanned| Node { spanned, ..self }).collect())
    }

    /// The items of an array that has some.
    pub fn some_items(self) -> Result<Vec<Node<'a>>, Error> {
        let items = Some(self.items()?).filter(|items| !items.is_empty());
        items.ok_or_else(|| self.fault(format!("`{}` is empty", self.key)))
    }

    /// A table with any keys.
    pub fn entries(self) -> Result<Table<'a>, Error> {
        let table = self.value().as_table().ok_or_else(|| self.mismatch("a table"))?;
        let entries = table.iter().sorted_by_key(|it| it.0.span().start).map(|(key, spanned)| {
            (self.document.line(key.span()), Node { key: key.get_ref(), spanned, ..self })
        });
        Ok(Table(entries.collect()))
    }

    /// A table with no keys but these.
    pub fn table(self, what: &str, keys: &[&str]) -> Result<Table<'a>, Error> {
        let table = self.entries()?;
        match table.0.iter().find(|(_, node)| !keys.contains(&node.key)) {
            Some(&(line, node)) => {
                Err(self.document.fault(line, unknown_word(what, node.key, keys.iter().copied())))
            }
            None => Ok(table),
        }
    }
}

impl<'a> Table<'a> {
    pub fn get(&self, key: &str) -> Option<Node<'a>> {
        self.nodes().find(|node| node.key == key)
    }

    pub fn nodes(&self) -> impl Iterator<Item = Node<'a>> {
        self.0.iter().map(|it| it.1)
    }
}
