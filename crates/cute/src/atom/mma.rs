//! MMA atoms, which multiply and accumulate matrices, and their tilings over threads.

use std::fmt;
use std::rc::Rc;

use ferrocute_ir::DType;
use ferrocute_layout::tiling::{MmaShape, MmaTiling, Operand};
use ferrocute_layout::{IntoIntTuple, IntoTiler};
use itertools::iproduct;

use super::sm90::wgmma;
use super::{multiply, sm80};
use crate::isa::type_name;
use crate::shape::expect_static;
use crate::trace::Handle;
use crate::{Int, Layout, Memory, OrFail, Pred, Scalar, Tensor, Vector, ensure, refuse};

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
enum MmaOp {
    Fma,
    /// `mma.sync` with this M, N and K.
    Sync([i64; 3]),
    /// `wgmma` with this N, and whether A is in registers.
    Warpgroup(i64, bool),
}

/// One instruction that computes `D = A * B + C`, where B is given as `(N, K)`.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub struct MmaAtom {
    op: MmaOp,
    /// The types of A, B and the accumulator.
    types: [DType; 3],
    /// Whether the accumulator of a `wgmma` with 8 columns leaves out its mode of extent 1.
    omits_unit_mode: bool,
}

impl MmaAtom {
    fn new(op: MmaOp, types: [DType; 3]) -> Self {
        MmaAtom { op, types, omits_unit_mode: false }
    }

    /// One thread's multiply-add, in the accumulator's type.
    pub fn fma([a, b, accumulator]: [DType; 3]) -> Self {
        MmaAtom::new(MmaOp::Fma, [a, b, accumulator])
    }

    /// A warp's `mma.sync` on the types of A, B and the accumulator.
    ///
    /// | A and B | accumulator | shapes |
    /// |---|---|---|
    /// | `f16` | `f16`, `f32` | 16x8x8, 16x8x16 |
    /// | `bf16` | `f32` | 16x8x8, 16x8x16 |
    /// | `f32`, read as tf32 | `f32` | 16x8x4, 16x8x8 |
    /// | `i8`, `u8` | `i32` | 16x8x16, 16x8x32 |
    /// | 8-bit floats, from sm_89 on | `f16`, `f32` | 16x8x16, 16x8x32 |
    pub fn sync(shape_mnk: [i64; 3], types: [DType; 3]) -> Self {
        MmaAtom::new(MmaOp::Sync(shape_mnk), types).checked()
    }

    /// A warpgroup's `wgmma` on sm_90a, with the types of [`MmaAtom::sync`]. M is 64, K spans 32
    /// bytes, and `n` is a multiple of 8 up to 256. B is read from shared memory, and A from there
    /// or from registers. It runs between [`wgmma_fence`](crate::gpu::wgmma_fence) and
    /// [`wgmma_wait`](crate::gpu::wgmma_wait).
    pub fn warpgroup(n: i64, types: [DType; 3], a: Memory) -> Self {
        ensure!(
            matches!(a, Memory::Shared | Memory::Register),
            Value,
            "wgmma reads A from shared memory or registers, not from {}",
            a.name()
        );
        ensure!(
            types[2] != DType::I32 || n <= 32 || n % 16 == 0,
            Unsupported,
            "wgmma on integers has 8, 16, 24 or a multiple of 16 columns, not {n}"
        );
        MmaAtom::new(MmaOp::Warpgroup(n, a == Memory::Register), types).checked()
    }

    /// The atom as CuTe DSL lays it out: a thread's accumulator of a `wgmma` with 8 columns has the
    /// shape `(2,2)`, where CuTe's has `(2,2,1)`.
    pub fn without_unit_mode(self) -> Self {
        MmaAtom { omits_unit_mode: matches!(self.op, MmaOp::Warpgroup(8, _)), ..self }
    }

    fn checked(self) -> Self {
        use DType::*;
        let is_known = matches!(
            self.types,
            [F16, F16, F16 | F32]
                | [BF16, BF16, F32]
                | [F32, F32, F32]
                | [I8 | U8, I8 | U8, I32]
                | [F8E4M3 | F8E5M2, F8E4M3 | F8E5M2, F16 | F32]
        );
        let [a, b, accumulator] = self.types;
        ensure!(
            is_known,
            Unsupported,
            "tensor cores do not multiply {a} by {b} into {accumulator}"
        );
        self.shape();
        self
    }

    /// Where the instruction reads an operand.
    pub fn memory(self, operand: Operand) -> Memory {
        match (self.op, operand) {
            (MmaOp::Warpgroup(_, false), Operand::A) | (MmaOp::Warpgroup(..), Operand::B) => {
                Memory::Shared
            }
            _ => Memory::Register,
        }
    }

    /// The type of an operand's elements.
    pub fn dtype(self, operand: Operand) -> DType {
        self.types[operand as usize]
    }

    /// The thread-value layouts of one instruction.
    pub fn shape(self) -> MmaShape {
        let bits = self.types[0].bits();
        match self.op {
            MmaOp::Fma => MmaShape::fma(),
            MmaOp::Sync(shape) => MmaShape::mma_sync(shape, bits).or_fail(),
            MmaOp::Warpgroup(n, in_registers) => {
                let shape = MmaShape::wgmma(n, bits, in_registers).or_fail();
                if !self.omits_unit_mode {
                    return shape;
                }
                let [a, b, c] =
                    [Operand::A, Operand::B, Operand::C].map(|it| shape.tv_layout(it).clone());
                let values = c.mode(1).and_then(|it| it.take(0..2)).or_fail();
                let c = ferrocute_layout::Layout::from_modes([c.mode(0).or_fail(), values]);
                MmaShape::new(shape.shape_mnk(), shape.thr_id().clone(), [a, b, c.or_fail()])
                    .or_fail()
            }
        }
    }

    /// New registers for a thread's partition of an operand: CuTe's `make_fragment_A`, `_B` and
    /// `_C`. Those of A and B keep the order of the partition's strides, except in mode 0.
    pub fn make_fragment(self, operand: Operand, partition: &Layout) -> Tensor {
        if operand == Operand::C || partition.has_basis() {
            return Tensor::registers(partition.shape(), self.dtype(operand));
        }
        let values = crate::column_major(partition.mode(0).or_fail().shape());
        let like = Layout::from_modes([values].into_iter().chain(partition.modes().skip(1)));
        let like = like.and_then(|it| it.make_fragment_like()).or_fail();
        Tensor::registers_in(like, self.dtype(operand))
    }

    /// Whether the instruction itself can be told not to add to its accumulator, as `wgmma` can.
    pub fn has_accumulate_field(self) -> bool {
        matches!(self.op, MmaOp::Warpgroup(..))
    }

    /// `d = a * b + c` on one thread's fragments, adding along K in order. With V for the values of
    /// one instruction, the modes of `a`, `b` and `c` are one of:
    ///
    /// - `(V,M,K)`, `(V,N,K)`, `(V,M,N)`, or the same without K;
    /// - `(V)`, `(V)`, `(V)`;
    /// - for a multiply-add, `(M,K)`, `(N,K)`, `(M,N)`, or the same without K.
    ///
    /// An operand that the instruction reads from shared memory is given as its partition.
    pub fn gemm(self, d: Tensor, a: Tensor, b: Tensor, c: Tensor) {
        self.gemm_accumulate(true.into(), d, a, b, c);
    }

    /// `d = a * b + c` on the fragments of [`MmaAtom::gemm`], where `c` counts as zero unless
    /// `accumulate` holds. That costs `wgmma` nothing.
    pub fn gemm_accumulate(self, accumulate: Pred, d: Tensor, a: Tensor, b: Tensor, c: Tensor) {
        let operands = [Operand::A, Operand::B, Operand::C];
        for (tensor, operand) in [a, b, c].into_iter().zip(operands).chain([(d, Operand::C)]) {
            ensure!(
                tensor.dtype() == self.dtype(operand),
                Type,
                "operand {operand:?} of this MMA is {}, and it was given {tensor}",
                self.dtype(operand)
            );
        }
        let shape = self.shape();
        let values = operands.map(|operand| shape.values(operand) as usize);
        let counts = tiles([a, b, c], values);
        let mut accumulator = c.load().elements().to_vec();
        match self.op {
            MmaOp::Fma => {
                let dtype = self.types[2];
                let fma =
                    |[x, y, z]: [&[Scalar]; 3]| vec![x[0].to(dtype).mul_add(y[0].to(dtype), z[0])];
                in_registers(accumulate, [a, b], counts, &mut accumulator, fma);
            }
            MmaOp::Sync(_) => {
                let op = sm80::mma_sync(self);
                in_registers(accumulate, [a, b], counts, &mut accumulator, |it| {
                    multiply(&op, &it, 2)
                });
            }
            MmaOp::Warpgroup(..) => wgmma::gemm(self, accumulate, [a, b], counts, &mut accumulator),
        }
        d.store(Vector::from_fn(c.shape(), |index| accumulator[index]));
    }

    /// The 32-bit registers of an operand that each thread gives one instruction.
    pub(super) fn words(self, operand: Operand) -> usize {
        self.shape().values(operand) as usize * self.dtype(operand).bytes() as usize / 4
    }

    /// The types as PTX spells them.
    pub(super) fn type_names(self) -> [String; 3] {
        [0, 1, 2].map(|operand| match self.types[operand] {
            DType::F32 if operand < 2 => "tf32".to_owned(),
            dtype => type_name(dtype),
        })
    }
}

/// Adds the product of operands in registers to an accumulator. `counts` are the instructions along
/// M, N and K, and `step` issues one on its A, B and C.
fn in_registers(
    accumulate: Pred,
    operands: [Tensor; 2],
    [rows, columns, depth]: [usize; 3],
    accumulator: &mut [Scalar],
    step: impl Fn([&[Scalar]; 3]) -> Vec<Scalar>,
) {
    if accumulate.as_static() != Some(true) {
        accumulator.iter_mut().for_each(|it| *it = accumulate.select(*it, 0));
    }
    let [a, b] = operands.map(|tensor| tensor.load().elements());
    let part =
        |size: usize, count: usize, index: usize| size / count * index..size / count * (index + 1);
    for (k, n) in iproduct!(0..depth, 0..columns) {
        // Back and forth, so that consecutive instructions always share an operand.
        for m in (0..rows).map(|m| if n % 2 == 0 { m } else { rows - 1 - m }) {
            let x = &a[part(a.len(), rows * depth, m + rows * k)];
            let y = &b[part(b.len(), columns * depth, n + columns * k)];
            let z = part(accumulator.len(), rows * columns, m + rows * n);
            let results = step([x, y, &accumulator[z.clone()]]);
            accumulator[z].copy_from_slice(&results);
        }
    }
}

/// How many instructions the fragments need along M, N and K.
fn tiles(fragments: [Tensor; 3], values: [usize; 3]) -> [usize; 3] {
    let size = |mode: Layout| mode.size().expect_static() as usize;
    let sizes = fragments.map(|tensor| Vec::from_iter(tensor.layout().modes().map(size)));
    let (held, [m, n, k], others) = match sizes.each_ref().map(Vec::as_slice) {
        [&[a, m, k], &[b, n, k2], &[c, m2, n2]] => ([a, b, c], [m, n, k], [m2, n2, k2]),
        [&[a, m], &[b, n], &[c, m2, n2]] => ([a, b, c], [m, n, 1], [m2, n2, 1]),
        [&[m, k], &[n, k2], &[m2, n2]] if values == [1; 3] => ([1; 3], [m, n, k], [m2, n2, k2]),
        [&[m], &[n], &[m2, n2]] if values == [1; 3] => ([1; 3], [m, n, 1], [m2, n2, 1]),
        [a, b, c] => ([a, b, c].map(|modes| modes.iter().product()), [1; 3], [1; 3]),
    };
    if held != values || [m, n, k] != others {
        let [a, b, c] = fragments.map(Tensor::shape);
        let [x, y, z] = values;
        refuse!(Layout,
            "the fragments {a}, {b} and {c} do not have the shapes ({x},M,K), ({y},N,K) and \
             ({z},M,N)";
            "make them from partitions of the same tiled MMA");
    }
    [m, n, k]
}

/// An MMA atom repeated over threads and over a tile.
#[derive(Clone, Copy)]
pub struct TiledMma {
    atom: MmaAtom,
    tiling: Handle<MmaTiling>,
}

impl TiledMma {
    /// Repeats an atom along M, N and K as `atoms` numbers the copies. `tile` gives a size or a
    /// permutation for each of the three; `..` stands for what the atoms cover.
    pub fn new(atom: MmaAtom, atoms: Layout, tile: impl IntoTiler<i64>) -> Self {
        let atoms = expect_static(&atoms, "the layout of an MMA's atoms");
        TiledMma { atom, tiling: Handle::new(MmaTiling::new(atom.shape(), &atoms, tile).or_fail()) }
    }

    /// The instruction.
    pub fn atom(self) -> MmaAtom {
        self.atom
    }

    /// The layouts.
    pub fn tiling(self) -> Rc<MmaTiling> {
        self.tiling.get()
    }

    /// The number of threads.
    pub fn threads(self) -> i64 {
        self.tiling().threads()
    }

    /// A thread's part of a matrix: `(values, rest of mode 0, rest of mode 1, further modes...)`.
    /// These are CuTe's `partition_A`, `partition_B` and `partition_C`.
    pub fn partition(self, operand: Operand, matrix: Tensor, thread: Int) -> Tensor {
        matrix.part(|layout| self.tiling().partition(operand, layout, thread))
    }

    /// New registers for a thread's part of a matrix of this shape.
    pub fn fragment(self, operand: Operand, shape: impl IntoIntTuple<Int>) -> Tensor {
        let shape = self.tiling().partition_shape(operand, shape).or_fail();
        Tensor::registers(shape, self.atom.dtype(operand))
    }

    /// `d = a * b + c` on one thread's fragments, as in [`MmaAtom::gemm`].
    pub fn gemm(self, d: Tensor, a: Tensor, b: Tensor, c: Tensor) {
        self.atom.gemm(d, a, b, c);
    }
}

impl fmt::Debug for TiledMma {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let Some(tiling) = self.tiling.try_get() else { return f.write_str("TiledMma(expired)") };
        let (threads, tile) = (tiling.thr_layout_vmnk(), tiling.permutation_mnk());
        write!(f, "TiledMma({:?}, threads {threads}, tile {tile})", self.atom)
    }
}
