//! `ferrocute._core`: the Python face's way into the engine.

#[macro_use]
mod macros;

mod cli;
mod flow;
mod runtime;
mod traced;
mod xla;

use pyo3::prelude::*;

#[pymodule]
fn _core(module: &Bound<'_, PyModule>) -> PyResult<()> {
    runtime::publish_simulator()?;
    runtime::allow_interrupts();
    module.add("BUILD", ferrocute::cache::BUILD)?;
    module.add_function(wrap_pyfunction!(cli::command, module)?)?;
    traced::register(module)?;
    flow::register(module)?;
    xla::register(module)?;
    runtime::register(module)
}
