//! Finds accesses to global memory that fall between the elements of a strided tensor.

use super::{Context, Event, Execution, Observer, Outcome};
use crate::program::{Op, lanes};

#[derive(Default)]
pub struct TensorGaps;

impl Observer for TensorGaps {
    #[inline(always)]
    fn observe(&mut self, event: &Event, _: &Context) -> Outcome {
        match *event {
            Event::Execute(at, op) if at.memory.global.has_gaps => check(at, op),
            _ => Ok(()),
        }
    }
}

fn check(at: &Execution, op: &Op) -> Outcome {
    for lane in lanes(at.active) {
        let (address, bytes, writes) = match op {
            Op::CopyAsync(copy) => (&copy.from, at.warp.copied_bytes(copy, lane), false),
            _ if let Some((it, writes)) = op.transfer() => (&it.address, it.bytes(), writes),
            _ => break,
        };
        if bytes > 0 {
            let checked = at.memory.check_gaps(at.warp.access(address, lane, 1), bytes, writes);
            checked.map_err(|error| at.warp.fault(lane, error))?;
        }
    }
    Ok(())
}
