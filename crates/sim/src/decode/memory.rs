//! Loads, stores, atomics and asynchronous copies.

use super::Decoder;

use super::warp::REDUCTIONS;
use crate::error::{Result, ensure};

use crate::preset::Preset;
use crate::program::{AsyncCopy, Atomic, AtomicOp, Op, Reg, Transfer};
use crate::syntax::Operand;
use crate::types::{RANK_SHIFT, Space, Type};

/// Whether a modifier is about caches or ordering. The simulator's memory is sequentially
/// consistent, which satisfies every ordering.
pub fn is_hint(modifier: &str) -> bool {
    const HINTS: [&str; 20] = [
        "ca", "cg", "cs", "lu", "cv", "wb", "wt", "nc", "weak", "volatile", "relaxed", "acquire",
        "release", "acq_rel", "sc", "mmio", "cta", "cluster", "gpu", "sys",
    ];
    HINTS.contains(&modifier) || modifier.starts_with("L1::") || modifier.starts_with("L2::")
}

impl Decoder<'_, '_> {
    pub fn space(&mut self) -> Space {
        self.take(Space::from_name).unwrap_or(Space::Generic)
    }

    /// Takes the hints, and says whether a cache policy ends the operands.
    fn hints(&mut self) -> bool {
        let has_policy = self.flag("L2::cache_hint");
        self.ignore(is_hint);
        has_policy
    }

    pub fn skip_policy(&mut self, has_policy: bool) -> Result<()> {
        if has_policy && !self.remaining().is_empty() {
            self.src(Type::U64)?;
        }
        Ok(())
    }

    /// The element type and vector length of an access.
    pub fn shape(&mut self) -> Result<(Type, usize)> {
        let (ty, length) = (self.ty()?, self.choice(&[("v2", 2), ("v4", 4), ("v8", 8)]));
        let length = length.unwrap_or(1);
        self.require(ty != Type::PRED && ty.bytes() * length <= 32)?;
        Ok((ty, length))
    }

    pub fn load_or_store(&mut self) -> Result<()> {
        let is_atomic = self.one_of(&["volatile", "relaxed", "acquire", "release"]).is_some();
        let (has_policy, space, (ty, length)) = (self.hints(), self.space(), self.shape()?);
        let op = if self.opcode() == "st" {
            let address = self.address(space)?;
            Op::Store(Transfer { address, ty, regs: self.vector(ty, length, false)?, is_atomic })
        } else {
            let regs = self.vector(ty, length, true)?;
            Op::Load(Transfer { address: self.address(space)?, ty, regs, is_atomic })
        };
        self.skip_policy(has_policy)?;
        self.emit(op)
    }

    pub fn atomic(&mut self) -> Result<()> {
        let (has_policy, space, (ty, length)) = (self.hints(), self.space(), self.shape()?);
        let op = self.atomic_op()?;
        self.require(op.suits(ty))?;
        if ty.format().is_some() {
            self.flag("noftz");
        }
        let regs = match self.opcode() {
            "atom" => self.vector(ty, length, true)?,
            _ => vec![Reg::SINK; length],
        };
        let address = self.address(space)?;
        let values = self.vector(ty, length, false)?;
        let swap = if op == AtomicOp::CompareAndSwap { self.src(ty)? } else { Reg::ZERO };
        self.skip_policy(has_policy)?;
        let operands = values.into_iter().map(|value| [value, swap]).collect();
        let transfer = Transfer { address, ty, regs, is_atomic: true };
        self.emit(Op::Atomic(Box::new(Atomic { transfer, operands, op })))
    }

    pub fn atomic_op(&mut self) -> Result<AtomicOp> {
        let others = [
            ("cas", AtomicOp::CompareAndSwap),
            ("exch", AtomicOp::Exchange),
            ("inc", AtomicOp::Increment),
            ("dec", AtomicOp::Decrement),
        ];
        self.choice(&REDUCTIONS).map_or_else(|| self.mode(&others), |r| Ok(AtomicOp::Reduce(r)))
    }

    /// `cvta` and `isspacep`.
    pub fn address_space(&mut self) -> Result<()> {
        let space = self.take(Space::from_name).ok_or_else(|| self.unsupported())?;
        let (window, wide) = (space.window(), Type::U64);
        if self.opcode() == "isspacep" {
            let (dst, address) = (self.dst(Type::PRED)?, self.src(wide)?);
            let rank = self.builder.preset(Preset::special("%cluster_ctarank", None)?)?;
            self.step(dst, &[address, rank], move |[a, rank, ..]| match space {
                Space::Shared => (a.wrapping_sub(window) >> RANK_SHIFT == rank).into(),
                Space::Cluster => (Space::of(a) == Space::Shared).into(),
                _ => (Space::of(a) == space).into(),
            });
            return Ok(());
        }
        let ty = self.ty()?;
        self.require(ty == wide)?;
        if self.flag("to") {
            return self.compute(wide, &[wide], move |[a, ..]| a.wrapping_sub(window));
        }
        self.compute(wide, &[wide], move |[a, ..]| a.wrapping_add(window))
    }

    pub fn copy_async(&mut self) -> Result<()> {
        self.flags(&["async"])?;
        if self.flag("bulk") {
            return self.bulk();
        }
        if self.flag("mbarrier") {
            return self.cp_async_arrive();
        }
        let op = match self.one_of(&["commit_group", "wait_group", "wait_all"]) {
            Some("commit_group") => Op::CommitGroup,
            Some("wait_all") => Op::WaitAll,
            Some(_) => Op::WaitGroup(self.number()?),
            None => Op::CopyAsync(Box::new(self.async_copy()?)),
        };
        self.emit(op)
    }

    /// The operands of a `cp.async` that copies.
    fn async_copy(&mut self) -> Result<AsyncCopy> {
        let (only_16, has_policy) = (self.flag("cg"), self.hints());
        let spaces = (self.space(), self.space());
        self.require(spaces == (Space::Shared, Space::Global))?;
        let (to, from) = (self.address(Space::Shared)?, self.address(Space::Global)?);
        let bytes = self.number()?;
        let is_valid = bytes == 16 || (!only_16 && matches!(bytes, 4 | 8));
        ensure!(is_valid, invalid, "the size must be 16, or with `.ca` also 4 or 8");
        let (mut read, mut ignore) = (self.builder.constant(bytes.into())?, Reg::ZERO);
        if self.remaining().len() > usize::from(has_policy) {
            let operand = self.next()?;
            match (operand, self.register(operand)?) {
                (Operand::Not(_), _) | (_, Some((_, Type::PRED))) => {
                    ignore = self.read(operand, Type::PRED)?;
                }
                _ => read = self.read(operand, Type::U32)?,
            }
        }
        self.skip_policy(has_policy)?;
        Ok(AsyncCopy { to, from, bytes: bytes as usize, read, ignore })
    }
}
