//! Merging the partial results for parts of a row: in a thread, a warp, a block and a cluster.

use std::f32::consts::LOG2_E;

use ferrocute::cluster::{cluster_arrive, cluster_rank, cluster_wait};
use ferrocute::math::{self, Function};
use ferrocute::mbarrier::Mbarrier;
use ferrocute::prelude::*;

use super::{Plan, float};
use crate::fast::exp2;

/// The most numbers in a partial result.
const MAX_NUMBERS: i64 = 4;

/// The kind of a reduction, which says what the numbers of a partial result mean.
#[derive(Clone, Copy, Debug)]
pub(super) enum Reduction {
    /// So many sums.
    Sums(usize),
    /// A finite or infinite maximum `m`, and the sum of `exp(x - m)`.
    MaxAndSumExp,
    /// For label smoothing: the maximum `m` and the sum of `exp(x - m)`, then the fraction `s` of
    /// the row that is covered, and `s` times the mean of `m - x`.
    WithSmoothing,
    /// The count, the mean, and the sum of squared distances from that.
    Welford,
}

/// `1 / count`, or 1 for none.
pub(super) fn inverse_count(count: Scalar) -> Scalar {
    math::apply(Function::Reciprocal, &[count.max(1.0)], true)
}

impl Reduction {
    /// The partial result of no elements.
    pub fn empty(self) -> Vec<Scalar> {
        match self {
            Reduction::Sums(sums) => vec![float(0); sums],
            Reduction::MaxAndSumExp => [f32::MIN, 0.0].map(float).to_vec(),
            Reduction::WithSmoothing => [f32::MIN, 0.0, 0.0, 0.0].map(float).to_vec(),
            Reduction::Welford => vec![float(0); 3],
        }
    }

    /// Merges the partial results that each of so many neighbouring lanes has.
    pub fn merge(self, partials: &[Vec<Scalar>], lanes: i64) -> Vec<Scalar> {
        if let ([only], 1) = (partials, lanes) {
            return only.clone();
        }
        let number = |index: usize| Vector::from_fn(partials.len(), |it| partials[it][index]);
        let all = |op, values: Vector| warp_reduce(op, values.reduce(op), lanes);
        let sum = |values| all(Arithmetic::Add, values);
        match self {
            Reduction::Sums(sums) => (0..sums).map(number).map(sum).collect(),
            Reduction::MaxAndSumExp => {
                let max = all(Arithmetic::Max, number(0));
                let scaled = sum(number(1) * number(0).map(|own| exp2((own - max) * LOG2_E)));
                vec![max, scaled]
            }
            Reduction::WithSmoothing => {
                let (mut merged, fractions) =
                    (Reduction::MaxAndSumExp.merge(partials, lanes), number(2));
                // An empty part's maximum may be infinitely far from the others'.
                let rise = fractions.greater(0.0).select(fractions * (merged[0] - number(0)), 0.0);
                merged.extend([sum(fractions), sum(number(3) + rise)]);
                merged
            }
            Reduction::Welford => {
                let [counts, means, squares] = [0, 1, 2].map(number);
                let count = sum(counts);
                let mean = sum(counts * means) * inverse_count(count);
                vec![count, mean, sum(counts * (means - mean) * (means - mean) + squares)]
            }
        }
    }
}

/// Merges the partial results of a team's warps through shared memory. A team that takes several
/// rows alternates between two sets of slots, so one wait for each row is enough.
#[derive(Clone, Copy)]
pub(super) struct TeamReduction {
    plan: Plan,
    /// `(warp of the team, number, team, set)`, unless one warp holds the team.
    slots: Option<Tensor>,
    /// In a cluster, one for each set, which counts the bytes that have come.
    barriers: Option<Mbarrier>,
}

impl TeamReduction {
    /// Reserves its memory. Every thread calls it, and later [`TeamReduction::open`].
    #[device]
    pub fn new(plan: Plan) -> Self {
        let warps = plan.threads / WARP_SIZE * plan.blocks;
        let slots = (warps > 1).then(|| {
            let shape = column_major((warps, MAX_NUMBERS, plan.teams, 2));
            let size = shape.size().expect_static() as u64;
            Tensor::new(Pointer::extra_shared(DType::F32, size, 4), shape)
        });
        let barriers = (plan.blocks > 1).then(|| {
            let barriers = Mbarrier::at(Pointer::extra_shared(DType::U64, 2, 8));
            if thread_idx().x < 2 {
                barriers.offset(thread_idx().x).init(1);
                Mbarrier::fence_init();
            }
            sync_threads();
            cluster_arrive(true);
            barriers
        });
        TeamReduction { plan, slots, barriers }
    }

    /// Waits until the cluster's other blocks can be sent to.
    pub fn open(self) {
        if self.barriers.is_some() {
            cluster_wait();
        }
    }

    /// The reduction of the team's row at an iteration, from each thread's partial result.
    #[device]
    pub fn merge(self, reduction: Reduction, own: Vec<Scalar>, iteration: Int) -> Vec<Scalar> {
        let Plan { threads, blocks, teams, .. } = self.plan;
        let own = reduction.merge(&[own], threads.min(WARP_SIZE));
        let Some(slots) = self.slots else { return own };
        let (warps, lane) = (slots.extent(0).expect_static(), lane_idx());
        let slots = slots.slice((.., .., thread_idx().x / threads, iteration % 2));
        let warp = thread_idx().x % threads / WARP_SIZE;
        match self.barriers {
            None => {
                if lane == 0 {
                    own.iter().enumerate().for_each(|(index, &it)| slots.set((warp, index), it));
                }
                sync_threads();
            }
            Some(barriers) => {
                let barrier = barriers.offset(iteration % 2);
                if thread_idx().x == 0 {
                    barrier.arrive_expect_tx(4 * warps * teams * own.len() as i64);
                }
                // What the warp sends tells the others that it has read the slots of its last row.
                sync_warp();
                if lane < blocks {
                    let place = warp + cluster_rank() * (threads / WARP_SIZE);
                    for (index, &number) in own.iter().enumerate() {
                        barrier.store_async(number, slots.pointer_to((place, index)), lane);
                    }
                }
                barrier.wait((iteration / 2 % 2).to(DType::U32));
            }
        }
        let lanes = warps.min(WARP_SIZE);
        let read = |part: i64| {
            (0..own.len()).map(|index| slots.at((lane % lanes + part * lanes, index))).collect()
        };
        reduction.merge(&(0..warps / lanes).map(read).collect::<Vec<_>>(), lanes)
    }
}
