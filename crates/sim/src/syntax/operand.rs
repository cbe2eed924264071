//! Operands and constant expressions.

use super::Operand;
use super::lexer::{Lexer, Token};
use crate::error::{Error, Result, ensure};

/// How deep scopes, brackets and expressions may nest.
const MAX_NESTING: u32 = 64;

pub fn deeper(depth: u32) -> Result<u32> {
    ensure!(depth < MAX_NESTING, unsupported, "nesting deeper than {MAX_NESTING}");
    Ok(depth + 1)
}

fn literal(text: &str) -> Option<Operand<'static>> {
    let integer = |digits: &str, radix| {
        let digits = digits.strip_suffix('U').unwrap_or(digits);
        u64::from_str_radix(digits, radix).ok().map(|x| Operand::Int(x as i64))
    };
    match text.split_at_checked(2) {
        Some(("0x" | "0X", digits)) => integer(digits, 16),
        Some(("0b" | "0B", digits)) => integer(digits, 2),
        Some(("0f" | "0F", digits)) if digits.len() == 8 => {
            u32::from_str_radix(digits, 16).ok().map(Operand::Single)
        }
        Some(("0d" | "0D", digits)) if digits.len() == 16 => {
            u64::from_str_radix(digits, 16).ok().map(|bits| Operand::Double(f64::from_bits(bits)))
        }
        _ if text.contains(['.', 'e', 'E']) => text.parse().ok().map(Operand::Double),
        _ => integer(text, if text.starts_with('0') { 8 } else { 10 }),
    }
}

fn precedence(symbol: &str) -> Option<u32> {
    Some(match symbol {
        "||" => 1,
        "&&" => 2,
        "|" => 3,
        "^" => 4,
        "&" => 5,
        "==" | "!=" => 6,
        "<" | ">" | "<=" | ">=" => 7,
        "<<" | ">>" => 8,
        "+" | "-" => 9,
        "*" | "/" | "%" => 10,
        _ => return None,
    })
}

fn combine<'a>(symbol: &str, left: Operand<'a>, right: Operand<'a>) -> Option<Operand<'a>> {
    use Operand::{Double, Generic, Int, Name, Pair};
    Some(match (left, symbol, right) {
        // These depend on whether a number is signed, which is not tracked.
        (Int(a), ">>" | "/" | "<" | ">" | "<=" | ">=", Int(b)) if a < 0 || b < 0 => return None,
        (Int(a), _, Int(b)) => Int(match symbol {
            "||" => (a != 0 || b != 0).into(),
            "&&" => (a != 0 && b != 0).into(),
            "|" => a | b,
            "^" => a ^ b,
            "&" => a & b,
            "==" => (a == b).into(),
            "!=" => (a != b).into(),
            "<" => (a < b).into(),
            ">" => (a > b).into(),
            "<=" => (a <= b).into(),
            ">=" => (a >= b).into(),
            "<<" => a.checked_shl(b.try_into().ok()?)?,
            ">>" => a.checked_shr(b.try_into().ok()?)?,
            "+" => a.wrapping_add(b),
            "-" => a.wrapping_sub(b),
            "*" => a.wrapping_mul(b),
            "/" => a.checked_div(b)?,
            _ => (a as u64).checked_rem(b as u64)? as i64,
        }),
        (Double(a), "+", Double(b)) => Double(a + b),
        (Double(a), "-", Double(b)) => Double(a - b),
        (Double(a), "*", Double(b)) => Double(a * b),
        (Double(a), "/", Double(b)) => Double(a / b),
        (Name { name, component, offset }, "+" | "-", Int(b)) => {
            let b = if symbol == "-" { b.wrapping_neg() } else { b };
            Name { name, component, offset: offset.wrapping_add(b) }
        }
        (Generic(name, offset), "+", Int(b)) => Generic(name, offset.wrapping_add(b)),
        (a @ Name { .. }, "|", b @ Name { .. }) => Pair(Box::new([a, b])),
        _ => return None,
    })
}

impl<'a> Lexer<'a> {
    /// A number that is not negative.
    pub fn count(&mut self) -> Result<u32> {
        match self.primary(0)? {
            Operand::Int(x) => u32::try_from(x).ok(),
            _ => None,
        }
        .ok_or_else(|| Error::invalid("expected a number from 0 to 2^32 - 1"))
    }

    pub fn operand(&mut self, depth: u32) -> Result<Operand<'a>> {
        self.expression(0, depth)
    }

    /// Operands separated by commas, and the symbol that closes them.
    pub fn operands(&mut self, close: &str, depth: u32) -> Result<Vec<Operand<'a>>> {
        self.list(close, |lexer| lexer.operand(depth))
    }

    fn expression(&mut self, above: u32, depth: u32) -> Result<Operand<'a>> {
        let mut left = self.primary(depth)?;
        while let Token::Symbol(symbol) = self.token
            && let Some(level) = precedence(symbol).filter(|&level| level > above)
        {
            self.advance()?;
            let right = self.expression(level, deeper(depth)?)?;
            left = combine(symbol, left, right).ok_or_else(|| {
                Error::invalid(format!("`{symbol}` does not apply to these operands"))
            })?;
        }
        Ok(left)
    }

    pub fn primary(&mut self, depth: u32) -> Result<Operand<'a>> {
        let depth = deeper(depth)?;
        let token = self.token;
        if !matches!(
            token,
            Token::Name(_)
                | Token::Number(_)
                | Token::Symbol("{" | "[" | "(" | "-" | "+" | "~" | "!")
        ) {
            return Err(self.expected("an operand"));
        }
        Ok(match self.advance()? {
            Token::Name("WARP_SZ") => Operand::Int(32),
            Token::Name("generic") if self.eat_symbol("(")? => {
                let name = self.name()?;
                self.expect(")")?;
                Operand::Generic(name, 0)
            }
            Token::Name(name) => Operand::Name { name, component: self.dot()?, offset: 0 },
            Token::Number(text) => {
                literal(text).ok_or_else(|| Error::invalid(format!("{token} is not a number")))?
            }
            Token::Symbol("{") => Operand::Vector(self.operands("}", depth)?),
            Token::Symbol("[") => Operand::Address(self.operands("]", depth)?),
            Token::Symbol("(") => {
                let mut list = self.operands(")", depth)?;
                match list[..] {
                    [Operand::Int(_) | Operand::Single(_) | Operand::Double(_)] => list.remove(0),
                    _ => Operand::List(list),
                }
            }
            _ => match (token, self.primary(depth)?) {
                (Token::Symbol("+"), x) => x,
                (Token::Symbol("-"), Operand::Int(x)) => Operand::Int(x.wrapping_neg()),
                (Token::Symbol("-"), Operand::Single(x)) => Operand::Single(x ^ 1 << 31),
                (Token::Symbol("-"), Operand::Double(x)) => Operand::Double(-x),
                (Token::Symbol("~"), Operand::Int(x)) => Operand::Int(!x),
                (Token::Symbol("!"), Operand::Int(x)) => Operand::Int((x == 0).into()),
                (Token::Symbol("!"), x @ Operand::Name { .. }) => Operand::Not(Box::new(x)),
                _ => return Err(Error::invalid(format!("{token} does not apply to this operand"))),
            },
        })
    }
}
