//! Reading static values from CuTe notation.

use std::str::FromStr;

use crate::error::{ensure, error};
use crate::tree::ShortVec;
use crate::{
    Basis, ComposedLayout, Coord, Index, IntTuple, Layout, LayoutError, MAX_DEPTH, Result, Step,
    Stride, Swizzle, Tile, Tiler, Tree,
};

/// The longest text that is parsed, in bytes.
const MAX_TEXT: usize = 1 << 16;

struct Parser<'a> {
    text: &'a str,
    rest: &'a str,
}

impl Parser<'_> {
    fn expected(&self, what: &str) -> LayoutError {
        let column = self.text[..self.text.len() - self.rest.len()].chars().count() + 1;
        let shown: String = self.text.chars().take(80).collect();
        error!(Syntax, "expected {what} at column {column} of {shown:?}")
    }

    fn eat(&mut self, token: &str) -> bool {
        self.rest = self.rest.trim_start();
        self.rest.strip_prefix(token).map(|rest| self.rest = rest).is_some()
    }

    fn expect(&mut self, token: &str) -> Result<()> {
        if self.eat(token) { Ok(()) } else { Err(self.expected(&format!("`{token}`"))) }
    }

    /// An integer, with or without the underscore that C++ prints before a static one.
    fn integer(&mut self) -> Result<i64> {
        self.eat("_");
        let digits = self.rest.strip_prefix('-').unwrap_or(self.rest);
        let after = digits.trim_start_matches(|c: char| c.is_ascii_digit());
        let number = &self.rest[..self.rest.len() - after.len()];
        let value = number.parse().map_err(|_| self.expected("a 64-bit integer"))?;
        self.rest = after;
        Ok(value)
    }

    fn keep(&mut self) -> bool {
        let marker = self.rest.trim_start().strip_prefix('_');
        let is_number = |rest: &str| rest.starts_with(|c: char| c == '-' || c.is_ascii_digit());
        self.eat("None") || (marker.is_some_and(|rest| !is_number(rest)) && self.eat("_"))
    }

    /// The modes of a tuple, if one starts here. A comma may follow the last.
    fn tuple<T>(
        &mut self,
        depth: usize,
        mut mode: impl FnMut(&mut Self) -> Result<Tree<T>>,
    ) -> Result<Option<Tree<T>>> {
        if !self.eat("(") {
            return Ok(None);
        }
        ensure!(depth < MAX_DEPTH, Limit, "tuples nest at most {MAX_DEPTH} deep");
        let mut modes = ShortVec::new();
        while !self.eat(")") {
            modes.push(mode(self)?);
            if !self.eat(",") {
                self.expect(")")?;
                break;
            }
        }
        Ok(Some(Tree::from_vec(modes)))
    }

    fn tree<T>(&mut self, depth: usize, leaf: fn(&mut Self) -> Result<T>) -> Result<Tree<T>> {
        match self.tuple(depth, |parser| parser.tree(depth + 1, leaf))? {
            Some(tuple) => Ok(tuple),
            None => leaf(self).map(Tree::Leaf),
        }
    }

    fn index(&mut self) -> Result<Index> {
        if self.keep() { Ok(Index::Keep) } else { self.integer().map(Index::At) }
    }

    fn step(&mut self) -> Result<Step> {
        let scale = self.integer()?;
        let mut path = ShortVec::new();
        while self.eat("@") {
            path.push(usize::try_from(self.integer()?).map_err(|_| self.expected("a mode"))?);
        }
        path.reverse();
        Ok(Step { scale, basis: Basis::new(&path)? })
    }

    fn layout(&mut self) -> Result<Layout> {
        let shape = self.tree(0, Self::integer)?;
        self.expect(":")?;
        Layout::new(shape, self.tree(0, Self::step)?)
    }

    fn tiler(&mut self, depth: usize) -> Result<Tiler> {
        let start = self.rest;
        let tiler = match self.tuple(depth, |parser| parser.tiler(depth + 1))? {
            Some(tuple) => tuple,
            None if self.keep() => Tree::Leaf(Tile::Keep),
            None => Tree::Leaf(Tile::Extent(self.integer()?)),
        };
        if !self.eat(":") {
            return Ok(tiler);
        }
        self.rest = start;
        self.layout().map(|layout| Tree::Leaf(Tile::Layout(layout)))
    }

    fn swizzle(&mut self) -> Result<Swizzle> {
        let mut after = |token| self.expect(token).and_then(|()| self.integer());
        let (bits, base, shift) = (after("S<")?, after(",")?, after(",")?);
        self.expect(">")?;
        Swizzle::new(bits, base, shift)
    }

    fn composed(&mut self) -> Result<ComposedLayout> {
        let swizzle = self.swizzle()?;
        self.expect("o")?;
        let offset = self.integer()?;
        self.expect("o")?;
        ComposedLayout::new(swizzle, offset, self.layout()?)
    }
}

fn parse<T>(text: &str, read: impl FnOnce(&mut Parser<'_>) -> Result<T>) -> Result<T> {
    ensure!(text.len() <= MAX_TEXT, Limit, "the text is longer than {MAX_TEXT} bytes");
    let mut parser = Parser { text, rest: text };
    let value = read(&mut parser)?;
    parser.rest = parser.rest.trim_start();
    if parser.rest.is_empty() { Ok(value) } else { Err(parser.expected("the end")) }
}

macro_rules! from_str {
    ($($type:ty: $read:expr;)+) => {$(
        /// Reads what `Display` prints, from at most 64 KiB of text.
        impl FromStr for $type {
            type Err = LayoutError;

            fn from_str(text: &str) -> Result<Self> {
                parse(text, $read)
            }
        }
    )+};
}

from_str! {
    IntTuple: |parser| parser.tree(0, Parser::integer);
    Coord: |parser| parser.tree(0, Parser::index);
    Stride: |parser| parser.tree(0, Parser::step);
    Tiler: |parser| parser.tiler(0);
    Layout: |parser| parser.layout();
    Swizzle: |parser| parser.swizzle();
    ComposedLayout: |parser| parser.composed();
}
