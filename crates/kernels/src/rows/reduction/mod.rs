//! The generic row-reduction kernel. It gives each team its rows, loads them as the plan says, and
//! runs the body of a norm, a softmax or a loss on each.

mod row;

use ferrocute::TensorIterator;
use ferrocute::gpu::multiprocessors;
use ferrocute::prelude::*;

pub(super) use self::row::Row;
use super::chunk::Chunk;
use super::merge::TeamReduction;
use super::plan::{ACCESS_BYTES, Home, Job, Passes, Plan, bytes_of};
use super::{Launch, float_at, launch_dependent, wait_for_previous_kernel};

/// A row of up to so many elements gains nothing from peeling its unaligned ends.
const SHORT_ROW: i64 = 128;

/// The kernel for a job under one plan.
pub(super) struct RowReduction<'a> {
    job: &'a Job,
    plan: Plan,
    rows: Int,
    /// The blocks that share a row.
    blocks: Int,
    /// The chunks that each thread has of a row.
    rounds: Int,
    /// The teams that have work. It is also the step from a team's row to its next.
    pub teams: Int,
    /// For each term that is summed down the columns, a matrix with a row for each team.
    partial_sums: &'a [Tensor],
}

/// What a thread keeps from row to row.
struct ThreadState {
    exchange: TeamReduction,
    /// For [`Home::Shared`], the thread's `(width, steps, stage, round)` of each input.
    shared: Vec<Tensor>,
    /// The thread's `(width, steps, round)` of each vector by column, if those are held.
    vectors: Vec<Tensor>,
    /// A chunk of each partial sum.
    sums: Vec<Tensor>,
}

impl Job {
    /// Launches a kernel that runs `body` on each row.
    pub fn run(&self, launch: Launch, body: impl Fn(&Row<'_>)) {
        self.choose(launch, |plan| RowReduction::new(self, plan, &[]).launch(launch.stream, &body));
    }

    /// Launches a kernel that runs `body` on each row, with full-width accesses even for rows that
    /// are not aligned. That needs each row to be off by as much in all inputs and in `outs`, the
    /// matrices that `body` writes.
    #[device]
    pub fn run_realigned(&self, outs: &[Tensor], launch: Launch, body: impl Fn(&Row<'_>)) {
        let (model, all) = (self.inputs[0], [&self.inputs, outs].concat());
        let realigned = Job { is_peeled: true, ..self.clone() };
        let is_plain = |it: &Tensor| {
            let is_dense = it.stride(1).as_static() == Some(1);
            is_dense
                && it.dtype().bytes() == model.dtype().bytes()
                && matches!(it.iterator(), TensorIterator::Pointer(_))
        };
        let longest = model.extent(1).as_static().or(launch.longest);
        let is_worthwhile =
            self.width() < realigned.width() && longest.is_none_or(|it| it > SHORT_ROW);
        let is_possible = is_worthwhile && launch.plan.is_none() && all.iter().all(is_plain);
        let are_alike = all[1..].iter().fold(Pred::from(is_possible), |all, it| {
            let apart = (it.pointer().address() - model.pointer().address()) % ACCESS_BYTES;
            all & (apart == 0) & ((it.stride(0) - model.stride(0)) % realigned.width() == 0)
        });
        if are_alike {
            realigned.run(launch, &body);
        } else {
            self.run(launch, &body);
        }
    }
}

impl<'a> RowReduction<'a> {
    pub fn new(job: &'a Job, plan: Plan, partial_sums: &'a [Tensor]) -> Self {
        let (rows, columns) = (job.inputs[0].extent(0), job.inputs[0].extent(1));
        let covered = plan.threads * plan.steps * job.width();
        let blocks = match job.passes {
            Passes::Map => columns.ceil_div(covered).max(1),
            _ => plan.blocks.into(),
        };
        let rounds = if plan.home == Home::Registers || !partial_sums.is_empty() {
            let message = "the rows have {} elements, and the plan holds {}";
            require(columns.less_or_equal(blocks * covered), message, &[columns, blocks * covered]);
            Int::from(1)
        } else {
            columns.ceil_div(covered * plan.blocks)
        };
        ensure!(
            job.passes != Passes::Map || (plan.home, plan.blocks) == (Home::Registers, 1),
            Value,
            "`{}` reads each row once, so its plan has registers and no cluster",
            job.name
        );
        let mut teams = rows;
        if plan.resident > 0 {
            teams = teams.min((multiprocessors() * plan.resident / blocks).max(1) * plan.teams);
        }
        let teams = partial_sums.iter().fold(teams, |teams, sums| teams.min(sums.extent(0)));
        RowReduction { job, plan, rows, blocks, rounds, teams, partial_sums }
    }

    pub fn launch(&self, stream: Stream, body: impl Fn(&Row<'_>)) {
        let plan = self.plan;
        let grid = self.teams.ceil_div(plan.teams) * self.blocks;
        let held = if plan.home == Home::Shared { self.round_bytes() } else { 0 };
        let kernel = Kernel::new(self.job.name, || self.each_row(body))
            .shared_bytes(self.rounds * held)
            .min_blocks(plan.min_blocks);
        let kernel = crate::in_clusters(kernel, plan.blocks);
        launch_dependent(kernel, grid, plan.threads * plan.teams, stream);
    }

    /// The shared memory for one chunk of each of a block's threads, in all stages.
    fn round_bytes(&self) -> i64 {
        let Plan { threads, teams, steps, stages, .. } = self.plan;
        let column = stages * bytes_of(&self.job.inputs) + bytes_of(self.held_vectors());
        threads * teams * steps * self.job.width() * column
    }

    fn held_vectors(&self) -> &[Tensor] {
        let is_held = self.plan.holds_vectors && self.plan.home != Home::Global;
        if is_held { &self.job.by_column } else { &[] }
    }

    /// The first team of the block, and the thread's own.
    fn team(&self) -> [Int; 2] {
        let first = block_idx().x / self.blocks * self.plan.teams;
        [first, first + thread_idx().x / self.plan.threads]
    }

    /// The thread's place in its team.
    fn member(&self) -> Int {
        block_idx().x % self.blocks * self.plan.threads + thread_idx().x % self.plan.threads
    }

    /// The team's row at an iteration, and whether there is one.
    fn row(&self, iteration: Int) -> (Int, Pred) {
        let [_, team] = self.team();
        if self.plan.resident == 0 && self.plan.teams == 1 {
            return (team, true.into());
        }
        let row = team + iteration * self.teams;
        (row.min(self.rows - 1), team.less(self.teams) & row.less(self.rows))
    }

    /// The columns at which a row's whole vectors start and end, and at which the row does.
    fn span(&self, (row, is_valid): (Int, Pred)) -> [Int; 3] {
        let (input, width) = (self.job.inputs[0], self.job.width());
        let length = is_valid.select(input.extent(1).to_scalar(), 0).to_int();
        if !self.job.is_peeled {
            return [0.into(), length, length];
        }
        let address = input.slice((row, ..)).pointer().address().to(DType::U32);
        let start = ((0 - address) % ACCESS_BYTES).to_int() / (ACCESS_BYTES / width);
        [start, start + (length - start).max(0) / width * width, length]
    }

    /// The thread's peeled element. A team's first threads take one before the whole vectors, and
    /// the next threads one after them.
    fn peeled(&self, row: (Int, Pred)) -> Chunk {
        let ([start, end, length], member, width) =
            (self.span(row), self.member(), self.job.width());
        let either = |before: Int, after: Int| {
            member.less(width).select(before.to(DType::I64), after.to(DType::I64)).to_int()
        };
        let length = either(start.min(length), length);
        Chunk::new(row.0, length, either(member, end + member - width), [1; 3])
    }

    fn chunk(&self, row: (Int, Pred), round: Int) -> Chunk {
        let (Plan { threads, blocks, steps, .. }, width) = (self.plan, self.job.width());
        let [start, end, _] = self.span(row);
        let pitch = threads * blocks * width;
        let first = match self.job.passes {
            Passes::Map => {
                (block_idx().x % self.blocks * steps * threads + thread_idx().x % threads) * width
            }
            _ => self.member() * width + round * (steps * pitch),
        };
        let mut chunk = Chunk::new(row.0, end, start + first, [width, steps, pitch]);
        (chunk.round, chunk.is_aligned) = (round, self.job.is_peeled);
        chunk
    }

    fn state(&self) -> ThreadState {
        let (Plan { threads, teams, steps, stages, home, .. }, width) =
            (self.plan, self.job.width());
        let alone = Plan { threads: 1, ..self.plan };
        let exchange =
            TeamReduction::new(if self.job.passes == Passes::Map { alone } else { self.plan });
        let (step, mut taken) = (threads * teams * width, 0);
        let mut reserve = |dtype: DType, stages: i64| {
            if home != Home::Shared {
                return Tensor::registers((width, steps, 1, 1), dtype);
            }
            let bytes = i64::from(dtype.bytes());
            let start = Pointer::dynamic_shared(DType::U8, 128) + taken;
            taken += step * steps * stages * bytes;
            let strides = (1, step, step * steps, self.round_bytes() / bytes);
            let own = start.cast(dtype) + thread_idx().x * width;
            Tensor::new(own, layout((width, steps, stages, self.rounds), strides))
        };
        let inputs = self.job.inputs.iter().filter(|_| home == Home::Shared);
        let shared = inputs.map(|it| reserve(it.dtype(), stages)).collect();
        let vectors = self.held_vectors().iter();
        let vectors = vectors.map(|it| reserve(it.dtype(), 1).slice((.., .., 0, ..))).collect();
        let zeros = |_| {
            let sums = Tensor::registers((width, steps), DType::F32);
            sums.fill(0.0);
            sums
        };
        let sums = self.partial_sums.iter().map(zeros).collect();
        ThreadState { exchange, shared, vectors, sums }
    }

    /// Starts to copy the row of an iteration to shared memory. A thread copies just what it will
    /// read.
    #[device]
    fn fetch(&self, state: &ThreadState, iteration: Int) {
        if self.plan.home != Home::Shared {
            return;
        }
        for round in 0..self.rounds {
            let chunk = self.chunk(self.row(iteration), round);
            for (&input, shared) in self.job.inputs.iter().zip(&state.shared) {
                let bits = self.job.width() as u32 * input.dtype().bits();
                let cache = if bits == 128 { Cache::Global } else { Cache::Always };
                let slot = shared.slice((.., .., iteration % self.plan.stages, round));
                let atom = CopyAtom::new(CopyOp::Async(cache), input.dtype(), bits);
                atom.copy_if(chunk.vector_mask(), chunk.of(input), slot);
            }
        }
        cp_async_commit();
    }

    /// Copies the vectors by column to where they are held.
    #[device]
    fn hold_vectors(&self, state: &ThreadState) {
        for round in 0..self.rounds {
            let chunk = self.chunk((0.into(), true.into()), round);
            for (&vector, place) in self.held_vectors().iter().zip(&state.vectors) {
                place.slice((.., .., round)).store(chunk.of(vector).load_if(chunk.mask()));
            }
        }
    }

    #[device]
    fn each_row(&self, body: impl Fn(&Row<'_>)) {
        let (state, ahead) = (self.state(), self.plan.stages - 1);
        let [first_team, team] = self.team();
        let numbers = |iteration: Int| -> Vec<_> {
            self.job.by_row.iter().map(|&it| float_at(it, self.row(iteration).0)).collect()
        };
        let begin = |iteration: Int, numbers: Vec<Scalar>| {
            self.fetch(&state, iteration + ahead);
            let (index, is_valid) = self.row(iteration);
            let chunk = self.chunk((index, is_valid), 0.into());
            let inputs = self.job.inputs.iter().filter(|_| self.plan.home == Home::Registers);
            let held = inputs.map(|&input| chunk.read(input)).collect();
            let peeled = self.job.is_peeled.then(|| {
                let chunk = self.peeled((index, is_valid));
                let values = self.job.inputs.iter().map(|&input| chunk.read(input)).collect();
                (chunk, values)
            });
            Row { kernel: self, index, is_valid, iteration, held, peeled, numbers, state: &state }
        };
        wait_for_previous_kernel();
        let mut next = numbers(0.into());
        if self.plan.resident == 0 {
            let row = begin(0.into(), next);
            self.hold_vectors(&state);
            state.exchange.open();
            return body(&row);
        }
        for iteration in unrolled(0..ahead) {
            self.fetch(&state, iteration.into());
        }
        self.hold_vectors(&state);
        state.exchange.open();
        for iteration in 0..(self.rows - first_team).max(0).ceil_div(self.teams.max(1)) {
            let own = std::mem::replace(&mut next, numbers(iteration + 1));
            body(&begin(iteration, own));
        }
        if self.plan.home == Home::Shared {
            cp_async_wait(0);
        }
        let chunk = self.chunk((team, team < self.teams), 0.into());
        for (&matrix, sums) in self.partial_sums.iter().zip(&state.sums) {
            chunk.write(matrix, sums.load());
        }
    }
}
