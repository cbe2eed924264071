//! A persistent, warp-specialised GEMM on TMA and `wgmma`, for sm_90a.
//!
//! Each block stays on its multiprocessor and takes one tile of C after another. One thread streams
//! tiles of A and B through a ring of stages, sharing each load with the other blocks of its
//! cluster. One or two warpgroups multiply them, and write C back in small pieces while the ring
//! refills.

use ferrocute::hopper::*;
use ferrocute::prelude::*;
use ferrocute::target;

use super::problem;
use crate::matrix::Matrix;

/// The rows of one `wgmma`.
const ROWS: i64 = 64;
/// The widest swizzle. A tile spans this much of K, and a piece of C at most this much of N.
const SPAN_BYTES: i64 = 128;
/// The pieces of C that each warpgroup has in flight.
const PIECES: i64 = 2;
/// The rows of C in a band of the schedule.
const BAND_ROWS: i64 = 2048;
const MAX_STAGES: i64 = 12;
const BARRIER_BYTES: i64 = 16 * MAX_STAGES;

/// `c = a * bᵀ` for each batch, summed in `f32`. The same input always gives the same bits.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub struct HopperGemm {
    /// The types of A, B and C.
    types: [DType; 3],
    tile: [i64; 2],
    cluster: [i64; 2],
    splits: i64,
}

impl HopperGemm {
    /// A GEMM on the types of A, B and C, with a block's tile and a cluster's blocks along M and N.
    /// The factors are both `f16`, both `bf16`, or 8-bit floats.
    pub fn new(types: [DType; 3], tile: [i64; 2], cluster: [i64; 2]) -> Self {
        let ([a, b, c], [m, n]) = (types, tile);
        ensure!(
            a.is_float()
                && a.bits() <= 16
                && !a.converts_by_bits()
                && matches!(c, DType::F16 | DType::BF16 | DType::F32),
            Unsupported,
            "this GEMM multiplies floats of 8 or 16 bits into f16, bf16 or f32, not {a} and \
             {b} into {c}"
        );
        ensure!([64, 128, 256].contains(&m) && n % 32 == 0 && (32..=256).contains(&n) && m * n <= 128 * 256, Value,
            "this GEMM cannot have the tile {tile:?}";
            "use 64, 128 or 256 rows, and a multiple of 32 columns up to 256, or up to 128 \
             with 256 rows");
        ensure!(cluster.iter().all(|size| [1, 2, 4].contains(size)) && cluster[0] * cluster[1] <= 4, Value,
            "this GEMM cannot have the cluster {cluster:?}"; "use 1, 2 or 4 blocks in all");
        MmaAtom::warpgroup(n, [a, b, DType::F32], Memory::Shared);
        HopperGemm { types, tile, cluster, splits: 1 }
    }

    /// Cuts K into 2 or 4 parts for as many blocks, which add their sums in order through shared
    /// memory. This suits a long K with too few tiles to fill the GPU. It takes the cluster's
    /// place.
    pub fn with_splits(self, splits: i64) -> Self {
        ensure!(
            [1, 2, 4].contains(&splits) && (splits == 1 || self.cluster == [1, 1]),
            Value,
            "K is cut into 1, 2 or 4 parts, and only where blocks share no tiles; not into {splits}"
        );
        HopperGemm { splits, ..self }
    }

    /// A rough time in arbitrary units, to choose between configurations: the rounds of blocks,
    /// times a block's work. Smaller tiles wait more for memory.
    pub(super) fn cost(&self, [m, n, k, batches]: [Int; 4]) -> Scalar {
        let ([tile_m, tile_n], blocks) = (self.tile, self.blocks());
        let tiles =
            m.ceil_div(tile_m * self.cluster[0]) * n.ceil_div(tile_n * self.cluster[1]) * batches;
        // Large clusters do not divide the GPU's groups of multiprocessors evenly.
        let usable = if blocks > 2 { multiprocessors() * 7 / 8 } else { multiprocessors() };
        // Starting and ending a tile costs as much as a few steps along K, and more with splits.
        let overhead = if self.splits == 1 { 4 } else { 10 * self.splits };
        let steps = k.ceil_div(self.depth() * self.splits) + overhead;
        let step = tile_m * tile_n + 48 * (tile_m + tile_n);
        tiles.ceil_div((usable / blocks).max(1)).to(DType::F32) * steps * step
    }

    /// Launches it on `a` of `(M,K,L)`, `b` of `(N,K,L)` and `c` of `(M,N,L)`. Each has a static
    /// stride of 1 along one of its first two modes, which for 8-bit factors is K. Each call checks
    /// that the pointers, the other strides and that extent of `c` are multiples of 16 bytes.
    pub fn launch(&self, a: Tensor, b: Tensor, c: Tensor, stream: Stream) {
        self.launch_with(a, b, c, stream, |sums, _| sums);
    }

    /// The same, where `epilogue` changes some of a thread's sums before they are converted and
    /// stored. It also gets their `(m, n, l)` as an identity tensor; those may lie past the edges.
    #[host]
    pub fn launch_with(
        &self,
        a: Tensor,
        b: Tensor,
        c: Tensor,
        stream: Stream,
        epilogue: impl Fn(Vector, Tensor) -> Vector,
    ) {
        let [m, n, _, batches] = problem([a, b, c], self.types);
        let ([tile_m, tile_n], [cluster_m, cluster_n]) = (self.tile, self.cluster);
        let matrices = [
            Matrix::new(a, [tile_m, self.depth()], self.stages(), cluster_n),
            Matrix::new(b, [tile_n, self.depth()], self.stages(), cluster_m),
            Matrix::new(c, self.piece(), PIECES * self.consumers(), 1),
        ];
        let tiles = [m.ceil_div(tile_m * cluster_m), n.ceil_div(tile_n * cluster_n), batches];
        let (schedule, blocks) =
            (TileSchedule::new(tiles, BAND_ROWS / (tile_m * cluster_m)), self.blocks());
        let clusters = match self.splits {
            1 => schedule.count().min((multiprocessors() / blocks).max(1)),
            _ => schedule.count(),
        };
        let kernel = hopper_gemm(*self, matrices, schedule, epilogue).cluster(blocks).min_blocks(1);
        kernel.launch(clusters * blocks, WARPGROUP_SIZE * (1 + self.consumers()), stream);
    }

    /// The blocks of a cluster.
    fn blocks(&self) -> i64 {
        self.cluster[0] * self.cluster[1] * self.splits
    }

    fn consumers(&self) -> i64 {
        (self.tile[0] / ROWS).min(2)
    }

    /// A tile's extent along K.
    fn depth(&self) -> i64 {
        SPAN_BYTES / i64::from(self.types[0].bytes())
    }

    fn piece(&self) -> [i64; 2] {
        [
            ROWS,
            (SPAN_BYTES / i64::from(self.types[2].bytes())).min(1 << self.tile[1].trailing_zeros()),
        ]
    }

    /// As many as fit.
    fn stages(&self) -> i64 {
        let pieces =
            PIECES * self.consumers() * ROWS * self.piece()[1] * i64::from(self.types[2].bytes());
        let room = i64::from(target().max_shared_bytes()) - pieces - BARRIER_BYTES;
        (room / ((self.tile[0] + self.tile[1]) * SPAN_BYTES)).min(MAX_STAGES)
    }
}

#[kernel]
fn hopper_gemm(
    gemm: HopperGemm,
    matrices: [Matrix; 3],
    schedule: TileSchedule,
    epilogue: impl Fn(Vector, Tensor) -> Vector,
) {
    let HopperGemm { tile, cluster: [cluster_m, cluster_n], splits, .. } = gemm;
    let [a, b, c] = &matrices;
    let [ring_a, ring_b, pieces] = matrices.each_ref().map(Matrix::reserve);
    let (warp, consumers) = (warp_uniform(warp_idx()), gemm.consumers());
    if warp == 0 && elect_one() {
        matrices.iter().for_each(|matrix| matrix.tma.prefetch());
    }
    let pipeline = Pipeline::new(gemm.stages(), 4 * consumers, splits == 1);
    let mut stage = pipeline.first_stage();

    let (own_m, own_n) = (cluster_rank() % cluster_m, cluster_rank() / cluster_m % cluster_n);
    let locate = |number| {
        let [row, column, batch] = schedule.tile(number);
        [row * cluster_m + own_m, column * cluster_n + own_n, batch]
    };
    let (first, stride) = (cluster_idx().x, cluster_count().x);
    let k_tiles = a.tma.coordinates().extent(1).ceil_div(gemm.depth() * splits);
    let first_k = cluster_rank() % splits * k_tiles;

    if warp < 4 {
        release_registers(40);
        if warp == 0 && elect_one() {
            // The ranks of the blocks in this block's row and column of the cluster.
            let same_row =
                (0..cluster_n).fold(Int::from(0), |all, n| all | 1 << (n * cluster_m)) << own_m;
            let same_column = Int::from((1 << cluster_m) - 1) << (own_n * cluster_m);
            for number in (first..schedule.count()).step_by(stride) {
                let [row, column, batch] = locate(number);
                #[unroll(never)]
                for k in first_k..first_k + k_tiles {
                    let full = pipeline.acquire(stage, a.tma.tile_bytes() + b.tma.tile_bytes());
                    let [to_a, to_b] =
                        [ring_a, ring_b].map(|ring| ring.slice((.., .., stage.index())));
                    a.tma.load_shared_by(same_row, own_n, a.tile_at([row, k, batch]), to_a, full);
                    b.tma.load_shared_by(
                        same_column,
                        own_m,
                        b.tile_at([column, k, batch]),
                        to_b,
                        full,
                    );
                    stage.advance();
                }
            }
            pipeline.drain(stage);
        }
    } else {
        claim_registers(232);
        let group = (warp / 4 - 1).max(0);
        let atom = MmaAtom::warpgroup(tile[1], [a.dtype, b.dtype, DType::F32], Memory::Shared);
        let mma = TiledMma::new(atom, column_major((consumers, 1, 1)), ..);
        let mine = |operand, ring| mma.partition(operand, ring, group * WARPGROUP_SIZE);
        let (ring_a, ring_b) = (mine(Operand::A, ring_a), mine(Operand::B, ring_b));
        let mut writer = Writer { c, pieces, group, turn: Stage::first(PIECES) };
        for number in (first..schedule.count()).step_by(stride) {
            let sums = mma.fragment(Operand::C, tile);
            sums.fill(0.0);
            let mut previous = stage;
            #[unroll(never)]
            for k in 0..k_tiles {
                pipeline.wait(stage);
                let [x, y] = [ring_a, ring_b].map(|ring| ring.slice((.., .., .., stage.index())));
                wgmma_fence();
                mma.gemm(sums, x, y, sums);
                wgmma_commit();
                wgmma_wait(1);
                if k > 0 {
                    pipeline.release(previous);
                }
                previous = stage;
                stage.advance();
            }
            wgmma_wait(0);
            if k_tiles > 0 {
                pipeline.release(previous);
            }
            if splits > 1 && !add_splits(sums, ring_a.pointer()) {
                break;
            }
            let [row, column, batch] = locate(number);
            for part in unrolled(0.into()..sums.extent(1)) {
                let top = row * (tile[0] / ROWS) + part * consumers + group;
                writer.write(sums.slice((.., part, 0)), [top, column, batch], &epilogue);
            }
        }
        tma_store_wait_read(0);
    }
}

/// Adds the sums of the cluster's other blocks to those of its first, and tells whether this is
/// that one. A cluster has one tile, so its ring is free by now.
#[device]
fn add_splits(sums: Tensor, ring: Pointer) -> Pred {
    let threads = block_dim().x.expect_static() - WARPGROUP_SIZE;
    let mine = |memory: Pointer| {
        let all = Tensor::new(memory, column_major((4, threads, sums.size() / 4)));
        all.slice((.., thread_idx().x - WARPGROUP_SIZE, ..))
    };
    let (memory, is_first) = (ring.cast(DType::F32), cluster_rank() == 0);
    let meet = || {
        cluster_arrive(false);
        cluster_wait();
    };
    barrier(3, threads);
    mine(memory).store(sums.load());
    meet();
    if is_first {
        for rank in unrolled(1.into()..cluster_dim().x) {
            sums.store(
                sums.load() + mine(in_block(memory, rank.into())).load().reshape(sums.shape()),
            );
        }
    }
    meet();
    is_first
}

/// One warpgroup's way to C.
struct Writer<'a> {
    c: &'a Matrix,
    pieces: Tensor,
    group: Int,
    turn: Stage,
}

impl Carry for Writer<'_> {
    fn visit(&mut self, parts: &mut ferrocute::control::Parts<'_>) {
        self.turn.visit(parts);
    }
}

impl Writer<'_> {
    /// Writes the sums of one `wgmma`, given its position among such in C.
    #[device]
    fn write(
        &mut self,
        sums: Tensor,
        [row, column, batch]: [Int; 3],
        epilogue: &impl Fn(Vector, Tensor) -> Vector,
    ) {
        let (c, thread) = (self.c, thread_idx().x % WARPGROUP_SIZE);
        // Only the layout of this MMA's sums is used.
        let atom =
            MmaAtom::warpgroup(c.tile[1], [DType::F16, DType::F16, DType::F32], Memory::Shared);
        let mma = TiledMma::new(atom, column_major((1, 1, 1)), ..);
        let op = match c.dtype.bits() {
            16 => CopyOp::StoreMatrix { matrices: 4, transpose: c.major == 0 },
            _ => CopyOp::Universal,
        };
        let copy = TiledCopy::for_mma(CopyAtom::new(op, c.dtype, 32), mma, Operand::C);
        let converted = mma.fragment(Operand::C, c.tile).registers_like(c.dtype);
        let count = sums.size() / converted.size();
        for piece in unrolled(0.into()..count) {
            let left = column * count + piece;
            let places =
                Tensor::identity(c.tma.coordinates().shape()).tile(c.tile, (row, left, batch));
            let values = sums.tile(converted.size(), piece).load().reshape(converted.shape());
            converted
                .store(epilogue(values, mma.partition(Operand::C, places, thread)).to(c.dtype));

            let buffer = self.pieces.slice((.., .., self.group * PIECES + self.turn.index()));
            copy.copy(copy.retile(converted), copy.partition_destination(buffer, thread));
            fence_async_shared();
            // The next piece goes where the one before this was.
            tma_store_wait_read(PIECES - 2);
            barrier(1 + self.group, WARPGROUP_SIZE);
            if thread == 0 {
                c.tma.store(buffer, c.tile_at([row, left, batch]));
                tma_store_commit();
            }
            self.turn.advance();
        }
    }
}
