//! Tensor maps. The format of their 128 bytes is the simulator's own, as opaque as the driver's.

use crate::float::Format;
use crate::types::{Class, Type};

pub const MAX_RANK: usize = 5;
/// The width of the addresses that TMA computes, which wrap around.
pub const ADDRESS_BITS: u32 = 57;

const MAGIC: u64 = u64::from_le_bytes(*b"sim-tmap");

/// The types of `CUtensorMapDataType`, in order.
const TYPES: [&str; 13] =
    ["u8", "u16", "u32", "s32", "u64", "s64", "f16", "f32", "f64", "bf16", "f32", "tf32", "tf32"];

/// The bits of a bounding box's corner, and of an im2col offset, in a tensor map of 3 to 5
/// dimensions.
pub fn im2col_bits(rank: usize) -> usize {
    16 / (rank - 2)
}

/// A tensor map. The dimensions beyond its rank have an extent, a box and a step of 1.
pub struct TensorMap {
    pub address: u64,
    pub rank: usize,
    /// A `CUtensorMapDataType`.
    pub data_type: u8,
    pub extents: [u64; MAX_RANK],
    /// In bytes.
    pub strides: [u64; MAX_RANK],
    pub tile: [u64; MAX_RANK],
    pub steps: [u64; MAX_RANK],
    /// The bytes of a swizzled row, or 16 without a swizzle.
    pub span: u64,
    pub fills_nan: bool,
    /// In im2col mode, the bounding box's lower and upper corners along W, H and D. The box then
    /// holds the channels per pixel and the pixels per column.
    pub corners: Option<[[i64; 3]; 2]>,
}

pub fn element_type(data_type: u8) -> Option<Type> {
    Type::from_name(TYPES.get(usize::from(data_type))?)
}

/// Where a swizzle with rows of `span` bytes puts a shared address. `phase` is the 128-byte line at
/// which the pattern starts.
#[inline(always)]
pub fn swizzle(address: u64, span: u64, phase: u64) -> u64 {
    address ^ ((address >> 7).wrapping_sub(phase) << 4 & (span - 1))
}

fn checksum(words: &[u64]) -> u64 {
    words.iter().fold(MAGIC, |sum, word| (sum.rotate_left(23) ^ word).wrapping_mul(MAGIC | 1))
}

impl TensorMap {
    pub fn ty(&self) -> Type {
        element_type(self.data_type).unwrap_or(Type::U32)
    }

    /// Whether a load rounds its elements to tf32.
    pub fn rounds(&self) -> bool {
        self.ty().class == Class::Float(Format::TF32)
    }

    /// The number of elements that a copy moves along each dimension.
    pub fn counts(&self) -> [u64; MAX_RANK] {
        match self.corners {
            Some(_) => self.tile,
            None => std::array::from_fn(|i| self.tile[i].div_ceil(self.steps[i])),
        }
    }

    pub fn encode(&self) -> [u64; 16] {
        let pack = |fields: &[u64]| fields.iter().rev().fold(0, |word, field| word << 12 | field);
        let mut words = [0; 16];
        words[0] = self.address;
        let [fills_nan, is_im2col] = [self.fills_nan, self.corners.is_some()].map(u64::from);
        words[1] =
            pack(&[self.rank as u64, self.data_type.into(), self.span, fills_nan, is_im2col]);
        for (side, corner) in self.corners.iter().flatten().enumerate() {
            let bits = im2col_bits(self.rank);
            for (axis, &offset) in corner[..self.rank - 2].iter().enumerate() {
                words[14] |= (offset as u64 & ((1 << bits) - 1)) << (16 * side + bits * axis);
            }
        }
        words[2] = pack(&self.tile);
        words[3] = pack(&self.steps);
        words[4..9].copy_from_slice(&self.extents);
        words[9..14].copy_from_slice(&self.strides);
        // Host code can write the address itself, as it can in a real map.
        words[15] = checksum(&words[1..15]);
        words
    }

    /// Absent unless the words came from [`TensorMap::encode`].
    pub fn decode(words: &[u64; 16]) -> Option<TensorMap> {
        let unpack = |word: u64| std::array::from_fn(|i| word >> (12 * i) & 0xfff);
        let [rank, data_type, span, fills_nan, is_im2col] = unpack(words[1]);
        let corner = |side: usize| {
            let bits = im2col_bits(rank as usize);
            std::array::from_fn(|axis| match axis + 2 < rank as usize {
                true => (words[14] << (64 - 16 * side - bits * (axis + 1))) as i64 >> (64 - bits),
                false => 0,
            })
        };
        (words[15] == checksum(&words[1..15])).then(|| TensorMap {
            address: words[0],
            rank: rank as usize,
            data_type: data_type as u8,
            extents: std::array::from_fn(|i| words[4 + i]),
            strides: std::array::from_fn(|i| words[9 + i]),
            tile: unpack(words[2]),
            steps: unpack(words[3]),
            span,
            fills_nan: fills_nan != 0,
            corners: (is_im2col != 0).then(|| [0, 1].map(corner)),
        })
    }
}
