//! The two passes over a row.

use ferrocute::prelude::*;

use super::{Places, Skeleton};
use crate::rows::Home;
use crate::rows::chunk::Chunk;
use crate::rows::merge::Summary;

/// One row, as a thread of its team sees it.
pub(in crate::rows) struct Row<'a> {
    pub(super) skeleton: &'a Skeleton<'a>,
    /// Which it is. A team that has run out of rows gets the last, with nothing inside.
    pub index: Int,
    pub(super) is_real: Pred,
    /// How many rows the team has had before.
    pub(super) turn: Int,
    /// For [`Home::Registers`], the thread's chunk of each input.
    pub(super) held: Vec<Vector>,
    /// The thread's place in the fringe, if there is one, and its element of each input there.
    pub(super) fringe: Option<(Chunk, Vec<Vector>)>,
    /// Its element of each of the job's vectors by row.
    pub numbers: Vec<Scalar>,
    pub(super) places: &'a Places,
}

impl Row<'_> {
    /// Whether both passes get the very same values, so that what both compute is computed once.
    pub fn is_in_registers(&self) -> bool {
        self.skeleton.plan.home == Home::Registers
    }

    /// Runs `write` in one thread of the team.
    pub fn once(&self, write: impl FnOnce()) {
        ferrocute::control::when(self.is_real & self.skeleton.member().equal(0), write);
    }

    /// A chunk's elements of one of the job's vectors by column, as `f32`.
    pub fn vector(&self, chunk: &Chunk, index: usize) -> Vector {
        match self.places.vectors.get(index) {
            Some(held) => held.slice((.., .., chunk.round)).load().to(DType::F32),
            None => chunk.read(self.skeleton.job.by_column[index]),
        }
    }

    /// A chunk, and its elements of each input as `f32`.
    fn read(&self, round: Int) -> (Chunk, Vec<Vector>) {
        let Skeleton { job, plan, .. } = self.skeleton;
        let chunk = self.skeleton.chunk((self.index, self.is_real), round);
        let slot = |shared: &Tensor| shared.slice((.., .., self.turn % plan.stages, round));
        let values = match plan.home {
            Home::Registers => self.held.clone(),
            Home::Shared => {
                self.places.shared.iter().map(|it| slot(it).load().to(DType::F32)).collect()
            }
            Home::Global => job.inputs.iter().map(|&input| chunk.read(input)).collect(),
        };
        (chunk, values)
    }

    /// The first pass: the summary of the whole row, from what `of_chunk` gives for each chunk.
    /// Every thread calls it, once.
    #[device]
    pub fn summarize(
        &self,
        summary: Summary,
        of_chunk: impl Fn(&Chunk, &[Vector]) -> Vec<Scalar>,
    ) -> Vec<Scalar> {
        let Skeleton { plan, rounds, .. } = *self.skeleton;
        if plan.home == Home::Shared {
            cp_async_wait(plan.stages - 1);
        }
        let of_round = |round: Int| {
            let (chunk, values) = self.read(round);
            of_chunk(&chunk, &values)
        };
        let mut own = summary.empty();
        match rounds.as_static() {
            Some(1) => own = of_round(0.into()),
            _ =>
            {
                #[unroll(never)]
                for round in 0..rounds {
                    own = summary.merge(&[own.clone(), of_round(round)], 1);
                }
            }
        }
        if let Some((chunk, values)) = &self.fringe {
            own = summary.merge(&[own, of_chunk(chunk, values)], 1);
        }
        self.places.exchange.merge(summary, own, self.turn)
    }

    /// The second pass: sets the row of `out` to what `of_chunk` gives for each chunk.
    #[device]
    pub fn write(&self, out: Tensor, of_chunk: impl Fn(&Chunk, &[Vector]) -> Vector) {
        if let Some((chunk, values)) = &self.fringe {
            chunk.write(out, of_chunk(chunk, values));
        }
        let rounds = self.skeleton.rounds;
        let write = |round: Int| {
            let (chunk, values) = self.read(round);
            chunk.write(out, of_chunk(&chunk, &values));
        };
        match rounds.as_static() {
            Some(1) => write(0.into()),
            _ => {
                // What was read last is the likeliest to be in a cache still.
                #[unroll(never)]
                for round in 0..rounds {
                    write(rounds - 1 - round);
                }
            }
        }
    }

    /// Adds a chunk's terms to the team's partial sums, if it has any.
    pub fn accumulate(&self, terms: &[Vector]) {
        for (sums, &term) in self.places.sums.iter().zip(terms) {
            sums.store(sums.load() + term);
        }
    }
}
