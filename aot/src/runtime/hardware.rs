//! Routines that count a device's multiprocessors and encode tensor maps.

use super::cuda::MULTIPROCESSOR_COUNT;
use super::driver::{CONNECT, PREPARE, cuda, kernel_state, require_cuda};
use super::launch::in_context;
use super::{Call, Device, Kernel};
use crate::native::{E, Routine};

/// A bit of a tensor map's second word that lets the hardware read ahead in a tensor of at least
/// [`LARGE_BYTES`]. Drivers up to CUDA 13.1 also set it for some that span less, such as a
/// broadcast.
const LARGE_BIT: i64 = 1 << 21;
const LARGE_BYTES: i64 = 128 * 1024;
/// The width of the address that is a tensor map's first word.
const ADDRESS_BITS: u32 = 57;

/// Stores the number of the device's multiprocessors, as a word.
pub(crate) static MULTIPROCESSORS: Routine = Routine::new("multiprocessors", |e| {
    let [call, result] = e.parameters();
    let (device, out) = (call.get(Call::Device), e.stack(4));
    e.when_cold(device.acquire(Device::Multiprocessors).eq(0), || {
        e.propagate(e.call(&CONNECT, [call]));
        require_cuda(call, "cuDeviceGet", [out, call.get(Call::DeviceId)]);
        let arguments = [out, e.word(MULTIPROCESSOR_COUNT), out.load_i32(0)];
        require_cuda(call, "cuDeviceGetAttribute", arguments);
        device.publish(Device::Multiprocessors, out.load_i32(0));
    });
    result.store(0, device.acquire(Device::Multiprocessors));
});

/// Encodes a tiled tensor map. `operands` holds those of
/// [`Op::EncodeTensorMap`](ferrocute_ir::Op::EncodeTensorMap) as words, and `fixed` holds
/// [`tensor_map_words`](super::tensor_map_words) as `i32`s.
pub(crate) static ENCODE_TENSOR_MAP: Routine =
    Routine::new("encode_tensor_map", |e| encode(e, false));

/// Encodes an im2col tensor map, from the parameters that [`ENCODE_TENSOR_MAP`] takes.
pub(crate) static ENCODE_IM2COL: Routine = Routine::new("encode_im2col", |e| encode(e, true));

fn encode(e: E<'_>, is_im2col: bool) {
    let [call, map, operands, fixed] = e.parameters();
    let [dtype, rank, interleave, swizzle, promotion, fill] =
        std::array::from_fn(|index| fixed.load_i32(4 * index));
    let (origin, extents, tile, none) = (operands.load(0), operands + 8, fixed + 24, e.word(0));
    // The origin of a ragged tensor can lie below address 0. The driver refuses that, and the
    // hardware wraps around.
    let address = origin.lt(0).select(origin & ((1_i64 << 47) - 1), origin);
    e.for_each(rank, |mode| e.ret_if((extents + mode * 8).load(0).eq(0), 0));
    let (strides, steps) = (extents + rank * 8, tile + rank * 4);
    // Only a program with a kernel keeps a map, and loading that finds the device's handle.
    e.when_cold(kernel_state(call, none).acquire(Kernel::SharedLimit).eq(0), || {
        e.propagate(e.call(&PREPARE, [call, none, none]));
    });
    let tiled = || {
        let arguments = [
            map, dtype, rank, address, extents, strides, tile, steps, interleave, swizzle,
            promotion, fill,
        ];
        cuda(call, "cuTensorMapEncodeTiled", arguments)
    };
    let im2col = || {
        let (spatial, lower, upper) = (rank - 2, e.stack(16), e.stack(16));
        e.for_each(spatial, |axis| {
            let first = strides + (rank - 1 + axis) * 8;
            for (field, array) in (0_i64..).zip([lower, upper, steps + 4]) {
                (array + axis * 4).store_i32(0, (first + spatial * (8 * field)).load(0));
            }
        });
        let (channels, pixels) = (tile.load_i32(0), tile.load_i32(4));
        let arguments = [
            map, dtype, rank, address, extents, strides, lower, upper, channels, pixels, steps,
            interleave, swizzle, promotion, fill,
        ];
        cuda(call, "cuTensorMapEncodeIm2col", arguments)
    };
    let encode = || {
        let status = if is_im2col { im2col() } else { tiled() };
        e.when(origin.lt(0), || map.store(0, origin & ((1_i64 << ADDRESS_BITS) - 1)));
        let span = e.variable(extents.load(0));
        e.for_each(rank - 1, |mode| {
            let last = (extents + mode * 8).load(8) - 1;
            span.set(span.get() + last * (strides + mode * 8).load(0));
        });
        e.when(span.get().lt(LARGE_BYTES), || map.store(8, map.load(8) & !LARGE_BIT));
        status
    };
    in_context(e, call, "encoding a tensor map", || e.text(""), encode);
}
