//! Loads, stores, atomics and asynchronous copies.

use super::Decoder;
use super::float::Mode;
use super::warp::REDUCTIONS;
use crate::error::{Error, Result};
use crate::float::{self, Format, Rounding};
use crate::program::{AsyncCopy, Atomic, AtomicFn, AtomicOp, Op, Reduction, Reg, Transfer};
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

/// The function that combines values of a type, if there is one.
pub fn atomic_function(op: AtomicOp, ty: Type) -> Option<AtomicFn> {
    let int = ty.int();
    let reduction = match op {
        AtomicOp::CompareAndSwap => {
            return Some(Box::new(move |old, b, c, _| if old == b & int.mask { c } else { old }));
        }
        AtomicOp::Exchange => return Some(Box::new(|_, b, _, _| b)),
        AtomicOp::Increment => {
            return Some(Box::new(
                move |old, b, _, _| if old >= b & int.mask { 0 } else { old + 1 },
            ));
        }
        AtomicOp::Decrement => {
            let wraps = move |old, b| old == 0 || old > b & int.mask;
            return Some(Box::new(move |old, b, _, _| if wraps(old, b) { b } else { old - 1 }));
        }
        AtomicOp::Reduce(reduction) => reduction,
    };
    let format = match (ty.format(), reduction) {
        (None, _) if !ty.packed => {
            return Some(Box::new(move |old, b, _, _| reduction.apply(int, old, b)));
        }
        (Some(format), Reduction::Add | Reduction::Min | Reduction::Max) => format,
        _ => return None,
    };
    Some(Box::new(move |old, b, _, space| {
        // Single-precision atomics flush subnormals in global memory, but not in shared.
        let ftz = format == Format::F32 && space == Space::Global;
        let (mode, nearest) = (Mode { ftz, ..Mode::plain(format) }, Rounding::NearestEven);
        ty.each([old, b, 0, 0], |[a, b, ..]| {
            let (a, b) = (mode.operand(a), mode.operand(b));
            mode.result(match reduction {
                Reduction::Min => format.encode(float::min(a, b), nearest),
                Reduction::Max => format.encode(float::max(a, b), nearest),
                _ => format.add(a, b, nearest),
            })
        })
    }))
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
        let compares = op == AtomicOp::CompareAndSwap;
        let apply = atomic_function(op, ty).ok_or_else(|| self.unsupported())?;
        if ty.format().is_some() {
            self.flag("noftz");
        }
        let regs = match self.opcode() {
            "atom" => self.vector(ty, length, true)?,
            _ => vec![Reg::SINK; length],
        };
        let address = self.address(space)?;
        let values = self.vector(ty, length, false)?;
        let swap = if compares { self.src(ty)? } else { Reg::ZERO };
        self.skip_policy(has_policy)?;
        let operands = values.into_iter().map(|value| [value, swap]).collect();
        let transfer = Transfer { address, ty, regs, is_atomic: true };
        self.emit(Op::Atomic(Box::new(Atomic { transfer, operands, apply })))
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
            let rank = self.builder.special("%cluster_ctarank", None)?;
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
        match self.one_of(&["commit_group", "wait_group", "wait_all"]) {
            Some("commit_group") => return self.emit(Op::CommitGroup),
            Some("wait_all") => return self.emit(Op::WaitAll),
            Some(_) => {
                let pending = self.number()?;
                return self.emit(Op::WaitGroup(pending));
            }
            None => {}
        }
        let (only_16, has_policy) = (self.flag("cg"), self.hints());
        let spaces = (self.space(), self.space());
        self.require(spaces == (Space::Shared, Space::Global))?;
        let (to, from) = (self.address(Space::Shared)?, self.address(Space::Global)?);
        let bytes = self.number()?;
        if bytes != 16 && (only_16 || !matches!(bytes, 4 | 8)) {
            return Err(Error::invalid("the size must be 16, or with `.ca` also 4 or 8"));
        }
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
        let bytes = bytes as usize;
        self.emit(Op::CopyAsync(Box::new(AsyncCopy { to, from, bytes, read, ignore })))
    }
}
