//! Clusters and mbarriers.

use super::Decoder;
use crate::error::{Error, Result};
use crate::program::{Address, Mbarrier, MbarrierOp, Op, Reg};
use crate::types::{RANK_SHIFT, Space, Type};

const U32: Type = Type::U32;

/// The bits of a shared address that hold the rank of its block.
const RANK: u64 = 0xff << RANK_SHIFT;

impl Decoder<'_, '_> {
    /// `mapa` and `getctarank`. A generic address has the shared one in its low half.
    pub fn map_address(&mut self) -> Result<()> {
        let (space, ty) = (self.space(), self.ty()?);
        self.require(matches!((space, ty.bits), (Space::Cluster, 32 | 64) | (Space::Generic, 64)))?;
        if self.opcode() == "getctarank" {
            return self.compute(U32, &[ty], |[a, ..]| (a & RANK) >> RANK_SHIFT);
        }
        self.compute(ty, &[ty, U32], |[a, rank, ..]| {
            a & !RANK | u64::from((rank as u32).min(0xff)) << RANK_SHIFT
        })
    }

    pub fn cluster_barrier(&mut self) -> Result<()> {
        self.ignore(|modifier| matches!(modifier, "aligned" | "release" | "relaxed" | "acquire"));
        let waits = self.mode(&[("arrive", false), ("wait", true)])?;
        self.emit(if waits { Op::ClusterWait } else { Op::ClusterArrive })
    }

    /// The address of an mbarrier, in the space that the instruction names.
    fn barrier_address(&mut self, may_be_remote: bool) -> Result<Address> {
        let space = self.space();
        let remote = may_be_remote && space == Space::Cluster;
        self.require(remote || matches!(space, Space::Shared | Space::Generic))?;
        self.address(space)
    }

    /// `cp.async.mbarrier.arrive`.
    pub fn cp_async_arrive(&mut self) -> Result<()> {
        self.flags(&["arrive", "b64"])?;
        let op = MbarrierOp::CpAsyncArrive { counts: self.flag("noinc") };
        let address = self.barrier_address(false)?;
        self.emit(Op::Mbarrier(Mbarrier { address, op }))
    }

    pub fn mbarrier(&mut self) -> Result<()> {
        self.flags(&["b64"])?;
        self.ignore(|m| matches!(m, "release" | "acquire" | "relaxed" | "cta" | "cluster"));
        if self.flag("pending_count") {
            return self.compute(U32, &[Type::U64], |[state, ..]| state >> 32);
        }
        let (address, op) = if let Some(kind) = self.one_of(&["arrive", "arrive_drop"]) {
            self.arrive(kind == "arrive_drop")?
        } else if let Some(kind) = self.one_of(&["test_wait", "try_wait"]) {
            let ty = if self.flag("parity") { U32 } else { Type::U64 };
            let (done, address) = (self.dst(Type::PRED)?, self.barrier_address(false)?);
            let parity = self.src(ty)?;
            if kind == "try_wait" && !self.remaining().is_empty() {
                self.src(U32)?;
            }
            (address, MbarrierOp::TestWait { done, parity })
        } else {
            let kind = self.required(&["init", "inval", "expect_tx", "complete_tx"])?;
            let address = self.barrier_address(kind.ends_with("_tx"))?;
            let op = match kind {
                "init" => MbarrierOp::Init(self.src(U32)?),
                "inval" => MbarrierOp::Invalidate,
                "expect_tx" => MbarrierOp::ExpectTx(self.src(U32)?),
                _ => MbarrierOp::CompleteTx(self.src(U32)?),
            };
            (address, op)
        };
        self.emit(Op::Mbarrier(Mbarrier { address, op }))
    }

    fn arrive(&mut self, drops: bool) -> Result<(Address, MbarrierOp)> {
        let (expects, may_complete) = (self.flag("expect_tx"), !self.flag("noComplete"));
        let (state, address) = (self.dst(Type::U64)?, self.barrier_address(may_complete)?);
        if address.space == Space::Cluster && state != Reg::SINK {
            return Err(Error::invalid("an arrival in `.shared::cluster` must have `_` as result"));
        }
        let bytes = if expects { self.src(U32)? } else { Reg::ZERO };
        let counted = !expects && !self.remaining().is_empty();
        let count = if counted { self.src(U32)? } else { self.builder.constant(1)? };
        Ok((address, MbarrierOp::Arrive { state, count, bytes, drops, may_complete }))
    }
}
