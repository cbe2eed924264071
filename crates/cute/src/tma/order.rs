//! The order in which a tile's elements lie in shared memory.

use ferrocute_layout::{self as algebra, Mode};

use crate::{OrFail, ensure};

/// Layouts from a position to the index of an element in the tile.
pub(super) struct Order {
    /// Over the elements at distinct offsets, from the lowest offset up.
    pub all: algebra::Layout,
    /// Over those at the offsets 0, 1, 2 and so on, up to the first gap.
    pub run: algebra::Layout,
    /// Over the modes of stride 0, which repeat those elements.
    pub repeats: algebra::Layout,
}

impl Order {
    pub fn of(tile: &algebra::Layout) -> Self {
        let mut weight = 1;
        let mut modes = Vec::new();
        for Mode { extent, stride } in tile.leaves().filter(|it| it.extent != 1) {
            modes.push((stride.scale, extent, weight));
            weight *= extent;
        }
        modes.sort_by_key(|it| it.0);
        let (repeats, moving): (Vec<_>, Vec<_>) = modes.into_iter().partition(|it| it.0 == 0);
        let mut end = 1;
        for &(stride, extent, _) in &moving {
            ensure!(
                stride >= end && extent > 0,
                Layout,
                "TMA cannot copy the tile {tile}, which is empty, overlaps itself or runs backward"
            );
            end += stride * (extent - 1);
        }
        let join = |modes: Vec<(i64, i64, i64)>| {
            let modes = modes.into_iter().map(|it| algebra::Layout::new(it.1, it.2).or_fail());
            algebra::Layout::from_modes(modes).and_then(|it| it.coalesce()).or_fail()
        };
        Order { all: join(moving), run: tile.right_inverse().or_fail(), repeats: join(repeats) }
    }
}
