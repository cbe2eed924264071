//! The steps of the persistent tile schedulers, whose state stays in Python objects.

use ferrocute::scheduler::PersistentTileScheduler;
use ferrocute::scheduler::{ClusterShape, GroupSearchState, GroupTileScheduler};
use ferrocute::{DType, Int, Number, Scalar, Tensor};
use pyo3::prelude::*;

use super::convert::field;
use super::{FromPython, Object};

/// A `PersistentTileSchedulerParams`.
impl<'py> FromPython<'py> for PersistentTileScheduler {
    fn from_python(params: &Object<'py>) -> Self {
        PersistentTileScheduler {
            counts: field(params, "_counts"),
            swizzle_size: field(params, "swizzle_size"),
            raster_along_m: field(params, "raster_along_m"),
        }
    }
}

functions! { register, py;
    /// The number of clusters' tiles along M, N and L, with the padding.
    fn tile_counts(tiles: [Int; 3], cluster: [i64; 3], swizzle_size: i64, along_m: bool) {
        PersistentTileScheduler::new(tiles, cluster, swizzle_size, along_m).counts.to_vec()
    }

    /// The layout from the coordinate of a cluster's tile to its index.
    fn tile_layout(params: PersistentTileScheduler) { params.layout() }

    /// The coordinate of the cluster's tile with an index.
    fn cluster_tile(params: PersistentTileScheduler, index: Int) { params.cluster_tile(index).to_vec() }

    /// The number of clusters in a grid of so many CTAs, and a CTA's coordinate in its cluster.
    fn locate_cta(cluster: [Number; 2], ctas: Number, block_idx: [Number; 2]) {
        let cluster = ClusterShape(cluster);
        (cluster.clusters(ctas), cluster.cta_coordinate(block_idx).to_vec())
    }

    /// The tile of the CTA at a coordinate in its cluster, given the cluster's tile.
    fn cta_tile(cluster: [Number; 2], tile: [Number; 3], cta: [Number; 3]) {
        ClusterShape(cluster).cta_tile(tile, cta).to_vec()
    }

    /// Searches for the tile `(m, n, index)` from a `GroupedGemmTileSchedulerHelper`'s state. Returns
    /// the fields of a `GroupSearchResult`, and those of the new state.
    fn find_group(helper: Object<'py>, sizes: Tensor, cluster: [Number; 2], coordinate: [Number; 3]) {
        let (state, [m, n, index]) = (field(&helper, "search_state"), coordinate);
        let [group, first] = ["start_group_idx", "tile_count_prev_group"]
            .map(|name| field::<Scalar>(&state, name).to(DType::I32));
        let (count, shape) = (field(&helper, "group_count"), field(&helper, "cluster_tile_shape_mnk"));
        let index = ferrocute::promotion::scalar(index).to_int();
        let tile = GroupTileScheduler::new(sizes, count, shape).find(GroupSearchState { group, first }, index);
        let (GroupSearchState { group, first }, end) = (tile.cursor, tile.end());
        let place = ClusterShape(cluster).cta_tile(tile.place.map(Number::from), [m, n]);
        let sizes = tile.sizes.into_iter().chain([tile.tiles[2]]).map(|it| it.to(DType::I32).into());
        let result = Vec::from_iter([group.into()].into_iter().chain(place).chain(sizes));
        (result, vec![group, first, end, tile.exists.into()])
    }
}
