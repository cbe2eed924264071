//! Sums down the columns of a matrix, in a fixed order.

use ferrocute::prelude::*;

use super::chunk::Chunk;
use super::{float, launch_dependent, wait_for_previous_kernel};

/// The threads side by side in a row, and the rows that a block reads at once.
const ACROSS: i64 = 8;
const DOWN: i64 = 64;
/// The rows that a thread has in flight.
const AT_ONCE: i64 = 4;

/// Sets each vector of `outs` to the sum over so many rows of one of the `terms` of a chunk, which
/// must be zero outside.
pub(super) fn sum_columns(
    outs: &[Tensor],
    rows: Int,
    width: i64,
    stream: Stream,
    terms: impl Fn(&Chunk) -> Vec<Vector>,
) {
    let blocks = outs[0].size().ceil_div(ACROSS * width);
    // Left to itself, the assembler saves registers by waiting for each load.
    let kernel = column_sums(outs, rows, width, terms).min_blocks(1);
    launch_dependent(kernel, blocks, ACROSS * DOWN, stream);
}

#[kernel]
fn column_sums(outs: &[Tensor], rows: Int, width: i64, terms: impl Fn(&Chunk) -> Vec<Vector>) {
    let (thread, columns) = (thread_idx().x, outs[0].size());
    let (across, down, start) =
        (thread % ACROSS, thread / ACROSS, block_idx().x * (ACROSS * width));
    wait_for_previous_kernel();
    let mut sums = vec![Vector::full([width, 1], float(0)); outs.len()];
    for top in (down..rows).step_by(DOWN * AT_ONCE) {
        for step in unrolled(0..AT_ONCE) {
            let row = top + step * DOWN;
            let length = (row < rows).select(columns.to_scalar(), 0).to_int();
            let chunk =
                Chunk::new(row.min(rows - 1), length, start + across * width, [width, 1, width]);
            sums = sums.iter().zip(terms(&chunk)).map(|(&sum, term)| sum + term).collect();
        }
    }
    let all = Tensor::shared(column_major((ACROSS * width, DOWN, outs.len())), DType::F32);
    for (index, &sum) in sums.iter().enumerate() {
        all.slice((.., down, index)).tile(width, across).store(sum);
    }
    sync_threads();
    if thread < ACROSS * width && start + thread < columns {
        for (index, out) in outs.iter().enumerate() {
            let sum = all.slice((thread, .., index)).load().reduce(Arithmetic::Add);
            out.set(start + thread, sum.to(out.dtype()));
        }
    }
}
