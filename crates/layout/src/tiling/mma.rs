//! A matrix instruction repeated over threads and over a tile.

use super::{MmaShape, Operand};
use crate::Condition::MultipleOf;
use crate::error::{during, ensure, error};
use crate::integer::mul;
use crate::{
    IntTuple, Integer, IntoIntTuple, IntoTiler, Layout, MapIntegers, Offset, Result, Tile, Tiler,
    Tree,
};

/// The layout part of CuTe's `TiledMma`.
///
/// ```
/// # use ferrocute_layout::{*, tiling::*};
/// let atom = MmaShape::mma_sync([16, 8, 16], 16)?;
/// let mma = MmaTiling::new(atom, &Layout::column_major((2, 2, 1))?, (32, 32, 16))?;
/// let (offset, mine) = mma.partition(Operand::C, &Layout::row_major((128, 128))?, 5)?;
/// assert_eq!(format!("{offset} {mine}"), "130 ((2,2),4,8):((1,1024),4096,16)");
/// # Ok::<(), LayoutError>(())
/// ```
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub struct MmaTiling {
    shape: MmaShape,
    thr_layout_vmnk: Layout,
    permutation_mnk: Tiler,
    /// The number of atoms along M, N and K.
    atoms: [i64; 3],
    tile_size: [i64; 3],
}

impl MmaTiling {
    /// Repeats an instruction over threads as `atom_layout_mnk` numbers its copies.
    ///
    /// `permutation_mnk` has a tile for each of M, N and K, which sets the tile's size and reorders
    /// it. A keep marker, for one mode or for all, stands for what the atoms cover.
    pub fn new(
        shape: MmaShape,
        atom_layout_mnk: &Layout,
        permutation_mnk: impl IntoTiler<i64>,
    ) -> Result<Self> {
        let atom_layout = atom_layout_mnk.append_to_rank(&Layout::unit(), 3)?;
        let thr_layout_vmnk = shape.thr_id().tiled_product(&atom_layout)?;
        ensure!(
            thr_layout_vmnk.is_bijective() && !atom_layout.is_empty(),
            Invalid,
            "the atom layout {atom_layout_mnk} must give each index below its size exactly once"
        );
        let permutation = permutation_mnk.into_tiler().append_to_rank(Tree::Leaf(Tile::Keep), 3)?;
        ensure!(
            atom_layout.rank() == 3 && permutation.rank() == 3,
            Mismatch,
            "the atom layout {atom_layout} and the permutation {permutation} have modes \
             past M, N, K"
        );
        let (mut atoms, mut tile_size, mut tiles) = ([1; 3], [1; 3], Vec::new());
        for (i, tile) in permutation.modes().iter().enumerate() {
            let nested = || error!(Mismatch, "the permutation {permutation} has a nested tile");
            let tile = tile.as_leaf().ok_or_else(nested)?.layout()?;
            atoms[i] = atom_layout.mode(i)?.size();
            tile_size[i] = match &tile {
                Some(tile) => tile.size(),
                None => mul(shape.shape_mnk()[i], atoms[i])?,
            };
            ensure!(tile_size[i] > 0, Invalid, "the permutation {permutation} has an empty tile");
            tiles.push(tile.map_or(Tile::Keep, Tile::Layout));
        }
        let permutation_mnk = tiles.into_tiler();
        Ok(MmaTiling { shape, thr_layout_vmnk, permutation_mnk, atoms, tile_size })
    }

    /// The instruction.
    pub fn shape(&self) -> &MmaShape {
        &self.shape
    }

    /// The thread index of `(thread in the atom, atom along M, along N, along K)`.
    pub fn thr_layout_vmnk(&self) -> &Layout {
        &self.thr_layout_vmnk
    }

    /// A layout or a keep marker for each of M, N and K.
    pub fn permutation_mnk(&self) -> &Tiler {
        &self.permutation_mnk
    }

    /// The number of threads.
    pub fn threads(&self) -> i64 {
        self.thr_layout_vmnk.size()
    }

    /// The size of the tile along M, N and K.
    pub fn tile_size(&self) -> [i64; 3] {
        self.tile_size
    }

    /// Splits a matrix into the start of each thread `(v,m,n,k)` and what one thread holds:
    /// `(values, rest of mode 0, rest of mode 1, further modes...)`.
    fn split<I: Integer>(&self, operand: Operand, matrix: &Layout<I>) -> Result<[Layout<I>; 2]> {
        ensure!(matrix.rank() >= 2, Mismatch, "a matrix has at least two modes");
        let mut in_atom = Vec::new();
        let mut starts = vec![Layout::unit()];
        for count in self.atoms {
            starts.push(Layout::new(I::from(count), 0)?);
        }
        let mut held: Vec<_> = [Layout::unit()].into_iter().chain(matrix.modes()).collect();
        for (place, axis) in operand.modes().into_iter().enumerate() {
            let mode = self.permute(axis, &held[place + 1])?;
            let atoms = mode.logical_divide(I::from(self.shape.shape_mnk()[axis]))?;
            let rounds = atoms.mode(1)?.logical_divide(I::from(self.atoms[axis]))?;
            in_atom.push(atoms.mode(0)?);
            (starts[axis + 1], held[place + 1]) = (rounds.mode(0)?, rounds.mode(1)?);
        }
        let tv =
            Layout::from_modes(in_atom)?.composition(self.shape.tv_layout(operand).lift::<I>())?;
        (starts[0], held[0]) = (tv.mode(0)?, tv.mode(1)?);
        Ok([Layout::from_modes(starts)?, Layout::from_modes(held)?])
    }

    /// Reorders one mode of a matrix, and rounds it up to whole tiles and whole rounds of atoms.
    fn permute<I: Integer>(&self, axis: usize, mode: &Layout<I>) -> Result<Layout<I>> {
        let mut mode = mode.clone();
        if let Tree::Leaf(Tile::Layout(tile)) = &self.permutation_mnk.modes()[axis] {
            mode = mode.logical_divide(tile.lift::<I>())?;
        }
        let round = I::from(mul(self.shape.shape_mnk()[axis], self.atoms[axis])?);
        if MultipleOf(mode.size(), round).is_proven() {
            return Ok(mode);
        }
        // Without this, a mode within one atom would lose the stride between atoms.
        mode.logical_divide(round)
    }

    /// Where a thread's part of a matrix starts, and its layout: `(values, rest of mode 0, rest of
    /// mode 1, further modes...)`. These are CuTe's `partition_A`, `partition_B` and `partition_C`.
    pub fn partition<I: Integer>(
        &self,
        operand: Operand,
        matrix: &Layout<I>,
        thread: I,
    ) -> Result<(Offset<I>, Layout<I>)> {
        let partition = || {
            let [starts, held] = self.split(operand, matrix)?;
            let vmnk = self.thr_layout_vmnk.lift::<I>().get_flat_coord(thread)?;
            Ok((starts.crd2idx(vmnk)?, held))
        };
        partition().map_err(during!("partition {matrix} as operand {operand:?} of an MMA"))
    }

    /// The shape of a thread's part of a matrix of this shape.
    pub fn partition_shape<I: Integer>(
        &self,
        operand: Operand,
        shape: impl IntoIntTuple<I>,
    ) -> Result<IntTuple<I>> {
        Ok(self.partition(operand, &Layout::column_major(shape)?, 0.into())?.1.shape())
    }

    /// The TV layout of a matrix over the whole tile: CuTe's `tv_layout_A_tiled`, `_B_` or `_C_`.
    pub fn tv_layout(&self, operand: Operand) -> Result<Layout> {
        for axis in operand.modes() {
            let (tile, atom) = (self.tile_size[axis], self.shape.shape_mnk()[axis]);
            ensure!(
                tile % atom == 0 && tile / atom % self.atoms[axis] == 0,
                Invalid,
                "a tile of {tile} does not hold whole rounds of {} atoms of {atom}",
                self.atoms[axis]
            );
        }
        let tile: Layout = Layout::column_major(operand.modes().map(|axis| self.tile_size[axis]))?;
        let [starts, held] = self.split(operand, &tile)?;
        let threads = starts.composition(self.thr_layout_vmnk.right_inverse()?)?;
        Layout::from_modes([threads, held.group_modes(1..3)?])
    }
}
