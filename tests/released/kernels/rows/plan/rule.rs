//! The library's choice of a plan.

use ferrocute::prelude::*;
use ferrocute::target;

use super::{Home, Job, LONGEST_HELD, Plan, Work, bytes_of};

const MAX_CLUSTER: i64 = 8;
/// The elements of each input that a thread has in registers.
const CHUNK: i64 = 32;
/// How much of a long row a block keeps in shared memory, if the cluster can be large enough.
const BLOCK_BYTES: i64 = 32 << 10;
/// The shared memory that is left for merging summaries.
const SCRATCH_BYTES: i64 = 7 << 10;

impl Job {
    /// The plan for rows of up to so many elements.
    pub(super) fn plan(&self, longest: i64) -> Plan {
        let pieces = ceil_div(longest.clamp(1, 2 * LONGEST_HELD), self.width());
        let bytes = pieces * self.width() * bytes_of(&self.inputs);
        // The rule keeps many blocks on a multiprocessor, so that some load while others merge.
        let most = CHUNK / self.width().max(2);
        let steps = if pieces <= 64 { 2 } else { most };
        let in_registers =
            |steps, max_threads, blocks| self.spread(pieces, steps, max_threads, blocks);
        let fused = if self.work == Work::Accumulate { self.resident_plan(pieces) } else { None };
        fused.unwrap_or_else(|| match self.work {
            Work::Map => in_registers((steps / 2).max(2), 128, 1),
            Work::Summarize if pieces <= 512 * steps => in_registers(most, 512, 1),
            Work::Summarize => {
                let threads = if bytes <= 128 << 10 { 128 } else { 256 };
                Plan {
                    home: Home::Global,
                    ..in_registers(steps, threads, blocks_for(bytes, 256 << 10))
                }
            }
            _ if pieces * self.inputs.len() as i64 <= 512 * steps => {
                let plan = in_registers(steps, 512, 1);
                Plan { holds_vectors: plan.threads <= 128 && plan.steps <= 4, ..plan }
            }
            _ if self.can_share() && bytes <= (room() - BLOCK_BYTES) * max_blocks() => {
                Plan { home: Home::Shared, ..in_registers(2, 256, blocks_for(bytes, BLOCK_BYTES)) }
            }
            _ if pieces <= 512 * steps * max_blocks() => {
                in_registers(steps, 512, blocks_for(pieces, 256 * steps))
            }
            _ => Plan { home: Home::Global, ..in_registers(steps / 2, 1024, max_blocks()) },
        })
    }

    /// The plan that sums down the columns too, if a team's registers can hold those sums.
    fn resident_plan(&self, pieces: i64) -> Option<Plan> {
        const THREADS: i64 = 512;
        let [row, vectors] =
            [&self.inputs, &self.by_column].map(|it| THREADS * self.width() * bytes_of(it));
        let most = match self.can_share() {
            true => (CHUNK / self.width()).min(room() / (2 * row + vectors)),
            false => CHUNK / 2 / self.width(),
        };
        let usual = (most * 3 / 4).max(1);
        let blocks =
            blocks_for(pieces, THREADS * most).max(blocks_for(pieces, THREADS * usual).min(2));
        let plan = self.spread(pieces, usual, THREADS, blocks);
        let steps = ceil_div(pieces, plan.threads * blocks);
        // Without a barrier between the passes, the assembler keeps more of the first in registers.
        let is_crowded = plan.threads <= WARP_SIZE && steps > most / 2;
        let fitting = THREADS / (plan.threads * plan.teams) - i64::from(is_crowded);
        // Large clusters leave some multiprocessors unused, which shorter turns even out.
        let resident = if blocks > 2 { 4 * fitting } else { fitting };
        let plan = Plan { steps, resident, min_blocks: fitting as u32, ..plan };
        let stages = ((room() / steps - vectors) / row).min(3);
        (steps <= most).then_some(match self.can_share() {
            true => Plan { home: Home::Shared, stages, holds_vectors: true, ..plan },
            false => plan,
        })
    }

    /// The fewest threads that take so many pieces in so many steps, or else the most allowed.
    fn spread(&self, pieces: i64, steps: i64, max_threads: i64, blocks: i64) -> Plan {
        let least = if self.has_fringe { 2 * self.width() } else { 1 };
        let threads = power_of_two(ceil_div(pieces, steps * blocks)).clamp(least, max_threads);
        let steps = ceil_div(pieces, threads * blocks).min(steps);
        Plan { blocks, teams: (128 / threads).max(1), ..Plan::new(threads, steps, Home::Registers) }
    }

    /// Whether `cp.async` can move its pieces.
    fn can_share(&self) -> bool {
        self.inputs.iter().all(|it| self.width() * i64::from(it.dtype().bytes()) >= 4)
    }
}

pub fn max_blocks() -> i64 {
    if target() >= Arch::Sm90 { MAX_CLUSTER } else { 1 }
}

/// The blocks of a cluster in which each has at most so much of a row, as far as that can be.
fn blocks_for(all: i64, each: i64) -> i64 {
    power_of_two(ceil_div(all, each)).min(max_blocks())
}

/// The shared memory that a multiprocessor has for rows.
fn room() -> i64 {
    i64::from(target().max_shared_bytes()) - SCRATCH_BYTES
}

pub fn power_of_two(least: i64) -> i64 {
    (least.max(1) as u64).next_power_of_two() as i64
}

fn ceil_div(dividend: i64, divisor: i64) -> i64 {
    (dividend + divisor - 1) / divisor
}
