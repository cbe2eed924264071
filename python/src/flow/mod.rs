//! Run-time control flow and kernel launches.
//!
//! A rewritten Python function reports each branch, loop and exit to its [`frame::Frame`]. Where
//! one is decided at run time, [`heap`] records all that [`search`] finds its code can reach,
//! [`form`] finds what differs between the paths, and [`meeting`] or [`recording`] passes that through the tracer.

mod aliases;
mod calls;
mod container;
mod form;
mod frame;
mod heap;
mod indexing;
mod launch;
mod leaves;
mod loops;
mod meeting;
mod modules;
mod nature;
mod passes;
mod plan;
mod recording;
mod search;
mod summary;
mod truth;
mod uses;

use pyo3::prelude::*;

pub(crate) use self::aliases::check_identity;
pub(crate) use self::calls::note_unknown;

pub(crate) fn register(module: &Bound<'_, PyModule>) -> PyResult<()> {
    module.add_class::<frame::Frame>()?;
    aliases::register(module)?;
    calls::register(module)?;
    launch::register(module)?;
    truth::register(module)
}
