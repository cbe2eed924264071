//! A batch of matrices as TMA sees it, and the layout of a ring of its tiles.

use ferrocute::hopper::{Tma, operand_layout};
use ferrocute::prelude::*;

use crate::staging::Access;

pub(crate) struct Matrix {
    pub(crate) tma: Tma,
    pub(crate) dtype: DType,
    pub(crate) tile: [i64; 2],
    /// The mode along which elements are side by side.
    pub(crate) major: usize,
    ring: ComposedLayout,
}

impl Matrix {
    /// Describes the tensor in host code. So many `sharers` each load a part of a tile for all.
    pub(crate) fn new(tensor: Tensor, tile: [i64; 2], stages: i64, sharers: i64) -> Self {
        let (dtype, major) = (tensor.dtype(), Access::of(tensor).major);
        let ring = operand_layout(dtype, tile, major, stages);
        let tma = Tma::new(tensor, &ring.slice((.., .., 0)).or_fail(), tile, sharers);
        Matrix { tma, dtype, tile, major, ring }
    }

    /// New shared memory for the ring: `(tile[0], tile[1], stages)`.
    pub(crate) fn reserve(&self) -> Tensor {
        Tensor::shared_aligned(&self.ring, self.dtype, 1024)
    }

    /// The tile at a row and column of tiles, in a batch.
    pub(crate) fn tile_at<const N: usize>(&self, position: [Int; N]) -> Tensor {
        self.tma.coordinates().tile(self.tile, position)
    }
}
