//! `wgmma` and `setmaxnreg`.

use super::Decoder;
use crate::error::{Error, Result, ensure};
use crate::float::Format;
use crate::program::{Op, OperandA, Warpgroup, Wgmma};
use crate::syntax::Operand;
use crate::types::{Class, Type};

/// The N and K of a name such as `m64n128k16`.
fn shape(name: &str) -> Option<(usize, usize)> {
    let (n, k) = name.strip_prefix("m64n")?.split_once('k')?;
    Some((n.parse::<u16>().ok()?.into(), k.parse::<u16>().ok()?.into()))
}

fn multiplies(input: Type, accumulator: Type) -> bool {
    match (input.class, accumulator.class) {
        _ if input.packed || accumulator.packed => false,
        (Class::Signed | Class::Unsigned, Class::Signed) => {
            input.bits == 8 && accumulator.bits == 32
        }
        (Class::Float(Format::F16 | Format::E4M3 | Format::E5M2), Class::Float(accumulator)) => {
            matches!(accumulator, Format::F16 | Format::F32)
        }
        (Class::Float(Format::BF16 | Format::TF32), Class::Float(Format::F32)) => true,
        _ => false,
    }
}

/// Whether tensor cores have a product with these types of operands and of accumulator.
pub fn are_operand_types(a: Type, b: Type, accumulator: Type) -> bool {
    multiplies(a, accumulator)
        && multiplies(b, accumulator)
        && (a == b || (a.bits, b.bits) == (8, 8))
}

impl Decoder<'_, '_> {
    pub fn warpgroup(&mut self) -> Result<()> {
        self.flags(&["sync", "aligned"])?;
        let target = self.builder.module.source.target;
        ensure!(target.is_specific(), invalid, "this needs a target such as sm_90a");
        let op = if self.opcode() == "setmaxnreg" {
            self.flags(&["u32"])?;
            let (grows, count) = (self.mode(&[("inc", true), ("dec", false)])?, self.number()?);
            let is_valid = (24..=256).contains(&count) && count.is_multiple_of(8);
            ensure!(is_valid, invalid, "the count must be a multiple of 8 from 24 to 256");
            Warpgroup::SetMaxRegisters { count, grows }
        } else {
            match self.one_of(&["fence", "commit_group", "wait_group", "mma_async"]) {
                Some("fence") => Warpgroup::Fence,
                Some("commit_group") => Warpgroup::Commit,
                Some("wait_group") => Warpgroup::Wait(self.number()?),
                Some(_) => Warpgroup::Mma(Box::new(self.wgmma()?)),
                None => return Err(self.unsupported()),
            }
        };
        self.emit(Op::Warpgroup(op))
    }

    /// Whether an immediate that must be `no` or `yes` is the latter.
    fn switch(&mut self, no: i64, yes: i64) -> Result<bool> {
        match *self.next()? {
            Operand::Int(x) if x == no || x == yes => Ok(x == yes),
            _ => Err(Error::invalid(format!("expected {no} or {yes}"))),
        }
    }

    fn wgmma(&mut self) -> Result<Wgmma> {
        let (n, k) = self.take(shape).ok_or_else(|| self.unsupported())?;
        let types @ [accumulator, left, right] = [self.ty()?, self.ty()?, self.ty()?];
        let is_float = accumulator.format().is_some();
        self.require(
            are_operand_types(left, right, accumulator)
                && k * left.bytes() == 32
                && (8..=256).contains(&n)
                && n.is_multiple_of(if is_float || n <= 32 { 8 } else { 16 }),
        )?;
        let saturate = !is_float && self.flag("satfinite");
        let d = self.vector(Type::U32, n * accumulator.bytes() / 8, true)?;
        let a = match self.remaining().first() {
            Some(Operand::Vector(_)) => OperandA::Registers(self.vector(Type::U32, 4, false)?),
            _ => OperandA::Descriptor(self.src(Type::U64)?),
        };
        let (b, accumulates) = (self.src(Type::U64)?, self.src(Type::PRED)?);
        let negate = is_float && self.switch(1, -1)? != self.switch(1, -1)?;
        let transposed = match left.bits {
            16 => [matches!(a, OperandA::Descriptor(_)) && self.switch(0, 1)?, self.switch(0, 1)?],
            _ => [false; 2],
        };
        Ok(Wgmma { n, types, d, a, b, accumulates, negate, transposed, saturate })
    }
}
