//! The arithmetic of `wgmma.mma_async`, and its matrix descriptors.
//!
//! Both operands are first gathered as rows of 32 bytes along K. Warp `w` of the warpgroup has rows
//! `16 * w..` of A and D, in the fragments of `mma`.

use super::matrix::unpack_words;
use super::shared::CHUNK;
use super::warp::Warp;
use crate::error::{Error, ErrorKind, Result};
use crate::float::{Format, Rounding};
use crate::program::{LANES, OperandA, Reg, Row, Wgmma};
use crate::tensor_map::swizzle;
use crate::types::{ORIGIN, Type};

/// The chunks of shared memory that hold one warp's rows of A.
pub const CHUNKS_OF_A: usize = 32;

/// A row of A, or a column of B.
type Line = [u8; 32];

/// A matrix in shared memory.
struct Descriptor {
    start: u64,
    leading: u64,
    stride: u64,
    base_offset: u64,
    /// The bytes of a swizzled row, or 16 without a swizzle.
    span: u64,
}

impl Descriptor {
    fn new(bits: u64) -> Descriptor {
        let bytes = |shift: u32| (bits >> shift & 0x3fff) << 4;
        Descriptor {
            start: bytes(0),
            leading: bytes(16),
            stride: bytes(32),
            base_offset: bits >> 49 & 7,
            span: [16, 128, 64, 32][(bits >> 62) as usize],
        }
    }

    /// The offset of half of a line in a K-major matrix.
    fn along_k(&self, line: u64, half: u64) -> u64 {
        let step = if self.span == 16 { self.leading } else { 16 };
        line / 8 * self.stride + line % 8 * self.span + half * step
    }

    /// The offset of element `k` of lines `8 * octet..` in an MN-major matrix.
    fn across_k(&self, octet: u64, k: u64) -> u64 {
        let (lines, depth) = match self.span {
            16 => (self.stride, self.leading),
            _ => (self.leading, self.stride),
        };
        let bytes = octet * 16;
        bytes / self.span * lines + bytes % self.span + k % 8 * self.span + k / 8 * depth
    }

    /// Reads `count` lines, and adds the chunks that they are in to `chunks`.
    fn gather(
        &self,
        count: usize,
        transposed: bool,
        shared: &[u8],
        chunks: &mut Vec<u16>,
    ) -> Result<Vec<Line>> {
        let memory = shared.as_chunks::<CHUNK>().0;
        let mut read = |offset: u64| {
            let at = swizzle(self.start + offset, self.span, self.base_offset).wrapping_sub(ORIGIN);
            chunks.push((at as usize / CHUNK) as u16);
            memory.get(at as usize / CHUNK).ok_or_else(|| {
                let (at, size) = (at as i64, shared.len());
                let message = format!(
                    "a read at byte {at} of the block's shared memory is outside its {size} bytes"
                );
                Error::new(ErrorKind::OutOfBounds, message)
            })
        };
        let mut lines = vec![[0; 32]; count];
        if transposed {
            for (octet, lines) in (0..).zip(lines.chunks_mut(8)) {
                for k in 0..16 {
                    let elements = read(self.across_k(octet, k as u64))?.as_chunks::<2>().0;
                    for (line, element) in lines.iter_mut().zip(elements) {
                        line[2 * k..][..2].copy_from_slice(element);
                    }
                }
            }
        } else {
            for (i, half) in (0..).zip(lines.as_flattened_mut().as_chunks_mut::<CHUNK>().0) {
                *half = *read(self.along_k(i / 2, i % 2))?;
            }
        }
        Ok(lines)
    }
}

/// The rows of A that the warps hold in registers.
fn fragments(warps: &[Warp], regs: &[Reg]) -> Vec<Line> {
    let mut lines = vec![[0; 32]; 64];
    for (warp, lines) in warps.iter().zip(lines.chunks_mut(16)) {
        for (r, &reg) in regs.iter().enumerate() {
            for (lane, &word) in warp.registers[reg].iter().enumerate() {
                lines[r % 2 * 8 + lane / 4][r / 2 * 16 + lane % 4 * 4..][..4]
                    .copy_from_slice(&(word as u32).to_le_bytes());
            }
        }
    }
    lines
}

/// The elements of the lines, one line after another.
fn values(lines: &[Line], ty: Type) -> Vec<f64> {
    let words = lines.as_flattened().as_chunks().0.iter().map(|&word| u32::from_le_bytes(word));
    let mut values = vec![0.0; size_of_val(lines) / ty.bytes()];
    unpack_words(ty, words, &mut values);
    values
}

/// The value of an operand that all threads must agree on.
fn uniform(warps: &[Warp], reg: Reg, mask: u64, what: &str) -> Result<u64> {
    let first = warps[0].registers[reg][0];
    let differences = warps.iter().flat_map(|warp| &warp.registers[reg]);
    match differences.fold(0, |all, x| all | (x ^ first)) & mask {
        0 => Ok(first & mask),
        _ => Err(Error::illegal(format!("the threads of the warpgroup disagree on {what}"))),
    }
}

/// An 8x8 tile of D: the even columns and the odd ones, by lane.
type AccumulatorTile = [[f64; LANES]; 2];

fn load_accumulator(mma: &Wgmma, warp: &Warp, tile: usize) -> AccumulatorTile {
    let pair = || [0, 1].map(|e| &warp.registers[mma.d[2 * tile + e]]);
    match mma.types[0].format() {
        Some(Format::F16) => {
            [0, 16].map(|shift| warp.registers[mma.d[tile]].map(|x| Format::F16.decode(x >> shift)))
        }
        Some(_) => pair().map(|row| row.map(|x| f32::from_bits(x as u32).into())),
        None => pair().map(|row| row.map(|x| (x as i32).into())),
    }
}

fn store_accumulator(mma: &Wgmma, warp: &mut Warp, tile: usize, d: &AccumulatorTile) {
    let nearest = Rounding::NearestEven;
    if mma.types[0].bits == 16 {
        let half = |e: usize, lane: usize| Format::F16.encode(d[e][lane], nearest);
        warp.registers[mma.d[tile]] = std::array::from_fn(|i| half(0, i) | half(1, i) << 16);
        return;
    }
    for (&reg, d) in mma.d[2 * tile..].iter().zip(d) {
        let row: &mut Row = &mut warp.registers[reg];
        *row = match mma.types[0].format() {
            Some(_) => d.map(|x| Format::F32.encode(x, nearest)),
            None if mma.saturate => d.map(|x| x as i32 as u64),
            None => d.map(|x| x as i64 as u64),
        };
    }
}

/// The rows of A and the columns of B of one `wgmma`.
pub struct Operands {
    a: Vec<Line>,
    b: Vec<Line>,
    /// The chunks of shared memory that A and then B come from.
    pub chunks: Vec<u16>,
}

impl Operands {
    pub fn gather(mma: &Wgmma, warps: &[Warp], shared: &[u8]) -> Result<Operands> {
        let mut chunks = Vec::with_capacity(2 * (64 + mma.n));
        let mut gather = |reg, count, transposed, name: &str| {
            let descriptor = Descriptor::new(uniform(warps, reg, u64::MAX, name)?);
            descriptor
                .gather(count, transposed, shared, &mut chunks)
                .map_err(|error| error.at(name))
        };
        let a = match &mma.a {
            OperandA::Registers(regs) => fragments(warps, regs),
            OperandA::Descriptor(reg) => {
                gather(*reg, 64, mma.transposed[0], "the descriptor of A")?
            }
        };
        let b = gather(mma.b, mma.n, mma.transposed[1], "the descriptor of B")?;
        Ok(Operands { a, b, chunks })
    }

    /// Adds the product to the accumulator, in `f64`, and rounds once.
    pub fn multiply(&self, mma: &Wgmma, warps: &mut [Warp]) -> Result<()> {
        let accumulates = uniform(warps, mma.accumulates, 1, "scale-d")? != 0;
        let (mut a, b) = (values(&self.a, mma.types[1]), values(&self.b, mma.types[2]));
        if mma.negate {
            a.iter_mut().for_each(|x| *x = -*x);
        }

        let depth = a.len() / 64;
        let mut slice = [[0.0; 8]; 32];
        for (octet, columns) in b.chunks(8 * depth).enumerate() {
            // The even columns come first, as they do in `AccumulatorTile`.
            for (k, row) in slice[..depth].iter_mut().enumerate() {
                *row = std::array::from_fn(|i| columns[(i % 4 * 2 + i / 4) * depth + k]);
            }
            for (i, rows) in a.chunks(8 * depth).enumerate() {
                let (warp, tile) = (&mut warps[i / 2], 2 * octet + i % 2);
                let mut d =
                    if accumulates { load_accumulator(mma, warp, tile) } else { [[0.0; LANES]; 2] };
                for (row, a_row) in rows.chunks(depth).enumerate() {
                    let before: [f64; 8] = std::array::from_fn(|i| d[i / 4][4 * row + i % 4]);
                    let after = a_row.iter().zip(&slice).fold(before, |d, (a, b)| {
                        std::array::from_fn(|column| d[column] + a * b[column])
                    });
                    d[0][4 * row..][..4].copy_from_slice(&after[..4]);
                    d[1][4 * row..][..4].copy_from_slice(&after[4..]);
                }
                store_accumulator(mma, warp, tile, &d);
            }
        }
        Ok(())
    }
}
