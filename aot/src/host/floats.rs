//! Floats of every width, by way of `f64`. Those under 32 bits are held as their bits.

use cranelift_codegen::ir::types::{F32, F64, I64};
use cranelift_codegen::ir::{InstBuilder, MemFlagsData, Type, Value};
use ferrocute_ir::DType;

use super::arithmetic::{machine_type, resize};
use crate::native::E;
use crate::runtime::NARROW;

/// The facts of a float format under 32 bits: the bits of its fraction, the exponent of its least
/// normal number, the least magnitude that is not finite, and the code that too large a one gets.
fn format(dtype: DType) -> [i64; 4] {
    match dtype {
        DType::F16 => [10, -14, 0x7c00, 0x7c00],
        DType::BF16 => [7, -126, 0x7f80, 0x7f80],
        DType::F8E4M3 => [3, -6, 0x7f, 0x7e],
        DType::F8E5M2 => [2, -14, 0x7c, 0x7b],
        _ => panic!("the host has no conversions for {dtype}"),
    }
}

/// Reinterprets a value's bits as another type of equal width.
pub(super) fn bitcast(e: E, value: Value, to: Type) -> Value {
    let mut builder = e.builder();
    if builder.func.dfg.value_type(value) == to {
        return value;
    }
    builder.ins().bitcast(to, MemFlagsData::new(), value)
}

/// A float as an `f64`, exactly.
pub(super) fn widen(e: E, value: Value, from: DType) -> Value {
    match from {
        DType::F64 => return value,
        DType::F32 => return e.builder().ins().fpromote(F64, value),
        _ => {}
    }
    let [fraction, least, special, _] = format(from);
    let sign = i64::from(from.bits()) - 1;
    let code = e.wrap(resize(e, value, I64, false));
    let magnitude = code & ((1 << sign) - 1);
    let above_least = (magnitude >> fraction).max(1) - 1;
    let steps = magnitude - (above_least << fraction);
    let step = bitcast(e, ((above_least + (least - fraction + 1023)) << 52).value, F64);
    let steps = e.builder().ins().fcvt_from_sint(F64, steps.value);
    let finite = e.builder().ins().fmul(steps, step);
    let finite = e.wrap(bitcast(e, finite, I64));
    let other = ((magnitude & ((1 << fraction) - 1)) << (52 - fraction)) | (0x7ff << 52);
    let bits = magnitude.lt(special).select(finite, other) | ((code >> sign) << 63);
    bitcast(e, bits.value, F64)
}

/// An `f64`, rounded once to a float type.
pub(super) fn narrow(e: E, value: Value, to: DType) -> Value {
    match to {
        DType::F64 => return value,
        DType::F32 => return e.builder().ins().fdemote(F32, value),
        _ => {}
    }
    let [fraction, least, _, overflow] = format(to);
    let [width, fraction, least, overflow] =
        [to.bits().into(), fraction, least, overflow].map(|number| e.word(number));
    let code = e.call(&NARROW, [e.wrap(bitcast(e, value, I64)), width, fraction, least, overflow]);
    resize(e, code.value, machine_type(to), false)
}
