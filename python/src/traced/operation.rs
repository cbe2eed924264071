//! The Python operations that atoms are made of. Each class names its `OpKind`, and the instance
//! has CuTe DSL's fields.

use ferrocute::atom::sm90::TmaOp;
use ferrocute::{Arithmetic, Cache, CopyOp, Memory, MmaAtom, ensure, refuse};
use pyo3::prelude::*;

use super::convert::{field, mismatch};
use super::{FromPython, Object, OrRaise};

/// The instruction that a class of operations stands for.
#[pyclass(module = "ferrocute._core._nvgpu", frozen, eq, hash)]
#[derive(Clone, Copy, PartialEq, Hash)]
pub(super) enum OpKind {
    Universal,
    CpAsync,
    LdMatrix,
    StMatrix,
    BulkLoad,
    BulkMulticast,
    BulkStore,
    BulkToPeer,
    StoreAsync,
    TmaLoad,
    TmaMulticast,
    TmaStore,
    TmaReduce,
    Im2colLoad,
    Im2colMulticast,
    Im2colStore,
    Fma,
    MmaSync,
    Wgmma,
}

fn kind(op: &Object<'_>) -> Option<OpKind> {
    Some(*op.getattr("_kind").ok()?.cast::<OpKind>().ok()?.get())
}

impl<'py> FromPython<'py> for CopyOp {
    fn from_python(op: &Object<'py>) -> Self {
        let (matrices, transpose) = (|| field(op, "num_matrices"), || field(op, "transpose"));
        match kind(op) {
            Some(OpKind::Universal) => CopyOp::Universal,
            Some(OpKind::CpAsync) => CopyOp::Async(match &*field::<String>(op, "cache_mode") {
                "ALWAYS" => Cache::Always,
                "GLOBAL" => Cache::Global,
                mode => {
                    refuse!(Value, "cp.async has the cache modes ALWAYS and GLOBAL, not {mode}")
                }
            }),
            Some(OpKind::LdMatrix) => {
                CopyOp::LoadMatrix { matrices: matrices(), transpose: transpose() }
            }
            Some(OpKind::StMatrix) => {
                CopyOp::StoreMatrix { matrices: matrices(), transpose: transpose() }
            }
            Some(OpKind::BulkLoad) => CopyOp::BulkLoad,
            Some(OpKind::BulkMulticast) => CopyOp::BulkMulticast,
            Some(OpKind::BulkStore) => CopyOp::BulkStore,
            Some(OpKind::BulkToPeer) => CopyOp::BulkToPeer,
            Some(OpKind::StoreAsync) => CopyOp::StoreAsync,
            _ => mismatch("a copy operation", op),
        }
    }
}

/// The instruction of an operation on a tiled tensor map, or on an im2col one.
pub(super) fn tma_op(op: &Object<'_>, is_im2col: bool) -> TmaOp {
    use OpKind::*;
    let instruction = match kind(op) {
        Some(TmaLoad | Im2colLoad) => TmaOp::Load,
        Some(TmaMulticast | Im2colMulticast) => TmaOp::Multicast,
        Some(TmaStore | Im2colStore) => TmaOp::Store(None),
        Some(TmaReduce) => TmaOp::Store(Some(match &*field::<String>(op, "reduction_kind") {
            "ADD" => Arithmetic::Add,
            "MIN" => Arithmetic::Min,
            "MAX" => Arithmetic::Max,
            "AND" => Arithmetic::And,
            "OR" => Arithmetic::Or,
            "XOR" => Arithmetic::Xor,
            other => refuse!(Unsupported, "TMA's reduction {other} is not supported"),
        })),
        _ => mismatch("a bulk tensor copy", op),
    };
    ensure!(matches!(kind(op), Some(Im2colLoad | Im2colMulticast | Im2colStore)) == is_im2col, Type,
        "{op} does not suit this kind of tensor map";
        "give an im2col operation to `make_im2col_tma_atom`, and any other to `make_tiled_tma_atom`");
    instruction
}

impl<'py> FromPython<'py> for MmaAtom {
    fn from_python(op: &Object<'py>) -> Self {
        match kind(op) {
            Some(OpKind::Fma) => MmaAtom::fma([field(op, "abacc_dtype"); 3]),
            Some(OpKind::MmaSync) => {
                let atom_type = field(&op.call_method0("_make_trait").or_raise(), "value");
                MmaAtom::sync(field(&atom_type, "shape_mnk"), field(&atom_type, "types"))
            }
            Some(OpKind::Wgmma) => {
                let types = ["a_dtype", "b_dtype", "acc_dtype"].map(|name| field(op, name));
                let (given, a_src): ([i64; 3], String) =
                    (field(op, "shape_mnk"), field(op, "a_src"));
                let memory = if a_src == "RMEM" { Memory::Register } else { Memory::Shared };
                let atom = MmaAtom::warpgroup(given[1], types, memory).without_unit_mode();
                let known = atom.shape().shape_mnk();
                ensure!(given == known, Value, "this wgmma has the shape {known:?}, not {given:?}");
                atom
            }
            _ => mismatch("an MMA operation", op),
        }
    }
}
