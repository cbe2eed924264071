//! An open CuTe compiler: a GPU kernel becomes a TVM-FFI packed function that takes DLTensors.
//!
//! Write a [`#[kernel]`](kernel) and a [`#[host]`](host) function that launches it, [`compile`]
//! them from fake tensors, and then export the result or [`load`] it. Compiling needs no GPU, and
//! [`simulate`] runs the result without one.

#![deny(unsafe_code)]

mod assemble;
pub mod build;
pub mod cache;
#[cfg(feature = "cli")]
#[doc(hidden)]
pub mod cli;
mod compile;
mod host_function;
pub mod load;

pub use compile::{Compiled, Options, Timings, Traced, compile, compile_with};
pub use ferrocute_aot::{
    ArgumentSpec, Declaration, DeviceKind, Extent, Machine, PointerSpec, Signature, SignatureError,
    StreamSpec, Stride, SymInt, TensorSpec, Width,
};
pub use ferrocute_cute::*;
pub use ferrocute_ir::{Constant, Effect, Instruction};
pub use ferrocute_kernels as kernels;
pub use ferrocute_ptx::{Options as AssemblerOptions, Resources};
pub use ferrocute_sim::{
    LineTraffic, MemoryRecording, MemoryReport, SimulateGuard, record_memory, simulate,
};
pub use host_function::{EventSpec, FromArgument, HostFunction, IntoResult, Specs};

/// What a program that defines and compiles kernels needs.
pub mod prelude {
    pub use ferrocute_cute::prelude::*;

    pub use crate::{Compiled, EventSpec, PointerSpec, StreamSpec, SymInt, TensorSpec, compile};
}
