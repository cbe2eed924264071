//! The open regions of the function that is being traced: how they nest, and how they end.

use ferrocute_ir::{Builder, Code, Diagnostic, Location, RegionId};

use crate::ensure;
use crate::trace::{Reserved, Stamp, Trace, try_with, with};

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

/// The most open regions. A loop has up to three blocks around it, for `return`, `break` and its
/// condition, and the innermost level may hold the branches of a predicated copy.
const MAX_REGIONS: usize = 4 * Builder::MAX_DEPTH + 8;

/// Refuses one more of the program's own branches or loops, if they nest as deep as they can.
pub(super) fn check_depth(trace: &mut Trace) {
    ensure!(
        trace.builder().branch_depth() < Builder::MAX_DEPTH,
        Limit,
        "run-time branches and loops nest more than {} deep",
        Builder::MAX_DEPTH
    );
}

/// A region that has been opened. Dropping it before it ends is an error of the trace.
pub(super) struct OpenRegion {
    function: Stamp,
    pub(super) region: RegionId,
    location: Location,
    reserved: Reserved,
    pub(super) is_ended: bool,
}

impl OpenRegion {
    pub(super) fn new(trace: &mut Trace, region: RegionId) -> Self {
        ensure!(
            trace.builder().depth() <= MAX_REGIONS,
            Limit,
            "run-time branches and loops, with the blocks that their exits leave, nest more than \
             {MAX_REGIONS} deep"
        );
        let (location, reserved) = (crate::line(), Reserved::so_far(trace));
        OpenRegion { function: trace.stamp(), region, location, reserved, is_ended: false }
    }

    /// Discards all that was traced since the region was opened, mistakes included.
    pub(super) fn abandon(mut self) {
        try_with(|trace| {
            self.builder(trace).abandon(self.region);
            self.reserved.restore(trace);
            trace.fault = None;
        });
        self.is_ended = true;
    }

    /// The builder, after checking that the region can be left from here.
    pub(super) fn builder<'t>(&self, trace: &'t mut Trace) -> &'t mut Builder {
        ensure!(
            trace.stamp() == self.function && trace.builder().is_open(self.region),
            Scope,
            "the branch or loop at {} is not around this code",
            self.location
        );
        trace.builder()
    }

    pub(super) fn is_innermost(&self) -> bool {
        with(|trace| self.builder(trace).region() == self.region)
    }

    /// The builder, after checking that the region can end here.
    pub(super) fn closing<'t>(&self, trace: &'t mut Trace) -> &'t mut Builder {
        let builder = self.builder(trace);
        ensure!(builder.region() == self.region, Scope, "an inner branch or loop was never ended");
        builder
    }
}

impl Drop for OpenRegion {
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
