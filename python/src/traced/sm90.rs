//! The layouts of shared memory for `wgmma`, and the choices behind `hopper_helpers`.

use ferrocute::atom::sm90::{self, SmemLayoutAtom};
use ferrocute::{CopyOp, DType, IntTuple, refuse};
use pyo3::prelude::*;

use super::{FromPython, Object};

/// The members of `SmemLayoutAtomKind`, by `is_k_major` and by `swizzle_bits`.
const KINDS: [[&str; 4]; 2] =
    [["MN_INTER", "MN_SW32", "MN_SW64", "MN_SW128"], ["K_INTER", "K_SW32", "K_SW64", "K_SW128"]];

impl<'py> FromPython<'py> for SmemLayoutAtom {
    fn from_python(object: &Object<'py>) -> Self {
        let name = String::from_python(object);
        let index = KINDS.as_flattened().iter().position(|&it| it == name);
        let index = index.unwrap_or_else(|| refuse!(Value, "{name} is no SmemLayoutAtomKind"));
        SmemLayoutAtom { is_k_major: index >= 4, swizzle_bits: index as u32 % 4 }
    }
}

functions! { register, py;
    /// Eight rows that each span one swizzle. The swizzle acts on bytes, so put it on a pointer.
    fn make_smem_layout_atom(kind: SmemLayoutAtom, element_type: DType) { kind.layout(element_type) }

    /// The name of the atom with the widest swizzle whose span divides so many elements.
    fn widest_atom(dtype: DType, is_k_major: bool, extent: i64) {
        let bits = SmemLayoutAtom::widest(dtype, is_k_major, extent).swizzle_bits;
        KINDS[usize::from(is_k_major)][bits as usize]
    }

    /// Repeats the widest atom that fits a tile over a shape.
    fn smem_layout(
        dtype: DType, is_k_major: bool, tile: [i64; 2], shape: IntTuple, order: Option<IntTuple>
    ) {
        SmemLayoutAtom::widest(dtype, is_k_major, tile[usize::from(is_k_major)]).tile(dtype, shape, order)
    }

    /// The K of a `wgmma` on operands of a type.
    fn wgmma_k(dtype: DType) { sm90::wgmma_k(dtype) }

    /// The subtile of C that an epilogue stores at a time.
    fn epilogue_tile(tile: [i64; 2], dtype: DType, is_cooperative: bool) {
        sm90::epilogue_tile(tile, dtype, is_cooperative).to_vec()
    }

    /// The `transpose` and `num_matrices` of the `stmatrix` that stores a type, if one does.
    fn store_matrix(dtype: DType, is_m_major: bool) {
        match sm90::smem_store_op(dtype, is_m_major) {
            CopyOp::StoreMatrix { matrices, transpose } => Some((transpose, matrices)),
            _ => None,
        }
    }
}
