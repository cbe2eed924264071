//! Every pure operation on every type that it is defined for.

use ferrocute_ir::DType::*;
use ferrocute_ir::{
    Arch, BinaryOp, Builder, CompareOp, Constant, DType, Kernel, Op, Space, UnaryOp,
};

use crate::support::{Row, accept, assembler, edges, kernel, same, simulate};

/// An operation with the types of its operands and its result.
#[derive(Clone, Debug)]
pub struct Case {
    pub op: Op,
    pub operands: Vec<DType>,
    pub result: DType,
}

pub fn cases(arch: Arch) -> Vec<Case> {
    use {BinaryOp::*, CompareOp::*, UnaryOp::*};
    let mut cases = Vec::new();
    for &t in DType::ALL {
        let mut add = |op, operands: &[DType], result| {
            cases.push(Case { op, operands: operands.into(), result });
        };
        let (integer, wide) = (t.is_integer(), matches!(t, F32 | F64));
        let number = integer || (t.is_float() && t.bits() >= 16);
        let unary: [(&[_], _); 5] = [
            (&[Neg], number),
            (&[Abs], number && (t.is_signed() || t.is_float())),
            (&[Not], integer || t == Bool),
            (&[Sqrt, Floor, Ceil, Trunc, RoundEven], wide),
            (&[CountOnes, LeadingZeros], integer && t.bits() >= 32),
        ];
        for &op in unary.iter().filter(|(_, defined)| *defined).flat_map(|(ops, _)| *ops) {
            add(Op::Unary(op), &[t], t);
        }
        let binary: [(&[_], _); 4] = [
            (&[Add, Sub, Mul, Min, Max], number),
            (&[Div], integer || wide),
            (&[Rem, Shl, Shr], integer),
            (&[And, Or, Xor], integer || t == Bool),
        ];
        for &op in binary.iter().filter(|(_, defined)| *defined).flat_map(|(ops, _)| *ops) {
            add(Op::Binary(op), &[t, t], t);
        }
        for op in [Eq, Ne, Lt, Le].into_iter().filter(|_| number) {
            add(Op::Compare(op), &[t, t], Bool);
        }
        add(Op::Select, &[Bool, t, t], t);
        if wide {
            add(Op::Fma, &[t, t, t], t);
        }
        if integer {
            add(Op::XorShift { mask: 0x70, shift: 3 }, &[t], t);
            add(Op::XorShift { mask: 0x03, shift: -4 }, &[t], t);
        }
        for &to in DType::ALL.iter().filter(|&&to| to != t && to != Bool && t != Bool) {
            let plain = |dtype: DType| dtype.is_integer() || dtype.bits() >= 32;
            let exists =
                arch >= Arch::Sm89 || [t, to].iter().all(|x| !matches!(x, F8E4M3 | F8E5M2));
            let exists = exists && !t.converts_by_bits() && !to.converts_by_bits();
            if exists && (t == F32 || to == F32 || (plain(t) && plain(to))) {
                add(Op::Convert, &[t], to);
            }
            if let count @ (1 | 2 | 4) = to.bits() / t.bits() {
                add(Op::Pack, &vec![t; count as usize], to);
            }
            for index in (0..t.bits() / to.bits()).filter(|_| to.bits() < t.bits()) {
                add(Op::Extract(index as u8), &[t], to);
            }
        }
    }
    cases
}

/// For each operand of a case, the constant that it is, or `None` if it is loaded.
type Fixed = Vec<Option<Constant>>;

impl Case {
    /// All operands loaded, and then each one in turn as some of its type's edges.
    fn variants(&self, edges_per_operand: usize, random: &mut fastrand::Rng) -> Vec<Fixed> {
        let loaded = vec![None; self.operands.len()];
        let mut variants = vec![loaded.clone()];
        for (i, &dtype) in self.operands.iter().enumerate().filter(|_| loaded.len() > 1) {
            for edge in random.choose_multiple(edges(dtype), edges_per_operand) {
                variants.push(loaded.clone());
                variants.last_mut().unwrap()[i] = Some(edge);
            }
        }
        variants
    }

    /// A kernel that reads the operands from the first cells, and writes each variant after them.
    fn kernel(&self, variants: &[Fixed]) -> Kernel {
        let mut b = Builder::new();
        let row = Row::new(&mut b, self.operands.len() + variants.len());
        self.build(&mut b, row, variants);
        kernel("case", b)
    }

    fn build(&self, b: &mut Builder, row: Row, variants: &[Fixed]) {
        let cells = self.operands.iter().enumerate();
        let loaded: Vec<_> = cells.map(|(cell, &dtype)| row.load(b, cell, dtype)).collect();
        for (i, fixed) in variants.iter().enumerate() {
            let operands = fixed.iter().zip(&loaded);
            let operands: Vec<_> =
                operands.map(|(fixed, &loaded)| fixed.map_or(loaded, |x| b.constant(x))).collect();
            let result = b.operation(self.op.clone(), &operands, &[self.result])[0];
            row.store(b, loaded.len() + i, result);
        }
    }
}

/// Copies vectors of every type and length from global to shared to local to global memory.
fn copies() -> (Kernel, Vec<u32>) {
    let shapes = DType::ALL[1..].iter().flat_map(|&dtype| [1, 2, 4].map(|count| (dtype, count)));
    let shapes: Vec<_> = shapes.filter(|(dtype, count)| dtype.bytes() * count <= 16).collect();
    let mut b = Builder::new();
    let row = Row::new(&mut b, 2 + 2 * shapes.len());
    let thread = crate::support::special_register(&mut b, "tid.x", Row::BLOCK as i128);
    let [thread, base] = [b.convert(thread, U32), b.shared_base(16)];
    let offset = b.binary_with(BinaryOp::Mul, thread, 16);
    let shared = b.binary(BinaryOp::Add, base, offset);
    let local = b.slot(ferrocute_ir::Slot { bytes: 32, align: 16 });
    let local = b.binary_with(BinaryOp::Add, local, 16);
    for (i, &(dtype, count)) in shapes.iter().enumerate() {
        let [from, to] = [0, 2 + 2 * i].map(|cell| (Space::Global, row.address(&mut b, cell)));
        for step in [from, (Space::Shared, shared), (Space::Local, local), to].windows(2) {
            let values = b.load(step[0].0, step[0].1, dtype, count as usize);
            b.store(step[1].0, step[1].1, &values);
        }
    }
    (kernel("copies", b), shapes.iter().map(|(dtype, count)| dtype.bytes() * count).collect())
}

/// Every combination of the types' edges, thinned out if there are three types.
fn combinations(types: &[DType], random: &mut fastrand::Rng) -> Vec<Vec<Constant>> {
    types.iter().fold(vec![vec![]], |rows, &dtype| {
        let (rows, edges) = (random.choose_multiple(rows, 40), edges(dtype));
        rows.iter().flat_map(|row| edges.iter().map(|&x| [&row[..], &[x]].concat())).collect()
    })
}

/// Each operation that gives a narrow float, applied to the lanes of words and packed again.
fn lanewise(arch: Arch) -> impl Iterator<Item = (Kernel, Case, usize)> {
    let is_narrow = |dtype: DType| dtype.is_float() && dtype.bits() < 32;
    let cases = cases(arch).into_iter().filter(move |case| match case.op {
        Op::Unary(_) | Op::Binary(_) => is_narrow(case.result),
        _ => case.op == Op::Convert && (is_narrow(case.result) || is_narrow(case.operands[0])),
    });
    cases.enumerate().map(|(i, case)| {
        let mut b = Builder::new();
        let (count, bits) = (case.operands.len(), case.operands[0].bits().max(case.result.bits()));
        let lanes = if bits == 16 && i % 2 == 0 { 4 } else { 2 };
        let row = Row::new(&mut b, count + 1);
        let word = |dtype: DType| DType::integer(dtype.bits() * lanes, false).unwrap();
        let words: Vec<_> =
            (0..count).map(|x| row.load(&mut b, x, word(case.operands[x]))).collect();
        let results = (0..lanes as u8).map(|lane| {
            let operands: Vec<_> =
                words.iter().map(|&x| b.extract(x, lane, case.operands[0])).collect();
            b.operation(case.op.clone(), &operands, &[case.result])[0]
        });
        let results: Vec<_> = results.collect();
        let packed = b.pack(&results, word(case.result));
        row.store(&mut b, count, packed);
        (kernel(&format!("lanewise{i}"), b), case, lanes as usize)
    })
}

#[test]
fn every_operation_agrees_with_its_definition() {
    let mut random = fastrand::Rng::with_seed(2);
    for arch in [Arch::Sm80, Arch::Sm90] {
        let is_new = |case: &Case| {
            arch == Arch::Sm80 || case.operands.iter().chain([&case.result]).any(|x| x.is_float())
        };
        for case in cases(arch).into_iter().filter(is_new) {
            let edges_per_operand = if matches!(case.op, Op::Binary(_)) { 32 } else { 2 };
            let variants = case.variants(edges_per_operand, &mut random);
            let inputs = combinations(&case.operands, &mut random);
            let row = |input: &Vec<Constant>| {
                input.iter().map(|x| x.bits()).chain(variants.iter().map(|_| 0)).collect()
            };
            let rows: Vec<_> = inputs.iter().map(row).collect();
            for (input, row) in inputs.iter().zip(simulate(&case.kernel(&variants), arch, &rows)) {
                for (fixed, &bits) in variants.iter().zip(&row[input.len()..]) {
                    let x: Vec<_> = fixed.iter().zip(input).map(|(x, &y)| x.unwrap_or(y)).collect();
                    let actual = Constant::from_bits(case.result, bits);
                    let expected = Constant::evaluate(&case.op, &x, case.result).unwrap_or(actual);
                    assert!(
                        same(actual, expected),
                        "{case:?} of {x:?} with {fixed:?} is {actual}, not {expected}, on {arch}"
                    );
                }
            }
        }
    }
}

#[test]
fn division_by_constants_is_exact_up_to_the_end_of_each_range() {
    let mut random = fastrand::Rng::with_seed(6);
    for &dtype in DType::ALL.iter().filter(|dtype| dtype.is_integer()) {
        for _ in 0..12 {
            let (min, max) = dtype.range();
            let mut shift = || random.u32(..dtype.bits() - 2) * u32::from(random.bool());
            let (low, high) = (min >> shift(), max >> shift());
            let low = if random.bool() { low } else { 0 };
            let mut divisor = |_| random.i128(min..=max) >> random.u32(..dtype.bits());
            let divisors: Vec<_> = (0..16).map(&mut divisor).filter(|&y| y != 0).collect();

            let mut b = Builder::new();
            let row = Row::new(&mut b, 33);
            let x = row.load(&mut b, 32, dtype);
            let x = b.assume(x, ferrocute_ir::Facts::new(low, high, 1));
            for (i, &y) in divisors.iter().enumerate() {
                let results = [BinaryOp::Div, BinaryOp::Rem].map(|op| b.binary_with(op, x, y));
                (0..2).for_each(|j| row.store(&mut b, 2 * i + j, results[j]));
            }
            // A reciprocal that is too coarse fails first beside the largest multiples.
            let multiples = divisors.iter().flat_map(|y| [low / y * y, high / y * y]);
            let near = multiples.chain([low, 0, high]).flat_map(|x| [x - 1, x, x + 1]);
            let dividends: Vec<_> = near.map(|x| x.clamp(low, high)).collect();
            let rows: Vec<_> = dividends.iter().map(|&x| vec![x as u64; 33]).collect();
            for (x, row) in dividends.iter().zip(simulate(&kernel("divide", b), Arch::Sm80, &rows))
            {
                for (y, cells) in divisors.iter().zip(row.chunks(2)) {
                    let actual = [0, 1].map(|j| Constant::from_bits(dtype, cells[j]));
                    let expected = [x / y, x % y].map(|z| Constant::integer(dtype, z));
                    assert_eq!(actual, expected, "{x} by {y}, from {low} to {high}");
                }
            }
        }
    }
}

#[test]
fn lanes_agree_with_scalars() {
    let mut random = fastrand::Rng::with_seed(3);
    for arch in [Arch::Sm80, Arch::Sm90] {
        for (kernel, case, lanes) in lanewise(arch) {
            let mut inputs = combinations(&case.operands, &mut random);
            random.shuffle(&mut inputs);
            let row = |inputs: &[Vec<Constant>]| {
                let lane = |x: usize, i: usize| {
                    inputs[i][x].bits() << (i as u32 * case.operands[x].bits())
                };
                let words = (0..case.operands.len()).map(|x| (0..lanes).map(|i| lane(x, i)).sum());
                words.chain([0]).collect()
            };
            let rows: Vec<_> = inputs.windows(lanes).map(row).collect();
            for (inputs, row) in inputs.windows(lanes).zip(simulate(&kernel, arch, &rows)) {
                for (lane, input) in (0..).zip(inputs) {
                    let bits = row[input.len()] >> (lane * case.result.bits());
                    let expected = Constant::evaluate(&case.op, input, case.result).unwrap();
                    let actual = Constant::from_bits(case.result, bits);
                    assert!(same(actual, expected), "{case:?} of {input:?} is {actual} on {arch}");
                }
            }
        }
    }
}

#[test]
fn vectors_pass_through_every_space() {
    let (kernel, sizes) = copies();
    let mut random = fastrand::Rng::with_seed(4);
    let row = |_| [vec![random.u64(..), random.u64(..)], vec![0; 2 * sizes.len()]].concat();
    let rows: Vec<_> = (0..64).map(row).collect();
    for row in simulate(&kernel, Arch::Sm80, &rows) {
        let mut vectors = row.chunks(2).map(|x| u128::from(x[0]) | u128::from(x[1]) << 64);
        let source = vectors.next().unwrap();
        for (copy, bytes) in vectors.zip(&sizes) {
            assert_eq!(copy, source & u128::MAX >> (128 - 8 * bytes));
        }
    }
}

#[test]
fn printing_passes_values_of_mixed_widths() {
    let mut b = Builder::new();
    let row = Row::new(&mut b, 3);
    let values =
        [(0, I32), (1, F64), (0, U32), (2, I64)].map(|(i, dtype)| row.load(&mut b, i, dtype));
    b.operation(Op::Print("\"é\" %d %.1f %u %lld\n".into()), &values, &[]);
    let (kernel, rows) = (kernel("print", b), [vec![u64::MAX, 2.5f64.to_bits(), 1 << 40]]);
    let (_, output) = ferrocute_sim::capture_output(|| simulate(&kernel, Arch::Sm80, &rows));
    assert_eq!(output, "\"é\" -1 2.5 4294967295 1099511627776\n".repeat(Row::BLOCK));
}

#[test]
fn ptxas_accepts_every_operation_on_every_target() {
    let Some(assembler) = assembler() else { return };
    let mut random = fastrand::Rng::with_seed(1);
    for &arch in Arch::ALL {
        let mut kernels = vec![copies().0];
        kernels.extend(lanewise(arch).map(|(kernel, ..)| kernel));
        for (i, cases) in cases(arch).chunks(64).enumerate() {
            let mut b = Builder::new();
            let row = Row::new(&mut b, 16);
            cases.iter().for_each(|case| case.build(&mut b, row, &case.variants(1, &mut random)));
            kernels.push(kernel(&format!("cases{i}"), b));
        }
        assert_eq!(accept(&assembler, &kernels, arch).kernels.len(), kernels.len());
    }
}
