//! Run-time loops, and the values that they carry from one iteration to the next.

use ferrocute_ir::{BinaryOp, DType, Facts, RegionId, Unroll, Value, Values};

use super::leaf::Leaf;
use super::region::{OpenRegion, check_depth, is_reachable};
use super::require::require;
use crate::trace::{Trace, with};
use crate::value::width;
use crate::{Int, Scalar, ensure};

/// An open loop. Its body is traced once.
pub struct Repeat {
    open: OpenRegion,
    /// The leaves as they were before the loop.
    initial: Vec<Leaf>,
}

impl Repeat {
    /// Opens a loop from `start` up to or down to `stop`, which is left out, in steps that are not
    /// zero. Gives the counter and the leaves as an iteration sees them.
    pub fn range(bounds: [Int; 3], unroll: Unroll, initial: &[Leaf]) -> (Repeat, Int, Vec<Leaf>) {
        let [start, stop, step] = bounds;
        require(step.not_equal(0), "the step of a loop must not be zero", &[]);
        let [first, last, stride] = bounds.map(|bound| bound.stored().facts());
        let past = Facts::exact(BinaryOp::Add, &last, &Facts::exactly(stride.max - 1));
        if stride.min <= 0 {
            let is_rising = step.greater(0);
            let [distance, stride] = [stop - start, step].map(|x| is_rising.select(x, -x).to_int());
            let count = distance.max(0).ceil_div(stride.max(1));
            let (repeat, index, leaves) =
                Repeat::range([0.into(), count, 1.into()], unroll, initial);
            return (repeat, start + index * step, leaves);
        }
        // A step past the last iteration may leave `i32`, and still fit `u32`.
        let is_unsigned = [first, last, stride, past].iter().all(|it| it.fits(DType::U32));
        let dtype = match width([first, last, stride, past]) {
            DType::I64 if is_unsigned => DType::U32,
            dtype => dtype,
        };
        let bounds = bounds.map(|bound| bound.to(dtype));
        let (repeat, mut parameters) = Repeat::open(initial, |trace, initial| {
            let bounds = bounds.map(|bound| trace.value(bound));
            trace.builder().begin_for(bounds, initial, unroll)
        });
        let counter = parameters.remove(0).to_int().to_scalar().to_int();
        let leaves = repeat.leaves(parameters);
        (repeat, counter, leaves)
    }

    /// Opens a loop that ends only when a [`Join`](super::Join) around it is left.
    pub fn forever(initial: &[Leaf]) -> (Repeat, Vec<Leaf>) {
        let (repeat, parameters) =
            Repeat::open(initial, |trace, initial| trace.builder().begin_loop(initial));
        let leaves = repeat.leaves(parameters);
        (repeat, leaves)
    }

    fn open(
        initial: &[Leaf],
        begin: impl FnOnce(&mut Trace, &[Value]) -> (RegionId, Values),
    ) -> (Repeat, Vec<Scalar>) {
        let scalars = carried(initial);
        with(|trace| {
            check_depth(trace);
            let values = trace.values(&scalars);
            let (region, parameters) = begin(trace, &values);
            let leaves = initial.iter().filter(|leaf| !matches!(leaf, Leaf::Extent(_)));
            for (leaf, &parameter) in leaves.zip(&parameters[parameters.len() - values.len()..]) {
                if let Leaf::Address(address, alignment) = *leaf {
                    let facts = Facts::multiple_of(address.dtype(), alignment);
                    trace.builder().promise(parameter, facts);
                }
            }
            let repeat = Repeat { open: OpenRegion::new(trace, region), initial: initial.to_vec() };
            (repeat, trace.scalars(parameters))
        })
    }

    /// Jumps from here to the next iteration, with these values.
    pub fn next(&self, leaves: &[Leaf]) {
        if !is_reachable() {
            return;
        }
        ensure!(
            leaves.len() == self.initial.len(),
            Type,
            "a loop changes how many values it carries"
        );
        for (before, after) in self.initial.iter().zip(leaves) {
            check_carried(*before, *after);
        }
        let scalars = carried(leaves);
        with(|trace| {
            let values = trace.values(&scalars);
            self.open.builder(trace).leave(self.open.region, &values);
        });
    }

    /// After [`Repeat::next`], asks that a loop over a range start its TMA loads this many
    /// iterations ahead. Its buffers must have more stages than that. It warns if it cannot.
    pub fn prefetch(&self, stages: u16) {
        if let Err(reason) = with(|trace| self.open.builder(trace).prefetch(stages)) {
            crate::warn(format!("this loop is not pipelined by `prefetch_stages`, since {reason}"));
        }
    }

    /// Whether no run-time branch or loop has been opened inside.
    pub fn is_innermost(&self) -> bool {
        self.open.is_innermost()
    }

    /// Discards the loop and all that was traced in it, so that it can be traced again with other
    /// leaves. The exits that were taken from it are void.
    pub fn abandon(self) {
        self.open.abandon();
    }

    /// Ends the loop, after [`Repeat::next`], and gives the leaves that follow it.
    pub fn finish(mut self) -> Vec<Leaf> {
        let results = with(|trace| {
            let results = self.open.closing(trace).end();
            trace.scalars(results)
        });
        self.open.is_ended = true;
        self.leaves(results)
    }

    /// The leaves with these carried values. Past an endless loop there are none.
    fn leaves(&self, carried: Vec<Scalar>) -> Vec<Leaf> {
        let mut carried = carried.into_iter();
        let leaves = self.initial.iter().map(|&leaf| match leaf {
            Leaf::Extent(_) => leaf,
            _ => carried.next().map_or(leaf, |scalar| leaf.with_value(scalar)),
        });
        leaves.collect()
    }
}

/// The range of a carried integer is not known before the body is traced, so it has 64 bits.
fn carried(leaves: &[Leaf]) -> Vec<Scalar> {
    let scalars = leaves.iter().filter_map(|leaf| match *leaf {
        Leaf::Extent(_) => None,
        Leaf::Int(int) => Some(int.to(DType::I64)),
        Leaf::Scalar(scalar) | Leaf::Address(scalar, _) => Some(scalar),
    });
    scalars.collect()
}

fn check_carried(before: Leaf, after: Leaf) {
    let (old, new) = (before.scalar(), after.scalar());
    match before {
        Leaf::Extent(_) => ensure!(old.is_same(new), Layout,
            "a layout changes from one iteration to the next";
            "make the tensor anew in each iteration, from the loop's counter"),
        Leaf::Address(_, alignment) => ensure!(new.facts().is_multiple_of(alignment), Value,
            "a pointer enters this loop aligned to {alignment} bytes, and an iteration may \
             lose that";
            "start it with the alignment that every step keeps, with `assume_aligned`"),
        Leaf::Scalar(_) => ensure!(old.dtype() == new.dtype(), Type,
            "a value enters this loop as {} and ends an iteration as {}", old.dtype(), new.dtype();
            "give it one type, with `to`"),
        Leaf::Int(_) => {}
    }
}

/// Records a loop from 0 to `count`. `body` must change no variable of the caller's.
pub(crate) fn for_each(count: Int, body: impl FnOnce(Int)) {
    let (repeat, index, _) = Repeat::range([0.into(), count, 1.into()], Default::default(), &[]);
    body(index);
    repeat.next(&[]);
    repeat.finish();
}
