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
pub(crate) use self::debugging::allow_interrupts;
pub(crate) use self::engine::{options, publish_simulator};
pub(crate) use self::stream::stream;

exports! { register;
    classes: debugging::LineTraffic, debugging::MemoryReport, dispatch::Binding,
        dispatch::Dispatcher, engine::Simulate, fake::FakeTensor, fake::PySymInt,
        function::CompiledFunction, pointer::RuntimePointer, stream::FakeStream,
        stream::TracedStream, tensor::RuntimeTensor, torch::call::EagerCall;
    functions: compile::compile_function, engine::is_simulating, engine::last_simulated_stream,
        fake::make_fake_compact_tensor, fake::make_fake_tensor, function::load_functions,
        pointer::make_ptr, ptx::simulate_ptx, settings::note_new_adapter, settings::settings_number,
        stream::stream_handle, tensor::from_dlpack, torch::state::can_skip_dispatcher,
        torch::describe::describe_arguments;
    parts: guard::register, operators::register;
}
