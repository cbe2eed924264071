//! The pure operations on the host, with the results of [`Constant::evaluate`]. None traps.

use cranelift_codegen::ir::condcodes::{FloatCC, IntCC};
use cranelift_codegen::ir::immediates::{Ieee32, Ieee64};
use cranelift_codegen::ir::types::{F32, F64, I8, I16, I32, I64};
use cranelift_codegen::ir::{AbiParam, InstBuilder, Signature, Type, Value};
use ferrocute_ir::{BinaryOp, CompareOp, Constant, DType, Op, UnaryOp};

use super::floats::{bitcast, narrow, widen};
use crate::native::E;
use crate::runtime::{Resolved, find_in_libm};

/// Writes one instruction. Its operands are evaluated first, so they may write instructions too.
macro_rules! ins {
    ($e:ident.$name:ident($first:expr $(, $rest:expr)*) $($evaluated:ident)*) => {{
        let operand = $first;
        ins!($e.$name($($rest),*) $($evaluated)* operand)
    }};
    ($e:ident.$name:ident() $($evaluated:ident)*) => {
        $e.builder().ins().$name($($evaluated),*)
    };
}

/// The type of the register that holds a value. A `bool` is 0 or 1.
pub(super) fn machine_type(dtype: DType) -> Type {
    match dtype {
        DType::F32 => F32,
        DType::F64 => F64,
        _ => bits_type(dtype),
    }
}

fn bits_type(dtype: DType) -> Type {
    match dtype.bits() {
        ..=8 => I8,
        16 => I16,
        32 => I32,
        _ => I64,
    }
}

pub(super) fn constant(e: E, constant: Constant) -> Value {
    match constant.dtype() {
        DType::F32 => ins!(e.f32const(Ieee32::with_bits(constant.bits() as u32))),
        DType::F64 => ins!(e.f64const(Ieee64::with_bits(constant.bits()))),
        dtype => ins!(e.iconst(bits_type(dtype), constant.bits() as i64)),
    }
}

fn number(e: E, dtype: DType, value: i128) -> Value {
    constant(e, Constant::integer(dtype, value))
}

/// An integer, extended or cut to a width.
pub(super) fn resize(e: E, value: Value, to: Type, signed: bool) -> Value {
    let from = e.builder().func.dfg.value_type(value);
    match to.bits().cmp(&from.bits()) {
        std::cmp::Ordering::Equal => value,
        std::cmp::Ordering::Less => ins!(e.ireduce(to, value)),
        _ if signed => ins!(e.sextend(to, value)),
        _ => ins!(e.uextend(to, value)),
    }
}

/// The result of a pure operation that is neither an address nor PTX.
pub(super) fn pure(e: E, op: &Op, operands: &[(Value, DType)], result: DType) -> Value {
    match (op, operands) {
        (&Op::Unary(op), &[(x, _)]) => unary(e, op, x, result),
        (&Op::Binary(op), &[(x, _), (y, _)]) if result.is_float() => float(e, op, x, y, result),
        (&Op::Binary(op), &[(x, _), (y, _)]) => integer(e, op, x, y, result),
        (Op::Fma, &[(x, _), (y, _), (z, _)]) => fma(e, [x, y, z], result),
        (&Op::Compare(op), &[(x, dtype), (y, _)]) => compare(e, op, x, y, dtype),
        (Op::Select, &[(condition, _), (x, _), (y, _)]) => ins!(e.select(condition, x, y)),
        (Op::Convert, &[(x, from)]) => convert(e, x, from, result),
        (Op::Pack, parts) => {
            let shifted = (0..).zip(parts).map(|(index, &(part, dtype))| {
                let bits = resize(e, bitcast(e, part, bits_type(dtype)), I64, false);
                e.wrap(bits) << (index * i64::from(dtype.bits()))
            });
            let whole = shifted.reduce(|low, high| low | high).expect("a pack has a part");
            from_bits(e, whole.value, result)
        }
        (&Op::Extract(index), &[(x, dtype)]) => {
            let whole = e.wrap(resize(e, bitcast(e, x, bits_type(dtype)), I64, false));
            from_bits(e, (whole >> i64::from(u32::from(index) * result.bits())).value, result)
        }
        (&Op::XorShift { mask, shift }, &[(x, _)]) => {
            let read = e.wrap(resize(e, x, I64, false)) & mask as i64;
            let shift = i64::from(shift);
            let moved = if shift >= 0 { read >> shift } else { read << -shift };
            ins!(e.bxor(x, from_bits(e, moved.value, result)))
        }
        (Op::Assume(_), &[(x, _)]) => x,
        _ => panic!("{op:?} with {} operands is not arithmetic", operands.len()),
    }
}

/// The value whose bits are the low ones of an integer.
fn from_bits(e: E, bits: Value, dtype: DType) -> Value {
    bitcast(e, resize(e, bits, bits_type(dtype), false), machine_type(dtype))
}

fn unary(e: E, op: UnaryOp, x: Value, dtype: DType) -> Value {
    let in_float_register = machine_type(dtype).is_float();
    let sign = 1 << (dtype.bits() - 1);
    match op {
        UnaryOp::Neg if in_float_register => ins!(e.fneg(x)),
        UnaryOp::Abs if in_float_register => ins!(e.fabs(x)),
        UnaryOp::Neg if dtype.is_float() => ins!(e.bxor(x, number(e, dtype.unsigned(), sign))),
        UnaryOp::Abs if dtype.is_float() => ins!(e.band(x, number(e, dtype.unsigned(), !sign))),
        UnaryOp::Neg => ins!(e.ineg(x)),
        UnaryOp::Abs if dtype.is_signed() => {
            from_bits(e, e.wrap(resize(e, x, I64, true)).abs().value, dtype)
        }
        UnaryOp::Abs => x,
        UnaryOp::Not => ins!(e.bxor(x, number(e, dtype, -1))),
        UnaryOp::Sqrt => ins!(e.sqrt(x)),
        UnaryOp::Floor => ins!(e.floor(x)),
        UnaryOp::Ceil => ins!(e.ceil(x)),
        UnaryOp::Trunc => ins!(e.trunc(x)),
        UnaryOp::RoundEven => ins!(e.nearest(x)),
        UnaryOp::CountOnes => ins!(e.popcnt(x)),
        UnaryOp::LeadingZeros => ins!(e.clz(x)),
    }
}

fn integer(e: E, op: BinaryOp, x: Value, y: Value, dtype: DType) -> Value {
    let signed = dtype.is_signed();
    let equals = |value| ins!(e.icmp(IntCC::Equal, y, number(e, dtype, value)));
    match op {
        BinaryOp::Add => ins!(e.iadd(x, y)),
        BinaryOp::Sub => ins!(e.isub(x, y)),
        BinaryOp::Mul => ins!(e.imul(x, y)),
        BinaryOp::Div | BinaryOp::Rem if signed => {
            let negates = equals(-1);
            let y = ins!(e.select(ins!(e.bor(negates, equals(0))), number(e, dtype, 1), y));
            match op {
                BinaryOp::Div => ins!(e.select(negates, ins!(e.ineg(x)), ins!(e.sdiv(x, y)))),
                _ => ins!(e.srem(x, y)),
            }
        }
        BinaryOp::Div => ins!(e.udiv(x, ins!(e.umax(y, number(e, dtype, 1))))),
        BinaryOp::Rem => ins!(e.urem(x, ins!(e.umax(y, number(e, dtype, 1))))),
        BinaryOp::Min if signed => ins!(e.smin(x, y)),
        BinaryOp::Max if signed => ins!(e.smax(x, y)),
        BinaryOp::Min => ins!(e.umin(x, y)),
        BinaryOp::Max => ins!(e.umax(x, y)),
        BinaryOp::And => ins!(e.band(x, y)),
        BinaryOp::Or => ins!(e.bor(x, y)),
        BinaryOp::Xor => ins!(e.bxor(x, y)),
        BinaryOp::Shl | BinaryOp::Shr => {
            let most = number(e, dtype, (dtype.bits() - 1).into());
            let shifted = match op {
                BinaryOp::Shr if signed => return ins!(e.sshr(x, ins!(e.umin(y, most)))),
                BinaryOp::Shr => ins!(e.ushr(x, y)),
                _ => ins!(e.ishl(x, y)),
            };
            let too_far = ins!(e.icmp(IntCC::UnsignedGreaterThan, y, most));
            ins!(e.select(too_far, number(e, dtype, 0), shifted))
        }
    }
}

fn float(e: E, op: BinaryOp, x: Value, y: Value, dtype: DType) -> Value {
    if !machine_type(dtype).is_float() {
        let exact = float(e, op, widen(e, x, dtype), widen(e, y, dtype), DType::F64);
        return narrow(e, exact, dtype);
    }
    let number_of = |first, second| {
        ins!(e.select(ins!(e.fcmp(FloatCC::Unordered, first, first)), second, first))
    };
    match op {
        BinaryOp::Add => ins!(e.fadd(x, y)),
        BinaryOp::Sub => ins!(e.fsub(x, y)),
        BinaryOp::Mul => ins!(e.fmul(x, y)),
        BinaryOp::Div => ins!(e.fdiv(x, y)),
        BinaryOp::Min => ins!(e.fmin(number_of(x, y), number_of(y, x))),
        BinaryOp::Max => ins!(e.fmax(number_of(x, y), number_of(y, x))),
        _ => panic!("{dtype} has no {op:?}"),
    }
}

/// Not every x86-64 processor has the instruction, and the C library knows which do.
fn fma(e: E, operands: [Value; 3], dtype: DType) -> Value {
    let function = match dtype {
        DType::F64 => find_in_libm(e, Resolved::Fma, "fma"),
        _ => find_in_libm(e, Resolved::Fmaf, "fmaf"),
    };
    let mut builder = e.builder();
    let float = AbiParam::new(machine_type(dtype));
    let call_conv = builder.func.signature.call_conv;
    let signature = Signature { params: vec![float; 3], returns: vec![float], call_conv };
    let signature = builder.import_signature(signature);
    let call = builder.ins().call_indirect(signature, function.value, &operands);
    builder.inst_results(call)[0]
}

pub(super) fn compare(e: E, op: CompareOp, x: Value, y: Value, dtype: DType) -> Value {
    let (float, signed) = match op {
        CompareOp::Eq => (FloatCC::Equal, IntCC::Equal),
        CompareOp::Ne => (FloatCC::NotEqual, IntCC::NotEqual),
        CompareOp::Lt => (FloatCC::LessThan, IntCC::SignedLessThan),
        CompareOp::Le => (FloatCC::LessThanOrEqual, IntCC::SignedLessThanOrEqual),
    };
    if dtype.is_float() {
        ins!(e.fcmp(float, widen(e, x, dtype), widen(e, y, dtype)))
    } else {
        ins!(e.icmp(if dtype.is_signed() { signed } else { signed.unsigned() }, x, y))
    }
}

fn convert(e: E, x: Value, from: DType, to: DType) -> Value {
    match (from.is_float(), to.is_float()) {
        _ if from == to => x,
        (false, false) => resize(e, x, bits_type(to), from.is_signed()),
        (false, true) => {
            let wide = resize(e, x, I64, from.is_signed());
            let first = if to == DType::F64 { DType::F64 } else { DType::F32 };
            let float = match from {
                DType::U64 => ins!(e.fcvt_from_uint(machine_type(first), wide)),
                _ => ins!(e.fcvt_from_sint(machine_type(first), wide)),
            };
            convert(e, float, first, to)
        }
        (true, true) => narrow(e, widen(e, x, from), to),
        (true, false) if to == DType::U64 => ins!(e.fcvt_to_uint_sat(I64, widen(e, x, from))),
        (true, false) => {
            let wide = e.wrap(ins!(e.fcvt_to_sint_sat(I64, widen(e, x, from))));
            let (least, greatest) = to.range();
            from_bits(e, wide.max(least as i64).min(greatest as i64).value, to)
        }
    }
}
