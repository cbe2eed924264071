//! Switches the simulator on, and holds the state of the simulated devices.
//!
//! Only the switch belongs to the process. The rest belongs to a thread, so that tests which run
//! side by side do not disturb each other.

use std::cell::Cell;
use std::num::NonZeroU16;
use std::sync::atomic::{AtomicUsize, Ordering};

use crate::error::{Error, ErrorKind, Result};
use crate::launch::Launch;

/// The number of simulated devices.
pub const DEVICE_COUNT: u32 = 4;

static GUARDS: AtomicUsize = AtomicUsize::new(0);

thread_local! {
    static CURRENT: Cell<Option<u32>> = const { Cell::new(None) };
    static CAPABILITY: Cell<Option<u32>> = const { Cell::new(None) };
    static MULTIPROCESSORS: Cell<NonZeroU16> = const { Cell::new(NonZeroU16::new(4).unwrap()) };
    static LAUNCHES: Cell<u64> = const { Cell::new(0) };
    static LOADS: Cell<u64> = const { Cell::new(0) };
    static LAST_LAUNCH: Cell<Option<LaunchRecord>> = const { Cell::new(None) };
}

/// Keeps the simulator switched on. See [`simulate`].
#[derive(Debug)]
#[must_use = "the simulator is switched off again when this is dropped"]
pub struct SimulateGuard(());

impl Drop for SimulateGuard {
    fn drop(&mut self) {
        GUARDS.fetch_sub(1, Ordering::SeqCst);
    }
}

/// Switches the simulator on for the whole process, for as long as any guard lives.
pub fn simulate() -> SimulateGuard {
    GUARDS.fetch_add(1, Ordering::SeqCst);
    SimulateGuard(())
}

/// Whether a [`simulate`] guard lives, or `FERROCUTE_SIMULATE` is `1`.
pub fn is_enabled() -> bool {
    GUARDS.load(Ordering::SeqCst) > 0
        || std::env::var_os("FERROCUTE_SIMULATE").is_some_and(|value| value == "1")
}

/// The device whose context is current on this thread.
pub fn current_device() -> Option<u32> {
    CURRENT.get()
}

/// Makes a device's context current on this thread, or none.
pub fn set_current_device(device: Option<u32>) -> Result<()> {
    if let Some(device @ DEVICE_COUNT..) = device {
        let message = format!("there is no device {device}: the simulator has {DEVICE_COUNT}");
        return Err(Error::new(ErrorKind::NotFound, message));
    }
    CURRENT.set(device);
    Ok(())
}

/// Sets the compute capability of the devices that this thread sees, such as `(8, 6)`.
///
/// With `None`, the default, they run every target within that target's limits, and report 9.0.
pub fn set_compute_capability(capability: Option<(u8, u8)>) {
    CAPABILITY.set(capability.map(|(major, minor)| u32::from(major) * 10 + u32::from(minor)));
}

/// The capability that was set, as in 86.
pub(crate) fn capability() -> Option<u32> {
    CAPABILITY.get()
}

/// Sets how many multiprocessors the devices report to this thread.
///
/// The default is 4, so that a persistent kernel loops even on a small problem.
pub fn set_multiprocessor_count(count: NonZeroU16) {
    MULTIPROCESSORS.set(count);
}

pub(crate) fn multiprocessors() -> u32 {
    MULTIPROCESSORS.get().get().into()
}

/// A launch that passed its checks.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub struct LaunchRecord {
    /// The grid, cluster, block, shared memory and stream.
    pub launch: Launch,
    /// The device that was current.
    pub device: Option<u32>,
}

/// How many kernels this thread has started, those that faulted included.
pub fn launch_count() -> u64 {
    LAUNCHES.get()
}

/// The last kernel that this thread started.
pub fn last_launch() -> Option<LaunchRecord> {
    LAST_LAUNCH.get()
}

/// How many modules this thread has loaded with `cuLibraryLoadData`.
pub fn load_count() -> u64 {
    LOADS.get()
}

pub(crate) fn record_launch(launch: Launch) {
    LAUNCHES.set(LAUNCHES.get() + 1);
    LAST_LAUNCH.set(Some(LaunchRecord { launch, device: current_device() }));
}

pub(crate) fn record_load() {
    LOADS.set(LOADS.get() + 1);
}

/// The shared memory that a block may have without asking for more.
pub(crate) const DEFAULT_SHARED: u64 = 48 << 10;

/// The most shared memory that a block can ask for at a compute capability.
pub(crate) fn max_shared(capability: u32) -> u64 {
    let kilobytes = match capability {
        ..70 => 48,
        70..75 => 96,
        75..80 => 64,
        80 | 87 => 163,
        90..120 => 227,
        _ => 99,
    };
    kilobytes << 10
}

/// The architecture that a module is written for.
#[derive(Clone, Copy, Debug)]
pub(crate) struct Target {
    number: u32,
    /// `a` for this architecture only, `f` for the later ones of its family too, or empty.
    suffix: &'static str,
}

impl Target {
    pub fn from_name(name: &str) -> Option<Target> {
        let name = name.strip_prefix("sm_").or_else(|| name.strip_prefix("compute_"))?;
        let suffix = ["a", "f", ""].into_iter().find(|suffix| name.ends_with(suffix))?;
        Some(Target { number: name.strip_suffix(suffix)?.parse().ok()?, suffix })
    }

    /// Whether the target has the features of one architecture or family.
    pub fn is_specific(self) -> bool {
        !self.suffix.is_empty()
    }

    /// The capability of the device that runs this target on this thread.
    pub fn device(self) -> Result<u32> {
        let Target { number, suffix } = self;
        let device = capability().unwrap_or(number);
        let runs = match suffix {
            "a" => device == number,
            "f" => device >= number && device / 10 == number / 10,
            _ => device >= number,
        };
        if runs {
            return Ok(device);
        }
        let message = format!("PTX for sm_{number}{suffix} does not run on an sm_{device} device");
        Err(Error::new(ErrorKind::WrongTarget, message))
    }
}
