//! The state of a copy atom: the operands that its instruction takes besides two tensors.

use crate::atom::sm90::{TmaAtom, TmaOp};
use crate::gpu::CacheHints;
use crate::mbarrier::Mbarrier;
use crate::tma::TmaDescriptor;
use crate::{CopyOp, Int, Pointer, ensure, refuse};

/// What CuTe binds to an atom with `with`, under the names of CuTe DSL's keywords. A copy refuses
/// a field that its instruction does not take.
#[derive(Clone, Copy, Debug, Default)]
pub struct CopyFields {
    /// Hints for the caches. TMA and bulk copies take only the policy for the L2 cache.
    pub hints: CacheHints,
    /// The mbarrier on which a TMA load counts its bytes.
    pub tma_bar_ptr: Option<Mbarrier>,
    /// A descriptor that a TMA copy uses in place of the host's.
    pub tma_desc_ptr: Option<TmaDescriptor>,
    /// For a multicast: a bit for the rank of each CTA that receives it.
    pub mcast_mask: Option<Int>,
    /// The mbarrier on which a bulk copy or `st.async` counts its bytes.
    pub mbar_ptr: Option<Pointer>,
    /// The rank of the CTA that receives a copy from shared memory.
    pub cta_rank: Option<Int>,
}

impl CopyFields {
    /// These fields with those that `new` has in their place. Of its hints, only the policy counts.
    pub fn with(self, new: CopyFields) -> CopyFields {
        CopyFields {
            hints: CacheHints { policy: new.hints.policy.or(self.hints.policy), ..self.hints },
            tma_bar_ptr: new.tma_bar_ptr.or(self.tma_bar_ptr),
            tma_desc_ptr: new.tma_desc_ptr.or(self.tma_desc_ptr),
            mcast_mask: new.mcast_mask.or(self.mcast_mask),
            mbar_ptr: new.mbar_ptr.or(self.mbar_ptr),
            cta_rank: new.cta_rank.or(self.cta_rank),
        }
    }

    /// Checks that an operation takes each field that is given.
    pub fn check(self, op: CopyOp) {
        use CopyOp::*;
        let loads = matches!(op, Tma(TmaAtom { op: TmaOp::Load | TmaOp::Multicast, .. }));
        let stays_in_cluster = matches!(op, BulkToPeer | StoreAsync);
        let has_mbarrier = stays_in_cluster || matches!(op, BulkLoad | BulkMulticast);
        for (name, is_given, is_taken) in [
            ("tma_bar_ptr", self.tma_bar_ptr.is_some(), loads),
            ("tma_desc_ptr", self.tma_desc_ptr.is_some(), matches!(op, Tma(_))),
            ("mcast_mask", self.mcast_mask.is_some(), matches!(op, Tma(_) | BulkMulticast)),
            ("mbar_ptr", self.mbar_ptr.is_some(), has_mbarrier),
            ("cta_rank", self.cta_rank.is_some(), op == BulkToPeer),
            ("cache_policy", self.hints.policy.is_some(), !stays_in_cluster),
        ] {
            ensure!(is_taken || !is_given, Type, "{} takes no `{name}`", op.name());
        }
    }
}

impl CopyOp {
    /// Unwraps a field that this operation needs.
    pub(super) fn needs<T>(self, name: &str, field: Option<T>) -> T {
        field.unwrap_or_else(|| refuse!(Type, "{} needs `{name}`", self.name()))
    }

    /// What messages call it.
    pub(super) fn name(self) -> &'static str {
        match self {
            CopyOp::Universal | CopyOp::Qualified(_) => "a copy by loads and stores",
            CopyOp::Async(_) => "cp.async",
            CopyOp::LoadMatrix { .. } => "ldmatrix",
            CopyOp::StoreMatrix { .. } => "stmatrix",
            CopyOp::BulkLoad | CopyOp::BulkMulticast => "this bulk load",
            CopyOp::BulkStore => "a bulk store",
            CopyOp::BulkToPeer => "a bulk copy to a peer CTA",
            CopyOp::StoreAsync => "st.async",
            CopyOp::Tma(TmaAtom { op: TmaOp::Store(_), .. }) => "a TMA store",
            CopyOp::Tma(_) => "a TMA load",
        }
    }
}
