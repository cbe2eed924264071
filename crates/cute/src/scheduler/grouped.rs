//! The tile scheduler of a grouped GEMM, whose problems have sizes of their own.

use crate::control::{Carry, Join, Leaf, Parts, Repeat, when};
use crate::{DType, Int, Pred, Scalar, Tensor, ensure};

/// Numbers the tiles of one problem after another, each down its columns. The sizes are in memory,
/// so only the kernel needs to know them. It works on any target, and in any thread by itself.
#[derive(Clone, Copy, Debug)]
pub struct GroupTileScheduler {
    sizes: Tensor,
    count: Int,
    tile: [i64; 3],
}

/// Where a search stopped. The next one goes on from there, so a CTA reads each size about once.
#[derive(Clone, Copy, Debug)]
pub struct GroupSearchState {
    /// A problem, as an `i32`.
    pub group: Scalar,
    /// The index of its first tile, as an `i32`.
    pub first: Scalar,
}

/// A tile of one of the problems.
#[derive(Clone, Copy, Debug)]
pub struct GroupTile {
    /// Its problem.
    pub cursor: GroupSearchState,
    /// Whether there is such a tile. If not, the rest is about the last problem.
    pub exists: Pred,
    /// The problem's M, N and K.
    pub sizes: [Int; 3],
    /// The problem's tiles along M, N and K.
    pub tiles: [Int; 3],
    /// Its row and column among those.
    pub place: [Int; 2],
}

impl GroupTile {
    /// The index of the next problem's first tile, as an `i32`.
    pub fn end(self) -> Scalar {
        self.cursor.first + (self.tiles[0] * self.tiles[1]).to(DType::I32)
    }
}

impl GroupSearchState {
    /// The start of the first problem.
    pub fn start() -> Self {
        GroupSearchState { group: Scalar::new(DType::I32, 0), first: Scalar::new(DType::I32, 0) }
    }

    fn leaves(self) -> Vec<Leaf> {
        vec![Leaf::Scalar(self.group), Leaf::Scalar(self.first)]
    }

    fn of(leaves: &[Leaf]) -> Self {
        GroupSearchState { group: leaves[0].scalar(), first: leaves[1].scalar() }
    }
}

impl Carry for GroupSearchState {
    fn visit(&mut self, parts: &mut Parts<'_>) {
        self.group.visit(parts);
        self.first.visit(parts);
    }
}

impl GroupTileScheduler {
    /// The first `count` rows of `sizes` each start with M, N and K. There is at least one, and
    /// all together have fewer than 2^31 tiles of the shape `tile`.
    pub fn new(sizes: Tensor, count: Int, tile: [i64; 3]) -> Self {
        ensure!(tile.iter().all(|&it| it > 0), Value, "the tile {tile:?} is empty");
        let may_hold = |condition: Pred| condition.as_static() != Some(false);
        ensure!(
            sizes.dtype().is_integer()
                && sizes.layout().rank() == 2
                && may_hold(sizes.extent(1).greater_or_equal(3)),
            Type,
            "each row of the problems' sizes has the integers M, N and K, unlike {sizes}"
        );
        ensure!(
            may_hold(count.greater(0) & count.less_or_equal(sizes.extent(0))),
            Value,
            "{count} is not a number of problems from 1 to the rows of {sizes}"
        );
        GroupTileScheduler { sizes, count, tile }
    }

    fn at(self, cursor: GroupSearchState, index: Scalar) -> GroupTile {
        let group = cursor.group.to_int();
        let sizes = [0, 1, 2].map(|mode| self.sizes.at((group, mode)).to(DType::I32).to_int());
        let tiles = [0, 1, 2].map(|mode| sizes[mode].max(0).ceil_div(self.tile[mode]));
        let (within, rows) = ((index - cursor.first).to_int().max(0), tiles[0].max(1));
        let exists = within.less(tiles[0] * tiles[1]);
        GroupTile { cursor, exists, sizes, tiles, place: [within % rows, within / rows] }
    }

    /// The tile with an index, searched from `cursor`, or from the start if that is past it.
    pub fn find(self, cursor: GroupSearchState, index: Int) -> GroupTile {
        let index = index.to(DType::I32);
        let is_ahead = index.to_int().greater_or_equal(cursor.first.to_int());
        let [group, first] = [cursor.group, cursor.first].map(|it| is_ahead.select(it, 0));

        let (search, mut exit) = (Join::block(), None);
        let (repeat, leaves) = Repeat::forever(&GroupSearchState { group, first }.leaves());
        let tile @ GroupTile { cursor, exists, .. } = self.at(GroupSearchState::of(&leaves), index);
        let is_last = cursor.group.to_int().greater_or_equal(self.count - 1);
        when(exists | is_last, || exit = search.leave());
        let first = tile.end();
        repeat.next(&GroupSearchState { group: cursor.group + 1, first }.leaves());
        repeat.finish();
        let found = search.finish(exit.map(|exit| (exit, leaves)).into_iter().collect());
        self.at(
            if found.is_empty() { GroupSearchState::start() } else { GroupSearchState::of(&found) },
            index,
        )
    }
}
