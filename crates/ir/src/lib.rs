//! Ferrocute's IR: typed SSA with structured control flow, for host and device alike.
//!
//! The IR knows scalars and addresses, and nothing of layouts or tensors.

#![forbid(unsafe_code)]

mod arch;
mod builder;
mod classify;
mod constant;
mod deprecated;
mod diagnostic;
mod display;
mod dtype;
mod facts;
mod flow;
mod function;
mod instruction;
mod launch;
mod liveness;
pub mod math;
mod module;
mod op;
mod passes;
mod tables;
mod tensor_map;
mod verify;

pub use arch::{Arch, ArchSuffix, Feature};
pub use builder::Builder;
pub use classify::{statements, without_comments};
pub use constant::Constant;
#[allow(deprecated)]
pub use deprecated::TensorMap;
pub use diagnostic::{Code, Diagnostic, Location};
pub use dtype::DType;
pub use facts::Facts;
pub use function::{
    Exit, Function, OpId, Operation, Origin, Region, RegionId, Slot, SlotId, Value, ValueData,
    Values,
};
pub use instruction::{AsPtx, Effect, Instruction, LaunchRegister, Properties, Ptx, Role};
pub use launch::LaunchOptions;
pub use liveness::{LiveRanges, Points, Use};
pub use module::{Kernel, Module};
pub use op::{BinaryOp, CompareOp, Op, Space, UnaryOp, Unroll};
pub use passes::Rematerialization;
pub use tensor_map::{TensorMapOptions, TensorMapParams};
