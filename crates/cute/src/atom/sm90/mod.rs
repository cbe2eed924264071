//! The atoms that sm_90 adds, and the choices that a GEMM on it usually makes.

mod smem;
mod tma;
pub(super) mod wgmma;

use std::sync::Arc;

use ferrocute_ir::Op;

pub(crate) use self::smem::{SharedTile, hardware_swizzle};
pub use self::smem::{SmemLayoutAtom, smem_layout};
pub use self::tma::{TmaAtom, TmaOp, update_descriptors};
use super::runs::Runs;
use super::to_words;
use crate::control::when;
use crate::isa::{bind, placeholders};
use crate::trace::with;
use crate::{CopyAtom, CopyOp, DType, Memory, Tensor, Vector, column_major, ensure};

/// Stores matrices from registers in shared memory.
pub(super) fn stmatrix(runs: &Runs, matrices: u32, transpose: bool) {
    let (words, layout) =
        (placeholders(DType::U32, matrices as usize), if transpose { "col" } else { "row" });
    let op = Op::Ptx(Arc::new(bind!(stmatrix(0, words, layout)).ptx));
    runs.for_each([Memory::Register, Memory::Shared], |(from, read), (to, written), holds| {
        when(holds.unwrap_or(true.into()), || {
            with(|trace| {
                let elements = from.read(trace, read);
                let builder = trace.builder();
                let mut operands = to_words(builder, &elements);
                operands.insert(0, to.address(builder, written[0]));
                builder.operation(op.clone(), &operands, &[]);
            });
        });
    });
}

/// Runs a copy of whole tensors. With a mask, it cuts both into as many equal parts as the mask has
/// values, and copies each part whose value holds.
pub(super) fn copy_parts(
    atom: CopyAtom,
    mask: Option<Vector>,
    [from, to]: [Tensor; 2],
    copy: &dyn Fn(Tensor, Tensor),
) {
    let Some(mask) = mask else { return copy(from, to) };
    let (holds, size) = (mask.elements(), from.size().expect_static());
    let count = holds.len() as i64;
    ensure!(
        mask.dtype() == DType::Bool && count > 0 && size % (count * atom.shape().values()) == 0,
        Layout,
        "the mask {mask} does not have a truth value for each instruction of {from}"
    );
    let parts = column_major((size / count, count));
    for (part, &holds) in (0_i64..).zip(holds.iter()) {
        let cut = |it: Tensor| it.transform(|it| it.composition(&parts)).slice((.., part));
        when(holds, || copy(cut(from), cut(to)));
    }
}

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
