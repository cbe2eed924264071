//! Run-time branches and loops, on flat lists of values. Both faces build on these.
//!
//! A face flattens the variables that a construct may change into [`Leaf`]s, hands them over at
//! each exit, and rebuilds the variables from what comes back.

mod carry;
mod join;
mod repeat;

use ferrocute_ir::{Builder, Code, Diagnostic, Location, RegionId};

pub use self::carry::{Carry, Parts};
pub use self::join::{Exit, Join};
pub use self::repeat::Repeat;
use crate::trace::{Reserved, Stamp, Trace, try_with, with};
use crate::{Int, Pred, Scalar, ensure};

/// One value that passes through a branch or loop.
#[derive(Clone, Copy, Debug)]
#[non_exhaustive]
pub enum Leaf {
    /// A scalar, which keeps its type.
    Scalar(Scalar),
    /// An exact integer.
    Int(Int),
    /// An integer of a layout. It can differ between branches, but not between iterations.
    Extent(Int),
    /// An address, and the alignment that a loop must keep.
    Address(Scalar, u64),
}

impl Leaf {
    /// The value, in the type that it has now.
    pub fn scalar(self) -> Scalar {
        match self {
            Leaf::Scalar(scalar) | Leaf::Address(scalar, _) => scalar,
            Leaf::Int(int) | Leaf::Extent(int) => int.stored(),
        }
    }

    /// The same kind of leaf with another value.
    fn holding(self, scalar: Scalar) -> Leaf {
        match self {
            Leaf::Scalar(_) => Leaf::Scalar(scalar),
            Leaf::Address(_, alignment) => Leaf::Address(scalar, alignment),
            Leaf::Int(_) => Leaf::Int(scalar.to_int()),
            Leaf::Extent(_) => Leaf::Extent(scalar.to_int()),
        }
    }

    fn is_exact(self) -> bool {
        matches!(self, Leaf::Int(_) | Leaf::Extent(_))
    }
}

/// Whether control can get to the code that is being traced. Code after an exit is dropped.
pub fn is_reachable() -> bool {
    with(|trace| trace.builder().is_reachable())
}

/// How many run-time branches and loops are around the code that is being traced.
pub fn depth() -> usize {
    with(|trace| trace.builder().depth())
}

/// Records that the thread, or the call of the host function, ends here.
pub fn end_function() {
    with(|trace| {
        let body = trace.builder().function().body();
        trace.builder().leave(body, &[]);
    });
}

/// Runs `then` where a condition holds. It must change no variable of the caller's.
pub fn when(condition: impl Into<Pred>, then: impl FnOnce()) {
    either(condition.into(), then, || {});
}

/// Runs one of two closures, which must change no variable of the caller's.
pub(crate) fn either(condition: Pred, then: impl FnOnce(), otherwise: impl FnOnce()) {
    match condition.as_static() {
        Some(true) => then(),
        Some(false) => otherwise(),
        None => {
            let mut join = Join::uncounted_branch(condition);
            then();
            join.otherwise();
            otherwise();
            join.finish(Vec::new());
        }
    }
}

/// Records a loop from 0 to `count`. `body` must change no variable of the caller's.
pub(crate) fn for_each(count: Int, body: impl FnOnce(Int)) {
    let (repeat, index, _) = Repeat::range([0.into(), count, 1.into()], Default::default(), &[]);
    body(index);
    repeat.next(&[]);
    repeat.finish();
}

/// The most open regions. A loop has up to three blocks around it, for `return`, `break` and its
/// condition, and the innermost level may hold the branches of a predicated copy.
const MAX_REGIONS: usize = 4 * Builder::MAX_DEPTH + 8;

/// Refuses one more of the program's own branches or loops, if they nest as deep as they can.
fn check_depth(trace: &mut Trace) {
    ensure!(
        trace.builder().branch_depth() < Builder::MAX_DEPTH,
        Limit,
        "run-time branches and loops nest more than {} deep",
        Builder::MAX_DEPTH
    );
}

/// A region that has been opened. Dropping it before it ends spoils the trace.
struct Open {
    function: Stamp,
    region: RegionId,
    location: Location,
    reserved: Reserved,
    is_ended: bool,
}

impl Open {
    fn new(trace: &mut Trace, region: RegionId) -> Self {
        ensure!(
            trace.builder().depth() <= MAX_REGIONS,
            Limit,
            "run-time branches and loops, with the blocks that their exits leave, nest more than \
             {MAX_REGIONS} deep"
        );
        let (location, reserved) = (crate::line(), Reserved::so_far(trace));
        Open { function: trace.stamp(), region, location, reserved, is_ended: false }
    }

    /// Discards all that was traced since the region was opened, mistakes included.
    fn abandon(mut self) {
        try_with(|trace| {
            self.builder(trace).abandon(self.region);
            self.reserved.restore(trace);
            trace.fault = None;
        });
        self.is_ended = true;
    }

    /// The builder, after checking that the region can be left from here.
    fn builder<'t>(&self, trace: &'t mut Trace) -> &'t mut Builder {
        ensure!(
            trace.stamp() == self.function && trace.builder().is_open(self.region),
            Scope,
            "the branch or loop at {} is not around this code",
            self.location
        );
        trace.builder()
    }

    fn is_innermost(&self) -> bool {
        with(|trace| self.builder(trace).region() == self.region)
    }

    /// The builder, after checking that the region can end here.
    fn closing<'t>(&self, trace: &'t mut Trace) -> &'t mut Builder {
        let builder = self.builder(trace);
        ensure!(builder.region() == self.region, Scope, "an inner branch or loop was never ended");
        builder
    }
}

impl Drop for Open {
    fn drop(&mut self) {
        if !self.is_ended {
            let message = "tracing left this run-time branch or loop before its end";
            let help = "inside one, an exit must be a `break`, a `continue` or a kernel's `return` \
                        that stands as a statement of an `if`, and no error can be caught";
            let fault = Diagnostic::new(Code::Scope, message).at(self.location).with_help(help);
            // A Python traceback can keep a region until some later trace.
            try_with(|trace| {
                if trace.stamp() == self.function && trace.builder().is_open(self.region) {
                    trace.fault.get_or_insert(fault);
                }
            });
        }
    }
}
