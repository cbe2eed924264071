//! Descriptors for the tensor memory accelerator, which the driver encodes on the host.

use crate::{DType, Function, Op, Slot, Value};

/// What is static about a tensor map.
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub struct TensorMapParams {
    /// The type of the elements.
    pub dtype: DType,
    /// The extents of the box that one instruction moves, innermost first. There are one to five.
    pub tile: Vec<u32>,
    /// The bytes that the swizzle in shared memory spans: 32, 64, 128, or 0 for none.
    pub swizzle_bytes: u32,
    /// The settings that most tensor maps leave alone.
    pub options: TensorMapOptions,
}

/// The less common arguments of `cuTensorMapEncodeTiled`.
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub struct TensorMapOptions {
    /// Whether a load rounds `f32` to TensorFloat-32.
    pub rounds_to_tf32: bool,
    /// Whether `f32` subnormals are flushed to zero.
    pub flushes_subnormals: bool,
    /// The step between the elements that are moved, along each dimension. Empty for all ones.
    pub element_strides: Vec<u32>,
    /// The bytes of an interleaved group of channels: 16, 32, or 0 for none.
    pub interleave_bytes: u32,
    /// The least that the L2 cache fetches at once: 64, 128, 256, or 0 for no promotion.
    pub l2_promotion_bytes: u32,
    /// Whether a load gives NaN past the tensor's edges, in place of zero.
    pub fills_nan: bool,
    /// Whether it is encoded for im2col. The box is then the channels, the pixels, and 1 for each
    /// further dimension.
    pub is_im2col: bool,
}

impl Default for TensorMapOptions {
    fn default() -> Self {
        TensorMapOptions {
            rounds_to_tf32: false,
            flushes_subnormals: false,
            element_strides: Vec::new(),
            interleave_bytes: 0,
            l2_promotion_bytes: 128,
            fills_nan: false,
            is_im2col: false,
        }
    }
}

impl TensorMapParams {
    /// The size and alignment of an encoded map.
    pub const SLOT: Slot = Slot { bytes: 128, align: 64 };
}

impl Function {
    /// Whether a value is the address that an [`Op::EncodeTensorMap`] gives.
    pub fn is_tensor_map(&self, value: Value) -> bool {
        self.definition(value).is_some_and(|it| matches!(it.op, Op::EncodeTensorMap(_)))
    }
}
