//! The softmax of a thread's two rows of scores, which come one tile of keys at a time.

use std::f64::consts::LOG2_E;

use ferrocute::math::{self, Function};
use ferrocute::prelude::*;

use super::Problem;
use super::schedule::Work;
use crate::fast::exp2;

/// The neighbouring lanes that hold one row of a tensor core's sums.
const ROW_LANES: i64 = 4;
/// From here on, neighbouring `f32` exponents are 16 apart.
const LARGE_EXPONENT: f64 = (1 << 27) as f64;

pub(super) struct Softmax<'a> {
    problem: Problem<'a>,
    /// A tile's queries and keys.
    tile: [i64; 2],
    /// Where the thread's scores lie in a tile.
    places: Tensor,
    /// For each row, the greatest score so far.
    peaks: Tensor,
    /// For each row, the sum of the thread's weights, where the peak has the weight 1.
    totals: Tensor,
}

/// Which of a thread's rows an element of a fragment of sums lies in.
fn row_of(index: usize) -> usize {
    index / 2 % 2
}

/// Each element of a fragment of sums, times its row's factor.
pub(super) fn scaled(sums: Tensor, factors: Vector) -> Vector {
    let values = sums.load().elements();
    Vector::from_fn(sums.shape(), |index| values[index] * factors.at(row_of(index)))
}

impl<'a> Softmax<'a> {
    pub(super) fn new(problem: Problem<'a>, tile: [i64; 2], places: Tensor) -> Self {
        let [peaks, totals] = [(); 2].map(|_| Tensor::registers(2, DType::F32));
        Softmax { problem, tile, places, peaks, totals }
    }

    /// Starts on other queries.
    pub(super) fn reset(&self) {
        self.peaks.fill(f64::NEG_INFINITY);
        self.totals.fill(0.0);
    }

    /// Turns the scores of tile `column` into weights, and gives for each row the factor that its
    /// earlier weights now need. `is_whole` promises that every query sees all of the tile.
    pub(super) fn weigh(&self, scores: Tensor, work: Work, column: Int, is_whole: bool) -> Vector {
        scores.store(self.adjusted(scores.load(), work, column, is_whole));
        let factor = match self.problem.changes_scores() {
            true => Scalar::new(DType::F32, LOG2_E),
            false => self.problem.scale * LOG2_E,
        };
        let before = self.peaks.load();
        let own = self.reduce_rows(Arithmetic::Max, scores).max(before);
        self.peaks.store(own.map(|peak| warp_reduce(Arithmetic::Max, peak, ROW_LANES)));
        // A row that has seen nothing yet gets weights of 0.
        let peaks = self.peaks.load().map(|peak| peak.equal(f64::NEG_INFINITY).select(0.0, peak));
        // The peak's exponent is what rounding its product leaves. Where that could overflow, only
        // the peak and its equals have any weight, so a power of two does as well and is exact.
        let power = (factor.bit_cast(DType::U32) & 0x7f80_0000).bit_cast(DType::F32);
        let factors = (peaks * factor).abs().greater(LARGE_EXPONENT).select(power, factor);
        let (values, offsets) = (scores.load().elements(), -(peaks * factors));
        scores.store(Vector::from_fn(scores.shape(), |index| {
            let row = row_of(index);
            exp2(values[index].mul_add(factors.at(row), offsets.at(row)))
        }));
        let corrections = ((before - peaks) * factor).map(exp2);
        let added = self.reduce_rows(Arithmetic::Add, scores);
        self.totals.store(self.totals.load() * corrections + added);
        corrections
    }

    /// For each row, the factor that makes its weights add up to 1.
    pub(super) fn normalizers(&self) -> Vector {
        self.totals.load().map(|own| {
            let total = warp_reduce(Arithmetic::Add, own, ROW_LANES);
            total.equal(0.0).select(0.0, math::apply(Function::Reciprocal, &[total], true))
        })
    }

    /// The scores after the modifier, and minus infinity for keys that are not seen.
    fn adjusted(&self, scores: Vector, work: Work, column: Int, is_whole: bool) -> Vector {
        let (problem, [height, width]) = (self.problem, self.tile);
        let [_, own] = self.places.coordinate(0).sizes();
        let left = column * width + own;
        Vector::from_fn(scores.shape(), |index| {
            let [down, right] = self.places.coordinate(index).sizes();
            let (query, step, mut score) =
                (work.row * height + down, right - own, scores.at(index));
            if problem.changes_scores() {
                let key =
                    if is_whole { left + step } else { (left + step).min(problem.keys() - 1) };
                let place = [work.batch, work.head, query.min(problem.queries() - 1), key];
                score = problem.changed(score, place);
            }
            match is_whole {
                true => score,
                false => {
                    let room = (problem.keys_seen_by(query) - left).to(DType::I32);
                    room.greater(step).select(score, f64::NEG_INFINITY)
                }
            }
        })
    }

    fn reduce_rows(&self, op: Arithmetic, scores: Tensor) -> Vector {
        let values = scores.load().elements();
        Vector::from_fn(self.peaks.shape(), |row| {
            let own = (0..values.len()).filter(|&index| row_of(index) == row);
            let own: Vec<_> = own.map(|index| values[index]).collect();
            Vector::from_fn([own.len()], |index| own[index]).reduce(op)
        })
    }
}
