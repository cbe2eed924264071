//! The message for two accesses that nothing orders.

use super::clock::{AccessKind, AccessRecord, IN_FLIGHT};
use crate::context::Context;
use crate::error::{Error, ErrorKind};
use crate::exec::Fault;
use crate::exec::memory::SharedPlace;

fn noun(kind: AccessKind) -> &'static str {
    match kind {
        AccessKind::Read | AccessKind::AtomicRead => "read",
        AccessKind::Write => "write",
        AccessKind::AtomicWrite => "atomic write",
        AccessKind::Copy => "`cp.async`",
        AccessKind::BulkRead => "bulk copy's read",
        AccessKind::BulkWrite => "bulk copy",
        AccessKind::BulkReduce => "asynchronous reduction",
        AccessKind::Wgmma => "`wgmma`",
    }
}

/// The wait that ends an access, if the access is asynchronous and lacks no other order.
fn missing_wait(access: &AccessRecord) -> Option<&'static str> {
    Some(match access.kind {
        AccessKind::Copy if access.time == IN_FLIGHT => "that thread's `cp.async.wait_group`",
        AccessKind::Copy if access.agent != access.warp.into() => "a wait on its mbarrier",
        AccessKind::BulkWrite | AccessKind::BulkReduce => "a wait on its mbarrier",
        AccessKind::BulkRead => "the wait for that copy",
        AccessKind::Wgmma => "its `wgmma.wait_group`",
        _ => return None,
    })
}

/// An access that overlaps an `earlier` one at `place`, and is not ordered after it.
pub struct Conflict {
    access: AccessRecord,
    earlier: AccessRecord,
    place: SharedPlace,
}

#[cold]
#[inline(never)]
pub fn conflict(access: &AccessRecord, earlier: &AccessRecord, at: SharedPlace) -> Box<Conflict> {
    Box::new(Conflict { access: *access, earlier: *earlier, place: at })
}

#[cold]
pub fn report(Conflict { access, earlier, place }: &Conflict, context: &Context) -> Fault {
    let (warp, lane) = (usize::from(access.warp), access.first_lane());
    let memory = match warp / context.warps_per_block() == place.rank {
        true => "shared memory".to_owned(),
        false => format!("the shared memory of {}", context.block(place.rank)),
    };
    let this = format!("this {} at byte {} of {memory}", noun(access.kind), place.offset);
    let thread = context.thread(earlier.warp.into(), earlier.first_lane());
    let that = format!("the {} by {thread} at {}", noun(earlier.kind), context.line(earlier.pc));
    if let Some(wait) = missing_wait(earlier) {
        let message = format!("a missing wait: {this} overlaps {that}, and does not follow {wait}");
        return Fault { warp, lane, error: Error::new(ErrorKind::MissingWait, message) };
    }
    let cause = match earlier.kind {
        _ if earlier.warp == access.warp => "nothing synchronises these lanes in between",
        AccessKind::Copy => "no barrier follows that thread's wait",
        _ if matches!(access.kind, AccessKind::Copy | AccessKind::BulkWrite) => {
            "no barrier orders them, or that access lacks its wait for this copy"
        }
        _ => "no barrier orders them",
    };
    let error = Error::new(ErrorKind::Race, format!("a race: {this} and {that}; {cause}"));
    Fault { warp, lane, error }
}
