//! Compiling Python's functions and calling them: arguments, the cache with its guards, and export.

#[macro_use]
mod properties;

mod argument;
mod build;
mod classes;
mod compile;
mod debugging;
mod dispatch;
mod dlpack;
mod engine;
mod fake;
mod frame;
mod function;
mod guard;
mod key;
mod marks;
mod operators;
mod parameter;
mod pointer;
mod protocol;
mod ptx;
mod settings;
mod stream;
mod tensor;
mod torch;
mod torch_fake;
mod walk;

use pyo3::prelude::*;

pub(crate) use self::build::compile_job;
pub(crate) use self::engine::options;
pub(crate) use self::stream::stream;

pub(crate) fn register(module: &Bound<'_, PyModule>) -> PyResult<()> {
    engine::publish_simulator()?;
    debugging::allow_interrupts();
    guard::register(module)?;
    operators::register(module)?;
    module.add("BUILD", ferrocute::cache::BUILD)?;
    module.add_class::<debugging::LineTraffic>()?;
    module.add_class::<debugging::MemoryReport>()?;
    module.add_class::<dispatch::Binding>()?;
    module.add_class::<dispatch::Dispatcher>()?;
    module.add_class::<engine::Simulate>()?;
    module.add_class::<fake::FakeTensor>()?;
    module.add_class::<fake::PySymInt>()?;
    module.add_class::<function::CompiledFunction>()?;
    module.add_class::<pointer::RuntimePointer>()?;
    module.add_class::<stream::FakeStream>()?;
    module.add_class::<stream::TracedStream>()?;
    module.add_class::<tensor::RuntimeTensor>()?;
    module.add_class::<torch::call::EagerCall>()?;
    let functions = [
        wrap_pyfunction!(compile::compile_function, module),
        wrap_pyfunction!(engine::is_simulating, module),
        wrap_pyfunction!(engine::last_simulated_stream, module),
        wrap_pyfunction!(fake::make_fake_compact_tensor, module),
        wrap_pyfunction!(fake::make_fake_tensor, module),
        wrap_pyfunction!(function::load_functions, module),
        wrap_pyfunction!(pointer::make_ptr, module),
        wrap_pyfunction!(ptx::simulate_ptx, module),
        wrap_pyfunction!(settings::note_new_adapter, module),
        wrap_pyfunction!(settings::settings_number, module),
        wrap_pyfunction!(stream::stream_handle, module),
        wrap_pyfunction!(tensor::from_dlpack, module),
        wrap_pyfunction!(torch::state::can_skip_dispatcher, module),
        wrap_pyfunction!(torch::describe::describe_arguments, module),
    ];
    functions.into_iter().try_for_each(|function| module.add_function(function?))
}
