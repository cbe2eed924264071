//! Moves, logic, shifts and bit fields.

use super::Decoder;
use super::scope::Symbol;
use crate::error::{Error, Result};
use crate::program::Op;
use crate::syntax::Operand;
use crate::types::{Class, Type};

const U32: Type = Type::U32;

/// The lowest `count` bits.
fn ones(count: u64) -> u64 {
    if count >= 64 { u64::MAX } else { (1 << count) - 1 }
}

/// The selectors that each mode of `prmt` stands for, by the two low bits of its operand.
const PERMUTATIONS: [(&str, [u16; 4]); 6] = [
    ("f4e", [0x3210, 0x4321, 0x5432, 0x6543]),
    ("b4e", [0x5670, 0x6701, 0x7012, 0x0123]),
    ("rc8", [0x0000, 0x1111, 0x2222, 0x3333]),
    ("ecl", [0x3210, 0x3211, 0x3222, 0x3333]),
    ("ecr", [0x0000, 0x1110, 0x2210, 0x3210]),
    ("rc16", [0x1010, 0x3232, 0x1010, 0x3232]),
];

fn join(low: u64, high: u64) -> u64 {
    (low & 0xffff_ffff) | high << 32
}

impl<'a> Decoder<'_, 'a> {
    /// The number of elements of a vector operand.
    fn length(&mut self, operand: &'a Operand<'a>) -> Result<Option<usize>> {
        Ok(match operand {
            Operand::Vector(items) => Some(items.len()),
            Operand::Name { name, component: None, .. } => match self.builder.find(name)? {
                Some(Symbol::Register(_, _, length @ 2..)) => Some(length as usize),
                _ => None,
            },
            _ => None,
        })
    }

    pub fn mov(&mut self) -> Result<()> {
        let ty = self.ty()?;
        if let Some(length) = self.choice(&[("v2", 2), ("v4", 4)]) {
            let (dst, src) = (self.vector(ty, length, true)?, self.vector(ty, length, false)?);
            let held = src.iter().map(|&reg| self.temporary(&[reg], |[x, ..]| x));
            let held = held.collect::<Result<Vec<_>>>()?;
            dst.into_iter().zip(held).for_each(|(dst, src)| self.copy(dst, src));
            return Ok(());
        }
        let [to, from] = self.remaining() else {
            return Err(Error::invalid("`mov` has two operands"));
        };
        if let Operand::Name { name: "%clock" | "%clock64" | "%globaltimer", .. } = from {
            let dst = self.dst(ty)?;
            self.next()?;
            return self.emit(Op::Clock(dst));
        }
        let (unpacks, packs) = (self.length(to)?, self.length(from)?);
        let Some(length) = unpacks.or(packs) else {
            return self.compute(ty, &[ty], |[x, ..]| x);
        };
        self.require(matches!(length, 1 | 2 | 4) && ty.bits as usize >= 8 * length)?;
        let part = Type::scalar(Class::Bits, ty.bits / length as u32);
        let (bits, mask) = (part.bits, part.int().mask);
        if unpacks.is_some() {
            let (dst, src) = (self.vector(part, length, true)?, self.src(ty)?);
            for (i, dst) in (0..).zip(dst) {
                self.step(dst, &[src], move |[x, ..]| x >> (i * bits));
            }
        } else {
            let (dst, src) = (self.dst(ty)?, self.vector(part, length, false)?);
            self.step(dst, &src, move |parts| {
                (0..).zip(parts).fold(0, |all, (i, x)| all | (x & mask).wrapping_shl(i * bits))
            });
        }
        Ok(())
    }

    pub fn bits(&mut self) -> Result<()> {
        let ty = self.ty()?;
        self.require(ty.format().is_none() && !ty.packed)?;
        let (int, bits) = (ty.int(), u64::from(ty.bits));
        let mask = int.mask;
        match self.opcode() {
            "and" => self.compute(ty, &[ty, ty], |[a, b, ..]| a & b),
            "or" => self.compute(ty, &[ty, ty], |[a, b, ..]| a | b),
            "xor" => self.compute(ty, &[ty, ty], |[a, b, ..]| a ^ b),
            "not" => self.compute(ty, &[ty], |[a, ..]| !a),
            "cnot" => self.compute(ty, &[ty], move |[a, ..]| (a & mask == 0).into()),
            "lop3" => self.compute(ty, &[ty; 4], |[a, b, c, table]| {
                let pick = |x: u64, set: u32| if set != 0 { x } else { !x };
                (0..8u32).filter(|row| table >> row & 1 != 0).fold(0, |all, row| {
                    all | pick(a, row & 4) & pick(b, row & 2) & pick(c, row & 1)
                })
            }),
            "shl" => self.compute(ty, &[ty, U32], |[a, b, ..]| a.unbounded_shl(b as u32)),
            "shr" if ty.class == Class::Signed => {
                self.compute(ty, &[ty, U32], move |[a, b, ..]| {
                    (int.extend(a) as i64).unbounded_shr(b as u32) as u64
                })
            }
            "shr" => {
                self.compute(ty, &[ty, U32], move |[a, b, ..]| (a & mask).unbounded_shr(b as u32))
            }
            "shf" => {
                let (left, limit) = (self.mode(&[("l", true), ("r", false)])?, self.limit()?);
                self.compute(ty, &[U32; 3], move |[a, b, c, _]| match left {
                    true => join(a, b) << limit(c) >> 32,
                    false => join(a, b) >> limit(c),
                })
            }
            // The `c`th set bit from bit `b` up, or down if `c` is negative. Zero asks for `b`
            // itself.
            "fns" => self.compute(ty, &[U32; 3], |[a, b, c, _]| {
                let (base, count) = (b as u32, c as i32);
                let mut set = (0..32).filter(|&bit| a >> bit & 1 != 0);
                let found = match count {
                    0 => set.find(|&bit| bit == base),
                    1.. => set.filter(|&bit| bit >= base).nth(count as usize - 1),
                    _ => set.rev().filter(|&bit| bit <= base).nth(!count as usize),
                };
                found.unwrap_or(u32::MAX).into()
            }),
            "popc" => self.compute(U32, &[ty], move |[a, ..]| (a & mask).count_ones().into()),
            "clz" => self.compute(U32, &[ty], move |[a, ..]| {
                u64::from((a & mask).leading_zeros()) + bits - 64
            }),
            "brev" => self.compute(ty, &[ty], move |[a, ..]| a.reverse_bits() >> (64 - bits)),
            "bfind" => {
                let as_shift = self.flag("shiftamt");
                self.compute(U32, &[ty], move |[a, ..]| {
                    let a = if a & int.sign != 0 { !a } else { a };
                    match (a & mask).checked_ilog2().map(u64::from) {
                        Some(top) if as_shift => bits - 1 - top,
                        top => top.unwrap_or(u64::MAX),
                    }
                })
            }
            "bfe" => self.compute(ty, &[ty, U32, U32], move |[a, start, length, _]| {
                let (start, length) = (start as u32 & 0xff, length & 0xff);
                if int.sign == 0 || length == 0 {
                    return (a & mask).unbounded_shr(start) & ones(length);
                }
                let spare = 64 - length.min(64);
                ((int.extend(a) as i64).unbounded_shr(start) << spare >> spare) as u64
            }),
            "bfi" => self.compute(ty, &[ty, ty, U32, U32], |[a, b, start, length]| {
                let start = start as u32 & 0xff;
                let field = ones(length & 0xff).unbounded_shl(start);
                (b & !field) | (a.unbounded_shl(start) & field)
            }),
            "bmsk" => {
                let limit = self.limit()?;
                self.compute(ty, &[U32; 2], move |[a, b, ..]| ones(limit(b)) << limit(a))
            }
            "szext" => {
                let limit = self.limit()?;
                self.compute(ty, &[U32; 2], move |[a, b, ..]| {
                    let field = ones(limit(b));
                    let negative = int.sign != 0 && a & field & !(field >> 1) != 0;
                    if negative { a | !field } else { a & field }
                })
            }
            _ => {
                let mode = self.choice(&PERMUTATIONS);
                self.compute(ty, &[U32; 3], move |[a, b, c, _]| {
                    let selectors = mode.map_or(c, |table| table[c as usize & 3].into());
                    (0..4).fold(0, |all, i| {
                        let selector = selectors >> (4 * i);
                        let byte = (join(a, b) >> (8 * (selector & 7))) as i8;
                        let byte = if selector & 8 != 0 { byte >> 7 } else { byte };
                        all | u64::from(byte as u8) << (8 * i)
                    })
                })
            }
        }
    }

    /// What `.clamp` or `.wrap` does to a number of bits.
    fn limit(&mut self) -> Result<impl Fn(u64) -> u64 + Copy + use<>> {
        let clamp = self.mode(&[("clamp", true), ("wrap", false)])?;
        Ok(move |n: u64| if clamp { u64::from(n as u32).min(32) } else { n & 31 })
    }
}
