//! Run-time loops, with the Python state that they carry.
//!
//! What a body changes is known only after it has run. So a loop starts from a guess, compares the
//! state after the body with the state before, and traces the body again until they agree. The
//! usual guess, the variables that the body assigns, is usually right.

use ferrocute::control::{Leaf, Repeat, is_reachable};
use ferrocute::{DType, Int, Location, Number, ensure, line, set_line};
use ferrocute_ir::Unroll;
use pyo3::prelude::*;
use pyo3::types::PyTuple;
use rustc_hash::FxHashSet;

use super::aliases::{LiveRoots, check_frozen, find_aliased, freeze, frozen_count, unfreeze};
use super::calls;
use super::container::{Container, Id, Kind, id_of};
use super::heap::Heap;
use super::passes::{self, LoopMemo, LoopMemos};
use super::plan::{Place, Plan};
use super::search::Root;
use super::tree_def::{Item, TreeDef, View, is_equal, is_static};
use crate::traced::{Object, OrRaise, as_number};

/// How often the body of one loop is traced at most.
const MAX_ATTEMPTS: u32 = 100;

/// Stands for an entry of a container in every call of a function: the addresses of the variable's
/// name and of the container's class, and the entry's position. It only guides guesses.
type EntryKey = (usize, usize, usize);

/// What was learnt about one loop of the source. A loop around it may have it traced again.
#[derive(Clone, Default)]
pub(super) struct Hint {
    guesses: FxHashSet<EntryKey>,
    has_failed: bool,
}

/// The counting of a `for`.
#[derive(Clone, Copy)]
pub(super) struct Counting {
    pub(super) bounds: [Int; 3],
    /// The counter's type, unless it is an exact integer.
    pub(super) dtype: Option<DType>,
    pub(super) unroll: Unroll,
    /// How many iterations ahead its TMA loads start.
    pub(super) prefetch_stages: u16,
}

impl Counting {
    pub(super) fn typed(self, counter: Int) -> Number {
        self.dtype.map_or(counter.into(), |dtype| counter.to(dtype).into())
    }
}

/// One tracing of the body.
struct Attempt {
    repeat: Repeat,
    initial: Vec<Leaf>,
    /// The state as the body found it, and then at each jump to the next iteration.
    states: Vec<Heap>,
    /// The objects that were frozen for the body, and how many were frozen before them.
    frozen: FxHashSet<Id>,
    frozen_before: usize,
    /// Its depth among the open [`passes`].
    depth: usize,
}

pub(super) struct LoopTrace {
    attempt: Option<Attempt>,
    attempts: u32,
    /// Identifies the loop in the source.
    site: usize,
    line: Location,
    counting: Option<Counting>,
    before: Heap,
    hint: Hint,
    plan: Plan,
    /// What the loops inside found out in the last attempt.
    inner: LoopMemos,
    /// Whether the guess must stand, right or wrong.
    is_fixed: bool,
}

impl LoopTrace {
    /// Prepares a loop that assigns to these variables.
    pub(super) fn new(
        roots: Vec<Root<'_>>,
        assigned: &Bound<'_, PyTuple>,
        site: usize,
        counting: Option<Counting>,
        is_fixed: bool,
    ) -> Self {
        let hint = calls::hint(site).filter(|_| !is_fixed).unwrap_or_else(|| Hint {
            guesses: assigned.iter().map(|name| (name.as_ptr() as usize, 0, 0)).collect(),
            has_failed: false,
        });
        let (before, plan, line) = (Heap::reachable(roots), Plan::default(), line());
        let LoopMemo { saved, inner } = passes::recall(site);
        let mut recording = LoopTrace {
            attempt: None,
            attempts: 0,
            site,
            line,
            counting,
            before,
            hint,
            plan,
            inner,
            is_fixed,
        };
        let (py, saved) = (assigned.py(), saved.filter(|_| !is_fixed));
        match saved.and_then(|it| Plan::from_saved(py, &it, &recording.before)) {
            Some(plan) => recording.plan = plan,
            None => recording.guess(py),
        }
        recording
    }

    /// Makes the plan from the guesses alone.
    fn guess(&mut self, py: Python<'_>) {
        let places = self.before.containers.iter().filter_map(|container| {
            let guess = |index: usize| {
                let value = container.entries[index].1.bind(py);
                (self.is_fixed || self.hint.guesses.contains(&entry_key(py, container, index)))
                    .then(|| TreeDef::guess(value, 0))?
            };
            (0..container.entries.len()).find_map(guess)?;
            let items = container.entries.iter().enumerate().map(|(index, (key, value))| Item {
                key: key.as_ref().map(|key| key.clone_ref(py)),
                tree_def: guess(index).unwrap_or_else(|| TreeDef::Same(value.clone_ref(py))),
            });
            Some(Place { container: container.clone(), items: items.collect() })
        });
        self.plan = Plan::of_places(places.collect());
    }

    /// Each entry that the plan carries, with its value before the loop.
    fn carried<'a, 'py>(
        &'a self,
        py: Python<'py>,
    ) -> impl Iterator<Item = (&'a Container, usize, &'a Item, Object<'py>)> {
        self.plan.places.iter().flat_map(move |Place { container, items }| {
            let items =
                items.iter().enumerate().filter(|it| !matches!(it.1.tree_def, TreeDef::Same(_)));
            items.filter_map(move |(index, item)| {
                Some((&**container, index, item, container.get(py, item.key.as_ref(), index)?))
            })
        })
    }

    pub(super) fn is_open(&self) -> bool {
        self.attempt.is_some()
    }

    /// Opens the body, and gives the counter of a `for`.
    pub(super) fn open<'py>(
        &mut self,
        py: Python<'py>,
        live_roots: LiveRoots<'_, 'py>,
    ) -> Option<Number> {
        set_line(self.line);
        self.attempts += 1;
        ensure!(self.attempts <= MAX_ATTEMPTS, Limit,
            "what this loop changes is not settled after tracing it {MAX_ATTEMPTS} times";
            "give the numbers that it changes their types before it, as in `Int32(0)`");
        let view = View { before: &self.before, changes: &Heap::default() };
        let initial = self.plan.leaves(py, view, None, true).expect("each plan covers the start");
        let (repeat, counter, leaves) = match self.counting {
            Some(counting) => {
                let (repeat, counter, leaves) =
                    Repeat::range(counting.bounds, counting.unroll, &initial);
                (repeat, Some(counting.typed(counter)), leaves)
            }
            None => {
                let (repeat, leaves) = Repeat::forever(&initial);
                (repeat, None, leaves)
            }
        };
        calls::open_loop(self.attempts > 1);
        let (copies, frozen_before) = (self.plan.install(py, leaves).copies, frozen_count());
        let frozen = freeze(&copies, &find_aliased(&copies, live_roots));
        let depth = passes::open(std::mem::take(&mut self.inner));
        let states = vec![self.before.changes(py, None)];
        self.attempt = Some(Attempt { repeat, initial, states, frozen, frozen_before, depth });
        counter
    }

    /// Jumps from here to the next iteration.
    pub(super) fn next(&mut self, py: Python<'_>) {
        let Some(attempt) = self.attempt.as_mut().filter(|_| is_reachable()) else { return };
        let changes = self.before.changes(py, None);
        let leaves =
            self.plan.leaves(py, View { before: &self.before, changes: &changes }, None, true);
        // A state that does not follow the plan makes `close` discard this attempt.
        attempt.repeat.next(leaves.as_ref().unwrap_or(&attempt.initial));
        attempt.states.push(changes);
    }

    /// Ends the body. Gives false if it was discarded and must be traced again.
    pub(super) fn close<'py>(&mut self, py: Python<'py>, live_roots: LiveRoots<'_, 'py>) -> bool {
        set_line(self.line);
        self.next(py);
        if !self.is_fixed && self.drop_wrong_guesses(py) {
            self.abandon(py);
            self.guess(py);
            return false;
        }
        let depth = self.attempt.as_ref().expect("the body is open").depth;
        let Some(inner) = passes::close(depth) else {
            self.abandon(py);
            return false;
        };
        self.inner = inner;
        let unchanged = Heap::default();
        let states = self.attempt.iter().flat_map(|attempt| &attempt.states);
        let views = [&unchanged].into_iter().chain(states);
        let views: Vec<_> = views.map(|changes| View { before: &self.before, changes }).collect();
        let plan = Plan::new(py, &views, &[], false);
        let is_settled = plan.is_like(&self.plan);
        self.plan = plan;
        let Some(is_aliased) = is_settled.then(|| self.find_aliased(py, live_roots)).flatten()
        else {
            self.abandon(py);
            return false;
        };
        let carried = self.carried(py).filter(|(_, _, item, old)| {
            matches!(item.tree_def, TreeDef::Number(..))
                || TreeDef::guess(old, 0).is_some_and(|guess| guess.is_like(&item.tree_def))
        });
        let guesses =
            carried.map(|(container, index, ..)| entry_key(py, container, index)).collect();
        self.hint = Hint { guesses, has_failed: false };
        calls::set_hint(self.site, self.hint.clone());
        calls::close_loop(self.attempts > 1);

        let Attempt { repeat, .. } = self.attempt.take().expect("the body is open");
        if let Some(Counting { prefetch_stages: stages @ 1.., .. }) = self.counting {
            set_line(self.line);
            repeat.prefetch(stages);
        }
        let leaves = repeat.finish();
        self.before.restore(py);
        freeze(&self.plan.install(py, leaves).copies, &is_aliased);
        check_frozen(py).or_raise();
        let saved = Some(std::mem::take(&mut self.plan).save(&self.before));
        passes::keep(self.site, LoopMemo { saved, inner: std::mem::take(&mut self.inner) });
        true
    }

    /// Tells which of the plan's copies have an alias after the loop. Gives `None` if the body must
    /// be traced again, since it was free to change an object that has one in a later iteration.
    fn find_aliased<'py>(
        &self,
        py: Python<'py>,
        live_roots: LiveRoots<'_, 'py>,
    ) -> Option<Vec<bool>> {
        let Attempt { initial, states, frozen, .. } = self.attempt.as_ref()?;
        if !self.plan.has_copies() {
            return Some(Vec::new());
        }
        self.before.restore(py);
        let copies = self.plan.install(py, initial.clone()).copies;
        let is_aliased = find_aliased(&copies, live_roots);
        let start = View { before: &self.before, changes: &states[0] };
        let aliased = copies.iter().zip(&is_aliased).filter(|it| *it.1);
        let mut originals = aliased.flat_map(|it| &it.0.originals).map(id_of);
        originals.all(|id| frozen.contains(&id) || start.get(id).is_none()).then_some(is_aliased)
    }

    /// Stops guessing what the body turned out to leave alone, and tells whether there was any.
    fn drop_wrong_guesses(&mut self, py: Python<'_>) -> bool {
        let states = self.attempt.as_ref().map_or(&[][..], |attempt| &attempt.states);
        let wrong = self.carried(py).filter(|(container, index, item, old)| {
            let values = states.iter().map(|changes| {
                let view = View { before: &self.before, changes };
                view.get(container.id)?.get(py, item.key.as_ref(), *index)
            });
            self.hint.guesses.contains(&entry_key(py, container, *index))
                && values.collect::<Option<Vec<_>>>().is_some_and(|it| has_idle_part(old, &it))
        });
        let wrong: Vec<_> =
            wrong.map(|(container, index, ..)| entry_key(py, container, index)).collect();
        wrong.iter().for_each(|key| _ = self.hint.guesses.remove(key));
        !wrong.is_empty()
    }

    /// After an exception in the body: discards it, if a wrong guess may be the cause.
    pub(super) fn recover(&mut self, py: Python<'_>, counter: &Object<'_>) -> bool {
        let is_suspect = |(container, .., old): (&Container, usize, &Item, Object<'_>)| {
            !container.name.is(counter) && as_number(&old).is_none_or(is_static)
        };
        let is_retried =
            !self.hint.has_failed && self.is_open() && self.carried(py).any(is_suspect);
        if is_retried {
            calls::forget_unknown();
            self.hint = Hint { guesses: FxHashSet::default(), has_failed: true };
            calls::set_hint(self.site, self.hint.clone());
            self.abandon(py);
            self.guess(py);
        } else if self.is_open() {
            calls::close_loop(self.attempts > 1);
        }
        is_retried
    }

    /// Discards a `while` that is to be unrolled.
    pub(super) fn give_up(mut self, py: Python<'_>) {
        self.abandon(py);
        passes::keep(self.site, LoopMemo::default());
    }

    /// Discards the body and undoes its changes.
    fn abandon(&mut self, py: Python<'_>) {
        if let Some(attempt) = self.attempt.take() {
            attempt.repeat.abandon();
            passes::close(attempt.depth);
            unfreeze(attempt.frozen_before);
            calls::close_loop(self.attempts > 1);
            self.before.restore(py);
        }
    }
}

fn entry_key(py: Python<'_>, container: &Container, index: usize) -> EntryKey {
    let name = container.name.as_ptr() as usize;
    match container.kind {
        Kind::Local | Kind::Global => (name, 0, 0),
        _ => (name, container.object.bind(py).get_type_ptr() as usize, index),
    }
}

/// Whether no iteration changes some part of a value. `values` are those of [`Attempt::states`].
fn has_idle_part(old: &Object<'_>, values: &[Object<'_>]) -> bool {
    let Ok(old) = old.cast::<PyTuple>() else {
        return values[1..].iter().all(|it| is_equal(it, &values[0]) || is_equal(it, old));
    };
    old.iter().enumerate().any(|(index, old)| {
        let items = values.iter().map(|it| it.cast::<PyTuple>().ok()?.get_item(index).ok());
        items.collect::<Option<Vec<_>>>().is_some_and(|items| has_idle_part(&old, &items))
    })
}
