//! Persistent, warp-specialised attention on TMA and `wgmma`, for sm_90a.
//!
//! Three threads stream queries, keys and values through a ring each. A warpgroup keeps 64 queries
//! in registers. In one step it starts their scores for a tile of keys, starts to add up the values
//! of the tile before, and takes the softmax of the scores meanwhile. The warpgroups start their
//! steps in turns, so that one's products hide the others' softmax. The steps run on from one tile
//! of queries into the next. Keys go from last to first, which puts the masked tiles first.

use ferrocute::hopper::*;
use ferrocute::prelude::*;

use super::Problem;
use super::schedule::{Schedule, Work};
use super::softmax::{Softmax, scaled};
use crate::matrix::Matrix;

/// The warpgroups that compute, their warps, and their queries.
const GROUPS: i64 = 2;
const WARPS: i64 = 4 * GROUPS;
const QUERIES: i64 = 64 * GROUPS;
/// What one warp writes at once.
const PIECE: [i64; 2] = [16, 64];
const STAGES: i64 = 2;

#[host]
pub(super) fn launch(problem: Problem<'_>, stream: Stream) {
    // Changing scores takes registers.
    let (size, keys) = (problem.head_size(), if problem.changes_scores() { 64 } else { 128 });
    let matrices = [
        Matrix::new(problem.query, [QUERIES, size], 1, 1),
        Matrix::new(problem.key, [keys, size], STAGES, 1),
        Matrix::new(problem.value, [keys, size], STAGES, 1),
        Matrix::new(problem.out, PIECE, WARPS * size / PIECE[1], 1),
    ];
    let schedule = Schedule::new(problem, [QUERIES, keys]);
    let kernel = hopper_attention(problem, matrices, schedule).min_blocks(1);
    kernel.launch(schedule.count().min(multiprocessors()), WARPGROUP_SIZE * (1 + GROUPS), stream);
}

/// One operand's ring.
struct Ring<'a> {
    matrix: &'a Matrix,
    stages: Tensor,
    pipeline: Pipeline,
}

impl<'a> Ring<'a> {
    fn new(matrix: &'a Matrix) -> Self {
        let stages = matrix.reserve();
        let pipeline = Pipeline::new(stages.extent(2).expect_static(), WARPS, false);
        Ring { matrix, stages, pipeline }
    }

    fn at(&self, stage: Stage) -> Tensor {
        self.stages.slice((.., .., stage.index()))
    }

    fn load(&self, stage: Stage, row: Int, head: Int, batch: Int) {
        let (tma, tile) = (self.matrix.tma, self.matrix.tile_at([row, 0.into(), head, batch]));
        tma.load(tile, self.at(stage), self.pipeline.acquire(stage, tma.tile_bytes()));
    }
}

/// The tiles of this block: one in each round, back and forth.
struct Share<'a> {
    schedule: Schedule<'a>,
    rounds: Int,
}

impl<'a> Share<'a> {
    fn new(schedule: Schedule<'a>) -> Self {
        let full = schedule.count() / grid_dim().x;
        let has_more = Share::number(full).less(schedule.count());
        Share { schedule, rounds: (full + Scalar::from(has_more).to_int()).min(i32::MAX) }
    }

    fn number(round: Int) -> Int {
        let (own, count) = (block_idx().x, grid_dim().x);
        let place = (round & 1).equal(0).select(own, (count - 1 - own).max(0)).to_int();
        (round * count + place).min(i32::MAX)
    }

    fn work(&self, round: Int) -> Work {
        self.schedule.work(Share::number(round.max(0)))
    }
}

#[kernel]
fn hopper_attention(problem: Problem<'_>, matrices: [Matrix; 4], schedule: Schedule<'_>) {
    let [query, key, value, out] = &matrices;
    let rings = [query, key, value].map(Ring::new);
    let (warp, pieces, share) = (warp_uniform(warp_idx()), out.reserve(), Share::new(schedule));
    if warp < 4 {
        release_registers(40);
        for (number, ring) in rings.iter().enumerate() {
            if warp == number as i64 && elect_one() {
                produce(ring, &share, number == 0);
            }
        }
    } else {
        claim_registers(232);
        consume(&Consumer::new(problem, &rings, out, pieces, (warp - 4).max(0)), &share);
    }
}

#[device]
fn produce(ring: &Ring<'_>, share: &Share<'_>, is_query: bool) {
    let mut stage = ring.pipeline.first_stage();
    for round in 0..share.rounds {
        let work = share.work(round);
        if is_query {
            ring.load(stage, work.row, work.head, work.batch);
            stage.advance();
        } else {
            #[unroll(never)]
            for step in 0..=work.last {
                ring.load(stage, work.last - step, work.key_head, work.batch);
                stage.advance();
            }
        }
    }
}

#[device]
fn consume(consumer: &Consumer<'_>, share: &Share<'_>) {
    let (Consumer { rings: [_, keys, values], softmax, scores, sums, .. }, first) =
        (consumer, share.work(0.into()));
    // The stages of the next keys, and of the values that go with the keys before those.
    let mut stages = [keys.pipeline.first_stage(); 2];
    if consumer.group() == GROUPS - 1 {
        consumer.pass_turn();
    }
    consumer.load_queries(0.into());
    keys.pipeline.wait(stages[0]);
    consumer.start_scores(stages[0]);
    wgmma_wait(0);
    keys.pipeline.release(stages[0]);
    stages[0].advance();
    softmax.reset();
    softmax.weigh(*scores, first, first.last, false);
    consumer.keep_weights();
    sums.fill(0.0);

    #[unroll(never)]
    for round in 0..share.rounds {
        let work = share.work(round);
        let whole = work.whole.min(work.last);
        for (is_whole, start, end) in [(false, whole, work.last), (true, 0.into(), whole)] {
            // Otherwise only the last tile of keys can need a mask.
            if is_whole || consumer.has_more_masks {
                #[unroll(never)]
                for step in 1..=end - start {
                    let weigh = || softmax.weigh(*scores, work, end - step, is_whole);
                    let corrections = consumer.step(stages, weigh);
                    sums.store(scaled(*sums, corrections));
                    consumer.keep_weights();
                    stages = stages.map(next);
                }
            }
        }
        if round + 1 < share.rounds {
            let following = share.work(round + 1);
            consumer.load_queries(round + 1);
            let normalizers = consumer.step(stages, || {
                let normalizers = softmax.normalizers();
                softmax.reset();
                softmax.weigh(*scores, following, following.last, false);
                normalizers
            });
            consumer.keep_weights();
            consumer.write(work, normalizers);
            sums.fill(0.0);
            stages = stages.map(next);
        }
    }
    consumer.take_turn();
    consumer.start_sums(stages[1]);
    if consumer.group() < GROUPS - 1 {
        consumer.pass_turn();
    }
    let normalizers = softmax.normalizers();
    wgmma_wait(0);
    values.pipeline.release(stages[1]);
    consumer.write(share.work(share.rounds - 1), normalizers);
    tma_store_wait_read(0);
}

/// Stores a factor as the words that `wgmma` takes, so that loops carry those and not their halves.
fn keep(fragment: Tensor, values: Vector) {
    fragment.recast(DType::U32).store(values.bit_cast(DType::U32));
}

fn next(mut stage: Stage) -> Stage {
    stage.advance();
    stage
}

/// A warpgroup that computes, as one of its threads sees it.
struct Consumer<'a> {
    rings: &'a [Ring<'a>; 3],
    out: &'a Matrix,
    pieces: Tensor,
    /// The warp's number among the consumers.
    warp: Int,
    has_more_masks: bool,
    /// What multiplies queries by keys, and weights by values.
    mmas: [TiledMma; 2],
    softmax: Softmax<'a>,
    queries: Tensor,
    scores: Tensor,
    weights: Tensor,
    sums: Tensor,
}

impl<'a> Consumer<'a> {
    fn new(
        problem: Problem<'a>,
        rings: &'a [Ring<'a>; 3],
        out: &'a Matrix,
        pieces: Tensor,
        warp: Int,
    ) -> Self {
        let ([height, size], [width, _]) = (rings[0].matrix.tile, rings[1].matrix.tile);
        let (tile, dtype) = ([height, width], out.dtype);
        let mmas = [width, size].map(|columns| {
            let atom = MmaAtom::warpgroup(columns, [dtype, dtype, DType::F32], Memory::Register);
            TiledMma::new(atom, column_major((GROUPS, 1, 1)), ..)
        });
        let places = mmas[0].partition(Operand::C, Tensor::identity(tile), Consumer::thread());
        Consumer {
            rings,
            out,
            pieces,
            warp,
            has_more_masks: problem.is_causal && width < height,
            mmas,
            softmax: Softmax::new(problem, tile, places),
            queries: mmas[0].fragment(Operand::A, [height, size]),
            scores: mmas[0].fragment(Operand::C, [height, width]),
            weights: mmas[1].fragment(Operand::A, [height, width]),
            sums: mmas[1].fragment(Operand::C, [height, size]),
        }
    }

    fn thread() -> Int {
        (thread_idx().x - WARPGROUP_SIZE).max(0)
    }

    fn group(&self) -> Int {
        self.warp / 4
    }

    fn take_turn(&self) {
        barrier(1 + self.group(), 2 * WARPGROUP_SIZE);
    }

    fn pass_turn(&self) {
        barrier_arrive(1 + (self.group() + 1) % GROUPS, 2 * WARPGROUP_SIZE);
    }

    fn load_queries(&self, round: Int) {
        let (ring, stage) =
            (&self.rings[0], Stage::new(1, Scalar::new(DType::I32, 0), (round & 1).to_scalar()));
        let atom = CopyAtom::load_matrix(self.out.dtype, 4, false);
        let copy = TiledCopy::for_mma(atom, self.mmas[0], Operand::A);
        ring.pipeline.wait(stage);
        let source = copy.partition_source(ring.at(stage), Consumer::thread());
        copy.copy(source, copy.retile(self.queries));
        keep(self.queries, self.queries.load());
        sync_warp();
        ring.pipeline.release(stage);
    }

    fn start_scores(&self, stage: Stage) {
        let (mma, keys) = (self.mmas[0], self.rings[1].at(stage));
        let keys = mma.partition(Operand::B, keys, 0.into());
        wgmma_fence();
        mma.atom().gemm_adding(false.into(), self.scores, self.queries, keys, self.scores);
        wgmma_commit();
    }

    fn start_sums(&self, stage: Stage) {
        let (mma, ring) = (self.mmas[1], &self.rings[2]);
        let values = ring.at(stage).select(&[1, 0]);
        ring.pipeline.wait(stage);
        wgmma_fence();
        mma.gemm(self.sums, self.weights, mma.partition(Operand::B, values, 0.into()), self.sums);
        wgmma_commit();
    }

    /// Computes the scores of some keys and adds up some values. `meanwhile` has the scores.
    fn step<T>(&self, [keys, values]: [Stage; 2], meanwhile: impl FnOnce() -> T) -> T {
        self.rings[1].pipeline.wait(keys);
        self.take_turn();
        self.start_scores(keys);
        self.start_sums(values);
        self.pass_turn();
        wgmma_wait(1);
        self.rings[1].pipeline.release(keys);
        let result = meanwhile();
        wgmma_wait(0);
        self.rings[2].pipeline.release(values);
        result
    }

    /// The sums of one `wgmma` lie in the registers as the next one's factor must.
    fn keep_weights(&self) {
        keep(self.weights, self.scores.load().to(self.out.dtype));
    }

    /// Writes the warp's rows of the result.
    #[device]
    fn write(&self, work: Work, normalizers: Vector) {
        let (out, lane) = (self.out, lane_idx());
        let result = self.sums.registers_like(out.dtype);
        result.store(scaled(self.sums, normalizers).to(out.dtype));
        // Only the layout of this MMA's sums is used.
        let atom = MmaAtom::sync([16, 8, 16], [out.dtype, out.dtype, DType::F32]);
        let mma = TiledMma::new(atom, column_major((1, 1, 1)), (16, 16, 16));
        let op = CopyOp::StoreMatrix { matrices: 4, transpose: false };
        let copy = TiledCopy::for_mma(CopyAtom::new(op, out.dtype, 32), mma, Operand::C);
        let part = mma.fragment(Operand::C, PIECE).registers_like(out.dtype);
        let (row, count) =
            (work.row * WARPS + self.warp, (result.size() / part.size()).expect_static());
        for piece in unrolled(0..count) {
            let buffer = self.pieces.slice((.., .., self.warp * count + piece));
            part.store(result.tile(part.size(), piece).load());
            tma_store_wait_read(count - 1);
            sync_warp();
            copy.copy(copy.retile(part), copy.partition_destination(buffer, lane));
            fence_async_shared();
            sync_warp();
            if lane == 0 {
                out.tma.store(buffer, out.tile_at([row, piece.into(), work.head, work.batch]));
                tma_store_commit();
            }
        }
    }
}
