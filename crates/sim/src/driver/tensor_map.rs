//! `cuTensorMapEncodeTiled` and `cuTensorMapEncodeIm2col`, with the rules that the driver
//! documents.

use std::ffi::{c_int, c_uint};

use super::context::{self, call};
use super::status::{Code, Outcome};
use crate::device;
use crate::error::Error;
use crate::tensor_map::{ADDRESS_BITS, MAX_RANK, TensorMap, element_type, im2col_bits};

/// Returns an error unless a rule holds. The arguments of `format!` say how it is broken.
macro_rules! require {
    ($holds:expr, $($message:tt)+) => {
        if !$holds {
            let message = format!("invalid tensor map: {}", format_args!($($message)+));
            return Err(Code::InvalidValue.because(message));
        }
    };
}

/// Reads an array whose elements must be from 1 to `most`, and pads it with ones.
///
/// # Safety
///
/// `array` is null or has `rank` elements.
unsafe fn dimensions<T: Copy + Into<u64>>(
    name: &str,
    array: *const T,
    rank: usize,
    most: u64,
) -> Outcome<[u64; MAX_RANK]> {
    require!(!array.is_null(), "{name} is null");
    let mut values = [1; MAX_RANK];
    for (i, value) in values[..rank].iter_mut().enumerate() {
        // SAFETY: the caller promises this element.
        *value = unsafe { array.add(i).read_unaligned() }.into();
        require!((1..=most).contains(value), "{name}[{i}] is {value}, not 1 to {most}");
    }
    Ok(values)
}

/// A box's extents, and in im2col mode the corners.
type Bounds = ([u64; MAX_RANK], Option<[[i64; 3]; 2]>);

/// Checks what both modes take, and writes the map. `bounds` reads the rest, given the rank and the
/// tensor's extents.
///
/// # Safety
///
/// Each pointer is null or valid: `out` for 128 bytes, `strides` for `rank - 1` elements, and the
/// other arrays for `rank`.
unsafe fn encode(
    out: *mut [u64; 16],
    [data_type, rank, interleave, swizzle, promotion, fill]: [c_uint; 6],
    address: usize,
    [extents, strides]: [*const u64; 2],
    steps: *const u32,
    bounds: impl FnOnce(usize, &[u64; MAX_RANK]) -> Outcome<Bounds>,
) -> Outcome {
    context::current()?;
    if let Some(capability @ ..90) = device::capability() {
        let message = format!("an sm_{capability} device has no tensor maps");
        return Err(Code::NotSupported.because(message));
    }
    require!(
        !out.is_null() && out.addr().is_multiple_of(64),
        "tensorMap, at {out:p}, must be aligned to 64 bytes and not null"
    );
    let ty = u8::try_from(data_type).ok().and_then(element_type);
    let width = ty.map_or(0, |ty| ty.bytes() as u64);
    require!(width > 0, "tensorDataType is {data_type}, not 0 to 12");
    for (name, value, range) in [
        ("tensorRank", rank, 1..=MAX_RANK as u32),
        ("interleave", interleave, 0..=2),
        ("swizzle", swizzle, 0..=3),
        ("l2Promotion", promotion, 0..=3),
        ("oobFill", fill, 0..=1),
    ] {
        let (least, most) = (range.start(), range.end());
        require!(range.contains(&value), "{name} is {value}, not {least} to {most}");
    }
    if interleave != 0 {
        return Err(Error::unsupported("interleaved tensor maps").into());
    }
    require!(address.is_multiple_of(16), "globalAddress, {address:#x}, is not aligned to 16 bytes");
    require!(
        address >> ADDRESS_BITS == 0,
        "globalAddress, {address:#x}, has more than {ADDRESS_BITS} bits"
    );
    let rank = rank as usize;
    // SAFETY: the caller promises this array.
    let extents = unsafe { dimensions("globalDim", extents, rank, 1 << 32) }?;
    // SAFETY: the caller promises this array.
    let steps = unsafe { dimensions("elementStrides", steps, rank, 8) }?;
    let (tile, corners) = bounds(rank, &extents)?;
    let mut map = TensorMap {
        address: address as u64,
        rank,
        data_type: data_type as u8,
        extents,
        strides: [width, 0, 0, 0, 0],
        tile,
        steps,
        span: 16 << swizzle,
        fills_nan: fill == 1,
        corners,
    };
    // Without an interleave, the step along the innermost dimension is ignored.
    map.steps[0] = 1;
    require!(rank == 1 || !strides.is_null(), "globalStrides is null");
    for i in 0..rank - 1 {
        // SAFETY: the caller promises this element.
        let stride = unsafe { strides.add(i).read_unaligned() };
        require!(
            stride.is_multiple_of(16) && stride < 1 << 40,
            "globalStrides[{i}] is {stride}, not a multiple of 16 below 2^40"
        );
        map.strides[i + 1] = stride;
    }
    let (row, span) = (tile[0] * width, map.span);
    require!(row.is_multiple_of(16), "boxDim[0] makes {row} bytes, not a multiple of 16");
    require!(
        swizzle == 0 || row <= span,
        "boxDim[0] makes {row} bytes, more than the swizzle's {span}"
    );
    require!(
        fill == 0 || map.ty().format().is_some(),
        "only a floating-point type can be filled with NaN"
    );
    // SAFETY: the caller promises 128 bytes, and they are aligned.
    unsafe { out.write(map.encode()) };
    Ok(())
}

/// # Safety
///
/// Each pointer is null or valid: `out` for 128 bytes, `strides` for `rank - 1` elements, and the
/// other arrays for `rank`.
pub unsafe extern "C" fn encode_tiled(
    out: *mut [u64; 16],
    data_type: c_uint,
    rank: c_uint,
    address: usize,
    extents: *const u64,
    strides: *const u64,
    tile: *const u32,
    steps: *const u32,
    interleave: c_uint,
    swizzle: c_uint,
    promotion: c_uint,
    fill: c_uint,
) -> c_int {
    let settings = [data_type, rank, interleave, swizzle, promotion, fill];
    // SAFETY: the caller promises this array.
    let bounds = |rank, _: &_| Ok((unsafe { dimensions("boxDim", tile, rank, 256) }?, None));
    // SAFETY: the caller promises the other pointers.
    call(|| unsafe { encode(out, settings, address, [extents, strides], steps, bounds) })
}

/// # Safety
///
/// Each pointer is null or valid: `out` for 128 bytes, `strides` for `rank - 1` elements, the
/// corners for `rank - 2`, and the other arrays for `rank`.
pub unsafe extern "C" fn encode_im2col(
    out: *mut [u64; 16],
    data_type: c_uint,
    rank: c_uint,
    address: usize,
    extents: *const u64,
    strides: *const u64,
    lower: *const c_int,
    upper: *const c_int,
    channels: u32,
    pixels: u32,
    steps: *const u32,
    interleave: c_uint,
    swizzle: c_uint,
    promotion: c_uint,
    fill: c_uint,
) -> c_int {
    let bounds = |rank: usize, extents: &[u64; MAX_RANK]| {
        require!(rank >= 3, "tensorRank is {rank}, not 3 to 5");
        require!(!lower.is_null() && !upper.is_null(), "a corner is null");
        for (name, value, most) in
            [("channelsPerPixel", channels, 256), ("pixelsPerColumn", pixels, 1024)]
        {
            require!((1..=most).contains(&value), "{name} is {value}, not 1 to {most}");
        }
        let (mut corners, half) = ([[0; 3]; 2], 1 << (im2col_bits(rank) - 1));
        for axis in 0..rank - 2 {
            // SAFETY: the caller promises these elements.
            let ends = [lower, upper].map(|it| i64::from(unsafe { it.add(axis).read_unaligned() }));
            let (least, most) = (-half, half - 1);
            let fit = ends.iter().all(|it| (least..=most).contains(it));
            require!(fit, "the corners {ends:?} are not from {least} to {most}");
            require!(
                ends[0] < extents[axis + 1] as i64 + ends[1],
                "the corners {ends:?} leave an empty bounding box"
            );
            [corners[0][axis], corners[1][axis]] = ends;
        }
        Ok(([channels.into(), pixels.into(), 1, 1, 1], Some(corners)))
    };
    let settings = [data_type, rank, interleave, swizzle, promotion, fill];
    // SAFETY: the caller promises the other pointers.
    call(|| unsafe { encode(out, settings, address, [extents, strides], steps, bounds) })
}
