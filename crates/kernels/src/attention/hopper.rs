//! Persistent, warp-specialised attention on TMA and `wgmma`, for sm_90a.
//!
//! Three threads stream queries, keys and values through a pipeline each. A warpgroup keeps 64
//! queries in registers. In one step it starts their scores for a tile of keys, starts to
//! accumulate the output of the tile before, and takes the softmax of the scores meanwhile. The
//! warpgroups start their steps in turns (ping-pong), so that one's MMAs hide the other's softmax.
//! The steps run on from one tile of queries into the next. Keys go from last to first, which puts
//! the masked tiles first.

use ferrocute::gpu::{
    WARPGROUP_SIZE, elect_one, fence_async_shared, multiprocessors, setmaxnreg_dec, setmaxnreg_inc,
    warp_uniform, wgmma_commit, wgmma_fence, wgmma_wait,
};
use ferrocute::pipeline::{Pipeline, PipelineState};
use ferrocute::prelude::*;
use ferrocute::tma::{tma_store_commit, tma_store_wait_read};

use super::Problem;
use super::schedule::{Schedule, WorkTile};
use super::softmax::{OnlineSoftmax, scaled};
use crate::tma_operand::TmaOperand;

/// The consumer warpgroups, their warps, and their queries.
const GROUPS: i64 = 2;
const WARPS: i64 = 4 * GROUPS;
const QUERIES: i64 = 64 * GROUPS;
/// What one warp writes at once.
const SUBTILE: [i64; 2] = [16, 64];
const STAGES: i64 = 2;

#[host]
pub(super) fn launch(problem: Problem<'_>, stream: Stream) {
    // Changing scores takes registers.
    let (size, keys) = (problem.head_size(), if problem.modifies_scores() { 64 } else { 128 });
    let matrices = [
        TmaOperand::new(problem.query, [QUERIES, size], 1, 1),
        TmaOperand::new(problem.key, [keys, size], STAGES, 1),
        TmaOperand::new(problem.value, [keys, size], STAGES, 1),
        TmaOperand::new(problem.out, SUBTILE, WARPS * size / SUBTILE[1], 1),
    ];
    let schedule = Schedule::new(problem, [QUERIES, keys]);
    let kernel = hopper_attention(problem, matrices, schedule).min_blocks(1);
    kernel.launch(schedule.count().min(multiprocessors()), WARPGROUP_SIZE * (1 + GROUPS), stream);
}

/// One operand's stages of shared memory, and the pipeline that guards them.
struct OperandPipeline<'a> {
    matrix: &'a TmaOperand,
    stages: Tensor,
    pipeline: Pipeline,
}

impl<'a> OperandPipeline<'a> {
    fn new(matrix: &'a TmaOperand) -> Self {
        let stages = matrix.reserve();
        let pipeline = Pipeline::new(stages.extent(2).expect_static(), WARPS, false);
        OperandPipeline { matrix, stages, pipeline }
    }

    fn at(&self, stage: PipelineState) -> Tensor {
        self.stages.slice((.., .., stage.index()))
    }

    fn load(&self, stage: PipelineState, row: Int, head: Int, batch: Int) {
        let (tma, tile) = (self.matrix.tma, self.matrix.tile_at([row, 0.into(), head, batch]));
        let buffer = self.at(stage);
        let full = self.pipeline.producer_acquire_tx(stage.as_producer(), tma.tile_bytes());
        tma.load(tile, buffer, full);
    }
}

/// The tiles of this block: one in each round, back and forth.
struct BlockTiles<'a> {
    schedule: Schedule<'a>,
    rounds: Int,
}

impl<'a> BlockTiles<'a> {
    fn new(schedule: Schedule<'a>) -> Self {
        let full = schedule.count() / grid_dim().x;
        let has_more = BlockTiles::number(full).less(schedule.count());
        BlockTiles { schedule, rounds: (full + Scalar::from(has_more).to_int()).min(i32::MAX) }
    }

    fn number(round: Int) -> Int {
        let (own, count) = (block_idx().x, grid_dim().x);
        let place = (round & 1).equal(0).select(own, (count - 1 - own).max(0)).to_int();
        (round * count + place).min(i32::MAX)
    }

    fn work(&self, round: Int) -> WorkTile {
        self.schedule.work(BlockTiles::number(round.max(0)))
    }
}

#[kernel]
fn hopper_attention(problem: Problem<'_>, matrices: [TmaOperand; 4], schedule: Schedule<'_>) {
    let [query, key, value, out] = &matrices;
    let operands = [query, key, value].map(OperandPipeline::new);
    let (warp, subtiles, tiles) =
        (warp_uniform(warp_idx()), out.reserve(), BlockTiles::new(schedule));
    if warp < 4 {
        setmaxnreg_dec(40);
        for (number, operand) in operands.iter().enumerate() {
            if warp == number as i64 && elect_one() {
                produce(operand, &tiles, number == 0);
            }
        }
    } else {
        setmaxnreg_inc(232);
        consume(&Consumer::new(problem, &operands, out, subtiles, (warp - 4).max(0)), &tiles);
    }
}

#[device]
fn produce(operand: &OperandPipeline<'_>, tiles: &BlockTiles<'_>, is_query: bool) {
    let mut stage = operand.pipeline.first_state();
    for round in 0..tiles.rounds {
        let work = tiles.work(round);
        if is_query {
            operand.load(stage, work.row, work.head, work.batch);
            stage.advance();
        } else {
            #[unroll(never)]
            for step in 0..=work.last {
                operand.load(stage, work.last - step, work.key_head, work.batch);
                stage.advance();
            }
        }
    }
}

#[device]
fn consume(consumer: &Consumer<'_>, tiles: &BlockTiles<'_>) {
    let (Consumer { operands: [_, keys, values], softmax, scores, acc, .. }, first) =
        (consumer, tiles.work(0.into()));
    // The stages of the next keys, and of the values that go with the keys before those.
    let mut stages = [keys.pipeline.first_state(); 2];
    if consumer.group() == GROUPS - 1 {
        consumer.pass_turn();
    }
    consumer.load_queries(0.into());
    keys.pipeline.consumer_wait(stages[0], None);
    consumer.start_scores(stages[0]);
    wgmma_wait(0);
    keys.pipeline.consumer_release(stages[0]);
    stages[0].advance();
    softmax.reset();
    softmax.update(*scores, first, first.last, false);
    consumer.store_probabilities();
    acc.fill(0.0);

    #[unroll(never)]
    for round in 0..tiles.rounds {
        let work = tiles.work(round);
        let unmasked = work.unmasked.min(work.last);
        for (is_unmasked, start, end) in [(false, unmasked, work.last), (true, 0.into(), unmasked)]
        {
            // Otherwise only the last tile of keys can need a mask.
            if is_unmasked || consumer.has_more_masks {
                #[unroll(never)]
                for step in 1..=end - start {
                    let update = || softmax.update(*scores, work, end - step, is_unmasked);
                    let corrections = consumer.step(stages, update);
                    acc.store(scaled(*acc, corrections));
                    consumer.store_probabilities();
                    stages = stages.map(next);
                }
            }
        }
        if round + 1 < tiles.rounds {
            let following = tiles.work(round + 1);
            consumer.load_queries(round + 1);
            let normalizers = consumer.step(stages, || {
                let normalizers = softmax.normalizers();
                softmax.reset();
                softmax.update(*scores, following, following.last, false);
                normalizers
            });
            consumer.store_probabilities();
            consumer.write(work, normalizers);
            acc.fill(0.0);
            stages = stages.map(next);
        }
    }
    consumer.take_turn();
    consumer.start_output(stages[1]);
    if consumer.group() < GROUPS - 1 {
        consumer.pass_turn();
    }
    let normalizers = softmax.normalizers();
    wgmma_wait(0);
    values.pipeline.consumer_release(stages[1]);
    consumer.write(tiles.work(tiles.rounds - 1), normalizers);
    tma_store_wait_read(0);
}

/// Stores an operand as the words that `wgmma` takes, so that loops carry those and not their
/// halves.
fn store_packed(fragment: Tensor, values: Vector) {
    fragment.recast(DType::U32).store(values.bit_cast(DType::U32));
}

fn next(mut stage: PipelineState) -> PipelineState {
    stage.advance();
    stage
}

/// A consumer warpgroup, as one of its threads sees it.
struct Consumer<'a> {
    operands: &'a [OperandPipeline<'a>; 3],
    out: &'a TmaOperand,
    subtiles: Tensor,
    /// The warp's number among the consumers.
    warp: Int,
    has_more_masks: bool,
    /// The MMAs of queries by keys, and of probabilities by values.
    mmas: [TiledMma; 2],
    softmax: OnlineSoftmax<'a>,
    queries: Tensor,
    scores: Tensor,
    probabilities: Tensor,
    acc: Tensor,
}

impl<'a> Consumer<'a> {
    fn new(
        problem: Problem<'a>,
        operands: &'a [OperandPipeline<'a>; 3],
        out: &'a TmaOperand,
        subtiles: Tensor,
        warp: Int,
    ) -> Self {
        let ([height, size], [width, _]) = (operands[0].matrix.tile, operands[1].matrix.tile);
        let (tile, dtype) = ([height, width], out.dtype);
        let mmas = [width, size].map(|columns| {
            let atom = MmaAtom::warpgroup(columns, [dtype, dtype, DType::F32], Memory::Register);
            TiledMma::new(atom, column_major((GROUPS, 1, 1)), ..)
        });
        let coordinates = mmas[0].partition(Operand::C, Tensor::identity(tile), Consumer::thread());
        Consumer {
            operands,
            out,
            subtiles,
            warp,
            has_more_masks: problem.is_causal && width < height,
            mmas,
            softmax: OnlineSoftmax::new(problem, tile, coordinates),
            queries: mmas[0].fragment(Operand::A, [height, size]),
            scores: mmas[0].fragment(Operand::C, [height, width]),
            probabilities: mmas[1].fragment(Operand::A, [height, width]),
            acc: mmas[1].fragment(Operand::C, [height, size]),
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
        let operand = &self.operands[0];
        let stage = PipelineState::new(1, Scalar::new(DType::I32, 0), (round & 1).to_scalar());
        let atom = CopyAtom::load_matrix(self.out.dtype, 4, false);
        let copy = TiledCopy::for_mma(atom, self.mmas[0], Operand::A);
        operand.pipeline.consumer_wait(stage, None);
        let source = copy.partition_source(operand.at(stage), Consumer::thread());
        copy.copy(source, copy.retile(self.queries));
        store_packed(self.queries, self.queries.load());
        sync_warp();
        operand.pipeline.consumer_release(stage);
    }

    fn start_scores(&self, stage: PipelineState) {
        let (mma, keys) = (self.mmas[0], self.operands[1].at(stage));
        let keys = mma.partition(Operand::B, keys, 0.into());
        wgmma_fence();
        mma.atom().gemm_accumulate(false.into(), self.scores, self.queries, keys, self.scores);
        wgmma_commit();
    }

    fn start_output(&self, stage: PipelineState) {
        let (mma, operand) = (self.mmas[1], &self.operands[2]);
        let values = operand.at(stage).select(&[1, 0]);
        operand.pipeline.consumer_wait(stage, None);
        wgmma_fence();
        let values = mma.partition(Operand::B, values, 0.into());
        mma.gemm(self.acc, self.probabilities, values, self.acc);
        wgmma_commit();
    }

    /// Computes the scores of some keys and accumulates the output of some values.
    /// `meanwhile` has the scores.
    fn step<T>(&self, [keys, values]: [PipelineState; 2], meanwhile: impl FnOnce() -> T) -> T {
        self.operands[1].pipeline.consumer_wait(keys, None);
        self.take_turn();
        self.start_scores(keys);
        self.start_output(values);
        self.pass_turn();
        wgmma_wait(1);
        self.operands[1].pipeline.consumer_release(keys);
        let result = meanwhile();
        wgmma_wait(0);
        self.operands[2].pipeline.consumer_release(values);
        result
    }

    /// The accumulators of one `wgmma` have the register layout of the next one's operand A.
    fn store_probabilities(&self) {
        store_packed(self.probabilities, self.scores.load().to(self.out.dtype));
    }

    /// Writes the warp's rows of the result.
    #[device]
    fn write(&self, work: WorkTile, normalizers: Vector) {
        let (out, lane) = (self.out, lane_idx());
        let result = self.acc.registers_like(out.dtype);
        result.store(scaled(self.acc, normalizers).to(out.dtype));
        // Only the layout of this MMA's accumulators is used.
        let atom = MmaAtom::sync([16, 8, 16], [out.dtype, out.dtype, DType::F32]);
        let mma = TiledMma::new(atom, column_major((1, 1, 1)), (16, 16, 16));
        let op = CopyOp::StoreMatrix { matrices: 4, transpose: false };
        let copy = TiledCopy::for_mma(CopyAtom::new(op, out.dtype, 32), mma, Operand::C);
        let part = mma.fragment(Operand::C, SUBTILE).registers_like(out.dtype);
        let (row, count) =
            (work.row * WARPS + self.warp, (result.size() / part.size()).expect_static());
        for subtile in unrolled(0..count) {
            let buffer = self.subtiles.slice((.., .., self.warp * count + subtile));
            part.store(result.tile(part.size(), subtile).load());
            tma_store_wait_read(count - 1);
            sync_warp();
            copy.copy(copy.retile(part), copy.partition_destination(buffer, lane));
            fence_async_shared();
            sync_warp();
            if lane == 0 {
                out.tma.store(buffer, out.tile_at([row, subtile.into(), work.head, work.batch]));
                tma_store_commit();
            }
        }
    }
}
