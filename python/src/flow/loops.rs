//! `for` and `while`: whether a loop is recorded or unrolled, and where its exits lead.

use ferrocute::control::{is_reachable, when};
use ferrocute::promotion::dtype_of;
use ferrocute::{DType, Int, Number, ensure, refuse};
use ferrocute_ir::Unroll;
use pyo3::prelude::*;
use pyo3::types::PyIterator;

use super::frame::{BREAK, CONTINUE, Construct, Frame, Site, Variables, check_unguarded};
use super::loop_trace::{Counting, LoopTrace};
use super::merge::Merge;
use super::search::Root;
use super::truth::truth;
use crate::traced::{FromPython, Object, OrRaise, PyNumeric, ToPython, traced};

/// A `while` on a `const_expr`.
const STATIC: u32 = 8;
/// A `while` that is recorded even if its condition is static.
const RECORDED: u32 = 16;
/// A loop that carries exactly the variables that it assigns.
const FIXED: u32 = 32;

/// The most iterations that one call of a function unrolls.
const MAX_UNROLLED: usize = 1 << 17;

#[derive(Clone, Copy, PartialEq)]
enum Phase {
    Running,
    /// The condition of a `while` that was being recorded is static.
    Unrolling,
    /// A `while` that was being unrolled has come to depend on run-time values.
    Recording,
    Exhausted,
    Broken,
}

// The fields drop in order, inner region first.
pub(super) struct Loop {
    recording: Option<LoopTrace>,
    /// The blocks that are left by `continue` while unrolling, by a false condition, and by
    /// `break`.
    continuing: Option<Merge>,
    ending: Option<Merge>,
    breaking: Option<Merge>,
    /// How many paths `ending`, `breaking` and the function's own block had at the loop's start.
    paths: [usize; 3],
    items: Option<Py<PyIterator>>,
    pub(super) site: usize,
    flags: u32,
    phase: Phase,
    /// False once the function is past the body, perhaps in the `else`.
    pub(super) is_in_body: bool,
}

impl Loop {
    fn new(site: usize, flags: u32) -> Box<Self> {
        let (recording, continuing, ending, breaking, paths, items) = Default::default();
        let (phase, is_in_body) = (Phase::Running, true);
        Box::new(Loop {
            recording,
            continuing,
            ending,
            breaking,
            paths,
            items,
            site,
            flags,
            phase,
            is_in_body,
        })
    }

    /// Whether the tracer has no open region for it.
    pub(super) fn is_static(&self) -> bool {
        let blocks = [&self.continuing, &self.ending, &self.breaking];
        self.recording.is_none() && blocks.iter().all(|block| block.is_none())
    }

    /// Tells whether no `break` is known to have been taken.
    pub(super) fn is_unbroken(&self) -> bool {
        self.phase != Phase::Broken
    }

    pub(super) fn into_block(self) -> Option<Merge> {
        self.breaking
    }

    fn roots<'py>(&self, py: Python<'py>, variables: &Variables) -> Vec<Root<'py>> {
        let Site(_, _, uses, assigned, ..) = variables.site(py, self.site);
        variables.roots(&uses, Some(assigned))
    }

    /// Opens the blocks that these kinds of exit need.
    pub(super) fn prepare(&mut self, py: Python<'_>, variables: &Variables, exits: u32) {
        if self.flags & BREAK != 0 && self.breaking.is_none() {
            self.breaking = Some(Merge::block(self.roots(py, variables)));
        }
        if exits & CONTINUE != 0 && self.continuing.is_none() && self.recording.is_none() {
            let Site(_, _, uses, _, _, assigned) = variables.site(py, self.site);
            self.continuing = Some(Merge::block(variables.roots(&uses, Some(assigned))));
        }
    }

    /// A `break` or a `continue`. Tells whether it is static.
    pub(super) fn jump(&mut self, py: Python<'_>, kind: u32, is_guarded: bool) -> PyResult<bool> {
        let block = if kind == BREAK { &mut self.breaking } else { &mut self.continuing };
        if block.is_none() && self.recording.is_none() {
            if kind == BREAK {
                self.phase = Phase::Broken;
            }
            return Ok(true);
        }
        traced(py, || {
            check_unguarded(is_guarded);
            match (block, &mut self.recording) {
                (Some(block), _) => block.leave(py.None().bind(py)),
                (None, recording) => recording.iter_mut().for_each(|it| it.next(py)),
            }
            false
        })
    }

    fn path_counts(&self, frame: &Frame) -> [usize; 3] {
        [&self.ending, &self.breaking, &frame.returning]
            .map(|it| it.as_ref().map_or(0, Merge::path_count))
    }

    /// Forgets the exits of a discarded body.
    fn forget_paths(&mut self, frame: &mut Frame) {
        let blocks = [&mut self.ending, &mut self.breaking, &mut frame.returning];
        for (block, count) in blocks.into_iter().zip(self.paths) {
            block.iter_mut().for_each(|block| block.keep_paths(count));
        }
        frame.live = true;
    }

    /// Opens the blocks around a loop that depends on run-time values. It must be off the stack.
    fn surround(&mut self, py: Python<'_>, frame: &mut Frame, is_conditional: bool) {
        frame.prepare(py, frame.variables.site(py, self.site).0);
        self.prepare(py, &frame.variables, 0);
        if is_conditional && self.ending.is_none() {
            self.ending = Some(Merge::block(self.roots(py, &frame.variables)));
        }
    }

    /// Records the rest of the loop.
    fn record(&mut self, py: Python<'_>, frame: &mut Frame, counting: Option<Counting>) {
        self.surround(py, frame, counting.is_none());
        let (variables, is_fixed) = (&frame.variables, self.flags & FIXED != 0);
        let (assigned, key) = (variables.site(py, self.site).3, variables.site_key(py, self.site));
        self.recording =
            Some(LoopTrace::new(self.roots(py, variables), &assigned, key, counting, is_fixed));
        (self.paths, self.phase) = (self.path_counts(frame), Phase::Running);
    }

    /// Ends a pass, and tells whether another follows.
    fn advance(&mut self, py: Python<'_>, frame: &mut Frame) -> bool {
        if self.phase == Phase::Unrolling {
            self.recording.take().into_iter().for_each(|recording| recording.give_up(py));
            self.forget_paths(frame);
            let blocks = [self.ending.take(), self.breaking.take()];
            blocks.into_iter().flatten().for_each(Merge::abandon);
            (self.paths, self.phase) = (self.path_counts(frame), Phase::Running);
        }
        if let Some(block) = self.continuing.take() {
            frame.close(py, block);
        }
        let is_while = self.items.is_none() && self.flags & STATIC == 0;
        if self.recording.is_none() && is_while && frame.live {
            let has_left = self.phase == Phase::Running && self.path_counts(frame) != self.paths;
            if has_left || self.phase == Phase::Recording {
                self.flags |= RECORDED;
                self.record(py, frame, None);
            }
        }
        let Some(recording) = &mut self.recording else {
            return frame.live && self.phase == Phase::Running;
        };
        if recording.is_open() && recording.close(py, &|| frame.variables.everything(py)) {
            (self.recording, frame.live) = (None, is_reachable());
            return false;
        }
        let counter = recording.open(py, &|| frame.variables.everything(py));
        frame.item = counter.map(|counter| counter.into_python(py).unbind());
        self.forget_paths(frame);
        true
    }

    /// Leaves the body for good.
    fn conclude(&mut self, py: Python<'_>, frame: &mut Frame) -> PyResult<()> {
        if let Some(block) = self.ending.take() {
            traced(py, || frame.close(py, block))?;
        }
        self.is_in_body = false;
        Ok(())
    }
}

fn refuse_unrolling() -> ! {
    refuse!(Limit, "this function unrolls more than {MAX_UNROLLED} iterations";
        "loop over `range`, which is not unrolled while tracing")
}

/// [`Frame::again`]. The frame is not borrowed while an iterator runs, which may use it too.
pub(super) fn again(frame: &Bound<'_, Frame>, site: usize) -> PyResult<bool> {
    let py = frame.py();
    let mut current = frame.borrow_mut().take_loop(py, site)?;
    let is_plain = current.is_static() && (current.items.is_some() || current.flags & STATIC != 0);
    let mut goes_on = match is_plain {
        true => frame.borrow().live && current.phase == Phase::Running,
        false => traced(py, || current.advance(py, &mut frame.borrow_mut()))?,
    };
    if goes_on && let Some(items) = &current.items {
        let item = items.bind(py).clone().next().transpose()?;
        goes_on = item.is_some();
        frame.borrow_mut().item = item.map(Bound::unbind);
    }
    let frame = &mut *frame.borrow_mut();
    if !goes_on {
        current.conclude(py, frame)?;
    } else if current.recording.is_none() {
        frame.unrolled += 1;
        if frame.unrolled > MAX_UNROLLED {
            traced(py, || refuse_unrolling())?;
        }
    }
    frame.open.push((site, Construct::Loop(current)));
    Ok(goes_on)
}

impl Frame {
    fn take_loop(&mut self, py: Python<'_>, site: usize) -> PyResult<Box<Loop>> {
        match self.take(py, site)? {
            Construct::Loop(current) => Ok(current),
            _ => traced(py, || refuse!(Internal, "site {site} is no loop")),
        }
    }

    /// Ends a block at the end of its code.
    fn close(&mut self, py: Python<'_>, mut block: Merge) {
        block.end_arm(py.None().bind(py));
        block.finish(py, &|| self.variables.everything(py));
        self.live = is_reachable();
    }

    pub(super) fn start_unrolled(&mut self, site: usize, iterable: &Object<'_>) -> PyResult<()> {
        let py = iterable.py();
        let mut started = Loop::new(site, self.variables.site(py, site).1);
        started.items = Some(iterable.try_iter()?.unbind());
        let is_range = iterable.is_instance_of::<pyo3::types::PyRange>();
        if is_range
            && started.flags & BREAK == 0
            && !iterable.len().is_ok_and(|it| it <= MAX_UNROLLED)
        {
            traced(py, || refuse_unrolling())?;
        }
        self.open.push((site, Construct::Loop(started)));
        Ok(())
    }

    pub(super) fn start_counting(
        &mut self,
        site: usize,
        bounds: &[Object<'_>; 3],
        (unroll, prefetch_stages): (i32, u16),
    ) {
        let py = bounds[0].py();
        let Site(_, flags, _, _, counter, _) = self.variables.site(py, site);
        let numbers = bounds.each_ref().map(Number::from_python);
        let bounds @ [start, stop, step] = bounds.each_ref().map(Int::from_python);
        ensure!(step.as_static() != Some(0), Value, "the step of a range must not be zero");
        let is_rising = step.greater(0);
        let runs = (is_rising & start.less(stop) | !is_rising & start.greater(stop)).as_static();

        let mut started = Loop::new(site, flags);
        if runs == Some(false) && step.as_static().is_some() {
            (started.phase, started.flags) = (Phase::Exhausted, flags | STATIC);
        } else {
            let is_wide = |number: &Number| {
                !matches!(number, Number::Int(_)) && dtype_of(*number).bits() == 64
            };
            let dtype = match numbers.iter().any(is_wide) {
                true => Some(DType::I64),
                false => {
                    bounds.iter().all(|&it| dtype_of(it.into()) == DType::I32).then_some(DType::I32)
                }
            };
            let unroll = match unroll {
                1 => Unroll::Never,
                2.. => Unroll::By(unroll as u16),
                -1 if bounds.iter().all(|bound| bound.as_static().is_some()) => Unroll::Full,
                _ => Unroll::Auto,
            };
            let counting = Counting { bounds, dtype, unroll, prefetch_stages };
            // The counter is carried like any variable, so it needs a value before the loop.
            if let Some(cell) = self.variables.cells(py).get_item(counter).or_raise()
                && (runs == Some(true) || cell.getattr("cell_contents").is_err())
            {
                cell.setattr("cell_contents", counting.typed(start).into_python(py)).or_raise();
            }
            started.record(py, self, Some(counting));
        }
        self.open.push((site, Construct::Loop(started)));
    }

    pub(super) fn start_conditional(&mut self, py: Python<'_>, site: usize) {
        let mut started = Loop::new(site, self.variables.site(py, site).1);
        if !ferrocute::is_tracing() {
            started.flags |= STATIC;
        }
        if started.flags & STATIC == 0 {
            started.record(py, self, None);
        }
        self.open.push((site, Construct::Loop(started)));
    }

    pub(super) fn test_condition(&mut self, site: usize, condition: &Object<'_>) -> PyResult<bool> {
        let py = condition.py();
        let truth = truth(condition)?;
        let mut current = self.take_loop(py, site)?;
        // A typed condition may be true only because the first values' ranges prove it, as a
        // scheduler's is. Unrolling would then copy the body once for each tile.
        if matches!(truth, Ok(true))
            && current.recording.is_some()
            && condition.is_instance_of::<PyNumeric>()
        {
            current.flags |= RECORDED;
        }
        let runs = match truth {
            Ok(holds) if current.recording.is_none() => {
                current.phase = if holds { Phase::Running } else { Phase::Exhausted };
                holds
            }
            Ok(_) if current.flags & RECORDED == 0 => {
                current.phase = Phase::Unrolling;
                false
            }
            _ => traced(py, || {
                if current.recording.is_none() {
                    current.surround(py, self, true);
                    current.phase = Phase::Recording;
                }
                let ending = current.ending.as_mut().expect("a `while` has this block");
                let holds = truth.map_or_else(|holds| holds, Into::into);
                when(!holds, || ending.leave(py.None().bind(py)));
                !matches!(truth, Ok(false))
            })?,
        };
        self.open.push((site, Construct::Loop(current)));
        Ok(runs)
    }

    pub(super) fn recover(&mut self, py: Python<'_>, site: usize) -> bool {
        let Some(position) = self.open.iter().rposition(|(number, _)| *number == site) else {
            return false;
        };
        let counter = self.variables.site(py, site).4;
        let Construct::Loop(current) = &mut self.open[position].1 else { return false };
        let is_retried = current.recording.as_mut().is_some_and(|it| it.recover(py, &counter));
        if is_retried {
            self.open.truncate(position + 1);
        }
        is_retried
    }
}
