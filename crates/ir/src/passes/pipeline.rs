//! Software pipelining: splits a loop's body into a producer, which starts TMA loads, and a
//! consumer. [`replay`](super::replay) then runs the producer some iterations ahead.

use rustc_hash::FxHashMap;

use crate::{Builder, Function, Op, OpId, Operation, RegionId, Role, Value};

/// The sweeps over a body in which its carried values must settle on a side.
const MAX_SWEEPS: usize = 8;

/// The sides of a pipelined loop that an operation or a value depends on.
#[derive(Clone, Copy, Default, PartialEq)]
pub(super) struct Sides {
    pub(super) producer: bool,
    pub(super) consumer: bool,
}

impl Sides {
    fn or(self, other: Sides) -> Sides {
        let producer = self.producer || other.producer;
        Sides { producer, consumer: self.consumer || other.consumer }
    }
}

/// The sides of each operation of a body, and of each carried value. What depends on neither is
/// computed by both.
pub(super) struct Split {
    pub(super) operations: Vec<(OpId, Sides)>,
    pub(super) carried: Vec<Sides>,
}

impl Builder {
    /// Asks that the current [`Op::For`], which has been left, start its TMA loads this many
    /// iterations ahead. The caller vouches that its buffers have more stages than that.
    ///
    /// # Errors
    ///
    /// With the reason, if the loop cannot be split. It then stays as it is.
    pub fn prefetch(&mut self, stages: u16) -> Result<(), &'static str> {
        let body = self.region();
        Split::new(self.function(), body)?;
        self.function.prefetch_stages.push((body, stages));
        Ok(())
    }
}

impl Split {
    /// Splits the body of a `For` after its last TMA load, or gives the reason why it cannot.
    pub(super) fn new(function: &Function, body: RegionId) -> Result<Split, &'static str> {
        let all = &function[body].operations;
        let holds = |id: OpId, test: &dyn Fn(&Operation) -> bool| {
            test(&function[id])
                || function[id].op.regions().any(|it| function.find(it, &test).is_some())
        };
        let loads = |it: &Operation| it.op.is(Role::TmaLoad);
        let split =
            1 + all.iter().rposition(|&id| holds(id, &loads)).ok_or("it has no TMA load")?;
        if !all[split..].iter().any(|&id| holds(id, &|it| it.op.is(Role::PhaseWait))) {
            return Err("no wait for an mbarrier follows its last TMA load");
        }
        let is_foreign = |it: &Operation| {
            let is_control = it.op.regions().next().is_some();
            !it.op.is_pure() && !is_control && !it.op.is(Role::Producer)
        };
        if all[..split].iter().any(|&id| holds(id, &is_foreign)) {
            return Err("it does other work before its last TMA load");
        }
        let mut exits = 0;
        function.walk_regions(body, |region| {
            exits += usize::from(region.exit.as_ref().is_some_and(|it| it.target <= body));
        });
        let next = function[body].exit.as_ref().filter(|it| it.target == body && exits == 1);
        let next = &next.ok_or("it has a `break`, `continue` or `return`")?.values;

        let carried = &function[body].parameters[1..];
        let mut known = FxHashMap::<Value, Sides>::default();
        for _ in 0..MAX_SWEEPS {
            let mut operations = Vec::new();
            for (position, &id) in all.iter().enumerate() {
                let acts = holds(id, &|it| !it.op.is_pure() && it.op.regions().next().is_none());
                let is_slot = matches!(function[id].op, Op::SlotAddress(_));
                let producer = acts && position < split;
                let own = Sides { producer, consumer: (acts || is_slot) && !producer };
                let mut reads = Default::default();
                function.note_reads(id, &mut reads);
                let sides = reads.iter().filter_map(|it| known.get(it)).fold(own, |x, &y| x.or(y));
                if sides.producer && sides.consumer {
                    return Err("its loads and the rest of it need each other's results");
                }
                known.extend(function[id].results.iter().map(|&result| (result, sides)));
                operations.push((id, sides));
            }
            let of = |values: &[Value]| -> Vec<Sides> {
                values.iter().map(|it| known.get(it).copied().unwrap_or_default()).collect()
            };
            let (before, after) = (of(carried), of(next));
            if before == after {
                return Ok(Split { operations, carried: after });
            }
            known.extend(carried.iter().copied().zip(after));
        }
        Err("its carried values depend on each other over too many iterations")
    }
}
