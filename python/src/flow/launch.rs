//! Kernel launches.

use ferrocute::{Event, Int, IntTuple, Kernel, ensure, is_tracing, line, set_line};
use pyo3::prelude::*;
use pyo3::types::PyString;

use super::heap::Heap;
use super::search::Root;
use crate::traced::{FromPython, Object, OrRaise, traced};

/// Traces `body` as a kernel and launches it. What it changes in `arguments`, and in the host
/// function's variables that are `cells` with their names, is undone. `settings` has each option
/// of Python's `launch` by name.
#[pyfunction]
fn launch_kernel<'py>(
    name: &Bound<'py, PyString>,
    body: &Object<'py>,
    arguments: &Object<'py>,
    cells: Vec<(Object<'py>, Object<'py>)>,
    settings: &Object<'py>,
) -> PyResult<()> {
    let py = name.py();
    traced(py, || {
        ensure!(is_tracing(), Scope, "the kernel `{name}` is launched outside a host function";
            "launch it from a function that is marked @cute.jit");
        let setting = |name: &str| settings.get_item(name).or_raise();
        let [grid, block] = ["grid", "block"].map(|name| IntTuple::from_python(&setting(name)));
        let stream = crate::runtime::stream(&setting("stream")).or_raise();
        let roots = cells.into_iter().map(|(name, cell)| Root::Cell(name, cell));
        let given = Root::Value(name.clone().into_any(), arguments.clone());
        let before = Heap::data(roots.chain([given]).collect());
        let launch = line();
        let kernel = Kernel::new(&name.to_string(), || {
            let outcome = body.call0();
            set_line(launch);
            before.restore(py);
            outcome.or_raise();
        });
        configured(kernel, setting).launch(grid, block, stream);
    })
}

fn configured<'py, F: FnOnce()>(
    mut kernel: Kernel<F>,
    setting: impl Fn(&str) -> Object<'py>,
) -> Kernel<F> {
    let number = |name: &str| Option::<u32>::from_python(&setting(name)).unwrap_or(0);
    let is_on = |name: &str| bool::from_python(&setting(name));
    if let Some(bytes) = Option::<Int>::from_python(&setting("smem")) {
        kernel = kernel.shared_bytes(bytes);
    }
    let sizes = |name: &str| Option::<IntTuple>::from_python(&setting(name));
    kernel = match (sizes("cluster"), sizes("fallback_cluster")) {
        (Some(preferred), Some(fallback)) => kernel.preferred_cluster(preferred, fallback),
        (Some(only), None) | (None, Some(only)) => kernel.cluster(only),
        (None, None) => kernel,
    };
    if is_on("cooperative") {
        kernel = kernel.cooperative();
    }
    if is_on("use_pdl") {
        kernel = kernel.dependent();
    }
    if let Some(event) = Option::<Event>::from_python(&setting("launch_completion_event")) {
        kernel = kernel.completion_event(event, number("launch_completion_event_flags"));
    }
    if let Some(event) = Option::<Event>::from_python(&setting("programmatic_event")) {
        let at_block_start = is_on("programmatic_event_trigger_at_block_start");
        kernel =
            kernel.programmatic_event(event, number("programmatic_event_flags"), at_block_start);
    }
    let prefix = String::from_python(&setting("name_prefix"));
    kernel.name_prefix(&prefix).min_blocks(number("min_blocks_per_mp"))
}

exports! { register; functions: launch_kernel; }
