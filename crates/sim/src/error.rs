//! What can go wrong in loading, launching and running a kernel.

/// The kind of an [`Error`].
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub enum ErrorKind {
    /// The text is not PTX.
    InvalidPtx,
    /// The simulator does not run this instruction, directive or kind of launch.
    Unsupported,
    /// The simulated device cannot run the module's target.
    WrongTarget,
    /// There is no such kernel or device.
    NotFound,
    /// The grid, block, shared memory or parameters do not fit the kernel or the device.
    InvalidLaunch,
    /// The cluster does not fit the grid, the kernel or the device.
    InvalidCluster,
    /// A cooperative grid has more blocks than the device holds at once.
    GridTooLarge,
    /// An access outside the memory that the kernel was given.
    OutOfBounds,
    /// An address that is not a multiple of the size of its access.
    Misaligned,
    /// A write to read-only memory.
    ReadOnly,
    /// An instruction was used in a way that PTX leaves undefined.
    IllegalInstruction,
    /// Two threads access the same shared memory in no fixed order, and one of them writes.
    Race,
    /// An access that does not wait for a copy or a `wgmma` which concerns the same data.
    MissingWait,
    /// What a kernel does depends on shared memory that nothing has written.
    Uninitialised,
    /// Some threads go around a barrier that others wait at.
    DivergentBarrier,
    /// Threads wait for others that can never arrive.
    Deadlock,
    /// The kernel ran `trap` or failed an assertion.
    Trap,
    /// A block ran past the instruction limit.
    Timeout,
    /// The hook of [`set_interrupt_hook`](crate::set_interrupt_hook) ended the launch.
    Interrupted,
}

/// A refused module, a refused launch or a fault in a kernel.
#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
#[error("{message}")]
pub struct Error {
    kind: ErrorKind,
    message: Box<str>,
}

pub(crate) type Result<T, E = Error> = std::result::Result<T, E>;

/// Returns an error unless a condition holds. It takes the name of one of [`Error`]'s constructors,
/// and then the arguments of `format!`.
macro_rules! ensure {
    ($holds:expr, $constructor:ident, $($message:tt)+) => {
        if !$holds {
            return Err($crate::error::Error::$constructor(format!($($message)+)));
        }
    };
}
pub(crate) use ensure;

impl Error {
    /// What kind of error this is.
    pub fn kind(&self) -> ErrorKind {
        self.kind
    }

    #[cold]
    pub(crate) fn new(kind: ErrorKind, message: impl Into<String>) -> Self {
        Error { kind, message: message.into().into() }
    }

    pub(crate) fn invalid(message: impl Into<String>) -> Self {
        Error::new(ErrorKind::InvalidPtx, message)
    }

    pub(crate) fn refused(message: impl Into<String>) -> Self {
        Error::new(ErrorKind::InvalidLaunch, message)
    }

    pub(crate) fn illegal(message: impl Into<String>) -> Self {
        Error::new(ErrorKind::IllegalInstruction, message)
    }

    pub(crate) fn unsupported(what: impl std::fmt::Display) -> Self {
        Error::new(ErrorKind::Unsupported, format!("the simulator does not support {what}"))
    }

    /// Says where the error happened.
    pub(crate) fn at(self, place: impl std::fmt::Display) -> Self {
        Error::new(self.kind, format!("{place}: {}", self.message))
    }

    pub(crate) fn at_line(self, line: u32) -> Self {
        self.at(format_args!("PTX line {line}"))
    }
}
