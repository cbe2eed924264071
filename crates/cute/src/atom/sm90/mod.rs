//! The atoms that sm_90 adds, and the choices that a GEMM on it usually makes.

mod smem;
pub(super) mod wgmma;

pub(crate) use self::smem::{SharedTile, hardware_swizzle};
pub use self::smem::{SmemLayoutAtom, smem_layout};
use crate::{CopyOp, DType};

/// The K of a `wgmma` on operands of a type, which spans 32 bytes.
pub fn wgmma_k(dtype: DType) -> i64 {
    256 / i64::from(dtype.element_bits())
}

/// The subtile of an `[M, N]` tile of C that an epilogue stores at a time. In a cooperative kernel,
/// two warpgroups share the tile.
pub fn epilogue_tile([m, n]: [i64; 2], dtype: DType, is_cooperative: bool) -> [i64; 2] {
    let columns = if !is_cooperative && dtype.element_bits() == 8 { 64 } else { 32 };
    [m.min(if is_cooperative { 128 } else { 64 }), n.min(columns)]
}

/// The copy that stores an accumulator in shared memory as `dtype`: `stmatrix` for 16-bit elements.
pub fn smem_store_op(dtype: DType, is_m_major: bool) -> CopyOp {
    match dtype.element_bits() {
        16 => CopyOp::StoreMatrix { matrices: 4, transpose: is_m_major },
        _ => CopyOp::Universal,
    }
}
