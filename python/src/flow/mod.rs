//! Run-time control flow and kernel launches.
//!
//! A rewritten Python function reports each branch, loop and exit to its [`frame::Frame`]. Where
//! one is decided at run time, [`heap`] records all that [`search`] finds its code can reach,
//! [`tree_def`] finds what differs between the paths, and [`merge`] or [`loop_trace`] passes that
//! through the tracer.

mod aliases;
mod calls;
mod container;
mod frame;
mod heap;
mod indexing;
mod launch;
mod leaves;
mod loop_trace;
mod loops;
mod merge;
mod modules;
mod object_kind;
mod passes;
mod plan;
mod search;
mod summary;
mod tree_def;
mod truth;
mod uses;

use pyo3::prelude::*;

pub(crate) use self::aliases::check_identity;
pub(crate) use self::calls::note_unknown;

exports! { register;
    classes: frame::Frame;
    parts: aliases::register, calls::register, launch::register, truth::register;
}
