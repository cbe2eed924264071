//! The kernel that all the others are: it gives each team its rows, and passes over them.

mod row;

use ferrocute::Origin;
use ferrocute::hopper::multiprocessors;
use ferrocute::prelude::*;

pub(super) use self::row::Row;
use super::chunk::Chunk;
use super::merge::Exchange;
use super::plan::{ACCESS_BYTES, Home, Job, Plan, Work, bytes_of};
use super::{Launch, await_earlier_kernels, float_at, launch_early};

/// A row of up to so many elements gains nothing from a fringe.
const SHORT_ROW: i64 = 128;

/// A job under one plan.
pub(super) struct Skeleton<'a> {
    job: &'a Job,
    plan: Plan,
    rows: Int,
    /// The blocks that share a row.
    blocks: Int,
    /// The chunks that each thread has of a row.
    rounds: Int,
    /// The teams that have work. Each takes every so manyth row.
    pub teams: Int,
    /// For each term that is summed down the columns, a matrix with a row for each team.
    partial_sums: &'a [Tensor],
}

/// What a thread keeps from row to row.
struct Places {
    exchange: Exchange,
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
        self.choose(launch, |plan| Skeleton::new(self, plan, &[]).launch(launch.stream, &body));
    }

    /// The same, with full accesses even for rows that are not aligned, as long as each is off by
    /// as much in all inputs and in `outs`, the matrices that `body` writes.
    #[device]
    pub fn run_realigned(&self, outs: &[Tensor], launch: Launch, body: impl Fn(&Row<'_>)) {
        let (model, all) = (self.inputs[0], [&self.inputs, outs].concat());
        let realigned = Job { has_fringe: true, ..self.clone() };
        let is_plain = |it: &Tensor| {
            let is_dense = it.stride(1).as_static() == Some(1);
            is_dense
                && it.dtype().bytes() == model.dtype().bytes()
                && matches!(it.origin(), Origin::Pointer(_))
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

impl<'a> Skeleton<'a> {
    pub fn new(job: &'a Job, plan: Plan, partial_sums: &'a [Tensor]) -> Self {
        let (rows, columns) = (job.inputs[0].extent(0), job.inputs[0].extent(1));
        let reach = plan.threads * plan.steps * job.width();
        let blocks = match job.work {
            Work::Map => columns.ceil_div(reach).max(1),
            _ => plan.blocks.into(),
        };
        let rounds = if plan.home == Home::Registers || !partial_sums.is_empty() {
            let message = "the rows have {} elements, and the plan holds {}";
            require(columns.less_or_equal(blocks * reach), message, &[columns, blocks * reach]);
            Int::from(1)
        } else {
            columns.ceil_div(reach * plan.blocks)
        };
        ensure!(
            job.work != Work::Map || (plan.home, plan.blocks) == (Home::Registers, 1),
            Value,
            "`{}` reads each row once, so its plan has registers and no cluster",
            job.name
        );
        let mut teams = rows;
        if plan.resident > 0 {
            teams = teams.min((multiprocessors() * plan.resident / blocks).max(1) * plan.teams);
        }
        let teams = partial_sums.iter().fold(teams, |teams, sums| teams.min(sums.extent(0)));
        Skeleton { job, plan, rows, blocks, rounds, teams, partial_sums }
    }

    pub fn launch(&self, stream: Stream, body: impl Fn(&Row<'_>)) {
        let plan = self.plan;
        let grid = self.teams.ceil_div(plan.teams) * self.blocks;
        let held = if plan.home == Home::Shared { self.round_bytes() } else { 0 };
        let kernel = Kernel::new(self.job.name, || self.each_row(body))
            .shared_bytes(self.rounds * held)
            .cluster(plan.blocks)
            .min_blocks(plan.min_blocks);
        launch_early(kernel, grid, plan.threads * plan.teams, stream);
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

    /// The team's row at a turn, and whether there is one.
    fn row(&self, turn: Int) -> (Int, Pred) {
        let [_, team] = self.team();
        if self.plan.resident == 0 && self.plan.teams == 1 {
            return (team, true.into());
        }
        let row = team + turn * self.teams;
        (row.min(self.rows - 1), team.less(self.teams) & row.less(self.rows))
    }

    /// The columns at which a row's whole pieces start and end, and at which the row does.
    fn span(&self, (row, is_real): (Int, Pred)) -> [Int; 3] {
        let (input, width) = (self.job.inputs[0], self.job.width());
        let length = is_real.select(input.extent(1).to_scalar(), 0).to_int();
        if !self.job.has_fringe {
            return [0.into(), length, length];
        }
        let address = input.slice((row, ..)).pointer().address().to(DType::U32);
        let start = ((0 - address) % ACCESS_BYTES).to_int() / (ACCESS_BYTES / width);
        [start, start + (length - start).max(0) / width * width, length]
    }

    /// The team's first threads take an element before the whole pieces, and the next one after.
    fn fringe(&self, row: (Int, Pred)) -> Chunk {
        let ([start, end, length], member, width) =
            (self.span(row), self.member(), self.job.width());
        let either = |before: Int, after: Int| {
            member.less(width).select(before.to(DType::I64), after.to(DType::I64)).to_int()
        };
        Chunk::new(
            row.0,
            either(start.min(length), length),
            either(member, end + member - width),
            [1; 3],
        )
    }

    fn chunk(&self, row: (Int, Pred), round: Int) -> Chunk {
        let (Plan { threads, blocks, steps, .. }, width) = (self.plan, self.job.width());
        let [start, end, _] = self.span(row);
        let pitch = threads * blocks * width;
        let first = match self.job.work {
            Work::Map => {
                (block_idx().x % self.blocks * steps * threads + thread_idx().x % threads) * width
            }
            _ => self.member() * width + round * (steps * pitch),
        };
        let chunk = Chunk::new(row.0, end, start + first, [width, steps, pitch]);
        chunk.in_round(round).aligned_if(self.job.has_fringe)
    }

    fn places(&self) -> Places {
        let (Plan { threads, teams, steps, stages, home, .. }, width) =
            (self.plan, self.job.width());
        let alone = Plan { threads: 1, ..self.plan };
        let exchange = Exchange::new(if self.job.work == Work::Map { alone } else { self.plan });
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
        Places { exchange, shared, vectors, sums: self.partial_sums.iter().map(zeros).collect() }
    }

    /// Starts to copy the row of a turn to shared memory. A thread copies just what it will read.
    #[device]
    fn fetch(&self, places: &Places, turn: Int) {
        if self.plan.home != Home::Shared {
            return;
        }
        for round in 0..self.rounds {
            let chunk = self.chunk(self.row(turn), round);
            for (&input, shared) in self.job.inputs.iter().zip(&places.shared) {
                let bits = self.job.width() as u32 * input.dtype().bits();
                let cache = match bits {
                    128 => Cache::Global,
                    _ => Cache::Always,
                };
                let slot = shared.slice((.., .., turn % self.plan.stages, round));
                let atom = CopyAtom::new(CopyOp::Async(cache), input.dtype(), bits);
                atom.copy_if(chunk.piece_mask(), chunk.of(input), slot);
            }
        }
        cp_async_commit();
    }

    /// Copies the vectors by column to where they are held.
    #[device]
    fn hold_vectors(&self, places: &Places) {
        for round in 0..self.rounds {
            let chunk = self.chunk((0.into(), true.into()), round);
            for (&vector, place) in self.held_vectors().iter().zip(&places.vectors) {
                place.slice((.., .., round)).store(chunk.of(vector).load_if(chunk.mask()));
            }
        }
    }

    #[device]
    fn each_row(&self, body: impl Fn(&Row<'_>)) {
        let (places, ahead) = (self.places(), self.plan.stages - 1);
        let [first_team, team] = self.team();
        let numbers = |turn: Int| -> Vec<_> {
            self.job.by_row.iter().map(|&it| float_at(it, self.row(turn).0)).collect()
        };
        let begin = |turn: Int, numbers: Vec<Scalar>| {
            self.fetch(&places, turn + ahead);
            let (index, is_real) = self.row(turn);
            let chunk = self.chunk((index, is_real), 0.into());
            let inputs = self.job.inputs.iter().filter(|_| self.plan.home == Home::Registers);
            let held = inputs.map(|&input| chunk.read(input)).collect();
            let fringe = self.job.has_fringe.then(|| {
                let chunk = self.fringe((index, is_real));
                let values = self.job.inputs.iter().map(|&input| chunk.read(input)).collect();
                (chunk, values)
            });
            Row { skeleton: self, index, is_real, turn, held, fringe, numbers, places: &places }
        };
        await_earlier_kernels();
        let mut next = numbers(0.into());
        if self.plan.resident == 0 {
            let row = begin(0.into(), next);
            self.hold_vectors(&places);
            places.exchange.open();
            return body(&row);
        }
        for turn in unrolled(0..ahead) {
            self.fetch(&places, turn.into());
        }
        self.hold_vectors(&places);
        places.exchange.open();
        for turn in 0..(self.rows - first_team).max(0).ceil_div(self.teams.max(1)) {
            let own = std::mem::replace(&mut next, numbers(turn + 1));
            body(&begin(turn, own));
        }
        if self.plan.home == Home::Shared {
            cp_async_wait(0);
        }
        let chunk = self.chunk((team, team < self.teams), 0.into());
        for (&matrix, sums) in self.partial_sums.iter().zip(&places.sums) {
            chunk.write(matrix, sums.load());
        }
    }
}
