//! `cute.copy`: what each kind of atom takes besides its two tensors, and which instruction runs.

use ferrocute::bulk::{self, BulkCopy};
use ferrocute::cluster;
use ferrocute::control::when;
use ferrocute::gpu::CacheHints;
use ferrocute::gpu::{self, CachePolicy, EvictionPriority};
use ferrocute::mbarrier::Mbarrier;
use ferrocute::tma::TmaDescriptor;
use ferrocute::{DType, Int, Number, Pointer, Pred, Scalar, Tensor, Vector, ensure, refuse};
use pyo3::prelude::*;

use super::copy::{Atom, Engine};
use super::tma::{Kind, TmaAtom};
use super::vector::Mask;
use super::{FromPython, Object, OrRaise};

/// The operands of a copy besides its tensors, under the names of CuTe DSL's keywords.
#[derive(Clone, Copy, Default)]
pub(super) struct Operands {
    pub(super) tma_bar_ptr: Option<Mbarrier>,
    pub(super) mcast_mask: Option<Int>,
    pub(super) tma_desc_ptr: Option<TmaDescriptor>,
    pub(super) mbar_ptr: Option<Pointer>,
    pub(super) cta_rank: Option<Int>,
    pub(super) cache_policy: Option<CachePolicy>,
}

impl Operands {
    /// Which operands there are, and the values of those that can be constants.
    pub(super) fn content(&self) -> String {
        let Operands { tma_bar_ptr, mcast_mask, tma_desc_ptr, mbar_ptr, cta_rank, cache_policy } =
            self;
        let pointers = [tma_bar_ptr.is_some(), tma_desc_ptr.is_some(), mbar_ptr.is_some()];
        format!("{pointers:?} {mcast_mask:?} {cta_rank:?} {cache_policy:?}")
    }
}

impl Atom {
    /// The atom with these operands in place of any that it had. It refuses those that its
    /// instruction has not.
    pub(super) fn with(&self, new: Operands) -> Atom {
        use Engine::*;
        let engine = self.engine;
        let has_mbarrier = matches!(engine, BulkLoad | BulkMulticast | BulkToPeer | StoreAsync);
        for (name, is_given, is_taken) in [
            ("tma_bar_ptr", new.tma_bar_ptr.is_some(), matches!(engine, Tma(_))),
            ("tma_desc_ptr", new.tma_desc_ptr.is_some(), matches!(engine, Tma(_))),
            ("mcast_mask", new.mcast_mask.is_some(), matches!(engine, Tma(_) | BulkMulticast)),
            ("mbar_ptr", new.mbar_ptr.is_some(), has_mbarrier),
            ("cta_rank", new.cta_rank.is_some(), matches!(engine, BulkToPeer)),
            (
                "cache_policy",
                new.cache_policy.is_some(),
                !matches!(engine, BulkToPeer | StoreAsync),
            ),
        ] {
            ensure!(is_taken || !is_given, Type, "a copy with {} takes no `{name}`", self.op);
        }
        let old = self.operands;
        let operands = Operands {
            tma_bar_ptr: new.tma_bar_ptr.or(old.tma_bar_ptr),
            mcast_mask: new.mcast_mask.or(old.mcast_mask),
            tma_desc_ptr: new.tma_desc_ptr.or(old.tma_desc_ptr),
            mbar_ptr: new.mbar_ptr.or(old.mbar_ptr),
            cta_rank: new.cta_rank.or(old.cta_rank),
            cache_policy: new.cache_policy.or(old.cache_policy),
        };
        Atom { operands, ..self.clone() }
    }

    fn needed<T>(&self, name: &str, operand: Option<T>) -> T {
        operand.unwrap_or_else(|| refuse!(Type, "a copy with {} needs `{name}`", self.op))
    }

    fn copy(&self, from: Tensor, to: Tensor) {
        let Operands { mcast_mask, mbar_ptr, cta_rank, cache_policy, .. } = self.operands;
        let (bulk, mbarrier) = (BulkCopy { cache_policy }, || self.needed("mbar_ptr", mbar_ptr));
        match self.engine {
            Engine::Threads => self.copy_by_threads(None, from, to),
            Engine::Tma(atom) => self.copy_tiles(atom, from, to),
            Engine::BulkLoad => bulk.load(from, to, Mbarrier::at(mbarrier()), None),
            Engine::BulkMulticast => {
                let mask = self.needed("mcast_mask", mcast_mask);
                bulk.load(from, to, Mbarrier::at(mbarrier()), Some(mask));
            }
            Engine::BulkStore => bulk.store(from, to),
            Engine::BulkToPeer => {
                bulk::bulk_copy_to_peer(from, to, mbarrier(), self.needed("cta_rank", cta_rank));
            }
            Engine::StoreAsync => {
                let bits = self.shape().values() as u32 * self.plain.dtype().element_bits();
                cluster::store_async(from, to, mbarrier(), bits);
            }
        }
    }

    fn copy_by_threads(&self, mask: Option<Vector>, from: Tensor, to: Tensor) {
        let hints = CacheHints { policy: self.operands.cache_policy, ..self.hints };
        self.plain.copy_with(hints, mask, from, to);
    }

    /// One thread of the warp copies slices of partitions.
    fn copy_tiles(&self, TmaAtom { tma, kind, ctas }: TmaAtom, from: Tensor, to: Tensor) {
        let Operands { tma_bar_ptr, mcast_mask, tma_desc_ptr, cache_policy, .. } = self.operands;
        let tma = tma_desc_ptr.map_or(tma, |it| tma.with_descriptor(it));
        let tma = cache_policy.map_or(tma, |it| tma.with_cache_policy(it));
        // Programs give every load a mask, which means nothing to one that is no multicast.
        let mask = mcast_mask.filter(|_| kind == Kind::Multicast || ctas > 1);
        // A plain store can be repeated, so programs also call it from a part of a warp.
        let is_plain_store = kind == Kind::Store(None);
        let elected = if is_plain_store { gpu::elect_active() } else { gpu::elect_one() };
        when(elected, || match (kind, tma_bar_ptr) {
            (Kind::Store(op), None) => tma.store_partition(op, from, to),
            (Kind::Store(_), Some(_)) => refuse!(Type, "a TMA store takes no `tma_bar_ptr`"),
            (_, None) => refuse!(Type, "a TMA load needs `tma_bar_ptr`"),
            (_, Some(barrier)) => tma.load_partition(mask, from, to, barrier),
        });
    }

    /// Cuts both tensors into as many equal parts as the mask has values, and copies those where it
    /// holds.
    fn copy_if(&self, mask: Vector, from: Tensor, to: Tensor) {
        if let Engine::Threads = self.engine {
            return self.copy_by_threads(Some(mask), from, to);
        }
        let (holds, size) = (mask.elements(), from.size().expect_static());
        let count = holds.len() as i64;
        ensure!(
            mask.dtype() == DType::Bool && count > 0 && size % (count * self.shape().values()) == 0,
            Layout,
            "the mask {mask} does not have a truth value for each instruction of {from}"
        );
        let parts = ferrocute::column_major((size / count, count));
        for (part, &holds) in (0_i64..).zip(holds.iter()) {
            let cut = |it: Tensor| it.transform(|it| it.composition(&parts)).slice((.., part));
            when(Pred::from(holds), || self.copy(cut(from), cut(to)));
        }
    }
}

/// A member of `CacheEvictionPriority`.
impl<'py> FromPython<'py> for EvictionPriority {
    fn from_python(object: &Object<'py>) -> Self {
        match &*String::from_python(object) {
            "EVICT_NORMAL" => EvictionPriority::Normal,
            "EVICT_FIRST" => EvictionPriority::First,
            "EVICT_LAST" => EvictionPriority::Last,
            "EVICT_UNCHANGED" => EvictionPriority::Unchanged,
            other => refuse!(Value, "the L2 cache has no eviction priority {other}"),
        }
    }
}

/// A `CachePolicy`, an eviction priority or 64 bits.
impl<'py> FromPython<'py> for CachePolicy {
    fn from_python(object: &Object<'py>) -> Self {
        if object.hasattr("_name_").or_raise() {
            return CachePolicy::new(EvictionPriority::from_python(object));
        }
        let bits = object.getattr_opt("_policy").or_raise().unwrap_or_else(|| object.clone());
        CachePolicy::from_bits(Number::from_python(&bits).to(DType::U64))
    }
}

/// A tensor, or a list of just one.
struct Only(Tensor);

impl<'py> FromPython<'py> for Only {
    fn from_python(object: &Object<'py>) -> Self {
        match Vec::from_python(object)[..] {
            [tensor] => Only(tensor),
            _ => refuse!(Unsupported, "a copy takes one tensor on each side"),
        }
    }
}

functions! { register, py;
    /// Copies one thread's part. `pred` has a truth value for each instruction. Where it fails,
    /// `cp.async` writes zeros and every other copy does nothing.
    /// A whole warp calls a TMA copy, and one of its threads issues it. A load counts its bytes at
    /// `tma_bar_ptr`, in each block whose rank has a bit in `mcast_mask`.
    /// A bulk copy without a tensor is issued by each thread that calls it, and counts at `mbar_ptr`.
    fn copy(
        atom: Atom, src: Only, dst: Only;
        pred: Option<Mask> = None, unroll_factor: u32 = 0, tma_bar_ptr: Option<Mbarrier> = None,
        mcast_mask: Option<Int> = None, tma_desc_ptr: Option<TmaDescriptor> = None,
        mbar_ptr: Option<Pointer> = None, cache_policy: Option<CachePolicy> = None,
        cta_rank: Option<Int> = None
    ) {
        let _ = unroll_factor;
        let atom = atom.with(Operands {
            tma_bar_ptr, mcast_mask, tma_desc_ptr, mbar_ptr, cta_rank, cache_policy
        });
        match pred {
            Some(Mask(mask)) => atom.copy_if(mask, src.0, dst.0),
            None => atom.copy(src.0, dst.0),
        }
    }

    /// Copies elements by index, with the widest accesses that are proved to be aligned.
    fn autovec_copy(src: Tensor, dst: Tensor; l1c_evict_priority: Option<String> = None) {
        let eviction = l1c_evict_priority.and_then(|it| super::hints::eviction(&it));
        dst.copy_from_with(CacheHints { eviction, ..CacheHints::default() }, src)
    }

    /// Copies elements by index.
    fn basic_copy(src: Tensor, dst: Tensor) { dst.copy_from(src) }

    /// Copies the elements where `pred` holds.
    fn basic_copy_if(pred: Mask, src: Tensor, dst: Tensor) { dst.copy_from_if(pred.0, src) }
}

functions! { register_policies, py;
    /// The bits of the policy that gives a fraction of the accesses the primary priority.
    fn fractional_policy(primary: EvictionPriority, secondary: EvictionPriority, fraction: Number) {
        CachePolicy::fractional([primary, secondary], fraction.to(DType::F32)).bits()
    }

    /// The bits of the policy that gives a range of addresses the primary priority.
    fn range_policy(
        primary: EvictionPriority, secondary: EvictionPriority, base: Pointer,
        primary_size: Int, total_size: Int
    ) {
        CachePolicy::range([primary, secondary], base, primary_size, total_size).bits()
    }

    /// The bits of the policy of a `cuda::access_property`.
    fn access_property_policy(property: Scalar) {
        CachePolicy::from_access_property(property).bits()
    }
}
