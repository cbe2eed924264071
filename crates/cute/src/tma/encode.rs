//! Host code that has the driver encode a tensor map.

use ferrocute_ir::{Arch, DType, Op, TensorMapOptions, TensorMapParams};

use super::rules::{self, Rule, View};
use super::{MAX_BOX, MAX_RANK};
use crate::trace::{describe, is_in_kernel, operation};
use crate::{Int, Scalar, Tensor, ensure};

pub(super) fn expect_host_code() {
    ensure!(!is_in_kernel(), Scope, "a tensor map is encoded in host code");
    ensure!(crate::target() >= Arch::Sm90, Unsupported,
        "{} has no TMA", crate::target(); "compile for sm_90");
}

/// What messages call the tensor at an address.
pub(super) fn subject(address: Scalar) -> String {
    describe(address).unwrap_or_else(|| "a tensor".to_owned())
}

/// Encodes the tensor map of boxes of a tensor whose contiguous mode comes first, with the options
/// of `cuTensorMapEncodeTiled`, and gives its generic address.
pub fn encode_tiled(
    tensor: Tensor,
    tile: Vec<u32>,
    swizzle_bytes: u32,
    options: TensorMapOptions,
) -> Scalar {
    let (modes, dtype) = (Vec::from_iter(tensor.layout().leaves()), tensor.dtype());
    ensure!(!modes.is_empty(), Value, "TMA cannot describe {tensor}, which has no modes");
    rules::of_contiguous(modes[0]).require();
    let extents: Vec<_> = modes.iter().map(|it| it.extent).collect();
    let strides: Vec<_> = modes[1..].iter().map(|it| it.stride.scale * dtype.bytes()).collect();
    let map = TensorMapParams { dtype, tile, swizzle_bytes, options };
    encode_tensor_map(tensor.pointer().address(), &extents, &strides, map)
}

/// Encodes a tiled tensor map as `cuTensorMapEncodeTiled` does, and gives its generic address. The
/// innermost dimension comes first, and each of the others has a stride in bytes. Each call checks
/// the address, the extents and the strides.
pub fn encode_tensor_map(
    address: Scalar,
    extents: &[Int],
    byte_strides: &[Int],
    map: TensorMapParams,
) -> Scalar {
    expect_host_code();
    let TensorMapParams { dtype, ref tile, swizzle_bytes, ref options } = map;
    ensure!(!options.is_im2col, Value, "this encodes a tiled tensor map"; "use `Tma::im2col`");
    ensure!(!dtype.is_packed(), Unsupported,
        "a tensor map of {dtype} needs Blackwell"; "describe its bytes, as u8");
    ensure!(
        (1..=MAX_RANK).contains(&tile.len())
            && tile.len() == extents.len()
            && tile.iter().all(|&extent| (1..=MAX_BOX).contains(&extent.into())),
        Value,
        "a box has an extent up to {MAX_BOX} for each of at most {MAX_RANK} modes of the tensor \
         {extents:?}, unlike {tile:?}"
    );
    ensure!(
        byte_strides.len() + 1 == extents.len(),
        Value,
        "a tensor map has a stride for each dimension but the first, not {} for {}",
        byte_strides.len(),
        extents.len()
    );
    for (name, bytes, known) in [
        ("swizzle", swizzle_bytes, &[0, 32, 64, 128][..]),
        ("interleave", options.interleave_bytes, &[0, 16, 32]),
        ("L2 promotion", options.l2_promotion_bytes, &[0, 64, 128, 256]),
    ] {
        ensure!(known.contains(&bytes), Value, "a {name} has one of {known:?} bytes, not {bytes}");
    }
    let steps = &options.element_strides;
    ensure!(
        steps.is_empty()
            || steps.len() == tile.len() && steps.iter().all(|it| (1..=8).contains(it)),
        Value,
        "a tensor map has an element stride from 1 to 8 for each dimension, unlike {steps:?}"
    );
    ensure!(
        (dtype == DType::F32 || !options.rounds_to_tf32 && !options.flushes_subnormals)
            && (dtype.is_float() && dtype.bits() > 8 || !options.fills_nan),
        Value,
        "a tensor map rounds or flushes only f32, and fills with NaN only a float of 16 bits or \
         more, not {dtype}"
    );
    let row = tile[0] * dtype.bytes();
    ensure!(
        options.interleave_bytes > 0
            || row.is_multiple_of(16) && (swizzle_bytes == 0 || row <= swizzle_bytes),
        Value,
        "a box's rows are a multiple of 16 bytes and within any swizzle's span, not {row} bytes"
    );
    let stride_bits = byte_strides.iter().map(|&it| it * 8).collect();
    let view = View { address: address.to(DType::U64), extents: extents.to_vec(), stride_bits };
    encode(&view, &[], &subject(address), map)
}

/// Checks TMA's rules at each call, and has the driver encode the tensor map. `bounds` are the
/// further operands of one for im2col.
pub(super) fn encode(
    view: &View,
    bounds: &[Scalar],
    subject: &str,
    map: TensorMapParams,
) -> Scalar {
    let (mut operands, rules) = view.operands(subject);
    operands.extend(bounds);
    rules.into_iter().for_each(Rule::require);
    operation(Op::EncodeTensorMap(map.into()), &operands, &[DType::U64])[0]
}
