//! Inline PTX, votes, and atomics and accesses with qualifiers.

use ferrocute::gpu::{Access, CacheOperator, MemoryScope, MemorySemantics, Order};
use ferrocute::prelude::*;

use crate::support::*;

#[test]
fn inline_ptx_numbers_its_values_in_order() {
    #[kernel]
    fn sums(x: Tensor, out: Tensor) {
        let mut total = Scalar::new(DType::I32, 1000);
        for step in 0..lane_idx() {
            let text = "ld.global.s32 $1, [$0]; mad.lo.s32 $3, $1, $2, $3; setp.lt.s32 $4, $1, 0;";
            let ptx = InlinePtx::new(text).operand((x.pointer() + step).address());
            let results = ptx.result(DType::I32).immediate(-3).updated(total).result(DType::Bool);
            let [loaded, sum, is_negative] = results.emit().try_into().unwrap();
            total = sum + Pred::from(is_negative).select(loaded, 0);
        }
        out.set(lane_idx(), total);
    }
    let program = |x: Tensor, out: Tensor| sums(x, out).launch(1, 32, Stream::current());
    let arrays = [Array::random(DType::I32, &[32], 3), Array::full(DType::I32, &[32], 0.0)];
    let [x, out] = run(program, arrays);
    let sum = |count| x.values().iter().take(count).map(|it| it.min(0.0) - 3.0 * it).sum::<f64>();
    assert_eq!(out.values(), Vec::from_iter((0..32).map(|lane| 1000.0 + sum(lane))));
}

#[test]
fn lanes_vote_match_and_reduce() {
    #[kernel]
    fn ask(x: Tensor, out: Tensor) {
        let (lane, value) = (lane_idx(), x.at(lane_idx()));
        let half = Lanes::from_mask(Scalar::new(DType::U32, 0xffff) << (lane / 16 * 16));
        let votes = [half.vote_any(value > 0), half.vote_all(value > 0), half.vote_uni(value > 0)];
        let [any, each, agree] = votes.map(Scalar::from);
        let least = half.reduce(Arithmetic::Min, value);
        let sum = warp_reduce(Arithmetic::Add, value, WARP_SIZE);
        let twins = half.match_any(value).count_ones();
        for (row, answer) in [any, each, agree, least, sum, twins].into_iter().enumerate() {
            out.set((row, lane), answer.to(DType::I32));
        }
    }
    let program = |x: Tensor, out: Tensor| ask(x, out).launch(1, 32, Stream::current());
    let x = Array::from_fn(DType::I32, &[32], |lane| (lane / 4) as f64 - 2.0);
    let [_, out] = run(program, [x, Array::full(DType::I32, &[6, 32], 0.0)]);
    let halves = [[1, 1], [0, 1], [0, 1], [-2, 2], [48, 48], [4, 4]];
    let expected = halves.as_flattened().iter().flat_map(|&it| [f64::from(it); 16]);
    assert_eq!(out.values(), Vec::from_iter(expected));
}

#[test]
fn atomic_extremes_of_floats_hold_for_every_sign() {
    let reach =
        if options().arch >= Some(Arch::Sm90) { MemoryScope::Cluster } else { MemoryScope::Block };
    for (dtype, shift) in
        [(DType::F32, -2.0), (DType::F32, 0.0), (DType::F64, 0.0), (DType::F64, 2.0)]
    {
        let program = |x: Tensor, out: Tensor| {
            one_block(128, || {
                let value = x.at(thread_idx().x) + shift;
                atomic(Arithmetic::Max, out.pointer(), value);
                let semantics = MemorySemantics { order: Order::AcquireRelease, reach };
                semantics.atomic(Arithmetic::Min, out.pointer() + 1, value);
            });
        };
        let [x, out] =
            run(program, [Array::random(dtype, &[128], 5), Array::of(dtype, &[-9.0, 9.0])]);
        let extreme =
            |pick: fn(f64, f64) -> f64| x.values().into_iter().reduce(pick).unwrap() + shift;
        assert_close(&out.values(), &[extreme(f64::max), extreme(f64::min)], rounding(dtype));
    }
}

#[test]
fn qualified_copies_move_every_width() {
    let ordered =
        Access::Ordered(MemorySemantics { order: Order::Relaxed, reach: MemoryScope::System });
    for access in [ordered, Access::Volatile, Access::Cached(CacheOperator::Through)] {
        let program = |x: Tensor, out: Tensor| {
            one_block(1, || {
                for row in 0..5 {
                    let atom = CopyAtom::new(CopyOp::Qualified(access), DType::I8, 8 << row);
                    let registers = Tensor::registers(16, DType::I8);
                    atom.copy(x.slice((row, ..)), registers);
                    atom.copy(registers, out.slice((row, ..)));
                }
            });
        };
        let arrays = [Array::random(DType::I8, &[5, 16], 1), Array::full(DType::I8, &[5, 16], 0.0)];
        let [x, out] = run(program, arrays);
        assert_eq!(out.bits, x.bits);
    }
}
