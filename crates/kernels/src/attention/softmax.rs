//! The online softmax of a thread's two rows of scores, which come one tile of keys at a time.

use std::f64::consts::LOG2_E;

use ferrocute::math::{self, Function};
use ferrocute::prelude::*;

use super::Problem;
use super::schedule::WorkTile;
use crate::fast::exp2;

/// The neighbouring lanes that hold one row of an MMA's accumulators.
const ROW_LANES: i64 = 4;
/// From here on, neighbouring `f32` exponents are 16 apart.
const LARGE_EXPONENT: f64 = (1 << 27) as f64;

pub(super) struct OnlineSoftmax<'a> {
    problem: Problem<'a>,
    /// A tile's queries and keys.
    tile: [i64; 2],
    /// Where the thread's scores lie in a tile.
    coordinates: Tensor,
    /// For each row, the greatest score so far.
    row_max: Tensor,
    /// For each row, the sum of the thread's exponentials, where that of the maximum is 1.
    row_sum: Tensor,
}

/// Which of a thread's rows an element of an accumulator fragment lies in.
fn row_of(index: usize) -> usize {
    index / 2 % 2
}

/// Each element of an accumulator fragment, times its row's scale.
pub(super) fn scaled(acc: Tensor, scales: Vector) -> Vector {
    let values = acc.load().elements();
    Vector::from_fn(acc.shape(), |index| values[index] * scales.at(row_of(index)))
}

impl<'a> OnlineSoftmax<'a> {
    pub(super) fn new(problem: Problem<'a>, tile: [i64; 2], coordinates: Tensor) -> Self {
        let [row_max, row_sum] = [(); 2].map(|_| Tensor::registers(2, DType::F32));
        OnlineSoftmax { problem, tile, coordinates, row_max, row_sum }
    }

    /// Starts on other queries.
    pub(super) fn reset(&self) {
        self.row_max.fill(f64::NEG_INFINITY);
        self.row_sum.fill(0.0);
    }

    /// Turns the scores of tile `column` into unnormalised probabilities, and gives each row's
    /// correction of its earlier ones. `is_unmasked` says that every query sees all of the tile.
    pub(super) fn update(
        &self,
        scores: Tensor,
        work: WorkTile,
        column: Int,
        is_unmasked: bool,
    ) -> Vector {
        scores.store(self.adjusted(scores.load(), work, column, is_unmasked));
        let scale = match self.problem.modifies_scores() {
            true => Scalar::new(DType::F32, LOG2_E),
            false => self.problem.scale * LOG2_E,
        };
        let before = self.row_max.load();
        let own = self.reduce_rows(Arithmetic::Max, scores).max(before);
        self.row_max.store(own.map(|max| warp_reduce(Arithmetic::Max, max, ROW_LANES)));
        // A row that has seen nothing yet gets probabilities of 0.
        let row_max = self.row_max.load().map(|max| max.equal(f64::NEG_INFINITY).select(0.0, max));
        // The maximum's exponent is what rounding its product leaves. Where that could overflow,
        // only the maximum and its equals count, so a power of two does as well and is exact.
        let power = (scale.bit_cast(DType::U32) & 0x7f80_0000).bit_cast(DType::F32);
        let scales = (row_max * scale).abs().greater(LARGE_EXPONENT).select(power, scale);
        let (values, offsets) = (scores.load().elements(), -(row_max * scales));
        scores.store(Vector::from_fn(scores.shape(), |index| {
            let row = row_of(index);
            exp2(values[index].mul_add(scales.at(row), offsets.at(row)))
        }));
        let corrections = ((before - row_max) * scale).map(exp2);
        let added = self.reduce_rows(Arithmetic::Add, scores);
        self.row_sum.store(self.row_sum.load() * corrections + added);
        corrections
    }

    /// For each row, the factor that makes its probabilities add up to 1.
    pub(super) fn normalizers(&self) -> Vector {
        self.row_sum.load().map(|own| {
            let total = warp_reduce(Arithmetic::Add, own, ROW_LANES);
            total.equal(0.0).select(0.0, math::apply(Function::Reciprocal, &[total], true))
        })
    }

    /// The scores after the modifier, and minus infinity for keys that are not seen.
    fn adjusted(&self, scores: Vector, work: WorkTile, column: Int, is_unmasked: bool) -> Vector {
        let (problem, [height, width]) = (self.problem, self.tile);
        let [_, own] = self.coordinates.coordinate(0).sizes();
        let left = column * width + own;
        Vector::from_fn(scores.shape(), |index| {
            let [down, right] = self.coordinates.coordinate(index).sizes();
            let (query, step, mut score) =
                (work.row * height + down, right - own, scores.at(index));
            if problem.modifies_scores() {
                let key =
                    if is_unmasked { left + step } else { (left + step).min(problem.keys() - 1) };
                let place = [work.batch, work.head, query.min(problem.queries() - 1), key];
                score = problem.modified_score(score, place);
            }
            match is_unmasked {
                true => score,
                false => {
                    let visible = (problem.keys_seen_by(query) - left).to(DType::I32);
                    visible.greater(step).select(score, f64::NEG_INFINITY)
                }
            }
        })
    }

    fn reduce_rows(&self, op: Arithmetic, scores: Tensor) -> Vector {
        let values = scores.load().elements();
        Vector::from_fn(self.row_max.shape(), |row| {
            let own = (0..values.len()).filter(|&index| row_of(index) == row);
            let own: Vec<_> = own.map(|index| values[index]).collect();
            Vector::from_fn([own.len()], |index| own[index]).reduce(op)
        })
    }
}
