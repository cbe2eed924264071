//! A pipelined GEMM on `mma.sync`, for every GPU from sm_80 on.
//!
//! A block computes one tile of C. It streams tiles of A and B through several shared-memory
//! stages with `cp.async`, and each warp loads its next fragments with `ldmatrix` while it
//! multiplies the current ones. Elements past the edges are read as zeros and never written.

mod hopper;
mod matmul;
pub(crate) mod operation;

use ferrocute::prelude::*;
use ferrocute::scheduler::TileScheduler;

pub use self::hopper::HopperGemm;
pub use self::matmul::{matmul, matmul_with};
use crate::staging::StagedMatrix;

const INSTRUCTION_MNK: [i64; 3] = [16, 8, 16];
/// The rows of tiles that the scheduler groups, so that neighbouring blocks share operands in L2.
const BAND_TILES: i64 = 8;

/// `c = a * bᵀ` for each batch, on tensor cores.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub struct TensorOpGemm {
    operands: DType,
    result: DType,
    accumulator: DType,
    warps: [i64; 2],
    tile: [i64; 3],
    stages: i64,
}

impl TensorOpGemm {
    /// A GEMM of `f16` or `bf16` operands. It accumulates along K in order, in `f32`, or for `f16`
    /// operands in `f16` if asked.
    ///
    /// `warps` says how many warps share a tile along M, N and K; the last is 1.
    pub fn new(operands: DType, result: DType, accumulator: DType, warps: [i64; 3]) -> Self {
        ensure!(
            matches!(operands, DType::F16 | DType::BF16),
            Unsupported,
            "this GEMM multiplies f16 or bf16, not {operands}"
        );
        ensure!(
            matches!(result, DType::F16 | DType::BF16 | DType::F32),
            Unsupported,
            "this GEMM gives f16, bf16 or f32, not {result}"
        );
        let [m, n, k] = warps;
        ensure!([m, n].iter().all(|count| [1, 2, 4, 8].contains(count)) && m * n <= 16 && k == 1,
            Unsupported, "a GEMM cannot have ({m},{n},{k}) warps";
            "use 1, 2, 4 or 8 along M and N, at most 16 in all, and 1 along K");
        MmaAtom::sync(INSTRUCTION_MNK, [operands, operands, accumulator]);
        let tile = [(64 * m).min(128), (64 * n).min(128), 32];
        TensorOpGemm { operands, result, accumulator, warps: [m, n], tile, stages: 4 }
    }

    /// Sets a block's tile along M, N and K, and how many such tiles are in flight.
    pub fn with_tile(self, tile: [i64; 3], stages: i64) -> Self {
        let least = [16 * self.warps[0], 16 * self.warps[1], 32].map(|size| size.max(32));
        let fits =
            |axis: usize| (least[axis]..=256).contains(&tile[axis]) && tile[axis].count_ones() == 1;
        ensure!((0..3).all(fits) && (2..=16).contains(&stages), Value,
            "this GEMM cannot have {stages} stages of the tile {tile:?}";
            "use 2 to 16 stages, and powers of two from {least:?} to 256");
        TensorOpGemm { tile, stages, ..self }
    }

    /// The shared memory of one block. C is staged in that of A and B, once those are done with.
    pub fn shared_bytes(&self) -> i64 {
        let [m, n, k] = self.tile;
        let operands = (m + n) * k * self.stages * i64::from(self.operands.bytes());
        operands.max(m * n * i64::from(self.result.bytes()))
    }

    /// Launches it on `a` of `(M,K,L)`, `b` of `(N,K,L)` and `c` of `(M,N,L)`, with any strides.
    ///
    /// It is fastest where each has a static stride of 1 along one of its first two modes, and the
    /// pointer, that extent and the other strides are promised to be multiples of 16 bytes.
    pub fn launch(&self, a: Tensor, b: Tensor, c: Tensor, stream: Stream) {
        self.launch_with(a, b, c, stream, |acc, _| acc);
    }

    /// Launches it as [`TensorOpGemm::launch`] does, with an `epilogue` that changes a thread's
    /// accumulators before they are converted and stored. The epilogue also gets their `(m, n, l)`
    /// as an identity tensor; those coordinates may lie past the edges.
    #[host]
    pub fn launch_with(
        &self,
        a: Tensor,
        b: Tensor,
        c: Tensor,
        stream: Stream,
        epilogue: impl FnOnce(Vector, Tensor) -> Vector,
    ) {
        let [m, n, _, batches] = problem([a, b, c], [self.operands, self.operands, self.result]);
        let schedule = TileScheduler::new(
            [m.ceil_div(self.tile[0]), n.ceil_div(self.tile[1]), batches],
            BAND_TILES,
        );
        let threads = WARP_SIZE * self.warps[0] * self.warps[1];
        gemm_tile(*self, [a, b, c], schedule, epilogue).launch(schedule.count(), threads, stream);
    }
}

/// M, N, K and the batches of `(M,K,L)`, `(N,K,L)` and `(M,N,L)`, which must agree.
#[device]
fn problem(matrices @ [a, b, c]: [Tensor; 3], types: [DType; 3]) -> [Int; 4] {
    for ((name, tensor), dtype) in ["a", "b", "c"].into_iter().zip(matrices).zip(types) {
        ensure!(tensor.dtype() == dtype, Type, "`{name}` must hold {dtype}, and it is {tensor}");
        ensure!(
            tensor.rank() == 3 && tensor.layout().depth() == 1,
            Layout,
            "`{name}` must have three plain modes, the last for batches, and it is {tensor}"
        );
    }
    let ([m, n, batches], k) = (c.shape().sizes(), a.extent(1));
    let extents = [
        ("M", "a", a.extent(0), "c", m),
        ("N", "b", b.extent(0), "c", n),
        ("K", "b", b.extent(1), "a", k),
        ("L", "a", a.extent(2), "c", batches),
        ("L", "b", b.extent(2), "c", batches),
    ];
    for (axis, name, extent, other, expected) in extents {
        let message = format!("{axis} is {{}} in `{name}` and {{}} in `{other}`");
        require(extent == expected, &message, &[extent, expected]);
    }
    [m, n, k, batches]
}

#[kernel]
fn gemm_tile(
    gemm: TensorOpGemm,
    matrices: [Tensor; 3],
    schedule: TileScheduler,
    epilogue: impl FnOnce(Vector, Tensor) -> Vector,
) {
    let TensorOpGemm {
        operands, accumulator, warps, tile: [tile_m, tile_n, tile_k], stages, ..
    } = gemm;
    let ([row, column, batch], thread) = (schedule.tile(block_idx().x), thread_idx().x);
    let [a, b, c] = matrices.map(|matrix| matrix.slice((.., .., batch)));
    let atom = MmaAtom::sync(INSTRUCTION_MNK, [operands, operands, accumulator]);
    let mma = TiledMma::new(
        atom,
        column_major((warps[0], warps[1], 1)),
        (16 * warps[0], 16 * warps[1], 16),
    );

    let memory = Pointer::shared(DType::U8, gemm.shared_bytes() as u64, 1024).cast(operands);
    let staged = [
        (StagedMatrix::new(a, [tile_m, tile_k], stages, memory), row, Operand::A),
        (
            StagedMatrix::new(b, [tile_n, tile_k], stages, memory + tile_m * tile_k * stages),
            column,
            Operand::B,
        ),
    ];
    let fetch = |k_tile: Int, stage: Int| {
        for (staging, position, _) in &staged {
            staging.fetch([*position, k_tile], stage);
        }
        cp_async_commit();
    };
    let fragments =
        staged.each_ref().map(|(staging, _, operand)| mma.fragment(*operand, staging.tile));
    let load_fragments = |stage: Int, step: i64| {
        for ((staging, _, operand), fragment) in staged.iter().zip(fragments) {
            let atom = CopyAtom::load_matrix(operands, 4, staging.is_column_major());
            let copy = TiledCopy::for_mma(atom, mma, *operand);
            let source = copy.partition_source(staging.stage(stage), thread);
            copy.copy(source.slice((.., .., step)), copy.retile(fragment).slice((.., .., step)));
        }
    };
    let acc = mma.fragment(Operand::C, (tile_m, tile_n));
    acc.fill(0.0);

    for stage in 0..stages - 1 {
        fetch(stage, stage);
    }
    cp_async_wait(stages - 2);
    sync_threads();
    load_fragments(0.into(), 0);

    let steps = tile_k / INSTRUCTION_MNK[2];
    let mut reading = Scalar::new(DType::I32, 0);
    let mut writing = Scalar::new(DType::I32, stages - 1);
    #[unroll(never)]
    for k_tile in 0..a.extent(1).ceil_div(tile_k) {
        for step in unrolled(0..steps) {
            if step == steps - 1 {
                cp_async_wait(stages - 2);
                sync_threads();
                writing = reading;
                reading = (reading == stages - 1).select(0, reading + 1);
            }
            load_fragments(reading.to_int(), (step + 1) % steps);
            if step == 0 {
                fetch(k_tile + (stages - 1), writing.to_int());
            }
            let [x, y] = fragments.map(|fragment| fragment.slice((.., .., step)));
            mma.gemm(acc, x, y, acc);
        }
    }
    cp_async_wait(0);
    sync_threads();

    let result = StagedMatrix::new(c, [tile_m, tile_n], 1, memory.cast(c.dtype()));
    let mine = mma.partition(Operand::C, result.stage(0.into()), thread);
    let coordinates =
        Tensor::identity(matrices[2].shape()).tile((tile_m, tile_n), (row, column, batch));
    let coordinates = mma.partition(Operand::C, coordinates, thread);
    mine.store(epilogue(acc.load(), coordinates).to(c.dtype()));
    sync_threads();
    result.write_back([row, column]);
}
