//! Native host code and bundle files for Ferrocute.
//!
//! [`HostCode::compile`] turns a [`Signature`] and a program's IR into machine code. It needs
//! neither the function's name nor its [`DeviceCode`], so it can run beside the assembler.
//! [`Bundle::new`] makes an object file of the three, and [`Bundle::join`] one of many functions
//! and variants. [`Bundle::shared_library`] links it.

#![forbid(unsafe_code)]

mod bundle;
mod elf;
mod export;
mod header;
mod host;
mod machine;
mod manifest;
mod native;
mod program;
mod runtime;

pub use bundle::{Bundle, BundleError, DeviceCode, replace_files};
pub use export::Export;
pub use ferrocute_signature::{
    Argument, ArgumentSpec, Declaration, DeviceKind, Extent, Literal, Modes, Parameter,
    ParameterKind, PointerSpec, Signature, SignatureError, StreamSpec, Stride, SymInt, Symbol,
    SymbolId, TensorSpec, Width, unknown_word,
};
pub use host::{HostCode, dlpack_dtype};
pub use machine::Machine;
pub use manifest::{
    FunctionManifest, KernelManifest, Manifest, TargetManifest, Usage, VariantManifest,
};
pub use runtime::IMPORTS;
