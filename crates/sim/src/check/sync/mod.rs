//! Finds synchronisation that is missing, or that not all threads take part in.

mod barriers;
mod waits;

pub use barriers::DivergentBarriers;
pub use waits::MissingWaits;
