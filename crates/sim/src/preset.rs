//! The values that registers hold when a block starts: constants, addresses and special registers.

use crate::context::{Context, coordinates};
use crate::device::multiprocessors;
use crate::error::{Error, Result};
use crate::program::{LANES, Row};
use crate::types::{ORIGIN, RANK_SHIFT};

/// A special register's name, and its value given a block's rank and a thread's index in it.
type Special<T> = (&'static str, fn(&Context, u64, u64) -> T);

/// The special registers that have the components `.x`, `.y` and `.z`.
const VECTORS: [Special<[u64; 3]>; 8] = [
    ("%tid", |it, _, thread| coordinates(thread, it.launch.block)),
    ("%ntid", |it, _, _| it.launch.block.map(u64::from)),
    ("%ctaid", |it, rank, _| it.block_coordinates(rank)),
    ("%nctaid", |it, _, _| it.launch.grid.map(u64::from)),
    ("%clusterid", |it, _, _| coordinates(it.cluster, it.clusters())),
    ("%nclusterid", |it, _, _| it.clusters().map(u64::from)),
    ("%cluster_ctaid", |it, rank, _| coordinates(rank, it.launch.cluster_extents())),
    ("%cluster_nctaid", |it, _, _| it.launch.cluster_extents().map(u64::from)),
];

const SCALARS: [Special<u64>; 17] = [
    ("%cluster_ctarank", |_, rank, _| rank),
    ("%cluster_nctarank", |it, _, _| it.blocks_per_cluster() as u64),
    ("%is_explicit_cluster", |it, _, _| it.launch.cluster.is_some().into()),
    ("%smid", |it, rank, _| {
        (it.cluster * it.blocks_per_cluster() as u64 + rank) % u64::from(multiprocessors())
    }),
    ("%nsmid", |_, _, _| multiprocessors().into()),
    ("%nwarpid", |_, _, _| 64),
    ("%laneid", |_, _, thread| thread % 32),
    ("%warpid", |_, _, thread| thread / 32),
    ("%lanemask_lt", |_, _, thread| (1 << (thread % 32)) - 1),
    ("%lanemask_le", |_, _, thread| (2 << (thread % 32)) - 1),
    ("%lanemask_eq", |_, _, thread| 1 << (thread % 32)),
    ("%lanemask_ge", |_, _, thread| !0 << (thread % 32)),
    ("%lanemask_gt", |_, _, thread| !1 << (thread % 32)),
    ("%dynamic_smem_size", |it, _, _| it.launch.shared_bytes.into()),
    ("%total_smem_size", |it, _, _| it.shared_bytes() as u64),
    ("%envreg1", |it, _, _| it.workspace >> 32),
    ("%envreg2", |it, _, _| it.workspace & 0xffff_ffff),
];

/// How the names of the special registers that have no value here begin.
const OTHER_SPECIALS: [&str; 8] = [
    "%aggr_smem",
    "%clock",
    "%current_graph",
    "%envreg",
    "%globaltimer",
    "%gridid",
    "%pm",
    "%reserved_smem",
];

/// What a register holds from the start of a block to its end.
#[derive(Clone, Copy, PartialEq, Eq, Hash)]
pub enum Preset {
    Constant(u64),
    /// An address in the block's own shared memory, given as that in the block of rank 0.
    SharedAddress(u64),
    /// The address of the block's dynamic shared memory, plus this offset.
    DynamicShared(i64),
    /// An entry of [`VECTORS`], and an axis.
    Vector(usize, usize),
    /// An entry of [`SCALARS`].
    Scalar(usize),
}

impl Preset {
    /// The special register with this name.
    pub fn special(name: &str, component: Option<&str>) -> Result<Preset> {
        let found = match ["x", "y", "z"].iter().position(|axis| Some(*axis) == component) {
            Some(axis) => VECTORS.iter().position(|it| it.0 == name).map(|i| Self::Vector(i, axis)),
            None => SCALARS.iter().position(|it| it.0 == name).map(Self::Scalar),
        };
        found.ok_or_else(|| match OTHER_SPECIALS.iter().any(|prefix| name.starts_with(prefix)) {
            true => Error::unsupported(format_args!("`{name}` here")),
            false => Error::invalid(format!("`{name}` is not declared")),
        })
    }

    /// Whether the value changes from one cluster to the next. Such a value is uniform in a block.
    pub fn depends_on_cluster(self) -> bool {
        match self {
            Preset::Vector(index, _) => matches!(VECTORS[index].0, "%ctaid" | "%clusterid"),
            Preset::Scalar(index) => SCALARS[index].0 == "%smid",
            _ => false,
        }
    }

    /// The value in each lane of a warp, given its block's rank and its index in that block.
    pub fn row(self, context: &Context, rank: usize, warp: usize) -> Row {
        let (rank, dynamic) = (rank as u64, ORIGIN + context.program.static_shared);
        let value = |lane: usize| match self {
            Preset::Constant(value) => value,
            Preset::SharedAddress(address) => address.wrapping_add(rank << RANK_SHIFT),
            Preset::DynamicShared(offset) => {
                (dynamic + (rank << RANK_SHIFT)).wrapping_add_signed(offset)
            }
            Preset::Vector(i, axis) => {
                VECTORS[i].1(context, rank, (warp * LANES + lane) as u64)[axis]
            }
            Preset::Scalar(i) => SCALARS[i].1(context, rank, (warp * LANES + lane) as u64),
        };
        if self.depends_on_cluster() { [value(0); LANES] } else { std::array::from_fn(value) }
    }
}
