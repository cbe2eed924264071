//! Integer arithmetic.

use super::Decoder;
use crate::error::Result;
use crate::program::Reg;
use crate::types::{Class, Int, Type};

/// The high half of a product.
fn high(int: Int, bits: u32, a: u64, b: u64) -> u64 {
    (int.value(a).wrapping_mul(int.value(b)) >> bits) as u64
}

impl Decoder<'_, '_> {
    pub fn integer(&mut self) -> Result<()> {
        let (opcode, ty) = (self.opcode(), self.ty()?);
        let int = ty.int();
        self.require(matches!(ty.class, Class::Signed | Class::Unsigned) && ty.bits >= 16)?;
        self.require(!ty.packed || matches!(opcode, "add" | "min" | "max"))?;
        let sets_carry = self.flag("cc");
        if sets_carry || matches!(opcode, "addc" | "subc" | "madc") {
            return self.with_carry(ty, sets_carry);
        }
        let two = &[ty, ty];
        match opcode {
            "add" | "sub" if self.flag("sat") => {
                let sign = if opcode == "add" { 1 } else { -1 };
                self.require(!ty.packed)?;
                self.compute(ty, two, move |[a, b, ..]| {
                    int.saturate(int.value(a) + sign * int.value(b))
                })
            }
            "add" if ty.packed => {
                self.compute(ty, two, move |x| ty.each(x, |[a, b, ..]| a.wrapping_add(b)))
            }
            "add" => self.compute(ty, two, |[a, b, ..]| a.wrapping_add(b)),
            "sub" => self.compute(ty, two, |[a, b, ..]| a.wrapping_sub(b)),
            "mul" | "mad" | "mul24" | "mad24" => self.multiply(ty),
            // The manual leaves division by zero to the machine.
            "div" => self.compute(ty, two, move |[a, b, ..]| {
                int.value(a).checked_div(int.value(b)).unwrap_or(-1) as u64
            }),
            "rem" => self.compute(ty, two, move |[a, b, ..]| {
                int.value(a).checked_rem(int.value(b)).unwrap_or(-1) as u64
            }),
            "min" | "max" => {
                let (is_min, relu) = (opcode == "min", self.flag("relu"));
                self.compute(ty, two, move |x| {
                    ty.each(x, |[a, b, ..]| {
                        let x = if is_min { int.min(a, b) } else { int.max(a, b) };
                        if relu { int.max(x, 0) } else { x }
                    })
                })
            }
            "abs" => self.compute(ty, &[ty], move |[a, ..]| (int.extend(a) as i64).unsigned_abs()),
            "neg" => self.compute(ty, &[ty], |[a, ..]| a.wrapping_neg()),
            _ => self.compute(ty, &[ty; 3], move |[a, b, c, _]| {
                c.wrapping_add(int.key(a).abs_diff(int.key(b)))
            }),
        }
    }

    fn multiply(&mut self, ty: Type) -> Result<()> {
        let (int, bits) = (ty.int(), ty.bits);
        let half = self.required(&["lo", "hi", "wide"])?;
        self.require(half != "wide" || bits < 64)?;
        let result = if half == "wide" { Type::scalar(ty.class, bits * 2) } else { ty };
        // A missing addend reads as zero.
        let src = &[ty, ty, result][..2 + usize::from(self.opcode().starts_with("mad"))];
        let saturate = half == "hi" && self.flag("sat");
        let add = move |product: u64, c: u64| match saturate {
            true => int.saturate(int.value(product) + int.value(c)),
            false => product.wrapping_add(c),
        };
        if self.opcode().ends_with("24") {
            let narrow = Type::scalar(ty.class, 24).int();
            let shift = if half == "hi" { 16 } else { 0 };
            return self
                .compute(result, src, move |[a, b, c, _]| add(high(narrow, shift, a, b), c));
        }
        match half {
            "hi" => self.compute(result, src, move |[a, b, c, _]| add(high(int, bits, a, b), c)),
            "lo" => self.compute(result, src, |[a, b, c, _]| a.wrapping_mul(b).wrapping_add(c)),
            _ => self.compute(result, src, move |[a, b, c, _]| {
                int.extend(a).wrapping_mul(int.extend(b)).wrapping_add(c)
            }),
        }
    }

    /// The instructions of extended precision, which read or write the carry flag.
    fn with_carry(&mut self, ty: Type, sets_carry: bool) -> Result<()> {
        let (int, bits, opcode) = (ty.int(), ty.bits, self.opcode());
        let (dst, mut a, mut b) = (self.dst(ty)?, self.src(ty)?, self.src(ty)?);
        let sign = match opcode {
            "add" | "addc" => 1,
            "sub" | "subc" => -1,
            "mad" | "madc" => {
                let shift = self.mode(&[("lo", 0), ("hi", bits)])?;
                a = self.temporary(&[a, b], move |[a, b, ..]| high(int, shift, a, b))?;
                b = self.src(ty)?;
                1
            }
            _ => return Err(self.unsupported()),
        };
        let src = [a, b, if opcode.ends_with('c') { Reg::CARRY } else { Reg::ZERO }];
        let total = move |[a, b, carry, _]: [u64; 4]| {
            i128::from(a & int.mask) + sign * (i128::from(b & int.mask) + i128::from(carry & 1))
        };
        let result = self.temporary(&src, move |x| total(x) as u64)?;
        if sets_carry {
            self.step(Reg::CARRY, &src, move |x| (total(x) >> bits) as u64);
        }
        self.copy(dst, result);
        Ok(())
    }

    /// `vabsdiff4` of unsigned bytes, with `.add`.
    pub fn byte_differences(&mut self) -> Result<()> {
        self.flags(&["u32", "u32", "u32", "add"])?;
        self.compute(Type::U32, &[Type::U32; 3], |[a, b, c, _]| {
            let bytes = a.to_le_bytes().into_iter().zip(b.to_le_bytes()).take(4);
            bytes.fold(c, |sum, (a, b)| sum.wrapping_add(a.abs_diff(b).into()))
        })
    }

    pub fn dot_product(&mut self) -> Result<()> {
        let (count, first) = match self.opcode() {
            "dp4a" => (4, 0),
            _ => (2, self.mode(&[("lo", 0), ("hi", 2)])?),
        };
        let bits = 32 / count;
        let left = Type::scalar(self.ty()?.class, bits).int();
        let right = Type::scalar(self.ty()?.class, 8).int();
        self.compute(Type::U32, &[Type::U32; 3], move |[a, b, c, _]| {
            (0..count).fold(c, |sum, i| {
                let (a, b) = (left.extend(a >> (i * bits)), right.extend(b >> ((first + i) * 8)));
                sum.wrapping_add(a.wrapping_mul(b))
            })
        })
    }
}
