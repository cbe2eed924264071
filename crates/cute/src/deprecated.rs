//! Released names and module paths that have since been replaced. Each forwards to its replacement.
//!
//! An item that only moved is re-exported as it is, so that a program may import both paths by `*`.

#![allow(deprecated)]

use crate::gpu::{Lanes, MemorySemantics};
use crate::mbarrier::Mbarrier;
use crate::pipeline::{Pipeline, PipelineState};
use crate::tma::{Tma, TmaDescriptor};
use crate::{Arithmetic, Int, IntTuple, Layout, MmaAtom, Number, Pointer, Pred, Scalar, Tensor};

// Unlike a type alias, this also lets a program import the variants.
#[deprecated = "use `TensorIterator`"]
pub use crate::TensorIterator as Origin;

/// Declares deprecated functions, or with `impl` methods, that call their replacements.
macro_rules! renamed {
    (impl $owner:ty { $($old:ident($($name:ident: $ty:ty),*) $(-> $result:ty)? = $new:ident;)+ }) => {
        #[doc(hidden)]
        impl $owner {
            $(#[deprecated = concat!("use `", stringify!($new), "`")]
            pub fn $old(self, $($name: $ty),*) $(-> $result)? {
                self.$new($($name),*)
            })+
        }
    };
    ($($old:ident($($name:ident: $ty:ty),*) $(-> $result:ty)? = $module:ident::$new:ident;)+) => {
        $(#[doc(hidden)]
        #[deprecated = concat!("use `", stringify!($module), "::", stringify!($new), "`")]
        pub fn $old($($name: $ty),*) $(-> $result)? {
            crate::$module::$new($($name),*)
        })+
    };
}

renamed!(impl Mbarrier {
    arrive_in(rank: Int) = arrive_remote;
    send(value: Scalar, place: Pointer, rank: Int) = store_async;
    expect(bytes: impl Into<Int>) = expect_tx;
    arrive_expecting(bytes: impl Into<Int>) = arrive_expect_tx;
});

renamed!(impl Lanes {
    any(condition: Pred) -> Pred = vote_any;
    each(condition: Pred) -> Pred = vote_all;
    agree(condition: Pred) -> Pred = vote_uni;
    matching(value: Scalar) -> Scalar = match_any;
});

renamed!(impl MemorySemantics {
    combine(op: Arithmetic, target: Pointer, value: impl Into<Number>) -> Scalar = atomic;
});

renamed!(impl Tensor {
    origin() -> Origin = iterator;
    settled() -> Tensor = fold_swizzle_offset;
    shifted(coordinate: impl ferrocute_layout::IntoIntTuple<Int>) -> Tensor = domain_offset;
});

#[doc(hidden)]
impl Tensor {
    #[deprecated = "use `from_iterator`"]
    pub fn from_origin(origin: Origin, layout: Layout) -> Tensor {
        Tensor::from_iterator(origin, layout)
    }
}

#[doc(hidden)]
impl Origin {
    #[deprecated = "use `offset`"]
    pub fn moved(&self, offset: &IntTuple) -> Origin {
        self.offset(offset)
    }
}

renamed!(impl MmaAtom {
    gemm_adding(is_added: Pred, d: Tensor, a: Tensor, b: Tensor, c: Tensor) = gemm_accumulate;
});

renamed!(impl Tma {
    described_by(descriptor: TmaDescriptor) -> Tma = with_descriptor;
    load_shared_by(mask: Int, share: Int, tile: Tensor, shared: Tensor, barrier: Mbarrier) = load_multicast;
    load_part(mask: Option<Int>, tile: Tensor, shared: Tensor, barrier: Mbarrier) = load_partition;
    prefetch_part(tile: Tensor) = prefetch_partition;
    store_part(op: Option<Arithmetic>, shared: Tensor, tile: Tensor) = store_partition;
});

renamed!(impl TmaDescriptor {
    point_at(tma: Tma, tensor: Tensor, is_stored: bool) = replace_tensor;
    publish(shared: TmaDescriptor) = copy_and_release;
});

#[doc(hidden)]
impl TmaDescriptor {
    #[deprecated = "use `load_at`"]
    pub fn load_box(self, at: &[Int], shared: Pointer, barrier: Mbarrier, mask: Option<Int>) {
        self.load_at(at, &[], shared, barrier, mask, None);
    }
}

renamed!(impl PipelineState {
    parity() -> Scalar = phase;
});

renamed!(impl Pipeline {
    first_stage() -> PipelineState = first_state;
    release(state: PipelineState) = consumer_release;
});

#[doc(hidden)]
impl Pipeline {
    #[deprecated = "use `producer_acquire_tx` with `state.as_producer()`"]
    pub fn acquire(self, state: PipelineState, bytes: impl Into<Int>) -> Mbarrier {
        self.producer_acquire_tx(state.as_producer(), bytes)
    }

    #[deprecated = "use `producer_tail` with `state.as_producer()`"]
    pub fn drain(self, state: PipelineState) {
        self.producer_tail(state.as_producer());
    }

    #[deprecated = "use `consumer_wait`"]
    pub fn wait(self, state: PipelineState) {
        self.consumer_wait(state, None);
    }
}

pub mod gpu {
    #[doc(hidden)]
    #[deprecated = "use `CacheOperator`"]
    pub type CacheRule = crate::gpu::CacheOperator;

    #[doc(hidden)]
    #[deprecated = "use `MemoryScope`"]
    pub type Reach = crate::gpu::MemoryScope;

    #[doc(hidden)]
    #[deprecated = "use `MemorySemantics`"]
    pub type Synchrony = crate::gpu::MemorySemantics;

    renamed! {
        release_dependents() = gpu::launch_dependents;
    }
}

pub mod prelude {
    #[doc(hidden)]
    pub use super::gpu::release_dependents;
}

#[doc(hidden)]
pub mod hopper {
    pub use crate::bulk::{bulk_load, bulk_store};
    pub use crate::cluster::{
        block_in_cluster, cluster_arrive, cluster_count, cluster_dim, cluster_idx, cluster_rank,
        cluster_wait,
    };
    pub use crate::gpu::{
        WARPGROUP_SIZE, elect_one, fence_async_shared, multiprocessors, warp_uniform, wgmma_commit,
        wgmma_fence, wgmma_wait,
    };
    pub use crate::pipeline::Pipeline;
    pub use crate::scheduler::GroupTile;
    pub use crate::tma::{Tma, tma_store_commit, tma_store_wait, tma_store_wait_read};
    use crate::{ComposedLayout, DType, Int, Pointer, Scalar, Tensor};

    #[deprecated = "use `tma::TmaDescriptor`"]
    pub type Description = crate::tma::TmaDescriptor;

    #[deprecated = "use `pipeline::PipelineState`"]
    pub type Stage = crate::pipeline::PipelineState;

    #[deprecated = "use `scheduler::TileScheduler`"]
    pub type TileSchedule = crate::scheduler::TileScheduler;

    #[deprecated = "use `scheduler::GroupTileScheduler`"]
    pub type GroupSchedule = crate::scheduler::GroupTileScheduler;

    #[deprecated = "use `scheduler::GroupSearchState`"]
    pub type GroupCursor = crate::scheduler::GroupSearchState;

    #[deprecated = "use `tma::encode_tiled`"]
    pub fn describe_boxes(tensor: Tensor, tile: Vec<u32>, swizzle_bytes: u32) -> Scalar {
        crate::tma::encode_tiled(tensor, tile, swizzle_bytes, Default::default())
    }

    #[deprecated = "use `atom::sm90::smem_layout`"]
    pub fn operand_layout(dtype: DType, tile: [i64; 2], major: usize, n: i64) -> ComposedLayout {
        crate::atom::sm90::smem_layout(dtype, tile, major, n)
    }

    #[doc(hidden)]
    #[deprecated = "use `mbarrier::Mbarrier`"]
    pub type Barrier = crate::mbarrier::Mbarrier;

    renamed! {
        in_block(pointer: Pointer, rank: Int) -> Pointer = cluster::map_shared_rank;
        release_registers(count: i64) = gpu::setmaxnreg_dec;
        claim_registers(count: i64) = gpu::setmaxnreg_inc;
    }
}
