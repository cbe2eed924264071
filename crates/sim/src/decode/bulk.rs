//! `cp.async.bulk`, `cp.reduce.async.bulk`, `tensormap`, `st.async` and `red.async`.

use super::Decoder;
use super::memory::is_hint;
use crate::error::{Error, Result};
use crate::program::{Address, Atomic, Bulk, Extent, Field, Op, Reduce, Reg, Tile, Transfer};
use crate::syntax::Operand;
use crate::tensor_map::MAX_RANK;
use crate::types::{Space, Type};

const COMPLETE_TX: &str = "mbarrier::complete_tx::bytes";

impl Decoder<'_, '_> {
    fn emit_bulk(&mut self, bulk: Bulk) -> Result<()> {
        self.emit(Op::Bulk(Box::new(bulk)))
    }

    /// `[map, {x, y}]`.
    fn tile(&mut self, rank: usize) -> Result<Extent> {
        if let Operand::Address(items) = self.next()?
            && let [map, Operand::Vector(coordinates)] = &items[..]
            && coordinates.len() == rank
        {
            let map = self.address_of(map, Space::Generic)?;
            let coordinates = coordinates.iter().map(|x| self.read(x, Type::U32));
            let coordinates = coordinates.collect::<Result<_>>()?;
            return Ok(Extent::Tile(Tile { map, coordinates, offsets: None }));
        }
        Err(Error::invalid(format!("expected a tensor map and {rank} coordinates in brackets")))
    }

    /// Puts a box in im2col mode if the instruction names that mode. A load's offsets come next.
    fn im2col(&mut self, mut extent: Extent, is_load: bool) -> Result<Extent> {
        if let Extent::Tile(Tile { coordinates, offsets, .. }) = &mut extent
            && !self.flag("tile")
            && self.flag(if is_load { "im2col" } else { "im2col_no_offs" })
        {
            self.require(coordinates.len() >= 3)?;
            let count = coordinates.len() - 2;
            *offsets =
                Some(if is_load { self.vector(Type::U16, count, false)? } else { Vec::new() });
        }
        Ok(extent)
    }

    fn linear(&mut self, address: Address) -> Result<Extent> {
        Ok(Extent::Linear { address, bytes: self.src(Type::U32)? })
    }

    fn source(&mut self, rank: Option<usize>, space: Space) -> Result<Extent> {
        match rank {
            Some(rank) => self.tile(rank),
            None => self.address(space).and_then(|address| self.linear(address)),
        }
    }

    fn reduce(&mut self, is_tile: bool) -> Result<Reduce> {
        if !self.flag("reduce") {
            return Ok(None);
        }
        self.flag("noftz");
        let (op, ty) = (self.atomic_op()?, (!is_tile).then(|| self.ty()).transpose()?);
        self.require(ty.is_none_or(|ty| op.suits_bulk(ty)))?;
        Ok(Some((op, ty)))
    }

    pub fn bulk(&mut self) -> Result<()> {
        if self.flag("commit_group") {
            return self.emit_bulk(Bulk::Commit);
        }
        if self.flag("wait_group") {
            let (pending, only_reads) = (self.number()?, self.flag("read"));
            return self.emit_bulk(Bulk::Wait { pending, only_reads });
        }
        let ranks = [("1d", 1), ("2d", 2), ("3d", 3), ("4d", 4), ("5d", 5)];
        let rank = self.flag("tensor").then(|| self.mode(&ranks)).transpose()?;
        let (has_policy, reduce) = (self.flag("L2::cache_hint"), self.reduce(rank.is_some())?);
        let bulk = match (self.space(), self.space()) {
            (Space::Global, Space::Generic) if reduce.is_none() => {
                self.flags(&["prefetch", "L2"])?;
                let from = self.source(rank, Space::Global)?;
                Bulk::Prefetch(self.im2col(from, true)?)
            }
            (Space::Global, Space::Shared) => {
                self.flags(&["bulk_group"])?;
                match rank {
                    Some(rank) => {
                        let to = self.tile(rank).and_then(|to| self.im2col(to, false))?;
                        Bulk::Store { to, from: self.address(Space::Shared)?, reduce }
                    }
                    None => {
                        let to = self.address(Space::Global)?;
                        let from = self.address(Space::Shared)?;
                        Bulk::Store { to: self.linear(to)?, from, reduce }
                    }
                }
            }
            (near @ (Space::Shared | Space::Cluster), far @ (Space::Global | Space::Shared)) => {
                self.flags(&[COMPLETE_TX])?;
                self.require(match far {
                    Space::Global => reduce.is_none(),
                    _ => near == Space::Cluster && rank.is_none(),
                })?;
                let (to, from) = (self.address(near)?, self.source(rank, far)?);
                let (barrier, from) = (self.address(near)?, self.im2col(from, true)?);
                let multicast = (near, far) == (Space::Cluster, Space::Global)
                    && self.flag("multicast::cluster");

                let blocks = multicast.then(|| self.src(Type::U16)).transpose()?;
                Bulk::Load { to, from, barrier, blocks, reduce }
            }
            _ => return Err(self.unsupported()),
        };
        self.skip_policy(has_policy)?;
        self.emit_bulk(bulk)
    }

    pub fn tensor_map(&mut self) -> Result<()> {
        if self.flag("cp_fenceproxy") {
            self.flags(&["global", "shared::cta", "tensormap::generic", "sync", "aligned"])?;
            self.ignore(is_hint);
            let addresses = [self.address(Space::Global)?, self.address(Space::Shared)?];
            let bytes = self.number()?;
            self.require(bytes == 128)?;
            return self.emit_bulk(Bulk::CopyTensorMap(addresses));
        }
        self.flags(&["replace", "tile", "b1024"])?;
        let name = self.required(&["global_address", "global_dim", "global_stride"])?;
        let (space, ty) = (self.space(), self.ty()?);
        let map = self.address(space)?;
        let field = match name {
            "global_address" => Field::Address,
            "global_dim" => Field::Extent(self.number()? as usize),
            _ => Field::Stride(self.number()? as usize + 1),
        };
        self.require(match field {
            Field::Address => ty.bits == 64,
            Field::Extent(i) => ty.bits == 32 && i < MAX_RANK,
            Field::Stride(i) => ty.bits == 64 && i < MAX_RANK,
        })?;
        let value = self.src(ty)?;
        self.emit_bulk(Bulk::ReplaceInTensorMap { map, field, value })
    }

    /// `st.async` and `red.async`.
    pub fn store_async(&mut self) -> Result<()> {
        self.flags(&[COMPLETE_TX])?;
        self.ignore(is_hint);
        let (space, (ty, length)) = (self.space(), self.shape()?);
        self.require(matches!(space, Space::Cluster | Space::Generic) && ty.bits >= 32)?;
        let (address, regs) = (self.address(space)?, self.vector(ty, length, false)?);
        let barrier = self.address(space)?;
        if self.opcode() == "st" {
            let store = Transfer { address, ty, regs, is_atomic: false };
            return self.emit_bulk(Bulk::StoreAsync { store, barrier });
        }
        let op = self.atomic_op()?;
        self.require(op.suits(ty))?;
        let transfer = Transfer { address, ty, regs: vec![Reg::SINK; length], is_atomic: true };
        let operands = regs.into_iter().map(|value| [value, Reg::ZERO]).collect();
        self.emit_bulk(Bulk::ReduceAsync { atomic: Atomic { transfer, operands, op }, barrier })
    }
}
