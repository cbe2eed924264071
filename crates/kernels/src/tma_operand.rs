//! An operand that TMA copies: a batch of matrices, and the shared-memory layout of its tiles.

use ferrocute::atom::sm90::smem_layout;
use ferrocute::prelude::*;
use ferrocute::tma::Tma;

use crate::staging::Access;

pub(crate) struct TmaOperand {
    pub(crate) tma: Tma,
    pub(crate) dtype: DType,
    pub(crate) tile: [i64; 2],
    /// The mode along which elements are contiguous.
    pub(crate) major: usize,
    smem: ComposedLayout,
}

impl TmaOperand {
    /// Makes the TMA descriptor, in host code. With a `multicast` above 1, so many blocks each load
    /// a part of a tile for all of them.
    pub(crate) fn new(tensor: Tensor, tile: [i64; 2], stages: i64, multicast: i64) -> Self {
        let (dtype, major) = (tensor.dtype(), Access::of(tensor).major);
        let smem = smem_layout(dtype, tile, major, stages);
        let tma = Tma::new(tensor, &smem.slice((.., .., 0)).or_fail(), tile, multicast);
        TmaOperand { tma, dtype, tile, major, smem }
    }

    /// New shared memory for all stages: `(tile[0], tile[1], stages)`.
    pub(crate) fn reserve(&self) -> Tensor {
        Tensor::shared_aligned(&self.smem, self.dtype, 1024)
    }

    /// The tile at a row and column of tiles, in a batch.
    pub(crate) fn tile_at<const N: usize>(&self, position: [Int; N]) -> Tensor {
        self.tma.coordinates().tile(self.tile, position)
    }
}
