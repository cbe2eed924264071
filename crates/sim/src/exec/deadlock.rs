//! Says what each warp of a cluster waits for, when none can go on.

use super::cluster::Block;
use super::warp::Warp;
use super::{Fault, Machine};
use crate::error::{Error, ErrorKind};
use crate::program::{Mask, Op, Warpgroup, lanes};

/// What a warp's lanes wait for, each to follow "waits". `missing` threads have not come to the
/// cluster's barrier.
fn waits(machine: &Machine, block: &Block, warp: &Warp, missing: u32) -> Vec<String> {
    let (program, mut waits) = (machine.program, Vec::new());
    let line = |pc: u32| machine.observers.context.line(pc);
    if let Some(poll) = warp.poll {
        let (offset, line) = (poll.offset, line(poll.pc));
        let state = machine.memory.shared[warp.rank].mbarriers.get(&offset);
        let state = state.map(ToString::to_string).unwrap_or_default();
        waits.push(format!("({line}) for the mbarrier at byte {offset}, {state}"));
    }
    let mut rest = warp.parked;
    while let Some(lane) = lanes(rest).next() {
        let (here, line) = (warp.lanes_at(warp.pcs[lane], rest), line(warp.pcs[lane]));
        rest &= !here;
        waits.push(match warp.op(program, lane) {
            Op::Barrier(barrier) if warp.at_barrier => {
                let id = warp.registers[barrier.id][lane] as u32 as usize;
                let (arrived, all) = block.barriers.progress(id, &block.warps);
                format!("at barrier {id} ({line}), which {arrived} of {all} threads have reached")
            }
            Op::ClusterWait => format!(
                "at the cluster's barrier ({line}), which {missing} threads have not reached"
            ),
            Op::Warpgroup(Warpgroup::SetMaxRegisters { count, grows: true }) => format!(
                "({line}) for its warpgroup, or for others to give up enough for its {count} \
                 registers"
            ),
            Op::Warpgroup(_) => format!("for its warpgroup at {line}"),
            _ => format!("with lanes {here:#010x} for other lanes at {line}"),
        });
    }
    waits
}

/// The fault is placed at a wait on an mbarrier, if there is one.
pub fn describe(machine: &Machine, blocks: &mut [Block]) -> Fault {
    let missing = blocks.iter().flat_map(|block| &block.warps).map(|w| w.live & !w.arrived);
    let missing: u32 = missing.map(Mask::count_ones).sum();
    let mut message = String::from("deadlock");
    for (rank, block) in blocks.iter().enumerate() {
        let all = block.warps.iter().map(|warp| (warp.index, waits(machine, block, warp, missing)));
        let all: Vec<_> = all.collect();
        let place = if blocks.len() > 1 { format!(" of rank {rank}") } else { String::new() };
        for alike in all.chunk_by(|a, b| a.1 == b.1) {
            let (first, waits) = &alike[0];
            let (name, has, wait) = match first + alike.len() - 1 {
                last if last == *first => (format!("warp {first}{place}"), "has", "waits"),
                last => (format!("warps {first} to {last}{place}"), "have", "wait"),
            };
            message += &match &waits[..] {
                [] => format!("; {name} {has} ended"),
                waits => format!("; {name} {wait} {}", waits.join(", and ")),
            };
        }
    }
    let warps = blocks.iter_mut().flat_map(|block| &mut block.warps);
    let stuck = warps.filter(|warp| warp.live != 0).min_by_key(|warp| warp.poll.is_none());
    let (warp, lane) = stuck.map_or((0, 0), |warp| match warp.poll {
        Some(poll) => {
            warp.pcs[poll.lane] = poll.pc;
            (warp.id, poll.lane)
        }
        None => (warp.id, warp.live.trailing_zeros() as usize),
    });
    Fault { warp, lane, error: Error::new(ErrorKind::Deadlock, message) }
}
