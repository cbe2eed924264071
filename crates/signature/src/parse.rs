//! Reading a signature in the form in which it is printed.

use std::str::FromStr;

use ferrocute_ir::DType;
use rustc_hash::FxHashMap;

use crate::{
    ArgumentSpec, DeviceKind, Extent, PointerSpec, Signature, SignatureError, StreamSpec, Stride,
    SymInt, TensorSpec, validate,
};

/// A signature as it was written, before its symbols are numbered.
///
/// ```
/// use ferrocute_signature::Declaration;
/// use ferrocute_ir::DType;
/// let text = "(x: T[m, k] align 16, scale: f32) where k % 8 == 0";
/// let signature = Declaration::parse(text, &[("T", DType::F16)])?.signature()?;
/// assert_eq!(signature.to_string(), "(x: f16[m, k]:[k, 1] align 16, scale: f32) where k % 8 == 0");
/// # Ok::<(), ferrocute_signature::SignatureError>(())
/// ```
#[derive(Clone, Debug)]
#[non_exhaustive]
pub struct Declaration {
    /// The names of the arguments, and what is promised about each.
    pub arguments: Vec<(String, ArgumentSpec)>,
    /// The type of the result, if one is written.
    pub result: Option<DType>,
}

impl Declaration {
    /// The longest text, in bytes.
    pub const MAX_BYTES: usize = 1 << 16;

    /// Reads a signature, in which each of `aliases` is another name for a dtype.
    pub fn parse(text: &str, aliases: &[(&str, DType)]) -> Result<Self, SignatureError> {
        if text.len() > Self::MAX_BYTES {
            let limit = Self::MAX_BYTES;
            return Err(syntax_error(0, format!("a signature has at most {limit} bytes")));
        }
        let mut parser =
            Parser { tokens: tokens(text), next: 0, aliases, symbols: FxHashMap::default() };
        // The promises about the symbols come last, and are needed first.
        let end = parser.tokens.iter().rposition(|token| token.1 == ")");
        let tail = end.and_then(|end| parser.tokens[end..].iter().position(|it| it.1 == "where"));
        let tail = end.zip(tail).map(|(end, tail)| end + tail);
        let constrained = tail.map_or(Ok(Vec::new()), |tail| parser.constraints(tail + 1))?;
        parser.next = 0;
        parser.expect("(")?;
        let arguments = parser.list(")", |parser| {
            let name = parser.name("an argument's name")?;
            parser.expect(":")?;
            Ok((name.to_owned(), parser.argument(name, 0)?))
        })?;
        let result = parser.eat("->").then(|| parser.dtype()).transpose()?;
        if parser.next != tail.unwrap_or(parser.tokens.len() - 1) {
            return Err(parser.unexpected("`->`, `where` or the end"));
        }
        let used = || parser.symbols.iter().filter(|it| it.1.1).map(|it| *it.0);
        match constrained.into_iter().find(|(_, name)| !parser.symbols[name].1) {
            Some((at, name)) => Err(syntax_error(at, unknown_word("symbol", name, used()))),
            None => Ok(Declaration { arguments, result }),
        }
    }

    /// The signature that it describes.
    pub fn signature(&self) -> Result<Signature, SignatureError> {
        let signature = Signature::new(self.arguments.iter().cloned())?;
        Ok(self.result.into_iter().fold(signature, Signature::returning))
    }
}

impl FromStr for Signature {
    type Err = SignatureError;

    fn from_str(text: &str) -> Result<Self, SignatureError> {
        Declaration::parse(text, &[])?.signature()
    }
}

fn syntax_error(offset: usize, problem: String) -> SignatureError {
    SignatureError::Syntax { offset, problem }
}

/// Says that a word is not one of those known, and which of them is nearest.
#[doc(hidden)]
pub fn unknown_word<'a>(what: &str, word: &str, known: impl Iterator<Item = &'a str>) -> String {
    let word: String = word.chars().take(64).flat_map(char::escape_debug).collect();
    let lower = word.to_lowercase();
    // Among equally near words, the one that starts alike wins.
    let nearest = known.min_by_key(|&it| {
        let common = lower.chars().zip(it.chars()).position(|(a, b)| a != b);
        (strsim::osa_distance(&lower, it), std::cmp::Reverse(common.unwrap_or(usize::MAX)), it)
    });
    let advice = nearest.map(|it| format!("; did you mean `{it}`?")).unwrap_or_default();
    format!("unknown {what} `{word}`{advice}")
}

fn is_word(c: char) -> bool {
    c.is_alphanumeric() || c == '_'
}

/// Each token with its offset. An empty one marks the end.
fn tokens(text: &str) -> Vec<(usize, &str)> {
    let (mut tokens, mut rest) = (Vec::new(), text.trim_start());
    while let Some(first) = rest.chars().next() {
        let length = match first {
            _ if rest.starts_with("->") || rest.starts_with("==") => 2,
            '-' => 1 + rest[1..].find(|c| !is_word(c)).unwrap_or(rest.len() - 1),
            _ if is_word(first) => rest.find(|c| !is_word(c)).unwrap_or(rest.len()),
            _ => first.len_utf8(),
        };
        tokens.push((text.len() - rest.len(), &rest[..length]));
        rest = rest[length..].trim_start();
    }
    tokens.push((text.trim_end().len(), ""));
    tokens
}

struct Parser<'a> {
    tokens: Vec<(usize, &'a str)>,
    next: usize,
    aliases: &'a [(&'a str, DType)],
    /// Each symbol, and whether an argument uses it.
    symbols: FxHashMap<&'a str, (SymInt, bool)>,
}

type Parsed<T> = Result<T, SignatureError>;

impl<'a> Parser<'a> {
    fn peek(&self) -> &'a str {
        self.tokens[self.next].1
    }

    fn offset(&self) -> usize {
        self.tokens[self.next].0
    }

    fn eat(&mut self, token: &str) -> bool {
        let is_there = self.peek() == token;
        self.next += usize::from(is_there);
        is_there
    }

    fn unexpected(&self, expected: &str) -> SignatureError {
        let found: String = self.peek().chars().take(64).flat_map(char::escape_debug).collect();
        let found = if found.is_empty() { "the end".to_owned() } else { format!("`{found}`") };
        syntax_error(self.offset(), format!("expected {expected}, but found {found}"))
    }

    fn expect(&mut self, token: &str) -> Parsed<()> {
        if self.eat(token) { Ok(()) } else { Err(self.unexpected(&format!("`{token}`"))) }
    }

    fn is_at_number(&self) -> bool {
        self.peek().trim_start_matches('-').starts_with(|c: char| c.is_ascii_digit())
    }

    fn number<T: FromStr>(&mut self, what: &str) -> Parsed<T> {
        let number = self.peek().parse().map_err(|_| self.unexpected(what))?;
        self.next += 1;
        Ok(number)
    }

    fn name(&mut self, what: &str) -> Parsed<&'a str> {
        let name = self.peek();
        if !name.starts_with(is_word) || self.is_at_number() || name.len() > Signature::MAX_NAME {
            return Err(self.unexpected(what));
        }
        self.next += 1;
        Ok(name)
    }

    /// Items with commas between them, and perhaps after them, up to a closing token.
    fn list<T>(
        &mut self,
        close: &str,
        mut item: impl FnMut(&mut Self) -> Parsed<T>,
    ) -> Parsed<Vec<T>> {
        let mut items = Vec::new();
        while !self.eat(close) {
            items.push(item(self)?);
            if !self.eat(",") && self.peek() != close {
                return Err(self.unexpected(&format!("`,` or `{close}`")));
            }
        }
        Ok(items)
    }

    fn entry(&mut self, name: &'a str) -> &mut (SymInt, bool) {
        self.symbols.entry(name).or_insert_with(|| (SymInt::new().named(name), false))
    }

    fn symbol(&mut self) -> Parsed<SymInt> {
        let name = self.name("a number, a symbol or `?`")?;
        let entry = self.entry(name);
        entry.1 = true;
        Ok(entry.0)
    }

    /// Reads what follows `where`, from the token `start`, and gives its names with their offsets.
    fn constraints(&mut self, start: usize) -> Parsed<Vec<(usize, &'a str)>> {
        self.next = start;
        let mut names = Vec::new();
        loop {
            let (at, name) = (self.offset(), self.name("a symbol")?);
            names.push((at, name));
            let symbol = self.entry(name).0;
            self.entry(name).0 = if self.eat("%") {
                let divisor = self.number("a divisor")?;
                self.expect("==")?;
                self.expect("0")?;
                if symbol.divisibility() != 1 {
                    return Err(syntax_error(at, format!("`{name}` is given two divisors")));
                }
                symbol.divisible_by(divisor)
            } else if !self.eat(":") {
                return Err(self.unexpected("`%` or `:`"));
            } else if self.eat("i64") {
                symbol.with_width(crate::Width::I64)
            } else if self.eat("i32") {
                symbol.with_width(crate::Width::I32)
            } else {
                return Err(self.unexpected("`i32` or `i64`"));
            };
            let has_comma = self.eat(",");
            match self.peek() {
                "" => return Ok(names),
                _ if !has_comma => return Err(self.unexpected("`,` or the end")),
                _ => {}
            }
        }
    }

    fn dtypes(&self) -> impl Iterator<Item = (&'a str, DType)> + use<'a> {
        self.aliases.iter().copied().chain(DType::ALL.iter().map(|&dtype| (dtype.name(), dtype)))
    }

    fn dtype(&mut self) -> Parsed<DType> {
        let (at, name) = (self.offset(), self.name("a dtype")?);
        let found = self.dtypes().find(|it| it.0 == name).map(|it| it.1);
        let known = self.dtypes().map(|it| it.0);
        found.ok_or_else(|| syntax_error(at, unknown_word("dtype", name, known)))
    }

    /// Whether the next word is a symbol, and so not a misspelt dtype: it is the argument's own
    /// name, or one that is made up for a symbol without one, or it is used as a symbol elsewhere.
    fn is_at_symbol(&self, argument: &str) -> bool {
        let word = self.peek();
        let is_made_up = word.strip_prefix('s').is_some_and(|it| it.parse::<u16>().is_ok());
        let is_in_brackets = || {
            let mut is_inside = false;
            self.tokens.iter().any(|&(_, token)| {
                is_inside = token == "[" || is_inside && token != "]";
                is_inside && token == word
            })
        };
        self.tokens.get(self.next + 1).is_some_and(|next| next.1 != "[")
            && self.dtypes().all(|it| it.0 != word)
            && (word == argument
                || is_made_up
                || self.symbols.contains_key(word)
                || is_in_brackets())
    }

    fn argument(&mut self, name: &str, depth: usize) -> Parsed<ArgumentSpec> {
        Ok(if self.eat("(") {
            if depth == Signature::MAX_DEPTH {
                return Err(syntax_error(self.offset(), validate::too_deep()));
            }
            self.list(")", |parser| parser.argument(name, depth + 1))?.into()
        } else if self.eat("*") {
            let dtype = self.dtype()?;
            let (alignment, device) = self.placement(dtype)?;
            PointerSpec::new(dtype).aligned(alignment).on(device).into()
        } else if self.eat("None") {
            ArgumentSpec::None
        } else if self.eat("stream") {
            StreamSpec::Explicit.into()
        } else if self.eat("environment") {
            self.expect("stream")?;
            StreamSpec::Environment.into()
        } else if self.is_at_number() {
            ArgumentSpec::Constant(self.number("an integer of 64 bits")?)
        } else if self.is_at_symbol(name) {
            self.symbol()?.into()
        } else {
            let dtype = self.dtype()?;
            if self.eat("[") { self.tensor(dtype)?.into() } else { dtype.into() }
        })
    }

    fn tensor(&mut self, dtype: DType) -> Parsed<TensorSpec> {
        let shape = self.list("]", |parser| match () {
            () if parser.eat("?") => Ok(Extent::Symbol(SymInt::new())),
            () if parser.is_at_number() => parser.number("an extent").map(Extent::Static),
            () => parser.symbol().map(Extent::Symbol),
        })?;
        if shape.len() > Signature::MAX_RANK {
            let limit = Signature::MAX_RANK;
            return Err(syntax_error(self.offset(), format!("a tensor has at most {limit} modes")));
        }
        let tensor = if self.eat(":") {
            self.expect("[")?;
            let strides = self.list("]", |parser| parser.stride(&shape))?;
            TensorSpec::strided(dtype, shape, strides)
        } else {
            TensorSpec::row_major(dtype, shape)
        };
        let (alignment, device) = self.placement(dtype)?;
        Ok(tensor.aligned(alignment).on(device))
    }

    fn stride(&mut self, shape: &[Extent]) -> Parsed<Stride> {
        if self.eat("?") {
            return Ok(SymInt::new_64().into());
        }
        let (mut factor, mut symbols) = (None, Vec::new());
        loop {
            match factor {
                None if self.is_at_number() => factor = Some(self.number("a stride")?),
                _ => symbols.push(self.symbol()?),
            }
            if !self.eat("*") {
                break;
            }
        }
        Ok(match (factor, &symbols[..]) {
            (Some(stride), []) => Stride::Static(stride),
            (None, &[symbol]) if !shape.contains(&Extent::Symbol(symbol)) => symbol.into(),
            _ => Stride::Product { factor: factor.unwrap_or(1), symbols },
        })
    }

    fn placement(&mut self, dtype: DType) -> Parsed<(u64, DeviceKind)> {
        let alignment = self.eat("align").then(|| self.number("a number of bytes")).transpose()?;
        let device = self.eat("on").then(|| self.expect("host")).transpose()?;
        let device = device.map_or(DeviceKind::Gpu, |()| DeviceKind::Host);
        Ok((alignment.unwrap_or(dtype.bytes().into()), device))
    }
}
