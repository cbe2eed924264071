//! Copies between tensors by ordinary loads and stores.

use super::addresses::Run;
use super::aligned::if_aligned;
use super::{Addresses, narrowed};
use crate::control::{either, for_each, when};
use crate::gpu::CacheHints;
use crate::trace::with;
use crate::{Int, Memory, Pred, Scalar, Tensor, ensure};

/// A copy reads this many accesses ahead of its writes at most, which bounds its registers.
const RUNS_AT_ONCE: usize = 16;

/// The options of a copy.
#[derive(Clone, Copy, Default)]
pub(crate) struct Transfer {
    pub(crate) hints: CacheHints,
    /// The width that the author asked for, or zero.
    pub(crate) atom_bits: u32,
}

impl Transfer {
    /// Copies elements by index, in a loop if the tensors are large or not static.
    pub(crate) fn copy(self, source: Tensor, destination: Tensor) {
        let Some(mode) = destination.loop_mode().filter(|_| source.loop_mode().is_some()) else {
            return self.unrolled(source, destination, None);
        };
        // Tensors whose modes match are cut alike, so that the inner ones can stay vectors.
        let is_congruent = destination.shape().to_string() == source.shape().to_string();
        crate::require(
            destination.size().equal(source.size()),
            "a copy has {} elements to read and {} to write",
            &[source.size(), destination.size()],
        );
        if !is_congruent {
            return for_each(source.size(), |index| self.one(source, destination, index));
        }
        for (from, to) in source.shape().leaves().zip(destination.shape().leaves()) {
            crate::require(
                from.equal(*to),
                "a copy reads a mode of {} and writes one of {}",
                &[*from, *to],
            );
        }
        for_each(destination.extent(mode), |index| {
            self.copy(source.at_mode(mode, index), destination.at_mode(mode, index));
        });
    }

    /// Copies the element with an index.
    fn one(self, source: Tensor, destination: Tensor, index: Int) {
        let value = source.element(index).load_with(self.hints);
        destination.element(index).store_with(self.hints, value);
    }

    /// Copies elements by index, with no loop. Under a mask, it copies those that are wanted.
    pub(crate) fn unrolled(self, source: Tensor, destination: Tensor, mask: Option<&[Pred]>) {
        ensure!(source.dtype() == destination.dtype(), Type,
            "{source} cannot be copied to {destination}";
            "load it, convert it with `to`, and store that");
        // An inner function may read memory that is only there for the elements that are wanted.
        if let Some(mask) =
            mask.filter(|_| [source, destination].iter().any(|it| it.iterator().calls_function()))
        {
            let sizes = [source, destination].map(|it| it.size().as_static());
            ensure!(
                sizes == [Some(mask.len() as i64); 2],
                Layout,
                "a mask of {} values does not fit both {source} and {destination}",
                mask.len()
            );
            for (index, &holds) in mask.iter().enumerate() {
                when(holds, || self.one(source, destination, index.into()));
            }
            return;
        }
        let [from, to] = [source, destination].map(|it| Addresses::of(it).with_hints(self.hints));
        let size = from.all.len();
        ensure!(
            size == to.all.len(),
            Layout,
            "a copy has {size} elements to read from {source} and {} to write to {destination}",
            to.all.len()
        );
        narrowed::check(source, &from, self.atom_bits, "reads");
        narrowed::check(destination, &to, self.atom_bits, "writes");
        let Some(mask) = mask else { return move_all(&from, &to) };
        ensure!(
            mask.len() == size,
            Layout,
            "a mask of {} values does not fit {source}",
            mask.len()
        );
        let is_load = to.memory == Memory::Register;
        let other = if is_load { &from } else { &to };
        let has_registers = is_load || from.memory == Memory::Register;
        let Some((aligned, holds)) = has_registers.then(|| if_aligned(other, mask)).flatten()
        else {
            return move_masked(&from, &to, mask);
        };
        let (wide_from, wide_to) = if is_load { (&aligned, &to) } else { (&from, &aligned) };
        either(holds, || move_all(wide_from, wide_to), || move_masked(&from, &to, mask));
    }
}

/// The runs of the side that is not in registers.
fn runs(from: &Addresses, to: &Addresses) -> Vec<Run> {
    let leader = if from.memory == Memory::Register { to } else { from };
    with(|trace| leader.runs(trace.builder(), (0..from.all.len()).collect()))
}

fn move_some(from: &Addresses, to: &Addresses, indices: &[usize]) {
    with(|trace| {
        let values = from.read(trace, indices);
        to.write(trace, indices, &values);
    });
}

fn move_all(from: &Addresses, to: &Addresses) {
    runs(from, to).chunks(RUNS_AT_ONCE).for_each(|runs| move_some(from, to, &runs.concat()));
}

/// A run is one access if all of it is wanted, and else an access for each element that is. The
/// passes drop the second form where the mask is uniform.
fn move_masked(from: &Addresses, to: &Addresses, mask: &[Pred]) {
    for run in runs(from, to) {
        let first = Scalar::from(mask[run[0]]);
        let is_uniform = run.iter().all(|&index| first.is_same(mask[index].into()));
        let all = run.iter().fold(Pred::from(true), |all, &index| all & mask[index]);
        let apart = run.iter().filter(|_| !is_uniform);
        either(
            all,
            || move_some(from, to, &run),
            || apart.for_each(|&index| when(mask[index], || move_some(from, to, &[index]))),
        );
    }
}
