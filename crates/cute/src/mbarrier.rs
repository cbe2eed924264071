//! Barriers in shared memory (`mbarrier`), which count arrivals and the bytes of asynchronous
//! copies.
//!
//! Before sm_90 an mbarrier counts only single arrivals in its own CTA, and has no `try_wait`.

use ferrocute_ir::{DType, Feature};

use crate::cluster::map_shared_rank;
use crate::{Int, Memory, Pointer, Pred, Scalar, ensure, isa, target};

const MAX_COUNT: i64 = (1 << 20) - 1;

/// An `mbarrier`. A phase completes when all its arrivals and all the bytes that it expects have
/// come.
#[derive(Clone, Copy, Debug)]
pub struct Mbarrier(Pointer);

impl Mbarrier {
    /// The mbarrier in these eight bytes of shared memory.
    pub fn at(pointer: Pointer) -> Self {
        ensure!(
            pointer.memory() == Memory::Shared && pointer.alignment() >= 8,
            Type,
            "a barrier lies in shared memory, aligned to 8 bytes, not at {pointer}"
        );
        Mbarrier(pointer.cast(DType::U64))
    }

    /// Reserves `count` consecutive mbarriers in shared memory, and returns the first.
    pub fn reserve(count: u64) -> Self {
        Mbarrier(Pointer::shared(DType::U64, count, 8))
    }

    /// The mbarrier that is `index` places after this one.
    pub fn offset(self, index: impl Into<Int>) -> Self {
        Mbarrier(self.0 + index)
    }

    /// The mbarrier's address.
    pub fn pointer(self) -> Pointer {
        self.0
    }

    /// Sets how many arrivals each phase needs. One thread calls it, then [`Mbarrier::fence_init`]
    /// if a cluster or TMA uses the mbarrier, and then the threads that use it synchronise.
    pub fn init(self, arrivals: impl Into<Int>) {
        isa::mbarrier_init(self.0, count(arrivals.into(), 1), ());
    }

    /// Makes the mbarriers that the thread has initialised visible to its cluster and to TMA.
    pub fn fence_init() {
        isa::fence_mbarrier_init();
    }

    /// Counts one arrival.
    pub fn arrive(self) {
        isa::mbarrier_arrive(self.0, (), "implied", false, true);
    }

    /// Counts one arrival at the mbarrier with the same address in the peer CTA of a rank.
    pub fn arrive_remote(self, rank: Int) {
        isa::mbarrier_arrive(map_shared_rank(self.0, rank), (), "implied", false, true);
    }

    /// Writes a value of 4 or 8 bytes at `place` in the peer CTA of a rank, and counts its bytes at
    /// that CTA's mbarrier (`st.async`). Unlike a store and a cluster barrier, it needs no fence.
    pub fn store_async(self, value: Scalar, place: Pointer, rank: Int) {
        let dtype = value.dtype();
        ensure!(
            dtype == place.dtype() && dtype.bits() >= 32,
            Type,
            "a value of 4 or 8 bytes is sent to a place of its type, not {dtype} to {place}"
        );
        let [place, barrier] = [place.unswizzled(), self.0].map(|it| map_shared_rank(it, rank));
        isa::st_async(place, value, barrier);
    }

    /// Adds bytes that the phase waits for.
    pub fn expect_tx(self, bytes: impl Into<Int>) {
        isa::mbarrier_expect_tx(self.0, count(bytes.into(), 0), ());
    }

    /// Adds bytes that the phase waits for, and then counts one arrival.
    pub fn arrive_expect_tx(self, bytes: impl Into<Int>) {
        isa::mbarrier_arrive_expect_tx(self.0, count(bytes.into(), 0), "implied", false, true);
    }

    /// Returns at once whether the latest phase of this parity is complete. On a new mbarrier,
    /// parity 1 is.
    pub fn test_wait(self, parity: Scalar) -> Pred {
        isa::mbarrier_wait_parity(self.0, parity, "test", "implied", ()).into()
    }

    /// Waits a while for the latest phase of this parity, and returns whether it is complete.
    pub fn try_wait(self, parity: Scalar) -> Pred {
        isa::mbarrier_wait_parity(self.0, parity, "try", "implied", ()).into()
    }

    /// Waits until the latest phase of this parity is complete.
    pub fn wait(self, parity: Scalar) {
        let can_sleep = target().supports(Feature::MbarrierTransactions);
        isa::mbarrier_spin_wait(self.0, parity, if can_sleep { "try" } else { "test" });
    }
}

fn count(count: Int, least: i64) -> Scalar {
    ensure!(
        count.as_static().is_none_or(|count| (least..=MAX_COUNT).contains(&count)),
        Value,
        "a barrier counts from {least} to {MAX_COUNT}, not {count}"
    );
    count.to(DType::U32)
}
