//! Merging the summaries of parts of a row: in a thread, a warp, a block and a cluster.

use std::f32::consts::LOG2_E;

use ferrocute::hopper::{Barrier, cluster_arrive, cluster_rank, cluster_wait};
use ferrocute::math::{self, Function};
use ferrocute::prelude::*;

use super::{Plan, float};
use crate::fast::exp2;

/// The most numbers in a summary.
const MAX_NUMBERS: i64 = 3;

/// What a summary's numbers mean.
#[derive(Clone, Copy, Debug)]
pub(super) enum Summary {
    /// So many sums.
    Sums(usize),
    /// A finite or infinite maximum `m`, the sum of `exp(x - m)`, and then so many plain sums.
    Exponentials(usize),
    /// The count, the mean, and the sum of squared distances from that.
    Moments,
}

/// `1 / count`, or 1 for none.
pub(super) fn share(count: Scalar) -> Scalar {
    math::apply(Function::Reciprocal, &[count.max(1.0)], true)
}

impl Summary {
    /// That of no elements.
    pub fn empty(self) -> Vec<Scalar> {
        match self {
            Summary::Sums(sums) => vec![float(0); sums],
            Summary::Exponentials(sums) => {
                [vec![float(f32::MIN)], vec![float(0); 1 + sums]].concat()
            }
            Summary::Moments => vec![float(0); 3],
        }
    }

    /// Merges the summaries that each of so many neighbouring lanes has.
    pub fn merge(self, summaries: &[Vec<Scalar>], lanes: i64) -> Vec<Scalar> {
        if let ([only], 1) = (summaries, lanes) {
            return only.clone();
        }
        let number = |index: usize| Vector::from_fn(summaries.len(), |it| summaries[it][index]);
        let all = |op, values: Vector| warp_reduce(op, values.reduce(op), lanes);
        let sum = |values| all(Arithmetic::Add, values);
        match self {
            Summary::Sums(sums) => (0..sums).map(number).map(sum).collect(),
            Summary::Exponentials(sums) => {
                let max = all(Arithmetic::Max, number(0));
                let scaled = sum(number(1) * number(0).map(|own| exp2((own - max) * LOG2_E)));
                [max, scaled].into_iter().chain((2..2 + sums).map(number).map(sum)).collect()
            }
            Summary::Moments => {
                let [counts, means, squares] = [0, 1, 2].map(number);
                let count = sum(counts);
                let mean = sum(counts * means) * share(count);
                vec![count, mean, sum(counts * (means - mean) * (means - mean) + squares)]
            }
        }
    }
}

/// How a team's warps tell each other their summaries. A team that takes several rows alternates
/// between two sets of slots, so one wait for each row is enough.
#[derive(Clone, Copy)]
pub(super) struct Exchange {
    plan: Plan,
    /// `(warp of the team, number, team, set)`, unless one warp holds the team.
    slots: Option<Tensor>,
    /// In a cluster, one for each set, which counts the bytes that have come.
    barriers: Option<Barrier>,
}

impl Exchange {
    /// Reserves its memory. Every thread calls it, and later [`Exchange::open`].
    #[device]
    pub fn new(plan: Plan) -> Self {
        let warps = plan.threads / WARP_SIZE * plan.blocks;
        let slots = (warps > 1).then(|| {
            let shape = column_major((warps, MAX_NUMBERS, plan.teams, 2));
            let size = shape.size().expect_static() as u64;
            Tensor::new(Pointer::extra_shared(DType::F32, size, 4), shape)
        });
        let barriers = (plan.blocks > 1).then(|| {
            let barriers = Barrier::at(Pointer::extra_shared(DType::U64, 2, 8));
            if thread_idx().x < 2 {
                barriers.offset(thread_idx().x).init(1);
                Barrier::fence_init();
            }
            sync_threads();
            cluster_arrive(true);
            barriers
        });
        Exchange { plan, slots, barriers }
    }

    /// Waits until the cluster's other blocks can be sent to.
    pub fn open(self) {
        if self.barriers.is_some() {
            cluster_wait();
        }
    }

    /// The summary of the team's row number `turn`, from that of each thread's part.
    #[device]
    pub fn merge(self, summary: Summary, own: Vec<Scalar>, turn: Int) -> Vec<Scalar> {
        let Plan { threads, blocks, teams, .. } = self.plan;
        let own = summary.merge(&[own], threads.min(WARP_SIZE));
        let Some(slots) = self.slots else { return own };
        let (warps, lane) = (slots.extent(0).expect_static(), lane_idx());
        let slots = slots.slice((.., .., thread_idx().x / threads, turn % 2));
        let warp = thread_idx().x % threads / WARP_SIZE;
        match self.barriers {
            None => {
                if lane == 0 {
                    own.iter().enumerate().for_each(|(index, &it)| slots.set((warp, index), it));
                }
                sync_threads();
            }
            Some(barriers) => {
                let barrier = barriers.offset(turn % 2);
                if thread_idx().x == 0 {
                    barrier.arrive_expecting(4 * warps * teams * own.len() as i64);
                }
                // What the warp sends tells the others that it has read the slots of its last row.
                sync_warp();
                if lane < blocks {
                    let place = warp + cluster_rank() * (threads / WARP_SIZE);
                    for (index, &number) in own.iter().enumerate() {
                        barrier.send(number, slots.pointer_to((place, index)), lane);
                    }
                }
                barrier.wait((turn / 2 % 2).to(DType::U32));
            }
        }
        let lanes = warps.min(WARP_SIZE);
        let read = |part: i64| {
            (0..own.len()).map(|index| slots.at((lane % lanes + part * lanes, index))).collect()
        };
        summary.merge(&(0..warps / lanes).map(read).collect::<Vec<_>>(), lanes)
    }
}
