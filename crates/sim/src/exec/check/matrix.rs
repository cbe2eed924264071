//! Watches `ldmatrix`, `stmatrix`, `movmatrix` and `mma`.

use super::Checker;
use super::access::make_certain;
use super::doubt::{Doubt, replay};
use super::history::Cell;
use super::order::{Kind, Mark};
use crate::exec::Fault;
use crate::exec::matrix::transposed;
use crate::exec::memory::Memory;
use crate::exec::shared::CHUNK;
use crate::exec::warp::Warp;
use crate::program::{LANES, Mask, Matrix, Reg};

/// The access to each row of a matrix, with its rank and offset, unless it will be refused.
type Rows = [Option<(Mark, (usize, usize))>; 8];

impl Checker<'_> {
    /// Sees and runs an instruction of a whole warp, which synchronises its lanes.
    pub(in crate::exec) fn matrix(
        &mut self,
        warp: &mut Warp,
        matrix: &Matrix,
        pc: u32,
        memory: &mut Memory,
    ) -> Result<(), Fault> {
        let id = self.id(warp);
        self.warps[id].view.meet(Mask::MAX, Mask::MAX);
        match matrix {
            Matrix::Load { address, regs, transpose }
            | Matrix::Store { address, regs, transpose } => {
                let givers = Mask::MAX >> (LANES - 8 * regs.len());
                self.certain(id, address.base, address.mask, givers, "this address")?;
                let is_load = matches!(matrix, Matrix::Load { .. });
                let kind = if is_load { Kind::Read } else { Kind::Write };
                for (first, &reg) in (0..).step_by(8).zip(regs) {
                    let rows = std::array::from_fn(|row| {
                        let place =
                            memory.find_shared(warp.access(address, first + row, CHUNK), CHUNK)?;
                        Some((self.warps[id].view.mark(kind, pc, first + row), place))
                    });
                    match is_load {
                        true => self.load_matrix(id, &rows, reg, *transpose)?,
                        false => self.store_matrix(warp, &rows, reg, *transpose, memory)?,
                    }
                }
            }
            &Matrix::Transpose { dst, src } => {
                match self.doubts[id].get(src).map(Doubt::transposed) {
                    Some(doubt) => self.doubts[id].replace(dst, &doubt),
                    None => self.doubts[id].clear(dst, Mask::MAX),
                }
            }
            Matrix::Mma(mma) if !self.doubts[id].is_empty() => {
                let (sources, d) = (mma.sources(), &mma.fragments[0].1);
                let (warps, doubts) = (std::slice::from_mut(warp), &mut self.doubts[id..=id]);
                return replay(warps, doubts, [&sources, d], None, |warps, _| {
                    warps[0].matrix(matrix, memory)
                });
            }
            Matrix::Mma(_) => {}
        }
        self.warps[id].view.meet(Mask::MAX, Mask::MAX);
        warp.matrix(matrix, memory)
    }

    fn load_matrix(
        &mut self,
        id: usize,
        rows: &Rows,
        reg: Reg,
        transpose: bool,
    ) -> Result<(), Fault> {
        let mut tile = None::<Doubt>;
        for (row, access) in rows.iter().enumerate() {
            let Some((mark, (rank, offset))) = *access else { continue };
            let shadow = &mut self.shadows[rank];
            let read = shadow.read((offset, CHUNK), &mark, &self.warps[id].view);
            if read.map_err(|clash| self.names.clash(&mark, rank, clash))? {
                let tile = tile.get_or_insert_default();
                (0..4).for_each(|j| tile.set(4 * row + j, shadow.doubt(offset + 4 * j, 4, &mark)));
            }
        }
        match tile {
            Some(tile) if transpose => self.doubts[id].replace(reg, &tile.transposed()),
            Some(tile) => self.doubts[id].replace(reg, &tile),
            None => self.doubts[id].clear(reg, Mask::MAX),
        }
        Ok(())
    }

    fn store_matrix(
        &mut self,
        warp: &Warp,
        rows: &Rows,
        reg: Reg,
        transpose: bool,
        memory: &Memory,
    ) -> Result<(), Fault> {
        let (id, values) = (self.id(warp), &warp.registers[reg]);
        let tile = self.doubts[id].get(reg);
        let tile = tile.map(|tile| if transpose { tile.transposed() } else { tile.clone() });
        for (row, access) in rows.iter().enumerate() {
            let Some((mark, (rank, offset))) = *access else { continue };
            let repeats = |_: &Cell, at: usize, count: usize| {
                let values = if transpose { transposed(values) } else { *values };
                let byte = |index: usize| (values[4 * row + index / 4] >> (index % 4 * 8)) as u8;
                (at..at + count).all(|at| byte(at - offset) == memory.shared[rank].bytes[at])
            };
            let shadow = &mut self.shadows[rank];
            shadow
                .write((offset, CHUNK), &mark, &self.warps[id].view, repeats, make_certain)
                .map_err(|clash| self.names.clash(&mark, rank, clash))?;
            if let Some(tile) = &tile {
                (0..4).for_each(|j| shadow.set_doubt(offset + 4 * j, 4, &tile.word(4 * row + j)));
            }
        }
        Ok(())
    }
}
