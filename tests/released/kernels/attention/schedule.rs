//! Which queries each block takes, and which keys those need.

use ferrocute::hopper::{TileSchedule, multiprocessors};
use ferrocute::prelude::*;

use super::Problem;

/// The tiles of a causal band, in multiples of the multiprocessors. Its keys and values then stay
/// in the second-level cache.
const BAND_ROUNDS: i64 = 4;

/// Numbers the tiles of queries of all heads.
///
/// Causal tiles differ in their work. So the heads form bands, whose tiles go from light to heavy
/// and back in turns, and end light. Blocks that take them back and forth finish together.
#[derive(Clone, Copy)]
pub(super) struct Schedule<'a> {
    problem: Problem<'a>,
    /// A tile's queries and keys.
    tile: [i64; 2],
    order: TileSchedule,
    /// The tiles of one head.
    rows: Int,
    /// The heads of a band, and the bands.
    band: Int,
    bands: Int,
    /// The query heads that share a key head.
    group: Int,
}

/// One tile of queries.
#[derive(Clone, Copy)]
pub(super) struct Work {
    pub(super) batch: Int,
    pub(super) head: Int,
    pub(super) key_head: Int,
    /// Its place among the head's tiles.
    pub(super) row: Int,
    /// The last tile of keys that any of its queries sees.
    pub(super) last: Int,
    /// How many tiles of keys all of its queries see whole.
    pub(super) whole: Int,
}

impl<'a> Schedule<'a> {
    /// This is host code.
    pub(super) fn new(problem: Problem<'a>, tile: [i64; 2]) -> Self {
        let [_, _, heads, batches] = problem.query.shape().sizes();
        let (rows, all) = (problem.queries().ceil_div(tile[0]), heads * batches);
        require(all.less_or_equal(i32::MAX), "{} heads are too many to number", &[all]);
        let all = all.min(i32::MAX);
        let (band, bands) = if problem.is_causal {
            let wanted = (multiprocessors() * BAND_ROUNDS).ceil_div(rows.max(1));
            let bands = all.ceil_div(wanted.max(1)).max(1).min(i32::MAX);
            (all.ceil_div(bands).max(1).min(i32::MAX), bands)
        } else {
            (1.into(), 1.into())
        };
        let order = TileSchedule::new([all, rows, 1.into()], band);
        let group = (heads / problem.key.extent(2).max(1)).max(1).min(i32::MAX);
        Schedule { problem, tile, order, rows, band, bands, group }
    }

    pub(super) fn count(&self) -> Int {
        self.order.count()
    }

    pub(super) fn work(&self, number: Int) -> Work {
        let (problem, [queries, keys]) = (self.problem, self.tile);
        let [head, mut row, _] = self.order.tile(number);
        if problem.is_causal {
            let is_falling = ((self.bands - head / self.band) & 1).equal(1);
            row = is_falling.select(self.rows - 1 - row, row).to_int().min(self.rows - 1);
        }
        let (row, heads) = (row.max(0), problem.query.extent(2).max(1).min(i32::MAX));
        let seen = |query: i64| problem.keys_seen_by(row * queries + query);
        Work {
            batch: head / heads,
            head: head % heads,
            key_head: head % heads / self.group,
            row,
            last: (seen(queries - 1) - 1).max(0) / keys,
            whole: seen(0) / keys,
        }
    }
}
