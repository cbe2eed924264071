//! The Rust face from source to result: on the simulator, and on the GPU too where there is one.

mod atoms;
mod control;
mod diagnostics;
mod elementwise;
mod gemm;
mod hopper;
mod inline;
mod isa;
mod launches;
mod sanitizer;
mod scalars;
mod support;
mod tensors;
mod warps;
