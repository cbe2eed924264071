//! A persistent, warp-specialised GEMM on TMA and `wgmma`, for sm_90a.
//!
//! Each block stays on its multiprocessor and takes one tile of C after another. One thread streams
//! tiles of A and B through a pipeline, sharing each load with the other blocks of its
//! cluster. One or two warpgroups multiply them, and write C back in small subtiles while the
//! pipeline refills.

use ferrocute::atom::sm90::smem_store_op;
use ferrocute::cluster::{
    cluster_arrive, cluster_count, cluster_dim, cluster_idx, cluster_rank, cluster_wait,
    map_shared_rank,
};
use ferrocute::gpu::{
    WARPGROUP_SIZE, elect_one, fence_async_shared, multiprocessors, setmaxnreg_dec, setmaxnreg_inc,
    warp_uniform, wgmma_commit, wgmma_fence, wgmma_wait,
};
use ferrocute::pipeline::{Pipeline, PipelineState};
use ferrocute::prelude::*;
use ferrocute::scheduler::TileScheduler;
use ferrocute::target;
use ferrocute::tma::{tma_store_commit, tma_store_wait_read};

use super::problem;
use crate::tma_operand::TmaOperand;

/// The rows of one `wgmma`.
const ROWS: i64 = 64;
/// The widest swizzle. A tile spans this much of K, and a subtile of C at most this much of N.
const SPAN_BYTES: i64 = 128;
/// The subtiles of C that each warpgroup has in flight.
const EPILOGUE_STAGES: i64 = 2;
/// The rows of C that the scheduler groups, so that neighbouring blocks share operands in L2.
const BAND_ROWS: i64 = 2048;
const MAX_STAGES: i64 = 12;
const BARRIER_BYTES: i64 = 16 * MAX_STAGES;

/// `c = a * bᵀ` for each batch, accumulated in `f32`. The same input always gives the same bits.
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
    /// The operands are both `f16`, both `bf16`, or 8-bit floats.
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

    /// Cuts K into 2 or 4 parts for as many blocks, which add their accumulators in order through
    /// shared memory. This suits a long K with too few tiles to fill the GPU. It takes the
    /// cluster's place.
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
        let steps = k.ceil_div(self.tile_k() * self.splits) + overhead;
        let step = tile_m * tile_n + 48 * (tile_m + tile_n);
        tiles.ceil_div((usable / blocks).max(1)).to(DType::F32) * steps * step
    }

    /// Launches it on `a` of `(M,K,L)`, `b` of `(N,K,L)` and `c` of `(M,N,L)`. Each has a static
    /// stride of 1 along one of its first two modes, which for 8-bit operands is K. Each call
    /// checks that the pointers, the other strides and that extent of `c` are multiples of 16
    /// bytes.
    pub fn launch(&self, a: Tensor, b: Tensor, c: Tensor, stream: Stream) {
        self.launch_with(a, b, c, stream, |acc, _| acc);
    }

    /// Launches it as [`HopperGemm::launch`] does, with an `epilogue` that changes some of a
    /// thread's accumulators before they are converted and stored. The epilogue also gets their
    /// `(m, n, l)` as an identity tensor; those coordinates may lie past the edges.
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
            TmaOperand::new(a, [tile_m, self.tile_k()], self.stages(), cluster_n),
            TmaOperand::new(b, [tile_n, self.tile_k()], self.stages(), cluster_m),
            TmaOperand::new(c, self.subtile(), EPILOGUE_STAGES * self.consumers(), 1),
        ];
        let tiles = [m.ceil_div(tile_m * cluster_m), n.ceil_div(tile_n * cluster_n), batches];
        let (schedule, blocks) =
            (TileScheduler::new(tiles, BAND_ROWS / (tile_m * cluster_m)), self.blocks());
        let clusters = match self.splits {
            1 => schedule.count().min((multiprocessors() / blocks).max(1)),
            _ => schedule.count(),
        };
        let kernel = crate::in_clusters(hopper_gemm(*self, matrices, schedule, epilogue), blocks)
            .min_blocks(1);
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
    fn tile_k(&self) -> i64 {
        SPAN_BYTES / i64::from(self.types[0].bytes())
    }

    fn subtile(&self) -> [i64; 2] {
        let span = SPAN_BYTES / i64::from(self.types[2].bytes());
        [ROWS, span.min(1 << self.tile[1].trailing_zeros())]
    }

    /// The most pipeline stages that fit in shared memory.
    fn stages(&self) -> i64 {
        let subtile_bytes = ROWS * self.subtile()[1] * i64::from(self.types[2].bytes());
        let subtiles = EPILOGUE_STAGES * self.consumers() * subtile_bytes;
        let free = i64::from(target().max_shared_bytes()) - subtiles - BARRIER_BYTES;
        (free / ((self.tile[0] + self.tile[1]) * SPAN_BYTES)).min(MAX_STAGES)
    }
}

#[kernel]
fn hopper_gemm(
    gemm: HopperGemm,
    matrices: [TmaOperand; 3],
    schedule: TileScheduler,
    epilogue: impl Fn(Vector, Tensor) -> Vector,
) {
    let HopperGemm { tile, cluster: [cluster_m, cluster_n], splits, .. } = gemm;
    let [a, b, c] = &matrices;
    let [smem_a, smem_b, subtiles] = matrices.each_ref().map(TmaOperand::reserve);
    let (warp, consumers) = (warp_uniform(warp_idx()), gemm.consumers());
    if warp == 0 && elect_one() {
        matrices.iter().for_each(|matrix| matrix.tma.prefetch());
    }
    let pipeline = Pipeline::new(gemm.stages(), 4 * consumers, splits == 1);
    let mut stage = pipeline.first_state();

    let (own_m, own_n) = (cluster_rank() % cluster_m, cluster_rank() / cluster_m % cluster_n);
    let locate = |number| {
        let [row, column, batch] = schedule.tile(number);
        [row * cluster_m + own_m, column * cluster_n + own_n, batch]
    };
    let (first, stride) = (cluster_idx().x, cluster_count().x);
    let k_tiles = a.tma.coordinates().extent(1).ceil_div(gemm.tile_k() * splits);
    let first_k = cluster_rank() % splits * k_tiles;

    if warp < 4 {
        setmaxnreg_dec(40);
        if warp == 0 && elect_one() {
            // The ranks of the blocks in this block's row and column of the cluster.
            let same_row =
                (0..cluster_n).fold(Int::from(0), |all, n| all | 1 << (n * cluster_m)) << own_m;
            let same_column = Int::from((1 << cluster_m) - 1) << (own_n * cluster_m);
            for number in (first..schedule.count()).step_by(stride) {
                let [row, column, batch] = locate(number);
                #[unroll(never)]
                for k in first_k..first_k + k_tiles {
                    let full = pipeline.producer_acquire_tx(
                        stage.as_producer(),
                        a.tma.tile_bytes() + b.tma.tile_bytes(),
                    );
                    let [to_a, to_b] =
                        [smem_a, smem_b].map(|smem| smem.slice((.., .., stage.index())));
                    a.tma.load_multicast(same_row, own_n, a.tile_at([row, k, batch]), to_a, full);
                    let from_b = b.tile_at([column, k, batch]);
                    b.tma.load_multicast(same_column, own_m, from_b, to_b, full);
                    stage.advance();
                }
            }
            pipeline.producer_tail(stage.as_producer());
        }
    } else {
        setmaxnreg_inc(232);
        let group = (warp / 4 - 1).max(0);
        let atom = MmaAtom::warpgroup(tile[1], [a.dtype, b.dtype, DType::F32], Memory::Shared);
        let mma = TiledMma::new(atom, column_major((consumers, 1, 1)), ..);
        let mine = |operand, smem| mma.partition(operand, smem, group * WARPGROUP_SIZE);
        let (smem_a, smem_b) = (mine(Operand::A, smem_a), mine(Operand::B, smem_b));
        let mut output =
            Epilogue { c, subtiles, group, state: PipelineState::first(EPILOGUE_STAGES) };
        for number in (first..schedule.count()).step_by(stride) {
            let acc = mma.fragment(Operand::C, tile);
            acc.fill(0.0);
            let mut previous = stage;
            #[unroll(never)]
            for k in 0..k_tiles {
                pipeline.consumer_wait(stage, None);
                let [x, y] = [smem_a, smem_b].map(|smem| smem.slice((.., .., .., stage.index())));
                wgmma_fence();
                mma.gemm(acc, x, y, acc);
                wgmma_commit();
                wgmma_wait(1);
                if k > 0 {
                    pipeline.consumer_release(previous);
                }
                previous = stage;
                stage.advance();
            }
            wgmma_wait(0);
            if k_tiles > 0 {
                pipeline.consumer_release(previous);
            }
            if splits > 1 && !reduce_splits(acc, smem_a.pointer()) {
                break;
            }
            let [row, column, batch] = locate(number);
            for part in unrolled(0.into()..acc.extent(1)) {
                let top = row * (tile[0] / ROWS) + part * consumers + group;
                output.write(acc.slice((.., part, 0)), [top, column, batch], &epilogue);
            }
        }
        tma_store_wait_read(0);
    }
}

/// Adds the accumulators of the cluster's other blocks to those of its first, and tells whether
/// this block is the first. A cluster has one tile, so its pipeline's memory is free by now.
#[device]
fn reduce_splits(acc: Tensor, smem: Pointer) -> Pred {
    let threads = block_dim().x.expect_static() - WARPGROUP_SIZE;
    let mine = |memory: Pointer| {
        let all = Tensor::new(memory, column_major((4, threads, acc.size() / 4)));
        all.slice((.., thread_idx().x - WARPGROUP_SIZE, ..))
    };
    let (memory, is_first) = (smem.cast(DType::F32), cluster_rank() == 0);
    let cluster_sync = || {
        cluster_arrive(false);
        cluster_wait();
    };
    barrier(3, threads);
    mine(memory).store(acc.load());
    cluster_sync();
    if is_first {
        for rank in unrolled(1.into()..cluster_dim().x) {
            acc.store(
                acc.load() + mine(map_shared_rank(memory, rank.into())).load().reshape(acc.shape()),
            );
        }
    }
    cluster_sync();
    is_first
}

/// One warpgroup's epilogue, which stores its accumulators to C through shared memory.
struct Epilogue<'a> {
    c: &'a TmaOperand,
    subtiles: Tensor,
    group: Int,
    state: PipelineState,
}

impl Carry for Epilogue<'_> {
    fn visit(&mut self, parts: &mut ferrocute::control::Parts<'_>) {
        self.state.visit(parts);
    }
}

impl Epilogue<'_> {
    /// Writes the accumulators of one `wgmma`, given the position of its tile in C.
    #[device]
    fn write(
        &mut self,
        acc: Tensor,
        [row, column, batch]: [Int; 3],
        epilogue: &impl Fn(Vector, Tensor) -> Vector,
    ) {
        let (c, thread) = (self.c, thread_idx().x % WARPGROUP_SIZE);
        // Only the layout of this MMA's accumulators is used.
        let atom =
            MmaAtom::warpgroup(c.tile[1], [DType::F16, DType::F16, DType::F32], Memory::Shared);
        let mma = TiledMma::new(atom, column_major((1, 1, 1)), ..);
        let op = smem_store_op(c.dtype, c.major == 0);
        let copy = TiledCopy::for_mma(CopyAtom::new(op, c.dtype, 32), mma, Operand::C);
        let converted = mma.fragment(Operand::C, c.tile).registers_like(c.dtype);
        let count = acc.size() / converted.size();
        for subtile in unrolled(0.into()..count) {
            let left = column * count + subtile;
            let coordinates =
                Tensor::identity(c.tma.coordinates().shape()).tile(c.tile, (row, left, batch));
            let values = acc.tile(converted.size(), subtile).load().reshape(converted.shape());
            converted.store(
                epilogue(values, mma.partition(Operand::C, coordinates, thread)).to(c.dtype),
            );

            let buffer =
                self.subtiles.slice((.., .., self.group * EPILOGUE_STAGES + self.state.index()));
            copy.copy(copy.retile(converted), copy.partition_destination(buffer, thread));
            fence_async_shared();
            // The next subtile goes where the one before this was.
            tma_store_wait_read(EPILOGUE_STAGES - 2);
            barrier(1 + self.group, WARPGROUP_SIZE);
            if thread == 0 {
                c.tma.store(buffer, c.tile_at([row, left, batch]));
                tma_store_commit();
            }
            self.state.advance();
        }
    }
}
