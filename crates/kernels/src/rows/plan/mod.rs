//! How threads share the rows, and which plans a job needs.

mod rule;

use ferrocute::algebra::Integer;
use ferrocute::control::when;
use ferrocute::prelude::*;

pub(super) use self::rule::max_blocks;
use self::rule::power_of_two;

/// Rows whose length is not known while tracing get a kernel for each of these bounds.
const BOUNDS: [i64; 6] = [1 << 8, 1 << 10, 1 << 12, 1 << 14, 1 << 17, i64::MAX];
/// No row that is longer stays on the chip.
const LONGEST_HELD: i64 = 1 << 20;
pub(super) const ACCESS_BYTES: i64 = 16;

/// Where a row is between the passes over it.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum Home {
    /// In registers, so each thread has one chunk of it.
    Registers,
    /// In shared memory, which needs accesses of at least 4 bytes.
    Shared,
    /// Nowhere: each pass reads it again.
    Global,
}

/// How threads share the rows. A row's team is `threads` threads in each of `blocks` blocks.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub struct Plan {
    /// A team's threads in one block: a power of two.
    pub threads: i64,
    /// The blocks of a cluster: 1, 2, 4 or 8.
    pub blocks: i64,
    /// The teams in one block.
    pub teams: i64,
    /// The accesses in a chunk, which is what a thread handles at once.
    pub steps: i64,
    /// Where the row is kept.
    pub home: Home,
    /// If it is not 0, the grid has so many blocks for each multiprocessor, and a team takes one
    /// row after another. Only then are a norm's weight gradients summed in the same pass.
    pub resident: i64,
    /// How many of its rows such a team has in shared memory at once.
    pub stages: i64,
    /// Whether a norm's weight and bias are read first, and kept where the row is.
    pub holds_vectors: bool,
    /// If it is not 0, registers are limited so that so many blocks fit a multiprocessor.
    pub min_blocks: u32,
}

/// A stream, and what a caller knows or wants of the kernel. A [`Stream`] converts to it.
#[derive(Clone, Copy, Debug)]
pub struct Launch {
    /// Where it runs.
    pub stream: Stream,
    /// A bound on a run-time length of the rows. One kernel is then compiled in place of several,
    /// and a call with longer rows is an error.
    pub longest: Option<i64>,
    /// What to use in place of the library's choice.
    pub plan: Option<Plan>,
}

impl From<Stream> for Launch {
    fn from(stream: Stream) -> Self {
        Launch { stream, longest: None, plan: None }
    }
}

/// A [`Launch::longest`] for rows of this length that similar lengths share: the next power of two
/// or three quarters of it.
pub fn length_class(columns: i64) -> i64 {
    if columns > LONGEST_HELD {
        return i64::MAX;
    }
    let whole = power_of_two(columns.max(32));
    if whole > 128 && columns <= whole / 4 * 3 { whole / 4 * 3 } else { whole }
}

/// The passes that a kernel makes over a row.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub(super) enum Passes {
    /// It writes each element from that element alone.
    Map,
    /// It reduces the row.
    Reduce,
    /// It reduces the row, and then writes each element.
    #[default]
    ReduceAndMap,
    /// It reduces the row, writes each element, and sums some terms down each column too.
    SumColumns,
}

/// The matrices that a kernel reads, and what for.
#[derive(Clone, Debug, Default)]
pub(super) struct Job {
    pub name: &'static str,
    pub passes: Passes,
    pub inputs: Vec<Tensor>,
    /// Vectors with an element for each column, and for each row.
    pub by_column: Vec<Tensor>,
    pub by_row: Vec<Tensor>,
    /// Whether each row is cut into an aligned middle, and the elements that are peeled off its
    /// ends.
    pub is_peeled: bool,
}

/// The bytes of one element of each tensor, added up.
pub(super) fn bytes_of(tensors: &[Tensor]) -> i64 {
    tensors.iter().map(|it| i64::from(it.dtype().bytes())).sum()
}

/// The most elements of a row that one access is proved to cover.
pub(super) fn access_width(matrix: Tensor) -> i64 {
    if matrix.stride(1).as_static() != Some(1) {
        return 1;
    }
    let bytes = u64::from(matrix.dtype().bytes());
    let is_one_row = matrix.extent(0).as_static() == Some(1);
    let pitch = if is_one_row { 0 } else { matrix.stride(0).divisibility() };
    let start = u64::from(matrix.pointer().alignment().min(ACCESS_BYTES as u32)) / bytes;
    1 << (start | pitch | matrix.extent(1).divisibility()).trailing_zeros()
}

impl Job {
    pub fn new(name: &'static str, passes: Passes, inputs: &[Tensor]) -> Self {
        Job { name, passes, inputs: inputs.to_vec(), ..Job::default() }
    }

    /// The elements of one access.
    pub fn width(&self) -> i64 {
        if self.is_peeled {
            return ACCESS_BYTES / bytes_of(&self.inputs[..1]);
        }
        self.inputs.iter().map(|&it| access_width(it)).min().expect("a job has an input")
    }

    /// Calls `run` with each plan that the rows may need, under the condition that they do.
    pub fn choose(&self, launch: Launch, run: impl Fn(Plan)) {
        let columns = self.inputs[0].extent(1);
        if let Some(longest) = launch.longest {
            let message = "the rows have {} elements, and the kernel is compiled for at most {}";
            require(columns.less_or_equal(longest), message, &[columns, longest.into()]);
        }
        if let Some(plan) = launch.plan {
            return run(plan.checked());
        }
        if let Some(longest) = columns.as_static().or(launch.longest) {
            return run(self.plan(longest.min(*columns.range().end())));
        }
        let plans = BOUNDS.map(|bound| self.plan(bound));
        let mut shorter = -1;
        for (index, bound) in BOUNDS.into_iter().enumerate() {
            if plans.get(index + 1) != Some(&plans[index]) {
                when(columns.greater(shorter) & columns.less_or_equal(bound), || run(plans[index]));
                shorter = bound;
            }
        }
    }
}

impl Plan {
    /// The plan in which each block is the team of one row.
    pub fn new(threads: i64, steps: i64, home: Home) -> Self {
        Plan {
            threads,
            blocks: 1,
            teams: 1,
            steps,
            home,
            resident: 0,
            stages: 1,
            holds_vectors: false,
            min_blocks: 0,
        }
    }

    fn checked(self) -> Self {
        let Plan { threads, blocks, teams, steps, home, resident, stages, .. } = self;
        let is_within = |value: i64, most: i64| (1..=most).contains(&value);
        let rules = [
            (is_within(threads, 1024) && threads.count_ones() == 1, "`threads` is 1, 2, .. 1024"),
            (matches!(blocks, 1 | 2 | 4 | 8), "`blocks` is 1, 2, 4 or 8"),
            (blocks == 1 || threads >= WARP_SIZE, "a cluster's teams have whole warps"),
            (
                is_within(teams, 1024) && threads.saturating_mul(teams) % WARP_SIZE == 0,
                "a block has whole warps",
            ),
            (is_within(steps, 64), "`steps` is from 1 to 64"),
            ((0..=1024).contains(&resident), "`resident` is from 0 to 1024"),
            (is_within(stages, 8), "`stages` is from 1 to 8"),
            (
                stages == 1 || (home == Home::Shared && resident > 0),
                "only resident blocks have several stages, in shared memory",
            ),
        ];
        for (holds, rule) in rules {
            ensure!(holds, Value, "in a plan, {rule}, unlike in {self:?}");
        }
        self
    }
}
