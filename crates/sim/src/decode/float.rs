//! Floating-point arithmetic. The approximate instructions are computed in `f64` and rounded.

use super::Decoder;
use crate::error::Result;
use crate::float::{self, Format, Mode, Rounding};
use crate::types::Type;

const NEAREST: Rounding = Rounding::NearestEven;

/// An operation on the values of up to three operands, which gives the bits of its result.
type Operation = fn(Format, [f64; 3], Rounding) -> u64;

/// `div.approx` multiplies by a reciprocal, which is zero for the largest divisors.
fn approximate_quotient(format: Format, [a, b, _]: [f64; 3], rounding: Rounding) -> u64 {
    let huge = b.abs() > 2f64.powi(126);
    format.encode(if huge { a * 0f64.copysign(b) } else { a / b }, rounding)
}

impl Decoder<'_, '_> {
    pub fn rounding(&mut self) -> Option<Rounding> {
        use Rounding::{Down, Up, Zero};
        self.choice(&[("rn", NEAREST), ("rz", Zero), ("rm", Down), ("rp", Up)])
    }

    pub fn float(&mut self) -> Result<()> {
        let (opcode, ty) = (self.opcode(), self.ty()?);
        let format = ty.format().filter(|&format| format.bits() >= 16 && format != Format::TF32);
        let format = format.ok_or_else(|| self.unsupported())?;
        let (ftz, saturate, relu) = (self.flag("ftz"), self.flag("sat"), self.flag("relu"));
        let mode = Mode { format, ftz, saturate, relu };
        let sign = format.sign();
        match opcode {
            "abs" | "neg" => {
                let (clear, flip) = if opcode == "abs" { (sign, 0) } else { (0, sign) };
                self.compute(ty, &[ty], move |x| {
                    ty.each(x, |[a, ..]| mode.result(a & !clear ^ flip))
                })
            }
            "copysign" => self.compute(ty, &[ty, ty], move |[a, b, ..]| a & sign | b & !sign),
            "testp" => self.classify(ty, format),
            "min" | "max" => self.extremum(ty, mode),
            _ => self.arithmetic(ty, mode),
        }
    }

    fn arithmetic(&mut self, ty: Type, mode: Mode) -> Result<()> {
        let opcode = self.opcode();
        let approximate = self.flag("approx");
        let rounding = self.rounding().unwrap_or(NEAREST);
        let is_native = rounding == NEAREST && mode == Mode::plain(Format::F32) && !ty.packed;
        let (arity, operation): (usize, Operation) = match (opcode, approximate) {
            ("add", false) if is_native => return self.native(2, |[a, b, _]| a + b),
            ("sub", false) if is_native => return self.native(2, |[a, b, _]| a - b),
            ("mul", false) if is_native => return self.native(2, |[a, b, _]| a * b),
            ("fma" | "mad", false) if is_native => {
                return self.native(3, |[a, b, c]| a.mul_add(b, c));
            }
            ("add", false) => (2, |f, [a, b, _], r| f.add(a, b, r)),
            ("sub", false) => (2, |f, [a, b, _], r| f.add(a, -b, r)),
            ("mul", false) => (2, |f, [a, b, _], r| f.mul(a, b, r)),
            ("fma" | "mad", false) => (3, |f, [a, b, c], r| f.fma(a, b, c, r)),
            ("div", true) => (2, approximate_quotient),
            ("div", false) => {
                self.flag("full");
                (2, |f, [a, b, _], r| f.div(a, b, r))
            }
            ("rcp", _) => (1, |f, [a, ..], r| f.div(1.0, a, r)),
            ("sqrt", _) => (1, |f, [a, ..], r| f.sqrt(a, r)),
            ("rsqrt", true) => (1, |f, [a, ..], r| f.encode(1.0 / a.sqrt(), r)),
            ("ex2", true) => (1, |f, [a, ..], r| f.encode(a.exp2(), r)),
            ("lg2", true) => (1, |f, [a, ..], r| f.encode(a.log2(), r)),
            ("sin", true) => (1, |f, [a, ..], r| f.encode(a.sin(), r)),
            ("cos", true) => (1, |f, [a, ..], r| f.encode(a.cos(), r)),
            ("tanh", true) => (1, |f, [a, ..], r| f.encode(a.tanh(), r)),
            _ => return Err(self.unsupported()),
        };
        // `rcp.approx.ftz.f64` and `rsqrt.approx.ftz.f64` see and give only the upper word.
        let coarse = approximate && mode.ftz && mode.format == Format::F64;
        let kept = if coarse { u64::MAX << 32 } else { u64::MAX };
        self.compute(ty, &[ty; 3][..arity], move |x| {
            ty.each(x, |[a, b, c, _]| {
                let operands = [mode.operand(a & kept), mode.operand(b), mode.operand(c)];
                mode.result(operation(mode.format, operands, rounding)) & kept
            })
        })
    }

    /// Single-precision arithmetic that the host does just as the GPU does, but for its NaN.
    fn native(
        &mut self,
        arity: usize,
        f: impl Fn([f32; 3]) -> f32 + Copy + Send + Sync + 'static,
    ) -> Result<()> {
        self.compute(Type::F32, &[Type::F32; 3][..arity], move |[a, b, c, _]| {
            let x = f([a, b, c].map(|bits| f32::from_bits(bits as u32)));
            if x.is_nan() { 0x7fff_ffff } else { x.to_bits().into() }
        })
    }

    fn extremum(&mut self, ty: Type, mode: Mode) -> Result<()> {
        let pick = if self.opcode() == "min" { float::min } else { float::max };
        let (keeps_nan, by_magnitude) = (self.flag("NaN"), self.flag("xorsign"));
        let absolute = self.flag("abs");
        self.require(absolute == by_magnitude)?;
        let format = mode.format;
        let sign = if by_magnitude { format.sign() } else { 0 };
        self.compute(ty, &[ty, ty], move |x| {
            ty.each(x, |[a, b, ..]| {
                let (x, y) = (mode.operand(a & !sign), mode.operand(b & !sign));
                let result = pick(x, y);
                if result.is_nan() || (keeps_nan && (x.is_nan() || y.is_nan())) {
                    return format.nan();
                }
                format.encode(result, NEAREST) | (a ^ b) & sign
            })
        })
    }

    fn classify(&mut self, ty: Type, format: Format) -> Result<()> {
        type Test = fn(f64, bool) -> bool;
        let tests: [(&str, Test); 6] = [
            ("finite", |x, _| x.is_finite()),
            ("infinite", |x, _| x.is_infinite()),
            ("number", |x, _| !x.is_nan()),
            ("notanumber", |x, _| x.is_nan()),
            // The manual counts zero as normal.
            ("normal", |x, tiny| x.is_finite() && (!tiny || x == 0.0)),
            ("subnormal", |x, tiny| tiny && x != 0.0),
        ];
        let test = self.mode(&tests)?;
        self.compute(Type::PRED, &[ty], move |[a, ..]| {
            test(format.decode(a), format.is_tiny(a)).into()
        })
    }
}
