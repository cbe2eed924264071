//! One call of a rewritten function: its variables, and the branches and loops that it is in.
//!
//! The function runs its own statements, and asks its frame which ones. Each construct of the
//! source is a site, with a number. An exit that depends on a run-time value is recorded; then the
//! frame is not `live`, and the function skips statements until the arm or the body ends.

use ferrocute::control::is_reachable;
use ferrocute::{ensure, refuse};
use pyo3::prelude::*;
use pyo3::types::{PyDict, PyTuple};
use pyo3::{PyTraverseError, PyVisit, intern};

use super::calls;
use super::loops::Loop;
use super::merge::Merge;
use super::search::{Root, Scope, closure};
use super::truth::truth;
use super::uses::Use;
use crate::traced::{Object, OrRaise, traced};

pub(super) const BREAK: u32 = 1;
pub(super) const CONTINUE: u32 = 2;
pub(super) const RETURN: u32 = 4;

/// What the rewrite found out about a construct.
#[derive(FromPyObject)]
pub(super) struct Site<'py>(
    /// The kinds of exit that leave it.
    pub(super) u32,
    /// For a loop, its own `break` and `continue`, and how it is run.
    pub(super) u32,
    /// Its uses of variables, as `ferrocute._flow.uses` describes them.
    pub(super) Bound<'py, PyTuple>,
    /// The variables that it assigns.
    pub(super) Bound<'py, PyTuple>,
    /// The counter of a `for`, or `None`.
    pub(super) Object<'py>,
    /// The variables that are assigned within one iteration of a `for`.
    pub(super) Bound<'py, PyTuple>,
);

/// The variables of a call.
pub(super) struct Variables {
    /// A function that names them all, and so holds their cells.
    holder: Py<PyAny>,
    cells: Py<PyDict>,
    arguments: Py<PyTuple>,
    sites: Py<PyTuple>,
}

impl Variables {
    pub(super) fn site<'py>(&self, py: Python<'py>, number: usize) -> Site<'py> {
        self.sites.bind(py).get_item(number).and_then(|site| site.extract()).or_raise()
    }

    /// What tells a site from those of all other functions.
    pub(super) fn site_key(&self, py: Python<'_>, number: usize) -> usize {
        self.sites.bind(py).get_item(number).or_raise().as_ptr() as usize
    }

    pub(super) fn cells<'py>(&self, py: Python<'py>) -> &Bound<'py, PyDict> {
        let cells = self.cells.bind(py);
        if cells.is_empty() {
            for (name, cell) in closure(self.holder.bind(py)).or_raise() {
                cells.set_item(name, cell).or_raise();
            }
        }
        cells
    }

    /// Where code with these uses starts. Unless `assigned` has the variables that it assigns, an
    /// index may lead to any item.
    pub(super) fn roots<'py>(
        &self,
        uses: &Bound<'py, PyTuple>,
        assigned: Option<Bound<'py, PyTuple>>,
    ) -> Vec<Root<'py>> {
        let py = uses.py();
        let globals = self.holder.bind(py).getattr(intern!(py, "__globals__")).or_raise();
        let scope = Scope { cells: Some(self.cells(py).clone()), globals, assigned };
        let root = |used| Root::Use(scope.clone(), Use::from_syntax(&used).or_raise().into());
        uses.iter().map(root).collect()
    }

    /// All that the function names, and all that it was given.
    pub(super) fn everything<'py>(&self, py: Python<'py>) -> Vec<Root<'py>> {
        let mut roots = self.roots(&self.site(py, 0).2, None);
        let given = self.site(py, 0).3.into_iter().zip(self.arguments.bind(py));
        roots.extend(given.map(|(name, value)| Root::Value(name, value)));
        roots
    }

    /// What outlives the call, whose code is running now.
    fn outside<'py>(&self, py: Python<'py>) -> Vec<Root<'py>> {
        let frame = py.import("sys").and_then(|sys| sys.call_method0("_getframe"));
        let code = frame.and_then(|frame| frame.getattr("f_code")).or_raise();
        if calls::is_kernel(&code) {
            return Vec::new();
        }
        let own = code.getattr("co_cellvars").or_raise();
        let mut roots = self.everything(py);
        roots.retain(|it| !matches!(it, Root::Use(_, used) if own.contains(&used.name).or_raise()));
        roots
    }
}

/// An open construct.
pub(super) enum Construct {
    /// A static branch: whether it takes its first arm, and its value unless its last arm gives it.
    Static(bool, Option<Py<PyAny>>),
    /// A run-time branch, and the value of its second arm until that is opened.
    Branch(Box<Merge>, Option<Py<PyAny>>),
    Loop(Box<Loop>),
}

/// The control flow of one call of a rewritten function.
#[pyclass(module = "ferrocute._core")]
pub(super) struct Frame {
    pub(super) variables: Variables,
    /// The open constructs, outermost first, with their sites.
    pub(super) open: Vec<(usize, Construct)>,
    /// The block that a run-time `return` leaves.
    pub(super) returning: Option<Merge>,
    /// How many iterations have been unrolled.
    pub(super) unrolled: usize,
    /// Whether control gets to the statement that comes next.
    #[pyo3(get)]
    pub(super) live: bool,
    /// The item of a loop, the middle of a chain of comparisons, or the value to return.
    #[pyo3(get)]
    pub(super) item: Option<Py<PyAny>>,
}

impl Frame {
    /// Takes the construct of a site off the stack, after those that an exception has left.
    pub(super) fn take(&mut self, py: Python<'_>, site: usize) -> PyResult<Construct> {
        while let Some((number, construct)) = self.open.pop() {
            match construct {
                _ if number == site => return Ok(construct),
                Construct::Static(..) => {}
                Construct::Loop(inner) if inner.is_static() => {}
                _ => break,
            }
        }
        traced(py, || {
            refuse!(Scope, "an exception was caught after it left a run-time branch or loop";
                "catch it inside, or test for its cause with `const_expr`")
        })
    }

    /// Opens the blocks that these kinds of exit need, if they are taken at run time from here.
    pub(super) fn prepare(&mut self, py: Python<'_>, mut exits: u32) {
        let mut needs = Vec::new();
        for (_, construct) in self.open.iter_mut().rev() {
            if let Construct::Loop(around) = construct
                && around.is_in_body
                && exits & (BREAK | CONTINUE) != 0
            {
                let own = exits;
                exits = exits & RETURN | self.variables.site(py, around.site).0;
                needs.push((around, own));
            }
        }
        if exits & RETURN != 0 && self.returning.is_none() {
            self.returning = Some(Merge::block(self.variables.outside(py)));
        }
        for (around, exits) in needs.into_iter().rev() {
            around.prepare(py, &self.variables, exits);
        }
    }

    /// Opens a branch whose first arm runs if the truth of `condition` is `wanted`.
    fn branch(
        &mut self,
        condition: &Object<'_>,
        wanted: bool,
        site: usize,
        scope: Option<Object<'_>>,
        otherwise: Py<PyAny>,
    ) -> PyResult<bool> {
        let py = condition.py();
        let construct = match truth(condition)? {
            Ok(known) => Construct::Static(known == wanted, (known != wanted).then_some(otherwise)),
            Err(holds) => traced(py, || {
                let Site(exits, _, uses, assigned, ..) = self.variables.site(py, site);
                self.prepare(py, exits);
                let mut roots = self.variables.roots(&uses, Some(assigned));
                let cells = scope.iter().flat_map(|it| closure(it).or_raise());
                roots.extend(cells.map(|(name, cell)| Root::Cell(name, cell)));
                let merge = Merge::branch(if wanted { holds } else { !holds }, roots);
                Construct::Branch(merge.into(), Some(otherwise))
            })?,
        };
        let runs = !matches!(construct, Construct::Static(false, _));
        self.open.push((site, construct));
        Ok(runs)
    }
}

/// Refuses a run-time exit that would skip the end of a `with` or a `finally`.
pub(super) fn check_unguarded(is_guarded: bool) {
    ensure!(!is_guarded, Unsupported,
        "an exit that depends on run-time values cannot leave a `with`, or a `try` with a \
         `finally`";
        "set a flag here, and leave after the block");
}

#[pymethods]
impl Frame {
    /// Site 0 has all the names and the parameters, whose values are `arguments`.
    #[new]
    fn new(holder: Object<'_>, sites: Py<PyTuple>, arguments: Py<PyTuple>) -> Self {
        let cells = PyDict::new(holder.py()).unbind();
        let variables = Variables { holder: holder.unbind(), cells, arguments, sites };
        Frame { variables, open: Vec::new(), returning: None, unrolled: 0, live: true, item: None }
    }

    fn __traverse__(&self, visit: PyVisit<'_>) -> Result<(), PyTraverseError> {
        visit.call(&self.variables.holder)?;
        visit.call(&self.variables.cells)?;
        visit.call(&self.variables.arguments)?;
        visit.call(&self.item)
    }

    /// Starts an `if` or a conditional expression, and tells whether to run its first arm. `scope`
    /// is a function that names the variables of a lambda or a comprehension around it.
    #[pyo3(signature = (condition, site, scope = None))]
    fn begin(
        &mut self,
        condition: &Object<'_>,
        site: usize,
        scope: Option<Object<'_>>,
    ) -> PyResult<bool> {
        self.branch(condition, true, site, scope, condition.py().None())
    }

    /// Starts an `and`, and tells whether to evaluate its right side.
    #[pyo3(signature = (left, site, scope = None))]
    fn both(
        &mut self,
        left: &Object<'_>,
        site: usize,
        scope: Option<Object<'_>>,
    ) -> PyResult<bool> {
        self.branch(left, true, site, scope, left.clone().unbind())
    }

    /// Starts an `or`, and tells whether to evaluate its right side.
    #[pyo3(signature = (left, site, scope = None))]
    fn either(
        &mut self,
        left: &Object<'_>,
        site: usize,
        scope: Option<Object<'_>>,
    ) -> PyResult<bool> {
        self.branch(left, false, site, scope, left.clone().unbind())
    }

    /// Ends the first arm, which has this value, and tells whether to run the second.
    #[pyo3(signature = (site, value = None))]
    fn otherwise(
        &mut self,
        py: Python<'_>,
        site: usize,
        value: Option<Py<PyAny>>,
    ) -> PyResult<bool> {
        let value = value.unwrap_or_else(|| py.None());
        let mut construct = self.take(py, site)?;
        let runs = match &mut construct {
            Construct::Static(is_first, kept) => {
                *kept = is_first.then_some(value);
                !*is_first
            }
            Construct::Branch(merge, pending) => traced(py, || {
                merge.end_arm(value.bind(py));
                merge.otherwise();
                (*pending, self.live) = (None, true);
                true
            })?,
            Construct::Loop(finished) => finished.is_unbroken() && self.live,
        };
        self.open.push((site, construct));
        Ok(runs)
    }

    /// Ends a construct whose last arm has this value, and gives the construct's value.
    #[pyo3(signature = (site, value = None))]
    fn end(
        &mut self,
        py: Python<'_>,
        site: usize,
        value: Option<Py<PyAny>>,
    ) -> PyResult<Py<PyAny>> {
        let value = value.unwrap_or_else(|| py.None());
        let (mut merge, pending) = match self.take(py, site)? {
            Construct::Static(_, kept) => return Ok(kept.unwrap_or(value)),
            Construct::Branch(merge, pending) => (*merge, pending),
            Construct::Loop(finished) => match finished.into_block() {
                Some(merge) => (merge, None),
                None => return Ok(value),
            },
        };
        traced(py, || {
            merge.end_arm(value.bind(py));
            if let Some(other) = pending {
                merge.add_empty_arm(other.bind(py));
            }
            let result = merge.finish(py, &|| self.variables.everything(py));
            self.live = is_reachable();
            result.map_or(value, Bound::unbind)
        })
    }

    /// Comes before a `raise` that ends an arm.
    fn check_raise(&self, py: Python<'_>) -> PyResult<()> {
        let Some((_, Construct::Branch(..))) = self.open.last() else { return Ok(()) };
        traced(py, || {
            refuse!(Unsupported, "a `raise` cannot depend on run-time values";
                "use `assert`, which is checked at run time")
        })
    }

    /// Keeps the middle of a chain of comparisons as `item`.
    fn hold<'py>(&mut self, value: Object<'py>) -> Object<'py> {
        self.item = Some(value.clone().unbind());
        value
    }

    /// Starts a `for` over any iterable, which is unrolled.
    fn unroll(&mut self, site: usize, iterable: &Object<'_>) -> PyResult<()> {
        self.start_unrolled(site, iterable)
    }

    /// Starts a `for` over a range. The options are the factor by which to unroll, which is 0 for
    /// none and -1 to unroll fully, and the stages to prefetch.
    fn count(&mut self, site: usize, bounds: [Object<'_>; 3], options: (i32, u16)) -> PyResult<()> {
        traced(bounds[0].py(), || self.start_counting(site, &bounds, options))
    }

    /// Starts a `while`.
    fn repeat(&mut self, py: Python<'_>, site: usize) -> PyResult<()> {
        traced(py, || self.start_conditional(py, site))
    }

    /// Ends a pass over a loop's body, if there was one, and tells whether to make another.
    fn again(slf: &Bound<'_, Self>, site: usize) -> PyResult<bool> {
        super::loops::again(slf, site)
    }

    /// Takes the condition of a `while`, and tells whether to run the body.
    fn test(&mut self, site: usize, condition: &Object<'_>) -> PyResult<bool> {
        self.test_condition(site, condition)
    }

    /// Tells whether to forget an exception from a loop's body and make another pass.
    fn retries(&mut self, py: Python<'_>, site: usize) -> PyResult<bool> {
        traced(py, || self.recover(py, site))
    }

    /// A `break` or a `continue`. Tells whether Python can jump to the top of the loop.
    fn jump(&mut self, py: Python<'_>, kind: u32, is_guarded: bool) -> PyResult<bool> {
        let innermost = self.open.iter_mut().rev().find_map(|(_, construct)| match construct {
            Construct::Loop(around) if around.is_in_body => Some(around),
            _ => None,
        });
        let is_direct = innermost.map_or(Ok(true), |it| it.jump(py, kind, is_guarded))?;
        self.live &= is_direct;
        Ok(is_direct)
    }

    /// A `return`. Tells whether Python can return `item` now.
    fn returns(&mut self, value: Object<'_>, is_guarded: bool) -> PyResult<bool> {
        let Some(block) = &mut self.returning else {
            self.item = Some(value.unbind());
            return Ok(true);
        };
        self.live = false;
        traced(value.py(), || {
            check_unguarded(is_guarded);
            block.leave(&value);
            false
        })
    }

    /// Ends the function, and gives its result.
    fn finish<'py>(&mut self, py: Python<'py>) -> PyResult<Option<Object<'py>>> {
        let Some(mut block) = self.returning.take() else { return Ok(None) };
        self.live = true;
        traced(py, || {
            block.end_arm(py.None().bind(py));
            block.finish(py, &|| self.variables.outside(py))
        })
    }

    /// Gives each variable that holds `old` the value `new`.
    fn replace(&self, old: &Object<'_>, new: &Object<'_>) -> PyResult<()> {
        let cells = traced(old.py(), || self.variables.cells(old.py()).values())?;
        let holds_old =
            |cell: &Object<'_>| cell.getattr("cell_contents").is_ok_and(|it| it.is(old));
        cells.iter().filter(holds_old).try_for_each(|cell| cell.setattr("cell_contents", new))
    }
}
