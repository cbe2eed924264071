//! `ldmatrix`, `stmatrix`, `movmatrix` and `mma`.
//!
//! In the fragments of the PTX manual, a warp is eight groups of four lanes. One register across
//! the warp holds a tile of eight rows of 16 bytes: a row in each group, four bytes in each lane.

use super::memory::Access;
use super::warp::Warp;
use super::{Machine, Outcome};
use crate::check::{Event, Execution};
use crate::error::Result;
use crate::float::{Format, Rounding};
use crate::program::{Address, LANES, Mask, Matrix, Mma, Reg, Row};
use crate::types::{Class, Type};

/// The most elements in one register.
const PACKED: usize = 4;

/// The elements of a register in lane order, which is its tile in row-major order.
type Tile = [f64; LANES * PACKED];

/// Transposes an 8x8 tile of 16-bit elements.
pub fn transposed(tile: &Row) -> Row {
    let at = |row: usize, column: usize| tile[row * 4 + column / 2] >> (column % 2 * 16) & 0xffff;
    std::array::from_fn(|lane| at(lane % 4 * 2, lane / 4) | at(lane % 4 * 2 + 1, lane / 4) << 16)
}

/// Puts the elements that some 32-bit words hold at the start of `out`.
#[inline(always)]
pub fn unpack_words(ty: Type, words: impl Iterator<Item = u32>, out: &mut [f64]) {
    #[inline(always)]
    fn each<const N: usize>(
        words: impl Iterator<Item = u32>,
        out: &mut [f64],
        value: impl Fn(u32) -> f64,
    ) {
        for (bits, elements) in words.zip(out.as_chunks_mut::<N>().0) {
            *elements = std::array::from_fn(|i| value(bits >> (i * 32 / N)));
        }
    }
    let single = |bits: u32| f64::from(f32::from_bits(bits));
    match ty.class {
        Class::Float(Format::F32) => each::<1>(words, out, single),
        Class::Float(Format::TF32) => each::<1>(words, out, |x| single(x & !0x1fff)),
        Class::Float(Format::BF16) => each::<2>(words, out, |x| single(x << 16)),
        Class::Float(Format::F16) => each::<2>(words, out, |x| Format::F16.decode(x.into())),
        Class::Float(format) => each::<4>(words, out, |x| format.decode(x.into())),
        _ if ty.bits == 32 => each::<1>(words, out, |x| (x as i32).into()),
        Class::Signed => each::<4>(words, out, |x| (x as i8).into()),
        _ => each::<4>(words, out, |x| (x as u8).into()),
    }
}

fn unpack(ty: Type, register: &Row, tile: &mut Tile) {
    unpack_words(ty, register.iter().map(|&word| word as u32), tile);
}

impl Warp {
    /// Runs the instruction at `pc`, which all lanes have come to.
    pub fn matrix(&mut self, matrix: &Matrix, pc: u32, machine: &mut Machine) -> Outcome {
        let Machine { memory, observers, .. } = machine;
        let at = Execution { warp: self, pc, active: Mask::MAX, memory };
        observers.notify(Event::Matrix(&at, matrix))?;
        match matrix {
            Matrix::Load { address, regs, transpose } => {
                // The address may be in one of the destinations, so they are written last.
                let mut tiles = [[0; LANES]; 4];
                let rows = tiles[..regs.len()].as_flattened_mut().as_chunks_mut::<4>().0;
                for (lane, row) in rows.iter_mut().enumerate() {
                    let mut words = [[0; 4]; 4];
                    let read = self
                        .row(address, lane)
                        .and_then(|row| memory.read(row, words.as_flattened_mut()));
                    read.map_err(|error| self.fault(lane, error))?;
                    *row = words.map(|word| u32::from_le_bytes(word).into());
                }
                for (&reg, tile) in regs.iter().zip(&tiles) {
                    self.registers[reg] = if *transpose { transposed(tile) } else { *tile };
                }
            }
            Matrix::Store { address, regs, transpose } => {
                for (i, &reg) in regs.iter().enumerate() {
                    let tile = &self.registers[reg];
                    let tile = if *transpose { transposed(tile) } else { *tile };
                    for (lane, row) in (8 * i..).zip(tile.as_chunks::<4>().0) {
                        let words = row.map(|word| (word as u32).to_le_bytes());
                        let written = self
                            .row(address, lane)
                            .and_then(|row| memory.write(row, words.as_flattened()));
                        written.map_err(|error| self.fault(lane, error))?;
                    }
                }
            }
            &Matrix::Transpose { dst, src } => {
                self.registers[dst] = transposed(&self.registers[src]);
            }
            Matrix::Mma(mma) => self.mma(mma),
        }
        Ok(())
    }

    /// The row whose address a lane gives.
    fn row(&self, address: &Address, lane: usize) -> Result<Access> {
        self.access(address, lane, 16).own().in_shared()
    }

    /// The registers of the dense A that a sparse one of 16-bit elements stands for.
    ///
    /// A row stores two of each four columns, and four bits of metadata give their places. Of a
    /// group's lanes, the selector picks one for each 16 columns. Its low 16 bits are for the
    /// group's row among the upper eight, and its high 16 bits for that among the lower eight.
    fn expand(&self, mma: &Mma, metadata: Reg, selector: usize) -> Vec<Row> {
        let stored = &mma.fragments[1].1;
        let mut dense = vec![[0; LANES]; 2 * stored.len()];
        for (index, &reg) in stored.iter().enumerate() {
            let (block, half) = (index / 2, index % 2);
            for (lane, &pair) in self.registers[reg].iter().enumerate() {
                let (group, chunk) = (lane / 4, lane % 4);
                let source_lane = 4 * group + selector * mma.k / 16 + block;
                let places = self.registers[metadata][source_lane] >> (16 * half + 4 * chunk);
                for element in 0..2 {
                    let column = 16 * block + 4 * chunk + (places >> (2 * element) & 3) as usize;
                    let bits = pair >> (16 * element) & 0xffff;
                    dense[column / 8 * 2 + half][4 * group + column % 8 / 2] |=
                        bits << (column % 2 * 16);
                }
            }
        }
        dense
    }

    /// Accumulates in `f64`, which is exact for integers, and rounds once at the end.
    pub fn mma(&mut self, mma: &Mma) {
        let [(d_type, d), (a_type, a), (b_type, b), (c_type, c)] = &mma.fragments;
        let (mut tile_a, mut tile_b) = ([0.0; _], [0.0; _]);

        // Element `i` of a lane is in row `lane / 4 + i / 2 * 8` and column `lane % 4 * 2 + i % 2`,
        // which makes it `accumulator[i / 2][lane * 2 + i % 2]`.
        let mut accumulator = [[0.0; 64]; 2];
        let packed = 4 / c.len();
        for (r, &reg) in c.iter().enumerate() {
            unpack(*c_type, &self.registers[reg], &mut tile_a);
            for (e, i) in (r * packed..).take(packed).enumerate() {
                (0..LANES).for_each(|lane| {
                    accumulator[i / 2][lane * 2 + i % 2] = tile_a[lane * packed + e]
                });
            }
        }

        // Each register of B is a slice along K of all 8 columns. It multiplies two registers of A,
        // which hold the same slice of the upper and the lower 8 rows.
        let depth = mma.k / b.len();
        let mut slice = [[0.0; 8]; 4 * PACKED];
        let expanded =
            mma.sparsity.map(|(metadata, selector)| self.expand(mma, metadata, selector));
        for (step, &b) in b.iter().enumerate() {
            unpack(*b_type, &self.registers[b], &mut tile_b);
            for (k, row) in slice[..depth].iter_mut().enumerate() {
                *row = std::array::from_fn(|column| tile_b[column * depth + k]);
            }
            for (index, half) in (2 * step..).zip(&mut accumulator) {
                let tile =
                    expanded.as_ref().map_or_else(|| &self.registers[a[index]], |it| &it[index]);
                unpack(*a_type, tile, &mut tile_a);
                for (row, a_row) in half.as_chunks_mut::<8>().0.iter_mut().zip(tile_a.chunks(depth))
                {
                    *row = a_row.iter().zip(&slice).fold(*row, |accumulator, (a, b)| {
                        std::array::from_fn(|column| accumulator[column] + a * b[column])
                    });
                }
            }
        }

        let nearest = Rounding::NearestEven;
        for (r, &reg) in d.iter().enumerate() {
            let sum = |lane: usize, i: usize| accumulator[i / 2][lane * 2 + i % 2];
            let half = |lane, i| Format::F16.encode(sum(lane, i), nearest);
            self.registers[reg] = match d_type.format() {
                Some(Format::F16) => {
                    std::array::from_fn(|l| half(l, 2 * r) | half(l, 2 * r + 1) << 16)
                }
                Some(_) => std::array::from_fn(|lane| Format::F32.encode(sum(lane, r), nearest)),
                None if mma.saturate => std::array::from_fn(|lane| sum(lane, r) as i32 as u64),
                None => std::array::from_fn(|lane| sum(lane, r) as i64 as u64),
            };
        }
    }
}
