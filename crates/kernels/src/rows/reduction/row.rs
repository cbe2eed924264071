//! The two passes over a row.

use ferrocute::prelude::*;

use super::{RowReduction, ThreadState};
use crate::rows::Home;
use crate::rows::chunk::Chunk;
use crate::rows::merge::Reduction;

/// One row, as a thread of its team sees it.
pub(in crate::rows) struct Row<'a> {
    pub(super) kernel: &'a RowReduction<'a>,
    /// The row's index. A team that has run out of rows gets the last, with nothing inside.
    pub index: Int,
    pub(super) is_valid: Pred,
    /// How many rows the team has had before.
    pub(super) iteration: Int,
    /// For [`Home::Registers`], the thread's chunk of each input.
    pub(super) held: Vec<Vector>,
    /// The thread's peeled element, if the row's ends are peeled, and its value in each input.
    pub(super) peeled: Option<(Chunk, Vec<Vector>)>,
    /// Its element of each of the job's vectors by row.
    pub numbers: Vec<Scalar>,
    pub(super) state: &'a ThreadState,
}

impl Row<'_> {
    /// Whether both passes get the very same values, so that what both compute is computed once.
    pub fn is_in_registers(&self) -> bool {
        self.kernel.plan.home == Home::Registers
    }

    /// Whether this thread is the one that runs [`Row::once`].
    pub fn is_leader(&self) -> Pred {
        self.is_valid & self.kernel.member().equal(0)
    }

    /// Runs `write` in one thread of the team.
    pub fn once(&self, write: impl FnOnce()) {
        ferrocute::control::when(self.is_leader(), write);
    }

    /// A chunk's elements of one of the job's vectors by column, as `f32`.
    pub fn vector(&self, chunk: &Chunk, index: usize) -> Vector {
        match self.state.vectors.get(index) {
            Some(held) => held.slice((.., .., chunk.round)).load().to(DType::F32),
            None => chunk.read(self.kernel.job.by_column[index]),
        }
    }

    /// A chunk, and its elements of each input as `f32`.
    fn read(&self, round: Int) -> (Chunk, Vec<Vector>) {
        let RowReduction { job, plan, .. } = self.kernel;
        let chunk = self.kernel.chunk((self.index, self.is_valid), round);
        let slot = |shared: &Tensor| shared.slice((.., .., self.iteration % plan.stages, round));
        let values = match plan.home {
            Home::Registers => self.held.clone(),
            Home::Shared => {
                self.state.shared.iter().map(|it| slot(it).load().to(DType::F32)).collect()
            }
            Home::Global => job.inputs.iter().map(|&input| chunk.read(input)).collect(),
        };
        (chunk, values)
    }

    /// The first pass: the reduction of the whole row, from what `of_chunk` gives for each chunk.
    /// Every thread calls it, once.
    #[device]
    pub fn reduce_row(
        &self,
        reduction: Reduction,
        of_chunk: impl Fn(&Chunk, &[Vector]) -> Vec<Scalar>,
    ) -> Vec<Scalar> {
        let RowReduction { plan, rounds, .. } = *self.kernel;
        if plan.home == Home::Shared {
            cp_async_wait(plan.stages - 1);
        }
        let of_round = |round: Int| {
            let (chunk, values) = self.read(round);
            of_chunk(&chunk, &values)
        };
        let mut own = reduction.empty();
        if rounds.as_static() == Some(1) {
            own = of_round(0.into());
        } else {
            #[unroll(never)]
            for round in 0..rounds {
                own = reduction.merge(&[own.clone(), of_round(round)], 1);
            }
        }
        if let Some((chunk, values)) = &self.peeled {
            own = reduction.merge(&[own, of_chunk(chunk, values)], 1);
        }
        self.state.exchange.merge(reduction, own, self.iteration)
    }

    /// The second pass: sets the row of `out` to what `of_chunk` gives for each chunk.
    #[device]
    pub fn write(&self, out: Tensor, of_chunk: impl Fn(&Chunk, &[Vector]) -> Vector) {
        if let Some((chunk, values)) = &self.peeled {
            chunk.write(out, of_chunk(chunk, values));
        }
        let rounds = self.kernel.rounds;
        let write = |round: Int| {
            let (chunk, values) = self.read(round);
            chunk.write(out, of_chunk(&chunk, &values));
        };
        if rounds.as_static() == Some(1) {
            write(0.into());
        } else {
            // What was read last is the likeliest to be in a cache still.
            #[unroll(never)]
            for round in 0..rounds {
                write(rounds - 1 - round);
            }
        }
    }

    /// Adds a chunk's terms to the team's partial sums, if it has any.
    pub fn accumulate(&self, terms: &[Vector]) {
        for (sums, &term) in self.state.sums.iter().zip(terms) {
            sums.store(sums.load() + term);
        }
    }
}
