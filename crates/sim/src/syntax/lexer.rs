//! Splits PTX text into tokens.

use crate::error::{Error, Result, ensure};

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Token<'a> {
    Name(&'a str),
    /// A directive or a modifier, without its dot.
    Dot(&'a str),
    Number(&'a str),
    /// A string, without its quotes.
    Text(&'a str),
    Symbol(&'a str),
    End,
}

impl std::fmt::Display for Token<'_> {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        match self {
            Token::Name(text) | Token::Number(text) | Token::Symbol(text) => write!(f, "`{text}`"),
            Token::Dot(text) => write!(f, "`.{text}`"),
            Token::Text(_) => f.write_str("a string"),
            Token::End => f.write_str("the end of the text"),
        }
    }
}

/// A cursor with one token of lookahead.
pub struct Lexer<'a> {
    text: &'a str,
    position: usize,
    pub token: Token<'a>,
    /// Where `token` starts.
    pub start: usize,
    pub line: u32,
}

fn is_word(byte: u8) -> bool {
    byte.is_ascii_alphanumeric() || matches!(byte, b'_' | b'$')
}

impl<'a> Lexer<'a> {
    pub fn new(text: &'a str) -> Self {
        Lexer { text, position: 0, token: Token::End, start: 0, line: 1 }
    }

    fn byte(&self, ahead: usize) -> u8 {
        self.text.as_bytes().get(self.position + ahead).copied().unwrap_or(0)
    }

    fn skip_while(&mut self, keep: impl Fn(u8) -> bool) {
        while self.position < self.text.len() && keep(self.byte(0)) {
            self.position += 1;
        }
    }

    fn skip_blanks(&mut self) -> Result<()> {
        loop {
            match (self.byte(0), self.byte(1)) {
                (b'/', b'/') => self.skip_while(|byte| byte != b'\n'),
                (b'/', b'*') => {
                    let (comment, _) = self.text[self.position + 2..]
                        .split_once("*/")
                        .ok_or_else(|| Error::invalid("this comment never ends"))?;
                    self.line += comment.matches('\n').count() as u32;
                    self.position += comment.len() + 4;
                }
                (byte, _) if byte.is_ascii_whitespace() => {
                    self.line += u32::from(byte == b'\n');
                    self.position += 1;
                }
                _ => return Ok(()),
            }
        }
    }

    /// Moves on, and returns the token that was current.
    pub fn advance(&mut self) -> Result<Token<'a>> {
        self.skip_blanks()?;
        self.start = self.position;
        let next = if self.position == self.text.len() { Token::End } else { self.scan()? };
        Ok(std::mem::replace(&mut self.token, next))
    }

    /// Whether the dot just read starts a number such as `.5`, and not a modifier such as `.2d`.
    fn is_fraction(&self) -> bool {
        let digits = (0..).take_while(|&i| self.byte(i).is_ascii_digit()).count();
        digits > 0 && (!is_word(self.byte(digits)) || matches!(self.byte(digits), b'e' | b'E'))
    }

    fn scan(&mut self) -> Result<Token<'a>> {
        let (text, start) = (self.text, self.start);
        let (first, second) = (self.byte(0), self.byte(1));
        self.position += 1;
        Ok(match first {
            _ if first.is_ascii_digit() || (first == b'.' && self.is_fraction()) => {
                let decimal = first != b'0' || !b"xXbBfFdD".contains(&second);
                self.skip_while(|byte| is_word(byte) || byte == b'.');
                if decimal
                    && text[..self.position].ends_with(['e', 'E'])
                    && matches!(self.byte(0), b'+' | b'-')
                {
                    self.position += 1;
                    self.skip_while(is_word);
                }
                Token::Number(&text[start..self.position])
            }
            b'.' if is_word(second) => {
                self.skip_while(is_word);
                while (self.byte(0), self.byte(1)) == (b':', b':') {
                    self.position += 2;
                    self.skip_while(is_word);
                }
                Token::Dot(&text[start + 1..self.position])
            }
            b'"' => {
                while self.byte(0) != b'"' {
                    self.position += usize::from(self.byte(0) == b'\\');
                    ensure!(!matches!(self.byte(0), 0 | b'\n'), invalid, "this string never ends");
                    self.position += 1;
                }
                self.position += 1;
                Token::Text(&text[start + 1..self.position - 1])
            }
            _ if is_word(first) || (first == b'%' && is_word(second)) => {
                self.skip_while(is_word);
                Token::Name(&text[start..self.position])
            }
            _ if first.is_ascii_punctuation() => {
                let pairs = [b"<<", b">>", b"<=", b">=", b"==", b"!=", b"&&", b"||"];
                self.position += usize::from(pairs.contains(&&[first, second]));
                Token::Symbol(&text[start..self.position])
            }
            _ => return Err(Error::invalid(format!("unexpected byte {first:#04x}"))),
        })
    }

    /// Consumes the token if it is this one.
    pub fn eat(&mut self, token: Token) -> Result<bool> {
        let found = self.token == token;
        if found {
            self.advance()?;
        }
        Ok(found)
    }

    pub fn eat_symbol(&mut self, symbol: &str) -> Result<bool> {
        self.eat(Token::Symbol(symbol))
    }

    pub fn expect_token(&mut self, token: Token) -> Result<()> {
        if self.eat(token)? { Ok(()) } else { Err(self.expected(&token.to_string())) }
    }

    pub fn expect(&mut self, symbol: &str) -> Result<()> {
        self.expect_token(Token::Symbol(symbol))
    }

    /// One or more items, separated by commas.
    pub fn separated<T>(&mut self, item: impl Fn(&mut Self) -> Result<T>) -> Result<Vec<T>> {
        let mut items = vec![item(self)?];
        while self.eat_symbol(",")? {
            items.push(item(self)?);
        }
        Ok(items)
    }

    /// Any number of items separated by commas, and the symbol that closes them.
    pub fn list<T>(
        &mut self,
        close: &str,
        item: impl Fn(&mut Self) -> Result<T>,
    ) -> Result<Vec<T>> {
        let items = if self.token == Token::Symbol(close) { vec![] } else { self.separated(item)? };
        self.expect(close).map(|()| items)
    }

    pub fn expected(&self, what: &str) -> Error {
        Error::invalid(format!("expected {what}, found {}", self.token))
    }

    pub fn name(&mut self) -> Result<&'a str> {
        let Token::Name(name) = self.token else { return Err(self.expected("a name")) };
        self.advance()?;
        Ok(name)
    }

    /// Consumes a directive or modifier, if one is next.
    pub fn dot(&mut self) -> Result<Option<&'a str>> {
        let Token::Dot(name) = self.token else { return Ok(None) };
        self.advance()?;
        Ok(Some(name))
    }

    /// Skips to just after the next `symbol`.
    pub fn skip_past(&mut self, symbol: &str) -> Result<()> {
        while self.token != Token::Symbol(symbol) && self.token != Token::End {
            self.advance()?;
        }
        self.expect(symbol)
    }
}
