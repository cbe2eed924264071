//! The host's pure operations against `Constant::evaluate`.

use ferrocute::load::Tensor;
use ferrocute_aot::{DeviceKind, TensorSpec};
use ferrocute_ir::{BinaryOp, CompareOp, Constant, DType, Op, Space, UnaryOp};

use crate::support::*;

/// An operation, how many operands it takes, and its result's type.
type Case = (Op, usize, DType);

/// Every operation whose operands have this type.
fn cases(dtype: DType) -> Vec<Case> {
    use {BinaryOp::*, UnaryOp::*};
    let (mut unary, mut binary, mut cases) = (Vec::new(), Vec::new(), Vec::new());
    let (bits, is_bool) = (dtype.bits(), dtype == DType::Bool);
    if dtype.is_integer() || is_bool {
        unary.push(Not);
        binary.extend([And, Or, Xor]);
    }
    if dtype.is_integer() {
        binary.extend([Div, Rem, Shl, Shr]);
        unary.extend([CountOnes, LeadingZeros].into_iter().filter(|_| bits >= 32));
        cases.push((Op::XorShift { mask: 0x70, shift: 3 }, 1, dtype));
        cases.push((Op::XorShift { mask: 0x03, shift: -4 }, 1, dtype));
    }
    if dtype.is_integer() || bits >= 16 {
        unary.push(Neg);
        unary.extend((dtype.is_signed() || dtype.is_float()).then_some(Abs));
        binary.extend([Add, Sub, Mul, Min, Max]);
        let comparisons = [CompareOp::Eq, CompareOp::Ne, CompareOp::Lt, CompareOp::Le];
        cases.extend(comparisons.map(|op| (Op::Compare(op), 2, DType::Bool)));
    }
    if dtype.is_float() && bits >= 32 {
        unary.extend([Sqrt, Floor, Ceil, Trunc, RoundEven]);
        binary.push(Div);
        cases.push((Op::Fma, 3, dtype));
    }
    for &other in DType::ALL {
        cases.push((Op::Convert, 1, other));
        if is_bool || other == DType::Bool {
            continue;
        }
        if let parts @ (1 | 2 | 4) = other.bits() / bits {
            cases.push((Op::Pack, parts as usize, other));
        } else if other.bits() < bits {
            let last = (bits / other.bits() - 1) as u8;
            cases.extend([0, last].map(|index| (Op::Extract(index), 1, other)));
        }
    }
    cases.extend(unary.into_iter().map(|op| (Op::Unary(op), 1, dtype)));
    cases.extend(binary.into_iter().map(|op| (Op::Binary(op), 2, dtype)));
    cases
}

fn edges(dtype: DType) -> Vec<Constant> {
    let (min, max) = dtype.range();
    let mut edges: Vec<_> = [0, 1, 2, 3, 7, 8, 15, 16, 31, 32, 63, 64, -1, -7, min, min + 1, max]
        .map(|value| Constant::integer(dtype, value))
        .into();
    if dtype.is_float() {
        let magnitudes = [0.0, 0.5, 1.0, 2.5, 255.9, 449.0, 464.0, 65520.0, 3e9, 1e19, 1e-7, 1e-40];
        for magnitude in magnitudes.into_iter().chain([f64::INFINITY, f64::NAN]) {
            edges.extend([magnitude, -magnitude].map(|value| Constant::float(dtype, value)));
        }
    }
    edges
}

/// Runs all of a type's cases on each list of operands.
fn check(dtype: DType, cases: &[Case], inputs: impl Iterator<Item = [Constant; 4]>) {
    let words = |length| TensorSpec::row_major(DType::U64, [length]).on(DeviceKind::Host).into();
    let signature = signature([("x", words(4)), ("out", words(cases.len() as i64))]);
    let program = program(signature, Vec::new(), |b, p| {
        let operands = [0, 8, 16, 24].map(|offset| {
            let address = b.binary_with(BinaryOp::Add, p[0], offset);
            let stored = if dtype == DType::Bool { DType::U8 } else { dtype };
            let loaded = b.load(Space::Global, address, stored, 1)[0];
            b.convert(loaded, dtype)
        });
        for (offset, (op, count, result)) in (0..).step_by(8).zip(cases) {
            let value = match op {
                Op::Convert => b.convert(operands[0], *result),
                _ => b.operation(op.clone(), &operands[..*count], &[*result])[0],
            };
            let value = if *result == DType::Bool { b.convert(value, DType::U8) } else { value };
            let address = b.binary_with(BinaryOp::Add, p[1], offset);
            b.store(Space::Global, address, &[value]);
        }
    });
    let f = program.load();
    for operands in inputs {
        let (x, mut out) = (operands.map(Constant::bits), vec![0_u64; cases.len()]);
        f.call([Tensor::new(&x, &[4]).unwrap(), Tensor::new(&mut out, &[cases.len()]).unwrap()])
            .unwrap();
        for ((op, count, result), bits) in cases.iter().zip(out) {
            // A division by zero has no one value, and must only not trap.
            let Some(expected) = Constant::evaluate(op, &operands[..*count], *result) else {
                continue;
            };
            let got = Constant::from_bits(*result, bits);
            let moves_bits = matches!(op, Op::Pack | Op::Extract(_));
            let both_nan = !moves_bits && got.as_f64().is_nan() && expected.as_f64().is_nan();
            assert!(got == expected || both_nan, "{op:?} {operands:?}: {got:?}, not {expected:?}");
        }
    }
}

#[test]
fn every_operation_of_every_type() {
    for &dtype in DType::ALL {
        let (edges, mut next) = (edges(dtype), random(3));
        let mut any = move || Constant::from_bits(dtype, next() >> (next() % 2 * (next() % 64)));
        let mut inputs: Vec<[_; 4]> = (0..500).map(|_| std::array::from_fn(|_| any())).collect();
        for &x in &edges {
            inputs.extend(edges.iter().map(|&y| [x, y, any(), x]));
        }
        check(dtype, &cases(dtype), inputs.into_iter());
    }
}

#[test]
fn every_small_float_widens_and_every_midpoint_rounds() {
    for dtype in
        [DType::F16, DType::BF16, DType::F8E4M3, DType::F8E5M2, DType::F8E8M0, DType::F4E2M1]
    {
        let all = (0..=dtype.mask()).map(|bits| Constant::from_bits(dtype, bits));
        check(dtype, &[(Op::Convert, 1, DType::F32)], all.clone().map(|x| [x; 4]));
        let step = if dtype.bits() == 8 { 1 } else { 7 };
        let midpoints = all.clone().zip(all.skip(1)).step_by(step).flat_map(|(low, high)| {
            let middle = ((low.as_f64() + high.as_f64()) / 2.0) as f32;
            [middle.next_down(), middle, middle.next_up()]
        });
        let midpoints = midpoints.map(|x| [Constant::float(DType::F32, x.into()); 4]);
        check(DType::F32, &[(Op::Convert, 1, dtype)], midpoints);
    }
}
