//! Barriers in shared memory, which count arrivals and bytes.

use ferrocute_ir::{Arch, DType, Effect, Instruction};

use crate::cluster::map_shared_rank;
use crate::gpu::instruction;
use crate::isa::{act, issue};
use crate::{Int, Memory, Pointer, Pred, Scalar, ensure};

const MAX_COUNT: i64 = (1 << 20) - 1;

/// An `mbarrier`. A phase ends when all its arrivals and all the bytes that it expects have come.
#[derive(Clone, Copy, Debug)]
pub struct Mbarrier(Pointer);

impl Mbarrier {
    /// The barrier in these eight bytes of shared memory.
    pub fn at(pointer: Pointer) -> Self {
        ensure!(
            pointer.memory() == Memory::Shared && pointer.alignment() >= 8,
            Type,
            "a barrier lies in shared memory, aligned to 8 bytes, not at {pointer}"
        );
        Mbarrier(pointer.cast(DType::U64))
    }

    /// Reserves `count` barriers in a row, and gives the first.
    pub fn reserve(count: u64) -> Self {
        Mbarrier(Pointer::shared(DType::U64, count, 8))
    }

    /// The barrier so many further on.
    pub fn offset(self, index: impl Into<Int>) -> Self {
        Mbarrier(self.0 + index)
    }

    /// Where it is.
    pub fn pointer(self) -> Pointer {
        self.0
    }

    /// Sets how many arrivals each phase needs. One thread calls it, then [`Mbarrier::fence_init`],
    /// and then the threads that use it synchronise.
    pub fn init(self, arrivals: impl Into<Int>) {
        act(
            "mbarrier.init.shared::cta.b64 [$0], $1",
            &[self.0.address(), count(arrivals.into(), 1)],
        );
    }

    /// Makes the barriers that the thread has set up visible to its cluster and to TMA.
    pub fn fence_init() {
        act("fence.mbarrier_init.release.cluster", &[]);
    }

    /// Counts one arrival.
    pub fn arrive(self) {
        act("mbarrier.arrive.shared::cta.b64 _, [$0]", &[self.0.address()]);
    }

    /// Counts one arrival at this barrier's twin in the block of a rank.
    pub fn arrive_remote(self, rank: Int) {
        act(
            "mbarrier.arrive.shared::cluster.b64 _, [$0]",
            &[map_shared_rank(self.0, rank).address()],
        );
    }

    /// Writes a value of 4 or 8 bytes to the twin of a place in the block of a rank, and counts its
    /// bytes at this barrier's twin there. Unlike a store and a cluster's barrier, it needs no fence.
    pub fn store_async(self, value: Scalar, place: Pointer, rank: Int) {
        let (dtype, bits) = (value.dtype(), value.dtype().bits());
        ensure!(
            dtype == place.dtype() && bits >= 32,
            Type,
            "a value of 4 or 8 bytes is sent to a place of its type, not {dtype} to {place}"
        );
        let [place, barrier] =
            [place.unswizzled(), self.0].map(|it| map_shared_rank(it, rank).address());
        let text =
            format!("st.async.shared::cluster.mbarrier::complete_tx::bytes.b{bits} [$0], $1, [$2]");
        let send = Instruction::new(text, Effect::SideEffect).since(Arch::Sm90, (8, 1));
        instruction(send, &[place, value, barrier], &[]);
    }

    /// Adds bytes that the phase waits for.
    pub fn expect_tx(self, bytes: impl Into<Int>) {
        act(
            "mbarrier.expect_tx.relaxed.cta.shared::cta.b64 [$0], $1",
            &[self.0.address(), count(bytes.into(), 0)],
        );
    }

    /// Adds bytes that the phase waits for, and then counts one arrival.
    pub fn arrive_expect_tx(self, bytes: impl Into<Int>) {
        act(
            "mbarrier.arrive.expect_tx.shared::cta.b64 _, [$0], $1",
            &[self.0.address(), count(bytes.into(), 0)],
        );
    }

    /// Whether the latest phase of this parity has ended; it may wait a while for that. On a new
    /// barrier, parity 1 has.
    pub fn try_wait(self, parity: Scalar) -> Pred {
        let text = "mbarrier.try_wait.parity.shared::cta.b64 $0, [$1], $2";
        let operands = [self.0.address(), parity.to(DType::U32)];
        issue(Arch::Sm90, Effect::SideEffect, text, &operands, &[DType::Bool])[0].into()
    }

    /// Waits until the latest phase of this parity has ended.
    pub fn wait(self, parity: Scalar) {
        // With a time limit, in nanoseconds, a waiting warp sleeps until the phase ends. Without
        // one it polls, and takes issue slots from the warps that work.
        let text = "{ .reg .pred done; AGAIN: mbarrier.try_wait.parity.shared::cta.b64 done, [$0], $1, \
                    10000000; @!done bra AGAIN; }";
        let wait = Instruction::new(text, Effect::SideEffect).since(Arch::Sm90, (8, 0));
        let wait = Instruction { name: "mbarrier.try_wait".to_owned(), ..wait };
        instruction(wait, &[self.0.address(), parity.to(DType::U32)], &[]);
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
