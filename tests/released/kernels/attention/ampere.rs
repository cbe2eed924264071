//! Attention on `mma.sync`, for every GPU from sm_80 on and for any strides.
//!
//! A block takes one tile of queries. It fetches values while it computes scores, and the next keys
//! while it adds up the values.

use ferrocute::prelude::*;

use super::Problem;
use super::schedule::Schedule;
use super::softmax::{Softmax, scaled};
use crate::staging::Staging;

const WARPS: i64 = 4;
/// A tile's queries and keys.
const TILE: [i64; 2] = [16 * WARPS, 64];

#[host]
pub(super) fn launch(problem: Problem<'_>, stream: Stream) {
    let schedule = Schedule::new(problem, TILE);
    attention_tile(problem, schedule).launch(schedule.count(), WARPS * WARP_SIZE, stream);
}

#[kernel]
fn attention_tile(problem: Problem<'_>, schedule: Schedule<'_>) {
    let [height, width] = TILE;
    let (work, thread) = (schedule.work(block_idx().x), thread_idx().x);
    let (size, dtype) = (problem.head_size(), problem.out.dtype());
    let reserve = |rows: i64| Pointer::shared(dtype, (rows * size) as u64, 1024);
    let own = reserve(height);
    let stage = |tensor: Tensor, head: Int, rows: i64, memory: Pointer| {
        Staging::new(tensor.slice((.., .., head, work.batch)), [rows, size], 1, memory)
    };
    let [queries, out] = [problem.query, problem.out].map(|it| stage(it, work.head, height, own));
    let [keys, values] =
        [problem.key, problem.value].map(|it| stage(it, work.key_head, width, reserve(width)));
    let fetch = |staging: &Staging, row: Int| {
        staging.fetch([row, 0.into()], 0.into());
        cp_async_commit();
    };
    let land = || {
        cp_async_wait(0);
        sync_threads();
    };

    let atom = MmaAtom::sync([16, 8, 16], [dtype, dtype, DType::F32]);
    let mma = TiledMma::new(atom, column_major((WARPS, 1, 1)), (16 * WARPS, 16, 16));
    // One instruction's depth of an operand.
    let load = |operand, matrix: Tensor, is_transposed, step: i64| {
        let copy = TiledCopy::for_mma(CopyAtom::load_matrix(dtype, 4, is_transposed), mma, operand);
        let shape = (matrix.extent(0), 16);
        let fragment = mma.fragment(operand, shape);
        copy.copy(
            copy.partition_source(matrix.tile(shape, (0, step)), thread),
            copy.retile(fragment),
        );
        fragment
    };
    let [scores, sums] = [width, size].map(|columns| mma.fragment(Operand::C, (height, columns)));
    let softmax =
        Softmax::new(problem, TILE, mma.partition(Operand::C, Tensor::identity(TILE), thread));
    softmax.reset();
    sums.fill(0.0);
    fetch(&queries, work.row);
    fetch(&keys, work.last);

    for (is_whole, start, end) in [(false, work.whole, work.last + 1), (true, 0.into(), work.whole)]
    {
        #[unroll(never)]
        for step in 1..=end - start {
            let column = (end - step).max(0);
            land();
            fetch(&values, column);
            scores.fill(0.0);
            for step in unrolled(0..size / 16) {
                let [x, y] = [(Operand::A, &queries), (Operand::B, &keys)].map(|(operand, it)| {
                    load(operand, it.stage(0.into()), it.is_column_major(), step)
                });
                mma.gemm(scores, x, y, scores);
            }
            land();
            if column > 0 {
                fetch(&keys, column - 1);
            }
            sums.store(scaled(sums, softmax.weigh(scores, work, column, is_whole)));
            let transposed = values.stage(0.into()).select(&[1, 0]);
            for step in unrolled(0..width / 16) {
                // Two instructions' sums, side by side, are one's factor.
                let weights = mma.fragment(Operand::A, (height, 16));
                weights.store(scores.tile(weights.size(), step).load().to(dtype));
                let y = load(Operand::B, transposed, !values.is_column_major(), step);
                mma.gemm(sums, weights, y, sums);
            }
        }
    }
    let mine = mma.partition(Operand::C, out.stage(0.into()), thread);
    mine.store(scaled(sums, softmax.normalizers()).to(dtype));
    sync_threads();
    out.write_back([work.row, 0.into()]);
}
