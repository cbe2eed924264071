//! The shape and the parameters of a launch, and the checks that the driver makes of them.

use crate::device::max_shared;
use crate::error::{Error, ErrorKind, Result, ensure};
use crate::program::{LANES, Program};
use crate::region::Region;

pub(crate) const MAX_GRID: [u32; 3] = [i32::MAX as u32, 65535, 65535];
pub(crate) const MAX_BLOCK: [u32; 3] = [1024, 1024, 64];
pub(crate) const MAX_THREADS: u32 = 1024;

/// The most blocks in a cluster, and the most without the kernel's attribute that allows more.
const MAX_CLUSTER: u32 = 16;
pub(crate) const PORTABLE_CLUSTER: u32 = 8;

/// The most virtual registers in all threads of a cluster. Each takes eight bytes.
const MAX_REGISTERS: u128 = 1 << 28;

/// The variable that overrides [`Launch::instruction_limit`]'s default.
pub(crate) const LIMIT_VARIABLE: &str = "FERROCUTE_SIMULATE_LIMIT";

/// The variable that overrides [`Launch::is_checked`]'s default.
const CHECKS_VARIABLE: &str = "FERROCUTE_SIMULATE_CHECKS";

/// The shape of a launch.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub struct Launch {
    /// The number of blocks along x, y and z.
    pub grid: [u32; 3],
    /// The number of threads of a block along x, y and z.
    pub block: [u32; 3],
    /// The number of blocks of a cluster along x, y and z. Without one, the kernel's
    /// `.reqnctapercluster` decides, or else each block is a cluster of its own.
    pub cluster: Option<[u32; 3]>,
    /// Whether all blocks run together, so that they can wait for each other.
    pub is_cooperative: bool,
    /// The bytes of dynamic shared memory.
    pub shared_bytes: u32,
    /// The stream's handle. It is only recorded: a kernel ends before its launch returns.
    pub stream: u64,
    /// How many instructions the warps of one cluster may run, in all, before it counts as
    /// endless. Without one, `FERROCUTE_SIMULATE_LIMIT` decides, or else it is a billion.
    pub instruction_limit: Option<u64>,
    /// Whether to look for races, missing waits, uninitialised shared memory and divergent
    /// barriers. Without an answer, that is done unless `FERROCUTE_SIMULATE_CHECKS` is `0`.
    pub is_checked: Option<bool>,
}

fn volume(extents: [u32; 3]) -> u128 {
    extents.into_iter().map(u128::from).product()
}

impl Launch {
    /// A launch with no dynamic shared memory.
    pub fn new(grid: [u32; 3], block: [u32; 3]) -> Self {
        Launch {
            grid,
            block,
            cluster: None,
            is_cooperative: false,
            shared_bytes: 0,
            stream: 0,
            instruction_limit: None,
            is_checked: None,
        }
    }

    /// Sets the bytes of dynamic shared memory.
    #[must_use]
    pub fn with_shared(self, shared_bytes: u32) -> Self {
        Launch { shared_bytes, ..self }
    }

    /// Groups the blocks into clusters of these extents.
    #[must_use]
    pub fn with_cluster(self, cluster: [u32; 3]) -> Self {
        Launch { cluster: Some(cluster), ..self }
    }

    /// Takes the cluster that the kernel requires, if the launch names none.
    pub(crate) fn for_program(self, program: &Program) -> Self {
        Launch { cluster: self.cluster.or(program.bounds.required_cluster), ..self }
    }

    pub(crate) fn cluster_extents(&self) -> [u32; 3] {
        self.cluster.unwrap_or([1; 3])
    }

    pub(crate) fn cluster_size(&self) -> u128 {
        volume(self.cluster_extents())
    }

    fn check_cluster(&self, program: &Program, capability: u32) -> Result<()> {
        let (bounds, grid, size) = (program.bounds, self.grid, self.cluster_size());
        let most = bounds.max_cluster.unwrap_or(MAX_CLUSTER).min(MAX_CLUSTER);
        let problem = match (self.cluster, bounds.required_cluster) {
            (None, _) if bounds.explicit_cluster => "it needs the dimensions of a cluster".into(),
            (Some(cluster), Some(required)) if cluster != required => {
                format!("the cluster is {cluster:?}, but must be {required:?}")
            }
            _ if size > 1 && capability < 90 => format!("sm_{capability} has no clusters"),
            _ if !(1..=most.into()).contains(&size) => {
                format!("a cluster has {size} blocks, not 1 to {most}")
            }
            (Some(cluster), _) if (0..3).any(|i| !grid[i].is_multiple_of(cluster[i])) => {
                format!("the grid {grid:?} is not a multiple of the cluster {cluster:?}")
            }
            _ => return Ok(()),
        };
        Err(Error::new(ErrorKind::InvalidCluster, problem))
    }

    pub(crate) fn limit(&self) -> Result<u64> {
        match (self.instruction_limit, std::env::var_os(LIMIT_VARIABLE)) {
            (Some(limit), _) => Ok(limit),
            (None, None) => Ok(1_000_000_000),
            (None, Some(text)) => {
                (text.to_str().and_then(|text| text.parse().ok())).ok_or_else(|| {
                    Error::refused(format!("{LIMIT_VARIABLE} is {text:?}, not a number"))
                })
            }
        }
    }

    pub(crate) fn wants_checks(&self) -> Result<bool> {
        match (self.is_checked, std::env::var_os(CHECKS_VARIABLE)) {
            (Some(is_checked), _) => Ok(is_checked),
            (None, Some(text)) if text == "0" => Ok(false),
            (None, Some(text)) if text != "1" && !text.is_empty() => {
                Err(Error::refused(format!("{CHECKS_VARIABLE} is {text:?}, not 0 or 1")))
            }
            (None, _) => Ok(true),
        }
    }

    pub(crate) fn check(&self, program: &Program, capability: u32) -> Result<()> {
        let Launch { grid, block, shared_bytes, .. } = *self;
        for (what, extents, most) in [("grid", grid, MAX_GRID), ("block", block, MAX_BLOCK)] {
            let fits = extents.iter().zip(most).all(|(extent, most)| (1..=most).contains(extent));
            ensure!(fits, refused, "the {what} {extents:?} is not between [1, 1, 1] and {most:?}");
        }
        let threads = volume(block);
        let most = program.bounds.max_threads.map_or(u128::MAX, volume).min(MAX_THREADS.into());
        ensure!(threads <= most, refused, "a block has {threads} threads; the limit is {most}");
        self.check_cluster(program, capability)?;
        let (threads, registers) = (threads * self.cluster_size(), program.registers);
        let all = threads.next_multiple_of(LANES as u128) * u128::from(registers);
        ensure!(all <= MAX_REGISTERS, unsupported, "{threads} threads of {registers} registers");
        let required = program.bounds.required_threads.unwrap_or(block);
        ensure!(block == required, refused, "the block is {block:?}, but must be {required:?}");
        let (shared, most) =
            (program.static_shared + u64::from(shared_bytes), max_shared(capability));
        if shared > most {
            return Err(Error::refused(format!(
                "a block needs {shared} bytes of shared memory; sm_{capability} allows {most}"
            )));
        }
        Ok(())
    }
}

/// The bytes of a kernel's parameter: a number, a region's address, or a byte slice.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Param(Vec<u8>);

macro_rules! number_params {
    ($($number:ty)*) => {$(
        impl From<$number> for Param {
            fn from(value: $number) -> Self {
                Param(value.to_le_bytes().to_vec())
            }
        }
    )*};
}

number_params!(u8 i8 u16 i16 u32 i32 u64 i64 f32 f64);

impl From<&[u8]> for Param {
    fn from(bytes: &[u8]) -> Self {
        Param(bytes.to_vec())
    }
}

impl From<&Region<'_>> for Param {
    fn from(region: &Region<'_>) -> Self {
        region.address().into()
    }
}

/// The contents of parameter memory.
pub(crate) fn pack(params: &[Param], program: &Program) -> Result<Vec<u8>> {
    let (given, wanted) = (params.len(), program.params.len());
    ensure!(given == wanted, refused, "it takes {wanted} parameters, but {given} were given");
    let mut memory = vec![0; program.params.last().map_or(0, |last| last.end)];
    for (i, (Param(bytes), place)) in params.iter().zip(&program.params).enumerate() {
        let (got, wanted) = (bytes.len(), place.len());
        ensure!(got == wanted, refused, "parameter {i} has {wanted} bytes, but {got} were given");
        memory[place.clone()].copy_from_slice(bytes);
    }
    Ok(memory)
}
