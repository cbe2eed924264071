//! Packed tensors whose extents and strides count pairs of elements, as PyTorch's do.

use std::mem::offset_of;

use ferrocute_ffi::{DLTensor, TVMFFIAny, TVMFFITypeIndex as Index};

use super::dtype_key;
use crate::native::{E, Word};
use crate::runtime::{PAYLOAD, tensor_or};
use crate::{SymbolId, TensorSpec};

/// A value like `any` that counts single elements, if `any` is a tensor of pairs with the right
/// dtype and rank. Otherwise `any`, for the usual check to judge.
pub(super) fn unpack_pairs<'a>(e: E<'a>, spec: &TensorSpec<SymbolId>, any: Word<'a>) -> Word<'a> {
    let Some(packed) = spec.packed_mode() else { return any };
    let (rank, result) = (spec.shape.len(), e.variable(any));
    let single = dtype_key(spec.dtype).expect("it was validated");
    let convert = |give_up| {
        let (tensor, need) = (tensor_or(e, any, give_up), |it| e.proceed_if(it, give_up));
        // One more lane.
        need(tensor.load_i32(offset_of!(DLTensor, dtype)).eq(single + (1 << 16)));
        let [shape, strides] =
            [offset_of!(DLTensor, shape), offset_of!(DLTensor, strides)].map(|it| tensor.load(it));
        need(tensor.load_i32(offset_of!(DLTensor, ndim)).eq(rank as i64) & shape.ne(0));

        let (copy, modes) = (e.stack(size_of::<DLTensor>()), e.stack(16 * rank));
        for offset in (0..size_of::<DLTensor>()).step_by(8) {
            copy.store(offset, tensor.load(offset));
        }
        copy.store_i32(offset_of!(DLTensor, dtype), single);
        copy.store(offset_of!(DLTensor, shape), modes);
        copy.store(offset_of!(DLTensor, strides), modes + 8 * rank as i64);
        let mut row_major = e.word(1);
        for mode in (0..rank).rev() {
            let (extent, stride) = (shape.load(8 * mode), e.variable(row_major));
            e.when(strides.ne(0), || stride.set(strides.load(8 * mode)));
            row_major = row_major * extent;
            let (extent, stride) = match mode == packed {
                true => (extent << 1, extent.eq(1).select(1, stride.get())),
                false => (extent, stride.get() << 1),
            };
            modes.store(8 * mode, extent);
            modes.store(8 * (rank + mode), stride);
        }
        let value = e.stack(size_of::<TVMFFIAny>());
        value.store(0, i64::from(Index::kTVMFFIDLTensorPtr));
        value.store(PAYLOAD, copy);
        result.set(value);
    };
    e.attempt(convert, || {});
    result.get()
}
