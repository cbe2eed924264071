//! Comparison and selection.

use super::Decoder;
use crate::error::Result;
use crate::float::{Mode, Rounding};
use crate::program::{Purpose, Reduction, Reg};
use crate::types::Type;

// A comparison is the set of outcomes for which it holds.
const LESS: u64 = 1;
const EQUAL: u64 = 2;
const GREATER: u64 = 4;
const UNORDERED: u64 = 8;

fn outcomes(name: &str) -> Option<u64> {
    Some(match name {
        "eq" => EQUAL,
        "ne" => LESS | GREATER,
        "lt" | "lo" => LESS,
        "le" | "ls" => LESS | EQUAL,
        "gt" | "hi" => GREATER,
        "ge" | "hs" => GREATER | EQUAL,
        "num" => LESS | EQUAL | GREATER,
        "nan" => UNORDERED,
        "equ" | "neu" | "ltu" | "leu" | "gtu" | "geu" => outcomes(&name[..2])? | UNORDERED,
        _ => return None,
    })
}

impl Decoder<'_, '_> {
    /// Compares one element of `a` with the same element of `b`, into `dst` or a temporary.
    fn test(&mut self, ty: Type, holds: u64, ftz: bool, src: [Reg; 2], shift: u32) -> Result<Reg> {
        let Some(format) = ty.format() else {
            let int = ty.int();
            let [less, equal, greater] = [LESS, EQUAL, GREATER].map(|o| holds & o != 0);
            let result = self.temporary(&src, move |[a, b, ..]| {
                let (a, b) = (int.key(a), int.key(b));
                ((a < b) & less | (a == b) & equal | (a > b) & greater).into()
            });
            if let Some(step) = self.steps.last_mut().filter(|_| less == greater) {
                step.purpose = Purpose::Equality(int.mask);
            }
            return result;
        };
        let mode = Mode { ftz, ..Mode::plain(format) };
        self.temporary(&src, move |[a, b, ..]| {
            let order = mode.operand(a >> shift).partial_cmp(&mode.operand(b >> shift));
            (holds & order.map_or(UNORDERED, |order| 1 << (order as i8 + 1)) != 0).into()
        })
    }

    pub fn compare(&mut self) -> Result<()> {
        let holds = self.take(outcomes).ok_or_else(|| self.unsupported())?;
        let logic = [("and", Reduction::And), ("or", Reduction::Or), ("xor", Reduction::Xor)];
        let (logic, ftz) = (self.choice(&logic), self.flag("ftz"));
        let result = if self.opcode() == "set" { self.ty()? } else { Type::PRED };
        let ty = self.ty()?;
        self.require(!ty.packed || result.bits <= 32)?;
        let [p, q] = self.dst_pair(result)?;
        let src = [self.src(ty)?, self.src(ty)?];

        let mut tests = vec![self.test(ty, holds, ftz, src, 0)?];
        if ty.packed {
            self.require(ty.format().is_some())?;
            tests.push(self.test(ty, holds, ftz, src, ty.bits / 2)?);
        } else if q != Reg::SINK {
            tests.push(self.temporary(&tests[..1], |[t, ..]| !t)?);
        }
        if let Some(logic) = logic {
            let (c, int) = (self.src(Type::PRED)?, Type::PRED.int());
            for test in &mut tests {
                *test = self.temporary(&[*test, c], move |[t, c, ..]| logic.apply(int, t, c))?;
            }
        }
        if result == Type::PRED {
            [p, q].into_iter().zip(tests).for_each(|(dst, test)| self.copy(dst, test));
            return Ok(());
        }
        let truth = match result.format() {
            Some(format) => format.encode(1.0, Rounding::NearestEven),
            None if ty.packed => 0xffff,
            None => u64::MAX,
        };
        self.step(p, &tests, move |[low, high, ..]| (low & 1 | (high & 1) << 16) * truth);
        Ok(())
    }

    pub fn select(&mut self) -> Result<()> {
        let ty = self.ty()?;
        let (dst, a, b) = (self.dst(ty)?, self.src(ty)?, self.src(ty)?);
        let condition = if self.opcode() == "selp" {
            self.src(Type::PRED)?
        } else {
            let (ty, ftz) = (self.ty()?, self.flag("ftz"));
            let c = self.src(ty)?;
            self.test(ty, GREATER | EQUAL, ftz, [c, Reg::ZERO], 0)?
        };
        self.step(dst, &[a, b, condition], |[a, b, c, _]| b ^ ((a ^ b) & (c & 1).wrapping_neg()));
        Ok(())
    }
}
