//! CUTLASS's static persistent tile scheduler: cluster `z` of `n` takes the tiles `z`, `z + n`, ...

use crate::promotion::{apply, convert};
use crate::{
    Arithmetic, DType, FastDivmod, Int, Layout, Number, Scalar, column_major, ensure, is_in_kernel,
    layout, require,
};

/// The order of the clusters' tiles: bands of `swizzle_size` tiles, each walked along M or along N.
/// The problem is padded to whole clusters and bands, so a tile may lie past its edge.
#[derive(Clone, Copy, Debug)]
pub struct PersistentTileScheduler {
    /// The number of clusters' tiles along M, N and L, with the padding.
    pub counts: [Int; 3],
    /// The width of a band, in clusters' tiles.
    pub swizzle_size: i64,
    /// Whether each band is walked along M.
    pub raster_along_m: bool,
}

impl PersistentTileScheduler {
    /// The order for a problem of so many CTAs' tiles along M, N and L.
    pub fn new(tiles: [Int; 3], cluster: [i64; 3], swizzle_size: i64, along_m: bool) -> Self {
        ensure!(swizzle_size >= 1, Value, "`swizzle_size` is at least 1, not {swizzle_size}");
        ensure!(
            cluster[0] >= 1 && cluster[1] >= 1 && cluster[2] == 1,
            Value,
            "this scheduler takes clusters of the shape (m,n,1), not {cluster:?}"
        );
        let mut counts = [0, 1, 2].map(|mode| tiles[mode].ceil_div(cluster[mode]));
        let across = usize::from(along_m);
        counts[across] = counts[across].ceil_div(swizzle_size) * swizzle_size;
        let count = counts[0] * counts[1] * counts[2];
        if !is_in_kernel() {
            require(count.less(1 << 30), "a schedule has fewer than 2^30 tiles, not {}", &[count]);
        }
        let counts = counts.map(|it| it.to(DType::I32).to_int());
        PersistentTileScheduler { counts, swizzle_size, raster_along_m: along_m }
    }

    /// The layout from the coordinate `(m, n, l)` of a cluster's tile to its index.
    pub fn layout(self) -> Layout {
        let ([m, n, l], band) = (self.counts, self.swizzle_size);
        let bands = |count: Int| (band, count.apply(Arithmetic::FloorDiv, band));
        match (band, self.raster_along_m) {
            (1, _) => column_major((m, n, l)),
            (_, true) => layout((m, bands(n), l), (band, (1, m * band), m * n)),
            (_, false) => layout((bands(m), n, l), ((1, n * band), band, m * n)),
        }
    }

    /// The coordinate `(m, n, l)` of the cluster's tile with an index, as `i32`.
    pub fn cluster_tile(self, index: Int) -> [Scalar; 3] {
        let [m, n, _] = self.counts.map(|it| it.max(1).to(DType::U32));
        let [along, across] = if self.raster_along_m { [m, n] } else { [n, m] };
        let band = Scalar::new(DType::U32, self.swizzle_size);
        let split = |index: Scalar, by: Scalar| {
            FastDivmod::new(by).divmod(index.into()).map(|it| it.to(DType::U32))
        };
        let [rest, within] = split(index.to(DType::U32), band);
        let [rest, along] = split(rest, along);
        let [l, bands] = split(rest, across / band);
        let across = bands * band + within;
        let tile = if self.raster_along_m { [along, across, l] } else { [across, along, l] };
        tile.map(|it| it.to(DType::I32))
    }
}

/// The CTAs of a cluster along M and N. Each has one tile of the cluster's tile.
#[derive(Clone, Copy, Debug)]
pub struct ClusterShape(pub [Number; 2]);

impl ClusterShape {
    /// The number of clusters in a grid of so many CTAs.
    pub fn clusters(self, ctas: Number) -> Scalar {
        let size = apply(Arithmetic::Mul, self.0[0], self.0[1]);
        convert(apply(Arithmetic::FloorDiv, ctas, size), DType::I32)
    }

    /// A CTA's coordinate in its cluster, from its x and y in the grid.
    pub fn cta_coordinate(self, block_idx: [Number; 2]) -> [Number; 2] {
        [0, 1].map(|mode| apply(Arithmetic::FloorRem, block_idx[mode], self.0[mode]))
    }

    /// The tile of the CTA at a coordinate in its cluster, given the cluster's tile. Any mode past
    /// M and N has one CTA.
    pub fn cta_tile<const N: usize>(self, cluster: [Number; N], cta: [Number; N]) -> [Number; N] {
        std::array::from_fn(|mode| {
            let size = self.0.get(mode).copied().unwrap_or(1.into());
            let first = apply(Arithmetic::Mul, convert(cluster[mode], DType::I32).into(), size);
            apply(Arithmetic::Add, first, cta[mode])
        })
    }
}
