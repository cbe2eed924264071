//! `cvt`.

use super::Decoder;

use crate::error::{Error, Result};
use crate::float::{Format, Mode, Rounding};
use crate::types::Type;

type ToInteger = fn(f64) -> f64;

const TO_INTEGER: [(&str, ToInteger); 4] =
    [("rni", f64::round_ties_even), ("rzi", f64::trunc), ("rmi", f64::floor), ("rpi", f64::ceil)];

fn needs_rounding() -> Error {
    Error::invalid("this conversion needs a rounding modifier")
}

impl Decoder<'_, '_> {
    pub fn convert(&mut self) -> Result<()> {
        if self.flag("pack") {
            return self.convert_and_pack();
        }
        let (to, from) = (self.ty()?, self.ty()?);
        let (ftz, saturate) = (self.flag("ftz"), self.flag("sat"));
        // `.ftz` applies to single precision only.
        let mode = |format| Mode { ftz: ftz && format == Format::F32, ..Mode::plain(format) };
        let (output, input) = (to.int(), from.int());
        let floats = to.format().is_some() && from.format().is_some();
        self.require(floats || !(to.packed || from.packed))?;
        match (to.format(), from.format()) {
            (None, None) if saturate => {
                self.compute(to, &[from], move |[a, ..]| output.saturate(input.value(a)))
            }
            (None, None) => {
                self.compute(to, &[from], move |[a, ..]| output.extend(input.extend(a)))
            }
            (Some(format), None) => {
                self.require(format != Format::TF32)?;
                let rounding = self.rounding().ok_or_else(needs_rounding)?;
                let mode = Mode { saturate, ..mode(format) };
                self.compute(to, &[from], move |[a, ..]| {
                    mode.result(format.encode_integer(input.value(a), rounding))
                })
            }
            (None, Some(format)) => {
                let round = self.choice(&TO_INTEGER).ok_or_else(needs_rounding)?;
                let wide = format == Format::F64 || to.bits == 64;
                let nan = output.extend(u64::from(wide) << (to.bits - 1));
                let mode = mode(format);
                self.compute(to, &[from], move |[a, ..]| match round(mode.operand(a)) {
                    x if x.is_nan() => nan,
                    x => output.saturate(x as i128),
                })
            }
            (Some(output), Some(input)) => {
                let output = Mode { saturate, relu: self.flag("relu"), ..mode(output) };
                self.convert_float((to, output), (from, mode(input)))
            }
        }
    }

    fn convert_float(&mut self, to: (Type, Mode), from: (Type, Mode)) -> Result<()> {
        let ((to, output), (from, input)) = (to, from);
        self.require(input.format != Format::TF32 && (to.packed || !from.packed))?;
        let round = self.choice(&TO_INTEGER);
        let finite = self.flag("satfinite");
        let rounding = match self.rounding() {
            Some(rounding) => rounding,
            None if self.flag("rna") => Rounding::NearestAway,
            None if output.format.bits() < input.format.bits() => return Err(needs_rounding()),
            None => Rounding::NearestEven,
        };
        self.require(finite || output.format.bits() > 8)?;
        let bits = to.element().bits;
        let padding = bits - output.format.bits();
        let one = move |a: u64| {
            let x = input.operand(a);
            let x = round.map_or(x, |round| round(x));
            let result = match finite {
                true => output.format.encode_finite(x, rounding),
                false => output.format.encode(x, rounding),
            };
            output.result(result) << padding
        };
        // Of two sources, the first goes to the upper half.
        let (src, shift) =
            (&[from, from][..1 + usize::from(to.packed && !from.packed)], from.bits / 2);
        self.compute(to, src, move |[a, b, ..]| match (to.packed, from.packed) {
            (false, _) => one(a),
            (true, false) => one(a) << bits | one(b),
            (true, true) => one(a >> shift) << bits | one(a),
        })
    }

    /// `cvt.pack.sat`, to 8 or 16 bits.
    fn convert_and_pack(&mut self) -> Result<()> {
        let (to, from, saturate) = (self.ty()?, self.ty()?, self.flag("sat"));
        self.require(saturate && to.format().is_none() && !to.packed && to.bits <= 16)?;
        let arity = 2 + usize::from(self.flag("b32"));
        let (output, input, bits) = (to.int(), from.int(), to.bits);
        let one = move |x| output.saturate(input.value(x)) & output.mask;
        self.compute(Type::U32, &[Type::U32; 3][..arity], move |[a, b, c, _]| {
            (c << bits | one(a)) << bits | one(b)
        })
    }
}
