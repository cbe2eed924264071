//! Which thread holds which element in one instruction.
//!
//! The fragments are those of the PTX manual, "Warp Level Matrix Multiply-Accumulate Instructions".

use itertools::Itertools;

use crate::error::{during, ensure};
use crate::{Layout, Mode, Result};

/// A matrix of `D = A * B + C`.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum Operand {
    /// The left operand, of shape `(M,K)`.
    A,
    /// The right operand, of shape `(N,K)`.
    B,
    /// The accumulator, of shape `(M,N)`.
    C,
}

impl Operand {
    /// Which two of M, N and K the matrix has.
    pub fn modes(self) -> [usize; 2] {
        match self {
            Operand::A => [0, 2],
            Operand::B => [1, 2],
            Operand::C => [0, 1],
        }
    }
}

/// Checks that a layout maps `(thread, value)` into a tile of `size` elements.
pub(super) fn check_tv(tv: &Layout, threads: i64, size: i64) -> Result<()> {
    ensure!(
        tv.rank() == 2 && tv.mode(0)?.size() == threads,
        Mismatch,
        "the TV layout {tv} must have two modes, the first for {threads} threads"
    );
    ensure!(
        !tv.is_empty() && tv.leaves().all(|mode| mode.stride.scale >= 0) && tv.cosize()? <= size,
        Invalid,
        "the TV layout {tv} must give indices in a tile of {size} elements"
    );
    Ok(())
}

/// The layouts of one matrix multiply-accumulate instruction.
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub struct MmaShape {
    shape_mnk: [i64; 3],
    thr_id: Layout,
    tv: [Layout; 3],
}

impl MmaShape {
    /// An instruction with these TV layouts of A, B and C. `thr_id` maps their thread mode to
    /// thread indices.
    pub fn new(shape_mnk: [i64; 3], thr_id: Layout, tv: [Layout; 3]) -> Result<Self> {
        for (operand, tv) in [Operand::A, Operand::B, Operand::C].into_iter().zip(&tv) {
            let tile: Layout = Layout::column_major(operand.modes().map(|mode| shape_mnk[mode]))?;
            check_tv(tv, thr_id.size(), tile.size())?;
        }
        Ok(MmaShape { shape_mnk, thr_id, tv })
    }

    /// One thread's scalar multiply-add.
    pub fn fma() -> Self {
        let tv = Layout::new((1, 1), (0, 0)).expect("a valid layout");
        MmaShape { shape_mnk: [1; 3], thr_id: Layout::unit(), tv: [tv.clone(), tv.clone(), tv] }
    }

    /// `mma.sync` with operands of `element_bits`: m16n8k4 and m16n8k8 for tf32, m16n8k8 and
    /// m16n8k16 for 16 bits, m16n8k16 and m16n8k32 for 8 bits.
    pub fn mma_sync(shape_mnk: [i64; 3], element_bits: u32) -> Result<Self> {
        let [m, n, k] = shape_mnk;
        ensure!(
            matches!(
                (m, n, k, element_bits),
                (16, 8, 4 | 8, 32) | (16, 8, 8 | 16, 16) | (16, 8, 16 | 32, 8)
            ),
            Invalid,
            "mma.sync has no shape m{m}n{n}k{k} for {element_bits}-bit elements"
        );
        // Four lanes share a row, and each holds one register's worth of neighbours along K.
        let packed = i64::from(32 / element_bits);
        let fragment = |rows: i64, packed: i64, columns: i64| {
            let lanes = Layout::new((4, 8), (rows * packed, 1))?;
            let steps =
                [(packed, rows), (rows / 8, 8), (columns / (4 * packed), rows * 4 * packed)];
            let values = steps.iter().filter(|it| it.0 > 1).map(|it| Mode::new(it.0, it.1));
            Layout::from_modes([lanes, Layout(Mode::join(&values.collect_vec()))])
        };
        let tv = [fragment(m, packed, k)?, fragment(n, packed, k)?, fragment(m, 2, n)?];
        Self::new(shape_mnk, Layout::new(32, 1)?, tv)
    }

    /// A warpgroup's `wgmma` of 64 rows and `n` columns on operands of 8, 16 or 32 bits. Every
    /// thread holds all of an operand that is in shared memory, which B always is.
    pub fn wgmma(n: i64, element_bits: u32, is_a_in_registers: bool) -> Result<Self> {
        ensure!(
            n % 8 == 0 && (8..=256).contains(&n) && matches!(element_bits, 8 | 16 | 32),
            Invalid,
            "wgmma has a multiple of 8 columns up to 256, and elements of 8, 16 or 32 bits, not \
             {n} and {element_bits}"
        );
        let (packed, k) = (i64::from(32 / element_bits), i64::from(256 / element_bits));
        let shared = |rows: i64| Layout::new((128, (rows, k)), (0, (1, rows)));
        // Each warp has 16 rows, in the arrangement of `mma.sync`.
        let a = match (is_a_in_registers, packed) {
            (false, _) => shared(64)?,
            (true, 1) => Layout::new(((4, 8, 4), (2, 2)), ((64, 1, 16), (8, 256)))?,
            (true, _) => Layout::new(
                ((4, 8, 4), (packed, 2, 2)),
                ((64 * packed, 1, 16), (64, 8, 256 * packed)),
            )?,
        };
        let c = Layout::new(((4, 8, 4), (2, 2, n / 8)), ((128, 1, 16), (64, 8, 512)))?;
        Self::new([64, n, k], Layout::new(128, 1)?, [a, shared(n)?, c])
    }

    /// M, N and K.
    pub fn shape_mnk(&self) -> [i64; 3] {
        self.shape_mnk
    }

    /// The thread indices that take part.
    pub fn thr_id(&self) -> &Layout {
        &self.thr_id
    }

    /// The TV layout of a matrix.
    pub fn tv_layout(&self, operand: Operand) -> &Layout {
        &self.tv[operand as usize]
    }

    /// How many elements of a matrix each thread holds.
    pub fn values(&self, operand: Operand) -> i64 {
        self.tv_layout(operand).size() / self.thr_id.size()
    }
}

/// The layouts of one copy instruction: `(thread, value)` to a position in the data that it moves.
///
/// The constructors count bits. [`CopyShape::recast`] gives the shape in elements, which is what a
/// [`CopyTiling`](super::CopyTiling) takes.
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub struct CopyShape {
    threads: i64,
    element_bits: u32,
    source: Layout,
    destination: Layout,
    reference: Layout,
}

impl CopyShape {
    /// An instruction with these TV layouts, in bits. A tiling's TV layout is matched against
    /// `reference`, which must give every bit once.
    pub fn new(
        threads: i64,
        source: Layout,
        destination: Layout,
        reference: Layout,
    ) -> Result<Self> {
        for tv in [&source, &destination, &reference] {
            check_tv(tv, threads, reference.size())?;
        }
        ensure!(reference.is_bijective(), Invalid, "{reference} must give every bit once");
        Ok(CopyShape { threads, element_bits: 1, source, destination, reference })
    }

    /// One thread moves so many consecutive bits.
    pub fn universal(bits: u32) -> Result<Self> {
        ensure!(bits > 0, Invalid, "a copy moves at least one bit");
        let tv: Layout = Layout::new((1, bits), (0, 1))?;
        Self::new(1, tv.clone(), tv.clone(), tv)
    }

    /// `ldmatrix` of 1, 2 or 4 matrices of 8x8 16-bit elements.
    pub fn ldmatrix(matrices: u32, transpose: bool) -> Result<Self> {
        ensure!(
            matches!(matrices, 1 | 2 | 4),
            Invalid,
            "ldmatrix and stmatrix move 1, 2 or 4 matrices, not {matrices}"
        );
        // Each of the first lanes addresses one row of 128 bits.
        let rows = match matrices {
            4 => Layout::new((32, 128), (128, 1)),
            _ => Layout::new(((8 * matrices, 4 / matrices), 128), ((128, 0), 1)),
        }?;
        let registers: Layout = match (transpose, matrices) {
            (false, 1) => Layout::new((32, 32), (32, 1)),
            (false, _) => Layout::new((32, (32, matrices)), (32, (1, 1024))),
            (true, 1) => Layout::new(((4, 8), (16, 2)), ((256, 16), (1, 128))),
            (true, _) => Layout::new(((4, 8), (16, 2, matrices)), ((256, 16), (1, 128, 1024))),
        }?;
        Self::new(32, rows, registers.clone(), registers)
    }

    /// `stmatrix`: [`CopyShape::ldmatrix`] backward.
    pub fn stmatrix(matrices: u32, transpose: bool) -> Result<Self> {
        let load = Self::ldmatrix(matrices, transpose)?;
        Ok(CopyShape { source: load.destination, destination: load.source, ..load })
    }

    /// Converts the instruction's layouts from bits to elements of `element_bits`.
    pub fn recast(&self, element_bits: u32) -> Result<Self> {
        let recast = |tv: &Layout| {
            let recast = tv.recast(element_bits, self.element_bits)?;
            let threads = recast.mode(0)?.size();
            ensure!(threads == self.threads, NoLayout, "threads would share an element");
            Ok(recast)
        };
        let in_elements = |tv| {
            recast(tv).map_err(during!("use this copy instruction on {element_bits}-bit elements"))
        };
        Ok(CopyShape {
            threads: self.threads,
            element_bits,
            source: in_elements(&self.source)?,
            destination: in_elements(&self.destination)?,
            reference: in_elements(&self.reference)?,
        })
    }

    /// How many threads take part.
    pub fn threads(&self) -> i64 {
        self.threads
    }

    /// How many values each thread has in the reference layout.
    pub fn values(&self) -> i64 {
        self.reference.size() / self.threads
    }

    /// The width of the values that the layouts count: 1 until the shape is recast.
    pub fn element_bits(&self) -> u32 {
        self.element_bits
    }

    /// What each thread reads.
    pub fn source(&self) -> &Layout {
        &self.source
    }

    /// What each thread writes.
    pub fn destination(&self) -> &Layout {
        &self.destination
    }

    /// The side that a tiling's TV layout describes.
    pub fn reference(&self) -> &Layout {
        &self.reference
    }
}
