//! How a launch relates to other work, besides the order of its stream.

/// What an [`Op::Launch`](crate::Op::Launch) asks of the driver. By default, nothing.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Hash)]
pub struct LaunchOptions {
    /// Whether all blocks are resident at once.
    pub is_cooperative: bool,
    /// Whether the grid may start before the stream's previous kernel has ended.
    pub is_dependent: bool,
    /// The driver's flags for the event that is recorded once all blocks have started, if any.
    pub completion_event: Option<u32>,
    /// The flags for the event that is recorded once all blocks have triggered their dependents, if
    /// any, and whether a block does that by starting.
    pub programmatic_event: Option<(u32, bool)>,
}
