//! Tile schedulers: the orders in which persistent CTAs take the tiles of matrices.

mod grouped;
mod persistent;

pub use self::grouped::{GroupSearchState, GroupTile, GroupTileScheduler};
pub use self::persistent::{ClusterShape, PersistentTileScheduler};
use crate::Int;

/// Numbers tiles down a band of rows before moving right, so that tiles that are computed together
/// share their operands in the L2 cache. The last band may be shorter, so no tile lies past the
/// edge, unlike in a [`PersistentTileScheduler`]. It works on any target.
#[derive(Clone, Copy, Debug)]
pub struct TileScheduler {
    /// The tiles along M and N, at least 1.
    tiles: [Int; 2],
    count: Int,
    band: Int,
}

impl TileScheduler {
    /// The order of so many tiles along M, along N and in batches, with bands of `band` rows.
    pub fn new([rows, columns, batches]: [Int; 3], band: impl Into<Int>) -> Self {
        let band = band.into();
        crate::require(band.greater(0), "a band has at least one row of tiles, not {}", &[band]);
        let count = rows * columns * batches;
        crate::require(count.less_or_equal(i32::MAX), "{} tiles are too many to number", &[count]);
        TileScheduler {
            tiles: [rows.max(1), columns.max(1)],
            count: count.min(i32::MAX).max(0),
            band: band.min(i32::MAX).max(1),
        }
    }

    /// The number of tiles.
    pub fn count(self) -> Int {
        self.count
    }

    /// The row, the column and the batch of the tile with an index.
    pub fn tile(self, index: Int) -> [Int; 3] {
        // The minimums change nothing, but prove that everything fits 32 bits.
        let ([rows, columns], narrow) = (self.tiles, |count: Int| count.min(i32::MAX));
        let (per_batch, per_band) = (narrow(rows * columns), narrow(columns * self.band));
        let index = narrow(index);
        let (batch, tile) = (index / per_batch, index % per_batch);
        let (top, within) = (tile / per_band * self.band, tile % per_band);
        let height = (rows - top).min(self.band).max(1);
        [(top + within % height).min(rows - 1), (within / height).min(columns - 1), batch]
    }
}
