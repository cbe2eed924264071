//! Range, divisibility and bit analysis of integers, done as each value is made.
//!
//! Facts hold of a value wherever it is used: none is learnt from a branch's condition.

use crate::constant::shift_right;
use crate::{BinaryOp, DType};
use num_integer::gcd;

/// What is known of an integer.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub struct Facts {
    /// A lower bound.
    pub min: i128,
    /// An upper bound.
    pub max: i128,
    /// A number that divides the integer. Zero only for the integer 0.
    pub divisor: u64,
    /// Only these bits of its 64-bit two's complement can be set.
    pub ones: u64,
}

/// The largest power of two that divides a number; zero for zero.
fn power_of_two_part(divisor: u64) -> u64 {
    divisor & divisor.wrapping_neg()
}

fn product_divisor(a: u64, b: u64) -> u64 {
    a.checked_mul(b).unwrap_or_else(|| 1 << (a.trailing_zeros() + b.trailing_zeros()).min(63))
}

impl Facts {
    /// The facts that every integer of a type has.
    pub const fn of_type(dtype: DType) -> Facts {
        let (min, max) = dtype.range();
        Facts { min, max, divisor: 1, ones: if min < 0 { u64::MAX } else { dtype.mask() } }
    }

    /// The facts of a constant.
    pub const fn exactly(value: i128) -> Facts {
        Facts { min: value, max: value, divisor: value.unsigned_abs() as u64, ones: value as u64 }
    }

    /// A multiple of `divisor` from `min` to `max`.
    pub fn new(min: i128, max: i128, divisor: u64) -> Facts {
        Facts { min, max, divisor, ones: u64::MAX }.tightened()
    }

    /// Any multiple of `divisor` that the type holds.
    pub fn multiple_of(dtype: DType, divisor: u64) -> Facts {
        Facts { divisor, ..Facts::of_type(dtype) }.tightened()
    }

    /// The one number that fits, if there is only one.
    pub fn value(&self) -> Option<i128> {
        (self.min == self.max).then_some(self.min)
    }

    /// Whether a number fits.
    pub fn allows(&self, value: i128) -> bool {
        (self.min..=self.max).contains(&value)
            && value.checked_rem(self.divisor.into()).unwrap_or(value) == 0
            && value as u64 & !self.ones == 0
    }

    /// Whether the integer is a multiple of `divisor`.
    pub fn is_multiple_of(&self, divisor: u64) -> bool {
        self.divisor.is_multiple_of(divisor)
    }

    /// Whether the type holds the whole range.
    pub fn fits(&self, dtype: DType) -> bool {
        let (min, max) = dtype.range();
        min <= self.min && self.max <= max
    }

    /// Lets the range, the divisor and the bits tighten one another.
    fn tightened(mut self) -> Facts {
        if self.divisor == 0 || self.ones == 0 {
            return Facts::exactly(0);
        }
        let step = i128::from(self.divisor);
        if self.ones >> 63 == 0 && self.fits(DType::I64) {
            self.min = self.min.max(0);
            self.max = self.max.min(self.ones.into());
        }
        if step > 1 {
            self.min = self.min.saturating_add((self.min.saturating_neg()).rem_euclid(step));
            self.max = self.max.saturating_sub(self.max.rem_euclid(step));
        }
        // An empty range belongs to a value that is never computed, such as an empty loop's
        // counter.
        if self.min >= self.max && self.fits(DType::I64) {
            return Facts::exactly(self.min.min(self.max));
        }
        if self.min >= 0 && self.fits(DType::U64) {
            self.ones &= u64::MAX >> (self.max as u64).leading_zeros().min(63);
        }
        self.ones &= !(power_of_two_part(self.divisor) - 1);
        let missing = self.ones.trailing_zeros().min(63) - self.divisor.trailing_zeros().min(63);
        self.divisor = product_divisor(self.divisor, 1 << missing);
        self
    }

    /// What is known of the integer after it is wrapped into a type.
    pub fn wrapped(self, dtype: DType) -> Facts {
        if self.fits(dtype) {
            return self;
        }
        let whole = Facts::of_type(dtype);
        let ones = self.ones & dtype.mask();
        let may_be_negative = dtype.is_signed() && ones >> (dtype.bits() - 1) != 0;
        Facts {
            divisor: power_of_two_part(self.divisor),
            ones: if may_be_negative { ones | !dtype.mask() } else { ones },
            ..whole
        }
        .tightened()
    }

    /// What holds of an integer that has either facts.
    pub fn or(self, other: Facts) -> Facts {
        Facts {
            min: self.min.min(other.min),
            max: self.max.max(other.max),
            divisor: gcd(self.divisor, other.divisor),
            ones: self.ones | other.ones,
        }
    }

    /// What holds of an integer that has both facts.
    pub fn and(self, other: Facts) -> Facts {
        if self == other {
            return self;
        }
        let common = gcd(self.divisor, other.divisor).max(1);
        Facts {
            min: self.min.max(other.min),
            max: self.max.min(other.max),
            divisor: (self.divisor / common).checked_mul(other.divisor).unwrap_or(self.divisor),
            ones: self.ones & other.ones,
        }
        .tightened()
    }

    /// What is known of `x op y` on integers of unlimited width.
    pub fn exact(op: BinaryOp, x: &Facts, y: &Facts) -> Facts {
        const ANY: Facts = Facts { min: i128::MIN, max: i128::MAX, divisor: 1, ones: u64::MAX };
        let divisor = gcd(x.divisor, y.divisor);
        let corners = |f: fn(i128, i128) -> i128, divisor| {
            let all = [f(x.min, y.min), f(x.min, y.max), f(x.max, y.min), f(x.max, y.max)];
            let (min, max) = all.iter().fold((all[0], all[0]), |(a, b), &c| (a.min(c), b.max(c)));
            Facts { min, max, divisor, ones: u64::MAX }
        };
        let bits = |ones: u64| match x.min >= 0 && y.min >= 0 {
            true => Facts { min: 0, max: ones.into(), divisor: 1, ones },
            false => Facts { ones, ..ANY },
        };
        let amount = y.value().filter(|amount| (0..64).contains(amount));
        let facts = match op {
            BinaryOp::Add if x.ones & y.ones == 0 => {
                Facts { ones: x.ones | y.ones, ..corners(i128::saturating_add, divisor) }
            }
            BinaryOp::Add => corners(i128::saturating_add, divisor),
            BinaryOp::Sub => corners(i128::saturating_sub, divisor),
            BinaryOp::Mul => {
                let facts = corners(i128::saturating_mul, product_divisor(x.divisor, y.divisor));
                match y.value().filter(|&factor| factor > 0 && factor.count_ones() == 1) {
                    Some(factor) => Facts { ones: x.ones << factor.trailing_zeros(), ..facts },
                    None => facts,
                }
            }
            BinaryOp::Div if y.min > 0 => {
                let exact = y.value().is_some() && x.is_multiple_of(y.divisor);
                corners(|x, y| x / y, if exact { x.divisor / y.divisor } else { 1 })
            }
            // A program that divides by zero has no meaning, so the divisor counts as positive.
            BinaryOp::Div if y.min == 0 && y.max > 0 => {
                Facts { min: x.min.min(0), max: x.max.max(0), ..ANY }
            }
            BinaryOp::Rem if y.value() != Some(0) => {
                let limit = y.max.max(-y.min) - 1;
                Facts { min: x.min.clamp(-limit, 0), max: x.max.clamp(0, limit), divisor, ..ANY }
            }
            BinaryOp::Min => Facts { max: x.max.min(y.max), ..x.or(*y) },
            BinaryOp::Max => Facts { min: x.min.max(y.min), ..x.or(*y) },
            BinaryOp::And if x.min >= 0 || y.min >= 0 => {
                let max = [x, y].iter().filter(|z| z.min >= 0).map(|z| z.max).min();
                Facts { min: 0, max: max.unwrap_or(0), divisor: 1, ones: x.ones & y.ones }
            }
            BinaryOp::And => bits(x.ones & y.ones),
            BinaryOp::Or | BinaryOp::Xor => bits(x.ones | y.ones),
            BinaryOp::Shl => match amount {
                Some(amount) => {
                    return Facts::exact(BinaryOp::Mul, x, &Facts::exactly(1 << amount));
                }
                None => ANY,
            },
            BinaryOp::Shr => match amount {
                Some(n) => Facts {
                    min: x.min >> n,
                    max: x.max >> n,
                    divisor: if x.is_multiple_of(1 << n) { x.divisor >> n } else { 1 },
                    ones: if x.min >= 0 { x.ones >> n } else { u64::MAX },
                },
                None => Facts { min: x.min.min(0), max: x.max.max(0), ..ANY },
            },
            BinaryOp::Div | BinaryOp::Rem => ANY,
        };
        // With no low bit set the number is a multiple of 2^64, which need not be zero.
        if facts.ones == 0 && facts.value().is_none() && !facts.fits(DType::U64) {
            return Facts { divisor: 1 << 63, ones: 1 << 63, ..facts };
        }
        facts.tightened()
    }

    /// What is known of [`Op::XorShift`](crate::Op::XorShift) of the integer.
    pub(crate) fn xor_shift(&self, mask: u64, shift: i8) -> Facts {
        let flipped = shift_right(self.ones & mask, shift);
        let low_bits = i128::from(u64::MAX.checked_shr(flipped.leading_zeros()).unwrap_or(0));
        Facts {
            min: self.min & !low_bits,
            max: self.max | low_bits,
            divisor: 1,
            ones: self.ones | flipped,
        }
        .tightened()
    }
}
