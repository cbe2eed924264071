//! Ferrocute's tracer: values, tensors, atoms and control flow.
//!
//! Running a function on these types records a program. Whatever is known while tracing, such as
//! types, static layouts and plain Rust values, specialises that program and costs nothing later.

#![forbid(unsafe_code)]

pub mod atom;
pub mod bulk;
pub mod cluster;
mod composition;
pub mod control;
mod deprecated;
#[doc(hidden)]
pub mod expand;
pub mod extent;
mod fail;
pub mod gpu;
pub mod isa;
mod launch;
mod layout_like;
pub mod math;
pub mod mbarrier;
pub mod pipeline;
mod pointer;
mod print;
mod program;
pub mod promotion;
pub mod scheduler;
mod shape;
mod tensor;
pub mod tensor_ssa;
pub mod tma;
mod trace;
mod value;

pub use atom::{Cache, CopyAtom, CopyOp, MmaAtom, TiledCopy, TiledMma};
pub use composition::{Composition, Inner, InnerFunction};
pub use control::require;
#[doc(hidden)]
pub use deprecated::{Origin, hopper};
pub use fail::{OrFail, catch, fail, line, set_line};
pub use ferrocute_ir::{Arch, ArchSuffix, Code, DType, Diagnostic, Feature, Location};
pub use ferrocute_layout as algebra;
pub use ferrocute_layout::tiling::Operand;
pub use ferrocute_macros::{device, host, kernel};
pub use launch::{Dim3, Event, Kernel, Stream};
pub use layout_like::LayoutLike;
pub use pointer::{Memory, Pointer};
pub use print::{Print, Printer};
pub use program::{Argument, Program, place_arguments_by_use, trace};
pub use shape::{
    ComposedLayout, IntTuple, Layout, Shape, column_major, equal_layouts, layout, leading_mode,
    row_major, swizzled, unrolled,
};
pub use tensor::{Tensor, TensorIterator, TensorLayout};
pub use trace::{expect_host_function, is_in_kernel, is_tracing, target, warn};
pub use value::{Arithmetic, Comparison, Elements, FastDivmod, Int, Number, Pred, Scalar, Vector};

/// What a kernel's source needs.
pub mod prelude {
    pub use crate::control::Carry;
    pub use crate::deprecated::prelude::*;
    pub use crate::gpu::{
        InlinePtx, Lanes, Shuffle, WARP_SIZE, atomic, ballot, barrier, barrier_arrive, block_dim,
        block_idx, cp_async_commit, cp_async_wait, grid_dim, lane_idx, launch_dependents, shuffle,
        sync_grid, sync_threads, sync_warp, thread_idx, wait_for_dependencies, warp_idx,
        warp_reduce,
    };
    pub use crate::{
        Arch, Arithmetic, Cache, ComposedLayout, CopyAtom, CopyOp, DType, Diagnostic, Event,
        FastDivmod, Int, IntTuple, Kernel, Layout, Memory, MmaAtom, Operand, OrFail, Pointer, Pred,
        Scalar, Shape, Stream, Tensor, TiledCopy, TiledMma, Vector, column_major, device, ensure,
        host, kernel, layout, printf, refuse, require, row_major, swizzled, unrolled,
    };
}
