//! Released names and module paths that have since been replaced. Each forwards to its replacement.
//!
//! An item that only moved is re-exported as it is, so that a program may import both paths by `*`.

#![allow(deprecated)]

use crate::gpu::{Lanes, MemorySemantics};
use crate::mbarrier::Mbarrier;
use crate::{Arithmetic, Int, Number, Pointer, Pred, Scalar};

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
    use crate::{Int, Pointer};

    #[doc(hidden)]
    #[deprecated = "use `mbarrier::Mbarrier`"]
    pub type Barrier = crate::mbarrier::Mbarrier;

    renamed! {
        in_block(pointer: Pointer, rank: Int) -> Pointer = cluster::map_shared_rank;
        release_registers(count: i64) = gpu::setmaxnreg_dec;
        claim_registers(count: i64) = gpu::setmaxnreg_inc;
    }
}
