//! What sm_90 adds: clusters, barriers in memory, the tensor memory accelerator and warpgroups.
//!
//! `wgmma` itself is [`MmaAtom::warpgroup`](crate::MmaAtom::warpgroup). On an older target, each of
//! these is an error at its line.

mod description;
mod groups;
mod pipeline;
mod rules;
mod schedule;
mod shared;
mod tma;

pub use ferrocute_ir::{TensorMap, TensorMapOptions};

pub use self::description::Description;
pub use self::groups::{GroupCursor, GroupSchedule, GroupTile};
pub use self::pipeline::{Pipeline, Stage};
pub use self::schedule::TileSchedule;
pub(crate) use self::shared::SharedTile;
pub use self::shared::operand_layout;
pub use self::tma::{
    InternalType, Tma, TmaOptions, Window, describe_boxes, encode_im2col, encode_tensor_map,
    encode_tiled, tma_store_commit, tma_store_wait, tma_store_wait_read,
};
pub use crate::deprecated::hopper::*;
